"""Absorbed factors that overlap, and weights and outliers that strain the sums."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import Dummies, panel, without_singletons

import streamols as so
from streamols._core.levels.cells import Cells
from streamols._model import saved_tallies

ONE, TWO = "y ~ a + b | worker", "y ~ a + b | worker + firm"


def assert_exact(result, exact):
    assert_allclose(result.params, exact.params, rtol=1e-10)
    assert_allclose(result.ss_residual, float(exact.ss_residual), rtol=1e-10)


@pytest.mark.parametrize("has_short_starts", [False, True])
def test_a_fit_loads_whose_last_levels_have_no_rows(has_short_starts, monkeypatch):
    frame = panel(n_workers=40)
    result = so.regress(iter([frame, frame[:3].assign(worker=[100, 101, 102], y=np.nan)]), formula=TWO)
    tallied = result._solution.summary.tallied
    starts, *rest = tallied.tally.cells.arrays()
    assert len(starts) == 44
    if has_short_starts:
        short = tallied._replace(tally=tallied.tally._replace(cells=Cells(0, starts[:41], *rest)))
        arrays = saved_tallies.to_arrays(short)
        monkeypatch.setattr(saved_tallies, "to_arrays", lambda _: arrays)
    twin, expected = pickle.loads(pickle.dumps(result)), so.regress(frame, formula=TWO)
    assert_allclose(twin.std_errors, expected.std_errors, rtol=1e-12)
    assert_allclose(twin.predict(frame), expected.predict(frame), atol=1e-10)


@pytest.mark.parametrize("design", ["easy", "disconnected", "singletons"])
@pytest.mark.parametrize(
    "factors", ["worker firm state", "worker firm twin", "worker year g:year", "g year g:year worker"]
)
def test_nested_factors_have_the_rank_of_their_dummies_in_any_order(design, factors):
    frame = panel(design).assign(
        state=lambda f: f.firm // 2, twin=lambda f: -f.firm, g=lambda f: f.worker % 3
    )
    kept = without_singletons(frame, factors.split())
    codes = [kept.groupby(name.split(":")).ngroup() for name in factors.split()]
    rank = np.linalg.matrix_rank(np.hstack([pd.get_dummies(own, dtype=float) for own in codes]))
    found = {
        so.regress(frame, "y", "a", absorb=list(order)).df_resid for order in permutations(factors.split())
    }
    assert found == {len(kept) - rank - 1}


def test_unlike_weights_leave_every_fitted_row_predictable():
    frame = panel("chained", n_workers=600, seed=5)
    frame["w"] = 10 ** np.random.default_rng(5).uniform(0, 8, len(frame))
    result, kept = so.regress(frame, formula=TWO, weights="w"), without_singletons(frame, ["worker", "firm"])
    # The cells form a tree, so each is fitted by its own mean.
    left = kept.y - kept[["a", "b"]] @ result.params
    sums = kept.assign(left=left * kept.w).groupby(["worker", "firm"])[["left", "w"]].transform("sum")
    assert_allclose(result.predict(kept), kept.y - left + sums.left / sums.w, atol=1e-9)


def linked(weight):
    first, second = panel(n_workers=200, seed=1), panel(n_workers=200, seed=2)
    second = second.assign(worker=second.worker + 200, firm=second.firm + 100, y=second.y + 5)
    link = first[:1].assign(firm=100, y=9.0, w=weight)
    return pd.concat([first.assign(w=1.0), second.assign(w=1.0), link], ignore_index=True)


@pytest.mark.parametrize("formula", [TWO, TWO + " + year"])
@pytest.mark.parametrize("weight", [1e-4, 1e-9, 1e-10, 1e-12])
def test_the_weight_of_the_only_link_does_not_change_the_effects(weight, formula):
    frame = linked(weight)
    result, expected = (so.regress(data, formula=formula, weights="w") for data in (frame, linked(1.0)))
    ours, theirs = (fit.effects("firm")["estimate"] for fit in (result, expected))
    assert_allclose(ours - ours[0], theirs - theirs[0], atol=1e-9)
    assert_allclose(result.predict(frame[-1:]), 9.0, rtol=1e-10)


def test_effects_across_too_light_a_link_are_refused():
    result = so.regress(linked(1e-30), formula=TWO, weights="w")
    assert_allclose(result.params, so.regress(linked(1.0), formula=TWO).params, rtol=1e-10)
    with pytest.raises(ValueError, match="rest on rows whose weights are under"):
        result.effects("firm")


def test_a_light_row_that_links_nothing_is_harmless():
    frame = panel().assign(w=lambda f: np.where(f.index == 7, 1e-40, 1.0))
    expected = so.regress(frame.drop(7), formula=TWO).predict(frame)
    assert_allclose(so.regress(frame, formula=TWO, weights="w").predict(frame), expected, atol=1e-10)


@pytest.mark.parametrize("ratio", [1e8, 1e11, 1e17, 1e20])
def test_very_unlike_weights_give_ten_digits_or_an_error_that_names_them(ratio):
    frame = panel("chained", n_workers=10, n_years=4, seed=10)
    frame["w"] = np.where(np.random.default_rng(10).random(40) < 0.2, ratio, 1.0)
    try:
        result = so.regress(frame, formula=TWO, weights="w")
    except ValueError as error:
        if ratio < 1e11 or "the weights differ by a factor of" not in str(error):
            raise
    else:
        assert_exact(result, Dummies(frame, ["a", "b"], ["worker", "firm"], "w"))


def with_singleton(**values):
    frame = panel(n_workers=8, n_years=4).assign(c=0.1)
    return pd.concat([frame, frame[:1].assign(worker=99, **values)], ignore_index=True)


@pytest.mark.parametrize("formula", [ONE, TWO])
@pytest.mark.parametrize(("name", "value"), [("a", 1.2345e13), ("a", 1e40), ("y", 1e20)])
def test_a_singleton_that_swamps_a_column_is_refused(formula, name, value):
    with pytest.raises(ValueError, match=f"'{name}' has an outlier in a row that is alone"):
        so.regress(with_singleton(**{name: value}), formula=formula)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", [["worker"], ["worker", "firm"]])
@pytest.mark.parametrize("value", [0.0, 7.0, 1e20])
def test_a_column_that_varies_only_in_a_singleton_is_aliased(factors, value, weights):
    frame = with_singleton(c=value, a=1e9)
    with pytest.warns(so.AliasedWarning, match="'c'"):
        result = so.regress(frame, "y", ["a", "b", "c"], absorb=factors, weights=weights)
    assert_allclose(result.params[:2], Dummies(frame, ["a", "b"], factors, weights).params, rtol=1e-10)


@pytest.mark.parametrize("factors", [["worker"], ["worker", "firm"]])
def test_a_light_outlier_in_the_first_chunk_costs_no_digits(factors):
    frame = panel(n_workers=12).assign(w=1.0)
    frame.loc[0, ["w", "y"]] = 1e-24, 1.2345e12
    result = so.regress(iter([frame[:1], frame[1:]]), "y", ["a", "b"], absorb=factors, weights="w")
    assert_exact(result, Dummies(frame, ["a", "b"], factors, "w"))


def test_first_rows_too_far_for_the_sums_are_refused():
    frame = panel().assign(w=1.0)
    frame.loc[0, ["w", "y"]] = 1e-60, 1.2345e30
    with pytest.raises(ValueError, match="'y' starts with rows of almost no weight"):
        so.regress(iter([frame[:1], frame[1:]]), formula=ONE, weights="w")


def test_effects_whose_normalization_does_not_settle_are_said_to_be_one_choice():
    frame = panel(n_workers=200).assign(odd=lambda f: (f.worker + 1) // 2, even=lambda f: f.worker // 2)
    result = so.regress(frame, formula="y ~ a | odd + even + worker")
    with pytest.warns(so.AliasedWarning, match="one choice of many"):
        result.effects("worker")
    assert_allclose(
        result.predict(frame), so.regress(frame, formula="y ~ a | worker").predict(frame), atol=1e-9
    )


@pytest.mark.parametrize("cluster", ["state", "firm", "year"])
def test_a_coarser_factor_changes_no_clustered_error(cluster):
    frame = panel(n_workers=60).assign(state=lambda f: f.firm // 2)
    ours, expected = (so.regress(frame, formula=f, cluster=cluster) for f in (TWO + " + state", TWO))
    assert_allclose(ours.std_errors, expected.std_errors, rtol=1e-10)
