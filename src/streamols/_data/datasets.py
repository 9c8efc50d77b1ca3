"""pyarrow's data sets and scanners, which are scanned again for each pass."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import Any

from streamols._data.adapters import arrow
from streamols._data.columns import is_a
from streamols._data.memory import in_memory
from streamols._data.request import Request
from streamols._data.source import Schema, Source
from streamols._data.streams import Stream


class ArrowDataset(Stream):
    """A scanner has chosen its columns already. Of a data set, only those in use are read."""

    def __init__(self, data: Any) -> None:
        self._data, self._is_scanner = data, is_a(data, "pyarrow.dataset", "Scanner")
        stored = data.projected_schema if self._is_scanner else data.schema
        self.schema = Schema(tuple(stored.names), index=arrow.index_columns(stored))

    def _chunks(self, request: Request) -> Iterator[Source]:
        with (self._data if self._is_scanner else self._scanner(request)).to_reader() as reader:
            yield from map(in_memory, reader)

    def _scanner(self, request: Request) -> Any:
        used = [*request.columns, *request.verbatim] or self.schema.names[:1]
        self.schema.require_unique(used)
        library, options = sys.modules["pyarrow.dataset"], None
        if is_a(getattr(self._data, "format", None), "pyarrow.dataset", "ParquetFileFormat"):
            own = self._data.format.default_fragment_scan_options
            if not _is_encrypted(own):  # a copy would lose the keys
                options = copy(own)
                options.pre_buffer, options.page_checksum_verification = False, True
        return self._data.scanner(
            columns={
                name: library.field(name) for name in used
            },  # a name alone may mean a path into a struct
            fragment_scan_options=options,
            batch_readahead=2,
            fragment_readahead=1,
            use_threads=False,  # with threads, it reads ahead of a slow pass without bound
        )


def _is_encrypted(options: Any) -> bool:
    with suppress(NotImplementedError):  # pyarrow was built without encryption
        return any(
            getattr(options, name, None) for name in ("parquet_decryption_config", "decryption_properties")
        )
    return False
