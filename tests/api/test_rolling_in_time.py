"""`rolling` by group, over time and with half-lives."""

import pickle
from datetime import timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact import exact_fit, root
from hypothesis import given
from hypothesis import strategies as st
from many_fits import as_table, assert_alike, assert_same_bits, hard_cases, in_chunks, pick
from numpy.testing import assert_allclose, assert_array_equal

import streamols as so

pytestmark = pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
CASES = hard_cases(300)
START = np.datetime64("2024-03-01", "ns")


@pytest.fixture
def panel(rng):
    n = 600
    x, hours = rng.normal(size=n), rng.integers(0, 12, n).cumsum()
    return pd.DataFrame(
        {
            "firm": rng.choice(["a", "b", "c"], n),
            "time": START + hours * np.timedelta64(1, "h"),
            "x": x,
            "y": 2 * x + rng.normal(size=n),
        }
    )


def assert_discounted(fits, end, columns, y, discounts, weights=None, intercept=True):
    """Against rationals. `discounts` has an entry for each row up to `end`."""
    weights = np.ones(end + 1) if weights is None else weights[: end + 1]
    discounts = discounts * (weights > 0)
    used = np.flatnonzero(discounts)
    exact = exact_fit([c[used] for c in columns], y[used], (discounts * weights)[used], intercept)
    inflation = discounts.sum() / (discounts**2).sum()
    exact.n = Fraction(inflation * discounts.sum())
    params, errors = np.array([float(b) for b in exact.params]), exact.std_errors(floor=1e-16)
    np.testing.assert_array_less(abs(fits.params[end] - params), 1e-10 * np.maximum(abs(params), errors))
    assert_allclose(fits.nobs[end], float(exact.n), rtol=1e-12)
    if exact.ss_residual * 10**16 >= exact.ss_total:
        assert_allclose(fits.std_errors[end], errors, rtol=1e-10)
        variance = exact.ss_residual * Fraction(inflation) / (exact.n - len(params))
        assert_allclose(fits.residual_std[end], root(variance), rtol=1e-10)


@given(
    st.integers(1, 2500),
    st.sampled_from([1, 2, 7, 400]),
    st.sampled_from([1, 3, 40, 300, 5000]),
    st.sampled_from([None, 0.5, 30, 1000]),
    st.booleans(),
    st.integers(0, 99),
)
def test_each_window_holds_exactly_its_rows(n, n_groups, window, half_life, in_time, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, n_groups, n) ** (1 + seed % 2) // (1 + seed % 2 * n_groups)
    groups = np.sort(groups) if seed % 3 == 0 else groups
    times = (rng.pareto(0.8, n) * (rng.random(n) < 0.7)).astype(int).cumsum()  # bursts, gaps and ties
    y = np.where(rng.random(n) < 0.1, np.nan, rng.integers(1, 1000, n))
    options = {"window": window, "half_life": half_life, "on": times if in_time else None}
    fits = so.rolling({"y": y}, formula="y ~ 1", by=groups, min_rows=1, **options)
    for group in np.unique(groups)[:20]:
        rows = np.flatnonzero(groups == group)
        clock = times[rows] if in_time else np.arange(len(rows))
        ends = np.unique(rng.integers(0, len(rows), 200))
        ages = clock[ends, None] - clock
        inside = (rows <= rows[ends, None]) & (ages < min(window, 1000 * (half_life or window)))
        inside &= ~np.isnan(y[rows])
        ages = ages - np.where(inside, ages, ages.max()).min(axis=1, keepdims=True)
        weights = inside * 0.5 ** (ages.clip(0) / (half_life or np.inf))
        with np.errstate(invalid="ignore"):
            means = weights @ np.nan_to_num(y[rows]) / weights.sum(axis=1)
            nobs = np.nan_to_num(weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1))
        assert_allclose(fits.params[rows[ends], 0], means, rtol=1e-11)
        assert_allclose(fits.nobs[rows[ends]], nobs, rtol=1e-11)
        assert_array_equal(fits.forecast[rows], [np.nan, *fits.params[rows[:-1], 0]])


