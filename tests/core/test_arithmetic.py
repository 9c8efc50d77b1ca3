import numpy as np
from numpy.testing import assert_array_equal
from rationals import error, of_parts

from streamols._core.kernels import probes


def test_double_double_operations_keep_a_hundred_bits(rng):
    highs = rng.uniform(1, 2, (2, 64)) * 2.0 ** rng.integers(-30, 30, (2, 64))
    highs[1, :8] = -highs[0, :8]
    parts = [np.array([hi, hi * rng.uniform(-1, 1, 64) * 2.0**-54]) for hi in highs]
    a, b = map(of_parts, parts)
    total, product, quotient, root = map(of_parts, probes.pair_arithmetic(*parts))
    assert (error(total, a + b) <= 2.0**-102 * abs(highs).max(axis=0)).all()
    for ours, exact in (product, a * b), (quotient, a / b), (root * root, a):
        assert error(ours / exact, 1).max() <= 2.0**-101


def test_vector_primitives_agree_with_numpy(rng):
    values = np.exp(rng.uniform(-600, 600, 32))
    mantissas, exponents = np.frexp(values)
    expected = [2 * mantissas, exponents - 1, np.ldexp(0.5, exponents), [values[0], *values[:-1]]]
    assert_array_equal(probes.vector_primitives(values), expected)
