"""What a report says in words: the equation, the rows, and what is left out or undefined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import compress
from math import inf, isinf, isnan, log10, sqrt

import numpy as np

from streamols._data.errors import listing
from streamols._inference.arithmetic import hypotenuse, quotient, squared
from streamols._inference.hypotheses import overall_test
from streamols._inference.instrument_tests import conditional_f, weak_instruments
from streamols._inference.solution import Solution
from streamols._report.document import Lines
from streamols._report.formatting import DIGITS, count, number
from streamols._report.noise import shown_params

EQUATION_TERMS = 30
WEAK_INSTRUMENTS = 10  # Staiger and Stock's rule of thumb
_UNITS = {
    "date": "Dates count days since 1970-01-01: {}. They enter as a trend, and a period as its start. "
    "Declare one categorical for a term at each value.",
    "duration": "Durations count days: {}.",
    "time": "Dates count days since 1970-01-01, and durations count days: {}.",
}


def signed(products: Iterable[str]) -> list[str]:
    """The pieces of a sum, each but the first after its sign."""
    first, *rest = list(products) or ["0"]
    return [first, *(f"- {piece[1:]}" if piece.startswith("-") else f"+ {piece}" for piece in rest)]


def equation(solution: Solution, digits: int = DIGITS) -> Lines:
    digits = min(digits + _digits_that_cancel(solution), 17)
    factors = [""] * solution.intercept + [f" * {name}" for name in solution.predictor_names]
    pairs = zip(shown_params(solution).tolist(), factors, strict=True)
    pieces = signed(number(b, digits) + factor for b, factor in pairs if not isnan(b))
    if len(pieces) > EQUATION_TERMS + 1:
        pieces[EQUATION_TERMS:] = [f"+ ({len(pieces) - EQUATION_TERMS:,} more terms)"]
    pieces += [f"+ effect of {name}" for name in solution.absorbed]
    return Lines([f"{solution.response} = {' '.join(pieces)}"])


def _digits_that_cancel(solution: Solution) -> int:
    """Far from zero, as timestamps are, a rounded equation would predict nothing."""
    columns = [*solution.predictors, *solution.responses]
    sizes = hypotenuse(solution.observed.means() * sqrt(solution.observed.weight), solution.observed.norms())
    terms = abs(solution.slopes[0]) * sizes[columns[:-1]]
    ratio = float(quotient(max(terms.max(initial=0.0), sizes[columns[-1]]), solution.total_norm))
    return max(int(log10(ratio)) - 1, 0) if 1 < ratio < inf else 0


def variable_labels(solution: Solution) -> dict[str, str]:
    """What the files say of the columns that the model is made from, the response's first."""
    reading, spec = solution.summary.reading, solution.spec
    if reading is None or not reading.labels:
        return {}
    used = (
        name for j in (*solution.responses, *solution.predictors) for name in solution.design.variables(j)
    )
    instruments = (name for term in spec.instruments for name in term)
    columns = spec.columns([*used, *spec.absorbed_variables, *instruments, *filter(None, [spec.weights])])
    return reading.labels_of(columns)


def rows(solution: Solution) -> str:
    moments, spec = solution.observed, solution.spec
    n_used = solution.summary.n_rows if spec.gap_rule else moments.n_rows
    text = f"Rows used: {n_used:,}. Dropped for a missing value: {moments.n_dropped:,}."
    if costliest := solution.summary.costliest():
        text += f" Most often missing: {costliest}."
    if spec.options.where is not None or spec.excluded_rows:
        rules = [f"where {spec.options.where}"] * bool(spec.options.where) + ["row numbers"] * bool(
            spec.excluded_rows
        )
        by, n_excluded = " and ".join(rules), moments.n_excluded  # a group has no count of its own
        text += f" Excluded by {by}: {n_excluded:,}." if n_excluded else f" Chosen by {by}."
    if half_life := spec.options.half_life:
        kind = "frequency" if solution.frequency else "precision"
        own = f" beside their {kind} weights" * (spec.is_weighted or bool(solution.log_weight))
        return (
            f"{text} Rows are discounted with a half-life of {half_life:,.10g} rows{own}, and count as "
            f"{count(solution.nobs)} observations."
        )
    if not solution.is_weighted:
        return text
    column = (
        "" if spec.weights is None else f" ({spec.weights!r}{', as the file declares' * spec.counts_cases})"
    )
    if solution.frequency:
        n_cases = pairs.weight if (pairs := solution.summary.pairs) else solution.nobs
        return f"{text} With their frequency weights{column} they count as {count(n_cases)} cases."
    return f"{text} Rows have precision weights{column}; any of weight 0 is not counted."


