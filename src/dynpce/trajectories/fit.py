"""`fit_trajectories`: from time histories to a surrogate."""

from __future__ import annotations

from typing import Any

import numpy as np

from dynpce._errors import InputError
from dynpce.core.checks import Array, Seed, as_choice, as_grid, as_indices, as_real, require_finite
from dynpce.core.crossval import Fold, cross_validate, make_folds
from dynpce.core.fitted import Training, check_runs
from dynpce.core.inputs import Inputs, as_inputs
from dynpce.core.progress import Progress
from dynpce.core.surrogate import Axis
from dynpce.pce import sparse
from dynpce.pce.search import DegreeSearch
from dynpce.trajectories import linear
from dynpce.trajectories.method import Prepared, Runs, Unsuitable
from dynpce.trajectories.periods import PERIOD_ESTIMATES
from dynpce.trajectories.plain import Plain
from dynpce.trajectories.surrogate import CurvesAt, Trajectories


def fit_trajectories(
    inputs: Inputs,
    x: Any,
    y: Any,
    *,
    t: Any,
    method: str,
    reference: Any = None,
    period: str = "spectrum",
    folds: int = 4,
    rng: Seed = 0,
    progress: Progress = None,
) -> Trajectories:
    """Fit a surrogate to time histories."""
    x, y = check_runs(as_inputs(inputs), x, as_real(y, "y"))
    t = as_grid(t, "t")
    as_choice(period, "period estimate", PERIOD_ESTIMATES)
    if y.ndim not in (2, 3) or y.shape[1] != len(t) or len(t) < 2:
        raise InputError(f"y must be (n, n_t) or (n, n_t, channels) with n_t = len(t) = {len(t)} > 1, not {y.shape}")
    runs = Runs.of(inputs, x, y, t)
    prepared: Prepared = Plain(runs)
    if as_choice(method, "method", ("linear", "plain")) == "linear":
        try:
            prepared = linear.prepare(runs, _reference(reference, runs, y, t), period)
        except Unsuitable as reason:
            raise InputError(f'method "{method}" does not suit these runs: {reason}') from None
    regression = DegreeSearch(sparse.omp, range(1, 15), largest_design=2**22, quiet=True)

    def predict(fold: Fold) -> Array:
        return CurvesAt(inputs, prepared.fit(fold.train, regression), runs.times, y.shape[2:]).evaluate(x[fold.test])

    parts = make_folds(x, folds, rng)
    curves, held_out = cross_validate(lambda: prepared.fit(np.arange(len(x)), regression), predict, parts, y, progress)
    training = Training(x, y, held_out)
    return Trajectories(inputs, curves, runs.times, y.shape[2:], runs.step, method, training, Axis("t", "s", t))


def _reference(reference: Any, runs: Runs, y: Array, t: Array) -> Array | None:
    """The reference run on the uniform grid, from a run's number or from its values."""
    if reference is None:
        return None
    if np.ndim(reference) == 0:
        return runs.y[0, as_indices(reference, len(y), "reference")[0]]
    values = np.array(as_real(reference, "reference"))
    if values.shape not in (y.shape[1:], (1, *y.shape[1:])):
        raise InputError(f"reference must be a run's number, or a run of shape {y.shape[1:]}, not {values.shape}")
    require_finite(values, "reference")
    return Runs.of(runs.inputs, runs.x[:1], values.reshape(1, *y.shape[1:]), t).y[0, 0]
