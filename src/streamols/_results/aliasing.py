"""The warning about terms that cannot be estimated."""

import sys
import warnings
from collections.abc import Sequence

from streamols._data.errors import listing


class AliasedWarning(UserWarning):
    """Some terms are combinations of earlier ones, and were left out of the fit.

    >>> import warnings
    >>> import streamols as so
    >>> with warnings.catch_warnings(action="ignore", category=so.AliasedWarning):
    ...     so.regress([[1, 2], [2, 4], [4, 8]], [3, 5, 8]).aliased
    ['x1']
    """


def warn_aliased(names: Sequence[str]) -> None:
    if not names:
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("streamols.", "functools")):
        level, frame = level + 1, frame.f_back
    message = f"left out as aliased, being constant or a combination of earlier terms: {listing(names)}"
    warnings.warn(message, AliasedWarning, stacklevel=level)
