"""A column means the same in every library, in memory and in a file."""

import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import streamols as so
from streamols._data.adapters import arrow
from streamols._data.columns import stored_column, to_column
from streamols._data.files.source import Files
from streamols._data.labels import Labels, spell
from streamols._data.request import Request

FREQUENCIES = [
    "Y",
    "Y-JUN",
    "Q",
    "Q-JAN",
    "Q-MAR",
    "M",
    "2M",
    "W",
    "W-WED",
    "B",
    "D",
    "h",
    "min",
    "s",
    "ms",
    "ns",
]
NOON, ID = datetime(2024, 1, 31, 12), uuid.UUID(int=7)


def values(series):
    column = to_column(series)
    if isinstance(column, Labels):
        return [None if code < 0 else spell(column.values[code]) for code in column.codes]
    if column.dtype.kind in "Mm":
        column = column.astype(f"{column.dtype.kind}8[us]")
    return [None if value != value else value for value in column.tolist()]


def read(path, name="x"):
    return [value for rows in Files(path).batches(Request([name])) for value in values(rows.columns[name])]


def write_ipc(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def categories(levels):
    return pa.array(pd.Categorical(levels))


ARRAYS = {
    "offset zone": (pa.array([NOON.replace(tzinfo=UTC), None], pa.timestamp("us", "+05:30")), [NOON, None]),
    "decimal256": (pa.array([Decimal("0.1"), None], pa.decimal256(76, 38)), [0.1, None]),
    "whole decimal256": (pa.array([Decimal(3)], pa.decimal256(50, 0)), [3]),
    "decimal": (pa.array([Decimal("1234567.891")], pa.decimal128(38, 18)), [1234567.891]),
    "runs": (pc.run_end_encode(pa.array([1.5, 1.5, 2, 2, None, 3]))[1:5], [1.5, 2, 2, None]),
    "runs of text": (pc.run_end_encode(pa.array(["a", "a", "b"])), ["a", "a", "b"]),
    "bool8": (pa.array([0, 2, None], pa.int8()).view(pa.bool8()), [False, True, None]),
    "uuid": (pa.array([ID.bytes, None], pa.uuid()), [str(ID), None]),
    "views": (pa.array(["a", None], pa.string_view()), ["a", None]),
    "interval": (
        pa.array([(0, 2, 3600 * 10**9), None], pa.month_day_nano_interval()),
        [timedelta(2, 3600), None],
    ),
    "NaN in a dictionary": (pa.array([1.5, np.nan, 2]).dictionary_encode(), ["1.5", None, "2"]),
    "nulls in dictionaries": (
        pa.chunked_array(
            [pa.array(cells).dictionary_encode("encode") for cells in (["a", None], [None, "b"])]
        ),
        ["a", None, None, "b"],
    ),
    "many levels": (
        pa.chunked_array([categories([f"{stem}{i}" for i in range(100)]) for stem in "ab"]),
        [f"{stem}{i}" for stem in "ab" for i in range(100)],
    ),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_arrow_types_are_read_in_memory_and_in_files(tmp_path, name):
    array, expected = ARRAYS[name]
    table = pa.table({"x": array})
    assert values(arrow.column(table, 0)) == expected
    assert values(arrow.column(table, 0)[1:]) == expected[1:]
    write_ipc(table, tmp_path / "stream")
    assert read(tmp_path / "stream") == expected
    if name in ("offset zone", "decimal256", "bool8", "uuid", "many levels"):
        pq.write_table(table, tmp_path / "parquet")
        assert read(tmp_path / "parquet") == expected


def test_bins_are_spelled_as_pandas_does():
    assert values(pa.array(bins := pd.cut([1, 3], [0, 2, 4]))) == values(bins) == ["(0, 2]", "(2, 4]"]


@pytest.mark.filterwarnings("ignore:.*(BDay|PeriodDtype)")
@pytest.mark.parametrize("frequency", FREQUENCIES)
def test_periods_are_their_first_moments(tmp_path, frequency):
    periods = pd.period_range("1969-12-20", periods=20, freq=frequency).insert(3, pd.NaT)
    frame, expected = pd.DataFrame({"x": periods}), values(periods.to_timestamp().to_numpy())
    frame.to_parquet(tmp_path / "x")
    assert values(periods.array) == values(arrow.column(pa.table(frame), 0)) == expected
    assert read(tmp_path / "x") == values(pl.read_parquet(tmp_path / "x")["x"]) == expected


def test_periods_need_no_pandas(tmp_path):
    pd.DataFrame({"x": pd.period_range("2020Q1", periods=2, freq="Q")}).to_parquet(tmp_path / "x")
    code = (
        "import sys, pyarrow.parquet as pq;"
        "from streamols._data.columns import arrow, to_column;"
        "print(to_column(arrow.column(pq.ParquetFile(sys.argv[1]).read(), 0))[1])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "x"]).startswith(b"2020-04-01")


def test_duckdb_intervals_are_durations_unless_they_count_months(tmp_path):
    relation = duckdb.sql(
        "select to_days(i::int) + interval 90 minute x, to_months(i::int) m from range(2) t(i)"
    )
    relation.write_parquet(str(tmp_path / "x"))
    table = pa.table(relation)
    assert values(table["x"]) == read(tmp_path / "x") == [timedelta(0, 5400), timedelta(1, 5400)]
    for call in (lambda: values(table["m"]), lambda: read(tmp_path / "x", "m")):
        with pytest.raises(ValueError, match="months"):
            call()


@pytest.mark.parametrize("index", [[0], ["k"], ["k", 0], []])
def test_a_stored_index_is_known(index):
    frame = pd.DataFrame({"x": [1, 2, 3], "k": [7, 5, 6]})
    frame = frame.set_index([key or np.array([4, 1, 2]) for key in index]) if index else frame
    schema = pa.Table.from_pandas(frame).schema
    assert arrow.index_columns(schema) == set(schema.names) - set(frame.columns)


@pytest.mark.parametrize("kind", ["string", "large_string"])
def test_arrow_text_keeps_its_spelling_and_its_gaps(kind):
    cells = ["", "7", None, "007", "", "-0", "longer than a word", "7"]
    labels = stored_column(pa.array(["before", *cells], kind)[1:], False)
    assert [labels.values[code] if code >= 0 else None for code in labels.codes] == cells


@pytest.mark.parametrize("n_values", [128, 129, 256])
def test_unsigned_codes_leave_room_for_gaps(n_values):
    values = [f"v{k}" for k in range(n_values)]
    cells = [values[-1], None, values[0]]
    for series in (
        pa.DictionaryArray.from_arrays(pa.array([n_values - 1, None, 0], "uint8"), values),
        pl.Series(cells, dtype=pl.Enum(values)),
        pl.Series(values + cells, dtype=pl.Categorical)[n_values:],
    ):
        labels = stored_column(series, False)
        assert [labels.values[code] if code >= 0 else None for code in labels.codes] == cells


@pytest.mark.parametrize("step", [2, 200])
def test_categories_of_other_columns_are_no_levels(step):
    shared = pl.Series([f"shared {k}" for k in range(401)], dtype=pl.Categorical)
    series = shared.gather([0, step, 2 * step] * 3)
    result = so.regress(pl.DataFrame({"g": series, "y": np.arange(9.0)}), "y")
    assert len(result.params) == 3
    np.testing.assert_allclose(result.predict(pl.DataFrame({"g": series[:3]})), [3, 4, 5])
