"""Poles and residues as functions of the inputs, smooth also where poles cross."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dynpce.core.checks import Array, real_columns
from dynpce.core.inputs import Inputs
from dynpce.pce.expansion import PCE
from dynpce.pce.search import Regression

# Neighbours whose gap varies by this share of its mean, or more, may cross or veer.
_UNSTEADY_GAP = 0.25


@dataclass(frozen=True, eq=False)
class PoleField:
    """Consecutive groups of poles of these `sizes`, each in a variable z = (pole - centre) / width.

    Sorted poles have kinks where they cross. A group is therefore held as the coefficients of the polynomial with those
    roots, and as the moments sum(residue z^m): neither depends on the order. A group of one is its pole and residue.
    """

    sizes: tuple[int, ...]
    centres: Array
    widths: Array
    denominators: PCE
    moments: PCE

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The poles (n, poles) and their residues (n, poles, channels)."""
        coefficients, residues = self.denominators.evaluate(x), self.moments.evaluate(x)
        z = -coefficients
        for group in _slices(self.sizes):
            size = group.stop - group.start
            if size > 1:
                companion = np.tile(np.eye(size, k=-1, dtype=complex), (len(x), 1, 1))
                companion[:, 0] = -coefficients[:, group]
                # The nudge parts a double root, whose residues would be infinite.
                z[:, group] = np.sort(np.linalg.eigvals(companion), axis=1) + 1e-9 * np.arange(size)
                residues[:, group] = np.linalg.solve(_powers(z[:, group]), residues[:, group])
        return self.centres + self.widths * z, residues


def fit_poles(inputs: Inputs, x: Array, poles: Array, residues: Array, regression: Regression) -> PoleField:
    """Fit `poles` (n, poles), in the order of their frequencies, and `residues` (n, poles, channels)."""
    gaps = np.abs(np.diff(poles, axis=1))
    starts = np.flatnonzero(np.append(True, gaps.std(axis=0) < _UNSTEADY_GAP * gaps.mean(axis=0)))
    sizes = tuple(np.diff(starts, append=poles.shape[1]).tolist())
    centres, widths = np.empty(poles.shape[1], complex), np.empty(poles.shape[1])
    coefficients, moments = np.zeros(poles.shape, complex), np.empty(residues.shape, complex)
    for group in _slices(sizes):
        centres[group], widths[group] = poles[:, group].mean(), poles[:, group].std() or 1
        z = (poles[:, group] - centres[group]) / widths[group]
        polynomial = np.eye(1, z.shape[1] + 1, dtype=complex).repeat(len(z), axis=0)
        for root in z.T:
            polynomial[:, 1:] -= root[:, None] * polynomial[:, :-1]
        coefficients[:, group], moments[:, group] = polynomial[:, 1:], _powers(z) @ residues[:, group]

    def expansion(values: Array) -> PCE:
        fit = regression(inputs, x, real_columns(values)).pruned()
        return PCE(fit.basis, np.ascontiguousarray(fit.coefficients).view(complex).reshape(-1, *values.shape[1:]))

    return PoleField(sizes, centres, widths, expansion(coefficients), expansion(moments))


def _slices(sizes: tuple[int, ...]) -> list[slice]:
    return [slice(stop - size, stop) for size, stop in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]


def _powers(z: Array) -> Array:
    """(n, power, pole)"""
    return z[:, None, :] ** np.arange(z.shape[1])[:, None]
