"""The saved form of a state, for files and pickles alike. docs/scaling-out-and-saving.md describes it."""

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from math import prod
from typing import Any

import numpy as np

from streamols._core.moments.moments import from_arrays
from streamols._data.design import Design
from streamols._data.labels import Factor
from streamols._data.recipe import Recipe
from streamols._doors.streaming import Fitted

VERSION = 1
# Every version starts with the signature and its number, and ends with the digest.
SIGNATURE = b"\x89STREAMOLS\r\n"
_PREAMBLE = struct.Struct("<12sIQ")  # then the length of the header
_DIGEST_SIZE = 32
_DTYPES = {"float64": "<f8", "int64": "<i8"}


def pack(fitted: Fitted | None, about: Mapping[str, Any] = {}) -> list[Any]:
    """Buffers to be written in order. `about` joins the header."""
    arrays = fitted.moments.to_arrays() if fitted else {}
    header = {
        **about,
        "variables": _describe(fitted) if fitted else None,
        "arrays": [{"name": name, "dtype": a.dtype.name, "shape": a.shape} for name, a in arrays.items()],
    }
    text = json.dumps(header, allow_nan=False, separators=(",", ":")).encode("ascii")
    text += b" " * (-len(text) % 8)
    buffers: list[Any] = [_PREAMBLE.pack(SIGNATURE, VERSION, len(text)), text]
    buffers += [np.ascontiguousarray(array, _DTYPES[array.dtype.name]) for array in arrays.values()]
    digest = sha256()
    for buffer in buffers:
        digest.update(buffer)
    return [*buffers, digest.digest()]


def unpack(data: bytes, what: str) -> tuple[Fitted | None, dict[str, Any]]:
    """The state and the header. Errors call the data `what`."""
    if not SIGNATURE.startswith(data[: len(SIGNATURE)]):
        raise ValueError(f"{what} is not a saved streamols model, or its first bytes are damaged")
    body = memoryview(data)[:-_DIGEST_SIZE]
    version = _PREAMBLE.unpack_from(body)[1] if len(body) >= _PREAMBLE.size else 0
    newer = f"has format version {version}, newer than the {VERSION} that this streamols reads"
    if len(body) < _PREAMBLE.size or sha256(body).digest() != data[-_DIGEST_SIZE:]:
        claim = f"; it also says that it {newer}" if version > VERSION else ""
        raise ValueError(f"{what} is damaged (truncated or altered): its checksum does not match{claim}")
    if version > VERSION:
        raise ValueError(f"{what} {newer}: upgrade streamols")
    with well_formed(what):
        if version != VERSION:
            raise ValueError(f"there is no format version {version}")
        start = _PREAMBLE.size + _PREAMBLE.unpack_from(body)[2]
        header = json.loads(bytes(body[_PREAMBLE.size : start]))
        arrays = {}
        for entry in header["arrays"]:
            stop = start + 8 * prod(_list_of(int, entry["shape"]))
            flat = np.frombuffer(body[start:stop], _DTYPES[entry["dtype"]])
            arrays[entry["name"]], start = flat.reshape(entry["shape"]), stop
        if start != len(body):
            raise ValueError("its arrays do not fill it")
        return None if header["variables"] is None else _restore(header["variables"], arrays), header


@contextmanager
def well_formed(what: str) -> Iterator[None]:
    """A right checksum proves nothing about a file that another program wrote."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{what} is not a valid streamols model: {cause}") from None


def _describe(fitted: Fitted) -> dict[str, Any]:
    design, recipe = fitted.design, fitted.design.recipe
    return {
        "predictors": recipe.predictors,
        "responses": recipe.responses,
        "flat_y": fitted.flat_y,
        "weights": recipe.weights,
        "positions": recipe.positions,
        "categorical": sorted(recipe.categorical),
        "dates": sorted(design.dates),
        "factors": {name: factor._asdict() for name, factor in design.factors.items()},
    }


def _restore(variables: Mapping[str, Any], arrays: Mapping[str, Any]) -> Fitted:
    predictors, responses, positions, categorical, dates = (
        _list_of(str, variables[field])
        for field in ("predictors", "responses", "positions", "categorical", "dates")
    )
    flat_y, weights = variables["flat_y"], variables["weights"]
    factors = {
        name: Factor(_list_of(str, factor["levels"]), _list_of(str, factor["declared"]))
        for name, factor in variables["factors"].items()
    }
    if not (
        predictors
        and responses
        and (flat_y is False or (flat_y is True and len(responses) == 1))
        and isinstance(weights, str | None)
        and factors.keys() <= set(predictors)
        and set(dates) <= {*predictors, *responses}.difference(factors)
        and all(0 < len(factor.levels) == len(set(factor.levels)) for factor in factors.values())
    ):
        raise ValueError("its variables contradict each other")
    terms = tuple((name,) for name in predictors)
    design = Design(
        Recipe(responses, terms, frozenset(categorical), {}, weights, positions), factors, frozenset(dates)
    )
    moments = from_arrays(arrays)
    if moments.width != len(design.dense) + sum(len(factor.levels) for factor in factors.values()):
        raise ValueError("its sums do not match its variables")
    return Fitted(design, moments, flat_y)


def _list_of(kind: type, values: Any) -> tuple[Any, ...]:
    if type(values) is not list or not all(type(value) is kind for value in values):
        raise TypeError(f"a list of {kind.__name__} holds something else")
    return tuple(values)
