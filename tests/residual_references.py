"""Second-pass statistics straight from their definitions, in NumPy, for well-conditioned designs."""

import numpy as np
import pandas as pd
from scipy import stats


def chunks_of(frame, size):
    return (frame.iloc[start : start + size] for start in range(0, len(frame), size))


def mixed_frame(rng, n):
    """Numbers, factors, weights and clusters, with a curved, skewed and unevenly spread response."""
    a, b = rng.normal(size=n), rng.exponential(size=n)
    g, h = rng.integers(5, size=n), rng.integers(3, size=n)
    y = 1 + a + 0.5 * b + 0.3 * g - a * (h == 1) + 0.2 * a**2 + (1 + b) * rng.exponential(size=n)
    return pd.DataFrame(
        {"a": a, "b": b, "g": np.array(list("pqrst"))[g], "h": np.array(list("uvw"))[h], "y": y}
        | {"w": rng.uniform(0.2, 5, n), "f": rng.integers(1, 7, n), "firm": rng.integers(n // 8, size=n)}
    )


class Reference:
    """`X` includes the constant, if there is one. Weights are precision weights."""

    def __init__(self, X, y, weights=None, intercept=True):
        self.X, self.y, self.intercept = np.asarray(X, float), np.asarray(y, float), intercept
        self.n, self.k = self.X.shape
        self.root = np.ones(self.n) if weights is None else np.sqrt(np.asarray(weights, float))
        self.q, r = np.linalg.qr(self.X * self.root[:, None])
        self.bread = np.linalg.inv(r)
        self.fitted = self.X @ (self.bread @ (self.q.T @ (self.y * self.root)))
        self.e = (self.y - self.fitted) * self.root
        self.h = (self.q**2).sum(axis=1)
        self.df = self.n - self.k
        self.s = np.sqrt(self.e @ self.e / self.df)

    def influence(self):
        e, h, s = self.e, self.h, self.s
        others = np.sqrt((e @ e - e**2 / (1 - h)) / (self.df - 1))
        centred = h - self.intercept * self.root**2 / (self.root**2).sum()
        moves = self.q @ self.bread.T * (e / (1 - h))[:, None]
        w = self.root**2
        spread = self.fitted - np.average(self.fitted, weights=w)
        return {
            "fitted": self.fitted,
            "residual": e / self.root,
            "standardized": e / s,
            "studentized": e / s / np.sqrt(1 - h),
            "deleted": e / self.root / (1 - h),
            "deleted_studentized": e / others / np.sqrt(1 - h),
            "leverage": h,
            "centered_leverage": centred,
            "mahalanobis": centred * (self.n - self.intercept),
            "cooks_distance": e**2 * h / (self.k * s**2 * (1 - h) ** 2),
            "dffits": e * np.sqrt(h) / (others * (1 - h)),
            "observed": self.y,
            "standardized_fitted": spread / np.sqrt(np.average(spread**2, weights=w) * self.n / (self.n - 1)),
            "adjusted_fitted": self.y - e / self.root / (1 - h),
            "covratio": (others / s) ** (2 * self.k) / (1 - h),
            "dfbetas": moves / others[:, None] / np.linalg.norm(self.bread, axis=1),
        }

    def statistics(self):
        e, fitted = self.e, self.fitted
        u = (fitted - self.intercept * fitted.mean()) / fitted.std()
        wider = Reference(np.column_stack([self.X, u**2, u**3]), self.y, self.root**2)
        return {
            "durbin_watson": (np.diff(e) ** 2).sum() / (e @ e),
            "skewness": stats.skew(e, bias=False),
            "kurtosis": stats.kurtosis(e, bias=False),
            "press": ((e / (1 - self.h)) ** 2).sum(),
            "share_beyond_2": np.mean(abs(e) > 2 * self.s),
            "share_beyond_3": np.mean(abs(e) > 3 * self.s),
            "breusch_pagan": self.n * self._rsquared(self.X),
            "white": self.n * self._rsquared(np.column_stack([u, u**2])),
            "reset": (e @ e - wider.e @ wider.e) / 2 / wider.s**2,
            "jarque_bera": stats.jarque_bera(e).statistic,
        }

    def covariance(self, kind, cluster=None, lags=None):
        scores = self.q * (self.e / (1 - self.h) ** {"HC2": 0.5, "HC3": 1}.get(kind, 0))[:, None]
        factor = self.n / self.df if kind == "HC1" else 1
        if kind == "cluster":
            scores = pd.DataFrame(scores).groupby(np.asarray(cluster)).sum().to_numpy()
            factor = len(scores) / (len(scores) - 1) * (self.n - 1) / self.df
        meat = scores.T @ scores
        for lag in range(1, (lags or 0) + 1):
            cross = scores[lag:].T @ scores[:-lag]
            meat += (1 - lag / (lags + 1)) * (cross + cross.T)
        return factor * self.bread @ meat @ self.bread.T

    def _rsquared(self, regressors):
        X, squares = np.column_stack([np.ones(self.n), regressors]), self.e**2
        return 1 - np.var(squares - X @ np.linalg.lstsq(X, squares, rcond=None)[0]) / np.var(squares)


def statistics_of(summary, names):
    values = {name: getattr(summary, name) for name in names}
    return {name: getattr(value, "statistic", value) for name, value in values.items()}
