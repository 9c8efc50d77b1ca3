import datetime
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many_fits import as_table, assert_alike, assert_exact, assert_same_bits, hard_cases, in_chunks, pick

import streamols as so

pytestmark = pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
CASES = hard_cases(400)
DAYS = np.array(["2023-12-31", "2024-01-02", "2024-02-01"], dtype="datetime64[D]")


@pytest.fixture
def table(rng):
    x = rng.normal(size=90)
    return {"g": rng.permutation(np.arange(90) % 3), "x": x, "y": 2 * x + rng.normal(size=90)}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("size", [400, 37])
@pytest.mark.parametrize("case", CASES)
def test_each_group_has_ten_digits(case, size, intercept):
    columns, y, weights = CASES[case]
    group = np.arange(400) % 3
    data = as_table(columns, y) | {"g": group} | ({} if weights is None else {"w": weights})
    name = None if weights is None else "w"
    fits = so.regress_by(in_chunks(data, size), "y", by="g", weights=name, fit_intercept=intercept)
    for key in range(3):
        assert_exact(fits, key, columns, y, weights, group == key, intercept)
        assert_alike(pick(fits, key), fits[key], rtol=1e-9, atol=0)


def test_a_large_group_that_starts_with_an_outlier_has_ten_digits():
    columns, y, _ = hard_cases(20_000)["an outlier first"]
    group = np.arange(20_000) % 2
    assert_exact(so.regress_by(as_table(columns, y), "y", by=group), 0, columns, y, None, group == 0)


@given(st.integers(1, 16), st.integers(1, 12), st.booleans(), st.integers(50, 1500), st.integers(0, 99))
def test_each_group_equals_a_fresh_fit(width, n_groups, weighted, size, seed):
    rng = np.random.default_rng(seed)
    X, y, group = rng.normal(size=(1500, width)), rng.normal(size=1500), rng.integers(0, n_groups, 1500)
    X[rng.integers(0, 1500, 30), -1] = np.nan
    weights = rng.integers(0, 5, 1500) * 1e10 if weighted else np.ones(1500)
    chunks = [
        (X[k : k + size], y[k : k + size], weights[k : k + size])[: 2 + weighted]
        for k in range(0, 1500, size)
    ]
    fits = so.regress_by(chunks, by=group)
    for key in fits:
        fresh = so.regress(X[group == key], y[group == key], weights=weights[group == key])
        assert_alike(pick(fits, key), fresh, atol=1e-12)
        assert fits[key].n_dropped == fresh.n_dropped
        assert fits[key]._solution.moments.log_weight == pytest.approx(fresh._solution.moments.log_weight)


def test_agrees_with_statsmodels_on_diamonds(diamonds):
    import statsmodels.formula.api as smf

    fits = so.regress_by(diamonds, "price", ["carat", "color"], by="cut")
    assert fits.keys.tolist() == ["Fair", "Good", "Ideal", "Premium", "Very Good"]
    theirs = smf.ols("price ~ carat + color", diamonds[diamonds.cut == "Good"]).fit()
    order = [0, 7, *range(1, 7)]
    np.testing.assert_allclose(fits.params[1], theirs.params.iloc[order], rtol=1e-9)
    np.testing.assert_allclose(fits.std_errors[1], theirs.bse.iloc[order], rtol=1e-9)
    good = diamonds[diamonds.cut == "Good"]
    np.testing.assert_allclose(fits["Good"].predict(good), theirs.fittedvalues, atol=1e-6)


def test_a_bad_group_gets_a_status_and_spoils_no_other(table):
    extra = {"g": [3, 4, 4, 4, 5, 6, 6, 7], "x": [1, 0.1, 0.1, 0.1, np.nan, 1, 2, 1e300], "y": np.arange(8.0)}
    fits = so.regress_by({name: np.append(table[name], extra[name]) for name in table}, "y", by="g")
    assert fits.status.tolist() == ["ok"] * 3 + [
        "too few rows",
        "aliased",
        "too few rows",
        "ok",
        "too few rows",
    ]
    assert fits.nobs.tolist() == [30, 30, 30, 1, 3, 0, 2, 1]
    assert_same_bits(pick(fits, slice(3)), so.regress_by(table, "y", by="g"))
    np.testing.assert_array_equal(fits.params[3:7], [[np.nan] * 2, [2, np.nan], [np.nan] * 2, [4, 1]])
    assert np.isnan(fits.std_errors[6]).all()
    assert fits[4].aliased == ["x"]
    with pytest.raises(ValueError, match="group 5 has no usable row"):
        fits[5]


