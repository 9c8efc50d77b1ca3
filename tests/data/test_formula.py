import pickle
import re

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamols as so

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {name: RNG.choice(list(levels), 400) for name, levels in {"a": "pq", "b": "rst", "c": "uvw"}.items()}
    | {name: RNG.random(400) + 0.5 for name in ("x", "z", "unit price", "y")}
    | {"k": RNG.integers(1, 4, 400)}
)


def assert_as_formulaic(formula, reference=None):
    y, X = formulaic.model_matrix(reference or formula, FRAME)
    result = so.regress([FRAME.sort_values("b")[:90], FRAME.sort_values("b")[90:]], formula=formula)
    assert result.terms == [name.replace("[T.", "[") for name in X.columns]
    expected = np.linalg.lstsq(X.to_numpy(float), y.to_numpy(float)[:, 0], rcond=None)[0]
    np.testing.assert_allclose(result.params, expected, atol=1e-9)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(result)).predict(FRAME), X @ expected, atol=1e-9)


@pytest.mark.parametrize(
    "formula",
    [
        "log(y) ~ log(x) + a*b + I(z**2)",
        "y ~ C(k) + x - 1",
        "y ~ .",
        "log(y) ~ . - a",
        "y ~ `unit price` + np.sqrt(`unit price`) + {x + 1}:a",
        "y ~ (a + b + x)**2",
        "y ~ a/x + np.maximum(z, 1)",
        "y ~ I(np.where(x > 1, z, 0)) + exp(-x)",
        "y ~ 1",
    ],
)
def test_terms_and_estimates_are_formulaics(formula):
    assert_as_formulaic(formula, formula.replace("log(y) ~ . - a", "log(y) ~ . - a - y"))


@given(
    st.lists(st.lists(st.sampled_from("abcxz"), min_size=1, max_size=3, unique=True), min_size=1, max_size=4),
    st.booleans(),
)
def test_any_interactions_are_coded_as_formulaic_does(terms, intercept):
    assert_as_formulaic("y ~ " + " + ".join(map(":".join, terms)) + ("" if intercept else " - 1"))


def test_squaring_an_integer_does_not_overflow():
    x = np.arange(0, 90_001, 1000, dtype=np.int32)
    table = {"x": x, "u": x, "y": 3.0 * x.astype(float) ** 2}
    for formula in ("y ~ I(x**2)", "y ~ I(x*x)", "y ~ x:u"):
        np.testing.assert_allclose(so.regress(table, formula=formula).params, [0, 3], atol=1e-9)


def test_a_comparison_with_a_missing_value_is_missing():
    table = {"x": [1, 5, None, 6, 2, 7], "g": ["a", "b", "a", "a", "b", None], "y": [0, 3, 9, 1, 2, 9]}
    result = so.regress(table, formula="y ~ I(x > 3) + I(g == 'b')")
    np.testing.assert_allclose(result.params, [0, 1, 2], atol=1e-14)
    assert result.n_dropped == 2


def test_a_file_matches_names_loosely_and_an_error_gives_the_line(tmp_path):
    (tmp_path / "t.csv").write_text("Size,Kind,Price\n1,1,2\n2,2,3\n4,1,0\n8,2,9\n")
    result = so.regress(tmp_path / "t.csv", formula="price ~ log(size) + C(kind)", baseline={"kind": 2})
    assert (result.response, result.terms) == ("Price", ["Intercept", "log(size)", "C(kind)[1]"])
    with pytest.raises(ValueError, match=r"line 4 of .*t.csv: .*log\(price\).* where price is 0"):
        so.regress(tmp_path / "t.csv", formula="log(price) ~ size")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(k - 1)", f"row {np.argmax(FRAME['k'] == 1)}: column 'log(k - 1)' is not a finite number"),
        ("y ~ center(x)", "center() is not a known function of one row"),
        ("y ~ poly(x, 2)", "poly() is not"),
        ("y ~ I(x - x.mean())", "x.mean() is not"),
        ("y ~ np.cumsum(x)", "cumsum() is not"),
        ("y ~ I(x ^ 2)", "write a power as **"),
        ("y ~ C(a, contr.sum)", "baseline option"),
        ("y ~ log(a)", "a is text"),
        ("y ~ log(zz)", "did you mean 'z'"),
        ("x + z", "must have the form"),
        ("y ~ x +* (", "cannot read the formula"),
        ("y ~ x | a | a", "must have the form"),
        ("y ~ x + x^2", "write I(x ** 2)"),
        ("y ~ x + exp(x)**2", "write I(exp(x) ** 2)"),
        ("y ~ I(x > 1 & z < 1)", "bind tighter"),
        ("y ~ gcd(x, 2)", "gcd() is not a known function"),
        ("y ~ 0", "the model is empty"),
        ("a ~ x", "must be a number"),
    ],
)
def test_a_formula_that_cannot_work_is_refused_by_name(formula, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        so.regress(FRAME, formula=formula)


def test_a_condition_as_a_factor_has_the_levels_true_and_false():
    data = {"x": [1, 2, 3, 4], "y": [1, 1, 5, 5]}
    assert so.regress(data, formula="y ~ C(x > 2)").terms == ["Intercept", "C(x > 2)[True]"]


@pytest.mark.parametrize("square", ["I(t**2)", "I(t * t)", "t:u"])
def test_the_square_of_a_clock_keeps_its_digits(rng, square):
    steps = np.arange(300)
    y = 0.01 * steps**2 + rng.normal(size=300)
    result = so.regress({"t": 1_700_000_000 + steps, "u": 1.7e9 + steps, "y": y}, formula=f"y ~ t + {square}")
    curve = np.polyfit(steps, y, 2)
    np.testing.assert_allclose(result.params[2], curve[0], rtol=1e-10)
    np.testing.assert_allclose(result.ss_residual, np.sum((y - np.polyval(curve, steps)) ** 2), rtol=1e-9)
