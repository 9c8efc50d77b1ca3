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
def test_weights_displace_their_namesake_only_if_they_are_that_column(frame, tmp_path, form):
    def fit(y, x=None, weights=None):
        return so.regress(FORMS[form](frame, tmp_path), y, x, weights=weights)

    expected = sm.WLS(frame.y, sm.add_constant(frame[["a", "b", "z"]]), 1 / frame.a).fit().params
    np.testing.assert_allclose(fit(frame.y, ["a", "b", "z"], 1 / frame.a).params, expected, rtol=1e-10)
    assert fit(frame.y, weights=frame.z).terms == ["Intercept", "a", "b"]
    assert fit(frame.a**2).terms == ["Intercept", "b", "y", "z"]
    with pytest.raises(ValueError, match=r"name of column 'a', but other values.* in x"):
        fit(frame.y, weights=1 / frame.a)


def test_so_do_series_of_dask_and_series_in_tuples(frame):
    spread = dd.from_pandas(frame, npartitions=2)
    assert so.regress(spread, spread.y, weights=spread.a).terms[1:] == ["b", "z"]
    assert so.regress((f, f.y, f.a) for f in (frame[:25], frame[25:])).terms[1:] == ["b", "z"]
    for data in [(spread, "y", 1 / spread.a), (((f, f.y, 1 / f.a) for f in [frame]), None, None)]:
        with pytest.raises(ValueError, match="name the predictors in x"):
            so.regress(*data[:2], weights=data[2])


def test_a_series_is_its_column_in_any_frame_made_from_its_own(frame, tmp_path):
    spread = dd.from_pandas(frame.assign(g=np.tile([1, 2], 30)), npartitions=3)
    assert so.regress(spread[["a", "y"]].repartition(npartitions=2), spread.y).terms[1:] == ["a"]
    assert so.regress_by(spread, "y", by=spread.g).terms[1:] == ["a", "b", "z"]
    assert so.regress(as_csv(frame.astype("f4"), tmp_path), frame.y.astype("f4")).response == "y"


@pytest.mark.parametrize(
    "cut", [lambda f: f, lambda f: [f[:0], f[:50], f[50:]], lambda f: dd.from_pandas(f, npartitions=4)]
)
def test_leading_ones_do_not_make_a_column_its_own_reciprocal(rng, cut):
    frame = pd.DataFrame({"dose": np.repeat([1, 2], 12_000), "x": rng.normal(size=24_000), "y": 1.0})
    with pytest.raises(ValueError, match="name the predictors in x"):
        so.regress(cut(frame), "y", weights=1 / frame.dose)


def test_so_do_keys_and_the_dot_of_a_formula(frame):
    with pytest.raises(ValueError, match="name the predictors in x"):
        so.regress_by(frame, "y", by=frame.a > 1.5)
    with pytest.raises(ValueError, match="name the predictors in x"):
        so.regress(frame, formula="y ~ .", weights=1 / frame.a)
    frame["g"] = np.tile([1, 2], 30)
    assert so.regress_by(frame, "y", by=frame.g.astype("category")).terms[1:] == ["a", "b", "z"]


def test_a_later_pass_does_not_take_a_namesake_for_the_values(frame):
    for y in (np.log(frame.y), np.log(frame.y.to_numpy())):
        with pytest.raises(ValueError, match=r"the response is missing|not what the model was fitted on"):
            so.regress(frame, y, ["a"]).plot(frame)
    with pytest.raises(ValueError, match="not what the model was fitted on"):
        so.regress(frame, "y", ["a"], weights=1 / frame.a).diagnose(frame)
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
