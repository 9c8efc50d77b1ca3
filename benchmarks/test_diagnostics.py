"""Fit plus a second pass, against the libraries that give the same figures."""

import numpy as np
import pytest

import streamols as so

sm = pytest.importorskip("statsmodels.api")

SIZES = [(10, 1), (10_000, 10), (1_000_000, 10)]
sizes = pytest.mark.parametrize(("n", "p"), SIZES)


def sample(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, X.sum(axis=1) + rng.normal(size=n)


def statsmodels_fit(X, y, **options):
    return sm.OLS(y, sm.add_constant(X)).fit(**options)


def as_polars(X, y):
    polars = pytest.importorskip("polars")
    return polars.DataFrame({f"x{j}": column for j, column in enumerate(X.T)} | {"y": y})


@sizes
def test_fit_and_diagnose(race, n, p):
    X, y = sample(n, p)

    def statsmodels():
        from statsmodels.stats import diagnostic, stattools

        fit = statsmodels_fit(X, y)
        return (
            stattools.durbin_watson(fit.resid),
            diagnostic.het_breuschpagan(fit.resid, fit.model.exog),
            stattools.jarque_bera(fit.resid),
            fit.get_influence().cooks_distance,
        )

    race(lambda: so.regress(X, y).diagnose(X, y), {"statsmodels": statsmodels}, 40 if n > 10_000 else 2)


@sizes
def test_fit_and_hc3(race, n, p):
    X, y = sample(n, p)
    frame = as_polars(X, y)

    def polars_ds():
        import polars_ds as pds

        return frame.select(pds.lin_reg_report(*frame.columns[:-1], target="y", add_bias=True, std_err="hc3"))

    peers = {"polars-ds": polars_ds, "statsmodels": lambda: statsmodels_fit(X, y, cov_type="HC3").bse}
    race(lambda: so.regress(X, y).robust(X, y).std_errors, peers, 5 if n > 10_000 else 2)


@pytest.mark.parametrize(
    ("n", "p", "n_clusters"), [(n, p, n // 100 + 3) for n, p in SIZES] + [(10**6, 10, 500_000)]
)
def test_fit_and_clustered_errors(race, n, p, n_clusters):
    X, y = sample(n, p)
    groups = np.random.default_rng(1).permutation(n) % n_clusters
    race(
        lambda: so.regress(X, y).robust(X, y, cluster=groups).std_errors,
        {"statsmodels": lambda: statsmodels_fit(X, y, cov_type="cluster", cov_kwds={"groups": groups}).bse},
    )


@sizes
def test_fit_and_newey_west(race, n, p):
    X, y = sample(n, p)
    race(
        lambda: so.regress(X, y).robust(X, y, lags=4).std_errors,
        {"statsmodels": lambda: statsmodels_fit(X, y, cov_type="HAC", cov_kwds={"maxlags": 4}).bse},
    )


@sizes
def test_fit_and_influence(race, n, p):
    X, y = sample(n, p)
    race(
        lambda: so.regress(X, y).influence(X, y),
        {"statsmodels": lambda: statsmodels_fit(X, y).get_influence().cooks_distance},
    )


@sizes
def test_intervals(race, n, p):
    X, y = sample(n, p)
    ours, theirs, design = so.regress(X, y), statsmodels_fit(X, y), np.column_stack([np.ones(n), X])

    def statsmodels():
        prediction = theirs.get_prediction(design)
        return prediction.conf_int(), prediction.conf_int(obs=True)

    race(lambda: ours.intervals(X), {"statsmodels": statsmodels})
