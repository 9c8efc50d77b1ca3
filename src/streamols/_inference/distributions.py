"""Tail areas and quantiles, of numbers or arrays. Each is NaN where there are no degrees of freedom."""

from functools import cache
from numbers import Real
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np


class Test(NamedTuple):
    """The outcome of a test. The `df` of an F test is a pair: the numerator's and the denominator's."""

    statistic: float
    df: float | tuple[float, float]
    pvalue: float


@cache
def _special() -> ModuleType:
    from scipy import special

    return special


def t_two_tails(t: Any, df: Any) -> Any:
    return 2 * _special().stdtr(df, -abs(t))


def f_tail(f: Any, df1: Any, df2: Any) -> Any:
    return _special().fdtrc(df1, df2, f)


def log_f_tail(f: Any, df1: Any, df2: Any) -> Any:
    """For ranking tests whose p-values underflow: there it takes the continued fraction's first term."""
    a, b = df2 / 2, df1 / 2
    with np.errstate(all="ignore"):
        tail, odds = f_tail(f, df1, df2), f * df1 / df2
        far = -a * np.log1p(odds) - b * np.log1p(1 / odds) - np.log(a) - _special().betaln(a, b)
        return np.where(tail < 1e-280, far - np.log1p((a + b) / (a + 1) / -(1 + odds)), np.log(tail))


def chi_square_tail(statistic: Any, df: Any) -> Any:
    return _special().chdtrc(df, statistic)


def t_critical(alpha: float, df: float) -> float:
    """The t that leaves `alpha` in the two tails together."""
    if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise ValueError(f"alpha must lie between 0 and 1, as 0.05 does for 95% confidence, not {alpha!r}")
    return -float(_special().stdtrit(df, float(alpha) / 2))


def f_test(statistic: float, df1: float, df2: float) -> Test:
    return Test(float(statistic), (df1, df2), float(f_tail(statistic, df1, df2)))


def chi_square_test(statistic: float, df: float) -> Test:
    return Test(float(statistic), df, float(chi_square_tail(statistic, df)) if df else float("nan"))
