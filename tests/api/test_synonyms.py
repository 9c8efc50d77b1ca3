"""One level, as different formats spell it, gives the fit of the same rows in one frame."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamols as so

pytestmark = pytest.mark.filterwarnings("error")

START = pd.Timestamp("2013-01-01")
LEVELS = {
    "truth": pd.Series([False, True]),
    "day": pd.Series(START + pd.to_timedelta(range(7), "D")),
    "time": pd.Series(START + pd.to_timedelta(range(0, 70, 6), "h")),
    "zoned": pd.Series(START.tz_localize("Europe/Paris") + pd.to_timedelta(range(0, 360, 40), "D")),
    "duration": pd.Series(pd.to_timedelta([0, 360, 2160, 1440, -90.5], "m")),
    "many": pd.Series(START + pd.to_timedelta(range(300), "h")),
}
FORMULAS = ["y ~ x + C(g)", "y ~ x:C(g) | h", "y ~ x | g", "y ~ x | g + h", "y ~ x | g:h"]


def table(levels):
    rng = np.random.default_rng(1)
    codes = rng.integers(len(levels), size=(n := 1500))
    codes[-2 * len(levels) :] = np.arange(len(levels)).repeat(2)  # no singletons
    x = rng.normal(size=n) + codes % 3
    y = x + codes % 5 + rng.normal(size=n)
    return pd.DataFrame({"y": y, "x": x, "g": levels.array[codes], "h": rng.integers(3, size=n)})


def respelled(frame):
    return frame.assign(g=frame.g.astype(int) if frame.g.dtype == bool else frame.g.map(str))


@pytest.fixture(params=LEVELS)
def rows(request):
    """All of them, the first as they are, and the others in another spelling."""
    whole = table(LEVELS[request.param])
    return whole, whole[:400], respelled(whole[400:])


def assert_same(found, expected):
    assert found.df_resid == expected.df_resid
    assert_allclose(found.params, expected.params, rtol=1e-7, atol=1e-9)
    assert_allclose(found.std_errors, expected.std_errors, rtol=1e-7)


def files(folder, first, second):
    first.to_parquet(folder / "a.parquet", index=False)
    second.to_csv(folder / "b.csv", index=False)
    return [folder / "a.parquet", folder / "b.csv"]


@pytest.mark.parametrize("formula", FORMULAS)
def test_chunks_updates_and_merges_give_one_fit(rows, formula, tmp_path):
    whole, *parts = rows
    expected = so.regress(whole, formula=formula)
    for first, second in (parts, parts[::-1]):
        assert_same(so.regress([first, second], formula=formula), expected)
        (earlier := so.regress(first, formula=formula)).save(tmp_path / "model")
        assert_same(updated := so.load(tmp_path / "model").update(second), expected)
        assert set(earlier.terms) <= set(updated.terms)
        one, other = (so.LinearRegression(formula=formula).fit(part) for part in (first, second))
        assert_same(one.merge(other).result(), expected)
        assert_same(other.partial_fit(first).result(), expected)
    mixed = pd.concat([part.astype({"g": str}) for part in parts])
    assert_same(so.regress(mixed, formula=formula), expected)


@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ x | g", "y ~ x"])
@pytest.mark.parametrize("cluster", ["g", ["g", "h"]])
def test_files_of_two_formats_give_one_fit_and_the_same_clusters(rows, formula, cluster, tmp_path):
    whole, *parts = rows
    expected = so.regress(whole, formula=formula, cluster=cluster)
    for data in (parts, files(tmp_path, *parts)):
        found = so.regress(data, formula=formula, cluster=cluster)
        assert_allclose(found.params, expected.params, rtol=1e-7, atol=1e-9)
        assert_allclose(found["x"].std_error, expected["x"].std_error, rtol=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ x | g"])
def test_sqlite_adds_to_the_levels_of_a_frame(formula):
    for kind in ("truth", "day", "time"):
        whole = table(LEVELS[kind])
        with closing(sqlite3.connect(":memory:")) as database:
            whole[400:].to_sql("more", database, index=False)
            found = so.regress(whole[:400], formula=formula).update(so.query(database, "select * from more"))
        expected = so.regress(whole, formula=formula)
        assert found.terms == expected.terms
        assert_same(found, expected)


@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ x | g"])
def test_prediction_finds_a_level_in_another_spelling(rows, formula, tmp_path):
    whole, other = rows[0], respelled(rows[0])
    model = so.LinearRegression(formula=formula)
    expected = model.fit(whole).predict(whole)
    for fitted in (whole, other):
        for new in (whole, other, *files(tmp_path, whole, other)):
            assert_allclose(model.fit(fitted).predict(new), expected, atol=1e-9)


def test_groups_and_folds_are_those_of_one_frame(rows, tmp_path):
    whole, *parts = rows
    expected = so.regress_by(whole, formula="y ~ 1", by="g")
    errors = so.RidgeCV(formula="y ~ x", alphas=[1], cv=2).partial_fit(whole, groups="g")._fitted.folds
    for data in (parts, parts[::-1], files(tmp_path, *parts)):
        found = so.regress_by(data, formula="y ~ 1", by="g")
        assert_allclose(found.params, expected.params, atol=1e-12)
        model = so.RidgeCV(formula="y ~ x", alphas=[1], cv=2).partial_fit(data, groups="g")
        assert [fold.n_rows for fold in model._fitted.folds] == [fold.n_rows for fold in errors]


@pytest.mark.parametrize("kind", ["truth", "time"])
def test_cross_validation_spans_two_spellings(kind):
    whole = table(LEVELS[kind])
    expected, model = (so.RidgeCV(formula="y ~ x + C(g)", alphas=[1, 9]) for _ in range(2))
    model.partial_fit(whole[:3]).partial_fit(respelled(whole[3:]))
    assert_allclose(model.mse_path_, expected.fit(whole).mse_path_)


def test_rolling_windows_span_two_spellings():
    whole = table(LEVELS["truth"])
    found, expected = (
        so.rolling(data, formula="y ~ x + C(g)", window=100)
        for data in ([whole[:400], respelled(whole[400:])], whole)
    )
    assert_allclose(found.params, expected.params, atol=1e-9)


def test_a_baseline_is_found_in_either_spelling():
    result = so.regress(table(LEVELS["truth"]), "y", "g", categorical="g", baseline={"g": 1})
    assert result.terms == ["Intercept", "g[False]"]


def test_a_condition_finds_true_in_either_spelling():
    whole = table(LEVELS["truth"])
    chunks = [part.astype({"g": str}) for part in (whole[:400], respelled(whole[400:]))]
    assert so.regress(chunks, formula="y ~ x", where="g == True").nobs == whole.g.sum()


def test_a_month_is_not_its_first_day():
    assert len(so.regress(table(pd.Series(["2013-01", "2013-01-01"])), formula="y ~ g").terms) == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda data: so.regress(data, formula="y ~ g"),
        lambda data: so.regress(data, formula="y ~ x | g"),
        lambda data: so.regress(data, formula="y ~ x", cluster="g"),
        lambda data: so.regress_by(data, formula="y ~ x", by="g"),
    ],
)
def test_true_beside_one_among_other_words_is_refused(call):
    whole = table(pd.Series(["True", "1", "other"]))
    for data in (whole, [whole[whole.g != "1"], whole[whole.g == "1"]]):
        with pytest.raises(ValueError, match=r"both '1' and 'True'.*spell them alike"):
            call(data)


@pytest.fixture
def labelled(tmp_path):
    """All the rows as codes, a file with the first as labels, and the others."""
    pytest.importorskip("pyreadstat")
    whole = table(pd.Series([0, 1]))
    whole[:400].to_stata(
        path := tmp_path / "a.dta", write_index=False, value_labels={"g": {0: "no", 1: "yes"}}
    )
    return whole, path, whole[400:]


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ g", {}), ("y ~ g", {"categorical": "g"}), ("y ~ x | g", {}), ("y ~ I(g * x)", {})],
)
def test_codes_beside_their_labels_are_refused_with_advice_that_works(labelled, formula, options, tmp_path):
    whole, path, rest = labelled
    rest.to_csv(more := tmp_path / "b.csv", index=False)

    def saved(**options):
        so.regress(path, formula=formula, **options).save(tmp_path / "model")
        return so.load(tmp_path / "model")

    def model(**options):
        return so.LinearRegression(formula=formula, **options)

    for call in (
        lambda **options: saved(**options).update(rest),
        lambda **options: saved(**options).update(more),
        lambda **options: so.regress([more, path], formula=formula, **options),
        lambda **options: model(**options).fit(path).partial_fit(rest).result(),
        lambda **options: model(**options).fit(rest).merge(model(**options).fit(path)).result(),
    ):
        with pytest.raises(ValueError, match="in numeric"):
            call(**options)
        assert_same(call(numeric="g"), so.regress(whole, formula=formula))


def test_clusters_and_groups_refuse_codes_beside_their_labels(labelled, tmp_path):
    _, path, rest = labelled
    rest.to_csv(more := tmp_path / "b.csv", index=False)
    with pytest.raises(ValueError, match="has the code 0"):
        so.regress([path, more], formula="y ~ x", cluster="g")
    with pytest.raises(ValueError, match="has the code 0"):
        so.regress_by([path, more], formula="y ~ x", by="g")
