"""CSV and its relatives, read in blocks of whole lines.

polars parses a block in which every line is one full row. It would pad a short row and, when it reads only
some columns, overlook a long one, so any other block goes to the `csv` module, which also knows line numbers.
"""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from streamols._data.files import layout
from streamols._data.files.cells import exceeds_float
from streamols._data.files.options import ReadOptions
from streamols._data.files.part import FileBatch, Part, Request, map_ahead
from streamols._data.files.spellings import MISSING, decimal_marks

BLOCK_ROWS = 100_000
BLOCK_BYTES = 12 << 20
_ONE_COLUMN = re.compile(r"[^,;|\t\n]+(\n+-?[\d.]+(,\d+)?)+\s*")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


class _Block(NamedTuple):
    data: bytes
    progress: float
    is_last: bool


class Delimited(Part):
    def __init__(self, path: Path, title: str, options: ReadOptions, magic: bytes) -> None:
        super().__init__(path, title, options)
        self._decompress = next((use for mark, use in _DECOMPRESSORS.items() if re.match(mark, magic)), None)
        with self._open() as (stream, _):
            start = stream.read(1 << 16)
        self._encoding = options.encoding or json.detect_encoding(start)
        is_utf8 = options.encoding is None and self._encoding.startswith("utf-8")
        self._is_plain = is_utf8 and not re.search(rb"\r[^\r\n]", start)
        self._n_skipped = options.skip_rows or 0
        lines = self._head_lines()
        if any("\0\0" in line for line in lines[:3]) or start.startswith(b"\x28\xb5\x2f\xfd"):
            raise ValueError(f"{title} is not in a format that can be read: save it as CSV or Parquet")
        self._separator = options.separator or _likeliest_separator(lines, options)
        numbered = _lenient_rows(lines, self._separator)
        rows = [row for row, _ in numbered]
        self.names, first = layout.find_header(rows, self)
        if options.encoding is None and (garbled := [name for name in self.names if "\ufffd" in name]):
            raise ValueError(
                f"the name {garbled[0][:40]!r} in {title} is not UTF-8 text; "
                "set the read option encoding, for example to cp1252"
            )
        n_above = numbered[first - 1][1] if first else 0
        self._n_skipped += n_above
        body = [row for row in rows[first:] if layout.extent(row)]
        if first and _has_unnamed_labels(self.names, body, lines[n_above - 1 :]):
            self.names = ["", *self.names]
        self._study(body)
        self._block_bytes = min(BLOCK_BYTES, BLOCK_ROWS * sum(map(len, lines)) // len(lines))

    def _study(self, rows: Sequence[layout.Row]) -> None:
        """Learn from the first rows of data how wide they are and how they write numbers."""
        self._width = len(self.names)
        usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else self._width
        # A separator may end each row but not the header, or the reverse.
        if usual >= layout.extent(self.names) and all(layout.extent(row) <= self._width for row in rows):
            self._width = usual
        full_rows = [row for row in rows if len(row) == self._width]
        columns = list(zip(*full_rows, strict=True))
        votes = {marks.pop() for marks in map(decimal_marks, columns) if len(marks) == 1}
        self.decimal = self.options.decimal_mark or (votes.pop() if len(votes) == 1 else None)
        self.continental = self.doubts_points = self._separator == ";"
        self._whole = {
            index
            for index in range(self._width)
            if not any(re.search(r"[.,]0*[1-9]", row[index]) for row in full_rows)
        }
        # polars takes one spelling of missing for each column.
        self._gaps = {
            index: min((MISSING - {"", *self.options.text_values}).intersection(cells), default="NA")
            for index, cells in enumerate(columns)
        }

    def samples(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        rows = [row for row, _ in _lenient_rows(self._head_lines(), self._separator) if layout.extent(row)]
        rows = rows[: len(rows) - (self.options.skip_footer or 0)]
        if columns := list(zip(*(row for row in rows if len(row) == self._width), strict=True)):
            yield pl.DataFrame({name: columns[self.names.index(name)] for name in names})
        yield from super().samples(names)

    def batches(self, request: Request) -> Iterator[FileBatch]:
        line = self._n_skipped + 1
        n_threads = 0 if self.is_small else 2
        parsed = map_ahead(lambda b: (b, self._parse_regular(b.data, request)), self._blocks(), n_threads)
        for block, frame in parsed:
            lines: Sequence[int]
            if frame is None:
                frame, lines, n_lines = self._parse_irregular(block, request, line)
            else:
                lines, n_lines = range(line, line + frame.height), frame.height
            if block.is_last:
                tail = _split_lines(block.data[-(1 << 16) :])[len(block.data) > 1 << 16 :]
                rows = _lenient_rows(tail, self._separator)
                ends = self.locator("line", [end for _, end in rows], line + n_lines - len(tail) - 1)
                layout.refuse_totals([row for row, _ in rows], ends, self)
            yield FileBatch(frame, self.locator("line", lines), block.progress, block.data)
            line += n_lines

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The decompressed bytes, and the file under them."""
        with self.reading(EOFError, zlib.error, lzma.LZMAError), self.path.open("rb") as file:
            try:
                yield self._decompress(file) if self._decompress else file, file
            except UnicodeError:
                problem = f"{self.title} is not {self._encoding} text: correct the read option encoding"
                raise ValueError(problem) from None

    @contextmanager
    def _below_skipped(self) -> Iterator[tuple[IO[Any], IO[bytes]]]:
        """A stream of lines: bytes where polars can take them as they are, else text."""
        with self._open() as (binary, file):
            stream: IO[Any] = binary
            if not self._is_plain:
                stream = io.TextIOWrapper(
                    binary, self._encoding, "strict" if self.options.encoding else "replace"
                )
            with stream:
                for _ in islice(stream, self._n_skipped):
                    pass
                yield stream, file

    def _head_lines(self) -> list[str]:
        with self._below_skipped() as (stream, _):
            head = b"".join(map(_utf8, islice(stream, layout.HEAD_ROWS)))
        return _split_lines(head)

    def _blocks(self) -> Iterator[_Block]:
        size = self.path.stat().st_size
        with self._below_skipped() as (stream, file):
            data = self._read_block(stream)
            while data:
                progress = file.tell() / size
                following = self._read_block(stream)
                # A short remainder joins the block before it, so that the last block holds any footer whole.
                if len(following) < self._block_bytes:
                    yield _Block(self._without_footer(data + following), 1.0, True)
                    return
                yield _Block(data, progress, False)
                data = following

    def _read_block(self, stream: IO[Any]) -> bytes:
        pieces = [self._read_lines(stream)]
        # Read on to the end of a quoted field, but not for ever: the quote may be an inch mark.
        n_quotes = _count(pieces[0], '"')
        while n_quotes % 2 and len(pieces) < 10_000 and (line := _utf8(stream.readline())):
            pieces.append(line)
            n_quotes += line.count(b'"')
        return b"".join(pieces)

    def _read_lines(self, stream: IO[Any]) -> bytes:
        if self._decompress or not self._is_plain:
            return _utf8(stream.read(self._block_bytes) + stream.readline())
        # Finding the end of the line first saves a copy of the block.
        start = stream.tell()
        stream.seek(self._block_bytes, io.SEEK_CUR)
        stream.readline()
        size = stream.tell() - start
        stream.seek(start)
        return _utf8(stream.read(size))

    def _without_footer(self, data: bytes) -> bytes:
        blank = b" \t\r\n\x1a" + self._separator.encode()
        for _ in range(self.options.skip_footer or 0):
            data = data.rstrip(blank).rpartition(b"\n")[0]
        end = len(data.rstrip(blank))
        return data[:end] + re.split(rb"[\r\n\x1a]", data[end:], maxsplit=1)[0] + b"\n" if end else b""

    def _parse_regular(self, data: bytes, request: Request) -> pl.DataFrame | None:
        """The block's columns, or None unless each of its lines is one full row."""
        separator = self._separator.encode()
        has_quotes = b'"' in data
        if separator == b" " or (has_quotes and (data.startswith(b' "') or separator + b' "' in data)):
            return None
        # polars would take 1.234 for a fraction whatever the file's decimal mark.
        is_point = self.decimal == "." or (self.decimal is None and not self.continental)
        is_safe = is_point or b"." not in data
        numbers = {self.names.index(name) for name in request.numbers if is_safe}
        used = {self.names.index(name): name for name in request.columns}
        frame = self._read_csv(data, used, numbers) if numbers else None
        if frame is None or any(exceeds_float(frame[str(index)]) for index in numbers & self._whole):
            frame = self._read_csv(data, used, set())
        if frame is None or (has_quotes and frame.height != _count(data, "\n")):
            return None
        if not self._has_full_rows(data, frame):
            return None
        frame = pl.DataFrame([frame[str(index)].alias(name) for index, name in used.items()])
        return frame.rechunk()  # each of polars's small buffers would be a chunk of its own

    def _read_csv(self, data: bytes, used: dict[int, str], numbers: set[int]) -> pl.DataFrame | None:
        with suppress(pl.exceptions.PolarsError, OSError):
            return pl.read_csv(
                data,
                has_header=False,
                separator=self._separator,
                schema={str(at): pl.Float64 if at in numbers else pl.String for at in range(self._width)},
                columns=sorted({*used, self._width - 1}),
                null_values={str(at): self._gaps.get(at, "NA") for at in numbers} or None,
                decimal_comma=self.decimal == ",",
                encoding="utf8-lossy",
            )
        return None

    def _has_full_rows(self, data: bytes, frame: pl.DataFrame) -> bool:
        n_separators = self._width - 1
        # A row with its last cell is not short, and polars refuses a long one if it reads every column.
        if not frame[str(n_separators)].has_nulls() and (
            frame.width == self._width or _count(data, self._separator) == frame.height * n_separators
        ):
            return True
        full_row = self._separator.encode() * n_separators
        if frame.select(pl.all_horizontal(pl.all().is_null()).any()).item() and (
            data.startswith(full_row) or b"\n" + full_row in data
        ):
            return False  # An empty row, which is no observation.
        skeleton = data.translate(None, bytes(set(range(256)) - {ord(self._separator), *b'"\n'}))
        return re.sub(rb'"[^"]*"', b"", skeleton.replace(b'""', b"")) == (full_row + b"\n") * frame.height

    def _parse_irregular(
        self, block: _Block, request: Request, line: int
    ) -> tuple[pl.DataFrame, list[int], int]:
        """The block's columns as text, the line on which each row starts, and the number of lines."""
        columns: dict[int, list[str]] = {self.names.index(name): [] for name in request.columns}
        lines, start = [], line
        text = _split_lines(block.data)
        reader = _reader(text, self._separator, strict=True)
        try:
            for row in reader:
                # In a file of one column, "" is how a missing value is told from an empty line.
                if any(map(str.strip, row)) or (self._width == 1 and text[start - line] == '""\n'):
                    if len(row) != self._width:
                        raise ValueError(
                            f"line {start} of {self.title} has {len(row)} field{'s' * (len(row) > 1)} where "
                            f"{self._width} are expected, starting {row[0][:40]!r}: it is cut short, has a "
                            "stray separator, or is a note; correct it, or set the read option "
                            + ("skip_footer or separator" if block.is_last else "separator")
                        )
                    lines.append(start)
                    for index, cells in columns.items():
                        cells.append(row[index])
                start = line + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"line {start} of {self.title} has a broken quoted field ({error}): correct it"
            ) from None
        frame = pl.DataFrame([pl.Series(self.names[at], cells, pl.String) for at, cells in columns.items()])
        return frame, lines, reader.line_num


def _likeliest_separator(lines: Sequence[str], options: ReadOptions) -> str:
    """The separator that cuts the most lines, and a line of names among them, into equally many fields."""
    if lines and (stated := re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0])):
        return stated[1]
    if lines and re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0]):
        return " "  # The header of R's write.table, whose text may well hold commas.
    if (
        options.decimal_mark == ","
        and not options.column_names
        and _ONE_COLUMN.fullmatch("".join(lines[:60]))
    ):
        return ";"  # One column, in which a comma is part of a number.
    scores: dict[str, int] = {}
    for separator in "\t;|, ":
        rows = [row for row, _ in _lenient_rows(lines[:60], separator) if layout.extent(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        # Spaces also stand inside text and dates, so they separate only where they set numbers apart.
        if separator != " " or (not any(scores.values()) and rows and any(map(_is_plain_number, rows[-1]))):
            scores[separator] = count if 3 * count > len(rows) or width > 2 else 0
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _has_unnamed_labels(names: Sequence[str], rows: Sequence[layout.Row], lines: Sequence[str]) -> bool:
    """R's write.table starts each row with a quoted label, for which the header has no field."""
    return (
        {len(row) for row in rows} == {len(names) + 1}
        and len({row[0] for row in rows}) == len(rows)
        and any(row[-1].strip() for row in rows)
        and all(line.startswith('"') for line in lines[:2])
        and names[0] != ""
    )


def _is_plain_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", cell) is not None


def _reader(lines: Sequence[str], separator: str, *, strict: bool) -> Any:
    trimmed = (line.strip(" \r\n") + "\n" for line in lines) if separator == " " else lines
    return csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)


def _lenient_rows(lines: Sequence[str], separator: str) -> list[tuple[list[str], int]]:
    """The rows as far as they can be read, each with the number of its last line."""
    reader, rows = _reader(lines, separator, strict=False), []
    with suppress(csv.Error):
        for row in reader:
            rows.append((row, reader.line_num))
    return rows


def _split_lines(data: bytes) -> list[str]:
    text = data.decode(errors="replace").removeprefix("\ufeff")
    return io.StringIO(text.replace("\r\r\n", "\n"), newline=None).readlines()


def _utf8(piece: bytes | str) -> bytes:
    return piece if isinstance(piece, bytes) else piece.encode()


def _count(data: bytes, char: str) -> int:
    """Several times faster than `bytes.count`, and it lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(char))) if ord(char) in data else 0
