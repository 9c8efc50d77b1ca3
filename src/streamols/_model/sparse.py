"""Which columns of a batch stay sparse, and their layout for the core."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core import plain_rows
from streamols._core.rows.sparse import SparseRows
from streamols._data.batch import Batch, Mask
from streamols._data.memory import InMemory
from streamols._data.opening import Data
from streamols._data.sparse import SparseColumn, in_one_matrix, is_pandas_sparse, unpack_all
from streamols._model.design import Design

Floats = NDArray[np.float64]

_UNPACKED_CELLS = 1 << 22  # at a time, for a pass that needs dense rows
_FEW_CELLS = 1 << 16  # pandas unpacks so few more quickly than they are compressed


def has_sparse(batch: Batch) -> bool:
    kinds = set(map(type, batch.columns.values()))
    if SparseColumn in kinds:
        return True
    is_large = batch.n_rows * len(batch.columns) > _FEW_CELLS
    return is_large and any(map(is_pandas_sparse, batch.columns.values()))


def cut_sparse(batch: Batch, design: Design, takes_sparse: bool) -> Iterator[Batch]:
    """Batches in which only predictors are sparse, and share a matrix; or else small ones that are dense."""
    predictors = {name: batch.columns[name] for name in design.spec.predictors if name in batch.columns}
    shared = {id(predictors[name]): series for name, series in in_one_matrix(predictors).items()}
    batch = batch._replace(columns={name: shared.get(id(s), s) for name, s in batch.columns.items()})
    if shared and takes_sparse and _suits(design, predictors):
        return batch.cut(in_place=True)
    return _unpacked_blocks(batch)


def _unpacked_blocks(batch: Batch) -> Iterator[Batch]:
    step = max(_UNPACKED_CELLS // len(batch.columns), 1)
    for start in range(0, max(batch.n_rows, 1), step):
        block = batch.rows(start, min(start + step, batch.n_rows))
        matrices: dict[object, dict[Any, SparseColumn]] = {}
        for name, series in block.columns.items():
            if type(series) is SparseColumn:
                matrices.setdefault(series.matrix, {})[name] = series
        dense = {name: cells for shared in matrices.values() for name, cells in unpack_all(shared).items()}
        yield block._replace(columns={**block.columns, **dense})


def _suits(design: Design, predictors: dict[str, Any]) -> bool:
    """Whether the terms are plain columns of numbers, and nothing but their moments is asked for."""
    spec = design.spec
    if design.factors or spec.absorbed or spec.gap_rule or spec.categorical.intersection(predictors):
        return False
    if spec.options.durbin_watson and spec.responses:
        return False
    dtypes = {getattr(series, "dtype", None) for series in predictors.values()}
    return len(predictors) == len(spec.terms) == sum(map(len, spec.terms)) and all(
        getattr(dtype, "kind", "O") in "fiubmM" for dtype in dtypes
    )


def sparse_rows(columns: Sequence[Any], weights: NDArray[Any] | None, selected: Mask | None) -> SparseRows:
    """Of columns among which the sparse ones share a matrix."""
    sparse = {place: column for place, column in enumerate(columns) if type(column) is SparseColumn}
    matrix = next(iter(sparse.values())).rows
    places = np.full(matrix.n_columns, -1, np.intp)
    places[[column.position for column in sparse.values()]] = list(sparse)
    dense = [column for column in columns if type(column) is not SparseColumn]
    return SparseRows(matrix, places, dense, weights, selected)


def plain_sparse_rows(design: Design, data: Data) -> SparseRows | None:
    """A matrix and plain arrays that are just the design's columns, which saves naming each of thousands."""
    spec, source, y, weights = design.spec, data.bare, data.y, data.weights
    if not (
        isinstance(source, InMemory) and design.is_plain and len(source.schema.names) == len(spec.terms) > 0
    ):
        return None
    if not spec.responses:
        is_plain = y is None and weights is None
    else:
        beside = plain_rows(y, None, weights, len(spec.responses), 0)
        is_plain = beside is not None and beside.n_rows == source.n_rows and not spec.options.durbin_watson
        is_plain &= weights is not None or spec.weights is None
    if not is_plain:
        return None
    responses = [] if y is None else [y] if y.ndim == 1 else list(y.T)
    return SparseRows(source.series(0).rows, np.arange(len(spec.terms)), responses, weights)


def summed_terms(rows: SparseRows, slopes: Floats, origins: Floats, span: slice) -> Iterator[Floats]:
    """Of the terms slope · (x - origin) of the sparse columns: the sum of those above 0, and of those
    below."""
    matrix = rows.matrix.rows(span.start, span.stop)
    own = slice(matrix.starts[0], matrix.starts[-1])
    slopes, origins = (np.append(values, 0.0)[rows.places] for values in (slopes, origins))
    columns, at_zero = matrix.columns[own], -slopes * origins
    with np.errstate(invalid="ignore"):
        terms = np.where(slopes[columns], slopes[columns] * (matrix.values[own] - origins[columns]), 0.0)
    owners = np.repeat(np.arange(matrix.n_rows), np.diff(matrix.starts))
    for side in (np.maximum, np.minimum):
        changes = (side(terms, 0.0) - side(at_zero, 0.0)[columns]).astype(float)
        yield side(at_zero, 0.0).sum() + np.bincount(owners, changes, matrix.n_rows)
