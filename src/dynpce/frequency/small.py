"""Frequency sweeps of small symmetric systems in their modes: one eigenproblem a sample serves every pulsation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dynpce.core.checks import Array

# A shift of this share of the top pulsation squared makes a free structure's stiffness definite.
SHIFT = 0.02
# A modal stiffness this far below zero, relative to the shifted one, is not a rigid-body mode's round-off.
_NEGATIVE = 1e-3
# A modal denominator under this share of its terms is a resonance without damping.
_UNDAMPED = 1e-12
# Coupling by damping is iterated to this accuracy, at most so often; what is left is solved directly.
_SETTLED, _ITERATIONS = 1e-12, 12


class IndefiniteError(Exception):
    """Argument: the sample's place in its block."""


class Pencil(NamedTuple):
    """(K elastic(omega) + M inertial(omega) + i extra + i omega C) x = F, for a block (n, size, size).

    K and M are real. The factors (n, n_omega) hold hysteretic and Rayleigh damping. `extra` and `damping`, which couple
    the modes, may be None.
    """

    stiffness: Array
    mass: Array
    elastic: Array
    inertial: Array
    extra: Array | None
    damping: Array | None


@dataclass(frozen=True, eq=False)
class ModalSweep:
    pencil: Pencil
    omega: Array

    @cached_property
    def modes(self) -> tuple[Array, Array, Array]:
        """The shapes (n, size, size), and their modal stiffnesses and masses (n, size). A mass may be 0."""
        pencil, shift = self.pencil, SHIFT * self.omega.max() ** 2
        shifted = pencil.stiffness + shift * pencil.mass
        try:
            inverse = np.linalg.inv(np.linalg.cholesky(shifted))
        except np.linalg.LinAlgError:
            raise IndefiniteError(np.argmin(np.linalg.eigvalsh(shifted)[:, 0])) from None
        masses, vectors = np.linalg.eigh(inverse @ pencil.mass @ inverse.mT)
        stiffnesses = 1 - shift * masses
        if stiffnesses.min() < -_NEGATIVE:
            raise IndefiniteError(np.argmin(stiffnesses.min(axis=1)))
        return inverse.mT @ vectors, stiffnesses, masses

    @cached_property
    def _modal(self) -> tuple[Array, Array, list[tuple[Array, Array]]]:
        """Each mode's receptance (n, n_omega, size); where one is singular; each coupling's factor and matrix."""
        pencil, (shapes, stiffnesses, masses) = self.pencil, self.modes
        factors = np.stack([pencil.elastic, pencil.inertial], axis=2)
        denominators = factors @ np.stack([stiffnesses, masses], axis=1).astype(complex)
        couplings = []
        for factor, matrix in ((1j + 0 * self.omega, pencil.extra), (1j * self.omega, pencil.damping)):
            if matrix is not None:
                modal = shapes.mT @ matrix @ shapes
                diagonal = np.einsum("nii->ni", modal)
                denominators += factor[:, None] * diagonal[:, None]
                diagonal[:] = 0
                couplings.append((factor[:, None], modal))
        squares = denominators.real**2 + denominators.imag**2
        singular = squares.min(axis=2) < _UNDAMPED**2
        np.conjugate(denominators, out=denominators)
        denominators *= 1 / np.maximum(squares, _UNDAMPED**2)
        return denominators, singular, couplings

    @property
    def singular(self) -> Array:
        """(n, n_omega): where the system is singular to round-off, and `solve` is meaningless."""
        return self._modal[1]

    def solve(self, loads: Array, observers: Array | None = None) -> Array:
        """x (n, n_omega, size) for `loads` (n, n_omega or 1, size); or x times each row of `observers`."""
        shapes, (receptances, _, couplings) = self.modes[0], self._modal
        forces = _times(loads, shapes)
        q = forces * receptances
        if couplings:
            q = self._couple(q, np.broadcast_to(forces, q.shape))
        return _times(q, (shapes if observers is None else observers @ shapes).mT)

    def _couple(self, q: Array, forces: Array) -> Array:
        receptances, _, couplings = self._modal
        for _ in range(_ITERATIONS):
            previous, q = q, receptances * (forces - sum(factor * _times(q, matrix) for factor, matrix in couplings))
            unsettled = ~(np.abs(q - previous).max(axis=2) <= _SETTLED * np.abs(q).max(axis=2))
            if not unsettled.any():
                break
        for sample in np.flatnonzero(unsettled.any(axis=1)):
            at = np.flatnonzero(unsettled[sample])
            dynamic = sum(factor[at, None] * matrix[sample] for factor, matrix in couplings)
            np.einsum("wii->wi", dynamic)[:] = 1 / receptances[sample, at]
            q[sample, at] = np.linalg.solve(dynamic, forces[sample, at, :, None])[..., 0]
        return q


def _times(rows: Array, matrix: Array) -> Array:
    """Complex rows times a real matrix, at half the cost of a complex product."""
    if rows.dtype.kind != "c" or matrix.shape[-1] < 16:
        return rows @ matrix
    return (matrix.mT @ np.ascontiguousarray(rows.mT).view(float)).view(complex).mT
