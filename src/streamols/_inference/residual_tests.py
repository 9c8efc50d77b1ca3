"""Tests on the residuals, from their sums."""

from __future__ import annotations

from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np

from streamols._core.residuals.basis import Basis
from streamols._core.residuals.findings import Findings, Powers
from streamols._inference.arithmetic import Floats
from streamols._inference.distributions import Test, chi_square_test, f_test

_DEPENDENT = 1e-11  # the share of a regressor's sum of squares that the rounding of the sums can leave
_ONE_ROW = 0.9  # of (Σu²)², which Σu⁴ reaches only if a single row makes up both
_BLURRED = 1e-9  # fitted values that differ by less than this share of themselves keep too few digits
_ROUNDINGS = 8  # residuals that differ by fewer are equal

SPANNED = "the predictors already span the square and the cube of the fitted value"
INSTRUMENTED = "with instruments the fitted value is itself correlated with the errors"


class Outcome(NamedTuple):
    test: Test
    effect: float = nan
    reason: str = ""


def undefined(reason: str) -> Outcome:
    return Outcome(Test(nan, nan, nan), nan, reason)


def shape(basis: Basis, sums: Powers) -> tuple[float, float]:
    """The plain moment skewness and excess kurtosis. NaN if the residuals are all equal."""
    mean, d2, d3, d4 = (total / basis.nobs for total in sums[:4])
    variance = d2 - mean**2
    if not variance > _DEPENDENT * d2 + _rounding_variance(basis):
        return nan, nan
    third = d3 - 3 * mean * d2 + 2 * mean**3
    fourth = d4 - 4 * mean * d3 + 6 * mean**2 * d2 - 3 * mean**4
    return third / variance**1.5, fourth / variance**2 - 3


def durbin_watson(basis: Basis, sums: Powers) -> float:
    squares = _sums_of_q(basis, sums)[0] + basis.nobs * (basis.mean_residual / basis.spread) ** 2
    return sums.steps / squares if squares else nan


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
    products = regressors.on_axes(findings.sums.square_sums)
    if findings.sums.gram.size:
        gram = regressors.on_axes(regressors.on_axes(findings.sums.gram).T)
        explained, rank = _explain_about_mean(gram, products)
    else:
        explained, rank = float(products[1:] @ products[1:]) / n, len(products) - 1
    return variance_test(basis, explained, rank, sums, "there is no predictor that varies")


def white(basis: Basis, findings: Findings, sums: Powers) -> Outcome:
    n = basis.nobs
    if _is_flat(basis, sums):
        return undefined("the fitted value is constant")
    gram = np.array([[n, sums.u1, sums.u2], [sums.u1, sums.u2, sums.u3], [sums.u2, sums.u3, sums.u4]])
    products = np.array([_sums_of_q(basis, sums)[0], sums.q_u1, sums.q_u2])
    explained, rank = _explain_about_mean(gram, products)
    return variance_test(basis, explained, rank, sums, "the fitted value is constant")


def reset(basis: Basis, findings: Findings, sums: Powers) -> Outcome:
    """The residuals are orthogonal to the predictors, so only the powers need those taken out."""
    if _is_flat(basis, sums):
        return undefined("the fitted value is constant")
    gram, products, vector_sums = _square_and_cube(findings)
    known = basis.on_axes(vector_sums.T)
    explained, rank = explain(gram - known.T @ known / basis.nobs, products, gram.diagonal())
    if not rank and sums.u4 > _ONE_ROW * sums.u2**2:
        return undefined("one row is so extreme that the powers of the others are lost in rounding")
    if not rank:
        return undefined(SPANNED)
    return added_terms(explained / float(findings.totals[2]), rank, basis.df_resid)


def added_terms(share: float, rank: int, df_resid: float) -> Outcome:
    """The F test of terms that would explain this share of the residual sum of squares."""
    if (df := df_resid - rank) <= 0:
        return undefined("there are too few rows")
    share = min(share, 1.0)
    return Outcome(f_test(share / rank * df / (1 - share) if share < 1 - 1e-13 else inf, rank, df), share)


def _square_and_cube(findings: Findings) -> tuple[Floats, Floats, Floats]:
    """Their products with each other, with the residual and with a row's vector."""
    sums, bulk = findings.sums.powers, findings.bulk
    if bulk and bulk.n_far and bulk.powers[2] > bulk.powers[0] * (_BLURRED * bulk.anchor) ** 2:
        # Beside the predictors, t·(t − far) and t²·(t − far) span the same, and are zero in the far row.
        far = bulk.far - bulk.anchor
        cubics = np.array([[0, -far, 1, 0], [0, 0, -far, 1]])
        gram = cubics @ bulk.powers[np.add.outer(range(4), range(4))] @ cubics.T
        return gram, cubics @ bulk.residual_sums, cubics @ bulk.vector_sums
    gram = np.array([[sums.v4, sums.v5], [sums.v5, sums.v6]])
    return gram, np.array([sums.e_v2, sums.e_v3]), findings.sums.power_sums


def _is_flat(basis: Basis, sums: Powers) -> bool:
    """Fitted values count in about the response's spread."""
    return not (sums.u2 - sums.u1**2 / basis.nobs) / basis.nobs > (1e-24 if basis.intercept else 1e-56)


def _rounding_variance(basis: Basis) -> float:
    """What rounding alone can leave of the variance of residuals that are their mean."""
    return (_ROUNDINGS * basis.resolution * basis.mean_residual / basis.spread) ** 2


def _sums_of_q(basis: Basis, sums: Powers) -> tuple[float, float]:
    """Σq and Σq², for q = d·(d + 2t): the squared residual less a constant, which no test sees."""
    twice = 2 * basis.mean_residual / basis.spread
    return sums.d2 + twice * sums.d1, sums.d4 + twice * (2 * sums.d3 + twice * sums.d2)


def variance_test(basis: Basis, explained: float, rank: int, sums: Powers, lack: str) -> Outcome:
    """n·R², for a regression of the squared residuals."""
    n, (q1, q2) = basis.nobs, _sums_of_q(basis, sums)
    total = q2 - q1**2 / n
    if not rank:
        return undefined(lack)
    if not total > _DEPENDENT * q2 + 4 * n * _rounding_variance(basis):
        return undefined("the residuals are all of one size")
    rsquared = min(explained / total, 1.0)
    return Outcome(chi_square_test(n * rsquared, rank), rsquared)


def _explain_about_mean(gram: Floats, products: Floats) -> tuple[float, int]:
    """The first regressor is the constant."""
    means = gram[1:, 0] / gram[0, 0]
    centred = gram[1:, 1:] - np.outer(means, gram[0, 1:])
    return explain(centred, products[1:] - means * products[0], gram.diagonal()[1:])


def explain(gram: Floats, products: Floats, squares: Floats) -> tuple[float, int]:
    """The explained sum of squares and the rank. `squares` is the diagonal before anything was taken out."""
    scales = np.divide(1.0, np.sqrt(abs(squares)), out=np.zeros(len(squares)), where=squares > 0)
    values, vectors = np.linalg.eigh(gram * scales * scales[:, None])
    kept = values > _DEPENDENT
    return float(((products * scales @ vectors)[kept] ** 2 / values[kept]).sum()), int(kept.sum())
