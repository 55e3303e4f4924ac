"""Compiled kernels: the only place with Cython or numba.

On x86-64 each Cython module is built twice. Where the processor has AVX2 and FMA, the folder with the second build
goes first on this package's search path, so importers need not know. DYNPCE_KERNELS=baseline keeps the first.
"""

import os

from dynpce._kernels import cpu

INSTRUCTIONS = "avx2" if cpu.has_avx2() and os.environ.get("DYNPCE_KERNELS") != "baseline" else "baseline"
if INSTRUCTIONS == "avx2":
    __path__.insert(0, os.path.join(os.path.dirname(__file__), "avx2"))
