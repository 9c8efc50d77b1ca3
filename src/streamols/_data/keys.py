"""The one way to number distinct values: a factor's levels, clusters and the keys of groups."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.dictionary import Dictionary
from streamols._core.rows.codes import narrowed
from streamols._data import extended, periods
from streamols._data.batch import Batch, Role
from streamols._data.columns import Column, to_column
from streamols._data.errors import UnusableCell, UnusableType
from streamols._data.labels import Labels, as_date, coding_threads, missing_in, spell
from streamols._data.synonyms import DIGITS, identities, require_clear

Array = NDArray[Any]
Keys = list[Array]
"""An array for each column of a key, in its own type, with an entry for each distinct key."""

SPELLINGS = {
    "int64": r"0|-?[1-9]\d*",
    "float64": r"-?(0|[1-9]\d{0,14})(\.\d+)?",
    "datetime64": r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?",
}


class Numbering(NamedTuple):
    """A row's group is its code less `least`; it has none if that is masked or negative."""

    codes: Array
    least: int
    keys: Keys
    """Some may have no row."""

    def groups(self) -> NDArray[np.int32]:
        """Each row's group, or -1. It may be the codes themselves."""
        groups = np.ma.getdata(self.codes)
        if self.least:
            groups = np.subtract(groups, groups.dtype.type(self.least), dtype=np.int32, casting="unsafe")
        groups = groups.astype(np.int32, copy=False)
        return np.where(np.ma.getmask(self.codes), -1, groups) if np.ma.is_masked(self.codes) else groups


class Keyed(Protocol):
    @property
    def keys(self) -> Keys: ...


Sums = TypeVar("Sums", bound=Keyed)


def pile_up(parts: tuple[Sums, ...], join: Callable[[Sequence[Sums]], Sums]) -> tuple[Sums, ...]:
    """Sums by key are joined only once the later ones outnumber the first, so a small batch costs little."""
    sizes = [len(part.keys[0]) for part in parts]
    return parts if sum(sizes) <= 2 * sizes[0] and len(parts) < 256 else (join(parts),)


def read_keys(batch: Batch, roles: Sequence[Role], allow_missing: bool, spare: int) -> Numbering:
    """`spare` is how many keys may be listed without checking that they occur."""
    columns = [
        _as_one(batch.checked(role, _number, batch.column(role, as_labels=True), spare)) for role in roles
    ]
    selected = batch.selected is None or batch.selected
    for role, column in zip(roles, columns, strict=True):
        if not allow_missing and (lacking := (column.groups() < 0) & selected).any():
            raise batch.fault(role, int(lacking.argmax()), "is missing; missing='drop' leaves such rows out")
    return _cross(columns, spare)


def as_labels(column: Column) -> Labels:
    """Take each distinct number or date for a level."""
    if isinstance(column, Labels):
        return column
    if extended.is_extended(column):
        return extended.labels_of(column)
    is_whole = column.dtype.kind in "iu" and len(column)
    if is_whole and (narrow := narrowed(np.ma.getdata(column), coding_threads.get())):
        return Labels(*narrow).without(np.ma.getmask(column))
    numbering = _number(column, 1 << 16)
    values, frequency = numbering.keys[0], periods.frequency_of(column)
    return Labels(numbering.groups(), periods.spelled(values, frequency) if frequency else values)


def unite(parts: Sequence[Keyed]) -> tuple[list[NDArray[np.int32]], Keys]:
    """For each part, the places of its keys among the distinct keys of all; and those keys."""
    columns = zip(*(part.keys for part in parts), strict=True)
    numbering = _cross([_as_one(_number(_concatenate(arrays), 0)) for arrays in columns], 0)
    return np.split(
        numbering.groups(), np.cumsum([len(p.keys[0]) for p in parts[:-1]], dtype=int)
    ), numbering.keys


def sorting(keys: Keys) -> NDArray[np.intp]:
    if len(keys) == 1:
        return _argsort(keys[0])
    ranks = []
    for column in keys:
        numbering = _number(column, 0)
        ranks.append(np.argsort(_argsort(numbering.keys[0]))[numbering.codes])
    return np.lexsort(ranks[::-1])


def as_objects(values: Sequence[Any] | Array) -> Array:
    return np.fromiter(values, dtype=object, count=len(values))


def typed(values: Sequence[Any] | Array) -> Array:
    """Numbers or dates in an array of their dtype, and anything else as objects."""
    objects = as_objects(values)
    if not len(values) or isinstance(values[0], str):
        return objects
    try:
        column = to_column(objects, as_labels=True)
    except (UnusableCell, UnusableType):
        return objects
    return objects if isinstance(column, Labels) else np.ma.getdata(column)


def parsed(texts: Array) -> Array:
    """Keys that a file spells as text, in the type that they all spell. "007" stays text."""
    if texts.dtype != object or not all(isinstance(text, str) for text in texts):
        return texts
    if {*texts} <= {"True", "False"}:
        return np.asarray(texts == "True")
    for dtype, spelling in SPELLINGS.items():
        if all(map(re.compile(spelling, re.ASCII).fullmatch, texts)):
            try:
                values = texts.astype(str).astype(dtype)
                return values if len(np.unique(values)) == len(set(texts)) else texts  # 1.1 is not 1.10
            except OverflowError:
                return typed([int(text) for text in texts])
            except ValueError:
                break
    return texts


