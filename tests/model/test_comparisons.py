"""Comparisons of dates and text give one answer, or an error that names the choice."""

import numpy as np
import pandas as pd
import pytest
from containers import as_csv, as_parquet, containers, every_container

import streamols as so


def table(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(x=np.sin(np.arange(len(frame))), y=np.cos(np.arange(len(frame))))


def count(data, where, formula="y ~ x", **options):
    return so.regress(data, formula=formula, where=where, **options).nobs


def hours(zone):
    return table(t=pd.date_range("2024-01-01", periods=72, freq="h", tz=zone))


@every_container
@pytest.mark.parametrize("where", ["t >= '2024-01-02'", "'2024-01-02 00:00' < t", "t not in ['2024-01-02']"])
def test_a_zoned_column_needs_an_offset(tmp_path, contain, where):
    frame = hours("America/New_York")
    with pytest.raises(ValueError, match=r"'t' has a time zone.*offset"):
        count(contain(frame, tmp_path), where)
    with pytest.raises(ValueError, match=r"'t' has a time zone.*offset"):
        count(contain(frame, tmp_path), None, f"y ~ I({where})")
    assert count(contain(frame, tmp_path), "t >= '2024-01-02T00:00-05:00'") == 48
    assert count(contain(frame, tmp_path), "t >= '2024-01-02T00:00Z'") == 53


@containers("pandas", "polars", "parquet")
def test_text_with_offsets_is_zoned_too(tmp_path, contain):
    with pytest.raises(ValueError, match="time zone"):
        count(contain(hours("Asia/Kolkata").astype({"t": str}), tmp_path), "t >= '2024-01-02'")


@every_container
def test_a_column_in_utc_needs_no_offset(tmp_path, contain):
    assert count(contain(hours("UTC"), tmp_path), "t >= '2024-01-02'") == 48


MONTHS = {
    "t == '2020-02'": 29,
    "t != '2020-01'": 69,
    "t in ['2020-01', '2020-03-05']": 32,
    "t not in ['2020-01', '2020-03']": 38,
    "t <= '2020-02'": 60,
    "t < '2020-02'": 31,
    "t > '2020-02'": 40,
    "'2020-02' <= t": 69,
}


@pytest.mark.parametrize("where", MONTHS)
@containers("pandas", "chunks", "csv")
def test_a_month_stands_for_all_of_its_days(tmp_path, contain, where):
    frame = table(t=[*pd.date_range("2020-01-01", periods=100), pd.NaT])
    assert count(contain(frame, tmp_path), where) == MONTHS[where]


@pytest.mark.parametrize("where", MONTHS)
def test_dates_in_text_compare_as_dates(where):
    frame = table(t=pd.date_range("2020-01-01", periods=100).strftime("%Y-%m-%d 00:00"))
    assert count(frame, where) == MONTHS[where]


@pytest.mark.parametrize("cut", [0, 2, 4, 5])
def test_a_word_is_never_compared_with_a_number(cut):
    frame = table(k=["1", "2", "1", "1", "other", "other"])
    chunks = [frame[:cut], frame[cut:]]
    with pytest.raises(ValueError, match=r"'other' is compared with a number.*quotes"):
        count(chunks, "k == 1")
    assert count(chunks, "k == '1'") == 3
    assert count(chunks, "k in [1, 'other']") == 5


@every_container
def test_a_number_finds_the_text_that_spells_it(tmp_path, contain):
    frame = table(zip=["01", "02", "10"] * 20)
    assert count(contain(frame, tmp_path), "zip != 1", "y ~ x + C(zip)") == 40
    assert count(contain(frame, tmp_path), "zip != '01'", "y ~ x + C(zip)") == 40


def test_long_ids_in_text_keep_every_digit():
    assert count(table(k=[str(2**60), str(2**60 + 1)] * 5), f"k == {2**60}") == 5


def test_a_labelled_variable_compares_by_label_or_by_code(tmp_path):
    pyreadstat, path = pytest.importorskip("pyreadstat"), tmp_path / "survey.sav"
    pyreadstat.write_sav(table(k=[1.0, 2.0] * 5), path, variable_value_labels={"k": {1: "0-17", 2: "18+"}})
    with pytest.raises(ValueError, match=r"'0-17'.*numeric"):
        count(path, "k == 1")
    assert count(path, "k == 1", numeric="k") == count(path, "k == '0-17'") == 5


def test_a_column_that_the_model_knows_as_text_is_read_as_text(tmp_path):
    frame = table(s=["0", "1", "2"] * 5)
    first = so.regress(as_parquet(frame, tmp_path), formula="y ~ x", where="s != '1'")
    assert first.update(as_csv(frame, tmp_path)).nobs == 20


@every_container
def test_two_columns_of_text_are_equal_or_not(tmp_path, contain):
    frame = table(g=["a", "b", "c", "a"] * 6, h=[None, "b", "a", "d"] * 6)
    assert count(contain(frame, tmp_path), "g != h") == 12
    assert count(contain(frame, tmp_path), "g == h") == 6


def test_a_chunk_may_lack_one_of_two_columns_of_text():
    frame = table(g=["a", "b", "c"] * 4, h=["a", "c", "b"] * 4)
    assert count([frame.assign(h=np.nan), frame], "g != h") == 8


def test_an_index_is_told_from_a_missing_column():
    frame = hours(None).set_index("t")
    result = so.regress(frame, "y")
    for call in (
        lambda: count(frame, "t > '2024-01-02'"),
        lambda: result.robust(frame, cluster="t"),
        lambda: result.influence(frame, keep="t"),
    ):
        with pytest.raises(ValueError, match=r"'t'.*reset_index"):
            call()


@pytest.mark.parametrize(
    ("where", "hint"),
    [
        ("cut == Ideal", "quotes: 'Ideal'"),
        ("cut < 'Good'", r"no order.* in \["),
        ("age > '3 days'", "of days"),
    ],
)
def test_a_comparison_that_cannot_serve_says_what_to_write(where, hint):
    frame = table(cut=pd.Categorical(["Fair", "Ideal"] * 5), age=pd.to_timedelta(range(10), "D"))
    with pytest.raises(ValueError, match=hint):
        count(frame, where)
    with pytest.raises(ValueError, match=hint):
        count(frame, None, f"y ~ I({where})")
    assert count(frame, "age > 3") == 6
