"""The batches of a pass, kept for later passes so that text is parsed once."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

import polars as pl

from streamols._data.batch import Batch, Series
from streamols._data.request import Request

MEMORY = 128 << 20
"""The bytes that are held. The rest goes to a file that has no name, and so cannot outlive the process."""


class Replay:
    """It serves nothing until the pass has ended, nor if the disk had no room."""

    def __init__(self, cleanup: ExitStack, keys: Sequence[str]) -> None:
        self._cleanup, self._keys = cleanup, keys
        self._request: Request | None = None
        self._is_begun = False
        self._held: list[Batch] = []
        self._file: IO[bytes] | None = None
        self._starts: list[int] = []
        self._types: dict[object, set[type[pl.DataType]]] = {}

    def batches(self, request: Request, read: Callable[[Request], Iterator[Batch]]) -> Iterator[Batch]:
        """Only the first pass is kept."""
        if self._serves(request):
            batches: Iterator[Batch] = chain(self._held, map(self._load, self._starts))
        elif self._is_begun or request.verbatim:
            return read(request)
        else:
            self._is_begun, more = (
                True,
                [key for key in dict.fromkeys(self._keys) if key not in request.columns],
            )
            wider = request._replace(columns=[*request.columns, *more], labels=request.labels.union(more))
            batches = self._recorded(read(wider), wider)
        return (b._replace(columns={name: b.columns[name] for name in request.columns}) for b in batches)

    def _recorded(self, batches: Iterator[Batch], request: Request) -> Iterator[Batch]:
        is_kept, size = True, 0
        for batch in batches:
            if is_kept := is_kept and batch.n_rows > 0:
                size += sum(map(_size, batch.columns.values())) + 8 * batch.n_rows
                is_kept = self._keep(batch, spills=size > MEMORY)
            yield batch
        if is_kept:
            self._request = request

    def _keep(self, batch: Batch, spills: bool) -> bool:
        for name, cells in batch.columns.items():
            dtype = cells.dtype.base_type() if isinstance(cells, pl.Series) else pl.Categorical
            self._types.setdefault(name, set()).add(dtype)
        if not spills:
            self._held.append(batch)
            return True
        try:
            if self._file is None:
                self._file = TemporaryFile(prefix="streamols-")  # noqa: SIM115 (`cleanup` closes it)
                self._cleanup.callback(self._discard)
            self._starts.append(self._file.tell())
            pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError:
            self._discard()
            return False
        return True

    def _discard(self) -> None:
        self._held, self._request = [], None
        with suppress(OSError):  # closing tries once more to write
            if self._file:
                self._file.close()

    def _serves(self, request: Request) -> bool:
        """Whether reading the files again would give the columns that were kept."""
        if (first := self._request) is None or request.verbatim or not request.zoneless <= first.zoneless:
            return False
        return all(
            name in self._types and self._reads_alike(name, first, request) for name in request.columns
        )

    def _reads_alike(self, name: str, first: Request, later: Request) -> bool:
        was_label, is_label = (name in r.labels or name in r.levels for r in (first, later))
        if was_label or self._types[name] <= {pl.String, pl.Categorical}:
            return is_label
        if is_label:  # of the other kinds, only truth values are spelled as they were read
            return self._types[name] == {pl.Boolean}
        return name in first.numbers or name not in later.numbers

    def _load(self, start: int) -> Batch:
        assert self._file is not None
        self._file.seek(start)
        batch: Batch = pickle.load(self._file)
        return batch


def _size(cells: Series) -> int:
    """polars leaves the views of text out of its estimate."""
    if not isinstance(cells, pl.Series):
        return int(cells.nbytes)
    return int(cells.estimated_size()) + 16 * len(cells) * (cells.dtype == pl.String)
