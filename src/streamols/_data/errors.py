"""Errors that several kinds of input share."""

from collections.abc import Callable, Iterable, Sequence

COUNTS_MONTHS = "its intervals count months, which have no fixed length: convert them to days"
MAX_TERMS = 10_000


class UnusableType(TypeError, ValueError):
    """Data of a kind that cannot enter a regression."""


class UnknownKey(KeyError, ValueError):
    """A name in square brackets that finds nothing."""

    def __str__(self) -> str:
        return str(self.args[0])


class UnusableCell(Exception):
    """A fault in one row of a column. Whoever knows the column's name and place words the error."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem


def printable(text: object) -> str:
    """On one line, with escapes in place of the characters that would steer a terminal."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listing(names: Iterable[object], limit: int = 8, spell: Callable[[object], str] = repr) -> str:
    """The first few names, quoted."""
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(spell, names[:limit])) + more


def unknown_name(what: str, name: object, known: Sequence[str]) -> ValueError:
    """An error that suggests the nearest known name."""
    from difflib import get_close_matches

    folded = {candidate.strip().casefold(): candidate for candidate in known}
    near = get_close_matches(str(name).strip().casefold(), folded, n=1)
    hint = f"did you mean {folded[near[0]]!r}?" if near else f"choose from {listing(known)}"
    return ValueError(f"there is no {what} {name!r}" + (f": {hint}" if known else ""))


def too_many_terms(cause: str, advice: str = "") -> ValueError:
    return ValueError(f"{cause}, but a model may have at most {MAX_TERMS:,} terms{advice}")
