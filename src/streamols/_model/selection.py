"""Where a design's columns lie in some data, and what to ask its source for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from streamols._data.batch import KEPT, WEIGHT, Batch, Name, Role, Y
from streamols._data.errors import listing
from streamols._data.opening import Data, Heading
from streamols._data.request import Request
from streamols._data.source import Schema
from streamols._model.design import Design
from streamols._model.spec import Spec


class Selection(NamedTuple):
    """It is plain data, so it can travel to a worker."""

    places: Mapping[Name, Name]
    """The source's column for each of the model's, and for each role."""
    request: Request

    def of(self, batch: Batch) -> Batch:
        """Under the model's names. A chunk that is a tuple may bring weights of its own, or none."""
        places, columns = {WEIGHT: WEIGHT, **self.places}, batch.columns
        return batch._replace(
            columns={name: columns[place] for name, place in places.items() if place in columns}
        )


def select(
    design: Design,
    data: Data,
    fitted: Spec | None = None,
    target: str | None = None,
    keys: Sequence[Role] = (),
    more: Mapping[Name, Name] = {},
    keep: Sequence[str] = (),
) -> Selection:
    """
    Args:
        fitted: The spec of the fit that bound the design's kinds and levels, if one has.
        target: The only variable that the pass explains. One `y` then stands in for all responses.
        keys: The roles whose values are labels, such as the cluster.
        more: Further columns, each under a role.
        keep: Columns to carry along as they are stored.
    """
    places, request = _find(design.spec, data.heading, fitted, target, (*keys,), (*more.items(),), (*keep,))
    if data.source.paths:
        request = _with_kinds(request, design, places, keys, is_bound=fitted is not None)
    return Selection(places, request)


@lru_cache(maxsize=32)
def _find(
    spec: Spec,
    heading: Heading,
    fitted: Spec | None,
    target: str | None,
    keys: tuple[Role, ...],
    more: tuple[tuple[Name, Name], ...],
    keep: tuple[str, ...],
) -> Selection:
    schema, given = heading.schema, dict(heading.roles)
    places = _match(spec.predictor_columns, heading, fitted or spec)
    if spec.responses:
        places |= _find_responses(spec, schema, given.get(Y), target, places)
        if WEIGHT in given or (spec.weights is not None and not heading.declines_weights):
            places[WEIGHT] = given.get(WEIGHT) or schema.resolve(spec.weights)
    for name in spec.filter_columns:
        if name not in places:
            places[name] = schema.resolve(name)
        elif isinstance(places[name], Role) and (column := schema.find(name)):
            places[filtered(name)] = column
    places |= {role: given[role] for role in keys} | dict(more)
    columns = list(dict.fromkeys([place for place in places.values() if isinstance(place, str)]))
    request = Request(
        columns or schema.names[:1],
        verbatim=keep,
        numbered=bool(spec.excluded_rows),
        complete=spec.implied and fitted is None,
        zoneless=frozenset([p for name in spec.zoneless_columns if isinstance(p := places.get(name), str)]),
    )
    places |= {role: role for role in (Role(KEPT.part, j) for j in range(len(keep)))}
    return Selection(places, request)


def filtered(name: str) -> Role:
    """The column that a condition reads, where values given for the response have the same name."""
    return Role(f"condition's column {name!r}")


def _with_kinds(
    request: Request, design: Design, places: Mapping[Name, Name], keys: Sequence[Role], is_bound: bool
) -> Request:
    """What a file's reader must know to make sense of text."""

    def columns(names: Iterable[Name]) -> frozenset[str]:
        return frozenset([place for name in names if isinstance(place := places.get(name), str)])

    spec = design.spec
    declared, known = spec.label_columns(spec.categorical), spec.label_columns(design.factors)
    values = [name for name in places if isinstance(name, str) and name not in declared and name not in known]
    return request._replace(
        # A column that serves as more than a label, as a trend that is the cluster does, keeps its type.
        labels=(columns(declared) | columns(keys)) - columns(values) - columns([WEIGHT]),
        numbers=columns([WEIGHT]) | columns(set(spec.responses) - spec.numeric),
        numeric=columns([*spec.numeric, *(name for name in values if is_bound and name not in design.kinds)]),
        levels=dict.fromkeys(columns(name for name, kind in design.kinds.items() if kind == "text"), ())
        | {
            str(places[column]): factor.levels
            for name, factor in design.factors.items()
            for column in known.intersection(spec.columns([name]))
        },
        dates=columns(name for name, kind in design.kinds.items() if kind == "date"),
        durations=columns(name for name, kind in design.kinds.items() if kind == "duration"),
    )


def require_own_response(spec: Spec, data: Data) -> None:
    """A pass that cannot check its rows against the fit's must not take a `y` of doubtful scale."""
    given, computed = data.places.get(Y), spec.computed.intersection(spec.responses)
    if computed and given is not None and given not in [*map(data.schema.find, spec.columns(computed))]:
        raise ValueError(f"the response {min(computed)!r} is computed from the data: leave y out")


def _match(wanted: Sequence[str], heading: Heading, whole: Spec) -> dict[Name, Name]:
    """By name where both sides have names; else by position, in the first layout that is as wide."""
    schema = heading.schema
    if schema.names == whole.positions:
        return {name: name for name in wanted}
    if schema.named and (not whole.positions or all(map(schema.find, wanted))):
        return {name: schema.resolve(name) for name in wanted}
    if whole.absorbed and not whole.positions:
        raise ValueError(f"the model finds its absorbed factors by name: pass a table with {listing(wanted)}")
    names = heading.rest()
    for layout in (whole.positions, whole.predictor_columns, wanted):
        if len(layout) == len(names) and set(wanted) <= set(layout):
            places = dict(zip(layout, names, strict=True))
            return {name: places[name] for name in wanted}
    if not wanted:
        return {}
    raise ValueError(
        f"the data has {len(names)} column(s), but the model takes {len(wanted)}: {listing(wanted)}"
        + ("; pass a single row as [[a, b]]" if schema.flat else "")
    )


def _find_responses(
    spec: Spec, schema: Schema, given: Name | None, target: str | None, found: Mapping[Name, Name]
) -> dict[Name, Name]:
    """The columns that the responses are made from, or the values that are given for them."""
    if given == Y:
        width = len(names := schema.beside[Y].names)
        if names != spec.responses and set(names) == set(spec.responses):
            raise ValueError(f"y has the columns {names}, but it had {spec.responses} in fitting")
        if width != len(spec.responses) and not (target and width == 1):
            raise ValueError(f"y has {width} column(s), but it had {len(spec.responses)} in fitting")
        return {name: Role(Y.part, j % width) for j, name in enumerate(spec.responses)}
    own = target if target in spec.responses else spec.responses[0]
    find = (
        schema.find
        if schema.named == (not spec.positions) and (schema.named or spec.options.formula)
        else lambda _: None
    )
    places: dict[Name, Name] = {}
    # To name a column that the target is read from, such as a submodel's, says nothing new.
    if given is not None and given not in [*map(find, spec.columns([target] if target else spec.responses))]:
        places[own] = given
    for name in spec.columns(name for name in (own, *spec.responses) if name not in places):
        if (place := found.get(name) or find(name) or places.get(own)) is None:
            raise ValueError(f"the response is missing: pass y, or data with the column {name!r}")
        places[name] = place
    return places
