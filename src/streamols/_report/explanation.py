"""The solution worked as a textbook does, with the user's numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import isnan

import numpy as np

from streamols._inference.arithmetic import squared
from streamols._inference.association import correlations
from streamols._inference.solution import Solution
from streamols._report import notes
from streamols._report.document import Document, Heading, Lines, Part
from streamols._report.formatting import number

DIGITS = 12
MAX_PREDICTORS = 30


def explain(solution: Solution) -> Document:
    count, first = len(solution.predictors), int(solution.intercept)
    suffixes = [""] if count == 1 else [str(j + 1) for j in range(count)]
    symbols = [""] * first + [f"x{suffix}" for suffix in suffixes]
    unknowns = ["a"] * first + [f"b{suffix}" for suffix in suffixes]
    terms = (f"{b}·{x}" if x else b for b, x in zip(unknowns, symbols, strict=True))
    meanings = zip(["y", *symbols[first:]], [solution.response, *solution.predictor_names], strict=True)
    squares = "weighted sum" if solution.is_weighted else "sum"
    parts: list[Part] = [
        Heading(f"Least squares for {solution.response}, step by step"),
        f"We look for the y = {' + '.join(terms) or 0} whose {squares} of squared residuals is least.",
    ]
    if legend := [f"{symbol} is {name}" for symbol, name in meanings if symbol != name]:
        parts.append(Lines(legend))
    parts += [notes.rows(solution), *notes.conventions(solution)]
    if not unknowns:
        return Document([*parts, "The model has no terms, so there is nothing to solve."])
    if count <= MAX_PREDICTORS:
        parts += _normal_equations(solution, symbols, unknowns)
    else:
        parts.append("The normal equations are XᵀX·b = Xᵀy, too many to print. See the result's `sums`.")
    estimates = zip(unknowns, solution.params.tolist(), strict=True)
    parts += ["Their solution:", Lines([f"{b} = {_figure(v)}" for b, v in estimates if not isnan(v)])]
    parts += notes.aliasing(solution)
    if count == first == solution.df_model == 1:
        parts += ["The same, from the deviations about the means:", _deviations(solution)]
    parts += ["The line:" if count == 1 else "The fitted equation:", notes.equation(solution, DIGITS)]
    return Document(parts)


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


def _deviations(solution: Solution) -> Lines:
    columns = [*solution.predictors, *solution.responses]
    x_mean, y_mean = map(_figure, solution.moments.means()[columns])
    x_length, y_length = solution.fit.column_norms().tolist()
    r = float(correlations(solution, columns[:1], columns[1:])[0][0]) if y_length else 0.0
    products, squares = _figure(r * x_length * y_length), _figure(float(squared(x_length)))
    a, b = map(_figure, solution.params)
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
