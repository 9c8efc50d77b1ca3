"""Models in files that hold plain data."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamols._data.labels import spell
from streamols._doors.estimator import LinearRegression
from streamols._doors.packing import SIGNATURE, pack, unpack, well_formed
from streamols._doors.ridge import Ridge
from streamols._doors.streaming import StreamingRegressor
from streamols._doors.writing import atomic_write

_MODELS: dict[str, type[LinearRegression | Ridge]] = {"LinearRegression": LinearRegression, "Ridge": Ridge}
_NUMPY_KINDS = "biufMm"


def save(model: StreamingRegressor, path: str | os.PathLike[str]) -> None:
    name, kind = next((name, kind) for name, kind in _MODELS.items() if isinstance(model, kind))
    params = {param: _encode(getattr(model, param)) for param in kind._defaults()}
    buffers = pack(model._fitted, {"model": name, "params": params})
    with atomic_write(os.fspath(path)) as temporary, open(temporary, "wb") as file:
        file.writelines(buffers)


def load(path: str | os.PathLike[str]) -> LinearRegression | Ridge:
    """The model that `save` wrote, ready to predict or to take more rows. Loading runs no code from the file.

    >>> import pathlib, tempfile
    >>> import streamols as so
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.streamols")
    ...     so.LinearRegression().fit([[1], [2]], [3, 5]).save(path)
    ...     so.load(path).partial_fit([[4]], [9]).coef_
    array([2.])

    A file that is truncated, altered or of a newer format raises `ValueError`.
    """
    what = repr(os.fspath(path))
    with open(path, "rb") as file:
        data = file.read(len(SIGNATURE))
        if data == SIGNATURE:
            data += file.read()
    fitted, header = unpack(data, what)
    with well_formed(what):
        model = _MODELS[header["model"]](**{name: _decode(v) for name, v in header["params"].items()})
    if fitted is not None:
        model._fitted = fitted
    return model


def _encode(value: Any) -> Any:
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
        return {"dict": [[_encode(name), _encode_level(level)] for name, level in value.items()]}
    if isinstance(value, Iterable) and iter(value) is not value:
        kind = (
            "tuple" if isinstance(value, tuple) else "set" if isinstance(value, set | frozenset) else "list"
        )
        return {kind: [_encode(item) for item in (sorted(value, key=repr) if kind == "set" else value)]}
    raise TypeError(f"a parameter of type {type(value).__name__} cannot be saved: {value!r}")


def _encode_level(level: Any) -> Any:
    """A level is known by its name, so that serves for a type that would not come back the same."""
    try:
        return encoded if spell(_decode(encoded := _encode(level))) == spell(level) else spell(level)
    except (TypeError, ValueError):
        return spell(level)


def _decode(value: Any) -> Any:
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
    "dict": lambda pairs: {_decode(name): _decode(level) for name, level in pairs},
    "list": lambda items: list(map(_decode, items)),
    "tuple": lambda items: tuple(map(_decode, items)),
    "set": lambda items: set(map(_decode, items)),
}
