"""The flags for single rows and for the bootstrap."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamols as so

MODEL = "shops.csv -y y -x a b"


def test_the_bootstrap_is_that_of_python(run, shops):
    expected = so.regress(shops, "y", ["a", "b"]).bootstrap(shops, 99, 4).conf_int()
    assert_allclose(run(f"{MODEL} --bootstrap 99 --seed 4 --save m --json").json["conf_int"], expected)
    assert_allclose(run("--load m --json").json["conf_int"], expected)


def test_casewise_lists_rows_with_an_id(run, shops):
    rows = so.regress(shops, "y", ["a", "b"]).casewise(shops, 2)["row"]
    assert run(f"{MODEL} --casewise 2 --keep kind --json").json["casewise"]["kind"] == list(shops.kind[rows])
    assert "beyond ±2" in run(f"{MODEL} --casewise 2").out
    assert "no rows" in run(f"{MODEL} --casewise 9").out


def test_keep_all_saves_every_column(run, shops):
    run(f"{MODEL} --influence saved.csv --keep-all")
    assert list(pd.read_csv("saved.csv"))[:7] == [*shops, "row"]


def test_a_page_has_partial_plots(run, shops):
    run(f"{MODEL} --html page.html --partial-plots --casewise 2")
    assert Path("page.html").read_text(encoding="utf-8").count('alt="Partial regression plot') == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seed 1", "needs --bootstrap"),
        ("--bootstrap --robust", "either"),
        ("--partial-plots", "needs --html"),
    ],
)
def test_flags_that_do_not_go_together(run, shops, flags, message):
    assert message in run(f"{MODEL} {flags}").complaint
