"""What a pass asks of the data."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Request(NamedTuple):
    """The columns to read, and what is known of them beforehand."""

    columns: Sequence[str]
    labels: frozenset[str] = frozenset()
    """Declared categorical, or keys: numbers and text may mix, and nothing is taken for a slip."""
    numbers: frozenset[str] = frozenset()
    """The response and the weights: text is an error, and SPSS's labels give way to their codes."""
    numeric: frozenset[str] = frozenset()
    """The user's `numeric`: SPSS's labels give way to their codes, and all else is read as usual."""
    levels: Mapping[str, Sequence[str]] = {}
    """A fitted model's factors. Unless in `labels`, a slip for a known level is an error."""
    verbatim: Sequence[str] = ()
    """Ids to carry along as they are stored. They may be among `columns` too."""
    dates: frozenset[str] = frozenset()
    """The columns that a fitted model knows as dates."""
    durations: frozenset[str] = frozenset()
    """Likewise durations."""
    zoneless: frozenset[str] = frozenset()
    """Compared with a date that has no offset: a time zone other than UTC is an error."""
    numbered: bool = False
    """Whether each batch must know its first row, even where that costs a count."""
    complete: bool = False
    """Whether the model is of all the columns there are, so that no later chunk may bring another."""
