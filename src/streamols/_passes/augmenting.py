"""Tests of curvature by fitting again with more columns, in exact sums."""

from __future__ import annotations

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from streamols import _core
from streamols._core import Moments, Rows
from streamols._core.levels.absorbing import absorb
from streamols._core.levels.tally import Tally, Tallying, origin_for
from streamols._core.rows.extended import deviations
from streamols._data.batch import WEIGHT
from streamols._data.labels import as_floats
from streamols._inference.arithmetic import Floats, hypotenuse, length
from streamols._inference.curvature import Square, from_moments, kept_numeric_columns
from streamols._inference.effects import effects_of
from streamols._inference.residual_tests import SPANNED, Outcome, added_terms, undefined
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._passes.second import SecondPass

_N_POWERS = 2  # of the fitted value: the square and the cube


def _squares(solution: Solution, encoded: Encoded, columns: Sequence[int]) -> list[Floats]:
    """As squares.pxd takes them."""
    basis, observed, squares = solution.basis, solution.observed, []
    means, spreads = observed.means(), observed.norms() / sqrt(observed.weight)
    for j in columns:
        spread = spreads[j] or abs(means[j])
        with np.errstate(all="ignore"):
            t = deviations(encoded.dense[j], means[j]) / spread
            squares.append(t * (t if basis.centred.n_terms == basis.n_terms else t + means[j] / spread))
    return squares


def _preceded_by(added: Sequence[Floats], encoded: Encoded) -> Rows:
    cells = [(codes, size, by + len(added) * (by >= 0)) for codes, size, by in encoded.cells]
    return Rows([*added, *encoded.dense], encoded.numbers.get(WEIGHT), cells, encoded.batch.selected)


class Squaring(SecondPass[Moments, dict[int, Square]]):
    """For squares that the predictors so nearly span that float64 sums lose the rest."""

    takes_arrays = False

    def __init__(self, solution: Solution, columns: Sequence[int]) -> None:
        super().__init__(solution)
        self._columns = columns

    def on_batch(self, encoded: Encoded) -> Moments:
        rows = _preceded_by(_squares(self.solution, encoded, self._columns), encoded)
        return _core.summarise(rows, True, False, self.solution.spec.options.n_threads, exact=True)

    def merge(self, earlier: Moments, later: Moments) -> Moments:
        return _core.merge(earlier, later)

    def finish(self, whole: Moments) -> dict[int, Square]:
        n = len(self._columns)
        return dict(zip(self._columns, from_moments(self.solution, whole, whole, n, n), strict=True))


class _Sums(NamedTuple):
    moments: Moments
    tallying: Tallying


class Augmenting(SecondPass[tuple[Moments, Tally], tuple[Outcome, dict[int, Square]]]):
    """RESET and the squares with absorbed factors, whose effects must be taken out of those columns too.

    The combinations of levels are known from the fit.
    """

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        assert solution.absorption is not None
        self._absorption, self._effects = solution.absorption, effects_of(solution)
        self._sizes = [place.stop - place.start for place in solution.absorption.places]
        self._n_threads = solution.spec.options.n_threads
        self._columns = kept_numeric_columns(solution)
        self._n_added = len(self._columns) + _N_POWERS
        self._origin = origin_for(
            solution.observed.take([-1] * self._n_added + [*range(solution.moments.width)])
        )

    def on_batch(self, encoded: Encoded) -> tuple[Moments, Tally]:
        return self.close(self.add(None, encoded))

    def add(self, so_far: _Sums | None, encoded: Encoded) -> _Sums:
        solution, observed, weights = self.solution, self.solution.observed, encoded.numbers.get(WEIGHT)
        places = self._effects.places_of(encoded.rows.keys)
        fitted = _core.predict(
            solution.with_means.fit, encoded.rows, solution.predictors, True, self._n_threads
        )
        spread = solution.total_norm / sqrt(observed.weight) or 1.0
        u = (
            (fitted + self._effects.of_rows(places))[:, 0] - observed.means()[solution.responses[0]]
        ) / spread
        u[(places < 0).any(axis=0)] = np.nan
        rows = _preceded_by([*_squares(solution, encoded, self._columns), u * u, u * u * u], encoded)
        moments, codes = (
            _core.summarise(rows, True, False, self._n_threads, exact=True),
            list(encoded.rows.keys),
        )
        if moments.n_rows < rows.n_rows:
            usable = rows.usable(0, rows.n_rows)
            codes = [np.where(usable, own, np.int32(-1)) for own in codes]
        tallying = so_far.tallying if so_far else self._new_tallying()
        tallying.add_rows(
            rows, None if weights is None else np.asarray(as_floats(weights), float), codes, self._sizes
        )
        return _Sums(_core.merge(so_far.moments, moments) if so_far else moments, tallying)

    def close(self, so_far: _Sums) -> tuple[Moments, Tally]:
        return so_far.moments, so_far.tallying.finish(self._sizes)

    def merge(self, earlier: tuple[Moments, Tally], later: tuple[Moments, Tally]) -> tuple[Moments, Tally]:
        tallying = self._new_tallying()
        for _, tally in (earlier, later):
            tallying.add_tally(tally, None, self._sizes)
        return _core.merge(earlier[0], later[0]), tallying.finish(self._sizes)

    def finish(self, whole: tuple[Moments, Tally]) -> tuple[Outcome, dict[int, Square]]:
        solution, (moments, tally) = self.solution, whole
        if (
            np.concatenate([f.counts for f in tally.factors])
            != np.concatenate([self._absorption.counts[p] for p in self._absorption.places])
        ).any():
            raise ValueError("the data is not what the model was fitted on: its levels have other rows")
        tally = tally._replace(cells=self._absorption.cells)
        response = self._n_added + solution.responses[0]
        absorption = absorb(tally, moments, [response], solution.frequency, self._n_threads)
        squares = from_moments(
            solution, absorption.moments, absorption.within, self._n_added, len(self._columns)
        )
        return self._reset(absorption.within, response), dict(zip(self._columns, squares, strict=True))

    def _reset(self, within: Moments, response: int) -> Outcome:
        kept = [self._n_added + j for j in self.solution.kept_columns]
        fit = _core.solve(within, [*kept, *range(len(self._columns), self._n_added)], [response])
        if (rank := fit.rank - len(kept)) <= 0:
            return undefined(SPANNED)
        added, left = length(fit.effects(0)[len(kept) :]), fit.response_norms(0)[1]
        share = float(added / hypotenuse(added, left)) ** 2 if added else 0.0
        return added_terms(share, rank, self.solution.df_resid)

    def _new_tallying(self) -> Tallying:
        return Tallying(self._origin, len(self._sizes), self._n_threads, counts_cells=False)
