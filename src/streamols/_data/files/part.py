"""What every reader provides."""

from __future__ import annotations

import unicodedata
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

import polars as pl

from streamols._data import periods
from streamols._data.batch import Series
from streamols._data.errors import printable
from streamols._data.files.paths import Location
from streamols._data.files.spellings import decimal_marks
from streamols._data.reading import Reading, ReadOptions
from streamols._data.request import Request

Item = TypeVar("Item")
Output = TypeVar("Output")

NOTE_FIX = (
    "to leave out a note under the header, set the read option skip_rows to its line, and give the "
    "read option column_names"
)


class StoredRows(NamedTuple):
    """Consecutive rows of one file, with their cells as stored."""

    part: Part
    frame: pl.DataFrame
    lines: Sequence[int]
    """The number by which the user knows each row."""
    progress: float
    is_first: bool = False
    text: bytes = b""
    """The lines that `frame` was parsed from, if any."""
    numbers: Mapping[str, pl.Series] = {}
    """The cells that are stored as numbers, in columns of `frame` that show them as text."""
    coded: Mapping[str, Series] = {}
    """Arrow's dictionaries, for columns of text of which `frame` has only the codes."""

    def column(self, name: str) -> pl.Series:
        return pl.Series(name, self.coded[name]) if name in self.coded else self.frame[name]

    def text_of(self, name: str) -> pl.Series:
        """The column without its `numbers`."""
        cells, numbers = self.column(name), self.numbers.get(name)
        return cells if numbers is None else cells.zip_with(numbers.is_null(), cells.clear(len(cells)))


