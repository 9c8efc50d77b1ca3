"""Panels, and their regressions on dummies in exact rational arithmetic."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
from exact import root

DESIGNS = ("easy", "chained", "disconnected", "singletons")


def panel(design="easy", n_workers=24, n_years=5, seed=0):
    rng = np.random.default_rng(seed)
    n = n_workers * n_years
    worker, year, n_firms = np.arange(n) // n_years, np.arange(n) % n_years, max(n_workers // 2, 4)
    firm = rng.integers(n_firms, size=n)
    if design == "chained":
        firm = (worker + (year >= 1 + worker % (n_years - 1))) // 2
    elif design == "disconnected":
        firm = rng.integers(n_firms // 3, size=n) * 3 + worker % 3
    elif design == "singletons":  # the last firm's row goes, and then each in turn is alone
        worker[-7:] = n_workers + np.array([0, 0, 1, 1, 2, 2, 3])
        firm[-7:] = [0, n_firms, n_firms, n_firms + 1, n_firms + 1, n_firms + 2, 1]
    ability, pay = rng.normal(size=n_workers + 4)[worker], rng.normal(size=n_firms + 3)[firm]
    shock, z1, z2, a, b = rng.normal(size=(5, n))
    x = z1 - z2 + ability + shock + rng.normal(size=n)
    columns = {"worker": worker, "firm": firm, "year": 2000 + year, "a": a + pay, "b": b, "x": x, "z1": z1}
    columns |= {
        "z2": z2,
        "w": rng.uniform(0.2, 5, n),
        "y": a - 2 * b + x / 2 + ability + pay + year / 3 + shock,
    }
    return pd.DataFrame(columns)


def without_singletons(frame, factors):
    while (
        alone := np.any([~frame.duplicated(name.split(":"), keep=False) for name in factors], axis=0)
    ).any():
        frame = frame[~alone]
    return frame


def fractions(values):
    return np.array([Fraction(value) for value in np.asarray(values).tolist()], dtype=object)


def inverse(matrix):
    size = len(matrix)
    both = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for k in range(size):
        both[k] = both[k] / both[k, k]
        for i in set(range(size)) - {k}:
            both[i] = both[i] - both[i, k] * both[k]
    return both[:, size:]


class Dummies:
    """Gram-Schmidt takes each level out in turn. `columns` has exact values for any that floats would
    round."""

    def __init__(self, frame, x, factors, weights=None, endogenous=(), instruments=(), columns=None):
        self.frame = frame = without_singletons(frame, factors) if factors else frame
        self.n, self.w = (
            len(frame),
            fractions(np.ones(len(frame), int) if weights is None else frame[weights]),
        )
        self.codes = [frame.groupby(name.split(":")).ngroup().to_numpy() for name in factors]
        names = [*x, *endogenous, "y", *instruments]
        values = {
            name: (columns or {})[name][frame.index] if name in (columns or {}) else fractions(frame[name])
            for name in names
        }
        dummies = [fractions(1 * (codes == k)) for codes in self.codes for k in range(codes.max() + 1)]
        left, self.rank = self._less(dummies or [fractions(np.ones(self.n, int))], values)
        self.ss_total = self._square(
            self._less([fractions(np.ones(self.n, int))], {"y": values["y"]})[0]["y"]
        )
        self.ss_within = self._square(left["y"])
        rest = self._less([left[name] for name in (*x, *instruments)], {n: left[n] for n in endogenous})[0]
        real = np.array([left[name] for name in (*x, *endogenous)]).T
        self.X = np.array([left[name] - rest.get(name, 0) for name in (*x, *endogenous)]).T
        self.bread = inverse((self.X.T * self.w).dot(self.X))
        slopes = self.bread.dot((self.X.T * self.w).dot(left["y"]))
        self.e = left["y"] - real.dot(slopes)
        self.params, self.ss_residual = slopes.astype(float), self._square(self.e)
        self.fitted = (values["y"] - self.e).astype(float)

    def _square(self, column):
        return (column * self.w).dot(column)

    def _less(self, basis, values):
        rank, values = 0, dict(values)
        while basis:
            first, *basis = basis
            if length := self._square(first):
                rank, weighted = rank + 1, first * self.w / length
                basis = [
                    other - share * first if (share := weighted.dot(other)) else other for other in basis
                ]
                values = {name: other - weighted.dot(other) * first for name, other in values.items()}
        return values, rank

    def errors(self, df):
        return np.array([root(self.ss_residual * v / df) for v in self.bread.diagonal()])

    def sandwich(self, *clusters):
        """Without any small-sample factor. With no clusters, each row is one."""
        influence = (self.X.T * (self.w * self.e)).T.dot(self.bread).astype(float)
        ways = [list(c) for size in range(len(clusters)) for c in combinations(clusters, size + 1)]
        sums = [
            (len(c), pd.DataFrame(influence).groupby(self.frame.groupby(c).ngroup().to_numpy()).sum())
            for c in ways
        ]
        return (
            sum((-1) ** (size + 1) * s.T @ s for size, s in sums).to_numpy()
            if ways
            else influence.T @ influence
        )
