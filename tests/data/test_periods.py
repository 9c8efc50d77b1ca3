"""A Period is one level, wherever it comes from."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamols as so


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min"])
def test_periods_are_levels_as_pandas_spells_them(tmp_path, frequency):
    periods = pd.period_range("1969-12-20", periods=3, freq=frequency)
    frame = pd.DataFrame({"p": periods.insert(3, pd.NaT).repeat(3), "y": range(12)})
    frame.to_csv(text := tmp_path / "data.csv", index=False)
    frame.to_parquet(typed := tmp_path / "data.parquet")
    terms = ["Intercept", f"C(p)[{periods[0]}]", f"C(p)[{periods[2]}]"]
    for data in (frame, pa.table(frame), pl.read_parquet(typed), text, typed, [text, typed]):
        for baseline in (periods[1], str(periods[1])):
            result = so.regress(data, formula="y ~ C(p)", baseline={"p": baseline})
            assert result.terms == result.update(typed).terms == result.update(text).terms == terms