@pytest.mark.parametrize(
    "keys",
    [
        np.array([-128, 0, 127], dtype=np.int8),
        np.array([-(2**63), 2**62, 2**62 + 1]),
        np.array([2**60 + 1, 2**60 + 2, 2**60 + 3]),
        np.array([0, 2**64 - 2, 2**64 - 1], dtype=np.uint64),
        np.array([5, 6, 70_000], dtype=">i4"),
        np.array([-1.5, 0, 2], dtype=np.float32),
        np.array([-1.5, 0, 2], dtype=np.longdouble),
        np.array(["10", "9", "é"]),
        np.array([2, 10, "a"], dtype=object),
        DAYS,
        DAYS.astype("datetime64[ns]"),
    ],
    ids=lambda keys: str(keys.dtype),
)
@pytest.mark.parametrize("size", [90, 2])
def test_keys_keep_their_type_and_are_sorted(table, keys, size):
    fits = so.regress_by(in_chunks(table | {"g": keys[table["g"]]}, size), "y", by="g")
    assert fits.keys.tolist() == keys.tolist()
    assert fits.keys.dtype.kind == keys.dtype.kind.replace("U", "O")
    assert_alike(fits, so.regress_by(table, "y", by="g"))
    assert_alike(fits[keys[1]], pick(fits, 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda g: pd.array([None, *g[1:]], dtype="Int64"),
        lambda g: pd.Categorical([None, *g[1:]], categories=[7, 2, 1, 0]),
        lambda g: pd.Categorical([None, *g[1:]], categories=range(5000)),
        lambda g: [np.nan, *np.where(g == 0, np.resize([0.0, -0.0], 90), g)[1:]],
        lambda g: [None, *g[1:].tolist()],
        lambda g: pl.Series([None, *g[1:].tolist()]),
        lambda g: pa.DictionaryArray.from_arrays([None, *(g + 3 * (np.arange(90) % 2))[1:]], [0, 1, 2] * 2),
    ],
)
def test_a_row_without_a_key_is_missing(table, make):
    by = make(table["g"])
    fits = so.regress_by(table["x"], table["y"], by=by)
    assert fits.keys.tolist() == [0, 1, 2]
    assert_alike(fits, so.regress_by({name: values[1:] for name, values in table.items()}, "y", by="g"))
    with pytest.raises(ValueError, match="row 0: the key is missing"):
        so.regress_by(table["x"], table["y"], by=by, missing="raise")


def test_a_key_is_the_same_in_chunks_of_different_dtypes(table):
    fits = so.regress_by([table, table | {"g": table["g"] * 1.0}, table | {"g": [None] * 90}], "y", by="g")
    assert (fits.keys.tolist(), fits.nobs.tolist()) == ([0, 1, 2], [60] * 3)


@pytest.mark.parametrize("size", [90, 4])
def test_several_columns_give_tuples(table, size):
    side = np.array([None] * 4 + ["r", "l"] * 43)
    fits = so.regress_by(in_chunks(table | {"status": side}, size), "y", by=["status", "g"])
    assert fits.keys.tolist() == [(s, g) for s in "lr" for g in range(3)]
    rows = (side == "r") & (table["g"] == 1)
    assert_alike(fits["r", 1], so.regress(table["x"][rows], table["y"][rows]))
    assert_alike(so.regress_by(table["x"], table["y"], by=[side, table["g"]]), fits)
    assert fits.table.columns == ["status_", "g", "status", "nobs", "rsquared", "params", "std_errors"]
    assert "r" not in fits


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("keys", [[2, 10, 2**60 + 1], [-0.5, 2.0, 10.25], ["007", "1", "7"], DAYS.tolist()])
def test_keys_in_files_keep_their_type(table, tmp_path, suffix, keys):
    frame = pl.DataFrame(table | {"g": [keys[g] for g in table["g"]]})
    getattr(frame, f"write_{suffix}")(tmp_path / f"data.{suffix}")
    fits = so.regress_by(tmp_path / f"data.{suffix}", "y", by="g")
    assert fits.keys.tolist() == keys
    assert_alike(fits, so.regress_by(table, "y", by="g"))


def test_a_date_finds_its_group_in_any_spelling(table):
    fits = so.regress_by(table | {"g": DAYS.astype("datetime64[ns]")[table["g"]]}, "y", by="g")
    for key in (
        "2024-01-02",
        datetime.date(2024, 1, 2),
        pd.Timestamp("2024-01-02"),
        pd.Period("2024-01-02"),
        DAYS[1],
    ):
        assert_alike(fits[key], pick(fits, 1))
    assert not any(key in fits for key in ("2024-01-03", "soon", 3, None, [1]))


def test_groups_share_their_levels_whenever_those_arrive(table):
    kind = np.array(["b", "c"] * 30 + ["a", "b"] * 14 + ["A dropped one", "A keyless one"])
    table["x"][-2] = np.nan
    data = table | {"kind": kind, "g": np.append(table["g"][:-1], np.nan)}
    for formula in ("y ~ x + kind", "y ~ x * kind + I(x**2) + I(x**3) + I(x**4) + I(x**5) + I(x**6)"):
        fits = so.regress_by(in_chunks(data, 30), formula=formula, by="g")
        fresh = so.regress({name: values[data["g"] == 1] for name, values in data.items()}, formula=formula)
        assert fits.terms == fresh.terms
        assert_alike(pick(fits, 1), fresh)


