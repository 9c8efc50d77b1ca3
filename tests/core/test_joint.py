"""The fast route with factors, against rational arithmetic and the exact route."""

import numpy as np
import pandas as pd
import pytest
from exact import assert_ten_digits, exact_fit
from numpy.testing import assert_array_equal
from rationals import of_parts, products_of, relative_error

import streamols as so
from streamols._core import BadCell, Rows, summarise
from streamols._core.rows.codes import Recoded, first_rows, narrowed


def factors_of(rng, n_rows, sizes):
    return [(rng.integers(0, size, n_rows).astype(np.int16), size, -1) for size in sizes]


def assert_as_exact(rows, bits=44):
    fast, exact = summarise(rows, True), summarise(rows, True, exact=True)
    assert fast.rounded
    assert not exact.rounded
    assert (fast.n_rows, fast.n_dropped) == (exact.n_rows, exact.n_dropped)
    assert_array_equal(fast.missing_counts(), exact.missing_counts())
    varied = np.flatnonzero(exact.norms() > 1e-10)
    ours, theirs = products_of(fast), products_of(exact)
    assert relative_error(ours[np.ix_(varied, varied)], theirs[np.ix_(varied, varied)]) < 2.0**-bits
    assert not np.delete(ours, varied, axis=0).any()
    np.testing.assert_allclose(fast.means(), exact.means(), rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("sizes", [[1], [2], [7], [40], [3, 2], [2, 5, 12, 50, 7], [17, 18, 19], [2] * 11])
@pytest.mark.parametrize("width", [1, 7, 8, 17, 26])
@pytest.mark.parametrize("kind", ["plain", "weighted", "gaps"])
def test_sums_are_those_of_the_exact_route(rng, sizes, width, kind):
    n_rows = 20_003
    data, factors = rng.normal(size=(n_rows, width)) + 5, factors_of(rng, n_rows, sizes)
    weights = rng.integers(0, 30, n_rows) / 10 if kind == "weighted" else None
    selected = None
    if kind == "gaps":
        data[rng.integers(0, n_rows, 30), 0] = np.nan
        factors[-1][0][rng.integers(0, n_rows, 30)] = -1
        selected = rng.random(n_rows) < 0.9 if width % 2 else None
    assert_as_exact(Rows([data], weights, factors, selected))


@pytest.mark.parametrize("sizes", [[2], [30], [30, 20]])
@pytest.mark.parametrize("weight", [None, 0.1])
def test_repeated_values_do_not_pile_up_their_rounding(rng, sizes, weight):
    n_rows = 1_000_000
    factors = factors_of(rng, n_rows, sizes)
    for codes, _, _ in factors:
        codes[rng.random(n_rows) < 0.9] = 0
        codes[: n_rows // 3] = 1
    data = np.where(rng.random((n_rows, 2)) < 0.5, 0.1, 0.7) + 0.3 * (factors[0][0] == 1)[:, None]
    assert_as_exact(Rows([data], weight and np.full(n_rows, weight), factors))


def test_levels_add_up_to_a_constant_exactly(rng):
    rows = Rows([rng.normal(size=(9000, 2))], rng.random(9000), factors_of(rng, 9000, [4, 30]))
    moments = summarise(rows)
    assert moments.rounded
    for levels in (slice(2, 6), slice(6, 36)):
        assert abs(products_of(moments)[levels].sum(axis=0)).max() < 1e-26
        assert abs(of_parts(moments.to_arrays()["means"])[levels].sum() - 1) < 1e-30


def test_any_number_of_threads_gives_the_same_bits(rng):
    n_rows = 700_000
    rows = Rows([rng.normal(size=(n_rows, 3))], rng.random(n_rows), factors_of(rng, n_rows, [2, 5, 12, 50]))
    one, *others = (summarise(rows, n_threads=n) for n in (1, 2, 5))
    assert one.rounded
    for other in others:
        np.testing.assert_equal(other.to_arrays(), one.to_arrays())


def problem(rng, case, n):
    x, noise, weights = rng.normal(size=n), rng.normal(size=n), None
    a, b = rng.integers(0, 3, n), rng.integers(0, 4, n)
    if case in ("rare baseline", "light baseline", "dominant level"):
        a = np.where(rng.random(n) < (0.002 if case == "dominant level" else 0.5), 2, 1)
        a[n // 2 + 1] = 0
    if case == "light baseline":
        weights = np.where(a == 0, 1e-9, rng.uniform(0.5, 2, n))
    if case == "sorted":
        a.sort()
    if case == "nearly nested":
        a = b // 2
        a[[5, 77]] = 2, 1 - a[77]
    if case == "nearly spanned":
        x = a + 1e-6 * x
    y = 2 * x + 0.7 * a - 0.3 * (b == 1) + noise
    if case == "explained by a factor":
        y += 1e8 * a
    if case == "explained by a number":
        y += 1e7 * x
    if case == "clock":
        x = 1_700_000_000_000_000_000 + (1e6 * x).astype(np.int64)
    return pd.DataFrame({"x": x, "a": a, "b": b, "y": y}), weights


@pytest.mark.parametrize("n_rows", [1500, 12_000], ids=["no pilot", "pilot"])
@pytest.mark.parametrize(
    ("case", "is_fast"),
    [
        *((case, True) for case in ("rare baseline", "light baseline", "dominant level", "sorted", "clock")),
        ("explained by a number", True),
        ("explained by a factor", False),
        ("nearly spanned", False),
        ("nearly nested", None),
    ],
)
def test_ten_digits(rng, case, is_fast, n_rows):
    frame, weights = problem(rng, case, n_rows)
    x, a, b, y = (frame[name].to_numpy() for name in "xaby")
    indicators = [(a == k) * 1 for k in (1, 2)] + [(b == k) * 1 for k in (1, 2, 3)]
    result = so.regress(frame, "y", categorical=["a", "b"], weights=weights)
    assert_ten_digits(result, exact_fit([x, *indicators], y, weights))
    assert is_fast in (None, summarise(Rows([x, y], weights, [(a, 3, -1), (b, 4, -1)])).rounded)


@pytest.mark.parametrize("n_rows", [1500, 30_000])
def test_a_nested_factor_is_aliased(rng, n_rows):
    town = rng.integers(0, 12, n_rows)
    frame = pd.DataFrame({"town": town, "country": town // 4, "y": rng.normal(size=n_rows)})
    with pytest.warns(so.AliasedWarning, match="country"):
        result = so.regress(frame, "y", categorical=["town", "country"], weights=rng.random(n_rows))
    assert len(result.aliased) == 2


def test_a_level_that_only_dropped_rows_have_is_no_level(rng):
    frame = pd.DataFrame({"g": rng.integers(1, 4, 40_000), "y": rng.normal(size=40_000)})
    frame.loc[[3, 39_000], "g"], frame.loc[[3, 39_000], "y"] = [0, 9], np.nan
    ours, theirs = (so.regress(rows, "y", categorical="g") for rows in (frame, frame.dropna()))
    assert len(ours.params) == 3
    np.testing.assert_allclose(ours.params, theirs.params, rtol=0, atol=1e-13)


@pytest.mark.parametrize("width", [2, 24])
def test_a_missing_level_is_an_error_unless_allowed(rng, width):
    factors = factors_of(rng, 9000, [3])
    factors[0][0][7001] = -1
    with pytest.raises(BadCell) as caught:
        summarise(Rows([rng.normal(size=(9000, width))], None, factors))
    assert (caught.value.row, caught.value.column) == (7001, width)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i2", "u4", "i8"])
def test_codes_are_translated_as_they_are_read(rng, dtype):
    places = np.array([2, -1, 0, 1] + [0] * 296, np.int32)
    stored = rng.integers(-(dtype[-2] == "i"), 4, 4000).astype(dtype)
    plain, data = np.where(stored < 0, -1, places[stored]), rng.normal(size=4000)
    assert_array_equal(Recoded(stored, places)[:], plain)
    ours, theirs = (
        summarise(Rows([data], None, [(c, 3, -1)]), True) for c in (Recoded(stored, places), plain)
    )
    np.testing.assert_equal(ours.to_arrays(), theirs.to_arrays())


def test_first_rows():
    assert_array_equal(first_rows(np.array([-1, 2, 2, 0, 2, 0], np.int8), 4), [3, -1, 1, -1])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i4", "i8", "u8"])
@pytest.mark.parametrize("end", ["min", "max"])
@pytest.mark.parametrize("rare", [1, 127, 128, 255])
def test_whole_numbers_are_narrowed_whatever_a_sample_shows(rng, dtype, end, rare):
    native = np.dtype(dtype).newbyteorder("=")
    edge, sign = getattr(np.iinfo(native), end), 1 if end == "min" else -1
    values = np.array([edge, edge + sign, edge + sign * rare], native)[rng.integers(0, 2, 5000)]
    values[4001] = edge + sign * rare
    codes, span = narrowed(values.astype(dtype), 2)
    assert codes.min() == 0
    assert_array_equal(span[codes], values)


def test_numbers_that_lie_far_apart_are_not_narrowed():
    values = np.zeros(5000, np.int64)
    values[4001] = 1 << 16
    assert narrowed(values, 1) is None
