"""Best subsets, against R's leaps. It needs an Rscript with that package on the PATH."""

import shutil
import subprocess

import numpy as np
import pytest
from racing import Timed

import streamols as so

N_ROWS = 1000
LEAPS = """
library(leaps)
data <- matrix(readBin(commandArgs(TRUE)[1], "double", 1e6), nrow = as.integer(commandArgs(TRUE)[2]))
X <- data[, -1]; y <- data[, 1]; least <- Inf; spent <- 0
while (spent < 0.25) {
  start <- Sys.time()
  found <- regsubsets(X, y, nvmax = ncol(X))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  least <- min(least, seconds); spent <- spent + seconds
}
cat(sprintf("%.17g", c(least, summary(found)$rsq)))
"""


def problem(kind, n_terms):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(N_ROWS, n_terms)), rng.normal(size=N_ROWS)
    if kind == "correlated":
        X = X @ np.linalg.cholesky(0.9 ** abs(np.subtract.outer(*[np.arange(n_terms)] * 2))).T
    return X, y if kind == "noise" else y + X[:, :: n_terms // 5].sum(axis=1)


@pytest.fixture(scope="module")
def rscript():
    program = shutil.which("Rscript")
    if not program or subprocess.run([program, "-e", "library(leaps)"], capture_output=True).returncode:
        pytest.skip("no Rscript with the package leaps is on the PATH")
    return program


@pytest.mark.parametrize("kind", ["noise", "sparse", "correlated"])
@pytest.mark.parametrize(("n_terms", "target"), [(20, 1), (30, 2), (40, 2)])
def test_best_subsets(race, rscript, tmp_path, n_terms, target, kind):
    X, y = problem(kind, n_terms)
    np.vstack([y, X.T]).tofile(path := tmp_path / "data")
    (script := tmp_path / "leaps.R").write_text(LEAPS)
    printed = subprocess.run([rscript, script, path, str(N_ROWS)], check=True, capture_output=True).stdout
    seconds, *rsquared = map(float, printed.split())

    def ours():
        return so.regress(X, y).best_subsets()["rsquared"]

    np.testing.assert_allclose(ours(), rsquared, rtol=1e-9)
    race(ours, {"leaps": Timed(seconds, rsquared)}, target)
