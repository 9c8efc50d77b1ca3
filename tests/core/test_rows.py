import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rationals import exactly, of_parts

from streamols._core import Rows
from streamols._core.kernels import probes


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "i8", "u8", ">i8"])
def test_whole_numbers_are_packed_exactly(rng, dtype):
    native = np.dtype(dtype).newbyteorder("=")
    limits = np.iinfo(native)
    values = rng.integers(limits.min, limits.max, (37, 3), native, endpoint=True).astype(dtype)
    hi, lo, *_ = probes.pack_and_screen(Rows([values]), False)
    assert_array_equal(of_parts([hi, lo]), exactly(values.T))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 9])
def test_a_row_major_array_is_transposed(rng, dtype, width):
    values = rng.normal(size=(43, width)).astype(dtype)
    assert_array_equal(probes.pack_and_screen(Rows([values]), False)[0], values.T)


def test_indicators_are_written_out_with_their_multiplier():
    x, codes = np.array([2.0, 3, 5]), np.array([1, 0, 1], dtype=np.int32)
    hi = probes.pack_and_screen(Rows([x], None, [(codes, 2, -1), (codes, 2, 0)]), False)[0]
    assert_array_equal(hi, [x, [0, 1, 0], [1, 0, 1], [0, 3, 0], [2, 0, 5]])


def test_screening_counts_gaps_and_finds_the_first_error():
    values, weights = np.ones((20, 2)), np.ones(20)
    values[3], values[5, 1], values[9, 0] = np.nan, np.nan, np.inf
    weights[[7, 11]] = 0, -1
    selected = ~np.isin(np.arange(20), [9, 11])
    hi, _, fault, n_unusable, missing = probes.pack_and_screen(Rows([values], weights, (), selected), True)
    assert (fault, n_unusable, *missing) == (-1, 5, 1, 2, 0)
    assert not hi[:, ~selected].any()
    assert probes.pack_and_screen(Rows([values], weights), True)[2] == 9
    assert probes.pack_and_screen(Rows([values], weights), False)[2] == 3
