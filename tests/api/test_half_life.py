"""Discounted fits, against fresh weighted ones."""

import pickle
import warnings
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from exact import assert_ten_digits, exact_fit

import streamols as so

pd = pytest.importorskip("pandas")


def discounts(n_rows, half_life):
    return 0.5 ** (np.arange(n_rows)[::-1] / half_life)


def line(rng, n_rows, width=2):
    X = rng.normal(size=(n_rows, width)) + np.linspace(0, 5, n_rows)[:, None]
    return X, 3 + X.sum(axis=1) * np.linspace(1, 2, n_rows) + rng.normal(size=n_rows)


def fed(model, bounds, *arrays):
    for start, stop in pairwise(bounds):
        model.partial_fit(*(array[start:stop] for array in arrays))
    return model


def assert_same_line(model, fresh):
    assert model.terms_ == fresh.terms_
    np.testing.assert_allclose([model.intercept_, *model.coef_], [fresh.intercept_, *fresh.coef_], rtol=1e-10)


@pytest.mark.parametrize("half_life", [1.5, 20, 1e4, 1e300])
@pytest.mark.parametrize("bounds", [[0, 900], range(901), [0, 0, 1, 7, 500, 500, 899, 900]])
def test_any_cut_gives_the_exact_weighted_fit(rng, half_life, bounds):
    X, y = line(rng, 900)
    model = fed(so.LinearRegression(half_life=half_life), bounds, X, y)
    exact = exact_fit(X, y, discounts(900, half_life))
    np.testing.assert_allclose(model.result().params, [float(b) for b in exact.params], rtol=1e-10)
    assert model.n_samples_seen_ == 900


@pytest.mark.parametrize("kind", [None, "precision", "frequency"])
def test_inference_counts_the_discounts_as_frequencies(rng, kind):
    X, y = line(rng, 300)
    own, d = np.ones(300) if kind is None else rng.integers(0, 4, 300).astype(float), discounts(300, 40)
    model = so.LinearRegression(half_life=40, weight_kind=kind or "precision")
    result = fed(model, [0, 100, 300], X, y, *[own] * bool(kind)).result()
    copies = own if kind == "frequency" else own > 0
    scale = (copies @ d) / (copies @ d**2)
    nobs, exact = scale * (copies @ d), exact_fit(X, y, own * d * scale)
    exact.n = Fraction(nobs)
    assert_ten_digits(result, exact)
    assert (result.nobs, result.df_resid) == pytest.approx((nobs, nobs - 3), rel=1e-12)
    logs = scale * d[own > 0] @ np.log(own[own > 0]) if kind == "precision" else 0
    assert result.llf == pytest.approx(
        (logs - nobs * (np.log(2 * np.pi * result.ss_residual / nobs) + 1)) / 2
    )
    table, half = result.intervals([[0.0, 0.0]]), np.diff(result.conf_int()[0]).item() / 2
    assert table["mean_high"] - table["fitted"] == pytest.approx(half)
    new_row = half * np.hypot(1, result.residual_std / result.std_errors[0])
    assert table["high"] - table["fitted"] == pytest.approx(new_row)
    assert "discounted with a half-life of 40 rows" in " ".join(str(result.summary()).split())
    assert result.submodel("x0").nobs == result.nobs


def test_merges_saves_and_pickles_go_on_as_one_stream(rng, tmp_path):
    X, y = line(rng, 400)
    a, b, c = (so.LinearRegression(half_life=30).fit(X[k : k + 100], y[k : k + 100]) for k in (0, 100, 200))
    a.merge(b.merge(c)).save(tmp_path / "model")
    copies = [so.load(tmp_path / "model"), pickle.loads(pickle.dumps(a))]
    result = pickle.loads(pickle.dumps(a.result())).update(X[300:], y[300:])
    assert_same_line(a.partial_fit(X[300:], y[300:]), so.LinearRegression().fit(X, y, discounts(400, 30)))
    np.testing.assert_allclose(result.std_errors, a.result().std_errors, rtol=1e-12)
    for copy in copies:
        assert (
            copy.partial_fit(X[300:], y[300:]).result().std_errors.tolist() == a.result().std_errors.tolist()
        )


def test_dask_partitions_age_each_other(rng):
    da = pytest.importorskip("dask.array")
    X, y = line(rng, 2000)
    model = so.LinearRegression(half_life=300).fit(da.from_array(X, (100, 2)), da.from_array(y, 100))
    assert_same_line(model, so.LinearRegression().fit(X, y, discounts(2000, 300)))


def test_a_long_chunk_has_the_same_bits_on_any_number_of_threads(rng):
    X, y = line(rng, 1_200_000)
    one, two = (so.LinearRegression(half_life=2e5, n_threads=n).fit(X, y) for n in (1, 2))
    assert one.coef_.tolist() == two.coef_.tolist()
    assert_same_line(one, so.LinearRegression().fit(X, y, discounts(len(y), 2e5)))


