import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def first_outside(x: _Floats, bounds: _Floats) -> int: ...
def add_moments(values: _Floats, shift: _Floats, sums: _Floats) -> None: ...
def fill_windows(
    values: _Floats, low: _Floats, high: _Floats, below: _Floats, size: NDArray[np.intp], kept: _Floats
) -> int: ...
