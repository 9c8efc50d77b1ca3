import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamols as so
from streamols import Table
from streamols._report.document import Document, Lines
from streamols._report.formatting import number
from streamols._report.text import width_of


def body(table):
    return [line.split() for line in table.to_text(200).split("-\n")[1].splitlines()]


@pytest.mark.parametrize(
    ("text", "width"), [("abc", 3), ("价格", 4), ("e\u0301", 1), ("\u1112\u1161\u11ab", 2)]
)
def test_text_is_measured_as_a_terminal_shows_it(text, width):
    assert width_of(text) == width


def test_wide_characters_keep_the_columns_straight():
    assert str(Table({"a": ["价格", "e\u0301"], "b": [1, 2]})) == "a     b\n----  -\n价格  1\ne\u0301     2"


@pytest.mark.parametrize("width", [50, 80, 120])
def test_a_report_fits_the_terminal(diamonds, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    name = "重さ" * 30
    data = diamonds[:500].rename(columns={"carat": name})
    result = so.regress(data, "price", [name, "cut", "depth"])
    for report in (result.summary(), result.explain(), result.stepwise().summary(), result.influence(data)):
        assert max(map(width_of, str(report).splitlines())) <= width


@given(
    st.lists(st.text("ab 价", min_size=1, max_size=70), min_size=2, max_size=2),
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=20),
    st.integers(40, 120),
)
def test_a_table_of_any_shape_fits_and_loses_nothing(texts, numbers, width):
    columns = {"key": ["KEY"], texts[0] + "x": [texts[1]], **{f"c{j}": [n] for j, n in enumerate(numbers)}}
    text = Table(columns).to_text(width)
    assert max(map(width_of, text.splitlines())) <= width
    assert all(block.count("KEY") == 1 for block in text.split("\n\n") if "--" in block)
    assert [int(word) for word in text.split() if re.fullmatch(r"-?\d+", word)] == numbers
    assert [text.count(letter) for letter in "ab价"] == ["".join(texts).count(letter) for letter in "ab价"]


def test_headers_and_text_wrap_before_a_table_splits():
    table = Table({"term": ["one two three four five six seven eight"], "ss": [1.5], "std": [2.0]})
    assert table.to_text(44).splitlines() == [
        "                           Sum of       Std.",
        "Term                      squares  deviation",
        "------------------------  -------  ---------",
        "one two three four five       1.5          2",
        "six seven eight",
    ]


def test_an_equation_breaks_before_a_sign():
    lines = Lines(["y = 1 + 2 * first_name - 3 * second_name"])
    assert lines.to_text(30) == "  y = 1 + 2 * first_name\n      - 3 * second_name"


def test_decimal_points_line_up():
    lines = str(Table({"x": [1234.5, -0.25, 3.5e-9, 7.0]})).splitlines()[2:]
    assert {line.find(".") if "." in line else len(line) for line in lines} == {4}


def test_digits_round_the_print_but_not_the_data():
    table = Table({"x": [2 / 3], "p": [0.012345]})
    assert body(table.rounded(2)) == [["0.67", "0.012"]]
    assert body(Document([table], digits=1)) == [["0.7", "0.01"]]
    assert table.rounded(2)["x"][0] == 2 / 3
    assert number(999.96, 3) == "1000"


@pytest.mark.parametrize("digits", [0, 18, 2.5, "3", True])
def test_digits_must_be_a_small_whole_number(digits):
    with pytest.raises(ValueError, match="digits must be"):
        Document([], digits)


@pytest.mark.parametrize(
    ("name", "values", "shown"),
    [
        ("x", [1.0, -1e-17], "0"),
        ("x", [1e-16, 1e-17], "1e-17"),
        ("x", [1e20, 2.0], "2"),
        ("p", [1.0, 1e-17], "1e-17"),
        ("r", [1e-17, 1e-17], "0"),
        ("eigenvalue", [2.0, 1e-17], "1e-17"),
    ],
)
def test_only_noise_prints_as_zero(name, values, shown):
    assert body(Table({name: values}))[1] == [shown]


def test_a_coefficient_is_judged_by_its_own_error():
    slopes = so.regress(np.array([1, 2, 3, 4]) * 1e18, [3, 5, 8, 8]).coefficients
    assert body(slopes)[1][1] == "1.8e-18"
    level = so.regress([0.1, 0.2, 0.3], [1, 2, 1])
    assert level.params[1] != 0
    assert "e-" not in str(level.coefficients) + str(level.term_tests) + str(level.anova)


def test_our_names_print_as_words_and_the_users_stay():
    data = {"x": [1, 2, 3, 4, 6], "y": [3, 5, 8, 8, 9], "order_id": list("abcde")}
    result = so.regress(data, "y", "x")
    assert "order_id" in str(result.intervals(data, keep="order_id"))
    for table in (result.influence(data), result.intervals(data), result.diagnose(data).residual_statistics):
        assert "_" not in str(table)


def test_pairs_form_a_matrix(rng):
    values = rng.normal(size=(20, 4))
    pairs = so.regress(values[:, 1:], values[:, 0]).correlations
    matrix = pairs.as_matrix("a", "b", "r", diagonal=1)
    assert np.nan_to_num(matrix["r"]) == pytest.approx(np.tril(np.corrcoef(values.T)))
    assert [len(row) for row in body(matrix)] == [2, 3, 4, 5]
    assert [row[0] for row in body(pairs.as_matrix("a", "b", "p"))] == ["x0", "x1", "x2"]
