import numpy as np
from numpy.typing import NDArray

class Terms:
    def __init__(
        self,
        centre: NDArray[np.float64],
        spread: NDArray[np.float64],
        first_row: NDArray[np.intc],
        recurrence: NDArray[np.float64],
        factors: NDArray[np.intc],
    ) -> None: ...
    def design(self, x: NDArray[np.float64], out: NDArray[np.float64], derivative: int = -1) -> None: ...
    def predict(
        self, x: NDArray[np.float64], groups: NDArray[np.intc], weights: NDArray[np.float64], out: NDArray[np.float64]
    ) -> None: ...
