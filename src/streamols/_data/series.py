"""One column, from any library, as numbers (a NumPy array, perhaps masked) or as labels."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data.errors import UnusableCell, UnusableType
from streamols._data.labels import Labels, as_numpy_time

Column = NDArray[Any] | Labels

_KINDS: dict[str, Any] = {
    "text": str | bytes,
    "date": date | np.datetime64,
    "duration": timedelta | np.timedelta64,
    "number": Real | Decimal | np.bool_,
}
_POLARS_NUMBERS = {"Float64", "Float32", "Int64", "Int32", "Int16", "Int8"}
_ARROW_NUMBERS = {"double", "float", "int64", "int32", "int16", "int8"}
_NULL_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}


def is_a(value: Any, library: str, *classes: str) -> bool:
    """`isinstance`, without importing the library."""
    return _descends(value.__class__, library, classes)


@lru_cache(maxsize=1024)
def _descends(cls: type, library: str, classes: tuple[str, ...]) -> bool:
    module = sys.modules.get(library)
    return module is not None and issubclass(cls, tuple(getattr(module, name, ()) for name in classes))


def as_array(values: Any) -> NDArray[Any]:
    """An array-like as an array, with no copy if it is one and no loss if it is a list."""
    if isinstance(values, np.ndarray):
        return values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    if is_a(values, "scipy.sparse", "spmatrix", "sparray"):
        raise UnusableType("sparse data is not supported: pass dense chunks of it, from toarray()")
    has_masks = isinstance(values, list | tuple) and values and is_a(values[0], "numpy.ma", "MaskedArray")
    try:
        array = np.ma.array(values) if has_masks else np.asarray(values)
    except ValueError:
        raise ValueError("the rows of the data differ in length") from None
    # NumPy turns numbers that stand beside text into text, and whole numbers beside floats into floats.
    if isinstance(values, list | tuple) and (array.dtype.kind in "US" or _has_huge_floats(array)):
        return np.array(values, dtype=object)
    return array


def _has_huge_floats(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "f" and bool((np.abs(array) >= np.float64(2**53)).any())


def plain_numbers(series: Any) -> NDArray[Any] | None:
    """The column where it lies, if it is one buffer of numbers that needs no conversion."""
    if isinstance(series, np.ndarray):
        return series if series.dtype.kind in "fiub" else None
    if is_a(series, "polars", "Series"):
        is_plain = type(series.dtype).__name__ in _POLARS_NUMBERS and series.n_chunks() == 1
        return series.to_numpy() if is_plain and not series.null_count() else None
    if is_a(series, "pyarrow", "ChunkedArray"):
        is_plain = str(series.type) in _ARROW_NUMBERS and series.num_chunks == 1
        return series.to_numpy() if is_plain and not series.null_count else None
    return None


def to_column(series: Any, as_labels: bool = False) -> Column:
    """Numbers stay where they lie. With `as_labels`, numbers and text may mix."""
    if (numbers := plain_numbers(series)) is not None:
        return numbers
    if not isinstance(series, np.ndarray):
        if is_a(series, "pandas.api.extensions", "ExtensionArray"):
            return _from_pandas(series, as_labels)
        if is_a(series, "polars", "Series"):
            return _from_polars(series, as_labels)
        return _from_arrow(series, as_labels)
    kind = series.dtype.kind
    if kind in "Mm":
        unit = np.datetime_data(series.dtype)[0]
        return (
            series.astype(f"{kind}8[{'D' if kind == 'M' else 's'}]")
            if unit in ("Y", "M", "generic")
            else series
        )
    if kind in "OUST":
        return _from_strings(series) or _from_objects(series.tolist(), as_labels)
    if kind == "c":
        raise UnusableType("Complex data not supported")
    raise UnusableType(f"its dtype {series.dtype} holds neither real numbers, dates nor text")


def _from_pandas(array: Any, as_labels: bool) -> Column:
    pandas = sys.modules["pandas"]
    dtype = array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return Labels(array.codes, array.categories.tolist(), declared=True)
    if isinstance(dtype, pandas.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(sys.modules["pyarrow"].array(array), as_labels)
    if isinstance(dtype, pandas.PeriodDtype):
        return to_column(array.to_timestamp().to_numpy())
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return to_column(array.tz_convert(None).to_numpy())
    if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):
        # Only the private attribute gives the values without a copy.
        values = getattr(array, "_data", None)
        values = array.to_numpy(dtype.numpy_dtype, na_value=0) if values is None else values
        return np.ma.MaskedArray(values, missing) if (missing := array.isna()).any() else to_column(values)
    return to_column(np.asarray(array), as_labels)


def _from_polars(series: Any, as_labels: bool) -> Column:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype == polars.Enum:
        return Labels(_polars_codes(series, dtype.categories), dtype.categories.to_list(), declared=True)
    if dtype == polars.Categorical:
        return _from_polars_categories(series)
    if dtype == polars.String:
        return _from_polars_text(series)
    is_long = dtype.is_decimal() or str(dtype).endswith("Int128")
    if as_labels and (is_long or dtype == polars.Time):  # floats would merge long ids
        return _from_objects(series.to_list(), as_labels)
    if dtype.is_nested() or dtype == polars.Time:
        raise UnusableType(f"its type {dtype} holds neither numbers, dates nor text")
    if is_long or dtype == polars.Null:
        series = series.cast(polars.Float64)
    if series.null_count() and type(dtype).__name__ in _POLARS_NUMBERS and sys.modules.get("pyarrow"):
        return _from_arrow(series.to_arrow(), as_labels)  # only Arrow gives these values without a copy
    if series.null_count() and series.dtype.is_float():
        series = series.fill_null(np.nan)  # many times quicker than `to_numpy` at it
    elif series.null_count() and (dtype.is_integer() or dtype == polars.Boolean):
        return np.ma.MaskedArray(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    return to_column(series.to_numpy(), as_labels)


def _from_polars_categories(series: Any) -> Labels:
    """Their codes may be shared with other columns, and so have gaps."""
    values = series.unique().drop_nulls()
    shared = values.to_physical().to_numpy()
    codes = np.full(int(shared.max(initial=0)) + 2, -1, np.int32)
    codes[shared] = np.arange(len(shared))
    rows = series.to_physical().cast(int).fill_null(-1).to_numpy()
    return Labels(codes.take(rows, mode="wrap"), values.to_list())


def _from_polars_text(series: Any) -> Labels:
    """A sample shows most of the values, which spares hashing every row twice."""
    values = series.gather_every(1 if len(series) < 10_000 else 17).unique().drop_nulls()
    codes = _polars_codes(series, values)
    if len(unmatched := np.flatnonzero(codes < 0)) == series.null_count():
        return Labels(codes, values.to_list())
    rest = series.gather(unmatched)
    more = rest.unique().drop_nulls()
    codes, later = codes.copy(), _polars_codes(rest, more)
    codes[unmatched] = np.where(later < 0, later, later + len(values))
    return Labels(codes, values.to_list() + more.to_list())


def _polars_codes(series: Any, values: Any) -> NDArray[np.int32]:
    """Each row's place among `values`, or -1."""
    polars = sys.modules["polars"]
    places = series.cast(polars.Enum(values), strict=False).to_physical()
    return np.asarray(places.cast(polars.Int32).fill_null(-1).to_numpy())


