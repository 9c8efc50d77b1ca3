"""`intervals` and `influence`: the rows' weights, columns carried along, and output to a file."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import statsmodels.formula.api as smf
from calls import command_json
from containers import as_csv, as_parquet, every_container
from sales import sales

import streamols as so

LIMITS = ["fitted", "mean_low", "mean_high", "low", "high"]
every_method = pytest.mark.parametrize("method", ["intervals", "influence"])


@pytest.fixture
def frame():
    return sales().assign(
        w=lambda f: 1e4 * f.w, order=np.arange(90) + 2**60, code=[f"{k:03}" for k in range(90)]
    )


@pytest.fixture
def result(frame):
    return so.regress(frame, "y", ["a", "town"])


def assert_limits(table, frame, weights):
    prediction = smf.wls("y ~ a", frame, weights=frame.w).fit().get_prediction(frame, weights=weights)
    np.testing.assert_allclose(np.c_[table["low"], table["high"]], prediction.conf_int(obs=True))
    np.testing.assert_allclose(np.c_[table["mean_low"], table["mean_high"]], prediction.conf_int())


@every_container
def test_a_new_row_has_the_weight_in_the_fits_column(frame, tmp_path, contain):
    table = so.regress(frame, "y", ["a"], weights="w").intervals(contain(frame, tmp_path))
    assert_limits(table, frame, frame.w)


def test_the_command_reads_that_weight_too(frame, tmp_path):
    path = as_csv(frame, tmp_path)
    assert_limits(command_json(path, "-f", "y ~ a", "-w", "w", "--predict", path).predictions, frame, frame.w)


def test_without_that_column_it_weighs_one_and_the_title_says_so(frame):
    table = so.regress(frame, "y", ["a"], weights="w").intervals(frame[["a"]])
    assert_limits(table, frame, np.ones(90))
    assert "weight" in repr(table).splitlines()[0]


@pytest.mark.parametrize("given", [lambda f: "firm", lambda f: f.firm, lambda f: f.firm.to_numpy()])
def test_other_weights_may_be_given(frame, given):
    table = so.regress(frame, "y", ["a"], weights="w").intervals(frame, weights=given(frame))
    assert_limits(table, frame, frame.firm)


def test_a_negative_weight_is_refused_and_a_missing_one_spares_the_fitted_value(frame):
    result = so.regress(frame, "y", ["a"], weights="w")
    with pytest.raises(ValueError, match="negative"):
        result.intervals(frame.assign(w=-frame.w))
    table = result.intervals(frame.assign(w=np.nan))
    np.testing.assert_allclose(table["fitted"], result.predict(frame))
    assert np.isnan(table["low"]).all()


def test_frequency_weights_do_not_narrow_a_new_rows_interval(frame):
    table = so.regress(frame, "y", ["a"], weights="firm", weight_kind="frequency").intervals(frame)
    prediction = smf.ols("y ~ a", frame.loc[frame.index.repeat(frame.firm)]).fit().get_prediction(frame)
    np.testing.assert_allclose(np.c_[table["low"], table["high"]], prediction.conf_int(obs=True))


@every_method
@every_container
def test_kept_columns_come_first_and_unchanged(frame, tmp_path, contain, method):
    frame.loc[4, "a"] = np.nan
    call, keep = getattr(so.regress(frame, "y", ["a", "town"]), method), ["order", "code", "town", "day"]
    table, plain = call(contain(frame, tmp_path), keep=keep), call(frame)
    assert table.columns == keep + plain.columns
    for name in keep[:3]:
        assert table[name].tolist() == frame[name].tolist()
    assert pd.to_datetime(table["day"]).tolist() == frame.day.tolist()
    np.testing.assert_allclose(table["fitted"], plain["fitted"])


@every_method
@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet"])
def test_the_file_holds_what_the_table_does(frame, result, tmp_path, method, suffix):
    chunks, out = [frame[:30], frame[30:30], frame[30:]], tmp_path / f"out.{suffix}"
    assert getattr(result, method)(chunks, keep=["order", "code"], out=out) is None
    text = {"sep": "\t" if suffix == "tsv" else ",", "dtype": {"code": str}}
    found = pd.read_parquet(out) if suffix == "parquet" else pd.read_csv(out, **text)
    expected = getattr(result, method)(frame, keep=["order", "code"]).to_pandas()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-10)
    assert found.order.tolist() == frame.order.tolist()


def test_dfbetas_are_written_too(frame, result, tmp_path):
    result.influence(frame, dfbetas=True, out=tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out.parquet"), result.influence(frame, dfbetas=True).to_pandas()
    )


def test_ids_from_a_csv_are_integers_only_if_that_loses_nothing(frame, result, tmp_path):
    result.intervals(as_csv(frame, tmp_path), keep=["order", "code"], out=str(tmp_path / "out.parquet"))
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.column_names == ["order", "code", *LIMITS]
    assert table.select(["order", "code"]).to_pydict() == frame[["order", "code"]].to_dict("list")


def test_an_id_that_turns_to_text_late_in_a_csv_is_kept_or_refused(result, tmp_path):
    new = sales(200_000)[["a", "town"]].assign(code=[*map(str, range(199_998)), "007", "A1"])
    try:
        result.intervals(as_csv(new, tmp_path), keep="code", out=tmp_path / "out.parquet")
    except ValueError as error:
        assert "code" in str(error)  # noqa: PT017
        assert not (tmp_path / "out.parquet").exists()
    else:
        assert pq.read_table(tmp_path / "out.parquet")["code"].to_pylist() == new.code.tolist()


def test_text_that_a_spreadsheet_would_run_is_disarmed_in_a_csv(frame, result, tmp_path):
    notes = ["=1+1", "+A1", "-A1", "@A1", "-3.5", 'a,"b"']
    rows = frame[:6].assign(note=notes)
    with pytest.warns(UserWarning, match="'note' has text .* write Parquet") as caught:
        result.intervals([rows[:2], rows[2:]], keep=["note"], out=tmp_path / "out.csv")
    assert len(caught) == 1
    result.intervals(rows, keep=["note"], out=tmp_path / "out.parquet")
    assert pd.read_csv(tmp_path / "out.csv").note.tolist() == [f"'{note}" for note in notes[:4]] + notes[4:]
    assert pd.read_parquet(tmp_path / "out.parquet").note.tolist() == notes


@pytest.mark.filterwarnings("error")
def test_numbers_and_ids_are_written_as_they_are(frame, result, tmp_path):
    ids = ["007", "-12", "+4930123456", "A-1", "a@b.org", "-1e-05"]
    rows = frame[:6].assign(id=ids, change=np.arange(-3, 3))
    result.intervals(rows, keep=["id", "change"], out=tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    assert (written.id.tolist(), written.change.tolist()) == (ids, list(range(-3, 3)))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("method", ["intervals", "influence", "other rows"])
def test_a_late_failure_leaves_the_old_file_and_no_other(frame, result, tmp_path, method, name):
    (out := tmp_path / name).write_text("old")
    chunks = [frame[:60]] if method == "other rows" else [frame[:60], frame[60:].assign(town="Yew")]
    with pytest.raises(ValueError, match=r"Yew|fitted"):
        getattr(result, method, result.influence)(chunks, out=out)
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")


@every_method
@pytest.mark.parametrize("form", [lambda path: path, lambda path: [path], lambda path: path.parent])
def test_the_output_may_not_be_an_input(frame, result, tmp_path, method, form):
    before = (path := as_parquet(frame, tmp_path)).read_bytes()
    with pytest.raises(ValueError, match="input"):
        getattr(result, method)(form(path), out=tmp_path / ".." / tmp_path.name / path.name)
    assert path.read_bytes() == before


@every_method
def test_an_unknown_column_or_format_is_named(frame, result, tmp_path, method):
    with pytest.raises(ValueError, match="oder"):
        getattr(result, method)(frame, keep=["oder"], out=tmp_path / "out.csv")
    with pytest.raises(ValueError, match="parquet"):
        getattr(result, method)(frame, out=tmp_path / "out.docx")
    assert not list(tmp_path.iterdir())


def test_a_kept_column_does_not_silently_replace_a_computed_one(frame, result):
    try:
        table = result.intervals(frame.assign(low=-1.0), keep=["low"])
    except ValueError as error:
        message = str(error)
    else:
        message = " ".join(table.columns)
        assert len(table.columns) == 6
    assert "low" in message


def test_no_rows_give_a_file_with_the_columns(frame, result, tmp_path):
    result.intervals(frame[:0], keep=["order"], out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").column_names == ["order", *LIMITS]


def test_excluded_rows_keep_their_ids_in_the_influence_table(frame):
    table = so.regress(frame, "y", ["a"], where="firm > 2").influence(frame, keep=["order"])
    assert table["order"].tolist() == frame.order.tolist()
    assert np.isnan(table["leverage"]).tolist() == (frame.firm <= 2).tolist()
