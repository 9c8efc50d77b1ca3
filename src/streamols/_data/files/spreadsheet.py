"""Workbooks from Excel and LibreOffice. A sheet is read whole, and its cells interpreted as text."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Mapping, Set
from io import BytesIO
from typing import TYPE_CHECKING, Literal
from zipfile import BadZipFile, ZipFile

import polars as pl

from streamols._data.errors import listing, printable
from streamols._data.files import layout, totals
from streamols._data.files.cells import blank
from streamols._data.files.part import Part, StoredRows, rows_per_batch
from streamols._extras import require

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

fastexcel = require("fastexcel", "files")

_DECIMAL_COMMA = r"^\s*-?[\d.]*\d,(\d\d?|\d{4,})\s*$"
_TIME_STYLE = re.compile(rb'(<(?:\w+:)?xf [^>]*numFmtId=")(?:18|19|20|21|45|46|47)"')
_FORMAT = re.compile(rb'formatCode="([^"]*)"')
_ODS_TIME = re.compile(rb'office:time-value="(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?"')


class Spreadsheet(Part):
    READS_OBJECTS = True

    def _open(self) -> None:
        options = self.options
        with self.reading(fastexcel.FastExcelError, pl.exceptions.PanicException, BadZipFile, zlib.error):
            book = fastexcel.read_excel(data := self.path.read_bytes())
            sheet, grid = self._choose_sheet(book)
            grid, numbers = self._restore_numbers(book, sheet, grid)
            self._unclear: set[int] = set()
            """The positions of the columns that could hold either dates or times."""
            if data.startswith(b"PK") and b"xl/workbook.bin" not in data:
                grid = _restore_times(sheet, grid, data)
            else:
                grid = self._restore_binary_times(book, sheet, grid)
        if len(book.sheet_names) > 1:
            self.title = f"sheet '{printable(sheet)}' of {self.title}"
        n_skipped = options.skip_rows or 0
        self.names, first = layout.find_header(_rows(grid.slice(n_skipped, layout.HEAD_ROWS)), self)
        if len(self.names) != grid.width:
            raise ValueError(
                f"{self.title} has {grid.width} columns: give as many in the read option column_names"
            )
        rows = grid.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().arg_true()
        rows = rows.filter(rows >= n_skipped + first)
        rows = rows.head(max(0, len(rows) - (options.skip_footer or 0)))
        self._lines, self._cells, self._numbers = (rows + 1).to_list(), grid[rows], numbers[rows]
        totals.refuse_at_ends(_rows(self._cells.tail(2000)), self._lines[-2000:], self, len(rows) <= 2000)
        totals.refuse_within(self._cells, self._lines, self)

    def _batches(self, places: Mapping[int, str], numbers: Set[str]) -> Iterator[StoredRows]:
        if unclear := [name for at, name in places.items() if at in self._unclear]:
            raise ValueError(
                f"column {unclear[0]!r} of {self.title} could hold times or dates before 1905: "
                "save the workbook as xlsx"
            )
        frame = pl.DataFrame({name: self._cells.to_series(at) for at, name in places.items()})
        step = rows_per_batch(frame.width)
        for start in range(0, frame.height, step):
            lines, progress = self._lines[start : start + step], min(1.0, (start + step) / frame.height)
            typed = {name: self._numbers.to_series(at).slice(start, step) for at, name in places.items()}
            yield StoredRows(self, frame.slice(start, step), lines, progress, not start, numbers=typed)

    def _choose_sheet(self, book: ExcelReader) -> tuple[str, pl.DataFrame]:
        """The stated sheet, or else the one that is visible and holds a table of numbers."""
        names, stated = book.sheet_names, self.options.sheet
        if stated is not None:
            known = {str(at): name for at, name in enumerate(names, 1)} | {n.casefold(): n for n in names}
            if str(stated).casefold() not in known:
                raise ValueError(
                    f"{self.title} has no sheet {stated!r}: set the read option sheet to one of {names}"
                )
            names = [known[str(stated).casefold()]]
        tables = {}
        for name in names if len(names) > 1 else ():
            if (sheet := _load(book, name, "string")).visible == "visible":
                rows = _rows((grid := sheet.to_polars()).head(layout.HEAD_ROWS))
                if sum(layout.extent(row) > 1 and any(map(layout.is_value, row)) for row in rows) > 1:
                    tables[name] = grid
        if len(tables) > 1:
            raise ValueError(
                f"{self.title} has several tables: set the read option sheet to one of {listing(tables)}"
            )
        return tables.popitem() if tables else (names[0], _load(book, names[0], "string").to_polars())

    def _restore_numbers(self, book: ExcelReader, sheet: str, grid: pl.DataFrame) -> tuple[pl.DataFrame, ...]:
        """The grid with its numbers in full, which fastexcel rounds to nine decimals; and its fractions."""
        # Numbers pasted as text with decimal commas make the text 1.234 doubtful in every column.
        self.doubts_points = any(text.str.contains(_DECIMAL_COMMA).any() for text in grid)
        # Asked for booleans, fastexcel gives null for text: that tells the number 1.234 from the text.
        has_commas = self.doubts_points or self.expects_commas
        truths = _load(book, sheet, "boolean").to_polars() if has_commas else grid
        columns, fractions = [], []
        for text, number, truth in zip(grid, _load(book, sheet, "float").to_polars(), truths, strict=True):
            rounded = text.cast(pl.Float64, strict=False)
            columns.append(number.cast(pl.String).zip_with((rounded != number).fill_null(False), text))
            is_fraction = (number % 1).is_between(0, 1, "none")
            fractions.append(blank(number, rounded.is_null() | truth.is_null() | ~is_fraction))
        return pl.DataFrame(columns), pl.DataFrame(fractions)

    def _restore_binary_times(self, book: ExcelReader, sheet: str, grid: pl.DataFrame) -> pl.DataFrame:
        """In xls and xlsb, fastexcel tells [h]:mm from a date, but h:mm shows only by its early date."""
        for at, text in enumerate(grid.get_columns()):
            if (rows := text.str.contains(r"^\d{4}-\d\d-\d\d \d").arg_true()).is_empty():
                continue
            row = rows[text[rows].arg_sort()[len(rows) // 2]]  # the median, since a title may be a date
            # Excel's calendar is right only from March 1900, and the Mac's starts in 1904.
            if text[row] < "1900-03" or _is_elapsed_time(book, sheet, row, at):
                ms = _load(book, sheet, "duration").to_polars().to_series(at).dt.total_milliseconds()
                grid = grid.with_columns(_spelled(ms).fill_null(text).alias(text.name))
            elif text[row] < "1905":
                self._unclear.add(at)
        return grid


def _load(
    book: ExcelReader, sheet: str, dtype: Literal["string", "float", "boolean", "duration"]
) -> ExcelSheet:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _is_elapsed_time(book: ExcelReader, sheet: str, row: int, at: int) -> bool:
    cell = book.load_sheet(
        sheet, header_row=None, skip_rows=row, n_rows=1, use_columns=lambda column: column.index == at
    )
    return cell.selected_columns[0].dtype == "duration"


def _restore_times(sheet: str, grid: pl.DataFrame, data: bytes) -> pl.DataFrame:
    """Spell times as durations. fastexcel gives them as dates, or in ods not at all, and hides formats."""
    if not (plain := _without_time_formats(ZipFile(BytesIO(data)))):
        return grid
    book, columns = fastexcel.read_excel(plain), []
    shown, spans = _load(book, sheet, "string").to_polars(), _load(book, sheet, "float").to_polars()
    for old, new, days in zip(grid, shown, spans, strict=True):
        is_time = old.is_null() | (old.str.contains(":") & (old != new))
        ms = blank(days * 86_400_000, ~is_time.fill_null(False)).round().cast(pl.Int64, strict=False)
        columns.append(_spelled(ms).fill_null(old).alias(old.name))
    return pl.DataFrame(columns)


def _spelled(ms: pl.Series) -> pl.Series:
    clock = (ms % 86_400_000 * 10**6).cast(pl.Time).dt.to_string("%T%.f")
    return (ms // 86_400_000).cast(pl.String) + " days " + clock


def _without_time_formats(book: ZipFile) -> bytes | None:
    """A copy of an xlsx or ods in which times are plain numbers of days, or None if it has no times."""

    def plain(found: re.Match[bytes]) -> bytes:
        code = re.sub(rb"&quot;.*?&quot;|[\\_*].|\[(?![hms]+])[^]]*]", b"", found[1].lower())
        return b'formatCode="0"' if re.fullmatch(rb"[^dy]*([hs]|\[m)[^dy]*", code) else found[0]

    def days(found: re.Match[bytes]) -> bytes:
        sign, d, h, m, s = found.groups(b"0")
        return b'office:value="%b%r"' % (sign, int(d) + int(h) / 24 + int(m) / 1440 + float(s) / 86400)

    old = {name: book.read(name) for name in ("xl/styles.xml", "content.xml") if name in book.namelist()}
    new: dict[str, bytes] = {
        n: _ODS_TIME.sub(days, _TIME_STYLE.sub(rb'\g<1>0"', _FORMAT.sub(plain, xml)))
        for n, xml in old.items()
    }
    if new == old:
        return None
    with ZipFile(copy := BytesIO(), "w") as archive:
        for name in book.namelist():
            archive.writestr(name, new.get(name) or book.read(name))
    return copy.getvalue()


def _rows(grid: pl.DataFrame) -> list[tuple[str, ...]]:
    return grid.fill_null("").rows()
