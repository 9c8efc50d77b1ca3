"""What a pass is, and the one loop over batches."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, TypeVar, cast

from streamols._core import BadCell, Rows, plain_rows
from streamols._data.batch import Batch, Name, Role
from streamols._data.columns import is_sparse
from streamols._data.opening import Data
from streamols._data.source import Part, Source
from streamols._model.design import Design
from streamols._model.encoding import Encoded, encode
from streamols._model.selection import Selection, select
from streamols._model.sparse import cut_sparse, has_sparse, plain_sparse_rows

Total = TypeVar("Total")


class Pass(ABC, Generic[Part, Total]):
    """Each batch gives a part. Neighbouring parts merge, perhaps elsewhere, into one that is finished."""

    design: Design
    """Lays out the columns that it reads."""
    unseen: str | None = None
    """What becomes of a level that the design lacks. With None, the design grows."""
    is_bound = True
    """Whether an earlier fit has settled the kinds of the design's columns."""
    takes_arrays = True
    """Whether `on_batch` needs only `Rows`, so that plain arrays need not be opened."""
    is_local = False
    """Whether it must see the batches in order, in the calling process."""
    needs_order = ""
    """What depends on the order of the rows, if anything does."""
    in_place = False
    """Whether it needs no room for plain numbers, however many."""
    takes_sparse = False
    """Whether `on_batch` takes `SparseRows`. If not, sparse data is unpacked a block at a time."""
    keys: Sequence[Role] = ()
    """The roles whose values are labels, such as the cluster."""

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        return select(self.design, data, self.design.spec if self.is_bound else None, None, self.keys, more)

    @abstractmethod
    def on_batch(self, encoded: Encoded) -> Part: ...

    def prepared(self, encoded: Encoded) -> Encoded:
        return encoded

    def add(self, so_far: Any, encoded: Encoded) -> Any:
        """Go on from the batches before, or from None. A pass may keep what it likes there, and change it."""
        part = self.on_batch(encoded)
        return part if so_far is None else self.merge(so_far, part)

    def close(self, so_far: Any) -> Part:
        return cast(Part, so_far)

    @abstractmethod
    def merge(self, earlier: Part, later: Part) -> Part: ...

    @abstractmethod
    def finish(self, whole: Part) -> Total: ...


def run(task: Pass[Part, Total], data: Data) -> Total:
    if task.takes_arrays and not data.read_options and (plain := _plain(task, data)):
        try:
            return task.finish(task.on_batch(plain))
        except BadCell:  # the long way words the error
            pass
    source, selection = data.source, task.select(data)
    if task.needs_order or selection.request.numbered:
        source.require_order(task.needs_order or "a row's number, as in exclude_rows,")
    work = partial(_work_on, task, selection)
    whole = None if task.is_local else source.fold(selection.request, work, task.merge, bool(data.progress))
    if whole is None:
        batches = source.batches(selection.request)
        try:
            whole = _work_on_all(task, selection, _shown(batches, source, data.progress))
        finally:  # a traceback would keep a query open
            getattr(batches, "close", bool)()
    return task.finish(whole)


def _plain(task: Pass[Part, Total], data: Data) -> Encoded | None:
    design, X = task.design, data.data
    if rows := short_cut(design, X, data.y, data.weights):
        return Encoded(design, rows, dense=X.T if X.ndim == 2 else (X,))
    if task.takes_sparse and is_sparse(X) and (sparse := plain_sparse_rows(design, data)):
        return Encoded(design, cast(Rows, sparse))
    return None


def short_cut(design: Design, X: object, y: object, weights: object) -> Rows | None:
    """Plain arrays that are just the design's columns. Opening them would cost more than a small fit."""
    spec = design.spec
    if design.is_plain and not (weights is None and spec.weights is not None and spec.responses):
        return plain_rows(X, y, None if weights is False else weights, len(spec.terms), len(spec.responses))
    return None


def _work_on(task: Pass[Part, Total], selection: Selection, batch: Batch) -> Part:
    return _work_on_all(task, selection, [batch])


def _work_on_all(task: Pass[Part, Total], selection: Selection, batches: Iterable[Batch]) -> Part:
    so_far = None
    for batch in batches:
        so_far = _add(task, so_far, selection.of(batch))
        del batch  # before the next is read
    return task.close(so_far)


def _add(task: Pass[Part, Total], so_far: Any, batch: Batch) -> Any:
    if has_sparse(batch):
        pieces = cut_sparse(batch, task.design, task.takes_sparse)
    else:
        pieces = batch.cut(task.in_place and task.design.is_plain)
    for rows in pieces:
        encoded = task.prepared(encode(rows, task.design, task.unseen))
        try:
            so_far = task.add(so_far, encoded)
        except BadCell as error:
            raise encoded.named(error) from None
        del encoded
    return so_far


def _shown(batches: Iterator[Batch], source: Source, progress: bool | None) -> Iterable[Batch]:
    """By default a bar shows only on a terminal, and after a second."""
    if progress is None and source.n_rows is None and sys.stderr is not None and sys.stderr.isatty():
        return _with_bar(batches, source.has_end, delay=1.0)
    return _with_bar(batches, source.has_end, delay=0.0) if progress else batches


def _with_bar(batches: Iterator[Batch], has_end: bool, delay: float) -> Iterator[Batch]:
    from tqdm import tqdm

    total, layout = (1.0, "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}") if has_end else (None, None)
    with tqdm(total=total, bar_format=layout, unit=" rows", unit_scale=True, delay=delay, leave=False) as bar:
        for batch in batches:
            yield batch
            bar.update(batch.n_rows if batch.progress is None else min(batch.progress, 1.0) - bar.n)
