"""Named columns of equal length, as data and in print."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._data.errors import UnknownKey, printable, unknown_name
from streamols._extras import require
from streamols._report.formatting import DIGITS, number, probability
from streamols._report.plain import plain

MAX_COLUMNS = 30
PROBABILITIES = {"p", "p_one_tailed", "pvalue"}
GAP = "..."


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
        headers: What to print above a column, in place of its name.
        missing: What to print for NaN.
        digits: How many significant digits to print.
        max_rows: A longer table prints only its first and last rows. None prints them all.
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
    ) -> None:
        self._columns = {name: v if type(v) is np.ndarray else _as_array(v) for name, v in columns.items()}
        if len(set(map(len, self._columns.values()))) > 1:
            raise ValueError("the columns of a table must be equally long")
        self.title = title
        self._labels, self._headers = labels or {}, headers or {}
        self._missing, self._digits, self._max_rows = missing, digits, max_rows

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
        return require("pandas", "pandas").DataFrame(self.flattened())

    def to_polars(self) -> Any:
        """A polars frame. A 2-D column becomes several, such as `dfbetas[x]`."""
        columns = {name: _for_polars(values) for name, values in self.flattened().items()}
        return require("polars", "files").DataFrame(columns, strict=False)

    def flattened(self) -> dict[str, NDArray[Any]]:
        """The columns, with each 2-D one split into several."""
        return {name if label is None else f"{name}[{label}]": v for name, label, v in self._vectors()}

    def __repr__(self) -> str:
        from tabulate import tabulate

        headers, rows, sides = self._cells()
        grid = tabulate(rows, headers, "simple", disable_numparse=True, colalign=sides if rows else None)
        return "\n".join(
            filter(None, [printable(self.title), *map(str.rstrip, grid.split("\n")), self._size()])
        )

    def _repr_html_(self) -> str:
        headers, rows, sides = self._cells()
        styles = [f' style="text-align:{"left" if side == "left" else "right"}"' for side in sides]

        def line(tag: str, cells: Sequence[str]) -> str:
            tagged = (f"<{tag}{style}>{as_html(c)}</{tag}>" for style, c in zip(styles, cells, strict=True))
            return f"<tr>{''.join(tagged)}</tr>\n"

        caption = " ".join(filter(None, [printable(self.title), self._size()]))
        return (
            '<table class="tex2jax_ignore mathjax_ignore">\n'
            + (f"<caption>{as_html(caption)}</caption>\n" if caption else "")
            + f"<thead>{line('th', headers)}</thead>\n"
            + f"<tbody>\n{''.join(line('td', row) for row in rows)}</tbody>\n</table>"
        )

    def _style(self) -> dict[str, Any]:
        names = ("labels", "headers", "missing", "digits", "max_rows")
        return {name: getattr(self, f"_{name}") for name in names}

    def _vectors(self) -> Iterator[tuple[str, str | None, NDArray[Any]]]:
        for name in self._columns:
            values = self[name]
            if values.ndim == 1:
                yield name, None, values
            else:
                labels = self._labels.get(name) or map(str, range(values.shape[1]))
                yield from ((name, label, vector) for label, vector in zip(labels, values.T, strict=True))

    def _is_long(self) -> bool:
        return self._max_rows is not None and len(self) > self._max_rows

    def _size(self) -> str:
        """Said only if some of the table is not printed."""
        width = sum(1 for _ in self._vectors())
        return f"[{len(self):,} rows, {width:,} columns]" if self._is_long() or width > MAX_COLUMNS else ""

    def _cells(self) -> tuple[list[str], list[tuple[str, ...]], list[str]]:
        """The printed headers and rows, and how each column is aligned."""
        vectors = list(self._vectors())
        headers, columns, sides = [], [], []
        for name, label, values in vectors[:MAX_COLUMNS]:
            header = self._headers.get(name, name)
            headers.append(printable(header if label is None else f"{header}[{label}]" if header else label))
            ends = [values[:10], values[-10:]] if self._is_long() else [values]
            cells = [self._cell(name, value) for end in ends for value in end]
            columns.append([*cells[:10], GAP, *cells[10:]] if self._is_long() else cells)
            is_plain = not any(cell[-1:].isalpha() or "e" in cell for cell in cells)
            sides.append("left" if values.dtype.kind not in "iuf" else "decimal" if is_plain else "right")
        if len(vectors) > MAX_COLUMNS:
            headers[-1], columns[-1] = GAP, [GAP] * len(columns[-1])
        return headers, list(zip(*columns, strict=True)), sides

    def _cell(self, name: str, value: Any) -> str:
        if not isinstance(value, float | np.floating):
            return printable(value)
        if value != value:
            return self._missing
        return probability(float(value)) if name in PROBABILITIES else number(float(value), self._digits)


def as_html(text: str) -> str:
    """Notebooks typeset what lies between two dollar signs, unless a tag comes between."""
    return escape(text).replace("$", "<span>$</span>")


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
