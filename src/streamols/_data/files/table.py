"""Several files as one table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from streamols._data.errors import listing
from streamols._data.files.options import Reading, ReadOptions
from streamols._data.files.part import Part, stamp
from streamols._data.files.paths import PathLike, expand, partition_keys, printable
from streamols._data.request import Request
from streamols._extras import require

if TYPE_CHECKING:
    import polars as pl


class FileRows(NamedTuple):
    """Consecutive rows of one file."""

    frame: pl.DataFrame
    verbatim: dict[str, pl.Series]
    locate: Callable[[int], str]
    """Where a row of `frame` stands, such as "line 60002 of sales.csv"."""
    progress: float
    """The fraction of the input that is read, these rows included."""


class FileTable:
    """Files whose columns are matched by name. It holds no file open between passes."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self.paths = tuple(part.path for part in parts)
        # Parts may differ in the case of a name: the first spelling stands for all.
        spelling: dict[str, str] = {}
        for part in parts:
            known = {name.casefold(): name for name in spelling if name not in part.names}
            part.names = [n if n in spelling else known.get(n.casefold(), n) for n in part.names]
            spelling |= {name: name for name in part.names if name}
        self.names = tuple(spelling)
        # Decimal commas in one part make 1.234 doubtful in the others.
        for part in parts if any("," in part.marks.values() for part in parts) else ():
            part.doubts_points = True
        self.index_columns = frozenset(part.names[at] for part in parts for at in part.index) - {""}
        """Those that enter a model only by name."""
        weights = {part.weights and part.weights.casefold() for part in parts}
        if len(weights) > 1:
            titles = listing({part.weights: part.title for part in parts}.values())
            raise ValueError(f"{titles} differ in their WEIGHT BY: save them all with the same, or with none")
        self.weights = next((n for n in self.names if n.casefold() in weights), None)
        self.reading = Reading.of({part.path: part.options for part in parts})
        """A pass adds what it found out about each column's spelling."""

    def is_typed(self, name: str) -> bool:
        """Whether every part declares the column's type."""
        return all(name in part.names and part.is_typed(name) for part in self._parts)

    def batches(self, request: Request) -> Iterator[FileRows]:
        """One pass, in batches of at least one row."""
        try:
            yield from self._batches(request._replace(columns=list(dict.fromkeys(request.columns))))
        except Exception:  # a file that changes also fails in other ways, which would name the wrong cause
            self._require_unchanged()
            raise
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if changed := [part.title for part in self._parts if part.stamp != stamp(part.path)]:
            raise ValueError(
                f"{changed[0]} changed while it was read: try again once it is written"
            ) from None

    def _batches(self, request: Request) -> Iterator[FileRows]:
        import polars as pl

        from streamols._data.files.columns import settle, verbatim_reader

        wanted = list(dict.fromkeys([*request.columns, *request.verbatim]))
        self._check(wanted)
        # New rows to predict have no response, and may well have a gap in every row.
        unfilled = list(request.columns) if request.numbers else []
        readers = settle(self._parts, request)
        ids = {name: verbatim_reader(name, self._parts) for name in request.verbatim}
        numbers = frozenset(reader.name for reader in readers if reader.kind == "number").difference(ids)
        done, total, is_empty = 0, sum(part.size for part in self._parts), True
        for part in self._parts:
            for rows in part.batches(wanted, numbers):
                if rows.frame.height:
                    frame = pl.DataFrame([reader.read(rows, part) for reader in readers])
                    verbatim = {name: read(rows.frame[name], part) for name, read in ids.items()}
                    unfilled = [name for name in unfilled if frame[name].null_count() == frame.height]
                    yield FileRows(frame, verbatim, rows.locate, (done + rows.progress * part.size) / total)
                    is_empty = False
            done += part.size
        if is_empty:
            raise ValueError(f"{self._parts[0].title} has column names but no rows of data")
        found = frozenset((reader.name, s) for reader in readers for s in reader.finish(self._parts))
        self.reading = self.reading.union(Reading(spellings=found))
        if unfilled:
            raise ValueError(f"column {unfilled[0]!r} of {self._parts[0].title} has no values: leave it out")

    def _check(self, columns: Sequence[str]) -> None:
        if not columns:
            raise ValueError(f"no column of {self._parts[0].title} was asked for")
        for part in self._parts:
            for name in columns:
                if not name or name not in part.names:
                    raise ValueError(f"{part.title} has no column {name!r}")
                if (count := part.names.count(name)) > 1:
                    raise ValueError(f"{part.title} has {count} columns named {name!r}: rename all but one")


def open_files(
    paths: PathLike | Sequence[PathLike],
    options: ReadOptions | Mapping[str, Any] | None = None,
    *,
    earlier: Reading | None = None,
    display_name: str | Mapping[Path, str] | None = None,
) -> FileTable:
    """Read the headers of a file, glob, folder or list of them.

    `options` go on top of those that `earlier` carries over.
    Messages call the files `display_name`, if given. A mapping renames only some of them.
    """
    (files, root), earlier = expand(paths), earlier or Reading()
    chosen = [carried.updated(options) for carried in earlier.options_for(files)]
    require("polars", "files")
    titles = dict.fromkeys(files, display_name) if isinstance(display_name, str) else display_name or {}
    parts = []
    for file, own in zip(files, chosen, strict=True):
        title = printable(titles.get(file, file))
        parts.append(_reader_of(file, title)(file, title, own, earlier))
        for name, value, is_above_root in partition_keys(file, root):
            parts[-1].add_key(name, value, by_name_only=is_above_root)
    return FileTable(parts)


def _reader_of(path: Path, title: str) -> type[Part]:
    """Choose by the first bytes, since a suffix may be absent or wrong."""
    from streamols._data.files import columnar, delimited, spreadsheet, spss

    try:
        with path.open("rb") as file:
            magic = file.read(16)
    except OSError as error:
        raise ValueError(f"cannot read {title}: {error.strerror}") from None
    if not magic:
        raise ValueError(f"{title} is empty")
    if path.suffix.lower() == ".zip":
        raise ValueError(f"{title} is an archive: unpack it first")
    for reader in (columnar.Parquet, columnar.ArrowFile, spreadsheet.Spreadsheet, spss.Spss):
        if magic.startswith(reader.MAGIC):
            return reader
    if path.suffix.lower() in {".parquet", ".arrow", ".feather", ".xlsx", ".ods", ".sav"}:
        raise ValueError(
            f"{title} is damaged, or not the {path.suffix} file that its name says: save it again"
        )
    return delimited.Delimited
