"""Spark frames, on one real local session. References are statsmodels, and the same rows in memory."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from spark_session import local_spark

import streamols as so
from streamols._data.opening import open_source
from streamols._data.request import Request
from streamols._data.spark import jobs

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")

FORMULA = "y ~ x + z + kind"
NO_ORDER = "depends on the order of the rows, but this data has none"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.sql.adaptive.coalescePartitions.enabled": "false",  # or small frames have one partition
        "spark.sql.execution.arrow.maxRecordsPerBatch": "64",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # quicker to start
    }
    with local_spark(tmp_path_factory.mktemp("spark"), **settings) as session:
        yield session


@pytest.fixture(scope="module")
def rows():
    n, rng = 600, np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(n), "x": rng.normal(size=n), "z": rng.normal(1e3, size=n)})
    table["kind"] = np.where(table.id < 550, rng.choice(["b", "c"], n), "a")  # the baseline comes last
    table["firm"], table["year"] = rng.integers(30, size=n), rng.integers(6, size=n)
    table["w"] = rng.uniform(0.5, 2, n)
    table["y"] = table.x - 2 * table.z + table.firm / 7 + np.sin(table.id / 9) + rng.normal(size=n)
    table.loc[417, "y"] += 90
    return table


@pytest.fixture(scope="module")
def shuffled(spark, rows):
    import pyarrow as pa

    return spark.createDataFrame(pa.Table.from_pandas(rows)).repartition(2).cache()


@pytest.fixture(scope="module")
def ordered(shuffled):
    return shuffled.orderBy("id")


@pytest.fixture(scope="module")
def fitted(rows):
    return so.regress(rows, formula=FORMULA)


def assert_same(ours, theirs):
    assert (ours.terms, ours.nobs) == (theirs.terms, theirs.nobs)
    assert_allclose(ours.params, theirs.params, rtol=1e-10)
    assert_allclose(ours.std_errors, theirs.std_errors, rtol=1e-9)


def test_a_weighted_fit_with_robust_errors_agrees_with_statsmodels(shuffled, rows):
    result = so.regress(shuffled, formula=FORMULA, weights="w", where="year > 0", robust="HC3")
    used = rows[rows.year > 0]
    reference = smf.wls(FORMULA, used, weights=used.w).fit(cov_type="HC3")
    names = [term.replace("[", "[T.") for term in result.terms]
    assert_allclose(result.params, reference.params[names], rtol=1e-8)
    assert_allclose(result.std_errors, reference.bse[names], rtol=1e-8)
    assert result.n_excluded == len(rows) - len(used)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ x + z | firm + year", "cluster": ["firm", "year"]},
        {"formula": "y ~ z | firm | x ~ w + id", "robust": True},
    ],
    ids=["absorbed", "instruments"],
)
def test_panels_give_what_they_give_in_memory(shuffled, rows, options):
    assert_same(so.regress(shuffled, **options), so.regress(rows, **options))


def test_estimators_take_frames_whole_or_in_parts(shuffled, rows):
    model = so.Ridge(formula=FORMULA).partial_fit(shuffled.where("id < 200"))
    model.partial_fit(shuffled.where("id >= 200"))
    assert_allclose(model.coef_, so.Ridge(formula=FORMULA).fit(rows).coef_, rtol=1e-10)
    model = so.LinearRegression().fit(shuffled.select("x", "y", "z"), "y")
    assert model.score(shuffled.select("x", "y", "z"), "y") == pytest.approx(
        smf.ols("y ~ x + z", rows).fit().rsquared, rel=1e-10
    )


def test_groups_may_be_spread_over_the_partitions(shuffled, rows):
    fits = so.regress_by(shuffled, "y", ["x"], by="year")
    assert_allclose(fits.params, [smf.ols("y ~ x", part).fit().params for _, part in rows.groupby("year")])


def test_a_sorted_frame_gives_the_figures_that_need_an_order(ordered, rows, fitted):
    options = {"formula": FORMULA, "durbin_watson": True, "lags": 4}
    result, reference = so.regress(ordered, **options), so.regress(rows, **options)
    assert_same(result, reference)
    found, expected = fitted.diagnose(ordered), fitted.diagnose(rows)
    assert_allclose([result.durbin_watson, found.durbin_watson], expected.durbin_watson, rtol=1e-9)
    assert_array_equal(found.outliers["row"], expected.outliers["row"])
    assert "exclude_rows=[417]" in str(found.summary())


def test_folds_and_half_lives_give_what_they_give_in_memory(shuffled, ordered, rows):
    for frame, groups in [(ordered, None), (shuffled, "id")]:
        paths = [so.RidgeCV(formula=FORMULA).fit(data, groups=groups).mse_path_ for data in (frame, rows)]
        assert_allclose(*paths, rtol=1e-9)
    slopes = [so.LinearRegression(formula=FORMULA, half_life=99).fit(data).coef_ for data in (ordered, rows)]
    assert_allclose(*slopes, rtol=1e-9)


def test_the_rows_of_a_sorted_frame_are_numbered_though_each_job_samples_its_own_bounds(spark):
    # Too many rows for the sample to hold them all.
    frame = spark.range(0, 5000, 1, 2).selectExpr("id", "sin(id) x", "cos(3 * id) y").orderBy("y")
    table = pd.DataFrame({"x": np.sin(np.arange(5000)), "y": np.cos(3 * np.arange(5000))}).sort_values("y")
    result, reference = (so.regress(d, "y", "x", exclude_rows=[1, 2500, 4999]) for d in (frame, table))
    assert_same(result, reference)
    assert_same(result.bootstrap(frame, 20), reference.bootstrap(table, 20))
    assert spark._jsparkSession.sharedState().cacheManager().numCachedEntries() <= 1  # that of `shuffled`


def test_local_passes_follow_the_sort(ordered, rows, fitted):
    assert_allclose(fitted.predict(ordered), fitted.predict(rows))
    windows = [so.rolling(data, "y", "x", window=250).params for data in (ordered, rows)]
    assert_allclose(*windows, rtol=1e-9)


def test_an_id_ties_figures_to_rows_that_have_no_order(shuffled, rows, fitted):
    table = fitted.influence(shuffled, keep="id")
    assert_allclose(table["cooks_distance"], fitted.influence(rows)["cooks_distance"][table["id"]])
    assert sorted(table["id"]) == list(rows.id)


def test_diagnostics_say_that_the_rows_have_no_order(shuffled, rows, fitted):
    found, expected = fitted.diagnose(shuffled), fitted.diagnose(rows)
    assert found.breusch_pagan.statistic == pytest.approx(expected.breusch_pagan.statistic)
    assert np.isnan(found.durbin_watson)
    assert "no order" in found.reasons["durbin_watson"]
    verdicts = dict(zip(found.assumptions["assumption"], found.assumptions["verdict"], strict=True))
    assert verdicts["independence"] == "cannot tell"
    for shown in (found.summary(), found.outliers, found.assumptions):
        assert "this pass only" in " ".join(str(shown).split())
        assert "exclude_rows" not in str(shown)


@pytest.mark.parametrize(
    "call",
    [
        lambda frame, _: so.regress(frame, formula=FORMULA, durbin_watson=True),
        lambda frame, _: so.regress(frame, formula=FORMULA, exclude_rows=[3]),
        lambda frame, _: so.regress(frame, formula=FORMULA, lags=2),
        lambda frame, _: so.regress(frame, np.zeros(600), "x"),
        lambda frame, _: so.rolling(frame, "y", "x", window=9),
        lambda frame, _: so.LinearRegression(formula=FORMULA, half_life=9).fit(frame),
        lambda frame, _: so.RidgeCV(formula=FORMULA).fit(frame),
        lambda frame, fitted: fitted.robust(frame, kind="HAC"),
        lambda frame, fitted: fitted.bootstrap(frame),
        lambda frame, fitted: fitted.predict(frame),
        lambda frame, fitted: fitted.intervals(frame),
        lambda frame, fitted: fitted.influence(frame),
        lambda frame, fitted: fitted.casewise(frame),
    ],
)
def test_what_needs_an_order_is_refused_without_one(shuffled, fitted, call):
    with pytest.raises(ValueError, match=NO_ORDER):
        call(shuffled, fitted)


def test_only_a_sort_that_nothing_disturbs_is_an_order(spark, shuffled, ordered):
    ordered.createOrReplaceTempView("sorted")
    kept = [
        ordered.where("x > 0").selectExpr("x + 1 as v").dropna().limit(9),
        spark.table("sorted"),
        spark.sql("with part as (select * from sorted) select x from part order by z"),
    ]
    lost = [
        shuffled.sortWithinPartitions("id"),
        ordered.repartition(2),
        ordered.distinct(),
        ordered.join(shuffled, "id"),
        spark.sql("select * from sorted where id in (select firm from sorted)"),
    ]
    assert [open_source(frame).is_ordered for frame in kept + lost] == [True] * 3 + [False] * 5


def test_parts_merge_in_order_and_few_reach_the_driver(spark, monkeypatch):
    monkeypatch.setattr(jobs, "FAN_IN", 2)
    on_driver = []  # a worker has a copy

    def merge(earlier, later):
        on_driver.append(later)
        return earlier + later

    source = open_source(spark.range(0, 10, 1, 5).where("id not in (4, 5)"))
    total = source.fold(Request(["id"]), lambda batch: batch.columns["id"].to_pylist(), merge, False)
    assert total == [0, 1, 2, 3, *range(6, 10)]
    assert on_driver == [[8, 9]]


def test_a_long_partition_is_read_a_piece_at_a_time(spark):
    n, setting = 2_200_000, "spark.sql.execution.arrow.maxRecordsPerBatch"
    spark.conf.set(setting, "50000")
    try:
        pieces = open_source(spark.range(0, n, 1, 1)).fold(
            Request(["id"]),
            lambda batch: [(batch.first_row, i, batch.n_rows) for i in batch.columns["id"][:1].to_pylist()],
            list.__add__,
            False,
        )
    finally:
        spark.conf.set(setting, "64")
    first_rows, first_ids, lengths = zip(*pieces, strict=True)
    assert first_rows == first_ids == (0, lengths[0])
    assert sum(lengths) == n


def test_columns_outside_the_model_are_never_computed(shuffled, fitted):
    frame = shuffled.selectExpr("*", "raise_error('read') as trap", "array(x) as nested")
    assert_same(so.regress(frame, formula=FORMULA), fitted)


def test_names_stay_names(shuffled, rows):
    names = ["a.b", "two words", "back`tick", "*", "A.B", "c0", "twice", "twice"]
    frame = shuffled.select("x", "z", "w", "id", "year", "y", "firm", "firm").toDF(*names)
    table = rows[["x", "z", "w", "id", "year", "y"]].set_axis(names[:6], axis=1)
    assert_same(so.regress(frame, "c0", names[:5]), so.regress(table, "c0"))
    with pytest.raises(ValueError, match="2 columns named 'twice'"):
        so.regress(frame, "c0", "twice")


def test_nulls_decimals_and_dates_are_read_as_in_memory(spark):
    rng = np.random.default_rng(1)
    columns = {
        "count": [None] * 30 + rng.integers(9, size=30).tolist(),  # the first partition has none
        "price": [Decimal(int(cents)) / 100 for cents in rng.integers(10**6, size=60)],
        "day": [date(2024, 1, 1) + timedelta(int(days)) for days in rng.integers(99, size=60)],
        "time": [datetime(2024, 1, 1) + timedelta(hours=hours) for hours in rng.uniform(0, 99, 60)],
        "span": [timedelta(seconds=int(seconds)) for seconds in rng.integers(10**6, size=60)],
        "flag": (rng.random(60) < 0.5).tolist(),
        "text": [None] * 32 + ["p", "q"] * 14,
        "y": [*rng.normal(size=58).tolist(), None, float("nan")],
    }
    types = ["int", "decimal(12, 2)", "date", "timestamp_ntz", "interval day to second", "boolean", "string"]
    schema = ", ".join(map(" ".join, zip(columns, [*types, "double"], strict=True)))
    frame = spark.createDataFrame([*zip(*columns.values(), strict=True)], schema)
    result, reference = (so.regress(data, "y", where="day > '2024-01-05'") for data in (frame, columns))
    assert_same(result, reference)
    assert result.n_dropped == reference.n_dropped > 25


def test_a_time_in_the_sessions_zone_compares_only_with_an_offset(spark):
    frame = spark.range(0, 48, 1, 2).selectExpr("timestamp_seconds(3600 * id) t", "sin(id) y")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        assert so.regress(frame, "y", "t", where="t >= '1970-01-01T19:00-05:00'").nobs == 24
        with pytest.raises(ValueError, match="column 't' has a time zone"):
            so.regress(frame, "y", "t", where="t >= '1970-01-02'")
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_an_empty_frame_is_no_rows(shuffled, ordered, rows, fitted):
    with pytest.raises(ValueError, match="the data has 0 samples"):
        so.regress(shuffled.where("id < 0"), formula=FORMULA)
    assert_same(fitted.update(shuffled.limit(0)), fitted)
    assert fitted.predict(ordered.limit(0)).shape == (0,)


def test_an_error_on_a_worker_is_the_usual_one_for_the_first_bad_row(spark):
    frame = spark.range(0, 600, 1, 3).selectExpr("if(id in (330, 599), double('inf'), id) x", "sin(id) y")
    with pytest.raises(ValueError, match=r"^partition 1, row 130: column 'x' is infinite[^\n]*$"):
        so.regress(frame, "y")


def test_a_frame_that_changes_between_passes_is_caught(spark):
    frame = spark.range(0, 50, 1, 1).selectExpr("id x", "double(reflect('java.lang.Math', 'random')) y")
    with pytest.raises(ValueError, match="not what the model was fitted on"):
        so.regress(frame, "y", robust="HC1")


def test_a_frame_that_changes_after_its_rows_were_counted_is_caught(ordered, monkeypatch):
    monkeypatch.setattr(jobs, "gather", lambda *_: {0: 1, 1: 1, 2: 598})
    with pytest.raises(ValueError, match="changed while it was read"):
        so.regress(ordered, formula=FORMULA, exclude_rows=[0])


def test_workers_without_streamols_are_named_as_the_cause(spark, shuffled, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['streamols'] = None")
    monkeypatch.setitem(spark.sparkContext.environment, "PYTHONPATH", str(tmp_path))
    with pytest.raises(ImportError, match=r"^a Spark worker cannot import streamols.*of every worker$"):
        so.regress(shuffled.coalesce(1), formula=FORMULA)


def test_workers_with_another_version_are_refused(shuffled, monkeypatch):
    installed = so.__version__
    monkeypatch.setattr(so, "__version__", "99")
    with pytest.raises(ImportError, match=f"has streamols {installed}: install streamols 99"):
        so.regress(shuffled, formula=FORMULA)


def test_what_is_no_table_of_values_is_refused_with_the_remedy(spark, shuffled):
    from pyspark.ml.feature import VectorAssembler

    vectors = VectorAssembler(inputCols=["x"], outputCol="features").transform(shuffled)
    odd = shuffled.selectExpr("y", "array(x) as nested", "make_ym_interval(year) as months")
    for remedy, data, options in [
        ("foreachBatch", spark.readStream.format("rate").load(), {"y": "value"}),
        ("'features'.*assembled from", vectors, {"y": "y", "x": "features"}),
        ("'nested'.*neither numbers", odd, {"y": "y", "x": "nested"}),
        ("'months'.*convert them to days", odd, {"y": "y", "x": "months"}),
        ("pass its name", shuffled, {"y": shuffled.y}),
        ("pass its name", shuffled, {"y": shuffled.select("y")}),
        ("pass its name", shuffled, {"formula": FORMULA, "weights": shuffled.w}),
        ("pass its name", shuffled, {"formula": FORMULA, "cluster": shuffled.firm}),
    ]:
        with pytest.raises(ValueError, match=remedy):
            so.regress(data, **options)


def test_the_spark_examples_of_the_manual_print_what_follows_them(spark, capsys, monkeypatch):
    monkeypatch.chdir(root := Path(__file__).parents[2])
    text, namespace = (root / "docs" / "dask-and-spark.md").read_text(encoding="utf-8"), {}
    examples = re.findall(r"^```python spark\n(.*?)^```\n\n```text\n(.*?)^```", text, re.M | re.S)
    assert len(examples) == text.count("```python spark") > 0
    for block, shown in examples:
        exec(block, namespace)
        assert capsys.readouterr().out.split() == shown.split()
