"""What every surrogate offers, and the base class of the library's own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from dynpce._errors import InputError
from dynpce.core.blocks import block_rows, for_blocks, map_blocks
from dynpce.core.checks import Array, as_grid, as_numbers, require_memory
from dynpce.core.inputs import Inputs
from dynpce.core.progress import Progress, track

Result = TypeVar("Result")

# Grids agree if they differ by less than this share of their largest value: single precision.
_SAME_GRID = 1e-6


@runtime_checkable
class Surrogate(Protocol):
    """Anything with `inputs` and `predict`. Every analysis takes one."""

    @property
    def inputs(self) -> Inputs: ...

    def predict(self, x: Any) -> Array:
        """The outputs (n, *shape) at the points `x` (n, d)."""


@dataclass(frozen=True, eq=False)
class Axis:
    """What the first output dimension runs over: time or pulsation."""

    name: str
    unit: str
    values: Array

    @property
    def weights(self) -> Array:
        """Each value's share of the axis: equal on a uniform grid, and by the trapezoidal rule on an uneven one."""
        order = np.argsort(self.values)
        steps, weights = np.diff(self.values[order]), np.ones(len(order))
        if len(steps) and not np.allclose(steps, steps[0], rtol=1e-3, atol=0):
            weights[order] = np.append(steps, 0) + np.append(0, steps)
        return weights / weights.sum()

    def within(self, values: Any) -> Array:
        """`values` as a grid, which must lie in the span of this increasing axis."""
        at, (start, end) = as_grid(values, self.name, increasing=False), self.values[[0, -1]]
        if max(start - at.min(), at.max() - end) > _SAME_GRID * (end - start):
            raise InputError(
                f"{self.name} runs from {at.min():g} to {at.max():g}, outside the fitted span from {start:g} to "
                f"{end:g}: a surrogate cannot tell what lies beyond its runs"
            )
        return np.clip(at, start, end)

    def require_equal(self, values: Array) -> None:
        """Refuse a grid, passed beside a surrogate, that is not the surrogate's own."""
        own = self.values
        if own.shape != values.shape or np.abs(own - values).max() > _SAME_GRID * np.abs(own).max():
            raise InputError(
                f"{self.name} differs from the surrogate's own, which has {len(own)} values from {own[0]:g} to "
                f"{own[-1]:g} {self.unit}: pass surrogate.axis.values"
            )


class Model:
    """Base of the library's surrogates. A subclass tells its `inputs`, `shape` and `dtype`, and writes `fill`."""

    inputs: Inputs
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axis: Axis | None = None
    channels: tuple[str, ...] | None = None
    # False where `fill` runs a caller's code, which may not bear being called from several threads.
    thread_safe: bool = True

    def predict(self, x: Any) -> Array:
        """The outputs (n, *shape) at the points `x` (n, d); one point (d,) gives (*shape)."""
        points, single = self.inputs.points(x)
        values = self.evaluate(points)
        return values[0] if single else values

    def evaluate(self, x: Array) -> Array:
        """`predict` for points that are already checked."""
        n = len(x)
        if n == 1:
            out = np.empty((1, *self.shape), self.dtype)
            self.fill(x, out)
            return out
        size = float(n * self.dtype.itemsize * math.prod(self.shape))
        require_memory(size, f"a result of shape {(n, *self.shape)}", "predict in parts, or use dp.propagate")
        out = np.empty((n, *self.shape), self.dtype)
        for_blocks(lambda rows: self.fill(x[rows], out[rows]), n, self.block_rows, self.thread_safe)
        return out

    def stream(
        self, x: Array, reduce: Callable[[slice, Array], Result], label: str, progress: Progress = False
    ) -> Iterator[Result]:
        """Yield `reduce(rows, outputs there)` for consecutive blocks of `x`, without holding all the outputs."""
        rows = self.block_rows
        results = map_blocks(lambda block: reduce(block, self.evaluate(x[block])), len(x), rows, self.thread_safe)
        return track(results, math.ceil(len(x) / rows), label, progress)

    @property
    def block_rows(self) -> int:
        """How many points `fill` should get at a time."""
        return block_rows(len(self.inputs) + math.prod(self.shape) * self.dtype.itemsize / 8)

    def fill(self, x: Array, out: Array) -> None:
        """Write the outputs at the checked points `x` into the contiguous `out`."""
        raise NotImplementedError

    @property
    def sums_in_place(self) -> bool:
        """Whether it has `moment_sums`."""
        return False

    def moment_sums(self, x: Array, shift: Array) -> Array | None:
        """The sums (2, real columns) of output - shift and of its square, where those are cheaper than the outputs.

        The squares of a complex output may all be in its first column. None where the outputs are needed after all.
        """
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.inputs)} inputs, {self.dtype} outputs of shape {self.shape}>"

    def _set(self, **attributes: Any) -> None:
        """Set what a frozen subclass derives from its fields."""
        vars(self).update(attributes)


@dataclass(frozen=True, eq=False, repr=False)
class _Foreign(Model):
    """A caller's own surrogate."""

    surrogate: Surrogate
    thread_safe = False

    def __post_init__(self) -> None:
        inputs = self.surrogate.inputs
        probe = as_numbers(self.surrogate.predict(np.tile(inputs.nominal, (2, 1))), "the surrogate's prediction")
        if probe.shape[:1] != (2,):
            raise InputError(f"predict must return a row for each point, but gave shape {probe.shape} for two")
        self._set(inputs=inputs, shape=probe.shape[1:], dtype=probe.dtype)

    def fill(self, x: Array, out: Array) -> None:
        np.copyto(out, self.surrogate.predict(x.copy()))


def as_model(surrogate: Any) -> Model:
    if isinstance(surrogate, Model):
        return surrogate
    if not isinstance(surrogate, Surrogate) or not isinstance(surrogate.inputs, Inputs):
        raise InputError(
            f"a surrogate needs .inputs (a dp.Inputs) and .predict(x); a {type(surrogate).__name__} lacks them"
        )
    return _Foreign(surrogate)
