"""What every form of data provides: a schema, and batches of the columns that a pass asks for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import TypeVar

from streamols._cached import cached
from streamols._data.batch import Batch, Role
from streamols._data.errors import listing, unknown_name
from streamols._data.reading import Reading
from streamols._data.request import Request

Part = TypeVar("Part")


@dataclass(frozen=True)
class Schema:
    """What is known of some data before a row is read."""

    names: tuple[str, ...]
    named: bool = True
    """By the user. The columns of an array count by position."""
    flat: bool = False
    """It came as a single vector."""
    index: frozenset[str] = frozenset()
    """The columns that label rows. They enter a model only by name."""
    weights: str | None = None
    """The frequency weights that the data itself declares."""
    loose: bool = False
    """Whether a name may differ in case and outer spaces."""
    beside: Mapping[Role, Schema] = field(default_factory=dict, hash=False)
    """Of the values that run beside the data."""
    index_names: tuple[str, ...] = ()
    """Of a pandas index, which is no column."""
    labels: frozenset[tuple[str, str]] = frozenset()
    """Columns, each with what a file says that it means."""

    @cached
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def find(self, name: str) -> str | None:
        """The data's spelling of a name."""
        if name in self.positions:
            return name
        near = [n for n in self.names if n.casefold() == name.strip().casefold()] if self.loose else []
        if len(near) > 1:
            raise ValueError(f"{name!r} could be any of the columns {listing(near)}: spell it exactly")
        return near[0] if near else None

    def resolve(self, name: object) -> str:
        """`find`, or an error. A whole number that names no column is a position."""
        if (found := self.find(str(name))) is not None:
            return found
        if isinstance(name, Integral) and 0 <= int(name) < len(self.names):
            return self.names[int(name)]
        if str(name) in self.index_names:
            raise ValueError(f"there is no column {name!r}, only an index: make it one with reset_index()")
        raise unknown_name("column", name, self.names)

    def require_unique(self, used: Iterable[str]) -> None:
        if len(self.positions) < len(self.names):
            for name in used:
                if (count := self.names.count(name)) > 1:
                    raise ValueError(f"the data has {count} columns named {name!r}: rename all but one")


class Source(ABC):
    schema: Schema
    replayable = True
    """Whether it serves more than one pass."""
    is_ordered = True
    """Whether its rows come in an order that the user chose, and so in the same one on every pass."""
    n_rows: int | None = None
    """Known only of data in memory."""
    has_end = False
    """Whether its batches tell their progress."""
    paths: tuple[object, ...] = ()
    """Of its files, or its objects in a store."""

    @abstractmethod
    def batches(self, request: Request) -> Iterator[Batch]:
        """One pass, in order, of at least one batch. Each also has the values that run beside the data."""

    def fold(
        self, request: Request, work: Callable[[Batch], Part], merge: Callable[[Part, Part], Part], bar: bool
    ) -> Part | None:
        """Merge the work on each batch where it lives. None, where there is no executor to do that."""
        return None

    def require_order(self, purpose: str, alternative: str = "") -> None:
        if not self.is_ordered:
            raise ValueError(
                f"{purpose} depends on the order of the rows, but this data has none: sort it last, with "
                "orderBy() in Spark or ORDER BY in SQL" + (f", or {alternative}" if alternative else "")
            )

    @property
    def reading(self) -> Reading | None:
        """How its files were read, as far as the passes so far have found out."""
        return None

    def is_typed(self, name: str) -> bool:
        """False where a column is only text, which may spell numbers or dates."""
        return True

    def has_only_labels(self, name: str) -> bool:
        """Whether a column holds three or more numbers, to each of which its file gives a label."""
        return False