def _number(column: Column, spare: int) -> Numbering:
    if isinstance(column, Labels):
        return _number_labels(column, spare)
    if column.dtype == object:
        places = {key: place for place, key in enumerate(dict.fromkeys(column))}
        codes = np.fromiter(map(places.__getitem__, column), np.int32, len(column))
        return Numbering(codes, 0, [as_objects(list(places))])
    values, missing = np.ma.getdata(column), missing_in(column)
    if values.dtype.kind in "iu" and len(values) and spare:
        least, most = int(values.min()), int(values.max())
        if most - least < max(spare, len(values)) and max(-least, most) < 2**53:
            numbering = Numbering(
                column, least, [np.arange(least, most + 1).astype(values.dtype, copy=False)]
            )
            return numbering if most - least < spare else _without_unused(numbering)
    if values.dtype.kind == "f" and (infinite := np.isinf(values) & ~missing).any():
        raise UnusableCell(int(infinite.argmax()), "is infinite")
    if values.dtype.kind == "f":
        values = values + 0  # -0 and 0 are one
    if values.itemsize > 8:
        distinct, inverse = np.unique(values, return_inverse=True)
        codes = inverse.astype(np.int32)
    else:
        words, dictionary = values.view(f"i{values.itemsize}"), Dictionary()
        codes = dictionary.number(words, n_threads=coding_threads.get())
        distinct = dictionary.keys()[0].astype(words.dtype)
    if np.any(missing):
        codes[missing] = -1
    return Numbering(codes, 0, [distinct.view(values.dtype.str)])  # without a period's notes


def _as_one(numbering: Numbering) -> Numbering:
    """With one key for all spellings of a time, a duration or a truth value."""
    if (keys := numbering.keys[0]).dtype != object:
        return numbering
    texts = [key if type(key) is str else spell(key) for key in keys]
    found, has_times = identities(texts), np.datetime64 in map(type, keys)
    if not DIGITS.keys().isdisjoint(found):
        require_clear("the key", found)
    if not has_times and (found == texts or len(set(found)) == len(found)):
        return numbering
    if has_times and None not in (times := list(map(as_date, found))):
        merged = _number(np.array(times), 0)
    else:
        merged = _number(as_objects(found), 0)
        merged = merged._replace(keys=[typed(keys[np.unique(merged.codes, return_index=True)[1]])])
    return merged._replace(codes=np.append(merged.codes, np.int32(-1))[numbering.groups()])


def _number_labels(labels: Labels, spare: int) -> Numbering:
    numbering = Numbering(labels.codes, 0, [as_objects(labels.values)])
    codes, _, (values,) = _without_unused(numbering) if len(labels.values) > spare else numbering
    if len(set(values)) == len(values):
        return Numbering(codes, 0, [typed(values)])
    merged = _number(typed(values), 0)  # an Arrow dictionary may repeat a value
    return merged._replace(codes=np.append(merged.codes, np.int32(-1))[codes])


def _without_unused(numbering: Numbering) -> Numbering:
    groups, (keys,) = numbering.groups(), numbering.keys
    used = np.zeros(len(keys) + 1, dtype=bool)
    used[groups] = True
    if used[:-1].all():
        return numbering
    places = used.cumsum(dtype=np.int32) - 1
    places[-1] = -1
    return Numbering(places.take(groups, mode="wrap"), 0, [keys[used[:-1]]])


def _cross(columns: Sequence[Numbering], spare: int) -> Numbering:
    """Number the combinations that occur."""
    total = columns[0]
    for column in columns[1:]:
        first, second, size = total.groups(), column.groups(), len(column.keys[0])
        present = (first | second) >= 0
        if not present.any():
            return Numbering(np.full(len(present), -1), 0, [c.keys[0][:0] for c in columns])
        cells = first.astype(np.int64) * size + second
        cells[~present] = cells[present.argmax()]
        pairs = _number(cells if present.all() else np.ma.MaskedArray(cells, ~present), spare)
        first, second = np.divmod(pairs.keys[0], size)
        total = pairs._replace(keys=[*(keys[first] for keys in total.keys), column.keys[0][second]])
    return total


def _concatenate(arrays: Sequence[Array]) -> Array:
    arrays = [array for array in arrays if len(array)] or arrays[:1]
    if len({array.dtype.kind for array in arrays}) == 1:
        return np.concatenate(arrays)
    # NumPy would round large whole numbers that stand beside floats.
    return typed([key for array in arrays for key in (array if array.dtype.kind in "Mm" else array.tolist())])


def _argsort(column: Array) -> NDArray[np.intp]:
    if column.dtype != object:
        return np.arange(len(column)) if (column[:-1] < column[1:]).all() else np.argsort(column)
    keys = column.tolist()
    try:
        order = sorted(range(len(keys)), key=keys.__getitem__)
    except TypeError:  # numbers first, in their order, and then the rest by spelling
        mixed = [(0, key) if isinstance(key, int | float | np.number) else (1, str(key)) for key in keys]
        order = sorted(range(len(keys)), key=mixed.__getitem__)
    return np.array(order, dtype=np.intp)
