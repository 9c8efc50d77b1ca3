"""The report from the sums, against libraries that print the same figures."""

import numpy as np
import pytest

import streamols as so


def sample(n_rows, n_predictors):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_predictors))
    return X, X @ rng.uniform(0.1, 1, n_predictors) + rng.standard_normal(n_rows)


def statsmodels_fit(X, y):
    import statsmodels.api as sm

    return sm.OLS(y, sm.add_constant(X)).fit()


@pytest.mark.parametrize(("n_rows", "target"), [(20, 2), (10_000, 2), (1_000_000, 5)])
def test_fit_and_coefficients_table(race, n_rows, target):
    pl, pds = pytest.importorskip("polars"), pytest.importorskip("polars_ds")
    X, y = sample(n_rows, 10)
    frame = pl.DataFrame(X).with_columns(y=y)
    report = pds.lin_reg_report(*frame.columns[:-1], target="y", add_bias=True)
    race(lambda: so.regress(X, y).coefficients, {"polars-ds": lambda: frame.select(report)}, target)


@pytest.mark.parametrize(
    ("form", "n_rows"), [("list", 10), ("array", 10), ("array", 10**4), ("array", 10**7)]
)
def test_slope_error_and_p(race, form, n_rows):
    from scipy.stats import linregress

    X, y = sample(n_rows, 1)
    x, y = (X[:, 0].tolist(), y.tolist()) if form == "list" else (X[:, 0], y)

    def ours():
        result = so.regress(x, y)
        return result.params[1], result.std_errors[1], result.pvalues[1]

    race(ours, {"scipy": lambda: linregress(x, y)})


@pytest.mark.parametrize(("n_rows", "n_predictors"), [(10, 1), (10_000, 10), (1_000_000, 10)])
def test_fit_and_printed_summary(race, n_rows, n_predictors):
    X, y = sample(n_rows, n_predictors)
    race(
        lambda: str(so.regress(X, y).summary()), {"statsmodels": lambda: str(statsmodels_fit(X, y).summary())}
    )


@pytest.mark.parametrize("n_rows", [10, 10_000, 1_000_000])
def test_blocks_and_f_test(race, n_rows):
    X, y = sample(n_rows, 4)

    def ours():
        result = so.regress(X, y)
        return result.blocks(["x0", "x1"], ["x2", "x3"]).changes, result.f_test([0, 1, -1, 0, 0])

    def theirs():
        fit = statsmodels_fit(X, y)
        return fit.compare_f_test(statsmodels_fit(X[:, :2], y)), fit.f_test([0, 1, -1, 0, 0])

    race(ours, {"statsmodels": theirs})


def test_stepwise_over_200_candidates(race):
    X, y = sample(1_000_000, 200)
    result = so.regress(X, y)
    race(lambda: result.stepwise().changes, {"our fit": lambda: so.regress(X, y).params}, target=1 / 2)


@pytest.mark.parametrize("n_predictors", [1, 10, 100])
def test_one_pass_durbin_watson(race, n_predictors):
    X, y = sample(20_000_000 // (n_predictors + 1), n_predictors)
    peers = {"our fit": lambda: so.regress(X, y).params}
    race(lambda: so.regress(X, y, durbin_watson=True).durbin_watson, peers, target=1 / 2.2)
