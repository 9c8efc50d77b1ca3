"""Named columns of equal length, as data and in print."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from math import nan
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamols._data.errors import UnknownKey, printable, unknown_name
from streamols._extras import require
from streamols._report.formatting import DIGITS, checked_digits, number, probability
from streamols._report.layout import Column, html_table, text_table
from streamols._report.noise import PROBABILITIES, without_noise
from streamols._report.plain import plain
from streamols._report.text import line_width, wrapped
from streamols._report.words import in_words

MAX_COLUMNS = 30
GAP = "..."
_END_ROWS = 10


class Table:
    """Read-only columns by name. A column may be 2-D, with a row for each row of the table.

    >>> import streamols as so
    >>> table = so.regress([1, 2, 3, 4], [3, 5, 8, 8]).anova
    >>> table.columns
    ['source', 'ss', 'df', 'ms', 'f', 'p']
    >>> table["df"]
    array([1, 2, 3])

    Args:
        columns: Arrays are not copied.
        labels: For a 2-D column, the name of each of its own columns.
        headers: What to print above a column, in place of its name or the usual words for it.
        missing: What to print for NaN.
        digits: How many significant digits to print.
        max_rows: A longer table prints only its first and last rows. None prints them all.
        index: The pandas index for `to_pandas`.
    """

    def __init__(
        self,
        columns: Mapping[str, Any],
        title: str = "",
        *,
        labels: Mapping[str, Sequence[str]] | None = None,
        headers: Mapping[str, str] | None = None,
        missing: str = "NaN",
        digits: int = DIGITS,
        max_rows: int | None = 60,
        index: Any = None,
    ) -> None:
        self._columns = {name: v if type(v) is np.ndarray else _as_array(v) for name, v in columns.items()}
        if len(set(map(len, self._columns.values()))) > 1:
            raise ValueError("the columns of a table must be equally long")
        self.title, self._index = title, index
        self._labels, self._headers = labels or {}, headers or {}
        self._missing, self._digits, self._max_rows = missing, checked_digits(digits), max_rows

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self._columns)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            raise UnknownKey(*unknown_name("column", name, self.columns).args)
        column = self._columns[name].view()
        column.setflags(write=False)
        return column

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._style()), (self._columns, self.title)

    def select(self, *names: str, **style: Any) -> Table:
        """Some of the columns, by default all, with another `title` or other options for printing."""
        columns = {name: self[name] for name in names or self}
        return Table(columns, **{"title": self.title, **self._style(), **style})

    def to_dict(self) -> dict[str, list[Any]]:
        """Plain lists that JSON can hold, with None for NaN and infinity."""
        return {name: plain(values) for name, values in self._columns.items()}

    def to_pandas(self) -> Any:
        """A pandas frame. A 2-D column becomes several, such as `dfbetas[x]`."""
        return require("pandas", "pandas").DataFrame(self.flattened(), index=self._index)

    def to_polars(self) -> Any:
        """A polars frame. A 2-D column becomes several, such as `dfbetas[x]`."""
        columns = {name: _for_polars(values) for name, values in self.flattened().items()}
        return require("polars", "files").DataFrame(columns, strict=False)

    def flattened(self) -> dict[str, NDArray[Any]]:
        """The columns, with each 2-D one split into several."""
        vectors = self._vectors({name: self[name] for name in self})
        return {name if label is None else f"{name}[{label}]": v for name, label, v in vectors}

    def rounded(self, digits: int) -> Self:
        """The same table, printed to so many significant digits."""
        return type(self)(self._columns, self.title, **{**self._style(), "digits": digits})

    def as_matrix(self, first: str, second: str, values: str, diagonal: float = nan) -> Table:
        """A table with a row for each pair, such as `correlations`, as the lower half of a matrix."""
        names = list(dict.fromkeys([*self[first], *self[second]]))
        place = {name: j for j, name in enumerate(names)}
        a, b = (np.array([place[name] for name in self[side]], int) for side in (first, second))
        matrix = np.full((len(names), len(names)), nan)
        np.fill_diagonal(matrix, diagonal)
        matrix[np.maximum(a, b), np.minimum(a, b)] = self[values]
        rows = np.union1d(np.maximum(a, b), np.minimum(a, b) if diagonal == diagonal else a[:0])
        columns = np.unique(np.minimum(a, b))
        if len(columns) == len(names) - 1 and diagonal == diagonal:
            columns = rows
        return Table(
            {first: [names[i] for i in rows], values: matrix[np.ix_(rows, columns)]},
            self.title,
            labels={values: [str(names[j]) for j in columns]},
            headers={first: "", values: ""},
            missing="",
            digits=self._digits,
            max_rows=None,
        )

    def to_text(self, width: int | None = None) -> str:
        """In lines of at most `width` columns, by default the terminal's."""
        width, columns = line_width(width), self.printed()
        # A step's number does not name a row without the term beside it.
        n_keys = 2 if self.columns[:1] == ["step"] and len(columns) > 2 and not columns[1].is_numeric else 1
        body = text_table(columns, width, n_keys) if columns else ""
        return "\n".join(filter(None, [*wrapped(printable(self.title), width), body, self._size()]))

    def printed(self) -> list[Column]:
        """The headers and cells that are shown, as text."""
        rows = np.r_[:_END_ROWS, -_END_ROWS:0] if self._is_long() else slice(None)
        shown = {name: values[rows] for name, values in self._columns.items()}
        shown = {name: without_noise(name, shown) for name in shown}
        columns = []
        for name, label, values in islice(self._vectors(shown), MAX_COLUMNS + 1):
            header = self._headers.get(name, in_words(name))
            header = header if label is None else f"{header} [{label}]" if header else label
            cells = [self._cell(name, value) for value in values]
            if self._is_long():
                cells.insert(_END_ROWS, GAP)
            columns.append(Column(printable(header), cells, values.dtype.kind in "iuf"))
        if len(columns) > MAX_COLUMNS:
            columns[MAX_COLUMNS - 1 :] = [Column(GAP, [GAP] * len(cells), False)]
        return columns

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return html_table(self.printed(), " ".join(filter(None, [printable(self.title), self._size()])))

    def _style(self) -> dict[str, Any]:
        names = ("labels", "headers", "missing", "digits", "max_rows", "index")
        return {name: getattr(self, f"_{name}") for name in names}

    def _vectors(self, columns: Mapping[str, NDArray[Any]]) -> Iterator[tuple[str, str | None, NDArray[Any]]]:
        for name, values in columns.items():
            if values.ndim == 1:
                yield name, None, values
            else:
                labels = self._labels.get(name) or map(str, range(values.shape[1]))
                yield from ((name, label, vector) for label, vector in zip(labels, values.T, strict=True))

    def _is_long(self) -> bool:
        return self._max_rows is not None and len(self) > max(self._max_rows, 2 * _END_ROWS)

    def _size(self) -> str:
        """Said only if some of the table is not printed."""
        width = sum(1 for _ in self._vectors(self._columns))
        return f"[{len(self):,} rows, {width:,} columns]" if self._is_long() or width > MAX_COLUMNS else ""

    def _cell(self, name: str, value: Any) -> str:
        if name == "terms" and isinstance(value, list):
            return printable(", ".join(map(str, value)))
        if not isinstance(value, float | np.floating):
            return printable(in_words(value) if name == "statistic" and isinstance(value, str) else value)
        if value != value:
            return self._missing
        return (probability if name in PROBABILITIES else number)(float(value), self._digits)


def _as_array(values: Any) -> NDArray[Any]:
    # As fixed-width text, one long name would set the size of every cell.
    is_text = isinstance(values, list | tuple) and len(values) > 0 and isinstance(values[0], str)
    return np.asarray(values, dtype=object if is_text else None)


def _for_polars(values: NDArray[Any]) -> Any:
    """It takes no array of objects, and no times in units between days and milliseconds."""
    if (
        values.dtype.kind in "Mm"
        and values.dtype != "M8[D]"
        and np.can_cast(values.dtype, unit := f"{values.dtype.kind}8[ms]")
    ):
        return values.astype(unit)
    return values.tolist() if values.dtype == object else values
