"""A linear structure under harmonic load, with uncertain matrices."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from dynpce._errors import InputError
from dynpce.core.blocks import block_rows, for_blocks
from dynpce.core.checks import Array, as_count, as_grid, as_indices, as_numbers, read_only, require_finite
from dynpce.core.inputs import Inputs, as_inputs
from dynpce.core.surrogate import Axis, Model
from dynpce.frequency.direct import Matrices, SingularError, solve_dense, solve_sparse
from dynpce.frequency.modes import Modes, dense_modes
from dynpce.frequency.projection import residual_of
from dynpce.frequency.terms import Factor, Operator, as_operator

# Sparse matrices up to this size are solved as dense ones.
_DENSE_SIZE = 100


@dataclass(frozen=True, eq=False, init=False, repr=False)
class HarmonicSystem:
    """``(K (1 + i loss_factor) + i omega C - omega^2 M) x = F`` (Serra & Florentin 2023, eq. 1).

    Time goes as exp(+i omega t), omega is in rad/s, and degrees of freedom count from 0.

    Parameters
    ----------
    stiffness, mass, damping, load
        Each is a constant array (dense or `scipy.sparse`), a `Term`, a list of those to be summed, or an assembly
        function of the inputs. `damping` is viscous.
    loss_factor
        Hysteretic damping: a number, an input's name, or a function of the inputs.
    """

    inputs: Inputs
    stiffness: Operator
    mass: Operator
    load: Operator
    damping: Operator | None
    loss_factor: Factor
    n_dofs: int

    def __init__(
        self, inputs: Inputs, *, stiffness: Any, mass: Any, load: Any, damping: Any = None, loss_factor: Any = 0.0
    ) -> None:
        given = {"stiffness": stiffness, "mass": mass, "load": load} | ({} if damping is None else {"damping": damping})
        operators = {name: as_operator(value, as_inputs(inputs), name) for name, value in given.items()}
        size = operators["stiffness"].shape[0]
        for name, operator in operators.items():
            if operator.shape[0] != size:
                raise InputError(
                    f"{name} has shape {operator.shape}, but stiffness is {size} by {size}: sizes must agree"
                )
            if name in ("mass", "damping") and operator.at(inputs.nominal).dtype.kind == "c":
                raise InputError(f"{name} must be real; only stiffness and load may be complex")
        loss = Factor(loss_factor, inputs, "loss_factor")
        if loss(inputs.nominal[None])[0].real < 0:
            raise InputError("loss_factor must not be negative: time goes as exp(+i omega t)")
        vars(self).update({"damping": None} | operators, inputs=inputs, loss_factor=loss, n_dofs=size)

    def __repr__(self) -> str:
        return f"<HarmonicSystem: {self.n_dofs} degrees of freedom, {len(self.inputs)} inputs>"

    def at(self, omega: Any, dofs: Any = None) -> ExactResponse:
        """The exact model at these pulsations, behind the surrogate interface: for `dp.propagate` and its kin."""
        return ExactResponse(self, pulsations(omega), self.rows(dofs))

    def solve(self, x: Any, omega: Any, dofs: Any = None) -> Array:
        """The complex displacements (n, n_omega, n_dofs) at the points `x` (n, d), of all or of the listed `dofs`."""
        points, single = self.inputs.points(x, outside="allow")
        y = self.at(omega, dofs).evaluate(points)
        return y[0] if single else y

    def residual(self, x: Any, omega: Any, y: Any) -> Array:
        """The load that the displacements `y` (n, n_omega, n_dofs) leave unbalanced (Serra & Florentin 2023, eq. 13).

        A surrogate may stand in place of `y`.
        """
        (points, single), omega = self.inputs.points(x, outside="allow"), pulsations(omega).values
        y = as_numbers(y.predict(x) if hasattr(y, "predict") else y, "y")
        expected = (len(points), len(omega), self.n_dofs)
        if y.shape != expected[single:]:
            raise InputError(f"a residual needs every degree of freedom: y must be {expected[single:]}, not {y.shape}")
        require_finite(y, "y")
        y, out = y.reshape(expected), np.empty(expected, complex)

        def fill(rows: slice) -> None:
            if not self.is_sparse:
                return residual_of(self.dense_matrices(points[rows]), omega, y[rows], out[rows])
            stiffness, damping, mass, load = self.sparse_matrices(points[rows.start])
            u = y[rows.start].T
            out[rows] = load - (stiffness @ u + 1j * omega * (damping @ u) - omega**2 * (mass @ u)).T

        size = 1 if self.is_sparse else block_rows(2 * self.n_dofs * (len(omega) + 2 * self.n_dofs))
        for_blocks(fill, len(points), size, self.thread_safe)
        return out[0] if single else out

    def modes(self, x: Any = None, count: int | None = None) -> Modes:
        """The lowest `count` undamped modes, or all, at the points `x`; by default at the nominal point."""
        points, single = self.inputs.points(self.inputs.nominal if x is None else x, outside="allow")
        nominal = self._nominal_modes
        available = nominal.omega.shape[1]
        count = available if count is None else as_count(count, "count")
        if count > available:
            raise InputError(f"count is {count}, but the system has {available} modes")
        omega, shapes = np.empty((len(points), count)), np.empty((len(points), self.n_dofs, count))

        def fill(rows: slice) -> None:
            mass = self.mass.dense(points[rows])
            found = dense_modes(self.stiffness.dense(points[rows]).real, mass)
            agreement = np.sum(found.shapes[..., :count] * (mass @ nominal.shapes[..., :count]), axis=1, keepdims=True)
            omega[rows], shapes[rows] = (
                found.omega[:, :count],
                found.shapes[..., :count] * np.where(agreement < 0, -1, 1),
            )

        for_blocks(fill, len(points), block_rows(8 * self.n_dofs**2), self.thread_safe)
        return Modes(*(read_only(array[0] if single else array) for array in (omega, shapes)))

    @cached_property
    def _nominal_modes(self) -> Modes:
        point = self.inputs.nominal[None]
        omega, shapes = dense_modes(self.stiffness.dense(point).real, self.mass.dense(point))
        # The sign is free: make the first large component positive.
        leading = np.argmax(np.abs(shapes) > 0.3 * np.abs(shapes).max(axis=1, keepdims=True), axis=1, keepdims=True)
        return Modes(omega, shapes * np.sign(np.take_along_axis(shapes, leading, axis=1)))

    @property
    def thread_safe(self) -> bool:
        operators = (self.stiffness, self.mass, self.load, self.damping)
        return not (self.loss_factor.function or any(operator and operator.calls_back for operator in operators))

    def rows(self, dofs: Any, name: str = "dofs") -> Array:
        return np.arange(self.n_dofs) if dofs is None else as_indices(dofs, self.n_dofs, name)

    def applied_to(self, x: Array, vectors: Array) -> Matrices:
        """Each point's matrices and load times its real `vectors` (n, m, n_dofs); each product is a row."""
        stiffness = self.stiffness.apply(x, vectors) * (1 + 1j * self.loss_factor(x))[:, None, None]
        damping = self.damping.apply(x, vectors) if self.damping else np.zeros(vectors.shape)
        return Matrices(
            stiffness, damping, self.mass.apply(x, vectors), np.einsum("nmk,nk->nm", vectors, self.load.dense(x))
        )

    @property
    def is_sparse(self) -> bool:
        return self.stiffness.is_sparse and self.n_dofs > _DENSE_SIZE

    def dense_matrices(self, x: Array) -> Matrices:
        mass = self.mass.dense(x)
        stiffness = self.stiffness.dense(x) * (1 + 1j * self.loss_factor(x))[:, None, None]
        return Matrices(
            stiffness, self.damping.dense(x) if self.damping else np.zeros_like(mass), mass, self.load.dense(x)
        )

    def sparse_matrices(self, point: Array) -> Matrices:
        stiffness = self.stiffness.at(point) * (1 + 1j * self.loss_factor(point[None])[0])
        damping = self.damping.at(point) if self.damping else sparse.csc_array(self.mass.shape)
        return Matrices(stiffness, damping, self.mass.at(point), self.load.at(point))


