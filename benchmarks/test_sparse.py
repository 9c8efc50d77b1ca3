"""Sparse ridge, against a sparse Gram matrix with a Cholesky solve."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, sparse

import streamols as so

N_ROWS, N_COLUMNS = 2_000_000, 2000


def problem(kind):
    rng, n_entries = np.random.default_rng(0), 5 if kind == "one-hot" else 20
    share = N_COLUMNS // n_entries
    columns = rng.integers(share, size=(N_ROWS, n_entries), dtype=np.int32)
    columns += np.arange(0, N_COLUMNS, share, dtype=np.int32)
    values = np.ones(columns.size) if kind == "one-hot" else rng.random(columns.size)
    starts = np.arange(N_ROWS + 1, dtype=np.int32) * n_entries
    X = sparse.csr_matrix((values, columns.ravel(), starts), shape=(N_ROWS, N_COLUMNS))
    return X, X @ rng.normal(size=N_COLUMNS) + rng.normal(size=N_ROWS)


def ridge_from(gram, X, y):
    """Only the upper triangle of `gram` counts."""
    totals = np.ones(len(y)) @ X
    gram = linalg.blas.dsyr(-1 / len(y), totals, a=gram.T, lower=True, overwrite_a=True)
    gram[np.diag_indices_from(gram)] += 1.0
    factor = linalg.cho_factor(gram, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, (y - y.mean()) @ X, check_finite=False)


def with_mkl(X, y):
    for library in Path(sys.prefix, "lib").glob("libmkl_rt.so*"):  # where pip puts it
        os.environ.setdefault("MKL_RT", str(library))
    from sparse_dot_mkl import gram_matrix_mkl

    return ridge_from(gram_matrix_mkl(X, dense=True), X, y)


@pytest.mark.parametrize("kind", ["one-hot", "numeric"])
def test_sparse_ridge(race, kind):
    X, y = problem(kind)
    peers = {
        "sparse-dot-mkl": lambda: with_mkl(X, y),
        "SciPy": lambda: ridge_from((X.T @ X).toarray(order="C"), X, y),
    }
    race(lambda: so.Ridge().fit(X, y).coef_, peers, 2)
