"""Values beside a table, later chunks and updates must not change which model is fitted."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import streamols as so


@pytest.fixture
def df():
    rng = np.random.default_rng(3)
    a, b = rng.normal(size=(2, 200))
    return pd.DataFrame({"a": a, "b": b, "g": rng.choice(list("pqr"), 200), "y": np.exp(3 + a + b / 4)})


def test_a_condition_reads_the_column_and_not_the_values_of_its_name(df):
    result = so.regress(df, np.log(df.y), x=["a"], where="y < 20")
    kept = df[df.y < 20]
    assert_allclose(result.params[::-1], np.polyfit(kept.a, np.log(kept.y), 1))
    assert result.robust(df, np.log(df.y)).nobs == len(kept)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda df: {"y": df.y - df.a},
        lambda df: {"y": df.b - df.a},
        lambda df: {"y": np.log10(df.y.to_numpy())},
        lambda df: {"y": "a", "weights": 2 / df.y.to_numpy()},
        lambda df: {"y": "a", "cluster": df.y.to_numpy()},
    ],
)
def test_nameless_values_made_from_columns_ask_for_x(df, arguments):
    with pytest.raises(ValueError, match="name the predictors in x"):
        so.regress(df, **arguments(df))


def test_a_computed_response_takes_no_y_of_another_scale(df):
    with pytest.raises(ValueError, match="leave y out"):
        so.regress(df, formula="log(y) ~ a").update(df, df.y)
    with pytest.raises(ValueError, match="leave y out"):
        so.LinearRegression(formula="log(y) ~ a").fit(df).score(df, df.y)


def test_an_update_checks_the_order_of_the_responses(df):
    result = so.LinearRegression().fit(df[["a"]], df[["y", "b"]]).result(1)
    with pytest.raises(ValueError, match="y has the columns"):
        result.update(df[["a"]], df[["b", "y"]])


def test_a_chunk_without_a_usable_row_binds_no_kind(tmp_path):
    (path := tmp_path / "numbers.csv").write_text("x,y\n1,3\n2,5\n3,7\n")
    blank = pa.table({"x": pa.array([None, None], pa.string()), "y": [1, 2]})
    model = so.LinearRegression(formula="y ~ x", missing="drop").partial_fit(blank).partial_fit(path)
    assert_allclose(model.coef_, [2])


def test_a_submodel_updates_though_a_column_outside_it_has_gaps(df):
    df.loc[:11, "b"] = np.nan
    assert so.regress(df, "y").submodel(["a"]).update(df).nobs == 2 * 188


def test_a_blank_chunk_of_dates_predicts_nan(df):
    dated = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=200), "y": df.y})
    assert np.isnan(so.regress(dated, "y").predict({"t": [np.nan]})).all()


def test_a_formula_takes_no_arrays_by_position(df):
    model = so.LinearRegression(formula="y ~ b + a").fit(df)
    with pytest.raises(ValueError, match="formula"):
        model.partial_fit(df[["a", "b"]].to_numpy(), df.y.to_numpy())
    assert model.n_samples_seen_ == 200


def test_a_baseline_goes_to_the_factor_of_that_very_name(df):
    terms = so.regress(df, formula="y ~ g + C(g == 'p'):a", baseline={"g": "q"}).terms
    assert terms[1:3] == ["g[p]", "g[r]"]


def test_a_later_chunk_may_not_bring_a_column_that_would_be_a_predictor(df):
    with pytest.raises(ValueError, match="has the column 'b'"):
        so.regress([df[["a", "y"]], df[["a", "b", "y"]]], "y")
    assert so.regress([df[["a", "y"]], df[["a", "b", "y"]]], "y", "a").nobs == 400


def test_categories_made_chunk_by_chunk_are_ordered_as_those_of_the_whole(df):
    df["g"] = ["9", "10"] * 50 + ["2", "3"] * 50
    chunks = [part.astype({"g": "category"}) for part in (df[:100], df[100:])]
    assert so.regress(chunks, "y", "g").terms == so.regress(df.astype({"g": "category"}), "y", "g").terms


def test_unlike_models_do_not_merge(df):
    empty = so.LinearRegression(formula="y ~ a").partial_fit(df[:0])
    with pytest.raises(ValueError, match="formula"):
        empty.merge(so.LinearRegression(formula="y ~ b").fit(df))
    df["w"] = df.y**2
    with pytest.raises(ValueError, match="their weights"):
        so.regress(df, "a", "b", weights="w").merge(so.regress(df, "a", "b", weights="y"))


def test_a_score_counts_the_cases_that_a_file_declares(request):
    path = request.config.rootpath / "tests/fixtures/weighted.sav"
    score = so.LinearRegression(formula="y ~ x").fit(path).score(path)
    assert score == pytest.approx(so.regress(path, formula="y ~ x").rsquared)


def test_inestimable_rows_are_found_anywhere_in_a_long_array():
    X = np.random.default_rng(0).normal(size=(40_000, 4))
    X[:, 3] = X[:, 0] - X[:, 1]
    with pytest.warns(so.AliasedWarning):
        result = so.regress(X, X[:, 2] + X[:, 0] ** 2)
    X[[5, 16_384, 39_999], 3] += 1
    with pytest.warns(so.AliasedWarning):
        assert np.flatnonzero(np.isnan(result.predict(X))).tolist() == [5, 16_384, 39_999]


@pytest.mark.parametrize("n_threads", [1, 2])
def test_a_condition_on_many_rows_keeps_just_those_that_meet_it(n_threads):
    a, y = np.random.default_rng(0).normal(size=(2, 1_100_003))
    a[::1001] = np.nan
    result = so.regress({"a": a, "y": y}, "y", where="not a < 0.5", n_threads=n_threads)
    kept = a >= 0.5
    assert result.nobs == kept.sum()
    assert_allclose(result.params[::-1], np.polyfit(a[kept], y[kept], 1), rtol=1e-8)


def test_values_that_only_resemble_columns_are_fitted(df):
    X, i = df[["a", "b"]].assign(clock=1.7e9 + 60 * np.arange(200)), np.arange(200)
    assert so.regress(X, df.y.to_numpy(), cluster=20240000 + i // 20).nobs == 200
    assert so.regress(X, 1e8 + df.b.to_numpy() ** 2).nobs == 200
    exact = so.regress(df[["a", "b"]].assign(c=1e6 * df.y), (df.a + df.b + 20 * df.y).to_numpy())
    assert_allclose(exact.params[1:], [1, 1, 2e-5])


def test_an_error_gives_the_shape_of_the_array():
    with pytest.raises(ValueError, match=r"\(5, 2, 2\)"):
        so.regress(np.ones((5, 2, 2)), np.ones(5))
