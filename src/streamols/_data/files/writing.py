"""Tables written a batch at a time, so that they may be larger than memory."""

from __future__ import annotations

import gzip
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from streamols._data.adapters.arrow import simplified
from streamols._data.adapters.objects import is_null
from streamols._data.atomic import atomic_write
from streamols._data.batch import Series
from streamols._data.columns import is_a
from streamols._data.errors import UnusableType, printable
from streamols._data.kept import as_periods, kept_array
from streamols._data.labels import spell
from streamols._data.periods import frequency_of
from streamols._data.urls import refuse_url_as_output
from streamols._extras import require

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet")
_FORMULA = r"^\s*[-=+@]"
_NUMBER = r"^[-+]?[\d.,]*([eE][-+]?\d+)?$"
_DISARMED = (
    "column {!r} has text that a spreadsheet would run as a formula, so those cells got a leading "
    "apostrophe; to join on them, write Parquet, which keeps them as they are"
)


class TableWriter(ExitStack):
    """In the format that `name` implies. NaN becomes an empty cell. `numbered` adds a column `row`."""

    def __init__(self, file: IO[bytes], name: str, numbered: bool = False) -> None:
        super().__init__()
        self._polars, self._name, self._numbered = require("polars", "files"), name.lower(), numbered
        self._file: Any = (
            self.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
            if self._name.endswith(".gz")
            else file
        )
        self._parquet: Any = None
        self._n_rows: int | None = None
        self._offset_types: dict[str, Any] = {}
        self._disarmed: set[str] = set()

    def write(self, kept: Mapping[str, Series], figures: Mapping[str, Series]) -> None:
        start, n_rows = self._n_rows or 0, len(next(iter(figures.values())))
        numbers = {"row": np.arange(start, start + n_rows)} if self._numbered and "row" not in kept else {}
        columns = {name: self._as_polars(name, series) for name, series in kept.items()}
        frame = self._polars.DataFrame({**columns, **numbers, **figures}, nan_to_null=True)
        for part in frame.iter_slices(max(1, 1_000_000 // frame.width)) if n_rows else [frame]:
            (self._write_parquet if self._name.endswith(".parquet") else self._write_text)(part)
            self._n_rows = start + n_rows

    def _as_polars(self, name: str, series: Series) -> Any:
        """As text, where the format has no type for the values."""
        polars, given = self._polars, series
        series = as_periods(series) if frequency_of(series) else series
        if is_a(series, "pandas.api.extensions", "ExtensionArray") or getattr(
            series, "dtype", None
        ) is np.dtype(object):
            try:
                series = require("pyarrow", "files").array(series, from_pandas=True)
            except (ValueError, TypeError, OverflowError, NotImplementedError):
                return self._as_text(given)
        elif np.ma.isMaskedArray(series):
            series = series.tolist()
        elif isinstance(series, np.ndarray) and series.dtype.kind in "Mm" and series.dtype != "M8[D]":
            series = series.astype(np.promote_types(series.dtype, f"{series.dtype.kind}8[ms]"))
        kind = getattr(series, "type", None)
        if (getattr(kind, "tz", None) or "").startswith(("+", "-")):  # polars lacks zones such as +05:30
            if not self._name.endswith(".parquet"):
                return self._as_text(given)
            self._offset_types[name] = kind
            return polars.Series(simplified(series))
        if str(kind) == "month_day_nano_interval":
            with suppress(UnusableType):
                return polars.Series(simplified(series))
        if not _suits_polars(kind):
            return self._as_text(given)
        column = polars.Series(series)
        is_odd = isinstance(column.dtype, polars.BaseExtension | polars.Binary) or column.dtype.is_nested()
        if column.dtype == polars.Object or (is_odd and not self._name.endswith(".parquet")):
            return self._as_text(given)
        return column.cast(str) if column.dtype in (polars.Categorical, polars.Enum) else column

    def _as_text(self, series: Series) -> Any:
        texts = [_text(value) for value in kept_array(series)]
        return self._polars.Series(texts, dtype=self._polars.String)

    def _write_parquet(self, frame: Any) -> None:
        table = frame.with_columns(self._polars.col(self._polars.Null).cast(str)).to_arrow()
        if self._parquet is None:
            schema = table.schema
            for at, field in enumerate(table.schema):
                if field.name in self._offset_types:
                    schema = schema.set(at, field.with_type(self._offset_types[field.name]))
            writer = require("pyarrow.parquet", "files").ParquetWriter(
                self._file, schema, use_dictionary=False
            )
            self._parquet = self.enter_context(writer)
        try:
            table = table.cast(self._parquet.schema)
        except (ValueError, NotImplementedError) as error:
            raise ValueError(
                f"a kept column changes its type from chunk to chunk ({error}): give it one"
            ) from None
        self._parquet.write_table(table)

    def _write_text(self, frame: Any) -> None:
        """A spreadsheet would run text such as =A1, unless an apostrophe comes first."""
        polars, separator = self._polars, "\t" if self._name.removesuffix(".gz").endswith(".tsv") else ","
        if self._n_rows is None:
            self._file.write(f"{separator.join(map(_quoted, frame.columns))}\n".encode())
        text = polars.col(polars.String)
        is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        for changed in frame.select(is_formula.any().name.keep()):
            if changed[0] and changed.name not in self._disarmed:
                self._disarmed.add(changed.name)
                warnings.warn(_DISARMED.format(changed.name), stacklevel=2)
        frame = frame.with_columns(
            polars.when(is_formula).then("'" + text).otherwise(text).name.keep(),
            *(_duration_text(cells) for cells in frame if cells.dtype == polars.Duration),
        )
        self._file.write(frame.write_csv(include_header=False, separator=separator).encode())


@contextmanager
def writing_table(out: str | os.PathLike[str], inputs: Iterable[object]) -> Iterator[TableWriter]:
    """The file is put in place only when it is whole."""
    refuse_url_as_output(path := os.path.expanduser(out))
    if not path.lower().endswith(TABLE_SUFFIXES):
        raise ValueError(f"out must end in one of {', '.join(TABLE_SUFFIXES)}, unlike {path!r}")
    if os.path.exists(path) and any(
        os.path.samefile(path, other) for other in inputs if isinstance(other, Path)
    ):
        raise ValueError(f"out would write over the input {path!r}: choose another file")
    with atomic_write(path) as temporary, temporary.open("wb") as file, TableWriter(file, path) as writer:
        yield writer


def _duration_text(spans: Any) -> Any:
    """Such as 1 days 12:30:00, which pandas and the readers here take back."""
    polars, tick = require("polars", "files"), {"ms": 10**6, "us": 10**3, "ns": 1}[spans.dtype.time_unit]
    ticks, day = spans.to_physical(), 86_400 * 10**9 // tick
    days, clock = (ticks // day).cast(str), (ticks % day * tick).cast(polars.Time).dt.to_string("%T%.f")
    return days.str.replace("$", " days ").str.replace("^-.*", "$0+") + clock


def _suits_polars(arrow_type: Any) -> bool:
    """Not so SQL's intervals, nor categories of an extension's values, such as those of `pandas.cut`."""
    if str(arrow_type) == "month_day_nano_interval":
        return False
    return not (hasattr(arrow_type, "index_type") and hasattr(arrow_type.value_type, "extension_name"))


def _text(value: Any) -> str | None:
    if isinstance(value, np.ndarray) or is_a(value, "polars", "Series"):
        return str(np.asarray(value).tolist())
    return None if is_null(value) else spell(value) if isinstance(value, bytes) else str(value)


def _quoted(name: str) -> str:
    """Whatever separator a spreadsheet assumes, a name stays inside its cell."""
    guard = "'" * name.lstrip().startswith(tuple("-=+@"))
    return name if name.isidentifier() else '"{}"'.format(guard + printable(name).replace('"', '""'))
