"""Dask frames and arrays. Each partition is worked on where it lives, and only the parts travel."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from streamols._core import threads
from streamols._data.batch import Batch, Role
from streamols._data.graph import Graph, Misaligned, Reader
from streamols._data.memory import InMemory, in_memory, is_dask, with_beside
from streamols._data.request import Request
from streamols._data.source import Part, Schema, Source
from streamols._extras import require

_FAN_IN = 8  # fixed, so that the bits depend on the partitions alone


class Partitions(Source):
    """The values beside it may be Dask's too."""

    has_end = True

    def __init__(self, collection: Any, beside: Mapping[Role, Any]) -> None:
        self._collection = collection
        self._beside = {role: v if is_dask(v) else in_memory(v, role.part) for role, v in beside.items()}
        schemas = {
            role: values.schema if isinstance(values, InMemory) else _schema_of(values, role.part)
            for role, values in self._beside.items()
        }
        self.schema = with_beside(_schema_of(collection, "x"), schemas)

    def batches(self, request: Request) -> Iterator[Batch]:
        """Bring the partitions here in order, as many at a time as there are cores."""
        graph = Graph(self._collection, self.schema, self._beside, request)
        number = 0
        while number < len(graph.inputs):
            wanted = [list(inputs) for inputs in graph.inputs[number : number + threads.default_threads()]]
            fetched = graph.compute(graph.add("fetch", list, wanted))
            while fetched:
                try:
                    batch = graph.reader.batch(number, *fetched.pop(0))
                except Misaligned:
                    graph.align()
                    break
                number += 1
                yield batch._replace(progress=number / len(graph.inputs))

    def fold(
        self, request: Request, work: Callable[[Batch], Part], merge: Callable[[Part, Part], Part], bar: bool
    ) -> Part:
        graph = Graph(self._collection, self.schema, self._beside, request)
        with require("tqdm.dask", "dask").TqdmCallback(leave=False) if bar else nullcontext():
            while isinstance(total := graph.compute(_tree(graph, work, merge)), Misaligned):
                graph.align()
        return cast(Part, total)


def _schema_of(collection: Any, stem: str) -> Schema:
    if is_dask(collection) == "frame":
        return in_memory(collection._meta, stem).schema
    if not collection.ndim:
        raise ValueError(f"{stem} must have one or two dimensions, but it is a single value")
    if np.isnan(collection.shape[1:]).any():
        raise ValueError(f"the number of columns of {stem} is unknown: call its compute_chunk_sizes() first")
    return in_memory(np.empty((0, *collection.shape[1:]), collection.dtype), stem).schema


def _tree(graph: Graph, work: Callable[[Batch], Part], merge: Callable[[Part, Part], Part]) -> Hashable:
    """The key of the total. Only neighbours merge, which keeps the order of the rows."""
    keys = [
        graph.add("sum", partial(_work_on, work, graph.reader, number), *inputs)
        for number, inputs in enumerate(graph.inputs)
    ]
    while len(keys) > 1:
        groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
        keys = [graph.add("merge", partial(_merge, merge), group) for group in groups]
    return keys[0]


def _work_on(work: Callable[[Batch], Part], reader: Reader, number: int, *blocks: Any) -> Part | Misaligned:
    try:
        batch = reader.batch(number, *blocks)
    except Misaligned as misaligned:  # returned, since a worker logs what is raised as a failure
        return misaligned.with_traceback(None)
    with threads.alone():
        return work(batch)


def _merge(merge: Callable[[Part, Part], Part], parts: Sequence[Part]) -> Part:
    return next((part for part in parts if isinstance(part, Misaligned)), None) or reduce(merge, parts)
