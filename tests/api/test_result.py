import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from exact import exact_fit, gram, root, sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import streamols as so

aliasing = pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
NUMERIC = ["carat", "depth", "table", "x"]
FIGURES = [
    "params",
    "tvalues",
    "pvalues",
    "rsquared",
    "rsquared_adj",
    "fvalue",
    "f_pvalue",
    "llf",
    "aic",
    "bic",
    "df_resid",
    "df_model",
]


@pytest.fixture(scope="module")
def stones(diamonds):
    return diamonds.iloc[::97].reset_index(drop=True)


def hard_columns(rng, n=300):
    """A clock in nanoseconds, and a cubic in the year."""
    year = rng.integers(1990, 2025, n).astype(float)
    return [1_700_000_000_000_000_000 + 100 * np.arange(n), year, year**2, year**3]


def test_pizza_matches_the_textbook(examples):
    result = so.regress(examples / "pizza.csv", "sales")
    assert_allclose(result.anova["ss"], [14200, 1530, 15730], rtol=1e-14)
    assert_allclose(result.anova["ms"], [14200, 191.25, np.nan])
    figures = [result.residual_std, result.tvalues[1], result.fvalue]
    assert_allclose(figures, [13.829, 8.617, 74.248], atol=5e-4)
    assert_allclose([result.rsquared, result.coefficients["beta"][1]], [0.902734, 0.95012], atol=4e-6)


def test_seven_points_match_the_textbook(examples):
    result = so.regress(examples / "seven-points.csv", "y")
    assert_allclose(result.rsquared, 0.849047, atol=5e-7)
    assert_allclose(result.predict({"x": [11, 24]}), [17.9712230215827, 38.2661870503597], rtol=1e-14)
    assert_allclose(result.submodel("y", y="x").params, [2.002506, 0.543860], atol=5e-7)


def test_nist_certified_statistics(nist):
    for name, case in nist.items():
        result = so.regress(case["X"], case["y"], fit_intercept=case["intercept"])
        ours = [*result.std_errors, result.residual_std, result.rsquared, result.fvalue]
        certified = [*case["std_errors"], case["residual_sd"], case["r_squared"], case["f"]]
        assert_allclose(
            ours, np.array(certified, float), rtol=1e-7 if name == "Filip" else 1e-12, err_msg=name
        )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_figures_agree_with_statsmodels(stones, rng, intercept, weighted):
    weights = rng.uniform(0.2, 5, len(stones)) if weighted else np.ones(len(stones))
    X = sm.add_constant(stones[NUMERIC]) if intercept else stones[NUMERIC]
    theirs = sm.WLS(stones["price"], X, weights).fit()
    ours = so.regress(stones, "price", NUMERIC, weights=weights, fit_intercept=intercept)
    for name in FIGURES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9, err_msg=name)
    assert_allclose(ours.conf_int(0.01), theirs.conf_int(0.01), rtol=1e-9)
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-9)
    R, q = rng.normal(size=(2, X.shape[1])), rng.normal(size=2)
    assert_allclose(ours.f_test(R, q).statistic, theirs.f_test((R, q)).fvalue, rtol=1e-9)

    design = X.to_numpy() * np.sqrt(weights)[:, None]
    _, values, axes = np.linalg.svd(design / np.linalg.norm(design, axis=0), full_matrices=False)
    shares = (axes / values[:, None]) ** 2
    assert_allclose(ours.collinearity["eigenvalue"], values**2, rtol=1e-9)
    assert_allclose(ours.collinearity["condition_index"], values[0] / values, rtol=1e-9)
    assert_allclose(ours.collinearity["proportions"], shares / shares.sum(axis=0), atol=1e-10)
    for j, name in enumerate(NUMERIC, intercept):
        own = sm.WLS(X[name], X.drop(columns=name), weights).fit()
        without = sm.WLS(stones["price"], X.drop(columns=name), weights).fit()
        row = {column: ours.coefficients[column][j] for column in ours.coefficients}
        assert_allclose([row["tolerance"], 1 / row["vif"]], 1 - own.rsquared, rtol=1e-9)
        assert_allclose(row["part"] ** 2, theirs.rsquared - without.rsquared, rtol=1e-8)
        assert_allclose(row["partial"] ** 2, 1 - theirs.ssr / without.ssr, rtol=1e-8)
    products = ours.coefficients["beta"] * ours.coefficients["zero_order"]
    assert_allclose(np.nansum(products), ours.rsquared)


