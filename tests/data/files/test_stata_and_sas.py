"""trial.sas7bdat and formats.sas7bcat were written with ReadStat's C library."""

import shutil
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import streamols as so
from streamols._data.files import labelled, sas

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    for module in (labelled, sas):
        monkeypatch.setattr(module, "rows_per_batch", lambda _: 2)


@pytest.mark.parametrize("version", [114, 117, 118, 119])
@pytest.mark.parametrize("byteorder", ["<", ">"])
def test_stata_gives_labels_in_the_order_of_their_codes(read, tmp_path, version, byteorder):
    frame = pd.DataFrame({"y": [1, 5, 2, 7, np.nan], "arm": [1, 2, 1, 2, 1], "rating": [1, 3, 5, 5, 2]})
    frame.assign(town=["Aß", "", "b", "b", "c"]).to_stata(
        path := tmp_path / "trial",
        write_index=False,
        version=version,
        byteorder=byteorder,
        variable_labels={"y": "Blood pressure"},
        value_labels={"arm": {1: "Placebo", 2: "Drug"}, "rating": {1: "Poor", 5: "Great"}},
    )
    assert read(path, ["rating", "town"]) == {"rating": [1, 3, 5, 5, 2], "town": ["Aß", None, "b", "b", "c"]}
    result = so.regress(path, "y", ["arm"])
    assert result.terms[1:] == ["arm[Drug]"]
    assert_allclose(result.params, [1.5, 4.5])
    assert "Blood pressure" in str(result.summary())


def test_statas_lettered_missing_values_are_missing_though_they_have_labels(read, tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"arm": [1, "a", 2, "z", 1], "age": [30.0, "b", 40.0, 50.0, 60.0]}),
        path := tmp_path / "a.dta",
        missing_user_values={"arm": ["a", "z"], "age": ["b"]},
        variable_value_labels={"arm": {1: "A", 2: "B", "a": "Refused"}, "age": {"b": "Unknown"}},
    )
    assert read(path) == {"arm": ["A", None, "B", None, "A"], "age": [30, None, 40, 50, 60]}


@pytest.mark.parametrize(
    ("form", "moments"),
    [
        ("td", [date(1959, 12, 31), date(2024, 2, 29)]),
        ("tc", [datetime(1959, 12, 31, 1, 2, 3), datetime(2024, 2, 29, 23, 59, 59, 125000)]),
        ("tw", [date(1959, 12, 24), date(2024, 1, 8)]),
        ("tm", [date(1959, 11, 1), date(2024, 2, 1)]),
        ("tq", [date(1959, 10, 1), date(2024, 4, 1)]),
        ("th", [date(1959, 7, 1), date(2024, 1, 1)]),
    ],
)
def test_statas_dates_are_the_days_on_which_they_start(read, tmp_path, form, moments):
    frame = pd.DataFrame({"t": pd.to_datetime([*moments, None])})
    frame.to_stata(path := tmp_path / "a.dta", write_index=False, convert_dates={"t": form})
    assert read(path) == {"t": [*moments, None]}


def test_leap_seconds_are_refused(read, tmp_path):
    pyreadstat.write_dta(pd.DataFrame({"t": [1e12]}), tmp_path / "a.dta", variable_format={"t": "%tC"})
    with pytest.raises(ValueError, match="'t' counts leap seconds"):
        read(tmp_path / "a.dta")


def test_a_sum_that_stata_stored_as_a_float_is_aliased(tmp_path, rng):
    frame = pd.DataFrame(rng.normal(size=(20, 3)), columns=["y", "a", "b"]).eval("c = a + b")
    frame.astype("float32").to_stata(tmp_path / "a.dta", write_index=False)
    with pytest.warns(so.AliasedWarning, match="c"):
        so.regress(tmp_path, "y")


@pytest.mark.parametrize("catalog", ["formats.sas7bcat", "trial.sas7bcat", None])
def test_sas_takes_its_value_labels_from_a_catalog_beside_it(read, tmp_path, catalog):
    shutil.copy(HERE / "trial.sas7bdat", tmp_path)
    if catalog:
        shutil.copy(HERE / "formats.sas7bcat", tmp_path / catalog)
    assert read(tmp_path) == {
        "y": [0.5, 1.5, 2.5, 3.5, 4.5],
        "arm": ["Drug", "Placebo", None, "Drug", "Placebo"] if catalog else [2, 1, None, 2, 1],
        "sex": ["m", "f", "f", None, "m"],
        "day": [None, *(date(1960, 1, day) for day in (2, 3, 4, 5))],
    }


def test_a_damaged_catalog_is_an_error(read, save, tmp_path):
    save(b"not one", "formats.sas7bcat")
    with pytest.raises(ValueError, match=r"value labels .* formats\.sas7bcat"):
        read(shutil.copy(HERE / "trial.sas7bdat", tmp_path))


@pytest.mark.parametrize("version", [5, 8])
@pytest.mark.parametrize("n_rows", [1, 4, 5, 10])
def test_a_transport_file_is_read_in_slices(read, tmp_path, version, n_rows):
    counts = np.arange(n_rows) * 86_400.0
    frame = pd.DataFrame({"N": counts, "AT": counts, "SPAN": counts, "ARM": "ab"})
    formats = {"AT": "DATETIME20.", "SPAN": "TIME8."}
    pyreadstat.write_xport(frame, tmp_path / "a.xpt", file_format_version=version, variable_format=formats)
    assert read(tmp_path) == {
        "N": list(counts),
        "AT": [datetime(1960, 1, 1 + day) for day in range(n_rows)],
        "SPAN": [timedelta(day) for day in range(n_rows)],
        "ARM": ["ab"] * n_rows,
    }


def test_blank_rows_at_the_end_of_a_slice_are_rows(read, tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"ARM": ["a", "", "", "", "b"]}), tmp_path / "a.xpt")
    assert read(tmp_path) == {"ARM": ["a", None, None, None, "b"]}


def test_a_transport_file_with_fewer_rows_than_it_counts_is_an_error(read, save, tmp_path):
    frame = pd.DataFrame({"y": np.arange(40.0)})
    pyreadstat.write_xport(frame, path := tmp_path / "a.xpt", file_format_version=8)
    with pytest.raises(ValueError, match="cut short"):
        read(save(path.read_bytes()[:-80], "cut.xpt"))


def test_a_second_data_set_is_not_taken_for_rows(read, save, tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"y": [1.0, 2, 3]}), path := tmp_path / "a.xpt")
    with pytest.raises(ValueError, match="several data sets"):
        read(save(path.read_bytes() + path.read_bytes()[240:], "two.xpt"))


@pytest.mark.parametrize(("suffix", "n_bytes"), [("dta", 200), ("xpt", 160), ("xpt", 100), ("sas7bdat", 200)])
def test_a_file_that_is_cut_short_is_an_error(read, save, tmp_path, suffix, n_bytes):
    frame, path = pd.DataFrame(np.ones((20, 3)), columns=list("abc")), tmp_path / "whole"
    if suffix == "sas7bdat":
        path = HERE / "trial.sas7bdat"
    else:
        (pyreadstat.write_dta if suffix == "dta" else pyreadstat.write_xport)(frame, path)
    with pytest.raises(ValueError, match="cut short"):
        read(save(path.read_bytes()[:-n_bytes], f"a.{suffix}"))
