"""An estimator's parameters as values that JSON can hold, and back."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamols._data.labels import spell

_NUMPY_KINDS = "biufMm"


def encode(value: Any) -> Any:
    """JSON's own scalars as they are, and anything else as {type: content}."""
    if isinstance(value, np.generic) and value.dtype.kind in _NUMPY_KINDS:
        is_time = value.dtype.kind in "Mm"
        return {"numpy": [value.dtype.name, int(value.astype(np.int64)) if is_time else str(value)]}
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if isfinite(value) else {"float": str(value)}
    if isinstance(value, date):
        return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}
    if isinstance(value, Mapping):
        return {"dict": [[encode(name), _encode_level(level)] for name, level in value.items()]}
    if isinstance(value, Iterable) and iter(value) is not value:
        kind = (
            "tuple" if isinstance(value, tuple) else "set" if isinstance(value, set | frozenset) else "list"
        )
        return {kind: [encode(item) for item in (sorted(value, key=repr) if kind == "set" else value)]}
    raise TypeError(f"a parameter of type {type(value).__name__} cannot be saved: {value!r}")


def _encode_level(level: Any) -> Any:
    """A level is known by its name, so that serves for a type that would not come back the same."""
    try:
        return encoded if spell(decode(encoded := encode(level))) == spell(level) else spell(level)
    except (TypeError, ValueError):
        return spell(level)


def decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    return _DECODERS[kind](content)


def _numpy_scalar(content: Any) -> Any:
    name, value = content
    dtype = np.dtype(np.longdouble if name in ("float96", "float128") else name)
    if dtype.kind not in _NUMPY_KINDS or not isinstance(value, int | str):
        raise TypeError(f"{name} is no plain number")
    return np.array(value == "True" if dtype.kind == "b" else value).astype(dtype)[()]


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "numpy": _numpy_scalar,
    "float": float,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "dict": lambda pairs: {decode(name): decode(level) for name, level in pairs},
    "list": lambda items: list(map(decode, items)),
    "tuple": lambda items: tuple(map(decode, items)),
    "set": lambda items: set(map(decode, items)),
}
