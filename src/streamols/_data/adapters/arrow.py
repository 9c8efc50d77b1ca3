"""Arrow's arrays, in memory and in files. pyarrow has no type hints."""

import json
import re
import sys
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.dictionary import Dictionary
from streamols._core.rows.codes import first_rows
from streamols._data import periods
from streamols._data.adapters.objects import Column, from_numpy, from_objects
from streamols._data.errors import COUNTS_MONTHS, UnusableType
from streamols._data.labels import Labels, coding_threads

NUMBERS = {"double", "float", "int64", "int32", "int16", "int8"}
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def index_columns(schema: Any) -> frozenset[str]:
    """The columns in which pandas or Dask stored a frame's index."""
    listed = (schema.pandas_metadata or {}).get("index_columns", ())
    return frozenset(name for name in schema.names if name in listed or UNNAMED_INDEX.fullmatch(name))


def column(table: Any, position: int) -> Any:
    """A column of a table or record batch. Only its field names an extension that pyarrow does not know."""
    array, notes = table.column(position), table.field(position).metadata
    if notes and (name := notes.get(b"ARROW:extension:name")) and not hasattr(array.type, "extension_name"):
        if frequency := period_frequency(table.field(position)):
            return _periods(_joined(array), frequency)
        return _from_extension(_joined(array), name.decode(), notes.get(b"ARROW:extension:metadata", b""))
    return array


