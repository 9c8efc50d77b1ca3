"""The pass for clustered errors, one-way or multi-way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, combinations
from keyword import iskeyword

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.by_level import aligned_zeros
from streamols._core.residuals import clusters, sandwich
from streamols._core.residuals.clusters import Scores
from streamols._core.threads import cut, for_each
from streamols._data.batch import Batch, Name, Role
from streamols._data.levels import Codes, KeyColumn, Levels, read_key_column
from streamols._data.opening import Data
from streamols._inference.aliasing import warn_spelled_twice
from streamols._inference.arithmetic import Floats
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.sandwiches import clustered_errors
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._model.selection import Selection
from streamols._passes.second import SecondPass

Flags = NDArray[np.uint8]

MAX_WAYS = 6
MAX_SUMS = 1 << 30
_SEGMENT_SCORES = 1 << 17  # they are still in cache when they are added
_FEW_CLUSTERS = 64  # whose sums stay in cache however they lie
_ROWS_PER_CLUSTER = 16  # in a segment, from which it pays to give that sums of its own


def lacks_label(name: Name) -> str:
    problem = "is missing, in a row that the fit used: give it a label, or leave such rows out of the fit"
    if isinstance(name, Role):
        return problem
    condition = f"not isnan({name if name.isidentifier() and not iskeyword(name) else f'`{name}`'})"
    return f"{problem} with where={condition!r}"


class _Tables:
    """Of some fits' scores, by the clusters of each variable and of each crossing of them. It grows in
    place."""

    def __init__(self, sizes: Sequence[int], widths: Sequence[int]) -> None:
        self.widths, self.totals = widths, np.zeros((len(widths), 4))
        self.tables = [[_zeros(size, width) for width in widths] for size in sizes]
        self.seen = [np.zeros(size, np.uint8) for size in sizes]

    def add_alike(self, other: _Tables) -> None:
        """Its clusters have the same codes."""
        self.totals += other.totals
        for ours, theirs in zip(chain(*self.tables), chain(*other.tables), strict=True):
            ours[: len(theirs)] += theirs
        for seen, more in zip(self.seen, other.seen, strict=True):
            seen[: len(more)] |= more


class _Sums(_Tables):
    """With the clusters' labels."""

    def __init__(self, n_ways: int, widths: Sequence[int], n_absorbed_levels: Mapping[int, int]) -> None:
        self.levels = Levels([c for size in range(n_ways) for c in combinations(range(n_ways), size + 1)])
        super().__init__(self.levels.sizes, widths)
        self.homes = {
            (factor, way): np.full(count, -1, np.int32)
            for factor, count in n_absorbed_levels.items()
            for way in range(n_ways)
        }
        """For each absorbed factor that is nested in a cluster variable so far, each level's cluster."""

    def make_room(self) -> None:
        sizes, width = self.levels.sizes, sum(self.widths)
        if sum(sizes) * width > MAX_SUMS:
            raise ValueError(
                f"{sum(sizes):,} clusters would each keep {width:,} sums, but the limit is {MAX_SUMS:,} "
                "in all (8 GiB): use fewer terms or coarser clusters"
            )
        for number, size in enumerate(sizes):
            if size > (old := len(self.seen[number])):
                self.seen[number] = _lengthened(self.seen[number], max(size, 2 * old))
                self.tables[number] = [
                    _lengthened(table, max(size, 2 * old)) for table in self.tables[number]
                ]

    def add(self, other: _Sums) -> None:
        places = self.levels.add(other.levels)
        self.make_room()
        self.totals += other.totals
        for number, codes in enumerate(places):
            self.seen[number][codes] |= other.seen[number][: len(codes)]
            for table, more in zip(self.tables[number], other.tables[number], strict=True):
                sandwich.add_by_code(more[: len(codes)], codes, table)
        for (factor, way), homes in list(self.homes.items()):
            if (theirs := other.homes.get((factor, way))) is not None:
                met = np.flatnonzero(theirs >= 0).astype(np.int32)
            if theirs is None or not clusters.stay_nested(
                met, places[way][theirs[met]], np.ones(len(met), np.uint8), homes
            ):
                del self.homes[factor, way]


def _zeros(length: int, width: int) -> Floats:
    return aligned_zeros(length, width) if length > _FEW_CLUSTERS else np.zeros((length, width))


