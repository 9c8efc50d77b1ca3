"""What a user may state where a file is ambiguous."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, SupportsBytes, TypeVar, cast

from streamols._data.urls import redacted

Location = TypeVar("Location", bound="Path | SupportsBytes")

LAYOUT = ("separator", "sheet", "skip_rows", "skip_footer", "column_names")
"""The options that describe one file, and so do not carry over to another."""
STORAGE = "storage_options"
"""The one read option that is no field of `ReadOptions`, since those are saved."""
_SPELLING = "[.,]|dmy|mdy|ymd|separator ."


def _option(help: str, type: type = str, **argparse_keywords: Any) -> Any:
    default = () if "nargs" in argparse_keywords else None
    return field(default=default, metadata={"help": help, "type": type, **argparse_keywords})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Each field's metadata holds the `argparse` keywords of its flag.

    >>> ReadOptions(decimal=",", missing_values=["n.a", -999]).missing_values
    ('n.a', '-999')
    """

    separator: str | None = _option("the character between fields, or 'tab' or 'space'")
    decimal: str | None = _option("the decimal mark", choices=(".", ","))
    thousands: str | None = _option("the mark between thousands", choices=(",", "."))
    encoding: str | None = _option("the encoding of a text file that is not Unicode, such as cp1252")
    date_order: str | None = _option("the order of day, month and year", choices=("dmy", "mdy", "ymd"))
    sheet: str | int | None = _option("a workbook's sheet, by name or by position from 1")
    skip_rows: int | None = _option("the number of lines above the header", int)
    skip_footer: int | None = _option("the number of non-empty lines below the data", int)
    column_names: Sequence[str] = _option("the names of the columns of a file without a header", nargs="+")
    missing_values: Sequence[str] = _option("more spellings or numbers that mean missing", nargs="+")
    text_values: Sequence[str] = _option("spellings such as NA that are ordinary text", nargs="+")

    def __post_init__(self) -> None:
        for option in fields(self):
            name, value, rules = option.name, getattr(self, option.name), option.metadata
            if "nargs" in rules:
                values = [value] if isinstance(value, str | int | float) else value
                object.__setattr__(self, name, tuple(map(str, () if values is None else values)))
            elif value is not None and value not in rules.get("choices", [value]):
                raise ValueError(f"the read option {name} must be one of {rules['choices']}, not {value!r}")
            elif value is not None and rules["type"] is int and not (type(value) is int and value >= 0):
                raise ValueError(f"the read option {name} must be a whole number from 0, not {value!r}")
        if not isinstance(self.sheet, str | int | None):
            object.__setattr__(self, "sheet", str(self.sheet))
        if self.separator is not None:
            separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator, str(self.separator))
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise ValueError(f"the read option separator must be one ASCII character, not {separator!r}")
            object.__setattr__(self, "separator", separator)
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("the read options decimal and thousands must differ")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"the read option encoding names no text encoding: {self.encoding!r}") from None

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, as stated or as implied by `thousands`."""
        return self.decimal or {",": ".", ".": ",", None: None}[self.thousands]

    def stated(self) -> dict[str, Any]:
        """The options that are not left at their defaults, as plain JSON."""
        given = {name: value for name, value in vars(self).items() if value not in (None, ())}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}

    def updated(self, changes: ReadOptions | Mapping[str, Any] | None) -> ReadOptions:
        changes = changes.stated() if isinstance(changes, ReadOptions) else dict(changes or {})
        if unknown := [name for name in changes if name not in vars(self)]:
            known = ", ".join([*vars(self), STORAGE])
            raise ValueError(f"there is no read option {unknown[0]!r}: choose from {known}")
        if changes.keys() & {"decimal", "thousands"}:  # either implies the other
            changes = {"decimal": None, "thousands": None} | changes
        return replace(self, **changes) if changes else self


class StorageOptions:
    """Those of each bucket or host. They hold credentials, so a pickle or a copy of this is empty."""

    def __init__(self, by_bucket: Mapping[str, Mapping[str, Any]] = {}) -> None:
        self._by_bucket = by_bucket

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return StorageOptions, ()

    def of(self, url: str) -> Mapping[str, Any]:
        return self._by_bucket.get(_bucket(url), {})

    def updated(self, urls: Iterable[str], stated: object) -> StorageOptions:
        if stated is None:
            return self
        if not isinstance(stated, Mapping) or not all(isinstance(name, str) for name in stated):
            raise ValueError(f"the read option {STORAGE} must be a dict, such as {{'anon': True}}")
        return self.union(StorageOptions({_bucket(url): dict(stated) for url in urls}))

    def union(self, later: StorageOptions) -> StorageOptions:
        return StorageOptions({**self._by_bucket, **later._by_bucket})


@dataclass(frozen=True)
class Reading:
    """How some files were read, and what that showed: a later pass reads them, and others, alike."""

    options: ReadOptions = field(default_factory=ReadOptions)
    """Those that carry over to any file."""
    layouts: frozenset[tuple[str, ReadOptions]] = frozenset()
    """The options of each file whose layout was stated, by a digest of its path."""
    spellings: frozenset[tuple[str, str]] = frozenset()
    """Columns, each with a decimal mark, a file's separator or an order of dates that it was found with."""
    labels: frozenset[tuple[str, str]] = frozenset()
    """The columns that were read, each with what a file says that it means."""
    storage: StorageOptions = field(default=StorageOptions(), compare=False, repr=False)
    codes: frozenset[tuple[str, str]] = frozenset()
    """Columns, each with a code that was read as its label."""

    @classmethod
    def of(cls, options: Mapping[Location, ReadOptions], storage: StorageOptions) -> Reading:
        shared = replace(next(iter(options.values())), **dict.fromkeys(LAYOUT, cast(Any, None)))
        layouts = ((_digest(path), own) for path, own in options.items() if own != shared)
        return cls(shared, frozenset(layouts), storage=storage)

    def options_for(self, paths: Sequence[Location]) -> dict[Location, ReadOptions]:
        layouts = dict(self.layouts)
        return {path: layouts.get(_digest(path), self.options) if layouts else self.options for path in paths}

    def found(self, name: str) -> set[str]:
        """A column's spellings. Files match names whatever their case."""
        return {spelling for column, spelling in self.spellings if column.casefold() == name.casefold()}

    def codes_of(self, names: Iterable[str]) -> list[str]:
        wanted = {name.casefold() for name in names}
        return sorted(code for column, code in self.codes if column.casefold() in wanted)

    def labels_of(self, names: Sequence[str]) -> dict[str, str]:
        """Of those that have one. Where files disagree, it gives them all."""
        found: dict[str, dict[str, None]] = {}
        for column, label in sorted(self.labels):
            found.setdefault(column.casefold(), {})[label] = None
        return {name: " / ".join(found[name.casefold()]) for name in names if name.casefold() in found}

    def union(self, later: Reading) -> Reading:
        layouts = frozenset((dict(self.layouts) | dict(later.layouts)).items())
        spellings, labels = self.spellings | later.spellings, self.labels | later.labels
        storage = self.storage.union(later.storage)
        return Reading(
            self.options.updated(later.options), layouts, spellings, labels, storage, self.codes | later.codes
        )

    def to_dict(self) -> dict[str, Any]:
        layouts = {digest: options.stated() for digest, options in sorted(self.layouts)}
        spellings = sorted(map(list, self.spellings))
        optional = {"labels": self.labels, "codes": self.codes}
        labels = {name: sorted(map(list, pairs)) for name, pairs in optional.items() if pairs}
        return {"options": self.options.stated(), "layouts": layouts, "spellings": spellings, **labels}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Reading:
        try:
            layouts = frozenset((digest, ReadOptions(**own)) for digest, own in saved["layouts"].items())
            spellings = frozenset((name, spelling) for name, spelling in saved["spellings"])
            labels = frozenset((name, label) for name, label in saved.get("labels", ()))
            codes = frozenset((name, code) for name, code in saved.get("codes", ()))
            if all(isinstance(text, str) for pair in labels | codes for text in pair) and all(
                isinstance(name, str) and re.fullmatch(_SPELLING, spelling) for name, spelling in spellings
            ):
                return cls(ReadOptions(**saved["options"]), layouts, spellings, labels, codes=codes)
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise ValueError("the record of how its files were read is damaged")


def _bucket(url: str) -> str:
    return "/".join(redacted(url).split("/")[:3])


def _digest(path: Path | SupportsBytes) -> str:
    from hashlib import sha256  # slow to import

    return sha256(bytes(path.resolve() if isinstance(path, Path) else path)).hexdigest()[:32]