def _from_arrow(array: Any, as_labels: bool) -> Column:
    arrow = sys.modules["pyarrow"]
    types = arrow.types
    if isinstance(array, arrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if str(array.type).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
        array = array.dictionary_encode()
    kind = array.type
    if as_labels and (types.is_decimal(kind) or types.is_time(kind)):
        return _from_objects(array.to_pylist(), as_labels)
    if types.is_dictionary(kind) and not types.is_nested(kind.value_type):
        codes = array.indices.cast(arrow.int32()).fill_null(-1).to_numpy()
        labels = Labels(codes, array.dictionary.to_pylist(), kind.ordered)
        return _without_nulls(labels) if array.dictionary.null_count else labels
    if types.is_decimal(kind) or types.is_null(kind):
        # By way of text, since the direct cast does not round correctly.
        array = array.cast(arrow.string()).cast(arrow.float64())
    elif types.is_time(kind) or not types.is_primitive(kind):
        raise UnusableType(f"its type {kind} holds neither numbers, dates nor text")
    elif array.null_count and (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        validity, values = array.buffers()
        unmasked = arrow.Array.from_buffers(kind, len(array), [None, values], offset=array.offset)
        bits = np.frombuffer(validity, np.uint8)[array.offset // 8 :][: len(array) // 8 + 2]
        mask = np.unpackbits(~bits, bitorder="little")[array.offset % 8 :][: len(array)].view(bool)
        return np.ma.MaskedArray(unmasked.to_numpy(zero_copy_only=False), mask)
    return to_column(array.to_numpy(zero_copy_only=False))


def _is_null(value: Any) -> bool:
    return type(value).__name__ in _NULL_TYPES or bool(value != value)


def _without_nulls(labels: Labels) -> Labels:
    kept = {code: code for code, value in enumerate(labels.values) if not _is_null(value)}
    return labels._replace(codes=labels.recoded(kept))


def _kind_of(cls: type) -> str:
    if cls.__name__ in _NULL_TYPES:
        return "null"
    return next((kind for kind, classes in _KINDS.items() if issubclass(cls, classes)), "other")


def _from_strings(cells: NDArray[Any]) -> Labels | None:
    """A short cut for a long column of nothing but text, where pandas is at hand."""
    pandas = sys.modules.get("pandas")
    if pandas is None or len(cells) < 1000 or np.ma.isMA(cells) or type(cells[0]) is not str:
        return None
    with suppress(TypeError):  # an unhashable cell
        # The None keeps pandas from its table for C strings, which end at the first NUL.
        codes, values = pandas.factorize(np.concatenate([cells.astype(object, copy=False), [None]]))
        if all(type(value) is str for value in values):
            return Labels(codes[:-1], values.tolist())
    return None


def _from_objects(cells: list[Any], as_labels: bool) -> Column:
    classes = set(map(type, cells))
    if Decimal in classes:
        cells = [int(cell) if isinstance(cell, Decimal) and _is_whole(cell) else cell for cell in cells]
        classes = set(map(type, cells))
    odd = {cls for cls in classes if _kind_of(cls) == "other"}
    if any(issubclass(cls, Complex) for cls in odd):
        raise UnusableType("Complex data not supported")
    if odd := {cls for cls in odd if not (as_labels and issubclass(cls, Hashable))}:
        row, cell = next((row, cell) for row, cell in enumerate(cells) if type(cell) in odd)
        raise UnusableCell(
            row, f"is a {type(cell).__name__}, but an argument must be a string, date or number"
        )
    most = 2**63 if classes == {int} else 2**53
    has_long_ids = as_labels and int in classes and any(type(c) is int and abs(c) >= most for c in cells)
    if all(_kind_of(cls) == "number" for cls in classes) and not has_long_ids:
        return _from_numbers(cells, classes)
    codes = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    labels = _without_nulls(Labels(np.fromiter(map(codes.get, cells), np.int32, len(cells)), list(codes)))
    present = [value for value in codes if not _is_null(value)]
    kinds = {_kind_of(cls) for cls in set(map(type, present))}
    if kinds == {"text"} or has_long_ids or (as_labels and (len(kinds) > 1 or "other" in kinds)):
        return labels
    if len(kinds) > 1:
        raise _odd_one_out(cells, present)
    filled = [present[0] if _is_null(value) else value for value in codes] if present else [0] * len(codes)
    if kinds <= {"number"}:
        distinct = _from_numbers(filled, set(map(type, filled)))
    else:
        distinct = np.array([as_numpy_time(value) for value in filled])
    return np.ma.MaskedArray(to_column(distinct[labels.codes]), labels.codes < 0)


def _is_whole(number: Decimal) -> bool:
    return number.is_finite() and number.adjusted() < 309 and number == number.to_integral_value()


def _from_numbers(cells: list[Any], classes: set[type]) -> NDArray[Any]:
    if classes <= {bool, np.bool_}:
        return np.array(cells, dtype=bool)
    if all(issubclass(cls, Integral) for cls in classes) and (array := np.array(cells)).dtype.kind in "iu":
        return array
    try:
        array = np.array(cells, dtype=np.float64)
    except OverflowError:
        raise UnusableType("it holds a number beyond the range of float64") from None
    return np.array(cells, dtype=np.longdouble) if int in classes and _has_huge_floats(array) else array


def _odd_one_out(cells: list[Any], present: list[Any]) -> UnusableCell:
    kinds = [_kind_of(type(value)) for value in present]
    usual = max(dict.fromkeys(kinds), key=kinds.count)
    odd = next(value for value, kind in zip(present, kinds, strict=True) if kind != usual)
    row = next(row for row, cell in enumerate(cells) if cell is odd)
    return UnusableCell(
        row, f"is {odd!r}, among {usual} values: correct it, or name the column in categorical"
    )
