import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from calls import command
from numpy.testing import assert_allclose
from statsmodels.stats.stattools import durbin_watson

import streamols as so


@pytest.fixture
def frame(rng):
    x, z, noise = rng.normal(size=(3, 120))
    shops = np.resize(["north", 'it\'s "south"', "<b>east</b>"], 120)
    frame = pd.DataFrame({"shop name": shops, "year": np.repeat([2020, 2021], 60), "x": x, "z": z})
    return frame.assign(y=x * (frame.year - 2019) + noise)


@pytest.fixture
def path(frame, tmp_path):
    frame.to_csv(tmp_path / "shops.csv", index=False)
    return tmp_path / "shops.csv"


def as_json(*words):
    return json.loads(command(*words, "--json").out)


@pytest.mark.parametrize(("flags", "kind"), [([], "nonrobust"), (["--robust"], "HC3")])
def test_each_group_has_its_own_report(frame, path, flags, kind):
    found = as_json(path, "-y", "y", "--by", "shop name", "year", "--where", "z < 1 or x > 0", *flags)
    assert len(found["groups"]) == 6
    assert ("std_errors" in found["table"]) == (not flags)
    for group in found["groups"]:
        rows = frame[(frame[["shop name", "year"]] == group["key"]).all(axis=1)].query("z < 1 or x > 0")
        expected = smf.ols("y ~ x + z", rows).fit(cov_type=kind)
        assert_allclose(group["params"], expected.params)
        assert_allclose(group["std_errors"], expected.bse)


@pytest.mark.parametrize(
    "keys",
    [
        ["2024-01-31", "2024-02-29"],
        ["2024-01-31 10:00:00.5", "2024-01-31 10:00:01"],
        ["007", "08"],
        [0.1, 0.25],
        [0.1, 1e-7],
        ["-1", "01"],
        [True, False],
        ["2024-01-31T10:00:00+02:00", "2024-01-31T11:00:00+02:00"],
        pd.to_datetime(["2024-01-31 10:00", "2024-07-31 10:00"]).tz_localize("Europe/Oslo"),
        [2**62, 2**62 + 1],
    ],
)
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_second_pass_finds_the_rows_of_any_key(frame, tmp_path, keys, ending):
    path, frame = tmp_path / f"rows.{ending}", frame.assign(key=[*keys] * 60)
    getattr(frame, f"to_{ending}")(path, index=False)
    once, twice = (as_json(path, "-y", "y", "-x", "x", "--by", "key", *f) for f in ([], ["--diagnose"]))
    assert [group["diagnostics"]["nobs"] for group in twice["groups"]] == [60, 60]
    assert_allclose(*([group["params"] for group in run["groups"]] for run in (once, twice)))


def test_steps_are_taken_in_each_group(frame, path):
    for group in as_json(path, "-y", "y", "-x", "x", "z", "--by", "year", "--stepwise")["groups"]:
        steps = so.regress(frame[frame.year == group["key"][0]], "y", ["x", "z"]).stepwise()
        assert_allclose(group["params"], steps.final.params)


def test_the_page_has_a_section_for_each_group(path, tmp_path):
    command(path, "-y", "y", "--by", "shop name", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "shop name = &lt;b&gt;east" in page
    assert "shop name = north" in page
    assert "<b>" not in page


def test_many_groups_give_one_table(path):
    found = as_json(path, "-y", "y", "-x", "z", "--by", "x")
    assert (len(found["table"]["nobs"]), found["groups"]) == (120, [])
    assert "120 groups" in command(path, "-y", "y", "-x", "z", "--by", "x", "--diagnose").err


def test_what_takes_one_model_is_refused(path, tmp_path):
    assert "--where" in command(path, "-y", "y", "--by", "year", "--save", tmp_path / "model").err
    assert "--where" in command(path, "-y", "y", "--by", "year", "--absorb", "shop name").err


def test_predictions_at_given_values(frame, path):
    found = as_json(
        path, "-f", "y ~ x + C(year)", "--predict-at", "x=-1", "0.5", "year=2021", "--alpha", "0.1"
    )
    new = pd.DataFrame({"x": [-1, 0.5], "year": 2021})
    expected = smf.ols("y ~ x + C(year)", frame).fit().get_prediction(new).summary_frame(0.1)
    assert_allclose(found["predicted_at"]["fitted"], expected["mean"])
    assert_allclose(found["predicted_at"]["high"], expected.obs_ci_upper)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["1"], "COLUMN=VALUE"),
        (["x=1"], "one value of 'z'"),
        (["x=1", "z=many"], "a number"),
        (["w=1"], "'w'"),
    ],
)
def test_values_that_make_no_point_are_refused(path, words, cause):
    assert cause in command(path, "-y", "y", "-x", "x", "z", "--predict-at", *words).err


