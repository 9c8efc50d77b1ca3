"""SPSS's saved columns, casewise diagnostics and partial regression plots."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from containers import every_container
from matplotlib.collections import QuadMesh
from numpy.testing import assert_allclose, assert_array_equal
from sales import sales

import streamols as so

plt.switch_backend("agg")
MODELS = [
    ("y ~ a + b + town",) * 2,
    ("y ~ 0 + a + b",) * 2,
    ("y ~ 0 + town + a",) * 2,
    ("y ~ a + b | firm", "y ~ a + b + C(firm)"),
]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def frame():
    return sales().assign(id=[f"{k:03}" for k in range(90)])


@pytest.mark.parametrize(("formula", "with_dummies"), MODELS)
def test_the_saved_columns_are_those_of_statsmodels(frame, formula, with_dummies):
    table, fit = so.regress(frame, formula=formula).influence(frame), smf.ols(with_dummies, frame).fit()
    assert_array_equal(table["observed"], frame.y)
    assert_allclose(table["covratio"], fit.get_influence().cov_ratio)
    assert_allclose(table["adjusted_fitted"], frame.y - fit.get_influence().resid_press)


@pytest.mark.parametrize(
    "formula",
    [
        *(f for f, _ in MODELS),
        "y ~ a | firm + town",
        "y ~ b | a ~ w",
        "y ~ 0 + b | a ~ w",
        "y ~ b | firm | a ~ w",
    ],
)
@pytest.mark.parametrize("kind", ["precision", "frequency"])
def test_fitted_values_are_standardized_with_their_weights(frame, formula, kind):
    table = so.regress(frame, formula=formula, weights="firm", weight_kind=kind).influence(frame)
    n, centred = frame.firm.sum() if kind == "frequency" else 90, table["fitted"].copy()
    centred -= np.average(centred, weights=frame.firm)
    std = np.sqrt(np.average(centred**2, weights=frame.firm) * n / (n - 1))
    assert_allclose(table["standardized_fitted"], centred / std, atol=1e-10)


def test_constant_fitted_values_cannot_be_standardized(frame):
    assert np.isnan(so.regress(frame, formula="y ~ 1").influence(frame)["standardized_fitted"]).all()


@every_container
@pytest.mark.parametrize("name", ["saved.csv", "saved.parquet"])
def test_all_columns_are_kept_beside_the_figures(frame, contain, tmp_path, name):
    frame = frame.assign(leverage=7, leverage_1=8)
    result = so.regress(frame, "y", ["a"])
    result.influence(contain(frame, tmp_path), keep=True, out=tmp_path / name)
    saved = pd.read_csv(tmp_path / name, dtype=str) if ".csv" in name else pd.read_parquet(tmp_path / name)
    assert list(saved)[: frame.shape[1]] == list(frame)
    assert list(saved.id) == list(frame.id)
    assert set(saved.leverage.astype(int)) == {7}
    assert_allclose(saved.leverage_2.astype(float), result.influence(frame)["leverage"])


def test_a_column_named_observed_can_be_kept(frame):
    frame = frame.assign(observed=5)
    table = so.regress(frame, "y", ["a"]).influence(frame, keep="observed")
    assert_array_equal(np.c_[table["observed"], table["observed_1"]], frame[["observed", "y"]])


@every_container
def test_casewise_lists_the_rows_beyond_the_threshold(frame, contain, tmp_path):
    frame.loc[::11, "a"] = np.nan
    fit = smf.wls("y ~ a + town", frame, weights=frame.w).fit()
    standardized = (fit.wresid / np.sqrt(fit.scale))[lambda z: abs(z) > 1.5]
    rows, result = standardized.index, so.regress(frame, "y", ["a", "town"], weights="w")
    table = result.casewise(contain(frame, tmp_path), 1.5, keep=["id", "town"])
    assert table.columns == ["id", "town", "row", "standardized", "observed", "fitted", "residual"]
    assert (list(table["row"]), list(table["id"])) == (list(rows), list(frame.id[rows]))
    expected = np.c_[standardized, frame.y[rows], fit.fittedvalues[rows], fit.resid[rows]]
    assert_allclose(table.to_pandas().iloc[:, 3:], expected)
    assert len(result.casewise(contain(frame, tmp_path), 50, keep=True)) == 0


def test_casewise_numbers_rows_across_segments_and_writes_them(rng, tmp_path):
    x, y = rng.normal(size=(2, 200_000))
    result = so.regress(x, y)
    expected = np.flatnonzero(abs(y - result.predict(x)) > 3 * result.residual_std)
    result.casewise(x, y=y, out=tmp_path / "cases.csv")
    assert_array_equal(pd.read_csv(tmp_path / "cases.csv").row, expected)


def test_casewise_keeps_views_of_strings(frame):
    data = pa.table({"a": frame.a, "y": frame.y, "id": pa.array(list(frame.id), pa.string_view())})
    table = so.regress(data, "y", "a").casewise(data, 2, "id")
    assert list(table["id"]) == list(frame.id[table["row"]]) != []


def test_casewise_says_why_a_perfect_fit_has_no_rows():
    data = {"x": [1, 2, 3], "y": [2, 4, 6]}
    assert "the fit is perfect" in so.regress(data, "y").casewise(data, 0).title


@pytest.mark.parametrize("threshold", [-1, np.nan, "y", True, np.ones(90)])
def test_casewise_refuses_a_bad_threshold(frame, threshold):
    with pytest.raises(ValueError, match="threshold must be"):
        so.regress(frame, "y", "a").casewise(frame, threshold)


def assert_partial(ax, fit, j):
    design, root = np.c_[fit.model.exog, fit.model.endog], np.sqrt(fit.model.weights)[:, None]
    pair, others = design[:, [j, -1]], np.delete(design, [j, -1], axis=1)
    left = pair - others @ np.linalg.lstsq(others * root, pair * root)[0]
    assert_allclose(ax.collections[0].get_offsets(), left, atol=1e-10)
    x, y = ax.lines[0].get_data()
    assert_allclose(y, fit.params.iloc[j] * x)


@pytest.mark.parametrize(("formula", "with_dummies"), MODELS)
def test_a_partial_plot_has_the_residuals_on_the_other_terms(frame, formula, with_dummies):
    result = so.regress(frame, formula=formula, weights="w")
    fit = smf.wls(with_dummies, frame, weights=frame.w).fit()
    names = [name.replace("[T.", "[") for name in fit.params.index]
    terms = [term for term in result.terms if term != "Intercept"]
    for term, ax in zip(terms, result.plot_partial(frame).axes, strict=True):
        assert ax.get_xlabel().startswith(term)
        assert_partial(ax, fit, names.index(term))


@every_container
def test_partial_plots_of_named_terms_take_one_pass(frame, contain, tmp_path):
    figure = so.regress(frame, "y", ["a", "b", "town"]).plot_partial(contain(frame, tmp_path), ["town", "a"])
    fit = smf.wls("y ~ a + b + town", frame, weights=np.ones(90)).fit()
    for ax, j in zip(figure.axes, [1, 2, 3], strict=True):
        assert_partial(ax, fit, j)


def test_many_rows_are_all_counted_in_a_density():
    frame = sales(20_000)
    ax = so.regress(frame, "y", ["a", "b"]).plot_partial(frame, "b").axes[0]
    assert [mesh.get_array().sum() for mesh in ax.collections if isinstance(mesh, QuadMesh)] == [20_000]


def test_many_levels_are_left_out_by_default():
    frame = sales(400).assign(shop=lambda f: (f.index % 40).astype(str))
    assert len(so.regress(frame, "y", ["a", "shop"]).plot_partial(frame).axes) == 1


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize(
    ("formula", "terms", "message"),
    [
        ("y ~ a", "b", "term"),
        ("y ~ 1", None, "no term to plot"),
        ("y ~ a + I(2 * a)", "I(2 * a)", "aliased"),
        ("y ~ b | a ~ w", None, "instruments"),
    ],
)
def test_partial_plots_that_are_refused(frame, formula, terms, message):
    with pytest.raises(ValueError, match=message):
        so.regress(frame, formula=formula).plot_partial(frame, terms)


def test_a_mean_that_stands_in_for_the_response_is_not_shown_as_observed():
    data = {"x": [1, 2, np.nan, 4, 5, 6], "y": [3, np.nan, 8, 8, 12, 12]}
    result = so.regress(data, "y", missing="mean")
    for table in (result.casewise(data, threshold=0), result.influence(data)):
        np.testing.assert_array_equal(table["observed"], data["y"])
    cases = result.casewise(data, threshold=0)
    assert cases["fitted"][1] + cases["residual"][1] == pytest.approx(8.6)
