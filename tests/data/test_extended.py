"""Numbers that need more than 53 bits keep them, whatever the platform's `long double` is."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from exact import gram, sweep
from hypothesis import example, given
from hypothesis import strategies as st

import streamols as so
from streamols._data.extended import calculate, extend, from_numbers

STEPS = np.arange(60)
IDS = 2**62 + 1_000_001 * STEPS + 1
WHOLE = st.integers(-(2**64), 2**64)


def value(number):
    return Fraction(float(number.real)) + Fraction(float(number.imag))


def last_slope(columns, y):
    """By the normal equations, in rationals."""
    matrix = gram([np.ones(len(y)), *(np.array(column, dtype=object) for column in columns), y])
    return float(sweep(matrix, range(len(columns) + 1))[-2][-1])


@given(WHOLE, WHOLE.filter(bool))
def test_arithmetic_on_whole_numbers_is_exact(a, b):
    expected = {
        np.add: a + b, np.subtract: a - b, np.floor_divide: a // b, np.mod: a % b, np.maximum: max(a, b),
        np.fmod: abs(a) % abs(b) * (-1 if a < 0 else 1),
    }  # fmt: skip
    for function, result in expected.items():
        assert value(calculate(function, [extend(a), extend(b)])) == result


@example(7_358_045_406_395_570, 3)
@given(WHOLE, st.sampled_from([3, -7, 1001]))
def test_a_quotient_rounds_to_the_right_whole_number(a, b):
    quotient = calculate(np.divide, [extend(a), extend(b)])
    for function, rounding in {
        np.floor: math.floor,
        np.ceil: math.ceil,
        np.trunc: int,
        np.rint: round,
    }.items():
        assert value(calculate(function, [quotient])) == rounding(Fraction(a, b))


@given(st.integers(1, 2**64), st.sampled_from([0.0, 2.0, 5.0, -3.0, 0.5, -1.25, 2.7]))
def test_a_power_has_28_digits(base, exponent):
    with localcontext(prec=60):
        expected = Fraction(Decimal(base) ** Decimal(exponent))
    assert abs(value(calculate(np.power, [extend(base), exponent])) / expected - 1) < 1e-28


@given(st.integers(2, 2**64))
def test_logarithms_and_roots_have_28_digits(number):
    with localcontext(prec=60):
        x = Decimal(number)
        expected = {np.log: x.ln(), np.log2: x.ln() / Decimal(2).ln(), np.log10: x.log10(), np.sqrt: x.sqrt()}
    for function, result in expected.items():
        assert abs(value(calculate(function, [extend(number)])) / Fraction(result) - 1) < 1e-28


def test_what_is_not_finite_is_as_in_float64():
    left, right = np.array([np.inf, 1, 0, -2, 1e300, np.nan, 0]), np.array([2, np.inf, 0, 0.5, 1e300, 0, 0.5])
    with np.errstate(all="ignore"):
        for function in (np.add, np.multiply, np.divide, np.power):
            found = calculate(function, [extend(left), right])
            np.testing.assert_array_equal(found.real, function(left, right))


def test_floats_alone_stay_float64():
    assert from_numbers([1, 2.0**70, 2**60]).dtype == np.float64


@pytest.mark.parametrize("number", [int, Decimal])
@pytest.mark.parametrize("gaps", [[], [None]])
def test_whole_numbers_beside_floats_keep_their_digits(rng, number, gaps):
    x, y = [2.0**70, *(2**70 + 10**9 * step + 1 for step in range(1, 60))], STEPS + rng.normal(size=60)
    result = so.regress({"x": [x[0], *map(number, x[1:]), *gaps], "y": [*y, *gaps]}, "y")
    assert result.params[1] == pytest.approx(last_slope([x], y), rel=1e-10)


@pytest.mark.parametrize("term", ["I(x - 4611686018427387905)", "I(x / 3)", "abs(-x)", "x:three"])
def test_a_formula_keeps_the_digits_of_long_whole_numbers(rng, term):
    y, scale = STEPS + rng.normal(size=60), {"I(x / 3)": 3, "x:three": 1 / 3}.get(term, 1)
    result = so.regress({"x": IDS, "three": np.full(60, 3), "y": y}, formula=f"y ~ {term}")
    assert result.params[1] == pytest.approx(scale * last_slope([IDS.tolist()], y), rel=1e-10)


def test_conditions_and_levels_see_the_last_digit_of_an_id(rng):
    data = {"id": IDS, "y": rng.normal(size=60)}
    counts = {
        "id % 2 == 0": 30,
        f"id + 1 > {IDS[9]}": 51,
        "id + 1 > id": 60,
        f"id * 1 in [{IDS[0]}, {IDS[1]}]": 2,
    }
    assert {where: so.regress(data, formula="y ~ 1", where=where).nobs for where in counts} == counts
    result = so.regress(data | {"id": 2**62 + STEPS % 2}, formula="y ~ C(id + 1)")
    assert result.terms[1:] == [f"C(id + 1)[{2**62 + 2}]"]


def test_a_long_id_does_not_change_what_a_condition_makes_of_other_rows():
    data = {"id": np.array([3, 3, 2**62]), "y": [1, 2, 4]}
    assert so.regress(data, formula="y ~ 1", where="id / 10 == 0.3").nobs == 2


def test_a_difference_of_times_keeps_its_nanoseconds(rng):
    start = np.datetime64("2024-01-01", "ns") + rng.integers(0, 10**17, 60)
    y = STEPS + rng.normal(size=60)
    result = so.regress({"start": start, "end": start + STEPS, "y": y}, formula="y ~ I(end - start)")
    assert result.params[1] == pytest.approx(864e11 * last_slope([STEPS.tolist()], y), rel=1e-10)


def test_a_substituted_mean_far_from_zero_keeps_its_digits(rng):
    x, y = np.ma.MaskedArray(STEPS**2, STEPS % 7 == 0), STEPS + rng.normal(size=60)
    near, far = (so.regress(x + shift, y, missing="mean").predict(x + shift) for shift in (0, 2**60))
    np.testing.assert_allclose(far, near, rtol=1e-10)


def test_long_times_in_a_list_with_a_gap_keep_their_order(rng):
    x, y = rng.normal(size=(2, 60))
    near, far = (
        so.rolling(x, y, on=[np.nan, *range(start, start + 59)], window=5).params for start in (0, 2**62)
    )
    assert np.isfinite(near[-1]).all()
    np.testing.assert_array_equal(far, near)