class Part(ABC):
    """One file. `names` holds a name for each position: they may repeat, and "" hides a column."""

    ROW: ClassVar[str] = "row"
    IS_TYPED: ClassVar[bool] = False
    READS_OBJECTS: ClassVar[bool] = False
    """Whether its `path` may lie in a store."""
    names: Sequence[str]
    weights: str | None = None
    labels: Mapping[int, str] = {}
    """What the file says that the column at each position means."""
    zoned_places: Set[int] = frozenset()
    """The positions of the columns whose type has a time zone other than UTC."""
    separator: str | None = None
    """Of a text file with several columns."""
    continental = False
    """Whether the file's dialect is one in which 1.234 often means 1234."""
    doubts_points = False
    """Whether 1.234 may mean 1234, so that it is asked about where no other number tells."""
    assumes_points = False
    """Whether 1.234 was taken for a fraction though nothing showed it to be one."""

    def __init__(
        self,
        path: Location,
        title: str,
        options: ReadOptions,
        earlier: Reading,
        keys: Iterable[tuple[str, str, bool]],
    ) -> None:
        self.path, self.title, self.options, self.earlier = path, title, options, earlier
        self.marks: dict[int, str] = {}
        """The decimal mark at each position, once it is known."""
        self.index: set[int] = set()
        """The positions of the columns that enter a model only by name."""
        marks = {options.decimal_mark} if options.decimal_mark else {mark for _, mark in earlier.spellings}
        self.expects_commas = "," in marks
        self._keys: dict[int, str] = {}
        self.size = path.stat().st_size if isinstance(path, Path) else path.size
        self.is_small = self.size < 4 << 20  # a thread would cost more than reading ahead saves
        self._open()
        for name, value, is_by_name_only in keys:  # partitioned data sets hold these in their folders' names
            if name.casefold() not in map(str.casefold, self.names):
                self._keys[len(self.names)] = value
                self.index |= {len(self.names)} if is_by_name_only else set()
                self.names = [*self.names, name]

    @abstractmethod
    def _open(self) -> None:
        """Read the header."""

    @abstractmethod
    def _batches(self, places: Mapping[int, str], numbers: Set[str]) -> Iterator[StoredRows]:
        """The columns at these positions, under these names. `numbers` may come parsed."""

    def _type(self, place: int, request: Request) -> pl.DataType | None:
        return None

    def labelled(self, cells: pl.Series, request: Request) -> pl.Series:
        """Stored codes as the levels that the file says they stand for."""
        return cells

    def hidden_codes(self, name: str, request: Request) -> set[str]:
        """The codes that `labelled` replaces."""
        return set()

    def frequency(self, name: str) -> str | None:
        """Of a column of periods, which is read as their first moments."""
        return None

    def restored(self, cells: Series) -> Series:
        """Periods with the frequency that polars has no room for. Other cells stay as they are."""
        frequency = isinstance(cells, pl.Series) and self.frequency(cells.name)
        return (
            periods.from_starts(cells.to_numpy(), frequency)
            if frequency and cells.dtype == pl.Datetime
            else cells
        )

    def zoned(self, cells: pl.Series) -> Series:
        """`restored`, and with the time zone that the file states."""
        return self.restored(cells)

    def spelled(self, cells: pl.Series) -> pl.Series:
        """Periods as a text file has them. Other cells stay as they are."""
        if not (frequency := self.frequency(cells.name)):
            return cells
        starts = cells.unique()
        return cells.replace_strict(
            starts, periods.spelled(starts.to_numpy(), frequency), return_dtype=pl.String
        )

    def garbled(self, cells: pl.Series, text: bytes) -> str | None:
        """One of the cells of `text` that was decoded wrongly, if any."""
        return None

    def mark(self, name: str) -> str | None:
        return self.options.decimal_mark or self.marks.get(self.names.index(name))

    def learn_marks(self, columns: Mapping[int, Iterable[str]]) -> None:
        """Take the decimal marks that these cells show. Where all agree, that goes for every column."""
        shown = {at: marks.pop() for at, cells in columns.items() if len(marks := decimal_marks(cells)) == 1}
        if len(marks := set(shown.values())) == 1:
            shown = dict.fromkeys(columns, *marks)
        self.marks = shown | self.marks
        self.doubts_points |= "," in marks

    def require_columns(self, names: Iterable[str]) -> None:
        for name in names:
            if not name or name not in self.names:
                raise ValueError(f"{self.title} has no column {name!r}")
            if (count := self.names.count(name)) > 1:
                raise ValueError(f"{self.title} has {count} columns named {name!r}: rename all but one")

    def key(self, name: str) -> str | None:
        return self._keys.get(self.names.index(name)) if self._keys else None

    def is_typed(self, name: str) -> bool:
        return self.IS_TYPED and self.key(name) is None

    def has_only_labels(self, name: str) -> bool:
        return False

    def declared_type(self, name: str, request: Request) -> pl.DataType | None:
        """The type that the file gives a column, or None if its cells are text to be interpreted."""
        return self._type(self.names.index(name), request) if self.is_typed(name) else None

    def batches(self, names: Sequence[str], numbers: Set[str] = frozenset()) -> Iterator[StoredRows]:
        """In batches of at least one row."""
        keys = {name: key for name in names if (key := self.key(name)) is not None}
        places = {self.names.index(name): name for name in names if name not in keys}
        # Any one column counts the rows, should only keys be asked for.
        for rows in self._batches(places or {0: "\0"}, numbers):
            if n_rows := len(rows.lines):
                columns = [pl.repeat(key, n_rows, eager=True).alias(name) for name, key in keys.items()]
                yield rows._replace(frame=rows.frame.hstack(columns)) if keys else rows

    def samples(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The cells of undeclared columns, for as long as they are wanted."""
        return (rows.frame for rows in self.batches(names))

    def locate(self, lines: Sequence[int], row: int) -> str:
        return self.locator(lines)(row)

    def locator(self, lines: Sequence[int]) -> Callable[[int], str]:
        """It pickles without the part."""
        return partial(_place, self.ROW, self.title, lines)

    @contextmanager
    def reading(self, *faults: type[BaseException]) -> Iterator[None]:
        """Report a library's complaint about the file in one line."""
        faults = (OSError, *faults)
        try:
            yield
        except PermissionError:
            raise ValueError(f"cannot read {self.title}: permission denied") from None
        except faults as error:
            cause = printable(str(error).partition("\n")[0][:150])
            raise ValueError(f"{self.title} is cut short or damaged ({cause}): save it again") from error


def _place(unit: str, title: str, lines: Sequence[int], row: int) -> str:
    return f"{unit} {lines[int(row)]} of {title}"


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def rows_per_batch(n_columns: int) -> int:
    return max(1_000, min(500_000, 3_000_000 // max(n_columns, 1)))


def begin(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, of which the first is made now."""
    return chain(iter(list(islice(items, 1))), items)


def map_ahead(function: Callable[[Item], Output], items: Iterable[Item], n_threads: int) -> Iterator[Output]:
    """Like `map`, but an item a thread ahead: decoding overlaps the fit, in bounded memory."""
    if not n_threads:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        pending: deque[Future[Output]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
