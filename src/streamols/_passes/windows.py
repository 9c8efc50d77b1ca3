"""The pass that holds a series, since a level in its last row can change the terms of the first."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core import Rows
from streamols._core.batched.estimates import Estimates, Problem
from streamols._core.batched.rolling import fit_windows
from streamols._core.batched.series import Series, copy_rows
from streamols._core.batched.windows import Windows, arrange
from streamols._data.batch import WEIGHT, Mask, Name, Role
from streamols._data.keys import Keys, read_keys, unite
from streamols._data.labels import coding_on, missing_in, spell
from streamols._data.opening import Data
from streamols._data.times import TIME, as_ticks, join_times, read_times
from streamols._inference.arithmetic import Floats
from streamols._inference.many import check_width
from streamols._model.design import Design
from streamols._model.encoding import Encoded, encode
from streamols._model.reach import Reach
from streamols._model.selection import Selection
from streamols._model.summary import Summary
from streamols._passes.fitting import Summing
from streamols._passes.running import Pass

MAX_TERMS = 500
_SPARE_KEYS = 1 << 12


class Stretch(NamedTuple):
    """The rows of one batch that take part in windows, free of bad cells."""

    design: Design
    rows: Rows
    selected: Mask | None
    """Which of the batch's rows they are, if not all."""
    keys: Keys
    groups: NDArray[np.int32] | None
    """Each row's place among the keys."""
    times: NDArray[Any] | None
    row_labels: Any
    """Of the whole batch."""


class History(NamedTuple):
    summary: Summary
    stretches: list[Stretch]
    n_excluded: int


class Holding(Pass[History, History]):
    is_local, is_bound = True, False
    needs_order = "a window"

    def __init__(self, design: Design, copies: bool, keys: Sequence[Role], has_times: bool) -> None:
        """A stream may fill the same buffer again, so its rows need `copies`."""
        self.design, self._copies, self.keys, self._has_times = design, copies, keys, has_times
        self.takes_arrays = not (keys or has_times)

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        return super().select(data, {**more, TIME: data.places[TIME]} if self._has_times else more)

    def on_batch(self, encoded: Encoded) -> History:
        batch, spec = encoded.batch, self.design.spec
        n_excluded = 0 if batch.selected is None else batch.n_rows - int(np.count_nonzero(batch.selected))
        keys: Keys = []
        groups = times = None
        lacking: Any = np.False_
        if self.keys:
            with coding_on(spec.options.n_threads):
                numbering = read_keys(batch, self.keys, spec.allow_missing, _SPARE_KEYS)
            keys, groups = numbering.keys, numbering.groups()
            lacking = groups < 0
        if self._has_times:
            column = read_times(batch)
            times, timeless = np.ma.getdata(column), missing_in(column)
            if (
                not spec.allow_missing
                and (found := timeless & (batch.selected is None or batch.selected)).any()
            ):
                raise batch.fault(
                    TIME, int(found.argmax()), "is missing; missing='drop' leaves such rows out"
                )
            lacking = lacking | timeless
        if lacking is not np.False_ and lacking.any():  # such rows are in no window, and bring no level
            encoded = encode(batch._replace(selected=~lacking), self.design, None)
        check_width(encoded.design, MAX_TERMS, "rolling")
        summary, selected = Summing(self.design).on_batch(encoded), encoded.batch.selected
        rows = self._held(encoded)
        if selected is not None or self._copies:
            groups, times = (
                v if v is None else v.copy() if selected is None else v[selected] for v in (groups, times)
            )
        stretch = Stretch(encoded.design, rows, selected, keys, groups, times, batch.row_labels)
        return History(summary, [stretch], n_excluded)

    def merge(self, earlier: History, later: History) -> History:
        summary = earlier.summary.merge(later.summary)
        check_width(summary.design, MAX_TERMS, "rolling")
        earlier.stretches.extend(later.stretches)
        return History(summary, earlier.stretches, earlier.n_excluded + later.n_excluded)

    def finish(self, whole: History) -> History:
        return whole

    def _held(self, encoded: Encoded) -> Rows:
        if (selected := encoded.batch.selected) is None:
            return copy_rows(encoded.rows) if self._copies else encoded.rows
        weights = encoded.numbers[WEIGHT][selected] if WEIGHT in encoded.numbers else None
        cells = [(codes[selected], size, multiplier) for codes, size, multiplier in encoded.cells]
        return Rows([values[selected] for values in encoded.dense], weights, cells)


