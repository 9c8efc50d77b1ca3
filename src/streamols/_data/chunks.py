"""The columns that a pass selects, cut into chunks of rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from streamols._data.columns import Column, plain_numbers, to_column
from streamols._data.errors import UnusableCell, UnusableType, unknown_name
from streamols._data.request import Request
from streamols._data.streams import Piece
from streamols._data.tables import Table, seams, shared_index

Converted = TypeVar("Converted")

WEIGHTS = "\0weights"
"""The name of the weights in a chunk, which no column of the user's has."""
_CHUNK_CELLS = 1 << 24  # bounds the copies that text, nulls and formulas need
_SMALL_BUFFER = 1 << 13  # rows; joining such buffers is quicker than a chunk for each


class Chunk(NamedTuple):
    """Some rows of the selected columns, by the model's names for them."""

    series: Mapping[str, Any]
    n_rows: int
    locate: Callable[[int], str]
    named: bool = True
    progress: float | None = None

    def column(self, name: str, as_labels: bool = False) -> Column:
        return self.checked(name, to_column, self.series[name], as_labels)

    def checked(self, name: str, convert: Callable[..., Converted], *arguments: Any) -> Converted:
        """Convert a variable, and name it in any error."""
        try:
            return convert(*arguments)
        except UnusableCell as error:
            raise self.fault(name, error.row, error.problem, UnusableType) from None
        except UnusableType as error:
            raise UnusableType(f"cannot use {title(name)}: {error}") from None

    def fault(self, name: str, row: int, problem: str, kind: type[ValueError] = ValueError) -> ValueError:
        return kind(f"{self.locate(row)}: {title(name)} {problem}")


def title(name: str) -> str:
    return "the weight" if name == WEIGHTS else f"the {name[1:]}" if name[:1] == "\0" else f"column {name!r}"


class Selection(NamedTuple):
    """What a pass takes from each piece of the data. It is plain data, so it can travel to a worker."""

    places: Mapping[str, str]
    """The data's column for each of the model's."""
    responses: Mapping[str, int]
    """The place of each of the model's responses in a `y` that is not among the data's columns."""
    width: int | None
    """That of an array, whose columns count by position."""
    labels: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    in_place: bool = False
    """Whether the pass needs no room for a chunk of plain numbers, however long."""
    levels: Mapping[str, Sequence[str]] = {}

    def request(self) -> Request:
        actual = self.places
        labels, numbers = ({actual[n] for n in names if n in actual} for names in (self.labels, self.numbers))
        # A column that also serves as more than a label, as a trend that is the cluster does, keeps its type.
        labels -= {column for name, column in actual.items() if name not in self.labels}
        levels = {actual[name]: known for name, known in self.levels.items() if name in actual}
        levels = {name: known for name, known in levels.items() if name in labels}
        return Request(
            list(dict.fromkeys(actual.values())), frozenset(labels), frozenset(numbers), levels=levels
        )

    def chunks(self, piece: Piece, first_row: int = 0, extras: Mapping[str, Table] = {}) -> Iterator[Chunk]:
        """`extras` are more values with the piece's rows, by role. Errors count rows from `first_row`."""
        if extras:
            piece = piece._replace(y=extras.get("y", piece.y), weights=extras.get(WEIGHTS, piece.weights))
            extras = {role: vector for role, vector in extras.items() if role not in ("y", WEIGHTS)}
        table = piece.table
        series = {name: table.series(place) for name, place in self._find(table, first_row).items()}
        beside = {title(name): vector for name, vector in extras.items()}
        series |= {name: vector.series(0) for name, vector in extras.items()}
        if self.responses:
            width = max(self.responses.values()) + 1
            if piece.y is None or len(piece.y.names) != width:
                raise ValueError(f"y must have {width} column(s), in every chunk")
            beside["y"] = piece.y
            series |= {name: piece.y.series(place) for name, place in self.responses.items()}
        if piece.weights is not None:
            beside["the weights"] = piece.weights
            series[WEIGHTS] = piece.weights.series(0)
        for what, other in beside.items():
            if other.n_rows != table.n_rows:
                raise ValueError(f"the data has {table.n_rows:,} rows, but {what} has {other.n_rows:,}")
            if what != "y" and not other.flat:
                raise ValueError(f"{what} must be one-dimensional, with a value for each row")
        if beside:
            shared_index({"the data": table, **beside})
        locate = piece.locate or (lambda row: f"row {first_row + row}")
        if len(bounds := _cuts(series.values(), table.n_rows, self.in_place)) == 2:
            yield Chunk(series, table.n_rows, locate, table.named, piece.progress)
            return
        for start, stop in pairwise(bounds):
            part = {name: values[start:stop] for name, values in series.items()}
            yield Chunk(part, stop - start, _shifted(locate, start), table.named, piece.progress)

    def _find(self, table: Table, first_row: int) -> dict[str, int]:
        if self.width not in (None, len(table.names)):
            raise ValueError(
                f"the chunk at row {first_row} has {len(table.names)} columns, but the first had {self.width}"
            )
        if self.width is not None and table.named:
            raise ValueError(f"the chunk at row {first_row} has named columns, but the first was an array")
        positions = {name: place for place, name in enumerate(table.names)}
        if self.width == 1:
            positions = {"x": 0, "x0": 0}
        for name in self.places.values():
            if name not in positions:
                raise unknown_name(f"column in the chunk at row {first_row} called", name, table.names)
        require_unique(table.names, self.places.values())
        return {name: positions[actual] for name, actual in self.places.items()}


def require_unique(names: Sequence[str], used: Iterable[str]) -> None:
    for name in used if len(set(names)) < len(names) else ():
        if (count := names.count(name)) > 1:
            raise ValueError(f"the data has {count} columns named {name!r}: rename all but one")


def _shifted(locate: Callable[[int], str], start: int) -> Callable[[int], str]:
    return lambda row: locate(start + row)


def _cuts(columns: Collection[Any], n_rows: int, in_place: bool) -> list[int]:
    if n_rows <= _SMALL_BUFFER or (in_place and all(plain_numbers(column) is not None for column in columns)):
        return [0, n_rows]
    step = max(_CHUNK_CELLS // max(len(columns), 1), 1 << 16)
    cuts = seams(columns)
    if len(cuts) * _SMALL_BUFFER > n_rows:
        cuts, step = set(), max(step // 16, _SMALL_BUFFER)
    bounds = sorted(cuts | {0, n_rows})
    return [row for start, stop in pairwise(bounds) for row in range(start, stop, step)] + [n_rows]
