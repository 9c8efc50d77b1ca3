from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import streamols as so
from streamols._api.extrapolation import extrapolation_notes


@pytest.fixture
def frame(rng):
    n = 1500
    a, b, errors = rng.normal(2, 1, (3, n))
    frame = pd.DataFrame({"a": a, "b": a + b, "d": rng.integers(2, size=n), "w": rng.integers(1, 4, n)})
    frame = frame.assign(g=rng.choice([*"pqrst"], n), h=rng.choice([*"uvw"], n), y=a + a**2 / 9 + errors)
    frame.loc[::37, "b"] = np.nan
    return frame


def exact_f(columns, x, y):
    """Of adding x², by Gram-Schmidt in rationals."""

    def rest(vector, others):
        for other in others:
            ratio = (vector @ other) / (other @ other)
            vector = vector - other * ratio
        return vector

    basis = []
    *columns, x, y = (np.array([*map(Fraction, c.tolist())]) for c in (np.ones(len(y)), *columns, x, y))
    for column in columns:
        basis.append(rest(column, basis))
    residual = rest(y, basis)
    left = rest(residual, [rest(x * x, basis)])
    return float((residual @ residual / (left @ left) - 1) * (len(y) - len(basis) - 1))


@pytest.mark.parametrize("weights", [None, "precision", "frequency"])
@pytest.mark.parametrize("more", ["", "+ g", "- 1", "+ g - 1", "+ g * a", "| g", "| g + h"])
def test_each_square_has_the_f_of_adding_it(frame, more, weights):
    options = {"weights": "w", "weight_kind": weights} if weights else {}
    result = so.regress(frame, formula=f"y ~ a + b + d {more}", **options)
    rows = frame.dropna()
    rows = rows.loc[rows.index.repeat(rows.w)].reset_index() if weights == "frequency" else rows
    base, *wider = (
        smf.wls(
            f"y ~ a + b + d {more.replace('|', '+')} {square}",
            rows,
            weights=rows.w if weights == "precision" else 1,
        ).fit()
        for square in ("", "+ I(a**2)", "+ I(b**2)")
    )
    expected = [[*fit.compare_f_test(base)[:2], 1 - fit.ssr / base.ssr] for fit in wider]
    for data in (frame, iter([frame[:700], frame[700:]])):
        diagnostics = result.diagnose(data)
        table = diagnostics.curvature
        assert table["term"].tolist() == ["a", "b", "d"]
        assert_allclose(
            np.transpose([table["f"], table["p"], table["share"]]), [*expected, [np.nan] * 3], rtol=1e-6
        )
        assert "span the square" in diagnostics.reasons["curvature"]


def hard_cases(rng):
    x, z = rng.normal(size=(2, 60))
    return {
        "clock": (1.7e9 + x, z),
        "nanoseconds": (1_700_000_000 * 10**9 + (x * 1e4).astype(np.int64), z),
        "one far row": (np.append(x[1:], 1e6), z),
        "one very far row": (np.append(x[1:], 1e9), z),
        "nearly two values": (np.sign(z) + 1e-5 * x, x * z),
        "nearly the square": (x, x**2 + 1e-5 * z),
        "nearly collinear": (x, x + 1e-7 * z),
    }


@pytest.mark.parametrize("case", hard_cases(np.random.default_rng(0)))
def test_hard_squares_keep_their_digits(rng, case):
    x, z = hard_cases(rng)[case]
    data = {"x": x, "z": z, "y": rng.normal(size=60)}
    f = so.regress(data, "y").diagnose(data).curvature["f"][0]
    assert f == pytest.approx(exact_f([x, z], x, data["y"]), rel=1e-6)


def test_a_square_lost_in_rounding_says_so_if_the_data_serves_one_pass(rng):
    data = {"x": np.append(rng.normal(size=59), 1e9), "y": rng.normal(size=60)}
    diagnostics = so.regress(data, "y").diagnose(iter([data]))
    assert np.isnan(diagnostics.curvature["f"][0])
    assert "lost in rounding" in diagnostics.reasons["curvature"]


def test_with_instruments_no_square_is_tested(frame):
    diagnostics = so.regress(frame, formula="y ~ d | a ~ b").diagnose(frame)
    assert np.isnan(diagnostics.curvature["f"]).all()
    assert "first stage" in diagnostics.reasons["curvature"]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + I(x**2)"])
def test_only_a_value_far_outside_the_data_gets_a_note(examples, formula):
    solution = so.regress(examples / "seven-points.csv", formula=formula)._solution
    assert not extrapolation_notes(solution, {"x": [11, 24, 30]})
    high, low = extrapolation_notes(solution, {"x": [100, 14, -20]})
    assert high.startswith("x = 100 lies far outside the data: there x is 16 standard deviations above")
    assert "7 standard deviations below" in low


@pytest.mark.parametrize(("n_levels", "n_lone"), [(20, 50), (300, 1), (300, 60)])
def test_levels_of_one_row_are_no_grave_outliers(n_levels, n_lone):
    codes = np.r_[np.repeat(np.arange(n_levels), 5), n_levels + np.arange(n_lone)]
    x, y = np.random.default_rng(2).normal(size=(2, len(codes)))
    rows = {"g": [f"g{code}" for code in codes], "x": x, "y": y}
    assert so.regress(rows, formula="y ~ x + g").diagnose(rows).assumptions["verdict"][2] == "doubtful"


@pytest.mark.parametrize(("formula", "verdict"), [("y ~ a + b", "looks fine"), ("y ~ 0 + a + b", "violated")])
def test_collinearity_is_that_of_the_fitted_model(frame, formula, verdict):
    rows = frame.assign(a=frame.a + 1000, b=frame.b + 1000, y=np.sin(frame.index))
    assert so.regress(rows, formula=formula).diagnose(rows).assumptions["verdict"][-1] == verdict


def test_a_level_is_a_value_to_predict_at():
    result = so.regress({"arm": [*"aabb"], "y": [1, 2, 7, 8]}, "y")
    assert str(result.explain(predict_at="b")) == str(result.explain(predict_at={"arm": "b"}))