def test_labelled_restrictions_are_matched_by_name(stones):
    result = so.regress(stones, "price", ["carat", "depth"])
    theirs = smf.ols("price ~ carat + depth", stones).fit()
    one, two = {"depth": 100, "carat": 1}, {"depth": [100, 1], "carat": [1, 0], "Intercept": [0, 2]}
    for R in (one, pd.Series(one)):
        assert_allclose(result.f_test(R).statistic, theirs.f_test([0, 1, 100]).fvalue)
    for R in (two, pd.DataFrame(two), pl.DataFrame(two), pd.DataFrame([[0, 1, 100], [2, 0, 1]])):
        assert_allclose(result.f_test(R).statistic, theirs.f_test([[0, 1, 100], [2, 0, 1]]).fvalue)


def test_descriptives_and_correlations(stones):
    result, names = so.regress(stones, "price", NUMERIC), ["price", *NUMERIC]
    assert list(result.descriptives["variable"]) == names
    assert_allclose(result.descriptives["mean"], stones[names].mean())
    assert_allclose(result.descriptives["std"], stones[names].std())
    assert len(result.correlations) == 10
    for a, b, r, p, half in result.correlations.to_pandas().itertuples(index=False):
        assert_allclose(
            [r, p, 2 * half], np.array(stats.pearsonr(stones[a], stones[b]))[[0, 1, 1]], rtol=1e-9
        )


def test_frequency_weights_are_repeated_rows(stones, rng):
    counts = rng.integers(0, 4, len(stones))
    ours = so.regress(stones, "price", ["carat", "cut"], weights=counts, weight_kind="frequency")
    repeated = so.regress(stones.loc[stones.index.repeat(counts)], "price", ["carat", "cut"])
    for name in FIGURES:
        assert_allclose(getattr(ours, name), getattr(repeated, name), rtol=1e-9, err_msg=name)
    for name in ("descriptives", "correlations", "anova", "coefficients", "term_tests", "collinearity"):
        pd.testing.assert_frame_equal(getattr(ours, name).to_pandas(), getattr(repeated, name).to_pandas())


@pytest.mark.parametrize("terms", ["carat + cut + color", "carat*cut + depth", "cut*color + carat*depth"])
@pytest.mark.parametrize("robust", [None, "HC1"])
def test_term_tests_are_type_two(diamonds, terms, robust):
    data, formula = diamonds.iloc[::23].reset_index(drop=True), f"price ~ {terms}"
    result = so.regress(data, formula=formula)
    ours = (result.robust(data, kind=robust) if robust else result).term_tests
    theirs = sm.stats.anova_lm(smf.ols(formula, data).fit(), typ=2, robust=robust and "hc1").loc[ours["term"]]
    assert_array_equal(ours["df"], theirs["df"])
    if not robust:
        assert_allclose(ours["ss"], theirs["sum_sq"], rtol=1e-8)
    if not robust or "*" not in terms:  # statsmodels weighs the margins by the robust covariance
        assert_allclose(ours["f"], theirs["F"], rtol=1e-8)


