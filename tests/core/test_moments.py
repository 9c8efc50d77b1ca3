import numpy as np
import pytest
from rationals import centred_products, error, exactly, of_parts, products_of, relative_error

from streamols._core import Rows, merge, summarise


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scale", [1e-120, 1, 1e120])
def test_the_exact_route_and_merging_keep_ninety_bits(rng, weighted, scale):
    data = (rng.normal(size=(300, 3)) + np.array([0, 1e9, -5])) * scale
    weights = rng.uniform(0.1, 9, 300) if weighted else None
    whole, first, second = (
        summarise(Rows([data[part]], weights[part] if weighted else None))
        for part in (slice(None), slice(7), slice(7, None))
    )
    exact = centred_products(data, weights)
    assert relative_error(products_of(whole), exact) < 2.0**-90
    assert relative_error(products_of(merge(first, second)), exact) < 2.0**-90


@pytest.mark.parametrize("noise", [1, 1e-4, 1e-10])
def test_the_fast_route_keeps_even_the_smallest_quadratic_form(rng, noise):
    data = rng.normal(size=(4000, 3)) + 50
    data[:, 2] = data[:, 0] - 2 * data[:, 1] + noise * rng.normal(size=4000)
    moments, form = summarise(Rows([data])), np.array([1, -2, -1])
    assert moments.rounded
    assert abs(form @ products_of(moments) @ form / (form @ centred_products(data) @ form) - 1) < 1e-11


def test_sums_by_level_are_those_of_the_indicators(rng):
    data, weights = rng.normal(size=(500, 2)) + 3, rng.uniform(0.5, 2, 500)
    a, b = rng.integers(0, 3, (2, 500), dtype=np.int32)
    written = np.column_stack([data, np.eye(3)[a], np.eye(3)[b] * data[:, :1]])
    moments = summarise(Rows([data], weights, [(a, 3, -1), (b, 3, 0)]))
    assert relative_error(products_of(moments), centred_products(written, weights)) < 2.0**-90


@pytest.mark.parametrize(("n_rows", "bits"), [(90, 90), (1500, 40)])
def test_serial_moments_sum_the_steps_across_blocks_and_merges(rng, n_rows, bits):
    data = rng.normal(size=(n_rows, 2))
    moments = merge(*(summarise(Rows([part]), serial=True) for part in np.split(data, [n_rows // 3])))
    steps = np.diff(exactly(data), axis=0)
    assert relative_error(products_of(moments, "step_"), steps.T @ steps) < 2.0**-bits
    assert error(of_parts(moments.to_arrays()["edges"][2:, :2]), exactly(data[-1])).max() < 2.0**-bits
