"""polars's series."""

from __future__ import annotations

import json
import operator
import sys
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.codes import first_rows, narrowed
from streamols._core.threads import cut, fold
from streamols._data import periods
from streamols._data.adapters.arrow import from_arrow
from streamols._data.adapters.objects import Column, from_numpy, from_objects
from streamols._data.errors import UnusableType
from streamols._data.labels import Labels, coding_threads

if TYPE_CHECKING:
    from polars import Categorical, Series

NUMBERS = {"Float64", "Float32", "Int64", "Int32", "Int16", "Int8"}
_CYCLES_TO_CODE = 4  # a row takes more, but each piece has a price of its own


def from_polars(series: Series, as_labels: bool) -> Column:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if isinstance(dtype, polars.Extension) and dtype.ext_name() == "pandas.period":
        ordinals, frequency = series.ext.storage(), json.loads(dtype.ext_metadata())["freq"]
        return periods.from_ordinals(
            ordinals.fill_null(0).to_numpy(), ordinals.is_null().to_numpy(), frequency
        )
    if isinstance(dtype, polars.BaseExtension):
        return from_polars(series.ext.storage(), as_labels)
    if isinstance(dtype, polars.Enum):
        return Labels(_stored_codes(series, len(dtype.categories)), dtype.categories.to_list(), declared=True)
    if dtype == polars.Categorical:
        return _from_categories(series)
    if dtype == polars.String:
        return _from_text(series)
    is_long = dtype.is_decimal() or str(dtype).endswith("Int128")
    if as_labels and (is_long or dtype == polars.Time):  # floats would merge long ids
        return from_objects(series.to_list(), as_labels)
    if dtype == polars.Time:
        return from_numpy(series.cast(polars.Duration("ns")).to_numpy())
    if dtype.is_nested():
        raise UnusableType(f"its type {dtype} holds neither numbers, dates nor text")
    if is_long or dtype == polars.Null:  # by way of text, since the direct cast does not round correctly
        series = series.cast(polars.String).cast(polars.Float64)
    if series.null_count() and type(dtype).__name__ in NUMBERS and sys.modules.get("pyarrow"):
        return from_arrow(series.to_arrow(), as_labels)  # only Arrow gives these values without a copy
    if series.null_count() and series.dtype.is_float():
        series = series.fill_null(np.nan)  # many times quicker than `to_numpy` at it
    elif series.null_count() and (dtype.is_integer() or dtype == polars.Boolean):
        return np.ma.MaskedArray(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    return from_numpy(series.to_numpy(), as_labels)


def _from_categories(series: Series) -> Labels:
    """Their codes may be shared with other columns, and so have gaps."""
    if series.null_count() == len(series):
        return Labels(np.full(len(series), -1), [])
    stored = series.to_physical()
    shared = (stored.fill_null(strategy="min") if stored.null_count() else stored).to_numpy()
    narrow = narrowed(shared, coding_threads.get())
    codes, span = narrow or (shared.astype(np.int64), range(int(shared.max()) + 1))
    labels = Labels(codes, span).without(_nulls(series))
    if codes.itemsize == 1:  # a few unused values cost less than closing the gaps
        categories = cast("Categorical", series.dtype).categories
        return Labels(labels.codes, [categories[int(code)] for code in span])
    firsts = first_rows(labels.codes, len(span))
    if len(used := np.flatnonzero(firsts >= 0)) < len(span):
        labels = Labels(labels.recoded({code: place for place, code in enumerate(used.tolist())})[:], span)
    return Labels(labels.codes, series.gather(firsts[used]).to_list())


def _from_text(series: Series) -> Labels:
    """A sample shows most of the values, which spares hashing every row twice."""
    values = series.gather_every(1 if len(series) < 10_000 else 17).unique().drop_nulls()
    codes = _codes(series, values)
    if len(unmatched := np.flatnonzero(codes < 0)) == series.null_count():
        return Labels(codes, values.to_list())
    rest = series.gather(unmatched)
    more = rest.unique().drop_nulls()
    codes, later = codes.astype(np.int32), _codes(rest, more).astype(np.int32)
    codes[unmatched] = np.where(later < 0, later, later + len(values))
    return Labels(codes, values.to_list() + more.to_list())


def _codes(series: Series, values: Series) -> NDArray[np.integer[Any]]:
    """Each row's place among `values`, or -1."""
    enum = sys.modules["polars"].Enum(values)

    def code(start: int, stop: int) -> list[NDArray[np.integer[Any]]]:
        return [_stored_codes(series.slice(start, stop - start).cast(enum, strict=False), len(values))]

    return np.concatenate(fold(code, operator.add, cut(len(series), _CYCLES_TO_CODE), coding_threads.get()))


def _stored_codes(series: Series, n_values: int) -> NDArray[np.integer[Any]]:
    """An Enum's own, in place if they leave room for a sign."""
    stored = series.to_physical()
    codes = (stored.fill_null(0) if stored.null_count() else stored).to_numpy()
    codes = (
        codes.view(f"i{codes.itemsize}") if n_values <= 1 << (8 * codes.itemsize - 1) else codes.astype("i4")
    )
    return Labels(codes, ()).without(_nulls(series)).codes


def _nulls(series: Series) -> NDArray[np.bool_] | np.bool_:
    return series.is_null().to_numpy() if series.null_count() else np.False_
