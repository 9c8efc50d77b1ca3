"""Data to race on, and how many digits of a contestant's slopes are right."""

from functools import cache

import numpy as np

import streamols as so

CELLS = 37_500_000  # 300 MB of float64


@cache
def _noise():
    return np.random.default_rng(0).standard_normal(120_000_000)


def ordinary(n, p, noise=1.0):
    """Independent normal predictors, and a response of which they explain half."""
    X = _noise()[: n * p].reshape(n, p)
    return X, X @ np.full(p, p**-0.5) + 2 + noise * _noise()[-n:]


def nearly_perfect(n, p):
    return ordinary(n, p, noise=1e-7)


def collinear_pair(n, p):
    X, y = ordinary(n, p)
    X = X.copy()
    X[:, -1] = X[:, 0] + 1e-6 * X[:, -1]
    return X, y


def all_collinear(n, p):
    """Mixed so that the singular values fall evenly from 1 to 1e-6: no few columns are to blame."""
    X, y = ordinary(n, p, noise=1e-5)
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(p, p)))[0]
    return X @ (np.logspace(0, -6, p)[:, None] * rotation), y


def timestamps(n, p):
    X, y = ordinary(n, p)
    X = X.copy()
    X[:, 0] = 1.7e9 + np.arange(n)
    return X, y + np.linspace(0, 3, n)


def correct_digits(X, y, w=None):
    """The reference is the exact tile, which the tests hold to exact rationals.

    Scaling by a power of two changes no digit, and puts the response beyond the fast tile's range.
    """
    reference = cache(
        lambda: so.LinearRegression(missing="drop").fit(X, y * np.float64(2**300), w).coef_ / 2.0**300
    )

    def digits(slopes):
        error = np.max(np.abs(np.reshape(slopes, reference().shape) - reference())) / np.max(
            np.abs(reference())
        )
        return float(np.clip(-np.log10(max(error, 1e-16)), 0, 16))

    return digits
