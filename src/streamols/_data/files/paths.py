"""A path, glob, folder or list of them, expanded to files or stored objects in a fixed order."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import product, takewhile
from pathlib import Path
from urllib.parse import unquote

from streamols._data.errors import printable
from streamols._data.files.stores import Stamp, Store, StoredObject, ask_all
from streamols._data.reading import StorageOptions
from streamols._data.urls import is_url, redacted

PathLike = str | os.PathLike[str]
Location = Path | StoredObject

_DATA_FILE = re.compile(
    r"\.((csv|tsv|tab)(\.(gz|bz2|xz))?|parquet|parq|pq|arrows?|feather|ipc|xls[xmb]?|ods|"
    r"z?sav|dta|sas7bdat|xpt)$",
    re.I,
)
# What tools leave beside the parts: .crc files, _SUCCESS, Excel's locks, notes.
_CLUTTER = re.compile(r"[._]|~\$|readme", re.I)
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata$|~\$")  # those that a glob skips too
# Such a table keeps its deleted rows in its folder, and only its log tells them from the live ones.
_LOGS = {
    "_delta_log": ("a Delta Lake", "polars.scan_delta(path)"),
    "metadata/[v0-9][0-9]*.metadata.json*": ("an Iceberg", "polars.scan_iceberg(table)"),
    ".hoodie": ("a Hudi", "the record batches that the package hudi reads"),
}


class MissingFileError(FileNotFoundError, ValueError):
    """A path that leads to no file."""


def is_path(data: object) -> bool:
    """Whether `data` is a path, or a non-empty list or tuple of them."""
    items = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(item, str | os.PathLike) for item in items)


def as_patterns(paths: PathLike | Sequence[PathLike]) -> list[str]:
    return list(map(os.path.expanduser, [paths] if isinstance(paths, str | os.PathLike) else paths))


def expand(patterns: Sequence[str], storage: StorageOptions) -> tuple[tuple[Location, ...], int]:
    """The files meant by `patterns`, and how deep the folder lies that they name. A list keeps its order."""
    stores = {url: Store(url, storage.of(url)) for url in patterns if is_url(url)}
    objects = dict(zip(stores, ask_all(_objects_of, stores.values()), strict=True))
    files = tuple(file for pattern in patterns for file in objects.get(pattern) or _files_of(pattern))
    if not files:
        raise MissingFileError("no file was named")
    seen: set[Path | str] = set()
    for file in files:
        if (identity := file.resolve() if isinstance(file, Path) else file.identity) in seen:
            raise ValueError(f"{printable(file)} is named twice, so its rows would count twice")
        seen.add(identity)
    if files != (Path(patterns[0]),):
        for folder in {folder for file in seen if isinstance(file, Path) for folder in file.parents}:
            for log in _LOGS:
                if glob.glob(log, root_dir=folder):
                    raise _logged_table(folder, log)
    if len(files) > 1 or any(objects[url][0].key != store.key for url, store in stores.items()):
        _refuse_logs_above(stores.values())
    # The folder is the last that is spelled out, whatever a glob happens to match below it.
    fixed = [_fixed_folder(p, objects[p][0] if p in objects else None) for p in patterns]
    return files, len(list(takewhile(lambda steps: len(set(steps)) == 1, zip(*fixed, strict=False))))


def partition_keys(file: Location, root_depth: int) -> Iterator[tuple[str, str, bool]]:
    """The key and value of each folder named key=value, and whether it is the root or above it."""
    for depth, folder in enumerate(_steps(str(file))[:-1]):
        key, _, value = map(unquote, folder.partition("="))
        if key and "=" in folder:
            yield key, value.replace("__HIVE_DEFAULT_PARTITION__", ""), depth < root_depth


def stamps(files: Sequence[Location]) -> list[Stamp]:
    """What changes when each is written. A store tells that of a thousand objects at once."""
    stores = list({file.store for file in files if isinstance(file, StoredObject)})
    listings = dict(zip(stores, ask_all(Store.listing, stores), strict=True))
    return [stamp(f) if isinstance(f, Path) else listings[f.store].get(f.key, ()) for f in files]


def stamp(file: Location) -> Stamp:
    """Of an object, it is that of the listing that found it."""
    if isinstance(file, StoredObject):
        return file.stamp
    with suppress(OSError):
        return (status := file.stat()).st_size, status.st_mtime_ns, status.st_ino
    return ()


def _steps(path: str) -> tuple[str, ...]:
    return tuple(path.split("/")) if is_url(path) else Path(os.path.abspath(path)).parts


def _fixed_folder(pattern: str, first: StoredObject | None) -> tuple[str, ...]:
    if first is None:
        return _steps(pattern if os.path.isdir(pattern) else os.path.dirname(re.split(r"[*?[]", pattern)[0]))
    store = first.store
    return _steps(str(first))[:-1] if first.key == store.key else _steps(store.url_of(store.folder))


def _logged_table(folder: object, log: str) -> ValueError:
    kind, reader = _LOGS[log]
    return ValueError(f"{printable(folder)} is {kind} table, whose files include deleted rows: pass {reader}")


def _refuse_logs_among(keys: Iterable[str], store: Store, used: Sequence[str]) -> None:
    """If any of `keys` is in the log of a table that holds one of those `used`."""
    tables = {}
    for key, log in product(keys, _LOGS):
        name, _, entry = log.partition("/")
        folder, found, rest = key.partition(f"/{name}/")
        if found and fnmatchcase(rest, entry or "*"):
            tables[folder] = log
    for folder, log in tables.items():
        if any(key.startswith(f"{folder}/") for key in used):
            raise _logged_table(store.url_of(folder), log)


def _refuse_logs_above(stores: Iterable[Store]) -> None:
    """In the folders that no listing has covered."""
    places = {
        f"{'/'.join(steps[:depth])}/{log.partition('/')[0]}": store
        for store in stores
        if store.has_folders
        for steps in [store.folder.split("/")]
        for depth in range(1, len(steps) + (store.folder != store.key))
        for log in _LOGS
        if "=" not in steps[depth - 1]  # a partition, of which a list may name thousands
    }
    ask_all(lambda place: _refuse_logs_among(places[place].keys_in(place), places[place], [place]), places)


def _objects_of(store: Store) -> list[StoredObject]:
    """As `_files_of` would choose among them."""
    listing = store.listing()
    if store.key in listing:
        return [StoredObject(store, store.key, listing[store.key])]
    if any(key.startswith(f"{store.key}/") for key in listing):
        store.take_as_folder()
    keys, folders = [], defaultdict(list)
    for key in listing:
        steps = key.split("/")
        above = ("/".join(steps[:depth]) for depth in range(store.folder.count("/") + 1, len(steps)))
        if any(step.startswith(".") for step in steps[store.folder.count("/") + 1 :]):
            continue
        if store.matches(key):
            keys += [] if _MARKER.match(steps[-1]) else [key]
        elif folder := next(filter(store.matches, above), None):
            folders[folder].append(key[len(folder) + 1 :])
    if not keys and not folders:
        raise MissingFileError(f"no file matches {printable(store.url)}")
    _refuse_logs_among(listing, store, keys + [f"{f}/{name}" for f in folders for name in folders[f]])
    for folder, names in folders.items():
        keys += [f"{folder}/{name}" for name in _parts_among(names, store.url_of(folder))]
    return [StoredObject(store, key, listing[key]) for key in sorted(keys, key=_natural_order)]


def _files_of(pattern: str) -> list[Path]:
    found = [pattern]
    if not os.path.exists(pattern):
        found = [m for m in glob.glob(pattern, recursive=True) if not _MARKER.match(os.path.basename(m))]
    if not found:
        raise MissingFileError(f"no file matches {printable(redacted(pattern))}")
    files = {file for path in map(Path, found) for file in (_parts_in(path) if path.is_dir() else [path])}
    for file in files:
        if not file.is_file():
            raise ValueError(f"{printable(file)} is not a regular file: save its contents to one first")
    return sorted(files, key=lambda file: _natural_order(file.as_posix()))


def _parts_in(folder: Path) -> list[Path]:
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
    return [folder / name for name in _parts_among(names, folder)]


def _parts_among(names: Iterable[str], folder: object) -> list[str]:
    """Of the files in a folder, by their paths within it."""
    parts = [n for n in names if _DATA_FILE.search(n) and not any(map(_CLUTTER.match, n.split("/")))]
    if not parts:
        raise MissingFileError(f"the folder {printable(folder)} holds no data files: name them with a glob")
    if len(formats := {name.lower().rsplit(".", 1)[1] for name in parts} - {"gz", "bz2", "xz"}) > 1:
        raise ValueError(
            f"the folder {printable(folder)} mixes {' and '.join(sorted(formats))} files, "
            "which may be copies of one another: choose with a glob"
        )
    return parts


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """So that part-2 comes before part-10."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
