"""Other tools' least squares with an intercept. Each call returns the slopes."""

from functools import cache

import numpy as np


def normal_equations(X, y, w=None):
    """The quickest NumPy that we found: BLAS for every sum, and no copy of X unless there are weights."""
    if X.dtype.kind != "f":
        X = X.astype(float)
    y = y.astype(X.dtype, copy=False)
    weighted, w = (X, np.ones(len(X), X.dtype)) if w is None else (X * w[:, None], w)
    total, x_sums = w.sum(), w @ X
    gram = weighted.T @ X - np.outer(x_sums, x_sums) / total
    try:
        return np.linalg.solve(gram, weighted.T @ y - np.multiply.outer(x_sums, w @ y) / total).T
    except np.linalg.LinAlgError:
        return np.linalg.lstsq(gram, weighted.T @ y - np.multiply.outer(x_sums, w @ y) / total)[0].T


def one_dal(X, y):
    from sklearnex.linear_model import LinearRegression

    return LinearRegression().fit(X, y).coef_


def scikit_learn(X, y, w=None):
    from sklearn.linear_model import LinearRegression

    return LinearRegression().fit(X, y, w).coef_


def statsmodels(X, y, w=None):
    import statsmodels.api as sm

    return sm.WLS(y, sm.add_constant(X), 1.0 if w is None else w).fit().params[1:]


def polars_ds(frame, names):
    import polars_ds as pds

    fit = pds.lin_reg(*names, target="y", add_bias=True, null_policy="skip")
    estimates = frame.select(fit).item()  # null if it finds the columns collinear
    return np.full(len(names), np.nan) if estimates is None else estimates.to_numpy()[:-1]


def duck_db(frame):
    import duckdb

    return np.array(duckdb.sql("select regr_slope(y, x0) from frame").fetchall()[0])


def as_polars(X, y):
    import polars as pl

    columns = {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)}
    return pl.DataFrame(columns | {"y": y})


def on_arrays(X, y, w=None, slow=False):
    """Each peer on its favourite container, made outside the timing. `slow` adds those that never win."""
    frame = cache(lambda: as_polars(X, y))
    names = [f"x{j}" for j in range(X.shape[1])]
    peers = {"NumPy": lambda: normal_equations(X, y, w)}
    if w is None:  # with weights, oneDAL hands over to scikit-learn, and polars-ds fails on polars 2
        peers["oneDAL"] = lambda: one_dal(X, y)
        if y.ndim == 1 and len(names) <= 100:
            peers["polars-ds"] = lambda: polars_ds(frame(), names)
        if y.ndim == 1 and len(names) == 1:
            peers["DuckDB"] = lambda: duck_db(frame())
    if slow:
        peers["scikit-learn"] = lambda: scikit_learn(X, y, w)
        peers["statsmodels"] = lambda: statsmodels(X, y, w)
    return peers
