from datetime import datetime

import pytest


@pytest.fixture
def column(read, save):
    """Read cells as column x of a file."""

    def column(cells, separator=",", **keywords):
        escaped = [cell.replace('"', '""') for cell in cells]
        lines = [f"x{separator}row"] + [f'"{cell}"{separator}7' for cell in escaped]
        return read(save("\n".join(lines)), ["x"], **keywords)["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1,234", "2.5"], ",", [1234, 2.5]),
        (["1,234", "1,234,567"], ",", [1234, 1234567]),
        (["1,234", "2,5"], ";", [1.234, 2.5]),
        (["1,234", "0,125"], ";", [1.234, 0.125]),
        (["1.234", "1.234,5"], ";", [1234, 1234.5]),
        (["1.234", "5.678"], ",", [1.234, 5.678]),
        (["1\u00a0234,5", "7"], ";", [1234.5, 7]),
        (["1'234.5", "12,34,567"], ";", [1234.5, 1234567]),
        (["$1,234.50", "-$3.00"], ",", [1234.5, -3]),
        (["12,50 €", "3 €"], ";", [12.5, 3]),
        (["−1.5", "+2e3", ".5", "inf"], ",", [-1.5, 2000, 0.5, float("inf")]),
        (["NA", "1", "", "n/a", "#N/A", "NULL", ".", "None"], ",", [None, 1, *[None] * 6]),
        (["–1", "–3"], ",", [-1, -3]),
        (["", ""], ",", [None, None]),
        (["TRUE", "false", "NA"], ",", [True, False, None]),
        (["None", "Some", "NA", " Some "], ",", ["None", "Some", None, "Some"]),
        (["Civic", "Golf", "Polo", "Clio", "911"], ",", ["Civic", "Golf", "Polo", "Clio", "911"]),
        (["1st", "2nd", "3rd"], ",", ["1st", "2nd", "3rd"]),
        (["18-24", "25-34", "65+"], ",", ["18-24", "25-34", "65+"]),
        (["0", "1-19", "20+"], ",", ["0", "1-19", "20+"]),
    ],
)
def test_cells_are_read_as_people_mean_them(column, cells, separator, expected):
    assert column(cells, separator) == expected


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("cell", ["12..5", "n.a", "12,5", "1,23.4", "#DIV/0!", "(3)", "5%", "-", "1 2"])
@pytest.mark.parametrize("row", [0, 900])
def test_one_bad_cell_is_an_error_with_its_line(column, cell, row):
    cells = [f"{i}.5" for i in range(1000)]
    cells[row] = cell
    with pytest.raises(ValueError, match=f"line {row + 2} of .*, column 'x'") as caught:
        column(cells)
    assert repr(cell) in str(caught.value)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "cells",
    [
        ["n.a"] * 1000 + ["1", "2"],
        ["n.a", "?"] * 500 + ["1", "2"],
        ["12 kg", "13.5 kg", "9 kg"],
        ["12%", "15%"],
        ["USD 12", "USD 15"],
        ['="12"', '="15"'],
        ["1.2k", "3.4M"],
        ["$1", "€2"],
        ["true", "false", "maybe"],
    ],
)
def test_numbers_never_turn_into_a_factor_unless_declared_labels(column, cells):
    with pytest.raises(ValueError, match="categorical"):
        column(cells)
    assert column(cells, labels=["x"]) == cells


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("cell", "expected"), [("2.5", 2.5), ("a", "a"), ("2024-01-31", datetime(2024, 1, 31))]
)
def test_a_column_that_starts_empty_takes_its_later_kind(column, cell, expected):
    assert column([""] * 1000 + [cell]) == [None] * 1000 + [expected]


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_thousands_or_decimals_is_asked_and_not_guessed(column, cell, separator):
    with pytest.raises(ValueError, match=f"line 3 .*'{cell}'.*decimal or thousands"):
        column(["7", cell], separator)
    assert column(["7", cell], separator, decimal=cell[1]) == [7, 1.234]
    assert column(["7", cell], separator, thousands=cell[1]) == [7, 1234]


def test_other_columns_tell_thousands_from_decimals(read, save):
    assert read(save("x;y\n1.234;2,5\n7;3\n"))["x"] == [1234, 7]
    assert read(save('x,y\n"1,234",2.5\n7,3\n'))["x"] == [1234, 7]


@pytest.mark.parametrize("padding", ["", " "])
def test_nanosecond_clocks_keep_every_digit(column, padding):
    clock = [1_700_000_000_000_000_001 + 100 * i for i in range(5)]
    assert column([f"{tick}{padding}" for tick in clock] + [""]) == [*clock, None]


def test_stated_missing_values_match_as_text_and_as_numbers(column):
    assert column(["n.a", "-999.0", "1"], missing_values=["n.a", -999]) == [None, None, 1]
    assert column(["-999.0", "1"], missing_values=-999) == [None, 1]


def test_na_among_codes_is_asked_about(column):
    cells = ["EU", "NA", "APAC"]
    with pytest.raises(ValueError, match=r"line 3 .*text_values"):
        column(cells)
    assert column(cells, text_values="NA") == cells
    assert column(cells, missing_values="NA") == ["EU", None, "APAC"]


