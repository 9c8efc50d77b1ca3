"""`df_resid` with three or more absorbed factors is that of the fit with dummies."""

import numpy as np
import pytest

import streamols as so
from streamols._core.levels import links


def fit(*factors, **options):
    rng = np.random.default_rng(0)
    data = {f"f{j}": codes for j, codes in enumerate(factors)}
    formula = "y ~ x | " + " + ".join(data)
    x, y = rng.normal(size=(2, len(factors[0])))
    return so.regress(data | {"x": x, "y": y}, formula=formula, **options)


def n_absorbed(result):
    return result.nobs + result.n_singletons - result.df_resid - 1


def rank_of_dummies(*factors):
    dummies = np.hstack([codes[:, None] == np.unique(codes) for codes in factors]).astype(float)
    return np.linalg.matrix_rank(dummies.T @ dummies, hermitian=True)


def grid(*sizes):
    return np.indices(sizes).reshape(len(sizes), -1)


def drawn_factors(rng):
    """Crossings, sums and noise of a few variables, perhaps within separate markets."""
    n = rng.integers(60, 400)
    a, b, c = (rng.integers(rng.integers(2, 8), size=n) for _ in range(3))
    choices = [a, b, c, a + b, a - b, b + c, (a + b) % 2, (a + c) % 4, 10 * a + b, 10 * a + c, 10 * b + c]
    choices += [rng.integers(n // 5, size=n), rng.integers(n // 9, size=n)]
    market = rng.integers(rng.integers(1, 4), size=n)
    picks = rng.choice(len(choices), rng.integers(3, 6), replace=False)
    factors = [choices[j] + 1000 * market * (rng.random() < 0.8) for j in picks]
    again = np.append(np.arange(n), rng.integers(n, size=20))  # so that there are residuals
    return [codes[again] for codes in factors]


@pytest.mark.parametrize("fewest_cells", [1, 512])
def test_the_rank_is_that_of_the_dummies(monkeypatch, fewest_cells):
    monkeypatch.setattr(links, "_FEWEST_CELLS", fewest_cells)
    for seed in range(60):
        factors = drawn_factors(np.random.default_rng([seed, fewest_cells]))
        assert n_absorbed(fit(*factors)) == rank_of_dummies(*factors), seed


def test_age_year_and_cohort_get_the_errors_of_the_fit_with_dummies():
    rng = np.random.default_rng(1)
    age, year = rng.integers(8, size=(2, 300))
    x, y = rng.normal(size=(2, 300))
    data = {"age": age, "year": year, "cohort": year - age, "x": x, "y": y}
    absorbed = so.regress(data, formula="y ~ x | age + year + cohort")
    with pytest.warns(so.AliasedWarning):
        named = so.regress(data, formula="y ~ x + C(age) + C(year) + C(cohort)")
    assert absorbed.df_resid == named.df_resid == 300 - 1 - (8 + 8 + 15 - 3)
    assert absorbed["x"].std_error == pytest.approx(named["x"].std_error, rel=1e-10)


@pytest.mark.parametrize("sizes", [(1, 30, 25, 12), (1, 6, 7, 90), (300, 3, 4, 5)])
def test_trade_flows_of_each_sector_lose_a_level_for_each_country_and_year(sizes):
    n_sectors, n_from, n_to, n_years = sizes
    sector, *others = np.random.default_rng(0).permutation(grid(*sizes), axis=1)
    factors = [sector * 10**6 + others[j] * 1000 + others[j - 1] for j in range(3)]
    n_free = (n_from - 1) * (n_to - 1) * (n_years - 1)
    assert fit(*factors).df_resid == n_sectors * n_free - 1


def test_a_link_in_the_last_rows_counts_though_the_first_seem_to_lack_it():
    person, year = grid(3000, 6)
    age = year + person % 20
    assert n_absorbed(fit(person, year, age)) == 3000 + 6 + 25 - 3
    age[-1] -= 2
    assert n_absorbed(fit(person, year, age)) == 3000 + 6 + 25 - 2


def test_past_the_limit_only_what_pairs_of_factors_show_is_counted(monkeypatch):
    monkeypatch.setattr(links, "MAX_UNKNOWNS", 0)
    age, year = np.tile(grid(8, 8), 2)
    assert n_absorbed(fit(age, year, year - age)) == 8 + 8 + 15 - 2
