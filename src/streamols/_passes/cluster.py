"""A pass over Dask partitions. Each is summed where it lives, and only the parts travel."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, TypeVar, cast

from streamols._core import threads
from streamols._data.chunks import Chunk, Selection
from streamols._data.partitions import Misaligned, Partitions, Reader
from streamols._data.sources import Source

Part = TypeVar("Part")

_FAN_IN = 8  # fixed, so that the bits depend on the partitions alone


def run(
    source: Source, selection: Selection, task: Callable[[Chunk], Part], merge: Callable[[Part, Part], Part]
) -> Part:
    partitions = Partitions(source, selection)
    while isinstance(total := partitions.compute(_tree(partitions, task, merge)), Misaligned):
        partitions.align()
    return cast(Part, total)


def _tree(partitions: Partitions, task: Any, merge: Any) -> Hashable:
    """The key of the total. Only neighbours merge, which keeps the order of the rows."""
    keys = [
        partitions.add("sum", partial(_sum, task, merge, partitions.reader, number), *inputs)
        for number, inputs in enumerate(partitions.inputs)
    ]
    while len(keys) > 1:
        groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
        keys = [partitions.add("merge", partial(_merge, merge), group) for group in groups]
    return keys[0]


def walk(source: Source, selection: Selection) -> Iterator[Chunk]:
    """Bring the partitions here in order, as many at a time as there are cores."""
    partitions = Partitions(source, selection)
    number = 0
    while number < len(partitions):
        batch = [list(inputs) for inputs in partitions.inputs[number : number + threads.default_threads()]]
        fetched = partitions.compute(partitions.add("fetch", list, batch))
        while fetched:
            try:
                chunks = partitions.reader.chunks(number, *fetched.pop(0))
            except Misaligned:
                partitions.align()
                break
            number += 1
            yield from (chunk._replace(progress=number / len(partitions)) for chunk in chunks)


def _sum(task: Any, merge: Any, reader: Reader, number: int, *blocks: Any) -> Any:
    try:
        chunks = reader.chunks(number, *blocks)
    except Misaligned as misaligned:  # returned, since a worker logs what is raised as a failure
        return misaligned.with_traceback(None)
    with threads.alone():
        return reduce(merge, map(task, chunks))


def _merge(merge: Any, parts: Sequence[Any]) -> Any:
    return next((part for part in parts if isinstance(part, Misaligned)), None) or reduce(merge, parts)
