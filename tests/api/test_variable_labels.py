import pandas as pd
import pyreadstat
import pytest

import streamols as so

LABELS = {"pay": "Pay <b>a year</b>", "edu": "Years of school", "secret": "Not in the model"}


@pytest.fixture
def write(tmp_path, rng):
    def write(name, labels):
        frame = pd.DataFrame(rng.uniform(1, 9, (20, 4)), columns=["pay", "edu", "age", "secret"])
        pyreadstat.write_sav(frame, tmp_path / name, column_labels=labels)
        return tmp_path / name

    return write


def test_labels_are_saved_and_shown_while_names_stay_the_keys(write, tmp_path):
    so.regress(write("a.sav", LABELS), formula="PAY ~ log(edu) + age").save(tmp_path / "m.streamols")
    result = so.load(tmp_path / "m.streamols")
    assert result.terms == ["Intercept", "log(edu)", "age"]
    assert result.to_dict()["variable_labels"] == {"pay": LABELS["pay"], "edu": LABELS["edu"]}
    assert result.submodel("age").variable_labels == {"pay": LABELS["pay"]}
    assert b"Not in the model" not in (tmp_path / "m.streamols").read_bytes()
    for report in (result.summary(), result.blocks("log(edu)").summary()):
        assert "of pay (Pay <b>a year</b>)" in report
        assert "edu Years of school" in report
        assert "<b>" not in report._repr_html_()


def test_files_that_disagree_give_both_labels_in_any_order(write):
    a, b = write("a.sav", LABELS), write("b.sav", {"edu": "Schooling"})
    fits = [so.regress([a, b], "pay", "edu"), so.regress(b, "pay", "edu").update(a)]
    fits.append(so.LinearRegression(formula="pay ~ edu").partial_fit(a).partial_fit(b).result())
    assert {fit.variable_labels["edu"] for fit in fits} == {"Schooling / Years of school"}
