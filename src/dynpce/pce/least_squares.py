"""Ordinary least squares, with leave-one-out residuals in closed form (Serra & Florentin 2023, eqs. 8, 9 and 17)."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from dynpce.core.checks import Array
from dynpce.pce.search import TooFewRunsError

# With a worse condition number than this, the coefficients would have lost most of their digits.
_WORST_CONDITION = 1e12
# A run whose leverage is this close to 1 is interpolated, and cannot be left out.
_INTERPOLATED = 1e-10


def require_enough_runs(runs: int, terms: int) -> None:
    if terms > runs:
        raise TooFewRunsError(
            f'method "ols" needs at least as many runs as terms, but there are {terms:,} terms and {runs:,} runs: '
            'lower the degree, add runs, or use method="auto" or "lars"',
            runs,
        )


def solve(design: Array, y: Array) -> tuple[Array, Array, float]:
    """The coefficients, the leave-one-out residuals (n, outputs), and the correction factor of their mean square.

    The residuals are infinite where a run is interpolated.
    """
    n, terms = design.shape
    require_enough_runs(n, terms)
    q, r = linalg.qr(design, mode="economic", check_finite=False)
    inverse, singular = linalg.lapack.dtrtri(r)
    with np.errstate(over="ignore", invalid="ignore"):
        trace = np.sum(inverse**2)
    if singular or not np.sqrt(trace * np.sum(r**2)) < _WORST_CONDITION * terms:
        raise TooFewRunsError(
            f"the {n:,} runs cannot tell the {terms:,} terms apart (the design matrix is rank-deficient): points "
            "repeat, or an input takes too few values. Lower the degree, or spread the runs",
            n,
        )
    projection = q.T @ y
    freedom = 1 - np.einsum("ij,ij->i", q, q)
    if freedom.min() < _INTERPOLATED:
        return inverse @ projection, np.full_like(y, np.inf), 1.0
    residuals = q @ projection
    np.subtract(y, residuals, out=residuals)
    residuals /= freedom[:, None]
    return inverse @ projection, residuals, n / (n - terms) * (1 + trace)


def least_squares(design: Array, y: Array) -> tuple[Array, Array, Array]:
    coefficients, residuals, correction = solve(design, y)
    loo_mse = np.einsum("ij,ij->j", residuals, residuals) / len(y)
    return coefficients, correction * loo_mse, loo_mse
