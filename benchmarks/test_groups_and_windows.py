"""`regress_by` and `rolling`, each against the fastest peer on the same polars frame."""

import numpy as np
import polars as pl
import pytest

import streamols as so


def make_frame(n_rows, n_predictors, n_groups=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_predictors, n_rows))
    columns = {f"x{j}": column for j, column in enumerate(X)}
    y = X.sum(axis=0) + rng.normal(size=n_rows)
    return pl.DataFrame(columns | {"y": y, "g": rng.integers(0, n_groups, n_rows)}), list(columns)


def group_peers(frame, x):
    def polars_ds():
        import polars_ds

        return frame.group_by("g").agg(polars_ds.lin_reg(*x, target="y", add_bias=True))

    def duckdb():
        import duckdb

        return duckdb.from_arrow(frame).aggregate("g, regr_slope(y, x0)").fetchnumpy()

    return {"DuckDB": duckdb} if len(x) == 1 else {"polars-ds": polars_ds}


def window_peers(frame, x, window):
    def polars_ds():
        import polars_ds

        if window is None:
            return frame.select(polars_ds.recursive_lin_reg(*x, target="y", start_with=8, add_bias=True))
        return frame.select(polars_ds.rolling_lin_reg(*x, target="y", window_size=window, add_bias=True))

    def polars_ols():
        import polars_ols  # noqa: F401

        fits, options = pl.col("y").least_squares, {"add_intercept": True, "mode": "coefficients"}
        if window is None:
            return frame.select(fits.expanding_ols(*x, **options))
        return frame.select(fits.rolling_ols(*x, window_size=window, **options))

    return {"polars-ols": polars_ols, "polars-ds": polars_ds}


@pytest.mark.parametrize(
    ("n_rows", "n_predictors", "n_groups", "target"),
    [
        (12, 2, 2, 2),
        (10_000, 3, 100, 2),
        (3_000_000, 3, 10_000, 4),
        (3_000_000, 1, 10_000, 1),
        (3_000_000, 1, 1_000_000, 1),
        (1_000_000, 10, 1000, 2),
        (300_000, 50, 100, 2),
    ],
)
def test_groups(race, n_rows, n_predictors, n_groups, target):
    frame, x = make_frame(n_rows, n_predictors, n_groups)
    race(lambda: so.regress_by(frame, "y", x, by="g").params, group_peers(frame, x), target)


@pytest.mark.parametrize("kind", ["sparse", "text"])
def test_group_keys(race, kind):
    frame, x = make_frame(3_000_000, 3, 10_000)
    frame = frame.with_columns(
        pl.col("g").hash() if kind == "sparse" else pl.format("shop {}", "g").alias("g")
    )
    race(lambda: so.regress_by(frame, "y", x, by="g").params, group_peers(frame, x))


@pytest.mark.parametrize(
    ("n_rows", "n_predictors", "window", "target"),
    [
        (12, 1, 5, 2),
        (10_000, 3, 250, 2),
        (1_000_000, 3, 250, 4),
        (1_000_000, 3, None, 2),
        (200_000, 10, 250, 2),
        (20_000, 50, 250, 2),
    ],
)
def test_rolling(race, n_rows, n_predictors, window, target):
    frame, x = make_frame(n_rows, n_predictors)
    race(lambda: so.rolling(frame, "y", x, window=window).params, window_peers(frame, x, window), target)


def test_a_long_window_against_a_short_one(race):
    frame, x = make_frame(1_000_000, 3)
    short = {"window 250": lambda: so.rolling(frame, "y", x, window=250)}
    race(lambda: so.rolling(frame, "y", x, window=25_000), short, target=1 / 1.5)
