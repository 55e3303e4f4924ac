"""Time-domain problems."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dynpce.core.checks import Array, read_only
from dynpce.core.distributions import uniform
from dynpce.core.inputs import Inputs

# Far below the error of any surrogate, so that runs can serve as the truth.
_RTOL = 1e-9


@dataclass(frozen=True, eq=False)
class Oscillator:
    """Equations `rhs` from the state `start`, reported at the times `t`. Called on points, it gives the first state.

    `start` is a tuple, or a function from points (n, d) to states (n, n_states).
    """

    inputs: Inputs
    rhs: Callable[..., Any]
    start: tuple[float, ...] | Callable[[Array], Array]
    t: Array
    rtol: float = _RTOL

    def __call__(self, x: Any) -> Array:
        from dynpce.simulate.integration import integrate

        points, single = self.inputs.points(x, outside="allow")
        start = self.start(points) if callable(self.start) else self.start
        y = integrate(self.rhs, start, points, self.t, states=0, rtol=self.rtol)
        return y[0] if single else y


def _around(mean: float, share: float) -> Any:
    return uniform(low=mean - abs(mean) * share, high=mean + abs(mean) * share)


def _times(end: float, step: float) -> Array:
    return read_only(np.linspace(0, end, round(end / step) + 1))


def _duffing(t: float, state: Any, params: Any) -> Any:
    x, v = state
    zeta, omega, eps = params[0], params[1], params[2]
    return v, -2 * zeta * omega * v - omega**2 * (x + eps * x**3)


def duffing() -> Oscillator:
    """A softening Duffing oscillator in free decay for 30 s (Mai & Sudret 2015, eqs. 7 and 8)."""
    inputs = Inputs({"zeta": _around(0.05, 0.05), "omega": _around(2 * math.pi, 0.2), "eps": _around(-0.5, 0.5)})
    return Oscillator(inputs, _duffing, (1.0, 0.0), _times(30, 0.01))
