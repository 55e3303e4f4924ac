"""The default `fit_pce` against OpenTURNS: medians over five designs, of the error on 20,000 new points."""

import time
import warnings

import numpy as np
import scalar_problems
import with_openturns

import dynpce as dp

SEEDS = range(100, 105)


def one_design(inputs, function, runs, seed, x_test, y_test):
    x = inputs.sample(runs, rng=seed)
    y, start = function(x), time.perf_counter()
    pce = dp.fit_pce(inputs, x, y)
    seconds, error = time.perf_counter() - start, dp.validate(pce, x_test, y_test).score
    low, high = pce.predict_interval(x_test)
    peers = [with_openturns.search(inputs, x, y, method)(x_test) for method in ("lars", "omp")]
    peer_errors = [np.mean((values - y_test) ** 2) / y_test.var() for values in peers]
    return error, *peer_errors, seconds, pce.cv_score / error, np.mean((low <= y_test) & (y_test <= high))


def study(problems):
    print("| Function, runs | dynpce | OpenTURNS | Ratio | Seconds |\n|---|---|---|---|---|")
    gains, fits = [], []
    for name, (inputs, function, runs) in problems.items():
        x_test = inputs.sample(20_000, "random", rng=0)
        y_test = function(x_test)
        results = [one_design(inputs, function, runs, seed, x_test, y_test) for seed in SEEDS]
        error, lars, omp, seconds = np.median(results, axis=0)[:4]
        gains.append(min(lars, omp) / error)
        fits += results
        print(f"| {name} | {error:.1e} | {min(lars, omp):.1e} | {gains[-1]:.2g} | {seconds:.2f} |", flush=True)
    ratios, coverage = np.array(fits)[:, -2:].T
    print(
        f"\nRatio: geometric mean {np.exp(np.mean(np.log(gains))):.3g}, median {np.median(gains):.3g}. cv_score within "
        f"3 times: {np.sum(np.abs(np.log(ratios)) < np.log(3))} of {len(fits)}. Coverage: {coverage.mean():.1%}.\n"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", dp.DynpceWarning)
    with dp.threads(1):
        study(scalar_problems.tuned())
        study(scalar_problems.untuned())
