"""Promise 1: ten digits against exact arithmetic on the values given."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from exact import assert_ten_digits, exact_fit
from hypothesis import assume, given
from hypothesis import strategies as st

import streamols as so


@st.composite
def problems(draw):
    """X, y and weights, with a condition index below about 1e8."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([12, 50, 450, 1500, 5000]))
    p = draw(st.integers(1, 6))
    shape = draw(st.sampled_from(["normal", "few values", "heavy tails", "sorted", "outlier", "jump"]))
    z = rng.normal(size=(n, p))
    if shape == "few values" and n > 12:
        z = rng.integers(0, 3, size=(n, p)) * 0.1
    elif shape == "heavy tails":
        z = rng.standard_cauchy(size=(n, p))
    elif shape == "sorted":
        z[:, 0].sort()
    elif shape == "outlier":
        z[rng.integers(n), rng.integers(p)] = 1e7
    elif shape == "jump":
        z[n // 2 :] *= 10.0 ** draw(st.sampled_from([-6, 6]))
    for j in range(1, p):
        if draw(st.booleans()):
            z[:, j] = z[:, :j] @ rng.normal(size=j) + 10.0 ** -draw(st.integers(0, 7)) * z[:, j]
    assume(np.linalg.cond((z - z.mean(0)) / z.std(0)) < 1e8)
    signal = z @ rng.normal(size=p) * draw(st.sampled_from([0, 1, 1, 1]))
    y = (
        signal
        + 10.0 ** -draw(st.integers(0, 10)) * rng.normal(size=n)
        + draw(st.sampled_from([0, 1e3, 1e-3]))
    )
    offsets = [draw(st.sampled_from([0, 0, 3, 1e4])) for _ in range(p)]
    scales = [10.0 ** draw(st.sampled_from([0, 0, 0, -8, 9, 50, -50, 120, -120])) for _ in range(p)]
    weights = draw(
        st.sampled_from(
            [None, None, rng.random(n), rng.integers(n == 12, 4, n), 10.0 ** rng.uniform(-4, 4, n)]
        )
    )
    return (z + offsets) * scales, y, weights


def cancellation(X, weights, intercept, exact):
    """How many times longer the terms b·x are than the residual that they leave."""
    terms = X * [float(b) for b in exact.params[intercept:]]
    terms -= intercept * np.average(terms, axis=0, weights=weights)
    lengths = np.sqrt((np.ones(len(X)) if weights is None else weights) @ terms**2)
    return lengths.sum() / float(max(exact.ss_residual, exact.ss_total / 10**16)) ** 0.5


def merged_in_a_random_tree(models, rng):
    while len(models) > 1:
        k = rng.integers(len(models) - 1)
        models[k].merge(models.pop(k + 1))
    return models[0]


@given(problems(), st.booleans(), st.integers(0, 5), st.booleans(), st.booleans())
def test_any_chunking_and_merge_tree_keeps_ten_digits(problem, intercept, n_cuts, as_tree, serial):
    X, y, weights = problem
    assume(intercept or np.linalg.cond(X / np.abs(X).max(0)) < 1e8)
    rng = np.random.default_rng(n_cuts)
    bounds = [0, *sorted(rng.integers(0, len(y), n_cuts)), len(y)]
    chunks = [(X[a:b], y[a:b], None if weights is None else weights[a:b]) for a, b in pairwise(bounds)]
    options = {"fit_intercept": intercept, "durbin_watson": serial}
    if as_tree:
        models = [so.LinearRegression(**options).partial_fit(*chunk) for chunk in chunks]
        result = merged_in_a_random_tree(models, rng).result()
    else:
        result = so.regress(chunks, **options)
    exact = exact_fit(X, y, weights, intercept)
    assume(cancellation(X, weights, intercept, exact) < 1e10)
    assert_ten_digits(result, exact)


@given(problems())
def test_predictions_are_those_of_the_exact_line(problem):
    X, y, weights = problem
    intercept, *slopes = exact_fit(X, y, weights).params
    expected = [
        float(intercept + sum(b * Fraction(v) for b, v in zip(slopes, row, strict=True))) for row in X[:20]
    ]
    predicted = so.LinearRegression().fit(X, y, weights).predict(X[:20])
    np.testing.assert_allclose(predicted, expected, rtol=1e-12, atol=1e-10 * y.std())


def awkward_cases(n):
    rng = np.random.default_rng(1)
    i = np.arange(n)
    z, u, e = rng.normal(size=(3, n))
    year = rng.integers(1990, 2025, n).astype(float)
    calm = np.c_[z, u]
    second_half = (i >= n // 2)[:, None]
    return {
        "unlike scales": (np.c_[5e5 + 1e5 * z, 0.05 + 0.01 * u], 1 + 2 * z + 3 * u + e),
        "epoch seconds": (1.7e9 + i, 5 + 0.5 * i + e),
        "int64 nanoseconds": (1_700_000_000_000_000_000 + 100 * i, 5 + 0.5 * i + e),
        "uint64 near its top": (np.uint64(2**64 - 1) - i.astype(np.uint64), 5 + 0.5 * i + e),
        "int64 response": (z, 1_700_000_000_000_000_000 + (1000 * (z + e)).astype(np.int64)),
        "tiny": (1e-170 * z, z + e),
        "huge": (1e160 * z, z + e),
        "huge response": (z, 1e200 * (z + e)),
        "float32 years": (year.astype(np.float32), year + e),
        "float32 years squared": (np.c_[year, year**2].astype(np.float32), year + e),
        "cubic in the year": (np.c_[year, year**2, year**3], year + e),
        "nearly perfect": (z, 1 + 2 * z + 1e-9 * e),
        "later rows larger": (np.where(second_half, 1e9 * calm, calm), z + u + e),
        "earlier rows larger": (np.where(second_half, calm, 1e9 * calm), z + u + e),
        "later rows collinear": (np.where(second_half, 1e4 * np.c_[z, z + 1e-7 * u], calm), z + u + e),
        "earlier rows collinear": (np.where(second_half, calm, 1e4 * np.c_[z, z + 1e-7 * u]), z + u + e),
        "two repeated values": (np.c_[i % 2 * 0.1, i % 3 * 0.7 + 0.1], i % 2 * 0.3 + 0.1 * (i % 5 == 0)),
    }


@pytest.mark.parametrize("n", [300, 50_000])
@pytest.mark.parametrize("name", awkward_cases(2))
def test_awkward_numbers_keep_ten_digits_whole_or_in_halves(name, n):
    X, y = awkward_cases(n)[name]
    exact = exact_fit(X, y)
    assert_ten_digits(so.regress(X, y), exact)
    assert_ten_digits(so.regress([(X[: n // 2], y[: n // 2]), (X[n // 2 :], y[n // 2 :])]), exact)


@pytest.mark.parametrize("gap", [1, 1e-2, 1e-4, 1e-7])
def test_a_wide_model_with_one_collinear_pair_keeps_ten_digits(rng, gap):
    X = rng.normal(size=(1500, 21)).round(12)
    X[:, 17] = X[:, 3] + gap * X[:, 17]
    y = X.sum(1) + gap * rng.normal(size=1500)
    assert_ten_digits(so.regress(X, y), exact_fit(X, y))


def test_predictions_on_a_nanosecond_clock_are_not_off_by_whole_units():
    x, y = awkward_cases(300)["int64 nanoseconds"]
    intercept, slope = exact_fit(x, y).params
    expected = [float(intercept + slope * int(v)) for v in x]
    np.testing.assert_allclose(so.regress(x, y).predict(x), expected, rtol=0, atol=1e-11)


def test_digits_falls_with_the_conditioning(rng):
    z, u, e = rng.normal(size=(3, 200))
    assert so.regress(np.c_[z, u], z + e).digits > 14
    assert 3 < so.regress(np.c_[z, z + 1e-11 * u], z + e).digits < 10


@pytest.mark.parametrize("row_by_row", [False, True])
def test_nist_certified_coefficients(nist, row_by_row):
    assert len(nist) == 11
    for name, case in nist.items():
        X, y = case["X"], case["y"]
        chunks = [(X[k : k + 1], y[k : k + 1]) for k in range(len(y))] if row_by_row else [(X, y)]
        model = so.LinearRegression(fit_intercept=case["intercept"])
        for chunk in chunks:
            model.partial_fit(*chunk)
        certified = np.array(case["estimates"], dtype=float)
        rtol = 1e-7 if name == "Filip" else 1e-13
        np.testing.assert_allclose(model.result().params, certified, rtol=rtol, err_msg=name)


@pytest.mark.parametrize("gap", [1, 1e-3, 3e-5, 1e-7])
@pytest.mark.parametrize("intercept", [True, False])
def test_refined_slopes_of_a_wide_model_are_those_of_the_full_solve(rng, gap, intercept):
    X = rng.normal(size=(700, 230)) * 10.0 ** rng.integers(-9, 9, 230)
    X[:, 200] = X[:, 7] + gap * X[:, 7].std() * rng.normal(size=700)
    Y = np.c_[rng.normal(size=700), X[:, 0] / X[:, 0].std() + 1e-8 * rng.normal(size=700)]
    model = so.LinearRegression(fit_intercept=intercept).fit(X, Y)
    assert model._solution().fit.factorised == (gap < 1e-4)
    for target in range(2):
        result = model.result(target)
        np.testing.assert_allclose(model.coef_[target], result.params[intercept:], rtol=1e-11)
        np.testing.assert_allclose(model.predict(X)[:, target], result.predict(X), atol=1e-12)


@pytest.mark.parametrize("tiny", [1e-310, 5e-324])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_stretch_of_subnormal_values_spoils_nothing(rng, tiny, weighted):
    x, y = rng.normal(size=(2, 3000))
    x[:1500] *= tiny
    weights = rng.uniform(0.1, 1, 3000) if weighted else None
    chunks = [
        (x[rows], y[rows], weights[rows] if weighted else None) for rows in np.split(np.arange(3000), 4)
    ]
    exact = exact_fit(x, y, weights)
    assert_ten_digits(so.regress(chunks), exact)
    assert_ten_digits(so.regress_by(x, y, weights=weights, by=np.zeros(3000))[0], exact)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-170, 1e160), (1e160, 1e-170)])
def test_a_slope_that_float64_cannot_hold_is_refused(rng, x_unit, y_unit):
    z, e = rng.normal(size=(2, 300))
    with pytest.raises(ValueError, match="another unit"):
        so.regress(z * x_unit, (z + e) * y_unit)
