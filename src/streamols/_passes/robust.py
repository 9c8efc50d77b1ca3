"""The pass for robust standard errors."""

from __future__ import annotations

from functools import partial
from math import nan, sqrt
from numbers import Integral
from typing import Any

import numpy as np

from streamols._inference import scores
from streamols._inference.basis import Basis
from streamols._inference.regression import Floats
from streamols._inference.robust_errors import RobustErrors
from streamols._inference.scores import Clusters, Run, Squares, Windows, kernel
from streamols._input.clusters import CLUSTER, cluster_keys
from streamols._input.errors import unknown_name
from streamols._input.sources import WEIGHTS, Chunk, Source
from streamols._passes import driver
from streamols._passes.segments import Fitted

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


def robust_errors(source: Source, fitted: Fitted, kind: str, lags: int | None) -> RobustErrors:
    if kind == "cluster":
        return _clustered(source, fitted)
    basis = fitted.basis
    selection = source.select(fitted.design)
    if kind == "HAC":
        lags = _default_lags(basis.nobs) if lags is None else int(lags)
        windows = driver.run(source, selection, partial(_sum_windows, fitted, lags), Windows.then)
        span = "1 lag" if lags == 1 else f"{lags:,} lags"
        span = "1 lag" if lags == 1 else f"{lags:,} lags"
        label = f"robust to unequal variances and autocorrelation (Newey-West, {span})"
        return _errors(basis, windows.totals, windows.meat, 1 / (lags + 1), basis.df_resid, label)
    power = {"HC2": 1, "HC3": 2}.get(kind, 0)
    squares = driver.run(source, selection, partial(_sum_squares, fitted, power), Squares.then)
    factor = basis.nobs / basis.df_resid if kind == "HC1" and basis.df_resid else 1.0
    errors = _errors(basis, *squares, factor, basis.df_resid, f"robust to unequal variances ({kind})")
    if basis.df_resid and np.isnan(errors.covariance).any():
        note = (
            f"{kind} errors are undefined, because a row has a leverage of 1, as the only row of a level has. "
            "HC0 and HC1 do not depend on leverage."
        )
        return errors._replace(covariance=np.full_like(errors.covariance, nan), note=note)
    return errors


def _default_lags(nobs: float) -> int:
    return int(4 * (nobs / 100) ** (2 / 9) + 1e-12)  # 51,200 rows give 16 exactly


def _clustered(source: Source, fitted: Fitted) -> RobustErrors:
    basis = fitted.basis
    totals, runs = driver.run(
        source, source.select(fitted.design), partial(_sum_clusters, fitted), Clusters.then
    )
    basis.require_fitted_rows(totals)
    sums = scores.pool(runs).scores
    n_clusters = int(np.count_nonzero(sums[:, -1]))
    if n_clusters < 2:
        raise ValueError("clustered errors need at least 2 clusters, but all rows are in one")
    factor = n_clusters / (n_clusters - 1) * (basis.nobs - 1) / (basis.df_resid or nan)
    return _errors(
        basis, totals, kernel.square(sums), factor, n_clusters - 1, f"clustered ({n_clusters:,} clusters)"
    )


def _errors(basis: Basis, totals: Floats, meat: Floats, factor: float, df: float, label: str) -> RobustErrors:
    basis.require_fitted_rows(totals)
    if basis.is_perfect:
        factor = 0.0 if basis.df_resid else nan
    covariance = basis.to_fit @ basis.square_on_axes(meat) @ basis.to_fit.T * (factor / basis.nobs)
    return RobustErrors((covariance + covariance.T) / 2, basis.unit / sqrt(basis.weight_scale), df, label)


def _sum_squares(fitted: Fitted, power: int, chunk: Chunk) -> Squares:
    def segment(start: int, stop: int) -> Squares:
        return Squares(*kernel.heteroskedastic(rows, fitted.basis, power, start, stop))

    with fitted.encode(chunk) as rows:
        return fitted.fold(rows, segment, Squares.then, fitted.basis.n_terms**2 // 4)


def _sum_windows(fitted: Fitted, lags: int, chunk: Chunk) -> Windows:
    def segment(start: int, stop: int) -> Windows:
        totals, meat, first, last, fractional = kernel.autocorrelated(rows, fitted.basis, lags, start, stop)
        if fractional >= 0:
            raise chunk.fault(WEIGHTS, fractional, "is not whole, so it cannot count rows in time")
        return Windows(totals, meat, first, last, lags)

    with fitted.encode(chunk) as rows:
        return fitted.fold(rows, segment, Windows.then, 16 * (lags + fitted.basis.n_terms))


def _sum_clusters(fitted: Fitted, chunk: Chunk) -> Clusters:
    labels, places = cluster_keys(chunk)
    codes, keys = scores.number_keys(labels)
    if places is not None:
        codes = np.append(codes, -1).take(places, mode="wrap")
    scores.require_room(len(keys), fitted.basis.n_terms + 2)

    def segment(start: int, stop: int) -> Squares:
        totals, sums, unlabelled = kernel.clustered(rows, fitted.basis, codes, len(keys), start, stop)
        if unlabelled >= 0:
            raise chunk.fault(CLUSTER, unlabelled, "is missing, in a row that the fit used")
        return Squares(totals, sums)

    with fitted.encode(chunk) as rows:
        totals, sums = fitted.fold(rows, segment, Squares.then, len(keys) * (12 + fitted.basis.n_terms // 4))
    return Clusters(totals, (Run(keys, sums),))
