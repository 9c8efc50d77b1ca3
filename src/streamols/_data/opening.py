"""The data of one call, in whatever form the user gave it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from streamols._cached import cached
from streamols._data.batch import WEIGHT, Name, Role, Y
from streamols._data.columns import is_a
from streamols._data.datasets import ArrowDataset
from streamols._data.errors import listing
from streamols._data.memory import Joined, in_memory, is_dask, is_series, is_table
from streamols._data.reading import Reading
from streamols._data.source import Schema, Source
from streamols._data.streams import ArrowStream, Chunks, LazyFrame, holds_chunks

StatedOptions = Mapping[str, Any] | None
"""`read_options`, as a user gives them."""


class Heading(NamedTuple):
    """All that a call's data says before a row is read. What follows from it alone can be remembered."""

    schema: Schema
    roles: tuple[tuple[Role, Name], ...]
    """The source's column for each role that was given."""
    declines_weights: bool

    def rest(self) -> tuple[str, ...]:
        """The columns that neither were given a part nor declare one."""
        schema = self.schema
        taken = {*(place for _, place in self.roles), *schema.index, schema.weights}
        return tuple([name for name in schema.names if name not in taken])


class Data:
    """Nothing is opened until `source` is read, which plain arrays never need.

    Args:
        y, weights: Like each of `others`, a column's name, or values that run beside the data. Weights of
            False switch off those that a file declares.
        reading: How the files of a fit were read. `read_options` change that.
    """

    def __init__(
        self,
        data: Any,
        y: Any = None,
        weights: Any = None,
        others: Mapping[Role, Any] | None = None,
        read_options: StatedOptions = None,
        reading: Reading | None = None,
        progress: bool | None = None,
    ) -> None:
        self.data, self.y, self.weights, self.others = data, y, weights, others
        self.read_options, self.reading, self.progress = read_options, reading, progress

    def with_roles(self, others: Mapping[Role, Any]) -> Data:
        """The same data, with more columns that play a part."""
        return Data(self._opened, self.y, self.weights, others, progress=self.progress)

    def with_weights(self, column: str | bool | None) -> Data:
        """The same data, weighted by a column or else not at all."""
        return Data(self._opened, self.y, column or False, progress=self.progress)

    def lists_columns(self, argument: str, keys: Any) -> bool:
        """Whether keys are given as several columns. A list may also hold a key for each row."""
        if keys is None or isinstance(keys, bool) or (isinstance(keys, list | tuple) and not keys):
            raise ValueError(f"{argument} must name at least one column, or give a key for each row")
        if not isinstance(keys, list | tuple):
            return False
        if any(hasattr(item, "__len__") and not isinstance(item, str | bytes | tuple) for item in keys[:8]):
            return True
        source = self.bare
        if len(keys) > len(source.schema.names) or not all(isinstance(item, str) for item in keys):
            return False
        found = [source.schema.find(name) is not None for name in keys]
        return all(found) or (any(found) if source.n_rows is None else len(keys) != source.n_rows)

    @property
    def _opened(self) -> Any:
        """So that it is opened only once. A Dask collection must stay one, to be paired with others."""
        return self.data if is_dask(self.data) else self.bare

    @cached
    def bare(self) -> Source:
        """Without the values beside it."""
        if isinstance(self.data, str) and "~" in self.data and is_table(self.y):
            raise ValueError(f"the data comes first, as in regress(data, formula={self.data!r})")
        source = open_source(self.data, self.read_options, self.reading)
        schema, y = source.schema, self.y
        if Y in schema.beside and not (y is None and self.weights is None):
            raise ValueError(
                "chunks that are tuples bring their own y and weights: leave those arguments out"
            )
        if isinstance(y, str) and "~" in y and schema.find(y) is None:
            raise ValueError(f"y must name a column: pass {y!r} as formula=")
        if isinstance(y, list | tuple) and y and all(isinstance(n, str) and schema.find(n) for n in y):
            raise ValueError(f"y must be one column's name, not a list of them: {listing(y)}")
        return source

    @cached
    def source(self) -> Source:
        beside = {role: values for role, values in self._roles.items() if not self._is_name(values)}
        if not beside:
            return self.bare
        for role, values in beside.items():
            if is_a(values, "pyspark.sql", "Column", "DataFrame"):
                raise ValueError(f"with Spark, make {role} a column of the frame, and pass its name")
        self.bare.require_order(f"pairing {next(iter(beside))} with the data", "name a column instead")
        if is_dask(self.data):
            from streamols._data.partitions import Partitions

            return Partitions(self.data, beside)
        computed = {role: values.compute() if is_dask(values) else values for role, values in beside.items()}
        return Joined(self.bare, {role: in_memory(values, role.part) for role, values in computed.items()})

    @property
    def schema(self) -> Schema:
        return self.source.schema

    @cached
    def places(self) -> dict[Role, Name]:
        """The source's column for each role that was given."""
        named = {role: self.schema.resolve(v) for role, v in self._roles.items() if self._is_name(v)}
        return {**{role: role for role in self.schema.beside}, **named}

    @property
    def array_shapes(self) -> tuple[tuple[int, ...], ...] | None:
        """Those of a row of the data, of y and of any weights, if they are plain arrays and all there is."""
        arrays = (self.data, self.y) if self.weights is None else (self.data, self.y, self.weights)
        shapes = [
            a.shape[1:] for a in arrays if type(a) is np.ndarray and a.ndim < 3 and a.dtype.kind in "fiu"
        ]
        return tuple(shapes) if len(shapes) == len(arrays) and not self.others else None

    @property
    def replayable(self) -> bool:
        """An iterator is not opened to find out, which would cost it a chunk."""
        return not isinstance(self.data, Iterator) and self.source.replayable

    @property
    def heading(self) -> Heading:
        return Heading(self.schema, tuple(self.places.items()), self.weights is False)

    @cached
    def _roles(self) -> dict[Role, Any]:
        roles = {Y: self.y, WEIGHT: None if self.weights is False else self.weights, **(self.others or {})}
        return {role: value for role, value in roles.items() if value is not None}

    def _is_name(self, value: object) -> bool:
        if type(value) is np.ndarray:
            return False
        return isinstance(value, str) or (isinstance(value, Integral) and self.bare.schema.named)


