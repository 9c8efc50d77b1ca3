"""The sampling errors of a regression's coefficients."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class RobustErrors(NamedTuple):
    """A covariance of the coefficients, in the whitened coordinates of the fit.

    With U = `Fit.inverse_root()`, x̄ the weighted means and W = Σw, a row's whitened predictors are
    z = [1/√W, (x − x̄)·U], or z = x·U without an intercept. Then Σ w·z·zᵀ = I, so a sandwich's bread is the
    identity, and the covariance of the coefficients on z is its meat: Σ w²·e²·z·zᵀ for HC0.

    That covariance is `scale² · covariance`, small-sample factors included. Ordinary errors would have the
    identity, with `residual_std` as their scale.
    """

    covariance: NDArray[np.float64]
    """A row and a column for each of `terms`. Those of an aliased term are ignored. NaN if undefined."""
    ordinary: float
    """What each variance would be with ordinary errors, in the same units. 0 for a perfect fit."""
    scale: float
    """In the response's units, so that no square overflows."""
    df: float
    """Of t, and of F's denominator."""
    label: str
    """Completes "Standard errors are ...", as "robust to unequal variances (HC3)" does."""
    note: str = ""
    """A sentence for the summary, such as why the errors are undefined."""
    first_stages: tuple[RobustErrors, ...] = ()
    """The same kind of errors for the first stage of each endogenous column."""
    samples: NDArray[np.float64] | None = None
    """Of a bootstrap: how far each sample moves the coefficients on z, in units of `scale`."""
