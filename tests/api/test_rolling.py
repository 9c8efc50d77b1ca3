import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from many_fits import as_table, assert_alike, assert_exact, assert_same_bits, hard_cases, in_chunks, pick

import streamols as so

pytestmark = pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
CASES = hard_cases(400)


def rows_of(end, window):
    return slice(max(end + 1 - window, 0) if window else 0, end + 1)


@pytest.fixture
def series(rng):
    X = rng.normal(size=(300, 2))
    return X, X @ [2, 3] + rng.normal(size=300)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("window", [12, 150, None])
@pytest.mark.parametrize("case", CASES)
def test_each_window_has_ten_digits(case, window, intercept):
    columns, y, weights = CASES[case]
    fits = so.rolling(as_table(columns, y), "y", window=window, weights=weights, fit_intercept=intercept)
    for end in (149, 150, 205, 399):
        assert_exact(fits, end, columns, y, weights, rows_of(end, window), intercept)


@given(
    st.integers(1, 3000), st.one_of(st.none(), st.integers(1, 40), st.integers(1, 3500)), st.integers(0, 99)
)
def test_each_window_holds_exactly_its_rows(n, window, seed):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(n) < 0.1, np.nan, rng.integers(0, 1000, n))
    fits = so.rolling({"y": y}, formula="y ~ 1", window=window)
    windows = pd.Series(y).rolling(window or n, min_periods=0)
    means = windows.mean().to_numpy(copy=True)
    means[: (window or 1) - 1] = np.nan
    np.testing.assert_array_equal(fits.nobs, windows.count())
    np.testing.assert_allclose(fits.params[:, 0], means, rtol=1e-12)


@pytest.mark.parametrize("window", [31, 1500, None])
def test_a_long_wide_series_equals_fresh_fits(rng, window):
    X = rng.normal(size=(4000, 20))
    y = X.sum(axis=1) + rng.normal(size=4000)
    fits = so.rolling(X, y, window=window)
    for end in rng.integers(1500, 4000, 20):
        assert_alike(pick(fits, end), so.regress(X[rows_of(end, window)], y[rows_of(end, window)]))


@pytest.mark.parametrize("window", [100, 40_000])
def test_windows_run_across_slabs(rng, window):
    n = 250_000
    usable = np.zeros(n, dtype=bool)
    usable[rng.integers(0, n, n // 2)] = True
    X = np.where(usable[:, None], rng.random((n, 23), dtype=np.float32), np.nan)  # wide: slabs are short
    y = rng.normal(size=n)
    fits = so.rolling(X, y, window=window)
    np.testing.assert_array_equal(fits.nobs, pd.Series(usable).rolling(window, min_periods=0).sum())
    assert_alike(pick(fits, -1), so.regress(X[-window:], y[-window:]), rtol=1e-9, atol=1e-12)


def test_agrees_with_statsmodels(series):
    from statsmodels.regression.rolling import RollingOLS

    X, y = series
    theirs = RollingOLS(y, np.column_stack([np.ones(300), X]), window=40).fit()
    fits = so.rolling(X, y, window=40)
    assert fits.terms == ["Intercept", "x0", "x1"]
    for ours, expected in [(fits.params, theirs.params), (fits.std_errors, theirs.bse)]:
        np.testing.assert_allclose(ours, expected, rtol=1e-8)
    np.testing.assert_allclose(fits.rsquared, theirs.rsquared, rtol=1e-8)


@pytest.mark.parametrize("intruder", [1e9, 1e300, np.nan])
def test_a_row_that_has_left_the_window_leaves_no_trace(series, intruder):
    X, y = series
    clean = so.rolling(X, y, window=20)
    X[100, 0] = intruder
    fits = so.rolling(X, y, window=20)
    assert_same_bits(pick(fits, slice(120, None)), pick(clean, slice(120, None)))
    assert_alike(pick(fits, 110), so.regress(X[91:111], y[91:111]))


def test_a_flat_stretch_is_aliased_only_while_it_fills_the_window(series):
    X, y = series
    X[100:150, 0] = 0.1
    fits = so.rolling(X, y, window=20)
    assert np.flatnonzero(np.isnan(fits.params[19:, 1])).tolist() == list(range(100, 131))
    for end in range(115, 155):
        assert_alike(pick(fits, end), so.regress(X[end - 19 : end + 1], y[end - 19 : end + 1]))


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"tolerance": 1e-4}])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_degenerate_windows_follow_the_rank_rule_of_a_fresh_fit(rng, dtype, options):
    a, b, e = (rng.normal(size=(3, 90)) * [[1e3], [1], [1]]).astype(dtype)
    dummies = [np.arange(90) % 3 == k for k in range(3)]
    y = np.where(np.arange(90) < 30, 3.7, np.where(np.arange(90) < 60, e, 2.0 * dummies[0]))
    table = as_table([a + b, a, b, *dummies, np.zeros(90), e + b / 1000, e], y)
    fits = so.rolling(table, "y", window=25, **options)
    for end in range(24, 90, 5):
        fresh = so.regress({k: v[end - 24 : end + 1] for k, v in table.items()}, "y", **options)
        assert_alike(pick(fits, end), fresh, atol=1e-11)


@pytest.mark.parametrize("n", [0, 1, 9])
def test_a_series_shorter_than_the_window_is_nan(series, n):
    for window in (10, 10**30):
        fits = so.rolling(series[0][:n], series[1][:n], window=window)
        assert fits.params.shape == (n, 3)
        assert np.isnan(np.column_stack([fits.params, fits.std_errors, fits.rsquared])).all()


