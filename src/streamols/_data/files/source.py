"""Files as a source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from streamols._data.batch import KEPT, Batch, Name, Role, Series
from streamols._data.files.options import Reading
from streamols._data.files.paths import PathLike
from streamols._data.files.table import open_files
from streamols._data.request import Request
from streamols._data.source import Schema, Source


class Files(Source):
    """Messages call a file by its name in `titles`, if it has one there."""

    has_end = True

    def __init__(
        self,
        paths: PathLike | Sequence[PathLike],
        options: Mapping[str, Any] | None = None,
        earlier: Reading | None = None,
        titles: Mapping[Path, str] | None = None,
    ) -> None:
        self._table = table = open_files(paths, options, earlier=earlier, display_name=titles)
        self.schema = Schema(table.names, index=table.index_columns, weights=table.weights, loose=True)
        self.paths = table.paths

    @property
    def reading(self) -> Reading:
        return self._table.reading

    def is_typed(self, name: str) -> bool:
        return self._table.is_typed(name)

    def batches(self, request: Request) -> Iterator[Batch]:
        whole, row = self._whole_numbers(request.verbatim), 0
        for read in self._table.batches(request):
            columns: dict[Name, Series] = {series.name: series for series in read.frame}
            for j, name in enumerate(request.verbatim):
                columns[Role(KEPT.part, j)] = (
                    read.verbatim[name].cast(int) if name in whole else read.verbatim[name]
                )
            yield Batch(columns, read.frame.height, row, read.locate, read.progress)
            row += read.frame.height

    def _whole_numbers(self, names: Sequence[str]) -> Sequence[str]:
        """The text columns that lose nothing as integers, as 007 would. Only all their rows can tell."""
        if names := [name for name in names if not self.is_typed(name)]:
            for read in self._table.batches(Request((), verbatim=names)):
                if not (names := [name for name in names if _is_whole(read.verbatim[name])]):
                    break
        return names


def _is_whole(texts: Series) -> bool:
    return bool(texts.cast(int, strict=False).cast(str).equals(texts))
