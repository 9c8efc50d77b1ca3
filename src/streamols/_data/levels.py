"""Numbering the levels of factors that may have millions: absorbed factors, and clusters."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.dictionary import MISSING, UNKNOWN, Dictionary, from_keys
from streamols._core.threads import run_all
from streamols._data.batch import Batch, Mask, Name, Series
from streamols._data.columns import Column, is_a, to_column
from streamols._data.keys import as_labels, as_objects, parsed
from streamols._data.labels import Labels, missing_in, spell
from streamols._data.respelling import Spellings
from streamols._data.synonyms import kept_apart, require_clear, synonyms

Codes = NDArray[np.int32]
Crossing = tuple[int, ...]
"""A factor, as the numbers of the variables whose combinations are its levels."""

_FEW_KEYS = 256  # a truth value is looked up among no more
_MANY_KEYS = 1 << 16  # if none of so many is a time, they are ids, and the next batch's are not searched


class KeyColumn(NamedTuple):
    """As a `Dictionary` takes it. A level is known by its spelling, so 4, 4.0 and "4" are one."""

    values: NDArray[np.integer[Any]]
    text: NDArray[np.uint8] | None = None
    missing: Mask | None = None
    codes: NDArray[np.integer[Any]] | None = None
    """Each row's place among those keys, if they are not the rows' own; -1 where it is missing."""
    is_text: bool = False
    """Whether it was text before it was spelled."""

    def number(self, dictionary: Dictionary, grow: bool, n_threads: int | None) -> Codes:
        own = dictionary.number(self.values, self.text, self.missing, grow, n_threads)
        return own if self.codes is None else np.append(own, np.int32(MISSING)).take(self.codes, mode="wrap")


def read_key_column(batch: Batch, name: Name) -> KeyColumn:
    """Rows that are not selected are missing."""
    keys, selected = batch.checked(name, _from_buffers, batch.columns[name]), batch.selected
    if keys is None:
        return batch.checked(name, key_column, batch.column(name, as_labels=True))
    if selected is None:
        return keys
    if keys.codes is not None:
        return keys._replace(codes=np.where(selected, keys.codes, -1))
    return keys._replace(missing=~selected if keys.missing is None else keys.missing | ~selected)


def key_column(column: Column) -> KeyColumn:
    if not isinstance(column, Labels):
        values, gaps = np.ma.getdata(column), missing_in(column)
        missing = np.asarray(gaps) if np.any(gaps) else None
        if values.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                whole = values.astype(np.int64)
            if (((whole == values) & (abs(whole) < 10**16)) | gaps).all():
                return KeyColumn(whole, None, missing)
        elif values.dtype.kind == "i" or (values.dtype.kind == "u" and values.max(initial=0) < 2**63):
            return KeyColumn(values, None, missing)
    labels = as_labels(column)
    texts = [spell(value).encode(errors="surrogatepass") for value in labels.values]
    offsets = np.concatenate([[0], np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()])
    is_text = isinstance(column, Labels) and any(isinstance(value, str) for value in labels.values)
    return KeyColumn(offsets, np.frombuffer(b"".join(texts), np.uint8), None, labels.codes, is_text)


def _from_buffers(series: Series) -> KeyColumn | None:
    """Text and categories where they lie: a Python object for each level would cost more than the fit."""
    if is_a(series, "pandas", "Categorical"):
        categories = series.categories.array
        keys = _from_buffers(categories) or key_column(to_column(categories, as_labels=True))
        codes = (
            series.codes if keys.codes is None else np.append(keys.codes, -1).take(series.codes, mode="wrap")
        )
        return keys._replace(codes=codes)
    if is_a(series, "polars", "Series") and type(series.dtype).__name__ in ("String", "Categorical", "Enum"):
        with suppress(ImportError):
            import_module("pyarrow")
            series = series.cast(str).to_arrow()
    elif is_a(series, "pandas.arrays", "ArrowExtensionArray"):
        series = sys.modules["pyarrow"].array(series)
    if not is_a(series, "pyarrow", "Array", "ChunkedArray"):
        return None
    arrow, kind = sys.modules["pyarrow"], series.type
    if str(kind.value_type if arrow.types.is_dictionary(kind) else kind) not in ("string", "large_string"):
        return None
    if str(kind) != "string" or getattr(series, "num_chunks", 1) > 1:
        series = series.cast(arrow.large_string())
    array = series.combine_chunks() if hasattr(series, "chunks") else series
    if not len(array):
        return None
    _, offsets, text = array.buffers()
    starts: NDArray[Any] = np.frombuffer(
        offsets, np.int32 if str(array.type) == "string" else np.int64, array.offset + len(array) + 1
    )
    missing = array.is_null().to_numpy(False) if array.null_count else None
    return KeyColumn(starts[array.offset :], np.frombuffer(text or b"", np.uint8), missing, None, True)


class Levels:
    """The levels of some factors, numbered as they first came. It grows in place: copy one that is shared.

    A variable has a dictionary of its values. A crossing has one of pairs of codes: that of its last
    variable, and that of the crossing of the others.
    """

    def __init__(self, factors: Sequence[Crossing], names: Sequence[str] = ()) -> None:
        """`names` are those of the variables, unless they are clusters."""
        self.factors, self._names = tuple(factors), names
        self._ids: set[int] = set()
        parts = {
            part for f in factors for stop in range(len(f)) for part in (f[: stop + 1], f[stop : stop + 1])
        }
        self.dictionaries = {part: Dictionary() for part in sorted(parts, key=lambda part: (len(part), part))}
        self.textual: set[int] = set()
        """The variables whose levels are reported as text, whatever that spells."""

    @property
    def sizes(self) -> list[int]:
        return [len(self.dictionaries[factor]) for factor in self.factors]

    def copy(self) -> Levels:
        twin = Levels(self.factors, self._names)
        twin.dictionaries = {part: from_keys(*own.keys()) for part, own in self.dictionaries.items()}
        twin.textual = set(self.textual)
        return twin

    def number(
        self, columns: Sequence[KeyColumn], grow: bool, n_threads: int | None
    ) -> dict[Crossing, Codes]:
        """Of the rows, for each factor and each variable."""
        tasks = [partial(self._number, j, c, grow, n_threads) for j, c in enumerate(columns)]
        found = run_all(tasks, 3 * len(columns[0].values), n_threads)
        codes: dict[Crossing, Codes] = {(j,): own for j, own in enumerate(found)}
        for part in self._crossings():
            codes[part] = self._number_pairs(part, codes[part[:-1]], codes[part[-1:]], grow, n_threads)
        return codes

    def add(self, other: Levels) -> list[Codes]:
        """Returns, for each factor, the code here of each level there."""
        places: dict[Crossing, Codes] = {}
        variables: list[Crossing] = [part for part in self.dictionaries if len(part) == 1]
        for part in variables:
            n_known = len(own := self.dictionaries[part])
            codes = own.number_keys(*other.dictionaries[part].keys())
            places[part] = self._without_synonyms(part[0], n_known, codes)
            if places[part] is not codes and len(np.unique(places[part])) < len(codes):
                raise kept_apart(self._title(part[0]))
        for part in self._crossings():
            first, last = other.pairs(part)
            places[part] = self._number_pairs(
                part, places[part[:-1]][first], places[part[-1:]][last], True, 1
            )
        self.textual |= other.textual
        return [places[factor] for factor in self.factors]

    def among(self, variable: int, keys: Sequence[str]) -> set[str]:
        """Those of the keys that a variable has."""
        codes = key_column(Labels(np.arange(len(keys)), keys)).number(self.dictionaries[variable,], False, 1)
        return {key for key, code in zip(keys, codes, strict=True) if code >= 0}

    def pairs(self, crossing: Crossing) -> tuple[Codes, Codes]:
        first, last = self.dictionaries[crossing].keys()[0].view(np.int32).reshape(-1, 2).T
        return first, last

    def values(self, crossing: Crossing, codes: NDArray[np.integer[Any]]) -> list[NDArray[Any]]:
        """Of some levels, for each variable. Numbers and dates get their types back."""
        if len(crossing) > 1:
            first, last = self.pairs(crossing)
            return self.values(crossing[:-1], first[codes]) + self.values(crossing[-1:], last[codes])
        words, offsets, _ = self.dictionaries[crossing].keys()
        if not len(offsets):
            return [words[codes].astype(str).astype(object) if crossing[0] in self.textual else words[codes]]
        texts = as_objects(Spellings(self.dictionaries[crossing]).of(codes))
        return [texts if crossing[0] in self.textual else parsed(texts)]

    def _title(self, variable: int) -> str:
        return repr(self._names[variable]) if self._names else "the cluster"

    def _spellings(self, variable: int) -> Spellings:
        spellings = Spellings(dictionary := self.dictionaries[variable,])
        if len(dictionary) > _MANY_KEYS and not spellings.has_times:
            self._ids.add(variable)
        return spellings

    def _number(self, variable: int, column: KeyColumn, grow: bool, n_threads: int | None) -> Codes:
        n_known = len(dictionary := self.dictionaries[variable,])
        codes = column.number(dictionary, grow, n_threads)
        if grow:
            return self._without_synonyms(variable, n_known, codes)
        if variable in self._ids or codes.min(initial=0) != UNKNOWN:
            return codes
        if column.text is None and not len(dictionary.keys()[1]):
            return codes
        known = self._spellings(variable)
        if n_known > _FEW_KEYS and not known.has_times:
            return codes
        own = column.number(met := Dictionary(), True, n_threads)
        levels = {key: code for code, key in enumerate(known.of(np.arange(n_known)))}
        others = synonyms(keys := Spellings(met).of(np.arange(len(met))), levels)
        places = np.array([*(levels.get(others.get(key, key), UNKNOWN) for key in keys), MISSING], np.int32)
        return np.where(codes == UNKNOWN, places.take(own, mode="wrap"), codes)

    def _without_synonyms(self, variable: int, n_known: int, codes: Codes) -> Codes:
        """Take out the new keys that only respell a level. Returns the codes as they are then."""
        if (size := len(self.dictionaries[variable,])) == n_known or variable in self._ids:
            return codes
        spellings = self._spellings(variable)
        if not len(doubtful := spellings.doubtful()):
            return codes
        found = dict(zip(spellings.of(doubtful), doubtful.tolist(), strict=True))
        known = [key for key, code in found.items() if code < n_known]
        others = synonyms(found, known)
        if len(known) + len(others) < len(found):
            require_clear(self._title(variable), found.keys() - others.keys())
        if not others:
            return codes
        spare, kept = np.array([(found[new], found[old]) for new, old in others.items()]).T
        self.dictionaries[variable,] = spellings.without(spare)
        places = np.full(size + 1, MISSING, np.int32)
        places[np.delete(np.arange(size), spare)] = np.arange(size - len(spare))
        places[spare] = places[kept]
        return places.take(codes, mode="wrap")

    def _crossings(self) -> Iterable[Crossing]:
        return [part for part in self.dictionaries if len(part) > 1]

    def _number_pairs(
        self, part: Crossing, first: Codes, last: Codes, grow: bool, n_threads: int | None
    ) -> Codes:
        has_gaps = min(first.min(initial=0), last.min(initial=0)) < 0
        missing = (first == MISSING) | (last == MISSING) if has_gaps else None
        words = np.column_stack([first, last]).view(np.int64)[:, 0]
        return self.dictionaries[part].number(words, None, missing, grow, n_threads)
