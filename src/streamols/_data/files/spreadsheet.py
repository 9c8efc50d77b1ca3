"""Workbooks from Excel and LibreOffice. A sheet is read whole, and its cells interpreted as text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from streamols._data.files import layout
from streamols._data.files.options import ReadOptions
from streamols._data.files.part import FileBatch, Part, Request, rows_per_batch
from streamols._data.files.paths import printable
from streamols._data.files.spellings import decimal_marks
from streamols._extras import require

MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Spreadsheet(Part):
    def __init__(self, path: Path, title: str, options: ReadOptions) -> None:
        super().__init__(path, title, options)
        fastexcel = require("fastexcel", "files")
        with self.reading(fastexcel.FastExcelError, pl.exceptions.PanicException):
            book = fastexcel.read_excel(path.read_bytes())
            sheet, grid = self._choose_sheet(book)
            grid = self._restore_numbers(book, sheet, grid)
        if len(book.sheet_names) > 1:
            self.title = f"sheet '{printable(sheet)}' of {title}"
        n_skipped = options.skip_rows or 0
        self.names, first = layout.find_header(_rows(grid.slice(n_skipped, layout.HEAD_ROWS)), self)
        if len(self.names) != grid.width:
            raise ValueError(
                f"{self.title} has {grid.width} columns: give as many in the read option column_names"
            )
        is_filled = pl.any_horizontal(pl.exclude("row").str.strip_chars() != "")
        body = grid.with_row_index("row", offset=1).slice(n_skipped + first).filter(is_filled)
        body = body.head(max(0, body.height - (options.skip_footer or 0)))
        self._row_numbers, self._cells = body["row"], body.drop("row")
        # Numbers pasted as text with decimal commas make 1.234 doubtful in every column.
        columns = self._cells.head(layout.HEAD_ROWS).fill_null("")
        self.doubts_points = any(decimal_marks(column) == {","} for column in columns)
        layout.refuse_totals(_rows(self._cells.tail(2000)), self.locator("row", body["row"].tail(2000)), self)

    def batches(self, request: Request) -> Iterator[FileBatch]:
        frame = pl.DataFrame([self._cells[:, self.names.index(name)].alias(name) for name in request.columns])
        step = rows_per_batch(frame.width)
        for start in range(0, frame.height, step):
            locate = self.locator("row", self._row_numbers[start:])
            yield FileBatch(frame.slice(start, step), locate, min(1.0, (start + step) / frame.height))

    def _choose_sheet(self, book: Any) -> tuple[str, pl.DataFrame]:
        """The stated sheet, or else the first visible one that holds a table of numbers."""
        names, stated = book.sheet_names, self.options.sheet
        if stated is not None:
            known = {str(at): name for at, name in enumerate(names, 1)} | {
                name.casefold(): name for name in names
            }
            if (name := known.get(str(stated).casefold())) is None:
                raise ValueError(
                    f"{self.title} has no sheet {stated!r}: set the read option sheet to one of {names}"
                )
            return name, _load(book, name, "string").to_polars()
        for name in names:
            sheet = _load(book, name, "string")
            grid = sheet.to_polars()
            rows = _rows(grid.head(layout.HEAD_ROWS))
            n_data_rows = sum(layout.extent(row) > 1 and any(map(layout.is_value, row)) for row in rows)
            if len(names) == 1 or (sheet.visible == "visible" and n_data_rows > 1):
                return name, grid
        return names[0], _load(book, names[0], "string").to_polars()

    def _restore_numbers(self, book: Any, sheet: str, grid: pl.DataFrame) -> pl.DataFrame:
        """Spell numeric cells in full, which fastexcel rounds to nine decimals, and with the stated mark."""
        numbers = _load(book, sheet, "float").to_polars()
        is_comma = self.options.decimal_mark == ","
        # Asked for booleans, fastexcel gives null for text: that tells the number 1.234 from the text.
        truths = _load(book, sheet, "boolean").to_polars() if is_comma else None
        timed = {text.name for place, text in enumerate(grid) if _holds_durations(book, sheet, place, text)}
        spans = _load(book, sheet, "duration").to_polars() if timed else pl.DataFrame()
        columns = []
        for text, number in zip(grid, numbers, strict=True):
            if text.name in timed:
                days = (spans[text.name].dt.total_milliseconds() / 86_400_000).cast(pl.String)
                columns.append(
                    (days.str.replace(".", ",", literal=True) if is_comma else days).fill_null(text)
                )
                continue
            rounded = text.cast(pl.Float64, strict=False)
            cells = pl.when(rounded != number).then(number.cast(pl.String)).otherwise(text)
            if truths is not None:
                is_number = truths[text.name].is_not_null() & rounded.is_not_null()
                cells = pl.when(is_number).then(cells.str.replace(".", ",", literal=True)).otherwise(cells)
            columns.append(cells.alias(text.name))
        return pl.select(columns)


def _load(book: Any, sheet: str, dtype: str) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _holds_durations(book: Any, sheet: str, place: int, text: pl.Series) -> bool:
    """As text, fastexcel spells durations and times as dates that count from 1899-12-31."""
    rows = text.str.contains(r"^\d{4}-\d\d-\d\d \d").arg_true()
    if rows.is_empty() or text[rows[0]] > "1930":
        return False
    first = book.load_sheet(
        sheet, header_row=None, skip_rows=rows[0], n_rows=1, use_columns=lambda column: column.index == place
    )
    # A time has the type of a date, but Excel's calendar is right only from March 1900.
    return bool(first.selected_columns[0].dtype == "duration" or (text[rows] < "1900-03").all())


def _rows(grid: pl.DataFrame) -> list[tuple[str, ...]]:
    return grid.fill_null("").rows()
