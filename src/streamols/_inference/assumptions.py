"""A verdict on each assumption of least squares.

With few rows a large effect may be chance, and with many the slightest one is significant.
So an assumption is violated only if the departure is both significant and large enough to matter,
and a gross departure that is not significant leaves the question open.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from itertools import islice
from math import erfc, isnan, nan, sqrt
from typing import NamedTuple

import numpy as np

from streamols._core.residuals.findings import N_SUSPECTS
from streamols._inference.distributions import chi_square_tail, t_two_tails
from streamols._inference.inflation import inflations, main_effects
from streamols._inference.residual_tests import SPANNED, Outcome
from streamols._inference.residuals import ResidualSummary
from streamols._inference.solution import Solution
from streamols._inference.sway import Deletion, Suspects, Tails, tails
from streamols._inference.wide import surveyed

ALPHA = 0.01
ALPHA_DOUBT = 0.05
MIN_DF = 3
MAX_RATING_VALUES = 7
ROWS_PER_RATING_VALUE = 3
PANEL_LEVELS = 10  # at least, and of at most so many rows on average:
PANEL_LEVEL_ROWS = 200

# The least effects that matter.
CURVATURE = 0.01  # of the residual sum of squares
OUTLIER = 3.0
SHIFT = 1.0  # of a slope, in its standard errors without the outliers
SHRINKAGE = 0.8  # of the residuals' standard deviation
JOINT_SHIFT = 2.0  # by rows that are no outliers one by one, in the whole fit's standard errors
COOKS_DISTANCE = 1.0
LEVERAGE = 0.9
AUTOCORRELATION = 0.1
SPREAD = 0.1  # the coefficient of variation of the errors' standard deviation
SKEWNESS = 0.5
KURTOSIS = 1.0
VIF_DOUBT = 10.0
VIF = 100.0

# The least that are gross.
GROSS_CURVATURE = 0.25
GROSS_AUTOCORRELATION = 0.4
GROSS_SPREAD = 0.3
GROSS_SHAPE = 2.0  # times the skewness or kurtosis that matters

MAX_JOINT_ROWS = 5
ROWS_PER_JOINT_ROW = 10
ALPHA_JOINT = 0.001


class Finding(Enum):
    FINE = "fine"
    SLIGHT = "significant, but too small to matter"
    CHANCE = "large, but not significant"
    UNCONFIRMED = "gross, but not significant"
    UNKNOWN = "unknown"
    TWO_VALUES = "two values"
    FEW_VALUES = "few values"
    LABELLED = "labelled"
    CURVED = "curved"
    OUTLIER = "outlier"
    MANY_OUTLIERS = "many outliers"
    INFLUENTIAL = "influential"
    DECISIVE = "decisive"
    CORRELATED = "correlated"
    UNEQUAL = "unequal"
    NOT_NORMAL = "not normal"
    COLLINEAR = "collinear"
    ALIASED = "aliased"


class Check(NamedTuple):
    finding: Finding
    pvalue: float = nan
    effect: float = nan
    row: int | None = None
    reason: str = ""
    """Why the finding is unknown."""
    doubtful: bool = False
    column: int | None = None
    """Of the term whose square was weighed."""
    names: Sequence[str] = ()
    """Of the variables involved."""
    deletion: Deletion | None = None
    tails: Tails | None = None


class Checks(NamedTuple):
    metric: Check
    linearity: Check
    outliers: Check
    independence: Check
    variance: Check
    normality: Check
    collinearity: Check


def check_assumptions(solution: Solution, summary: ResidualSummary, labelled: Sequence[str] = ()) -> Checks:
    """`labelled` are the variables that count as numbers, though each of their values has a label."""
    metric, collinearity = _metric(summary, labelled), _collinearity(solution, summary)
    whole, solution = solution, surveyed(solution)
    if summary.histogram is None:
        blank = _unknown(summary, "standardized")
        return Checks(metric, blank, blank, blank, blank, blank, collinearity)
    outliers = _outliers(whole, summary)
    if solution.df_resid < MIN_DF:
        blank = Check(Finding.UNKNOWN, reason="there are too few rows")
        outliers = blank if outliers.finding is Finding.FINE else outliers
        return Checks(metric, blank, outliers, blank, blank, blank, collinearity)
    return Checks(
        metric,
        _linearity(solution, summary),
        outliers,
        _independence(solution, summary),
        _variance(solution, summary, whole.n_absorbed),
        _normality(summary),
        collinearity,
    )


def _weigh(finding: Finding, pvalue: float, effect: float, size: float, least: float, gross: float) -> Check:
    if size < least:
        return Check(Finding.SLIGHT if pvalue < ALPHA else Finding.FINE, pvalue, effect)
    if pvalue >= ALPHA_DOUBT:
        return Check(Finding.UNCONFIRMED if size >= gross else Finding.CHANCE, pvalue, effect)
    return Check(finding, pvalue, effect, doubtful=pvalue >= ALPHA)


def _unknown(summary: ResidualSummary, statistic: str) -> Check:
    return Check(
        Finding.UNKNOWN, reason=summary.reasons.get(statistic, "the test is undefined for these data")
    )


def _metric(summary: ResidualSummary, labelled: Sequence[str]) -> Check:
    n_values = summary.n_response_values
    if n_values == 1:
        return Check(Finding.UNKNOWN, reason="the response is constant")
    if n_values > MAX_RATING_VALUES or summary.nobs < ROWS_PER_RATING_VALUE * n_values:
        return Check(Finding.LABELLED, doubtful=True, names=labelled) if labelled else Check(Finding.FINE)
    finding = Finding.TWO_VALUES if n_values == 2 else Finding.FEW_VALUES
    return Check(finding, effect=n_values, doubtful=n_values > 2, names=labelled)


def _linearity(solution: Solution, summary: ResidualSummary) -> Check:
    """A term's square says what to mend, so it goes before RESET unless that finds a graver fault."""
    outcomes: dict[int | None, Outcome] = {
        column: square.outcome for column, square in summary.squares.items()
    }
    outcomes[None] = reset = Outcome(summary.reset, summary.effect_sizes["reset"])
    outcomes = {column: outcome for column, outcome in outcomes.items() if not isnan(outcome.test.pvalue)}
    if not outcomes:
        is_flat = not solution.basis.n_numbers and summary.reasons["reset"] == SPANNED
        return Check(Finding.FINE) if is_flat else _unknown(summary, "reset")

    def weighed(column: int | None) -> Check:
        (_, df, pvalue), share, _ = outcomes[column]
        by_chance = np.ravel(df)[0] / solution.df_resid
        gross = by_chance + GROSS_CURVATURE * (1 - by_chance)
        pvalue = min(len(outcomes) * pvalue, 1.0)
        return _weigh(Finding.CURVED, pvalue, share, share, CURVATURE, gross)._replace(column=column)

    def gravity(check: Check) -> tuple[bool, bool, bool, bool, float]:
        is_curved = check.finding is Finding.CURVED
        names_term = is_curved and check.column is not None and not 2 * check.effect < reset.effect
        is_open = check.finding is Finding.UNCONFIRMED
        return is_curved, is_curved and not check.doubtful, names_term, is_open, check.effect

    return max(map(weighed, outcomes), key=gravity)


