import numpy as np
import pytest

import dynpce as dp

INPUTS = dp.Inputs({"omega": dp.uniform(low=5, high=7), "decay": dp.uniform(low=0.1, high=0.2)})
X, TEST, T = INPUTS.sample(50, rng=0), INPUTS.sample(30, "random", rng=1), np.linspace(0, 12, 601)


def wave(x, t):
    return np.exp(-x[..., 1:] * t) * np.cos(x[..., :1] * t)


def own_times(rng, n=50):
    return [np.r_[0, np.cumsum(steps) * (12 / steps.sum())] for steps in (rng.uniform(1, 3, 500 + k) for k in range(n))]


def test_any_start_offset_unit_and_precision():
    y, t = (1e9 * (5 + wave(X, T))).astype("f4"), (1e-6 * (100 + T)).astype("f4")
    s = dp.fit_trajectories(INPUTS, X, y, t=t, folds=0, unit="µs")
    np.testing.assert_allclose(s.predict(TEST) / 1e9 - 5, wave(TEST, T), atol=1e-4)


def test_channels_of_unlike_units_led_by_the_one_that_oscillates():
    def model(x):
        return np.stack([x[:, 1:] * T, 1e-8 * np.tanh(2 * wave(x, T)), 1e5 * wave(x, T) ** 2, 0 * wave(x, T)], axis=-1)

    s = dp.fit_trajectories(INPUTS, X, model(X), t=T, channels=["drift", "strain", "energy", "idle"], folds=2)
    error = dp.validate(s, TEST, model(TEST)).mse.mean(axis=0)
    assert (error[:3] / model(TEST).var(axis=(0, 1))[:3] < 1e-5).all() and error[3] == 0
    assert s.cv_error.shape == (601, 4) and s.channels[1] == "strain"


def test_an_uneven_grid(rng):
    t = own_times(rng)[0]
    s = dp.fit_trajectories(INPUTS, X, wave(X, t), t=t, folds=0)
    np.testing.assert_allclose(s.predict(TEST), wave(TEST, t), atol=1e-4)


def test_a_logarithmic_grid_keeps_its_early_detail():
    def model(x, t):
        return np.exp(-x[:, :1] * 1e4 * t) + np.exp(-x[:, 1:] * t)

    t = np.geomspace(1e-7, 10, 200)
    s = dp.fit_trajectories(INPUTS, X, model(X, t), t=t, folds=0)
    np.testing.assert_allclose(s.predict(TEST, t=[2e-5, 3]), model(TEST, np.array([2e-5, 3])), atol=1e-5)


def test_runs_with_their_own_times(rng):
    times = own_times(rng)
    s = dp.fit_trajectories(INPUTS, X, [wave(x, t) for x, t in zip(X, times, strict=True)], t=times, folds=0)
    at = np.array([12, 0, 3.3333, 3.3333, 7])
    np.testing.assert_allclose(s.predict(TEST, t=at), wave(TEST, at), atol=1e-4)
    assert s.predict(TEST[0], t=7) == pytest.approx(s.predict(TEST[0], t=[7])[0])
    with pytest.raises(dp.InputError, match="outside the fitted span from 0 to 12"):
        s.predict(TEST, t=[1, 12.01])


def test_a_run_that_ends_early_is_named(rng):
    times = own_times(rng)
    times[7] = times[7][:-5]
    runs = [wave(x, t) for x, t in zip(X, times, strict=True)]
    with pytest.raises(dp.InputError, match=r"run 7 ends early.*not 12"):
        dp.fit_trajectories(INPUTS, X, runs, t=times)
    assert dp.fit_trajectories(INPUTS, X, runs, t=times, span=(1, 10), method="plain", folds=0).t[[0, -1]].tolist() == [
        1,
        10,
    ]
    y = list(wave(X, T))
    y[3] = y[3][:-1]
    with pytest.raises(dp.InputError, match=r"run 3 .*ended early"):
        dp.fit_trajectories(INPUTS, X, y, t=T)
    y[3] = np.append(y[3], np.nan)
    with pytest.raises(dp.InputError, match="run 3"):
        dp.fit_trajectories(INPUTS, X, y, t=T)
