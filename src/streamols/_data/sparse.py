"""Sparse matrices, and the sparse columns of pandas, as columns that share compressed rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.entries import inspect, unpack
from streamols._core.rows.sparse import SparseMatrix
from streamols._data.adapters.objects import from_numpy
from streamols._data.errors import MAX_TERMS, too_many_terms

Name = TypeVar("Name")


class SparseColumn:
    """Some rows of one column of a matrix."""

    __slots__ = ("matrix", "position", "span")

    def __init__(self, matrix: SparseMatrix, span: range, position: int) -> None:
        self.matrix, self.span, self.position = matrix, span, position

    def __len__(self) -> int:
        return len(self.span)

    def __getitem__(self, rows: slice) -> SparseColumn:
        return SparseColumn(self.matrix, self.span[rows], self.position)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.matrix.values.dtype

    @property
    def rows(self) -> SparseMatrix:
        """With all the matrix's columns."""
        return self.matrix.rows(self.span.start, self.span.stop)

    def unpacked(self) -> NDArray[Any]:
        return unpack(self.rows, [self.position])[:, 0]


def compressed(data: Any, stem: str) -> SparseMatrix:
    """Any of SciPy's formats. Compressed rows whose columns rise stay where they lie; `data` never
    changes."""
    if len(data.shape) > 2:
        raise ValueError(f"{stem} must have one or two dimensions, but its shape is {data.shape}")
    if len(data.shape) == 1:
        data = data.reshape((data.shape[0], 1))
    if data.shape[1] > MAX_TERMS:
        advice = ". Keep fewer, as min_frequency or max_features of scikit-learn's encoders do"
        raise too_many_terms(f"the sparse {stem} has {data.shape[1]:,} columns", advice)
    from_numpy(np.empty(0, data.dtype))  # refuses complex numbers
    return _checked((data.tocsr() if hasattr(data, "tocsr") else data.to_scipy_sparse().tocsr()), stem)


def _checked(rows: Any, stem: str) -> SparseMatrix:
    starts, columns = (
        np.require(a, np.int32 if a.itemsize == 4 else np.int64, ["C", "A"])
        for a in (rows.indptr, rows.indices)
    )
    values = np.require(rows.data, rows.dtype.newbyteorder("="), ["C", "A"])
    matrix = SparseMatrix(starts, columns, values, rows.shape[1])
    is_sound, is_ordered, is_finite = inspect(matrix) if matrix.n_rows == rows.shape[0] else (False,) * 3
    if not is_sound:
        raise ValueError(f"the sparse {stem} is malformed: its indices or indptr point outside it")
    if is_ordered:
        return replace(matrix, is_finite=is_finite)
    rows = _to_scipy(matrix).copy()
    rows.sum_duplicates()
    return _checked(rows, stem)


def _to_scipy(matrix: SparseMatrix) -> Any:
    from scipy.sparse import csr_array

    own = slice(matrix.starts[0], matrix.starts[-1])
    arrays = matrix.values[own], matrix.columns[own], matrix.starts - matrix.starts[0]
    return csr_array(arrays, shape=(matrix.n_rows, matrix.n_columns))


def in_one_matrix(columns: Mapping[Name, Any]) -> dict[Name, SparseColumn]:
    """Those of the columns that are sparse and can share a matrix. They are copied only if they do not
    yet."""
    found = {name: series for name, series in columns.items() if type(series) is SparseColumn}
    if not found:
        return _from_pandas({name: s for name, s in columns.items() if is_pandas_sparse(s)})
    sources = {series.matrix: series for series in found.values()}
    if len(sources) == 1:
        return found
    from scipy.sparse import hstack

    whole = _checked(hstack([_to_scipy(series.rows) for series in sources.values()], format="csr"), "x")
    firsts = dict(zip(sources, np.cumsum([0, *(m.n_columns for m in sources)]).tolist(), strict=False))
    return {n: SparseColumn(whole, range(len(s)), firsts[s.matrix] + s.position) for n, s in found.items()}


def is_pandas_sparse(series: Any) -> bool:
    """Whether it leaves out zeros. Where it leaves out NaN, those cells are missing."""
    if not hasattr(series, "sp_index") or series.dtype.kind not in "fiub":
        return False
    return isinstance(series.fill_value, int | float | np.number | np.bool_) and series.fill_value == 0


def _from_pandas(columns: Mapping[Name, Any]) -> dict[Name, SparseColumn]:
    if not columns:
        return {}
    from scipy.sparse import csc_array

    groups: dict[np.dtype[Any], dict[Name, Any]] = {}
    for name, series in columns.items():
        groups.setdefault(_shared_dtype(series.sp_values), {})[name] = series
    dtype, columns = max(groups.items(), key=lambda group: len(group[1]))
    if dtype == np.float16:  # which SciPy does not hold
        return {}
    arrays = list(columns.values())
    values = np.concatenate([series.sp_values for series in arrays], dtype=dtype)
    rows = np.concatenate([series.sp_index.to_int_index().indices for series in arrays])
    starts = np.cumsum([0, *(len(series.sp_values) for series in arrays)])
    span = range(len(arrays[0]))
    matrix = _checked(csc_array((values, rows, starts), shape=(len(span), len(arrays))).tocsr(), "x")
    return {name: SparseColumn(matrix, span, position) for position, name in enumerate(columns)}


def _shared_dtype(values: NDArray[Any]) -> np.dtype[Any]:
    """float64, where that changes nothing. A float keeps its own, which tells the rank rule its rounding."""
    if values.dtype.kind == "f" or max(int(values.max(initial=0)), -int(values.min(initial=0))) > 2**53:
        return values.dtype
    return np.dtype(float)


def unpack_all(columns: Mapping[Name, SparseColumn]) -> dict[Name, NDArray[Any]]:
    """Columns of one matrix, made dense together."""
    series: Sequence[SparseColumn] = list(columns.values())
    positions, places = np.unique([column.position for column in series], return_inverse=True)
    cells = unpack(series[0].rows, positions).T
    return {name: cells[place] for name, place in zip(columns, places.tolist(), strict=True)}
