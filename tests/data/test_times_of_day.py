from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamols as so


def test_a_time_of_day_is_the_duration_since_midnight(tmp_path):
    frame = pd.DataFrame({"t": [time(0), time(6), None, time(18)], "y": [1, 2, 9, 4]})
    frame.to_parquet(path := tmp_path / "data.parquet")
    for data in (frame, pa.table(frame), pl.from_pandas(frame), path):
        result = so.regress(data, "y")
        assert result.params == pytest.approx([1, 4])
        assert list(result.intervals(data, keep="t")["t"]) == list(frame.t)


def test_kept_durations_can_be_read_back(tmp_path):
    spans = pd.to_timedelta([0, 1.5, -3600, None, 200_000], unit="s")
    frame, out = pd.DataFrame({"t": spans, "y": [1, 2, 0, 3, 5]}), tmp_path / "out.csv"
    result = so.regress(frame, "y")
    result.intervals(frame, keep=["t", "y"], out=out)
    np.testing.assert_allclose(result.predict(out), result.predict(frame))
    np.testing.assert_array_equal(pd.to_timedelta(pd.read_csv(out).t), spans)
