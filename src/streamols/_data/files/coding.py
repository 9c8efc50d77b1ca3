"""Text as codes, so that each row is hashed only once."""

import numpy as np
import polars as pl

from streamols._core.rows.views import number_views
from streamols._data.adapters.arrow import simplified
from streamols._data.batch import Series
from streamols._data.errors import MAX_TERMS
from streamols._extras import require

MIN_ROWS = 20_000
"""Fewer are not worth the import of pyarrow, through which alone polars shows its buffers."""


def coded(text: pl.Series) -> Series | None:
    """As Arrow's dictionary, with its values as they first occur. None, if rows are few or values are
    many."""
    if len(text) < MIN_ROWS:
        return None
    arrow = require("pyarrow", "files")
    text = text.alias("text")  # polars takes some names for patterns
    array = text.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    _, views, *buffers = array.buffers()
    missing = text.is_null().to_numpy().view(np.uint8) if text.has_nulls() else None
    numbered = number_views(
        np.frombuffer(views, np.uint64, 2 * (array.offset + len(array))).reshape(-1, 2)[array.offset :],
        np.array([buffer.address if buffer else 0 for buffer in buffers], np.uint64),
        missing,
        MAX_TERMS,
    )
    if numbered is None:
        return None
    codes, firsts = numbered
    values = text.gather(firsts).to_arrow()
    valid = None if missing is None else arrow.py_buffer(~np.packbits(missing, bitorder="little"))
    indices = arrow.Array.from_buffers(arrow.int32(), len(codes), [valid, arrow.py_buffer(codes)])
    return arrow.DictionaryArray.from_arrays(indices, values, safe=False)


def is_blank(cells: Series) -> bool:
    return bool(len(cells) == (cells.null_count() if isinstance(cells, pl.Series) else cells.null_count))


def as_polars(name: str, cells: Series) -> pl.Series:
    return cells if isinstance(cells, pl.Series) else pl.Series(name, simplified(cells))
