"""Several files as one source. The readers need optional libraries, so they are imported on first use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from streamols._data.batch import KEPT, Batch, Name, Role, Series
from streamols._data.errors import listing, printable
from streamols._data.files.paths import Location, PathLike, as_patterns, expand, partition_keys, stamp, stamps
from streamols._data.files.stores import N_REQUESTS, StoreError, ask_all
from streamols._data.reading import STORAGE, Reading, ReadOptions
from streamols._data.request import Request
from streamols._data.source import Schema, Source
from streamols._data.urls import is_url
from streamols._extras import require

if TYPE_CHECKING:
    from streamols._data.files.part import Part
    from streamols._data.files.replay import Replay

_READERS = {
    (b"PAR1",): ("columnar", "Parquet"),
    (b"ARROW1\0", b"\xff\xff\xff\xff"): ("columnar", "ArrowFile"),
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): ("spreadsheet", "Spreadsheet"),
    (b"$FL2", b"$FL3"): ("spss", "Spss"),
    (b"<stata_dta>", *(bytes([n, order, 1]) for n in range(104, 116) for order in (1, 2))): (
        "stata",
        "Stata",
    ),
    (bytes(12) + b"\xc2\xea\x81\x60",): ("sas", "Sas"),
    (b"HEADER RECORD***",): ("sas", "Transport"),
}


class Files(Source):
    """A file, glob, folder or list of them, with columns matched by name. None stays open between passes.

    `options` go on top of those that `earlier` carries over. Messages call a file by its name in `titles`.
    """

    has_end = True

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike],
        options: ReadOptions | Mapping[str, Any] | None = None,
        earlier: Reading | None = None,
        titles: Mapping[Path, str] | None = None,
    ) -> None:
        stated = options.stated() if isinstance(options, ReadOptions) else dict(options or {})
        patterns, earlier = as_patterns(paths), earlier or Reading()
        storage = earlier.storage.updated(filter(is_url, patterns), stated.pop(STORAGE, None))
        files, root_depth = expand(patterns, storage)
        chosen = {file: own.updated(stated) for file, own in earlier.options_for(files).items()}
        require("polars", "files")
        self.paths = files
        self._replay: Replay | None = None
        self._reading, self._stamps = Reading.of(chosen, storage), list(map(stamp, files))
        self._is_remote = not all(isinstance(file, Path) for file in files)

        def open_part(file: Location) -> Part:
            title = printable((titles or {}).get(file, file) if isinstance(file, Path) else file)
            with nullcontext() if isinstance(file, Path) else file.holding_head(len(files)):
                reader = _reader_of(file, title)
                return reader(file, title, chosen[file], earlier, partition_keys(file, root_depth))

        self._parts = ask_all(open_part, files) if self._is_remote else list(map(open_part, files))
        self.schema = _matched(self._parts)
        # Decimal commas in one part make 1.234 doubtful in the others.
        if any("," in part.marks.values() for part in self._parts):
            for part in self._parts:
                part.doubts_points = True

    @property
    def reading(self) -> Reading:
        return self._reading

    def is_typed(self, name: str) -> bool:
        return all(name in part.names and part.is_typed(name) for part in self._parts)

    def has_only_labels(self, name: str) -> bool:
        return all(name in part.names and part.has_only_labels(name) for part in self._parts)

    def parse_once(self, cleanup: ExitStack, keys: Sequence[str] = ()) -> None:
        """Until `cleanup` closes, keep the columns that the next pass parses from text, for later ones.

        `keys` are columns of labels that only those will ask for.
        """
        from streamols._data.files.replay import Replay

        if not any(part.IS_TYPED for part in self._parts):
            self._replay = Replay(cleanup, keys)

    def batches(self, request: Request) -> Iterator[Batch]:
        request = request._replace(columns=list(dict.fromkeys(request.columns)))
        try:
            yield from (
                self._replay.batches(request, self._batches) if self._replay else self._batches(request)
            )
        except Exception:  # a file that changes also fails in other ways, which would name the wrong cause
            with suppress(StoreError):
                self._require_unchanged()
            raise
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        latest = stamps([part.path for part in self._parts])
        for part, first, last in zip(self._parts, self._stamps, latest, strict=True):
            if first != last:
                problem = f"{part.title} changed while it was read: try again once it is written"
                raise ValueError(problem) from None

    def _batches(self, request: Request) -> Iterator[Batch]:
        from streamols._data.files import coding
        from streamols._data.files.columns import as_kept, settle, stored_type
        from streamols._data.files.part import begin, map_ahead

        parts, wanted = self._parts, list(dict.fromkeys([*request.columns, *request.verbatim]))
        for part in parts:
            part.require_columns(wanted)
        # New rows to predict have no response, and may well have a gap in every row.
        is_fitted = bool(request.numeric & request.numbers)  # only a fitted model has its response in both
        unfilled = list(request.columns) if request.numbers and not is_fitted else []
        readers = settle(parts, request)
        ids = {name: stored_type(name, parts) for name in request.verbatim}
        numbers = frozenset(reader.name for reader in readers if reader.kind == "number").difference(ids)
        n_rows, done, total = 0, 0, sum(part.size for part in parts)
        # Small objects take mostly waiting, so several are begun at once.
        n_threads = N_REQUESTS if self._is_remote and all(part.is_small for part in parts) else 0
        begun = map_ahead(begin, (part.batches(wanted, numbers) for part in parts), n_threads)
        for part, stored in zip(parts, begun, strict=True):
            for rows in stored:
                cells = {reader.name: reader.read(rows) for reader in readers}
                columns: dict[Name, Series] = {name: part.restored(cells[name]) for name in cells}
                for j, name in enumerate(request.verbatim):
                    columns[Role(KEPT.part, j)] = as_kept(rows, name, ids[name])
                unfilled = [name for name in unfilled if coding.is_blank(cells[name])]
                progress = (done + rows.progress * part.size) / total
                yield Batch(columns, len(rows.lines), n_rows, part.locator(rows.lines), progress)
                n_rows += len(rows.lines)
            done += part.size
        if not n_rows and is_fitted and not request.verbatim:
            yield Batch(dict.fromkeys(request.columns, np.empty(0)), 0, progress=1.0)
        elif not n_rows:
            raise ValueError(f"{parts[0].title} has column names but no rows of data")
        found = frozenset((reader.name, spelling) for reader in readers for spelling in reader.finish())
        labels = frozenset(pair for pair in self.schema.labels if pair[0] in request.columns)
        codes = frozenset((reader.name, code) for reader in readers for code in reader.hidden_codes)
        self._reading = self._reading.union(Reading(spellings=found, labels=labels, codes=codes))
        if unfilled:
            raise ValueError(f"column {unfilled[0]!r} of {parts[0].title} has no values: leave it out")


def _matched(parts: Sequence[Part]) -> Schema:
    """Parts may differ in the case of a name: give them all its first spelling."""
    names: dict[str, None] = {}
    for part in parts:
        known = {name.casefold(): name for name in names if name not in part.names}
        part.names = [name if name in names else known.get(name.casefold(), name) for name in part.names]
        names |= dict.fromkeys(filter(None, part.names))
    index = frozenset(part.names[at] for part in parts for at in part.index) - {""}
    weights = {part.weights and part.weights.casefold(): part.title for part in parts}
    if len(weights) > 1:
        titles = listing(weights.values())
        raise ValueError(f"{titles} differ in their WEIGHT BY: save them all with the same, or with none")
    weight = next((name for name in names if name.casefold() in weights), None)
    labels = frozenset((part.names[at], label) for part in parts for at, label in part.labels.items())
    return Schema(tuple(names), index=index, weights=weight, loose=True, labels=labels)


def _reader_of(path: Location, title: str) -> type[Part]:
    """Choose by the first bytes, since a suffix may be absent or wrong."""
    try:
        with path.open("rb") as file:
            magic = file.read(16)
    except OSError as error:
        raise ValueError(f"cannot read {title}: {error.strerror}") from None
    if not magic:
        raise ValueError(f"{title} is empty")
    if (suffix := path.suffix.lower()) == ".zip":
        raise ValueError(f"{title} is an archive: unpack it first")
    if magic.startswith(b"SQLite format 3") or magic[8:12] == b"DUCK":
        raise ValueError(f"{title} is a database: choose its rows with query(), or with --query or --table")
    if suffix == ".sas7bcat":
        raise ValueError(f"{title} holds only value labels: name the data set beside it")
    known = [reader for starts, reader in _READERS.items() if magic.startswith(starts)]
    if not known and suffix in {
        ".parquet",
        ".arrow",
        ".feather",
        ".xlsx",
        ".ods",
        ".sav",
        ".dta",
        ".sas7bdat",
        ".xpt",
    }:
        raise ValueError(f"{title} is damaged, or not the {suffix} file that its name says: save it again")
    module, name = known[0] if known else ("delimited", "Delimited")
    reader: type[Part] = getattr(import_module(f"streamols._data.files.{module}"), name)
    if not (isinstance(path, Path) or reader.READS_OBJECTS):
        raise ValueError(f"{title} is in a format that is read only from a local file: download it first")
    return reader
