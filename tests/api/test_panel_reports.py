"""What fits with absorbed factors or instruments say in words, and the slips that they catch."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import panel

import streamols as so

FRAME = panel(n_workers=60)


def words(document):
    return " ".join(str(document).split())


def verdict(frame, formula, assumption, **options):
    table = so.regress(frame, formula=formula, **options).diagnose(frame).assumptions
    assert not re.search(r"\bnan\b", words(table), re.IGNORECASE)
    row = list(table["assumption"]).index(assumption)
    return table["verdict"][row], table["advice"][row]


@pytest.mark.parametrize("formula", ["y ~ x | worker", "y ~ 1 | x ~ z1", "y ~ 1 | worker | x ~ z1"])
def test_explain_shows_no_algebra_that_the_slopes_do_not_solve(formula):
    frame = FRAME[:20]
    result, new = so.regress(frame, formula=formula), {"x": [1.5], "worker": [2]}
    text = words(result.explain(frame, predict_at=new))
    assert "Σ" not in text
    assert f"by {abs(result['x'].estimate):.4g}"[:-1] in text
    assert ("with worker held fixed" in text) == bool(result.absorbed)
    assert_allclose(float(text.split()[-1]), result.predict(new), rtol=1e-3)
    listed = [float(fitted) for fitted in re.findall(r"Data \S+ \S+ (\S+)", text)]
    assert_allclose(listed, [] if result.absorbed else result.predict(frame), rtol=1e-3)


@pytest.mark.parametrize("formula", ["y ~ x | worker + year", "y ~ 1 | x ~ z1"])
def test_a_gross_outlier_is_found_without_leverages(formula):
    frame = FRAME.assign(y=FRAME.y.mask(FRAME.index == 7, 1000))
    found, advice = verdict(frame, formula, "no significant outliers")
    assert found == "violated"
    assert "begin with row 7" in advice or "exclude_rows=[7]" in advice


@pytest.mark.parametrize(("n_years", "rho"), [(3, 0.8), (4, 0.5), (3, 0)])
def test_correlated_errors_are_found_in_short_panels(rng, n_years, rho):
    frame, errors = panel(n_workers=500, n_years=n_years), rng.normal(size=(n_years, 500))
    for year in range(1, n_years):
        errors[year] = rho * errors[year - 1] + np.sqrt(1 - rho**2) * errors[year]
    frame["y"] = frame.b + errors.T.ravel()
    assert verdict(frame, "y ~ b | worker", "independence")[0] == ("violated" if rho else "looks fine")


def test_a_curve_is_found_beside_large_effects():
    frame = FRAME.assign(y=FRAME.b + 0.7 * FRAME.b**2 + FRAME.z1 + 10 * (FRAME.worker % 7))
    assert verdict(frame, "y ~ b | worker", "linearity")[0] == "violated"


def test_clustered_errors_are_not_advised_to_become_others():
    frame = FRAME.assign(y=FRAME.z1 * np.exp(FRAME.b))
    found, advice = verdict(frame, "y ~ b | worker + year", "constant variance", cluster="worker")
    assert found == "violated"
    assert "already allow for it" in advice


@pytest.mark.parametrize(
    "pair",
    [
        ("13", "13.0"),
        (" 13", "13"),
        ("00013", "13"),
        ("013", "13 "),
        ("0", "00"),
        ("ab", "ab "),
    ],
)
def test_a_level_in_two_spellings_is_named(pair):
    frame = FRAME[:20].assign(g=["x7", "0.5", *pair] * 5)
    with pytest.warns(UserWarning, match=re.escape("'g' has both {!r} and {!r}".format(*pair))):
        assert so.regress(frame, formula="y ~ x | g").absorbed == {"g": 4}


def test_keys_of_one_width_are_still_compared_with_numbers():
    with pytest.warns(UserWarning, match="'013' and '13'"):
        so.regress(FRAME.assign(g=["013", "014", "13"] * 100), formula="y ~ x | g")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["{:05}", "{}.0", " {}", "1.{}", "id{}", "2020-01-01 03:{:02}:00"])
def test_levels_in_one_spelling_pass(form):
    frame = FRAME.assign(g=FRAME.worker.map(form.format))
    assert so.regress(frame, formula="y ~ x | g").absorbed == {"g": 60}


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_times_that_a_file_spells_otherwise_are_the_same_levels(zone, tmp_path):
    frame = FRAME.assign(g=pd.Timestamp("2020-01-01 03:00", tz=zone) + pd.to_timedelta(FRAME.firm, "D"))
    frame.to_csv(path := tmp_path / "more.csv")
    result = so.regress(frame, formula="y ~ x | g")
    assert result.update(path).absorbed == result.absorbed


@pytest.mark.parametrize("factor", ["", "| year"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_conditional_f_follows_its_definition(rng, factor, weights):
    frame = FRAME.assign(x2=FRAME.x + rng.normal(size=300))
    result = so.regress(frame, formula=f"y ~ a {factor} | x + x2 ~ z1 + z2 + b", weights=weights)
    root = np.sqrt(frame[[weights]].to_numpy()) if weights else np.ones((300, 1))
    given = root * np.c_[frame.a, pd.get_dummies(frame.year) if factor else np.ones(300)]
    every = np.c_[given, root * frame[["z1", "z2", "b"]]]

    def fitted(columns, target):
        return columns @ np.linalg.lstsq(columns, target)[0]

    for name, other in [("x", "x2"), ("x2", "x")]:
        own, rest = root[:, 0] * frame[name].to_numpy(), np.c_[given, root * frame[[other]]]
        left = own - rest @ np.linalg.lstsq(fitted(every, rest), own)[0]
        short, long = (np.sum((left - fitted(columns, left)) ** 2) for columns in (given, every))
        test, df = result.conditional_f[name], 300 - every.shape[1]
        assert test.df == (2, df)
        assert_allclose(test.statistic, (short - long) / 2 / (long / df), rtol=1e-9)
    assert min(test.statistic for test in result.weak_instruments.values()) > 10
    assert "are weak once the other endogenous terms" in words(result.summary())
    assert "Conditional F, x2" in words(so.compare(result))


def test_a_comparison_marks_instruments_and_names_clusters():
    fits = [so.regress(FRAME, formula=f, cluster="worker") for f in ("y ~ a", "y ~ x", "y ~ 1 | x ~ z1")]
    text = words(so.compare(*fits).to_text(200))
    assert f"x instrumented No Yes First-stage F, x {fits[2].weak_instruments['x'].statistic:#.3g}" in text
    assert "clustered by worker (60 clusters)" in text
    assert "clustered (60 clusters)" in words(so.regress(FRAME, "y", "x", cluster=FRAME.worker.values))


def test_two_stages_claim_neither_a_best_fit_nor_a_regression_sum():
    result = so.regress(FRAME, formula="y ~ 1 | x ~ z1")
    assert np.isnan([result.anova["ss"][0], result.anova["ms"][0]]).all()
    pytest.importorskip("matplotlib")
    axes = result.plot(FRAME).axes[0]
    assert "Line of two-stage least squares" in (axes.get_title(), axes.get_title("left"))


def test_aliased_parts_of_two_stages_are_named():
    frame = FRAME.assign(school=FRAME.worker % 4)
    with pytest.warns(so.AliasedWarning, match="'school'"):
        text = words(so.regress(frame, formula="y ~ a | worker | x ~ z1 + school").summary())
    assert "Excluded instruments: z1. Aliased and left out of the instruments" in text
    with pytest.warns(so.AliasedWarning, match="'school'"):
        result = so.regress(frame, formula="y ~ a | worker | school ~ z1")
    assert result.sargan is result.wu_hausman is None
    assert "Sargan" not in words(result.summary())


@pytest.mark.parametrize("absorb", ["worker+year", "worker year", "worker#year", ["firm", "worker, year"]])
def test_several_factors_in_one_name_point_to_a_list_or_a_crossing(absorb):
    with pytest.raises(ValueError, match=r"list \['worker', 'year'\].*'worker:year'"):
        so.regress(FRAME, "y", "x", absorb=absorb)


def test_absorb_takes_no_values():
    with pytest.raises(ValueError, match="absorb takes the names of columns"):
        so.regress(FRAME, "y", "x", absorb=FRAME.worker % 3)


@pytest.mark.parametrize(
    "formula", ["y ~ a + (x = z1)", "y ~ a (x b = z1 z2)", "y ~ 1 + a + [x ~ z1]", "y ~ a + x | a + z1"]
)
def test_other_programs_instruments_point_to_ours(formula):
    with pytest.raises(ValueError, match=re.escape("| x ~ z")):
        so.regress(FRAME, formula=formula)
