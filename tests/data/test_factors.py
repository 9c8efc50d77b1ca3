from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from exact import assert_ten_digits, exact_fit
from hypothesis import given
from hypothesis import strategies as st

import streamols as so

SIZES = ["small", "medium", "large"]
ROWS = {"size": SIZES * 3, "y": [1, 2, 4, 2, 3, 5, 0, 1, 3]}


@given(st.integers(0, 999), st.sampled_from([60, 2000]), st.integers(0, 4), st.booleans(), st.booleans())
def test_levels_may_arrive_in_any_chunk(seed, n, n_cuts, weighted, serial):
    rng = np.random.default_rng(seed)
    g, h = np.sort(np.arange(n) % 4)[::-1], rng.permutation(n) % 3
    t = 1_700_000_000_000_000_000 + rng.integers(0, 1000, n)
    y = 1e3 * g + (t - t[0]) * (1 + h) + 10.0 ** -rng.integers(0, 5) * rng.normal(size=n)
    weights = rng.random(n) if weighted else None
    x = (t - t[0]).astype(float)
    frame = pd.DataFrame({"t": t, "x": x, "g": np.array(list("abcd"))[g], "h": h, "y": y, "w": weights})
    chunks = [frame[a:b] for a, b in pairwise([0, *sorted(rng.integers(0, n, n_cuts)), n])]
    options = {"weights": "w" if weighted else None, "durbin_watson": serial, "categorical": ["h"]}
    result = so.regress(chunks, "y", ["t", "g", "h"], **options)
    assert result.terms == ["Intercept", "t", "g[b]", "g[c]", "g[d]", "h[1]", "h[2]"]
    assert_ten_digits(result, exact_fit([t, g == 1, g == 2, g == 3, h == 1, h == 2], y, weights))
    result = so.regress(chunks, formula="y ~ g + x:h", **options)
    assert_ten_digits(
        result, exact_fit([g == 1, g == 2, g == 3, *(x * (h == k) for k in range(3))], y, weights)
    )


def test_the_estimator_merges_models_that_saw_different_levels():
    first = so.LinearRegression().fit(pd.DataFrame({"g": list("bcbc")}), [2, 3, 2, 3])
    second = so.LinearRegression().fit(pl.DataFrame({"g": list("acac")}), [1, 3, 1, 3])
    assert first.terms_ == ["g[c]"]
    assert first.merge(second).terms_ == ["g[b]", "g[c]"]
    assert (first.intercept_, *first.coef_, first.n_features_in_) == (1, 1, 2, 1)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(ROWS["size"], ["tiny", *SIZES]),
        pl.Series(ROWS["size"], dtype=pl.Enum(["tiny", *SIZES])),
        pa.DictionaryArray.from_arrays([1, 2, 3] * 3, ["tiny", *SIZES], ordered=True),
    ],
)
def test_declared_order_sets_the_baseline_and_unused_levels_go(column):
    assert so.regress(ROWS | {"size": column}, "y").terms == ["Intercept", "size[medium]", "size[large]"]


@pytest.mark.parametrize(
    "column",
    [ROWS["size"], pl.Series(ROWS["size"], dtype=pl.Categorical), pa.array(ROWS["size"]).dictionary_encode()],
)
def test_order_of_arrival_does_not_set_the_baseline(column):
    assert so.regress(ROWS | {"size": column}, "y").terms == ["Intercept", "size[medium]", "size[small]"]


def test_categories_made_chunk_by_chunk_declare_nothing():
    chunks = [pd.DataFrame({"g": pd.Categorical(list(levels)), "y": range(4)}) for levels in ("bcbc", "abab")]
    assert so.regress(chunks, "y").terms == ["Intercept", "g[b]", "g[c]"]


def test_a_baseline_can_be_chosen():
    result = so.regress(ROWS, "y", baseline={"size": "medium"})
    assert dict(zip(result.terms, result.params, strict=True)) == {
        "Intercept": 2,
        "size[large]": 2,
        "size[small]": -1,
    }
    with pytest.raises(ValueError, match="did you mean 'medium'"):
        so.regress(ROWS, "y", baseline={"size": "Medium"})
    with pytest.raises(ValueError, match="no factor for the baseline 'y'"):
        so.regress(ROWS, "y", baseline={"y": 1})


def test_without_an_intercept_the_first_factor_keeps_every_level():
    np.testing.assert_allclose(so.regress(ROWS, "y", fit_intercept=False).params, [4, 2, 1])


