import numpy as np
import pytest

import dynpce as dp


@pytest.mark.parametrize(("n", "d", "degree"), [(100_000, 3, 10), (100_000, 7, 4), (10_000, 20, 3), (200, 3, 10)])
def test_design_matrix(race, n, d, degree):
    from pytuq.rv.pcrv import PCRV

    inputs = dp.Inputs({f"x{j}": dp.uniform(low=-1, high=1) for j in range(d)})
    basis, x = dp.Basis(inputs, degree), inputs.sample(n, rng=0)
    peer = PCRV(1, d, "LU", mi=basis.indices.astype(int))
    design = race(
        f"Design matrix, {n:,} x {len(basis):,}",
        lambda: basis(x),
        {"PyTUQ": lambda: peer.evalBases(x, 0)},
        floor=lambda: np.empty((n, len(basis))).fill(1),
    )
    np.testing.assert_allclose(design[:99], peer.evalBases(x[:99], 0) / np.sqrt(peer.evalBasesNormsSq(0)), atol=1e-10)


def test_rk4(race):
    import jax

    jax.config.update("jax_enable_x64", True)
    problem, h = dp.problems.duffing(), 0.01
    x = problem.inputs.sample(10_000, rng=0)

    def one_run(params):
        def slope(y, k=(0, 0), step=0):
            return problem.rhs(0, (y[0] + step * k[0], y[1] + step * k[1]), params)

        def advance(y, _):
            k1 = slope(y)
            k2 = slope(y, k1, h / 2)
            k3 = slope(y, k2, h / 2)
            k4 = slope(y, k3, h)
            y = tuple(y[j] + h / 6 * (k1[j] + 2 * k2[j] + 2 * k3[j] + k4[j]) for j in (0, 1))
            return y, y[0]

        return jax.lax.scan(advance, (1.0, 0.0), length=3000)[1]

    # Time-major output spares JAX a transposition, and halves its time.
    peer = jax.jit(jax.vmap(one_run, out_axes=1))
    y = race(
        "RK4, 10,000 runs x 3,000 steps",
        lambda: dp.integrate(problem.rhs, problem.start, x, problem.t, states=0, substeps=1),
        {"JAX": lambda: peer(x).block_until_ready()},
        floor=lambda: np.empty((10_000, 3001)).fill(1),
    )
    np.testing.assert_allclose(y[:99, 1:], np.asarray(peer(x))[:, :99].T, atol=1e-11)


def test_sweep(race):
    problem = dp.problems.three_mass()
    x, springs = problem.inputs.sample(100_000, rng=0), np.array(problem.system.stiffness.matrices)

    def with_numpy(x):
        out = np.empty((len(x), 301, 3), complex)
        for start in range(0, len(x), 250):
            part = x[start : start + 250]
            stiffness = np.tensordot(part[:, :6], springs, 1) * (1 + 0.01j)
            dynamic = stiffness[:, None] - problem.omega[:, None, None] ** 2 * np.eye(3)
            out[start : start + 250] = np.linalg.solve(dynamic, part[:, 6, None, None, None] * np.eye(3, 1))[..., 0]
        return out

    y = race(
        "3 x 3 sweep, 100,000 x 301",
        lambda: problem(x),
        {"numpy.linalg.solve": lambda: with_numpy(x)},
        floor=lambda: np.empty((len(x), 301, 3), complex).fill(1),
        peer_rounds=1,
    )
    np.testing.assert_allclose(y[:500], with_numpy(x[:500]), rtol=1e-10)
