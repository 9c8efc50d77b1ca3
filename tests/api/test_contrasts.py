import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from patsy import build_design_matrices, dmatrix

import streamols as so

pytestmark = pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")


@pytest.fixture
def trial(rng):
    n = 90
    data = pd.DataFrame({"x": rng.uniform(1, 5, n), "z": rng.normal(2, 1, n), "w": rng.integers(1, 4, n)})
    data = data.assign(arm=rng.choice([*"ABC"], n, p=[0.5, 0.3, 0.2]), sex=rng.choice([*"fm"], n))
    return data.assign(site=rng.integers(0, 12, n), y=data.x + (data.arm == "B") + rng.normal(0, data.x))


def assert_agrees(table, theirs, alpha=0.05):
    ours = np.array([table[name] for name in ("estimate", "std_error", "ci_low", "ci_high")])
    assert_allclose(ours, [theirs.effect, np.ravel(theirs.sd), *theirs.conf_int(alpha).T], rtol=1e-8)
    if "t" in table.columns:
        assert_allclose([table["t"], table["p"]], [np.ravel(theirs.tvalue), np.ravel(theirs.pvalue)], 1e-8)


def both(data, formula, kind):
    if kind == "frequency":
        ours = so.regress(data, formula=formula, weights="w", weight_kind=kind)
        return ours, smf.ols(formula, data.loc[data.index.repeat(data.w)]).fit()
    if kind == "precision":
        return so.regress(data, formula=formula, weights="w"), smf.wls(formula, data, weights=data.w).fit()
    if kind == "cluster":
        theirs = smf.ols(formula, data).fit(cov_type=kind, cov_kwds={"groups": data.site}, use_t=True)
        return so.regress(data, formula=formula, cluster="site"), theirs
    theirs = smf.ols(formula, data).fit(cov_type=kind or "nonrobust", use_t=True)
    return so.regress(data, formula=formula, robust=kind), theirs


KINDS = [None, "HC3", "cluster", "precision", "frequency"]


@pytest.mark.parametrize("kind", KINDS)
def test_contrasts_and_their_joint_test_match_statsmodels(trial, kind):
    ours, theirs = both(trial, "y ~ arm + x + z", kind)
    text = "arm[B] - arm[A], 2*x - z = 1, (arm[B] + arm[C])/2 == -x + Intercept*3"
    R, q = [[0, 1, 0, 0, 0], [0, 0, 0, 2, -1], [-3, 0.5, 0.5, 1, 0]], [0, 1, 0]
    assert_agrees(ours.contrast(text, alpha=0.1), theirs.t_test((R, q)), 0.1)
    assert_agrees(ours.contrast(R, q), theirs.t_test((R, q)))
    assert ours.f_test(text).statistic == pytest.approx(theirs.f_test((R, q)).fvalue)
    sd = theirs.bse.to_numpy()
    assert_allclose(ours.coefficient_covariance["covariance"], theirs.cov_params(), rtol=1e-8)
    assert_allclose(ours.coefficient_correlation["r"], theirs.cov_params() / np.outer(sd, sd), rtol=1e-8)


def test_every_form_of_a_contrast_means_the_same(trial):
    result = so.regress(trial, formula="y ~ arm + x")
    row = result["arm[B]"]
    for form in ("arm[B]", " arm[B]=arm[A] ", "`arm[B]` − arm[A]", {"arm[B]": 1, "arm[A]": -1}, [0, 1, 0, 0]):
        lift = pickle.loads(pickle.dumps(result.contrast(form)))
        assert (lift.estimate, lift.p, lift.ci_low) == pytest.approx((row.estimate, row.p, row.ci_low))
    assert result.f_test("arm[A] = arm[B] = arm[C]").pvalue == pytest.approx(result.f_test("arm").pvalue)
    assert result.contrast(["arm", "x = 1"]).contrast.tolist() == ["arm[B]", "arm[C]", "x = 1"]
    shifted = result.contrast("arm[B] + 2 = 3")
    assert (shifted.estimate, shifted.t) == pytest.approx(
        (row.estimate + 2, (row.estimate - 1) / row.std_error)
    )


