from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from exact import gram, sweep
from hypothesis import given
from hypothesis import strategies as st

import streamols as so


def exact_ridge(X, y, alpha, weights=None, intercept=True):
    matrix = gram([np.ones(len(y), dtype=int)] * intercept + list(X.T) + [y], weights)
    k = len(matrix) - 1
    for j in range(intercept, k):
        matrix[j][j] += Fraction(alpha)
    solved = sweep(matrix, range(k))
    return np.array([0.0] * (not intercept) + [float(solved[j][k]) for j in range(k)])


def params(model):
    return np.r_[model.intercept_, model.coef_]


@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([2, 5, 40, 300]),
    p=st.integers(1, 7),
    alpha=st.sampled_from([1e-6, 0.1, 1, 1e4, 1e30]),
    offset=st.sampled_from([0, 1e3, 1.7e9]),
    noise=st.sampled_from([1, 1e-6, 0]),
    weighted=st.booleans(),
    intercept=st.booleans(),
)
def test_streamed_ridge_has_ten_digits(seed, n, p, alpha, offset, noise, weighted, intercept):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, 1)) + noise * rng.normal(size=(n, p))) * 10.0 ** rng.integers(-3, 4, p)
    y = X @ rng.normal(size=p) + rng.normal(size=n)
    X += offset if intercept else offset**0.5
    weights = rng.uniform(0.1, 5, n) if weighted else None
    model = so.Ridge(alpha, fit_intercept=intercept)
    for rows in np.array_split(np.arange(n), 3):
        model.partial_fit(X[rows], y[rows], weights[rows] if weighted else None)
    np.testing.assert_allclose(params(model), exact_ridge(X, y, alpha, weights, intercept), rtol=1e-10)


def test_a_fit_large_enough_for_the_fast_tile_has_ten_digits(rng):
    X = rng.normal(size=(30_000, 3)) + 100
    y = X @ [1, -2, 3] + rng.normal(size=len(X))
    np.testing.assert_allclose(params(so.Ridge(1e4).fit(X, y)), exact_ridge(X, y, 1e4), rtol=1e-10)


def test_more_columns_than_rows_keeps_every_column(rng):
    X, y = rng.normal(size=(4, 12)), rng.normal(size=4)
    model = so.Ridge(1e-9).fit(X, y)
    assert model.rank_ == 12
    np.testing.assert_allclose(params(model), exact_ridge(X, y, 1e-9), rtol=1e-10)


def test_twin_columns_share_a_slope_and_a_flat_one_has_none(rng):
    x = rng.normal(size=50).astype(np.float32)
    coef = so.Ridge().fit(np.c_[x, x, np.full(50, 0.1, np.float32)], 4 * x).coef_
    assert coef[0] == pytest.approx(coef[1], rel=1e-13)
    assert coef[2] == 0


def test_each_response_is_fitted_as_if_alone(rng):
    X, Y = rng.normal(size=(30, 3)), rng.normal(size=(30, 2)) * [1, 1e9]
    model = so.Ridge(3).fit(X, Y)
    for j in range(2):
        found = np.r_[model.intercept_[j], model.coef_[j]]
        np.testing.assert_allclose(found, exact_ridge(X, Y[:, j], 3), rtol=1e-12)


def test_a_new_alpha_needs_no_data(rng):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    model = so.Ridge().fit(X, y)
    for alpha in (1, np.float32(0.5), Fraction(20)):
        model.set_params(alpha=alpha)
        expected = exact_ridge(X, y, float(alpha))
        np.testing.assert_allclose(params(model), expected, rtol=1e-12)
        np.testing.assert_allclose(model.predict(X), expected[0] + X @ expected[1:], atol=1e-13)


def test_no_penalty_is_least_squares_with_its_rank_rule(rng):
    X, y = rng.normal(size=(30, 2))[:, [0, 1, 1]], rng.normal(size=30)
    with pytest.warns(so.AliasedWarning, match="x2"):
        np.testing.assert_array_equal(params(so.Ridge(0).fit(X, y)), params(so.LinearRegression().fit(X, y)))


def test_levels_shrink_towards_the_baseline(rng):
    kind, y = rng.choice(list("abc"), 60), rng.normal(size=60)
    model = so.Ridge(5, baseline={"kind": "b"}).fit(pd.DataFrame({"kind": kind}), y)
    assert model.terms_ == ["kind[a]", "kind[c]"]
    dummies = np.c_[kind == "a", kind == "c"].astype(int)
    np.testing.assert_allclose(params(model), exact_ridge(dummies, y, 5), rtol=1e-12)


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf, 10**400, "1", None, [1, 2], np.ones(2), 1j])
def test_a_bad_alpha_is_refused_and_changes_nothing(alpha, rng):
    X, y = rng.normal(size=(5, 2)), rng.normal(size=5)
    model = so.Ridge().fit(X, y).set_params(alpha=alpha)
    for call in (lambda: model.fit(X[:3], y[:3]), lambda: model.coef_):
        with pytest.raises(ValueError, match="alpha must be"):
            call()
    assert model.n_samples_seen_ == 5


def test_ridge_offers_no_inference():
    assert not hasattr(so.Ridge(), "result")
