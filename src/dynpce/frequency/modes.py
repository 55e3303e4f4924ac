"""Undamped natural modes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dynpce._errors import InputError
from dynpce.core.checks import Array

# A mode whose eigenvalue is this many times the shifted lowest one belongs to a massless degree of freedom.
_MASSLESS = 1e13
# The shift, relative to the smallest diagonal ratio K/M, that makes a free structure's stiffness definite.
_SHIFT = 1e-3
_ASYMMETRY = 1e-7


@dataclass(frozen=True, eq=False)
class Modes:
    """Solutions of K phi = omega^2 M phi (Serra & Florentin 2023, eqs. 2 and 3). Unpacks as (omega, shapes).

    Attributes
    ----------
    omega : (n, modes)
        Natural pulsations in rad/s, ascending.
    shapes : (n, n_dofs, modes)
        Normalised to unit modal mass, each with the sign that agrees with the nominal mode.
    """

    omega: Array
    shapes: Array

    def __iter__(self) -> Any:
        return iter((self.omega, self.shapes))


def dense_modes(stiffness: Array, mass: Array) -> Modes:
    """All the finite modes of a block of systems (n, size, size). The mass may be singular, and the structure free."""
    for name, matrix in (("stiffness", stiffness), ("mass", mass)):
        if np.abs(matrix - matrix.mT).max() > _ASYMMETRY * np.abs(matrix).max():
            raise InputError(f"natural modes need symmetric matrices, and {name} is not symmetric")
    k, m = np.einsum("nii->ni", stiffness), np.einsum("nii->ni", mass)
    ratios = np.divide(k, m, out=np.full_like(k, np.inf), where=(m > 0) & (k > 0)).min(axis=1)
    shift = _SHIFT * np.where(np.isfinite(ratios), ratios, 1.0)[:, None]
    try:
        factor = np.linalg.inv(np.linalg.cholesky(stiffness + shift[..., None] * mass))
    except np.linalg.LinAlgError:
        raise InputError("the stiffness is not positive definite, so the system has no natural modes") from None
    inverses, vectors = np.linalg.eigh(factor @ mass @ factor.mT)
    count = int(np.sum(inverses * _MASSLESS > inverses[:, -1:], axis=1).min())
    inverses, vectors = inverses[:, ::-1][:, :count], vectors[..., ::-1][..., :count]
    return Modes(np.sqrt(np.maximum(1 / inverses - shift, 0)), factor.mT @ vectors / np.sqrt(inverses)[:, None])