def test_many_sparse_keys(rng):
    keys = np.unique(rng.integers(-(2**63), 2**63 - 1, 50_000))
    group = rng.permutation(np.arange(3 * len(keys)) % len(keys))
    x = rng.normal(size=len(group))
    fits = so.regress_by(in_chunks({"g": keys[group], "x": x, "y": group * x}, 10_000), "y", by="g")
    np.testing.assert_array_equal(fits.keys, keys)
    np.testing.assert_allclose(fits.params[:, 1], np.arange(len(keys)), rtol=1e-9)


@pytest.mark.parametrize(("width", "n_groups"), [(2, 50), (14, 50), (1, 20_000), (14, 1000)])
def test_any_thread_count_gives_the_same_bits(rng, width, n_groups):
    X, y, group = (
        rng.normal(size=(100_000, width)),
        rng.normal(size=100_000),
        rng.integers(0, n_groups, 100_000),
    )
    alone, shared = (so.regress_by(X, y, by=group, n_threads=n) for n in (1, 3))
    assert_same_bits(alone, shared)
    assert_alike(pick(shared, -2), so.regress(*(a[group == shared.keys[-2]] for a in (X, y))))


def test_the_result_prints_and_pickles(table):
    fits = so.regress_by(table | {"g": np.array(["<b>", "a\x1b", "c"])[table["g"]]}, "y", by="g")
    assert "y by g" in repr(fits)
    assert "\x1b" not in repr(fits)
    assert "<b>" not in fits._repr_html_()
    assert fits.table.to_polars()["params[x]"].to_list() == fits.params[:, 1].tolist()
    assert_same_bits(pickle.loads(pickle.dumps(fits))["c"], fits["c"])


def test_an_unknown_group_is_named(table):
    fits = so.regress_by(table, "y", by="g")
    for kind in (KeyError, ValueError):
        with pytest.raises(kind, match=r"no group 'one': the keys are 0, 1, 2$"):
            fits["one"]


def test_too_many_groups_are_refused():
    X = np.broadcast_to(1.0, (100_000, 100))
    with pytest.raises(ValueError, match=r"100,000 groups of 101 columns need .* the limit is 4 GiB"):
        so.regress_by(X, X[:, 0], by=np.arange(100_000))


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("gg", "no column 'gg'"),
        (["g", "gg"], "no column 'gg'"),
        (None, "by must name"),
        ([], "by must name"),
        (np.zeros(89), "90 rows, but the key has 89"),
        (np.zeros((90, 2)), "one-dimensional"),
        (np.full(90, np.nan), "there is no group"),
        (np.full(90, np.inf), "row 0: the key is infinite"),
    ],
)
def test_bad_keys_are_refused(table, by, message):
    with pytest.raises(ValueError, match=message):
        so.regress_by(table, "y", "x", by=by)


@pytest.mark.parametrize("width", [1, 14])
def test_a_bad_cell_is_named(rng, width):
    X = rng.normal(size=(5000, width))
    X[4321, 0] = np.inf
    with pytest.raises(ValueError, match="row 4321: column 'x0' is infinite"):
        so.regress_by(X, np.ones(5000), by=np.arange(5000) % 7)


@pytest.mark.parametrize("kind", [np.float32, Decimal])
def test_a_fractional_key_is_found_as_it_is_written(kind):
    fits = so.regress_by([1, 2, 1, 2], [3, 5, 4, 7], by=[kind(key) for key in ("0.1", "0.1", "0.2", "0.2")])
    for key in (0.2, Decimal("0.2")):
        np.testing.assert_allclose(fits[key].params, [1, 3])
    assert 1e300 not in fits


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("first", [10**17, 10**30])
def test_long_decimal_ids_stay_apart(table, container, first):
    data = container(table | {"g": [Decimal(first + int(code)) for code in table["g"]]})
    fits = so.regress_by(data, "y", by="g")
    assert fits.keys.tolist() == [first, first + 1, first + 2]
    assert_same_bits(fits, so.regress_by(table, "y", by="g"))
    assert so.regress(data, "y", ["g"], categorical="g").terms[1:] == [f"g[{first + 1}]", f"g[{first + 2}]"]


@pytest.mark.parametrize("key", [lambda code: uuid.UUID(int=code), datetime.time])
def test_any_hashable_object_is_a_key(table, key):
    fits = so.regress_by(table | {"g": [key(int(code)) for code in table["g"]]}, "y", by="g")
    assert fits.keys.tolist() == [key(0), key(1), key(2)]
    assert_same_bits(fits, so.regress_by(table, "y", by="g"))


@pytest.mark.parametrize(
    ("keys", "first"),
    [
        (DAYS.astype("M8[s]"), datetime.datetime(2023, 12, 31)),
        (np.arange(1, 4).astype("m8[h]"), datetime.timedelta(hours=1)),
        (np.array([1, "a", "b"], dtype=object), "1"),
    ],
)
def test_any_keys_go_to_polars(table, keys, first):
    assert so.regress_by(table | {"g": keys[table["g"]]}, "y", by="g").table.to_polars()["g"][0] == first
