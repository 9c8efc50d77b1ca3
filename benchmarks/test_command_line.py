"""The command from start to exit, against scripts that do the same."""

import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
from racing import best_time

pl = pytest.importorskip("polars")

SCRIPTS = {
    "statsmodels": "import pandas, statsmodels.api as sm; d = pandas.read_csv(path); "
    "print(sm.OLS(d.pop('y'), sm.add_constant(d)).fit().summary())",
    "polars_ds": "import polars as pl, polars_ds as pds; d = pl.scan_csv(path); "
    "x = d.drop('y').collect_schema().names(); "
    "print(d.select(pds.lin_reg_report(*x, target='y', add_bias=True)).collect())",
}
PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "streamols", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True).stdout


def frame(n_rows, n_predictors):
    values = np.random.default_rng(0).standard_normal((n_rows, n_predictors + 1))
    return pl.DataFrame(values, schema=["y", *(f"x{j}" for j in range(n_predictors))])


def test_a_small_csv_is_answered_within_a_second(note, tmp_path):
    frame(10, 1).write_csv(path := tmp_path / "data.csv")
    seconds = best_time(lambda: python("-m", "streamols", path, "-y", "y"))[0]
    note(f"the command answers on a small CSV in {seconds:.2f} s")
    assert seconds < 1


def test_the_import_adds_under_50_ms_to_numpys(note):
    ours, numpys = (best_time(partial(python, "-c", f"import {name}"))[0] for name in ("streamols", "numpy"))
    note(f"import streamols adds {1000 * (ours - numpys):.0f} ms to NumPy's own")
    assert ours - numpys < 0.05


@pytest.mark.parametrize("n_rows", [10, 10_000, 1_000_000])
def test_command(race, tmp_path, n_rows):
    frame(n_rows, 1 if n_rows == 10 else 10).write_csv(path := tmp_path / "data.csv")
    peers = {
        name: lambda script=script: python("-c", f"path = {str(path)!r}; {script}")
        for name, script in SCRIPTS.items()
        if find_spec(name)
    }
    race(lambda: python("-m", "streamols", path, "-y", "y"), peers)


def test_the_per_row_table_is_not_held_in_memory(note, tmp_path):
    peaks = []
    for n_rows in (2_000_000, 10_000_000):
        frame(n_rows, 2).write_parquet(path := tmp_path / "data.parquet")
        peaks.append(float(python("-c", PEAK, path, "-y", "y", "--influence", tmp_path / "rows.parquet")))
    note(f"--influence peaks at {peaks[0]:.0f} MB on 2M rows, and {peaks[1]:.0f} MB on 10M")
    assert peaks[1] < min(peaks[0] + 100, 600)  # held whole, the table would add 700 MB
