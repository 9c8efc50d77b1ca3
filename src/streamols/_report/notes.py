"""What a report says in words: the equation, the rows, and what is left out or undefined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import compress
from math import inf, isinf, isnan, log10, sqrt

import numpy as np

from streamols._data.errors import listing
from streamols._inference.hypotheses import overall_test
from streamols._inference.regression import Regression, quotient, squared
from streamols._report.document import WIDTH, Lines
from streamols._report.formatting import DIGITS, count, number
from streamols._report.model import Model

EQUATION_TERMS = 30


def signed(products: Iterable[str]) -> list[str]:
    """The pieces of a sum, each but the first after its sign."""
    first, *rest = list(products) or ["0"]
    return [first, *(f"- {piece[1:]}" if piece.startswith("-") else f"+ {piece}" for piece in rest)]


def equation(model: Model, digits: int = DIGITS) -> Lines:
    regression = model.regression
    digits = min(digits + _digits_that_cancel(regression), 17)
    factors = [""] * regression.intercept + [f" * {name}" for name in model.predictors]
    pairs = zip(regression.params.tolist(), factors, strict=True)
    pieces = signed(number(b, digits) + factor for b, factor in pairs if not isnan(b))
    if len(pieces) > EQUATION_TERMS + 1:
        pieces[EQUATION_TERMS:] = [f"+ ({len(pieces) - EQUATION_TERMS:,} more terms)"]
    lines = [f"{model.response} ="]
    for piece in pieces:
        if len(lines[-1]) + len(piece) + 3 > WIDTH:
            lines.append("   ")
        lines[-1] += f" {piece}"
    return Lines(lines)


def _digits_that_cancel(regression: Regression) -> int:
    """Far from zero, as timestamps are, a rounded equation would predict nothing."""
    columns = [*regression.predictors, regression.response]
    sizes = np.hypot(regression.moments.means() * sqrt(regression.moments.weight), regression.moments.norms())
    terms = abs(regression.fit.slopes[0]) * sizes[columns[:-1]]
    ratio = float(quotient(max(terms.max(initial=0.0), sizes[columns[-1]]), regression.norms[2]))
    return max(int(log10(ratio)) - 1, 0) if 1 < ratio < inf else 0


def rows(model: Model) -> str:
    regression = model.regression
    moments = regression.moments
    text = f"Rows used: {moments.n_rows:,}. Dropped for a missing value: {moments.n_dropped:,}."
    if not regression.is_weighted:
        return text
    if regression.frequency:
        return f"{text} With their frequency weights they count as {count(regression.nobs)} cases."
    return f"{text} Rows have precision weights; any of weight 0 is not counted."


def conventions(model: Model) -> Iterator[str]:
    """How to read the coefficients."""
    regression = model.regression
    variables = model.variables([*regression.predictors, regression.response])
    if dates := sorted(variables & model.design.dates):
        yield f"Dates count days since 1970-01-01: {listing(dates)}."
    shown = {pair for j in regression.predictors if len(key := model.design.keys[j]) == 1 for pair in key}
    baselines = model.design.baselines(model.options.baseline).items()
    if levels := [f"{name}[{v}]" for name, v in baselines if name in model.coding and (name, v) not in shown]:
        yield f"Baseline levels, with which the others are compared: {', '.join(levels)}."
    if not regression.intercept:
        yield (
            "There is no intercept, so R², F, Beta, tolerance, VIF and the coefficients' correlations are "
            "uncentred: they measure variation about zero, and cannot be compared with those of a model "
            "that has an intercept."
        )


def aliasing(model: Model) -> Iterator[str]:
    fit, names = model.regression.fit, model.predictors
    lengths, aliased = fit.column_norms(), fit.aliased
    # Once the rank equals the number of rows, every later column is a combination.
    is_full = fit.rank + fit.has_intercept >= fit.moments.n_rows
    last_kept = max(set(range(len(names))).difference(aliased), default=-1)
    flat = "constant" if fit.has_intercept else "zero in every row"
    combined = "a combination of earlier terms"
    if model.options.tolerance:
        combined += f", within the tolerance of {model.options.tolerance:g}"
    reasons: dict[str, list[str]] = {}
    for j in aliased:
        late = "beyond what so few rows can determine" if is_full and j > last_kept else combined
        reasons.setdefault(late if lengths[j] else flat, []).append(names[j])
    for reason, terms in reasons.items():
        yield f"Aliased and left out, being {reason}: {listing(terms, 20)}."
    if single := [name for name, columns in model.coding.items() if not columns]:
        yield f"Left out, having no level to compare with the baseline: {listing(single)}."


def undefined(model: Model) -> Iterator[str]:
    """Why figures are missing or infinite."""
    regression = model.regression
    _, unexplained, total = regression.norms
    if not total:
        flat = "constant" if regression.intercept else "zero in every row"
        yield f"The response is {flat}, so there is nothing to explain: R², F, t and p are undefined."
    if not regression.df_resid:
        yield (
            "There are no more rows than coefficients, so no residual degrees of freedom remain: "
            "standard errors, t, p, F and intervals are undefined."
        )
    elif total and not unexplained:
        yield (
            "The fit is perfect: every residual is zero. So standard errors are 0, and t and F are "
            "infinite, or undefined for a coefficient of 0."
        )
    elif total and not regression.df_model:
        yield "The model has no predictor, so F is undefined."
    if regression.moments.serial and regression.repeats_rows:
        yield "Durbin-Watson is undefined: frequency weights hide the order of the observations."
    if isinf(squared(total)) or (total and not squared(total)):
        yield "The sums of squares lie beyond the range of float64. The other figures are not affected."
    if (digits := regression.fit.digits(0)) < 10:
        yield f"The predictors are so nearly collinear that only about {digits:.0f} digits can be trusted."


def errors(model: Model) -> Iterator[str]:
    regression = model.regression
    if (robust := regression.robust) is None:
        return
    yield (
        f"Standard errors are {robust.label}. So are t, p, the intervals and F, a Wald test, on "
        f"{count(robust.df)} {'degree' if robust.df == 1 else 'degrees'} of freedom."
    )
    if robust.note:
        yield robust.note
        return
    lost = regression.kept & np.isnan(regression.std_errors)
    if regression.df_resid and lost.any():
        yield (
            f"There is no standard error for {listing(compress(model.terms, lost))}: the residuals that "
            "would give it are zero, or cancel within each cluster, as when a level is a cluster."
        )
    if regression.df_model and regression.norms[1] and isnan(overall_test(regression).statistic):
        yield "F is undefined: the robust covariance is singular, as it is with too few clusters."
