"""Everything that is known of a regression from its sums."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import sqrt

from streamols._inference.association import durbin_watson
from streamols._inference.regression import Floats, Regression
from streamols._report import notes
from streamols._report import regression_tables as tables
from streamols._report.document import Document, Heading, Part
from streamols._report.model import Model
from streamols._report.table import Table

ESTIMATES = ("term", "estimate", "std_error", "beta", "t", "p", "ci_low", "ci_high")
ASSOCIATIONS = ("term", "zero_order", "partial", "part", "tolerance", "vif")
# Tables that grow with the square of the number of terms are cut down past these.
ALL_PAIRS = 10
ALL_PROPORTIONS = 8
ANY_COLLINEARITY = 100


def summary(model: Model) -> Document:
    coefficients = tables.coefficients(model)
    parts: list[Part] = [*opening(model), fit_table([model.regression]), tables.anova(model)]
    parts.append(coefficients.select(*ESTIMATES, max_rows=None))
    if model.predictors:
        slopes = {name: coefficients[name][int(model.regression.intercept) :] for name in ASSOCIATIONS}
        parts.append(tables.titled("Coefficients: correlations and collinearity", slopes, max_rows=None))
        parts.append(tables.term_tests(model).select(max_rows=None))
    parts.append(tables.descriptives(model).select(max_rows=None))
    if model.predictors:
        parts += [*_correlations(model), _collinearity(model)]
    return Document(parts)


def opening(model: Model, title: str = "Linear regression") -> list[Part]:
    return [
        Heading(f"{title} of {model.response}"),
        notes.equation(model),
        notes.rows(model),
        *notes.aliasing(model),
        *notes.undefined(model),
        *notes.errors(model),
        *notes.conventions(model),
    ]


def fit_table(regressions: Sequence[Regression], **leading: Sequence[int]) -> Table:
    """A row for each of some regressions on the same moments."""
    columns = {
        **leading,
        "R": [sqrt(regression.rsquared) for regression in regressions],
        **{
            name: [getattr(regression, name) for regression in regressions]
            for name in ("rsquared", "rsquared_adj", "residual_std")
        },
    }
    if regressions[0].moments.serial:
        columns["durbin_watson"] = [durbin_watson(regression) for regression in regressions]
    title = "Model summary" if regressions[0].intercept else "Model summary (uncentred)"
    return tables.titled(title, columns, missing="undefined", max_rows=None)


def _correlations(model: Model) -> Iterator[Part]:
    keys = [model.design.keys[j] for j in model.regression.predictors]
    numeric = [j for j, key in enumerate(keys) if all(level is None for _, level in key)]
    among = None if len(keys) <= ALL_PAIRS else numeric if len(numeric) <= ALL_PAIRS else []
    yield tables.correlations(model, among).select(max_rows=None)
    if among is not None:
        yield "The other pairs of predictors are in the result's `correlations`."


def _collinearity(model: Model) -> Part:
    terms = model.terms
    if len(terms) > ANY_COLLINEARITY:
        return (
            f"With over {ANY_COLLINEARITY} terms, condition indexes are left to the result's `collinearity`."
        )
    table = tables.collinearity(model)
    columns = {name: table[name] for name in ("eigenvalue", "condition_index")}
    if len(terms) <= ALL_PROPORTIONS:
        columns["proportions"] = table["proportions"].round(3)
        return tables.titled(table.title, columns, labels={"proportions": terms})
    large = [_large_shares(terms, row) for row in table["proportions"]]
    return tables.titled(
        "Collinearity diagnostics", {**columns, "Variance proportions of 0.5 or more": large}, max_rows=None
    )


def _large_shares(terms: Sequence[str], proportions: Floats) -> str:
    shares = [f"{terms[j]} {share:.2f}" for j, share in enumerate(proportions) if share >= 0.5]
    return ", ".join(shares[:3]) + (f" and {len(shares) - 3} more" if len(shares) > 3 else "")
