"""The moments of a design that has a wide factor, kept in room that follows its levels, not their square."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import isclose
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols import _core
from streamols._cached import cached
from streamols._core import BadCell, Moments, Rows
from streamols._core.levels import indicators
from streamols._core.levels.tally import QUAD, Floats, LevelSums, Tally, Tallying, origin_for, padded
from streamols._data.batch import WEIGHT
from streamols._data.labels import as_floats
from streamols._model.design import Design
from streamols._model.encoding import Encoded
from streamols._model.tallies import Tallied, Tallies, new_levels

_SAVED = ("wide_columns", "wide_origin", "wide_sums", "wide_weights")
_MODERATE = 1e60  # sums by level have no scales, so their products must stay well within float64


@dataclass(frozen=True)
class ByLevel:
    """It answers as `Moments` of all the columns would."""

    others: Moments
    """Of the columns other than the factor's indicators."""
    tally: Tally
    """Of the same columns, and `uncounted`."""
    levels: range
    """The columns of the indicators."""

    def __reduce__(self) -> tuple[Any, ...]:
        return ByLevel, (self.others, self.tally, self.levels)

    @property
    def width(self) -> int:
        return self.others.width + len(self.levels)

    @property
    def n_rows(self) -> int:
        return self.others.n_rows

    @property
    def n_read(self) -> int:
        return self.others.n_read

    @property
    def n_dropped(self) -> int:
        return self.others.n_dropped

    @property
    def n_excluded(self) -> int:
        return self.others.n_excluded

    @property
    def weight(self) -> float:
        return self.others.weight

    @property
    def serial(self) -> bool:
        return False

    @property
    def level_weights(self) -> Floats:
        return self.tally.factors[0].weight_parts[:, 0]

    @cached
    def expanded(self) -> Moments:
        return self.take(range(self.width))

    def means(self) -> Floats:
        return np.insert(self.others.means(), self.levels.start, self.level_weights / self.weight)

    def norms(self) -> Floats:
        rest = indicators.other_weights(self.tally.factors[0].weight_parts)
        return np.insert(
            self.others.norms(), self.levels.start, np.sqrt(self.level_weights / self.weight * rest)
        )

    def take(self, columns: Sequence[int]) -> Moments:
        factor = self.tally.factors[0]
        return indicators.with_indicators(
            self.others, self.tally.origin, factor.sums, factor.weight_parts, *self.locate(columns)
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        origin, (factor,), _ = self.tally
        columns = np.array([self.levels.start, self.levels.stop], np.int64)
        return self.others.to_arrays() | dict(
            zip(_SAVED, (columns, origin, factor.sums, factor.weight_parts), strict=True)
        )

    def locate(self, columns: Sequence[int] | NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Each column's place among the others, and among the levels; -1 where it has none."""
        places, levels = np.asarray(columns, np.intp), self.levels
        is_level = (places >= levels.start) & (places < levels.stop)
        among_others = places - len(levels) * (places >= levels.stop)
        return np.where(is_level, -1, among_others), np.where(is_level, places - levels.start, -1)

    def absorbing(self, design: Design) -> tuple[Design, Tallies] | None:
        """The design with the factor absorbed, and its tallies, unless that would store other columns."""
        spec, term = design.spec, (str(design.wide),)
        factors = {name: factor for name, factor in design.factors.items() if name != design.wide}
        options = spec.options._replace(baseline=tuple((name, design.baselines[name]) for name in factors))
        terms = tuple(other for other in spec.terms if other != term)
        narrow = Design(replace(spec, options=options, terms=terms, absorbed=(term,)), factors, design.kinds)
        if narrow.keys != design.keys[: self.levels.start] + design.keys[self.levels.stop :]:
            return None
        return narrow, Tallies([Tallied(narrow.keys, new_levels(narrow.spec), self.tally)])


def from_arrays(arrays: Mapping[str, NDArray[Any]], others: Moments, design: Design) -> ByLevel:
    """The inverse of `ByLevel.to_arrays`. The kernels trust the shapes."""
    levels, width = range(*arrays[_SAVED[0]].tolist()), padded(others.width)
    origin, sums, weights = floats = [np.array(arrays[name], float) for name in _SAVED[1:]]
    if not (
        [array.shape for array in floats]
        == [(width,), (width // QUAD, len(levels), 2 * QUAD), (len(levels), 2)]
        and all(np.isfinite(array).all() for array in floats)
        and (weights[:, 0] >= 0).all()
        and isclose(weights.sum(), others.weight)
        and levels.step == 1
        and len(design.dense) <= levels.start <= others.width
        and not others.serial
    ):
        raise ValueError("its sums by level contradict each other")
    return ByLevel(
        others,
        uncounted(Tally(origin, [LevelSums(sums, np.zeros(len(levels), np.int64), weights)], None)),
        levels,
    )


def uncounted(tally: Tally) -> Tally:
    """With weights, and 2 for the count of any level that has rows, so that none goes as a singleton."""
    sums, counts, weights = tally.factors[0]
    weights = np.column_stack([counts, np.zeros(len(counts))]) if weights is None else weights
    return tally._replace(factors=[LevelSums(sums, 2 * (weights[:, 0] > 0).astype(np.int64), weights)])


def narrowed(encoded: Encoded) -> Encoded:
    """With the wide factor's codes as the rows' keys, as an absorbed one's are, in place of its columns."""
    cells = list(encoded.cells)
    codes = cells.pop(encoded.design.crossed.index((str(encoded.design.wide),)))[0][:]
    rows = Rows(encoded.dense, encoded.numbers.get(WEIGHT), cells, encoded.batch.selected)
    return encoded._replace(rows=rows.with_keys([codes]), cells=cells)


def summarise(encoded: Encoded) -> ByLevel | None:
    """None for values of extreme size."""
    spec, levels, narrow = encoded.design.spec, encoded.design.wide_columns, narrowed(encoded)
    rows, (codes,), weights = narrow.rows, narrow.rows.keys, encoded.numbers.get(WEIGHT)
    screened, n_threads = rows, spec.options.n_threads
    if codes.min(initial=0) < 0:  # a factor of one level stands in, to drop the rows that lack theirs
        cells = [*narrow.cells, (np.minimum(codes, 0), 1, -1)]
        screened = Rows(encoded.dense, weights, cells, encoded.batch.selected)
    try:
        others = _core.summarise(screened, spec.allow_missing, False, n_threads, exact=True)
    except BadCell as error:
        columns = [*range(levels.start), *range(levels.stop, encoded.rows.width)]
        columns += [levels.start] * (screened is not rows) + [encoded.rows.width]
        raise BadCell(error.row, columns[error.column], error.problem) from None
    if not _is_moderate(others := others.take(range(rows.width))):
        return None
    if others.n_rows < rows.n_rows:
        codes = np.where(rows.usable(0, rows.n_rows), codes, np.int32(-1))
    tallying, sizes = Tallying(origin_for(others), 1, n_threads), [len(levels)]
    tallying.add_rows(
        rows, None if weights is None else np.asarray(as_floats(weights), float), [codes], sizes
    )
    return ByLevel(others, uncounted(tallying.finish(sizes)), levels)


def joined(parts: Sequence[tuple[Design, Moments | ByLevel]], design: Design) -> ByLevel | None:
    """Of consecutive rows, each laid out by a design of its own. None for values of extreme size."""
    if not all(isinstance(part, ByLevel) or _is_moderate(part) for _, part in parts):
        return None
    levels, sizes = design.wide_columns, [len(design.wide_columns)]
    pieces = []
    for own, part in parts:
        places = np.array(design.places_among(own.places), np.intp)
        columns, sources = np.delete(places, levels), places[levels.start : levels.stop]
        targets = np.flatnonzero(sources >= 0).astype(np.int32)
        pieces.append((*_select(part, columns, sources[targets]), targets))
    others = reduce(_core.merge, [moments for moments, _, _ in pieces])
    tallying = Tallying(origin_for(others), 1, 1)
    for _, tally, codes in pieces:
        tallying.add_tally(tally, [codes], sizes)
    return ByLevel(others, uncounted(tallying.finish(sizes)), levels)


def _select(
    part: Moments | ByLevel, columns: NDArray[np.intp], levels: NDArray[np.intp]
) -> tuple[Moments, Tally]:
    """The moments of some of its columns, and their sums by some of its indicators."""
    if isinstance(part, ByLevel):
        (places, strays), (_, codes) = part.locate(columns), part.locate(levels)
        if (strays < 0).all() and (codes >= 0).all():
            origin, (factor,), _ = part.tally.take(places.tolist())
            sums = LevelSums(
                factor.sums.take(codes, axis=1), factor.counts[codes], factor.weight_parts[codes]
            )
            return part.others.take(places.tolist()), Tally(origin, [sums], None)
        part = part.expanded  # another factor was the wide one in these rows
    others = part.take(columns.tolist())
    origin = origin_for(others)
    sums = LevelSums.zeros(len(origin) // QUAD, len(levels), True)
    indicators.read_indicators(part, origin, columns, levels, sums.sums, sums.weight_parts)
    return others, Tally(origin, [sums], None)


def _is_moderate(moments: Moments) -> bool:
    sizes = abs(np.concatenate([moments.means(), moments.norms(), [moments.weight]]))
    return bool(((sizes == 0) | ((sizes > 1 / _MODERATE) & (sizes < _MODERATE))).all())
