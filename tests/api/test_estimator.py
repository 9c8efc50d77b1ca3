import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from exact import assert_ten_digits, exact_fit

import streamols as so


@pytest.fixture
def data(rng):
    X = rng.normal(size=(300, 3))
    return X, X @ [1, 2, 3] + rng.normal(size=300)


def test_seven_points(examples):
    x, y = np.loadtxt(examples / "seven-points.csv", delimiter=",", skiprows=1, unpack=True)
    result = so.regress(x, y)
    sums = result.sums
    assert (sums.n, *sums.x, sums.y, *sums.xx[0], *sums.xy) == (7, 113, 182, 1983, 3186)
    assert result.terms == ["Intercept", "x"]
    np.testing.assert_allclose(result.params, [0.798561151079137, 1.561151079136691], rtol=1e-15)


def test_pizza(examples):
    pizza = pd.read_csv(examples / "pizza.csv")
    model = so.LinearRegression().fit(pizza[["population"]], pizza["sales"])
    assert (model.intercept_, *model.coef_, *model.predict([[16]])) == (60, 5, 140)
    assert (model.terms_, model.result().response) == (["population"], "sales")


def test_attributes_follow_each_chunk_and_a_result_does_not(data):
    X, y = data
    model = so.LinearRegression().partial_fit(X[:100], y[:100])
    early, early_slopes = model.result(), model.coef_
    model.partial_fit(X[100:], y[100:])
    assert (model.n_samples_seen_, model.n_features_in_, model.rank_) == (300, 3, 3)
    assert not hasattr(model, "feature_names_in_")
    np.testing.assert_allclose(model.coef_, [*map(float, exact_fit(X, y).params[1:])], rtol=1e-14)
    np.testing.assert_array_equal(early.params[1:], early_slopes)
    assert model.fit(X[:50], y[:50]).n_samples_seen_ == 50


def test_each_response_gets_its_own_fit(data, rng):
    X, y = data
    Y = np.c_[y, 1e9 + rng.normal(size=300), X[:, 0] + 1e-9 * y**2]
    model = so.LinearRegression().fit(X, Y)
    assert (model.coef_.shape, model.intercept_.shape) == ((3, 3), (3,))
    for target in range(3):
        assert_ten_digits(model.result(target), exact_fit(X, Y[:, target]))
        np.testing.assert_allclose(model.predict(X)[:, target], model.result(target).predict(X), atol=1e-13)
    with pytest.raises(ValueError, match="no target 3"):
        model.result(3)


def test_frequency_weights_repeat_rows_and_precision_weights_count_them(data, rng):
    X, y = data
    counts = rng.integers(0, 4, 300)
    repeated = exact_fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert_ten_digits(so.regress(X, y, weights=counts, weight_kind="frequency"), repeated)
    assert so.regress(X[:, 0], y, weights=np.arange(300) < 20).df_resid == 18


def test_score_is_centred_and_weighted_even_without_an_intercept(data, rng):
    X, y = data
    weights = rng.random(300)
    model = so.LinearRegression(fit_intercept=False).fit(X, y + 2)
    errors = y - model.predict(X)
    expected = 1 - weights @ errors**2 / (weights @ (y - np.average(y, weights=weights)) ** 2)
    assert model.score(X, y, weights) == pytest.approx(expected, rel=1e-13)
    assert model.intercept_ == 0
    assert model.result().rsquared == pytest.approx(sm.OLS(y + 2, X).fit().rsquared, rel=1e-13)


def test_empty_chunks_and_models_change_nothing(data):
    X, y = data
    model = so.LinearRegression().partial_fit(X[:0], y[:0]).merge(so.LinearRegression()).partial_fit(X, y)
    slopes = model.coef_
    model.partial_fit(X[:0], y[:0]).partial_fit([], []).partial_fit(X, y, np.zeros(300))
    model.merge(so.LinearRegression()).merge(so.LinearRegression().partial_fit(X[:0], y[:0]))
    np.testing.assert_array_equal(model.coef_, slopes)
    assert model.predict(X[:0]).shape == (0,)


