import numpy as np
from numpy.typing import NDArray

def number_views(
    views: NDArray[np.uint64], addresses: NDArray[np.uint64], missing: NDArray[np.uint8] | None, limit: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]] | None:
    """Each row's code, and the row in which each code first occurs. None past `limit` values.

    `addresses` are those of the buffers of long texts. A missing row gets 0, and counts as no value.
    """
