"""Chunks that have few rows for their width, which the earlier rows' error budget lets take the fast tile."""

import pickle

import numpy as np
import pytest
from exact import assert_ten_digits, exact_fit

import streamols as so


def fed(step, *arrays, model=None):
    model = model or so.LinearRegression(missing="drop")
    for start in range(0, len(arrays[0]), step):
        model.partial_fit(*(array[start : start + step] for array in arrays))
    return model


def is_rounded(model):
    return model._fitted.moments.rounded


def assert_as_exact_tile(model, X, y, weights=None):
    """Scaled by a power of two, the response is beyond the fast tile's range."""
    reference = so.LinearRegression(missing="drop").fit(X, y * 2.0**300, weights)
    assert not is_rounded(reference)
    ours, theirs = model.result(), reference.result()
    np.testing.assert_allclose(ours.std_errors, theirs.std_errors / 2.0**300, rtol=1e-10)
    np.testing.assert_allclose(ours.tvalues, theirs.tvalues, rtol=1e-10, atol=1e-10)
    assert ours.llf == pytest.approx(theirs.llf + ours.nobs * 300 * np.log(2))
    assert (ours.nobs, ours.n_dropped) == (theirs.nobs, theirs.n_dropped)


def test_short_chunks_of_a_clock_keep_ten_digits(rng):
    X = 1_700_000_000_000_000_000 + rng.integers(0, 300, size=(120, 19))
    y = (X - X[0]).sum(axis=1) + rng.integers(0, 3000, 120)
    model = fed(7, X, y)
    assert is_rounded(model)
    assert_ten_digits(model.result(), exact_fit(X, y))


@pytest.mark.parametrize("step", [2, 3, 5, 64, 301])
@pytest.mark.parametrize("width", [18, 23, 24, 61])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32])
def test_any_shape_and_layout_gives_the_exact_tiles_answer(rng, step, width, form):
    X = form(rng.normal(size=(700, width)) * np.logspace(-8, 8, width) + np.logspace(-5, 11, width))
    y, weights = rng.normal(size=700), rng.random(700) if step % 2 else None
    model = fed(step, X, y, *[weights] * (step % 2))
    assert is_rounded(model)
    assert_as_exact_tile(model, X, y, weights)


def spoil(X, y, weights, how):
    if how == "a near-perfect fit":
        y[:] = X.sum(axis=1) + 1e-7 * y
    elif how == "columns that come to agree":
        X[300:, 1] = 1e7 * X[300:, 0] + X[300:, 1]
        X[300:, 0] *= 1e7
    elif how == "a jump":
        X[300:] += 1e8
    elif how == "a heavy row":
        X[333] += 1e4
        weights[333] = 1e14
    elif how == "a late column":
        X[:300, 5] = 0.1
    elif how == "extreme sizes":
        X[:, 3] *= 1e-170
    else:
        X[310, 2], weights[420] = np.nan, 0


@pytest.mark.parametrize(
    "how",
    [
        "a near-perfect fit",
        "columns that come to agree",
        "a jump",
        "a heavy row",
        "a late column",
        "extreme sizes",
        "gaps",
    ],
)
def test_rows_that_break_the_budget_go_the_exact_way(rng, how):
    X, y, weights = rng.normal(size=(900, 25)), rng.normal(size=900), np.ones(900)
    spoil(X, y, weights, how)
    assert_as_exact_tile(fed(10, X, y, weights), X, y, weights)


def test_threads_and_saving_change_no_bit(rng):
    X, y = rng.normal(size=(3600, 400)), rng.normal(size=3600)
    whole = fed(600, X, y, model=so.LinearRegression(n_threads=1))
    resumed = pickle.loads(pickle.dumps(fed(600, X[:1800], y[:1800], model=so.LinearRegression(n_threads=3))))
    fed(600, X[1800:], y[1800:], model=resumed)
    assert pickle.dumps(whole._fitted.moments) == pickle.dumps(resumed._fitted.moments)
    assert_as_exact_tile(whole, X, y)


def test_a_bad_cell_changes_nothing(rng):
    X, y = rng.normal(size=(200, 30)), rng.normal(size=200)
    model = fed(10, X, y)
    before = pickle.dumps(model)
    X[4, 29] = np.inf
    with pytest.raises(ValueError, match="row 4: column 'x29' is infinite"):
        model.partial_fit(X[:10], y[:10])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_short_frames_are_summed_and_checked_as_long_ones(rng, library):
    frames = pytest.importorskip(library)
    X, y = rng.normal(size=(200, 30)), rng.normal(size=200)
    table = frames.DataFrame({f"c{j}": X[:, j] for j in range(30)} | {"sales": y, "other": y})
    names = list(table.columns[:30])
    model = fed(10, table[names], table["sales"])
    assert is_rounded(model)
    assert_as_exact_tile(model, X, y)
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(table[names[::-1]], table["sales"])
    with pytest.raises(ValueError, match="y has the columns"):
        model.partial_fit(table[names], table["other"])
    if library == "pandas":
        with pytest.raises(ValueError, match="index of y differs"):
            model.partial_fit(table[names], table["sales"][::-1])
