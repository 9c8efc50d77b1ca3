"""What a source says about itself counts: index columns, weights, labels, types and partition keys."""

import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from calls import assert_like_statsmodels, assert_same_fit, command, command_json, saved_and_loaded
from containers import as_arrow, as_csv
from sales import sales

import streamols as so

WEIGHTED = Path(__file__).parents[1] / "fixtures" / "weighted.sav"
CASES = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2, 1, 5, 3, 9, 4], "n": [50, 1, 40, 1, 30, 1]})
NAMES_THE_WEIGHT = re.compile(r"[Ww]eight.*\bn\b|\bn\b.*weight")
REPEATED = CASES.loc[CASES.index.repeat(CASES.n)]


def written(write):
    def store(frame, folder):
        write(frame, folder / "stored")
        return folder / "stored"

    return store


STORES = {
    "parquet": written(pd.DataFrame.to_parquet),
    "feather": written(lambda frame, path: pa.feather.write_feather(pa.table(frame), path)),
    "dask folder": written(lambda frame, path: dd.from_pandas(frame, npartitions=3).to_parquet(path)),
    "arrow": lambda frame, _: pa.Table.from_pandas(frame),
    "stream": lambda frame, _: pa.Table.from_pandas(frame).to_reader(20),
    "batches": lambda frame, _: pa.Table.from_pandas(frame).to_batches(20),
}
every_store = pytest.mark.parametrize("store", STORES.values(), ids=STORES)


@pytest.fixture
def filtered():
    frame = sales()[["a", "b", "y"]]
    return frame[frame.b < 1]


@every_store
@pytest.mark.parametrize("name", [None, "order"])
@pytest.mark.parametrize("model", [{"y": "y"}, {"formula": "y ~ ."}], ids=["columns", "dot"])
def test_a_stored_index_is_no_predictor(filtered, tmp_path, store, name, model):
    result = so.regress(store(filtered.rename_axis(name), tmp_path), **model)
    assert_like_statsmodels(result, smf.ols("y ~ a + b", filtered).fit())


@every_store
def test_a_stored_index_enters_by_name(filtered, tmp_path, store):
    frame = filtered.rename_axis("order")
    result = so.regress(store(frame, tmp_path), "y", ["a", "order"])
    assert_like_statsmodels(result, smf.ols("y ~ a + order", frame.reset_index()).fit())


def test_no_call_takes_any_level_of_a_stored_index(tmp_path):
    frame = sales()[["town", "firm", "a", "y"]].set_index(["town", "firm"])
    path, X = STORES["parquet"](frame, tmp_path), pa.Table.from_pandas(frame[["a"]])
    assert so.regress_by(path, "y", by="town").terms == ["Intercept", "a"]
    assert so.rolling(path, "y", window=20).terms == ["Intercept", "a"]
    assert command_json(path, "-y", "y").terms == ["Intercept", "a"]
    for model in (so.LinearRegression().fit(path, "y"), so.Ridge(0).partial_fit(X, frame.y.to_numpy())):
        assert model.terms_ == ["a"]
        np.testing.assert_allclose(model.predict(X), smf.ols("y ~ a", frame).fit().fittedvalues)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: so.regress(WEIGHTED, "y"),
        lambda: so.regress(WEIGHTED, "y", ["x"]),
        lambda: so.regress(WEIGHTED, formula="y ~ ."),
        lambda: so.LinearRegression().fit(WEIGHTED, "y").result(),
        lambda: so.LinearRegression(formula="y ~ x").partial_fit(WEIGHTED).result(),
        lambda: so.regress_by(WEIGHTED, "y", by=np.zeros(6))[0],
        lambda: command_json(WEIGHTED, "-y", "y"),
    ],
    ids=["regress", "x", "dot", "fit", "partial_fit", "regress_by", "command"],
)
def test_a_sav_files_weight_repeats_its_cases(fit):
    result = fit()
    assert (result.nobs, round(result.params[1], 2)) == (123, 1.65)
    assert_like_statsmodels(result, smf.ols("y ~ x", REPEATED).fit())


def test_the_saved_weight_is_named_and_serves_later_passes(tmp_path):
    result = so.regress(WEIGHTED, "y")
    assert NAMES_THE_WEIGHT.search(str(result.summary()))
    assert_like_statsmodels(
        result.robust(WEIGHTED, kind="HC1"), smf.ols("y ~ x", REPEATED).fit(cov_type="HC1")
    )
    assert so.rolling(WEIGHTED, "y", window=None).nobs[-1] == 123
    assert saved_and_loaded(result, tmp_path).update(WEIGHTED).nobs == 246


def test_the_saved_weight_can_be_replaced_or_switched_off():
    plain = smf.ols("y ~ x", CASES).fit()
    assert_like_statsmodels(result := so.regress(WEIGHTED, "y", ["x"], weights=False), plain)
    assert_like_statsmodels(result.robust(WEIGHTED, kind="HC1"), plain.model.fit(cov_type="HC1"))
    assert result.update(WEIGHTED).nobs == 12
    assert_like_statsmodels(command_json(WEIGHTED, "-y", "y", "-x", "x", "--no-weights"), plain)
    for weights, values in [("n", CASES.n), (np.arange(1.0, 7), np.arange(1.0, 7))]:
        assert_like_statsmodels(
            so.regress(WEIGHTED, "y", ["x"], weights=weights), smf.wls("y ~ x", CASES, weights=values).fit()
        )


