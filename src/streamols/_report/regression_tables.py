"""The tables of a regression, with the headers under which they print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import nan, sqrt
from typing import Any

import numpy as np

from streamols._inference import association, hypotheses
from streamols._inference.arithmetic import Floats, length, quotient, squared
from streamols._inference.distributions import t_critical, t_two_tails
from streamols._inference.solution import Solution
from streamols._report.table import Table

HEADERS = {
    "a": "Variable",
    "b": "With",
    "beta": "Beta",
    "beta_in": "Beta in",
    "ci_high": "95% CI high",
    "ci_low": "95% CI low",
    "condition_index": "Condition index",
    "durbin_watson": "Durbin-Watson",
    "eigenvalue": "Eigenvalue",
    "entered": "Entered",
    "estimate": "B",
    "f": "F",
    "f_change": "F change",
    "mean": "Mean",
    "ms": "Mean square",
    "n": "N",
    "n_missing": "Missing",
    "p_one_tailed": "p (1-tailed)",
    "part": "Part",
    "partial": "Partial",
    "proportions": "",
    "removed": "Removed",
    "residual_std": "Std. error of the estimate",
    "rsquared": "R²",
    "rsquared_adj": "Adjusted R²",
    "rsquared_change": "R² change",
    "source": "Source",
    "ss": "Sum of squares",
    "std": "Std. deviation",
    "std_error": "Std. error",
    "step": "Step",
    "term": "Term",
    "tolerance": "Tolerance",
    "variable": "Variable",
    "vif": "VIF",
    "zero_order": "Zero-order",
}


def titled(title: str, columns: Mapping[str, Any], **style: Any) -> Table:
    """In the report's style, where a figure that does not apply is blank."""
    return Table(columns, title, **{"headers": HEADERS, "missing": "", **style})


def descriptives(solution: Solution) -> Table:
    columns = [*solution.responses, *solution.predictors]
    root_df = sqrt(solution.nobs - 1) if solution.nobs > 1 else nan
    return titled(
        "Descriptive statistics",
        {
            "variable": [solution.response, *solution.predictor_names],
            "mean": solution.moments.means()[columns],
            "std": solution.moments.norms()[columns] / root_df,
            "n": np.full(len(columns), solution.nobs),
        },
    )


def correlations(solution: Solution, among: Sequence[int] | None = None) -> Table:
    """The response with each predictor, and all pairs `among` some predictors, by default all."""
    columns = np.array([*solution.responses, *solution.predictors])
    names = np.array([solution.response, *solution.predictor_names], dtype=object)
    a, b = np.triu_indices(len(columns) if among is None else 1, 1, len(columns))
    if among is not None:
        first, second = 1 + np.array(among, dtype=int)[np.array(np.triu_indices(len(among), 1))]
        a, b = np.append(a, first), np.append(b, second)
    r, p = association.correlations(solution, columns[a], columns[b])
    return titled("Correlations", {"a": names[a], "b": names[b], "r": r, "p": p, "p_one_tailed": p / 2})


def anova(solution: Solution) -> Table:
    df = np.array([solution.df_model, solution.df_resid, solution.df_model + solution.df_resid])
    test = hypotheses.overall_test(solution)
    return titled(
        "ANOVA",
        {
            "source": ["Regression", "Residual", "Total"],
            "ss": squared(solution.norms),
            "df": df,
            "ms": squared(solution.norms) / np.where(df * [1, 1, 0], df, nan),
            "f": [test.statistic, nan, nan],
            "p": [test.pvalue, nan, nan],
        },
    )


def confidence_limits(solution: Solution, alpha: float) -> Floats:
    margins = t_critical(alpha, solution.df_errors) * solution.std_errors
    return np.array([solution.params - margins, solution.params + margins]).T


def coefficients(solution: Solution) -> Table:
    t = solution.tvalues
    low, high = confidence_limits(solution, 0.05).T
    return titled(
        "Coefficients",
        {
            "term": solution.terms,
            "estimate": solution.params,
            "std_error": solution.std_errors,
            "t": t,
            "p": t_two_tails(t, solution.df_errors),
            "ci_low": low,
            "ci_high": high,
            **association.unit_free(solution),
        },
    )


def missing_counts(solution: Solution) -> Table:
    counts = solution.summary.missing_counts()
    is_whole = sum(counts.values()) >= solution.moments.n_dropped  # a group's are not kept, nor version 1's
    n_missing = list(counts.values()) if is_whole else np.full(len(counts), nan)
    return titled("Missing values", {"variable": list(counts), "n_missing": n_missing})


def term_tests(solution: Solution) -> Table:
    departures = list(hypotheses.of_terms(solution))
    tests = [hypotheses.wald_test(solution, departure) for departure in departures]
    return titled(
        "Tests of terms (type II)",
        {
            "term": list(solution.coding),
            "ss": squared([length(departure.gaps[: departure.df]) for departure in departures]),
            "df": np.array([departure.df for departure in departures], dtype=int),
            "f": [test.statistic for test in tests],
            "p": [test.pvalue for test in tests],
        },
    )


def collinearity(solution: Solution) -> Table:
    values, proportions = association.collinearity(solution)
    return titled(
        "Collinearity diagnostics, with variance proportions",
        {
            "eigenvalue": values**2,
            "condition_index": quotient(values[:1], values),
            "proportions": proportions,
        },
        labels={"proportions": solution.terms},
    )