class Timeline:
    """The rows of a history, group by group."""

    def __init__(self, history: History) -> None:
        self._design, self._stretches = history.summary.design, history.stretches
        stretches, first = history.stretches, history.stretches[0]
        self._count = sum([stretch.rows.n_rows for stretch in stretches])
        self._bounds = self._order = self._places = self._selected = self.times = None
        self._keys, self._groups = first.keys, first.groups
        if any(stretch.selected is not None for stretch in stretches):
            masks = [np.ones(s.rows.n_rows, bool) if s.selected is None else s.selected for s in stretches]
            self._selected = np.concatenate(masks)
        if self._groups is not None and self._count:
            if len(stretches) > 1:
                places, self._keys = unite(stretches)
                self._groups = np.concatenate(
                    [own[s.groups] for own, s in zip(places, stretches, strict=True)]
                )
            groups = np.ascontiguousarray(self._groups)
            self._bounds, self._order, self._places = arrange(groups, len(self._keys[0]))
        if first.times is not None:
            times = join_times([s.times for s in stretches if s.times is not None])
            self.times = times if self._order is None else times.take(self._order)
            self._require_sorted(self.times)

    def windows(self, reach: Reach, n_early: int) -> Windows:
        n_rows, length, half_life, ages_in_time = reach.within_horizon()
        return Windows(
            self._count,
            n_rows,
            n_early,
            self._bounds,
            self._order,
            None if self.times is None else as_ticks(self.times),
            length,
            float(half_life or 0),
            ages_in_time,
            self._design.spec.options.n_threads,
        )

    def solve(self, windows: Windows, columns: Sequence[int], pose: Callable[[Floats], Problem]) -> Estimates:
        design, n_threads = self._design, self._design.spec.options.n_threads
        parts = []
        for own, rows, *_ in self._stretches:
            places = design.places_among(own.places)
            # Some levels occur only in dropped rows.
            unknown = sorted(set(range(len(own.dense), len(own.keys))).difference(places))
            parts.append((rows, [places[column] for column in columns], unknown))
        series = Series(parts, len(columns))
        if self._places is not None:
            series.reorder(self._places, n_threads)
        return fit_windows(series, windows, pose(series.roundoff()), n_threads)

    def spread(self, estimates: Estimates) -> Estimates:
        """With a row for each row of the data. One that was not selected has no fit."""
        if (selected := self._selected) is None:
            return estimates
        spread = Estimates.empty(len(selected), estimates.params.shape[1], of_windows=True)
        for target, values in zip(spread, estimates, strict=True):
            target[~selected], target[selected] = 0 if target is spread.nobs else np.nan, values
        return spread

    def index(self) -> Any:
        """The pandas index of the data, if it has one throughout."""
        for stretch in self._stretches:
            if stretch.row_labels is None:
                return None
        first, *others = (stretch.row_labels for stretch in self._stretches)
        index = first.append(others) if others else first.copy()
        n_rows = self._count if self._selected is None else len(self._selected)
        return index if len(index) == n_rows else None

    def _require_sorted(self, times: NDArray[Any]) -> None:
        ticks = as_ticks(times)
        falls = np.zeros(len(ticks) + 1, bool)
        np.less(ticks[1:], ticks[:-1], out=falls[1:-1])
        if self._bounds is not None:
            falls[self._bounds] = False
        if not falls.any():
            return
        items, rows = np.flatnonzero(falls), np.arange(len(ticks)) if self._order is None else self._order
        item = items[rows[items].argmin()]
        group = ""
        if self._groups is not None:
            key = [spell(column[self._groups[rows[item]]]) for column in self._keys]
            group = f" in group {', '.join(map(repr, key))}"
        if self._selected is not None:
            rows = np.flatnonzero(self._selected)[rows]
        raise ValueError(
            f"row {rows[item]}: the times are not sorted{group}, as {spell(times[item])} follows "
            f"{spell(times[item - 1])} in row {rows[item - 1]}: sort the rows by time"
            + ", or name the groups in by"
            * (not group)
        )
