import os
import signal
import sys
import tempfile
import time

import pytest

import streamols as so
from streamols._cli import analysis

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, pipes and signals")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.fixture
def no_fit(monkeypatch):
    monkeypatch.setattr(analysis, "fit_design", lambda *_, **__: pytest.fail("the long run started"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("absent.csv -y sales", "no file matches absent.csv"),
        ("'a\nb\x1b.csv' -y sales", r"a\nb\x1b.csv"),
        ("pizza.csv", "the columns are 'population', 'sales'"),
        ("pizza.csv -y sale", "did you mean 'sales'"),
        ("pizza.csv -y sales -x populaton", "did you mean 'population'"),
        ("-y sales -x population pizza.csv", "pizza.csv is a file"),
        ("pizza.csv -y sales --diagnoze", "did you mean '--diagnose'"),
        ("pizza.csv -y sales --sep ,", "'--separator'"),
        ("pizza.csv -y sales --formula 'sales ~ 1'", "either --formula"),
        ("pizza.csv -y sales --block population --stepwise", "either --block"),
        ("pizza.csv -y sales --stepwise --p-enter 0.2", "--p-enter must not exceed --p-remove"),
        ("pizza.csv -y sales --baseline cut", "COLUMN=LEVEL"),
        ("pizza.csv -y sales --threads 0", "--threads"),
        ("pizza.csv -y sales --robust HC9", "HC3"),
        ("pizza.csv -y sales --robust cluster", "needs --cluster"),
        ("pizza.csv -y sales --robust HC1 --lags 2", "--lags is for --robust HAC"),
        ("pizza.csv -y sales --cluster town", "'town'"),
        ("pizza.csv -y sales --dfbetas", "needs --influence"),
        ("pizza.csv -y sales --separator ab", "option --separator"),
        ("pizza.csv -y sales --predict seven-points.csv", "no column 'population'"),
        ("pizza.csv -y sales --predict new.csv --alpha 95", "between 0 and 1"),
        ("pizza.csv -y sales --predict new.csv --diagnose", "--predictions FILE"),
        ("- -y sales --predict -", "only once"),
        ("pizza.csv -y sales --html no/report.html", "cannot write no/report.html"),
        ("pizza.csv -y sales --html .", "folder"),
        ("pizza.csv -y sales --influence rows.xlsx", "must end in"),
        ("pizza.csv -y sales --influence ./pizza.csv", "over the input"),
        ("'p*.csv' -y sales --html pizza.csv", "over the input"),
        ("pizza.csv -y sales --predict new.csv -o new.csv", "over the input"),
        ("pizza.csv -y sales --predict new.csv -o a.csv --influence ./a.csv", "over the output"),
        ("pizza.csv -y sales --html seven-points.csv", "must end in"),
    ],
)
def test_mistakes_get_one_line_before_the_long_run(run, folder, no_fit, line, words):
    before = contents(folder)
    assert words in run(line).complaint
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("", "", "bad.csv is empty"),
        ("x,y\n", "", "no rows"),
        ("x,y\n1,2\n2,5\n3", "", "line 4"),
        ("x,y\n1,2\n2,n.a\n3,4\n4,4\n", "", "option --missing-values"),
        ("x,y\n1,2\n2,\n3,4\n4,4\n", "--missing raise", "--missing drop"),
        ("x,y\n1,2\n2,inf\n3,4\n", "", "infinite"),
        ("PAR1 and no more", "", "damaged"),
    ],
)
def test_bad_data_get_one_line(run, folder, text, options, words):
    (folder / "bad.csv").write_text(text)
    assert words in run(f"bad.csv -y y {options}").complaint


def test_data_that_only_look_like_the_input_are_not_written_over(run, folder):
    before = contents(folder)
    assert "input's columns" in run("-y sales --influence pizza.csv", before["pizza.csv"]).complaint
    assert contents(folder) == before
    assert [run("pizza.csv -y sales --influence rows.csv").status for _ in range(2)] == [0, 0]


def test_a_late_failure_leaves_every_old_output_as_it_was(run, folder):
    (folder / "more.csv").write_text("population\n3\ninf\n")
    (folder / "out.csv").write_text("old")
    before = contents(folder)
    line = "pizza.csv -y sales --influence rows.csv --predict new.csv more.csv"
    assert "line 3 of more.csv" in run(f"{line} -o out.csv").complaint
    assert contents(folder) == before


@posix_only
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_to_the_input_is_the_input(run, no_fit, link):
    link("pizza.csv", "link.csv")
    assert "over the input" in run("pizza.csv -y sales --influence link.csv").complaint
    assert "over the input" in run("link.csv -y sales --influence pizza.csv").complaint


def test_a_redirected_input_is_not_written_over(start, folder):
    before = contents(folder)
    with open("pizza.csv") as reading, open("pizza.csv", "a") as appending:
        processes = [
            start("-y sales --influence pizza.csv", stdin=reading),
            start("pizza.csv -y sales", stdout=appending),
        ]
    assert [(process.communicate()[1].count(b"\n"), process.returncode) for process in processes] == [
        (1, 2)
    ] * 2
    assert contents(folder) == before


def test_a_closed_pipe_is_quiet_and_costs_no_file(start, folder):
    read, write = os.pipe()
    os.close(read)
    stdin = "/dev/stdin" if os.name == "posix" else "-"
    process = start(f"{stdin} -y sales --influence rows.csv --predict new.csv", stdout=write)
    os.close(write)
    assert (process.communicate((folder / "pizza.csv").read_bytes())[1], process.returncode) == (b"", 141)
    assert len((folder / "rows.csv").read_text().splitlines()) == 11


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_is_quiet_and_leaves_no_copy_of_the_input(start, folder, number):
    (scratch := folder / "scratch").mkdir()
    listening = lambda: signal.signal(number, signal.SIG_DFL)  # noqa: E731  # a background job ignores SIGINT
    process = start("-y sales", env={"TMPDIR": str(scratch)}, preexec_fn=listening)
    while not list(scratch.glob("*/input")) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(number)
    assert (*process.communicate(), process.returncode) == (b"", b"", 128 + number)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("cell", [b"8..8", b"inf"], ids=["in reading", "in fitting"])
def test_an_error_leaves_no_copy_of_the_input(run, folder, monkeypatch, cell):
    (scratch := folder / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    data = (folder / "pizza.csv").read_bytes().replace(b"88", cell)
    assert "line 4 of standard input" in run("-y sales", data).complaint
    assert not list(scratch.iterdir())


def test_a_terminal_that_is_not_utf_8_gets_ascii(start, folder):
    data = (folder / "pizza.csv").read_bytes().replace(b"population", "人口".encode())
    process = start("-y sales --explain --diagnose", env={"PYTHONIOENCODING": "ascii"})
    out, err = process.communicate(data)
    assert (process.returncode, err) == (0, b"")
    assert rb"\u4eba\u53e3" in out
    assert b"\\" not in out.replace(rb"\u4eba\u53e3", b"")


def test_a_missing_extra_is_named_before_the_long_run(run, no_fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "[plot]" in run("pizza.csv -y sales --html report.html").complaint


def test_help_and_version(run):
    assert run("--version") == (0, f"streamols {so.__version__}\n", "")
    assert all(flag in run("--help").out for flag in ["--diagnose", "--skip-rows", "--predict-sheet"])
