"""SPSS system files, with their weights, user-defined missing values and labels."""

import re
import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from typing import Any

import polars as pl

from streamols._data.files.part import Part, StoredRows, rows_per_batch
from streamols._data.labels import spell
from streamols._data.request import Request
from streamols._extras import require

pyreadstat = require("pyreadstat", "files")

# All of these formats show a number of seconds, which for a date counts from 14 October 1582.
_FORMATS: dict[str, pl.DataType] = {
    "[AEJS]?DATE|MOYR|QYR|WKYR": pl.Date(),
    "DATETIME|YMDHMS": pl.Datetime("us"),
    "[DM]?TIME": pl.Duration("us"),
}
_SECONDS_TO_1970 = 12_219_379_200


class Spss(Part):
    ROW = "case"
    IS_TYPED = True

    def _open(self) -> None:
        _, self._metadata = self._read(metadataonly=True)
        self.names = self._stored = list(self._metadata.column_names)
        labels = (" ".join((label or "").split()) for label in self._metadata.column_labels)
        self.labels = {at: label for at, label in enumerate(labels) if label not in ("", self.names[at])}
        self._codes: dict[int, set[float | str]] = {}
        with self.reading(), self.path.open("rb") as file:
            header = file.read(80)
        # pyreadstat does not report the weight. The header has its place, counted in slots of 8 bytes.
        (slot,) = struct.unpack_from("<i" if header[64] else ">i", header, 76)
        self.weights = self._variable_in(slot) if slot else None

    def _variable_in(self, slot: int) -> str:
        start = 1
        for name in self._stored:
            if start == slot:
                return str(name)
            # Text beyond 255 bytes is cut into segments of 252, which take 32 slots each.
            width = self._text_width(name) or 8
            n_full = (width - 1) // 252 if width > 255 else 0
            start += 32 * n_full + (width - 252 * n_full + 7) // 8
        raise ValueError(f"{self.title} is weighted by a variable that it lacks: save it again")

    def _text_width(self, stored: str) -> int:
        is_text = self._metadata.readstat_variable_types[stored] == "string"
        return max(1, self._metadata.variable_storage_width[stored]) if is_text else 0

    def _type(self, place: int, request: Request) -> pl.DataType:
        levels = self._levels(place, request)
        return pl.Enum(list(levels.values())) if levels else self._stored_type(place)

    def _stored_type(self, place: int) -> pl.DataType:
        if self._text_width(stored := self._stored[place]):
            return pl.String()
        shown = (self._metadata.original_variable_types[stored] or "").rstrip(".0123456789")
        return next((dtype for form, dtype in _FORMATS.items() if re.fullmatch(form, shown)), pl.Float64())

    def labelled(self, cells: pl.Series, request: Request) -> pl.Series:
        levels = self._levels(self.names.index(cells.name), request) if self.is_typed(cells.name) else {}
        return cells.replace_strict(levels, return_dtype=pl.String) if levels else cells

    def has_only_labels(self, name: str) -> bool:
        place = self.names.index(name) if self.is_typed(name) else None
        if place is None or not self._levels(place, Request([name], labels=frozenset([name]))):
            return False
        labels, found = self._metadata.variable_value_labels[self._stored[place]], self._codes[place]
        return len(found) > 2 and labels.keys() >= found and not all(_shows(labels[c], c) for c in found)

    def _batches(self, places: Mapping[int, str], numbers: Set[str]) -> Iterator[StoredRows]:
        start, limit, n_rows = 0, rows_per_batch(len(places)), self._metadata.number_rows
        while True:
            stored = [self._stored[at] for at in places]
            frame, _ = self._read(usecols=stored, row_offset=start, row_limit=limit)
            columns = {n: _as(frame[self._stored[at]], self._stored_type(at)) for at, n in places.items()}
            end = start + frame.height
            cases = range(start + 1, end + 1)
            yield StoredRows(self, pl.DataFrame(columns), cases, min(1.0, end / (n_rows or float("inf"))))
            if frame.height < limit or (start := end) == n_rows:
                return

    def _levels(self, place: int, request: Request) -> dict[float | str, str]:
        """The label of each code of a factor, in the order of the codes; nothing for another variable."""
        name, stored, dtype = self.names[place], self._stored[place], self._stored_type(place)
        labels = self._metadata.variable_value_labels.get(stored)
        if not labels or dtype.is_temporal() or name in request.numeric or name in request.numbers:
            return {}
        is_factor = name in request.labels or name in request.levels or dtype == pl.String
        if not is_factor and self._metadata.variable_measure.get(stored) == "scale":
            return {}
        if place not in self._codes:
            frames = (rows.frame for rows in self._batches({place: name}, set()))
            self._codes[place] = {code for frame in frames for code in frame[name].drop_nulls().unique()}
        found = self._codes[place]
        # Labels on a few values only, such as the ends of a rating, leave it a number. So do its own values.
        is_scale = not labels.keys() >= found or all(_shows(labels[code], code) for code in found or labels)
        if is_scale and not is_factor:
            return {}
        levels = {code: labels.get(code, "").strip() or spell(code) for code in sorted(found | labels.keys())}
        uses = Counter(levels.values())
        return {code: text if uses[text] == 1 else f"{text} ({spell(code)})" for code, text in levels.items()}

    def _read(self, **keywords: object) -> tuple[pl.DataFrame, Any]:
        keywords |= {"output_format": "polars", "disable_datetime_conversion": True}
        with self.reading(pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
            frame, metadata = pyreadstat.read_sav(self.path, encoding=self.options.encoding, **keywords)
        return frame, metadata


def _shows(label: str, code: float | str) -> bool:
    text = label.strip().replace(",", ".")
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", text) is not None and float(text) == code


def _as(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.String:
        return cells.cast(dtype).str.strip_chars().replace("", None)
    cells = cells.cast(pl.Float64)
    if dtype == pl.Float64:
        return cells
    seconds = cells if dtype == pl.Duration else cells - _SECONDS_TO_1970
    ticks = (seconds * 1e6).round().cast(pl.Int64, strict=False)
    return ticks.cast(dtype) if dtype == pl.Duration else ticks.cast(pl.Datetime("us")).cast(dtype)
