"""The one loop that splits rows into blocks, for threads and for bounded memory.

Blocks depend on the size of the job alone, so results do not depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

from dynpce._threads import parallel_map

Result = TypeVar("Result")

# Numbers in a block: 4 MB, which stays in cache and still dwarfs the cost of handing it to a thread.
BLOCK_VALUES = 2**19


def block_rows(values_per_row: float, least: int = 1) -> int:
    """How many rows make a block, if each takes this many numbers of storage or of work."""
    return max(least, int(BLOCK_VALUES / max(values_per_row, 1)))


def map_blocks(function: Callable[[slice], Result], n: int, rows: int, threaded: bool = True) -> Iterator[Result]:
    """Yield `function(block)` for consecutive blocks of `rows` out of `n`."""
    blocks = [slice(start, min(start + rows, n)) for start in range(0, n, rows)]
    return parallel_map(function, blocks) if threaded else map(function, blocks)


def for_blocks(function: Callable[[slice], object], n: int, rows: int, threaded: bool = True) -> None:
    """Call `function(block)` for its effect."""
    if n > rows:
        for _ in map_blocks(function, n, rows, threaded):
            pass
    elif n:
        function(slice(0, n))
