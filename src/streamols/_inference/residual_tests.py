"""Tests on the residuals, from their sums."""

from __future__ import annotations

from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from streamols._inference.arithmetic import Floats
from streamols._inference.basis import Basis
from streamols._inference.distributions import Test, chi_square_test, f_test
from streamols._inference.findings import Findings

_DEPENDENT = 1e-11  # the share of a regressor's sum of squares that the rounding of the sums can leave


class Powers(NamedTuple):
    """Sums over the observations of powers of the standardized residual r and the centred fitted value u;
    then weighted sums of the residual e and the fitted value v, which is centred if there is an intercept.
    There v·u stands in for v², and v·u² for v³.
    """

    r1: float
    r2: float
    r3: float
    r4: float
    u1: float
    u2: float
    u3: float
    u4: float
    r2_u1: float
    r2_u2: float
    e_v2: float
    e_v3: float
    v4: float
    v5: float
    v6: float
    press: float
    steps: float
    n_unit_leverage: float


class Outcome(NamedTuple):
    test: Test
    effect: float = nan
    reason: str = ""


def undefined(reason: str) -> Outcome:
    return Outcome(Test(nan, nan, nan), nan, reason)


def shape(sums: Powers, n: float) -> tuple[float, float]:
    """The plain moment skewness and excess kurtosis. NaN if the residuals are all equal."""
    mean, r2, r3, r4 = (total / n for total in sums[:4])
    variance = r2 - mean**2
    if not variance > _DEPENDENT * r2:
        return nan, nan
    third = r3 - 3 * mean * r2 + 2 * mean**3
    fourth = r4 - 4 * mean * r3 + 6 * mean**2 * r2 - 3 * mean**4
    return third / variance**1.5, fourth / variance**2 - 3


def sample_shape(skewness: float, kurtosis: float, n: float) -> tuple[float, float]:
    """G1 and G2, from the plain moments."""
    return (
        skewness * sqrt(n * (n - 1)) / (n - 2) if n > 2 else nan,
        ((n + 1) * kurtosis + 6) * (n - 1) / ((n - 2) * (n - 3)) if n > 3 else nan,
    )


def jarque_bera(skewness: float, kurtosis: float, n: float) -> Test:
    return chi_square_test(n * (skewness**2 / 6 + kurtosis**2 / 24), 2)


def breusch_pagan(basis: Basis, findings: Findings, sums: Powers) -> Outcome:
    regressors, n = basis.centred, basis.nobs
    products = regressors.on_axes(findings.square_sums)
    if findings.gram.size:
        gram = regressors.on_axes(regressors.on_axes(findings.gram).T)
        explained, rank = _explain_about_mean(gram, products)
    else:
        explained, rank = float(products[1:] @ products[1:]) / n, len(products) - 1
    return _variance_test(explained, rank, sums, n, "there is no predictor that varies")


def white(basis: Basis, sums: Powers) -> Outcome:
    n = basis.nobs
    if _is_flat(basis, sums):
        return undefined("the fitted value is constant")
    gram = np.array([[n, sums.u1, sums.u2], [sums.u1, sums.u2, sums.u3], [sums.u2, sums.u3, sums.u4]])
    explained, rank = _explain_about_mean(gram, np.array([sums.r2, sums.r2_u1, sums.r2_u2]))
    return _variance_test(explained, rank, sums, n, "the fitted value is constant")


def reset(basis: Basis, findings: Findings, sums: Powers) -> Outcome:
    """The residuals are orthogonal to the predictors, so only the powers need those taken out."""
    if _is_flat(basis, sums):
        return undefined("the fitted value is constant")
    gram = np.array([[sums.v4, sums.v5], [sums.v5, sums.v6]])
    known = basis.on_axes(findings.power_sums.T)
    explained, rank = _explain(
        gram - known.T @ known / basis.nobs, np.array([sums.e_v2, sums.e_v3]), gram.diagonal()
    )
    df = basis.df_resid - rank
    if not rank:
        return undefined("the predictors already span the square and the cube of the fitted value")
    if df <= 0:
        return undefined("there are too few rows")
    share = min(explained / float(findings.totals[2]), 1.0)
    return Outcome(f_test(share / rank * df / (1 - share) if share < 1 - 1e-13 else inf, rank, df), share)


def _is_flat(basis: Basis, sums: Powers) -> bool:
    """Fitted values count in about the response's spread."""
    return not (sums.u2 - sums.u1**2 / basis.nobs) / basis.nobs > (1e-24 if basis.intercept else 1e-56)


def _variance_test(explained: float, rank: int, sums: Powers, n: float, lack: str) -> Outcome:
    """n·R², for a regression of the squared residuals."""
    total = sums.r4 - sums.r2**2 / n
    if not rank:
        return undefined(lack)
    if not total > _DEPENDENT * sums.r4:
        return undefined("the residuals are all of one size")
    rsquared = min(explained / total, 1.0)
    return Outcome(chi_square_test(n * rsquared, rank), rsquared)


def _explain_about_mean(gram: Floats, products: Floats) -> tuple[float, int]:
    """The first regressor is the constant."""
    means = gram[1:, 0] / gram[0, 0]
    centred = gram[1:, 1:] - np.outer(means, gram[0, 1:])
    return _explain(centred, products[1:] - means * products[0], gram.diagonal()[1:])


def _explain(gram: Floats, products: Floats, squares: Floats) -> tuple[float, int]:
    """The explained sum of squares and the rank. `squares` is the diagonal before anything was taken out."""
    scales = np.divide(1.0, np.sqrt(abs(squares)), out=np.zeros(len(squares)), where=squares > 0)
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None])
    kept = values > _DEPENDENT
    return float(((products * scales @ vectors)[kept] ** 2 / values[kept]).sum()), int(kept.sum())
