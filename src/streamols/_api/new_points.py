"""What `predict_at` takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any

import numpy as np

from streamols._data.labels import spell
from streamols._data.opening import Data
from streamols._inference.solution import Solution


def as_points(solution: Solution, values: Any) -> Data:
    columns = solution.for_prediction[0].spec.predictor_columns
    texts = [values] if isinstance(values, str) else values
    if len(columns) == 1 and isinstance(texts, list | tuple) and columns[0] in solution.design.factors:
        levels = solution.design.factors[columns[0]].levels
        if {*map(str, texts)} <= {*map(spell, levels)}:  # and so no files
            values = {columns[0]: list(texts)}
    return Data(_as_rows(values), reading=solution.summary.reading)


def _as_rows(values: Any) -> Any:
    """A single value, or a mapping of single values, is one row."""
    if isinstance(values, dict):
        return {name: [value] if np.ndim(value) == 0 else value for name, value in values.items()}
    is_one = not isinstance(values, str | PathLike | Iterable) or getattr(values, "ndim", None) == 0
    return np.reshape(values, 1) if is_one else list(values) if isinstance(values, Iterator) else values
