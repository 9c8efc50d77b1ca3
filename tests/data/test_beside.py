"""Values passed beside the data, and the response of a later pass."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm

import streamols as so


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.uniform(1, 2, size=(60, 4)), columns=["a", "b", "y", "z"])
    return frame.assign(y=frame.y + frame.a)


def as_csv(frame, folder):
    frame.to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


FORMS = {
    "pandas": lambda f, _: f,
    "polars": lambda f, _: pl.from_pandas(f),
    "lazy": lambda f, _: pl.from_pandas(f).lazy(),
    "chunks": lambda f, _: iter([f[:25], f[25:]]),
    "arrow stream": lambda f, _: pa.table(f).to_reader(25),
    "dask": lambda f, _: dd.from_pandas(f, npartitions=2),
    "csv": as_csv,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_series_displaces_its_namesake_only_if_it_is_that_column(frame, tmp_path, form):
    def fit(y, weights=None):
        return so.regress(FORMS[form](frame, tmp_path), y, weights=weights)

    expected = sm.WLS(frame.y, sm.add_constant(frame[["a", "b", "z"]]), 1 / frame.a).fit().params
    np.testing.assert_allclose(fit(frame.y, 1 / frame.a).params, expected, rtol=1e-10)
    assert fit(frame.y, frame.z).terms == ["Intercept", "a", "b"]
    assert fit(frame.a**2).terms == ["Intercept", "a", "b", "y", "z"]


def test_so_do_series_of_dask_and_series_in_tuples(frame):
    spread = dd.from_pandas(frame, npartitions=2)
    for weights, terms in [(lambda f: 1 / f.a, ["a", "b", "z"]), (lambda f: f.a, ["b", "z"])]:
        assert so.regress(spread, spread.y, weights=weights(spread)).terms[1:] == terms
    assert so.regress((f, f.y) for f in (frame[:25], frame[25:])).terms[1:] == ["a", "b", "z"]
    assert so.regress((f, f.a**2) for f in (frame[:25], frame[25:])).terms[1:] == ["a", "b", "y", "z"]


def test_a_series_is_its_column_in_any_frame_made_from_its_own(frame, tmp_path):
    spread = dd.from_pandas(frame.assign(g=np.tile([1, 2], 30)), npartitions=3)
    assert so.regress(spread[["a", "y"]].repartition(npartitions=2), spread.y).terms[1:] == ["a"]
    assert so.regress_by(spread, "y", by=spread.g).terms[1:] == ["a", "b", "z"]
    assert so.regress(as_csv(frame.astype("f4"), tmp_path), frame.y.astype("f4")).terms[1:] == ["a", "b", "z"]
    assert so.regress(frame, frame.y.to_numpy()).terms[1:] == ["a", "b", "z"]


@pytest.mark.parametrize(
    "cut", [lambda f: f, lambda f: [f[:0], f[:50], f[50:]], lambda f: dd.from_pandas(f, npartitions=4)]
)
def test_leading_ones_do_not_make_a_column_its_own_reciprocal(rng, cut):
    frame = pd.DataFrame({"dose": np.repeat([1, 2], 12_000), "y": rng.normal(size=24_000)})
    assert so.regress(cut(frame), "y", weights=1 / frame.dose).terms == ["Intercept", "dose"]


def test_so_do_keys_and_the_dot_of_a_formula(frame):
    assert so.regress_by(frame, "y", by=frame.a > 1.5).terms[1:] == ["a", "b", "z"]
    assert so.regress(frame, formula="y ~ .", weights=1 / frame.a).terms[1:] == ["a", "b", "z"]
    frame["g"] = np.tile([1, 2], 30)
    assert so.regress_by(frame, "y", by=frame.g.astype("category")).terms[1:] == ["a", "b", "z"]


def test_a_later_pass_does_not_take_a_namesake_for_the_values(frame):
    for y in (np.log(frame.y), np.log(frame.y.to_numpy())):
        with pytest.raises(ValueError, match="the response is missing"):
            so.regress(frame, y, ["a"]).plot(frame)
    with pytest.raises(ValueError, match="not what the model was fitted on"):
        so.regress(frame, "y", weights=1 / frame.a).diagnose(frame)
    assert so.regress(frame, frame.y, weights=frame.z).diagnose(frame).durbin_watson > 0


def test_one_of_several_responses_takes_its_own_y(frame):
    X = frame[["a", "b"]]
    result = so.LinearRegression().fit(X, frame[["y", "z"]]).result("z")
    expected = sm.OLS(frame.z, sm.add_constant(X)).fit(cov_type="HC3").bse
    for data in [(frame,), (frame, "z"), (frame[["a", "b", "z"]],), (X, frame.z), (X, frame[["y", "z"]])]:
        np.testing.assert_allclose(result.robust(*data).std_errors, expected, rtol=1e-10)


def test_y_may_name_the_column_that_the_response_is_read_from(frame):
    reversed_fit = so.regress(frame, "y", ["a"]).submodel("y", y="a")
    assert reversed_fit.diagnose(frame, "a").press == reversed_fit.diagnose(frame).press
    logged = so.regress(frame, formula="log(y) ~ a")
    assert logged.diagnose(frame, "y").press == logged.diagnose(frame).press


def test_score_refuses_responses_in_another_order(frame):
    model = so.LinearRegression().fit(frame[["a", "b"]], frame[["y", "z"]])
    with pytest.raises(ValueError, match="y has the columns"):
        model.score(frame[["a", "b"]], frame[["z", "y"]])


@pytest.mark.parametrize(("y", "hint"), [("y ~ a", "formula="), (["y", "z"], "one column's name")])
def test_a_y_that_is_no_column_says_what_it_is(frame, y, hint):
    with pytest.raises(ValueError, match=hint):
        so.regress(frame, y)


def test_a_list_of_masked_rows_keeps_its_mask(frame):
    rows = np.ma.masked_greater(frame[["a", "b"]].to_numpy(), 1.9)
    assert so.regress(list(rows), frame.y).n_dropped == rows.mask.any(axis=1).sum() > 0
