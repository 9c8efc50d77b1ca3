from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from streamols._core.rows.codes import Recoded

class BadCell(ValueError):
    row: int
    column: int
    problem: Literal["infinite", "missing", "negative"]

class Rows:
    """The columns of some 1-D or 2-D arrays, perhaps masked, and then each factor's indicators.

    Dates count as days. A factor is its codes (negative where missing), its number of levels, and the
    dense column that stands in place of 1, or -1.

    A row that is not `selected` takes no part in anything, whatever its cells hold.
    """

    def __init__(
        self,
        arrays: Sequence[NDArray[Any]],
        weights: NDArray[Any] | None = None,
        factors: Sequence[tuple[NDArray[np.integer[Any]] | Recoded, int, int]] = (),
        selected: NDArray[np.bool_] | None = None,
    ) -> None: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def keys(self) -> tuple[NDArray[np.int32], ...]: ...
    def with_keys(self, keys: Sequence[NDArray[np.int32]]) -> Rows:
        """With the codes of absorbed factors, for a second pass."""
    def require_sound(self, allow_missing: bool) -> None:
        """Raise `BadCell` for the first cell that cannot be used, if there is one."""
    def usable(self, start: int, stop: int) -> NDArray[np.bool_]:
        """Which of these rows are selected, complete and of positive weight."""

def plain_rows(X: object, y: object, weights: object, n_predictors: int, n_responses: int) -> Rows | None:
    """The rows of [X y], or None unless these are exact arrays of real numbers, of one length and with just
    so many columns. Without responses, y must be None.
    """
