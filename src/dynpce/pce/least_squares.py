"""Ordinary least squares, with leave-one-out residuals in closed form (Serra & Florentin 2023, eqs. 8, 9 and 17)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from dynpce._kernels import scans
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


class Fit(NamedTuple):
    """`held_out` is each run's prediction without it, and `correction` the factor that makes `loo_mse` unbiased.

    Where a run is interpolated, the first is None and `loo_mse` is infinite.
    """

    coefficients: Array
    held_out: Array | None
    loo_mse: Array
    correction: float


def solve(design: Array, y: Array) -> Fit:
    """The design's first term is the constant."""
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
    # Taking out one run keeps a constant output exact. BLAS works in place on the transposes, which are in its order.
    y = np.ascontiguousarray(y)
    residuals = y - y[0]
    projection = linalg.blas.dgemm(1.0, residuals.T, q)
    freedom, squares = 1 - np.einsum("ij,ij->i", q, q), np.zeros(y.shape[1])
    if is_open := freedom.min() >= _INTERPOLATED:
        linalg.blas.dgemm(-1.0, projection, q, 1.0, residuals.T, trans_b=True, overwrite_c=True)
        scans.leave_one_out(y, freedom, residuals, squares)
    coefficients = linalg.blas.dtrmm(1.0, inverse, projection, side=1, trans_a=True, overwrite_b=True).T
    coefficients[0] += y[0]
    if not is_open:
        return Fit(coefficients, None, squares + np.inf, 1.0)
    return Fit(coefficients, residuals, squares / n, n / (n - terms) * (1 + trace))


def least_squares(design: Array, y: Array) -> tuple[Array, Array, Array]:
    fit = solve(design, y)
    return fit.coefficients, fit.correction * fit.loo_mse, fit.loo_mse
