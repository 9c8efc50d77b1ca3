"""Whether a series beside the data is one of its columns. A name does not tell: `1 / df.a` is called a."""

from typing import Any

import numpy as np

from streamols._input.expressions import as_floats
from streamols._input.labels import Labels, label_numbers, spell
from streamols._input.series import Column, to_column
from streamols._input.tables import Table

_ROWS_COMPARED = 10_000


def hold_the_same(first: Table, second: Table, name: str) -> bool:
    """Whether the columns of this name agree in their first rows."""
    n_rows = min(first.n_rows, second.n_rows, _ROWS_COMPARED)
    a, b = (to_column(t.series(t.names.index(name))[:n_rows], as_labels=True) for t in (first, second))
    if isinstance(a, Labels) or isinstance(b, Labels):
        return _spelled(a) == _spelled(b)
    x, y = as_floats(a), as_floats(b)
    # A text file may have rounded the last digits.
    return np.array_equal(x, y) or np.allclose(x, y, rtol=1e-14, atol=0, equal_nan=True)


def are_one_collection(first: Any, second: Any, name: str) -> bool:
    """The same question for Dask's frames and series, answered without computing them."""
    a, b = ((c[name] if c.ndim == 2 else c).__dask_tokenize__() for c in (first, second))
    return bool(a == b)


def _spelled(column: Column) -> list[str | None]:
    labels = column if isinstance(column, Labels) else label_numbers(column)
    return [None if code < 0 else spell(labels.values[code]) for code in labels.codes.tolist()]