def test_names_may_hold_spaces_brackets_and_operators(rng):
    names = ["a", "a b", "a-b", "cost (€, net)", "p=q", "t:u", "2020", "b"]
    data = dict(zip(names, rng.normal(size=(8, 40)), strict=True), y=rng.normal(size=40))
    result = so.regress(data | {"g": rng.choice(["1-5", "x], y", "z = 1"], 40)}, "y")
    b = dict(zip(result.terms, result.params, strict=True))
    found = result.contrast(
        "a b-a-b, 2*cost (€, net) - p=q = t:u, `2020` - `a`-b, g[x], y]-g[1-5] = g[z = 1]"
    )
    expected = [
        b["a b"] - b["a-b"],
        2 * b["cost (€, net)"] - b["p=q"] - b["t:u"],
        b["2020"] - b["a"] - b["b"],
        b["g[x], y]"] - b["g[z = 1]"],
    ]
    assert_allclose(found.estimate, expected)
    with pytest.raises(ValueError, match="a term or a number"):
        result.contrast("a = 2020")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x * z", "not linear"),
        ("1 / x", "not linear"),
        ("x * arm[A]", "not linear"),
        ("x / 0", "not finite"),
        ("x -", "missing"),
        ("", "missing"),
        ("(x - z", "not closed"),
        ("x - z)", "operator or a comma"),
        ("arm[D] - x", r"no term 'arm\[D\]'"),
        ("arm = 0", "is a factor"),
        ("arm[A]", "weight of zero"),
        ("x = x", "weight of zero"),
        ("(" * 5000 + "x", "too many"),
    ],
    ids=lambda text: text[:16],
)
def test_bad_text_is_refused_with_its_cause(trial, text, cause):
    result = so.regress(trial, formula="y ~ arm + x + z")
    for call in (result.contrast, result.f_test):
        with pytest.raises(ValueError, match=cause):
            call(text)


def test_only_estimable_contrasts_get_a_number(trial):
    result = so.regress(trial.assign(s=trial.x + 2 * trial.z), formula="y ~ arm + x + z + s")
    theirs = smf.ols("y ~ arm + x + z", trial).fit()
    assert_agrees(result.contrast("x + s, arm[C] - arm[B]"), theirs.t_test("x, arm[T.C] - arm[T.B]"))
    assert result.f_test("x + s = 0").pvalue == pytest.approx(theirs.pvalues["x"])
    for text in ("x", "s", "x - z", "x + 1.000001*s"):
        with pytest.raises(ValueError, match="not estimable"):
            result.contrast(text)
    with pytest.raises(ValueError, match="not estimable"):
        result.f_test("x = z")
    assert result.f_test("x").pvalue == pytest.approx(result["x"].p)


def test_a_term_below_the_tolerance_is_out_of_the_model(trial, rng):
    data = trial.assign(near=trial.x + rng.normal(0, 1e-3, len(trial)))
    result, without = (so.regress(data, "y", ["arm", *x], tolerance=1e-4) for x in (["x", "near"], ["x"]))
    assert result.contrast("Intercept + x").t == pytest.approx(without.contrast("Intercept + x").t)
    assert_allclose(result.marginal_means("arm")["ci_low"], without.marginal_means("arm")["ci_low"])
    with pytest.raises(ValueError, match="not estimable"):
        result.contrast("x + near")


def test_contrasts_after_absorbing_and_instrumenting(trial):
    data = trial.assign(size=trial.site * 0.37)
    absorbed = so.regress(data, formula="y ~ arm + x + size | site")
    theirs = smf.ols("y ~ arm + x + C(site)", data).fit()
    assert_agrees(absorbed.contrast("arm[C] - arm[B] = x"), theirs.t_test("arm[T.C] - arm[T.B] = x"))
    with pytest.raises(ValueError, match="not estimable"):
        absorbed.contrast("x + size")
    with pytest.raises(ValueError, match="absorbed"):
        absorbed.marginal_means("arm")
    staged = so.regress(trial.assign(z=trial.z + trial.x), formula="y ~ arm | x ~ z", robust="HC1")
    row = np.array([{"Intercept": 1, "arm[C]": 1, "x": trial.x.mean()}.get(name, 0) for name in staged.terms])
    means = staged.marginal_means("arm")
    assert means["estimate"][2] == pytest.approx(row @ staged.params)
    assert means["std_error"][2] ** 2 == pytest.approx(row @ staged.cov_params() @ row)


def test_a_contrast_far_from_zero_keeps_its_digits(rng):
    y = rng.integers(0, 50, 21)
    result = so.regress({"t": 1e12 + np.arange(-10.0, 11), "y": y}, "y")
    centre = result.contrast("Intercept + 1e12*t")
    assert centre.estimate == pytest.approx(float(Fraction(int(y.sum()), 21)), rel=1e-13)
    assert centre.std_error == pytest.approx(result.residual_std / 21**0.5, rel=1e-13)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("terms", ["arm * sex + x", "arm * x + sex + x:z + z", "0 + sex + arm + np.log(x)"])
