"""The passes for robust standard errors."""

from __future__ import annotations

from math import nan, sqrt
from numbers import Integral

import numpy as np

from streamols._core.residuals import sandwich
from streamols._data.batch import CLUSTER, WEIGHT
from streamols._data.errors import unknown_name
from streamols._data.keys import pile_up, read_keys
from streamols._data.opening import Data
from streamols._inference.arithmetic import Floats
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.scores import Clusters, Squares, Windows, pool, require_room
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._passes.running import run
from streamols._passes.second import SecondPass, in_segments

KINDS = ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_UNLABELLED = (
    "is missing, in a row that the fit used: give it a label, or leave such rows out of the fit with where"
)


def choose_kind(kind: object, is_clustered: bool, lags: object) -> str:
    if kind is None or kind is True:
        kind = "cluster" if is_clustered else "HC3" if lags is None else "HAC"
    if not (isinstance(kind, str) and kind in KINDS):
        raise unknown_name("kind of robust error", kind, KINDS)
    if kind == "cluster" and not is_clustered:
        raise ValueError("kind='cluster' needs cluster: a column's name, or a label for each row")
    if kind != "cluster" and is_clustered:
        raise ValueError(f"cluster applies only to kind='cluster', not to {kind!r}")
    if kind != "HAC" and lags is not None:
        raise ValueError(f"lags applies only to kind='HAC', not to {kind!r}")
    if lags is not None and (isinstance(lags, bool) or not isinstance(lags, Integral) or int(lags) < 0):
        raise ValueError(f"lags must be a whole number from 0, not {lags!r}")
    return kind


def with_robust_errors(solution: Solution, data: Data, kind: str, lags: int | None) -> Solution:
    if kind == "cluster":
        return solution.with_errors(run(_Clustered(solution), data))
    if kind == "HAC":
        return solution.with_errors(run(_NeweyWest(solution, lags), data))
    return solution.with_errors(run(_White(solution, kind), data))


class _White(SecondPass[Squares, RobustErrors]):
    def __init__(self, solution: Solution, kind: str) -> None:
        super().__init__(solution)
        self._kind, self._power = kind, {"HC2": 1, "HC3": 2}.get(kind, 0)

    def on_batch(self, encoded: Encoded) -> Squares:
        rows, basis = encoded.rows, self.solution.basis

        def segment(start: int, stop: int) -> Squares:
            return Squares(*sandwich.heteroskedastic(rows, basis, self._power, start, stop))

        return in_segments(self.solution, rows, segment, self.merge, basis.n_terms**2 // 4)

    def merge(self, earlier: Squares, later: Squares) -> Squares:
        return earlier.then(later)

    def finish(self, whole: Squares) -> RobustErrors:
        kind, df = self._kind, self.solution.df_resid
        factor = self.solution.nobs / df if kind == "HC1" and df else 1.0
        errors = _errors(self.solution, *whole, factor, df, f"robust to unequal variances ({kind})")
        note = (
            f"{kind} errors are undefined, because a row has a leverage of 1, as the only row of a level "
            "has. HC0 and HC1 do not depend on leverage."
        )
        return errors._replace(note=note) if df and np.isnan(errors.covariance).any() else errors


class _NeweyWest(SecondPass[Windows, RobustErrors]):
    def __init__(self, solution: Solution, lags: int | None) -> None:
        super().__init__(solution)
        if lags is not None and lags >= solution.nobs:
            raise ValueError(f"lags must be a whole number below the {solution.nobs:,} rows, not {lags!r}")
        # The small addend has 51,200 rows give 16 exactly.
        self._lags = int(4 * (solution.nobs / 100) ** (2 / 9) + 1e-12 if lags is None else lags)

    def on_batch(self, encoded: Encoded) -> Windows:
        rows, basis, lags = encoded.rows, self.solution.basis, self._lags

        def segment(start: int, stop: int) -> Windows:
            totals, meat, first, last, fractional = sandwich.autocorrelated(rows, basis, lags, start, stop)
            if fractional >= 0:
                raise encoded.batch.fault(WEIGHT, fractional, "is not whole, so it cannot count rows in time")
            return Windows(totals, meat, first, last, lags)

        return in_segments(self.solution, rows, segment, self.merge, 16 * (lags + basis.n_terms))

    def merge(self, earlier: Windows, later: Windows) -> Windows:
        return earlier.then(later)

    def finish(self, whole: Windows) -> RobustErrors:
        span = "1 lag" if self._lags == 1 else f"{self._lags:,} lags"
        label = f"robust to unequal variances and autocorrelation (Newey-West, {span})"
        return _errors(
            self.solution, whole.totals, whole.meat, 1 / (self._lags + 1), self.solution.df_resid, label
        )


_Pile = tuple[Floats, tuple[Clusters, ...]]


class _Clustered(SecondPass[_Pile, RobustErrors]):
    keys, takes_arrays = (CLUSTER,), False

    def on_batch(self, encoded: Encoded) -> _Pile:
        rows, basis = encoded.rows, self.solution.basis
        numbering = read_keys(encoded.batch, self.keys, True, rows.n_rows // 16)
        codes, n_clusters = np.ascontiguousarray(numbering.groups()), len(numbering.keys[0])
        require_room(n_clusters, basis.n_terms + 2)

        def segment(start: int, stop: int) -> Squares:
            totals, sums, unlabelled = sandwich.clustered(rows, basis, codes, n_clusters, start, stop)
            if unlabelled >= 0:
                raise encoded.batch.fault(CLUSTER, unlabelled, _UNLABELLED)
            return Squares(totals, sums)

        totals, sums = in_segments(
            self.solution, rows, segment, Squares.then, n_clusters * (12 + basis.n_terms // 4)
        )
        seen = slice(None) if sums[:, -1].all() else sums[:, -1] > 0
        return totals, (Clusters([keys[seen] for keys in numbering.keys], sums[seen]),)

    def merge(self, earlier: _Pile, later: _Pile) -> _Pile:
        return earlier[0] + later[0], pile_up(earlier[1] + later[1], pool)

    def finish(self, whole: _Pile) -> RobustErrors:
        solution, sums = self.solution, pool(whole[1]).scores
        solution.basis.require_fitted_rows(whole[0])
        if (count := len(sums)) < 2:
            raise ValueError("clustered errors need at least 2 clusters, but all rows are in one")
        factor = count / (count - 1) * (solution.nobs - 1) / (solution.df_resid or nan)
        return _errors(
            solution, whole[0], sandwich.square(sums), factor, count - 1, f"clustered ({count:,} clusters)"
        )


def _errors(
    solution: Solution, totals: Floats, meat: Floats, factor: float, df: float, label: str
) -> RobustErrors:
    basis = solution.basis
    basis.require_fitted_rows(totals)
    if basis.is_perfect:
        factor = 0.0 if solution.df_resid else nan
    covariance = basis.on_terms(meat) * (factor / solution.nobs)
    ordinary = 0.0 if basis.is_perfect else basis.spread**2
    return RobustErrors(covariance, ordinary, basis.unit / sqrt(basis.weight_scale), df, label)
