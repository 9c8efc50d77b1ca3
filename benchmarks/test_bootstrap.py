"""The bootstrap, against a loop of weighted normal equations."""

import numpy as np

import streamols as so


def test_fit_and_bootstrap(race):
    n, n_samples, rng = 100_000, 1000, np.random.default_rng(0)
    X = rng.normal(size=(n, 10))
    y = X.sum(axis=1) + rng.normal(size=n)
    columns = np.vstack([np.ones(n), X.T, y])

    def numpy_loop(draw):
        samples, weighted = [], np.empty_like(columns)
        for _ in range(n_samples):
            sums = np.multiply(columns, draw(), out=weighted) @ columns.T
            samples.append(np.linalg.solve(sums[:-1, :-1], sums[:-1, -1]))
        return np.std(samples, axis=0, ddof=1)

    peers = {
        "NumPy, Poisson": lambda: numpy_loop(lambda: rng.poisson(size=n).astype(float)),
        "NumPy, multinomial": lambda: numpy_loop(
            lambda: np.bincount(rng.integers(n, size=n), minlength=n).astype(float)
        ),
    }
    race(lambda: so.regress(X, y).bootstrap(X, n_samples, y=y).std_errors, peers, 5)
