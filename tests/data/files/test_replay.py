import errno
import io
import tempfile
from contextlib import ExitStack

import polars as pl
import pytest

import streamols as so
from streamols._cli import main
from streamols._data.files import replay
from streamols._data.files.delimited import Delimited
from streamols._data.files.source import Files

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def path(tmp_path, rng):
    columns = {name: rng.standard_normal(200).round(4) for name in "yx"}
    columns |= {"word": rng.choice(["ab", "cd", "NA"], 200), "firm": rng.integers(12, size=200)}
    columns |= {"flag": rng.random(200) < 0.5, "day": rng.integers(99, size=200).astype("M8[D]")}
    pl.DataFrame(columns | {"side": rng.choice(["left", "right"], 200)}).write_csv(tmp_path / "a.csv")
    return tmp_path / "a.csv"


@pytest.fixture
def passes(monkeypatch):
    """One entry each time that the file is parsed."""
    begun, parsed = [], Delimited._parsed
    monkeypatch.setattr(Delimited, "_parsed", lambda *given: begun.append(1) or parsed(*given))
    return begun


@pytest.mark.parametrize("memory", [0, 5000, 1 << 20])
@pytest.mark.parametrize(
    "flags",
    [
        "-y y --diagnose --robust",
        "-y y --categorical firm --robust --where x>-1",
        "-y y -x x firm --cluster firm --diagnose",
        "-y y -x x --absorb word --cluster firm",
        "-y y -x x day --by side --robust",
    ],
)
def test_the_command_parses_once_and_prints_the_same(path, passes, monkeypatch, capsys, flags, memory):
    monkeypatch.setattr(replay, "MEMORY", memory)
    assert main([str(path), *flags.split()]) == 0
    once, n_passes = capsys.readouterr(), len(passes)
    monkeypatch.setattr(Files, "parse_once", lambda *_: None)
    assert main([str(path), *flags.split()]) == 0
    assert capsys.readouterr() == once
    assert len(passes) - n_passes > n_passes
    assert n_passes == 1


def test_a_column_that_is_asked_for_as_another_kind_is_parsed_again(path):
    with ExitStack() as cleanup:
        (files := Files(path)).parse_once(cleanup)
        so.regress(files, "y")
        for model in ({"categorical": ["firm", "day"]}, {"x": ["flag", "word"]}):
            assert str(so.regress(files, "y", **model)) == str(so.regress(path, "y", **model))
        with pytest.raises(ValueError, match=r"line 2 of .* is not a number"):
            so.regress(files, "word")


def test_what_is_spilled_is_closed_and_leaves_no_file(path, tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "MEMORY", 0)
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with ExitStack() as cleanup:
        (files := Files(path)).parse_once(cleanup)
        so.regress(files, "y")
        assert files._replay._file.tell() > 0
    assert files._replay._file.closed
    assert list(folder.iterdir()) == []


def test_a_full_disk_costs_only_time(path, passes, monkeypatch):
    class Full(io.BytesIO):
        def flush(self):
            if self.tell() > 6000:
                raise OSError(errno.ENOSPC, "No space left on device")

    expected = str(so.regress(path, "y", robust=True))
    monkeypatch.setattr(replay, "MEMORY", 0)
    monkeypatch.setattr(replay, "TemporaryFile", lambda **_: Full())
    with ExitStack() as cleanup:
        (files := Files(path)).parse_once(cleanup)
        assert str(so.regress(files, "y", robust=True)) == expected
    assert len(passes) == 4


def test_a_file_that_changes_between_passes_is_still_an_error(path):
    with ExitStack() as cleanup:
        (files := Files(path)).parse_once(cleanup)
        result = so.regress(files, "y")
        path.write_text("y,x\n1,2\n")
        with pytest.raises(ValueError, match="changed while it was read"):
            result.robust(files)
