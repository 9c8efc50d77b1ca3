"""The report on a sequence of models."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamols._inference.solution import Solution
from streamols._report import regression_tables as tables
from streamols._report.answers import headers_at
from streamols._report.document import Document, Part
from streamols._report.summary import (
    ASSOCIATIONS,
    ESTIMATES,
    coefficients_at,
    collinearity,
    fit_table,
    label_table,
    opening,
)
from streamols._report.table import Table

ALL_STEPS = 10
OPTIMISM = (
    "The terms were chosen on these same data, so the p-values after selection are optimistic, the "
    "intervals too narrow, and R² too high. Confirm the model on other data."
)


def steps_summary(
    models: Sequence[Solution],
    final: Solution,
    changes: Table,
    excluded: Table,
    rule: str | None,
    digits: int | None,
    alpha: float,
) -> Document:
    """`rule` says how the terms were selected, unless they came in blocks."""
    parts: list[Part] = opening(final, "Stepwise regression" if rule else "Hierarchical regression", digits)
    if rule:
        parts += [rule, OPTIMISM]
    if not models:
        return Document([*parts, "No term met the condition to enter."], digits)
    steps = range(1, len(models) + 1)
    parts.append(fit_table(models, step=steps))
    parts.append(
        changes.select(*(name for name in changes if name != "removed" or any(changes[name])), max_rows=None)
    )
    parts += label_table(final)
    shown = dict(zip(steps, models, strict=True))
    if len(models) > ALL_STEPS:
        parts.append("The tables below are of the last step. The others are in `models` and `excluded`.")
        shown = {len(models): final}
    parts.append(_stacked({step: tables.anova(solution) for step, solution in shown.items()}))
    coefficients = _stacked({step: coefficients_at(solution, alpha) for step, solution in shown.items()})
    parts.append(coefficients.select("step", *ESTIMATES, headers=headers_at(alpha)))
    slopes = {name: coefficients[name][~np.isnan(coefficients["vif"])] for name in ("step", *ASSOCIATIONS)}
    parts.append(tables.titled("Coefficients: correlations and collinearity", slopes, max_rows=None))
    if (rows := np.isin(excluded["step"], list(shown))).any():
        parts.append(
            tables.titled(excluded.title, {name: excluded[name][rows] for name in excluded}, max_rows=None)
        )
    for step, solution in shown.items():
        if solution.predictors:
            part = collinearity(solution)
            parts.append(
                part.select(title=f"Step {step}: {part.title}")
                if isinstance(part, Table)
                else f"Step {step}: {part}"
            )
    return Document(parts, digits)


def _stacked(by_step: dict[int, Table]) -> Table:
    first, *_ = parts = list(by_step.values())
    columns = {name: np.concatenate([table[name] for table in parts]) for name in first}
    steps = np.repeat(list(by_step), [len(table) for table in parts])
    return tables.titled(first.title, {"step": steps, **columns}, max_rows=None)
