"""A fit for each window of rows."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from streamols import _core
from streamols._core import Rows
from streamols._core.batched import rolling
from streamols._core.batched.estimates import Estimates
from streamols._data.design import Design
from streamols._data.encoding import Encoded
from streamols._data.options import Options
from streamols._data.sources import Source
from streamols._passes.driver import each_chunk
from streamols._passes.fitting import State, merge, without_empty_levels
from streamols._passes.layout import Layout, check_width

MAX_TERMS = 500


def check_count(name: str, value: Any) -> int | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1):
        raise ValueError(f"{name} must be None or a whole number of rows from 1, not {value!r}")
    return None if value is None else int(value)


def fit_windows(
    source: Source, design: Design, options: Options, window: int | None, min_rows: int | None
) -> tuple[Layout, Estimates]:
    if window and min_rows and min_rows > window and options.weight_kind != "frequency":
        raise ValueError(f"min_rows is {min_rows:,}, but a window has only {window:,} rows")
    design, parts = _read(source, design, options)
    layout = Layout.of(design, options)
    keys = [design.keys[column] for column in layout.columns]
    if window and window < (n_terms := len(keys) - 1 + options.fit_intercept):
        raise ValueError(
            f"a window of {window:,} is too short for {n_terms:,} terms: it needs a row for each"
        )
    rows = rolling.Series([(rows, [own.places.get(k, -1) for k in keys]) for own, rows in parts], len(keys))
    problem = layout.problem(rows.roundoff(), min_rows)
    return layout, rolling.fit_windows(rows, window, problem, options.n_threads)


def _read(source: Source, design: Design, options: Options) -> tuple[Design, list[tuple[Design, Rows]]]:
    """Check and hold every chunk, since a level in the last one can change the terms of the first."""
    parts = []
    total: State | None = None
    for chunk in each_chunk(source, source.select(design)):
        encoded = Encoded(chunk, design, fixed=False)
        check_width(encoded.design, MAX_TERMS, "rolling")
        with encoded as rows:
            moments = _core.summarise(rows, options.allow_missing, False, options.n_threads)
        state = without_empty_levels(State(encoded.design, moments))
        total = state if total is None else merge(total, state)
        check_width(total.design, MAX_TERMS, "rolling")
        # A stream may fill the same buffer again.
        parts.append((encoded.design, rows if source.stream.in_memory else rolling.copy_rows(rows)))
    return total.design if total else design, parts
