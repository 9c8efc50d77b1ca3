"""Running functions on Spark's workers, and bringing back their values or their errors.

A worker returns its error as a value. Spark would retry one that is raised, and bury it in a Java trace.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from streamols._data.source import Part
from streamols._data.spark.plan import has_java_side
from streamols._extras import require

Job = Callable[[int, Iterator[Any]], Iterator[Any]]
"""From a partition's number and its items to any values, of which an exception is one."""
Packed = tuple[int, bytes]
"""A partition's number, and one of its values as a pickle."""

FAN_IN = 16  # fixed, so that the bits depend on the partitions alone


def stream(frame: Any, job: Job) -> Iterator[tuple[int, Any]]:
    """Each value with its partition's number, in order. The driver holds one partition's at a time."""
    for number, packed in _mapped(frame, job).toLocalIterator():
        yield number, _raised(pickle.loads(packed))


def gather(frame: Any, job: Job) -> dict[int, Any]:
    """The one small value of each partition that gives any, in order."""
    return {number: _raised(pickle.loads(packed)) for number, packed in sorted(_mapped(frame, job).collect())}


def reduce_in_tree(frame: Any, job: Job, merge: Callable[[Part, Part], Part]) -> Part | None:
    """Only neighbours merge, which keeps the order of the rows. At most `FAN_IN` parts reach the driver."""
    parts = _mapped(frame, job)
    if has_java_side(frame):
        parts, fan_in = parts.rdd, FAN_IN
        while (n_parts := parts.getNumPartitions()) > fan_in:
            neighbours = parts.partitionBy(-(-n_parts // fan_in), lambda number: number // fan_in)
            parts = neighbours.mapPartitions(_portable(partial(_merge_packed, merge)))
    return next(map(_raised, _merge_packed(merge, 0, parts.collect())), None)


def in_turn(add: Callable[[Any, Any], Part], items: Iterable[Any]) -> Iterator[Part | Exception]:
    """The total of the items, from None, or else the first error; nothing if there is no item."""
    total: Any = None
    for item in items:  # to the end, or Spark takes the worker for dead
        try:
            total = total if isinstance(total, Exception) else add(total, item)
        except Exception as error:
            total = error
    if total is not None:
        yield total


def _merge_packed(merge: Callable[[Part, Part], Part], _: int, parts: Iterable[Packed]) -> Iterator[Any]:
    def add(earlier: Part | None, packed: Packed) -> Part:
        later: Part = _raised(pickle.loads(packed[1]))
        return later if earlier is None else merge(earlier, later)

    return in_turn(add, sorted(parts))


def _raised(value: Any) -> Any:
    if isinstance(value, Exception):
        raise value
    return value


def _mapped(frame: Any, job: Job) -> Any:
    """A frame of `Packed` rows. The job's items are Arrow's record batches."""
    portable = _portable(job)

    def on_partition(records: Iterator[Any]) -> Iterator[Any]:
        arrow = import_module("pyarrow")
        for number, packed in portable(records):
            yield arrow.record_batch([[number], [packed]], ["number", "packed"])

    return frame.mapInArrow(on_partition, "number long, packed binary")


def _portable(job: Job) -> Callable[[Iterable[Any]], Iterator[Packed]]:
    """A closure travels by value. This one names nothing of streamols, so it can tell that it is missing."""
    dumps = require("pyspark.cloudpickle", "spark").dumps
    packed, version = dumps(job), import_module("streamols").__version__

    def on_partition(items: Iterable[Any]) -> Iterator[Packed]:
        number = import_module("pyspark").TaskContext.get().partitionId()
        try:
            found = import_module("streamols").__version__
            problem = "" if found == version else f"has streamols {found}"
        except ImportError as error:
            problem = f"cannot import streamols ({error})"
        if problem:
            for _ in items:
                pass
            advice = f"install streamols {version} in the Python of every worker"
            yield number, dumps(ImportError(f"a Spark worker {problem}: {advice}"))
        else:
            for value in pickle.loads(packed)(number, items):
                yield number, dumps(value)

    return on_partition
