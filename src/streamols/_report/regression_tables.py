"""The tables of a regression, with the headers under which they print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import nan, sqrt
from typing import Any

import numpy as np

from streamols._inference import association, hypotheses
from streamols._inference.distributions import t_critical, t_two_tails
from streamols._inference.regression import Floats, Regression, length, quotient, squared
from streamols._report.model import Model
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


def descriptives(model: Model) -> Table:
    regression = model.regression
    columns = [regression.response, *regression.predictors]
    root_df = sqrt(regression.nobs - 1) if regression.nobs > 1 else nan
    return titled(
        "Descriptive statistics",
        {
            "variable": [model.response, *model.predictors],
            "mean": regression.moments.means()[columns],
            "std": regression.moments.norms()[columns] / root_df,
            "n": np.full(len(columns), regression.nobs),
        },
    )


def correlations(model: Model, among: Sequence[int] | None = None) -> Table:
    """The response with each predictor, and all pairs `among` some predictors, by default all."""
    regression = model.regression
    columns = np.array([regression.response, *regression.predictors])
    names = np.array([model.response, *model.predictors], dtype=object)
    a, b = np.triu_indices(len(columns) if among is None else 1, 1, len(columns))
    if among is not None:
        first, second = 1 + np.array(among, dtype=int)[np.array(np.triu_indices(len(among), 1))]
        a, b = np.append(a, first), np.append(b, second)
    r, p = association.correlations(regression, columns[a], columns[b])
    return titled("Correlations", {"a": names[a], "b": names[b], "r": r, "p": p, "p_one_tailed": p / 2})


def anova(model: Model) -> Table:
    regression = model.regression
    df = np.array([regression.df_model, regression.df_resid, regression.df_model + regression.df_resid])
    test = hypotheses.overall_test(regression)
    return titled(
        "ANOVA",
        {
            "source": ["Regression", "Residual", "Total"],
            "ss": squared(regression.norms),
            "df": df,
            "ms": squared(regression.norms) / np.where(df * [1, 1, 0], df, nan),
            "f": [test.statistic, nan, nan],
            "p": [test.pvalue, nan, nan],
        },
    )


def confidence_limits(regression: Regression, alpha: float) -> Floats:
    margins = t_critical(alpha, regression.df_errors) * regression.std_errors
    return np.array([regression.params - margins, regression.params + margins]).T


def coefficients(model: Model) -> Table:
    regression = model.regression
    t = regression.tvalues
    low, high = confidence_limits(regression, 0.05).T
    return titled(
        "Coefficients",
        {
            "term": model.terms,
            "estimate": regression.params,
            "std_error": regression.std_errors,
            "t": t,
            "p": t_two_tails(t, regression.df_errors),
            "ci_low": low,
            "ci_high": high,
            **association.unit_free(regression),
        },
    )


def term_tests(model: Model) -> Table:
    regression, terms = model.regression, list(model.coding.values())
    departures = list(hypotheses.of_terms(regression, list(map(len, terms)), model.containing(terms)))
    tests = [hypotheses.wald_test(regression, departure) for departure in departures]
    return titled(
        "Tests of terms (type II)",
        {
            "term": list(model.coding),
            "ss": squared([length(departure.gaps) for departure in departures]),
            "df": np.array([len(departure.gaps) for departure in departures], dtype=int),
            "f": [test.statistic for test in tests],
            "p": [test.pvalue for test in tests],
        },
    )


def collinearity(model: Model) -> Table:
    values, proportions = association.collinearity(model.regression)
    return titled(
        "Collinearity diagnostics, with variance proportions",
        {
            "eigenvalue": values**2,
            "condition_index": quotient(values[:1], values),
            "proportions": proportions,
        },
        labels={"proportions": model.terms},
    )
