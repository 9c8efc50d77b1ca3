"""Which columns of a batch stay sparse, and their layout for the core."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.sparse import SparseRows
from streamols._data.batch import Batch, Mask
from streamols._data.sparse import SparseColumn, in_one_matrix, is_pandas_sparse, unpack_all
from streamols._model.design import Design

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
    columns, spec = batch.columns, design.spec
    predictors = {name: columns[name] for name in spec.predictors if name in columns}
    if takes_sparse and _suits(design, predictors) and (sparse := in_one_matrix(predictors)):
        yield from batch._replace(columns={**columns, **sparse}).cut(in_place=True)
        return
    batch = batch._replace(columns={**columns, **in_one_matrix({n: columns[n] for n in predictors})})
    step = max(_UNPACKED_CELLS // len(columns), 1)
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
