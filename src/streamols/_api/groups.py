"""A regression for each group."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamols._api.fits import Fits, read_only
from streamols._api.fitting import many_design
from streamols._api.result import Result
from streamols._cached import cached
from streamols._core.batched.records import counts_of
from streamols._data.batch import KEY, Role
from streamols._data.columns import is_a
from streamols._data.errors import UnknownKey, listing
from streamols._data.keys import Keys, as_objects, parsed, sorting, typed
from streamols._data.one_group import OneGroup
from streamols._data.opening import Data, StatedOptions
from streamols._data.source import Source
from streamols._inference.many import estimate_each, with_own_baselines
from streamols._inference.solution import solve
from streamols._model.design import Design
from streamols._model.options import Columns, check_options
from streamols._model.summary import require_meant
from streamols._passes.comparing import run_first
from streamols._passes.grouping import Grouping, Groups
from streamols._report.table import Table

_STATUSES = np.array(["ok", "aliased", "too few rows"], dtype=object)
_OWN_COLUMNS = {"status", "nobs", "rsquared", "params", "std_errors"}


def regress_by(
    data: Any,
    y: Any = None,
    x: str | Sequence[str] | None = None,
    *,
    by: Any,
    formula: str | None = None,
    where: str | None = None,
    weights: Any = None,
    weight_kind: str = "precision",
    fit_intercept: bool = True,
    tolerance: float | None = None,
    missing: str = "drop",
    categorical: Columns = (),
    numeric: Columns = (),
    baseline: Mapping[str, Any] | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    read_options: StatedOptions = None,
) -> GroupedResult:
    """Fit one regression for each group, in one pass over rows that may come in any order.

    >>> import streamols as so
    >>> sales = {"shop": ["b", "a", "a", "b", "c"], "price": [1, 1, 2, 3, 2], "sold": [9, 8, 6, 3, 5]}
    >>> fits = so.regress_by(sales, "sold", by="shop")
    >>> fits.params
    array([[10., -2.],
           [12., -3.],
           [nan, nan]])
    >>> fits.status.tolist()
    ['ok', 'ok', 'too few rows']

    Args:
        by: A column's name, or a key for each row. A list of several gives tuples for keys. A row without
            a key is a missing row.

    The other arguments are those of `regress`.
    """
    options = check_options(
        formula, where, fit_intercept, missing, categorical, numeric, baseline, n_threads, weight_kind,
        tolerance,
    )  # fmt: skip
    rows = Data(data, y, weights, read_options=read_options, progress=progress)
    is_several = rows.lists_columns("by", by)
    roles = {Role(KEY.part, j): key for j, key in enumerate(by if is_several else [by])}
    rows = rows.with_roles(roles)
    return fit_groups(many_design(rows, x, options, "regress_by"), rows, list(roles), is_several)


def fit_groups(design: Design, rows: Data, roles: list[Role], tuples: bool) -> GroupedResult:
    groups, spec = run_first(Grouping(design, roles), rows)
    if not len(groups.records):
        where = design.spec.options.where
        cause = f"where={where!r} leaves no row" if groups.n_excluded else "the data has 0 rows"
        raise ValueError(f"there is no group: {cause}, or every row's key is missing")
    n_used, n_read = (int(counts.sum()) for counts in counts_of(groups.records))
    require_meant(groups.design, np.inf if spec.frequency else n_used, groups.missing, n_read - n_used)
    names, keys = [], list(groups.keys)
    for j, place in enumerate(rows.places[role] for role in roles):
        if isinstance(place, str):
            names.append(place)
            keys[j] = keys[j] if rows.source.is_typed(place) else parsed(keys[j])
        else:
            values = rows.schema.beside[place]
            names.append(values.names[0] if values.named else "key" + f" {j + 1}" * (len(roles) > 1))
    named = groups._replace(design=groups.design.respecified(spec), keys=keys, reading=rows.source.reading)
    return GroupedResult(named, names, tuples, groups.keys)


class GroupedResult(Fits):
    """The fits of `regress_by`. Arrays follow `keys`, and `[key]` gives that group's full `Result`.

    >>> import streamols as so
    >>> fits = so.regress_by([1, 2, 3, 1, 2], [3, 5, 7, 4, 7], by=[20, 20, 20, 10, 10])
    >>> fits.keys, fits.nobs
    (array([10, 20]), array([2, 3]))
    >>> fits[20].params
    array([1., 2.])
    """

    def __init__(self, groups: Groups, names: Sequence[str], tuples: bool, as_read: Keys) -> None:
        """`names` are those of the key's columns. `as_read` are the keys before any text was parsed."""
        self._as_read = as_read
        self._groups, self._names, self._tuples, self._order = groups, names, tuples, sorting(groups.keys)
        estimates = estimate_each(groups.design, partial(groups.solve, self._order))
        super().__init__(groups.design, estimates, groups.n_excluded)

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
            known = listing(self.keys, spell=lambda k: repr(k) if isinstance(k, tuple | str) else str(k))
            raise UnknownKey(f"there is no group {key!r}: the keys are {known}")
        summary = self._groups.summary(place)
        if not summary.n_rows:
            raise ValueError(f"group {key!r} has no usable row: each has a missing value or weighs zero")
        return Result(solve(with_own_baselines(summary)))

    def __contains__(self, key: Any) -> bool:
        return self._find(key) is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys)

    @cached
    def _columns(self) -> list[NDArray[Any]]:
        return [column[self._order] for column in self._groups.keys]

    @cached
    def _keys(self) -> NDArray[Any]:
        if not self._tuples:
            return self._columns[0]
        columns = [column if column.dtype.kind in "Mm" else column.tolist() for column in self._columns]
        return as_objects(list(zip(*columns, strict=True)))

    @cached
    def _places(self) -> dict[tuple[Any, ...], int]:
        """Dates count in ticks, since equal ones of different types need not hash alike."""
        columns = [(c.astype(np.int64) if c.dtype.kind in "Mm" else c).tolist() for c in self._groups.keys]
        return dict(zip(zip(*columns, strict=True), range(len(self)), strict=True))

    def _rows_of(self, key: Any, data: Source) -> Source:
        """Where `by` named columns of the data."""
        place = cast(int, self._find(key))
        return OneGroup(data, self._names, [column[place : place + 1] for column in self._as_read])

    def _find(self, key: Any) -> int | None:
        parts = key if self._tuples and isinstance(key, tuple) else (key,)
        try:
            return self._places.get(
                tuple(_as_stored(*pair) for pair in zip(parts, self._groups.keys, strict=True))
            )
        except (TypeError, ValueError):
            return None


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
