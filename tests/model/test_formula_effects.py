"""Every part of a formula has an effect, or is refused."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calls import assert_like_statsmodels, calls, every_call, every_entry
from containers import as_csv, as_parquet, every_container
from sales import sales

import streamols as so

TRIAL = pd.DataFrame({"dose": [1, 2, 3, 4, 5], "before": [10, 20, 30, 40, 50], "after": [11, 22, 32, 45, 55]})
GAPS = pd.DataFrame({"x": [1, 2, np.nan, 4, np.nan, 6, 3, 8], "y": [1, 2, 9, 4, 7, 7, 2, 8]})


@every_call
def test_a_difference_on_the_left_is_the_response(fit):
    assert fit(TRIAL, formula="after - before ~ dose").params[1] == pytest.approx(1.1)


@pytest.mark.parametrize(
    "left", ["y - b", "y + b", "y/w", "y*w", "100*np.log(y)", "y - 1", "-y", "(y - b)/2", "y**2"]
)
def test_the_left_side_is_arithmetic(left):
    frame = sales()
    result, reference = so.regress(frame, formula=f"{left} ~ a"), smf.ols(f"I({left}) ~ a", frame).fit()
    assert_like_statsmodels(result, reference)
    np.testing.assert_allclose(result.influence(frame)["residual"], reference.resid, atol=1e-9)


def test_the_dot_leaves_out_every_column_of_the_response():
    assert so.regress(TRIAL, formula="after - before ~ .").terms == ["Intercept", "dose"]


@pytest.mark.parametrize("write", [as_csv, as_parquet])
@pytest.mark.parametrize("right", [". - Town", "a + b + town - TOWN", "a + b + town:a - Town:A"])
def test_a_removal_finds_a_files_column_in_any_case(tmp_path, write, right):
    path = write(sales()[["y", "a", "b", "town"]], tmp_path)
    assert so.regress(path, formula=f"y ~ {right}").terms == ["Intercept", "a", "b"]


@every_entry
@pytest.mark.parametrize(
    ("right", "named"),
    [
        (". - twon", "twon"),
        ("a + w - firm", "firm"),
        ("a + firm - a:firm", "firm"),
        ("log(a) + b - log(w)", "w"),
    ],
)
def test_removing_what_is_not_in_the_model_is_refused(fit, right, named):
    with pytest.raises(ValueError, match=rf"\b{named}\b"):
        fit(sales(), formula=f"y ~ {right}")


def test_a_removed_column_costs_no_rows():
    frame = sales()[["y", "a", "b"]].assign(b=[np.nan, 1.0] * 45)
    assert so.regress(frame, formula="y ~ . - b").nobs == 90


@every_entry
@pytest.mark.parametrize("right", ["a + a*a", "a:a", "(a)**2", "a**2", "b + a:b:a"])
def test_a_product_with_itself_is_refused_with_advice(fit, right):
    with pytest.raises(ValueError, match=r"I\(a ?\*\* ?2\)"):
        fit(sales(), formula=f"y ~ {right}")


def test_crossing_a_sum_with_itself_still_gives_the_interactions():
    assert so.regress(sales(), formula="y ~ (a + b)**2").terms == ["Intercept", "a", "b", "a:b"]


@every_entry
@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("a:b", "a*b + `a:b`"),
        ("Intercept", "a + Intercept"),
        ("town[Elm]", "town + `town[Elm]`"),
        ("log(a)", "log(a) + `log(a)`"),
    ],
)
def test_two_terms_with_one_name_are_refused(fit, name, right):
    with pytest.raises(ValueError) as error:  # noqa: PT011
        fit(sales().rename(columns={"w": name}), formula=f"y ~ {right}")
    assert name in str(error.value)


def test_a_column_may_be_called_intercept_only_if_there_is_none():
    frame = sales()[["a", "y"]].assign(Intercept=1.0)
    with pytest.raises(ValueError, match="Intercept"):
        so.regress(frame, "y")
    assert so.regress(frame, "y", fit_intercept=False).params == pytest.approx(
        np.polyfit(frame.a, frame.y, 1)
    )


@every_call
def test_a_row_is_missing_only_if_a_terms_value_is(fit):
    result = fit(GAPS, formula="y ~ np.where(np.isnan(x), 0, x)")
    assert result.nobs == 8
    assert result.params[::-1] == pytest.approx(np.polyfit(GAPS.x.fillna(0), GAPS.y, 1))


@every_container
@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("np.where(np.isnan(x), 0, x)", GAPS.x.fillna(0)),
        ("isnan(x)", GAPS.x.isna() * 1.0),
        ("fmax(x, 3)", np.fmax(GAPS.x, 3)),
        ("I(x > 2)", (GAPS.x > 2).astype(float).mask(GAPS.x.isna())),
        ("I(x != 2)", (GAPS.x != 2).astype(float).mask(GAPS.x.isna())),
        ("where(x > 2, 5, 1)", (1.0 + 4 * (GAPS.x > 2)).mask(GAPS.x.isna())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_gap_passes_through_comparisons_but_not_through_what_fills_it(tmp_path, contain, term, values):
    result = so.regress(contain(GAPS, tmp_path), formula=f"y ~ {term}")
    line = np.polyfit(values.dropna(), GAPS.y[values.notna()], 1)
    assert result.nobs == values.count()
    np.testing.assert_allclose(result.predict(contain(GAPS, tmp_path)), np.polyval(line, values))


@calls("regress", "partial_fit", "command")
@pytest.mark.parametrize(
    ("term", "truth"),
    [
        ("I(day >= '2024-06-01')", lambda f: f.day >= "2024-06-01"),
        ("I('2024-03-01' < day <= '2024-06-01T12:00')", lambda f: f.day.between("2024-03-02", "2024-06-01")),
        ("I(2 < a < 4)", lambda f: f.a.between(2, 4)),
        ("I(town in ['Ash', 'Oak'])", lambda f: f.town != "Elm"),
        ("I(firm not in (1, 2))", lambda f: f.firm > 2),
    ],
)
def test_a_term_may_be_a_condition(fit, term, truth):
    frame = sales()
    line = np.polyfit(truth(frame) * 1.0, frame.y, 1)
    assert fit(frame, formula=f"y ~ {term}").params[::-1] == pytest.approx(line)


@every_entry
@pytest.mark.parametrize("term", ["I(day > 20240601)", "I(day > 2024)", "I(day > 'June')"])
def test_a_date_compares_only_with_a_date(fit, term):
    with pytest.raises((ValueError, TypeError), match="day"):
        fit(sales(), formula=f"y ~ {term}")


def test_a_formula_in_place_of_the_data_names_the_fix():
    with pytest.raises((ValueError, TypeError), match="formula="):
        so.regress("y ~ a", sales())


@pytest.mark.parametrize("term", ["factor(firm)", "as.factor(firm)"])
def test_rs_factor_names_the_fix(term):
    with pytest.raises(ValueError, match=r"C\("):
        so.regress(sales(), formula=f"y ~ {term}")
