"""The pass for robust standard errors."""

from __future__ import annotations

from functools import partial
from math import nan, sqrt
from numbers import Integral
from typing import Any

import numpy as np

from streamols._core import Rows
from streamols._core.residuals import sandwich
from streamols._data.chunks import Chunk
from streamols._data.clusters import CLUSTER, cluster_keys
from streamols._data.errors import UnusableCell, unknown_name
from streamols._inference import scores
from streamols._inference.basis import Basis
from streamols._inference.regression import Floats
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.scores import Clusters, Run, Squares, Windows
from streamols._passes import driver
from streamols._passes.prediction import is_numeric_array
from streamols._passes.segments import Data, Fitted

KINDS = ("HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


def choose_kind(kind: Any, cluster: Any, lags: Any, nobs: float) -> str:
    if kind is None:
        kind = "cluster" if cluster is not None else "HC3" if lags is None else "HAC"
    if not (isinstance(kind, str) and kind in KINDS):
        raise unknown_name("kind of robust error", kind, KINDS)
    if kind == "cluster" and cluster is None:
        raise ValueError("kind='cluster' needs cluster: a column's name, or a label for each row")
    if kind != "cluster" and cluster is not None:
        raise ValueError(f"cluster applies only to kind='cluster', not to {kind!r}")
    if kind != "HAC" and lags is not None:
        raise ValueError(f"lags applies only to kind='HAC', not to {kind!r}")
    if lags is not None and (
        isinstance(lags, bool) or not (isinstance(lags, Integral) and 0 <= int(lags) < nobs)
    ):
        raise ValueError(f"lags must be a whole number from 0, and below the {nobs:,} rows, not {lags!r}")
    return kind


def robust_errors(data: Data, fitted: Fitted, kind: str, cluster: Any, lags: int | None) -> RobustErrors:
    basis = fitted.basis
    if kind == "cluster":
        return _clustered(data, fitted, cluster)
    if kind == "HAC":
        return _newey_west(data, fitted, _default_lags(basis.nobs) if lags is None else int(lags))
    squares = fitted.run(data, partial(_sum_squares, fitted, {"HC2": 1, "HC3": 2}.get(kind, 0)), Squares.then)
    factor = basis.nobs / basis.df_resid if kind == "HC1" and basis.df_resid else 1.0
    errors = _errors(basis, *squares, factor, basis.df_resid, f"robust to unequal variances ({kind})")
    if basis.df_resid and np.isnan(errors.covariance).any():
        note = (
            f"{kind} errors are undefined, because a row has a leverage of 1, as the only row of a level "
            "has. HC0 and HC1 do not depend on leverage."
        )
        return errors._replace(note=note)
    return errors


def _newey_west(data: Data, fitted: Fitted, lags: int) -> RobustErrors:
    windows = fitted.run(data, partial(_sum_windows, fitted, lags), Windows.then)
    span = "1 lag" if lags == 1 else f"{lags:,} lags"
    label = f"robust to unequal variances and autocorrelation (Newey-West, {span})"
    return _errors(fitted.basis, windows.totals, windows.meat, 1 / (lags + 1), fitted.basis.df_resid, label)


def _default_lags(nobs: float) -> int:
    return int(4 * (nobs / 100) ** (2 / 9) + 1e-12)  # 51,200 rows give 16 exactly


def _clustered(data: Data, fitted: Fitted, cluster: Any) -> RobustErrors:
    basis, parts = fitted.basis, []
    if (
        is_numeric_array(cluster)
        and cluster.dtype == np.int64
        and cluster.shape == getattr(data.y, "shape", None)
    ):
        parts = fitted.on_arrays(data, partial(_sum_clusters, fitted, cluster, None))
    if not parts:
        source = data.source(cluster=cluster)
        parts = [driver.run(source, fitted.select(source), partial(_cluster_chunk, fitted), Clusters.then)]
    totals, runs = parts[0]
    basis.require_fitted_rows(totals)
    sums = scores.pool(runs).scores
    n_clusters = int(np.count_nonzero(sums[:, -1]))
    if n_clusters < 2:
        raise ValueError("clustered errors need at least 2 clusters, but all rows are in one")
    factor = n_clusters / (n_clusters - 1) * (basis.nobs - 1) / (basis.df_resid or nan)
    return _errors(
        basis, totals, sandwich.square(sums), factor, n_clusters - 1, f"clustered ({n_clusters:,} clusters)"
    )


def _errors(basis: Basis, totals: Floats, meat: Floats, factor: float, df: float, label: str) -> RobustErrors:
    basis.require_fitted_rows(totals)
    if basis.is_perfect:
        factor = 0.0 if basis.df_resid else nan
    covariance = basis.on_terms(meat) * (factor / basis.nobs)
    ordinary = 0.0 if basis.is_perfect else basis.spread**2
    return RobustErrors(covariance, ordinary, basis.unit / sqrt(basis.weight_scale), df, label)


def _sum_squares(fitted: Fitted, power: int, rows: Rows) -> Squares:
    def segment(start: int, stop: int) -> Squares:
        return Squares(*sandwich.heteroskedastic(rows, fitted.basis, power, start, stop))

    return fitted.fold(rows, segment, Squares.then, fitted.basis.n_terms**2 // 4)


def _sum_windows(fitted: Fitted, lags: int, rows: Rows) -> Windows:
    def segment(start: int, stop: int) -> Windows:
        totals, meat, first, last, fractional = sandwich.autocorrelated(rows, fitted.basis, lags, start, stop)
        if fractional >= 0:
            raise UnusableCell(fractional, "is not whole, so it cannot count rows in time")
        return Windows(totals, meat, first, last, lags)

    return fitted.fold(rows, segment, Windows.then, 16 * (lags + fitted.basis.n_terms))


def _cluster_chunk(fitted: Fitted, chunk: Chunk) -> Clusters:
    return fitted.on_chunk(partial(_sum_clusters, fitted, *cluster_keys(chunk)), chunk, CLUSTER)


def _sum_clusters(fitted: Fitted, labels: Any, places: Any, rows: Rows) -> Clusters:
    codes, keys = scores.number_keys(labels)
    if places is not None:
        codes = np.append(codes, np.int32(-1)).take(places, mode="wrap")
    scores.require_room(len(keys), fitted.basis.n_terms + 2)

    def segment(start: int, stop: int) -> Squares:
        totals, sums, unlabelled = sandwich.clustered(rows, fitted.basis, codes, len(keys), start, stop)
        if unlabelled >= 0:
            raise UnusableCell(unlabelled, "is missing, in a row that the fit used")
        return Squares(totals, sums)

    totals, sums = fitted.fold(rows, segment, Squares.then, len(keys) * (12 + fitted.basis.n_terms // 4))
    return Clusters(totals, (Run(keys, sums),))
