"""The examples in the README, the docs and the docstrings run, and print what they show.

A page's `python` and `console` blocks run in order, in one folder. A `text` block right after a `python` one
is its output, as are the lines under a `$ streamols` command. An `sh` block is not run.
"""

import doctest
import importlib
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamols as so
from streamols._cli import main

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ILLUSTRATED = {"architecture.md", "files.md"}  # their text blocks are diagrams and sample messages
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
MODULES = ["streamols"] + [
    module.name
    for module in pkgutil.walk_packages(so.__path__, "streamols.")
    if "._core." not in module.name and not module.name.endswith("__main__")
]


def page_id(page):
    return page.relative_to(ROOT).as_posix()


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.M | re.S)


def examples_of(page):
    """Each example's language, code and shown output, which is None if it shows none."""
    for language, code, shown in EXAMPLE.findall(read(page)):
        if language == "python":
            yield language, code, shown or None
        else:
            for entry in re.split(r"^\$ ", code, flags=re.M)[1:]:
                command, _, output = entry.partition("\n")
                yield language, command, output


def run(language, code, namespace):
    if language == "python":
        exec(compile(code, "example", "exec"), namespace)
    else:
        program, *arguments = shlex.split(code, comments=True)
        assert (program, main(arguments)) == ("streamols", 0)


def shows(shown, printed):
    """Whether both have the same words, where a line of three dots stands for any."""
    pieces = re.split(r"^ *\.\.\.$", shown, flags=re.M)
    pattern = r"(?:\S+ )*?".join("".join(re.escape(word) + " " for word in piece.split()) for piece in pieces)
    return re.fullmatch(pattern, "".join(word + " " for word in printed.split())) is not None


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.fixture
def workspace(tmp_path, monkeypatch, examples):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.usefixtures("workspace")
@pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples_of(page))], ids=page_id)
def test_the_examples_of_a_page_run_and_print_what_it_shows(page, capsys):
    namespace = {"__name__": "page"}
    for language, code, shown in examples_of(page):
        run(language, code, namespace)
        printed = capsys.readouterr().out
        assert shown is None or shows(shown, printed), f"{code}\nprints\n{printed}"


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("B  1.25\nt 3\np 0\n", True),
        ("...\nt 3\n...\n", True),
        ("B 1.25\n...\np 0\n", True),
        ("B 1.2\n...\n", False),
        ("B 1.25\n", False),
        ("...\np 0\n...\nt 3\n", False),
        ("", False),
    ],
)
def test_shown_output_may_leave_out_only_what_it_marks(shown, expected):
    assert shows(shown, "B 1.25\nt 3\np 0\n") is expected


@pytest.mark.parametrize("page", [page for page in PAGES if page.name not in ILLUSTRATED], ids=page_id)
def test_no_output_stands_apart_from_its_example(page):
    text = read(page).replace("```python spark", "```python")  # the tests of Spark run those
    assert "```text" not in EXAMPLE.sub("", text)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_id)
def test_the_links_of_a_page_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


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
