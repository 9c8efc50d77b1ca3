"""Fitted values for new rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols import _core
from streamols._core import Fit, Rows
from streamols._data.design import Design
from streamols._data.encoding import Encoded
from streamols._data.options import Options
from streamols._data.sources import Source
from streamols._passes.driver import each_chunk


def new_rows(source: Source, design: Design, columns: Sequence[int]) -> Iterator[tuple[Encoded, list[int]]]:
    """Each chunk with only the variables that these columns need, and the columns' places in it."""
    needed = design.for_prediction(columns)
    places = [needed.places[design.keys[column]] for column in columns]
    for chunk in each_chunk(source, source.select(needed, design, in_place=True)):
        yield Encoded(chunk, needed, fixed=True), places


def predict(
    source: Source, design: Design, columns: Sequence[int], fit: Fit, options: Options
) -> NDArray[np.float64]:
    """A row for each row of the data, and a column for each response."""
    parts = []
    for encoded, places in new_rows(source, design, columns):
        with encoded as rows:
            parts.append(_core.predict(fit, rows, places, options.allow_missing, options.n_threads))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def is_numeric_array(values: Any) -> bool:
    return type(values) is np.ndarray and values.ndim in (1, 2) and values.dtype.kind in "fiub"


def plain_predictors(X: Any, design: Design, columns: Sequence[int]) -> Rows | None:
    """A short cut for a plain array of all the predictors, whose columns are then those of the design."""
    if is_numeric_array(X) and design.is_plain:
        width = X.shape[1] if X.ndim == 2 else 1
        if width == len(columns) == len(design.recipe.terms) > max(columns, default=width):
            return Rows((X,))
    return None


def predict_array(
    X: Any, design: Design, columns: Sequence[int], fit: Fit, options: Options
) -> NDArray[np.float64] | None:
    """None leaves all but plain arrays, and all errors, to `predict`."""
    if rows := plain_predictors(X, design, columns):
        try:
            return _core.predict(fit, rows, columns, options.allow_missing, options.n_threads)
        except _core.BadCell:
            pass
    return None
