"""Which columns are the predictors when `x` is left out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calls import assert_like_statsmodels, calls, command
from containers import as_csv, containers, every_container
from sales import sales

import streamols as so

ASKS_FOR_X = r"\bx\b"
ENTRIES = {
    "regress": so.regress,
    "regress_by": lambda data, *names, **model: so.regress_by(data, *names, by=np.arange(90) % 2, **model),
    "rolling": lambda data, *names, **model: so.rolling(data, *names, window=30, **model),
}
every_function = pytest.mark.parametrize("call", ENTRIES.values(), ids=ENTRIES)


@pytest.fixture
def frame():
    return sales()[["a", "b", "w", "y"]]


@every_container
def test_a_transformed_response_displaces_its_namesake(frame, tmp_path, contain):
    result = so.regress(contain(frame, tmp_path), np.log(frame.y))
    assert_like_statsmodels(result, smf.ols("np.log(y) ~ a + b + w", frame).fit())


@every_function
@pytest.mark.parametrize("row", [0, -1])
def test_the_place_of_an_outlier_does_not_choose_the_model(frame, call, row):
    frame.loc[frame.index[row], "y"] = 1000
    assert call(frame, frame.y.clip(upper=50)).terms == ["Intercept", "a", "b", "w"]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("estimator", [so.LinearRegression, so.Ridge])
def test_an_estimator_takes_every_column_of_x_as_scikit_learn_does(frame, estimator, method):
    lagged = frame.shift(1, fill_value=0)
    assert getattr(estimator(), method)(lagged, frame.y).terms_ == ["a", "b", "w", "y"]


def test_so_do_chunks_that_are_tuples(frame):
    assert so.regress((f, np.log(f.y)) for f in (frame[:40], frame[40:])).terms[1:] == ["a", "b", "w"]


UNCLEAR = {
    "y as an array": lambda f: {"y": f.y.to_numpy()},
    "y as a list": lambda f: {"y": f.y.tolist()},
    "y renamed": lambda f: {"y": f.y.rename("target")},
    "y in thousands": lambda f: {"y": f.y.to_numpy() / 1000},
    "weights as an array": lambda f: {"y": "y", "weights": f.w.to_numpy()},
    "shares as an array": lambda f: {"y": "y", "weights": (f.w / f.w.sum()).to_numpy()},
    "shares as a series": lambda f: {"y": "y", "weights": f.w / f.w.sum()},
    "reciprocals": lambda f: {"y": "y", "weights": 1 / f.a},
}


@every_function
@pytest.mark.parametrize("case", UNCLEAR)
def test_values_that_may_be_a_column_ask_for_x(frame, call, case):
    with pytest.raises(ValueError, match=ASKS_FOR_X):
        call(frame, **UNCLEAR[case](frame))
    assert call(frame, x=["a", "b"], **UNCLEAR[case](frame)).terms == ["Intercept", "a", "b"]


@every_container
@pytest.mark.parametrize("case", ["y as an array", "shares as an array", "reciprocals"])
def test_they_do_in_every_container(frame, tmp_path, contain, case):
    with pytest.raises(ValueError, match=ASKS_FOR_X):
        so.regress(contain(frame, tmp_path), **UNCLEAR[case](frame))


def test_they_do_with_gaps_and_for_the_dot_of_a_formula(frame):
    frame.loc[[0, 50], "y"] = np.nan
    with pytest.raises(ValueError, match=ASKS_FOR_X):
        so.regress(frame, frame.y.to_numpy())
    with pytest.raises(ValueError, match=r"'a'|\bx\b"):
        so.regress(frame, formula="y ~ .", weights=1 / frame.a)


@every_container
def test_weights_that_are_their_namesake_are_no_predictor(frame, tmp_path, contain):
    result = so.regress(contain(frame, tmp_path), "y", weights=frame.w)
    assert_like_statsmodels(result, smf.wls("y ~ a + b", frame, weights=frame.w).fit())


@containers("pandas", "chunks", "dask", "parquet")
@pytest.mark.parametrize("row", [0, -1])
def test_every_row_counts_in_the_comparison(tmp_path, contain, row):
    frame = sales(30_000)[["a", "b", "w", "y"]]
    weights, y = frame.w.copy(), frame.y.to_numpy().copy()
    weights.iloc[row], y[row] = 7, 0
    with pytest.raises(ValueError, match=ASKS_FOR_X):
        so.regress(contain(frame, tmp_path), "y", weights=weights)
    assert len(so.regress(contain(frame, tmp_path), y).terms) == 5


@every_container
def test_an_unrelated_y_needs_no_x(frame, tmp_path, contain):
    result = so.regress(contain(frame[["a", "b"]], tmp_path), frame.y.to_numpy())
    assert_like_statsmodels(result, smf.ols("y ~ a + b", frame).fit())


def test_an_exact_line_on_the_only_column_is_a_fit(frame):
    assert so.regress(frame[["a"]], 2 * frame.a.to_numpy()).params == pytest.approx([0, 2], abs=1e-12)


def test_an_estimator_takes_all_of_x_whatever_y_holds(frame):
    model = so.LinearRegression().fit(frame[["a", "b"]], frame.a.to_numpy())
    assert model.coef_ == pytest.approx([1, 0], abs=1e-12)


def test_keys_and_clusters_are_no_predictors(frame):
    frame["firm"] = np.arange(90) % 5
    for firm in ("firm", frame.firm):
        assert so.regress_by(frame, "y", by=firm).terms[1:] == ["a", "b", "w"]
        assert so.regress(frame, "y", cluster=firm).terms[1:] == ["a", "b", "w"]
        assert so.regress(frame, formula="y ~ .", cluster=firm).terms[1:] == ["a", "b", "w"]


@pytest.mark.parametrize(("call", "role"), [(so.regress_by, "by"), (so.regress, "cluster")])
def test_keys_and_clusters_made_from_their_namesake_ask_for_x(frame, call, role):
    with pytest.raises(ValueError, match=ASKS_FOR_X):
        call(frame, "y", **{role: frame.a.round()})


@every_container
def test_a_column_that_only_costs_rows_is_named(frame, tmp_path, contain):
    frame["note"] = ["ok", None] * 45
    with pytest.raises(ValueError, match="note"):
        so.regress(contain(frame, tmp_path), "y")
    assert so.regress(contain(frame, tmp_path), "y", ["a"]).nobs == 90


def test_it_is_named_by_the_other_calls_too(frame, tmp_path):
    frame["note"] = ["ok", "ok", None] * 30
    for call in ENTRIES.values():
        with pytest.raises(ValueError, match="note"):
            call(frame, "y")
    done = command(as_csv(frame, tmp_path), "-y", "y")
    assert done.status == 1
    assert "note" in done.err


@every_container
def test_text_that_differs_in_every_row_is_refused(frame, tmp_path, contain):
    frame["label"] = [f"order {k}" for k in range(90)]
    with pytest.raises(ValueError, match=r"(?=.*label)(?=.*categorical)"):
        so.regress(contain(frame, tmp_path), "y")


@calls("regress", "fit", "partial_fit", "merge", "regress_by", "rolling", "command")
def test_it_is_refused_by_every_call(frame, fit):
    frame["label"] = [f"order {k}" for k in range(90)]
    with pytest.raises(ValueError, match=r"(?=.*label)(?=.*categorical)"):
        fit(frame, formula="y ~ label")


@pytest.mark.parametrize("model", [{"y": "y", "categorical": "label"}, {"formula": "y ~ C(label)"}])
def test_it_is_a_factor_if_declared(model):
    result = so.regress({"y": [1, 4, 9], "label": ["p", "q", "r"]}, **model)
    assert result.params == pytest.approx([1, 3, 8])


def test_a_panel_fits_although_its_first_chunks_repeat_no_id(rng):
    n = 600
    panel = pd.DataFrame({"id": [f"p{k}" for k in range(n)] * 2, "x": rng.normal(size=2 * n)})
    panel["y"] = 2 * panel.x + rng.normal(size=2 * n)
    dx, dy = (panel[name].to_numpy()[n:] - panel[name].to_numpy()[:n] for name in "xy")
    chunks, model = [panel[k : k + 200] for k in range(0, 2 * n, 200)], so.LinearRegression()
    for chunk in chunks:
        model.partial_fit(chunk[["x", "id"]], chunk.y)
    assert model.coef_[0] == pytest.approx(dx @ dy / (dx @ dx))
    assert so.regress(iter(chunks), "y", ["x", "id"]).params[1] == pytest.approx(dx @ dy / (dx @ dx))
