import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from rationals import centred_products, exactly

import streamols as so
from streamols._core import Rows, predict, residuals, solve, summarise
from streamols._core.residuals import clusters, findings, per_row, sandwich, survey
from streamols._core.residuals.basis import Basis

N = 700


class Case:
    """Two numbers and a factor, with a fifth of the rows excluded and spoilt."""

    def __init__(self, rng):
        data, codes = rng.normal(size=(N, 3)), rng.integers(0, 3, N, dtype=np.int32)
        self.selected = rng.random(N) < 0.8
        self.design = np.column_stack([np.ones(N), data[:, :2], np.eye(3)[codes, 1:]])[self.selected]
        self.y = data[self.selected, 2]
        data[~self.selected], codes[~self.selected] = np.inf, 99
        self.rows = Rows([data], None, [(codes, 3, -1)], self.selected)
        self.basis = Basis(solve(summarise(self.rows), [0, 1, 4, 5], [2]), frozenset({4, 5}), False)
        self.axes = np.linalg.qr(self.design)[0]
        self.residual = self.y - self.axes @ (self.axes.T @ self.y)
        self.leverage = (self.axes**2).sum(axis=1)
        self.std = np.linalg.norm(self.residual) / np.sqrt(len(self.y) - 5)


@pytest.fixture
def case(rng):
    return Case(rng)


def test_a_residual_of_wide_integers_is_rounded_once(rng):
    x = rng.integers(0, 10**9, 50)
    y = 1_700_000_000_000_000_000 + 7 * x + rng.integers(-5, 5, 50)
    data = np.column_stack([x, y])
    (xx, xy), _ = centred_products(data)
    centred = exactly(data) - exactly(data).sum(axis=0) / 50
    ours = residuals(solve(summarise(Rows([data])), [0], [1]), Rows([data]), [0], [1])
    assert_allclose(ours[:, 0], (centred[:, 1] - xy / xx * centred[:, 0]).astype(float), atol=1e-12)


def test_several_responses_are_predicted_together(rng):
    data = rng.normal(size=(90, 7))
    fit = solve(summarise(Rows([data])), range(3), range(3, 7))
    fitted = data[:, :3] @ fit.slopes.T + fit.constants
    assert_allclose(predict(fit, Rows([data]), range(3)), fitted, atol=1e-14)
    assert_allclose(residuals(fit, Rows([data]), range(3), range(3, 7)), data[:, 3:] - fitted, atol=1e-14)


def test_influence_is_that_of_the_hat_matrix(case):
    out = np.empty((len(per_row.SAVED), N))
    case.basis.require_fitted_rows(per_row.influence(case.rows, case.basis, 0.0, 1.0, out, None, 0, N))
    ours = dict(zip(per_row.SAVED, out[:, case.selected], strict=True))
    assert_allclose(ours["leverage"], case.leverage)
    assert_allclose(ours["studentized"], case.residual / case.std / np.sqrt(1 - case.leverage))
    assert np.isnan(out[:, ~case.selected]).all()


def test_a_new_rows_weight_divides_its_noise(case, rng):
    out, weights = np.empty((5, N)), rng.uniform(0.1, 9, N)
    first, second = np.flatnonzero(case.selected)[:2]
    weights[[first, second]] = 0, np.nan
    per_row.intervals(case.rows, case.basis, case.basis.predictors, None, 2.0, True, out, 0, N, weights)
    fitted, mean_low, _, _, high = out[:, case.selected]
    assert_allclose(fitted - mean_low, 2 * case.std * np.sqrt(case.leverage))
    with np.errstate(divide="ignore"):
        assert_allclose(high - fitted, 2 * case.std * np.sqrt(case.leverage + 1 / weights[case.selected]))


def test_each_sandwich_sums_its_scores(case):
    basis, scores = case.basis, case.axes * case.residual[:, None]
    codes = (np.arange(N) % 9).astype(np.int32)
    by_cluster = np.eye(9)[codes[case.selected]].T @ scores
    sums = np.zeros((9, clusters.width_of(basis)))
    clusters.add_scores(case.rows, basis, np.empty(N, np.uint8), codes, sums, np.zeros(9, np.uint8), 0, N)
    lagged = scores[1:].T @ scores[:-1]
    for meat, expected in [
        (sandwich.heteroskedastic(case.rows, basis, 0, 0, N)[1], scores.T @ scores),
        (sandwich.square(sums), by_cluster.T @ by_cluster),
        (sandwich.autocorrelated(case.rows, basis, 1, 0, N)[1], 2 * scores.T @ scores + lagged + lagged.T),
    ]:
        assert_allclose(abs(basis.on_terms(meat)) * basis.unit**2 / basis.nobs, abs(expected), atol=1e-12)


