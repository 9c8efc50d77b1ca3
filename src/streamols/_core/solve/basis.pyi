import numpy as np
from numpy.typing import NDArray

from streamols._core.solve.fit import Fit

def affine_maps(fit: Fit, origin: NDArray[np.float64], centre: float, unit: float) -> NDArray[np.float64]:
    """High and low parts × outputs × terms.

    The outputs are the whitened predictors, then (fitted − centre) / unit and residual / unit. The terms are
    the slopes on the predictors and the response, then the output at zero and at `origin`.
    """

def response_scales(fit: Fit) -> tuple[float, float, float]:
    """For a typical row: a power of two near the response's spread, the size of the terms that cancel in
    its residual, and the error with which the response is stored."""

def whitening_growth(fit: Fit) -> float:
    """How many times larger than a whitened predictor the terms that add up to it can be."""

def rotation(fit: Fit, reordered: Fit, order: NDArray[np.intp]) -> NDArray[np.float64]:
    """The whitened predictors of `fit` in terms of those of `reordered`, which has its predictors `order`."""
