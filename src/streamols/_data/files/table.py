"""Several files as one table."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from streamols._data.files.options import Reading, ReadOptions
from streamols._data.files.part import FileBatch, Part, Request
from streamols._data.files.paths import PathLike, expand, printable
from streamols._extras import require

_UNSTATED = ReadOptions()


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

    @property
    def reading(self) -> Reading | None:
        """None where no option was stated."""
        options = self._parts[0].options
        return None if options == _UNSTATED else Reading(frozenset(map(Path.resolve, self.paths)), options)

    def batches(
        self,
        columns: Iterable[str],
        labels: Iterable[str] = (),
        numbers: Iterable[str] = (),
        levels: Mapping[str, Sequence[str]] = {},
    ) -> Iterator[FileBatch]:
        """One pass over `columns`, in batches of at least one row.

        Those in `labels` may mix numbers and text. Those in `numbers`, such as the response, are never
        taken for a factor: text in them is an error, and SPSS value labels give way to their codes.
        A label that is among its column's `levels` stays as it is spelled.
        """
        import polars as pl

        from streamols._data.files.columns import settle

        request = Request(list(dict.fromkeys(columns)), frozenset(labels), frozenset(numbers), levels)
        self._check(request.columns)
        # New rows to predict have no response, and may well have a gap in every row.
        unfilled = list(request.columns) if request.numbers else []
        settled = settle(self._parts, request)
        request = replace(request, numbers=frozenset(c.name for c in settled if c.kind == "number"))
        sizes = [path.stat().st_size for path in self.paths]
        done, total, is_empty = 0, sum(sizes), True
        for part, size in zip(self._parts, sizes, strict=True):
            for batch in part.batches(request):
                if batch.frame.height:
                    frame = pl.DataFrame([column.read(batch, part, request) for column in settled])
                    unfilled = [name for name in unfilled if frame[name].null_count() == frame.height]
                    yield FileBatch(frame, batch.locate, (done + batch.progress * size) / total)
                    is_empty = False
            done += size
        if is_empty:
            raise ValueError(f"{self._parts[0].title} has column names but no rows of data")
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
    options: ReadOptions | Reading | Mapping[str, Any] | None = None,
    *,
    display_name: str | Mapping[Path, str] | None = None,
) -> FileTable:
    """Read the headers of a file, glob, folder or list of them.

    Messages call it `display_name`, if given. A mapping renames only some of the files.
    """
    files = expand(paths)
    if isinstance(options, Reading):
        options = options.options_for(files)
    if not isinstance(options, ReadOptions):
        known = [option.name for option in fields(ReadOptions)]
        if unknown := [name for name in options or {} if name not in known]:
            raise ValueError(f"there is no read option {unknown[0]!r}: choose from {', '.join(known)}")
        options = ReadOptions(**(options or {}))
    require("polars", "files")
    root = Path(os.path.commonpath([os.path.abspath(file.parent) for file in files]))
    titles = dict.fromkeys(files, display_name) if isinstance(display_name, str) else display_name or {}
    return FileTable([_open_part(file, printable(titles.get(file, file)), options, root) for file in files])


def _open_part(path: Path, title: str, options: ReadOptions, root: Path) -> Part:
    """Choose the reader by the first bytes, since a suffix may be absent or wrong."""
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
    if magic.startswith(columnar.MAGIC):
        return columnar.Columnar(path, title, options, magic, root)
    if magic.startswith(spreadsheet.MAGIC):
        return spreadsheet.Spreadsheet(path, title, options)
    if magic.startswith(spss.MAGIC):
        return spss.Spss(path, title, options)
    if path.suffix.lower() in {".parquet", ".arrow", ".feather", ".xlsx", ".ods", ".sav"}:
        raise ValueError(
            f"{title} is damaged, or not the {path.suffix} file that its name says: save it again"
        )
    return delimited.Delimited(path, title, options, magic)
