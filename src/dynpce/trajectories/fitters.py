"""The regressions that trajectory methods are tried with."""

from __future__ import annotations

from functools import partial

from dynpce.core.checks import Array
from dynpce.core.inputs import Inputs
from dynpce.fields.compression import MeanField, fit_field, fit_rough_field
from dynpce.pce.bayes.ridge import Ridge
from dynpce.pce.quick import quick_regression
from dynpce.trajectories.method import Fitter

# A Gaussian process takes time as the cube of the runs.
KRIGING_RUNS = 3000


_RIDGE = Ridge(priors=3)
SPARSE = Fitter("sparse PCE", quick_regression, partial(fit_field, regression=quick_regression))
RIDGE = Fitter("default PCE", _RIDGE, partial(fit_field, regression=_RIDGE))
KRIGING = Fitter("Gaussian process", _RIDGE, fit_rough_field)


def _both(inputs: Inputs, x: Array, y: Array) -> MeanField:
    return MeanField((fit_field(inputs, x, y, _RIDGE), fit_rough_field(inputs, x, y)))


BOTH = Fitter("mean of default PCE and Gaussian process", _RIDGE, _both)