@pytest.mark.parametrize(("window", "intercept"), [(None, True), (None, False), (100, True)])
@pytest.mark.parametrize("case", CASES)
def test_each_discounted_fit_has_ten_digits(case, window, intercept):
    columns, y, weights = CASES[case]
    options = {"window": window, "weights": weights, "fit_intercept": intercept}
    fits = so.rolling(as_table(columns, y), "y", half_life=20, **options)
    for end in (151, 299):
        ages = np.arange(end, -1, -1)
        discounts = 0.5 ** (ages / 20) * (ages < (window or 300))
        assert_discounted(fits, end, columns, y, discounts, weights, intercept)


@pytest.mark.parametrize("case", ["nanoseconds", "cubic in the year", "weighted", "huge"])
def test_interleaved_groups_have_the_fits_of_each_alone(case):
    columns, y, weights = CASES[case]
    table, groups = as_table(columns, y), np.arange(300) * 7 % 3
    fits = so.rolling(table, "y", window=40, weights=weights, by=groups)
    for group in range(3):
        own = groups == group
        part = {name: values[own] for name, values in table.items()}
        alone = so.rolling(part, "y", window=40, weights=None if weights is None else weights[own])
        assert_alike(pick(fits, own), alone)
        assert_allclose(fits.forecast[own], alone.forecast, rtol=1e-10)


