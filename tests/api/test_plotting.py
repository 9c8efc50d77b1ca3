import sys
from datetime import date
from io import BytesIO
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.figure import Figure
from scipy import stats

import streamols as so

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning", "ignore:left out")
plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def pizza(examples):
    return pd.read_csv(examples / "pizza.csv")


def labelled(ax, name):
    return next(artist for artist in [*ax.lines, *ax.collections] if artist.get_label() == name)


def points(ax):
    return [np.asarray(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)]


def mesh_total(ax):
    return next(c for c in ax.collections if isinstance(c, QuadMesh)).get_array().sum()


def test_the_line_its_band_and_the_predictions_are_where_statsmodels_has_them(pizza):
    [ax] = so.regress(pizza, "sales").plot(pizza, predict_at=[10, 30]).axes
    assert points(ax)[0] == pytest.approx(pizza.to_numpy())
    assert points(ax)[1] == pytest.approx(np.array([[10, 110], [30, 210]]))
    x, line = labelled(ax, "Fit").get_data()
    assert (x[0], x[-1]) == (2, 30)
    assert line == pytest.approx(60 + 5 * x)
    reference = sm.OLS(pizza["sales"], sm.add_constant(pizza["population"])).fit()
    low = reference.get_prediction(sm.add_constant(x)).summary_frame()["obs_ci_lower"]
    assert labelled(ax, "95% interval of a new row").get_ydata() == pytest.approx(low)
    colours = [tuple(labelled(ax, name).get_facecolor()[0][:3]) for name in ("Observed", "Predicted")]
    assert colours[0] != colours[1]


@pytest.mark.parametrize(
    "at", [16, np.float32(16), [16], (16,), np.array(16), [[16]], {"population": 16}, pd.Series([16])]
)
def test_predict_at_takes_a_value_in_any_form(pizza, at):
    [ax] = so.regress(pizza, "sales").plot(pizza, predict_at=at).axes
    assert points(ax)[1] == pytest.approx(np.array([[16, 140]]))


def test_predict_at_goes_through_the_formula(pizza):
    result = so.regress(pizza, formula="sales ~ log(population)")
    [ax] = result.plot(pizza, predict_at=16).axes
    assert ax.get_xlabel() == "population"
    assert points(ax)[1] == pytest.approx(np.array([[16, result.predict([16])[0]]]))


def test_dates_are_shown_as_dates(rng):
    data = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=99, freq="MS"), "y": rng.random(99)})
    figure = so.regress(data, "y").plot(data, predict_at=date(2030, 1, 1))
    figure.canvas.draw()
    assert "2024" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert points(figure.axes[0])[1][0, 0] == (date(2030, 1, 1) - date(1970, 1, 1)).days


def test_several_predictors_give_observed_against_fitted(diamonds):
    data = diamonds[:200]
    result = so.regress(data, "price", ["carat", "cut"])
    [ax] = result.plot(data, predict_at={"carat": 0.5, "cut": "Good"}).axes
    assert points(ax)[0] == pytest.approx(np.column_stack([result.predict(data), data["price"]]))
    assert points(ax)[1][0] == pytest.approx(result.predict({"carat": [0.5] * 2, "cut": ["Good"] * 2}))


def test_small_data_show_every_row_in_every_view(pizza):
    result = so.regress(pizza, "sales")
    rows = result.influence(pizza)
    z, blom = rows["standardized"], (np.arange(1, 11) - 0.375) / 10.25
    residuals, histogram, pp, qq, scale, leverage = result.diagnose(pizza).plot().axes
    for ax, x, y in [
        (residuals, rows["fitted"], z),
        (pp, blom, stats.norm.cdf(np.sort(z))),
        (qq, stats.norm.ppf(blom), np.sort(z)),
        (scale, rows["fitted"], np.sqrt(abs(z))),
        (leverage, rows["leverage"], rows["studentized"]),
    ]:
        assert points(ax)[0] == pytest.approx(np.column_stack([x, y]))
    heights, edges, _ = histogram.patches[0].get_data()
    assert heights.tolist() == np.histogram(z, edges)[0].tolist()


