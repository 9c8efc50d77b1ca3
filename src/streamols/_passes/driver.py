"""The one loop over chunks."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import TypeVar

from streamols._input.sources import Chunk, Selection, Source

Part = TypeVar("Part")


def each_chunk(source: Source, selection: Selection) -> Iterator[Chunk]:
    """The chunks in order, at least one, with a progress bar where one is wanted."""
    chunks = source.chunks(selection)
    if source.progress is None:
        wanted = not source.stream.in_memory and sys.stderr is not None and sys.stderr.isatty()
        return _with_bar(chunks, bool(source.stream.files), delay=1.0) if wanted else chunks
    return _with_bar(chunks, bool(source.stream.files), delay=0.0) if source.progress else chunks


def run(
    source: Source, selection: Selection, task: Callable[[Chunk], Part], merge: Callable[[Part, Part], Part]
) -> Part:
    """Run `task` on each chunk, and merge the parts in order. Both must be picklable, as must the parts."""
    return reduce(merge, map(task, each_chunk(source, selection)))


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
