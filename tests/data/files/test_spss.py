from datetime import date, datetime, timedelta
from pathlib import Path

import pandas as pd
import polars as pl
import pyreadstat
import pytest

from streamols._data.batch import KEPT
from streamols._data.files import labelled
from streamols._data.files.source import Files
from streamols._data.request import Request


@pytest.fixture(params=[{}, {"row_compress": True}, {"compress": True}], ids=["plain", "rows", "zlib"])
def survey(request, tmp_path, monkeypatch):
    monkeypatch.setattr(labelled, "rows_per_batch", lambda _: 2)
    frame = pd.DataFrame(
        {
            "age": [30, 999, 45, 50],
            "region": [2, 1, 9, 2],
            "rating": [1, 3, 5, 5],
            "score": [1, 2, 1, 2],
            "sex": ["m", "f", "", "x"],
            "day": [None, None, date(2024, 1, 31), None],
        }
    )
    pyreadstat.write_sav(
        frame,
        tmp_path / "survey.sav",
        variable_value_labels={
            "age": {999: "Refused"},
            "region": {1: "South", 2: "North", 9: "Unknown"},
            "rating": {1: "Poor", 5: "Great"},
            "score": {1: "One", 2: "Two"},
            "sex": {"m": "Male", "f": "Female"},
        },
        missing_ranges={"age": [{"lo": 900, "hi": 999}], "region": [9], "sex": ["x"]},
        variable_measure={"region": "nominal", "rating": "ordinal", "score": "scale"},
        **request.param,
    )
    return tmp_path / "survey.sav"


def test_only_fully_labelled_variables_that_are_not_scales_become_factors(read, survey):
    assert read(survey) == {
        "age": [30, None, 45, 50],
        "region": ["North", "South", None, "North"],
        "rating": [1, 3, 5, 5],
        "score": [1, 2, 1, 2],
        "sex": ["Male", "Female", None, None],
        "day": [None, None, date(2024, 1, 31), None],
    }


def test_levels_follow_their_codes_in_every_batch(survey):
    batches = list(Files(survey, titles={survey: "survey"}).batches(Request(["region"])))
    assert [batch.columns["region"].dtype for batch in batches] == [
        pl.Enum(["South", "North", "Unknown"])
    ] * 2
    assert batches[1].locate(0) == "case 3 of survey"


def test_the_caller_may_ask_for_labels_or_for_codes(read, survey):
    columns = read(survey, ["rating", "region"], labels=["rating"], numbers=["region"])
    assert columns == {"rating": ["Poor", "3", "Great", "Great"], "region": [2, 1, None, 2]}


def test_a_truncated_file_is_refused(read, save, survey):
    with pytest.raises(ValueError, match="cut short or damaged"):
        read(save(survey.read_bytes()[:-40]))


def test_the_saved_weight_is_known(tmp_path):
    weighted = Path(__file__).parents[2] / "fixtures" / "weighted.sav"
    assert Files(weighted).schema.weights == "n"
    pyreadstat.write_sav(pd.DataFrame({"x": [1.0], "y": [2.0], "n": [3.0]}), tmp_path / "plain.sav")
    assert Files(tmp_path / "plain.sav").schema.weights is None
    with pytest.raises(ValueError, match="WEIGHT BY"):
        Files([weighted, tmp_path / "plain.sav"])


@pytest.mark.parametrize("width", [1, 8, 9, 250, 255, 256, 504, 505, 1000])
def test_the_weight_is_found_behind_text_of_any_width(save, tmp_path, width):
    frame = pd.DataFrame({"text": ["a" * width], "x": [1.0], "weight": [2.0], "z": [3.0]})
    pyreadstat.write_sav(frame, tmp_path / "data.sav")
    data = bytearray((tmp_path / "data.sav").read_bytes())
    data[76:80] = ((data.index(b"WEIGHT") - 176) // 32 + 1).to_bytes(4, "little")  # a record a slot
    assert Files(save(data)).schema.weights == "weight"


def test_labels_that_are_the_values_leave_a_number(read, tmp_path):
    frame = pd.DataFrame({"years": [8, 12, 16], "size": [1, 2, 3]})
    labels = {"years": {8: "8", 12: "12", 16: "16.0", 99: "Refused"}, "size": {1: "8", 2: "12", 3: "16"}}
    pyreadstat.write_sav(
        frame,
        path := tmp_path / "data.sav",
        variable_value_labels=labels,
        variable_measure=dict.fromkeys(frame, "ordinal"),
    )
    assert read(path) == {"years": [8, 12, 16], "size": ["8", "12", "16"]}
    (rows,) = Files(path).batches(Request(["size"], numeric=frozenset(["size"])))
    assert rows.columns["size"].to_list() == [1, 2, 3]
    (rows,) = Files(path).batches(Request(["size"], verbatim=["size"]))
    assert (rows.columns["size"][0], rows.columns[KEPT][0]) == ("8", 1)


@pytest.mark.parametrize(
    ("formats", "seconds", "expected"),
    [
        (["DATE11", "ADATE10", "MOYR8", "QYR8", "WKYR10"], 13_923_446_400, date(2024, 1, 1)),
        (["DATETIME20", "YMDHMS19"], 13_923_446_401.5, datetime(2024, 1, 1, 0, 0, 1, 500_000)),
        (["TIME8", "TIME11.2", "DTIME12", "MTIME8"], 129_600, timedelta(1.5)),
        (["WKDAY9", "MONTH9"], 3, 3),
    ],
)
def test_formats_of_time_give_dates_and_durations(read, tmp_path, formats, seconds, expected):
    shown = {f"v{at}": form for at, form in enumerate(formats)}
    frame = pd.DataFrame({name: [None, seconds] for name in shown}, dtype=float)
    pyreadstat.write_sav(frame, tmp_path / "data.sav", variable_format=shown)
    assert read(tmp_path / "data.sav") == {name: [None, expected] for name in shown}