def test_a_long_stream_forgets_outliers_and_level_shifts(rng):
    n = 1_000_000
    x = rng.normal(size=n) + 1e9 * (np.arange(n) // 100_000 % 2)
    y = 3 * x + rng.normal(size=n)
    x[5], y[910_000] = 1e300, 1e100
    fits = so.rolling(x, y, half_life=20)
    for end in (20_010, 100_010, 101_500, 201_500, n - 1):
        ages = np.arange(end, -1, -1)
        assert_discounted(fits, end, [x], y, 0.5 ** np.minimum(ages / 20, 300) * (ages < 6000))


def test_an_outlier_counts_for_as_long_as_it_would_in_a_fresh_fit(rng):
    x, y = rng.normal(size=(2, 2000))
    x[0] = 1e140
    fits = so.rolling(x, y, half_life=2)
    for end in (1500, 1860, 1990):
        assert_discounted(fits, end, [x], y, 0.5 ** (np.arange(end, -1, -1) / 2))


@pytest.mark.parametrize("gap", [30, 900, 1e6, 1e15])
def test_a_long_gap_in_time_leaves_the_fit_of_what_follows(rng, gap):
    x, y = rng.normal(size=(2, 200))
    times = np.arange(200) / 8 + gap * (np.arange(200) >= 100)
    fits = so.rolling(x, y, on=times, half_life=1)
    for end in (99, 104, 199):
        assert_discounted(fits, end, [x], y, 0.5 ** (times[end] - times[: end + 1]))
    assert np.isnan(fits.params[100]).all() == (gap > 1000)


def test_a_half_life_counts_its_weights_as_frequencies(panel):
    fits = so.rolling(panel, "y", ["x"], on="time", half_life="5d")
    weights = 0.5 ** ((panel.time.iloc[-1] - panel.time) / pd.Timedelta("5D")).to_numpy()
    weights = weights * weights.sum() / (weights**2).sum()
    fresh = so.regress(panel, "y", ["x"], weights=weights, weight_kind="frequency")
    assert_alike(pick(fits, -1), fresh)
    assert_allclose(fits.residual_std[-1], fresh.residual_std, rtol=1e-10)


def test_frequency_weights_stay_repeated_rows(panel, rng):
    counts = rng.integers(1, 4, len(panel))
    options = {"formula": "y ~ x", "on": "time", "half_life": "5d", "window": "20d"}
    fits = so.rolling(panel, weights=counts, weight_kind="frequency", **options)
    repeated = so.rolling(panel.loc[panel.index.repeat(counts)], **options)
    assert_alike(pick(fits, slice(5, None)), pick(repeated, counts.cumsum()[5:] - 1))


def test_time_windows_agree_with_pandas(panel):
    fits = so.rolling(panel, "y", by="firm", on="time", window="10d")
    assert fits.terms == ["Intercept", "x"]
    for _, own in panel.groupby("firm"):
        series = own.set_index("time")
        slopes = series.x.rolling("10D").cov(series.y) / series.x.rolling("10D").var()
        assert_allclose(fits.params[own.index, 1], slopes, rtol=1e-8)


@pytest.mark.parametrize(
    "window",
    [
        "36h",
        "1d12h",
        "1.5 days",
        "2160min",
        timedelta(hours=36),
        np.timedelta64(36, "h"),
        pd.Timedelta("36h"),
    ],
)
def test_every_spelling_of_a_duration_is_the_same_window(panel, window):
    hours = (panel.time - START) // pd.Timedelta("1h")
    expected = so.rolling(panel, "y", ["x"], on=hours.to_numpy(), window=36)
    assert_same_bits(so.rolling(panel, "y", ["x"], on="time", window=window), expected)


def test_every_kind_of_time_gives_the_same_windows(panel):
    expected = so.rolling(panel, "y", ["x"], on="time", window="3d")
    zoned = panel.time.dt.tz_localize("UTC").dt.tz_convert("America/New_York")  # the clocks change
    naive = panel.time.to_numpy()
    for times in (zoned, pd.DatetimeIndex(zoned), list(zoned), naive.astype("M8[h]"), naive - START):
        assert_same_bits(so.rolling(panel, "y", ["x"], on=times, window="3d"), expected)
    assert_same_bits(so.rolling(panel, "y", ["x"], on=naive.astype(str), window="3d"), expected)
    days = naive.astype("M8[D]")
    for times in (days, days.tolist(), pl.Series(days)):
        fits = so.rolling(panel, "y", ["x"], on=times, window="36h")
        assert_same_bits(fits, so.rolling(panel, "y", ["x"], on=days.astype(float), window=2))


@pytest.mark.parametrize(("origin", "window"), [(START, "3ns"), (np.uint64(2**63 - 2), 3), (-(2**62), 2.5)])
def test_a_window_is_open_at_its_start_to_the_last_tick(origin, window):
    times = origin + np.array([0, 1, 1, 3, 4, 4, 7], np.asarray(origin).dtype.str.replace("M", "m"))
    fits = so.rolling({"y": np.arange(7.0)}, formula="y ~ 1", on=times, window=window)
    assert fits.nobs.tolist() == [1, 2, 3, 3, 2, 3, 1]


def test_a_window_of_rows_goes_with_a_half_life_in_time(panel):
    fits = so.rolling(panel, "y", ["x"], on="time", window=50, half_life="2d")
    assert np.isnan(fits.params[:49]).all()
    assert_alike(pick(fits, -1), pick(so.rolling(panel[-50:], "y", ["x"], on="time", half_life="2d"), -1))


def test_files_and_chunks_give_the_fits_of_the_whole(panel, tmp_path):
    panel["site"] = np.arange(600) // 7 % 2
    options = {"formula": "y ~ x", "by": ["firm", "site"], "on": "time", "window": "40d", "half_life": "9d"}
    whole = so.rolling(panel, **options)
    panel.to_csv(tmp_path / "p.csv", index=False)
    panel.to_parquet(tmp_path / "p.parquet")
    chunks = in_chunks({name: panel[name].to_numpy() for name in panel}, 7)
    for data in (tmp_path / "p.csv", tmp_path / "p.parquet", chunks, pl.from_pandas(panel).lazy()):
        assert_alike(so.rolling(data, **options), whole)
    own = ((panel.firm == "b") & (panel.site == 1)).to_numpy()
    assert_alike(pick(whole, own), so.rolling(panel[own], **options | {"by": None}))


def test_keys_and_times_may_come_in_a_reused_buffer(panel):
    table = {"g": np.arange(600, dtype=np.int32) % 3, "t": np.arange(600), "x": panel.x, "y": panel.y}

    def chunks():
        buffer = {name: np.array(values[:100]) for name, values in table.items()}
        for chunk in in_chunks(table, 100):
            for name, values in chunk.items():
                buffer[name][:] = values
            yield buffer

    assert_same_bits(*(so.rolling(data, "y", by="g", on="t", window=50) for data in (chunks(), table)))


def test_a_row_without_key_or_time_is_in_no_window(panel, rng):
    panel["kind"] = rng.choice(["p", "q"], 600)
    panel.loc[10, ["firm", "kind"]], panel.loc[20, "time"] = [None, "stray"], pd.NaT
    options = {"formula": "y ~ x + kind", "by": "firm", "on": "time", "window": "30d"}
    fits = so.rolling(panel, where="x < 9 and y < 3", **options)
    kept = ((panel.y < 3) & ~panel.index.isin([10, 20])).to_numpy()
    assert_alike(pick(fits, kept), so.rolling(panel[kept], **options))
    assert np.isnan(np.column_stack([fits.params, fits.forecast, fits.residual_std])[~kept]).all()
    assert fits.n_excluded == (panel.y >= 3).sum()
    for start, message in [(0, "row 10: the key is missing"), (11, "row 9: the time is missing")]:
        with pytest.raises(ValueError, match=message):
            so.rolling(panel[start:], missing="raise", **options)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("width", [2, 9])
def test_a_forecast_is_the_prediction_of_the_window_before(rng, width, intercept):
    X = rng.normal(size=(120, width))
    y, weights = X.sum(axis=1) + rng.normal(size=120), rng.uniform(1, 2, 120)
    y[70], X[80, 0] = np.nan, np.nan
    fits = so.rolling(X, y, window=30, weights=weights, fit_intercept=intercept)
    assert np.flatnonzero(np.isnan(fits.forecast)).tolist() == [*range(30), 80]
    for row in (30, 64, 70, 71, 119):
        before = slice(row - 30, row)
        fresh = so.regress(X[before], y[before], weights=weights[before], fit_intercept=intercept)
        assert_allclose(fits.forecast[row], fresh.predict(X[row : row + 1])[0], rtol=1e-10)
        assert_allclose(fits.residual_std[row - 1], fresh.residual_std, rtol=1e-10)


def test_a_forecast_keeps_its_digits_far_from_zero(rng):
    steps, y = np.arange(100), rng.normal(size=100)
    near, far = (
        so.rolling(origin + steps, y, window=20).forecast for origin in (0, 1_700_000_000_000_000_001)
    )
    assert_allclose(far, near, rtol=1e-10)


def test_a_forecast_is_nan_only_where_the_window_cannot_tell(rng):
    x, y = rng.normal(size=(2, 60))
    twice, step = np.where(np.arange(60) == 50, 1, 2 * x), np.where(np.arange(60) < 30, 0.1, 0.7)
    fits = so.rolling({"x": x, "twice": twice, "step": step, "y": y}, "y", window=10)
    assert np.flatnonzero(np.isnan(fits.forecast[10:])).tolist() == [20, 40]
    assert_allclose(fits.forecast[10:30], so.rolling(x, y, window=10).forecast[10:30], rtol=1e-10)


@pytest.mark.parametrize("size", [60, 8])
def test_a_level_that_the_window_lacks_has_no_forecast(rng, size):
    kind, y = np.array(["b", "c"] * 30, dtype=object), rng.normal(size=60)
    kind[[20, 30, 40]], y[40] = ("a", None, "only here"), np.nan
    fits = so.rolling(in_chunks({"kind": kind, "y": y}, size), "y", window=10)
    assert np.flatnonzero(np.isnan(fits.forecast[10:])).tolist() == [10, 20, 30]
    assert_allclose(fits.forecast[15], y[5:15:2].mean())


def test_an_explicit_min_rows_starts_before_the_first_full_window(panel):
    fits = so.rolling(panel, "y", ["x"], window=50, min_rows=5)
    assert np.isnan(fits.params[:4]).all()
    assert_alike(pick(fits, 4), so.regress(panel[:5], "y", ["x"]))


@pytest.mark.parametrize("options", [{"window": 300}, {"half_life": 3}, {"window": 900.5, "on": "t"}])
def test_any_thread_count_gives_the_same_bits(rng, options):
    x, y = rng.normal(size=(2, 200_000))
    table = {"x": x, "y": y, "t": rng.random(200_000).cumsum(), "g": rng.integers(0, 5, 200_000)}
    one, three = (so.rolling(table, "y", ["x"], by="g", n_threads=n, **options) for n in (1, 3))
    assert_same_bits(one, three)
    assert_array_equal(one.forecast, three.forecast)


def test_the_table_keeps_a_pandas_index(panel):
    frame = panel.set_index(["firm", "time"])
    fits = pickle.loads(pickle.dumps(so.rolling(frame, "y", half_life=20, where="x < 1")))
    assert "half-life of 20 rows" in repr(fits)
    for table in (fits.table, so.rolling([frame[:9], frame[9:]], "y", window=9).table.select("forecast")):
        assert table.to_pandas().index.equals(frame.index)
    assert so.rolling(frame.x, frame.y, window=9).table.to_pandas().index.equals(frame.index)


def test_a_frame_that_is_read_in_pieces_keeps_its_index(rng):
    frame = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["x", "y"]).astype("float64[pyarrow]")
    frame = pd.concat([frame, frame])
    assert so.rolling(frame, "y", window=9).table.to_pandas().index.equals(frame.index)


