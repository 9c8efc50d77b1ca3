"""What a user may state where a file is ambiguous."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

LAYOUT = ("separator", "sheet", "skip_rows", "skip_footer", "column_names")
"""The options that describe one file, and so do not carry over to another."""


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


@dataclass(frozen=True)
class Reading:
    """How some files were read, which is how a later pass reads them."""

    paths: frozenset[Path]
    options: ReadOptions
    changes: Mapping[str, Any] = field(default_factory=dict)

    def options_for(self, paths: Iterable[Path]) -> dict[str, Any]:
        are_same = self.paths.issuperset(path.resolve() for path in paths)
        kept = {name: value for name, value in vars(self.options).items() if are_same or name not in LAYOUT}
        if self.changes.keys() & {"decimal", "thousands"}:  # either implies the other
            kept |= {"decimal": None, "thousands": None}
        return {**kept, **self.changes}
