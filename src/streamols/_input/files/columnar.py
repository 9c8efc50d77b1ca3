"""Parquet and Arrow files, read a slice of rows at a time."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from streamols._extras import require
from streamols._input.files.options import ReadOptions
from streamols._input.files.part import FileBatch, Part, Request, map_ahead, rows_per_batch, tidy

MAGIC = _PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1\0", b"\xff\xff\xff\xff"
_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException


class Columnar(Part):
    def __init__(self, path: Path, title: str, options: ReadOptions, magic: bytes, root: Path) -> None:
        super().__init__(path, title, options)
        self._magic = magic
        # Folders named key=value hold a column that partitioned data sets leave out of their files.
        folders = Path(os.path.abspath(path.parent)).relative_to(root).parts
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
        self._keys = {unquote(key): unquote(value) for key, value in pairs}
        with self.reading(*_FAULTS):
            self._schema = self._scan().collect_schema()
        self._stored = [*self._schema, *(key for key in self._keys if key not in self._schema)]
        self.names = ["" if name.startswith("__index_level_") else tidy(name) for name in self._stored]
        self._categories: dict[str, pl.DataType] = {}

    def declared_type(self, name: str, request: Request) -> pl.DataType | None:
        stored = self._stored[self.names.index(name)]
        if self._schema.get(stored) != pl.Categorical or self._magic.startswith(_ARROW_STREAM):
            return self._schema.get(stored)
        if stored not in self._categories:
            self._categories[stored] = self._ordered_categories(stored)
        return self._categories[stored]

    def batches(self, request: Request) -> Iterator[FileBatch]:
        # Columns go by position, as polars takes some names for patterns.
        columns = [
            self._column(self.names.index(name)).alias(str(at)) for at, name in enumerate(request.columns)
        ]
        step = rows_per_batch(len(columns))
        with self.reading(*_FAULTS):
            scan = self._scan()
            n_rows = scan.select(pl.len()).collect().item()
            scan = scan.with_columns(columns).select(column.meta.output_name() for column in columns)

            def read(start: int) -> FileBatch:
                frame = scan.slice(start, step).collect()
                frame.columns = list(request.columns)
                locate = self.locator("row", range(start + 1, n_rows + 1))
                return FileBatch(frame, locate, (start + frame.height) / n_rows)

            yield from map_ahead(read, range(0, n_rows, step))

    def _column(self, index: int) -> pl.Expr:
        if index < len(self._schema):
            return pl.nth(index)
        return pl.lit(self._keys[self._stored[index]].replace("__HIVE_DEFAULT_PARTITION__", ""))

    def _scan(self) -> pl.LazyFrame:
        path = self.path.absolute()
        if self._magic.startswith(_ARROW_STREAM):
            return pl.read_ipc_stream(path.read_bytes()).lazy()
        scan = pl.scan_ipc if self._magic.startswith(_ARROW_FILE) else pl.scan_parquet
        return scan(path, glob=False, hive_partitioning=False)

    def _ordered_categories(self, stored: str) -> pl.DataType:
        """The levels in the order that pandas or R declared, which polars does not keep."""
        file_format = "ipc" if self._magic.startswith(_ARROW_FILE) else "parquet"
        with self.reading(require("pyarrow", "files").ArrowException):
            data = require("pyarrow.dataset", "files").dataset(self.path.absolute(), format=file_format)
            metadata = data.schema.metadata or {}
            if not (data.schema.field(stored).type.ordered or b"pandas" in metadata or b"r" in metadata):
                return pl.Categorical()
            levels: dict[str, None] = {}
            for batch in data.to_batches(columns=[stored], batch_size=1 << 20):
                levels |= dict.fromkeys(batch[0].dictionary.drop_null().to_pylist())
        return pl.Enum(list(levels))