@pytest.mark.parametrize("by", [["arm"], ["sex", "arm"]])
def test_marginal_means_average_the_rows_of_a_grid(trial, kind, terms, by):
    ours, theirs = both(trial, f"y ~ {terms}", kind)
    weights = trial.w if kind in ("precision", "frequency") else None
    x, log_x, z = (np.average(values, weights=weights) for values in (trial.x, np.log(trial.x), trial.z))
    grid = pd.MultiIndex.from_product([[*"ABC"], [*"fm"]], names=["arm", "sex"]).to_frame(index=False)
    grid = grid.assign(x=np.exp(log_x) if "log" in terms else x, z=z)
    [rows] = build_design_matrices([dmatrix(terms, trial).design_info], grid, return_type="dataframe")
    rows = rows.groupby([grid[name] for name in reversed(by)]).mean()
    table = ours.marginal_means(":".join(by), 0.2)
    assert_agrees(table, theirs.t_test(rows.to_numpy()), 0.2)
    assert table["level"].tolist()[:2] == (["A", "B"] if len(by) == 1 else ["f:A", "m:A"])


@pytest.mark.parametrize("empty", ["Af", "Am", "Cf", "Cm"])
@pytest.mark.parametrize("terms", ["arm * sex", "0 + arm:sex"])
def test_a_mean_over_an_empty_cell_is_nan(trial, empty, terms):
    data = trial[trial.arm + trial.sex != empty]
    result, cells = so.regress(data, formula=f"y ~ {terms}"), data.groupby(["arm", "sex"]).y.mean().unstack()
    assert_allclose(result.marginal_means("arm")["estimate"], cells.mean(axis=1, skipna=False))
    assert_allclose(result.marginal_means(["sex", "arm"])["estimate"], cells.to_numpy().ravel())
    assert "not estimable" in result.marginal_means("sex").title


def test_a_level_of_one_row_has_no_slope_to_reach_the_mean_with(trial):
    data = pd.concat([trial, trial[:1].assign(arm="D", x=4.9)]).assign(x=lambda d: d.x + 1e6)
    means = so.regress(data, formula="y ~ arm * x").marginal_means("arm")["estimate"]
    assert np.isnan(means).tolist() == [False, False, False, True]


def test_levels_without_a_used_row_are_not_averaged_over(trial):
    data = trial.assign(w=trial.w * (trial.arm != "C"))
    tables = [
        so.regress(d, "y", ["arm", "sex"], weights="w").marginal_means("sex")
        for d in (data, data[data.w > 0])
    ]
    assert_allclose(tables[0]["estimate"], tables[1]["estimate"], equal_nan=False)


def test_marginal_means_name_their_factors(trial):
    result = so.regress(trial.assign(**{"a:b": trial.sex}), formula="y ~ C(w) + `a:b` + x")
    assert result.marginal_means("a:b:w")["level"].tolist()[:3] == ["f:1", "m:1", "f:2"]
    for name, cause in [("x", "is a number"), ("arm", "no factor"), ("w:w", "different"), ([], "different")]:
        with pytest.raises(ValueError, match=cause):
            result.marginal_means(name)


def test_the_summary_takes_digits_a_level_and_the_covariances(examples):
    result = so.regress(examples / "pizza.csv", formula="sales ~ log(population)")
    report = result.summary(3, 0.1, covariance=True)
    assert "sales = 11.6 + 48.8 * log(population)" in report
    assert "90% CI low" in report
    assert "95%" not in report
    assert f"{result.conf_int(0.1)[1, 1]:.3g}" in report
    assert "Correlations of the coefficients" in report
    assert "Covariances" not in result.summary()
    with pytest.raises(ValueError, match="alpha"):
        result.summary(alpha=95)


def test_a_tiny_covariance_is_not_taken_for_noise(trial):
    result = so.regress(trial.assign(x=trial.x * 1e20), "y", ["x"])
    assert f"{result.cov_params()[0, 1]:.6g}" in result.summary(covariance=True)


def test_a_term_is_known_as_the_formula_spelled_it(examples):
    result = so.regress(examples / "seven-points.csv", formula="y ~ x + I(x**2)")
    assert_allclose(result.contrast("2*I(x**2)").estimate, 2 * result.params[2])


def test_a_bootstrapped_contrast_names_its_kind_of_interval(examples):
    data = examples / "pizza.csv"
    assert "t intervals" in so.regress(data, "sales").bootstrap(data, 200).contrast("population").title
