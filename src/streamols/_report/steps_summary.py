"""The report on a sequence of models."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streamols._inference.solution import Solution
from streamols._report import regression_tables as tables
from streamols._report.document import Document, Part
from streamols._report.summary import ESTIMATES, fit_table, opening
from streamols._report.table import Table

ALL_STEPS = 10
OPTIMISM = (
    "The terms were chosen on these same data, so the p-values after selection are optimistic, the "
    "intervals too narrow, and R² too high. Confirm the model on other data."
)


def steps_summary(
    models: Sequence[Solution], final: Solution, changes: Table, excluded: Table, rule: str | None
) -> Document:
    """`rule` says how the terms were selected, unless they came in blocks."""
    parts: list[Part] = opening(final, "Stepwise regression" if rule else "Hierarchical regression")
    if rule:
        parts += [rule, OPTIMISM]
    if not models:
        return Document([*parts, "No term met the condition to enter."])
    steps = range(1, len(models) + 1)
    parts.append(fit_table(models, step=steps))
    parts.append(
        changes.select(*(name for name in changes if name != "removed" or any(changes[name])), max_rows=None)
    )
    shown = dict(zip(steps, models, strict=True))
    if len(models) > ALL_STEPS:
        parts.append("The tables below are of the last step. The others are in `models` and `excluded`.")
        shown = {len(models): final}
    parts.append(_stacked({step: tables.anova(solution) for step, solution in shown.items()}))
    parts.append(
        _stacked({step: tables.coefficients(solution).select(*ESTIMATES) for step, solution in shown.items()})
    )
    if (rows := np.isin(excluded["step"], list(shown))).any():
        parts.append(
            tables.titled(excluded.title, {name: excluded[name][rows] for name in excluded}, max_rows=None)
        )
    return Document(parts)


def _stacked(by_step: dict[int, Table]) -> Table:
    first, *_ = parts = list(by_step.values())
    columns = {name: np.concatenate([table[name] for table in parts]) for name in first}
    steps = np.repeat(list(by_step), [len(table) for table in parts])
    return tables.titled(first.title, {"step": steps, **columns}, max_rows=None)
