"""`fit` and reading `coef_`, `partial_fit`, `predict` and `score`, on arrays."""

import cases
import hardware
import numpy as np
import peers
import pytest
from test_streams import bare_loop, fed, mini_batches

import streamols as so

ORDINARY = {1: 4.5, 2: 4.5, 4: 4.5, 7: 2, 10: 4, 19: 2, 32: 3, 57: 2, 100: 2, 300: 1, 1000: 1, 2000: 1}
HARD = {1: 2, 4: 2, 10: 1.5, 32: 1, 100: 0.7, 1000: 0.25}


def race_fit(race, X, y, w=None, target=2.0, slow=False, n_threads=None):
    n_bytes = X.nbytes + y.nbytes + (0 if w is None else w.nbytes)
    race(
        lambda: so.LinearRegression(n_threads=n_threads).fit(X, y, w).coef_,
        peers.on_arrays(X, y, w, slow),
        target,
        hardware.limit(*X.shape, n_bytes) if n_bytes > 1e8 else None,
        cases.correct_digits(X, y, w),
    )


def rows_for(p):
    return cases.CELLS // (p + 1)


@pytest.mark.parametrize("p", ORDINARY)
def test_ordinary(race, p):
    race_fit(race, *cases.ordinary(rows_for(p), p), target=ORDINARY[p], slow=p == 10)


@pytest.mark.parametrize("p", HARD)
def test_nearly_perfect(race, p):
    race_fit(race, *cases.nearly_perfect(rows_for(p), p), target=2 if p <= 100 else HARD[p])


@pytest.mark.parametrize("p", [10, 100])
def test_collinear_pair(race, p):
    race_fit(race, *cases.collinear_pair(rows_for(p), p))


@pytest.mark.parametrize("p", [4, 10, 32, 100, 1000])
def test_all_collinear(race, p):
    race_fit(race, *cases.all_collinear(rows_for(p), p), target=HARD[p])


@pytest.mark.parametrize("p", [1, 10, 45, 100])
@pytest.mark.parametrize(
    "form", ["fortran", "float32", "int32", "int64", "weights", "responses", "timestamps"]
)
def test_form(race, form, p):
    X, y = (cases.timestamps if form == "timestamps" else cases.ordinary)(rows_for(p), p)
    if form == "fortran":
        X = np.asfortranarray(X)
    elif form == "float32":
        X, y = X.astype(form), y.astype(form)
    elif form.startswith("int"):
        X = (X * 1000).astype(form)
    elif form == "responses":
        y = np.c_[y, y**2, np.abs(y)]
    race_fit(race, X, y, np.abs(y) + 0.1 if form == "weights" else None)


@pytest.mark.parametrize("p", [1, 10, 100])
def test_missing_rows(race, p):
    X, y = cases.ordinary(rows_for(p), p)
    y[::50] = np.nan

    def drop_then_solve():
        usable = ~np.isnan(y)
        return peers.normal_equations(X[usable], y[usable])

    frame, names = peers.as_polars(X, y).fill_nan(None), [f"x{j}" for j in range(p)]
    race(
        lambda: so.LinearRegression(missing="drop").fit(X, y).coef_,
        {"NumPy": drop_then_solve, "polars-ds": lambda: peers.polars_ds(frame, names)},
        limit=hardware.limit(*X.shape, X.nbytes + y.nbytes),
    )


@pytest.mark.parametrize("p", [1, 10, 100])
def test_one_thread(race, p):
    X, y = cases.ordinary(rows_for(p), p)
    with pytest.importorskip("threadpoolctl").threadpool_limits(1):
        ours = so.LinearRegression(n_threads=1)
        race(lambda: ours.fit(X, y).coef_, {"NumPy": lambda: peers.normal_equations(X, y)})


@pytest.mark.parametrize(
    ("n", "p"),
    [(100, 10), (10**4, 10), (10**4, 100), (10**5, 10), (10**7, 10)],
)
def test_size(race, n, p):
    X, y = cases.ordinary(n, p)
    rivals = peers.on_arrays(X, y)
    if n <= 10**4:
        with_ones = np.c_[X, np.ones(n)]
        rivals["lstsq"] = lambda: np.linalg.lstsq(with_ones, y)[0][:-1]
    race(lambda: so.LinearRegression().fit(X, y).coef_, rivals, digits=cases.correct_digits(X, y))


@pytest.mark.parametrize(("rows", "p"), [(1, 10), (100, 10), (1000, 10), (100_000, 10), (10_000, 100)])
def test_partial_fit(race, rows, p):
    chunks = mini_batches(rows, p)
    target = {10: 2 if rows <= 100 else 3, 100: 2}[p]
    race(lambda: fed(chunks), {"NumPy loop": lambda: bare_loop(chunks, p)}, target)


@pytest.mark.parametrize(("n", "p"), [(10**4, 10), (3 * 10**6, 10), (10**7, 1), (300_000, 100)])
def test_predict(race, n, p):
    X, y = cases.ordinary(n, p)
    model = so.LinearRegression().fit(*cases.ordinary(1000, p))
    slopes, intercept = model.coef_, model.intercept_
    limit = (X.nbytes + y.nbytes) / hardware.bytes_per_second() if n > 10**5 else None
    race(lambda: model.predict(X), {"X @ b + c": lambda: X @ slopes + intercept}, 1.5, limit)


@pytest.mark.parametrize("n", [10**4, 3 * 10**6])
def test_score(race, n):
    X, y = cases.ordinary(n, 10)
    theirs = pytest.importorskip("sklearn.linear_model").LinearRegression().fit(*cases.ordinary(1000, 10))
    model = so.LinearRegression().fit(*cases.ordinary(1000, 10))
    race(lambda: model.score(X, y), {"scikit-learn": lambda: theirs.score(X, y)})
