import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest
from calls import split

import streamols
from streamols._cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert (self.status, self.err) == (0, "")
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def complaint(self):
        """The one line of a run that failed."""
        assert self.status != 0
        assert self.out == ""
        assert self.err.count("\n") == 1
        assert "unexpected" not in self.err
        return self.err


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, examples):
    """The working folder, with the examples in it."""
    for file in examples.glob("*.csv"):
        shutil.copy(file, tmp_path)
    (tmp_path / "new.csv").write_text("Population\n16\n10\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def shops(folder, rng):
    data = pd.DataFrame(rng.standard_normal((120, 3)), columns=["a", "b", "noise"])
    data = data.assign(kind=rng.choice(["p", "q", "r"], 120), town=rng.integers(1, 9, 120))
    data["y"] = 2 * data["a"] + data["b"] + rng.standard_normal(120)
    data.to_csv("shops.csv", index=False)
    return data


@pytest.fixture
def run(capsys, monkeypatch):
    """The command, in this process."""

    def call(line, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return Run(main(split(line)), *capsys.readouterr())

    return call


@pytest.fixture
def start():
    """The command, as a process of its own."""

    def call(line, env=(), **options):
        env = {**os.environ, "PYTHONPATH": str(Path(streamols.__file__).parents[1]), **dict(env)}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | options
        return subprocess.Popen([sys.executable, "-m", "streamols", *split(line)], env=env, **pipes)

    return call
