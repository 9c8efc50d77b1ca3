"""Hierarchical and stepwise regression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np

from streamols._cached import cached
from streamols._data.errors import listing
from streamols._inference.arithmetic import quotient
from streamols._inference.selection import Gain, Search, Step, gain_of_last
from streamols._inference.solution import Solution
from streamols._model.design import columns_of
from streamols._model.options import check_choice
from streamols._report.document import Document
from streamols._report.plain import plain
from streamols._report.regression_tables import titled
from streamols._report.steps_summary import steps_summary
from streamols._report.table import Table

Model = TypeVar("Model")

METHODS = {"forward": "Forward selection", "backward": "Backward elimination", "both": "Stepwise selection"}
EXCLUDED = ("beta_in", "t", "p", "partial", "tolerance", "vif", "min_tolerance")
# Those of a step's model that do not grow with the square of the number of terms.
BRIEF = ("response", "terms", "aliased", "params", "std_errors", "tvalues", "pvalues", "nobs", "n_dropped")
BRIEF_FIT = ("r", "rsquared", "rsquared_adj", "residual_std", "aic", "bic", "anova", "coefficients")


class Steps(Generic[Model]):
    """A sequence of models from the same sums. Step 1 is compared with the intercept alone.

    >>> import streamols as so
    >>> data = {"age": [1, 2, 3, 4, 5], "dose": [1, 0, 2, 0, 3], "y": [4, 3, 9, 5, 12]}
    >>> [model.terms for model in so.regress(data, "y").blocks("age", "dose").models]
    [['Intercept', 'age'], ['Intercept', 'age', 'dose']]
    """

    def __init__(
        self,
        whole: Solution,
        names: Sequence[str],
        steps: Sequence[Step],
        rule: str | None,
        as_model: Callable[[Solution], Model],
    ) -> None:
        """The steps count positions in `names`. `rule` says how they were selected, if they were."""
        self._whole, self._names, self._steps, self._rule = whole, names, steps, rule
        self._as_model = as_model

    def __len__(self) -> int:
        return len(self._steps)

    def __repr__(self) -> str:
        return f"<Steps for {self._whole.response!r}; see summary()>\n{self.changes}"

    @property
    def models(self) -> list[Model]:
        """The model after each step."""
        return list(map(self._as_model, self._solutions))

    @cached
    def final(self) -> Model:
        """The last model; the intercept alone if no term entered."""
        return self._as_model(self._whole.with_terms(self._choices[-1]))

    @cached
    def changes(self) -> Table:
        """`step`, `entered`, `removed`, `rsquared_change`, `f_change`, `df1`, `df2` and `p`."""
        steps = self._steps
        gain = Gain(*np.array([step.gain for step in steps], dtype=float).reshape(-1, 4).T)
        share = quotient(self._whole.norms[2], self._whole.total_norm) ** 2  # that absorbed factors leave
        return titled(
            "Change statistics",
            {
                "step": np.arange(1, len(steps) + 1),
                "entered": [", ".join(self._names[j] for j in step.entered) for step in steps],
                "removed": [", ".join(self._names[j] for j in step.removed) for step in steps],
                "rsquared_change": share * gain.added**2 * [-1 if step.removed else 1 for step in steps],
                "f_change": gain.f,
                "df1": gain.df1.astype(int),
                "df2": gain.df2.astype(type(self._whole.nobs)),
                "p": gain.p,
            },
        )

    @cached
    def excluded(self) -> Table:
        """For each step, the terms that are not in it, as they would be if entered next.

        The columns are `step`, `term`, `beta_in`, `t`, `p`, `partial`, `tolerance`, `vif` and
        `min_tolerance`, the least in that model. A factor of more than one column has only its F test's `p`,
        and its multiple `partial` correlation.
        """
        search = Search(self._whole, self._names)
        numbers, names, figures = [], [], []
        for number, step in enumerate(self._steps, 1):
            if len(search.inside) + len(step.entered) == len(self._names) and number == len(self):
                break  # nothing is left out at the end
            search.take(step)
            numbers += [number] * len(search.outside)
            names += [self._names[j] for j in search.outside]
            figures.append(search.excluded(self._solutions[number - 1]))
        columns = {name: np.concatenate([[], *(step[name] for step in figures)]) for name in EXCLUDED}
        return titled("Excluded variables", {"step": np.array(numbers, dtype=int), "term": names, **columns})

    def summary(self, digits: int | None = None, alpha: float = 0.05) -> Document:
        """The report on all the steps, which prints as text and renders in a notebook."""
        final = self._solutions[-1] if self._steps else self._whole.with_terms([])
        return steps_summary(self._solutions, final, self.changes, self.excluded, self._rule, digits, alpha)

    def to_dict(self) -> dict[str, Any]:
        """`changes`, `excluded` and the main figures of the `models`, as values that JSON can hold."""
        models = [{name: plain(getattr(model, name)) for name in BRIEF + BRIEF_FIT} for model in self.models]
        return {"models": models, "changes": self.changes.to_dict(), "excluded": self.excluded.to_dict()}

    @cached
    def _choices(self) -> list[list[str]]:
        """The terms before the first step, and after each."""
        choices: list[list[str]] = [[]]
        for step in self._steps:
            removed = [self._names[j] for j in step.removed]
            choices.append(
                [name for name in choices[-1] if name not in removed] + [self._names[j] for j in step.entered]
            )
        return choices

    @cached
    def _solutions(self) -> list[Solution]:
        return list(map(self._whole.with_terms, self._choices[1:]))


def in_blocks(
    whole: Solution, blocks: Sequence[object], as_model: Callable[[Solution], Model]
) -> Steps[Model]:
    terms = whole.vocabulary
    checked = [terms.check(block) for block in blocks]
    names = [name for block in checked for name in block]
    terms.check_sides(names, whole.responses[0])
    steps, stop = [], 0
    for number, block in enumerate(checked, 1):
        if not block:
            raise ValueError(f"block {number} is empty")
        entered = tuple(range(stop, stop := stop + len(block)))
        steps.append(Step(entered, (), _gain_of_block(whole, names[:stop], block)))
    return Steps(whole, names, steps, None, as_model)


def _gain_of_block(whole: Solution, names: Sequence[str], block: Sequence[str]) -> Gain:
    """`names` ends with the block."""
    coding = whole.vocabulary.code(names)
    so_far = whole.on(columns_of(coding), whole.spec.options.tolerance)
    return gain_of_last(so_far, sum(len(coding[name]) for name in block))


def stepwise(
    whole: Solution,
    method: str,
    p_enter: float,
    p_remove: float,
    as_model: Callable[[Solution], Model],
    keep: object = (),
) -> Steps[Model]:
    _check_rule(method, p_enter, p_remove)
    names = whole.vocabulary.check(whole.coding)
    whole.vocabulary.check_sides(names, whole.responses[0])
    search, steps, containing = Search(whole, names), [], whole.vocabulary.containing(names)
    forced = _forced(whole.vocabulary.check(keep), names, containing)
    block = [names[j] for j in forced]
    if method == "backward":
        if not whole.df_resid:
            raise ValueError("backward elimination needs more rows than coefficients: go forward instead")
        steps.append(Step(tuple(range(len(names))), (), gain_of_last(whole, len(whole.predictors))))
    elif forced:
        steps.append(Step(forced, (), _gain_of_block(whole, block, block)))
    if steps:
        search.take(steps[0])
    enter, remove = None if method == "backward" else p_enter, None if method == "forward" else p_remove
    steps += search.select(enter, remove, containing, forced)
    conditions = [enter and f"enters at p <= {enter:g}", remove and f"leaves at p > {remove:g}"]
    rule = f"{METHODS[method]}: a term {' and '.join(text for text in conditions if text)}."
    rule += f" Kept in every step: {', '.join(block)}." * bool(block)
    return Steps(whole, names, steps, rule, as_model)


def _forced(
    keep: Sequence[str], names: Sequence[str], containing: Sequence[Sequence[int]]
) -> tuple[int, ...]:
    """The positions of the terms to keep, and of those that they contain."""
    for name in keep:
        if name not in names:
            raise ValueError(f"keep takes whole terms of the model, {listing(names)}, not {name!r}")
    kept = set(map(names.index, keep))
    return tuple(j for j, outer in enumerate(containing) if j in kept or not kept.isdisjoint(outer))


def _check_rule(method: object, p_enter: float, p_remove: float) -> None:
    check_choice("method", method, tuple(METHODS))
    for name, p in (("p_enter", p_enter), ("p_remove", p_remove)):
        if not (isinstance(p, Real) and 0 < float(p) <= 1):
            raise ValueError(f"{name} must be a probability above 0, not {p!r}")
    if method == "both" and p_enter > p_remove:
        raise ValueError(
            f"p_enter ({p_enter:g}) must not exceed p_remove ({p_remove:g}), or terms would cycle"
        )