@pytest.fixture
def survey(tmp_path):
    frame = sales()[["y"]].assign(years=[8.0, 12, 16] * 30, mood=[1.0, 2, 5, 5, 2] * 18)
    labels = {"years": {8: "8", 12: "12", 16: "16"}, "mood": {1: "Low", 2: "Fair", 5: "High"}}
    measures = dict.fromkeys(labels, "ordinal")
    pyreadstat.write_sav(frame, tmp_path / "s.sav", variable_value_labels=labels, variable_measure=measures)
    return tmp_path / "s.sav", frame


def test_labels_that_spell_their_values_make_a_number(survey):
    path, frame = survey
    assert_like_statsmodels(so.regress(path, "y", ["years"]), smf.ols("y ~ years", frame).fit())
    assert so.regress(path, "y", ["years"], categorical="years").terms[1:] == ["years[12]", "years[16]"]


def test_numeric_takes_the_codes_of_a_labelled_variable(survey):
    path, frame = survey
    reference, result = smf.ols("y ~ mood", frame).fit(), so.regress(path, "y", ["mood"], numeric=["mood"])
    assert so.regress(path, "y", ["mood"]).terms[1:] == ["mood[Fair]", "mood[High]"]
    assert_like_statsmodels(result, reference)
    assert_like_statsmodels(command_json(path, "-f", "y ~ mood", "--numeric", "mood"), reference)
    np.testing.assert_allclose(result.predict(path), reference.fittedvalues)


@pytest.mark.parametrize("name", ["keys.parquet", "keys", "keys.dat"])
def test_text_keys_stay_text_whatever_a_parquet_file_is_called(tmp_path, name):
    sales().assign(key=["1", "2"] * 45).to_parquet(tmp_path / name)
    assert so.regress_by(tmp_path / name, "y", ["a"], by="key").keys.tolist() == ["1", "2"]


def test_na_is_a_hive_key_like_any_other(tmp_path):
    frame = sales()[["a", "y"]].assign(region=["EU", "NA"] * 45)
    frame.to_parquet(tmp_path / "hive", partition_cols=["region"], index=False)
    assert_like_statsmodels(so.regress(tmp_path / "hive", "y"), smf.ols("y ~ a + region", frame).fit())
    assert so.regress_by(tmp_path / "hive", "y", by="region").keys.tolist() == ["EU", "NA"]


def test_a_csv_for_each_region_gets_the_error_that_one_csv_gets(tmp_path):
    frame = sales()[["a", "y"]].assign(region=["EU", "NA", "APAC"] * 30)
    paths = [as_csv(rows, tmp_path) for _, rows in frame.groupby("region")]
    for data in (as_csv(frame, tmp_path), paths, paths[::-1]):
        with pytest.raises(ValueError, match="text_values"):
            so.regress(data, "y")
        assert so.regress(data, "y", read_options={"text_values": ["NA"]}).nobs == 90


def test_nan_in_an_arrow_dictionary_is_missing():
    codes = pa.array([1.0, 2.0, np.nan] * 30).dictionary_encode()
    result = so.regress(pa.table({"y": sales().y, "code": codes}), "y", categorical="code")
    assert (result.terms, result.n_dropped) == (["Intercept", "code[2]"], 30)


@pytest.mark.parametrize("display", ["MOYR8", "QYR8", "WKYR10"])
def test_spss_months_quarters_and_weeks_are_dates(tmp_path, display):
    frame = sales(12)[["y"]].assign(start=pd.date_range("1960-01-01", periods=12, freq="YS"))
    seconds = (frame.start.to_numpy() - np.datetime64("1582-10-14")) / np.timedelta64(1, "s")
    pyreadstat.write_sav(frame.assign(start=seconds), tmp_path / "s.sav", variable_format={"start": display})
    result = so.regress(frame, "y")
    np.testing.assert_allclose(result.predict(tmp_path / "s.sav"), result.predict(frame))


def test_a_hive_key_with_one_value_is_a_column(tmp_path):
    sales()[["a", "y"]].assign(year=2024).to_parquet(tmp_path / "data", partition_cols=["year"], index=False)
    assert so.regress_by(tmp_path / "data", "y", by="year").keys.tolist() == [2024]
    assert so.regress(tmp_path / "data", "y", ["a"], where="year == 2024").nobs == 90


def test_a_duckdb_relation_serves_a_corrected_call():
    duckdb, frame = pytest.importorskip("duckdb"), sales()
    with duckdb.connect() as connection:
        connection.from_df(frame).create("sales")
        relation = connection.sql("select * from sales")
        with pytest.raises(ValueError, match="twon") as kept_as_in_a_notebook:
            so.regress(relation, "y", ["a", "twon"])
        result = so.regress(relation, "y", ["a", "town"])
        assert_same_fit(result, so.regress(frame, "y", ["a", "town"]))
        assert len(result.predict(relation)) == 90
        del kept_as_in_a_notebook


@pytest.mark.parametrize("method", ["predict", "intervals", "influence", "update", "estimator"])
def test_a_used_up_reader_is_refused(method):
    frame = sales()[["a", "y"]]
    result, model = so.regress(frame, "y"), so.LinearRegression().fit(frame[["a"]], frame.y)
    reader = as_arrow(frame[["a"]] if method == "estimator" else frame).to_reader(40)
    reader.read_all()
    with pytest.raises(ValueError, match=r"used up|again|once|already|one pass"):
        (model.predict if method == "estimator" else getattr(result, method))(reader)


def test_an_empty_table_still_predicts_nothing():
    frame = sales()[["a", "y"]]
    assert so.regress(frame, "y").predict(as_arrow(frame[:0])).shape == (0,)


def test_the_command_names_the_saved_weight():
    assert NAMES_THE_WEIGHT.search(command(WEIGHTED, "-y", "y", "-x", "x").out)