def test_large_data_show_their_density_with_the_outliers_on_top(rng):
    x, y = rng.standard_normal((2, 100_000))
    y[777] = 12
    result = so.regress(x, y)
    z = result.influence(x, y)["standardized"]
    residuals, histogram, _, qq, scale, leverage = result.diagnose(x, y).plot().axes
    fit = result.plot(x, y).axes[0]
    for ax in (residuals, scale, leverage, fit):
        assert mesh_total(ax) == pytest.approx(len(x))
        assert sum(map(len, points(ax))) <= 50
    assert points(fit)[0][0] == pytest.approx([x[777], 12])
    assert points(residuals)[0][0, 1] == pytest.approx(z[777])
    assert residuals.texts[0].get_text() == "777"
    assert histogram.texts[0].get_text() == "1 beyond ±6"
    quantiles, values = points(qq)[0].T
    ranks = np.rint(stats.norm.cdf(quantiles) * (len(x) + 0.25) + 0.375).astype(int)
    assert values == pytest.approx(np.sort(z)[ranks - 1], abs=0.04)


def test_given_axes_are_used_and_their_figure_returned(pizza):
    result, figure = so.regress(pizza, "sales"), Figure()
    diagnostics, axes = result.diagnose(pizza), figure.subplots(3, 3)
    assert result.plot(pizza, ax=axes[0, 0]) is figure
    assert diagnostics.plot("qq", ax=axes[0, 1]) is figure
    assert diagnostics.plot(ax=axes[0, 2]) is figure
    assert diagnostics.plot(ax=axes[1:]) is figure
    assert [ax.get_title() for ax in axes[0]] == [
        "Line of best fit",
        "Normal Q-Q",
        "Residuals against fitted",
    ]
    assert all(ax.has_data() for ax in axes.flat)
    assert not plt.get_fignums()


def test_wrong_arguments_are_named_and_leave_no_figure(pizza):
    result = so.regress(pizza, "sales")
    diagnostics = result.diagnose(pizza)
    with pytest.raises(ValueError, match="did you mean 'leverage'"):
        diagnostics.plot("leverge")
    with pytest.raises(ValueError, match="ax has 1 axes"):
        diagnostics.plot(["pp", "qq"], ax=Figure().subplots())
    with pytest.raises(TypeError, match="matplotlib axes"):
        diagnostics.plot(ax=Figure())
    with pytest.raises(ValueError, match="infinite"):
        result.plot(pizza, predict_at=np.inf)
    assert not plt.get_fignums()


def test_names_are_not_typeset():
    data = {r"$\frac{$": [1, 2, 3, 4], "<b>$x_1$\x1b": [3, 5, 8, 8]}
    with plt.rc_context({"svg.fonttype": "none"}):
        so.regress(data, "<b>$x_1$\x1b").plot(data).savefig(svg := BytesIO(), format="svg")
    assert rb">$\frac{$<" in svg.getvalue()
    assert rb">&lt;b&gt;$x_1$\x1b<" in svg.getvalue()


AWKWARD = {
    "two rows": lambda i, e: (i[:2], e[:2]),
    "perfect": lambda i, e: (i, 2.0 * i),
    "constant response": lambda i, e: (i, 0 * e + 3.7),
    "constant predictor": lambda i, e: (0 * i, e),
    "unit leverage": lambda i, e: (i == 0, e),
    "tiny": lambda i, e: (i * 1e-170, e * 1e-170),
    "huge": lambda i, e: (i * 1e160, e * 1e160),
    "clock": lambda i, e: (1_700_000_000_000_000_000 + 100 * i, i + e),
    "wild outlier": lambda i, e: (i, np.where(i == 1, 1e12, e)),
    "missing": lambda i, e: (i, np.where(i == 1, np.nan, e)),
}


@pytest.mark.parametrize("n_rows", [40, 6000])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_are_drawn_within_finite_limits(rng, name, n_rows):
    x, y = AWKWARD[name](np.arange(n_rows), rng.standard_normal(n_rows))
    result, axes = so.regress(x, y), Figure().subplots(7)
    result.plot(x, y, ax=axes[0])
    result.diagnose(x, y).plot(ax=axes[1:])
    for ax in axes:
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()
        assert ax.has_data() or "Nothing to draw" in ax.texts[0].get_text()


