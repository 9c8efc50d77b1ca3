import numpy as np
import pytest
from numpy.testing import assert_allclose
from rationals import centred_products, products_of, relative_error

from streamols._core import Rows
from streamols._core.batched import groups, records, rolling
from streamols._core.batched.estimates import Problem
from streamols._core.batched.series import Series, copy_rows
from streamols._core.batched.windows import Windows


def least_squares(data):
    design = np.column_stack([np.ones(len(data)), data[:, :-1]])
    params, (squares,), *_ = np.linalg.lstsq(design, data[:, -1])
    return params, np.sqrt(np.linalg.inv(design.T @ design).diagonal() * squares / (len(data) - len(params)))


@pytest.mark.parametrize("width", [2, 5, 13])
def test_records_are_summed_merged_and_solved_by_group(rng, width):
    data, codes = rng.normal(size=(330, width)) + 3, np.arange(330) % 11
    sums, roundoff = groups.sum_groups(Rows([data[:200]]), codes[:200], 0, 11, False)
    records.merge_records(
        sums, np.arange(11), groups.sum_groups(Rows([data[200:]]), codes[200:], 0, 11, False)[0]
    )
    fits = records.fit_records(sums, np.arange(11), Problem(roundoff, True, 0.0, False, 1))
    for group in 0, 10:
        own = data[codes == group]
        assert (
            relative_error(products_of(records.moments_of(sums, group, roundoff)), centred_products(own))
            < 2.0**-88
        )
        assert_allclose([fits.params[group], fits.std_errors[group]], least_squares(own), rtol=1e-9)


@pytest.mark.parametrize("window", [9, 70, None])
def test_each_window_is_fitted_on_its_selected_rows(rng, window):
    data, selected = rng.normal(size=(400, 3)), np.arange(400) % 5 > 0
    data[~selected] = np.inf
    parts = [
        (copy_rows(Rows([data[k]], selected=selected[k])), range(3), [])
        for k in (slice(150), slice(150, None))
    ]
    series = Series(parts, 3)
    fits = rolling.fit_windows(series, Windows(400, window), Problem(series.roundoff(), True, 0.0, False, 1))
    for last in 80, 153, 399:
        own = slice(last + 1 - window if window else 0, last + 1)
        assert_allclose([fits.params[last], fits.std_errors[last]], least_squares(data[own][selected[own]]))