@pytest.mark.parametrize("step", [60_000, 1000, 37])
@pytest.mark.parametrize("outlier", [0, 57_500, 59_000])
def test_drift_and_an_old_outlier_cost_no_digits(rng, step, outlier):
    X, y = line(rng, 60_000)
    X[:, 0] += 1e9 + np.arange(60_000)
    X[outlier, 1] = y[outlier] = 1e12
    model = fed(so.LinearRegression(half_life=20), range(0, 60_000 + step, step), X, y)
    exact = exact_fit(X[-5000:], y[-5000:], discounts(5000, 20))
    np.testing.assert_allclose(model.result().params, [float(b) for b in exact.params], rtol=1e-10)


@pytest.mark.parametrize("bounds", [[0, 600], range(0, 601, 50), range(0, 601, 3)])
@pytest.mark.parametrize("half_life", [2, 50])
def test_dropped_rows_age_the_others_and_excluded_rows_do_not(rng, bounds, half_life):
    X, y = line(rng, 600)
    frame = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "y": y, "g": rng.choice([*"ab"], 600)})
    frame["w"], frame["keep"] = rng.integers(0, 3, 600), rng.random(600) < 0.7
    frame.loc[rng.random(600) < 0.1, "x"] = frame.loc[585:, "y"] = np.nan
    frame.loc[200:320, "keep"] = False
    settings = {"formula": "y ~ x + exp(z) + g", "missing": "drop"}
    model = so.Ridge(0.1, where="keep", half_life=half_life, **settings)
    for start, stop in pairwise(bounds):
        model.partial_fit(frame[start:stop], sample_weight="w")
    kept = frame[frame.keep]
    weights = kept.w.to_numpy() * discounts(len(kept), half_life)
    assert_same_line(model, so.Ridge(0.1, **settings).fit(kept, sample_weight=weights))


@pytest.mark.parametrize("step", [100, 30_200])
def test_a_long_gap_keeps_the_last_fit_until_rows_resume(rng, step):
    X, y = line(rng, 200)
    before = so.LinearRegression(half_life=20).fit(X, y).result()
    gappy = np.vstack([X, np.full((30_000, 2), np.nan)]), np.append(y, np.zeros(30_000))
    model = fed(so.LinearRegression(half_life=20, missing="drop"), range(0, 30_201, step), *gappy)
    np.testing.assert_allclose(model.result().tvalues, before.tvalues, rtol=1e-10)
    assert model.result().n_dropped == 30_000
    assert_same_line(model.partial_fit(X[:9], y[:9]), so.LinearRegression(half_life=20).fit(X[:9], y[:9]))


@pytest.mark.parametrize("step", [50, 10_000])
@pytest.mark.parametrize(("old", "half_lives"), [("c", 30), ("c", 500), ("c", 1200), ("a", 30), ("a", 1200)])
def test_a_level_fades_as_in_a_weighted_fit(rng, step, old, half_lives):
    n_rows = 100 + 5 * half_lives
    frame = pd.DataFrame({"x": rng.normal(size=n_rows), "g": rng.choice(sorted({*"abc"} - {old}), n_rows)})
    frame.loc[90:99, "g"] = old
    frame["y"] = frame.x + frame.g.map({"a": 1, "b": 3, "c": 7}) + rng.normal(size=n_rows)
    model = fed(so.LinearRegression(formula="y ~ x + g", half_life=5), range(0, n_rows + step, step), frame)
    assert_same_line(model, so.LinearRegression(formula="y ~ x + g").fit(frame, None, discounts(n_rows, 5)))


@pytest.mark.parametrize("half_lives", [70, 80, 90, 200, 890, 950])
def test_a_faded_baseline_spoils_no_other_prediction(rng, half_lives):
    n_rows = 5 * half_lives
    frame = pd.DataFrame({"x": rng.normal(size=n_rows), "g": ["a", *rng.choice([*"bc"], n_rows - 1)]})
    frame["y"] = frame.x + (frame.g == "b") + rng.normal(size=n_rows)
    model = fed(so.LinearRegression(formula="y ~ x + g", half_life=5), range(0, n_rows + 99, 99), frame)
    fresh = so.LinearRegression(formula="y ~ x + g").fit(frame[1:], None, discounts(n_rows - 1, 5))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", so.AliasedWarning)
        np.testing.assert_allclose(model.predict(frame[-9:]), fresh.predict(frame[-9:]), rtol=1e-10)


def test_a_column_that_stays_at_zero_is_aliased_in_the_end(rng):
    X, y = line(rng, 6000)
    X[100:, 1] = 0
    model = fed(so.LinearRegression(half_life=5), range(0, 6001, 10), X, y)
    with pytest.warns(so.AliasedWarning):
        slopes = model.coef_
    fresh = so.LinearRegression().fit(X[:, :1], y, discounts(6000, 5))
    assert slopes == pytest.approx([*fresh.coef_, 0], rel=1e-10)


