"""One call from a data set to a regression for each of its groups."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from streamols._data.options import check_options
from streamols._data.sources import Source
from streamols._passes.fitting import check_model
from streamols._passes.grouping import sum_groups
from streamols._passes.layout import Layout
from streamols._results.grouped import GroupedResult


def regress_by(
    data: Any,
    y: Any = None,
    x: str | Sequence[str] | None = None,
    *,
    by: Any,
    formula: str | None = None,
    weights: Any = None,
    weight_kind: str = "precision",
    fit_intercept: bool = True,
    tolerance: float | None = None,
    missing: str = "drop",
    categorical: str | Sequence[str | int] = (),
    baseline: Mapping[str, Any] | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    read_options: Mapping[str, Any] | None = None,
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
        fit_intercept, missing, weight_kind, categorical, baseline, tolerance, n_threads=n_threads
    )
    source = Source(data, y, weights, read_options=read_options, progress=progress)
    is_several = _lists_columns(by, source)
    names = _attach_keys(source, by if is_several else [by])
    design, options = source.design(x, formula, options)
    check_model(design.recipe, options, formula is not None)
    groups = sum_groups(source, design, options, list(names))
    if not len(groups.records):
        raise ValueError("there is no group: the data has 0 rows, or every row's key is missing")
    return GroupedResult(Layout.of(groups.design, options), groups, list(names.values()), is_several)


def _lists_columns(by: Any, source: Source) -> bool:
    """A list may also hold a key for each row."""
    if by is None or isinstance(by, bool) or (isinstance(by, list | tuple) and not by):
        raise ValueError("by must name at least one column, or give a key for each row")
    if not isinstance(by, list | tuple):
        return False
    if any(hasattr(item, "__len__") and not isinstance(item, str | bytes | tuple) for item in by[:8]):
        return True
    if len(by) > len(source.names) or not all(isinstance(item, str) for item in by):
        return False
    found = [source.find(name) is not None for name in by]
    return all(found) or (len(by) != source.table.n_rows if source.stream.in_memory else any(found))


def _attach_keys(source: Source, columns: Sequence[Any]) -> dict[str, str]:
    """Have each chunk bring the key's columns. Returns the name of each, by its role in a chunk."""
    names = {}
    for number, column in enumerate(columns):
        role = "\0key" + f" {number + 1}" * (len(columns) > 1)
        if isinstance(column, str | Integral):
            names[role] = source.roles[role] = source.resolve(column)
        else:
            vector = source.vectors[role] = source.open_beside(role, column)
            names[role] = vector.names[0] if vector.named and vector.names else role[1:]
    return names
