"""The saved form of a summary, for files and pickles alike. docs/scaling-out-and-saving.md describes it."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from hashlib import sha256
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core import from_arrays
from streamols._data.atomic import atomic_write
from streamols._data.reading import Reading
from streamols._model.design import KINDS, Design
from streamols._model.factor import Factor
from streamols._model.options import Options, checked_again
from streamols._model.spec import Spec
from streamols._model.summary import Summary

if TYPE_CHECKING:
    from streamols._model.summary import State

Json = Mapping[str, Any]
Arrays = Mapping[str, NDArray[Any]]

VERSION = 4
# Every version starts with the signature and its number, and ends with the digest.
SIGNATURE = b"\x89STREAMOLS\r\n"
_PREAMBLE = struct.Struct("<12sIQ")  # then the length of the header
_DIGEST_SIZE = 32
_DTYPES = {"float64": "<f8", "int64": "<i8", "int32": "<i4", "uint8": "u1"}


class Saved(NamedTuple):
    summary: Summary | None
    header: Json
    arrays: Arrays


def pack(
    summary: Summary | None, about: Mapping[str, Any] = {}, more: Mapping[str, NDArray[Any]] = {}
) -> list[Any]:
    """Buffers to be written in order. `about` joins the header, and `more` the arrays."""
    arrays = {**summary.state.to_arrays(), **more} if summary else {}
    if summary:
        described, own = summary.extras()
        about, arrays = {**about, **described}, {**arrays, **own}
    if summary and summary.tallies:
        from streamols._model.saved_tallies import to_arrays

        arrays |= to_arrays(summary.tallied)
    header = {
        **about,
        "summary": summary and _describe(summary),
        "arrays": [{"name": name, "dtype": a.dtype.name, "shape": a.shape} for name, a in arrays.items()],
    }
    text = json.dumps(header, allow_nan=False, separators=(",", ":"), default=sorted).encode("ascii")
    text += b" " * (-len(text) % 8)
    buffers: list[Any] = [_PREAMBLE.pack(SIGNATURE, VERSION, len(text)), text]
    for array in arrays.values():
        buffers.append(np.ascontiguousarray(array, _DTYPES[array.dtype.name]).ravel())
        buffers += [bytes(-array.nbytes % 8)] * bool(array.nbytes % 8)
    digest = sha256()
    for buffer in buffers:
        digest.update(buffer)
    return [*buffers, digest.digest()]


def write(path: str | os.PathLike[str], buffers: Iterable[Any]) -> None:
    with atomic_write(os.path.expanduser(path)) as temporary, open(temporary, "wb") as file:
        file.writelines(buffers)


def unpack(data: bytes, what: str) -> Saved:
    """Errors call the data `what`."""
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
        if version < 1:
            raise ValueError(f"there is no format version {version}")
        start = _PREAMBLE.size + _PREAMBLE.unpack_from(body)[2]
        header, arrays = json.loads(bytes(body[_PREAMBLE.size : start])), {}
        for entry in header["arrays"]:
            dtype = np.dtype(_DTYPES[entry["dtype"]])
            stop = start + dtype.itemsize * prod(_list_of(int, entry["shape"]))
            arrays[entry["name"]] = np.frombuffer(body[start:stop], dtype).reshape(entry["shape"])
            start = stop + (start - stop) % 8
        if start != len(body):
            raise ValueError("its arrays do not fill it")
        described = header["summary"] if version > 1 else _from_version_1(header["variables"], arrays)
        return Saved(None if described is None else _restore(described, arrays), header, arrays)


@contextmanager
def well_formed(what: str) -> Iterator[None]:
    """A right checksum proves nothing about a file that another program wrote."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{what} is not a valid streamols model: {cause}") from None


def _describe(summary: Summary) -> Json:
    design, spec = summary.design, summary.design.spec
    return {
        "spec": {field.name: getattr(spec, field.name) for field in fields(spec)}
        | {"options": spec.options._asdict()},
        "factors": {name: factor._asdict() for name, factor in design.factors.items()},
        "kinds": design.kinds,
        "missing": summary.missing,
        "reading": summary.reading and summary.reading.to_dict(),
    }


