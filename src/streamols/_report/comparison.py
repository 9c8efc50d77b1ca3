"""Models side by side, as a paper has them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from math import floor, isfinite, isnan, log10
from typing import NamedTuple

from streamols._data.errors import printable
from streamols._report.formatting import count
from streamols._report.layout import Column, html_table, text_table
from streamols._report.markup import as_latex, as_markdown
from streamols._report.noise import without_noise
from streamols._report.table import Table
from streamols._report.text import line_width, paragraph, width_of

LEVELS = (0.05, 0.01, 0.001)
_BRACKETS = "Standard errors in brackets."
_KEY = f"{_BRACKETS} " + ", ".join(f"{'*' * n} p < {level}" for n, level in enumerate(LEVELS, 1)) + "."
_FIGURE = re.compile(r"(\(?)(-?[\d.]+)(?:e([-+]\d+))?(\)?)(\**)")


class Model(NamedTuple):
    name: str
    response: str
    coefficients: Table
    absorbed: Sequence[str]
    nobs: float
    fit: Mapping[str, float]
    """Each kind of R², by its words. NaN where it does not apply."""
    errors: str
    first_stage_f: Mapping[str, float]
    """Of each instrumented term."""
    conditional_f: Mapping[str, float]
    weights: str
    """Empty if it has none."""
    baselines: Mapping[str, str]


class Comparison:
    """What `compare` returns. It prints as text, and renders in a notebook."""

    def __init__(self, models: Sequence[Model], digits: int) -> None:
        responses = [["Response", *(model.response for model in models)]]
        estimates, facts = list(_estimates(models, digits)), list(_facts(models, digits))
        header = ["", *(model.name for model in models)]
        self._rows = [list(map(printable, row)) for row in (header, *responses, *estimates, *facts)]
        self._estimates = range(1, 1 + len(estimates))
        self._rules = (self._estimates.start, self._estimates.stop)

    def to_text(self, width: int | None = None) -> str:
        """In lines of at most `width` columns, by default the terminal's."""
        table = text_table(self._columns(), line_width(width), rules=self._rules)
        return f"{table}\n\n{paragraph(_KEY, width)}"

    def to_html(self) -> str:
        """A `<table>` element."""
        return html_table(self._columns(), "", self._rules, _KEY)

    def to_markdown(self) -> str:
        """A table in GitHub's and Pandoc's pipe syntax, and the key below it."""
        rows = [list(map(as_markdown, row)) for row in self._rows]
        sizes = [max(3, *map(width_of, cells)) for cells in zip(*rows, strict=True)]
        rows.insert(1, [":".ljust(sizes[0], "-"), *(f":{'-' * (size - 2)}:" for size in sizes[1:])])
        lines = (
            " | ".join(cell + " " * (size - width_of(cell)) for cell, size in zip(row, sizes, strict=True))
            for row in rows
        )
        return "".join(f"| {line} |\n" for line in lines) + f"\n{as_markdown(_KEY)}\n"

    def to_latex(self) -> str:
        """A `tabular` environment that needs no package."""
        header, *body = self._rows
        lines = [rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}", r"\hline"]
        lines += [" & ".join(map(as_latex, header)) + r" \\"]
        for i, (label, *cells) in enumerate(body):
            lines += [r"\hline"] * (i in self._rules)
            typeset = _latex_figure if i in self._estimates or label.endswith("R²") else as_latex
            lines.append(" & ".join([as_latex(label), *map(typeset, cells)]) + r" \\")
        key = ", ".join(f"$^{{{'*' * n}}}p<{level}$" for n, level in enumerate(LEVELS, 1))
        note = rf"\multicolumn{{{len(header)}}}{{l}}{{\footnotesize"
        lines += [r"\hline", rf"{note} {_BRACKETS}}} \\", rf"{note} {key}.}} \\", r"\end{tabular}"]
        return "\n".join(lines) + "\n"

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def _columns(self) -> list[Column]:
        return [Column(cells[0], cells[1:], j > 0) for j, cells in enumerate(zip(*self._rows, strict=True))]


def _estimates(models: Sequence[Model], digits: int) -> Iterator[list[str]]:
    cells = [dict(_cells(model.coefficients, digits)) for model in models]
    terms = dict.fromkeys(term for found in cells for term in found)
    for term in sorted(terms, key=lambda term: term != "Intercept"):
        estimates, errors = zip(*(found.get(term, ("", "")) for found in cells), strict=True)
        yield [term, *estimates]
        yield ["", *errors]


def _cells(table: Table, digits: int) -> Iterator[tuple[str, tuple[str, str]]]:
    estimates = without_noise("estimate", {name: table[name] for name in table})
    for term, estimate, error, p in zip(
        table["term"], estimates, table["std_error"], table["p"], strict=True
    ):
        stars = "*" * sum(bool(p < level) for level in LEVELS)
        pair = _figure(estimate, digits) + stars, f"({_figure(error, digits)})"
        yield term, ("aliased", "") if isnan(estimate) else pair


def _facts(models: Sequence[Model], digits: int) -> Iterator[list[str]]:
    for factor in dict.fromkeys(name for model in models for name in model.absorbed):
        yield [f"{factor} absorbed", *("Yes" if factor in model.absorbed else "No" for model in models)]
    for term in dict.fromkeys(term for model in models for term in model.first_stage_f):
        yield [f"{term} instrumented", *(_is_instrumented(term, model) for model in models)]
    for kind, tests in (
        ("First-stage F", [model.first_stage_f for model in models]),
        ("Conditional F", [model.conditional_f for model in models]),
    ):
        for term in dict.fromkeys(term for own in tests for term in own):
            yield [f"{kind}, {term}", *(_figure(own[term], digits) if term in own else "" for own in tests)]
    for factor in dict.fromkeys(name for model in models for name in model.baselines):
        if len({model.baselines[factor] for model in models if factor in model.baselines}) > 1:
            yield [f"{factor} baseline", *(model.baselines.get(factor, "") for model in models)]
    if any(model.weights for model in models):
        yield ["Weights", *(model.weights or "none" for model in models)]
    yield ["N", *(count(model.nobs) for model in models)]
    for name in dict.fromkeys(name for model in models for name in model.fit):
        values = [model.fit.get(name, float("nan")) for model in models]
        if not all(map(isnan, values)):
            yield [name, *("" if isnan(value) else f"{value:z.{digits}f}" for value in values)]
    yield ["Standard errors", *(model.errors for model in models)]


def _is_instrumented(term: str, model: Model) -> str:
    return "Yes" if term in model.first_stage_f else "No" if term in model.coefficients["term"] else ""


def _figure(value: float, digits: int) -> str:
    """Its trailing zeros are kept, since they tell the precision."""
    if not isfinite(value) or value == 0:
        return "undefined" if isnan(value) else f"{value:zg}"
    scientific = f"{value:.{digits - 1}e}"
    power = floor(log10(abs(float(scientific))))
    return f"{value:.{max(digits - 1 - power, 0)}f}" if -5 <= power < 12 else scientific


def _latex_figure(cell: str) -> str:
    if not (match := _FIGURE.fullmatch(cell)):
        return as_latex(cell)
    before, figure, power, after, stars = match.groups()
    figure += rf"\times10^{{{int(power)}}}" if power else ""
    return f"${before}{figure}{after}$" + (f"$^{{{stars}}}$" if stars else "")