@aliasing
def test_terms_that_others_can_replace_add_nothing(rng):
    a, b, c, e = rng.normal(size=(4, 60))
    town = np.arange(60) % 6
    data = {"a": a, "b": b, "sum": a + b, "c": c, "region": town // 3, "town": town, "y": c + e}
    result = so.regress(data, "y", categorical=["region", "town"])
    assert list(result.term_tests["df"]) == [0, 0, 0, 1, 0, 4]
    assert_allclose(result.term_tests["f"][3], result.tvalues[4] ** 2)


def test_small_differences_keep_their_digits(rng):
    columns = hard_columns(rng)
    y = 5 + 0.5 * np.arange(300) + 1e-5 * rng.normal(size=300)
    result = so.regress({**dict(zip("tabc", columns, strict=True)), "y": y}, "y")
    full = exact_fit(columns, y)
    lost = [exact_fit(columns[:j] + columns[j + 1 :], y).ss_residual - full.ss_residual for j in range(4)]
    assert_allclose(result.term_tests["ss"], np.array(lost, float), rtol=1e-10)
    assert_allclose(abs(result.coefficients["part"][1:]), [root(s / full.ss_total) for s in lost], rtol=1e-10)
    cubic = exact_fit(columns[:1], y).ss_residual / full.ss_residual - 1
    assert_allclose(result.f_test(["a", "b", "c"]).statistic, float(cubic * 295 / 3), rtol=1e-10)
    everything = gram([y])[0][0] / full.ss_residual - 1
    assert_allclose(result.f_test(np.eye(5)).statistic, float(everything * 295 / 5), rtol=1e-10)


def test_the_smallest_eigenvalues_keep_their_digits(rng):
    columns = hard_columns(rng)
    result = so.regress({**dict(zip("tabc", columns, strict=True)), "y": rng.normal(size=300)}, "y")
    matrix = gram([np.ones(300, int), *columns])
    inverse, determinant = sweep(matrix, range(5)), Fraction(1)
    for j in range(5):
        determinant *= sweep(matrix, range(j))[j][j] / matrix[j][j]
    values = result.collinearity["eigenvalue"]
    assert_allclose(
        (1 / values).sum(), float(-sum(inverse[j][j] * matrix[j][j] for j in range(5))), rtol=1e-9
    )
    assert_allclose([values.prod(), values.sum()], [float(determinant), 5], rtol=1e-4)
    assert_allclose(result.collinearity["proportions"].sum(axis=0), 1, rtol=1e-7)


@pytest.mark.parametrize("scale", [1e-8, 1e160, 1e-170])
@pytest.mark.parametrize("column", ["a", "y"])
def test_units_change_no_test(rng, scale, column):
    data = dict(zip("aby", rng.normal(size=(3, 50)) + 1, strict=True))

    def figures(data):
        result = so.regress(data, "y", durbin_watson=True)
        robust = result.robust(data)
        tables = [result.coefficients[name][1:] for name in ("t", "p", "beta", "partial", "vif")]
        tables += [result.correlations["p"], result.term_tests["f"], result.collinearity["eigenvalue"]]
        tables += [result.stepwise("backward").changes["p"], robust.tvalues, robust.term_tests["f"]]
        assert "nan" not in str(result.summary() + result.explain()).lower()
        scalars = [result.fvalue, result.durbin_watson, result.f_test(np.eye(3)).statistic, robust.fvalue]
        return np.concatenate([*tables, scalars])

    assert_allclose(figures({**data, column: data[column] * scale}), figures(data), rtol=1e-9)


def test_a_perfect_fit_does_not_make_a_zero_significant(rng):
    X = rng.integers(0, 50, (30, 2))
    result = so.regress(X, 3 * X[:, 0] - 1)
    assert_array_equal(result.tvalues, [-np.inf, np.inf, np.nan])
    assert_array_equal(result.term_tests["p"], [0, np.nan])


def test_robust_errors_reach_every_test(stones):
    ours = so.regress(stones, "price", NUMERIC).robust(stones, kind="HC3")
    theirs = sm.OLS(stones["price"], sm.add_constant(stones[NUMERIC])).fit(cov_type="HC3", use_t=True)
    for name in ("tvalues", "pvalues", "fvalue", "f_pvalue"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8)
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-8)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-8)
    assert_allclose(ours.f_test(np.eye(5)[:2]).statistic, theirs.f_test(np.eye(5)[:2]).fvalue, rtol=1e-8)
    assert_array_equal(pickle.loads(pickle.dumps(ours)).std_errors, ours.std_errors)
    assert "HC3" in ours.summary()
    for call in (lambda: ours.submodel("carat"), lambda: ours.blocks("carat"), ours.stepwise):
        with pytest.raises(ValueError, match="robust"):
            call()


def test_a_result_cannot_be_changed_and_pickles(stones):
    result = so.regress(stones, "price", ["carat", "cut"])
    before = json.dumps(result.to_dict(), allow_nan=False)
    for array in (result.params, result.std_errors, result.tvalues, result.cov_params(), result.sums.xx):
        array[:] = 0
    result.terms.clear()
    with pytest.raises(ValueError, match="read-only"):
        result.coefficients["estimate"][0] = 0
    with pytest.raises(AttributeError):
        result.params = 0
    assert json.dumps(result.to_dict()) == json.dumps(pickle.loads(pickle.dumps(result)).to_dict()) == before
    assert "'carat'" in repr(result)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *[(lambda r, alpha=alpha: r.conf_int(alpha), "alpha") for alpha in (0, 1, 95, np.nan, "0.05", None)],
        (lambda r: r.f_test([1, 0]), "3 terms"),
        (lambda r: r.f_test([]), "3 terms"),
        (lambda r: r.f_test([[0, 1, 0], [0, 2, 0]]), "follows from"),
        (lambda r: r.f_test([0, 0, 0]), "zero"),
        (lambda r: r.f_test([0, 1, np.nan]), "finite"),
        (lambda r: r.f_test([0, 1, 0], [1, 2]), "q has 2"),
        (lambda r: r.f_test("carrot"), "did you mean 'carat'"),
        (lambda r: r.f_test({"carrot": 1}), "did you mean 'carat'"),
        (lambda r: r.f_test({}), "zero"),
        (lambda r: r.coefficients["Beta"], "did you mean 'beta'"),
    ],
)
def test_bad_arguments_are_named(stones, call, message):
    with pytest.raises(ValueError, match=message):
        call(so.regress(stones, "price", ["carat", "depth"]))
