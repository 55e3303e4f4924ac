"""How close Serra & Florentin's estimators come to the true error: medians over ten designs."""

import warnings

import numpy as np

import dynpce as dp

SAMPLES = 100_000
ESTIMATORS = {f"PCe, degree {p}": {"method": "pce", "degree": p} for p in (1, 2, 3)}
ESTIMATORS |= {f"MbPCe, degree {p}": {"method": "modal", "degree": p} for p in (0, 1, 2)}
ESTIMATORS |= {f"OR-MbPCe, mode {j + 1}": {"method": "modal", "modes": [j]} for j in range(3)}


def distances(problem, seed):
    inputs, system, omega = problem.inputs, problem.system, problem.omega
    x, test = inputs.sample(24, rng=seed), inputs.sample(SAMPLES, "random", rng=100 + seed)
    coarse = dp.fit_pce(inputs, x, problem(x), degree=1, method="ols")
    true = system.solve(test, omega, [0]) - dp.PCE(coarse.basis, coarse.coefficients[..., :1]).predict(test)
    mse = np.mean(np.abs(true) ** 2, axis=0)[:, 0]
    bands = np.quantile(system.modes(test[:5000]).omega, [0.025, 0.975], axis=0).T

    def row(estimate, miss, band=(0, np.inf)):
        within = (band[0] <= omega) & (omega <= band[1])
        off = np.abs(10 * np.log10(estimate[:, 0] / mse))[within]
        return off.mean(), off.max(), np.sqrt(miss[within].sum() / mse[within].sum())

    yield row(coarse.train_mse, mse * np.nan)
    yield row(coarse.loo_mse, mse * np.nan)
    for options in ESTIMATORS.values():
        error = dp.estimate_error(coarse, system, omega, dofs=[0], rng=seed, **options).predict(test)
        squares = np.mean(np.abs(error) ** 2, axis=0), np.mean(np.abs(error - true) ** 2, axis=0)
        yield row(*squares, *bands[options.get("modes", [])])


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "the fit explains little")
    table = np.median([list(distances(dp.problems.three_mass(), seed)) for seed in range(10)], axis=0)
    print("| Estimator | Mean dB | Worst dB | Pointwise |\n|---|---|---|---|")
    for name, values in zip(["training error", "leave-one-out", *ESTIMATORS], table, strict=True):
        print("|", " | ".join([name, *("" if np.isnan(value) else f"{value:.2g}" for value in values)]), "|")