def test_numbers_are_the_same_levels_whatever_their_type(tmp_path):
    chunks = [{"g": [10, 9, 10], "y": [3, 1, 3]}, {"g": [9.0, np.nan, 2.5], "y": [1, 7, 0]}]
    pd.concat(map(pd.DataFrame, chunks)).to_csv(tmp_path / "g.csv", index=False)
    for data in (chunks, tmp_path / "g.csv"):
        result = so.regress(data, "y", categorical="g")
        assert result.terms == ["Intercept", "g[9]", "g[10]"]
        np.testing.assert_allclose(result.predict({"g": [10, 9, None]}), [3, 1, np.nan])
    on_array = so.regress([[-100], [100], [-100]], [1, 2, 1], categorical=[0])
    assert on_array.predict(np.array([[100]], dtype=np.int8)) == [2]


def test_a_level_of_dropped_rows_alone_is_no_level():
    table = {"g": list("abcbcd"), "y": [None, 1, 2, 1, 2, 5], "w": [1, 1, 1, 1, 1, 0]}
    assert so.regress(table, "y", weights="w").terms == ["Intercept", "g[c]"]


def test_a_chunk_without_any_label_does_not_make_the_column_numeric():
    blank, full = pd.DataFrame({"size": [np.nan] * 2, "y": [1, 2]}), pd.DataFrame(ROWS)
    for chunks in ([blank, full], [full, blank]):
        result = so.regress(chunks, "y")
        assert (result.nobs, result.n_dropped, result.df_model) == (9, 2, 2)


def test_an_unseen_level_is_named_at_prediction():
    with pytest.raises(ValueError, match="row 1: column 'size' is 'huge', a level unseen"):
        so.regress(ROWS, "y").predict({"size": ["small", "huge"]})


def test_a_missing_label_is_named():
    with pytest.raises(ValueError, match="row 2: column 'g' is missing"):
        so.LinearRegression().fit(pd.DataFrame({"x": [1, 2, 3], "g": ["a", "b", None]}), [1, 2, 3])


def test_a_column_of_ids_is_refused_by_name():
    table = pl.DataFrame({"y": np.arange(1_000_000)}).with_columns(id="row " + pl.col("y").cast(pl.String))
    with pytest.raises(ValueError, match=r"column 'id' has .* levels.* at most 10,000 terms"):
        so.regress(table, "y")


@pytest.mark.parametrize("heavy", [1e12, 1e22, 1e30])
@pytest.mark.parametrize("row", [0, 1, 2999])
def test_a_level_may_hold_nearly_all_the_weight(rng, heavy, row):
    g, h = np.arange(3000) % 3, np.arange(3000) // 5 % 2 == 0
    x, e = rng.normal(size=(2, 3000))
    y, weights = x + g + e, rng.uniform(1, 2, 3000)
    weights[row] *= heavy
    result = so.regress({"x": x, "g": g, "h": h, "y": y}, formula="y ~ x * C(g) + C(h)", weights=weights)
    columns = [x, g == 1, g == 2, h, x * (g == 1), x * (g == 2)]
    assert_ten_digits(result, exact_fit(columns, y, weights))


@pytest.mark.parametrize(
    "levels",
    [
        pd.date_range("2020", periods=3, freq="7h", unit="s"),
        pd.date_range("2020", periods=3, tz="Asia/Tokyo", unit="s"),
        pd.to_timedelta([90, 3600, 86400], "s").as_unit("s"),
    ],
)
def test_a_time_is_one_level_in_any_unit_or_container(levels):
    forms = [levels, levels.as_unit("ns"), pd.Categorical(levels), levels.astype(object)]
    chunks = [pd.DataFrame({"at": pd.Series(form), "y": [1, 3, 7]}) for form in forms]
    result = so.regress(chunks, "y", categorical="at", baseline={"at": levels[1]})
    assert sorted(result.params) == pytest.approx([-2, 3, 4])


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_rare_levels_and_nulls_of_a_long_polars_column_are_found(rng, dtype):
    words = rng.choice(["a", "b"], 20_000).astype(object)
    words[[1, 2, 5, 19_998]] = "rare", None, "rarer", "rare"
    y = rng.normal(size=len(words))
    result = so.regress(pl.DataFrame({"g": pl.Series(words.tolist(), dtype=dtype), "y": y}), "y")
    means = np.array([y[words == word].mean() for word in ["a", "b", "rare", "rarer"]])
    assert (result.terms[1:], result.n_dropped) == (["g[b]", "g[rare]", "g[rarer]"], 1)
    np.testing.assert_allclose(result.params[1:], means[1:] - means[0], rtol=1e-10)


def test_a_long_column_of_objects_keeps_every_character_and_null(rng):
    levels = ["a\0b", "a\0c", "\udc80"]
    words = np.array([*levels, None, np.nan] * 400, dtype=object)
    result = so.regress({"g": words, "y": rng.normal(size=len(words))}, "y")
    assert (result.terms[1:], result.n_dropped) == ([f"g[{level}]" for level in levels[1:]], 800)
    assert so.regress({"g": words[np.arange(2000) % 5 < 3], "y": np.arange(1200.0)}, "y").df_model == 2
