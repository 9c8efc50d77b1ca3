"""A path, glob, folder or list of them, expanded to local files in a fixed order."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from streamols._data.errors import printable

PathLike = str | os.PathLike[str]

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


def expand(paths: PathLike | Sequence[PathLike]) -> tuple[tuple[Path, ...], Path]:
    """The files meant by `paths`, and the folder that it names. A list keeps its order."""
    patterns = list(map(os.path.expanduser, [paths] if isinstance(paths, str | os.PathLike) else paths))
    files = tuple(file for pattern in patterns for file in _expand_one(pattern))
    if not files:
        raise MissingFileError("no file was named")
    seen = set()
    for file in files:
        if file.resolve() in seen:
            raise ValueError(f"{printable(file)} is named twice, so its rows would count twice")
        seen.add(file.resolve())
    if files != (Path(patterns[0]),):
        _refuse_logged_tables({folder for file in seen for folder in file.parents})
    # The folder is the last that is spelled out, whatever a glob happens to match below it.
    fixed = (p if os.path.isdir(p) else os.path.dirname(re.split(r"[*?[]", p)[0]) for p in patterns)
    folders = [Path(os.path.abspath(folder)) for folder in fixed]
    share_a_drive = len({folder.drive.lower() for folder in folders}) == 1
    return files, Path(os.path.commonpath(folders) if share_a_drive else "")


def partition_keys(file: Path, root: Path) -> Iterator[tuple[str, str, bool]]:
    """The key and value of each folder named key=value, and whether it is `root` or above it."""
    for depth, folder in enumerate(Path(os.path.abspath(file)).parent.parts):
        key, _, value = map(unquote, folder.partition("="))
        if key and "=" in folder:
            yield key, value.replace("__HIVE_DEFAULT_PARTITION__", ""), depth < len(root.parts)


def _refuse_logged_tables(folders: set[Path]) -> None:
    for folder in folders:
        for log, (kind, reader) in _LOGS.items():
            if glob.glob(log, root_dir=folder):
                raise ValueError(
                    f"{printable(folder)} is {kind} table, whose files include deleted rows: pass {reader}"
                )


def _expand_one(pattern: str) -> list[Path]:
    if re.match(r"[a-zA-Z][\w+.-]+://", pattern):
        raise ValueError(f"{printable(pattern)} is a URL: download it first, as only local files are read")
    found = [pattern]
    if not os.path.exists(pattern):
        found = [m for m in glob.glob(pattern, recursive=True) if not _MARKER.match(os.path.basename(m))]
    if not found:
        raise MissingFileError(f"no file matches {printable(pattern)}")
    files = {file for path in map(Path, found) for file in (_parts_in(path) if path.is_dir() else [path])}
    for file in files:
        if not file.is_file():
            raise ValueError(f"{printable(file)} is not a regular file: save its contents to one first")
    return sorted(files, key=_natural_order)


def _parts_in(folder: Path) -> list[Path]:
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(map(_CLUTTER.match, file.relative_to(folder).parts))
    ]
    parts = [file for file in files if _DATA_FILE.search(file.name)]
    if not parts:
        raise MissingFileError(f"the folder {printable(folder)} holds no data files: name them with a glob")
    if len(formats := {file.name.lower().rsplit(".", 1)[1] for file in parts} - {"gz", "bz2", "xz"}) > 1:
        raise ValueError(
            f"the folder {printable(folder)} mixes {' and '.join(sorted(formats))} files, "
            "which may be copies of one another: choose with a glob"
        )
    return parts


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """So that part-2 comes before part-10."""
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], str(path)
