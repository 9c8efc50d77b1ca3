"""Writing a file whole, or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamols._data.urls import refuse_url_as_output


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds.

    As with `open`, links are followed, an old file keeps its permissions, and a read-only one is an error.
    A pipe or a device cannot be replaced, so it is yielded itself.
    """
    refuse_url_as_output(path)
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and not (stat.S_ISREG(old.st_mode) or stat.S_ISDIR(old.st_mode)):
        yield Path(path)
        return
    if old:
        os.close(os.open(path, os.O_WRONLY))
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".streamols-{os.urandom(8).hex()}{Path(path).suffix[:16]}")
    with _naming(path):
        os.close(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666))
    try:
        yield temporary
        with open(temporary, "r+b") as written:
            os.fsync(written.fileno())
        if old:
            _inherit_access(temporary, old)
        with _naming(path):  # Windows refuses while a program has the old file open
            os.replace(temporary, target)
        _sync(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """An error names the user's file, not the temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _sync(folder: Path) -> None:
    """Or a power cut could undo the renaming. Some systems cannot open or sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _inherit_access(path: Path, old: os.stat_result) -> None:
    """As far as the user's rights and the file system allow."""
    for owner, group in [(-1, old.st_gid), (old.st_uid, -1)] if hasattr(os, "chown") else []:
        with suppress(OSError):
            os.chown(path, owner, group)
    with suppress(OSError):
        os.chmod(path, stat.S_IMODE(old.st_mode))
