import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from dynpce.sklearn import PCERegressor


@pytest.mark.filterwarnings("ignore::dynpce.DynpceWarning")
@parametrize_with_checks([PCERegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_given_inputs_match_columns_by_name(cube):
    frame = pd.DataFrame(cube(2).sample(50, rng=0), columns=["x1", "x0"])
    regressor = PCERegressor(cube(2), folds=0)
    assert cross_val_score(regressor, frame, frame.x0**2).min() > 0.9999
    np.testing.assert_allclose(regressor.fit(frame, frame.x0**2).pce_.predict([0.5, 0]), 0.25, atol=1e-8)
