"""Whether values beside the data are one of its columns. A name does not tell: `1 / df.a` is called a."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data.columns import Column, to_column
from streamols._data.expressions import as_floats
from streamols._data.labels import Labels, label_numbers, spell
from streamols._data.tables import Table

Parts = Callable[[], Iterable[Table]]


def hold_the_same(first: Parts, second: Parts, name: str) -> bool:
    """Whether the columns of this name agree in their first rows."""
    for n_rows in (10_000, 10_000_000):
        a, b = _head(first(), name, n_rows), _head(second(), name, n_rows)
        if any(isinstance(part, Labels) for part in a + b):
            return all(x == y for x, y in zip(_spelled(a), _spelled(b), strict=False))
        x, y = _joined(a), _joined(b)
        x, y = x[: len(y)], y[: len(x)]
        # A text file may have rounded the last digits.
        is_single = any(getattr(part, "dtype", None) == np.float32 for part in a + b)
        if not (np.array_equal(x, y) or np.allclose(x, y, 2e-7 if is_single else 1e-12, 0, equal_nan=True)):
            return False
        if len(x) < n_rows or not ((x == 0).all() or (x == 1).all()):  # powers leave those as they are
            break
    return True


def _head(tables: Iterable[Table], name: str, n_rows: int) -> list[Column]:
    parts = []
    for table in tables:
        parts.append(to_column(table.series(table.names.index(name))[:n_rows], as_labels=True))
        if (n_rows := n_rows - table.n_rows) <= 0:
            break
    return parts


def _joined(parts: list[Any]) -> NDArray[Any]:
    return np.concatenate([np.empty(0), *map(as_floats, parts)])


def _spelled(parts: list[Column]) -> Iterable[str | None]:
    for part in parts:
        labels = part if isinstance(part, Labels) else label_numbers(part)
        names = {code: spell(labels.values[code]) for code in labels.used()}
        yield from map(names.get, labels.codes.tolist())
