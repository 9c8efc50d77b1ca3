import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rationals import error, exactly, of_parts, relative_error

from streamols._core import Rows
from streamols._core.kernels import probes


@pytest.mark.parametrize(("tile", "bits"), [("fast", 49), ("outer", 49), ("exact", 96)])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 6, 8, 11, 17])
def test_each_tile_keeps_its_bits(rng, tile, bits, width):
    data = rng.normal(size=(45, width)) * 10.0 ** rng.integers(-8, 8, width)
    values = exactly(np.column_stack([data, np.ones(45)]))
    lower = of_parts(probes.gram(Rows([data]), tile))
    assert relative_error(lower + np.tril(lower, -1).T, values.T @ values) < 2.0**-bits


@pytest.mark.parametrize("tile", ["fast", "outer", "exact"])
@pytest.mark.parametrize("width", [33, 97, 203])
def test_wide_tiles_cover_every_product_once(rng, tile, width):
    data = rng.integers(-9, 10, (19, width))
    values = np.column_stack([data, np.ones(19)])
    assert_array_equal(probes.gram(Rows([data.astype(float)]), tile).sum(axis=0), np.tril(values.T @ values))


@pytest.mark.parametrize(("compensated", "bits"), [(False, 50), (True, 100)])
def test_a_line_errs_by_a_share_of_its_terms(rng, compensated, bits):
    data, slopes = rng.normal(size=(70, 5)) + 1e6, rng.normal(size=5)
    constant = -1e6 * slopes.sum()
    ours = of_parts(probes.line(Rows([data]), slopes, constant, compensated))
    exact = exactly(data) @ exactly(slopes) + exactly(constant).item()
    assert (error(ours, exact) < 2.0**-bits * (abs(data) @ abs(slopes))).all()


@pytest.mark.parametrize(("exact", "bits"), [(False, 48), (True, 96)])
@pytest.mark.parametrize("size", [1, 7, 8, 27])
def test_the_cholesky_factor_multiplies_back(rng, exact, bits, size):
    data = rng.integers(-99, 99, (60, size)).astype(float)
    parts, inverse, aliased = probes.cholesky(data.T @ data, exact, 0.0)
    lower = of_parts(parts)
    assert relative_error(lower @ lower.T, exactly(data.T @ data)) < 2.0**-bits
    assert_allclose(inverse.T @ parts[0], np.eye(size), atol=1e-13)
    assert not aliased.any()


@pytest.mark.parametrize(("noise", "is_aliased"), [(0.24, False), (0.26, True)])
def test_the_rank_rule_weighs_each_columns_noise_by_its_coefficient(noise, is_aliased):
    """The last column is 2a − b and a part of length 1, so its noise is (2 + 1 + 1) times a column's."""
    data = np.array([[10.0, 0, 20], [0, 10, -10], [0, 0, 1]])
    _, inverse, aliased = probes.cholesky(data.T @ data, True, noise)
    assert_array_equal(aliased, [0, 0, is_aliased])
    assert_allclose(inverse[:, 2], [-2, 1, 1])
