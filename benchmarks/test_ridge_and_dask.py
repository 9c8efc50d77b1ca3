"""Ridge, saved models and Dask against their peers."""

import pickle

import numpy as np
import pytest

import streamols as so

SIZES = [10_000, 3_000_000]


def make(n_rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 10))
    return X, X @ np.arange(10.0) + rng.standard_normal(n_rows)


@pytest.fixture
def their_ridge():
    return pytest.importorskip("sklearn.linear_model").Ridge


@pytest.mark.parametrize("n_rows", SIZES)
def test_ridge(race, their_ridge, n_rows):
    X, y = make(n_rows)
    race(
        lambda: so.Ridge().fit(X, y).coef_, {"scikit-learn": lambda: their_ridge().fit(X, y).coef_}, target=4
    )


def test_ridge_for_20_alphas(race, their_ridge):
    X, y = make(10_000)
    alphas = np.logspace(-3, 3, 20)

    def ours():
        model = so.Ridge().fit(X, y)
        return [model.set_params(alpha=alpha).coef_ for alpha in alphas]

    race(ours, {"scikit-learn": lambda: [their_ridge(alpha).fit(X, y).coef_ for alpha in alphas]}, target=4)


def test_save_and_load(race, tmp_path):
    """Ours waits for the disk, so that a crash cannot lose the old file. The peer does not."""
    api = pytest.importorskip("statsmodels.api")
    X, y = make(10_000)
    model, fitted = so.LinearRegression().fit(X, y), api.OLS(y, api.add_constant(X)).fit()

    def ours():
        model.save(tmp_path / "ours")
        return so.load(tmp_path / "ours")

    def theirs():
        fitted.save(tmp_path / "theirs")
        return pickle.loads((tmp_path / "theirs").read_bytes())

    race(ours, {"statsmodels": theirs})


@pytest.mark.parametrize("n_rows", [20, 10_000, 8_000_000])
def test_dask_array(race, n_rows):
    da = pytest.importorskip("dask.array")
    theirs = pytest.importorskip("dask_ml.linear_model").LinearRegression
    rows = max(n_rows // 8, 20)
    X, y = (da.from_array(values, (rows, -1)[: values.ndim]).persist() for values in make(n_rows))

    race(
        lambda: so.LinearRegression().fit(X, y).coef_, {"dask-ml": lambda: theirs().fit(X, y).coef_}, target=5
    )


def test_dask_frame(race):
    dd, pd = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    X, y = make(3_000_000)
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), 8).persist()

    def normal_equations():
        values = frame.assign(one=1.0).to_dask_array(lengths=True)
        gram = (values.T @ values).compute()
        others = np.delete(np.arange(12), 10)
        return np.linalg.solve(gram[np.ix_(others, others)], gram[others, 10])

    race(lambda: so.regress(frame, "y").params, {"Dask normal equations": normal_equations})
