"""What to do about each finding, as a call or as the command's flags."""

from __future__ import annotations

import re
from keyword import iskeyword
from math import sqrt
from shlex import quote

from streamols._inference.assumptions import SHRINKAGE, Check, Checks, Finding
from streamols._inference.residuals import ResidualSummary
from streamols._inference.solution import Solution
from streamols._inference.wide import surveyed
from streamols._report.formatting import number

NOTHING = "Nothing to do."
_GENERAL = {
    Finding.FINE: NOTHING,
    Finding.SLIGHT: "Nothing to do: the departure is significant, but too small to matter.",
    Finding.CHANCE: "Nothing to do: with so few rows, that much can be chance.",
    Finding.UNCONFIRMED: "That much would matter, but so few rows cannot confirm it. Gather more, or "
    "judge it from what you know of the subject.",
    Finding.UNKNOWN: "Judge it from how the data were gathered.",
}
_LOGGED = re.compile(r"^(log|ln)|(?<![a-z])(log|ln)(?![a-z])", re.IGNORECASE)
_SKEWED = 0.2  # residuals; a logarithm would overshoot on those that are less so
_WIDE = 0.2  # a logarithm is nearly straight over a standard deviation of less than this share of the mean
_CLOCK = 1000  # a mean of so many standard deviations leaves a plain square few digits


