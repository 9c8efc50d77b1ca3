"""The command's options for choosing rows, and for models that are saved and grow."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calls import assert_like_statsmodels, assert_same_fit, command, command_json
from sales import sales

import streamols as so

FIT = "first.csv -f 'y ~ a + town' --where 'firm > 1'"


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """Its rows are in the working folder: in `all.csv`, and in `first.csv` and `second.parquet`."""
    monkeypatch.chdir(tmp_path)
    frame = sales().assign(code=[f"{k:03}" for k in range(90)])
    frame.to_csv("all.csv", index=False)
    frame[:45].to_csv("first.csv", index=False)
    frame[45:].to_parquet("second.parquet")
    return frame


@pytest.fixture
def saved(frame):
    """The bytes of `model`."""
    assert command(f"{FIT} --save model").err == ""
    return Path("model").read_bytes()


def assert_refused(line, status, named):
    done = command(line)
    assert (done.status, done.out, done.err.count("\n")) == (status, "", 1)
    assert re.search(named, done.err)
    assert "no option" not in done.err


def test_rows_are_left_out_by_condition_and_by_number(frame):
    kept = (frame.town != "Ash") & ~frame.index.isin([0, 5, 89])
    found = command_json(
        "all.csv -y y -x a --where \"Town != 'Ash'\" --exclude-rows 0 5 89 --robust --influence i.csv"
    )
    assert_like_statsmodels(found, smf.ols("y ~ a", frame[kept]).fit(cov_type="HC3"))
    assert found.n_excluded == (~kept).sum()
    assert pd.read_csv("i.csv").leverage.notna().tolist() == kept.tolist()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--where 'frim > 1'", "frim"),
        ("--where 'a > 99'", "a > 99|where"),
        ("--exclude-rows 90", "90"),
        ("--numeric town", "town"),
        ("--predict all.csv --keep cdoe", "cdoe"),
    ],
)
def test_a_bad_choice_is_one_line_and_saves_nothing(saved, options, named):
    assert_refused(f"all.csv -y y -x a town --save model {options}", 1, named)
    assert Path("model").read_bytes() == saved


@pytest.mark.parametrize(
    "options",
    [
        "-y y -y b -x a",
        "-y y --response b -x a",
        "-f 'y ~ a' -f 'y ~ b'",
        "-y y -x a -w w -w firm",
        "-y y -x a --where 'a > 2' --where 'b > 0'",
        "-y y -x a --decimal , --decimal .",
    ],
)
def test_an_option_of_one_value_may_not_be_repeated(frame, options):
    assert_refused(f"all.csv {options}", 2, "-")


def test_an_option_of_several_values_adds_up(frame):
    assert command_json("all.csv -y y -x a --exclude-rows 1 2 --exclude-rows 3").n_excluded == 3


def test_kept_columns_are_carried_into_predictions_and_influence(frame):
    done = command("all.csv -y y -x a --predict all.csv --keep code firm --influence i.parquet")
    for table in (pd.read_csv(io.StringIO(done.out), dtype={"code": str}), pd.read_parquet("i.parquet")):
        assert [name for name in table if name != "row"][:3] == ["code", "firm", "fitted"]
        assert table[["code", "firm"]].to_dict("list") == frame[["code", "firm"]].to_dict("list")


def test_an_unseen_level_follows_the_option(frame):
    Path("new.csv").write_text("a,town\n2,Ash\n2,Yew\n")
    assert_refused(f"{FIT} --predict new.csv -o out.csv", 1, "--unseen")
    known, unseen = command_json(f"{FIT} --predict new.csv --unseen baseline").predictions["fitted"]
    assert unseen == known
    assert command_json(f"{FIT} --predict new.csv --unseen nan").predictions["fitted"] == [known, None]


def test_a_loaded_model_reports_and_predicts_without_files(saved):
    for options in ("", "--json", "--predict all.csv --alpha 0.1 --keep code"):
        assert command(f"--load model {options}") == command(f"{FIT} {options}")
    assert Path("model").read_bytes() == saved


def test_files_are_added_to_a_loaded_model_which_changes_only_if_saved(frame, saved):
    reference = smf.ols("y ~ a + town", frame[frame.firm > 1]).fit()
    assert_like_statsmodels(command_json("second.parquet --load model"), reference)
    assert Path("model").read_bytes() == saved
    assert command("second.parquet --load model --save model").status == 0
    assert_like_statsmodels(so.load("model"), reference)


def test_the_command_loads_what_python_saved(frame):
    so.regress(frame[:45], "y", ["a"], weights="w").save("model")
    assert_like_statsmodels(
        command_json("second.parquet --load model"), smf.wls("y ~ a", frame, weights=frame.w).fit()
    )


@pytest.mark.parametrize(
    "option",
    [
        "-y y",
        "-x a",
        "-f 'y ~ b'",
        "-w w",
        "--where 'a > 2'",
        "--no-intercept",
        "--categorical firm",
        "--numeric firm",
    ],
)
def test_a_loaded_model_cannot_be_redefined(saved, option):
    assert_refused(f"second.parquet --load model {option}", 2, "--load")


def test_a_failed_update_leaves_the_saved_model(frame, saved):
    frame.drop(columns="town").to_csv("bad.csv", index=False)
    assert_refused("bad.csv --load model --save model", 1, "town")
    assert Path("model").read_bytes() == saved


def test_a_robust_model_reports_but_does_not_grow(frame):
    expected = command(f"{FIT} --cluster firm --save model")
    assert (expected.status, command("--load model")) == (0, expected)
    assert_refused("second.parquet --load model", 1, "robust")


def test_a_model_is_not_saved_over_the_data_or_loaded_from_it(frame):
    before = Path("first.csv").read_bytes()
    done = command(f"{FIT} --save first.csv")
    assert (done.status != 0, "input" in done.err, Path("first.csv").read_bytes()) == (True, True, before)
    assert_refused("--load first.csv", 1, "first.csv")


NIGHTLY = {"formula": "log(price) ~ log(carat) + cut*color", "where": "carat < 3"}
JOBS = {
    "python": [
        ["-c", f"import streamols as so; so.regress('first.csv', **{NIGHTLY}).save('model')"],
        [
            "-c",
            "import json, streamols as so; result = so.load('model').update('second.parquet');"
            "result.save('model'); print(json.dumps(result.to_dict()))",
        ],
    ],
    "command": [
        [
            "-m",
            "streamols",
            "first.csv",
            "-f",
            NIGHTLY["formula"],
            "--where",
            NIGHTLY["where"],
            "--save",
            "model",
        ],
        ["-m", "streamols", "second.parquet", "--load", "model", "--save", "model", "--json"],
    ],
}


@pytest.mark.parametrize("job", JOBS)
def test_a_nightly_job_in_new_processes_gives_the_result_of_one_fit(diamonds, tmp_path, job):
    half = len(diamonds) // 2
    diamonds[:half].to_csv(tmp_path / "first.csv", index=False)
    diamonds[half:].to_parquet(tmp_path / "second.parquet")
    for words in JOBS[job]:
        done = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, input="", capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
    kept = diamonds[diamonds.carat < 3].astype({"cut": str, "color": str})
    for found in (SimpleNamespace(**json.loads(done.stdout)), so.load(tmp_path / "model")):
        assert_same_fit(found, so.regress(kept, formula=NIGHTLY["formula"]))
        assert found.n_excluded == len(diamonds) - len(kept)
    reference = smf.ols("np.log(price) ~ np.log(carat) + cut*color", kept).fit()
    assert_like_statsmodels(found, reference)
    np.testing.assert_allclose(found.predict(kept[:50]), reference.fittedvalues[:50])
