import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import streamols as so


@pytest.fixture
def frame(tmp_path, rng):
    frame = pd.DataFrame(rng.normal(size=(300, 3)), columns=["y", "a.b", "unused"])
    for year in range(3):
        (folder := tmp_path / f"year={year}").mkdir()
        frame[100 * year :][:100].to_parquet(folder / "part.parquet", index=True, row_group_size=30)
    return frame.assign(year=np.arange(300) // 100)


@pytest.mark.parametrize("form", ["dataset", "filtered", "scanner"])
def test_a_dataset_serves_every_pass_in_order_without_its_index(frame, tmp_path, form):
    data, condition = ds.dataset(tmp_path, partitioning="hive"), ds.field("y") > -1
    if form != "dataset":
        data = data.filter(condition) if form == "filtered" else data.scanner(filter=condition)
        frame = frame[frame.y > -1]
    result = so.regress(data, "y", robust="HC3")
    expected = sm.OLS(frame.y, sm.add_constant(frame.drop(columns="y"))).fit(cov_type="HC3")
    assert_allclose(result.std_errors, expected.bse)
    assert_allclose(result.predict(data), expected.fittedvalues)


def test_only_the_columns_in_use_are_read(frame, tmp_path):
    path = tmp_path / "year=1" / "part.parquet"
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(0).column(2).data_page_offset)
        file.write(b"\xff" * 20)
    assert so.regress(ds.dataset(tmp_path), "y", ["a.b"]).nobs == 300
    with pytest.raises(OSError, match="thrift"):
        so.regress(ds.dataset(tmp_path), "y")
