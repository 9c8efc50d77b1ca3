"""Rows left out by `where` and `exclude_rows`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calls import (
    assert_like_statsmodels,
    assert_same_fit,
    calls,
    every_call,
    every_entry,
    pickled,
    saved_and_loaded,
)
from containers import as_csv, every_container, every_rereadable
from sales import sales

import streamols as so

FORMULA = "y ~ a + town"


@pytest.fixture
def frame():
    """`p` and `q` are 1, 0 and missing in every combination."""
    frame, truths = sales(), [1.0, 0.0, np.nan]
    frame = frame.assign(p=truths * 30, q=np.tile(np.repeat(truths, 3), 10), flag=frame.b > -0.5)
    return frame.assign(shift=["early", "late", None, "late", "early"] * 18, **{"unit price": frame.w})


CONDITIONS = {
    "b < 0.5": lambda f: f.b < 0.5,
    "-1 < b <= 1": lambda f: f.b.between(-1, 1),
    "log(w) + b > -0.5": lambda f: np.log(f.w) + f.b > -0.5,
    "`unit price` > 1": lambda f: f.w > 1,
    "town != 'Ash'": lambda f: f.town != "Ash",
    "town in ['Ash', 'Oak'] and firm not in (1, 2)": lambda f: (f.town != "Elm") & (f.firm > 2),
    "day >= '2024-04-01'": lambda f: f.day >= "2024-04-01",
    "flag": lambda f: f.flag,
    "not flag or b > 1": lambda f: ~f.flag | (f.b > 1),
    "p": lambda f: f.p == 1,
    "p != 1": lambda f: f.p == 0,
    "not p == 1": lambda f: f.p == 0,
    "p not in [1]": lambda f: f.p == 0,
    "shift != 'early'": lambda f: f["shift"] == "late",
    "p == 1 or q == 1": lambda f: (f.p == 1) | (f.q == 1),
    "not (p == 1 and q == 1)": lambda f: (f.p == 0) | (f.q == 0),
    "(p == 1) | (q == 1)": lambda f: (f.p == 1) | (f.q == 1),
    "not isnan(p)": lambda f: f.p.notna(),
}


def assert_fits_the_kept_rows(result, frame, kept, formula=FORMULA):
    assert_like_statsmodels(result, smf.ols(formula, frame[kept]).fit())
    assert result.n_excluded == (~kept).sum()


@pytest.mark.parametrize("where", CONDITIONS)
@pytest.mark.parametrize("contain", [lambda frame, _: frame, as_csv], ids=["pandas", "csv"])
def test_only_rows_whose_condition_is_true_are_fitted(frame, tmp_path, contain, where):
    result = so.regress(contain(frame, tmp_path), formula=FORMULA, where=where)
    assert_fits_the_kept_rows(result, frame, CONDITIONS[where](frame))
    assert result.n_dropped == 0


@every_container
def test_conditions_read_text_dates_and_gaps_in_every_container(frame, tmp_path, contain):
    where = "shift != 'early' or (day < '2024-06-01' and p != 0)"
    kept = (frame["shift"] == "late") | ((frame.day < "2024-06-01") & (frame.p == 1))
    assert_fits_the_kept_rows(
        so.regress(contain(frame, tmp_path), "y", ["a", "town"], where=where), frame, kept
    )


@every_call
def test_an_excluded_row_may_hold_anything(frame, fit):
    kept = frame.firm > 2
    rows = frame.index[~kept]
    for row, (name, value) in zip(
        rows, [("a", 0), ("y", np.inf), ("w", -1), ("town", "Alder"), ("y", np.nan)], strict=False
    ):
        frame.loc[row, name] = value
    result = fit(frame, formula="y ~ log(a) + town", weights="w", where="firm > 2", missing="raise")
    assert_like_statsmodels(result, smf.wls("y ~ np.log(a) + town", frame[kept], weights=frame.w[kept]).fit())
    assert result.n_excluded == len(rows)


def test_a_column_of_the_condition_stays_a_predictor(frame):
    frame = frame[["y", "a", "b"]]
    assert_fits_the_kept_rows(so.regress(frame, "y", where="b < 1"), frame, frame.b < 1, "y ~ a + b")


def test_values_beside_the_data_are_filtered_with_it(frame):
    X, y, w = (frame[names].to_numpy() for names in (["a", "b"], "y", "w"))
    kept = X[:, 1] < 0.5
    expected = so.regress(X[kept], y[kept], weights=w[kept])
    assert_same_fit(so.regress(X, y, weights=w, where="x1 < 0.5"), expected)
    assert_same_fit(so.LinearRegression(where="x1 < 0.5").partial_fit(X, y, w).result(), expected)
    ridge = so.Ridge(3, where="x1 < 0.5").fit(X, y, w)
    np.testing.assert_allclose(ridge.coef_, so.Ridge(3).fit(X[kept], y[kept], w[kept]).coef_)


def test_an_error_counts_excluded_rows_in_its_row_number(frame):
    frame.loc[70, ["a", "firm"]] = np.inf, 8
    with pytest.raises(ValueError, match=r"\b70\b"):
        so.regress(frame, formula=FORMULA, where="firm > 4")


@every_entry
@pytest.mark.parametrize(
    ("where", "named"),
    [
        ("frim > 2", "frim"),
        ("a > 99", "a > 99|where"),
        ("firm", "firm"),
        ("town", "town"),
        ("day > 2024", "day"),
        ("a = 1", "a = 1|=="),
        ("a > mean(a)", "mean"),
    ],
)
def test_a_condition_that_cannot_serve_is_named(frame, fit, where, named):
    with pytest.raises((ValueError, TypeError), match=named) as error:
        fit(frame, formula=FORMULA, where=where)
    assert "keyword argument" not in str(error.value)
    assert "no option" not in str(error.value)


@calls("regress", "fit", "command")
@pytest.mark.parametrize(
    "code",
    ["open({!r}, 'w')", "__import__('pathlib').Path({!r}).touch()", "np.savetxt({!r}, a)", "a.tofile({!r})"],
)
def test_a_condition_runs_no_code(frame, tmp_path, fit, code):
    assert fit(frame, formula=FORMULA, where="a > 2").n_excluded > 0
    with pytest.raises(ValueError):  # noqa: PT011
        fit(frame, formula=FORMULA, where=f"a > 2 or {code.format(str(tmp_path / 'trace'))}")
    assert not list(tmp_path.iterdir())


def test_a_chunk_may_lose_every_row_and_a_failure_changes_nothing(frame):
    model = so.LinearRegression(formula=FORMULA, where="firm > 2")
    before = model.partial_fit(frame[frame.firm <= 2]).partial_fit(frame[frame.firm > 2]).result()
    assert_fits_the_kept_rows(before, frame, frame.firm > 2)
    for method, rows in [(model.partial_fit, frame.drop(columns="firm")), (model.fit, frame.assign(firm=1))]:
        with pytest.raises(ValueError, match=r"firm|where"):
            method(rows)
        assert model.result().to_dict() == before.to_dict()


def test_the_summary_gives_the_condition_and_its_cost(frame):
    text = str(so.regress(frame, formula=FORMULA, where="firm > 2").summary()).partition("Model summary")[0]
    assert "firm > 2" in text
    assert f" {(frame.firm <= 2).sum()}" in text


@every_rereadable
@pytest.mark.parametrize(
    "choice", [{"where": "q == 1 or p == 0"}, {"exclude_rows": [89, 0, 1, 40]}], ids=["where", "rows"]
)
def test_second_passes_leave_out_the_same_rows(frame, tmp_path, contain, choice):
    kept = ~frame.index.isin(choice.get("exclude_rows", frame.index[(frame.q != 1) & (frame.p != 0)]))
    data, model = contain(frame, tmp_path), smf.ols(FORMULA, frame[kept])
    result = saved_and_loaded(so.regress(data, formula=FORMULA, **choice), tmp_path)
    assert_fits_the_kept_rows(result, frame, kept)
    assert_like_statsmodels(result.robust(data), model.fit(cov_type="HC3"))
    assert_like_statsmodels(result.robust(data, lags=2), model.fit(cov_type="HAC", cov_kwds={"maxlags": 2}))
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": frame.firm[kept]})
    assert_like_statsmodels(result.robust(data, cluster=frame.firm.to_numpy()), clustered)
    residuals = model.fit().resid.reindex(frame.index)
    np.testing.assert_allclose(result.influence(data)["residual"], residuals, atol=1e-9)
    worst = result.diagnose(data).outliers
    np.testing.assert_allclose(worst["residual"], residuals[worst["row"]], atol=1e-9)


def test_predictions_ignore_the_condition(frame):
    expected = smf.ols(FORMULA, frame[frame.b < 0]).fit().predict(frame)
    result = so.regress(frame, formula=FORMULA, where="b < 0")
    model = so.LinearRegression(formula=FORMULA, where="b < 0").fit(frame)
    for new in (frame, frame[["a", "town"]]):
        for found in (result.predict(new), result.intervals(new)["fitted"], model.predict(new)):
            np.testing.assert_allclose(found, expected)


def test_a_submodel_keeps_the_condition(frame):
    smaller = so.regress(frame, formula=FORMULA, where="b < 0").submodel(["a"])
    assert_like_statsmodels(smaller.robust(frame), smf.ols("y ~ a", frame[frame.b < 0]).fit(cov_type="HC3"))


def test_the_worst_row_of_diagnose_can_be_excluded_in_turn(frame):
    frame.loc[[20, 60], "y"] += [90, 30]
    frame.loc[5, "a"] = np.nan
    rows = []
    for _ in range(2):
        rows.append(so.regress(frame, formula=FORMULA, exclude_rows=rows).diagnose(frame).outliers["row"][0])
    assert rows == [20, 60]


def test_a_row_is_excluded_once_and_is_then_not_dropped(frame):
    frame.loc[[3, 4], "y"] = np.nan
    frame["row"] = frame.index
    result = so.regress(frame, formula=FORMULA, where="row < 80", exclude_rows=np.array([3, 3, 85]))
    assert (result.nobs, result.n_excluded, result.n_dropped) == (78, 11, 1)


@pytest.mark.parametrize("rows", [[90], [-1], [1.5], [3, 1000]])
@pytest.mark.parametrize("contain", [lambda frame: frame, lambda frame: iter([frame[:40], frame[40:]])])
def test_a_row_number_out_of_range_is_refused(frame, contain, rows):
    assert so.regress(contain(frame), formula=FORMULA, exclude_rows=[89]).nobs == 89
    with pytest.raises((ValueError, TypeError), match="exclude_rows"):
        so.regress(contain(frame), formula=FORMULA, exclude_rows=rows)


def test_excluded_rows_keep_their_places_after_an_update_and_a_merge(frame):
    frame.loc[10, "y"] = np.nan
    first = so.regress(frame[:50], formula=FORMULA, where="firm > 1", exclude_rows=[2, 30])
    second = so.regress(frame[50:], formula=FORMULA, where="firm > 1", exclude_rows=[4])
    for result, rows in [(first.update(frame[50:]), [2, 30]), (pickled(first.merge(second)), [2, 30, 54])]:
        kept = (frame.firm > 1) & ~frame.index.isin(rows)
        assert_fits_the_kept_rows(result, frame, kept)
        assert np.isfinite(result.influence(frame)["residual"]).tolist() == (kept & frame.y.notna()).tolist()


def test_groups_hold_only_the_kept_rows(frame):
    fits = so.regress_by(frame, "y", ["a"], by="town", where="town != 'Elm' and b < 1")
    kept = (frame.town != "Elm") & (frame.b < 1)
    assert (fits.keys.tolist(), fits.n_excluded) == (["Ash", "Oak"], (~kept).sum())
    for town, rows in frame[kept].groupby("town"):
        assert_like_statsmodels(fits[town], smf.ols("y ~ a", rows).fit())


@every_container
def test_windows_count_only_the_kept_rows(frame, tmp_path, contain):
    fits = so.rolling(contain(frame, tmp_path), "y", ["a"], window=10, where="b < 0.5")
    kept = frame[frame.b < 0.5]
    slopes = kept.y.rolling(10).cov(kept.a) / kept.a.rolling(10).var()
    np.testing.assert_allclose(fits.params[:, 1], pd.Series(slopes).reindex(frame.index), rtol=1e-8)
    assert fits.n_excluded == 90 - len(kept)