def test_a_factor_may_have_more_levels_than_the_rows_count_for(rng):
    frame = pd.DataFrame({"x": rng.normal(size=900), "g": [f"g{k % 300}" for k in range(900)]})
    frame["y"] = frame.x + rng.normal(size=900)
    model = fed(so.LinearRegression(formula="y ~ x + g", half_life=50), [0, 400, 900], frame)
    assert_same_line(model, so.LinearRegression(formula="y ~ x + g").fit(frame, None, discounts(900, 50)))


def test_instruments_and_wide_chunks_are_discounted_too(rng):
    X, y = line(rng, 3000, 30)
    model = fed(so.LinearRegression(half_life=200), range(0, 3001, 20), X, y)
    assert_same_line(model, so.LinearRegression().fit(X, y, discounts(3000, 200)))
    frame, formula = pd.DataFrame({"y": y, "x": X[:, 0] + X[:, 1], "z": X[:, 1]}), "y ~ 1 | x ~ z"
    model = fed(so.LinearRegression(formula=formula, half_life=200), [0, 2900, 3000], frame)
    assert_same_line(model, so.LinearRegression(formula=formula).fit(frame, None, discounts(3000, 200)))


@pytest.mark.parametrize("half_life", [0, -1, np.nan, np.inf, "30d", True, 10**400])
def test_a_bad_half_life_is_refused(half_life):
    with pytest.raises(ValueError, match="half_life must be None or a positive, finite number of rows"):
        so.LinearRegression(half_life=half_life).fit([[1], [2]], [1, 2])


@pytest.mark.parametrize("other", [None, 21])
def test_unlike_half_lives_are_refused_and_change_nothing(rng, other):
    X, y = line(rng, 50)
    model, unlike = (
        so.LinearRegression(half_life=20).fit(X, y),
        so.LinearRegression(half_life=other).fit(X, y),
    )
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="differ in half_life"):
        model.merge(unlike)
    with pytest.raises(ValueError, match="differ in half_life"):
        model.result().merge(unlike.result())
    with pytest.raises(ValueError, match="summed for half_life"):
        model.merge(unlike.set_params(half_life=20))
    with pytest.raises(ValueError, match=r"summed for half_life=20\.0"):
        model.set_params(half_life=other).partial_fit(X, y)
    assert pickle.dumps(model.set_params(half_life=20)) == before


@pytest.mark.parametrize("row", [3, 4990])
def test_a_bad_cell_is_named_however_old(rng, row):
    X, y = line(rng, 5000)
    model = so.LinearRegression(half_life=2).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=f"row {row}: the weight is negative"):
        model.partial_fit(X, y, np.where(np.arange(5000) == row, -1e-320, 1))
    X[row, 1] = np.inf
    with pytest.raises(ValueError, match=f"row {row}: column 'x1' is infinite"):
        model.partial_fit(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "setting", [{"absorb": [0]}, {"durbin_watson": True}, {"missing": "mean"}, {"missing": "pairwise"}]
)
def test_sums_that_do_not_fade_are_refused(setting):
    with pytest.raises(ValueError, match="half_life does not go with"):
        so.LinearRegression(half_life=5, **setting).fit([[1, 2], [1, 3], [2, 5]], [1, 2, 4])


@pytest.mark.parametrize(
    "method", ["diagnose", "robust", "influence", "casewise", "bootstrap", "plot_partial"]
)
def test_second_passes_are_refused(rng, method):
    X, y = line(rng, 50)
    with pytest.raises(ValueError, match="half_life has no second pass"):
        getattr(so.LinearRegression(half_life=20).fit(X, y).result(), method)(X, y=y)


def test_sparse_rows_are_discounted(rng):
    sparse = pytest.importorskip("scipy.sparse")
    X, y = line(rng, 400, 5)
    X[rng.random(X.shape) < 0.7] = 0
    model = fed(so.Lasso(0.01, half_life=50), [0, 150, 400], sparse.csr_array(X), y)
    assert_same_line(model, so.Lasso(0.01).fit(X, y, discounts(400, 50)))


@pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
@pytest.mark.parametrize("unit", [1e-150, 1.0, 1e150])
def test_a_column_of_any_size_keeps_its_digits_until_it_has_faded(rng, unit):
    X = np.c_[np.arange(1700) == 0] * unit
    y = rng.normal(size=1700)
    model, slopes = so.LinearRegression(half_life=1).fit(X[:100], y[:100]), []
    for stop in range(101, 1700):
        slopes.append(model.partial_fit(X[stop - 1 : stop], y[stop - 1 : stop]).coef_[0])
        if slopes[-1]:
            level = np.average(y[stop - 99 : stop], weights=discounts(99, 1))
            assert slopes[-1] * unit == pytest.approx(y[0] - level, rel=1e-10)
    assert all(slopes[:350])
    assert not slopes[-1]