def open_source(data: Any, read_options: StatedOptions = None, reading: Reading | None = None) -> Source:
    if isinstance(data[0] if isinstance(data, list | tuple) and data else data, str | os.PathLike):
        from streamols._data.files.paths import is_path
        from streamols._data.sql.addresses import is_database_url

        if isinstance(data, str) and is_database_url(data):
            raise ValueError("a database needs a query: pass query(url, sql)")
        if is_path(data):
            from streamols._data.files.source import Files

            return Files(data, read_options, reading)
    if read_options:
        raise ValueError("read_options apply only to files")
    if type(data) is np.ndarray or is_table(data) or is_series(data):
        return in_memory(data)
    if isinstance(data, Source):
        return data
    if is_dask(data):
        from streamols._data.partitions import Partitions

        return Partitions(data, {})
    if is_a(data, "pyspark.sql", "DataFrame"):
        from streamols._data.spark.source import SparkFrame

        return SparkFrame(data)
    if is_a(data, "polars", "LazyFrame"):
        return LazyFrame(data)
    if is_a(data, "pyarrow.dataset", "Dataset", "Scanner"):
        return ArrowDataset(data)
    if hasattr(data, "__arrow_c_stream__"):
        return ArrowStream(data)
    if is_a(data, "streamols._data.sql.source", "Query") or hasattr(data, "fetchmany"):
        from streamols._data.sql.source import open_rows

        return open_rows(data)
    if callable(getattr(data, "cursor", None)) or is_a(data, "sqlalchemy", "Engine", "Connection"):
        raise ValueError("a connection needs a query: pass query(connection, sql)")
    if is_a(data, "pyarrow.parquet", "ParquetDataset", "ParquetFile"):
        raise ValueError("pass the path of the Parquet data, or a data set from pyarrow.dataset")
    return Chunks(data) if holds_chunks(data) else in_memory(data)
