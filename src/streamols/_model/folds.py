"""A summary that keeps the folds of cross-validation apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from streamols._core import Moments
from streamols._data.reading import Reading
from streamols._model.design import Design
from streamols._model.saving import Arrays, Json, Saved, pack, unpack
from streamols._model.spec import Spec
from streamols._model.summary import Summary

RULES = {"position": "their position", "folds": "the argument folds", "groups": "the argument groups"}
"""What may decide the rows' folds."""


class Rule(NamedTuple):
    kind: str
    """One of RULES."""
    column: str | None = None
    """The data's, if the argument named one."""


class Folded(Summary):
    """As a summary, it is that of all its folds."""

    __slots__ = ("_n_read", "folds", "rule", "validated")

    def __init__(
        self, folds: Sequence[Summary], rule: Rule, n_read: int, reading: Reading | None = None
    ) -> None:
        # A column without values has no type.
        design = reduce(Design.union, [fold.design for fold in folds if fold.n_rows] or [folds[0].design])
        missing = sum((Counter(fold.missing) for fold in folds if fold.missing), Counter[str]())
        super().__init__(design, tuple(part for fold in folds for part in fold.parts), missing, reading)
        self.folds, self.rule, self._n_read = folds, rule, n_read
        self.validated: tuple[Any, Any] = None, None
        """The last settings that it was validated under, and the outcome."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Folded, (self.folds, self.rule, self._n_read, self.reading)

    @property
    def n_read(self) -> int:
        return self._n_read

    @property
    def other_columns(self) -> set[str | None]:
        return {*super().other_columns, self.rule.column}

    def moments_of(self, folds: Sequence[int]) -> Moments:
        """With a column for each level of any fold."""
        return Summary(self.design, tuple(part for k in folds for part in self.folds[k].parts)).moments

    def merge(self, later: Summary) -> Folded:
        assert isinstance(later, Folded)
        self.require_like(len(later.folds), later.rule)
        folds = [ours.merge(theirs) for ours, theirs in zip(self.folds, later.folds, strict=True)]
        readings = self.reading and later.reading and self.reading.union(later.reading)
        return Folded(folds, self.rule, self.n_read + later.n_read, readings or self.reading or later.reading)

    def respecified(self, spec: Spec) -> Folded:
        if spec == self.design.spec:
            return self
        return Folded([fold.respecified(spec) for fold in self.folds], self.rule, self.n_read, self.reading)

    def with_reading(self, reading: Reading) -> Folded:
        return Folded(self.folds, self.rule, self.n_read, reading)

    def require_like(self, n_folds: int, rule: Rule) -> None:
        if n_folds != len(self.folds):
            raise ValueError(
                f"rows that were summed in {len(self.folds)} folds cannot merge with or serve for "
                f"cv={n_folds}: use one cv throughout, or call fit"
            )
        if rule.kind != self.rule.kind:
            raise ValueError(
                f"the rows so far got their folds by {RULES[self.rule.kind]}, and cannot merge with rows "
                f"that get theirs by {RULES[rule.kind]}"
            )

    def require_every_fold(self) -> None:
        if empty := [k for k, fold in enumerate(self.folds) if not fold.n_rows]:
            advice = {
                "position": "lower cv, or add rows",
                "folds": "set cv to the number of folds, which count from 0",
                "groups": "with so few groups, pass each row's fold as folds, or lower cv",
            }
            raise ValueError(
                f"fold {empty[0]} of cv={len(self.folds)} is empty, with n_samples={self.n_rows}: "
                f"{advice[self.rule.kind]}"
            )

    def extras(self) -> tuple[Json, Arrays]:
        packed = {
            f"fold_{k}": np.frombuffer(b"".join(pack(fold)), np.uint8) for k, fold in enumerate(self.folds)
        }
        about = {
            "count": len(self.folds),
            "rule": self.rule.kind,
            "column": self.rule.column,
            "n_read": self.n_read,
        }
        return {"folds": about}, packed


def summary_of(saved: Saved) -> Summary | None:
    """With its folds, if it has any."""
    if "folds" not in saved.header:
        return saved.summary
    about, whole = saved.header["folds"], saved.summary
    folds = [unpack(saved.arrays[f"fold_{k}"].tobytes(), f"fold {k}").summary for k in range(about["count"])]
    if whole is None or about["rule"] not in RULES or type(about["n_read"]) is not int:
        raise ValueError("its folds are not described")
    if len(folds) < 2 or not all(
        fold and fold.design.spec.terms == whole.design.spec.terms for fold in folds
    ):
        raise ValueError("its folds are of other models")
    return Folded(
        list(filter(None, folds)), Rule(about["rule"], about.get("column")), about["n_read"], whole.reading
    )
