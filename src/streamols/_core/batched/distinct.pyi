import numpy as np
from numpy.typing import NDArray

def number_words(words: NDArray[np.uint64]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Each word's number, in order of arrival, and the row where each number first comes."""
