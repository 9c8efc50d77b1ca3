from fractions import Fraction
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from exact import exact_fit
from numpy.testing import assert_allclose

import streamols as so


def ratio(residuals, weights=None):
    if weights is not None:
        residuals = (np.sqrt(weights) * residuals)[weights > 0]
    return (np.diff(residuals) ** 2).sum() / (residuals**2).sum()


def reference(X, y, weights=None, intercept=True):
    X = np.column_stack([np.ones(len(y))] * intercept + [X])
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
    return ratio(y - X @ np.linalg.lstsq(X * roots[:, None], y * roots, rcond=None)[0], weights)


def sample(rng, n, p):
    X, e = rng.normal(size=(n, p)) + 3, rng.normal(size=n + 1)
    return X, X.sum(axis=1) + e[1:] + 0.7 * e[:-1]


def test_published_values(examples):
    for file, y, value in [("pizza.csv", "sales", 3.223529), ("seven-points.csv", "y", 1.408938)]:
        assert_allclose(so.regress(examples / file, y, durbin_watson=True).durbin_watson, value, atol=5e-7)
        assert so.regress(examples / file, y).durbin_watson is None


@pytest.mark.parametrize(("n", "p"), [(9, 1), (700, 3), (300_000, 1), (150_000, 7), (20_000, 33)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_any_threads_weights_and_dropped_rows(rng, n, p, weighted, intercept):
    X, y = sample(rng, n, p)
    weights = rng.choice([0, 1, 1, 2.5, 7], n) if weighted else None
    y[[0, n // 2]] = y[n // 3 : n // 3 + n // 20] = np.nan
    used = ~np.isnan(y)
    options = {"weights": weights, "fit_intercept": intercept, "durbin_watson": True}
    one, three = (so.regress(X, y, n_threads=count, **options).durbin_watson for count in (1, 3))
    assert one == three
    assert_allclose(
        one, reference(X[used], y[used], weights[used] if weighted else None, intercept), atol=1e-9
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_any_chunks_and_merges(rng, weighted):
    X, y = sample(rng, 30_000, 3)
    weights = rng.choice([0, 0.3, 1, 1], len(y)) if weighted else np.ones(len(y))
    cuts = np.sort([1, 2, 2, 3, 4, 5, *rng.integers(0, len(y), 6)])
    chunks = list(zip(*(np.split(array, cuts) for array in (X, y, weights)), strict=True))
    models = [so.LinearRegression(durbin_watson=True).partial_fit(*chunk) for chunk in chunks]
    merged = reduce(lambda later, earlier: earlier.merge(later), reversed(models))
    streamed = reduce(
        lambda model, chunk: model.partial_fit(*chunk), chunks, so.LinearRegression(durbin_watson=True)
    )
    assert_allclose(
        [m.result().durbin_watson for m in (merged, streamed)], reference(X, y, weights), atol=1e-9
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_late_levels_and_submodels(diamonds, weighted):
    data = diamonds.iloc[::5].sort_values("cut", kind="stable")
    weights = data["table"].to_numpy() if weighted else None
    chunks = (data.iloc[start : start + 1500] for start in range(0, len(data), 1500))
    result = so.regress(
        chunks, "price", ["carat", "cut"], weights="table" if weighted else None, durbin_watson=True
    )
    X = pd.get_dummies(data[["carat", "cut"]], drop_first=True).to_numpy(float)
    price = data["price"].to_numpy()
    assert_allclose(result.durbin_watson, reference(X, price, weights), atol=1e-9)
    assert_allclose(
        result.submodel("price", "carat").durbin_watson, reference(price, X[:, 0], weights), atol=1e-9
    )


@pytest.mark.parametrize("n", [300, 12_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_clock_and_a_near_perfect_fit(rng, n, weighted):
    x = 1_700_000_000_000_000_000 + 100 * np.arange(n)
    y, weights = (
        5 + 0.5 * np.arange(n) + 1e-5 * rng.normal(size=n),
        rng.uniform(1, 2, n) if weighted else None,
    )
    a, b = exact_fit(x, y, weights).params
    residuals = np.array(
        [float(Fraction(v) - a - b * t) for t, v in zip(x.tolist(), y.tolist(), strict=True)]
    )
    ours = so.regress(x, y, weights=weights, durbin_watson=True).durbin_watson
    assert_allclose(ours, ratio(residuals, weights), atol=1e-7)


def test_a_perfect_fit_has_none():
    assert np.isnan(so.regress([1, 2, 4], [3, 5, 9], durbin_watson=True).durbin_watson)


def test_frequency_weights_hide_the_order(rng):
    X, y = sample(rng, 50, 2)
    options = {"weight_kind": "frequency", "durbin_watson": True}
    result = so.regress(X, y, weights=rng.integers(1, 4, 50), **options)
    assert np.isnan(result.durbin_watson)
    assert "Durbin-Watson is undefined" in result.summary()
    assert_allclose(so.regress(X, y, weights=np.ones(50), **options).durbin_watson, reference(X, y))
