"""Mini-batches of wide rows, and fits with a half-life."""

import cases
import numpy as np
import peers
import pytest

import streamols as so


def fed(chunks, **options):
    model = so.LinearRegression(**options)
    for X, y in chunks:
        model.partial_fit(X, y)
    return model


def bare_loop(chunks, p):
    xx, xy, x, total, yy = np.zeros((p, p)), np.zeros(p), np.zeros(p), 0.0, 0.0
    for X, y in chunks:
        xx += X.T @ X
        xy += y @ X
        x += X.sum(axis=0)
        total += y.sum()
        yy += y @ y


def mini_batches(rows, p):
    X, y = cases.ordinary(rows * min(500, 30_000_000 // (rows * p)), p)
    return [(X[k : k + rows], y[k : k + rows]) for k in range(0, len(y), rows)]


@pytest.mark.parametrize(
    ("rows", "p"), [(1, 50), (10, 100), (100, 100), (32, 300), (1000, 1000), (256, 2000)]
)
def test_mini_batches(race, rows, p):
    chunks = mini_batches(rows, p)
    race(lambda: fed(chunks), {"NumPy loop": lambda: bare_loop(chunks, p)}, 1.5)


@pytest.mark.parametrize(("rows", "p"), [(100, 100), (1000, 1000)])
def test_mini_batches_in_frames(race, rows, p):
    pd = pytest.importorskip("pandas")
    names = [f"c{j}" for j in range(p)]
    chunks = [(pd.DataFrame(X, columns=names), pd.Series(y, name="y")) for X, y in mini_batches(rows, p)]
    arrays = lambda: ((X.to_numpy(), y.to_numpy()) for X, y in chunks)  # noqa: E731
    race(lambda: fed(chunks), {"NumPy loop": lambda: bare_loop(arrays(), p)}, 1.0)


@pytest.mark.parametrize(("n", "p"), [(3_000_000, 10), (300_000, 100)])
@pytest.mark.parametrize("half_life", [1000, 1_000_000])
def test_half_life(race, n, p, half_life):
    X, y = cases.ordinary(n, p)

    def discounts():
        return np.exp2(np.arange(1 - n, 1) / half_life)

    race(
        lambda: so.LinearRegression(half_life=half_life).fit(X, y).coef_,
        {"NumPy": lambda: peers.normal_equations(X, y, discounts())},
        digits=cases.correct_digits(X, y, discounts()),
    )
