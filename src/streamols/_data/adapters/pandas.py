"""pandas's extension arrays."""

import sys
from typing import Any

import numpy as np

from streamols._data import periods
from streamols._data.adapters.arrow import from_arrow
from streamols._data.adapters.objects import Column, from_numpy
from streamols._data.labels import Labels


def from_pandas(array: Any, as_labels: bool) -> Column:
    pandas = sys.modules["pandas"]
    dtype = array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return Labels(array.codes, array.categories.tolist(), declared=True)
    if isinstance(dtype, pandas.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return from_arrow(sys.modules["pyarrow"].array(array), as_labels)
    if isinstance(dtype, pandas.PeriodDtype):
        return periods.from_starts(array.to_timestamp().to_numpy(), array.freqstr)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return from_numpy(array.tz_convert(None).to_numpy())
    if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):
        # Only the private attribute gives the values without a copy.
        values = getattr(array, "_data", None)
        values = array.to_numpy(dtype.numpy_dtype, na_value=0) if values is None else values
        return np.ma.MaskedArray(values, missing) if (missing := array.isna()).any() else from_numpy(values)
    return from_numpy(np.asarray(array), as_labels)
