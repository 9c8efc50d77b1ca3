"""From the findings of a pass to its summary, in the user's units."""

from __future__ import annotations

from collections.abc import Mapping
from math import isnan, nan

import numpy as np

from streamols._core.residuals.basis import Basis
from streamols._core.residuals.bins import Ranked, read_histogram
from streamols._core.residuals.findings import Findings
from streamols._core.residuals.measures import INFLUENCE, MEASURES, units_of
from streamols._inference import residual_tests as tests
from streamols._inference.curvature import Square
from streamols._inference.residuals import FEW_ROWS, Columns, Density, Histogram, ResidualSummary, Scatter

_STATISTICS = (
    "fitted", "standardized_fitted", "fitted_std_error", "adjusted_fitted", "residual", "standardized",
    "studentized", "deleted", "deleted_studentized", "mahalanobis", "cooks_distance", "leverage",
    "centered_leverage",
)  # fmt: skip
_ZERO = 1e-10  # of the response's spread: the fitted value and the residual add up to it with rounding
_NEED_ROOM = ("studentized", "deleted", "deleted_studentized", "cooks_distance", "dffits")
_NEED_SPREAD = ("standardized", "studentized", "deleted_studentized", "cooks_distance", "dffits")


def summarise(
    basis: Basis,
    findings: Findings,
    settled: Mapping[str, tests.Outcome],
    squares: Mapping[int, Square],
    expected_correlation: float,
) -> ResidualSummary:
    """`settled` has the tests that the findings cannot give."""
    n, sums = basis.nobs, findings.sums.powers
    reasons = explain_gaps(basis, int(sums.n_unit_leverage))
    perfect = reasons.get("standardized")
    outcomes = {
        name: tests.undefined(perfect) if perfect else settled.get(name) or test(basis, findings, sums)
        for name, test in [
            ("breusch_pagan", tests.breusch_pagan),
            ("white", tests.white),
            ("reset", tests.reset),
        ]
    }
    reasons |= {name: outcome.reason for name, outcome in outcomes.items() if outcome.reason}
    if perfect:
        squares = dict.fromkeys(squares, Square(tests.undefined(perfect)))
    if causes := dict.fromkeys(square.outcome.reason for square in squares.values() if square.outcome.reason):
        reasons["curvature"] = ", or ".join(causes)
    moments = tests.shape(basis, sums)
    skewness, kurtosis = tests.sample_shape(*moments, n)
    histogram = None if perfect else _histogram(findings)
    numbers = {
        "durbin_watson": tests.durbin_watson(basis, sums),
        "skewness": skewness,
        "kurtosis": kurtosis,
        "share_beyond_2": _share_beyond(histogram, 2),
        "share_beyond_3": _share_beyond(histogram, 3),
    }
    lack = perfect or ("the residuals are all equal" if isnan(moments[0]) else "there are too few rows")
    reasons |= {name: lack for name, value in (numbers | {"jarque_bera": moments[0]}).items() if isnan(value)}
    if isnan(sums.steps) and not perfect:
        reasons["durbin_watson"] = "the frequency weights are not whole"
    if isnan(sums.press):
        reasons["press"] = reasons.get("deleted", lack)
    by_fitted, by_leverage = [grid.read() for grid in findings.grids] or (None, None)
    return ResidualSummary(
        nobs=n,
        press=sums.press / basis.weight_scale * basis.unit * basis.unit,
        breusch_pagan=outcomes["breusch_pagan"].test,
        white=outcomes["white"].test,
        reset=outcomes["reset"].test,
        jarque_bera=tests.jarque_bera(*moments, n),
        effect_sizes={name: outcome.effect for name, outcome in outcomes.items()},
        squares=squares,
        expected_correlation=expected_correlation,
        is_positive=findings.least_response + basis.centre / basis.unit > _ZERO,
        suspects=findings.suspects,
        n_unit_leverage=int(sums.n_unit_leverage),
        n_response_values=len(findings.response_values),
        residual_statistics=_statistics(basis, findings),
        outliers=_table(basis, findings.outliers),
        influential=_table(basis, findings.influential),
        reasons=reasons,
        histogram=histogram,
        points=None if findings.grids else _table(basis, findings.points),
        by_fitted=by_fitted and Density(by_fitted[0] * basis.unit + basis.centre, *by_fitted[1:]),
        by_leverage=by_leverage and Density(*by_leverage),
        is_ordered=True,
        **numbers,
    )


