"""Parquet and Arrow files. pyarrow decodes them page by page, where polars would hold whole row groups."""

import os
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from streamols._data.files.options import ReadOptions
from streamols._data.files.part import FileBatch, Part, Request, map_ahead, rows_per_batch, tidy
from streamols._extras import require

MAGIC = _PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1", b"ARROW1\0", b"\xff\xff\xff\xff"


class Columnar(Part):
    def __init__(self, path: Path, title: str, options: ReadOptions, magic: bytes, root: Path) -> None:
        super().__init__(path, title, options)
        self._magic, self._arrow = magic, require("pyarrow", "files")
        self._faults = self._arrow.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException
        with self.reading(*self._faults), self._arrow.OSFile(str(path)) as file:
            reader = self._reader(file)
            self._schema = reader.schema_arrow if magic.startswith(_PARQUET) else reader.schema
            # Parquet stores a category of numbers as plain numbers, and only pandas's notes tell them apart.
            notes = (self._schema.pandas_metadata or {}).get("columns", ())
        self._categories = {n.get("field_name") for n in notes if n.get("pandas_type") == "categorical"}
        # Folders named key=value hold a column that partitioned data sets leave out of their files.
        folders = Path(os.path.abspath(path.parent)).relative_to(root).parts
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
        self._keys = {
            key: value.replace("__HIVE_DEFAULT_PARTITION__", "")
            for key, value in pairs
            if key not in self._schema.names
        }
        self._stored = [*self._schema.names, *self._keys]
        self.names = ["" if name.startswith("__index_level_") else tidy(name) for name in self._stored]
        self._types: dict[str, pl.DataType | None] = dict.fromkeys(self._keys)

    def declared_type(self, name: str, request: Request) -> pl.DataType | None:
        if (stored := self._stored[self.names.index(name)]) not in self._types:
            with self.reading(*self._faults):
                self._types[stored] = self._polars_type(self._schema.field(stored))
        return self._types[stored]

    def batches(self, request: Request) -> Iterator[FileBatch]:
        stored = {name: self._stored[self.names.index(name)] for name in request.columns}
        # Reading any one column counts the rows, should only keys be asked for.
        tables = self._tables(
            [name for name in stored.values() if name not in self._keys] or self._stored[:1]
        )
        start = 0
        with self.reading(*self._faults):
            for item in map_ahead(lambda _: next(tables, None), repeat(None), 0 if self.is_small else 1):
                if item is None:
                    return
                table, progress = item
                frame = pl.DataFrame(pl.from_arrow(table, rechunk=False))
                columns = [self._column(frame, stored[name]).alias(name) for name in request.columns]
                rows = range(start + 1, start + frame.height + 1)
                yield FileBatch(pl.DataFrame(columns), self.locator("row", rows), progress)
                start += frame.height

    def _column(self, frame: pl.DataFrame, stored: str) -> pl.Series:
        if stored in self._keys:
            return pl.repeat(self._keys[stored], frame.height, eager=True)
        cells = frame[stored]
        return _spelled(cells) if stored in self._categories and cells.dtype.is_numeric() else cells

    def _reader(self, file: Any, stored: Sequence[str] = ()) -> Any:
        if self._magic.startswith(_PARQUET):
            return require("pyarrow.parquet", "files").ParquetFile(
                file, pre_buffer=False, buffer_size=1 << 20
            )
        ipc = self._arrow.ipc
        options = ipc.IpcReadOptions(
            included_fields=sorted(map(self._stored.index, stored)) if stored else None
        )
        return (ipc.open_file if self._magic.startswith(_ARROW_FILE) else ipc.open_stream)(
            file, options=options
        )

    def _tables(self, stored: Sequence[str]) -> Iterator[tuple[Any, float]]:
        """Tables of a useful size, whatever the size of the file's own batches, each with the progress."""
        step = rows_per_batch(len(stored))
        with self._arrow.OSFile(str(self.path)) as file:
            reader = self._reader(file, stored)
            if self._magic.startswith(_PARQUET):
                done = 0
                for batch in reader.iter_batches(step, columns=stored):
                    done += len(batch)
                    yield self._arrow.Table.from_batches([batch]), done / max(reader.metadata.num_rows, 1)
                return
            is_file = self._magic.startswith(_ARROW_FILE)
            count = reader.num_record_batches if is_file else 0
            held, n_held = [], 0
            for index, batch in enumerate(map(reader.get_batch, range(count)) if is_file else reader, 1):
                held.append(batch)
                if (n_held := n_held + len(batch)) >= step // 4:
                    table = self._arrow.Table.from_batches(held).combine_chunks()
                    progress = index / count if count else file.tell() / file.size()
                    yield from ((table.slice(start, step), progress) for start in range(0, n_held, step))
                    held, n_held = [], 0
            if held:
                yield self._arrow.Table.from_batches(held).combine_chunks(), 1.0

    def _polars_type(self, field: Any) -> pl.DataType:
        dtype = pl.Schema(self._arrow.schema([field])).dtypes()[0]
        if dtype.is_numeric() and field.name in self._categories:
            cells = (pl.Series(table[0]).drop_nulls().unique() for table, _ in self._tables([field.name]))
            return pl.Enum(_spelled(pl.concat([pl.Series(dtype=dtype), *cells]).unique().sort()))
        writers = (self._schema.metadata or {}).keys()
        if dtype != pl.Categorical or not (field.type.ordered or writers & {b"pandas", b"r"}):
            return dtype
        # pandas and R declare an order of levels, which only the stored dictionaries show.
        levels: dict[str, None] = {}
        for table, _ in self._tables([field.name]):
            for chunk in table[0].chunks:
                levels |= dict.fromkeys(chunk.dictionary.drop_null().to_pylist())
        return pl.Enum(list(levels))


def _spelled(codes: pl.Series) -> pl.Series:
    return codes.cast(pl.String).str.strip_suffix(".0")
