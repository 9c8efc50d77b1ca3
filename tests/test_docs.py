"""The examples in the README, the docs and the docstrings run."""

import doctest
import importlib
import pkgutil
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamols as so

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = ["streamols"] + [
    module.name
    for module in pkgutil.walk_packages(so.__path__, "streamols.")
    if "._core." not in module.name and not module.name.endswith("__main__")
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture
def workspace(tmp_path, monkeypatch, examples):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("workspace")
@pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_of_a_page_runs_and_prints_what_follows_it(page, capsys):
    namespace, text = {"__name__": "page"}, page.read_text(encoding="utf-8")
    for block, shown in re.findall(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", text, re.M | re.S):
        exec(compile(block, page.name, "exec"), namespace)
        assert " ".join(shown.split()) in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.usefixtures("workspace")
def test_the_docstring_examples_print_what_they_say():
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    outcomes = [doctest.testmod(importlib.import_module(name), optionflags=flags) for name in MODULES]
    assert sum(outcome.failed for outcome in outcomes) == 0
    assert sum(outcome.attempted for outcome in outcomes) > 50


@pytest.mark.parametrize("name", so.__all__)
def test_every_public_name_has_an_example(name):
    assert ">>>" in getattr(so, name).__doc__


def test_the_diamonds_example_streams_every_row(examples, capsys):
    runpy.run_path(str(examples / "stream_diamonds.py"))
    printed = capsys.readouterr().out
    assert "53,940 rows: 10,686 dollars a carat" in printed
    assert "kernel: " in printed


def test_importing_loads_nothing_heavy():
    program = "import sys, streamols; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    heavy = {"scipy", "sklearn", "pandas", "polars", "pyarrow", "matplotlib", "dask", "tabulate", "jinja2"}
    assert heavy.isdisjoint(loaded.split())
