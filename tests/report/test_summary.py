import json
import re

import numpy as np
import pytest

import streamols as so

pytestmark = pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
i = np.arange(30)
z, u, e = np.random.default_rng(0).normal(size=(3, 30))


def words(document):
    return " ".join(str(document).split())


def test_the_summary_leads_with_the_equation_and_the_rows(examples):
    text = words(so.regress(examples / "pizza.csv", "sales", durbin_watson=True).summary())
    assert "= sales = 60 + 5 * population Rows used: 10. Dropped for a missing value: 0." in text
    for figure in ("0.902734", "13.8293", "3.22353", "14200 1 14200 74.2484 2.549e-05", "3.66191 6.33809"):
        assert figure in text


def test_explain_works_the_textbook_examples(examples):
    seven = so.regress(examples / "seven-points.csv", "y").explain()
    assert "182 = 7a + 113b\n  3186 = 113a + 1983b" in seven
    assert "Σ(x−x̄)(y−ȳ) / Σ(x−x̄)² = 2840 / 568 = 5" in so.regress(examples / "pizza.csv", "sales").explain()


def test_explain_has_signs_weights_and_several_predictors():
    text = so.regress([[1, 0], [2, -1], [0, -3]], [1, 2, 4], weights=[1, 2, 1], fit_intercept=False).explain()
    assert "Σwx1y = b1·Σwx1² + b2·Σwx1x2" in text
    assert "9 = 9b1 - 4b2\n  -16 = -4b1 + 11b2" in text


@pytest.mark.parametrize(
    ("data", "options", "reason"),
    [
        ({"x": z, "y": 0 * z + 3.7}, {}, "The response is constant"),
        ({"x": 0 * z + 0.1, "y": e}, {}, "being constant: 'x'"),
        ({"x": 0 * z, "y": e}, {"fit_intercept": False}, "being zero in every row: 'x'"),
        ({"a": z, "b": u, "c": z + u, "y": e}, {}, "combination of earlier terms: 'c'"),
        ({"a": z, "b": z + 1e-4 * u, "y": e}, {"tolerance": 1e-4}, "within the tolerance of 0.0001: 'b'"),
        ({"x": z[:1], "y": e[:1]}, {}, "no residual degrees of freedom"),
        ({"x": z[:2], "y": e[:2]}, {}, "no residual degrees of freedom"),
        ({"a": z[:2], "b": u[:2], "y": e[:2]}, {}, "so few rows can determine: 'b'"),
        ({"x": i, "y": 2 * i}, {}, "The fit is perfect"),
        ({"x": z, "y": e}, {"fit_intercept": False}, "uncentred"),
        ({"x": z, "y": e}, {"formula": "y ~ 1"}, "no predictor"),
        ({"x": z, "y": 1e200 * e}, {}, "beyond the range"),
        ({"x": i.astype("datetime64[D]"), "y": e}, {}, "days since 1970-01-01: 'x'"),
        ({"g": np.array(["p", "q"])[i % 2], "y": e}, {"baseline": {"g": "q"}}, "compared: g[q]"),
        ({"g": ["p"] * 30, "x": z, "y": e}, {}, "no level to compare with the baseline: 'g'"),
        ({"x": z, "y": e}, {"weights": i / 2, "weight_kind": "frequency"}, "count as 217.5 cases"),
    ],
)
def test_the_summary_says_why(data, options, reason):
    result = so.regress(data, None if "formula" in options else "y", durbin_watson=True, **options)
    assert reason in words(result.summary())
    assert "<table" in (result.summary() + result.explain())._repr_html_()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["terms"] == result.terms
    if "formula" not in options:
        reports = [result.stepwise(), result.blocks(*list(data)[:-1])]
        for steps in reports + ([result.stepwise("backward")] if result.df_resid else []):
            assert "Rows used" in steps.summary()
            assert len(steps.to_dict()["models"]) == len(steps)


@pytest.mark.parametrize("data", [{"x": z, "y": 0 * z + 3.7}, {"x": z[:2], "y": e[:2]}])
def test_what_is_undefined_is_nan(data):
    result = so.regress(data, "y")
    tests = [*result.tvalues, *result.pvalues, result.fvalue, result.f_pvalue, result.rsquared_adj]
    assert np.isnan([*tests, *result.term_tests["p"], *result.correlations["p"]]).all()


def test_the_printed_equation_predicts_far_from_zero():
    x = 1.7e9 + i
    result = so.regress(x, 0.5 * i + e)
    a, b = map(float, re.search(r"y = (\S+) \+ (\S+) \* x", str(result.summary())).groups())
    np.testing.assert_allclose(a + b * x, result.predict(x), atol=1e-2)


def test_a_wide_summary_grows_only_with_the_terms(rng):
    result = so.regress(rng.normal(size=(400, 150)), rng.normal(size=400))
    assert len(str(result.summary() + result.explain()).splitlines()) < 10 * 150


def test_names_stay_text():
    name = "<b>$x_1$\x1b[2J\n"
    result = so.regress({name: z, "<i>": e + z}, "<i>")
    for document in (result.summary(), result.explain(), result.stepwise().summary()):
        assert "\x1b" not in str(document) + repr(result)
        assert not re.search(r"<[bi]>|\$x_1\$", document._repr_html_())