def test_rows_without_a_key_are_counted(frame, path):
    frame.assign(year=frame.year.where(frame.index % 10 > 0)).to_csv(path, index=False)
    printed = command(path, "-y", "y", "-x", "x", "--by", "year", "--where", "z > 0")
    assert f"missing value of year: {(frame.z[::10] > 0).sum()}." in printed.out


def test_a_warning_names_its_group(path):
    assert (
        "for year = 2021, x = 50"
        in command(path, "-y", "y", "-x", "x", "--by", "year", "--predict-at", "50").err
    )


def test_a_point_may_give_a_variable_that_the_steps_leave_out(path):
    flags = ["--stepwise", "--p-enter", "1e-6", "--predict-at", "x=1", "z=2"]
    found = as_json(path, "-y", "y", "-x", "x", "z", *flags)
    assert found["terms"] == ["Intercept", "x"]
    assert_allclose(found["predicted_at"]["fitted"], sum(found["params"]))


@pytest.fixture
def uneven(frame, path, rng):
    """Group 10 lacks the arm "a", and group 9 has only "b"."""
    frame = frame.assign(key=np.resize([10, 9, 100], 120), arm=rng.choice([*"abc"], 120))
    frame.loc[(frame.key == 10) & (frame.arm == "a"), "arm"] = "b"
    frame.loc[frame.key == 9, "arm"] = "b"
    frame.to_csv(path, index=False)
    return frame


@pytest.mark.parametrize("check", ["--diagnose", "--durbin-watson", "--casewise", "--explain"])
def test_a_check_changes_neither_the_groups_nor_their_fits(uneven, path, check):
    words = (path, "-f", "y ~ x + arm", "--by", "key", "--baseline", "arm=a", "--where", "z < 1")
    plain, checked = (as_json(*words, *flags)["groups"] for flags in ([], [check]))
    assert [group["key"] for group in checked] == [[9], [10], [100]]
    for ours, theirs in zip(checked, plain, strict=True):
        assert [ours[name] for name in ("terms", "nobs")] == [theirs[name] for name in ("terms", "nobs")]
        assert_allclose(np.array(ours["params"], float), np.array(theirs["params"], float))
    printed = " ".join(command(*words, check).out.split())
    assert "`key`" not in printed
    assert f"together: {(uneven.z >= 1).sum()}." in printed
    assert "Excluded by" not in printed


def test_a_group_keeps_the_order_and_the_numbers_of_its_rows(frame, path):
    flags = ["--durbin-watson", "--casewise", "1", "--exclude-rows", "0", "4"]
    for group in as_json(path, "-y", "y", "-x", "x", "--by", "shop name", *flags)["groups"]:
        fit = smf.ols(
            "y ~ x", frame[frame["shop name"] == group["key"][0]].drop([0, 4], errors="ignore")
        ).fit()
        assert group["durbin_watson"] == pytest.approx(durbin_watson(fit.resid))
        assert group["casewise"]["row"] == fit.resid.index[abs(fit.resid) > fit.scale**0.5].tolist()


def test_a_table_that_one_group_lacks_costs_it_only_that(uneven, path):
    words = (path, "-f", "y ~ x + arm", "--by", "key", "--contrast", "arm[c] - arm[b]", "--marginal-means")
    groups = as_json(*words, "arm")["groups"]
    assert all(len(group["params"]) > 1 for group in groups)
    assert "error" in groups[0]["marginal_means"]["arm"]
    assert groups[2]["marginal_means"]["arm"]["level"] == ["a", "b", "c"]
    assert "There are no marginal means of arm" in command(*words, "arm").out
    assert "factor" in command(*words, "leg").err
