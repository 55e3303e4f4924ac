import itertools
import pickle

import numpy as np
import pytest
from numpy.polynomial import legendre

import dynpce as dp
from dynpce.pce.truncation import Truncation


def legendre_design(u, indices):
    tables = [legendre.legvander(c, indices.max()) * np.sqrt(2 * np.arange(indices.max() + 1) + 1) for c in u.T]
    return np.prod([table[:, column] for table, column in zip(tables, indices.T, strict=True)], axis=0)


@pytest.mark.parametrize(("d", "degree", "n"), [(1, 30, 7), (2, 0, 3), (3, 10, 20_001), (6, 6, 1025), (20, 2, 1)])
def test_design_matrix_is_numpys(rng, d, degree, n):
    inputs = dp.Inputs({f"x{j}": dp.uniform(low=j, high=2 * j + 1) for j in range(d)})
    u, basis = rng.uniform(-1, 1, (n, d)), dp.Basis(inputs, degree)
    np.testing.assert_allclose(basis(inputs.from_unit((u + 1) / 2)), legendre_design(u, basis.indices), atol=1e-11)


def test_orthonormality(cube):
    nodes, weights = legendre.leggauss(9)
    design = dp.Basis(cube(3), 8)(list(itertools.product(nodes, repeat=3)))
    weight = np.prod(list(itertools.product(weights / 2, repeat=3)), axis=1)
    np.testing.assert_allclose(design.T * weight @ design, np.eye(165), atol=1e-13)


@pytest.mark.parametrize(("q_norm", "max_interaction"), [(1, None), (0.5, None), (0.75, 2), (1, 1)])
def test_truncation_against_enumeration(cube, q_norm, max_interaction):
    expected = {
        index
        for index in itertools.product(range(9), repeat=4)
        if sum(p**q_norm for p in index) <= 8**q_norm + 1e-9 and np.count_nonzero(index) <= (max_interaction or 4)
    }
    indices, lower = (dp.Basis(cube(4), p, q_norm=q_norm, max_interaction=max_interaction).indices for p in (8, 5))
    assert set(map(tuple, indices)) == expected
    assert len(indices) == len(expected) == Truncation(q_norm, max_interaction).count(4, 8)
    np.testing.assert_array_equal(indices[: len(lower)], lower)
    assert not indices[0].any()


@pytest.mark.parametrize("shape", [(), (3,), (2, 9)])
@pytest.mark.parametrize("n", [1, 33, 200])
def test_prediction_is_design_times_coefficients(cube, rng, shape, n):
    full = dp.Basis(cube(5), 6).indices
    basis = dp.Basis.from_indices(cube(5), full[np.r_[True, rng.random(len(full) - 1) < 0.4]])
    coefficients = rng.normal(size=(len(basis), *shape)) + 1j * rng.normal(size=(len(basis), *shape))
    x, pce = rng.uniform(-1, 1, (n, 5)), dp.PCE(basis, coefficients)
    expected = np.tensordot(legendre_design(x, basis.indices), coefficients, 1)
    np.testing.assert_allclose(pce.predict(x), expected, atol=1e-11)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(pce)).predict(x[0]), expected[0], atol=1e-11)
    assert pce.predict(x[:0]).shape == (0, *shape)


def test_a_huge_basis_is_refused_with_its_size(cube):
    with pytest.raises(dp.InputError, match="46,897,636,623,981 terms"):
        dp.Basis(cube(100), 10)
    with pytest.raises(dp.InputError, match="at least"):
        dp.Basis(cube(100), 150, q_norm=0.9)
    with pytest.raises(dp.InputError, match="GB"):
        dp.Basis(cube(10), 13)(np.zeros((10**6, 10)))
