"""The checks of the assumptions, in words."""

from __future__ import annotations

from collections.abc import Sequence
from math import isnan

from streamols._data.errors import listing, printable
from streamols._inference.assumptions import Check, Checks, Finding, variance_tests
from streamols._inference.residuals import ResidualSummary
from streamols._inference.solution import Solution
from streamols._inference.sway import Deletion
from streamols._inference.wide import surveyed
from streamols._report.advice import NOTHING, Adviser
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
    "no collinearity",
)
VERDICTS = {
    Finding.FINE: "looks fine",
    Finding.SLIGHT: "looks fine",
    Finding.CHANCE: "looks fine",
    Finding.UNCONFIRMED: "cannot tell",
    Finding.UNKNOWN: "cannot tell",
}
VIOLATED = "violated"


class Verdicts(Table):
    """Its cells are sentences, so as text each row is a paragraph."""

    def to_text(self, width: int | None = None) -> str:
        lines = [self.title]
        for name, verdict, *sentences in zip(*(self[column] for column in self), strict=True):
            lines.append(f"  {name.capitalize()}: {verdict.upper() if verdict == VIOLATED else verdict}")
            shown = " ".join(sentence for sentence in sentences if sentence != NOTHING)
            lines.append(paragraph(printable(shown), width, " " * 6))
        return "\n".join(lines)


def verdict_table(checks: Checks, solution: Solution, summary: ResidualSummary, flags: bool) -> Table:
    """With `flags`, the advice is for the command."""
    describers = (_metric, _linearity, _outliers, _independence, _variance, _normality, _collinearity)
    evidence = [
        f"{check.reason[:1].upper()}{check.reason[1:]}."
        if check.finding is Finding.UNKNOWN
        else describe(
            check,
            solution if describe in (_metric, _outliers, _collinearity) else surveyed(solution),
            summary,
        )
        for check, describe in zip(checks, describers, strict=True)
    ]
    verdicts = ["doubtful" if check.doubtful else VERDICTS.get(check.finding, VIOLATED) for check in checks]
    advice = Adviser(checks, solution, summary, flags).on_each()
    columns = {"assumption": ASSUMPTIONS, "verdict": verdicts, "evidence": evidence, "advice": advice}
    return Verdicts(columns, "Assumptions", headers={name: name.capitalize() for name in columns})


def _metric(check: Check, solution: Solution, summary: ResidualSummary) -> str:
    if check.finding is Finding.FINE:
        return "The response is numeric, and " + (
            "each categorical predictor enters as indicators."
            if solution.design.factors
            else "so is every predictor."
        )
    few = f"The response takes only {check.effect:.0f} values in {count(summary.nobs)} rows."
    labels = f"Every value of {_listed(check.names)} has a label, as codes do."
    return " ".join([few] * (check.finding is not Finding.LABELLED) + [labels] * bool(check.names))


def _linearity(check: Check, solution: Solution, summary: ResidualSummary) -> str:
    if isnan(check.effect):
        return "The model has no numeric predictor, and its groups' means cannot bend."
    share = f"would explain {_percent(check.effect)} of the residual variation"
    if check.column is None:
        return f"A curve in the fitted values {share} (RESET, Bonferroni {_p(check.pvalue)})."
    name, f = solution.design.names[check.column], summary.squares[check.column].outcome.test.statistic
    return f"The square of {name} {share} (F = {f:.2f}, Bonferroni {_p(check.pvalue)})."


