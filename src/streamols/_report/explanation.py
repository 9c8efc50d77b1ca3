"""The solution worked as a textbook does, with the user's numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from math import isfinite, isnan

import numpy as np

from streamols._inference.arithmetic import squared
from streamols._inference.solution import Solution
from streamols._report import formatting, notes
from streamols._report.document import Document, Heading, Lines, Part
from streamols._report.formatting import number
from streamols._report.noise import NOISE, shown_params
from streamols._report.working import DIGITS, NewRows, UsedRows, actual_and_predicted, is_line, working_table

MAX_PREDICTORS = 30


def explain(
    solution: Solution, rows: UsedRows | None = None, new: NewRows | None = None, digits: int = DIGITS
) -> Document:
    """With `rows` or `new`, it lists those too."""
    if solution.absorption or solution.stages:
        return Document([*_outline(solution, digits), *actual_and_predicted(solution, rows, new)])
    count, first = len(solution.predictors), int(solution.intercept)
    suffixes = [""] if count == 1 else [str(j + 1) for j in range(count)]
    symbols = [""] * first + [f"x{suffix}" for suffix in suffixes]
    unknowns = ["a"] * first + [f"b{suffix}" for suffix in suffixes]
    terms = (f"{b}·{x}" if x else b for b, x in zip(unknowns, symbols, strict=True))
    meanings = zip(["y", *symbols[first:]], [solution.response, *solution.predictor_names], strict=True)
    squares = "weighted sum" if solution.is_weighted else "sum"
    parts: list[Part] = [
        Heading(f"Least squares for {solution.response}, step by step", unfolded=True),
        f"We look for the y = {' + '.join(terms) or 0} whose {squares} of squared residuals is least.",
    ]
    if legend := [f"{symbol} is {name}" for symbol, name in meanings if symbol != name]:
        parts.append(Lines(legend))
    parts += [notes.rows(solution), *notes.conventions(solution)]
    if solution.spec.gap_rule == "pairwise":
        parts.append(
            "The sums below are not those of any rows. They follow from the pairwise means, standard "
            "deviations and correlations, at the smallest pair's n."
        )
    if not unknowns:
        return Document([*parts, "The model has no terms, so there is nothing to solve."])
    if rows is not None and is_line(solution):
        parts.append(working_table(solution, rows))
    if count <= MAX_PREDICTORS:
        parts += _normal_equations(solution, symbols, unknowns, digits)
    else:
        parts.append("The normal equations are XᵀX·b = Xᵀy, too many to print. See the result's `sums`.")
    is_textbook = count == first == solution.df_model == 1
    if is_textbook:
        parts += _elimination(solution, digits)
    estimates = zip(unknowns, shown_params(solution).tolist(), strict=True)
    parts += ["Their solution:", Lines([f"{b} = {number(v, digits)}" for b, v in estimates if not isnan(v)])]
    parts += notes.aliasing(solution)
    if is_textbook:
        parts += ["The same, from the deviations about the means:", _deviations(solution, digits)]
    parts += ["The line:" if count == 1 else "The fitted equation:", notes.equation(solution, digits)]
    parts += [
        *_slopes_in_words(solution, digits),
        *_variation(solution, digits),
        *actual_and_predicted(solution, rows, new),
    ]
    return Document(parts)


def _outline(solution: Solution, digits: int) -> Iterator[Part]:
    """With absorbed factors or instruments, the slopes do not solve the normal equations of the raw sums."""
    method = "Two-stage least squares" if solution.stages else "Least squares"
    yield Heading(f"{method} for {solution.response}, step by step", unfolded=True)
    yield from (notes.rows(solution), *notes.absorbed(solution), *notes.conventions(solution))
    if solution.absorption:
        yield (
            f"From every variable we take out what the levels of {' and '.join(solution.absorbed)} explain, "
            "and fit what is left. That gives the slopes of a fit with a term for each level."
        )
    if solution.stages:
        yield (
            "The first stage fits each endogenous term to the instruments and the other terms. The second "
            f"fits {solution.response} with those fitted values in its place. Predictions use the real "
            "values."
        )
        yield from notes.instruments(solution)
    yield "The slopes do not solve the normal equations of the raw sums, so those are not shown."
    yield from notes.aliasing(solution)
    yield "The fitted equation:"
    yield notes.equation(solution, digits)
    yield from _slopes_in_words(solution, digits)


def _normal_equations(
    solution: Solution, symbols: Sequence[str], unknowns: Sequence[str], digits: int
) -> Iterator[Part]:
    """The intercept's symbol is empty."""
    n, x, y, xy, xx, _ = solution.sums
    left, matrix = xy, xx
    if solution.intercept:
        left, matrix = np.append(y, xy), np.block([[n, x], [x[:, None], xx]])
    weight = "w" if solution.is_weighted else ""

    def label(a: str, b: str) -> str:
        product = f"{a}²" if a and a == b else "".join(sorted((a, b), key=lambda s: (s == "y", len(s), s)))
        return f"Σ{weight}{product}" if weight or product else "n"

    sums: dict[str, float] = {}
    in_symbols, in_numbers = [], []
    for a, total, row in zip(symbols, left, matrix, strict=True):
        labels = [label(a, b) for b in symbols]
        sums |= {**dict(zip(labels, row, strict=True)), label(a, "y"): total}
        products = (f"{b}·{name}" for b, name in zip(unknowns, labels, strict=True))
        in_symbols.append(f"{label(a, 'y')} = {' + '.join(products)}")
        terms = notes.signed(_times(value, b, digits) for value, b in zip(row, unknowns, strict=True))
        in_numbers.append(f"{number(total, digits)} = {' '.join(terms)}")
    yield "The sums:"
    yield Lines([f"{name} = {number(value, digits)}" for name, value in sums.items()])
    yield "Setting each derivative to zero gives the normal equations:"
    yield Lines(in_symbols)
    yield "With the sums put in:"
    yield Lines(in_numbers)


