"""The one loop over chunks."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import TypeVar

from streamols._data.chunks import Chunk, Selection
from streamols._data.sources import Source

Part = TypeVar("Part")


def each_chunk(source: Source, selection: Selection) -> Iterator[Chunk]:
    """The chunks in order, at least one, with a progress bar where one is wanted."""
    if is_spread := source.stream.collection is not None:
        from streamols._passes import cluster

        chunks = cluster.walk(source, selection)
    else:
        chunks = source.chunks(selection)
    delay = _bar_delay(source)
    return chunks if delay is None else _with_bar(chunks, is_spread or bool(source.stream.files), delay)


def run(
    source: Source, selection: Selection, task: Callable[[Chunk], Part], merge: Callable[[Part, Part], Part]
) -> Part:
    """Run `task` on each chunk, and merge the parts in order. Both must be picklable, as must the parts."""
    if source.stream.collection is None:
        return reduce(merge, map(task, each_chunk(source, selection)))
    from streamols._passes import cluster

    if not source.progress:  # Dask's callbacks are global, so a bar is not shown unasked
        return cluster.run(source, selection, task, merge)
    from tqdm.dask import TqdmCallback

    with TqdmCallback(leave=False):
        return cluster.run(source, selection, task, merge)


def _bar_delay(source: Source) -> float | None:
    """The seconds before a progress bar shows, if it ever does."""
    if source.progress is not None:
        return 0.0 if source.progress else None
    return 1.0 if not source.stream.in_memory and sys.stderr is not None and sys.stderr.isatty() else None


def _with_bar(chunks: Iterable[Chunk], has_end: bool, delay: float) -> Iterator[Chunk]:
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}" if has_end else None
    with tqdm(
        total=1.0 if has_end else None,
        bar_format=layout,
        unit=" rows",
        unit_scale=True,
        delay=delay,
        leave=False,
    ) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(chunk.n_rows if chunk.progress is None else min(chunk.progress, 1.0) - bar.n)