def test_a_bare_na_among_quoted_codes_is_missing_as_in_r(read, save):
    assert read(save('"g","y"\n"WW",1\nNA,2\n"WM",3\n'))["g"] == ["WW", None, "WM"]
    with pytest.raises(ValueError, match="text_values"):
        read(save("g,y\nWW,1\nNA,2\nWM,3\n"))


def test_text_in_a_column_that_must_be_numeric_is_located(column):
    with pytest.raises(ValueError, match=r"line 2 .*'low' is not a number; .* only be a predictor"):
        column(["low", "high"], numbers=["x"])


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y"],
        *["%d %b %Y", "%B %d, %Y", "%d-%b-%Y", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ"],
        *["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%y"],
        *["%A, %B %d, %Y", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d %H:%M:%S UTC"],
        *["%d%b%Y", "%d%b%Y:%H:%M:%S", "%Y-%m-%d %H:%M:%S +0000"],
    ],
)
def test_dates_are_read_in_their_usual_spellings(column, spelling):
    moments = [datetime(2024, 2, 1, 15, 30), datetime(2023, 12, 31, 0, 5)]
    cells = [moment.strftime(spelling) for moment in moments]
    assert column(cells) == [datetime.strptime(cell, spelling) for cell in cells]


def test_days_and_months_are_read_as_people_write_them(column):
    assert column(["1st Sept 2024", "22nd August 2024"]) == [datetime(2024, 9, 1), datetime(2024, 8, 22)]


@pytest.mark.parametrize(
    "cells", [["3. März 2024", "5. Mai 2024"], ["2024-01-31 10:00:00 EST", "2024-07-31 10:00:00 EDT"]]
)
def test_dates_that_cannot_be_read_never_turn_into_a_factor(column, cells):
    with pytest.raises(ValueError, match=r"line 2 .* not a date in a known spelling"):
        column(cells)


def test_offsets_are_converted_to_utc(column):
    assert column(["2024-01-01T03:00:00+02:00", "2024-01-01T01:00:00Z"]) == [datetime(2024, 1, 1, 1)] * 2


def test_an_ambiguous_order_of_day_and_month_is_asked_about(column):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(ValueError, match=r"line 3 .*'01/02/2024'.*date_order to dmy or mdy"):
        column(cells)
    assert column(cells, date_order="dmy")[1] == datetime(2024, 2, 1)
    assert column(cells, date_order="mdy")[1] == datetime(2024, 1, 2)


@pytest.mark.usefixtures("small_blocks")
def test_a_late_date_settles_the_order_of_all(column):
    assert column(["01/02/2024"] * 1000 + ["13/02/2024"])[0] == datetime(2024, 2, 1)


@pytest.mark.parametrize("cell", ["2024-02-30", "soon", "31/01/2024"])
def test_a_bad_date_is_located(column, cell):
    with pytest.raises(ValueError, match=r"line 4 .* not a date"):
        column(["2024-01-01", "2024-01-02", cell])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("n_before", [1, 1000])
def test_levels_that_differ_only_in_case_must_be_declared(read, save, n_before):
    path = save("shop,y\n" + "north,1\nsouth,2\n" * n_before + "North,3\n")
    with pytest.raises(ValueError, match=f"line {2 * n_before + 2} .*'North' differs from 'north' only in"):
        read(path)
    assert set(read(path, labels=["shop"])["shop"]) == {"north", "south", "North"}


def test_a_column_without_values_is_named_unless_the_rows_are_only_predicted(read, save):
    path = save("x,notes,y\n1,,2\n2,NA,5\n3,,6\n")
    with pytest.raises(ValueError, match=r"column 'notes' of .* has no values"):
        read(path, numbers=["y"])
    assert read(path, ["x", "notes"])["notes"] == [None] * 3


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("slip", ["north.", "ｎｏｒｔｈ", "North ."])
@pytest.mark.parametrize("n_before", [1, 1000])
def test_a_stray_full_stop_or_wide_letters_make_no_new_level(column, slip, n_before):
    cells = ["north", "south"] * n_before + [slip]
    with pytest.raises(ValueError, match=f"line {2 * n_before + 2} .* differs from 'north'"):
        column(cells)
    assert column(cells, labels=["x"]) == cells


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("late", ["2024-01-{:02}", "{} kg", "{}"])
def test_later_rows_must_confirm_that_a_column_is_text(column, late):
    with pytest.raises(ValueError, match="starts as text"):
        column(["unknown", "pending"] * 500 + [late.format(day) for day in range(1, 20)])


def test_two_values_with_a_unit_are_no_factor(column):
    with pytest.raises(ValueError, match="'12 kg' is not a number"):
        column(["12 kg", "15 kg"] * 3)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_the_rows_changes_no_value(column, read, save, step):
    labels = ["1.0", "2", "None"] * 500 + list("abcdefghij")
    assert column(labels[::step], labels=["x"])[::step] == labels
    assert column((["1.100"] * 1000 + ["2,5"])[::step], ";")[::step] == [1100] * 1000 + [2.5]
    assert column((["1,100"] * 1000 + ["2.5"])[::step])[::step] == [1100] * 1000 + [2.5]
    with pytest.raises(ValueError, match="decimal"):
        column((["1.100"] * 1000 + ["2,5"])[::step], "\t")
    with pytest.raises(ValueError, match="text_values"):
        read(save("g,y\n" + "".join((["EU,1\n"] * 1000 + ["NA,2\n"] * 1000)[::step])))
    assert None in column((["EU", "NA"] * 1000 + ["Asia"])[::step])
