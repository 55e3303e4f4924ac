import numpy as np
import pytest

import dynpce as dp
from dynpce.trajectories.periods import PERIOD_ESTIMATES


def mean_error(predicted, actual):
    return np.mean(np.mean((predicted - actual) ** 2, axis=1) / actual.var(axis=1))


@pytest.mark.parametrize("estimate", PERIOD_ESTIMATES.values())
def test_period_estimates(estimate):
    periods, t = np.array([[23.4], [57.0], [140.7]]), np.arange(2000)
    np.testing.assert_allclose(
        estimate(7 + np.exp(-t / 900) * np.cos(2 * np.pi * t / periods + 1)), periods[:, 0], 2e-3
    )


@pytest.mark.parametrize("period", PERIOD_ESTIMATES)
def test_known_scale_and_shift_are_found(period):
    def signal(tau):
        return np.exp(-0.2 * tau) * (np.cos(2 * np.pi * tau) + 0.2 * np.sin(4 * np.pi * tau))

    inputs = dp.Inputs({"k": dp.uniform(low=0.8, high=1.3), "phi": dp.uniform(low=-0.3, high=0.3)})
    x, t = inputs.sample(40, rng=0), np.linspace(0, 15, 1501)
    y = signal(x[:, :1] * t + x[:, 1:])
    s = dp.fit_trajectories(inputs, x, y, t=t, method="linear", reference=signal(t), period=period, folds=0)
    np.testing.assert_allclose(np.c_[s.scale.predict(x), s.shift.predict(x)], x, atol=1e-6)
    np.testing.assert_allclose(np.column_stack(s.align(y)), x, atol=1e-6)
    assert s.period == pytest.approx(1, rel=0.01)
    tau, aligned = s.aligned()
    assert np.abs(aligned - signal(tau))[:, (tau > 5) & (tau < 11)].max() < 1e-6


def test_duffing_meets_the_paper(duffing):
    problem, x, y, x_test, y_test = duffing
    s = dp.fit_trajectories(problem.inputs, x, y, t=problem.t, method="linear", folds=0)
    assert mean_error(s.predict(x_test), y_test) < 1e-8
    assert s.scale.loo_error < 9.3e-6 and s.shift.loo_error < 5.2e-3
    assert s.predict(x_test[0]).shape == (3001,)


def test_plain_fails_on_long_oscillations_only(duffing):
    problem, x, y, x_test, y_test = duffing
    s = dp.fit_trajectories(problem.inputs, x, y, t=problem.t, method="plain", folds=0)
    error = dp.validate(s, x_test, y_test).error
    assert error[problem.t < 3].max() < 1e-3 and error[problem.t > 20].mean() > 0.1
    assert error[0] == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"t": np.r_[0, 2, 1, 3:50]}, r"t\[2\] = 1 follows 2"),
        ({"t": np.arange(49)}, "n_t"),
        ({"y": np.ones((10, 50)) * 1j}, "real"),
        ({"y": np.ones((10, 1)) * np.arange(50)}, "does not oscillate"),
        ({"reference": 10}, "out of range"),
        ({"reference": np.ones(3)}, "reference"),
        ({"period": "guess"}, "'peaks'"),
    ],
)
def test_faults(cube, change, cause):
    x = cube(1).sample(10, rng=0)
    good = {"y": np.cos((0.5 + 0.05 * x) * np.arange(50)), "t": np.arange(50), "method": "linear"}
    with pytest.raises(dp.InputError, match=cause):
        dp.fit_trajectories(cube(1), x, **(good | change))