def test_min_rows_counts_usable_rows():
    x, y = np.arange(8.0), np.array([1, 3, 2, np.nan, np.nan, 7, 5, 9])
    assert so.rolling(x, y, window=3).nobs.tolist() == [1, 2, 3, 2, 1, 1, 2, 3]
    for window, min_rows, fitted in [(3, None, [2, 3, 6, 7]), (3, 3, [2, 7]), (None, 4, [5, 6, 7])]:
        fits = so.rolling(x, y, window=window, min_rows=min_rows)
        assert np.flatnonzero(~np.isnan(fits.params[:, 0])).tolist() == fitted


def test_frequency_weights_are_repeated_rows(series, rng):
    X, y = series
    counts = rng.integers(0, 4, 300)
    fits = so.rolling(X, y, window=30, weights=counts, weight_kind="frequency")
    assert_alike(pick(fits, -1), so.regress(X[-30:].repeat(counts[-30:], 0), y[-30:].repeat(counts[-30:])))


@pytest.mark.parametrize("size", [1, 7, 299])
def test_chunks_give_the_bits_of_the_whole_even_from_a_reused_buffer(series, size):
    X, y = series

    def chunks():
        buffer = np.ma.zeros((size, 3))
        for start in range(0, 300, size):
            count = len(y[start : start + size])
            buffer[:count] = np.ma.masked_invalid(np.column_stack([X, y])[start : start + size])
            yield buffer[:count, :2], buffer[:count, 2]

    y[50] = np.nan
    assert_same_bits(so.rolling(chunks(), window=40), so.rolling(X, y, window=40))


def test_a_late_level_can_be_the_baseline(series, rng):
    X, y = series
    kind = np.concatenate([rng.choice(["b", "c"], 150), rng.choice(["a", "b", "c"], 150)]).astype(object)
    kind[[10, 280]] = None, "only in a dropped row"
    X[280, 0] = np.nan
    table = {"x": X[:, 0], "kind": kind, "y": y}
    for formula in ("y ~ x * kind", "y ~ x:kind"):
        fits = so.rolling(in_chunks(table, 50), formula=formula, window=60)
        fresh = so.regress({name: values[-60:] for name, values in table.items()}, formula=formula)
        assert fits.terms == fresh.terms
        assert_alike(pick(fits, -1), fresh)
        assert fits.nobs[59] == 59
        assert np.isnan(fits.params[59]).any()


def test_frames_files_and_dates(series, tmp_path):
    day = np.datetime64("2024-01-01", "us") + np.arange(300) * np.timedelta64(1, "h")
    frame = pl.DataFrame({"day": day, "x": series[0][:, 0], "y": series[1]})
    frame.write_parquet(tmp_path / "s.parquet")
    frame.write_csv(tmp_path / "s.csv")
    for data in (frame, frame.lazy(), frame.to_pandas(), tmp_path / "s.parquet", tmp_path / "s.csv"):
        assert_alike(pick(so.rolling(data, "y", window=50), -1), so.regress(frame[-50:], "y"))


@pytest.mark.parametrize("window", [50, 5000, None])
def test_any_thread_count_gives_the_same_bits(rng, window):
    X, y = rng.normal(size=(40_000, 2)), rng.normal(size=40_000)
    assert_same_bits(*(so.rolling(X, y, window=window, n_threads=n) for n in (1, 3)))


def test_the_result_prints_pickles_and_cannot_be_changed(series):
    fits = so.rolling(*series, window=20)
    assert "y in windows of 20 rows" in repr(fits)
    assert fits.table.to_pandas()["params[x1]"].iloc[-1] == fits.params[-1, 2]
    assert_same_bits(pickle.loads(pickle.dumps(fits)), fits)
    with pytest.raises(ValueError, match="read-only"):
        fits.params[0] = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 2}, "window of 2 is too short for 3 terms"),
        *(({"window": bad}, "window must be None or a whole number") for bad in (0, -1, 2.5, True)),
        ({"window": 5, "min_rows": 6}, "min_rows is 6"),
        ({"window": 5, "min_rows": 0}, "min_rows must be"),
        ({"window": 5, "weights": -np.ones(300)}, "row 0: the weight is negative"),
    ],
)
def test_bad_options_are_refused(series, options, message):
    with pytest.raises(ValueError, match=message):
        so.rolling(*series, **options)


def test_bad_data_is_refused(series):
    X, y = series
    with pytest.raises(ValueError, match="y has 2 columns"):
        so.rolling(X, X, window=5)
    with pytest.raises(ValueError, match="at most 500"):
        so.rolling(np.zeros((300, 501)), y, window=None)
    X[250, 1] = np.nan
    with pytest.raises(ValueError, match="row 250: column 'x1' is missing"):
        so.rolling(X, y, window=5, missing="raise")
    X[250, 1] = np.inf
    with pytest.raises(ValueError, match="row 250: column 'x1' is infinite"):
        so.rolling([(X[:200], y[:200]), (X[200:], y[200:])], window=5)


@given(st.floats(0, 7), st.floats(-7, 4), st.floats(0, 8), st.booleans(), st.sampled_from([14, 200]))
def test_wide_windows_have_ten_digits_on_either_side_of_the_float64_bound(
    collinearity, noise, offset, intercept, window
):
    rng = np.random.default_rng(window)
    X = rng.normal(size=(220, 8)) / 10**collinearity + rng.normal(size=(220, 1))
    y = X @ rng.normal(size=8) + 10**noise * rng.normal(size=220)
    X += 10**offset * intercept
    fits = so.rolling(X, y, window=window, fit_intercept=intercept)
    if not np.isnan(fits.params[-1]).any():
        assert_exact(fits, -1, list(X.T), y, None, slice(-window, None), intercept)
    assert_alike(pick(fits, -1), so.regress(X[-window:], y[-window:], fit_intercept=intercept), rtol=1e-6)
