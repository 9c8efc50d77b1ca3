import numpy as np
import pytest
from numpy.testing import assert_allclose
from rationals import centred_products

from streamols._core import Rows, solve, summarise
from streamols._core.solve import correlation, hypotheses, sweeping, tableau


def least_squares(X, y):
    design = np.column_stack([np.ones(len(y)), X])
    params = np.linalg.lstsq(design, y)[0]
    return params, y - design @ params, np.linalg.inv(design.T @ design)


@pytest.fixture
def data(rng):
    return rng.normal(size=(80, 4)) @ rng.normal(size=(4, 4)) + 2


def test_slopes_of_nearly_collinear_columns_are_correctly_rounded(rng):
    x = rng.normal(size=50)
    data = np.column_stack([x, x + 1e-6 * rng.normal(size=50), rng.normal(size=50)])
    (a, b, p), (_, c, q), _ = centred_products(data)
    exact = np.array([c * p - b * q, a * q - b * p]) / (a * c - b * b)
    assert_allclose(solve(summarise(Rows([data])), [0, 1], [2]).slopes[0], exact.astype(float), rtol=3e-16)


def test_refinement_gives_the_slopes_of_the_factorization(rng):
    data = rng.normal(size=(390, 161))
    fit = solve(summarise(Rows([data])), range(160), [160], slopes_only=True)
    assert not fit.factorised
    assert_allclose(fit.slopes[0], least_squares(data[:, :160], data[:, 160])[0][1:], atol=1e-13)


def test_a_sweep_finds_what_a_term_adds(data):
    sweep = sweeping.Sweep(tableau.Candidates(summarise(Rows([data])), [[0], [1, 2]], 3, True, 0.0))
    sweep.enter(0)
    total, without, both = (np.linalg.norm(least_squares(data[:, :k], data[:, 3])[1]) for k in (0, 1, 3))
    rank, added, left, _ = sweep.trial(1)
    assert_allclose([rank, added**2, left], [2, (without**2 - both**2) / total**2, both / total])


def test_a_hypothesis_has_walds_distance(data, rng):
    params, _, inverse = least_squares(data[:, :3], data[:, 3])
    weights, values = rng.normal(size=(2, 4)), rng.normal(size=2)
    directions, gaps = hypotheses.whiten(solve(summarise(Rows([data])), range(3), [3]), 0, weights, values)
    miss = weights @ params - values
    assert_allclose(gaps @ gaps, miss @ np.linalg.solve(weights @ inverse @ weights.T, miss))
    assert_allclose(directions @ directions.T, np.eye(2), atol=1e-15)


def test_correlations_of_columns_and_of_consecutive_residuals(data):
    moments = summarise(Rows([data]), serial=True)
    residuals = least_squares(data[:, :3], data[:, 3])[1]
    r, _ = correlation.correlate(moments, np.arange(3), np.full(3, 3), True)
    assert_allclose(r, np.corrcoef(data.T)[3, :3])
    expected = (np.diff(residuals) ** 2).sum() / (residuals @ residuals)
    assert_allclose(correlation.durbin_watson(solve(moments, range(3), [3]), 0), expected)
