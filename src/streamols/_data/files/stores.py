"""Objects under a URL, such as s3://bucket/key. fsspec does the talking.

The libraries' messages may quote a URL or a key, so none is passed on, not even as an error's cause.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any, Literal, TypeVar

from streamols._cached import cached
from streamols._data.errors import printable
from streamols._data.urls import redacted
from streamols._extras import require

Item = TypeVar("Item")
Answer = TypeVar("Answer")

N_REQUESTS = 8
"""How many may be under way at once."""
_SHORTEST_READ, _LONGEST_READ = 1 << 17, 1 << 23
_BUCKETS = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"} | dict.fromkeys(
    ("az", "abfs", "abfss"), "adlfs"
)
_EXTRAS = {"s3fs": "s3", "gcsfs": "gcs", "adlfs": "azure"}
_VERSIONS = ("ETag", "etag", "generation", "mtime")  # as the various stores call what a write changes

Stamp = tuple[object, ...]
"""The size, and whatever else changes when a file is written."""


class StoreError(ValueError):
    """A request that failed."""


class Store:
    """What one URL names: an object, the objects in a folder, or those that a glob matches."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.url, self._scheme = redacted(url), url.partition(":")[0].lower()
        if self._scheme in ("file", "local") or "::" in url.partition("://")[0]:
            raise ValueError(f"{printable(self.url)} is a kind of URL that is not read: give a plain path")
        if self._scheme in _BUCKETS and self.url != url:
            raise ValueError(
                f"{printable(self.url)} has a password or a query: use the read option storage_options"
            )
        if library := _BUCKETS.get(self._scheme):
            require(library, _EXTRAS[library])
        self.library = library or self._scheme
        fsspec = require("fsspec", "s3")
        if self._scheme not in fsspec.available_protocols():
            raise ValueError(f"{printable(self.url)} is a URL of no known store: download it first")
        url = self._scheme + url[len(self._scheme) :]
        self._system, key = _asking(self.url, lambda: fsspec.url_to_fs(url, **options))
        self.has_folders = self._scheme not in ("http", "https")
        self.key: str = key.rstrip("/") if self.has_folders else key
        self._start = re.split(r"[*?[]", self.key)[0]
        self.folder = self._start.rpartition("/")[0] if self._start != self.key else self.key
        """The last that is spelled out."""

    def listing(self) -> dict[str, Stamp]:
        """As it is now: the object itself, or else all that lies in the folder or may match the glob."""
        found = _asking(self.url, self._find)
        return {
            key: (entry.get("size"), next(filter(None, map(entry.get, _VERSIONS)), None))
            for key, entry in found.items()
            if entry["type"] == "file" and not key.endswith("/")
        }

    def _find(self) -> Mapping[str, Any]:
        self._system.invalidate_cache()
        if not self.has_folders:
            return {self.key: self._system.info(self.key)}
        with suppress(FileNotFoundError):
            # An empty object may only mark a folder.
            if (
                "*" not in self.key
                and (entry := self._system.info(self.key))["size"]
                and entry["type"] == "file"
            ):
                return {self.key: entry}
        start = self._start[len(self.folder) + 1 :]
        narrowed = {"prefix": start} if start and self._scheme in _BUCKETS else {}
        with suppress(FileNotFoundError):
            return dict(self._system.find(self.folder, detail=True, **narrowed))
        return {}

    def keys_in(self, folder: str) -> list[str]:
        """No keys, where the user's rights end below that folder."""

        def find() -> list[str]:
            with suppress(FileNotFoundError, PermissionError):
                return list(self._system.find(folder))
            return []

        return _asking(self.url_of(folder), find)

    def take_as_folder(self) -> None:
        """Though its name would pass for a glob."""
        self.folder = self._start = self.key

    def matches(self, key: str) -> bool:
        return key == self.key if self.folder == self.key else self._glob.match(key) is not None

    @cached
    def _glob(self) -> re.Pattern[str]:
        return re.compile(require("fsspec.utils", "s3").glob_translate(self.key))

    def url_of(self, key: str) -> str:
        if key == self.key:
            return self.url.rstrip("/")
        # Some libraries leave the host out of their keys.
        host = "" if self._scheme in _BUCKETS else self.url.split("/")[2] * key.startswith("/")
        return f"{self._scheme}://{host}{key}"

    def read(self, key: str, start: int, stop: int) -> bytes:
        url = self.url_of(key)
        data: bytes = _asking(url, lambda: self._system.cat_file(key, start=start, end=stop))
        if len(data) != stop - start:
            advice = "download it first" if len(data) > stop - start else "try again"
            raise StoreError(
                f"cannot read {printable(url)}: the store sent {len(data):,} bytes where {stop - start:,} "
                f"were asked for; {advice}"
            )
        return data


