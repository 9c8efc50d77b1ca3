from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

import streamols as so
from streamols._data.files import columnar, open_files
from streamols._data.request import Request

WRITERS = ["write_parquet", "write_ipc", "write_ipc_stream"]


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
    table = open_files(tmp_path / "data")
    (batch,) = table.batches(Request(table.names))
    assert batch.frame.schema == {**frame.schema, "count": pl.Float64, "price": pl.Float64}
    assert batch.frame.rows() == frame.rows()


@pytest.mark.parametrize("writer", WRITERS)
def test_rows_are_located_across_batches(tmp_path, monkeypatch, writer):
    monkeypatch.setattr(columnar, "rows_per_batch", lambda _: 30)
    getattr(pl.DataFrame({"x": range(100)}), writer)(tmp_path / "data")
    batches = list(open_files(tmp_path / "data", display_name="input").batches(Request(["x"])))
    assert [x for batch in batches for x in batch.frame["x"]] == list(range(100))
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
    table = open_files(tmp_path / "data")
    (batch,) = table.batches(Request(table.names))
    assert batch.frame.schema == {"cut": pl.Enum(["mid", "lo", "hi"])}
    assert batch.frame["cut"].to_list() == ["hi", "lo"]


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("dtype", [int, float])
def test_pandas_categories_of_numbers_stay_factors(tmp_path, writer, dtype):
    gears = pd.Series([10, 4, 6, 4, 10, 6], dtype=dtype).astype("category")
    getattr(pd.DataFrame({"gears": gears, "y": [9, 1, 3, 3, 11, 7]}), writer)(tmp_path / "data")
    result = so.regress(tmp_path / "data", "y")
    assert list(result.terms) == ["Intercept", "gears[6]", "gears[10]"]
    assert result.params == pytest.approx([2, 3, 8])


def test_partition_folders_give_columns(read, tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "cut": ["Fair", "Very Good"], "year": [2024, 2023]})
    frame.to_parquet(tmp_path / "run=1", partition_cols=["cut", "year"])
    assert read(tmp_path / "run=1") == {**frame.to_dict("list"), "run": [1, 1]}
    assert open_files(tmp_path / "run=1").index_columns == {"run"}
    assert read(tmp_path / "run=1", ["year"]) == {"year": [2024, 2023]}


def test_a_part_with_an_empty_column_fits_any_kind(read, tmp_path):
    pl.DataFrame({"x": [None]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"x": ["a"]}).write_parquet(tmp_path / "2.parquet")
    assert read(tmp_path) == {"x": [None, "a"]}
