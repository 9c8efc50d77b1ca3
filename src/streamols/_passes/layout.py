"""The model that every group or window shares."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.batched.estimates import Problem
from streamols._data.design import Design
from streamols._data.options import Options


class Layout(NamedTuple):
    design: Design
    options: Options
    coding: dict[str, tuple[int, ...]]

    @classmethod
    def of(cls, design: Design, options: Options) -> Layout:
        return cls(design, options, design.code(options.fit_intercept, options.baseline))

    @property
    def columns(self) -> list[int]:
        """Among the design's: the predictors, and then the response."""
        return [*(column for columns in self.coding.values() for column in columns), *self.design.responses]

    @property
    def terms(self) -> list[str]:
        return ["Intercept"] * self.options.fit_intercept + [self.design.names[j] for j in self.columns[:-1]]

    def problem(self, roundoff: NDArray[np.float64], min_rows: int | None = None) -> Problem:
        options = self.options
        n_terms = len(roundoff) - 1 + options.fit_intercept
        frequency = options.weight_kind == "frequency"
        return Problem(
            roundoff, options.fit_intercept, options.tolerance, frequency, min_rows or n_terms or 1
        )


def check_width(design: Design, limit: int, call: str) -> None:
    """The response, and each factor's baseline, are stored but are no terms."""
    if (n_terms := len(design.keys) - 1 - len(design.crossed)) > limit:
        raise ValueError(f"the model has {n_terms:,} terms, but {call} takes at most {limit:,}")
