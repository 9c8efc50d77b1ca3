"""The tables of a regression, with the headers under which they print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import nan, sqrt
from typing import Any

import numpy as np

from streamols._inference import association, hypotheses
from streamols._inference import instrument_tests as iv
from streamols._inference.arithmetic import Floats, quotient, squared
from streamols._inference.bootstrap import percentile_limits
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
    "level": "Level",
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
    "rsquared_within": "Within R²",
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


def _columns(solution: Solution, shown: Sequence[int] | None) -> list[int]:
    """The response, and some predictors by position; by default all."""
    return [
        *solution.responses,
        *(solution.predictors if shown is None else (solution.predictors[j] for j in shown)),
    ]


def descriptives(solution: Solution, shown: Sequence[int] | None = None) -> Table:
    columns = _columns(solution, shown)
    root_df = sqrt(solution.nobs - 1) if solution.nobs > 1 else nan
    return titled(
        "Descriptive statistics",
        {
            "variable": solution.design.term_names(columns, False),
            "mean": solution.observed.means()[columns],
            "std": solution.observed.norms()[columns] / root_df,
            "n": np.full(len(columns), association.cases_of(solution, columns, columns)),
        },
    )


def correlations(
    solution: Solution, among: Sequence[int] | None = None, shown: Sequence[int] | None = None
) -> Table:
    """The response with each predictor that is `shown`, and all pairs `among` some predictors, by default
    all."""
    columns = np.array([*solution.responses, *solution.predictors])
    names = np.array([solution.response, *solution.predictor_names], dtype=object)
    a, b = np.triu_indices(len(columns) if among is None else 1, 1, len(columns))
    if among is not None:
        a, b = (a, b) if shown is None else (a[list(shown)], b[list(shown)])
        first, second = 1 + np.array(among, dtype=int)[np.array(np.triu_indices(len(among), 1))]
        a, b = np.append(a, first), np.append(b, second)
    r, p = association.correlations(solution, columns[a], columns[b])
    table = {"a": names[a], "b": names[b], "r": r, "p": p, "p_one_tailed": p / 2}
    if solution.spec.gap_rule == "pairwise":
        table["n"] = association.cases_of(solution, columns[a], columns[b])
    return titled("Correlations", table)


def multiple_correlation(solution: Solution) -> float:
    """With instruments, R² may be negative."""
    return sqrt(solution.rsquared) if solution.rsquared >= 0 else nan


def anova(solution: Solution) -> Table:
    test, (explained, residual, within) = hypotheses.overall_test(solution), squared(solution.norms)
    total = float(squared(solution.total_norm))
    if solution.stages:
        within = squared(solution.within.norms()[solution.responses[0]]) if solution.absorption else total
        explained = nan  # two stages do not split the total into squares
    rows: dict[str, tuple[float, float]] = {}
    rows |= {"Absorbed": (total - within, solution.n_absorbed - 1)} if solution.absorption else {}
    rows |= {"Regression": (explained, solution.df_model), "Residual": (residual, solution.df_resid)}
    rows["Total"] = (total, sum(df for _, df in rows.values()))
    sources, (ss, df) = np.array(list(rows)), map(np.array, zip(*rows.values(), strict=True))
    return titled(
        "ANOVA",
        {
            "source": list(rows),
            "ss": ss,
            "df": df,
            "ms": ss / np.where((sources != "Total") & (df > 0), df, nan),
            "f": np.where(sources == "Regression", test.statistic, nan),
            "p": np.where(sources == "Regression", test.pvalue, nan),
        },
    )


def instrument_tests(solution: Solution) -> Table:
    tests = {f"Weak instruments for {name}": test for name, test in iv.weak_instruments(solution).items()}
    tests |= {f"Conditional F for {name}": test for name, test in iv.conditional_f(solution).items()}
    for name, test in (("Wu-Hausman", iv.wu_hausman(solution)), ("Sargan", iv.sargan(solution))):
        tests |= {name: test} if test and test.df else {}
    df1, df2 = zip(*(t.df if isinstance(t.df, tuple) else (t.df, nan) for t in tests.values()), strict=True)
    statistics, _, p = zip(*tests.values(), strict=True)
    columns = {"Test": list(tests), "Statistic": statistics, "df1": df1, "df2": df2, "p": p}
    return titled("Tests of the instruments", columns, max_rows=None)


def confidence_limits(solution: Solution, alpha: float) -> Floats:
    margins = t_critical(alpha, solution.df_errors) * solution.std_errors
    if solution.robust and solution.robust.samples is not None:
        return percentile_limits(solution, alpha)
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
    is_whole = sum(counts.values()) >= solution.observed.n_dropped  # a group's are not kept, nor version 1's
    n_missing = list(counts.values()) if is_whole else np.full(len(counts), nan)
    return titled("Missing values", {"variable": list(counts), "n_missing": n_missing})


def term_tests(solution: Solution) -> Table:
    tests = hypotheses.term_tests(solution)
    return titled(
        "Tests of terms (type II)",
        {
            "term": list(solution.coding),
            "ss": squared([gain for gain, _, _ in tests]),
            "df": np.array([df for _, df, _ in tests], dtype=int),
            "f": [test.statistic for _, _, test in tests],
            "p": [test.pvalue for _, _, test in tests],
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
