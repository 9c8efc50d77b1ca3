"""`keep` carries values along unchanged."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamols as so

DATA = pd.DataFrame({"x": [1.0, 2, 3], "y": [1.0, 3, 2]})
TYPED = {
    "zone": pd.date_range("2020-01-01", periods=3, tz="Europe/Berlin"),
    "decimal": [Decimal(f"1234567890123456789{i}.10") for i in range(3)],
    "period": pd.period_range("2020Q1", periods=3, freq="Q"),
}
ODD = {
    "period": TYPED["period"],
    "bins": pd.cut([1, 2, 3], [0, 2, 4]),
    "uuid": [uuid.UUID(int=i) for i in range(3)],
    "list": [[1], [2, 3], []],
    "mixed": [1, "a", 2],
}


@pytest.mark.parametrize("kind", TYPED)
def test_zones_decimals_and_periods_stay_what_they_are(tmp_path, kind):
    frame, result = DATA.assign(id=TYPED[kind]), so.regress(DATA, "y")
    frame.to_parquet(path := tmp_path / "data.parquet")
    expected = list(map(str, frame.id))
    for data in (frame, frame.astype({"id": object}), pa.table(frame), pl.read_parquet(path), path):
        table = result.intervals(data, keep="id")
        assert list(map(str, table["id"])) == list(map(str, table.to_pandas().id)) == expected
        assert len(table.to_polars()) == 3
        assert expected[0][:4] in str(table)
        result.intervals(data, keep="id", out=tmp_path / "out.parquet")
        assert list(map(str, pd.read_parquet(tmp_path / "out.parquet").id)) == expected
        result.intervals(data, keep="id", out=tmp_path / "out.csv")
        written = pd.read_csv(tmp_path / "out.csv", dtype=str).id
        assert list(map(str, pd.to_datetime(written) if kind == "zone" else written)) == expected


@pytest.mark.parametrize("kind", [*ODD, "bytes"])
def test_values_without_a_type_in_csv_are_written_as_text(tmp_path, kind):
    frame, result = DATA.assign(id=ODD.get(kind, [b"a", b"b", b"c"])), so.regress(DATA, "y")
    sources = [frame]
    if kind not in ("mixed", "bins"):
        frame.to_parquet(tmp_path / "data.parquet")
        sources += [pa.table(frame), tmp_path / "data.parquet"]
    for data in sources:
        result.intervals(data, keep="id", out=tmp_path / "out.parquet")
        result.intervals(data, keep="id", out=tmp_path / "out.csv")
        written = pd.read_csv(tmp_path / "out.csv", dtype=str).id
        np.testing.assert_array_equal(written, list(map(str, ODD.get(kind, "abc"))))


def test_an_offset_that_polars_lacks_is_kept(tmp_path):
    frame = DATA.assign(id=pd.date_range("2020-01-01", periods=3, tz="+05:30"))
    frame.to_parquet(path := tmp_path / "data.parquet")
    for data in (frame, path):
        for name, read in (("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)):
            so.regress(DATA, "y").intervals(data, keep="id", out=tmp_path / name)
            assert list(map(str, read(tmp_path / name).id)) == list(map(str, frame.id))


def test_sql_intervals_are_written(tmp_path):
    days, months = (pa.array([span], pa.month_day_nano_interval()) for span in [(0, 3, 0), (1, 0, 0)])
    data = pa.table({"x": [1], "days": days, "months": months})
    so.regress(DATA, "y").intervals(data, keep=["days", "months"], out=tmp_path / "out.csv")
    assert "3 days 00:00:00" in (tmp_path / "out.csv").read_text()