def as_scatter(findings: Findings, predictor: str | None) -> Scatter:
    few = findings.totals[0] <= FEW_ROWS
    x, y = (findings.points if few else findings.outliers).values.T
    grid = None if few else findings.grids[0].read()
    return Scatter(predictor, x, y, grid and Density(*grid))


def explain_gaps(basis: Basis, n_unit_leverage: int) -> dict[str, str]:
    """Why columns of the influence table have NaN in rows that were used."""
    reasons: dict[str, str] = {}
    if n_unit_leverage:
        rows = "a row has" if n_unit_leverage == 1 else f"{n_unit_leverage:,} rows have"
        reasons |= dict.fromkeys(_NEED_ROOM, f"{rows} a leverage of 1, so the fit must pass through")
    if not basis.has_leverage:
        reason = "a row's leverage is not known with instruments, or with more than one absorbed factor"
        reasons |= dict.fromkeys((*_NEED_ROOM, "leverage", "centered_leverage", "mahalanobis"), reason)
    if basis.df_resid <= 1:
        reasons |= dict.fromkeys(("deleted_studentized", "dffits"), "there are too few rows")
    if basis.is_perfect:
        reason = "the fit is perfect" if basis.df_resid else "there are no more rows than coefficients"
        reasons |= dict.fromkeys(_NEED_SPREAD, reason)
    return reasons


def _table(basis: Basis, ranked: Ranked) -> Columns:
    scales, offsets, _ = units_of(basis)
    columns = dict(zip(INFLUENCE, (ranked.values[:, :-1] * scales + offsets).T.copy(), strict=False))
    if not basis.has_leverage:
        columns["slope_leverage"] = ranked.values[:, -1].copy()
    return {"row": ranked.rows, "count": ranked.counts, **columns}


def _statistics(basis: Basis, findings: Findings) -> Columns:
    count, total, squares = findings.sums.statistics.T
    scales, offsets, typical = units_of(basis)
    with np.errstate(all="ignore"):
        mean = total / count
        std = np.sqrt(np.maximum(squares - total * mean, 0.0) / np.where(count > 1, count - 1, nan))
        table = np.array([findings.least, findings.greatest, mean + typical, std, count])
        table[:2, findings.least > findings.greatest] = nan
        standardized = (table[:, 0] - mean[0] * np.array([1, 1, 1, 0, 0])) / (
            std[0] if std[0] > 1e-12 else nan
        )
        standardized[-1] = count[0]
        table[:4] *= scales
        table[:3] += offsets
    rows = dict(zip(MEASURES, table.T, strict=True)) | {"standardized_fitted": standardized}
    columns = np.array([rows[name] for name in _STATISTICS]).T.copy()
    return {"statistic": np.array(_STATISTICS)} | dict(
        zip(("min", "max", "mean", "std", "n"), columns, strict=True)
    )


def _histogram(findings: Findings) -> Histogram:
    edges, counts = read_histogram(findings.sums.histogram)
    first, last = np.flatnonzero(counts)[[0, -1]]
    return Histogram(edges[first : last + 2].copy(), counts[first : last + 1].copy())


def _share_beyond(histogram: Histogram | None, limit: float) -> float:
    if histogram is None:
        return nan
    edges, counts = histogram
    return float(counts[(edges[:-1] >= limit) | (edges[1:] <= -limit)].sum() / counts.sum())
