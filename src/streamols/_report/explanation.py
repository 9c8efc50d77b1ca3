"""The solution worked as a textbook does, with the user's numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from math import isfinite, isnan

import numpy as np

from streamols._inference.arithmetic import squared
from streamols._inference.solution import Solution
from streamols._report import notes
from streamols._report.document import Document, Heading, Lines, Part
from streamols._report.formatting import number
from streamols._report.noise import NOISE, shown_params
from streamols._report.working import DIGITS, NewRows, UsedRows, actual_and_predicted, is_line, working_table

MAX_PREDICTORS = 30


def explain(solution: Solution, rows: UsedRows | None = None, new: NewRows | None = None) -> Document:
    """With `rows` or `new`, it lists those too."""
    if solution.absorption or solution.stages:
        return Document([*_outline(solution), *actual_and_predicted(solution, rows, new)])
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
        parts += _normal_equations(solution, symbols, unknowns)
    else:
        parts.append("The normal equations are XᵀX·b = Xᵀy, too many to print. See the result's `sums`.")
    is_textbook = count == first == solution.df_model == 1
    if is_textbook:
        parts += _elimination(solution)
    estimates = zip(unknowns, shown_params(solution).tolist(), strict=True)
    parts += ["Their solution:", Lines([f"{b} = {_figure(v)}" for b, v in estimates if not isnan(v)])]
    parts += notes.aliasing(solution)
    if is_textbook:
        parts += ["The same, from the deviations about the means:", _deviations(solution)]
    parts += ["The line:" if count == 1 else "The fitted equation:", notes.equation(solution, DIGITS)]
    parts += [*_slopes_in_words(solution), *_variation(solution), *actual_and_predicted(solution, rows, new)]
    return Document(parts)


def _outline(solution: Solution) -> Iterator[Part]:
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
    yield notes.equation(solution, DIGITS)
    yield from _slopes_in_words(solution)


def _normal_equations(solution: Solution, symbols: Sequence[str], unknowns: Sequence[str]) -> Iterator[Part]:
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
        in_numbers.append(f"{_figure(total)} = {' '.join(notes.signed(map(_times, row, unknowns)))}")
    yield "The sums:"
    yield Lines([f"{name} = {_figure(value)}" for name, value in sums.items()])
    yield "Setting each derivative to zero gives the normal equations:"
    yield Lines(in_symbols)
    yield "With the sums put in:"
    yield Lines(in_numbers)


def _centred_sums(solution: Solution) -> tuple[float, float]:
    """Of the products and of the squares. From the raw sums, they would lose digits."""
    squares = float(squared(solution.fit.column_norms()[0]))
    return float(shown_params(solution)[1]) * squares, squares


def _elimination(solution: Solution) -> Iterator[Part]:
    n, [x], y, [xy], [[xx]], _ = solution.sums
    products, squares = (n * total for total in _centred_sums(solution))
    a, b = map(_figure, shown_params(solution))
    n_, x_, y_, xy_, xx_ = (_bracketed(_figure(value)) for value in (n, x, y, xy, xx))
    yield f"To eliminate a, subtract {x_} times the first equation from {n_} times the second:"
    yield Lines(
        [
            f"({n_}·{xx_} − {x_}·{x_})·b = {n_}·{xy_} − {x_}·{y_}",
            f"{_times(squares, 'b')} = {_figure(products)}",
            f"b = {_figure(products)} / {_figure(squares)} = {b}",
            f"a = ({_figure(y)} − {x_}·{_bracketed(b)}) / {n_} = {a}",
        ]
    )


def _slopes_in_words(solution: Solution) -> Iterator[str]:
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
                f"{'rises' if slope > 0 else 'falls'} by {number(abs(slope))}" if slope else "stays level"
            )
            yield f"When {design.names[j]} rises by 1{others}, the predicted {solution.response} {change}."


def _variation(solution: Solution) -> Iterator[Part]:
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
            f"{_figure(total)} = {_figure(explained)} + {_figure(unexplained)}",
            f"R² = {_figure(explained)} / {_figure(total)} = {number(explained / total)}",
        ]
    )


def _deviations(solution: Solution) -> Lines:
    x_mean, y_mean = map(_figure, solution.moments.means()[[*solution.predictors, *solution.responses]])
    products, squares = map(_figure, _centred_sums(solution))
    a, b = map(_figure, shown_params(solution))
    total = "Σw" if solution.is_weighted else "Σ"
    return Lines(
        [
            f"x̄ = {x_mean}",
            f"ȳ = {y_mean}",
            f"b = {total}(x−x̄)(y−ȳ) / {total}(x−x̄)² = {products} / {squares} = {b}",
            f"a = ȳ − b·x̄ = {y_mean} − {_bracketed(b)}·{_bracketed(x_mean)} = {a}",
        ]
    )


def _figure(value: float) -> str:
    return number(value, DIGITS)


def _times(value: float, unknown: str) -> str:
    text = _figure(value)
    return text + unknown if text.strip("-").replace(".", "").isdigit() else f"{text}·{unknown}"


def _bracketed(text: str) -> str:
    return f"({text})" if text.startswith("-") else text
