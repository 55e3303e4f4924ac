"""The public thread limit."""

from __future__ import annotations

from contextlib import AbstractContextManager

from dynpce._threads import limited
from dynpce.core.checks import as_count


def threads(count: int) -> AbstractContextManager[None]:
    """Limit the Cython kernels, numba and BLAS to `count` threads, in the whole process, inside a `with` block.

    Outside one, the library uses what CPU affinity, a cgroup quota and `OMP_NUM_THREADS` all allow.
    """
    return limited(as_count(count, "the number of threads"))
