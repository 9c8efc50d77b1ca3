import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import linear_model
from sklearn.base import clone, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils import estimator_checks

import streamols as so

PENALIZED = "Ridge", "Lasso", "ElasticNet"
both = pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])


@pytest.fixture
def data(rng):
    X = pd.DataFrame(rng.normal(size=(90, 3)), columns=list("abc"))
    y = (X @ [1, -2, 0.1] + rng.normal(size=90)).rename("price")
    return X, y, rng.uniform(0.5, 3, 90)


def in_both_libraries(name, outcome):
    np.testing.assert_allclose(
        *(outcome(getattr(library, name)()) for library in (so, linear_model)), rtol=1e-9
    )


@pytest.mark.parametrize("name", ["LinearRegression", *PENALIZED, *(f"{name}CV" for name in PENALIZED)])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_estimator_checks_pass(name):
    outcomes = estimator_checks.check_estimator(getattr(so, name)(), on_fail=None)
    assert [(o["check_name"], o["exception"]) for o in outcomes if o["status"] == "failed"] == []
    assert len(outcomes) > 40
    estimator_checks.check_dataframe_column_names_consistency(name, getattr(so, name)())


def test_scikit_learn_and_dask_are_not_imported():
    code = (
        "import pickle, sys, streamols as so; so.load;"
        "pickle.loads(pickle.dumps(so.Ridge().fit([[1], [2]], [1, 2]))).score([[1], [2]], [1, 2]);"
        "print(sorted({'sklearn', 'dask', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@both
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_weighted_pipeline_scores_as_scikit_learn_does(name, output, data):
    X, y, w = data

    def outcome(model):
        steps = make_pipeline(StandardScaler(), PolynomialFeatures(include_bias=False), model)
        steps.set_output(transform=output).fit(X, y, **{f"{name.lower()}__sample_weight": w})
        return [steps.score(X, y), steps.score(X, y, sample_weight=w), *steps.predict(X)]

    in_both_libraries(name, outcome)


def test_a_weighted_grid_search_scores_as_scikit_learn_does(data):
    X, y, w = data

    def outcome(model):
        search = GridSearchCV(model, {"alpha": np.logspace(-2, 2, 3), "fit_intercept": [True, False]}, cv=3)
        return [*search.fit(X, y, sample_weight=w).cv_results_["mean_test_score"], *search.predict(X)]

    in_both_libraries("Ridge", outcome)


@both
def test_metadata_routing_brings_the_weights(name, data):
    X, y, w = data

    def outcome(model):
        model.set_fit_request(sample_weight="size").set_score_request(sample_weight=True)
        steps = make_pipeline(pickle.loads(pickle.dumps(model)))
        return cross_validate(steps, X, y, cv=3, params={"size": w, "sample_weight": 1 / w})["test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        in_both_libraries(name, outcome)
        with pytest.raises(UnsetMetadataPassedError):
            cross_validate(getattr(so, name)(), X, y, params={"sample_weight": w})


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: RFE(model, n_features_to_select=2),
        lambda model: BaggingRegressor(model, n_estimators=3, random_state=0),
        lambda model: StackingRegressor([("only", model)], final_estimator=model, cv=2),
        lambda model: TransformedTargetRegressor(model, transformer=StandardScaler()),
        lambda model: linear_model.RANSACRegressor(model, min_samples=20, max_trials=5, random_state=0),
    ],
)
def test_meta_estimators_predict_as_with_scikit_learns_own(wrap, data):
    X, y, _ = data
    in_both_libraries("Ridge", lambda model: wrap(model).fit(X, y).predict(X))


@both
def test_a_score_is_not_weighted_by_the_weights_of_the_fit(name, data):
    X, y, w = data
    X = X.assign(w=w)
    in_both_libraries(name, lambda model: model.fit(X, y, X["w"]).score(X, y))
    in_both_libraries(name, lambda model: model.fit(X[["a"]], y, X["w"]).score(X[["a"]], y))


@both
def test_a_clone_has_the_parameters_and_no_rows(name, data):
    model = getattr(so, name)(categorical=["k"], baseline={"k": 1}, n_threads=1)
    copy = clone(model.fit(data[0].assign(k=np.arange(90) % 2), data[1]))
    assert is_regressor(copy)
    assert copy.get_params() == model.get_params()
    assert not hasattr(copy, "coef_")


def test_either_librarys_handler_catches_an_unfitted_model():
    with pytest.raises(so.NotFittedError) as caught:
        so.Ridge().predict([[1]])
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, NotFittedError)
    assert isinstance(error, so.NotFittedError)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda X, y: so.Ridge().fit(X, y), "Ridge cannot merge"),
        (lambda X, y: so.LinearRegression(fit_intercept=False).fit(X, y), "fit_intercept"),
        (lambda X, y: so.LinearRegression(weight_kind="frequency").fit(X, y), "weight_kind"),
        (lambda X, y: so.LinearRegression().fit(X, y.rename("depth")), "depth"),
        (lambda X, y: so.LinearRegression().fit(X, np.c_[y, y]), "2 column"),
        (lambda X, y: so.LinearRegression().fit(X[["b", "a", "c"]], y), "same order"),
        (lambda X, y: so.LinearRegression().fit(X.to_numpy()[:, :2], y), "2 features"),
        (lambda X, y: so.LinearRegression().fit(X.assign(c="text"), y), "'c' holds text"),
    ],
)
def test_unlike_models_do_not_merge(other, message, data):
    X, y, _ = data
    model = so.LinearRegression().fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.merge(other(X, y))
    assert pickle.dumps(model) == before


def test_a_response_without_a_name_merges_with_a_named_one(data):
    X, y, _ = data
    assert so.Ridge().fit(X, y).merge(so.Ridge(2).fit(X, y.to_numpy())).n_samples_seen_ == 180


def test_an_empty_first_chunk_does_not_fix_the_columns():
    assert so.Ridge().partial_fit([], []).partial_fit([[1, 2], [3, 5]], [1, 2]).n_features_in_ == 2
