"""Promise 2: any real dtype and layout is read where it lies."""

import tracemalloc

import numpy as np
import pytest
from exact import assert_ten_digits, exact_fit

import streamols as so

DTYPES = [
    "f8",
    "f4",
    "f2",
    "g",
    "i1",
    "i2",
    "i4",
    "i8",
    "u1",
    "u2",
    "u4",
    "u8",
    "?",
    ">f8",
    ">f4",
    ">i8",
    ">u2",
]
SIZES = pytest.mark.parametrize("n", [37, 3001])


def unaligned(X):
    copy = np.frombuffer(bytearray(X.nbytes + 1), X.dtype, offset=1).reshape(X.shape)
    copy[:] = X
    return copy


def read_only(X):
    return np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "rows backwards": lambda X: X[::-1].copy()[::-1],
    "columns backwards": lambda X: X[:, ::-1].copy()[:, ::-1],
    "part of a wider array": lambda X: np.hstack([X, X * np.nan])[:, : X.shape[1]],
    "unaligned": unaligned,
    "read-only": read_only,
    "masked, with nothing masked": np.ma.masked_invalid,
    "objects": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
}


@SIZES
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_gives_the_exact_answer_for_its_values(rng, dtype, n):
    values = rng.random((n, 5)) * 100 - (50 if np.dtype(dtype).kind in "fi" else 0)
    values = (values > 40 if dtype == "?" else values).astype(dtype)
    X, y, weights = values[:, :3], values[:, 3], abs(values[:, 4])
    assert_ten_digits(so.regress(X, y), exact_fit(X, y))
    assert_ten_digits(so.regress(X, y, weights=weights), exact_fit(X, y, weights))


@SIZES
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_changes_no_bit_of_the_fit(rng, layout, dtype, n):
    X, y = rng.normal(size=(n, 11)).astype(dtype), rng.normal(size=n)
    plain, laid_out = so.LinearRegression().fit(X, y), so.LinearRegression().fit(LAYOUTS[layout](X), y)
    np.testing.assert_array_equal(laid_out.coef_, plain.coef_)
    np.testing.assert_allclose(laid_out.predict(LAYOUTS[layout](X)), plain.predict(X), rtol=0, atol=1e-14)


@pytest.mark.parametrize("p", [*range(1, 36), 63, 95, 96, 97, 130, 200, 300, 520])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_every_width_agrees_with_qr_on_tame_data(rng, p, dtype):
    for n in (2 * p + 9, 8 * p + 1111):
        X, y = rng.normal(size=(n, p)).astype(dtype), rng.normal(size=n)
        expected = np.linalg.lstsq(np.c_[np.ones(n), X], y, rcond=None)[0]
        result = so.regress(X, y)
        np.testing.assert_allclose(result.params, expected, rtol=0, atol=1e-12)
        np.testing.assert_allclose(result.predict(X), expected[0] + X @ expected[1:], rtol=0, atol=1e-11)


@pytest.mark.parametrize("p", [3, 17, 18, 50])
@pytest.mark.parametrize("serial", [False, True])
def test_the_last_rows_count_however_few_fill_the_last_block(rng, p, serial):
    for n in range(1024, 1041):
        X, y = rng.normal(size=(n, p)), rng.normal(size=n)
        design = np.c_[np.ones(n), X]
        expected = np.linalg.lstsq(design, y, rcond=None)[0]
        result = so.regress(X, y, durbin_watson=serial)
        np.testing.assert_allclose(result.params, expected, rtol=0, atol=1e-12)
        if serial:
            e = y - design @ expected
            assert result.durbin_watson == pytest.approx((np.diff(e) ** 2).sum() / (e @ e), abs=1e-10)


@pytest.mark.parametrize("dtype", ["f8", ">f4", "i2"])
def test_a_mapped_file_is_not_copied(rng, tmp_path, dtype):
    (rng.random((200_000, 6)) * 100).astype(dtype).tofile(tmp_path / "rows")
    mapped = np.memmap(tmp_path / "rows", dtype, "r", shape=(200_000, 6))
    tracemalloc.start()
    result = so.regress(mapped[:, :4], mapped[:, 4], weights=mapped[:, 5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.nobs == np.count_nonzero(mapped[:, 5])
    assert peak < 150_000  # less than a byte a row


@SIZES
@pytest.mark.parametrize("noise", [1, 1e-3, 1e-9])
@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_dropped_rows_are_as_if_they_never_came(rng, n, noise, serial, weighted):
    X = rng.normal(size=(n, 3)) + 10
    y, weights = X.sum(1) + noise * rng.normal(size=n), rng.integers(0, 9, n) * 0.5
    X[rng.random(X.shape) < 0.05] = np.nan
    X[: n // 3, 0] = np.nan
    y[-1] = weights[-2] = np.nan
    usable = ~np.isnan(X.sum(1) + y + (weights if weighted else 0))
    result = so.regress(X, y, weights=weights if weighted else None, durbin_watson=serial)
    exact = exact_fit(X[usable], y[usable], weights[usable] if weighted else None)
    assert (result.n_dropped, result.nobs) == (n - usable.sum(), exact.n)
    assert_ten_digits(result, exact)


def test_masked_cells_and_nat_are_missing():
    x = np.ma.MaskedArray([1, 2, 10**18, 4, 5], [0, 0, 1, 0, 0])
    days = np.array(["1970-01-02", "1970-01-03", "NaT", "1970-01-05", "1970-01-06"], "M8[ns]")
    for data in (x, days, days.astype("M8[D]"), days - days.dtype.type(0, "ns")):
        result = so.regress(data, [3, 5, 0, 9, 11])
        np.testing.assert_allclose(result.params, [1, 2], rtol=1e-14)
        assert result.n_dropped == 1
        np.testing.assert_allclose(result.predict(data), [3, 5, np.nan, 9, 11])
        with pytest.raises(ValueError, match="row 2: column 'x' is missing"):
            so.regress(data, [3, 5, 0, 9, 11], missing="raise")


def test_a_missing_row_spoils_no_other_prediction(rng):
    X = rng.normal(size=(9003, 13))
    model = so.LinearRegression(missing="drop").fit(X, X.sum(1))
    X[[0, 4100, 9002], [12, 0, 5]] = np.nan
    np.testing.assert_allclose(model.predict(X), X.sum(1), rtol=0, atol=1e-12)


def test_every_float16_is_read_as_numpy_reads_it():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[~np.isinf(values)]
    identity = so.LinearRegression(fit_intercept=False, missing="drop").fit([[1.0], [2.0]], [1.0, 2.0])
    np.testing.assert_array_equal(identity.predict(values[:, None]), values.astype(float))
