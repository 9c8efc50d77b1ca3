"""The data of one call: its names, the model that it asks for, and where a model's columns lie in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Integral
from typing import Any

from streamols._data.chunks import WEIGHTS, Chunk, Selection, require_unique
from streamols._data.design import Design, design_of_columns
from streamols._data.errors import UnusableType, listing, unknown_name
from streamols._data.namesakes import hold_the_same
from streamols._data.options import Options, as_tuple
from streamols._data.recipe import Recipe
from streamols._data.request import Request
from streamols._data.streams import dask_header, is_dask, open_stream
from streamols._data.tables import Table, as_table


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
        if isinstance(y, str) and "~" in y and self.find(y) is None:
            raise ValueError(f"y must name a column: pass {y!r} as formula=")
        if isinstance(y, list | tuple) and y and all(isinstance(n, str) and self.find(n) for n in y):
            raise ValueError(f"y must be one column's name, not a list of them: {listing(y)}")
        self.y_name = self.resolve(y) if self._is_name(y) else None
        self.spread: dict[str, Any] = {}
        """The Dask collections among the values beside the data, by role."""
        self._whole_y = self.open_beside("y", y) if y is not None and self.y_name is None else None
        self.y = self._whole_y or self.y
        roles = {
            f"\0{role}": value for role, value in {"weights": weights, **extras}.items() if value is not None
        }
        self.roles = {role: self.resolve(value) for role, value in roles.items() if self._is_name(value)}
        self.vectors = {
            role: self.open_beside(role, v) for role, v in roles.items() if role not in self.roles
        }

    def open_beside(self, role: str, values: Any) -> Table:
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
        taken, weights = {*self.roles.values()}, self.roles.get(WEIGHTS)
        for role, vector in {WEIGHTS: self.stream.first.weights, **self.vectors}.items():
            if vector and vector.named:
                same, different = self._namesakes(role, vector)
                taken.update(same if role in self.vectors else ())
                if role == WEIGHTS and not different:
                    weights = vector.names[0]
        if self.stream.reading:
            options = options._replace(reading=self.stream.reading)
        categorical = frozenset(map(self.resolve, options.categorical))
        positions = () if self.table.named else self.names
        if options.baseline:
            options = options._replace(baseline=tuple((self.find(n) or n, v) for n, v in options.baseline))
        has_response = self.y is not None or self.y_name is not None
        if formula is not None:
            if x is not None or has_response:
                raise ValueError("give either a formula, or y and x")
            from streamols._data.formula import parse_formula

            recipe, intercept = parse_formula(
                formula, [n for n in self.names if n not in taken], self.resolve
            )
            categorical |= recipe.categorical
            recipe = replace(recipe, categorical=categorical, weights=weights, positions=positions)
            return Design(recipe), options._replace(fit_intercept=intercept and options.fit_intercept)
        if not has_response:
            raise ValueError("the response is missing: give y or a formula, or chunks that are (X, y) tuples")
        same, different = self._namesakes("y", self.y) if self.y else ([str(self.y_name)], [])
        taken.update(same)
        predictors = tuple([n for n in self.names if n not in taken] if x is None else self._resolve_all(x))
        require_unique(self.names, predictors)
        responses = self._name_responses([*predictors, *different])
        return design_of_columns(responses, predictors, positions, weights, categorical), options

    def _resolve_all(self, x: Any) -> list[str]:
        names = as_tuple(x)
        if not all(isinstance(name, str | Integral) for name in names):
            raise UnusableType("x must name columns of the data; arrays go in as regress(X, y)")
        return list(map(self.resolve, names))

    def _namesakes(self, role: str, beside: Table) -> tuple[list[str], list[str]]:
        """The columns that share a name with values beside the data: those that are them, and the rest."""
        names = self._known.intersection(beside.names) if self.table.named else set()
        same = [name for name in names if self._is_column(role, beside, name)]
        return same, [name for name in names if name not in same]

    def _is_column(self, role: str, beside: Table, name: str) -> bool:
        def values() -> Iterable[Table]:
            if role in self.spread:
                return (piece.table for piece in open_stream(self.spread[role]).peek(name))
            if beside is self.stream.first.y:
                return (piece.y or beside for piece in self.stream.peek(name))
            if beside is self.stream.first.weights:
                return (piece.weights or beside for piece in self.stream.peek(name))
            return [beside]

        if role in self.spread and not beside.named:
            return False
        try:
            return hold_the_same(lambda: (piece.table for piece in self.stream.peek(name)), values, name)
        except (TypeError, ValueError):  # a column that cannot be read is not these values
            return False

    def _name_responses(self, reserved: Sequence[str]) -> tuple[str, ...]:
        if self.y is None:
            return (str(self.y_name),)
        if not self.y.names:
            raise ValueError("y has no columns")
        names = self.y.names
        while len(set(names).difference(reserved)) < len(names):
            names = tuple(f"{name}_{j}" if len(names) > 1 else f"{name}_" for j, name in enumerate(names))
        return names

    def select(
        self, design: Design, fitted: Design | None = None, in_place: bool = False, target: str | None = None
    ) -> Selection:
        """Find a design's columns in the data. `fitted` is the design that it was cut from, if any.

        `target` is the only variable that the pass explains. One `y` then stands in for all responses.
        """
        recipe, whole = design.recipe, (fitted or design).recipe
        predictors = recipe.predictor_columns
        places = self._match(predictors, [whole.positions, whole.predictor_columns, predictors])
        if recipe.responses:
            if self.y is None:
                places = self._find_responses(recipe, target, places)
            weighted = WEIGHTS in self.vectors or self.stream.first.weights is not None
            if recipe.weights is not None and not weighted and WEIGHTS not in self.roles:
                places[WEIGHTS] = self.resolve(recipe.weights)
        plain = {*recipe.responses}.difference(recipe.expressions)
        step = 0 if target and self.y and len(self.y.names) == 1 else 1
        return Selection(
            places | self.roles,
            {name: step * place for place, name in enumerate(recipe.responses if self.y else ())},
            None if self.table.named else len(self.names),
            design.label_columns.union(self.roles.keys() - {WEIGHTS}),
            frozenset({WEIGHTS, *plain}),
            in_place and design.is_plain and not design.label_columns,
            design.levels_by_column if self.stream.files else {},
        )

    def _find_responses(self, recipe: Recipe, target: str | None, places: dict[str, str]) -> dict[str, str]:
        """`places`, with the columns that the responses are made from."""
        own = target if target in recipe.responses else recipe.responses[0]
        find = self.find if self.table.named and not recipe.positions else lambda _: None
        # To name a column that the target is read from, such as a submodel's, says nothing new.
        if self.y_name is not None and not (target and self.y_name in map(find, recipe.columns([target]))):
            places = places | {own: self.y_name}
        for name in recipe.columns(name for name in (own, *recipe.responses) if name not in places):
            if (found := places.get(name) or find(name) or places.get(own)) is None:
                raise ValueError(f"the response is missing: pass y, or data with the column {name!r}")
            places = places | {name: found}
        return places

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
        return request if request.columns else Request(self.names[:1], frozenset(self.names[:1]))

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
