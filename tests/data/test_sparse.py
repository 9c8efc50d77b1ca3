import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from exact import assert_ten_digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import streamols as so
from streamols._core.moments import sparse as summing
from streamols._model import sparse as cutting


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that small problems have several stretches, rounds and blocks."""
    monkeypatch.setattr(summing, "STRETCH_ENTRIES", 32)
    monkeypatch.setattr(summing, "STRETCHES_PER_ROUND", 3)
    monkeypatch.setattr(summing, "UNPACKED_CELLS", 400)
    monkeypatch.setattr(cutting, "_UNPACKED_CELLS", 1000)
    monkeypatch.setattr(cutting, "_FEW_CELLS", 0)


@pytest.fixture
def problem(rng):
    X = rng.integers(1, 9, size=(300, 8)) * (rng.random((300, 8)) < [0.1, 0.2, 0.9, 0.1, 0.2, 0.1, 1, 0.15])
    return X.astype(float), X @ rng.normal(size=8) + rng.normal(size=300)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


def assert_same_fit(data, X, y, **arguments):
    ours, dense = so.regress(data, y, **arguments), so.regress(X, y, **arguments)
    assert_close(ours.params, dense.params)
    assert_close(ours.std_errors, dense.std_errors)
    assert (ours.nobs, ours.n_dropped, ours.n_excluded) == (dense.nobs, dense.n_dropped, dense.n_excluded)
    assert_close(ours.aic, dense.aic)
    return ours, dense


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_format_gives_the_dense_fit(problem, layout, kind):
    X, y = problem
    with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
        data = getattr(sparse, f"{layout}_{kind}")(X)
    ours, dense = assert_same_fit(data, X, y)
    assert_close(ours.predict(data), dense.predict(X))


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "u8", "f4", "g"])
def test_every_dtype_gives_the_dense_fit(problem, dtype, index):
    X, y = np.delete(problem[0], 6, axis=1).astype(dtype), problem[1]
    data = sparse.csr_array(X)
    data.indices, data.indptr = data.indices.astype(index), data.indptr.astype(index)
    ours, dense = assert_same_fit(data, X, y)
    assert_close(ours.predict(data), dense.predict(X))


def test_duplicates_disorder_and_stored_zeros_leave_the_matrix_as_it_was(rng):
    columns, values = rng.integers(20, size=1200), rng.integers(3, size=1200).astype(float)
    data = sparse.csr_array((values, columns, np.arange(0, 1201, 4)), shape=(300, 20))
    before = [array.copy() for array in (data.data, data.indices, data.indptr)]
    for array in (data.data, data.indices, data.indptr):
        array.flags.writeable = False
    assert_same_fit(data, data.toarray(), rng.normal(size=300))
    for array, copy in zip((data.data, data.indices, data.indptr), before, strict=True):
        assert_array_equal(array, copy)


@pytest.mark.parametrize("seed", range(24))
def test_hard_problems_have_ten_digits(seed):
    rng, n, intercept = np.random.default_rng(seed), 150, seed % 4 > 0
    X = rng.normal(size=(n, 7)) * (rng.random((n, 7)) < 0.15)
    X[:4, 0] = [1, 2, 3, 4]
    X[:, 1] = X[:, 0] * (1 + 1e-7 * rng.normal(size=n))
    X[:, 2] = 1e9 * intercept + rng.normal(size=n)
    X[:, 3] = np.where(np.arange(n) < 20, 1e12 + rng.normal(size=n), 0)
    y = X[:, [0, 1, 4]] @ [1, 2, 3] + (X[:, 2] - 1e9 * intercept) + 1e-4 * rng.normal(size=n)
    weights = [None, rng.random(n) * 1e20, np.where(np.arange(n) < 20, 1, 1e-24)][seed % 3]
    X *= 10.0 ** rng.integers(-100, 100, size=7) if seed % 2 else 1
    result = so.regress(sparse.csr_array(X), y, weights=weights, fit_intercept=intercept)
    assert_ten_digits(result, exact_fit(X, y, weights, intercept))


def test_a_nanosecond_clock_keeps_its_last_digits(rng):
    X = rng.integers(5, size=(200, 4)) * (rng.random((200, 4)) < 0.2)
    X[:, 1] = 1_700_000_000_000_000_001 + 3 * np.arange(200)
    X[:, 2] = np.where(X[:, 3], 2**55 + rng.integers(2**28, size=200), 0)
    X[:, 3] = np.where(X[:, 3], 2**55, 0)
    y = np.arange(200) + X[:, 0] + rng.normal(size=200)
    result = so.regress(sparse.csr_array(X), y)
    assert_ten_digits(result, exact_fit(X, y))
    assert_close(result.predict(sparse.csr_array(X)), result.predict(X))


def test_weights_and_several_responses_reach_fit_predict_and_score(problem, rng):
    X, y = problem[0], np.column_stack([problem[1], rng.normal(size=(300, 4))])
    data, weights = sparse.csr_array(X), rng.integers(3, size=300)
    dense, ours = so.Ridge().fit(X, y, weights), so.Ridge()
    for rows in (slice(1), slice(1, 1), slice(1, 200), slice(200, None)):
        ours = pickle.loads(pickle.dumps(ours.partial_fit(data[rows], y[rows], weights[rows])))
    assert_close(ours.coef_, dense.coef_)
    assert_close(ours.predict(data), dense.predict(X))
    assert_close(ours.score(data, y, weights), dense.score(X, y, weights))


@pytest.mark.parametrize(
    "arguments",
    [
        {"where": "x2 > 3 and x0 != 2"},
        {"exclude_rows": [0, 5, 299]},
        {"x": ["x7", "x2", "x0", "x4"]},
        {"x": ["x7", "x1"], "weights": "x6"},
        {"categorical": ["x6"]},
        {"absorb": ["x6"]},
        {"missing": "mean"},
        {"durbin_watson": True},
        {"robust": "HC3"},
        {"cluster": "x6"},
    ],
    ids=str,
)
def test_options_act_as_on_dense_data(problem, arguments):
    assert_same_fit(sparse.csr_array(problem[0]), *problem, **arguments)


@pytest.mark.parametrize(
    "formula", ["x6 ~ .", "log(x6) ~ x3 + x1", "x6 ~ x0 * x2 + sqrt(x1)", "x6 ~ x0 | x1 ~ x3 + x4"]
)
def test_formulas_read_sparse_columns(problem, formula):
    assert_same_fit(sparse.csr_array(problem[0]), problem[0], None, formula=formula)


def test_a_stored_nan_is_missing(problem):
    X, y = problem
    X[[3, 4, 250], [0, 2, 0]] = X[4, 7] = y[[3, 9]] = np.nan
    data = sparse.csr_array(X)
    ours, dense = assert_same_fit(data, X, y, missing="drop", exclude_rows=[250])
    assert list(ours.missing_counts["n_missing"]) == list(dense.missing_counts["n_missing"])
    assert_close(ours.predict(data), dense.predict(X))
    ours, dense = assert_same_fit(data, X, y, missing="drop", x=["x1", "x3"])
    assert_close(ours.predict(data), dense.predict(X))


@pytest.mark.parametrize(("value", "problem_name"), [(np.nan, "missing"), (np.inf, "infinite")])
def test_a_bad_cell_is_named(problem, value, problem_name):
    X, y = problem
    model = so.Ridge().fit(X, y)
    X[[120, 200], [4, 1]] = value
    for call in (lambda data: model.partial_fit(data, y), model.predict):
        with pytest.raises(ValueError, match=f"row 120: column 'x4' is {problem_name}"):
            call(sparse.csr_array(X))
    assert model.n_samples_seen_ == 300


def test_bad_values_beside_the_matrix_are_named(problem):
    data, y = sparse.csr_array(problem[0]), problem[1]
    with pytest.raises(ValueError, match="row 7: the weight is negative"):
        so.regress(data, y, weights=1 - 2 * (np.arange(300) == 7))
    with pytest.raises(ValueError, match="row 8: column 'y' is missing"):
        so.Ridge().fit(data, np.where(np.arange(300) == 8, np.nan, y))
    with pytest.raises(ValueError, match="300 have a weight of zero"):
        so.Ridge().fit(data, y, np.zeros(300))


def test_unusable_matrices_are_refused(problem):
    data, y = sparse.csr_array(problem[0]), problem[1]
    with pytest.raises(ValueError, match=r"1,048,576 columns, but .* at most 10,000"):
        so.Ridge().fit(sparse.csr_array((300, 1 << 20)), y)
    with pytest.raises(ValueError, match="Complex"):
        so.Ridge().fit(data * 1j, y)
    for name, value in [("indices", 8), ("indices", -1), ("indptr", 1 << 30), ("indptr", -5)]:
        broken = data.copy()
        getattr(broken, name)[20] = value
        with pytest.raises(ValueError, match="malformed"):
            so.Ridge().fit(broken, y)


def test_a_matrix_without_entries_fits_the_mean(problem):
    model = so.Ridge().fit(sparse.csr_array((300, 3)), problem[1])
    assert_close(model.predict(sparse.csr_array((2, 3))), [problem[1].mean()] * 2)


def test_second_passes_groups_and_windows_take_sparse_rows(problem):
    X, y = problem
    data, result = sparse.csc_array(X), so.regress(X, y)
    for call in [
        lambda X: result.intervals(X).to_pandas(),
        lambda X: result.influence(X, y=y).to_pandas(),
        lambda X: result.diagnose(X, y=y).durbin_watson,
        lambda X: so.regress_by(X, y, by=np.arange(300) % 2).params,
        lambda X: so.rolling(X, y, window=150).params,
    ]:
        assert_close(call(data), call(X))


def test_chunks_may_be_sparse_or_dense(problem):
    X, y = problem
    chunks = [(sparse.coo_array(X[:90]), y[:90]), (X[90:99], y[90:99]), (sparse.dok_array(X[99:]), y[99:])]
    result = so.regress(iter(chunks))
    assert_close(result.params, so.regress(X, y).params)
    assert_close(result.predict([sparse.csr_array(X[:9]), sparse.csr_array(X[9:])]), result.predict(X))


@pytest.mark.parametrize("chunks", [(70, 8), (110, 3)])
def test_dask_blocks_may_be_sparse(problem, chunks):
    import dask.array as da

    X, y = problem
    data = da.from_array(X, chunks=chunks).map_blocks(sparse.csr_matrix)
    ours, dense = assert_same_fit(data, X, y, robust="HC1")
    assert_close(ours.predict(data), dense.predict(X))
    assert_close(so.Ridge().fit(data, da.from_array(y, chunks=45)).coef_, so.Ridge().fit(X, y).coef_)


@pytest.mark.parametrize("more", [{}, {"shop": ["a", "b", "c"] * 100}], ids=["numbers", "factor"])
def test_sparse_columns_of_pandas_give_the_dense_fit(problem, more):
    X, y = problem
    dense = pd.DataFrame(X).add_prefix("v").astype({"v0": bool, "v1": int, "v3": "f4"}).assign(**more)
    dense.loc[5, "v5"] = np.nan
    fills = {"v0": False, "v1": 0, "v3": 0, "v4": 0, "v5": np.nan, "v7": 2}
    frame = dense.astype({name: pd.SparseDtype(dense[name].dtype, fill) for name, fill in fills.items()})
    ours, expected = assert_same_fit(frame, dense, y)
    assert_close(ours.predict(frame), expected.predict(dense))


@pytest.mark.parametrize("folds", [None, np.arange(300) // 60], ids=["hashed", "given"])
def test_cross_validation_gives_the_dense_errors(problem, folds, rng):
    (X, y), weights = problem, rng.random(300)
    ours, dense = (so.LassoCV().fit(data, y, weights, folds=folds) for data in (sparse.csr_array(X), X))
    assert_close(ours.mse_path_, dense.mse_path_)


def test_a_half_life_gives_the_dense_fit(problem):
    X, y = problem
    ours, dense = (so.Ridge(half_life=50).fit(data, y) for data in (sparse.csr_array(X), X))
    assert_close(ours.coef_, dense.coef_)


def test_one_hot_pipeline_agrees_with_scikit_learn(rng):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    labels = np.column_stack([rng.integers(size, size=2000) for size in (2, 90, 7, 130)])
    y = np.sin(labels).sum(axis=1) + rng.normal(size=2000)
    ours = make_pipeline(OneHotEncoder(), so.Ridge()).fit(labels, y)
    theirs = make_pipeline(OneHotEncoder(sparse_output=False), Ridge()).fit(labels, y)
    assert_allclose(ours[-1].coef_, theirs[-1].coef_, atol=1e-10)
    assert_allclose(ours.predict(labels), theirs.predict(labels), atol=1e-10)


def test_rows_that_depend_on_an_aliased_column_are_found(rng):
    X, y = np.eye(9)[rng.integers(9, size=200)], rng.normal(size=200)
    with pytest.warns(so.AliasedWarning, match="x8"):
        result = so.regress(sparse.csr_array(X), y)
    new = sparse.csr_array(np.vstack([X[:2], np.zeros(9), X[2] + X[3]]))
    with pytest.warns(so.AliasedWarning, match="cannot estimate 2 "):
        assert_array_equal(np.isnan(result.predict(new)), [False, False, True, True])


def test_a_large_matrix_stays_sparse_and_gives_the_same_bits_on_any_threads(monkeypatch, rng):
    monkeypatch.undo()
    n, width = 200_000, 600
    columns = rng.integers(200, size=(n, 3)) + np.array([0, 200, 400])
    data = sparse.csr_array((rng.random(3 * n), columns.ravel(), 3 * np.arange(n + 1)), shape=(n, width))
    y, weights = rng.normal(size=n), rng.random(n)
    tracemalloc.start()
    models = [so.Ridge(n_threads=count).fit(data, y, weights) for count in (1, 2, 5)]
    fitted = [model.predict(data) for model in models]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    for model, values in zip(models[1:], fitted[1:], strict=True):
        assert_array_equal(model.coef_, models[0].coef_)
        assert_array_equal(values, fitted[0])
    errors = weights * (y - fitted[0])
    assert_allclose(errors @ data, models[0].coef_, atol=1e-10)  # the normal equations
