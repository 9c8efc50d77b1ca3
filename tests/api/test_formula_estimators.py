"""Formulas in the estimators, and levels that a fit has not seen."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calls import assert_like_statsmodels, pickled, saved_and_loaded
from containers import as_csv, as_parquet, every_container
from sales import sales
from sklearn import linear_model
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_score

import streamols as so

FORMULA = "np.log(y) ~ np.log(a) + town"
every_estimator = pytest.mark.parametrize("estimator", [so.LinearRegression, so.Ridge])


@pytest.fixture
def frame():
    return sales()


@every_container
def test_a_formula_fits_predicts_and_scores_without_y(frame, tmp_path, contain):
    reference = smf.wls(FORMULA, frame, weights=frame.w).fit()
    model = so.LinearRegression(formula=FORMULA).fit(contain(frame, tmp_path), sample_weight="w")
    np.testing.assert_allclose(model.predict(contain(frame, tmp_path)), reference.fittedvalues)
    np.testing.assert_allclose(model.predict(contain(frame[["town", "a"]], tmp_path)), reference.fittedvalues)
    assert model.score(contain(frame, tmp_path), sample_weight="w") == pytest.approx(reference.rsquared)
    assert model.score(contain(frame, tmp_path)) == pytest.approx(
        r2_score(np.log(frame.y), reference.fittedvalues)
    )


def test_chunks_may_differ_in_form_and_in_the_order_of_their_columns(frame, tmp_path):
    model, frame = (
        so.LinearRegression(formula="y ~ log(a) + town"),
        frame.sort_values("town", ascending=False),
    )
    for chunk in (
        frame[:20],
        as_csv(frame[20:50], tmp_path),
        as_parquet(frame[50:70], tmp_path),
        frame.iloc[70:, ::-1],
    ):
        model.partial_fit(chunk)
    assert_like_statsmodels(model.result(), smf.ols("y ~ np.log(a) + town", frame).fit())


def test_the_dot_is_fixed_by_the_first_chunk(frame):
    model = so.LinearRegression(formula="y ~ .").partial_fit(frame[["y", "a", "w"]][:40], sample_weight="w")
    model.partial_fit(frame[40:], sample_weight="w")
    assert_like_statsmodels(model.result(), smf.wls("y ~ a", frame, weights=frame.w).fit())


def test_a_formula_may_take_the_intercept_away(frame):
    model = so.LinearRegression(formula="y ~ a - 1").fit(frame)
    assert (model.intercept_, model.get_params()["fit_intercept"]) == (0, True)
    assert model.coef_ == pytest.approx([frame.a @ frame.y / (frame.a @ frame.a)])


def test_ridge_takes_a_formula(frame):
    model = so.Ridge(4, formula="y ~ a*b + town").partial_fit(frame[:40]).partial_fit(frame[40:])
    X = np.c_[frame.a, frame.b, frame.town == "Elm", frame.town == "Oak", frame.a * frame.b]
    assert model.terms_ == ["a", "b", "town[Elm]", "town[Oak]", "a:b"]
    np.testing.assert_allclose(model.coef_, linear_model.Ridge(4).fit(X, frame.y).coef_)


@every_estimator
def test_y_is_given_once(frame, estimator):
    with pytest.raises((ValueError, TypeError), match="formula"):
        estimator(formula=FORMULA).fit(frame, frame.b)
    with pytest.raises((ValueError, TypeError), match=r"\by\b"):
        estimator(formula=None).fit(frame[["a"]])


@every_estimator
@pytest.mark.parametrize("carry", [saved_and_loaded, pickled])
def test_the_new_parameters_survive_cloning_and_saving(frame, tmp_path, estimator, carry):
    params = {"formula": FORMULA, "where": "b < 1", "unseen": "nan", "numeric": ["a"]}
    model = estimator(**params)
    assert clone(model).get_params().items() >= params.items()
    resumed = carry(model.partial_fit(frame[:40]), tmp_path)
    assert resumed.get_params() == model.get_params()
    np.testing.assert_array_equal(resumed.partial_fit(frame[40:]).coef_, model.partial_fit(frame[40:]).coef_)


def test_cross_validation_needs_no_y(frame):
    expected = [
        r2_score(np.log(frame.y[test]), smf.ols(FORMULA, frame.iloc[train]).fit().predict(frame.iloc[test]))
        for train, test in KFold(3).split(frame)
    ]
    np.testing.assert_allclose(cross_val_score(so.LinearRegression(formula=FORMULA), frame, cv=3), expected)


@pytest.mark.parametrize("change", [{"formula": "y ~ a + b"}, {"where": "b < 0"}])
def test_another_formula_or_condition_is_not_added_to_the_old_sums(frame, change):
    model = so.LinearRegression(formula="y ~ a", where="b < 1").fit(frame)
    other, seen = clone(model).set_params(**change).fit(frame), model.n_samples_seen_
    with pytest.raises(ValueError, match=r"formula|where|condition|predictors"):
        model.merge(other)
    with pytest.raises(ValueError, match=r"formula|where|condition|predictors"):
        model.set_params(**change).partial_fit(frame)
    assert model.n_samples_seen_ == seen
    np.testing.assert_array_equal(model.fit(frame).coef_, other.coef_)


@every_estimator
@pytest.mark.parametrize("write", [as_csv, as_parquet])
def test_an_estimator_predicts_from_the_file_that_it_was_fitted_on(frame, tmp_path, estimator, write):
    path, X = write(frame[["a", "y", "town", "w"]], tmp_path), frame[["a", "town"]]
    model, expected = estimator().fit(path, "y", "w"), estimator().fit(X, frame.y, frame.w)
    np.testing.assert_allclose(model.predict(path), expected.predict(X))
    assert model.score(path, "y") == pytest.approx(expected.score(X, frame.y))


NEW = pd.DataFrame({"a": [2.0, 2, 2, 2], "town": ["Elm", "Yew", "Oak", None]})


@every_container
@pytest.mark.parametrize("right", ["a + town", "a*town"])
@pytest.mark.parametrize(("unseen", "stand_in"), [("nan", None), ("baseline", "Oak")])
def test_an_unseen_level_gives_nan_or_the_baseline(frame, tmp_path, contain, right, unseen, stand_in):
    model = {"formula": f"y ~ {right}", "baseline": {"town": "Oak"}}
    result = so.regress(frame, **model)
    expected = result.intervals(NEW.assign(town=["Elm", stand_in, "Oak", None]))
    np.testing.assert_allclose(result.predict(contain(NEW, tmp_path), unseen=unseen), expected["fitted"])
    np.testing.assert_allclose(
        result.intervals(contain(NEW, tmp_path), unseen=unseen)["low"], expected["low"]
    )
    estimator = so.LinearRegression(unseen=unseen, **model).fit(frame)
    np.testing.assert_allclose(estimator.predict(contain(NEW[:3], tmp_path)), expected["fitted"][:3])


def test_by_default_it_is_an_error_that_names_the_choices(frame):
    result, model = so.regress(frame, "y", ["a", "town"]), so.Ridge().fit(frame[["a", "town"]], frame.y)
    for method in (result.predict, result.intervals, model.predict):
        with pytest.raises(ValueError, match=r"(?=.*Yew)(?=.*unseen)(?=.*nan)(?=.*baseline)"):
            method(NEW[:3])
    assert np.isnan(model.set_params(unseen="nan").predict(NEW[:3])).tolist() == [False, True, False]
    with pytest.raises(ValueError, match="baseline"):
        result.predict(NEW[:1], unseen="ignore")


def test_an_unseen_code_in_a_plain_array_follows_the_same_rule(frame):
    model = so.LinearRegression(categorical=[1], unseen="baseline").fit(
        frame[["a", "firm"]].to_numpy(), frame.y
    )
    assert model.predict([[2, 99]]) == pytest.approx(model.predict([[2, 1]]))