def pulsations(omega: Any) -> Axis:
    values = as_grid(omega, "omega", increasing=False)
    if values.min() < 0:
        raise InputError(f"omega must not be negative, but holds {values.min():g}")
    return Axis("omega", "rad/s", values)


@dataclass(frozen=True, eq=False, repr=False)
class ExactResponse(Model):
    """A system's exact response (n, n_omega, dofs), as a surrogate."""

    system: HarmonicSystem
    axis: Axis = field()
    dofs: Array

    def __post_init__(self) -> None:
        shape = (len(self.axis.values), len(self.dofs))
        self._set(inputs=self.system.inputs, shape=shape, dtype=np.dtype(complex), thread_safe=self.system.thread_safe)

    @property
    def block_rows(self) -> int:
        return 1 if self.system.is_sparse else block_rows(self.shape[0] * self.shape[1] + 4 * self.system.n_dofs**2)

    def fill(self, x: Array, out: Array) -> None:
        system, omega = self.system, self.axis.values
        rows = np.arange(len(x))
        try:
            if self.system.is_sparse:
                for k, point in enumerate(x):
                    rows = np.array([k])
                    solve_sparse(system.sparse_matrices(point), omega, self.dofs, out[k])
                return
            matrices = system.dense_matrices(x)
            if system.n_dofs != 3:
                solve_dense(matrices, omega, self.dofs, out)
                return
            from dynpce._kernels.sweep import sweep

            rows = np.flatnonzero(sweep(*matrices, omega, self.dofs, out))
            if len(rows):
                again = np.empty_like(out[rows])
                solve_dense(Matrices(*(matrix[rows] for matrix in matrices)), omega, self.dofs, again)
                out[rows] = again
        except SingularError as error:
            sample, pulsation = error.args
            point = dict(zip(self.inputs.names, x[rows[sample]].tolist(), strict=True))
            cause = "an undamped resonance: add damping" if pulsation else "a free structure: leave out omega = 0"
            raise InputError(
                f"the system is singular at omega = {pulsation:g} rad/s, for the inputs {point}. That is {cause}; "
                "or a degree of freedom has neither stiffness nor mass"
            ) from None
