"""A column keeps its kind, and a file its spelling, in every chunk, merge and prediction."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from calls import assert_same_fit, command, command_json, every_call, pickled, saved_and_loaded
from containers import as_csv, as_parquet, containers, every_container
from sales import sales

import streamols as so

STEPS = np.arange(12) ** 2 % 17
Y = np.cos(np.arange(12.0)) + 0.1 * STEPS
KINDS = {
    "number": 45292.0 + STEPS,
    "date": np.datetime64("2024-01-01", "us") + STEPS.astype("m8[D]"),
    "duration": STEPS.astype("m8[D]").astype("m8[us]"),
}
MONTHS = pd.period_range("1960-01", periods=12, freq="M")
every_pair = pytest.mark.parametrize(("first", "then"), list(permutations(KINDS, 2)))


def table(kind):
    return pd.DataFrame({"when": KINDS[kind], "y": Y})


def refused(name="when"):
    return pytest.raises((ValueError, TypeError), match=name)


def days(dates):
    return (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)


@every_pair
@containers("pandas", "polars", "arrow", "dict", "parquet")
def test_a_prediction_refuses_another_kind(tmp_path, contain, first, then):
    result, new = so.regress(table(first), "y"), contain(table(then)[["when"]], tmp_path)
    model = so.LinearRegression().fit(table(first)[["when"]], Y)
    for method in (result.predict, result.intervals, model.predict, pickled(model).predict):
        with refused():
            method(new)


@pytest.mark.parametrize("new", [{"when": 45292}, {"when": [20240101]}, np.array([[45292.0]]), [45292]])
def test_a_bare_number_is_no_date(new):
    with refused():
        so.regress(table("date"), "y").predict(new)


@pytest.mark.parametrize("model", [{"y": "y"}, {"formula": "y ~ I(when**2)"}, {"formula": "when ~ y"}])
@every_pair
def test_a_later_chunk_refuses_another_kind(tmp_path, first, then, model):
    chunks = [table(first), table(then)]
    for data in (chunks, [as_parquet(chunk, tmp_path) for chunk in chunks]):
        with refused():
            so.regress(data, **model)
        with refused():
            so.regress_by(data, by=np.arange(24) % 2, **model)
        with refused():
            so.rolling(data, window=5, **model)


@every_pair
def test_a_model_refuses_to_grow_by_another_kind(tmp_path, first, then):
    one, other = (so.LinearRegression().fit(table(kind)[["when"]], Y) for kind in (first, then))
    for model in (one, saved_and_loaded(one, tmp_path)):
        with refused():
            model.partial_fit(table(then)[["when"]], Y)
        with refused():
            model.merge(other)
        assert model.n_samples_seen_ == 12
    result = saved_and_loaded(so.regress(table(first), "y"), tmp_path)
    with refused():
        result.update(table(then))
    with refused():
        result.merge(so.regress(table(then), "y"))


@pytest.mark.parametrize("n", [12, 1200])
@pytest.mark.parametrize("first", ["date", "duration"])
def test_plain_arrays_keep_their_kind_too(first, n):
    X, y = np.resize(KINDS[first], (n, 1)), np.resize(Y, n)
    model = so.LinearRegression().fit(X, y)
    for call in (
        model.predict,
        model.result().predict,
        lambda X: model.partial_fit(X, y),
        lambda X: model.score(X, y),
    ):
        with refused(first):
            call(np.resize(KINDS["number"], (n, 1)))


def test_a_chunk_with_only_gaps_has_no_kind(tmp_path):
    empty = pd.DataFrame({"when": [None, None], "y": [1.0, 2.0]})
    expected = so.regress(table("date"), "y")
    for chunks in ([empty, table("date")], [table("date"), empty]):
        assert_same_fit(so.regress(chunks, "y"), expected)
        assert_same_fit(so.regress([as_csv(chunk, tmp_path) for chunk in chunks], "y"), expected)
    assert np.isnan(expected.predict(empty)).all()


@pytest.mark.parametrize("freq", ["M", "Q", "Y", "W", "D"])
@containers("pandas", "arrow", "stream", "dask", "parquet")
def test_periods_are_the_dates_on_which_they_start(tmp_path, contain, freq):
    frame = pd.DataFrame({"when": pd.period_range("2001-01-01", periods=12, freq=freq), "y": Y})
    line = np.polyfit(starts := days(frame.when.dt.start_time), Y, 1)
    result = so.regress(contain(frame, tmp_path), "y")
    assert result.params[::-1] == pytest.approx(line)
    assert "date" in str(result.summary()).lower()
    np.testing.assert_allclose(
        so.regress(frame, "y").predict(contain(frame, tmp_path)), np.polyval(line, starts)
    )


@every_container
def test_months_as_text_are_refused_unless_numeric_reads_them_as_dates(tmp_path, contain):
    frame = pd.DataFrame({"month": MONTHS.astype(str), "y": Y})
    with pytest.raises(ValueError, match=r"(?=.*month)(?=.*numeric)"):
        so.regress(contain(frame, tmp_path), "y")
    result, line = (
        so.regress(contain(frame, tmp_path), "y", numeric=["month"]),
        np.polyfit(days(MONTHS.start_time), Y, 1),
    )
    assert result.params[::-1] == pytest.approx(line)
    for new in ({"month": ["1970-02"]}, {"month": np.array(["1970-02-01"], "M8[D]")}):
        assert result.predict(new) == pytest.approx([np.polyval(line, 31)])


@every_call
@pytest.mark.parametrize("dtype", ["category", "str"])
def test_numeric_takes_codes_for_the_numbers_that_they_spell(fit, dtype):
    frame = sales().assign(years=lambda f: 4 * f.firm)
    found = fit(frame.astype({"years": dtype}), formula="y ~ a + years", numeric=["years"])
    assert_same_fit(found, so.regress(frame, formula="y ~ a + years"))


@containers("pandas", "polars", "arrow", "dask", "parquet")
def test_numeric_is_remembered_at_prediction(tmp_path, contain):
    frame = sales().assign(years=lambda f: 4 * f.firm)
    data = contain(frame.astype({"years": "str"}).astype({"years": "category"}), tmp_path)
    result = saved_and_loaded(so.regress(data, "y", ["years"], numeric="years"), tmp_path)
    for new in (data, frame):
        np.testing.assert_allclose(
            result.predict(new), np.polyval(np.polyfit(frame.years, frame.y, 1), frame.years)
        )


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"numeric": ["town"]}, "town"),
        ({"numeric": ["frim"]}, "frim"),
        ({"numeric": ["firm"], "categorical": ["firm"]}, "firm"),
    ],
)
def test_numeric_refuses_words_unknown_names_and_a_contradiction(options, named):
    with pytest.raises(ValueError, match=named):
        so.regress(sales(), "y", ["town", "firm"], **options)


@pytest.mark.parametrize("level", ["elm", "Elm.", "Ｅｌｍ"])
def test_a_level_that_is_nearly_another_is_refused_in_a_text_file(tmp_path, level):
    frame = sales()[["y", "town"]]
    frame.loc[70, "town"] = level
    with pytest.raises(ValueError, match="town") as error:
        so.regress(as_csv(frame, tmp_path), "y")
    assert level in str(error.value)


@pytest.mark.parametrize("n", [10, 200_000])
def test_a_factor_declared_after_the_first_rows_is_refused_at_any_size(rng, n):
    X, y = rng.integers(0, 3, (n + 20, 2)).astype(float), rng.normal(size=n + 20)
    model = so.LinearRegression().partial_fit(X[:20], y[:20]).set_params(categorical=[0])
    with pytest.raises((ValueError, TypeError), match=r"x0|categorical"):
        model.partial_fit(X[20:], y[20:])
    assert model.n_samples_seen_ == 20


@pytest.fixture
def german(tmp_path):
    """A file that shows its decimal comma, then two that cannot."""
    texts = [
        "area;price\n950,5;200\n1.100;260\n720,25;150\n1.340;300\n",
        "area\n1.100\n",
        "area;price\n1.200;270\n",
    ]
    paths = [tmp_path / f"{name}.csv" for name in ("fit", "new", "more")]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


AREAS, PRICES = [950.5, 1100, 720.25, 1340, 1200], [200, 260, 150, 300, 270]
AT_1100 = np.polyval(np.polyfit(AREAS[:4], PRICES[:4], 1), 1100)
carried = pytest.mark.parametrize(
    "carry", [lambda result, _: result, saved_and_loaded, pickled], ids=["same", "loaded", "pickled"]
)


@carried
def test_the_spelling_of_numbers_is_remembered(german, tmp_path, carry):
    fit, new, more = german
    result = carry(so.regress(fit, "price"), tmp_path)
    assert result.predict(new) == pytest.approx([AT_1100])
    assert result.intervals(new)["fitted"] == pytest.approx([AT_1100])
    assert result.predict(new, read_options={"decimal": "."}) == pytest.approx(result.predict({"area": 1.1}))
    updated, line = result.update(more), np.polyfit(AREAS, PRICES, 1)
    assert updated.params[::-1] == pytest.approx(line)
    assert updated.predict(new) == pytest.approx([np.polyval(line, 1100)])


@carried
def test_an_estimator_remembers_it_too(german, tmp_path, carry):
    fit, new, more = german
    model = carry(so.LinearRegression(formula="price ~ area").fit(fit), tmp_path)
    assert model.predict(new) == pytest.approx([AT_1100])
    assert model.partial_fit(more).coef_ == pytest.approx(np.polyfit(AREAS, PRICES, 1)[:1])


def test_the_command_remembers_it_too(german, tmp_path):
    fit, new, _ = german
    assert command_json(fit, "-y", "price", "--predict", new).predictions["fitted"] == pytest.approx(
        [AT_1100]
    )
    assert command(fit, "-y", "price", "--save", tmp_path / "model").status == 0
    assert command_json("--load", tmp_path / "model", "--predict", new).predictions[
        "fitted"
    ] == pytest.approx([AT_1100])


def test_the_order_of_day_and_month_is_remembered(tmp_path):
    frame = table("date")
    result = so.regress(as_csv(frame.assign(when=frame.when.dt.strftime("%d/%m/%Y")), tmp_path), "y")
    new = as_csv(pd.DataFrame({"when": ["01/02/2024"]}), tmp_path)
    assert result.predict(new) == pytest.approx(result.predict({"when": np.array(["2024-02-01"], "M8[D]")}))
