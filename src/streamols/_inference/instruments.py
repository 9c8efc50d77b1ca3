"""Two-stage least squares, as least squares on other columns.

Each endogenous column x gives way to its first stage's fit x̂, and the response to y − b·(x − x̂). Least
squares on those has the slopes b of two stages, and its residuals are y − b·x, so all its errors and tests
are the right ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from streamols import _core
from streamols._core import Moments
from streamols._core.solve.replacement import Replacement
from streamols._core.solve.replacing import replaced
from streamols._data.errors import listing
from streamols._model.design import Coding, Design, columns_of


class Stages(NamedTuple):
    endogenous: tuple[int, ...]
    """Those that are not aliased anyway."""
    first: Coding
    """The terms of a first stage, the excluded instruments last."""
    replacements: tuple[Replacement, ...]
    aliased: tuple[int, ...]
    """The columns of excluded instruments that add nothing to the first stage."""


def instrumented(design: Design, coding: Coding, moments: Moments) -> tuple[Stages | None, Moments]:
    """The stages, if one of these terms is endogenous, and the moments of the second."""
    spec, response, intercept = design.spec, design.responses, design.spec.intercept
    if not (suspect := [":".join(term) for term in spec.endogenous if ":".join(term) in coding]):
        return None, moments
    columns, tolerance = columns_of(coding), spec.options.tolerance
    exogenous = columns_of({name: own for name, own in coding.items() if name not in suspect})
    every = [column for name in suspect for column in coding[name]]
    first = design.code([term for term in spec.terms if term not in spec.endogenous], spec.intercept)
    first_fit = _core.solve(moments, columns_of(first), every, intercept, tolerance)
    fitted = [Replacement.by_fitted(column, first_fit, number) for number, column in enumerate(every)]
    ordinary = _core.solve(moments, columns, response, intercept, tolerance)
    second = _core.solve(replaced(moments, fitted), columns, response, intercept, tolerance)
    endogenous = tuple(
        column for j, column in enumerate(columns) if column in every and j not in ordinary.aliased
    )
    if lost := [columns[j] for j in second.aliased if j not in ordinary.aliased]:
        n_excluded = first_fit.rank - _core.solve(moments, exogenous, response, intercept, tolerance).rank
        raise _too_few(design, endogenous, lost, n_excluded)
    correction = Replacement.by_fitted(response[0], second, 0).of_only(every).taken_from_target()
    replacements = (*(own.taken_from_target() for own in fitted), correction, *fitted)
    excluded = {column for term in spec.instruments for column in first[":".join(term)]}
    left_out = map(columns_of(first).__getitem__, first_fit.aliased)
    aliased = tuple(column for column in left_out if column in excluded)
    return Stages(endogenous, first, replacements, aliased), replaced(moments, replacements)


def _too_few(design: Design, endogenous: Sequence[int], lost: Sequence[int], n_excluded: int) -> ValueError:
    instruments = listing(map(":".join, design.spec.instruments))
    if n_excluded >= len(endogenous):
        return ValueError(
            f"the instruments ({instruments}) say nothing about {listing(design.term_names(lost, False))} "
            "beyond what they say about the other terms, so it has no estimate: add an instrument for it"
        )
    others = "the other terms" + " and the absorbed factors" * bool(design.spec.absorbed)
    return ValueError(
        f"there are too few instruments: {len(endogenous)} endogenous column(s), "
        f"{listing(design.term_names(endogenous, False))}, need as many, but {instruments} give(s) "
        f"{n_excluded} that {others} do not span"
    )