def test_findings_of_segments_join_to_those_of_all_rows(case):
    found = findings.merge(
        *(survey.survey(case.rows, case.basis, True, 5, 0, *ends) for ends in [(0, 333), (333, N)])
    )
    r = case.residual / case.std
    assert_allclose([found.sums.powers.d4, found.sums.powers.steps], [(r**4).sum(), (np.diff(r) ** 2).sum()])
    worst = np.argsort(-abs(r) / np.sqrt(1 - case.leverage))[:5]
    assert_array_equal(found.outliers.rows, np.flatnonzero(case.selected)[worst])
    x_edges, y_edges, counts = found.grids[1].read()
    studentized = r / np.sqrt(1 - case.leverage)
    assert_array_equal(counts, np.histogram2d(case.leverage, studentized, [x_edges, y_edges])[0])


@pytest.mark.parametrize("level", [1e2, 1e5, 1e8])
@pytest.mark.parametrize("n", [200, 6000])
def test_residuals_far_from_zero_keep_their_shape_and_tests(rng, level, n):
    x = rng.normal(size=n)
    x -= x.mean()
    y = level + x + rng.normal(size=n)
    result = so.regress(x, y, fit_intercept=False)
    summary = result.diagnose(x, y)._summary
    e = (y - level) - result.params[0] * x

    def n_rsquared(*regressors):
        design, squares = np.column_stack([np.ones(n), *regressors]), e * (e + 2 * level)
        return n * np.var(design @ np.linalg.lstsq(design, squares)[0]) / np.var(squares)

    assert_allclose(
        [
            summary.skewness,
            summary.kurtosis,
            summary.jarque_bera[0],
            summary.breusch_pagan[0],
            summary.white[0],
        ],
        [
            scipy.stats.skew(e, bias=False),
            scipy.stats.kurtosis(e, bias=False),
            scipy.stats.jarque_bera(e)[0],
            n_rsquared(x),
            n_rsquared(x, x * x),
        ],
        rtol=1e-6,
        atol=1e-7,
    )
    table = summary.residual_statistics
    stds = dict(zip(table["statistic"], table["std"], strict=True))
    assert_allclose([stds["residual"], stds["standardized"] * result.residual_std], e.std(ddof=1), rtol=1e-7)


def test_residuals_that_differ_only_by_rounding_have_no_shape():
    x = np.linspace(-1, 1, 41)
    y = 5.3 + 0.7 * x
    summary = so.regress(x, y, fit_intercept=False).diagnose(x, y)._summary
    assert np.isnan([summary.kurtosis, summary.breusch_pagan[0]]).all()


@pytest.mark.parametrize("clustered", [False, True])
def test_a_robust_interval_is_nan_where_its_variance_is_only_rounding(rng, clustered):
    level = np.arange(90) % 3
    data = {"g": np.array(["a", "b", "c"])[level], "y": rng.normal(size=90)}
    if not clustered:
        data["y"][level == 1] = 0.3
    options = {"cluster": np.where(level == 1, -1, np.arange(90) % 7)} if clustered else {"kind": "HC1"}
    limits = so.regress(data, "y").robust(data, **options).intervals(data)
    assert_array_equal(np.isnan(limits["mean_low"]), level == 1)
    assert np.isfinite(limits["fitted"]).all()


@pytest.mark.parametrize("extreme", [1e2, 1e4, -1e7, 1e9])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("chunk", [1, 120])
def test_reset_is_exact_with_one_extreme_x(rng, extreme, weighted, chunk):
    X, weights = rng.normal(size=(120, 2)), rng.uniform(0.5, 2, 120) if weighted else np.ones(120)
    X[0, 0] = extreme
    y = X @ [1, 0.5] + rng.normal(size=120) + 0.2 * X[:, 1] ** 2

    def regress_exactly(data):
        products = centred_products(data, weights)
        for j in range(len(products) - 1):
            products[j] = products[j] / products[j, j]
            for i in {*range(len(products))} - {j}:
                products[i] = products[i] - products[i, j] * products[j]
        return products[:-1, -1], products[-1, -1]

    slopes, restricted = regress_exactly(np.column_stack([X, y]))
    fitted = exactly(X) @ slopes
    _, full = regress_exactly(np.column_stack([exactly(X), fitted**2, fitted**3, exactly(y)]))
    parts = [
        {"a": X[k, 0], "b": X[k, 1], "y": y[k], "w": weights[k]}
        for k in np.split(np.arange(120), 120 // chunk)
    ]
    reset = so.regress(parts, "y", weights="w").diagnose(parts)._summary.reset
    assert_allclose(reset[0], float((restricted - full) / 2 / (full / 115)), rtol=1e-5)


def test_reset_says_when_one_row_hides_the_others_powers(rng):
    x, y = np.append(rng.normal(size=99), 1e14), np.append(rng.normal(size=99), 1e14)
    assert "one row" in so.regress(x, y).diagnose(x, y)._summary.reasons["reset"]