def from_arrow(array: Any, as_labels: bool) -> Column:
    arrow = sys.modules["pyarrow"]
    if isinstance(array.type, arrow.ExtensionType) and (
        freq := period_frequency(arrow.field("", array.type))
    ):
        return _periods(_joined(array).storage, freq)
    types, array = arrow.types, simplified(array, keeps_codes=True)
    if str(array.type).removeprefix("large_") in ("string", "binary"):
        return _from_text(array)
    kind = array.type
    if as_labels and (types.is_decimal(kind) or types.is_time(kind)):
        return from_objects(array.to_pylist(), as_labels)
    if types.is_dictionary(kind) and not types.is_nested(kind.value_type):
        labels = Labels(_unmasked(array.indices), array.dictionary.to_pylist(), kind.ordered)
        return labels.without(_nulls(array.indices))
    if types.is_decimal(kind) or types.is_null(kind):
        # By way of text, since the direct cast does not round correctly.
        array = array.cast(arrow.string()).cast(arrow.float64())
    elif types.is_time(kind):
        array = array.cast(arrow.time64("ns")).view(arrow.duration("ns"))
    elif not types.is_primitive(kind):
        raise UnusableType(f"its type {kind} holds neither numbers, dates nor text")
    elif array.null_count and (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        return np.ma.MaskedArray(_unmasked(array), _nulls(array))
    return from_numpy(array.to_numpy(zero_copy_only=False))


def simplified(array: Any, keeps_codes: bool = False) -> Any:
    """One array, of a type that NumPy and polars both know. A dictionary's codes are signed."""
    arrow = sys.modules["pyarrow"]
    if isinstance(array, np.ndarray):
        return arrow.array(array, from_pandas=True)
    types, array = arrow.types, _joined(array)
    kind = array.type
    if str(kind) in NUMBERS:
        return array
    if isinstance(kind, arrow.BaseExtensionType):
        notes = kind.__arrow_ext_serialize__() if isinstance(kind, arrow.ExtensionType) else b""
        return simplified(_from_extension(array.storage, kind.extension_name, notes))
    if types.is_run_end_encoded(kind):
        start, length = array.find_physical_offset(), array.find_physical_length()
        ends = np.minimum(array.run_ends.to_numpy()[start : start + length] - array.offset, len(array))
        return simplified(array.values).take(
            np.arange(start, start + length).repeat(np.diff(ends, prepend=0))
        )
    if types.is_dictionary(kind):
        values, codes = simplified(array.dictionary), array.indices
        if keeps_codes and len(values) <= 1 << (codes.type.bit_width - 1):
            codes = codes.view(f"int{codes.type.bit_width}")
        else:
            codes = codes.cast(arrow.int32())
        if values.null_count or types.is_floating(values.type):
            is_gap = import_module("pyarrow.compute").is_null(values, nan_is_null=True).to_numpy(False)
            codes = arrow.array(np.cumsum(~is_gap, dtype=np.int32) - 1, mask=is_gap).take(codes)
            values = values.filter(~is_gap)
        return arrow.DictionaryArray.from_arrays(codes, values, ordered=kind.ordered, safe=False)
    if kind == arrow.month_day_nano_interval():
        return durations(array, [("months", "i4"), ("days", "i4"), ("ticks", "i8")], "ns")
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return array.cast(arrow.large_string() if types.is_string_view(kind) else arrow.large_binary())
    return array.view(arrow.timestamp(kind.unit)) if types.is_timestamp(kind) and kind.tz else array


def durations(intervals: Any, layout: list[tuple[str, str]], unit: str) -> Any:
    """SQL's intervals, which count months, days and ticks apart."""
    cells = np.frombuffer(intervals.buffers()[1] or b"", layout, len(intervals) + intervals.offset)
    cells, is_null = cells[intervals.offset :], intervals.is_null().to_numpy(False)
    if cells["months"][~is_null].any():
        raise UnusableType(COUNTS_MONTHS)
    spans = cells["days"].astype("m8[D]") + cells["ticks"].astype(f"m8[{unit}]").astype("m8[us]")
    return sys.modules["pyarrow"].array(spans, mask=is_null)


def period_frequency(field: Any) -> str | None:
    """Of a column of pandas's Periods, whether or not pyarrow knows their type."""
    notes = field.metadata or {}
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(json.loads(field.type.__arrow_ext_serialize__())["freq"])
    is_period = notes.get(b"ARROW:extension:name") == b"pandas.period"
    return json.loads(notes[b"ARROW:extension:metadata"])["freq"] if is_period else None


def _from_text(array: Any) -> Labels:
    if array.null_count == len(array):
        return Labels(np.full(len(array), -1), [])
    _, ends, text = array.buffers()
    offsets = np.frombuffer(ends, "i8" if "large" in str(array.type) else "i4", array.offset + len(array) + 1)
    nulls, dictionary = _nulls(array), Dictionary()
    codes = dictionary.number(
        offsets[array.offset :],
        np.frombuffer(text or b"", np.uint8),
        np.asarray(nulls) if array.null_count else None,
        n_threads=coding_threads.get(),
    )
    n_values = len(dictionary)
    if np.count_nonzero(uncoded := codes < 0) > array.null_count:  # empty text is a value here
        codes[uncoded & ~nulls] = n_values
        n_values += 1
    return Labels(codes, array.take(first_rows(codes, n_values)).to_pylist())


def _unmasked(array: Any) -> NDArray[Any]:
    """The values where they lie, with whatever stands under the nulls."""
    if sys.modules["pyarrow"].types.is_signed_integer(array.type):  # `to_numpy` would import pandas
        stored = np.frombuffer(array.buffers()[1] or b"", str(array.type), array.offset + len(array))
        return stored[array.offset :]
    buffers = [None, array.buffers()[1]]
    plain = sys.modules["pyarrow"].Array.from_buffers(array.type, len(array), buffers, offset=array.offset)
    return np.asarray(plain.to_numpy(zero_copy_only=False))


def _nulls(array: Any) -> NDArray[np.bool_] | np.bool_:
    if not array.null_count:
        return np.False_
    bits = np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 :][: len(array) // 8 + 2]
    return np.unpackbits(~bits, bitorder="little")[array.offset % 8 :][: len(array)].view(bool)


def _periods(ordinals: Any, frequency: str) -> NDArray[np.datetime64]:
    missing = ordinals.is_null().to_numpy(False)
    return periods.from_ordinals(ordinals.fill_null(0).to_numpy(), missing, frequency)


def _joined(array: Any) -> Any:
    if not hasattr(array, "chunks"):
        return array
    arrow = sys.modules["pyarrow"]
    if array.num_chunks < 2:
        return array.chunk(0) if array.num_chunks else arrow.nulls(0, array.type)
    try:
        return arrow.concat_arrays(array.chunks)
    except arrow.ArrowException:  # dictionaries join only without nulls, and with codes wide enough for all
        return arrow.concat_arrays([simplified(chunk) for chunk in array.chunks])


def _from_extension(storage: Any, name: str, notes: bytes) -> Any:
    arrow = sys.modules["pyarrow"]
    if name == "pandas.period":
        return arrow.array(_periods(storage, json.loads(notes)["freq"]), from_pandas=True)
    if name == "pandas.interval":
        ends = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}[json.loads(notes)["closed"]]
        spelled = [v and f"{ends[0]}{v['left']}, {v['right']}{ends[1]}" for v in storage.to_pylist()]
        return arrow.array(spelled, arrow.string())
    if name == "arrow.uuid":
        coded, uuid = storage.dictionary_encode(), import_module("uuid").UUID
        spelled = [str(uuid(bytes=value)) for value in coded.dictionary.to_pylist()]
        return arrow.array(spelled, arrow.string()).take(coded.indices)
    return storage.cast(arrow.bool_()) if name == "arrow.bool8" else storage