def test_no_rows_give_no_fits(panel):
    assert so.rolling(panel[:0], "y", ["x"], by="firm", on="time", window="3d").params.shape == (0, 2)


def test_unsorted_times_are_refused_with_their_row_and_group(panel):
    panel.loc[[0, 400], "x"] = 9, 0
    panel.loc[400, ["firm", "time"]] = "b", START
    with pytest.raises(ValueError, match="row 400: the times are not sorted in group 'b', as 2024-03-01 fol"):
        so.rolling([panel[:400], panel[400:]], "y", by="firm", on="time", window="3d", where="x < 9")
    with pytest.raises(ValueError, match=r"row 400: .* in row 399: .* or name the groups in by"):
        so.rolling(panel, "y", ["x"], on="time", half_life="3d")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "30d"}, "on must name a column of times"),
        *(({"half_life": bad}, "half_life must be a positive") for bad in (0, -1, np.nan, np.inf, True, [1])),
        *(
            ({"window": bad, "on": "time"}, "a duration looks like")
            for bad in ("30", "1M", "1mo", "1y", "", "-3d", np.timedelta64(1, "M"), np.timedelta64(3))
        ),
        *(({"window": bad, "on": "time"}, "longer than zero") for bad in ("0d", timedelta(-1))),
        ({"window": 30, "on": "time"}, "window=30 has no unit"),
        ({"half_life": "3d", "on": np.arange(600)}, "on holds plain numbers"),
        ({"window": 3, "on": np.full(600, np.inf)}, "row 0: the time is infinite"),
        ({"window": 3, "on": "firm"}, "row 0: the time is '.', which spells no number"),
        ({"window": 3, "on": "tim"}, "no column 'tim'"),
        ({"window": 3, "by": np.full(600, np.nan)}, "each lacks its key"),
    ],
)
def test_bad_options_are_refused(panel, options, message):
    with pytest.raises(ValueError, match=message):
        so.rolling(panel, "y", ["x"], **options)


