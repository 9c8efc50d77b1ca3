"""The files that the command writes: checked before the work, and put in place together after it."""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from streamols._cli.arguments import STANDARD
from streamols._cli.terminal import UsageError
from streamols._data.atomic import atomic_write
from streamols._data.files.source import Files
from streamols._data.files.writing import TABLE_SUFFIXES
from streamols._data.source import Source
from streamols._data.urls import refuse_url_as_output

PAGE_SUFFIXES = (".html", ".htm")


def check_targets(targets: Mapping[str, str], inputs: Sequence[Source], model: str | None) -> dict[str, str]:
    """`targets` has a path for each option. Any other name for standard output becomes `STANDARD`."""
    output = _identity(sys.stdout)
    taken = {_identity(path): f"the input {path}" for table in inputs for path in table.paths}
    if _is_regular(sys.stdin):
        taken[_identity(sys.stdin)] = "the file on standard input"
    if output is not None and output in taken:
        raise UsageError(f"standard output leads to {taken[output]}: choose another file")
    checked = {}
    for option, path in targets.items():
        refuse_url_as_output(path)
        if not path or path.endswith(("/", os.sep)) or os.path.isdir(path):
            raise UsageError(f"--{option} needs the name of a file, not the folder {path!r}")
        path = os.path.expanduser(path)
        identity = STANDARD if path == STANDARD else _identity(path)
        if identity == output:
            path = identity = STANDARD
        if model is not None and option != "save" and identity == _identity(model):
            raise UsageError(f"--{option} {path} would write over the model of --load")
        if identity in taken:
            raise UsageError(f"--{option} {path} would write over {taken[identity]}")
        suffixes = PAGE_SUFFIXES if option == "html" else TABLE_SUFFIXES
        if option == "save" and (path == STANDARD or path.lower().endswith((*suffixes, *PAGE_SUFFIXES))):
            raise UsageError(
                f"--save {path}: a model is no table or page; call it model.streamols or the like"
            )
        if option != "save" and Path(path).suffix and not path.lower().endswith(suffixes):
            raise UsageError(f"--{option} {path}: the name must end in one of {', '.join(suffixes)}")
        if path != STANDARD and _looks_like_input(path, inputs):
            raise UsageError(
                f"--{option} {path} would write over data with the input's columns: remove it first"
            )
        taken[identity], checked[option] = f"the output of --{option}", path
    return checked


def _looks_like_input(path: str, inputs: Sequence[Source]) -> bool:
    """As in `cat a.csv | streamols --influence a.csv`, or `--influence part-*.csv`, which takes a part."""
    if os.path.isfile(path) and not path.lower().endswith(PAGE_SUFFIXES):
        with suppress(ValueError):
            names = set(Files(path).schema.names)
            return any(names.issuperset(table.schema.names) for table in inputs)
    return False


def _status(file: Any) -> os.stat_result | None:
    with suppress(OSError, ValueError, AttributeError):
        return os.stat(file if isinstance(file, str | Path) else file.fileno())
    return None


def _identity(file: Any) -> object:
    """The same for every name of a file, and for every link to it."""
    # Windows gives no number to pipes, devices and the files of some network drives.
    if (status := _status(file)) and status.st_ino:
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(file)) if isinstance(file, str | Path) else None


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
        if os.name == "nt" and path == STANDARD and error.errno == errno.EINVAL:  # its word for a closed pipe
            raise BrokenPipeError from None
        title = "standard output" if path == STANDARD else path
        raise ValueError(f"cannot write {title}: {error.strerror or error}") from None
