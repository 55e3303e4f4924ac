"""`fit_pce`: from runs to an expansion with its error."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dynpce._errors import InputError, warn
from dynpce.core.accuracy import centre, sum_of_squares
from dynpce.core.checks import Array, Seed, as_choice, as_count, from_columns, read_only, real_columns, sum_parts
from dynpce.core.crossval import Fold, held_out_predictions, make_folds
from dynpce.core.fitted import Training, check_runs
from dynpce.core.inputs import Inputs, as_inputs
from dynpce.core.progress import Progress, track
from dynpce.pce import least_squares, sparse
from dynpce.pce.basis import Basis
from dynpce.pce.expansion import PCE
from dynpce.pce.search import DegreeSearch, Solution, TooFewRunsError
from dynpce.pce.truncation import Truncation

_SOLVERS = {"ols": least_squares.least_squares, "lars": sparse.lars, "omp": sparse.omp}
_DEFAULT_DEGREES = range(1, 21)


def fit_pce(
    inputs: Inputs,
    x: Any,
    y: Any,
    *,
    method: str,
    degree: int | Iterable[int] | None = None,
    q_norm: float = 1.0,
    max_interaction: int | None = None,
    folds: int | None = None,
    drop_failed: bool = False,
    rng: Seed = 0,
    progress: Progress = None,
) -> PCE:
    """Fit a polynomial chaos expansion to runs."""
    x, y = check_runs(as_inputs(inputs), x, y, drop_failed=drop_failed)
    as_choice(method, "method", _SOLVERS)
    truncation, degrees, columns = Truncation.of(q_norm, max_interaction), _degrees(degree), real_columns(y)
    if method == "ols":
        least_squares.require_enough_runs(len(x), truncation.count(len(inputs.varying), degrees[0]))
    held_out: Array | None
    if method == "ols" and len(degrees) == 1 and folds is None:
        basis = Basis(inputs, degrees[0], q_norm=q_norm, max_interaction=max_interaction)
        solution, held_out = _leave_one_out(basis, x, columns)
    else:
        regression = DegreeSearch(_SOLVERS[method], degrees, truncation)
        parts = make_folds(x, 10 if folds is None else folds, rng)
        solution = regression(inputs, x, columns)
        if method != "ols":
            solution = solution.pruned()

        def predict(fold: Fold) -> Array:
            return regression(inputs, x[fold.train], columns[fold.train]).predict(x[fold.test])

        held_out = np.empty_like(columns) if parts else None
        try:
            if held_out is not None:
                list(track(held_out_predictions(predict, parts, held_out), len(parts), "cross-validating", progress))
        except TooFewRunsError as error:
            raise InputError(f"in cross-validation, {error}; or pass more folds, or folds=0") from None
    shape = y.shape[1:]
    pce = PCE(
        solution.basis,
        from_columns(solution.coefficients, shape, y.dtype),
        read_only(sum_parts(solution.loo_mse, shape)),
        method,
        Training(x, y, None if held_out is None else from_columns(held_out, shape, y.dtype)),
    )
    pce.warn_if_poor("Add runs.")
    return pce


def _degrees(degree: Any) -> list[int]:
    if degree is None:
        degree = _DEFAULT_DEGREES
    degrees = sorted({as_count(p, "degree", least=0) for p in (degree if np.iterable(degree) else [degree])})
    if not degrees:
        raise InputError(f"degree must hold at least one degree, but {degree!r} is empty")
    return degrees


def _leave_one_out(basis: Basis, x: Array, y: Array) -> tuple[Solution, Array | None]:
    """Least squares on given terms selects nothing, so leaving out one run at a time cross-validates all of it."""
    deviations, mean = centre(y)
    coefficients, residuals, _ = least_squares.solve(basis.design(x), deviations)
    coefficients[0] += mean
    solution = Solution(basis, coefficients, sum_of_squares(residuals) / len(y))
    if np.isinf(residuals[0, 0]):
        warn(f"the {len(basis)} terms interpolate runs, so the error is unknown: add runs or lower the degree")
        return solution, None
    return solution, np.subtract(y, residuals, out=residuals)
