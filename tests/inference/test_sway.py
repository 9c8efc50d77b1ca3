"""The verdict on outliers is the same for any number of levels, and by any route."""

import numpy as np
import pytest

import streamols as so
from streamols._inference.sway import Suspects


def panel(n_levels, n_each, seed=0):
    rng = np.random.default_rng(seed)
    g, t = np.divmod(np.arange(n_levels * n_each), n_each)
    x, noise = rng.normal(size=(2, len(g)))
    y = x + rng.normal(size=n_levels)[g] + noise
    return {"g": g, "t": t, "h": rng.integers(7, size=len(g)), "x": x, "w": rng.uniform(1, 3, len(g)), "y": y}


def on_outliers(data, formula, **options):
    table = so.regress(data, formula=formula, **options).diagnose(data).assumptions
    return table["verdict"][2], table["evidence"][2]


def first_deletions(result, data, count):
    found = result.diagnose(data)
    return list(Suspects(result._solution, found._summary.suspects).deletions())[:count]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("row", [1, 200])
@pytest.mark.parametrize("n_levels", [40, 256])
def test_an_outlier_that_moves_only_a_named_level_counts_by_either_route(n_levels, row, weights):
    data = panel(n_levels, 6)
    data["y"][row] += 12
    formula = "y ~ x + C(h) + C(g)"
    verdict, evidence = on_outliers(data, formula, weights=weights)
    assert verdict == "violated"
    assert f"the coefficient of C(g)[{row // 6 or ''}" in evidence
    assert (verdict, evidence) == on_outliers(data, formula, weights=weights, durbin_watson=True)


def test_clean_rows_in_many_levels_of_two_raise_no_doubt():
    verdicts = [on_outliers(panel(1000, 2, seed), "y ~ x + C(g)")[0] for seed in range(10)]
    assert verdicts.count("looks fine") >= 8


@pytest.mark.parametrize("seed", range(4))
def test_clean_rows_get_one_verdict_by_either_route(seed):
    data = panel(260, 3 + seed, seed)
    assert on_outliers(data, "y ~ x + C(g)") == on_outliers(data, "y ~ x + C(g)", durbin_watson=True)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ x | g", "y ~ x | g + t", "y ~ x | g + t + h"])
def test_deletions_are_those_of_fitting_again(formula, weights):
    data = panel(260, 5)
    data["y"][[2, 3, 700]] += [30, -20, 25]
    data["g"][-1] += "|" in formula  # a singleton
    whole = so.regress(data, formula=formula, weights=weights)
    for deletion in first_deletions(whole, data, 4):
        rest = so.regress(data, formula=formula, weights=weights, exclude_rows=deletion.rows)
        shifts = (rest.params - whole.params) / whole.std_errors
        assert deletion.shift == pytest.approx(shifts[deletion.term], rel=1e-5)
        assert abs(deletion.shift) == pytest.approx(abs(shifts["|" not in formula :]).max(), rel=1e-5)
        assert deletion.spread == pytest.approx(rest.residual_std / whole.residual_std, rel=1e-5)


@pytest.mark.parametrize("n_each", [4, 20])
@pytest.mark.parametrize("size", [60, 5000])
@pytest.mark.parametrize("formula", ["y ~ x + C(g)", "y ~ x | g", "y ~ x | g + t", "y ~ x | g + t + h"])
def test_a_gross_outlier_does_not_blame_the_other_rows_of_its_level(formula, size, n_each):
    data = panel(260, n_each)
    data["y"][41] += size * n_each
    verdict, evidence = on_outliers(data, formula)
    assert verdict == "violated"
    assert "Without row 41, " in evidence
