"""A verdict on each assumption of least squares.

With few rows a large effect may be chance, and with many the slightest one is significant.
So an assumption is violated only if the departure is both significant and large enough to matter.
"""

from __future__ import annotations

from enum import Enum
from math import erfc, isnan, nan, sqrt
from typing import NamedTuple

import numpy as np

from streamols._inference.distributions import chi_square_tail, t_two_tails
from streamols._inference.residuals import ResidualSummary
from streamols._inference.solution import Solution

ALPHA = 0.01
ALPHA_DOUBT = 0.05
MIN_DF = 3
MAX_RATING_VALUES = 7
ROWS_PER_RATING_VALUE = 3

# The least effects that matter.
CURVATURE = 0.01  # of the residual sum of squares
OUTLIER = 3.0
COOKS_DISTANCE = 1.0
LEVERAGE = 0.9
AUTOCORRELATION = 0.1
SPREAD = 0.1  # the coefficient of variation of the errors' standard deviation
SKEWNESS = 0.5
KURTOSIS = 1.0


class Finding(Enum):
    FINE = "fine"
    SLIGHT = "significant, but too small to matter"
    CHANCE = "large, but not significant"
    UNKNOWN = "unknown"
    TWO_VALUES = "two values"
    FEW_VALUES = "few values"
    CURVED = "curved"
    OUTLIER = "outlier"
    INFLUENTIAL = "influential"
    DECISIVE = "decisive"
    CORRELATED = "correlated"
    UNEQUAL = "unequal"
    NOT_NORMAL = "not normal"


class Check(NamedTuple):
    finding: Finding
    pvalue: float = nan
    effect: float = nan
    row: int | None = None
    reason: str = ""
    """Why the finding is unknown."""
    doubtful: bool = False


class Checks(NamedTuple):
    metric: Check
    linearity: Check
    outliers: Check
    independence: Check
    variance: Check
    normality: Check


def check_assumptions(solution: Solution, summary: ResidualSummary) -> Checks:
    metric = _metric(summary)
    if summary.histogram is None:
        return Checks(metric, *[_unknown(summary, "standardized")] * 5)
    outliers = _outliers(solution, summary)
    if solution.df_resid < MIN_DF:
        too_few = Check(Finding.UNKNOWN, reason="there are too few rows")
        return Checks(
            metric, too_few, too_few if outliers.finding is Finding.FINE else outliers, *[too_few] * 3
        )
    independence = _independence(solution, summary)
    return Checks(
        metric, _linearity(summary), outliers, independence, _variance(summary), _normality(summary)
    )


def _weigh(finding: Finding, pvalue: float, effect: float, matters: bool) -> Check:
    if not matters:
        return Check(Finding.SLIGHT if pvalue < ALPHA else Finding.FINE, pvalue, effect)
    if pvalue >= ALPHA_DOUBT:
        return Check(Finding.CHANCE, pvalue, effect)
    return Check(finding, pvalue, effect, doubtful=pvalue >= ALPHA)


def _unknown(summary: ResidualSummary, statistic: str) -> Check:
    return Check(
        Finding.UNKNOWN, reason=summary.reasons.get(statistic, "the test is undefined for these data")
    )


def _metric(summary: ResidualSummary) -> Check:
    n_values = summary.n_response_values
    if n_values == 1:
        return Check(Finding.UNKNOWN, reason="the response is constant")
    if n_values > MAX_RATING_VALUES or summary.nobs < ROWS_PER_RATING_VALUE * n_values:
        return Check(Finding.FINE)
    finding = Finding.TWO_VALUES if n_values == 2 else Finding.FEW_VALUES
    return Check(finding, effect=n_values, doubtful=n_values > 2)


def _linearity(summary: ResidualSummary) -> Check:
    if isnan(summary.reset.pvalue):
        return _unknown(summary, "reset")
    share = summary.effect_sizes["reset"]
    return _weigh(Finding.CURVED, summary.reset.pvalue, share, share >= CURVATURE)


def _outliers(solution: Solution, summary: ResidualSummary) -> Check:
    """A row may lie far from the fit, or pull the fit to itself, or both."""
    worst, strong = summary.outliers, summary.influential
    df = solution.df_resid - 1
    if len(worst["row"]):
        size = float(worst["deleted_studentized"][0])
        pvalue = min(summary.nobs * float(t_two_tails(size, df)), 1.0)  # Bonferroni: it is the worst of all
        farthest = Check(Finding.FINE, pvalue, size, int(worst["row"][0]))
        if pvalue < ALPHA and abs(size) >= OUTLIER:
            return farthest._replace(finding=Finding.OUTLIER)
    else:
        farthest = _unknown(summary, "deleted_studentized")
    mean_leverage = solution.n_parameters / summary.nobs
    decisive = strong["leverage"] >= max(LEVERAGE, 3 * mean_leverage)
    decisive[: summary.n_unit_leverage] = True
    pvalues = t_two_tails(strong["deleted_studentized"], df)
    pulling = (strong["cooks_distance"] >= COOKS_DISTANCE) & (pvalues < ALPHA)
    for finding, rows, effect in [
        (Finding.DECISIVE, decisive, "leverage"),
        (Finding.INFLUENTIAL, pulling, "cooks_distance"),
    ]:
        for i in np.flatnonzero(rows):
            return Check(finding, float(pvalues[i]), float(strong[effect][i]), int(strong["row"][i]))
    return farthest


def _independence(solution: Solution, summary: ResidualSummary) -> Check:
    if solution.repeats_rows:
        return Check(Finding.UNKNOWN, reason="frequency weights hide the order of the observations")
    if isnan(summary.durbin_watson):
        return _unknown(summary, "durbin_watson")
    n, correlation = summary.nobs, 1 - summary.durbin_watson / 2
    # Fitting k terms that are smooth in the row order, such as a sorted factor's, itself leaves about −k/n.
    excess = max(correlation, -correlation - (solution.n_parameters - solution.spec.intercept) / n, 0)
    z = excess / sqrt((n - 2) / (n * n - 1))  # von Neumann's variance of the ratio
    return _weigh(Finding.CORRELATED, erfc(z / sqrt(2)), correlation, excess >= AUTOCORRELATION)


def _variance(summary: ResidualSummary) -> Check:
    pvalues, beyond_chance = [], 0.0
    for name in ("breusch_pagan", "white"):
        if not isnan((test := getattr(summary, name)).pvalue):
            # Residuals that share a level are correlated, so by chance their squares have R² = df/(n − df).
            share, n_free = summary.effect_sizes[name], summary.nobs - test.df
            pvalues.append(float(chi_square_tail(n_free * share, test.df)))
            beyond_chance = max(beyond_chance, share - test.df / n_free)
    if not pvalues:
        return _unknown(summary, "breusch_pagan")
    pvalue = min(len(pvalues) * min(pvalues), 1.0)
    # Var(e²) = (kurtosis + 2)·σ⁴, so heavy tails do not dilute this as they do R².
    # A standard deviation varies by half as much as its square.
    spread = sqrt(beyond_chance * max(summary.kurtosis + 2, 0)) / 2
    return _weigh(Finding.UNEQUAL, pvalue, spread, spread >= SPREAD)


def _normality(summary: ResidualSummary) -> Check:
    if isnan(summary.jarque_bera.pvalue):
        return _unknown(summary, "jarque_bera")
    excess = max(abs(summary.skewness) / SKEWNESS, abs(summary.kurtosis) / KURTOSIS)
    return _weigh(Finding.NOT_NORMAL, summary.jarque_bera.pvalue, excess, excess >= 1)
