"""RESET with absorbed factors, whose effects must be taken out of the fitted value's powers too."""

from __future__ import annotations

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from streamols import _core
from streamols._core import Moments, Rows
from streamols._core.levels.absorbing import absorb
from streamols._core.levels.tally import Tally, Tallying, origin_for
from streamols._data.batch import WEIGHT
from streamols._data.labels import as_floats
from streamols._inference.arithmetic import length
from streamols._inference.distributions import f_test
from streamols._inference.effects import effects_of
from streamols._inference.residual_tests import SPANNED, Outcome, undefined
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._passes.second import SecondPass

_POWERS = (0, 1)  # the columns of the square and the cube, before those of the design


class _Sums(NamedTuple):
    moments: Moments
    tallying: Tallying


class Augmenting(SecondPass[tuple[Moments, Tally], Outcome]):
    """Fits the model again with more columns. The combinations of levels are known from the fit."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        assert solution.absorption is not None
        self._absorption, self._effects = solution.absorption, effects_of(solution)
        self._sizes = [place.stop - place.start for place in solution.absorption.places]
        self._n_threads = solution.spec.options.n_threads
        self._origin = origin_for(
            solution.observed.take([-1] * len(_POWERS) + [*range(solution.moments.width)])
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
        cells = [(codes, size, by + len(_POWERS) * (by >= 0)) for codes, size, by in encoded.cells]
        rows = Rows([u * u, u * u * u, *encoded.dense], weights, cells, encoded.batch.selected)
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

    def finish(self, whole: tuple[Moments, Tally]) -> Outcome:
        solution, (moments, tally) = self.solution, whole
        if (
            np.concatenate([f.counts for f in tally.factors])
            != np.concatenate([self._absorption.counts[p] for p in self._absorption.places])
        ).any():
            raise ValueError("the data is not what the model was fitted on: its levels have other rows")
        *kept, response = (len(_POWERS) + j for j in (*solution.kept_columns, solution.responses[0]))
        tally = tally._replace(cells=self._absorption.cells)
        within = absorb(tally, moments, [response], solution.frequency, self._n_threads).within
        fit = _core.solve(within, [*kept, *_POWERS], [response])
        if (rank := fit.rank - len(kept)) <= 0:
            return undefined(SPANNED)
        if (df := solution.df_resid - rank) <= 0:
            return undefined("there are too few rows")
        added, left = length(fit.effects(0)[len(kept) :]), fit.response_norms(0)[1]
        share = (added / np.hypot(added, left)) ** 2 if added else 0.0
        return Outcome(f_test((added / left) ** 2 * df / rank if left else inf, rank, df), float(share))

    def _new_tallying(self) -> Tallying:
        return Tallying(self._origin, len(self._sizes), self._n_threads, counts_cells=False)