def _centred_sums(solution: Solution) -> tuple[float, float]:
    """Of the products and of the squares. From the raw sums, they would lose digits."""
    squares = float(squared(solution.fit.column_norms()[0]))
    return float(shown_params(solution)[1]) * squares, squares


def _elimination(solution: Solution, digits: int) -> Iterator[Part]:
    n, [x], y, [xy], [[xx]], _ = solution.sums
    products, squares = (n * total for total in _centred_sums(solution))
    a, b = (number(value, digits) for value in shown_params(solution))
    n_, x_, y_, xy_, xx_ = (_bracketed(number(value, digits)) for value in (n, x, y, xy, xx))
    yield f"To eliminate a, subtract {x_} times the first equation from {n_} times the second:"
    yield Lines(
        [
            f"({n_}·{xx_} − {x_}·{x_})·b = {n_}·{xy_} − {x_}·{y_}",
            f"{_times(squares, 'b', digits)} = {number(products, digits)}",
            f"b = {number(products, digits)} / {number(squares, digits)} = {b}",
            f"a = ({number(y, digits)} − {x_}·{_bracketed(b)}) / {n_} = {a}",
        ]
    )


def _slopes_in_words(solution: Solution, digits: int) -> Iterator[str]:
    """Of the numbers that can change while every other term stays as it is."""
    design = solution.design
    sources = {j: design.spec.columns(design.variables(j)) for j in solution.predictors}
    uses = Counter(column for columns in sources.values() for column in columns)
    slopes = shown_params(solution)[int(solution.intercept) :].tolist()
    uses.update(design.spec.columns(design.spec.absorbed_variables))
    fixed = ["the other terms"] * (len(slopes) > 1) + list(solution.absorbed)
    others = f", with {' and '.join(fixed)} held fixed" * bool(fixed)
    if len(slopes) > MAX_PREDICTORS or solution.aliased:
        return
    for (j, columns), slope in zip(sources.items(), slopes, strict=True):
        if j < len(design.dense) and all(uses[column] == 1 for column in columns):
            change = (
                f"{'rises' if slope > 0 else 'falls'} by {_brief(abs(slope), digits)}"
                if slope
                else "stays level"
            )
            yield f"When {design.names[j]} rises by 1{others}, the predicted {solution.response} {change}."


def _variation(solution: Solution, digits: int) -> Iterator[Part]:
    explained, unexplained, total = squared(solution.norms).tolist()
    if not (total and isfinite(total)):
        return
    explained = explained if explained > NOISE**2 * total else 0.0
    sigma = "Σw" if solution.is_weighted else "Σ"
    y, fitted = ("(y−ȳ)", "(ŷ−ȳ)") if solution.intercept else ("y", "ŷ")
    yield "The variation of y is what the predictions ŷ explain, and what they leave:"
    yield Lines(
        [
            "total = explained + unexplained",
            f"{sigma}{y}² = {sigma}{fitted}² + {sigma}(y−ŷ)²",
            f"{number(total, digits)} = {number(explained, digits)} + {number(unexplained, digits)}",
            f"R² = {number(explained, digits)} / {number(total, digits)} = "
            f"{_brief(explained / total, digits)}",
        ]
    )


def _deviations(solution: Solution, digits: int) -> Lines:
    x_mean, y_mean = (
        number(value, digits)
        for value in solution.moments.means()[[*solution.predictors, *solution.responses]]
    )
    products, squares = (number(value, digits) for value in _centred_sums(solution))
    a, b = (number(value, digits) for value in shown_params(solution))
    total = "Σw" if solution.is_weighted else "Σ"
    return Lines(
        [
            f"x̄ = {x_mean}",
            f"ȳ = {y_mean}",
            f"b = {total}(x−x̄)(y−ȳ) / {total}(x−x̄)² = {products} / {squares} = {b}",
            f"a = ȳ − b·x̄ = {y_mean} − {_bracketed(b)}·{_bracketed(x_mean)} = {a}",
        ]
    )


def _brief(value: float, digits: int) -> str:
    return number(value, min(digits, formatting.DIGITS))


def _times(value: float, unknown: str, digits: int) -> str:
    text = number(value, digits)
    return text + unknown if text.strip("-").replace(".", "").isdigit() else f"{text}·{unknown}"


def _bracketed(text: str) -> str:
    return f"({text})" if text.startswith("-") else text
