from datetime import datetime, timedelta
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from streamols._data.files.source import Files
from streamols._data.reading import Reading
from streamols._data.request import Request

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


@pytest.mark.parametrize("is_1904", [False, True])
@pytest.mark.parametrize("style", ["h:mm", "hh:mm:ss", "h:mm AM/PM", "mm:ss", '[$-F400]h" days "mm', "[mm]"])
def test_times_are_durations_of_any_length_in_either_calendar(read, tmp_path, style, is_1904):
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904 if is_1904 else book.epoch
    for row in [
        ["t", "day", "x"],
        *([days, datetime(1904, 1, 5), 0.5] for days in (0.25, 70.5, 20000, -0.25)),
    ]:
        book.active.append(row)
    for cell in book.active["A"]:
        cell.number_format = style
    book.save(tmp_path / "book.xlsx")
    durations = [timedelta(days) for days in (0.25, 70.5, 20000, -0.25)]
    assert read(tmp_path / "book.xlsx") == {"t": durations, "day": [datetime(1904, 1, 5)] * 4, "x": [0.5] * 4}


def test_times_in_xls_are_durations_or_refused(read, caplog):
    """Both files hold the same numbers: `elapsed` as [h]:mm, `day` as a date, and the others as h:mm."""
    windows, mac = (Path(__file__).with_name(f"times-{year}.xls") for year in (1900, 1904))
    elapsed = {"elapsed": [timedelta(70), timedelta(80.5), timedelta(20000)]}
    assert read(windows, ["elapsed"]) == read(mac, ["elapsed"]) == elapsed
    assert read(windows, ["short"]) == {"short": [timedelta(0.25), timedelta(0.5), timedelta(1.5)]}
    assert read(windows, ["day"])["day"][:2] == [datetime(1921, 3, 5), datetime(2024, 1, 1)]
    for path, name in [(windows, "long"), (windows, "mixed"), (mac, "short")]:
        with pytest.raises(ValueError, match=f"column '{name}' .* times or dates .* xlsx"):
            read(path, [name])
    assert not caplog.records


def test_times_in_ods_are_durations(read, tmp_path):
    book, table = OpenDocumentSpreadsheet(), Table(name="data")
    table.addElement(header := TableRow())
    header.addElement(TableCell(valuetype="string", stringvalue="t"))
    for span in ("PT12H30M00S", "PT36H00M01.5S", "-PT06H00M00S"):
        table.addElement(row := TableRow())
        row.addElement(TableCell(valuetype="time", timevalue=span))
    book.spreadsheet.addElement(table)
    book.save(tmp_path / "book.ods")
    assert read(tmp_path / "book.ods") == {"t": [timedelta(0, 45000), timedelta(1.5, 1.5), timedelta(-0.25)]}


def test_a_choice_among_sheets_of_numbers_is_the_users(read, workbook):
    with pytest.raises(ValueError, match="sheet to one of 'old', 'new'"):
        read(workbook(old=ROWS, new=ROWS))


def test_a_total_is_found_between_the_rows_of_a_long_sheet(read, tmp_path):
    rows = [["a", i] for i in range(8)] + [["Total", 28]] + [["b", 1]] * 2500
    pd.DataFrame(rows, columns=["shop", "x"]).to_excel(tmp_path / "book.xlsx", index=False)
    with pytest.raises(ValueError, match=r"row 10 .* totals"):
        read(tmp_path / "book.xlsx", ["x"])


def test_an_earlier_decimal_comma_applies_to_text_cells_only(workbook):
    earlier = Reading(spellings=frozenset([("x", ",")]))
    (rows,) = Files(workbook(data=[["x"], [1.234], ["1.234"]]), earlier=earlier).batches(Request(["x"]))
    assert rows.columns["x"].to_list() == [1.234, 1234]