def test_without_matplotlib_the_extra_is_named(pizza, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[plot\]"):
        so.regress(pizza, "sales").plot(pizza)


def test_a_balanced_factor_shows_its_density_and_no_trend_between_levels(rng):
    group = np.arange(6000) % 2
    data = {"g": group, "y": group + rng.normal(size=6000)}
    figure = so.regress(data, "y", categorical=["g"]).diagnose(data).plot(["residuals", "leverage"])
    residuals, leverage = figure.axes
    x, trend = residuals.lines[-1].get_data()
    assert np.isnan(trend[abs(x - 0.5) < 0.2]).all()
    assert np.ptp(leverage.collections[0].get_coordinates()[..., 0]) > 0.01 * np.ptp(leverage.get_xlim())


@pytest.fixture
def survey(rng):
    x, level = rng.uniform(0.5, 9, 6000), rng.integers(3, size=6000)
    y = np.log(x) + level + rng.normal(size=6000)
    y[[7, 4000]] = np.nan, 30
    return pd.DataFrame(
        {"x": x, "g": np.array(["a", "$b$", "c"])[level], "y": y, "w": rng.integers(3, size=6000) + 1}
    )


@pytest.mark.parametrize("terms", ["x + I(x**2)", "np.log(x)", "I(1 / x) + x:np.sqrt(x) - 1"])
def test_a_model_of_one_variable_is_a_curve_against_it(survey, terms):
    data = survey[:60]
    result = so.regress(data, formula=f"y ~ {terms}", where="x < 8", weights="w")
    [ax] = result.plot([data[:25], data[25:]], predict_at=4.0).axes
    used = data.dropna().query("x < 8")
    reference = smf.wls(f"y ~ {terms}", used, weights=used.w).fit()
    x, curve = labelled(ax, "Fit").get_data()
    assert (ax.get_xlabel(), x[0], x[-1]) == ("x", used.x.min(), used.x.max())
    assert curve == pytest.approx(reference.predict(pd.DataFrame({"x": x})).to_numpy())
    assert points(ax)[0] == pytest.approx(used[["x", "y"]].to_numpy())
    assert points(ax)[1][0] == pytest.approx([4, reference.predict(pd.DataFrame({"x": [4.0]}))[0]])


def test_a_curve_has_a_gap_where_it_is_undefined():
    data = {"x": [-4, -3, -2, 2, 3, 5], "y": [3, 2, 1, 1, 2, 4]}
    [ax] = so.regress(data, formula="y ~ log(x**2 - 1)").plot(data).axes
    x, curve = labelled(ax, "Fit").get_data()
    assert (np.isnan(curve) == (abs(x) <= 1)).all()


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ g - 1"])
def test_a_lone_factor_shows_its_levels_and_their_means(survey, formula):
    data = survey[:60]
    [ax] = so.regress(data, formula=formula, baseline={"g": "c"}).plot(data, predict_at={"g": "c"}).axes
    means = data.groupby("g").y.mean()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(means.index)
    assert [segment[0, 1] for segment in labelled(ax, "Mean").get_segments()] == pytest.approx(list(means))
    assert list(means.index[np.rint(points(ax)[0][:, 0]).astype(int)]) == list(data.dropna().g)
    assert points(ax)[1][0] == pytest.approx([2, means["c"]])


def test_many_rows_of_one_variable_show_their_density(survey):
    chunks = [survey[:3000], survey[3000:]]
    curve = so.regress(survey, formula="y ~ log(x)").plot(chunks).axes[0]
    assert mesh_total(curve) == 5999
    assert points(curve)[0][0] == pytest.approx([survey.x[4000], 30])
    levels = so.regress(survey, "y", "g", weights="w", weight_kind="frequency").plot(chunks).axes[0]
    counts = levels.collections[0].get_array().sum(axis=0).compressed()
    assert counts.tolist() == survey.dropna().groupby("g").w.sum().tolist()


def test_the_line_is_drawn_with_its_equation(pizza):
    [ax] = so.regress(pizza, "sales").plot(pizza).axes
    assert [text.get_text() for text in ax.texts] == ["sales = 60 + 5·population"]


def test_long_numbers_along_an_axis_do_not_collide(rng):
    x = rng.uniform(-1, 1, 50)
    y = 400_000 * x + rng.normal(size=50)
    figure = so.regress(x, y).diagnose(x, y).plot()
    figure.canvas.draw()
    boxes = [tick.get_window_extent() for tick in figure.axes[0].get_xticklabels()]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
