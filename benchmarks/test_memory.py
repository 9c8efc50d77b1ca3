"""Peak memory, each case in a fresh process, and growth in proportion to the rows."""

import subprocess
import sys

import cases
import numpy as np
import peers
import pytest
from racing import best_time

import streamols as so

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

PROBE = """
import re, numpy as np, streamols as so
def peak():
    print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024)
rng = np.random.default_rng(0)
"""


def peaks(program):
    """The peak so far in MB, at each call of `peak()`."""
    done = subprocess.run([sys.executable, "-c", PROBE + program], capture_output=True, text=True, check=True)
    return [float(line) for line in done.stdout.split()]


def test_fitting_two_gigabytes_adds_under_32_megabytes(note):
    before, after = peaks("A = rng.random((23_000_000, 11)); peak(); so.regress(A[:, :10], A[:, 10]); peak()")
    note(f"fitting a 2 GB array adds {after - before:.1f} MB")
    assert after - before < 32


def test_a_billion_rows_use_no_more_than_the_first_million(note):
    first, last = peaks(
        "X, y, model = rng.random((100_000, 10)), rng.random(100_000), so.LinearRegression()\n"
        "for k in range(1, 10_001):\n"
        "    model.partial_fit(X, y).coef_\n"
        "    if k in (10, 10_000): peak()"
    )
    note(f"a billion streamed rows add {last - first:.1f} MB to the first million's {first:.0f} MB")
    assert last - first < 1


def test_diagnosing_100_million_streamed_rows_adds_under_64_megabytes(note):
    before, after = peaks(
        "chunks = [(rng.random((500_000, 10)), rng.random(500_000))] * 200\n"
        "so.regress(few := [(rng.random((99, 10)), rng.random(99))]).diagnose(few)\n"
        "result = so.regress(chunks); peak(); result.diagnose(chunks); peak()"
    )
    note(f"diagnosing 100M streamed rows adds {after - before:.1f} MB")
    assert after - before < 64


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_file_ten_times_as_long_needs_no_more(note, tmp_path, suffix):
    pl = pytest.importorskip("polars")
    frame, path, found = peers.as_polars(*cases.ordinary(3_000_000, 10)), tmp_path / f"rows.{suffix}", []
    for copies in (1, 10):
        getattr(pl.concat([frame.lazy()] * copies), f"sink_{suffix}")(path)
        found += peaks(f"so.regress({str(path)!r}, 'y'); peak()")
        path.unlink()
    note(f"{suffix}: {found[0]:.0f} MB at 3M rows, {found[1]:.0f} MB at 30M")
    assert found[1] < min(600, 1.25 * found[0])


def test_one_row_group_of_20_million_rows_with_text_needs_under_600_megabytes(note, tmp_path):
    pl, path = pytest.importorskip("polars"), tmp_path / "rows.parquet"
    frame = peers.as_polars(*cases.ordinary(2_000_000, 4))
    frame = frame.with_columns(kind=pl.format("kind {}", pl.row_index() % 9))
    table = pl.concat([frame] * 10).to_arrow()
    pytest.importorskip("pyarrow.parquet").write_table(table, path, row_group_size=len(table))
    (peak,) = peaks(f"so.regress({str(path)!r}, 'y'); peak()")
    path.unlink()
    note(f"one row group of 20M rows, with text: {peak:.0f} MB")
    assert peak < 600


def test_intervals_for_20_million_rows_go_from_file_to_file_in_under_600_megabytes(note, tmp_path):
    pl = pytest.importorskip("polars")
    frame = peers.as_polars(*cases.ordinary(2_000_000, 10))
    model, path, out = (str(tmp_path / name) for name in ("model.streamols", "new.parquet", "scored.parquet"))
    so.regress(frame, "y").save(model)
    pl.concat([frame.lazy().drop("y")] * 10).with_row_index("order_id").sink_parquet(path)
    (peak,) = peaks(f"so.load({model!r}).intervals({path!r}, keep=['order_id'], out={out!r}); peak()")
    n_written = pl.scan_parquet(out).select(pl.len()).collect().item()
    for file in tmp_path.iterdir():
        file.unlink()
    note(f"intervals for 20M rows, from Parquet to Parquet: {peak:.0f} MB")
    assert n_written == 20_000_000
    assert peak < 600


def test_100_million_rows_of_workers_and_firms_need_under_a_gigabyte(note, tmp_path):
    pl, rng = pytest.importorskip("polars"), np.random.default_rng(0)
    n_rows, n_workers = 10_000_000, 2_000_000
    employers = rng.integers(100_000, size=(n_workers, 2))
    for part in range(2):
        worker = rng.integers(n_workers, size=n_rows)
        columns = {
            "worker": worker,
            "firm": employers[worker, rng.integers(2, size=n_rows) * (worker % 5 == 0)],
        }
        columns |= {name: rng.normal(size=n_rows) for name in ("y", "a", "b", "c")}
        pl.DataFrame(columns).write_parquet(tmp_path / f"{part}.parquet")
    found = []
    for copies in (1, 5):
        for number in range(2, 2 * copies):
            (tmp_path / f"{number}.parquet").write_bytes((tmp_path / f"{number % 2}.parquet").read_bytes())
        found += peaks(
            f"so.regress({str(tmp_path)!r}, formula='y ~ . | worker + firm', cluster='worker'); peak()"
        )
    for file in tmp_path.iterdir():
        file.unlink()
    note(f"2M workers and 100,000 firms, clustered: {found[0]:.0f} MB at 20M rows, {found[1]:.0f} MB at 100M")
    assert found[1] < min(1000, 1.05 * found[0])


def test_time_grows_in_proportion_to_the_rows(note):
    small, large = (cases.ordinary(n, 10) for n in (1_000_000, 10_000_000))
    growth = best_time(lambda: so.regress(*large))[0] / best_time(lambda: so.regress(*small))[0]
    note(f"ten times the rows take {growth:.1f} times as long")
    assert growth < 13
