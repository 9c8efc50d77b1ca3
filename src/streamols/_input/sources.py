"""The data of one call, cut into chunks of the columns that a pass needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

from streamols._input.design import Design, design_of_columns
from streamols._input.errors import UnusableCell, UnusableType, listing, unknown_name
from streamols._input.labels import Labels, label_numbers
from streamols._input.options import Options, as_tuple
from streamols._input.series import Column, plain_numbers, to_column
from streamols._input.streams import Piece, Request, dask_header, is_dask, open_stream
from streamols._input.tables import Table, as_table, seams, shared_index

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

    def labels(self, name: str) -> Labels:
        """A column of any type as labels."""
        column = self.column(name, as_labels=True)
        return column if isinstance(column, Labels) else self.checked(name, label_numbers, column)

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
    responses: tuple[str, ...]
    """The model's names for the columns of a response that is not among the data's columns."""
    width: int | None
    """That of an array, whose columns count by position."""
    labels: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    in_place: bool = False
    """Whether the pass needs no room for a chunk of plain numbers, however long."""

    def request(self) -> Request:
        actual = self.places
        labels, numbers = ([actual[n] for n in names if n in actual] for names in (self.labels, self.numbers))
        return Request(list(dict.fromkeys(actual.values())), labels, numbers)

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
            if piece.y is None or len(piece.y.names) != len(self.responses):
                raise ValueError(f"y must have {len(self.responses)} column(s), in every chunk")
            beside["y"] = piece.y
            series |= {name: piece.y.series(place) for place, name in enumerate(self.responses)}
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
        _require_unique(table.names, self.places.values())
        return {name: positions[actual] for name, actual in self.places.items()}


def _require_unique(names: Sequence[str], used: Iterable[str]) -> None:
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


class Source:
    """`y`, `weights` and each of `extras` is a column's name, or values that run beside the data."""

    def __init__(
        self,
        data: Any,
        y: Any = None,
        weights: Any = None,
        extras: Mapping[str, Any] = {},
        read_options: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.stream = open_stream(data, read_options)
        self.progress = progress
        self.table = self.stream.first.table
        self.names = self.table.names
        self._known = frozenset(self.names)
        self.y: Table | None = self.stream.first.y
        if self.y is not None and not (y is None and weights is None):
            raise ValueError(
                "chunks that are tuples bring their own y and weights: leave those arguments out"
            )
        self.y_name = self.resolve(y) if self._is_name(y) else None
        self.spread: dict[str, Any] = {}
        """The Dask collections among the values beside the data, by role."""
        self._whole_y = self._open_beside("y", y) if y is not None and self.y_name is None else None
        self.y = self._whole_y or self.y
        roles = {
            f"\0{role}": value for role, value in {"weights": weights, **extras}.items() if value is not None
        }
        self.roles = {role: self.resolve(value) for role, value in roles.items() if self._is_name(value)}
        self.vectors = {
            role: self._open_beside(role, v) for role, v in roles.items() if role not in self.roles
        }

    def _open_beside(self, role: str, values: Any) -> Table:
        stem = role.lstrip("\0")
        if not is_dask(values):
            return as_table(values, stem)
        if self.stream.collection is None:
            return as_table(values.compute(), stem)
        self.spread[role] = values
        return dask_header(values, stem)

    def _is_name(self, value: object) -> bool:
        return isinstance(value, str) or (isinstance(value, Integral) and self.table.named)

    def find(self, name: str) -> str | None:
        """The data's spelling of a name. In a file, case and outer spaces may differ."""
        if name in self._known:
            return name
        near = [n for n in self.names if self.stream.files and n.casefold() == name.strip().casefold()]
        if len(near) > 1:
            raise ValueError(f"{name!r} could be any of the columns {listing(near)}: spell it exactly")
        return near[0] if near else None

    def resolve(self, name: Any) -> str:
        """`find`, or an error. A whole number that names no column is a position."""
        if (found := self.find(str(name))) is not None:
            return found
        if isinstance(name, Integral) and 0 <= int(name) < len(self.names):
            return self.names[int(name)]
        raise unknown_name("column", name, self.names)

    def others(self) -> tuple[str, ...]:
        """The columns that were not named as the response, the weights or the like."""
        if self.y_name is None and not self.roles:
            return self.names
        return tuple(name for name in self.names if name != self.y_name and name not in self.roles.values())

    def design(self, x: Any, formula: str | None, options: Options) -> tuple[Design, Options]:
        """The model that a call asks for, and its options in the model's terms."""
        taken = {*self.roles.values(), *[v.names[0] for v in self.vectors.values() if v.named]}
        vector = self.vectors.get(WEIGHTS) or self.stream.first.weights
        weights = self.roles.get(WEIGHTS) or (vector.names[0] if vector and vector.named else None)
        categorical = frozenset(map(self.resolve, options.categorical))
        positions = () if self.table.named else self.names
        if options.baseline:
            options = options._replace(baseline=tuple((self.find(n) or n, v) for n, v in options.baseline))
        has_response = self.y is not None or self.y_name is not None
        if formula is not None:
            if x is not None or has_response:
                raise ValueError("give either a formula, or y and x")
            from streamols._input.formula import parse_formula

            recipe, intercept = parse_formula(
                formula, [n for n in self.names if n not in taken], self.resolve
            )
            categorical |= recipe.categorical
            recipe = replace(recipe, categorical=categorical, weights=weights, positions=positions)
            return Design(recipe), options._replace(fit_intercept=intercept and options.fit_intercept)
        if not has_response:
            raise ValueError("the response is missing: give y or a formula, or chunks that are (X, y) tuples")
        taken.update([self.y_name] if self.y_name else self.y.names if self.y and self.y.named else ())
        predictors = tuple([n for n in self.names if n not in taken] if x is None else self._resolve_all(x))
        _require_unique(self.names, predictors)
        responses = self._name_responses(predictors)
        return design_of_columns(responses, predictors, positions, weights, categorical), options

    def _resolve_all(self, x: Any) -> list[str]:
        names = as_tuple(x)
        if not all(isinstance(name, str | Integral) for name in names):
            raise UnusableType("x must name columns of the data; arrays go in as regress(X, y)")
        return list(map(self.resolve, names))

    def _name_responses(self, predictors: Sequence[str]) -> tuple[str, ...]:
        if self.y is None:
            return (str(self.y_name),)
        if not self.y.names:
            raise ValueError("y has no columns")
        names = self.y.names
        while len(set(names).difference(predictors)) < len(names):
            names = tuple(f"{name}_{j}" if len(names) > 1 else f"{name}_" for j, name in enumerate(names))
        return names

    def select(self, design: Design, fitted: Design | None = None, in_place: bool = False) -> Selection:
        """Find a design's columns in the data. `fitted` is the design that it was cut from, if any."""
        recipe, whole = design.recipe, (fitted or design).recipe
        given = self.y is not None or self.y_name is not None
        predictors = recipe.predictor_columns
        places = self._match(predictors, [whole.positions, whole.predictor_columns, predictors])
        if recipe.responses:
            if self.y_name is not None:
                places[recipe.responses[0]] = self.y_name
            for name in () if given else recipe.columns(recipe.responses):
                if name not in places and self.table.named and whole.positions == () and self.find(name):
                    places[name] = self.resolve(name)
                elif name not in places:
                    raise ValueError(f"the response is missing: pass y, or data with the column {name!r}")
            weighted = WEIGHTS in self.vectors or self.stream.first.weights is not None
            if recipe.weights is not None and not weighted and WEIGHTS not in self.roles:
                places[WEIGHTS] = self.resolve(recipe.weights)
        plain = {*recipe.responses}.difference(recipe.expressions)
        return Selection(
            places | self.roles,
            recipe.responses if self.y is not None else (),
            None if self.table.named else len(self.names),
            design.label_columns.union(self.roles.keys() - {WEIGHTS}),
            frozenset({WEIGHTS, *plain}),
            in_place and design.is_plain and not design.label_columns,
        )

    def _match(self, wanted: Sequence[str], layouts: Sequence[Sequence[str]]) -> dict[str, str]:
        """By name where both sides have names; else by position, in the first layout that is as wide."""
        if self.table.named and (not layouts[0] or all(map(self.find, wanted))):
            return {name: self.resolve(name) for name in wanted}
        names = self.others()
        for layout in layouts:
            if len(layout) == len(names) and set(wanted) <= set(layout):
                places = dict(zip(layout, names, strict=True))
                return {name: places[name] for name in wanted}
        if not wanted:
            return {}
        raise ValueError(
            f"the data has {len(names)} column(s), but the model takes {len(wanted)}: {listing(wanted)}"
            + ("; pass a single row as [[a, b]]" if self.table.flat else "")
        )

    def request(self, selection: Selection) -> Request:
        """What to read. If the selection needs no column, one must still count the rows."""
        request = selection.request()
        return request if request.columns else Request(self.names[:1], self.names[:1])

    def beside(self, selection: Selection) -> dict[str, Table]:
        """The values that were passed beside the data, by role."""
        return self.vectors | ({"y": self._whole_y} if self._whole_y and selection.responses else {})

    def chunks(self, selection: Selection) -> Iterator[Chunk]:
        """One pass over the data. `driver` also takes Dask's."""
        beside = self.beside(selection)
        if self.stream.in_memory:
            return selection.chunks(self.stream.first, 0, beside)
        return self._read_chunks(selection, beside)

    def _read_chunks(self, selection: Selection, beside: Mapping[str, Table]) -> Iterator[Chunk]:
        row = 0
        pieces = iter(self.stream.read(self.request(selection)))
        for piece in chain([next(pieces, self.stream.first)], pieces):
            stop = row + piece.table.n_rows
            parts = {role: rows_of(vector, row, stop) for role, vector in beside.items()}
            yield from selection.chunks(piece, row, parts)
            row = stop
            del piece
        for role, vector in beside.items():
            if vector.n_rows != row:
                raise ValueError(
                    f"the data has {row:,} rows, but {role.lstrip(chr(0))} has {vector.n_rows:,}"
                )


def rows_of(table: Table, start: int, stop: int) -> Table:
    """It holds only these rows, so it can travel to a worker."""
    if stop > table.n_rows:
        raise ValueError(
            f"the data has more rows than the {table.n_rows:,} values that were passed beside it"
        )
    return table._replace(
        series=[table.series(place)[start:stop] for place in range(len(table.names))].__getitem__,
        n_rows=stop - start,
        row_index=None if table.row_index is None else table.row_index[start:stop],
    )
