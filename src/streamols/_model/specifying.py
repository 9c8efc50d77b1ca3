"""From a call's arguments to its spec. Only names and what the data declares decide, never any rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from streamols._data.batch import WEIGHT, Role, Y
from streamols._data.errors import UnusableType
from streamols._data.opening import Data, Heading
from streamols._data.source import Schema
from streamols._model.expressions import parse
from streamols._model.options import Options, as_tuple
from streamols._model.spec import Spec, Term


def specify(data: Data, x: Any, options: Options, exclude_rows: Any = None) -> Spec:
    if options.formula is not None and (x is not None or Y in data.places):
        raise ValueError("give either a formula, or y and x")
    if options.formula is None and Y not in data.places:
        raise ValueError("the response is missing: give y or a formula, or chunks that are (X, y) tuples")
    predictors = None if x is None else _resolve_all(x, data.schema)
    return _specify(
        data.heading, predictors, options, () if exclude_rows is None else _row_numbers(exclude_rows)
    )


@lru_cache(maxsize=32)
def _specify(
    heading: Heading, x: tuple[str, ...] | None, options: Options, excluded: tuple[int, ...]
) -> Spec:
    schema, places = heading.schema, dict(heading.roles)
    own = namesakes(schema).values()
    rest = [name for name in free_columns(heading, options) if name not in own]
    absorbed = _absorbed(options, schema)
    endogenous: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()
    computed: frozenset[str] = frozenset()
    if options.formula is not None:
        from streamols._model.formula import read_formula

        formula = read_formula(options.formula, schema, rest)
        if absorbed and formula.absorbed:
            raise ValueError("give the absorbed factors either in absorb, or after a | in the formula")
        responses: tuple[str, ...] = (formula.response,)
        endogenous, instruments, absorbed = (
            formula.endogenous,
            formula.instruments,
            absorbed or formula.absorbed,
        )
        terms, constant = formula.terms + endogenous + instruments, formula.intercept
        computed, implied = formula.computed, formula.has_dot
    else:
        predictors = tuple(rest) if x is None else x
        schema.require_unique(predictors)
        responses = (str(places[Y]),) if places[Y] != Y else unlike(schema.beside[Y].names, predictors)
        terms, constant, implied = tuple((name,) for name in predictors), True, x is None
    mentioned = [column for name in computed for column in parse(name).columns]
    if options.where is not None:
        condition = parse(options.where, "where")
        condition.require_quotes(schema)
        mentioned += condition.columns
    spelled = {name: schema.resolve(name) for name in mentioned}
    numeric = {*map(schema.resolve, options.numeric)}
    marked = [name for name in computed if parse(name).is_factor]
    weights = places.get(WEIGHT, None if heading.declines_weights else schema.weights)
    if isinstance(weights, Role):
        weights = schema.beside[WEIGHT].names[0] if schema.beside[WEIGHT].named else None
    return Spec(
        options=options,
        responses=responses,
        terms=terms,
        computed=computed,
        categorical=frozenset([*map(schema.resolve, options.categorical), *marked]),
        numeric=frozenset([*numeric, *(name for name, column in spelled.items() if column in numeric)]),
        constant=constant,
        weights=weights,
        counts_cases=weights is not None and WEIGHT not in places,
        declines_weights=heading.declines_weights,
        beside=frozenset([role.part for role in schema.beside if role in (Y, WEIGHT)]),
        excluded_rows=excluded,
        positions=() if schema.named else schema.names,
        flat_y=Y not in schema.beside or schema.beside[Y].flat,
        implied=implied,
        absorbed=absorbed,
        endogenous=endogenous,
        instruments=instruments,
    )


def free_columns(heading: Heading, options: Options) -> tuple[str, ...]:
    """Those that have no other part, and so are the predictors unless others are named."""
    if not options.absorb:
        return heading.rest()
    taken = {name for term in _absorbed(options, heading.schema) for name in term}
    return tuple(name for name in heading.rest() if name not in taken)


def _absorbed(options: Options, schema: Schema) -> tuple[Term, ...]:
    """`a:b` crosses two columns, unless one has that name."""
    if len(options.absorb) > len(schema.names):
        raise ValueError(
            f"absorb takes the names of columns, not {len(options.absorb):,} values: put those in the data, "
            "and name their column"
        )
    for name in options.absorb:
        if (several := names_within(name, schema)) and ":" not in str(name):
            raise ValueError(
                f"there is no column {name!r}: to absorb each, give the list {several}; for a level for each "
                f"combination, {':'.join(several)!r}"
            )
    parts = (
        [n] if isinstance(n, int) or schema.find(n) else map(str.strip, n.split(":")) for n in options.absorb
    )
    terms = [tuple(dict.fromkeys(map(schema.resolve, names))) for names in parts]
    return tuple({frozenset(term): term for term in terms}.values())


def names_within(name: object, schema: Schema) -> list[str]:
    """The columns in text such as "a + b" or "a#b", if it names none itself."""
    if not isinstance(name, str) or schema.find(name) is not None:
        return []
    for separator in (r"[+#*:^,]+", r"[+#*:^,\s]+"):
        parts = [part.strip() for part in re.split(separator, name.strip())]
        if len(parts) > 1 and all(map(schema.find, parts)):
            return parts
    return []


def namesakes(schema: Schema) -> dict[Role, str]:
    """For each series beside a table, the column of its name."""
    return {
        Role(role.part, role.number + j): found
        for role, values in schema.beside.items()
        if schema.named and values.named
        for j, name in enumerate(values.names)
        if (found := schema.find(name)) is not None
    }


def unlike(names: tuple[str, ...], reserved: Sequence[str]) -> tuple[str, ...]:
    """Names for the responses that differ from each other and from the `reserved` ones."""
    if not names:
        raise ValueError("y has no columns")
    while len(set(names).difference(reserved)) < len(names):
        names = tuple(f"{name}_{j}" if len(names) > 1 else f"{name}_" for j, name in enumerate(names))
    return names


def _resolve_all(x: Any, schema: Schema) -> tuple[str, ...]:
    if (names := as_tuple(x)) == schema.names:
        return schema.names
    if not all(isinstance(name, str | Integral) for name in names):
        raise UnusableType("x must name columns of the data; arrays go in as regress(X, y)")
    return tuple(map(schema.resolve, names))


def _row_numbers(rows: Any) -> tuple[int, ...]:
    numbers = np.array(as_tuple(rows))
    if numbers.size and (numbers.ndim > 1 or numbers.dtype.kind not in "iu" or numbers.min() < 0):
        raise ValueError("exclude_rows must be row numbers, counted from 0; for a condition, use where")
    return tuple(np.unique(numbers).tolist())
