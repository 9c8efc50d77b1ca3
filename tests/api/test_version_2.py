import pickle

import pytest
from calls import allowing_aliases
from fixtures.version_2 import FOLDER, N_SAVED, models, rows
from numpy.testing import assert_allclose

import streamols as so


@pytest.fixture(params=["streamols", "pickle"])
def opened(request):
    read = so.load if request.param == "streamols" else lambda path: pickle.loads(path.read_bytes())
    return lambda name: read(FOLDER / f"{name}.{request.param}")


@pytest.mark.parametrize("name", ["result", "clustered"])
def test_a_result_has_its_figures(opened, name):
    saved, fresh = (" ".join(str(result.summary()).split()) for result in (opened(name), models()[name]))
    assert saved == fresh.replace("clustered by wait", "clustered")  # version 2 did not name the variable


def test_models_go_on_fitting(opened):
    with allowing_aliases():
        more, expected = rows(N_SAVED, 90), models(90)
        assert_allclose(opened("result").update(more).std_errors, expected["result"].std_errors)
        assert_allclose(opened("ridge").partial_fit(more).coef_, expected["ridge"].coef_)
        assert_allclose(
            opened("estimator").partial_fit(more, sample_weight="w").coef_, expected["estimator"].coef_
        )
