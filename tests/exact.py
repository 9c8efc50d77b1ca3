"""Least squares in exact rational arithmetic: the reference for the ten-digit promise."""

from dataclasses import dataclass
from fractions import Fraction
from math import isqrt, lcm, sqrt

import numpy as np


def integers(column):
    """A column as Python integers, and the denominator that they share."""
    values = np.asarray(column)
    ratios = [
        (v if isinstance(v, np.longdouble) else Fraction(v)).as_integer_ratio() for v in values.tolist()
    ]
    denominator = lcm(*{d for _, d in ratios})
    return np.array([n * (denominator // d) for n, d in ratios], dtype=object), denominator


def gram(columns, weights=None):
    """Σ w·a·b for every pair of columns."""
    scaled = [integers(column) for column in columns]
    w, w_denominator = integers(weights) if weights is not None else (1, 1)
    out = [[None] * len(scaled) for _ in scaled]
    for i, (a, a_denominator) in enumerate(scaled):
        weighted = a * w
        for j, (b, b_denominator) in enumerate(scaled[: i + 1]):
            out[i][j] = out[j][i] = Fraction(weighted.dot(b), a_denominator * b_denominator * w_denominator)
    return out


def sweep(matrix, pivots):
    """Goodnight's sweep: the swept block becomes minus its inverse."""
    a = [row[:] for row in matrix]
    for k in pivots:
        pivot, row = a[k][k], a[k][:]
        for i in range(len(a)):
            for j in range(len(a)):
                if i != k and j != k:
                    a[i][j] -= row[i] * row[j] / pivot
            a[i][k] = a[k][i] = row[i] / pivot
        a[k][k] = -1 / pivot
    return a


def root(value):
    """The square root of a fraction of any size, as a float."""
    shift = max(0, 200 - value.numerator.bit_length() + value.denominator.bit_length()) // 2
    return float(Fraction(isqrt((value.numerator << 2 * shift) // value.denominator), 1 << shift))


@dataclass
class Exact:
    n: int
    params: list
    variance_factors: list
    ss_residual: Fraction
    ss_total: Fraction

    def std_errors(self, floor=0):
        variance = max(self.ss_residual, Fraction(floor) * self.ss_total) / (self.n - len(self.params))
        return np.array([root(variance * factor) for factor in self.variance_factors])


def exact_fit(X, y, weights=None, intercept=True):
    """`X` is a matrix, a vector, or a list of columns."""
    columns = X if isinstance(X, list) else list(np.asarray(X).reshape(len(y), -1).T)
    matrix = gram([np.ones(len(y), dtype=int)] * intercept + columns + [y], weights)
    k = len(matrix) - 1
    solved = sweep(matrix, range(k))
    return Exact(
        n=len(y) if weights is None else int(np.count_nonzero(weights)),
        params=[solved[j][k] for j in range(k)],
        variance_factors=[-solved[j][j] for j in range(k)],
        ss_residual=solved[k][k],
        ss_total=sweep(matrix, range(intercept))[k][k],
    )


def assert_ten_digits(result, exact):
    """The promise of docs/accuracy.md, floors included."""
    params = np.array([float(b) for b in exact.params])
    floored = exact.std_errors(floor=1e-16)
    allowed = 1e-10 * np.maximum(np.abs(params), floored * max(1, sqrt(exact.n / 1e4)))
    assert result.aliased == []
    np.testing.assert_array_less(np.abs(result.params - params), allowed + 5e-324)
    if exact.ss_residual >= Fraction(1e-16) * exact.ss_total:
        np.testing.assert_allclose(result.std_errors, floored, rtol=1e-10)
    if 1e-280 < exact.ss_total < 1e280:
        total, residual = float(exact.ss_total), float(exact.ss_residual)
        assert abs(result.ss_total - total) <= 1e-10 * total
        assert abs(result.ss_residual - residual) <= 1e-10 * max(residual, 1e-16 * total)
        assert result.ss_residual >= 0
    rsquared = float(1 - exact.ss_residual / exact.ss_total)
    assert abs(result.rsquared - rsquared) <= 1e-10 * max(rsquared, 1e-8)
