"""Rows that are not selected, and the counts of what became of each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamols import _core
from streamols._core import BadCell, Rows
from streamols._core.batched import groups, records


def spoilt(n_rows, width, share, seed=0):
    """Data whose excluded rows hold all that would be an error."""
    rng = np.random.default_rng(seed)
    data, weights = rng.normal(size=(n_rows, width)) + 100, rng.uniform(0.5, 2, n_rows)
    selected = rng.random(n_rows) < share
    data[~selected] = rng.choice([np.inf, np.nan, -1e308], ((~selected).sum(), width))
    weights[~selected] = rng.choice([-1, np.nan, np.inf], (~selected).sum())
    return data, weights, selected


def assert_same_sums(ours, theirs):
    assert (ours.n_rows, ours.n_dropped) == (theirs.n_rows, theirs.n_dropped)
    mine, other = ours.to_arrays(), theirs.to_arrays()
    assert_allclose(ours.raw_sums()[1], theirs.raw_sums()[1], rtol=1e-12, atol=1e-20)
    assert_allclose(ours.norms(), theirs.norms(), rtol=1e-12)
    assert_allclose(ours.log_weight, theirs.log_weight, rtol=1e-11)
    if ours.serial:
        assert_allclose(mine["edges"][::2], other["edges"][::2], rtol=1e-12, atol=1e-20)
        steps = [a["step_products"][0, 0] * a["step_scales"][0] ** 2 for a in (mine, other)]
        assert_allclose(*steps, rtol=1e-11)


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_rows", "width", "share"), [(50, 3, 0.5), (30_001, 4, 0.5), (9000, 24, 0.3)])
def test_excluded_rows_add_nothing_and_are_no_error(n_rows, width, share, weighted, serial):
    data, weights, selected = spoilt(n_rows, width, share)
    ours = _core.summarise(Rows([data], weights if weighted else None, selected=selected), serial=serial)
    theirs = _core.summarise(Rows([data[selected]], weights[selected] if weighted else None), serial=serial)
    assert_same_sums(ours, theirs)
    assert (ours.n_read, ours.n_excluded) == (n_rows, (~selected).sum())
    assert not ours.missing_counts().any()


def test_a_few_late_rows_still_take_the_fast_tile_with_residual_columns():
    data, _, _ = spoilt(200_000, 3, 1.0)
    data[:, 2] = data[:, 0] - data[:, 1] + 1e-6 * data[:, 2]
    selected = np.arange(len(data)) >= 195_000
    data[~selected] = np.nan
    ours = _core.summarise(Rows([data], selected=selected))
    theirs = _core.summarise(Rows([data[selected]]))
    assert ours.rounded
    assert_allclose(*(_core.solve(m, [0, 1], [2]).response_norms(0) for m in (ours, theirs)), rtol=1e-10)


@pytest.mark.parametrize("serial", [False, True])
def test_missing_cells_are_counted_by_column_beside_a_factor(serial):
    data, weights, selected = spoilt(3000, 3, 0.6)
    rng = np.random.default_rng(1)
    data[rng.random(data.shape) < 0.1] = np.nan
    weights[::17] = np.nan
    codes = rng.integers(-1, 3, len(data), dtype=np.int32)
    rows = Rows([data], weights, [(codes, 3, 1)], selected)
    moments = _core.summarise(rows, True, serial)
    expected = [*np.isnan(data[selected]).sum(axis=0), 0, 0, 0, np.isnan(weights[selected]).sum()]
    usable = selected & (codes >= 0) & ~np.isnan(data).any(axis=1) & ~np.isnan(weights)
    assert_array_equal(moments.missing_counts(), expected)
    assert_array_equal(rows.usable(5, 2990), usable[5:2990])
    kept = _core.summarise(Rows([data[selected]], weights[selected], [(codes[selected], 3, 1)]), True, serial)
    assert_same_sums(moments, kept)
    assert moments.n_dropped == selected.sum() - usable.sum()
    twice = _core.from_arrays(_core.merge(moments, moments).take([2, -1, 0]).to_arrays())
    assert_array_equal(twice.missing_counts(), 2 * np.array([expected[2], 0, expected[0], expected[-1]]))
    assert (twice.n_read, twice.n_excluded) == (6000, 2 * (~selected).sum())


def test_arrays_without_the_counts_still_load():
    arrays = _core.summarise(Rows([np.array([1, np.nan, 3.0])]), True).to_arrays()
    del arrays["row_counts"], arrays["missing"]
    moments = _core.from_arrays(arrays)
    assert (moments.n_read, moments.n_excluded, *moments.missing_counts()) == (3, 0, 0, 0)


def test_the_fault_is_the_first_among_the_selected_rows():
    data, _, selected = spoilt(2000, 3, 0.5)
    row = np.flatnonzero(selected)[700]
    data[row, 1] = np.inf
    with pytest.raises(BadCell) as caught:
        _core.summarise(Rows([data], selected=selected))
    assert (caught.value.row, caught.value.column) == (row, 1)


@pytest.mark.parametrize("width", [3, 14])
def test_groups_do_not_see_excluded_rows(width):
    data, weights, selected = spoilt(5000, width, 0.5)
    codes = np.where(selected, np.arange(5000) % 3, np.arange(5000) % 4)
    sums, roundoff = groups.sum_groups(Rows([data], weights, selected=selected), codes, 0, 4, False)
    assert_array_equal(records.counts_of(sums)[1], np.bincount(codes[selected], minlength=4))
    own = selected & (codes == 1)
    assert_same_sums(records.moments_of(sums, 1, roundoff), _core.summarise(Rows([data[own]], weights[own])))


def test_predictions_and_residuals_are_nan_for_excluded_rows():
    data, _, selected = spoilt(1000, 10, 0.5)
    fit = _core.solve(_core.summarise(Rows([data], selected=selected)), range(9), [9])
    expected = np.full(1000, np.nan)
    expected[selected] = data[selected, :9] @ fit.slopes[0] + fit.constants[0]
    assert_allclose(_core.predict(fit, Rows([data[:, :9]], selected=selected), range(9))[:, 0], expected)
    residuals = _core.residuals(fit, Rows([data], selected=selected), range(9), [9])
    assert_allclose(residuals[:, 0], data[:, 9] - expected, atol=1e-11)


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("n_rows", [0, 1, 30, 50_000])
def test_adding_to_earlier_moments_is_a_merge(n_rows, serial):
    data, _, _ = spoilt(n_rows + 20, 3, 1.0)
    earlier, rows = _core.summarise(Rows([data[:20]]), serial=serial), Rows([data[20:]])
    ours = _core.summarise(rows, serial=serial, earlier=earlier)
    assert_same_sums(ours, _core.merge(earlier, _core.summarise(rows, serial=serial)))
    assert ours.n_read == n_rows + 20


def test_only_plain_arrays_of_the_right_shape_make_plain_rows():
    X, y = np.ones((4, 2)), np.ones(4)
    assert _core.plain_rows(X, y, y, 2, 1).width == 3
    assert _core.plain_rows(y, None, None, 1, 0).width == 1
    for arguments in [
        (X, y, None, 3, 1),
        (X, y, None, 2, 0),
        (X, None, None, 2, 1),
        (X, y[:3], None, 2, 1),
        (X, y, y[:, None], 2, 1),
        (X.tolist(), y, None, 2, 1),
        (np.ma.array(X), y, None, 2, 1),
        (X.astype(complex), y, None, 2, 1),
        (np.array(1.0), y, None, 1, 1),
    ]:
        assert _core.plain_rows(*arguments) is None
