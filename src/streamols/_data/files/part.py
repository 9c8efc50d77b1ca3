"""What every reader provides."""

from __future__ import annotations

import unicodedata
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from streamols._data.files.options import ReadOptions
from streamols._data.files.paths import printable

if TYPE_CHECKING:
    import polars as pl

Item = TypeVar("Item")
Output = TypeVar("Output")


@dataclass(frozen=True)
class FileBatch:
    """Consecutive rows of one file."""

    frame: pl.DataFrame
    locate: Callable[[int], str]
    """Where a row of `frame` stands, such as "line 60002 of sales.csv"."""
    progress: float
    """The fraction of the input that is read, this batch included."""
    text: bytes = b""
    """The lines that `frame` was parsed from, if any."""

    def quotes(self, cell: str) -> bool:
        return f'"{cell}"'.encode() in self.text


@dataclass(frozen=True)
class Request:
    """The columns to read; those among them that are labels; those that must be numbers; known levels."""

    columns: Sequence[str]
    labels: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Part(ABC):
    """One file. `names` holds a name for each position: they may repeat, and "" hides a column."""

    names: Sequence[str]
    decimal: str | None = None
    """The decimal mark of numbers written as text, where the file as a whole shows it."""
    continental = False
    """Whether the file's dialect is one in which 1.234 often means 1234."""
    doubts_points = False
    """Whether 1.234 may mean 1234, so that it is asked about where no other number tells."""

    def __init__(self, path: Path, title: str, options: ReadOptions) -> None:
        self.path, self.title, self.options = path, title, options

    @abstractmethod
    def batches(self, request: Request) -> Iterator[FileBatch]:
        """The cells as stored."""

    def declared_type(self, name: str, request: Request) -> pl.DataType | None:
        """The type that the file gives a column, or None if its cells are text to be interpreted."""
        return None

    def samples(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The cells of undeclared columns, for as long as they are wanted."""
        return (batch.frame for batch in self.batches(Request(names)))

    @property
    def is_small(self) -> bool:
        """Whether a thread would cost more than reading ahead can save."""
        return self.path.stat().st_size < 4 << 20

    def locator(self, unit: str, numbers: Sequence[int] | pl.Series, offset: int = 0) -> Callable[[int], str]:
        return lambda row: f"{unit} {numbers[int(row)] + offset} of {self.title}"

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


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def rows_per_batch(n_columns: int) -> int:
    return max(1_000, min(500_000, 3_000_000 // max(n_columns, 1)))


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