def _lengthened(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.zeros(length, array.dtype) if array.ndim == 1 else _zeros(length, array.shape[1])
    longer[: len(array)] = array
    return longer


class Clustering(SecondPass[_Sums, list[RobustErrors]]):
    """For several fits to the same rows. Plain arrays need not be opened if their clusters come `beside`."""

    def __init__(
        self,
        solutions: Sequence[Solution],
        roles: Sequence[Role],
        names: Sequence[Name],
        beside: Batch | None,
    ) -> None:
        super().__init__(solutions[0])
        if len(roles) > MAX_WAYS:
            raise ValueError(f"errors can be clustered by at most {MAX_WAYS} variables, not {len(roles)}")
        self.keys, self._solutions, self._names = roles, solutions, names
        self._beside, self.takes_arrays = beside, beside is not None
        self._n_threads = self.design.spec.options.n_threads
        self._same: dict[int, int] = {}
        """For a cluster variable that is an absorbed factor, that factor, whose codes then serve twice."""

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        selection = super().select(data, more)
        factors = {
            selection.places.get(name): j
            for j, (name, *others) in enumerate(self.design.spec.absorbed)
            if not others
        }
        places = [selection.places[role] for role in self.keys]
        self._same = {way: factors[place] for way, place in enumerate(places) if place in factors}
        return selection

    def on_batch(self, encoded: Encoded) -> _Sums:
        return self.add(None, encoded._replace(batch=self._beside or encoded.batch))

    def add(self, sums: _Sums | None, encoded: Encoded) -> _Sums:
        sums, rows = sums or self._new_sums(), encoded.rows
        columns = [
            KeyColumn(rows.keys[self._same[way]])
            if way in self._same
            else read_key_column(encoded.batch, role)
            for way, role in enumerate(self.keys)
        ]
        numbered = sums.levels.number(columns, True, self._n_threads)
        sums.make_room()
        codes, usable = [numbered[c] for c in sums.levels.factors], np.empty(rows.n_rows, np.uint8)
        width = self.solution.basis.n_numbers + 4
        step = max(_SEGMENT_SCORES // width // 1024, 1) * 1024
        bounds = cut(
            rows.n_rows, 4 * width, _ROWS_PER_CLUSTER * sums.levels.sizes[0] * sums.widths[0] // width + 1
        )
        if len(codes) == 1 and (len(bounds) > 2 or rows.n_rows <= 2 * step):
            self._add_in_segments(sums, encoded, codes[0], usable, bounds)
        else:
            self._add_in_turn(sums, encoded, codes, usable, step)
        for (factor, way), homes in list(sums.homes.items()):
            if not clusters.stay_nested(rows.keys[factor], codes[way], usable, homes):
                del sums.homes[factor, way]
        return sums

    def merge(self, earlier: _Sums, later: _Sums) -> _Sums:
        both = self._new_sums()
        both.add(earlier)
        both.add(later)
        return both

    def finish(self, whole: _Sums) -> list[RobustErrors]:
        crossings, sizes = whole.levels.factors, whole.levels.sizes
        counts = {
            str(name): int(np.count_nonzero(seen))
            for name, seen in zip(self._names, whole.seen, strict=False)
        }
        warn_spelled_twice(whole.levels, [*map(str, self._names)])
        errors = []
        for number, solution in enumerate(self._solutions):
            meat: Floats = sum(  # type: ignore[assignment]
                (-1) ** (len(crossing) + 1) * sandwich.square(tables[number][:size])
                for crossing, tables, size in zip(crossings, whole.tables, sizes, strict=True)
            )
            nested = {*self._same.values(), *(factor for factor, _ in whole.homes)}
            errors.append(clustered_errors(solution, whole.totals[number], meat, counts, nested))
        return errors

    def _new_sums(self) -> _Sums:
        places = self.solution.absorption.places if self.solution.absorption else ()
        widths = [clusters.width_of(solution.basis) for solution in self._solutions]
        return _Sums(
            len(self.keys),
            widths,
            {j: p.stop - p.start for j, p in enumerate(places) if j not in self._same.values()},
        )

    def _add_in_segments(
        self, sums: _Sums, encoded: Encoded, codes: Codes, usable: Flags, bounds: list[int]
    ) -> None:
        """Among few clusters of one variable, each thread keeps sums of its own."""

        def add_to(own: _Tables, start: int, stop: int) -> _Tables:
            for solution, table, totals in zip(self._solutions, own.tables[0], own.totals, strict=True):
                more, unlabelled = clusters.add_scores(
                    encoded.rows, solution.basis, usable, codes, table, own.seen[0], start, stop
                )
                self._require_label(encoded, 0, unlabelled)
                totals += more
            return own

        if len(bounds) == 2:
            add_to(sums, *bounds)
        else:
            blank = partial(_Tables, sums.levels.sizes, sums.widths)
            for_each(lambda *ends: add_to(blank(), *ends), sums.add_alike, bounds, self._n_threads)

    def _add_in_turn(
        self, sums: _Sums, encoded: Encoded, codes: Sequence[Codes], usable: Flags, step: int
    ) -> None:
        """Among many, one thread adds the scores that the others find."""
        rows = encoded.rows

        def find(start: int, stop: int) -> list[Scores]:
            return [clusters.find_scores(rows, s.basis, usable, start, stop) for s in self._solutions]

        def add(found: list[Scores]) -> None:
            for number, scores in enumerate(found):
                sums.totals[number] += scores.totals
                for way, own in enumerate(codes):
                    self._require_label(
                        encoded, way, scores.add_to(own, sums.tables[way][number], sums.seen[way])
                    )

        for_each(find, add, [*range(0, rows.n_rows, step), rows.n_rows], self._n_threads)

    def _require_label(self, encoded: Encoded, way: int, unlabelled: int) -> None:
        if unlabelled >= 0:
            raise encoded.batch.fault(self.keys[way], unlabelled, lacks_label(self._names[way]))