def absorbed(solution: Solution) -> Iterator[str]:
    if not solution.absorption:
        return
    factors = ", ".join(f"{name} ({size:,} levels)" for name, size in solution.absorbed.items())
    yield (
        f"Absorbed: {factors}. R² counts them as explained. Within R², F, Beta, tolerance and the "
        "coefficients' correlations are of the variation that they leave."
    )
    if solution.n_singletons:
        yield f"Left out as singletons, being alone in a level: {solution.n_singletons:,} of the rows."


def instruments(solution: Solution) -> Iterator[str]:
    if not (stages := solution.stages):
        return
    suspects, excluded = (
        [*map(":".join, terms)] for terms in (solution.spec.endogenous, solution.spec.instruments)
    )
    used = [name for name in excluded if {*stages.first[name]}.difference(stages.aliased)]
    yield f"Endogenous: {', '.join(suspects)}. Excluded instruments: {', '.join(used) or 'none'}."
    if stages.aliased:
        others = "the other instruments and terms" + " and the absorbed factors" * bool(solution.absorption)
        names = listing(solution.design.term_names(stages.aliased, False), 20)
        yield f"Aliased and left out of the instruments, being spanned by {others}: {names}."
    if not stages.endogenous:
        yield "Every endogenous term is aliased, so the instruments play no part: this is least squares."
        return
    yield "With instruments, R² may be negative, and F is a Wald test."
    alone, jointly = weak_instruments(solution), conditional_f(solution)
    weak = [name for name, test in alone.items() if test.statistic < WEAK_INSTRUMENTS]
    tangled = [n for n, test in jointly.items() if test.statistic < WEAK_INSTRUMENTS and n not in weak]
    for terms, measure in (
        (weak, "(first-stage F"),
        (tangled, "once the other endogenous terms are allowed for (conditional F"),
    ):
        if terms:
            yield (
                f"The instruments for {listing(terms)} are weak {measure} below {WEAK_INSTRUMENTS}), so the "
                "estimates lean towards least squares, and their intervals are too narrow."
            )
    if solution.robust:
        tests = "Conditional F, " * bool(jointly) + "Wu-Hausman and Sargan"
        yield f"The first stages have the same kind of errors. {tests} assume ordinary ones."


def unlisted(solution: Solution, n_shown: int, limit: int) -> Iterator[str]:
    for name, columns in solution.coding.items():
        if len(columns) > limit:
            advice = (
                f" To control for it without its levels, which is faster too, absorb it: 'y ~ x | {name}'."
            )
            is_factor = not solution.design.multiplier(solution.design.variables(columns[0]))
            yield (
                f"Only {n_shown} of the {len(columns):,} terms of {name} are shown; the result's "
                f"`coefficients` has them all.{advice * is_factor}"
            )


def conventions(solution: Solution) -> Iterator[str]:
    """How to read the coefficients."""
    design = solution.design
    variables = {name for j in (*solution.predictors, *solution.responses) for name in design.variables(j)}
    for kind, meaning in _UNITS.items():
        columns = design.spec.columns(sorted(variables.difference(design.factors)))
        if names := [name for name in columns if design.kinds.get(name) == kind]:
            yield meaning.format(listing(names))
    shown = {pair for j in solution.predictors if len(key := solution.design.keys[j]) == 1 for pair in key}
    baselines = solution.design.baselines.items()
    if levels := [
        f"{name}[{v}]" for name, v in baselines if name in solution.coding and (name, v) not in shown
    ]:
        yield f"Baseline levels, with which the others are compared: {', '.join(levels)}."
    if not solution.spec.intercept:
        yield (
            "There is no intercept, so R², F, Beta, tolerance, VIF and the coefficients' correlations are "
            "uncentred: they measure variation about zero, and cannot be compared with those of a model "
            "that has an intercept."
        )


