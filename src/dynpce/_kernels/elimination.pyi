from typing import Any

from numpy.typing import NDArray

def solve(
    stiffness: NDArray[Any],
    damping: NDArray[Any],
    mass: NDArray[Any],
    diagonal: NDArray[Any] | None,
    load: NDArray[Any],
    omega: NDArray[Any],
    symmetric: bool,
    dofs: NDArray[Any],
    out: NDArray[Any],
    doubtful: NDArray[Any],
) -> None: ...
