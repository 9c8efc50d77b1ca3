"""A file means the same in every pass, and the same as a frame."""

import json
import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import streamols as so
from streamols._data.files.source import Files
from streamols._data.reading import Reading
from streamols._data.request import Request


def test_a_result_remembers_its_read_options(save):
    path = save("x,y\n1,2\n2,4\n3,6\n-999,7\n4,8\nthe end\n")
    result = so.regress(path, "y", read_options={"missing_values": [-999], "skip_footer": 1})
    for model in (result, result.submodel("x"), pickle.loads(pickle.dumps(result))):
        np.testing.assert_allclose(model.predict(path), [2, 4, 6, np.nan, 8])
        np.testing.assert_allclose(model.influence(path)["leverage"], [0.7, 0.3, 0.3, np.nan, 0.7])
    other = save("x\n-999\n5\n", "new.csv")
    np.testing.assert_allclose(result.intervals(other)["fitted"], [np.nan, 10])
    np.testing.assert_allclose(result.predict(other, read_options={"missing_values": []}), [-1998, 10])
    np.testing.assert_allclose(result.predict(other, read_options={"skip_rows": 0}), [np.nan, 10])
    np.testing.assert_allclose(result.predict({"x": [5]}), [10])


@pytest.mark.parametrize(
    "levels",
    [
        ["True", "False", "Unknown", "Other"],
        ["true", "false", "unknown", "other"],
        ["1.0", "1", "a", "b", "c", "d", "e", "f", "g"],
        ["None", "Some", "Many"],
    ],
)
def test_levels_are_spelled_alike_in_every_pass(save, levels):
    frame = pd.DataFrame({"g": levels * 5, "y": np.arange(5 * len(levels)) ** 2})
    path = save(frame.to_csv(index=False))
    result, expected = so.regress(path, "y"), so.regress(frame, "y")
    assert result.terms == expected.terms == so.regress(path, "y", categorical="g").terms
    np.testing.assert_allclose(result.influence(path)["fitted"], expected.predict(frame))
    np.testing.assert_allclose(
        result.predict(save(f"g\n{levels[0]}\n", "new.csv")), expected.predict(frame[:1])
    )


@pytest.mark.parametrize("baseline", [True, "true"])
def test_a_boolean_factor_has_the_levels_of_a_frames(save, baseline):
    result = so.regress(save("t,y\nTRUE,3\nfalse,1\ntrue,5\n"), formula="y ~ C(t)", baseline={"t": baseline})
    assert result.terms == ["Intercept", "C(t)[False]"]
    np.testing.assert_allclose(result.predict({"t": [True, False]}), [4, 1])


@pytest.mark.parametrize("gap", [".", "None", "-999.0"])
def test_a_gap_among_numbers_is_no_level(save, gap):
    path = save(f"k,y\n1,1\n1,2\n2,3\n2,5\n{gap},9\n{gap},8\n")
    result = so.regress(path, "y", categorical="k", read_options={"missing_values": [-999]})
    assert (result.terms, result.n_dropped) == (["Intercept", "k[2]"], 2)


def test_none_is_a_level_beside_a_band(save):
    result = so.regress(save("k,y\nNone,1\n1,2\n2,3\n3+,5\n"), "y", categorical="k")
    assert result.terms == ["Intercept", "k[2]", "k[3+]", "k[None]"]


def test_a_column_may_be_a_number_and_a_label_at_once(save, rng):
    frame = pd.DataFrame({"k": np.repeat([1, 2, 4], 9), "a": rng.normal(size=27), "y": rng.normal(size=27)})
    calls = [
        lambda data: so.regress(data, "y").robust(data, cluster="k"),
        lambda data: so.regress(data, formula="y ~ C(k)", weights="k"),
        lambda data: so.regress_by(data, "y", by="k", weights="k"),
        lambda data: so.regress_by(data, formula="y ~ a:k", by="k"),
    ]
    for call in calls:
        np.testing.assert_allclose(call(save(frame.to_csv(index=False))).std_errors, call(frame).std_errors)


@pytest.fixture
def later(save):
    """Read column x of one file after others."""

    def later(*contents, **known):
        reading = Reading()
        for content in contents:
            table = Files(save(content), earlier=reading)
            cells = [x for rows in table.batches(Request(["x"], **known)) for x in rows.columns["x"]]
            reading = Reading.from_dict(json.loads(json.dumps(reading.union(table.reading).to_dict())))
        return cells

    return later


def test_an_earlier_file_settles_what_a_later_one_leaves_open(later):
    german, english = "x;y\n950,5;1\n1.100;2\n", "x,y\n950.5,1\n"
    assert later(german, "x\n1.100\n") == [1100]
    assert later(german, "x\n950,5\n1.100\n") == [950.5, 1100]
    assert later(german, "x,y\n" + "1.100,1\n" * 300 + "2,2.5\n")[0] == 1.1
    assert later(english.replace(",", ";"), "x;y\n1.100;1\n") == [1.1]
    assert later("x\n13/02/2024\n", "x\n01/02/2024\n") == [datetime(2024, 2, 1)]
    assert later("x\n13/02/2024\n", "x\n01/02/2024\n01/13/2024\n")[0] == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    "contents",
    [
        ["x;y\n950,5;1\n", "x,y\n950.5,1\n", "x\n1.100\n"],
        ["x,y\n950,1\n", "x;y\n1.100;1\n"],
        ["x\n13/02/2024\n", "x\n02/13/2024\n", "x\n01/02/2024\n"],
        ["x\n13 Feb 2024\n", "x\n01/02/2024\n"],
    ],
)
def test_files_that_disagree_or_show_nothing_settle_nothing(later, contents):
    with pytest.raises(ValueError, match=r"line 2 .* set the read option"):
        later(*contents)


def test_a_model_knows_its_dates_durations_and_levels(later):
    x = frozenset("x")
    assert later("x\n2024-02\n", dates=x) == [datetime(2024, 2, 1)]
    assert later("x\n36:30\n1 days 02:00:00\n", durations=x) == [timedelta(hours=36.5), timedelta(hours=26)]
    assert later("x\nNA\nAsia\n", levels={"x": ["EU", "NA"]}) == ["NA", "Asia"]
    assert later("x\neu\n", levels={"x": ["EU"]}, labels=x) == ["eu"]
    for known in ({"dates": x}, {"durations": x}):
        with pytest.raises(ValueError, match="'45292' is not a d"):
            later("x\n45292\n", **known)
    with pytest.raises(ValueError, match=r"line 3 .*differs from 'north'"):
        later("x\nsouth\nNorth\n", levels={"x": ["north", "south"]})


def test_each_file_keeps_its_own_layout_and_no_path_is_saved(save):
    first, second = save("x\n1\nthe end\n", "first.csv"), save("x\n2\n", "second.csv")
    reading = Files(first, {"skip_footer": 1}).reading.union(Files(second).reading)
    assert "first" not in str(reading.to_dict())
    assert Reading.from_dict(reading.to_dict()) == reading
    table = Files([first, second], earlier=reading)
    assert [rows.columns["x"].to_list() for rows in table.batches(Request(["x"]))] == [[1], [2]]


@pytest.mark.parametrize("damage", [{"options": {"nope": 1}}, {"layouts": []}, {"spellings": [["x", ";"]]}])
def test_a_damaged_reading_is_refused(damage):
    with pytest.raises(ValueError, match="damaged"):
        Reading.from_dict(Reading().to_dict() | damage)
