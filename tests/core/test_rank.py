import numpy as np
import pytest
from exact import exact_fit

import streamols as so

SIZES = pytest.mark.parametrize("n", [300, 30_000])


def fit_aliased(X, y, **options):
    with pytest.warns(so.AliasedWarning) as caught:
        result = so.regress(X, y, **options)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert repr(result.aliased[0]) in str(caught[0].message)
    return result


@SIZES
def test_the_last_dummy_of_a_trap_is_aliased(rng, n):
    X, y = np.eye(3)[np.arange(n) % 3], rng.normal(size=n)
    result = fit_aliased(X, y)
    assert (result.aliased, result.df_model, result.df_resid) == (["x2"], 2, n - 3)
    np.testing.assert_allclose(
        result.params, [*map(float, exact_fit(X[:, :2], y).params), np.nan], rtol=1e-10
    )


@SIZES
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1, 1e-20, 1e20])
def test_a_sum_that_was_rounded_is_still_aliased_in_any_units(rng, n, dtype, scale):
    a, b = (rng.normal(size=(2, n)) * [[1e4 * scale], [scale]]).astype(dtype)
    assert fit_aliased(np.c_[a + b, a, b], rng.normal(size=n)).aliased == ["x2"]


@SIZES
@pytest.mark.parametrize("weighted", [False, True])
def test_a_constant_is_aliased(rng, n, weighted):
    X = np.c_[np.full(n, 0.1), rng.normal(size=n)]
    assert fit_aliased(X, rng.normal(size=n), weights=rng.random(n) if weighted else None).aliased == ["x0"]


@SIZES
def test_a_constant_response_has_no_slope_and_no_rsquared(rng, n):
    result = so.regress(rng.normal(size=n), np.full(n, 3.7), weights=rng.random(n))
    assert result.params.tolist() == [3.7, 0]
    assert np.isnan(result.rsquared)


def test_too_few_rows_give_what_can_be_estimated(rng):
    line = so.regress([1, 3], [2, 8])
    assert line.params.tolist() == [-1, 3]
    assert np.isnan(line.std_errors).all()
    X, y = rng.normal(size=(4, 5)), rng.normal(size=4)
    result = fit_aliased(X, y)
    assert (result.aliased, result.df_resid) == (["x3", "x4"], 0)
    np.testing.assert_allclose(result.predict(X), y)


def test_tolerance_drops_a_column_that_the_earlier_ones_nearly_explain(rng):
    z, u, y = rng.normal(size=(3, 300))
    X = np.c_[z, z + 1e-3 * u]
    assert so.regress(X, y, tolerance=1e-8).aliased == []
    assert fit_aliased(X, y, tolerance=1e-4).aliased == ["x1"]


def test_the_estimator_warns_once_and_gives_an_aliased_column_no_slope(rng):
    x, y = rng.normal(size=(2, 50))
    model = so.LinearRegression().fit(np.c_[x, 2 * x], y)
    with pytest.warns(so.AliasedWarning, match="x1"):
        assert model.coef_[1] == 0
    assert model.rank_ == 1
    assert model.result().aliased == ["x1"]


def test_a_column_that_starts_to_vary_later_is_estimated(rng):
    X, y = rng.normal(size=(2000, 2)), rng.normal(size=2000)
    X[:1000, 1] = 5
    result = so.regress([(X[:1000], y[:1000]), (X[1000:], y[1000:])])
    np.testing.assert_allclose(result.params, [*map(float, exact_fit(X, y).params)], rtol=1e-10)
