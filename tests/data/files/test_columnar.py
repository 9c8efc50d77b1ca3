from datetime import date, datetime, timedelta
from decimal import Decimal

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamols as so
from streamols._data.files import columnar
from streamols._data.files.source import Files
from streamols._data.request import Request

WRITERS = ["write_parquet", "write_ipc", "write_ipc_stream"]
NOON = datetime(2024, 1, 31, 12)


@pytest.mark.parametrize("writer", WRITERS)
def test_declared_types_are_kept(tmp_path, writer):
    frame = pl.DataFrame(
        {
            "count": [1, None],
            "clock": [1_700_000_000_000_000_001, 0],
            "price": [Decimal("1.25"), Decimal("2.50")],
            "single": pl.Series([0.1, 0.2], dtype=pl.Float32),
            "day": [date(2024, 1, 31), None],
            "sold": [True, False],
            "^zip.*$": ["007", "NA"],
            "cut": pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "hi"])),
        }
    )
    getattr(frame, writer)(tmp_path / "data")
    table = Files(tmp_path / "data")
    (batch,) = table.batches(Request(table.schema.names))
    assert pl.DataFrame(batch.columns).schema == {**frame.schema, "count": pl.Float64, "price": pl.Float64}
    assert pl.DataFrame(batch.columns).rows() == frame.rows()


@pytest.mark.parametrize("writer", WRITERS)
def test_rows_are_located_across_batches(tmp_path, monkeypatch, writer):
    monkeypatch.setattr(columnar, "rows_per_batch", lambda _: 30)
    getattr(pl.DataFrame({"x": range(100)}), writer)(tmp_path / "data")
    batches = list(Files(tmp_path / "data", titles={tmp_path / "data": "input"}).batches(Request(["x"])))
    assert [x for batch in batches for x in batch.columns["x"]] == list(range(100))
    assert batches[2].locate(5) == "row 66 of input"


@pytest.mark.parametrize("writer", WRITERS)
def test_a_truncated_file_is_refused(read, save, tmp_path, writer):
    getattr(pl.DataFrame({"x": range(1000)}), writer)(tmp_path / "data")
    with pytest.raises(ValueError, match="cut short or damaged"):
        read(save((tmp_path / "data").read_bytes()[:-100]))


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
def test_pandas_categories_keep_their_order(tmp_path, writer):
    frame = pd.DataFrame({"cut": pd.Categorical(["hi", "lo"], ["mid", "lo", "hi"])}, index=["p", "q"])
    getattr(frame, writer)(tmp_path / "data")
    table = Files(tmp_path / "data")
    (batch,) = table.batches(Request(table.schema.names))
    assert pl.DataFrame(batch.columns).schema == {"cut": pl.Enum(["mid", "lo", "hi"])}
    assert batch.columns["cut"].to_list() == ["hi", "lo"]


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("dtype", [int, float])
def test_pandas_categories_of_numbers_stay_factors(tmp_path, writer, dtype):
    gears = pd.Series([10, 4, 6, 4, 10, 6], dtype=dtype).astype("category")
    getattr(pd.DataFrame({"gears": gears, "y": [9, 1, 3, 3, 11, 7]}), writer)(tmp_path / "data")
    result = so.regress(tmp_path / "data", "y")
    assert list(result.terms) == ["Intercept", "gears[6]", "gears[10]"]
    assert result.params == pytest.approx([2, 3, 8])


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("levels", [[True, False], [0.5, 2, None], [NOON, datetime(2024, 1, 1)]])
def test_any_pandas_category_has_the_levels_of_the_frames(tmp_path, writer, levels):
    frame = pd.DataFrame({"g": pd.Categorical(levels * 3), "y": range(3 * len(levels))})
    getattr(frame, writer)(tmp_path / "data")
    assert so.regress(tmp_path / "data", "y").terms == so.regress(frame, "y").terms


def test_partition_folders_give_columns(read, tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "cut": ["Fair", "Very Good"], "year": [2024, 2023]})
    frame.to_parquet(tmp_path / "run=1", partition_cols=["cut", "year"])
    assert read(tmp_path / "run=1") == {**frame.to_dict("list"), "run": [1, 1]}
    assert Files(tmp_path / "run=1").schema.index == {"run"}
    assert read(tmp_path / "run=1", ["year"]) == {"year": [2024, 2023]}


def test_a_part_with_an_empty_column_fits_any_kind(read, tmp_path):
    pl.DataFrame({"x": [None]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"x": ["a"]}).write_parquet(tmp_path / "2.parquet")
    assert read(tmp_path) == {"x": [None, "a"]}


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
def test_a_stored_index_enters_only_by_name(read, tmp_path, writer):
    frame = pd.DataFrame({"x": [1, 2, 3], "id": [7, 5, 6]}, index=[4, 1, 2]).set_index("id", append=True)
    getattr(frame, writer)(tmp_path / "data")
    table = Files(tmp_path / "data")
    assert (table.schema.names, table.schema.index) == (("x", "id"), {"id"})
    assert read(tmp_path / "data", ["id"]) == {"id": [7, 5, 6]}


def test_the_index_of_a_dask_folder_is_no_column(read, tmp_path):
    dd.from_pandas(pd.DataFrame({"x": [1, 2, 3]}), npartitions=2).to_parquet(
        tmp_path, write_metadata_file=True
    )
    assert read(tmp_path) == read(tmp_path / "*") == {"x": [1, 2, 3]}


def test_old_timestamps_reach_the_year_9999(read, tmp_path):
    days = {"day": [datetime(9999, 12, 31), datetime(1, 1, 2)]}
    pq.write_table(pa.table(days), tmp_path / "data", use_deprecated_int96_timestamps=True)
    assert read(tmp_path / "data") == days


def test_a_flipped_bit_fails_its_checksum(read, save, tmp_path):
    table = pa.table({"x": [i / 7 for i in range(1000)]})
    pq.write_table(
        table, tmp_path / "data", compression="none", use_dictionary=False, write_page_checksum=True
    )
    data = bytearray((tmp_path / "data").read_bytes())
    data[4000] ^= 1
    with pytest.raises(ValueError, match=r"damaged .*checksum"):
        read(save(data))


@pytest.mark.parametrize("writer", WRITERS)
def test_128_bit_integers_are_read_or_left_alone(read, tmp_path, writer):
    ids = pl.Series([2**127 - 1, 1], dtype=pl.Int128)
    frame = pl.DataFrame({"id": ids, "n": pl.Series([3, 4], dtype=pl.Int128), "x": [1.5, 2], "g": ["a", "b"]})
    getattr(frame, writer)(tmp_path / "data")
    assert read(tmp_path / "data", ["x", "g", "n"]) == {"x": [1.5, 2], "g": ["a", "b"], "n": [3, 4]}


def test_parts_may_differ_in_their_unit_of_time(read, tmp_path):
    for unit in ("s", "ms", "ns"):
        hour = {
            "wait": pa.array([timedelta(hours=1)], pa.duration(unit)),
            "at": pa.array([NOON], pa.timestamp(unit)),
        }
        pq.write_table(pa.table(hour), tmp_path / f"{unit}.parquet")
    assert read(tmp_path) == {"wait": [timedelta(hours=1)] * 3, "at": [NOON] * 3}