def _outliers(check: Check, solution: Solution, summary: ResidualSummary) -> str:
    if check.finding is Finding.DECISIVE:
        first = (
            f"Row {check.row} has a leverage of {number(check.effect, 3)}: it alone decides part of the fit."
        )
        several = summary.n_unit_leverage > 1
        return first + f" {count(summary.n_unit_leverage)} rows have a leverage of 1." * several
    if check.deletion and check.finding is Finding.INFLUENTIAL:
        rows = _rows(check.deletion).capitalize()
        pull = "pulls the fit to itself" if len({*check.deletion.rows}) == 1 else "together pull the fit"
        return f"{rows} {pull}. {_without(check.deletion, solution)}"
    has_leverage = surveyed(solution).basis.has_leverage
    kind = "deleted studentized" if has_leverage else "standardized"
    sentences = [
        f"The farthest from the fit is row {check.row}, with a {kind} residual of "
        f"{number(check.effect, 4)} (Bonferroni {_p(check.pvalue)})."
    ]
    if summary.share_beyond_3:
        sentences.append(f"{_percent(summary.share_beyond_3)} of the rows lie beyond ±3, where 0.27% would.")
    if check.deletion:
        sentences.append(_without(check.deletion, solution))
    elif far := check.tails:
        sentences.append(
            f"Without the {count(far.n_beyond)} rows beyond ±{far.limit:.1f}, the residuals' spread falls by "
            f"{1 - far.spread:.0%} or more."
        )
    elif check.finding is Finding.SLIGHT:
        largest = f": the largest Cook's distance is {number(summary.influential['cooks_distance'][0], 2)}"
        what = "the slopes" if solution.absorption else "the fit"
        sentences.append(f"No few rows sway {what}{largest * has_leverage}.")
    return " ".join(sentences)


def _rows(deletion: Deletion) -> str:
    rows = sorted({*deletion.rows})
    return f"row{'s' * (len(rows) > 1)} {_listed([*map(str, rows)], len(rows))}"


def _without(deletion: Deletion, solution: Solution) -> str:
    about, changes = "" if surveyed(solution).basis.has_leverage else "about ", []
    if (term := deletion.term) is not None and abs(deletion.shift) >= 0.5 * deletion.spread:
        before = float(solution.params[term])
        move = deletion.shift * float(solution.error_factors[term]) * solution.residual_std
        digits = next((n for n in range(3, 17) if number(before, n) != number(before + move, n)), 17)
        changes.append(
            f"the coefficient of {solution.terms[term]} goes from {number(before, digits)} "
            f"to {about}{number(before + move, digits)}"
        )
    if deletion.spread < 0.95 or not changes:
        changes.append(f"the residuals' spread falls by {about}{1 - deletion.spread:.0%}")
    some = f"{len(deletion.rows)} observation(s) of " * solution.repeats_rows
    return f"Without {some}{_rows(deletion)}, {', and '.join(changes)}."


def _independence(check: Check, solution: Solution, summary: ResidualSummary) -> str:
    expected = summary.expected_correlation
    return (
        f"Neighbouring residuals correlate at {check.effect:z.2f}"
        + f", where the factors' effects alone would leave {expected:.2f}" * (expected <= -0.02)
        + f" (Durbin-Watson {summary.durbin_watson:.3f}, {_p(check.pvalue)})."
    )


def _variance(check: Check, solution: Solution, summary: ResidualSummary) -> str:
    tests = "Breusch-Pagan" + " and White together" * ("white" in variance_tests(solution, summary))
    return (
        f"The residuals' spread varies with the predictors by about {check.effect:.0%} "
        f"({tests}, {_p(check.pvalue)})."
    )


def _normality(check: Check, solution: Solution, summary: ResidualSummary) -> str:
    return (
        f"Skewness is {summary.skewness:z.2f} and excess kurtosis {summary.kurtosis:z.2f} "
        f"(Jarque-Bera, {_p(check.pvalue)})."
    )


def _collinearity(check: Check, solution: Solution, summary: ResidualSummary) -> str:
    if check.finding is Finding.ALIASED:
        others = "the other terms" + " and the absorbed factors" * bool(solution.absorption)
        return f"There is no estimate for {_listed(check.names)}, which {others} determine exactly."
    if not check.names:
        return "There are no two variables to be collinear."
    vif = count(round(check.effect)) if 100 <= check.effect < 1e12 else number(check.effect, 3)
    largest = f"The largest VIF is {vif}, of {check.names[0]}"
    if check.finding is Finding.FINE:
        return f"{largest}."
    several = f"The variables {_listed(check.names)} nearly determine each other. " * (len(check.names) > 1)
    growth = number(check.effect**0.5, 2)
    return f"{several}{largest}: the others make its standard error {growth} times as large."


def _listed(names: Sequence[str], limit: int = 8) -> str:
    if not 1 < len(names) <= limit:
        return listing(names, limit, str)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _p(pvalue: float) -> str:
    shown = probability(float(f"{pvalue:.2g}"))
    return f"p < {shown[1:]}" if shown.startswith("<") else f"p = {shown}"


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%" if share >= 1e-5 else "under 0.001%"