def _flat(solution: Solution) -> str:
    if solution.absorption:
        return "spanned by the absorbed factors"
    return "constant" if solution.intercept else "zero in every row"


def _aliased(solution: Solution) -> Iterator[str]:
    fit, names = solution.in_order.fit, solution.in_order.predictor_names
    lengths, aliased = fit.column_norms(), fit.aliased
    if solution.absorption:
        lengths[[j for j in aliased if fit.is_flat(j)]] = 0.0
    # Once the rank equals the number of rows, every later column is a combination.
    is_full = solution.n_parameters >= fit.moments.n_rows
    last_kept = max(set(range(len(names))).difference(aliased), default=-1)
    flat = _flat(solution)
    combined = f"a combination of {'earlier' if fit is solution.fit else 'other'} terms"
    combined += " and the absorbed factors" * bool(solution.absorption)
    if solution.spec.options.tolerance:
        combined += f", within the tolerance of {solution.spec.options.tolerance:g}"
    reasons: dict[str, list[str]] = {}
    for j in aliased:
        late = "beyond what so few rows can determine" if is_full and j > last_kept else combined
        reasons.setdefault(late if lengths[j] else flat, []).append(names[j])
    for reason, terms in reasons.items():
        yield f"Aliased and left out, being {reason}: {listing(terms, 20)}."


def aliasing(solution: Solution) -> Iterator[str]:
    if solution.aliased_positions:
        yield from _aliased(solution)
    if single := [name for name, columns in solution.coding.items() if not columns]:
        yield f"Left out, having no level to compare with the baseline: {listing(single)}."


def undefined(solution: Solution) -> Iterator[str]:
    """Why figures are missing or infinite."""
    _, unexplained, total = solution.norms
    if not total:
        undefined = "within " * bool(solution.absorption) + "R², F, t and p are undefined"
        yield f"The response is {_flat(solution)}, so there is nothing to explain: {undefined}."
    if not solution.df_resid:
        yield (
            "There are no more rows than coefficients, so no residual degrees of freedom remain: "
            "standard errors, t, p, F and intervals are undefined."
        )
    elif total and not unexplained:
        yield (
            "The fit is perfect: every residual is zero. So standard errors are 0, and t and F are "
            "infinite, or undefined for a coefficient of 0."
        )
    elif total and not solution.df_model:
        yield "The model has no predictor, so F is undefined."
    if solution.observed.serial and solution.repeats_rows:
        yield "Durbin-Watson is undefined: frequency weights hide the order of the observations."
    if isinf(squared(total)) or (total and not squared(total)):
        yield "The sums of squares lie beyond the range of float64. The other figures are not affected."
    if (digits := solution.digits) < 10:
        yield f"The predictors are so nearly collinear that only about {digits:.0f} digits can be trusted."


def errors(solution: Solution) -> Iterator[str]:
    if (robust := solution.robust) is None:
        return
    df = f"{count(robust.df)} {'degree' if robust.df == 1 else 'degrees'} of freedom"
    yield f"Standard errors are {robust.label}. " + (
        f"So are t, p, the intervals and F, a Wald test, on {df}."
        if robust.samples is None
        else f"The intervals are percentiles. t, p and F, a Wald test, use those errors, on {df}."
    )
    if robust.note:
        yield robust.note
    if robust.note and np.isnan(robust.covariance).any():
        return
    lost = solution.kept & np.isnan(solution.std_errors)
    if solution.df_resid and lost.any():
        yield (
            f"There is no standard error for {listing(compress(solution.terms, lost))}: the residuals that "
            "would give it are zero, or cancel within each cluster, as when a level is a cluster."
        )
    if solution.df_model and solution.norms[1] and isnan(overall_test(solution).statistic):
        yield "F is undefined: the robust covariance is singular, as it is with too few clusters."
