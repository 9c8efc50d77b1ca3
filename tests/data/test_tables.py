"""Every container gives the result of the plain arrays."""

import datetime as dt
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamols as so


class OnlyAStream:
    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def in_parts(frame, size=7000):
    return [frame.iloc[start : start + size] for start in range(0, len(frame), size)]


CONTAINERS = {
    "pandas": lambda f: f,
    "pandas, nullable": lambda f: f.convert_dtypes(),
    "pandas, arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "pandas, objects": lambda f: f.astype(object),
    "polars": pl.from_pandas,
    "polars in buffers": lambda f: pl.concat(map(pl.from_pandas, in_parts(f, 20_000)), rechunk=False),
    "polars, lazy": lambda f: pl.from_pandas(f).lazy(),
    "arrow": arrow,
    "arrow in small buffers": lambda f: pa.Table.from_batches(arrow(f).to_batches(999)),
    "arrow reader": lambda f: arrow(f).to_reader(9000),
    "arrow stream": lambda f: OnlyAStream(pl.from_pandas(f)),
    "dict of lists": lambda f: f.to_dict("list"),
    "dict of series": lambda f: dict(f.items()),
    "record array": lambda f: f.to_records(index=False),
    "list of frames": in_parts,
    "generator, columns shuffled": lambda f: (
        p.sample(frac=1, axis=1) if k else p for k, p in enumerate(in_parts(f))
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_diamonds_from_any_container(diamonds, container):
    result = so.regress(CONTAINERS[container](diamonds), "price")
    assert result.terms[:3] == ["Intercept", "carat", "cut[Good]"]
    assert (result.params[1].round(4), result.std_errors[1].round(2)) == (11256.9783, 48.63)
    assert round(result.rsquared, 6) == 0.919791
    residuals = diamonds["price"] - result.predict(CONTAINERS[container](diamonds.drop(columns="price")))
    assert residuals @ residuals == pytest.approx(result.ss_residual, rel=1e-12)


def test_diamonds_from_a_sorted_csv_and_from_parquet_parts(diamonds, tmp_path):
    expected = so.regress(diamonds, "price")
    diamonds.sort_values("cut", ascending=False).to_csv(tmp_path / "sorted.csv", index=False)
    for cut, part in diamonds.groupby("cut"):
        part.to_parquet(tmp_path / f"part-{cut}.parquet", index=False)
    for path in (tmp_path / "sorted.csv", str(tmp_path / "part-*.parquet")):
        result = so.regress(path, " PRICE ")
        assert (result.terms, result.response) == (expected.terms, "price")
        np.testing.assert_allclose(result.params, expected.params, rtol=1e-12)
        assert result.predict(path).mean() == pytest.approx(diamonds["price"].mean())


DAYS = [dt.date(1970, 1, day) for day in (2, 3, 5, 6)]
EAST = dt.timezone(dt.timedelta(hours=5))
CELLS = {
    "integers": [1, 2, 4, 5],
    "decimals": [Decimal(v) for v in ("1.0", "2.0", "4.0", "5.0")],
    "dates": DAYS,
    "datetimes": [dt.datetime.combine(day, dt.time()) for day in DAYS],
    "zoned datetimes": [dt.datetime.combine(day, dt.time(5), EAST) for day in DAYS],
    "durations": [dt.timedelta(days) for days in (1, 2, 4, 5)],
}
MAKERS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas, arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("cells", CELLS)
def test_each_type_counts_in_its_unit_and_a_null_is_dropped(cells, make):
    table = MAKERS[make]({"x": [None, *CELLS[cells]], "y": [0, 3, 5, 9, 11]})
    result = so.regress(table, "y")
    np.testing.assert_allclose(result.params, [1, 2], rtol=1e-13)
    assert (result.nobs, result.n_dropped) == (4, 1)
    with pytest.raises(ValueError, match="row 0: column 'x' is missing"):
        so.regress(table, "y", missing="raise")


@pytest.mark.parametrize("make", ["dict", "pandas, arrow", "polars", "arrow"])
def test_nulls_cost_booleans_and_large_integers_nothing(make):
    clock = [None, *(1_700_000_000_000_000_000 + k for k in (1, 2, 4, 5, 7))]
    table = MAKERS[make](
        {"t": clock, "on": [True, None, False, True, False, True], "y": [0, 0, 4, 18, 10, 24]}
    )
    np.testing.assert_allclose(so.regress(table, "y").params[1:], [2, 10], rtol=1e-13)


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_numeric_columns_are_not_copied(rng, make):
    table = make(
        {"a": rng.normal(size=500_000), "b": rng.integers(0, 9, 500_000), "y": rng.normal(size=500_000)}
    )
    so.regress(table, "y")
    tracemalloc.start()
    so.regress(table, "y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.random((60, 4)), columns=["carat", "b", "w", "price"])


def test_the_response_and_weights_may_be_names_series_or_arrays(frame):
    expected = so.regress(
        frame[["carat", "b"]].to_numpy(), frame["price"].to_numpy(), weights=frame["w"].to_numpy()
    )
    for data in (frame, in_parts(frame, 25), pl.from_pandas(frame).lazy()):
        for result in (
            so.regress(data, "price", weights="w"),
            so.regress(data, frame["price"], weights=frame["w"]),
            so.regress(data, frame["price"].tolist(), ["carat", "b"], weights=frame["w"].to_numpy()),
        ):
            assert result.terms == ["Intercept", "carat", "b"]
            np.testing.assert_allclose(result.params, expected.params, rtol=1e-14)


def test_a_shuffled_index_is_an_error(frame):
    shuffled = frame.sample(frac=1, random_state=0)
    for call in (
        lambda: so.regress(frame, shuffled["price"]),
        lambda: so.regress(frame["b"], shuffled["price"]),
        lambda: so.regress(frame, "price", weights=shuffled["w"]),
        lambda: so.regress(frame.to_numpy(), frame["price"], weights=shuffled["w"]),
        lambda: so.regress({"b": frame["b"], "price": shuffled["price"]}, "price"),
        lambda: so.regress([(frame[["b"]], shuffled["price"])]),
        lambda: so.LinearRegression().fit(frame[["b"]], shuffled["price"]),
    ):
        with pytest.raises(ValueError, match=r"index of .* differs"):
            call()


MISTAKES = {
    "no column 'carrat': did you mean 'carat'": lambda f: so.regress(f, "price", ["carrat"]),
    "no column 'Price': did you mean 'price'": lambda f: so.regress(f, "Price"),
    "both the response and a predictor": lambda f: so.regress(f, "price", ["b", "price"]),
    "'b' is named twice": lambda f: so.regress(f, "price", ["b", "b"]),
    "2 columns named 'b'": lambda f: so.regress(f.rename(columns={"w": "b"}), "price"),
    "the response is missing": so.regress,
    "the model is empty": lambda f: so.regress(f, "price", []),
    "no row can be used: 60 have a missing": lambda f: so.regress(f.assign(b=None), "price"),
    "0 samples": lambda f: so.regress(f[:0], "price"),
    "no chunks": lambda f: so.regress(iter([]), "price"),
    "chunk at row 60 called 'b'": lambda f: so.regress([f, f.drop(columns="b")], "price"),
    "row 61: column 'b' is infinite": lambda f: so.regress([f, f.assign(b=[0, np.inf] * 30)], "price"),
    "row 7: column 'b' is '12..5'": lambda f: so.regress(
        f.assign(b=[*range(7), "12..5", *range(52)]), "price"
    ),
    "has 60 rows, but y has 61": lambda f: so.regress(in_parts(f, 25), np.ones(61)),
    "more rows than the 59": lambda f: so.regress(in_parts(f, 25), np.ones(59)),
    "text or categories in some chunks": lambda f: so.regress([f, f.assign(b="k")], "price"),
    "holds dates, but plain numbers in some chunks": lambda f: so.regress(
        [f, f.assign(b=pd.Timestamp(0))], "price"
    ),
    "holds neither numbers": lambda f: so.regress(pl.DataFrame({"x": [[1], [2]], "y": [1, 2]}), "y"),
    "no column 'b'": lambda f: so.regress(f, "price").predict(f[["carat", "w"]]),
    "has 2 column.*takes 3": lambda f: so.regress(f, "price").predict(np.ones((5, 2))),
    "regress takes one": lambda f: so.regress(f[["b"]], f[["w", "price"]]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(frame, message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message](frame)


def test_a_single_row_may_be_given_as_scalars(frame):
    result = so.regress(frame, "price", ["b"])
    expected = [result.params @ [1, 16]]
    for row in (16, [16], [[16]], {"b": 16}, [{"b": 16}]):
        np.testing.assert_allclose(result.predict(row), expected)


def test_progress_shows_only_when_asked_or_on_a_terminal(frame, capsys):
    so.regress(in_parts(frame, 25), "price")
    assert capsys.readouterr().err == ""
    so.regress(in_parts(frame, 25), "price", progress=True)
    assert "rows" in capsys.readouterr().err


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?"])
@pytest.mark.parametrize(("offset", "length"), [(0, 64), (3, 61), (15, 39), (16, 23)])
@pytest.mark.parametrize("library", ["arrow", "polars", "polars without pyarrow"])
def test_a_slice_of_a_column_keeps_its_nulls(rng, monkeypatch, library, dtype, offset, length):
    x, y, is_null = rng.integers(0, 2, 64).astype(dtype), rng.normal(size=64), rng.random(64) < 0.3
    x[is_null] = np.inf if dtype[0] == "f" else 1  # what lies under a null is arbitrary
    table = pa.table({"x": pa.array(x, mask=is_null), "y": y})
    table = (table if library == "arrow" else pl.from_arrow(table)).slice(offset, length)
    if library == "polars without pyarrow":
        monkeypatch.setitem(sys.modules, "pyarrow", None)
    used = offset + np.flatnonzero(~is_null[offset : offset + length])
    for options in ({"y": "y"}, {"y": "y", "categorical": "x"}, {"formula": "y ~ I(x * 1)"}):
        result = so.regress(table, **options)
        assert result.n_dropped == length - len(used)
        np.testing.assert_allclose(result.params, np.polyfit(x[used].astype(float), y[used], 1)[::-1])
