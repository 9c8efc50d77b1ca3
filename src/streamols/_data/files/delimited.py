"""CSV and its relatives, read in blocks of whole lines.

polars parses a block in which every line is one full row. It would pad a short row and, when it reads only
some columns, overlook a long one, so any other block goes to the `csv` module, which also knows line numbers.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import islice

import polars as pl

from streamols._data.files import layout, totals
from streamols._data.files.cells import exceeds_float
from streamols._data.files.fields import QuotingError, lenient_rows, likeliest_separator, row_reader
from streamols._data.files.part import NOTE_FIX, Part, StoredRows, map_ahead
from streamols._data.files.spellings import MISSING
from streamols._data.files.text import Block, Text, count, split_lines

BLOCK_ROWS = 120_000  # so that, as a rule, only the first block is searched for totals
BLOCK_BYTES = 12 << 20


class Delimited(Part):
    ROW = "line"
    READS_OBJECTS = True

    def _open(self) -> None:
        options, title = self.options, self.title
        self._text, self._is_searched = Text(self), options.skip_footer == 0
        start = self._text.start
        lines = self._text.head_lines()
        if any("\0\0" in line for line in lines[:3]) or start.startswith(b"\x28\xb5\x2f\xfd"):
            raise ValueError(f"{title} is not in a format that can be read: save it as CSV or Parquet")
        has_commas = self.expects_commas and not options.column_names
        self._separator = options.separator or likeliest_separator(lines, has_commas)
        numbered = lenient_rows(lines, self._separator)
        rows = list(numbered.values())
        self.names, first = layout.find_header(rows, self)
        if garbled := self.garbled(pl.Series(self.names), start):
            raise ValueError(f"the name {garbled[:40]!r} in {title} is garbled: set the read option encoding")
        n_above = [0, *numbered][first]
        self._text.n_skipped += n_above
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
        # polars takes one spelling of missing for each column, and is quicker with none.
        gaps = MISSING - {"", *self.options.text_values}
        self._gaps = {at: min(gaps.intersection(cells), default="NA") for at, cells in columns.items()}
        self._has_gaps = any(not gaps.isdisjoint(cells) for cells in columns.values())

    def garbled(self, cells: pl.Series, text: bytes) -> str | None:
        return self._text.garbled(cells, text)

    def samples(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        rows = list(filter(layout.extent, lenient_rows(self._text.head_lines(), self._separator).values()))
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
        line = first = self._text.n_skipped + 1
        n_threads = 0 if self.is_small else 2

        def parse(block: Block) -> tuple[Block, pl.DataFrame | None]:
            block = block._replace(data=self._without_footer(block.data)) if block.is_last else block
            return block, self._parse_regular(block.data, places, numbers)

        for block, frame in map_ahead(parse, self._text.blocks(self._block_bytes), n_threads):
            lines: Sequence[int]
            if frame is None:
                frame, lines, n_lines = self._parse_irregular(block, places, line)
            else:
                lines, n_lines = range(line, line + frame.height), frame.height
            if block.is_last:
                is_cut = len(block.data) > 1 << 16
                tail = split_lines(block.data[-(1 << 16) :])[is_cut:]
                last = lenient_rows(tail, self._separator)
                ends = [line + n_lines - len(tail) - 1 + end for end in last]
                totals.refuse_at_ends(list(last.values()), ends, self, line == first and not is_cut)
            yield StoredRows(self, frame, lines, block.progress, line == first, block.data)
            line += n_lines

    def _without_footer(self, data: bytes) -> bytes:
        blank = b" \t\r\n\x1a" + self._separator.encode()
        for _ in range(self.options.skip_footer or 0):
            data = data.rstrip(blank).rpartition(b"\n")[0]
        cut = max(len(data) - 1000, 0)  # stripping the whole would copy it
        end = cut + len(rest) if (rest := data[cut:].rstrip(blank)) else len(data.rstrip(blank))
        ending = re.split(rb"[\r\n\x1a]", data[end:], maxsplit=1)[0] + b"\n" if end else b""
        return data if data[end:] == ending else data[:end] + ending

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
        had_gaps = self._has_gaps  # which another thread may change
        frame = self._read_csv(data, places, types, is_comma) if types else None
        if types and frame is None and not had_gaps:
            self._has_gaps = True
            frame = self._read_csv(data, places, types, is_comma)
        whole = [str(at) for at in types if marks[at] and at not in self._fractions]
        if frame is None or any(exceeds_float(frame[at]) for at in whole):
            frame = self._read_csv(data, places, {}, False)
        if frame is None or (has_quotes and frame.height != count(data, "\n")):
            return None
        if not self._has_full_rows(data, frame):
            return None
        # Each of polars's small buffers would be a chunk of its own.
        return pl.DataFrame([frame[str(index)].rechunk().alias(name) for index, name in places.items()])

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
                null_values={str(at): self._gaps.get(at, "NA") for at in types if self._has_gaps} or None,
                decimal_comma=is_comma,
                encoding="utf8-lossy" if self._text.may_be_invalid else "utf8",
            )
        return None

    def _has_full_rows(self, data: bytes, frame: pl.DataFrame) -> bool:
        n_separators = self._width - 1
        # A row with its last cell is not short, and polars refuses a long one if it reads every column.
        if not frame[str(n_separators)].has_nulls() and (
            frame.width == self._width or count(data, self._separator) == frame.height * n_separators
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
        self, block: Block, places: Mapping[int, str], line: int
    ) -> tuple[pl.DataFrame, list[int], int]:
        """The block's columns as text, the line on which each row starts, and the number of lines."""
        columns: dict[int, list[str]] = {at: [] for at in places}
        lines, start = [], line
        text = split_lines(block.data)
        reader = row_reader(text, self._separator, strict=True)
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
                            + (f"; {NOTE_FIX}" if start <= self._text.n_skipped + 2 else "")
                        )
                    lines.append(start)
                    for index, cells in columns.items():
                        cells.append(row[index])
                start = line + reader.line_num
        except QuotingError as error:
            raise ValueError(
                f"line {start} of {self.title} has a broken quoted field ({error}): correct it"
            ) from None
        frame = pl.DataFrame([pl.Series(places[at], cells, pl.String) for at, cells in columns.items()])
        return frame, lines, reader.line_num


def _has_unnamed_labels(names: Sequence[str], rows: Sequence[layout.Row], lines: Sequence[str]) -> bool:
    """R's write.table starts each row with a quoted label, for which the header has no field."""
    return (
        {len(row) for row in rows} == {len(names) + 1}
        and len({row[0] for row in rows}) == len(rows)
        and any(row[-1].strip() for row in rows)
        and all(line.startswith('"') for line in lines[:2])
        and names[0] != ""
    )
