import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import streamols as so
from streamols._data.files import coding, columnar


@pytest.fixture(autouse=True)
def any_length(monkeypatch):
    monkeypatch.setattr(coding, "MIN_ROWS", 1)


def test_codes_tell_apart_texts_that_differ_in_any_one_byte(rng):
    alike = ["a" * at + "b" + "a" * (n - at - 1) for n in range(1, 40) for at in range(n)]
    words = pl.Series([*alike, "", None, "\0", "\0\0", "é" * 6, "é" * 7])
    pieces = [pl.Series("w", words.gather(rng.integers(len(words), size=4000)).to_list()) for _ in range(3)]
    for text in (pl.concat(pieces), pieces[0][3:], pieces[1].drop_nulls(), pieces[2].clear(5)):
        cells = coding.coded(text.alias("^w.+$"))
        assert cells.to_pylist() == coding.as_polars("w", cells).to_list() == text.to_list()
        assert cells.dictionary.to_pylist() == list(dict.fromkeys(text.drop_nulls()))


def test_ids_stay_text():
    assert coding.coded(pl.Series(range(20_000)).cast(pl.String)) is None


def test_only_text_that_is_stored_as_codes_is_read_as_codes(tmp_path):
    numbers = pl.Series(range(50_000))
    frame = pl.DataFrame({"id": numbers, "few": numbers % 7, "plain": numbers % 7}).cast(pl.String)
    pq.write_table(frame.to_arrow(), tmp_path / "a.parquet", use_dictionary=["id", "few"])
    assert columnar._stored_as_codes(pq.read_metadata(tmp_path / "a.parquet"), {*frame.columns}) == ["few"]


@pytest.mark.parametrize("suffix", ["parquet", "ipc", "csv"])
def test_coded_text_gives_the_fit_of_the_frame(tmp_path, rng, monkeypatch, suffix):
    monkeypatch.setattr(columnar, "rows_per_batch", lambda _: 700)
    words = pl.Series(["zebra crossing by night", "mid", "ant", None, ""])
    frame = pl.DataFrame({name: words.gather(rng.integers(5, size=3000)) for name in "abc"})
    frame = frame.with_columns(y=rng.standard_normal(3000)).sort("a", descending=True)
    getattr(frame, f"write_{suffix}")(path := tmp_path / "data")
    found, expected = (so.regress(data, formula="y ~ a | b", where="c != 'mid'") for data in (path, frame))
    assert str(found) == str(expected)
    np.testing.assert_allclose(found.predict(path), expected.predict(frame))


def test_coded_text_costs_no_import_of_pandas(tmp_path, rng):
    words = pl.Series(["a", "b", None]).gather(rng.integers(3, size=30_000))
    pl.DataFrame({"y": rng.random(30_000), "word": words}).write_csv(path := tmp_path / "a.csv")
    program = "import sys, streamols; streamols.regress(sys.argv[1], 'y'); sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, path], check=True)
