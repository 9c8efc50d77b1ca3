"""Tables with a row for each row of the data, gathered in memory or written to a file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from itertools import count
from math import inf
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.residuals.measures import INFLUENCE
from streamols._core.residuals.per_row import CASEWISE
from streamols._data.batch import WEIGHT, Series
from streamols._data.kept import kept_array
from streamols._data.opening import Data
from streamols._inference.aliasing import warn
from streamols._inference.arithmetic import Floats
from streamols._inference.residual_summary import explain_gaps
from streamols._inference.solution import Solution
from streamols._inference.wide import surveyed
from streamols._model.options import UNSEEN, as_tuple, check_choice
from streamols._passes.per_row import INTERVALS, Casewise, Influence, Intervals, Sink
from streamols._passes.running import Pass, run
from streamols._report.table import Table

NO_LIMITS = "the effects of absorbed factors have no standard errors: list a factor as a term to get them"


def intervals(
    solution: Solution, data: Data, alpha: float, unseen: str, keep: object, out: Any, watch: Any = None
) -> Table | None:
    check_choice("unseen", unseen, UNSEEN)
    spec, weights, title = solution.spec, data.places.get(WEIGHT) if data.weights is not None else None, ""
    has_weights = bool(solution.log_weight) if spec.options.half_life else solution.is_weighted
    if weights is None and (spec.is_weighted or has_weights) and not spec.frequency:
        weights = data.schema.find(spec.weights) if spec.weights and data.weights is None else None
        title = "" if weights else ", for new rows of weight 1"
    if solution.absorption:
        weights, title = None, f" (NaN because {NO_LIMITS})"
    names = _kept_names(data, keep, INTERVALS)
    columns = _run(
        lambda sink: Intervals(solution, unseen, alpha, weights, names, sink, watch), data, out, {}
    )
    if columns is None and solution.absorption:
        warn(f"the limits are left empty, because {NO_LIMITS}")
    elif columns is None and title and data.weights is None:
        warn("the fit had weights, but the new rows have none: low and high are for a weight of 1")
    return (
        None
        if columns is None
        else Table(columns, f"Predictions with {100 * (1 - alpha):.10g}% intervals{title}")
    )


def influence(solution: Solution, data: Data, dfbetas: bool, keep: object, out: Any) -> Table | None:
    names = _kept_names(data, keep, (*INFLUENCE, "dfbetas"))
    labels = {_beside("dfbetas", names): solution.terms} if dfbetas else {}
    if (columns := _run(lambda sink: Influence(solution, dfbetas, names, sink), data, out, labels)) is None:
        return None
    n_unit_leverage = int(np.count_nonzero(columns[_beside("leverage", names)] == 1))
    reasons = dict.fromkeys(explain_gaps(surveyed(solution).basis, n_unit_leverage).values())
    return Table(
        columns, "Influence" + (f" (NaN because {'; '.join(reasons)})" if reasons else ""), labels=labels
    )


def casewise(solution: Solution, data: Data, threshold: float, keep: object, out: Any) -> Table | None:
    if isinstance(threshold, bool) or not (isinstance(threshold, Real) and 0 <= float(threshold) < inf):
        raise ValueError(f"threshold must be a number of standard deviations from 0, not {threshold!r}")
    limit, names = float(threshold), _kept_names(data, keep, CASEWISE)
    if (columns := _run(lambda sink: Casewise(solution, limit, names, sink), data, out, {})) is None:
        return None
    reason = explain_gaps(surveyed(solution).basis, 0).get("standardized")
    title = f"Rows with a standardized residual beyond ±{limit:.10g}"
    return Table(columns, title + (f" (none, because {reason})" if reason else ""))


def _kept_names(data: Data, keep: object, taken: Sequence[str]) -> list[str]:
    if not (keep if isinstance(keep, bool) else as_tuple(keep)) and type(data.data) is not np.ndarray:
        data.source.require_order("a table with a row for each row", "name an id column in keep")
    if isinstance(keep, bool):
        data.schema.require_unique(data.schema.names * keep)
        return list(data.schema.names * keep)
    names = list(dict.fromkeys(data.schema.resolve(name) for name in as_tuple(keep)))
    for name in set(names).intersection(taken):
        raise ValueError(f"the table has a column {name!r} of its own: rename the one that you keep")
    return names


def _beside(name: str, kept: Collection[str]) -> str:
    """The name of a figure. If a kept column has it, the figure is numbered, as SPSS's saved columns are."""
    return next(n for k in count(1) if (n := f"{name}_{k}") not in kept) if name in kept else name


def _renamed(figures: dict[str, Floats], kept: Collection[str]) -> dict[str, Floats]:
    return {_beside(name, kept): values for name, values in figures.items()} if kept else figures


def _run(
    make_pass: Callable[[Sink], Pass[Any, None]], data: Data, out: Any, labels: Mapping[str, list[str]]
) -> dict[str, NDArray[Any]] | None:
    """The columns, unless they went `out`: to a path, or to the command's writer."""
    if out is not None:
        from streamols._data.files.writing import TableWriter, writing_table

        with (
            nullcontext(out)
            if isinstance(out, TableWriter)
            else writing_table(out, data.source.paths) as writer
        ):
            return run(
                make_pass(
                    lambda kept, figures: writer.write(
                        kept, Table(_renamed(figures, kept), labels=labels).flattened()
                    )
                ),
                data,
            )
    parts: list[dict[str, NDArray[Any]]] = []

    def gather(kept: dict[str, Series], figures: dict[str, Floats]) -> None:
        parts.append({name: kept_array(series) for name, series in kept.items()} | _renamed(figures, kept))

    run(make_pass(gather), data)
    return (
        parts[0] if len(parts) == 1 else {name: _joined([part[name] for part in parts]) for name in parts[0]}
    )


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    parts = [part for part in parts if len(part)] or parts[:1]
    return np.concatenate(parts, dtype=object if len({part.dtype.kind for part in parts}) > 1 else None)
