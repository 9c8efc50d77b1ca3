"""The checks of the assumptions, in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streamols._data.errors import printable
from streamols._inference.arithmetic import quotient
from streamols._inference.assumptions import COOKS_DISTANCE, Check, Checks, Finding
from streamols._inference.residuals import Columns, ResidualSummary
from streamols._report.formatting import count, number, probability
from streamols._report.table import Table
from streamols._report.text import paragraph

ASSUMPTIONS = (
    "metric variables",
    "linearity",
    "no significant outliers",
    "independence",
    "constant variance",
    "normal residuals",
)
VERDICTS = {
    Finding.FINE: "looks fine",
    Finding.SLIGHT: "looks fine",
    Finding.CHANCE: "looks fine",
    Finding.UNKNOWN: "cannot tell",
}
VIOLATED = "violated"
ADVICE = {
    Finding.FINE: "Nothing to do.",
    Finding.SLIGHT: "Nothing to do: the departure is significant, but too small to matter.",
    Finding.CHANCE: "Nothing to do: with so few rows, that much can be chance.",
    Finding.UNKNOWN: "Judge it from how the data were gathered.",
    Finding.TWO_VALUES: "Use logistic regression; or read the fit as a probability, with robust "
    "errors (HC3).",
    Finding.FEW_VALUES: "If the values are ratings or codes rather than amounts, use an ordinal or a "
    "multinomial model.",
    Finding.CURVED: "Look at the residuals against the fitted values. Add a square or an interaction, "
    "or take logarithms. Mend this first: a curve can set off the other checks.",
    Finding.OUTLIER: "Check the outlying rows for mistakes, and compare the fit with and without them. "
    "Outliers can set off the other checks.",
    Finding.INFLUENTIAL: "Check that row for mistakes, and compare the fit with and without it.",
    Finding.DECISIVE: "Check that row's predictors for mistakes. Gather more rows like it, or merge "
    "its level with another.",
    Finding.CORRELATED: "If the rows are in order of time, use Newey-West errors (HAC); if they come "
    "in groups, clustered errors. If they are merely sorted, look for a missing predictor or a curve.",
    Finding.UNEQUAL: "Use robust errors (HC3) or weights, or take the logarithm of the response.",
    Finding.NOT_NORMAL: "Look at the Q-Q plot, and consider transforming the response. Prediction intervals "
    "are unreliable; with hundreds of rows, the tests of the coefficients mostly still hold.",
}
# What no residual can show.
CAVEATS = {
    "metric variables": "Declare a predictor categorical if its numbers are only codes.",
    "independence": "Only neighbouring rows were compared: if rows share a person or a place, "
    "cluster the errors.",
}


class Verdicts(Table):
    """Its cells are sentences, so as text each row is a paragraph."""

    def to_text(self, width: int | None = None) -> str:
        lines = [self.title]
        for name, verdict, *sentences in zip(*(self[column] for column in self), strict=True):
            lines.append(f"  {name.capitalize()}: {verdict.upper() if verdict == VIOLATED else verdict}")
            shown = " ".join(sentence for sentence in sentences if sentence != ADVICE[Finding.FINE])
            lines.append(paragraph(printable(shown), width, " " * 6))
        return "\n".join(lines)


def verdict_table(checks: Checks, summary: ResidualSummary, n_factors: int) -> Table:
    evidence = list(_evidence(checks, summary, n_factors))
    advice = [ADVICE[check.finding] for check in checks]
    for i, (name, check) in enumerate(zip(ASSUMPTIONS, checks, strict=True)):
        if check.finding is Finding.UNKNOWN:
            evidence[i] = f"{check.reason[:1].upper()}{check.reason[1:]}."
        elif check.finding is Finding.FINE:
            advice[i] = CAVEATS.get(name, advice[i])
    verdicts = ["doubtful" if check.doubtful else VERDICTS.get(check.finding, VIOLATED) for check in checks]
    columns = {"assumption": ASSUMPTIONS, "verdict": verdicts, "evidence": evidence, "advice": advice}
    return Verdicts(columns, "Assumptions", headers={name: name.capitalize() for name in columns})


def _evidence(checks: Checks, summary: ResidualSummary, n_factors: int) -> Iterator[str]:
    metric, linearity, outliers, independence, variance, normality = checks
    if metric.finding is Finding.FINE:
        yield "The response is numeric, and " + (
            "each categorical predictor enters as indicators." if n_factors else "so is every predictor."
        )
    else:
        yield f"The response takes only {metric.effect:.0f} values in {count(summary.nobs)} rows."
    yield (
        f"A curve in the fitted values would explain {_percent(linearity.effect)} of the residual variation "
        f"(RESET, {_p(linearity.pvalue)})."
    )
    yield _outlier_evidence(outliers, summary)
    yield (
        f"Neighbouring residuals correlate at {independence.effect:z.2f} "
        f"(Durbin-Watson {summary.durbin_watson:.3f}, {_p(independence.pvalue)})."
    )
    yield (
        f"The residuals' spread varies with the predictors by about {variance.effect:.0%} "
        f"(Breusch-Pagan and White together, {_p(variance.pvalue)})."
    )
    yield (
        f"Skewness is {summary.skewness:z.2f} and excess kurtosis {summary.kurtosis:z.2f} "
        f"(Jarque-Bera, {_p(normality.pvalue)})."
    )


def _outlier_evidence(check: Check, summary: ResidualSummary) -> str:
    if check.finding is Finding.DECISIVE:
        first = (
            f"Row {check.row} has a leverage of {number(check.effect, 3)}: it alone decides part of the fit."
        )
        several = summary.n_unit_leverage > 1
        return first + f" {count(summary.n_unit_leverage)} rows have a leverage of 1." * several
    if check.finding is Finding.INFLUENTIAL:
        return f"Row {check.row} pulls the fit to itself: its Cook's distance is {number(check.effect, 3)}."
    sentences = [
        f"The farthest from the fit is row {check.row}, with a deleted studentized residual of "
        f"{number(check.effect, 4)} (Bonferroni {_p(check.pvalue)})."
    ]
    if summary.share_beyond_3:
        sentences.append(f"{_percent(summary.share_beyond_3)} of the rows lie beyond ±3, where 0.27% would.")
    rows, distances = summary.influential["row"], summary.influential["cooks_distance"]
    if check.finding is Finding.OUTLIER and summary.n_unit_leverage:
        sentences.append(f"Row {rows[0]} has a leverage of 1.")
    elif check.finding is Finding.OUTLIER:
        sentences.append(f"Row {rows[0]} has the largest Cook's distance, {number(distances[0], 3)}.")
        sentences.append(_sway(summary.influential))
    return " ".join(sentences)


def _sway(influential: Columns) -> str:
    """A gross outlier swells s, and so hides its Cook's distance. Take s from the other rows too."""
    swelling = quotient(influential["deleted_studentized"], influential["studentized"]) ** 2
    rows = influential["row"][influential["cooks_distance"] * np.fmax(swelling, 1) >= COOKS_DISTANCE]
    if not len(rows):
        return "No one row sways the fit."
    return "It sways the fit." if rows[0] == influential["row"][0] else f"Row {rows[0]} sways the fit."


def _p(pvalue: float) -> str:
    shown = probability(float(f"{pvalue:.2g}"))
    return f"p < {shown[1:]}" if shown.startswith("<") else f"p = {shown}"


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%" if share >= 1e-5 else "under 0.001%"
