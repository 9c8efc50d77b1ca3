import numpy as np
import pytest

import streamols as so


@pytest.mark.parametrize("n_clusters", [7, 50_000])
def test_few_and_many_clusters_give_the_sandwich_with_the_same_bits_on_any_threads(n_clusters):
    rng, n = np.random.default_rng(0), 200_000
    X, y, labels = rng.normal(size=(n, 2)), rng.normal(size=n), rng.permutation(n) % n_clusters
    one, two = (so.regress(X, y, n_threads=k).robust(X, y, cluster=labels) for k in (1, 2))
    design = np.column_stack([np.ones(n), X])
    sums = np.array([np.bincount(labels, column * (y - design @ one.params)) for column in design.T])
    squares = (np.linalg.solve(design.T @ design, sums) ** 2).sum(axis=1)
    assert one.std_errors**2 == pytest.approx(squares * n_clusters / (n_clusters - 1) * (n - 1) / (n - 3))
    assert one.std_errors.tobytes() == two.std_errors.tobytes()
