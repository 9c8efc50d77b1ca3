from typing import Any

import numpy as np
from numpy.typing import NDArray

_Words = NDArray[np.int64]
_Text = NDArray[np.uint8]
_Codes = NDArray[np.int32]

MISSING: int
UNKNOWN: int

class Dictionary:
    """Any number of threads may look keys up at once, while none adds any."""

    def __len__(self) -> int: ...
    def number(
        self,
        values: NDArray[np.integer[Any]],
        text: _Text | None = None,
        missing: NDArray[np.bool_] | None = None,
        grow: bool = True,
        n_threads: int | None = None,
    ) -> _Codes:
        """Each row's code, or `MISSING`. Unless it may `grow`, a new key gets `UNKNOWN`.

        `values` are whole numbers, taken as int64. With `text` they are its offsets, as Arrow has them, and
        empty text is missing.
        """
    def keys(self) -> tuple[_Words, _Words, _Text]:
        """By code: the whole numbers; and if any key is text, its offsets and bytes, none for a number."""
    def number_keys(self, words: _Words, offsets: _Words, text: _Text) -> _Codes:
        """`number` for the `keys` of another dictionary."""

def from_keys(words: _Words, offsets: _Words, text: _Text) -> Dictionary: ...
