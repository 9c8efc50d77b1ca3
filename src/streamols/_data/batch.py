"""Some rows of named, typed columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamols._data.columns import Column, plain_numbers, to_column
from streamols._data.errors import UnusableCell, UnusableType
from streamols._data.labels import Labels
from streamols._data.sparse import SparseColumn

Arguments = ParamSpec("Arguments")
Converted = TypeVar("Converted")

Series: TypeAlias = Any
"""A column as its library holds it. It can be sliced, and `to_column` takes it."""
Mask = NDArray[np.bool_]

_BATCH_CELLS = 1 << 24  # bounds the copies that text, nulls and formulas need
_SMALL_BUFFER = 1 << 13  # rows; joining such buffers is quicker than a batch for each


class Role(NamedTuple):
    """The part that a column plays, where its name does not tell. Several may play the same part."""

    part: str
    number: int = 0

    def __str__(self) -> str:
        return "y" if self.part == "y" else f"the {self.part}" + f" {self.number + 1}" * bool(self.number)


Y, WEIGHT, CLUSTER, KEY, KEPT = map(Role, ("y", "weight", "cluster", "key", "kept column"))
Name = str | Role


def title(name: Name) -> str:
    return str(name) if isinstance(name, Role) else f"column {name!r}"


class Batch(NamedTuple):
    columns: Mapping[Name, Series]
    n_rows: int
    first_row: int = 0
    locate: Callable[[int], str] | None = None
    """Where a row stands, if there is more to say than its number."""
    progress: float | None = None
    """The share of the data that is read, this batch included."""
    row_labels: Any = None
    """A pandas index."""
    selected: Mask | None = None
    """The rows that count, if not all do."""

    def column(self, name: Name, as_labels: bool = False) -> Column:
        """What is not selected is no error, and no level."""
        series, selected = self.columns[name], self.selected
        if selected is not None and isinstance(series, np.ndarray) and series.dtype == object:
            series = np.where(selected & ~np.ma.getmaskarray(series), series, np.array(None))
        column = self.checked(name, to_column, series, as_labels)
        return self.masked(column) if as_labels or isinstance(column, Labels) else column

    def masked(self, column: Column) -> Column:
        """Missing in the rows that are not selected."""
        if self.selected is None:
            return column
        if isinstance(column, Labels):
            return column.without(~self.selected)
        return np.ma.MaskedArray(column, ~self.selected)

    def checked(
        self,
        name: Name,
        convert: Callable[Arguments, Converted],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Converted:
        """Convert a variable, and name it in any error."""
        try:
            return convert(*arguments, **keywords)
        except UnusableCell as error:
            raise self.fault(name, error.row, error.problem, UnusableType) from None
        except UnusableType as error:
            raise UnusableType(f"cannot use {title(name)}: {error}") from None

    def fault(self, name: Name, row: int, problem: str, kind: type[ValueError] = ValueError) -> ValueError:
        return kind(f"{self._place(0, row)}: {title(name)} {problem}")

    def cut(self, in_place: bool) -> Iterator[Batch]:
        """Batches small enough to convert. With `in_place`, plain numbers need no room, and stay whole."""
        columns = self.columns.values()
        if self.n_rows <= _SMALL_BUFFER:
            yield self
            return
        n_converted = sum(not (in_place and _needs_no_room(series)) for series in columns)
        if in_place and not n_converted:
            yield self
            return
        step = max(_BATCH_CELLS // max(n_converted, 1), 1 << 16)
        pieced = [series for series in columns if type(series) is not np.ndarray]
        seams = {row for series in pieced for row in accumulate(_buffer_lengths(series))}
        if len(seams) * _SMALL_BUFFER > self.n_rows:
            seams, step = set(), max(step // 16, _SMALL_BUFFER)
        starts = [row for span in pairwise(sorted(seams | {0, self.n_rows})) for row in range(*span, step)]
        for start, stop in pairwise([*starts, self.n_rows]):
            yield self if len(starts) == 1 else self.rows(start, stop)

    def rows(self, start: int, stop: int) -> Batch:
        part = {name: series[start:stop] for name, series in self.columns.items()}
        labels, selected = (
            None if own is None else own[start:stop] for own in (self.row_labels, self.selected)
        )
        locate = partial(self._place, start)
        return Batch(part, stop - start, self.first_row + start, locate, self.progress, labels, selected)

    def _place(self, start: int, row: int) -> str:
        return self.locate(start + row) if self.locate else f"row {self.first_row + start + row}"


def _needs_no_room(series: Series) -> bool:
    return type(series) is SparseColumn or plain_numbers(series) is not None


def _buffer_lengths(series: Series) -> list[int]:
    if hasattr(series, "chunk_lengths"):
        return list(series.chunk_lengths())
    return list(map(len, getattr(series, "chunks", ())))
