"""A regression for each group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data.columns import is_a
from streamols._data.errors import listing
from streamols._passes.grouping import Groups
from streamols._passes.keys import as_objects, sorting, typed
from streamols._passes.layout import Layout
from streamols._report.table import Table
from streamols._results.fits import Fits, read_only
from streamols._results.result import Result

_STATUSES = np.array(["ok", "aliased", "too few rows"], dtype=object)
_OWN_COLUMNS = {"status", "nobs", "rsquared", "params", "std_errors"}


class UnknownGroup(KeyError, ValueError):
    def __str__(self) -> str:
        return str(self.args[0])


class GroupedResult(Fits):
    """The fits of `regress_by`. Arrays follow `keys`, and `[key]` gives that group's full `Result`.

    >>> import streamols as so
    >>> fits = so.regress_by([1, 2, 3, 1, 2], [3, 5, 7, 4, 7], by=[20, 20, 20, 10, 10])
    >>> fits.keys, fits.nobs
    (array([10, 20]), array([2, 3]))
    >>> fits[20].params
    array([1., 2.])
    """

    def __init__(self, layout: Layout, groups: Groups, names: Sequence[str], tuples: bool) -> None:
        """`names` are those of the key's columns."""
        self._groups, self._names, self._tuples = groups, names, tuples
        self._order = sorting(groups.keys)
        super().__init__(layout, groups.fit(layout, self._order))

    @property
    def keys(self) -> NDArray[Any]:
        """The groups' keys in sorted order; tuples if `by` was a list."""
        return read_only(self._keys)

    @property
    def status(self) -> NDArray[Any]:
        """For each group: "ok", "aliased", or "too few rows" if it has fewer than there are terms."""
        aliased = np.isnan(self.params).any(axis=1)
        return read_only(_STATUSES[np.where(self.nobs < max(len(self.terms), 1), 2, aliased)])

    @property
    def table(self) -> Table:
        """The key's columns, `status`, `nobs`, `rsquared`, `params` and `std_errors`."""
        leading: dict[str, Any] = {}
        for name, column in zip(self._names, self._columns, strict=True):
            while name in leading or name in _OWN_COLUMNS:
                name += "_"
            leading[name] = column
        title = f"{self.response} by {', '.join(self._names)}"
        return self._tabulate(leading | {"status": self.status}, title)

    def __getitem__(self, key: Any) -> Result:
        if (place := self._find(key)) is None:
            known = [k if isinstance(k, tuple | str) else _Spelled(k) for k in self.keys[:8]]
            more = f" and {len(self) - len(known):,} more" if len(self) > len(known) else ""
            raise UnknownGroup(f"there is no group {key!r}: the keys are {listing(known)}{more}")
        state = self._groups.state(place)
        if not state.moments.n_rows:
            raise ValueError(f"group {key!r} has no usable row: each has a missing value or weighs zero")
        design, options, coding = self._layout
        return Result(state, options, coding, design.responses[0])

    def __contains__(self, key: Any) -> bool:
        return self._find(key) is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys)

    @cached_property
    def _columns(self) -> list[NDArray[Any]]:
        return [column[self._order] for column in self._groups.keys]

    @cached_property
    def _keys(self) -> NDArray[Any]:
        if not self._tuples:
            return self._columns[0]
        columns = [column if column.dtype.kind in "Mm" else column.tolist() for column in self._columns]
        return as_objects(list(zip(*columns, strict=True)))

    @cached_property
    def _places(self) -> dict[tuple[Any, ...], int]:
        """Dates count in ticks, since equal ones of different types need not hash alike."""
        columns = [(c.astype(np.int64) if c.dtype.kind in "Mm" else c).tolist() for c in self._groups.keys]
        return dict(zip(zip(*columns, strict=True), range(len(self)), strict=True))

    def _find(self, key: Any) -> int | None:
        parts = key if self._tuples and isinstance(key, tuple) else (key,)
        try:
            return self._places.get(
                tuple(_as_stored(*pair) for pair in zip(parts, self._groups.keys, strict=True))
            )
        except (TypeError, ValueError):
            return None


class _Spelled(str):
    """Is listed without quotes."""

    __repr__ = str.__str__


def _as_stored(key: Any, column: NDArray[Any]) -> Any:
    if column.dtype.kind == "f" and isinstance(key, float | Decimal):  # 0.1 finds a float32's 0.1
        with np.errstate(over="ignore"):
            return column.dtype.type(key).item()
    if column.dtype.kind not in "Mm":
        return key
    if is_a(key, "pandas", "Period"):
        key = key.to_timestamp()
    given = np.array([key], dtype=column.dtype.kind + "8") if isinstance(key, str) else typed([key])
    stored = given.astype(column.dtype, casting="same_kind")
    return stored.astype(np.int64).item() if stored == given else None
