"""The passes for robust standard errors."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from streamols._core.residuals import sandwich
from streamols._data.batch import CLUSTER, WEIGHT, Batch, Name, Role
from streamols._data.errors import unknown_name
from streamols._data.opening import Data
from streamols._inference.instrument_tests import first_stages
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.sandwiches import robust_errors, white_errors
from streamols._inference.scores import Squares, Windows
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution
from streamols._model.encoding import Encoded
from streamols._model.spec import Spec
from streamols._model.specifying import names_within
from streamols._passes.running import run
from streamols._passes.second import SecondPass, Together, in_segments

KINDS = ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


def choose_kind(kind: object, is_clustered: bool, lags: object) -> str | None:
    """None leaves it to the model."""
    if kind is None or kind is True:
        if not is_clustered and lags is None:
            return None
        kind = "cluster" if is_clustered else "HAC"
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


def settled_kind(kind: str | None, spec: Spec) -> str:
    """HC2 and HC3 need each row's leverage, which the sums give with at most one absorbed factor."""
    if kind in ("HC2", "HC3") and (len(spec.absorbed) > 1 or spec.instruments):
        cause = "instruments" if spec.instruments else "more than one absorbed factor"
        raise ValueError(f"{kind} errors need each row's leverage, which is not known with {cause}: use HC1")
    return kind or ("HC1" if spec.absorbed or spec.instruments else "HC3")


def with_clusters(data: Data, cluster: Any) -> Data:
    if cluster is None:
        return data
    if _are_plain(data, cluster):  # opening them would cost more than a small fit
        return Data(data.data, data.y, data.weights, {CLUSTER: cluster}, progress=data.progress)
    return data.with_roles(cluster_roles(data, cluster))


def _are_plain(data: Data, cluster: Any) -> bool:
    """Whether they are an array, and a whole number for each of its rows."""
    return (
        type(data.data) is type(cluster) is np.ndarray
        and cluster.dtype.kind == "i"
        and cluster.ndim == 1
        and cluster.shape == data.data.shape[:1]
        and not data.read_options
    )


def cluster_roles(data: Data, cluster: Any) -> dict[Role, Any]:
    ways = [] if cluster is None else cluster if data.lists_columns("cluster", cluster) else [cluster]
    for way in ways:
        _require_one_column(way, data)
    return {Role(CLUSTER.part, j): way for j, way in enumerate(ways)}


def _require_one_column(way: Any, data: Data) -> None:
    if isinstance(way, str) and (several := names_within(way, data.bare.schema)):
        raise ValueError(
            f"there is no column {way!r}: to cluster by each, give the list {several}; for a cluster for "
            "each combination, make a column of those"
        )
    shape = getattr(way, "shape", ())  # of a Spark column, any name gives a column
    if isinstance(shape, tuple) and len(shape) == 2 and shape[1] > 1:
        raise ValueError(
            f"cluster has {shape[1]} columns: to cluster by each, give a list of their names or of the "
            "columns"
        )


def with_robust_errors(solution: Solution, data: Data, kind: str | None, lags: int | None) -> Solution:
    """The first stages get theirs in the same pass."""
    kind = settled_kind(kind, solution.spec)
    given, roles, beside = data.others or {}, dict[Name, Role](), None
    if len(given) == 1 and _are_plain(data, given.get(CLUSTER)):
        roles, beside = {CLUSTER: CLUSTER}, Batch({CLUSTER: given[CLUSTER]}, len(data.data))
    elif kind == "cluster":
        roles = {place: role for role, place in data.places.items() if role.part == CLUSTER.part}
    wide = solution if isinstance(solution, WideSolution) else None
    if wide and kind != "HAC" and len(roles) <= 1 and not wide.inner.basis.is_perfect:
        from streamols._passes.wide import with_level_errors

        return with_level_errors(wide, data, kind, next(iter(roles.items()), None))
    solutions = [solution := wide.dense if wide else solution]
    if solution.stages:
        solutions += first_stages(solution.with_errors(None)).values()
    if kind == "cluster":
        from streamols._passes.clustering import Clustering

        errors = run(Clustering(solutions, [*roles.values()], [*roles], beside), data)
    else:
        passes = [_NeweyWest(s, lags) if kind == "HAC" else _White(s, kind) for s in solutions]
        errors = run(Together(passes), data)
    return solution.with_errors(errors[0]._replace(first_stages=tuple(errors[1:])))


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
        return white_errors(self.solution, *whole, self._kind)


class _NeweyWest(SecondPass[Windows, RobustErrors]):
    needs_order = "HAC"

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
        return robust_errors(
            self.solution, whole.totals, whole.meat, 1 / (self._lags + 1), self.solution.df_resid, label
        )