def test_merging_leaves_the_other_model_alone_and_counts_past_32_bits(data):
    X, y = data
    other = so.LinearRegression().fit(X, y)
    model = so.LinearRegression().merge(other)
    for _ in range(30):
        model.merge(model)
    assert (model.n_samples_seen_, other.n_samples_seen_) == (300 * 2**30, 300)
    assert model.result().df_resid == 300 * 2**30 - 4
    np.testing.assert_allclose(model.coef_, other.coef_, rtol=1e-15)


ONES = np.ones((4, 3))
BAD_CHUNKS = {
    "Reshape your data": (ONES[:, 0], ONES[:, 0]),
    "one or two dimensions": (ONES[None], ONES[:, 0]),
    "4 rows, but y has 3": (ONES, ONES[0]),
    "4 rows, but the weight.* has 3": (ONES, ONES[:, 0], ONES[0]),
    "must be one-dimensional": (ONES, ONES[:, 0], ONES),
    "X has 2 features, but LinearRegression is expecting 3": (ONES[:, :2], ONES[:, 0]),
    "X has 2 features, but": (ONES[:, :2], ONES[:, :2]),
    "y has 2 column": (ONES, ONES[:, :2]),
    "row 0: column 'x0' is the text or category '1.0'": (ONES.astype(str), ONES[:, 0]),
    "row 1: column 'x2' is 'n/a'": ([[1, 2, 3], [1, 2, "n/a"], [1, 2, 4]], [1, 2, 3]),
    "row 0: column 'y' is the text": (ONES, list("abcd")),
    "Complex data": (ONES + 0j, ONES[:, 0]),
    "row 2: column 'y' is missing": (ONES, [1, 2, None, 4]),
    "row 3: the weight is negative": (ONES, ONES[:, 0], [1, 1, 1, -1]),
    "row 3: the weight is infinite": (ONES, ONES[:, 0], [1, 1, 1, np.inf]),
    "differ in length": ([[1, 2, 3], [1, 2]], [1, 2]),
    "y is None": (ONES, None),
    "cannot be of type object": (object(), [1]),
}


@pytest.mark.parametrize("message", BAD_CHUNKS)
def test_a_bad_chunk_is_refused_by_name_and_changes_nothing(data, message):
    model = so.LinearRegression().fit(*data)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*BAD_CHUNKS[message])
    assert model.n_samples_seen_ == 300


@pytest.mark.parametrize(
    "option",
    [
        {"missing": "skip"},
        {"weight_kind": "analytic"},
        {"tolerance": -1},
        {"tolerance": float("nan")},
        {"n_threads": 0},
        {"fit_intercept": "no"},
        {"baseline": "a"},
    ],
)
def test_a_bad_option_is_named(data, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must"):
        so.LinearRegression(**option).partial_fit(*data)


def test_an_unfitted_model_says_so(data):
    for model in (so.LinearRegression(), so.LinearRegression().partial_fit(*data, np.zeros(300))):
        assert not hasattr(model, "coef_")
        with pytest.raises(ValueError, match="not fitted yet"):
            model.predict(data[0])


def test_more_than_ten_thousand_terms_are_refused():
    with pytest.raises(ValueError, match=r"10,001 predictors.*at most 10,000 terms"):
        so.LinearRegression().fit(np.ones((2, 10_001)), np.ones(2))


def test_named_columns_are_never_matched_by_position(data):
    X, y = data
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model, swapped = so.LinearRegression().fit(frame, y), frame[["b", "a", "c"]]
    for call in (
        lambda: model.partial_fit(swapped, y),
        lambda: model.predict(swapped),
        lambda: model.merge(so.LinearRegression().fit(swapped, y)),
    ):
        with pytest.raises(ValueError, match="same order"):
            call()
    np.testing.assert_array_equal(model.result().predict(swapped), model.predict(frame))
    np.testing.assert_array_equal(model.predict(X), model.predict(frame))
