"""Parquet and Arrow files. pyarrow decodes them page by page, where polars would hold whole row groups."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import repeat
from pathlib import Path
from typing import Any

import polars as pl

from streamols._data.adapters import arrow as adapter
from streamols._data.batch import Series
from streamols._data.errors import UnusableType
from streamols._data.files.part import Part, StoredRows, map_ahead, rows_per_batch, tidy
from streamols._data.files.stores import Ranges
from streamols._data.labels import in_order, spell
from streamols._data.request import Request
from streamols._data.zones import is_zoned
from streamols._extras import require

arrow = require("pyarrow", "files")
_TEXT = ("string", "large_string", "string_view")
_FAULTS = arrow.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException


class Columnar(Part):
    IS_TYPED = READS_OBJECTS = True

    @abstractmethod
    def _read_schema(self, file: Any) -> Any: ...

    @abstractmethod
    def _read(self, file: Any, places: Sequence[int], step: int) -> Iterator[tuple[Any, float]]:
        """Tables of about `step` rows, with the columns in the order given, each with the progress."""

    @abstractmethod
    def _scan(self) -> pl.LazyFrame: ...

    def _open(self) -> None:
        self._intervals: set[str] = set()
        self._types: dict[int, pl.DataType] = {}
        self._lazy: pl.LazyFrame | None = None
        with self.reading(*_FAULTS), self._file() as file:
            try:
                self._schema = self._read_schema(file)
            except arrow.ArrowNotImplementedError:  # only polars can open a file with its 128-bit integers
                self._lazy = self._scan().cast({pl.Int128: pl.Decimal(38, 0), pl.UInt128: pl.Decimal(38, 0)})
                self._schema = self._lazy.clear().collect().to_arrow().schema
            # Parquet stores a category of numbers as plain numbers, and only pandas's notes tell them apart.
            notes = (self._schema.pandas_metadata or {}).get("columns", ())
        self._categories = {n.get("field_name") for n in notes if n.get("pandas_type") == "categorical"}
        stored, index = self._schema.names, adapter.index_columns(self._schema)
        self.names = ["" if adapter.UNNAMED_INDEX.fullmatch(name) else tidy(name) for name in stored]
        self.index = {at for at, name in enumerate(stored) if name in index}
        self.zoned_places = {at for at, field in enumerate(self._schema) if is_zoned(field.type)}
        self._frequencies = {
            at: f for at, field in enumerate(self._schema) if (f := adapter.period_frequency(field))
        }

    def _file(self) -> Any:
        if isinstance(self.path, Path):
            return arrow.OSFile(str(self.path))
        return arrow.PythonFile(Ranges(self.path, reads_ahead=False), "r")

    def _for_polars(self) -> Path:
        if not isinstance(self.path, Path):
            raise ValueError(
                f"{self.title} has integers of 128 bits, read only from local files: download it"
            )
        return self.path

    def frequency(self, name: str) -> str | None:
        return self._frequencies.get(self.names.index(name)) if self._frequencies else None

    def zoned(self, cells: pl.Series) -> Series:
        if cells.dtype == pl.Datetime:
            stored = self._schema.field(self.names.index(cells.name)).type
            if zone := getattr(stored, "tz", None):
                moments = cells.to_arrow()
                return moments.view(arrow.timestamp(moments.type.unit, zone))
        return super().zoned(cells)

    def _type(self, place: int, request: Request) -> pl.DataType:
        if place not in self._types:
            with self.reading(*_FAULTS):
                self._types[place] = self._find_type(place)
        return self._types[place]

    def _batches(self, places: Mapping[int, str], numbers: Set[str]) -> Iterator[StoredRows]:
        tables, start = self._tables(list(places)), 0
        with self.reading(*_FAULTS):
            for item in map_ahead(lambda _: next(tables, None), repeat(None), 0 if self.is_small else 1):
                if item is None:
                    return
                table, progress = item
                arrays = {name: self._array(table, j) for j, name in enumerate(places.values())}
                coded = {n: arrays[n] for at, n in places.items() if self._came_coded(at, arrays[n])}
                columns = {name: _series(a.indices if name in coded else a) for name, a in arrays.items()}
                rows = range(start + 1, start + len(table) + 1)
                yield StoredRows(self, pl.DataFrame(columns), rows, progress, coded=coded)
                start += len(table)

    def _came_coded(self, place: int, array: Any) -> bool:
        return arrow.types.is_dictionary(array.type) and str(self._schema.field(place).type) in _TEXT

    def _tables(self, places: Sequence[int]) -> Iterator[tuple[Any, float]]:
        step = rows_per_batch(len(places))
        if self._lazy is not None:
            n_rows, done = self._lazy.select(pl.len()).collect().item(), 0
            for frame in self._lazy.select(pl.nth(places)).collect_batches(chunk_size=step):
                yield frame.to_arrow(), (done := done + len(frame)) / max(n_rows, 1)
            return
        with self._file() as file:
            yield from self._read(file, places, step)

    def _array(self, table: Any, position: int) -> Any:
        name = table.field(position).name
        if arrow.types.is_string_view(table.field(position).type):  # as polars has its text
            return table.column(position)
        try:
            array = adapter.simplified(adapter.column(table, position))
            if name in self._intervals:
                return adapter.durations(array, [("months", "<i4"), ("days", "<i4"), ("ticks", "<u4")], "ms")
        except UnusableType as error:
            raise UnusableType(f"cannot use column {name!r} of {self.title}: {error}") from None
        if arrow.types.is_decimal256(array.type):  # which polars lacks
            text = array.cast(arrow.string())
            return text.cast(arrow.float64()) if array.type.scale else array.cast(arrow.decimal128(38))
        is_coded = name in self._categories and arrow.types.is_primitive(array.type)
        return adapter.simplified(array.dictionary_encode()) if is_coded else array

    def _find_type(self, place: int) -> pl.DataType:
        field = self._schema.field(place)
        schema, writers = arrow.schema([field]), (self._schema.metadata or {}).keys()
        is_plain = str(field.type) in adapter.NUMBERS and field.name not in self._categories
        is_enum = any(key.startswith(b"_PL_ENUM") for key in field.metadata or ())
        if is_enum or (is_plain and not field.metadata):
            return pl.Schema(schema).dtypes()[0]
        array = self._array(arrow.Table.from_batches([], schema), 0)
        if not arrow.types.is_dictionary(array.type) or not (
            array.type.ordered or writers & {b"pandas", b"r"}
        ):
            return _series(array).dtype
        # pandas and R declare an order of levels, which only the stored dictionaries show.
        levels: dict[str, None] = {}
        for table, _ in self._tables([place]):
            levels |= dict.fromkeys(map(spell, self._array(table, 0).dictionary.to_pylist()))
        return pl.Enum(list(levels) if arrow.types.is_dictionary(field.type) else in_order(levels))


class Parquet(Columnar):
    def _reader(self, file: Any, coded: Sequence[str] = (), metadata: Any = None, n_columns: int = 1) -> Any:
        # Each read from a store is a request, so those are longer, as far as memory allows.
        longest = 1 << 16 if isinstance(self.path, Path) else 1 << 23
        return require("pyarrow.parquet", "files").ParquetFile(
            file,
            read_dictionary=coded,  # with codes of 32 bits: those that the file states may be too narrow
            pre_buffer=False,
            metadata=metadata,
            buffer_size=max(min(longest, (1 << 26) // n_columns), 1 << 16),
            coerce_int96_timestamp_unit="us",  # nanoseconds wrap around after the year 2262
            page_checksum_verification=True,
        )

    def _read_schema(self, file: Any) -> Any:
        reader = self._reader(file)
        self._intervals = {column.path for column in reader.schema if column.converted_type == "INTERVAL"}
        return reader.schema_arrow

    def _read(self, file: Any, places: Sequence[int], step: int) -> Iterator[tuple[Any, float]]:
        fields, done = list(map(self._schema.field, places)), 0
        names = [field.name for field in fields]
        coded = [field.name for field in fields if arrow.types.is_dictionary(field.type)]
        texts = {field.name for field in fields if str(field.type) in _TEXT}
        metadata = self._reader(file).metadata if texts else None
        coded += _stored_as_codes(metadata, texts) if metadata else []
        reader = self._reader(file, coded, metadata, len(names))
        for batch in reader.iter_batches(step, columns=names):
            yield batch.select(names), (done := done + len(batch)) / max(reader.metadata.num_rows, 1)

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._for_polars(), glob=False, hive_partitioning=False)


class ArrowFile(Columnar):
    """In the file format or the stream format."""

    def _reader(self, file: Any, places: Sequence[int] | None = None) -> Any:
        self._is_stream = file.read(4) == b"\xff\xff\xff\xff"
        file.seek(0)
        options = arrow.ipc.IpcReadOptions(included_fields=places and sorted(places))
        return (arrow.ipc.open_stream if self._is_stream else arrow.ipc.open_file)(file, options=options)

    def _read_schema(self, file: Any) -> Any:
        return self._reader(file).schema

    def _read(self, file: Any, places: Sequence[int], step: int) -> Iterator[tuple[Any, float]]:
        reader, order = self._reader(file, places), list(map(sorted(places).index, places))
        count = 0 if self._is_stream else reader.num_record_batches
        held, n_held = [], 0
        for index, batch in enumerate(reader if self._is_stream else map(reader.get_batch, range(count)), 1):
            held.append(batch.select(order))
            if (n_held := n_held + len(batch)) >= step // 4:
                table = arrow.Table.from_batches(held)
                progress = index / count if count else file.tell() / file.size()
                yield from ((table.slice(start, step), progress) for start in range(0, n_held, step))
                held, n_held = [], 0
        if held:
            yield arrow.Table.from_batches(held), 1.0

    def _scan(self) -> pl.LazyFrame:
        if self._is_stream:
            return pl.read_ipc_stream(self._for_polars().read_bytes()).lazy()
        return pl.scan_ipc(self._for_polars(), glob=False, hive_partitioning=False)


def _stored_as_codes(metadata: Any, names: Set[str]) -> list[str]:
    """Those that take under two bytes a row. Asked for other text, pyarrow would gather all its values."""
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    return [
        column.path
        for at, column in enumerate(metadata.schema)
        if column.path in names
        and all(group.column(at).has_dictionary_page for group in groups)
        and sum(group.column(at).total_uncompressed_size for group in groups) < 2 * metadata.num_rows
    ]


def _series(array: Any) -> pl.Series:
    """A dictionary is a factor whatever its values, which polars allows only for text."""
    if arrow.types.is_dictionary(array.type) and "string" not in str(array.type.value_type):
        spelled = arrow.array(map(spell, array.dictionary.to_pylist()), arrow.string())
        array = arrow.DictionaryArray.from_arrays(array.indices, spelled)
    return pl.Series(array)