class StoredObject:
    """It offers what the readers use of a `Path`. As text, it is a URL without credentials."""

    def __init__(self, store: Store, key: str, stamp: Stamp) -> None:
        self.store, self.key, self.stamp, self._url = store, key, stamp, store.url_of(key)
        if not isinstance(size := stamp[0], int):
            raise StoreError(f"cannot read {printable(self)}: its size is not told; download it first")
        self.size, self._head = size, b""
        # On the web, a query may tell two apart. s3:// and s3a:// are one store.
        self.identity = f"{store.library}:{self._url.partition(':')[2]}" if store.has_folders else key
        self.name, self.suffix = PurePosixPath(self._url).name, PurePosixPath(self._url).suffix

    def __str__(self) -> str:
        return self._url

    def __bytes__(self) -> bytes:
        return self._url.encode(errors="surrogatepass")

    def open(self, mode: Literal["rb"]) -> io.BufferedReader:
        return io.BufferedReader(Ranges(self, reads_ahead=True))

    def read_bytes(self) -> bytes:
        return self.read(0, self.size)

    def read(self, start: int, stop: int) -> bytes:
        return self._head[start:stop] if stop <= len(self._head) else self.store.read(self.key, start, stop)

    @contextmanager
    def holding_head(self, n_objects: int) -> Iterator[None]:
        """While the format and the header are found out, which reads the first bytes several times.

        Small objects stay, if `n_objects` like them would fit in little memory.
        """
        self._head = self.read(0, min(self.size, _SHORTEST_READ))
        try:
            yield
        finally:
            if self.size > min(_SHORTEST_READ, (32 << 20) // n_objects):
                self._head = b""


class Ranges(io.RawIOBase):
    """An object as a file. With `reads_ahead`, requests grow for as long as they follow one another."""

    def __init__(self, stored: StoredObject, reads_ahead: bool) -> None:
        self._object, self._reads_ahead = stored, reads_ahead
        self._position, self._start, self._held = 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._object.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read(self, size: int = -1) -> bytes:
        start, end = self._position, self._object.size
        stop = end if size < 0 else min(start + size, end)
        if stop <= start:
            return b""
        if not self._start <= start < stop <= self._start + len(self._held):
            self._fetch(start, stop)
        self._position = stop
        return self._held[start - self._start : stop - self._start]

    def _fetch(self, start: int, stop: int) -> None:
        if self._object.size <= _SHORTEST_READ:
            start, stop = 0, self._object.size
        follows = self._reads_ahead and 0 <= start - self._start <= len(self._held)
        rest = self._held[start - self._start :] if follows else b""
        if self._reads_ahead:
            ahead = min(max(4 * len(self._held) * follows, _SHORTEST_READ), _LONGEST_READ)
            stop = min(max(stop, start + ahead), self._object.size)
        self._start, self._held = start, rest + self._object.read(start + len(rest), stop)


def ask_all(request: Callable[[Item], Answer], items: Collection[Item]) -> list[Answer]:
    """Side by side, since each mostly waits. The first failure calls off the rest."""
    if len(items) < 2:
        return list(map(request, items))
    with ThreadPoolExecutor(N_REQUESTS) as pool:
        return list(pool.map(request, items))


def _asking(url: str, request: Callable[[], Answer]) -> Answer:
    try:
        return request()
    except Exception as error:  # each store's library has kinds of its own
        problem = _problem(error)
    raise StoreError(f"cannot read {printable(url)}: {problem}")


def _problem(error: BaseException) -> str:
    if isinstance(error, ImportError):
        return f"this store needs the package {getattr(error.__cause__ or error, 'name', None)}"
    if unknown := re.search(r"unexpected keyword argument ('\w+')", str(error)):
        return f"the store takes no {unknown[1]} in the read option storage_options"
    cause = error.__cause__ or error
    status = getattr(cause, "status", None)
    if isinstance(error, PermissionError) or status in (401, 403) or "Credential" in type(error).__name__:
        return "permission denied; check the credentials, or give them in the read option storage_options"
    if status == 404 or (isinstance(error, FileNotFoundError) and not isinstance(error.__cause__, OSError)):
        return "it is not there"
    kind = f"status {status}" if isinstance(status, int) else type(cause).__name__
    return f"the request failed ({kind}); try again, or check the read option storage_options"