def _outliers(solution: Solution, summary: ResidualSummary) -> Check:
    """Rows count against the fit only if it would be another without them."""
    whole, solution, suspects = solution, surveyed(solution), Suspects(solution, summary.suspects)
    farthest, strong = _farthest(solution, summary), summary.influential
    alpha = ALPHA / max(summary.nobs, 1)
    swaying = [
        deletion
        for deletion in suspects.deletions(alpha)
        if abs(deletion.shift) >= SHIFT * deletion.spread or deletion.spread <= SHRINKAGE
    ]
    assert summary.histogram is not None
    far = tails(solution, summary.histogram, alpha)
    if far.spread <= SHRINKAGE and far.n_beyond > 1 and not (swaying and _explains(swaying[-1], far)):
        return farthest._replace(finding=Finding.MANY_OUTLIERS, tails=far)
    if swaying:
        return farthest._replace(finding=Finding.OUTLIER, deletion=swaying[-1])
    leverages = strong["leverage" if solution.basis.has_leverage else "slope_leverage"]
    decisive = leverages >= max(LEVERAGE, 3 * solution.n_parameters / summary.nobs)
    decisive[: summary.n_unit_leverage] = True
    alone = None
    for i in np.flatnonzero(decisive)[::-1]:
        alone = Check(Finding.DECISIVE, effect=float(leverages[i]), row=int(strong["row"][i]))
        if i >= summary.n_unit_leverage or not (solution.design.factors or solution.absorption):
            return alone
    n_joint = min(max(int(summary.nobs // ROWS_PER_JOINT_ROW), 1), MAX_JOINT_ROWS)
    for deletion in islice(suspects.deletions(), n_joint):
        is_one = len(deletion.rows) == 1
        if (
            is_one
            and (strong["cooks_distance"][summary.n_unit_leverage :] >= COOKS_DISTANCE).any()
            and deletion.pvalue < ALPHA
        ):
            return Check(Finding.INFLUENTIAL, deletion=deletion)
        if abs(deletion.shift) >= JOINT_SHIFT and _among_levels(whole, deletion) < (
            ALPHA_DOUBT if is_one else ALPHA_JOINT
        ):
            return Check(Finding.INFLUENTIAL, deletion=deletion, doubtful=True)
    # The only row of a level decides that level's coefficient, and leaves the others alone.
    return alone._replace(doubtful=True) if alone else farthest


def _among_levels(solution: Solution, deletion: Deletion) -> float:
    """Bonferroni's p for a factor's coefficient: of many small levels, some row moves its own by chance."""
    assert deletion.term is not None
    column = solution.predictors[deletion.term - solution.intercept]
    n_levels = next(len(own) for own in solution.coding.values() if column in own)
    return deletion.pvalue * float(n_levels) ** len(deletion.rows)


def _explains(deletion: Deletion, far: Tails) -> bool:
    """A gross outlier also puts the other rows of its level far from the fit, and those return when it
    goes."""
    n_rows = len(deletion.rows)
    return n_rows >= far.n_beyond or (n_rows < N_SUSPECTS and deletion.spread <= far.spread)


def _farthest(solution: Solution, summary: ResidualSummary) -> Check:
    worst = summary.outliers
    if not len(worst["row"]):
        return _unknown(summary, "deleted_studentized")
    size = float(worst["deleted_studentized" if solution.basis.has_leverage else "standardized"][0])
    tail = float(t_two_tails(size, solution.df_resid - 1))
    pvalue = min(summary.nobs * tail, 1.0)  # Bonferroni: it is the worst of all
    finding = Finding.SLIGHT if pvalue < ALPHA and abs(size) >= OUTLIER else Finding.FINE
    return Check(finding, pvalue, size, int(worst["row"][0]))


def _independence(solution: Solution, summary: ResidualSummary) -> Check:
    if solution.repeats_rows:
        return Check(Finding.UNKNOWN, reason="frequency weights hide the order of the observations")
    if isnan(summary.durbin_watson):
        return _unknown(summary, "durbin_watson")
    n, correlation = summary.nobs, 1 - summary.durbin_watson / 2
    # Fitting k terms that are smooth in the row order itself leaves about −k/n.
    beyond, slack = correlation - summary.expected_correlation, _n_unexpected(solution, summary) / n
    excess = max(beyond, -beyond - slack, 0)
    z = excess / sqrt((n - 2) / (n * n - 1))  # von Neumann's variance of the ratio
    pvalue = erfc(z / sqrt(2))
    return _weigh(Finding.CORRELATED, pvalue, correlation, excess, AUTOCORRELATION, GROSS_AUTOCORRELATION)


def _n_unexpected(solution: Solution, summary: ResidualSummary) -> float:
    """The parameters that the expected correlation does not allow for."""
    n_terms = solution.n_parameters - solution.spec.intercept
    return max(n_terms + summary.expected_correlation * solution.df_resid, 0)


def variance_tests(solution: Solution, summary: ResidualSummary) -> list[str]:
    """A large error moves its own small level's effect, so that White's test would take heavy tails for a
    fan."""
    n_levels = solution.n_absorbed + solution.basis.n_levels
    is_panel = n_levels >= max(PANEL_LEVELS, summary.nobs / PANEL_LEVEL_ROWS)
    return ["breusch_pagan"] if is_panel or isnan(summary.white.pvalue) else ["breusch_pagan", "white"]


def _variance(solution: Solution, summary: ResidualSummary, n_absorbed: int) -> Check:
    pvalues, beyond_chance = [], 0.0
    for name in variance_tests(solution, summary):
        if not isnan((test := getattr(summary, name)).pvalue):
            # Residuals that share a level are correlated, so by chance their squares have R² = df/(n − df).
            share, n_free = summary.effect_sizes[name], summary.nobs - n_absorbed - test.df
            pvalues.append(float(chi_square_tail(n_free * share, test.df)))
            beyond_chance = max(beyond_chance, share - test.df / n_free)
    if not pvalues:
        return _unknown(summary, "breusch_pagan")
    pvalue = min(len(pvalues) * min(pvalues), 1.0)
    # Var(e²) = (kurtosis + 2)·σ⁴, so heavy tails do not dilute this as they do R².
    # A standard deviation varies by half as much as its square.
    spread = sqrt(max(beyond_chance * (summary.kurtosis + 2) - _uneven_room(solution, summary), 0)) / 2
    return _weigh(Finding.UNEQUAL, pvalue, spread, spread, SPREAD, GROSS_SPREAD)


def _uneven_room(solution: Solution, summary: ResidualSummary) -> float:
    """A residual's variance is σ²·(1 − leverage), so it is less in a small level. The squared coefficient of
    variation of that."""
    if solution.basis.has_leverage:
        table = summary.residual_statistics
        variance = float(table["std"][table["statistic"] == "leverage"][0]) ** 2
    elif absorption := solution.absorption:
        sizes = absorption.weights if solution.frequency else absorption.counts
        levels = (sizes[place][absorption.counts[place] > 0] for place in absorption.places)
        variance = sum(float((1 / own).sum() / own.sum() - (len(own) / own.sum()) ** 2) for own in levels)
    else:
        variance = 0.0
    return variance * (summary.nobs / solution.df_resid) ** 2


def _normality(summary: ResidualSummary) -> Check:
    if isnan(summary.jarque_bera.pvalue):
        return _unknown(summary, "jarque_bera")
    excess = max(abs(summary.skewness) / SKEWNESS, abs(summary.kurtosis) / KURTOSIS)
    return _weigh(Finding.NOT_NORMAL, summary.jarque_bera.pvalue, excess, excess, 1, GROSS_SHAPE)


def _collinearity(solution: Solution, summary: ResidualSummary) -> Check:
    if aliased := main_effects(solution, solution.aliased_columns):
        return Check(Finding.ALIASED, names=solution.design.term_names(aliased, False))
    if not (found := inflations(solution, summary.squares)):
        return Check(Finding.FINE)
    name, vif = found[0]
    if vif < VIF_DOUBT:
        return Check(Finding.FINE, effect=vif, names=[name])
    names = [name for name, own in found if own >= VIF_DOUBT]
    return Check(Finding.COLLINEAR, effect=vif, doubtful=vif < VIF, names=names)