class Adviser:
    def __init__(self, checks: Checks, solution: Solution, summary: ResidualSummary, flags: bool) -> None:
        self._checks, self._solution, self._summary, self._flags = checks, surveyed(solution), summary, flags
        self._errors = solution.robust.label if solution.robust else ""
        deletion = checks.outliers.deletion
        self._outliers_dominate = deletion is not None and deletion.spread <= SHRINKAGE

    def on_each(self) -> list[str]:
        advisers = (
            self._metric, self._linearity, self._outliers, self._independence, self._variance,
            self._normality, self._collinearity,
        )  # fmt: skip
        return [
            advise(check) or _GENERAL[check.finding]
            for check, advise in zip(self._checks, advisers, strict=True)
        ]

    def _say(self, call: str, flag: str) -> str:
        return flag if self._flags else call

    def _metric(self, check: Check) -> str | None:
        declare = self._say("categorical=[...]", "--categorical")
        if check.finding is Finding.FINE:
            has_numbers = bool(self._summary.squares)
            return f"If a predictor's numbers are only codes, name it in {declare}." if has_numbers else None
        if check.finding is Finding.UNKNOWN:
            return None
        sentences = []
        if check.finding is Finding.TWO_VALUES:
            robust = "" if self._errors else f", with {self._robust()}"
            sentences.append(f"Use logistic regression; or read the fit as a probability{robust}.")
        elif check.finding is Finding.FEW_VALUES or self._solution.response in check.names:
            sentences.append(
                "If the response's values are ratings or codes rather than amounts, use an ordinal or a "
                "multinomial model."
            )
        if {*check.names} - {self._solution.response}:
            sentences.append(f"Unless a labelled predictor's steps are equal, name it in {declare}.")
        return " ".join(sentences)

    def _linearity(self, check: Check) -> str | None:
        if check.finding is Finding.UNKNOWN and self._solution.stages:
            return "Diagnose the reduced form, with the instruments in place of the endogenous terms."
        if check.finding is not Finding.CURVED:
            return None
        if check.column is None:
            plot = self._say('plot("residuals")', "--html")
            remedy = (
                f"look at the residuals against the fitted values ({plot}), and add an interaction or a power"
            )
        else:
            remedy = self._add_square(check.column)
        log = f", or {log}" if (log := self._logarithm()) else ""
        if self._outliers_dominate:
            return f"Refit without the outliers first: they can pass for a curve. If it stays, {remedy}{log}."
        return f"{remedy[0].upper()}{remedy[1:]}{log}. Mend this first: a curve can set off the other checks."

    def _add_square(self, column: int) -> str:
        solution = self._solution
        spec, observed, variables = solution.spec, solution.observed, solution.design.variables(column)
        if spec.positions or solution.design.kinds.keys() & {*variables}:
            return f"add a column with the square of {solution.design.names[column]}, less its mean"
        base = " * ".join(map(self._written, variables))
        mean, spread = observed.means()[column], observed.norms()[column] / sqrt(observed.weight)
        if abs(mean) > _CLOCK * spread:
            base = f"({base} {'-' if mean > 0 else '+'} {number(abs(mean), 15)})"
        elif len(variables) > 1:
            base = f"({base})"
        return f"add I({base}**2) to {self._say('the formula', 'the model, written as a --formula')}"

    def _outliers(self, check: Check) -> str | None:
        if check.finding is Finding.SLIGHT:
            return "The farthest rows may still be worth checking for mistakes."
        if check.finding is Finding.DECISIVE:
            merge = ", or merge its level with another" * bool(self._solution.design.factors)
            return f"Check that row's predictors for mistakes. Gather more rows like it{merge}."
        if check.tails:
            listing = self._say("influence(data)", "--influence OUT")
            where = self._say("where=...", "--where")
            return (
                f"List them with {listing}, and see what they share, such as a code for missing values. "
                f"Compare the fit without them ({where})."
            )
        if not check.deletion:
            return None
        if not self._summary.is_ordered:
            return "The row numbers hold for this pass only. Find the rows with casewise(data, keep=...)."
        rows = sorted({*check.deletion.rows, *self._solution.spec.excluded_rows})
        without = self._say(f"exclude_rows={rows}", f"--exclude-rows {' '.join(map(str, rows))}")
        them = "that row" if len({*check.deletion.rows}) == 1 else "those rows"
        others = "Outliers can set off the other checks."
        if self._solution.absorption and not self._solution.basis.has_leverage and them == "those rows":
            others += f" They also shift the rows that share their levels, so begin with row {check.row}."
        return f"Check {them} for mistakes, and compare the fit with {without}. {others}"

    def _independence(self, check: Check) -> str | None:
        absorbed = [term[0] for term in self._solution.spec.absorbed if len(term) == 1]
        group = absorbed[0] if absorbed and absorbed[0] not in self._solution.spec.computed else None
        flag = f"--cluster {quote(group) if group else 'COLUMN'}"
        cluster = self._say(f"robust(data, cluster={repr(group) if group else '...'})", flag)
        if check.finding is Finding.FINE and not self._errors.startswith("clustered"):
            return f"Only neighbouring rows were compared: if rows share a person or a place, use {cluster}."
        if check.finding is not Finding.CORRELATED:
            return None
        if self._errors.startswith("clustered"):
            return "The clustered standard errors allow for it, if the rows that are alike share a cluster."
        if "Newey-West" in self._errors:
            return "The Newey-West standard errors allow for it, if their lags reach as far as it does."
        if group:
            return f"Cluster the errors: {cluster}."
        lags = self._say('robust(data, kind="HAC")', "--robust HAC")
        curve = "Mend the curve first: in sorted rows it alone makes neighbours alike. "
        return curve * (self._checks.linearity.finding is Finding.CURVED and check.effect > 0) + (
            f"If the rows are in order of time, use {lags}; if they come in groups, {cluster}. "
            "If they are merely sorted, look for a missing predictor."
        )

    def _variance(self, check: Check) -> str | None:
        if check.finding is not Finding.UNEQUAL:
            return None
        log = self._logarithm()
        if self._errors:
            mend = f" To mend those, {log}." if log else ""
            return f"The standard errors already allow for it, but intervals for a new row do not.{mend}"
        remedies = f"{self._robust()}{log and ', or '}{log}."
        if self._checks.independence.finding is Finding.CORRELATED:
            return f"Clustered and Newey-West errors allow for this too. Otherwise use {remedies}"
        return f"Use {remedies}"

    def _normality(self, check: Check) -> str | None:
        if check.finding is not Finding.NOT_NORMAL:
            return None
        plot, log = self._say('plot("qq")', "--html"), self._logarithm()
        tests = (
            "but with so many rows the tests of the coefficients mostly still hold"
            if self._solution.df_resid >= 100
            else "and with so few rows the tests of the coefficients may be too"
        )
        return (
            f"Look at the Q-Q plot ({plot}){log and ', and '}{log}. "
            f"Intervals for a new row are unreliable, {tests}."
        )

    def _collinearity(self, check: Check) -> str | None:
        if check.finding is Finding.ALIASED:
            return "Leave out what has no estimate, or one of the terms that determine it."
        if check.finding is not Finding.COLLINEAR:
            return None
        which = "one of them" if len(check.names) > 1 else check.names[0]
        return (
            f"To read such a coefficient by itself, leave {which} out of "
            f"{self._say('the model', '-x or --formula')}, or combine the variables. Predictions and the "
            "other coefficients do not suffer."
        )

    def _robust(self) -> str:
        return f"robust standard errors ({self._say('robust(data)', '--robust')})"

    def _logarithm(self) -> str:
        """Only of a positive amount that is not yet transformed, and has a long right tail."""
        name, spec, summary = self._solution.response, self._solution.spec, self._summary
        is_amount = self._checks.metric.finding is Finding.FINE and summary.is_positive
        observed, column = self._solution.observed, self._solution.responses[0]
        is_wide = observed.norms()[column] / sqrt(observed.weight) >= _WIDE * observed.means()[column]
        if not is_wide or self._outliers_dominate:
            return ""
        if not is_amount or name in spec.computed or _LOGGED.search(name) or not summary.skewness >= _SKEWED:
            return ""
        if spec.positions or "y" in spec.beside:
            return "try the logarithm of the response"
        return f"try log({self._written(name)}) as the response{self._say('', ' in --formula')}"

    def _written(self, name: str) -> str:
        """As a formula takes it."""
        if name in self._solution.spec.computed:
            return name if re.fullmatch(r"\w+\([^()]*\)", name) else f"({name})"
        return name if name.isidentifier() and not iskeyword(name) else f"`{name}`"
