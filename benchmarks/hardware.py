"""The hardware limit: the time to read the input once, or to do its arithmetic, whichever is longer."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from racing import best_time

from streamols._core.threads import default_threads


@cache
def bytes_per_second():
    """The better of two ways to read 400 MB on all cores."""
    values = np.ones(50_000_000)
    parts = np.array_split(values, default_threads())
    with ThreadPoolExecutor(len(parts)) as pool:
        calls = [lambda: values @ values, lambda: list(pool.map(np.max, parts))]
        return values.nbytes / min(best_time(call)[0] for call in calls)


@cache
def flops_per_second():
    """BLAS multiplies large matrices at close to the FMA peak."""
    square = np.ones((2000, 2000))
    return 2 * len(square) ** 3 / best_time(lambda: square @ square)[0]


def limit(n_rows, n_predictors, n_bytes):
    return max(n_bytes / bytes_per_second(), n_rows * (n_predictors + 1) ** 2 / flops_per_second())
