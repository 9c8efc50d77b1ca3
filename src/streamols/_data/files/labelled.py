"""What the files of SPSS, Stata and SAS share: labels, dates as numbers with a format, and pyreadstat."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import date
from typing import Any, ClassVar, NamedTuple

import polars as pl

from streamols._data.files.part import Part, StoredRows, rows_per_batch
from streamols._data.labels import spell
from streamols._data.request import Request
from streamols._extras import require

pyreadstat = require("pyreadstat", "files")

Code = float | str


class Format(NamedTuple):
    """What a variable's numbers stand for."""

    dtype: pl.DataType
    convert: Callable[[pl.Series], pl.Series]


def ticks(dtype: pl.DataType, seconds: float, since: date = date(1970, 1, 1)) -> Format:
    """A date or a duration, as a count of so many seconds."""
    offset = round((since - date(1970, 1, 1)).total_seconds() / seconds)

    def convert(counts: pl.Series) -> pl.Series:
        microseconds = ((counts + offset) * (seconds * 1e6)).round().cast(pl.Int64, strict=False)
        return microseconds.cast(dtype if dtype == pl.Duration else pl.Datetime("us")).cast(dtype)

    return Format(dtype, convert)


class Labelled(Part):
    IS_TYPED = True
    FORMATS: ClassVar[Mapping[str, Format]]
    """By a pattern for the display format, without its width."""

    @abstractmethod
    def _parse(self, file: Any, **keywords: Any) -> Any:
        """pyreadstat's function for the format."""

    def _open(self) -> None:
        _, self._metadata = self._read(self.path, metadataonly=True)
        self.names = self._stored = list(self._metadata.column_names)
        labels = (" ".join((label or "").split()) for label in self._metadata.column_labels)
        self.labels = {at: label for at, label in enumerate(labels) if label not in ("", self.names[at])}
        self._codes: dict[int, set[Code]] = {}
        stated = self._stated_labels()
        self._value_labels = [self._of_values(stated.get(name, {}), name) for name in self._stored]

    def _stated_labels(self) -> Mapping[str, Mapping[Code, str]]:
        return dict(self._metadata.variable_value_labels)

    def _of_values(self, labels: Mapping[Code, str], stored: str) -> dict[Code, str]:
        """Missing values such as .a have labels too."""
        if self._is_text(stored):
            return {code.strip(): label for code, label in labels.items() if isinstance(code, str)}
        return {float(c): label for c, label in labels.items() if isinstance(c, int | float) and c == c}

    def _is_text(self, stored: str) -> bool:
        return bool(self._metadata.readstat_variable_types[stored] == "string")

    def _type(self, place: int, request: Request) -> pl.DataType:
        levels = self._levels(place, request)
        return pl.Enum(list(levels.values())) if levels else self._format(place).dtype

    def _format(self, place: int) -> Format:
        if self._is_text(stored := self._stored[place]):
            return Format(pl.String(), lambda cells: cells.str.strip_chars().replace("", None))
        shown = (self._metadata.original_variable_types[stored] or "").rstrip(".0123456789")
        # The rank of a fit allows for rounding in float32, so that type has to stay visible.
        number = pl.Float32() if self._metadata.readstat_variable_types[stored] == "float" else pl.Float64()
        known = (format for pattern, format in self.FORMATS.items() if re.fullmatch(pattern, shown))
        return next(known, Format(number, lambda cells: cells.cast(number)))

    def labelled(self, cells: pl.Series, request: Request) -> pl.Series:
        levels = self._levels(self.names.index(cells.name), request) if self.is_typed(cells.name) else {}
        return cells.replace_strict(levels, return_dtype=pl.String) if levels else cells

    def hidden_codes(self, name: str, request: Request) -> set[str]:
        levels = self._levels(self.names.index(name), request) if self.is_typed(name) else {}
        return set(map(spell, levels)).difference(levels.values())

    def has_only_labels(self, name: str) -> bool:
        place = self.names.index(name) if self.is_typed(name) else None
        if place is None or not self._levels(place, Request([name], labels=frozenset([name]))):
            return False
        labels, found = self._value_labels[place], self._codes[place]
        return len(found) > 2 and labels.keys() >= found and not all(_shows(labels[c], c) for c in found)

    def _batches(self, places: Mapping[int, str], numbers: Set[str]) -> Iterator[StoredRows]:
        start, formats = 0, {at: self._format(at) for at in places}
        for frame, progress in self._frames([self._stored[at] for at in places]):
            columns = {}
            for at, name in places.items():
                cells = frame[self._stored[at]].cast(
                    pl.String if formats[at].dtype == pl.String else pl.Float64
                )
                columns[name] = formats[at].convert(cells)
            yield StoredRows(
                self, pl.DataFrame(columns), range(start + 1, start + frame.height + 1), progress
            )
            start += frame.height

    def _frames(self, stored: list[str]) -> Iterator[tuple[pl.DataFrame, float]]:
        """Each with the share of the file that is read."""
        start, limit, n_rows = 0, rows_per_batch(len(stored)), self._metadata.number_rows
        while True:
            frame, _ = self._read(self.path, usecols=stored, row_offset=start, row_limit=limit)
            start += frame.height
            yield frame, min(1.0, start / (n_rows or float("inf")))
            if frame.height < limit or start == n_rows:
                return

    def _is_factor(self, place: int, request: Request) -> bool:
        name = self.names[place]
        return name in request.labels or name in request.levels or self._is_text(self._stored[place])

    def _may_be_factor(self, place: int, request: Request) -> bool:
        name = self.names[place]
        if not self._value_labels[place] or name in request.numeric or name in request.numbers:
            return False
        is_scale = self._metadata.variable_measure.get(self._stored[place]) == "scale"
        return not self._format(place).dtype.is_temporal() and (
            self._is_factor(place, request) or not is_scale
        )

    def _find_codes(self, place: int, request: Request) -> None:
        """The other variables that will need theirs share the pass."""
        used = (at for at in range(len(self._stored)) if at == place or self.names[at] in request.columns)
        places = {at: str(at) for at in used if at not in self._codes and self._may_be_factor(at, request)}
        codes: dict[int, set[Code]] = {at: set() for at in places}
        for rows in self._batches(places, set()):
            for at, name in places.items():
                codes[at].update(rows.frame[name].drop_nulls().unique())
        self._codes |= codes

    def _levels(self, place: int, request: Request) -> dict[Code, str]:
        """The label of each code of a factor, in the order of the codes; nothing for another variable."""
        if not self._may_be_factor(place, request):
            return {}
        if place not in self._codes:
            self._find_codes(place, request)
        labels, is_factor = self._value_labels[place], self._is_factor(place, request)
        found = self._codes[place]
        # Labels on a few values only, such as the ends of a rating, leave it a number. So do its own values.
        is_scale = not labels.keys() >= found or all(_shows(labels[code], code) for code in found or labels)
        if is_scale and not is_factor:
            return {}
        levels = {code: labels.get(code, "").strip() or spell(code) for code in sorted(found | labels.keys())}
        uses = Counter(levels.values())
        return {code: text if uses[text] == 1 else f"{text} ({spell(code)})" for code, text in levels.items()}

    def _read(self, file: Any, **keywords: object) -> tuple[pl.DataFrame, Any]:
        keywords |= {"output_format": "polars", "disable_datetime_conversion": True}
        with self.reading(pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
            frame, metadata = self._parse(file, encoding=self.options.encoding, **keywords)
        return frame, metadata


def _shows(label: str, code: Code) -> bool:
    text = label.strip().replace(",", ".")
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", text) is not None and float(text) == code
