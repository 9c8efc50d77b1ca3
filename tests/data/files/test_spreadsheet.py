from datetime import datetime, timedelta

import openpyxl
import pandas as pd
import pytest

ROWS = [
    ["x ", "cut", "day", "sold"],
    [1.234567890123e-12, "Good", datetime(2024, 1, 31), True],
    ["NA", "None", datetime(2024, 2, 1, 12), False],
    [1.234, "Good", None, True],
]
EXPECTED = {
    "x": [1.234567890123e-12, None, 1.234],
    "cut": ["Good", "None", "Good"],
    "day": [datetime(2024, 1, 31), datetime(2024, 2, 1, 12), None],
    "sold": [True, False, True],
}


@pytest.fixture(params=["xlsx", "ods"])
def workbook(request, tmp_path):
    def workbook(**sheets):
        path = tmp_path / f"book.{request.param}"
        with pd.ExcelWriter(path) as writer:
            for name, rows in sheets.items():
                frame = pd.DataFrame([dict(enumerate(row)) for row in rows], dtype=object)
                frame.to_excel(writer, sheet_name=name, header=False, index=False, startrow=1, startcol=1)
        return path

    return workbook


def test_a_table_is_found_among_titles_gaps_and_notes(read, workbook):
    assert read(workbook(notes=[["Read me"]], data=[["Sales"], [], *ROWS[:2], [], *ROWS[2:]])) == EXPECTED


def test_a_sheet_is_chosen_by_name_or_position(read, workbook):
    path = workbook(first=ROWS, second=[["z"], [5]])
    assert read(path, sheet="Second") == read(path, sheet=2) == {"z": [5]}
    with pytest.raises(ValueError, match=r"no sheet 'third'.*first.*second"):
        read(path, sheet="third")


def test_a_bad_cell_is_located_by_the_row_on_screen(read, workbook):
    with pytest.raises(ValueError, match=r"row 7 of .*book.*, column 'x': 'n.a'"):
        read(workbook(data=[*ROWS, [], ["n.a"]]))


def test_a_stated_decimal_comma_applies_to_text_cells_only(read, workbook):
    path = workbook(data=[["x"], [1.234], ["2,5"], ["1.234"]])
    with pytest.raises(ValueError, match="decimal"):
        read(path)
    assert read(path, decimal=",") == {"x": [1.234, 2.5, 1234]}


def test_a_totals_row_is_refused(read, workbook):
    path = workbook(data=[["shop", "x"], ["a", 1], ["b", 5], ["Total", 6]])
    with pytest.raises(ValueError, match=r"row 5 .* totals"):
        read(path, ["x"])
    assert read(path, ["x"], skip_footer=1) == {"x": [1, 5]}


def test_empty_and_truncated_workbooks_are_refused(read, save, workbook):
    with pytest.raises(ValueError, match="is empty"):
        read(workbook(data=[]))
    with pytest.raises(ValueError, match="cut short or damaged"):
        read(save(workbook(data=ROWS).read_bytes()[:-300]))


def test_thousands_points_beside_decimal_commas_are_not_taken_for_fractions(read, tmp_path):
    path = tmp_path / "pasted.xlsx"
    pd.DataFrame({"size": ["1.657", "980"], "rate": ["0,5", "2,25"]}).to_excel(path, index=False)
    with pytest.raises(ValueError, match=r"row 2 .*'1.657'.*decimal or thousands"):
        read(path)
    assert read(path, decimal=",") == {"size": [1657, 980], "rate": [0.5, 2.25]}


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize(
    ("style", "cells", "expected"),
    [
        ("[h]:mm", [70, 0.5, "NA"], [70, 0.5, None]),
        ("[h]:mm", [None] * 250 + [0.25], [None] * 250 + [0.25]),
        ("h:mm", [1.25, 0.5], [1.25, 0.5]),
        ("yyyy-mm-dd", [7735, 45292], [datetime(1921, 3, 5), datetime(2024, 1, 1)]),
        ("yyyy-mm-dd", [0, 45292], [datetime(1899, 12, 31), datetime(2024, 1, 1)]),
    ],
)
@pytest.mark.parametrize("corner", [None, "Title"])
def test_cells_formatted_as_times_are_durations(
    read, tmp_path, caplog, corner, style, cells, expected, decimal
):
    book = openpyxl.Workbook()
    for row in [[corner], [], [None, "y", "t"], *([None, 1, cell] for cell in cells)]:
        book.active.append(row)
    for cell in book.active["C"]:
        cell.number_format = style
    expected = [timedelta(cell) if isinstance(cell, int | float) else cell for cell in expected]
    book.save(tmp_path / "book.xlsx")
    assert read(tmp_path / "book.xlsx", ["t"], decimal=decimal) == {"t": expected}
    assert not caplog.records
