"""Everything that is known of a regression from its sums."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate

from streamols._inference.arithmetic import Floats
from streamols._inference.association import durbin_watson
from streamols._inference.solution import Solution
from streamols._report import answers, gaps, notes
from streamols._report import regression_tables as tables
from streamols._report.document import Document, Heading, Part
from streamols._report.formatting import DIGITS, checked_digits
from streamols._report.table import Table

ESTIMATES = ("term", "estimate", "std_error", "beta", "t", "p", "ci_low", "ci_high")
ASSOCIATIONS = ("term", "zero_order", "partial", "part", "tolerance", "vif")
# Tables that grow with the square of the number of terms are cut down past these.
ALL_PAIRS = 10
ALL_PROPORTIONS = 8
ANY_COLLINEARITY = 100
MANY_LEVELS = 60  # of a factor, of which then only the first few are listed
FEW_LEVELS = 5


def summary(
    solution: Solution, digits: int | None = None, alpha: float = 0.05, covariance: bool = False
) -> Document:
    coefficients = coefficients_at(solution, alpha)
    parts: list[Part] = [*opening(solution, digits=digits), fit_table([solution]), tables.anova(solution)]
    parts += label_table(solution)
    shown, first = _listed(solution), int(solution.intercept)
    rows = [0] * first + [first + j for j in shown]
    parts.append(
        tables.titled(
            coefficients.title,
            {name: coefficients[name][rows] for name in ESTIMATES},
            headers=answers.headers_at(alpha),
            max_rows=None,
        )
    )
    parts += notes.unlisted(solution, FEW_LEVELS, MANY_LEVELS)
    if solution.stages and solution.stages.endogenous:
        parts.append(tables.instrument_tests(solution))
    if solution.predictors:
        slopes = {name: coefficients[name][rows[first:]] for name in ASSOCIATIONS}
        parts.append(tables.titled("Coefficients: correlations and collinearity", slopes, max_rows=None))
        parts.append(tables.term_tests(solution).select(max_rows=None))
    parts.append(tables.descriptives(solution, shown).select(max_rows=None))
    parts += gaps.valid_cases(solution, ALL_PAIRS)
    if solution.predictors:
        parts += [*_correlations(solution, shown), collinearity(solution)]
    if covariance:
        parts += answers.coefficient_matrices(solution)
    return Document(parts, digits)


def coefficients_at(solution: Solution, alpha: float) -> Table:
    """With limits at the level 1 − `alpha`."""
    table, (low, high) = tables.coefficients(solution), tables.confidence_limits(solution, alpha).T
    columns = {name: table[name] for name in table} | {"ci_low": low, "ci_high": high}
    return tables.titled(table.title, columns, headers=answers.headers_at(alpha))


def label_table(solution: Solution) -> Iterator[Table]:
    if labels := notes.variable_labels(solution):
        columns = {"variable": list(labels), "Label": list(labels.values())}
        yield tables.titled("Variable labels", columns, max_rows=None)


def _listed(solution: Solution) -> list[int]:
    """The predictors that get a row: all, but only the first few of a factor of many levels."""
    sizes = [len(columns) for columns in solution.coding.values()]
    starts = accumulate(sizes, initial=0)
    return [
        start + j
        for start, size in zip(starts, sizes, strict=False)
        for j in range(size if size <= MANY_LEVELS else FEW_LEVELS)
    ]


def opening(solution: Solution, title: str = "Linear regression", digits: int | None = None) -> list[Part]:
    label = notes.variable_labels(solution).get(solution.response)
    response = f"{solution.response} ({label})" if label else solution.response
    return [
        Heading(f"{'Two-stage least squares' if solution.stages else title} of {response}"),
        notes.equation(solution, DIGITS if digits is None else checked_digits(digits)),
        notes.rows(solution),
        *gaps.treatment(solution),
        *notes.absorbed(solution),
        *notes.instruments(solution),
        *notes.aliasing(solution),
        *notes.undefined(solution),
        *notes.errors(solution),
        *notes.conventions(solution),
    ]


def fit_table(solutions: Sequence[Solution], **leading: Sequence[int]) -> Table:
    """A row for each of some solutions on the same moments."""
    columns = {
        **leading,
        "R": [*map(tables.multiple_correlation, solutions)],
        **{
            name: [getattr(solution, name) for solution in solutions]
            for name in ("rsquared", "rsquared_adj", "rsquared_within", "residual_std")
            if name != "rsquared_within" or solutions[0].absorption
        },
    }
    if solutions[0].observed.serial:
        columns["durbin_watson"] = [durbin_watson(solution) for solution in solutions]
    title = "Model summary" if solutions[0].spec.intercept else "Model summary (uncentred)"
    return tables.titled(title, columns, missing="undefined", max_rows=None)


def _correlations(solution: Solution, shown: Sequence[int]) -> Iterator[Part]:
    keys = [solution.design.keys[j] for j in solution.predictors]
    numeric = [j for j, key in enumerate(keys) if all(level is None for _, level in key)]
    among = None if len(keys) <= ALL_PAIRS else numeric if len(numeric) <= ALL_PAIRS else []
    pairs = tables.correlations(solution, among, shown)
    yield pairs.rounded(3).as_matrix("a", "b", "r", diagonal=1.0)
    yield pairs.select(title="Correlations: p (2-tailed)").as_matrix("a", "b", "p")
    if among is not None:
        yield "The other pairs of predictors are in the result's `correlations`."


def collinearity(solution: Solution) -> Part:
    terms = solution.terms
    if len(terms) > ANY_COLLINEARITY:
        return (
            f"With over {ANY_COLLINEARITY} terms, condition indexes are left to the result's `collinearity`."
        )
    table = tables.collinearity(solution)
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
