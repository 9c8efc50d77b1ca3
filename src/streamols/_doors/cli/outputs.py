"""The files that the command writes: checked before the work, and put in place together after it."""

from __future__ import annotations

import gzip
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from streamols._data.files import FileTable, open_files
from streamols._doors.cli.arguments import STANDARD
from streamols._doors.cli.terminal import UsageError
from streamols._doors.writing import atomic_write
from streamols._extras import require
from streamols._report.formatting import printable
from streamols._report.table import Table

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet")
PAGE_SUFFIXES = (".html", ".htm")


def check_targets(targets: Mapping[str, str], inputs: Sequence[FileTable]) -> dict[str, str]:
    """`targets` has a path for each option. Any other name for standard output becomes `STANDARD`."""
    output = _identity(sys.stdout)
    taken = {_identity(path): f"the input {path}" for table in inputs for path in table.paths}
    if _is_regular(sys.stdin):
        taken[_identity(sys.stdin)] = "the file on standard input"
    if output is not None and output in taken:
        raise UsageError(f"standard output leads to {taken[output]}: choose another file")
    checked = {}
    for option, path in targets.items():
        if not path or path.endswith(("/", os.sep)) or os.path.isdir(path):
            raise UsageError(f"--{option} needs the name of a file, not the folder {path!r}")
        path = os.path.expanduser(path)
        identity = STANDARD if path == STANDARD else _identity(path) or os.path.realpath(path)
        if identity == output:
            path = identity = STANDARD
        if identity in taken:
            raise UsageError(f"--{option} {path} would write over {taken[identity]}")
        suffixes = PAGE_SUFFIXES if option == "html" else TABLE_SUFFIXES
        if Path(path).suffix and not path.lower().endswith(suffixes):
            raise UsageError(f"--{option} {path}: the name must end in one of {', '.join(suffixes)}")
        if path != STANDARD and _looks_like_input(path, inputs):
            raise UsageError(
                f"--{option} {path} would write over data with the input's columns: remove it first"
            )
        taken[identity], checked[option] = f"the output of --{option}", path
    return checked


def _looks_like_input(path: str, inputs: Sequence[FileTable]) -> bool:
    """As in `cat a.csv | streamols --influence a.csv`, or `--influence part-*.csv`, which takes a part."""
    if os.path.isfile(path) and not path.lower().endswith(PAGE_SUFFIXES):
        with suppress(ValueError):
            names = set(open_files(path).names)
            return any(names.issuperset(table.names) for table in inputs)
    return False


def _status(file: Any) -> os.stat_result | None:
    with suppress(OSError, ValueError, AttributeError):
        return os.stat(file if isinstance(file, str | Path) else file.fileno())
    return None


def _identity(file: Any) -> object:
    """The same for every name of a file, and for every link to it."""
    return (status.st_dev, status.st_ino) if (status := _status(file)) else None


def _is_regular(file: Any) -> bool:
    return (status := _status(file)) is not None and stat.S_ISREG(status.st_mode)


def open_output(path: str, pending: ExitStack) -> IO[bytes]:
    """It takes the place of `path` when `pending` closes without an error."""
    with naming_faults(path):
        return pending.enter_context(pending.enter_context(atomic_write(path)).open("wb"))


@contextmanager
def naming_faults(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        title = "standard output" if path == STANDARD else path
        raise ValueError(f"cannot write {title}: {error.strerror or error}") from None


def write_table(chunks: Iterable[Table], file: IO[bytes], name: str) -> None:
    """A chunk at a time, numbered by `row`, in the format that `name` implies. NaN becomes an empty cell."""
    frames = _frames(chunks)
    first, name = next(frames), name.lower()
    if name.endswith(".parquet"):
        parquet = require("pyarrow.parquet", "files")
        with parquet.ParquetWriter(file, first.to_arrow().schema, use_dictionary=False) as writer:
            for frame in chain([first], frames):
                writer.write_table(frame.to_arrow())
        return
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with ExitStack() as stack:
        out = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)) if name.endswith(".gz") else file
        out.write(f"{separator.join(map(_quoted, first.columns))}\n".encode())
        for frame in chain([first], frames):
            out.write(frame.write_csv(include_header=False, separator=separator).encode())


def _frames(chunks: Iterable[Table]) -> Iterator[Any]:
    polars, n_rows = require("polars", "files"), 0
    for table in chunks:
        columns = {"row": np.arange(n_rows, n_rows + len(table)), **table.flattened()}
        frame = polars.DataFrame(columns, nan_to_null=True)
        yield from frame.iter_slices(max(1, 1_000_000 // frame.width)) if frame.height else [frame]
        n_rows += len(table)


def _quoted(name: str) -> str:
    """Whatever separator a spreadsheet assumes, a term's name stays inside its cell, after `dfbetas[`."""
    return name if name.isidentifier() else '"{}"'.format(printable(name).replace('"', '""'))
