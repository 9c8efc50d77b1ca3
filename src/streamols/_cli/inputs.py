"""The files that the command reads, and the names of their columns."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from streamols._cli.arguments import STANDARD
from streamols._data.files.source import Files
from streamols._data.opening import StatedOptions
from streamols._data.reading import Reading
from streamols._data.source import Schema


def opener(
    paths: Sequence[str], options: StatedOptions, cleanup: ExitStack
) -> Callable[[Reading | None], Files]:
    """What can be read only once is first copied to a private folder, so that every pass can read it."""
    files, titles = list(paths), {}
    for i, path in enumerate(paths):
        if path == STANDARD or _is_pipe(path):
            copy = Path(cleanup.enter_context(TemporaryDirectory(prefix="streamols-")), "input")
            cleanup.push(_close_readers)
            files[i], titles[copy] = str(copy), "standard input" if path == STANDARD else path
            _copy(path, copy, titles[copy])
    return lambda earlier: Files(files, options, earlier, titles)


def _close_readers(_: object, error: BaseException | None, __: object) -> None:
    """An error's frames keep an unfinished reader alive, and Windows cannot remove a file that is open."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _is_pipe(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISFIFO(os.stat(path).st_mode)
    return False


def _copy(path: str, copy: Path, title: str) -> None:
    if path == STANDARD and sys.stdin is None:
        raise ValueError("standard input is closed")
    try:
        with (
            nullcontext(sys.stdin.buffer) if path == STANDARD else open(path, "rb") as pipe,
            copy.open("wb") as file,
        ):
            shutil.copyfileobj(pipe, file, 1 << 20)
    except OSError as error:
        folder = copy.parent.parent
        raise ValueError(f"cannot copy {title} to {folder}, which TMPDIR sets: {error.strerror}") from None


def split_names(words: Iterable[str], schema: Schema) -> list[str]:
    """`a,b` names two columns, unless it is the name of one."""
    return [
        name
        for word in words
        for name in ([word] if schema.find(word) else filter(None, map(str.strip, word.split(","))))
    ]
