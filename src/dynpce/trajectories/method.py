"""What a trajectory method is.

It first studies each run by itself, once. `Prepared.fit` then regresses any subset of the runs on their inputs, so
cross-validation repeats only that part.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from dynpce.core.checks import Array
from dynpce.core.inputs import Inputs
from dynpce.fields.resampling import best_order, is_uniform, regrid, resolving_steps
from dynpce.pce.search import Regression


class Unsuitable(Exception):
    """A method declines these runs, for the reason given."""


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs `given` (channels, n, len(times)), with `times` counted from the start in units of `step`.

    Methods count time so, and its unit and origin do not matter to them.
    """

    inputs: Inputs
    x: Array
    given: Array
    times: Array
    step: float

    @classmethod
    def of(cls, inputs: Inputs, x: Array, y: Array, t: Array) -> Runs:
        """From outputs (n, n_t[, channels])."""
        given = np.ascontiguousarray(y.reshape(len(y), len(t), -1).transpose(2, 0, 1))
        steps = len(t) - 1 if is_uniform(t) else resolving_steps(t)
        step = float(t[-1] - t[0]) / steps
        times = np.arange(len(t), dtype=float) if is_uniform(t) else (t - t[0]) / step
        return cls(inputs, x, given, times, step)

    @cached_property
    def order(self) -> int:
        """The order of interpolation that suits the runs."""
        return best_order(self.given[0], self.times)

    @cached_property
    def y(self) -> Array:
        """The runs at every whole step."""
        if is_uniform(self.times):
            return self.given
        grid = np.arange(round(self.times[-1]) + 1.0)
        return np.array([regrid(channel, self.times, grid, self.order) for channel in self.given])


class Curves(Protocol):
    """A fitted method."""

    def __call__(self, x: Array, at: Array) -> list[Array]:
        """Each channel's curves (n, len(at)) for the points `x`, at ascending times in steps."""


class Prepared(Protocol):
    def fit(self, rows: Array, regression: Regression) -> Curves: ...
