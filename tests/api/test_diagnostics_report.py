import json
import pickle

import pytest

import streamols as so


@pytest.fixture(scope="module")
def diagnostics(diamonds):
    return so.regress(diamonds, "price").diagnose(diamonds)


def test_the_summary_has_the_verdicts_the_tests_and_the_worst_rows(diagnostics):
    text = str(diagnostics.summary())
    for words in [
        "Constant variance: VIOLATED",
        "robust(data)",
        "Durbin-Watson 1.183",
        "Jarque-Bera",
        "PRESS",
        "24067",
    ]:
        assert words in text
    assert max(map(len, text.splitlines())) <= 110
    assert diagnostics.summary()._repr_html_().count("<table") == 7


def test_the_worst_rows_have_the_columns_of_influence(diagnostics, diamonds):
    influence = so.regress(diamonds, "price").influence(diamonds)
    up_to_dffits = influence.columns[: influence.columns.index("dffits") + 1]
    assert diagnostics.outliers.columns == diagnostics.influential.columns == ["row", *up_to_dffits]
    assert diamonds["y"][diagnostics.influential["row"][0]] == 58.9


def test_it_survives_json_and_pickle(diagnostics):
    assert repr(pickle.loads(pickle.dumps(diagnostics.assumptions))) == repr(diagnostics)
    values = json.loads(json.dumps(diagnostics.to_dict(), allow_nan=False))
    assert values["reset"]["df"] == [2, 53914]
    assert len(values["assumptions"]["verdict"]) == 7
    copy = pickle.loads(pickle.dumps(diagnostics))
    assert copy.to_dict() == values
    assert str(copy.summary()) == str(diagnostics.summary())


def test_the_summary_says_why_a_figure_is_undefined():
    x, y = [1, 2, 3, 4, 5, 6], [3, 5, 7, 9, 11, 13]
    diagnostics = so.regress(x, y).diagnose(x, y)
    assert "perfect" in diagnostics.reasons["durbin_watson"]
    assert f"because {diagnostics.reasons['durbin_watson']}" in " ".join(str(diagnostics.summary()).split())
    assert diagnostics.to_dict()["durbin_watson"] is None
