"""The regressions that trajectory methods are tried with."""

from __future__ import annotations

from functools import partial

from dynpce.core.checks import Array
from dynpce.core.inputs import Inputs
from dynpce.fields.compression import MeanField, fit_field, fit_rough_field
from dynpce.pce import sparse
from dynpce.pce.bayes.ridge import Ridge
from dynpce.pce.search import DegreeSearch, Solution
from dynpce.pce.truncation import Truncation
from dynpce.trajectories.method import Fitter

# The quick regression tries the largest basis of at most so many terms, and uses at most this share of the runs.
_QUICK_TERMS, _QUICK_DEGREE, _QUICK_SHARE = 500, 14, 0.5
# A Gaussian process takes time as the cube of the runs.
KRIGING_RUNS = 3000


def _quick(inputs: Inputs, x: Array, y: Array) -> Solution:
    d = len(inputs.varying)
    top = max(p for p in range(1, _QUICK_DEGREE + 1) if p == 1 or Truncation().count(d, p) <= _QUICK_TERMS)
    solver = partial(sparse.omp, most=int(_QUICK_SHARE * len(x)))
    return DegreeSearch(solver, sorted({(top + 2) // 3, 2 * (top + 1) // 3, top}), quiet=True)(inputs, x, y)


_RIDGE = Ridge(priors=3)
SPARSE = Fitter("sparse PCE", _quick, partial(fit_field, regression=_quick))
RIDGE = Fitter("default PCE", _RIDGE, partial(fit_field, regression=_RIDGE))
KRIGING = Fitter("Gaussian process", _RIDGE, fit_rough_field)


def _both(inputs: Inputs, x: Array, y: Array) -> MeanField:
    return MeanField((fit_field(inputs, x, y, _RIDGE), fit_rough_field(inputs, x, y)))


BOTH = Fitter("mean of default PCE and Gaussian process", _RIDGE, _both)
