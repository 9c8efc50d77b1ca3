"""What `predict_at` takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any

import numpy as np

from streamols._data.opening import Data
from streamols._inference.solution import Solution


def as_points(solution: Solution, values: Any) -> Data:
    return Data(_as_rows(values), reading=solution.summary.reading)


def _as_rows(values: Any) -> Any:
    """A single value, or a mapping of single values, is one row."""
    if isinstance(values, dict):
        return {name: [value] if np.ndim(value) == 0 else value for name, value in values.items()}
    is_one = not isinstance(values, str | PathLike | Iterable) or getattr(values, "ndim", None) == 0
    return np.reshape(values, 1) if is_one else list(values) if isinstance(values, Iterator) else values