def _from_version_1(variables: Json | None, arrays: Arrays) -> Json | None:
    """It had no formulas or conditions, and left the options to the estimator's parameters."""
    if variables is None:
        return None
    if not variables["predictors"]:
        raise ValueError("its variables contradict each other")

    def is_saturated(name: str) -> bool:
        """Text that differs in every row was fitted without being declared."""
        return bool(len(variables["factors"][name]["levels"]) >= arrays.get("counts", [0])[0] > 2)

    spec = {name: variables[name] for name in ("responses", "flat_y", "weights", "positions")} | {
        "options": {"durbin_watson": "edges" in arrays},
        "terms": [[name] for name in _list_of(str, variables["predictors"])],
        "categorical": [
            *_list_of(str, variables["categorical"]),
            *filter(is_saturated, variables["factors"]),
        ],
        "beside": ["y"],
    }
    kinds = dict.fromkeys(_list_of(str, variables["dates"]), "time")
    return {"spec": spec, "factors": variables["factors"], "kinds": kinds, "missing": {}, "reading": None}


def _restore(described: Json, arrays: Arrays) -> Summary:
    spec, kinds, missing = _restore_spec(described["spec"]), described["kinds"], described["missing"]
    factors = {
        name: Factor(_list_of(str, factor["levels"]), _list_of(str, factor["declared"]))
        for name, factor in described["factors"].items()
    }
    columns = {*spec.columns(spec.predictors + spec.responses), *spec.filter_columns}
    if not (
        (len(spec.responses) == 1 if spec.flat_y else spec.responses)
        and factors.keys() <= set(spec.predictors)
        and kinds.keys() <= columns
        and all(spec.absorbed)
        and spec.terms[len(spec.regressors) - len(spec.endogenous) :] == spec.endogenous + spec.instruments
        and "time" not in map(kinds.get, factors)
        and set(kinds.values()) <= KINDS.keys()
        and all(type(count) is int and count >= 0 for count in missing.values())
        and min(spec.excluded_rows, default=0) >= 0
        and all(0 < len(factor.levels) == len(set(factor.levels)) for factor in factors.values())
    ):
        raise ValueError("its variables contradict each other")
    design, moments, reading = Design(spec, factors, kinds), from_arrays(arrays), described["reading"]
    state: State = moments
    if spec.gap_rule:
        from streamols._model import pairs

        if factors:
            raise ValueError("its variables contradict each other")
        state = pairs.from_arrays(arrays, moments)
    elif "wide_columns" in arrays:
        from streamols._model import by_level

        state = by_level.from_arrays(arrays, moments, design)
    if (state.width, state.serial) != (len(design.keys), spec.options.durbin_watson):
        raise ValueError("its sums do not match its variables")
    if moments.half_life != (spec.options.half_life or 0.0):
        raise ValueError("its sums do not match its half-life")
    if reading is not None:
        reading = Reading.from_dict(reading)
    tallies = None
    if spec.absorbed and moments.n_rows:
        from streamols._model import saved_tallies

        tallies = saved_tallies.from_arrays(arrays, design, moments.n_rows)
    return Summary(design, ((design, state),), missing, reading, tallies)


def _restore_spec(described: Json) -> Spec:
    values: dict[str, Any] = {
        "options": checked_again(Options(**described["options"])),
    }
    for name in ("terms", *described.keys() & {"absorbed", "endogenous", "instruments"}):
        values[name] = tuple(_list_of(str, term) for term in described[name])
    for field in fields(Spec):
        if field.name not in values and field.name in described:
            value, kind = described[field.name], int if field.name == "excluded_rows" else str
            if field.name == "weights" or isinstance(field.default, bool):
                if not isinstance(value, str | None if field.name == "weights" else bool):
                    raise TypeError(f"{field.name} cannot be {value!r}")
                values[field.name] = value
            else:
                values[field.name] = (frozenset if isinstance(field.default, frozenset) else tuple)(
                    _list_of(kind, value)
                )
    (spec := Spec(**values)).check()
    return spec


def _list_of(kind: type, values: object) -> tuple[Any, ...]:
    if type(values) is not list or not all(type(value) is kind for value in values):
        raise TypeError(f"a list of {kind.__name__} holds something else")
    return tuple(values)
