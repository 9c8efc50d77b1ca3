import pickle

import pytest
from fixtures.version_3 import FOLDER, N_SAVED, estimators, results, rows
from numpy.testing import assert_allclose

import streamols as so


@pytest.mark.parametrize("name", ["wide", "instrumented", "pairwise", "bootstrapped"])
def test_a_result_has_its_figures(name):
    assert str(so.load(FOLDER / f"{name}.streamols").summary()) == str(results()[name].summary())


@pytest.mark.parametrize("name", ["absorbed-estimator", "ridge", "means"])
def test_an_estimator_goes_on_fitting(name):
    fresh = estimators(900)[name]
    for model in (
        so.load(FOLDER / f"{name}.streamols"),
        pickle.loads((FOLDER / f"{name}.pickle").read_bytes()),
    ):
        assert model.get_params() == fresh.get_params()
        assert_allclose(model.partial_fit(rows(N_SAVED, 900)).coef_, fresh.coef_, rtol=1e-11)
