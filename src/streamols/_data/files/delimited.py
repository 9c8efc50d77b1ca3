"""CSV and its relatives, read in blocks of whole lines.

polars parses a block in which every line is one full row. It would pad a short row and, when it reads only
some columns, overlook a long one, so any other block goes to the `csv` module, which also knows line numbers.
"""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from streamols._data.files import layout, totals
from streamols._data.files.cells import exceeds_float
from streamols._data.files.part import NOTE_FIX, Part, StoredRows, map_ahead
from streamols._data.files.spellings import MISSING
from streamols._extras import require

BLOCK_ROWS = 100_000
BLOCK_BYTES = 12 << 20
_ONE_COLUMN = re.compile(r"[^,;|\t\n]+(\n+-?[\d.]+(,\d+)?)+\s*")
_QUOTED = re.compile(r'(?<![^\t;|, \n])"(?:[^"]++|"")*+(?:"(?![^\t;|, \n])|\Z)')
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_NARROW = (None, "utf-8", "utf-8-sig", "cp1252")  # these keep ASCII, so lines can be found before decoding
_ENCODINGS = [*_NARROW[1:], *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be"))]
_MISREAD = "\ufffd|[ÂÃ][^\\x00-\\x7f]|â[€‚ˆ„]|[^\\x00-\\x7f]{4}"  # UTF-8 or another script, taken for cp1252

# A copy of the csv module's core, so that lifting its limit on fields does not lift the whole process's.
_spec: Any = find_spec("_csv")
_csv = module_from_spec(_spec)
_spec.loader.exec_module(_csv)
_csv.field_size_limit(2**31 - 1)


class _Block(NamedTuple):
    data: bytes
    progress: float
    is_last: bool


class Delimited(Part):
    ROW = "line"

    def _open(self) -> None:
        options, title = self.options, self.title
        with self._streams() as (stream, _):
            start = stream.read(1 << 16)
            while not start[-1:].isascii() and (more := stream.read(4)):  # to the end of a character
                start += more
        self._encoding = options.encoding or _encoding_of(start)
        self._is_narrow = options.encoding is None and self._encoding in _NARROW
        self._is_plain = self._is_narrow and not re.search(rb"\r[^\r\n]", start)
        self._n_skipped, self._is_searched = options.skip_rows or 0, options.skip_footer == 0
        lines = self._head_lines()
        if any("\0\0" in line for line in lines[:3]) or start.startswith(b"\x28\xb5\x2f\xfd"):
            raise ValueError(f"{title} is not in a format that can be read: save it as CSV or Parquet")
        has_commas = self.expects_commas and not options.column_names
        self._separator = options.separator or _likeliest_separator(lines, has_commas)
        numbered = _lenient_rows(lines, self._separator)
        rows = list(numbered.values())
        self.names, first = layout.find_header(rows, self)
        if garbled := self.garbled(pl.Series(self.names), start):
            raise ValueError(f"the name {garbled[:40]!r} in {title} is garbled: set the read option encoding")
        n_above = [0, *numbered][first]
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
        columns = dict(enumerate(zip(*(row for row in rows if len(row) == self._width), strict=True)))
        self.separator = self._separator if self._width > 1 else None
        self.continental = self.doubts_points = self._separator == ";"
        self.learn_marks(columns)
        self._fractions = {at for at, cells in columns.items() if re.search(r"[.,]0*[1-9]", " ".join(cells))}
        # polars takes one spelling of missing for each column.
        gaps = MISSING - {"", *self.options.text_values}
        self._gaps = {at: min(gaps.intersection(cells), default="NA") for at, cells in columns.items()}

    def garbled(self, cells: pl.Series, text: bytes) -> str | None:
        is_western = self._encoding == "cp1252"
        suspects = cells.filter(cells.str.contains(_MISREAD if is_western else "\ufffd"))
        if not self._is_narrow or suspects.is_empty():
            return None
        # In UTF-8, the character that stands for bad bytes is also a good one.
        return str(suspects[0]) if is_western or text.decode(errors="replace").encode() != text else None

    def samples(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        rows = list(filter(layout.extent, _lenient_rows(self._head_lines(), self._separator).values()))
        rows = rows[: len(rows) - (self.options.skip_footer or 0)]
        columns = list(zip(*(row for row in rows if len(row) == self._width), strict=True))
        if columns and all(self.key(name) is None for name in names):
            yield pl.DataFrame({name: columns[self.names.index(name)] for name in names})
        yield from super().samples(names)

    def _batches(self, places: Mapping[int, str], numbers: Set[str]) -> Iterator[StoredRows]:
        n_rows = 0
        for rows in self._parsed(places, numbers):
            if not self._is_searched and n_rows <= totals.MAX_ROWS and totals.may_hold_totals(rows.text):
                self._refuse_inner_totals(places)
            n_rows += len(rows.lines)
            yield rows

    def _refuse_inner_totals(self, used: Iterable[int]) -> None:
        places = {*range(min(self._width, 30)), *islice(used, 10)}  # enough to tell, in bounded memory
        frames: list[pl.DataFrame] = []
        lines: list[int] = []
        for rows in self._parsed({at: str(at) for at in sorted(places)}, set()):
            frames.append(rows.frame)
            lines += rows.lines
            if len(lines) > totals.MAX_ROWS:
                break
        totals.refuse_within(pl.concat(frames).head(totals.MAX_ROWS + 1), lines, self)
        self._is_searched = True

    def _parsed(self, places: Mapping[int, str], numbers: Set[str]) -> Iterator[StoredRows]:
        line = first = self._n_skipped + 1
        n_threads = 0 if self.is_small else 2
        parse = partial(self._parse_regular, places=places, numbers=numbers)
        for block, frame in map_ahead(lambda block: (block, parse(block.data)), self._blocks(), n_threads):
            lines: Sequence[int]
            if frame is None:
                frame, lines, n_lines = self._parse_irregular(block, places, line)
            else:
                lines, n_lines = range(line, line + frame.height), frame.height
            if block.is_last:
                is_cut = len(block.data) > 1 << 16
                tail = _split_lines(block.data[-(1 << 16) :])[is_cut:]
                last = _lenient_rows(tail, self._separator)
                ends = [line + n_lines - len(tail) - 1 + end for end in last]
                totals.refuse_at_ends(list(last.values()), ends, self, line == first and not is_cut)
            yield StoredRows(self, frame, lines, block.progress, line == first, block.data)
            line += n_lines

    @contextmanager
    def _streams(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The decompressed bytes, and the file under them."""
        with self.reading(EOFError, zlib.error, lzma.LZMAError), self.path.open("rb") as file:
            unpacked = (use(file) for magic, use in _DECOMPRESSORS.items() if re.match(magic, file.peek()))
            try:
                yield next(unpacked, file), file
            except UnicodeError:
                problem = f"{self.title} is not {self._encoding} text: correct the read option encoding"
                raise ValueError(problem) from None

    @contextmanager
    def _below_skipped(self) -> Iterator[tuple[IO[Any], IO[bytes]]]:
        """A stream of lines: bytes where polars can take them as they are, else text."""
        with self._streams() as (binary, file):
            stream: IO[Any] = binary
            if not self._is_plain:
                stream = io.TextIOWrapper(binary, "latin-1" if self._is_narrow else self._encoding)
            with stream:
                for _ in islice(stream, self._n_skipped):
                    pass
                yield stream, file

    def _head_lines(self) -> list[str]:
        with self._below_skipped() as (stream, _):
            head = self._utf8(list(islice(stream, layout.HEAD_ROWS)))
        return _split_lines(head)

    def _blocks(self) -> Iterator[_Block]:
        with self._below_skipped() as (stream, file):
            data = self._read_block(stream)
            while data:
                progress = file.tell() / self.size
                following = self._read_block(stream)
                # A short remainder joins the block before it, so that the last block holds any footer whole.
                if len(following) < self._block_bytes:
                    yield _Block(self._without_footer(data + following), 1.0, True)
                    return
                yield _Block(data, progress, False)
                data = following

    def _read_block(self, stream: IO[Any]) -> bytes:
        if not isinstance(stream, io.BufferedReader):
            pieces = [self._utf8([stream.read(self._block_bytes), stream.readline()])]
        else:  # Finding the end of the line first saves a copy of the block.
            start = stream.tell()
            stream.seek(self._block_bytes, io.SEEK_CUR)
            size = self._block_bytes + len(stream.readline())
            stream.seek(start)
            pieces = [self._utf8([stream.read(size)])]
        # Read on to the end of a quoted field, but not for ever: the quote may be an inch mark.
        n_quotes, size = _count(pieces[0], '"'), 0
        while n_quotes % 2 and size < 1 << 21 and (line := self._utf8([stream.readline()])):
            pieces.append(line)
            n_quotes, size = n_quotes + line.count(b'"'), size + len(line)
        return b"".join(pieces)

    def _utf8(self, lines: Sequence[Any]) -> bytes:
        """Lines as UTF-8. ASCII leaves the encoding open, until the first line that is not."""
        if not self._is_narrow:
            return "".join(lines).encode()
        data = b"".join(lines) if self._is_plain else "".join(lines).encode("latin-1")
        if self._encoding is None and (codes := np.frombuffer(data, np.uint8)).max(initial=0) > 127:
            start = data.rfind(b"\n", 0, int((codes > 127).argmax())) + 1
            self._encoding = _encoding_of(data[start : data.find(b"\n", start + (1 << 16)) + 1 or None])
        return data.decode("cp1252", "replace").encode() if self._encoding == "cp1252" else data

    def _without_footer(self, data: bytes) -> bytes:
        blank = b" \t\r\n\x1a" + self._separator.encode()
        for _ in range(self.options.skip_footer or 0):
            data = data.rstrip(blank).rpartition(b"\n")[0]
        end = len(data.rstrip(blank))
        return data[:end] + re.split(rb"[\r\n\x1a]", data[end:], maxsplit=1)[0] + b"\n" if end else b""

    def _parse_regular(
        self, data: bytes, places: Mapping[int, str], numbers: Set[str]
    ) -> pl.DataFrame | None:
        """The block's columns, or None unless each of its lines is one full row."""
        separator = self._separator.encode()
        has_quotes = b'"' in data
        if separator == b" " or (has_quotes and (data.startswith(b' "') or separator + b' "' in data)):
            return None
        # polars takes 1.234 for a fraction whatever the mark, so until that is known it parses only integers.
        marks = {
            at: self.options.decimal_mark or self.marks.get(at) for at, n in places.items() if n in numbers
        }
        is_comma = "," in marks.values() and b"." not in data
        parsed = {"," if is_comma else ".": pl.Float64(), None: pl.Int64()}
        types = {at: parsed[mark] for at, mark in marks.items() if mark in parsed}
        frame = self._read_csv(data, places, types, is_comma) if types else None
        whole = [str(at) for at in types if marks[at] and at not in self._fractions]
        if frame is None or any(exceeds_float(frame[at]) for at in whole):
            frame = self._read_csv(data, places, {}, False)
        if frame is None or (has_quotes and frame.height != _count(data, "\n")):
            return None
        if not self._has_full_rows(data, frame):
            return None
        frame = pl.DataFrame([frame[str(index)].alias(name) for index, name in places.items()])
        return frame.rechunk()  # each of polars's small buffers would be a chunk of its own

    def _read_csv(
        self, data: bytes, places: Iterable[int], types: Mapping[int, pl.DataType], is_comma: bool
    ) -> pl.DataFrame | None:
        with suppress(pl.exceptions.PolarsError, OSError):
            return pl.read_csv(
                data,
                has_header=False,
                separator=self._separator,
                schema={str(at): types.get(at, pl.String) for at in range(self._width)},
                columns=sorted({*places, self._width - 1}),
                null_values={str(at): self._gaps.get(at, "NA") for at in types} or None,
                decimal_comma=is_comma,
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
        self, block: _Block, places: Mapping[int, str], line: int
    ) -> tuple[pl.DataFrame, list[int], int]:
        """The block's columns as text, the line on which each row starts, and the number of lines."""
        columns: dict[int, list[str]] = {at: [] for at in places}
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
                            + (f"; {NOTE_FIX}" if start <= self._n_skipped + 2 else "")
                        )
                    lines.append(start)
                    for index, cells in columns.items():
                        cells.append(row[index])
                start = line + reader.line_num
        except _csv.Error as error:
            raise ValueError(
                f"line {start} of {self.title} has a broken quoted field ({error}): correct it"
            ) from None
        frame = pl.DataFrame([pl.Series(places[at], cells, pl.String) for at, cells in columns.items()])
        return frame, lines, reader.line_num


def _encoding_of(sample: bytes) -> str | None:
    """None for ASCII, which fits them all."""
    if sample.isascii() and b"\0" not in sample:
        return None
    detect = require("chardet", "files").detect
    return detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"] or "utf-8"


def _likeliest_separator(lines: Sequence[str], expects_commas: bool) -> str:
    """The separator that cuts the most lines, and a line of names among them, into equally many fields."""
    if lines and (stated := re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0])):
        return stated[1]
    if lines and re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0]):
        return " "  # The header of R's write.table, whose text may well hold commas.
    if expects_commas and _ONE_COLUMN.fullmatch("".join(lines[:60])):
        return ";"  # One column, in which a comma is part of a number.
    # A quoted field may hold any separator, and whole lines that one would cut evenly.
    lines = list(filter(str.strip, _QUOTED.sub("text", "".join(lines)).split("\n")[:60]))
    fitting = {separator: _evenly_cut(lines, separator) for separator in "\t;|,"}

    def score(separator: str) -> tuple[int, bool]:
        cut = fitting[separator]
        return len(cut), bool(cut) and not any(map(_is_plain_number, re.split("[\t;|,]", cut[0])))

    best = max(fitting, key=score)
    n_cut, spaced = len(fitting[best]), _evenly_cut(lines, " ")
    # Spaces also stand inside text and dates, so they separate only where they set numbers apart.
    has_head = any(line == lines[0] or not any(map(_is_plain_number, line.split())) for line in spaced)
    if has_head and any(map(_is_plain_number, lines[-1].split())):
        aligned = [line for line in lines if "\t" in line or "  " in line]
        fits_better = n_cut < len(aligned) or all(re.search(r"\S  +\S", line) for line in aligned)
        if not n_cut or (n_cut == len(fitting["\t"]) and len(spaced) >= len(aligned) and fits_better):
            return " "
    return best if n_cut else ","


def _evenly_cut(lines: Sequence[str], separator: str) -> list[str]:
    """The lines of the commonest number of fields, unless they are too few to tell."""
    rows = [
        (line, re.split("[ \t]+", line.strip()) if separator == " " else line.split(separator))
        for line in lines
    ]
    rows = [(line, row) for line, row in rows if layout.extent(row)]
    widths = Counter(len(row) for _, row in rows if len(row) > 1)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return [line for line, row in rows if len(row) == width] if 3 * count > len(rows) or width > 2 else []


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
    trimmed = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines) if separator == " " else lines
    return _csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)


def _lenient_rows(lines: Sequence[str], separator: str) -> dict[int, list[str]]:
    """The rows, by the number of their last line."""
    reader = _reader(lines, separator, strict=False)
    return {reader.line_num: row for row in reader}  # noqa: B035 (line_num moves with each row)


def _split_lines(data: bytes) -> list[str]:
    text = data.decode(errors="replace").removeprefix("\ufeff")
    return io.StringIO(text.replace("\r\r\n", "\n"), newline=None).readlines()


def _count(data: bytes, char: str) -> int:
    """Several times faster than `bytes.count`, and it lets other threads run."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(char))) if ord(char) in data else 0
