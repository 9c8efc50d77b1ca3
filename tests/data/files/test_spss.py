from datetime import date

import pandas as pd
import polars as pl
import pyreadstat
import pytest

from streamols._data.files import open_files, spss
from streamols._data.request import Request


@pytest.fixture(params=[{}, {"row_compress": True}, {"compress": True}], ids=["plain", "rows", "zlib"])
def survey(request, tmp_path, monkeypatch):
    monkeypatch.setattr(spss, "rows_per_batch", lambda _: 2)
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
    batches = list(open_files(survey, display_name="survey").batches(Request(["region"])))
    assert [batch.frame["region"].dtype for batch in batches] == [pl.Enum(["South", "North", "Unknown"])] * 2
    assert batches[1].locate(0) == "case 3 of survey"


def test_the_caller_may_ask_for_labels_or_for_codes(read, survey):
    columns = read(survey, ["rating", "region"], labels=["rating"], numbers=["region"])
    assert columns == {"rating": ["Poor", "3", "Great", "Great"], "region": [2, 1, None, 2]}


def test_a_truncated_file_is_refused(read, save, survey):
    with pytest.raises(ValueError, match="cut short or damaged"):
        read(save(survey.read_bytes()[:-40]))