def test_a_window_or_a_half_life_is_required(panel):
    with pytest.raises(TypeError, match="needs a window or a half_life"):
        so.rolling(panel, "y", ["x"])


@pytest.mark.parametrize("options", [{"window": 100}, {"window": 100, "half_life": 9}, {"half_life": 9}])
@pytest.mark.parametrize("length", [300, 330])
def test_many_equal_groups_have_the_fits_of_each_alone(rng, options, length):
    X, y = rng.normal(size=(40 * length, 2)), rng.normal(size=40 * length)
    fits = so.rolling(X, y, by=np.arange(40 * length) % 40, **options)
    for own in (slice(0, None, 40), slice(39, None, 40)):
        alone = so.rolling(X[own], y[own], **options)
        assert_alike(pick(fits, own), alone)
        assert_allclose(fits.forecast[own], alone.forecast, rtol=1e-10)


@pytest.mark.parametrize("unit", [1e-150, 1e-30, 1.0])
def test_a_column_of_any_size_keeps_its_digits_until_it_has_faded(rng, unit):
    y = rng.normal(size=1000)
    slopes = so.rolling(np.c_[np.arange(1000) == 0] * unit, y, half_life=1).params[:, 1] * unit
    expected = y[0] - np.convolve(y, 0.5 ** np.arange(1, 100))[:1000]
    kept = 100 + np.flatnonzero(~np.isnan(slopes[100:]))
    assert len(kept) > 350
    np.testing.assert_allclose(slopes[kept], expected[kept], rtol=1e-10)
