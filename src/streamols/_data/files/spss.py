"""SPSS system files, with their user-defined missing values and value labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from streamols._data.files.options import ReadOptions
from streamols._data.files.part import FileBatch, Part, Request, rows_per_batch
from streamols._extras import require

MAGIC = b"$FL2", b"$FL3"


class Spss(Part):
    def __init__(self, path: Path, title: str, options: ReadOptions) -> None:
        super().__init__(path, title, options)
        _, self._metadata = self._read(metadataonly=True)
        self.names = self._stored = list(self._metadata.column_names)
        self._codes: dict[str, set[Any]] = {}
        self._types: dict[str, pl.DataType] = {}

    def declared_type(self, name: str, request: Request) -> pl.DataType:
        if levels := self._levels(name, request):
            return pl.Enum(list(levels.values()))
        if name not in self._types:
            # Dates are numbers with a display format, so only a value that is present shows its type.
            stored = self._stored[self.names.index(name)]
            cells = (frame[stored] for frame in self._frames([stored], first_rows=100))
            self._types[name] = next((column.dtype for column in cells if column.count()), pl.Null())
        return self._types[name]

    def batches(self, request: Request) -> Iterator[FileBatch]:
        stored = {name: self._stored[self.names.index(name)] for name in request.columns}
        start = 0
        for frame in self._frames(list(stored.values())):
            columns = [frame[stored[name]].alias(name) for name in request.columns]
            for index, cells in enumerate(columns):
                if levels := self._levels(cells.name, request):
                    labelled = cells.cast(pl.Series(list(levels)).dtype)
                    columns[index] = labelled.replace_strict(levels, return_dtype=pl.String)
            end = start + frame.height
            progress = min(1.0, end / (self._metadata.number_rows or float("inf")))
            yield FileBatch(pl.DataFrame(columns), self.locator("case", range(start + 1, end + 1)), progress)
            start = end

    def _levels(self, name: str, request: Request) -> dict[Any, str]:
        """The label of each code of a factor, in the order of the codes; nothing for another variable."""
        stored = self._stored[self.names.index(name)]
        labels = self._metadata.variable_value_labels.get(stored)
        is_factor = name in request.labels or self._metadata.readstat_variable_types[stored] == "string"
        is_scale = name in request.numbers or self._metadata.variable_measure.get(stored) == "scale"
        if not labels or (is_scale and not is_factor):
            return {}
        if stored not in self._codes:
            found = {code for frame in self._frames([stored]) for code in frame[stored].drop_nulls().unique()}
            self._codes[stored] = found
        # Labels on a few values only, such as the ends of a rating, leave it a number.
        if not is_factor and not labels.keys() >= self._codes[stored]:
            return {}
        codes = sorted(self._codes[stored] | labels.keys())
        spelled = {code: str(code).removesuffix(".0") for code in codes}
        levels = {code: labels.get(code, "").strip() or spelled[code] for code in codes}
        uses = Counter(levels.values())
        return {
            code: text if uses[text] == 1 else f"{text} ({spelled[code]})" for code, text in levels.items()
        }

    def _frames(self, stored: Sequence[str], first_rows: int | None = None) -> Iterator[pl.DataFrame]:
        start = 0
        while True:
            limit = first_rows if first_rows and not start else rows_per_batch(len(stored))
            frame, _ = self._read(usecols=list(stored), row_offset=start, row_limit=limit)
            yield frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
            start += frame.height
            if frame.height < limit or start == self._metadata.number_rows:
                return

    def _read(self, **keywords: Any) -> tuple[pl.DataFrame, Any]:
        pyreadstat = require("pyreadstat", "files")
        with self.reading(pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
            frame, metadata = pyreadstat.read_sav(
                self.path, encoding=self.options.encoding, output_format="polars", **keywords
            )
        return frame, metadata
