import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamols as so


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_empty_text_is_missing_but_kept_as_it_is(tmp_path, dtype):
    frame = pd.DataFrame({"g": pd.Series(["a", "", "b"] * 3, dtype=dtype), "y": range(9)})
    frame.to_parquet(path := tmp_path / "data.parquet")
    for data in (frame, pl.from_pandas(frame), pa.table(frame), path):
        result = so.regress(data, "y")
        assert (result.terms, result.n_dropped) == (["Intercept", "g[b]"], 3)
        assert list(result.intervals(data, keep="g")["g"]) == list(frame.g)
