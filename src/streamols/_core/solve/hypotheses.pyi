from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.solve.fit import Fit

def whiten(
    fit: Fit, target: int, weights: NDArray[np.float64], values: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Orthonormal directions for `weights · b = values`, and how far the fit lies from that along each.

    The rows of `weights` must be independent, and zero for aliased terms.
    """

def directions(fit: Fit, other: Fit, positions: Sequence[int]) -> NDArray[np.float64]:
    """Some whitened coordinates of `other`, in those of `fit`.

    Both come from the same moments, without a ridge, and `fit` has all the predictors of `other`.
    """
