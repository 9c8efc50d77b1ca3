"""A named factor of many levels, with the threshold lowered, against the dense route and exact rationals."""

import io
import pickle
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from calls import allowing_aliases, saved_and_loaded
from containers import containers
from exact import assert_ten_digits, exact_fit
from numpy.testing import assert_allclose, assert_array_equal

import streamols as so
from streamols._cli import main
from streamols._inference.wide import WideSolution
from streamols._model import by_level, design
from streamols._model.saving import pack, unpack

FORMULA = "y ~ a + g + b"
N_LEVELS = 12


@contextmanager
def wide_from(n_levels):
    """Designs are kept between fits, and remember their route."""
    design._bound.cache_clear()
    with patch.multiple(design, WIDE_LEVELS=n_levels, LEVELS_PER_OTHER_CELL=1), allowing_aliases():
        yield
    design._bound.cache_clear()


@pytest.fixture(autouse=True)
def lowered():
    with wide_from(6):
        yield


def is_wide(result):
    return isinstance(result._solution, WideSolution)


def never_dense():
    return patch.object(by_level.ByLevel, "expanded", property(lambda _: pytest.fail("it was expanded")))


def rows(n=240, n_levels=N_LEVELS, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(n) % n_levels
    a, b, noise = rng.normal(size=(3, n))
    frame = pd.DataFrame({"a": a + codes / 4, "b": b, "g": [f"g{code:04}" for code in codes]})
    frame["y"] = 3 + 2 * frame.a - b + np.sin(codes) + noise * (1 + abs(b))
    return frame.assign(
        h=rng.choice(list("pqr"), n),
        w=rng.uniform(0.2, 3, n),
        f=rng.integers(0, 4, n),
        size=codes**2 / 7,
        few=rng.integers(0, 5, n),
        many=rng.integers(0, 60, n),
        inside=3 * codes + rng.integers(0, 3, n),
        around=codes // 3,
    )


def with_lone_rows(frame, *levels):
    frame.loc[: len(levels) - 1, "g"] = levels
    return frame


def with_gaps(frame):
    frame.loc[::17, "a"] = np.nan
    frame.loc[::23, "g"] = None
    frame.loc[frame.g == "g0000", "y"] = np.nan
    return frame


CASES = {
    "plain": (rows(), {}),
    "alone": (rows(), {"formula": "y ~ g"}),
    "weights": (rows(), {"weights": "w"}),
    "frequencies": (rows(), {"weights": "f", "weight_kind": "frequency"}),
    "chosen baseline": (rows(), {"baseline": {"g": "g0007", "h": "q"}, "formula": "y ~ g + a + h"}),
    "rare baseline": (with_lone_rows(rows(), "a"), {}),
    "levels of one row": (with_lone_rows(rows(), "x", "y", "z", "zz", "zzz"), {"weights": "w"}),
    "other factors": (rows(), {"formula": "y ~ h * a + g + b"}),
    "spanned number": (rows(), {"formula": "y ~ size + a + g + b"}),
    "spanned factor": (rows(), {"formula": "y ~ C(around) + a + g"}),
    "gaps": (with_gaps(rows()), {"where": "b > -1.5"}),
}
ERRORS = [
    *({"kind": f"HC{number}"} for number in range(4)),
    *({"cluster": name} for name in ("g", "few", "many", "inside", "around", ["few", "many"])),
    {"lags": 2},
]


def fit(frame, **options):
    return so.regress(frame, **{"formula": FORMULA, **options})


def dense_fit(frame, **options):
    with wide_from(10**9):
        result = fit(frame, **options)
    assert not is_wide(result)
    return result


def assert_alike(ours, theirs, path=""):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for name in theirs.keys() - {"digits"}:
            assert_alike(ours[name], theirs[name], f"{path}/{name}")
        return
    try:
        ours, theirs = np.array(ours, float), np.array(theirs, float)
    except (TypeError, ValueError):
        assert ours == theirs, path
    else:
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11, err_msg=path)


@pytest.mark.parametrize("case", CASES)
def test_every_figure_is_that_of_the_dense_route(case):
    frame, options = CASES[case]
    result, dense = fit(frame, **options), dense_fit(frame, **options)
    assert is_wide(result)
    assert_alike(result.to_dict(), dense.to_dict())
    assert str(result.summary()) == str(dense.summary())
    new = frame.assign(b=frame.b + 1)
    assert_alike(result.predict(new, unseen="nan"), dense.predict(new, unseen="nan"))
    assert_alike(result.predict(new, unseen="baseline"), dense.predict(new, unseen="baseline"))
    assert_alike(result.submodel(["g"]).to_dict(), dense.submodel(["g"]).to_dict())
    assert_alike(result.submodel("g[g0003]").to_dict(), dense.submodel("g[g0003]").to_dict())
    assert_alike(result.stepwise().final.params, dense.stepwise().final.params)


@pytest.mark.parametrize("errors", ERRORS, ids=str)
@pytest.mark.parametrize("case", CASES)
def test_robust_errors_are_those_of_the_dense_route(case, errors):
    frame, options = CASES[case]
    result, dense = (route(frame, **options).robust(frame, **errors) for route in (fit, dense_fit))
    assert_alike(result.to_dict(), dense.to_dict())
    assert_alike(pickle.loads(pickle.dumps(result)).std_errors, dense.std_errors)


def assert_same_table(ours, theirs):
    assert ours.title == theirs.title
    ours, theirs = ours.to_dict(), theirs.to_dict()
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert_allclose(*(np.array(own[name], float) for own in (ours, theirs)), 1e-10, 1e-11, err_msg=name)


def new_rows():
    new = rows(300, N_LEVELS + 2, seed=1).drop(columns="y")
    new.loc[::11, "b"], new.loc[::13, "g"], new.loc[::19, "h"], new.loc[::29, "h"] = np.nan, None, None, "new"
    return new


@pytest.mark.parametrize("unseen", ["raise", "nan", "baseline"])
@pytest.mark.parametrize("case", CASES)
def test_intervals_are_those_of_the_dense_route(case, unseen):
    frame, options = CASES[case]
    new = new_rows()
    if unseen == "raise":
        new = new[(new.g.isna() | new.g.between("g0001", "g0011")) & (new.h != "new") & (new.around < 4)]
    result, dense = fit(frame, **options), dense_fit(frame, **options)
    with nullcontext() if result.aliased else never_dense():
        found = result.intervals(new, 0.1, unseen=unseen)
    assert np.isfinite(found["low"]).sum() > 100
    assert_same_table(found, dense.intervals(new, 0.1, unseen=unseen))


@pytest.mark.parametrize("terms", [["g"], ["g", "b"], ["h", "g"], ["g", "h", "a", "h:a"]], ids=str)
def test_intervals_of_a_submodel_read_only_its_variables(terms):
    new = new_rows()[[term for term in terms if ":" not in term]]
    result, dense = (r(rows(), formula="y ~ b + g + h * a").submodel(terms) for r in (fit, dense_fit))
    with never_dense():
        found = result.intervals(new, unseen="nan")
    assert_same_table(found, dense.intervals(new, unseen="nan"))


@pytest.mark.parametrize("hardship", ["clock", "far response", "large effects", "close columns"])
def test_rows_of_a_hard_fit_keep_their_digits(hardship):
    frame = rows()
    frame = frame.assign(
        **{
            "clock": {"a": frame.a + 1.7e9},
            "far response": {"y": frame.y + 1e9},
            "large effects": {"y": frame.y + 1e4 * (frame.g > "g0005")},
            "close columns": {"b": frame.a + 1e-7 * frame.b},
        }[hardship]
    )
    result, dense = fit(frame, weights="w"), dense_fit(frame, weights="w")
    assert_same_table(result.intervals(frame), dense.intervals(frame))
    assert_same_table(result.influence(frame), dense.influence(frame))


@pytest.mark.parametrize("case", CASES)
def test_influence_and_outlying_cases_are_those_of_the_dense_route(case):
    frame, options = CASES[case]
    result, dense = fit(frame, **options), dense_fit(frame, **options)
    with never_dense():
        influence, cases = result.influence(frame, keep="few"), result.casewise(frame, 1.5, "few")
    assert_same_table(influence, dense.influence(frame, keep="few"))
    assert_same_table(cases, dense.casewise(frame, 1.5, "few"))
    assert_same_table(result.influence(frame, dfbetas=True), dense.influence(frame, dfbetas=True))


def test_a_heavy_level_costs_no_digits_of_leverage_or_limits():
    frame = rows()
    frame["w"] *= 1e9 ** (frame.g == "g0002")
    weights = frame.w.groupby(frame.g).transform("sum")
    left = frame.a - (frame.w * frame.a).groupby(frame.g).transform("sum") / weights
    factors = 1 / weights + left**2 / (frame.w @ left**2)
    result = fit(frame, formula="y ~ a + g", weights="w")
    assert_allclose(result.influence(frame)["leverage"], frame.w * factors, 1e-12)
    table = result.intervals(frame, weights=np.ones(len(frame)))
    ratios = (table["mean_high"] - table["mean_low"]) / (table["high"] - table["low"])
    assert_allclose(ratios**2, factors / (1 + factors), 1e-12)


def test_robust_results_give_the_tables_of_the_dense_route():
    frame = rows()
    result, dense = (route(frame).robust(frame, kind="HC3") for route in (fit, dense_fit))
    assert_same_table(result.intervals(frame), dense.intervals(frame))
    assert_same_table(result.influence(frame), dense.influence(frame))


def test_the_command_predicts_and_notes_far_rows_without_the_dense_state(tmp_path, capsys):
    rows().to_csv(fitted := tmp_path / "fitted.csv", index=False)
    rows()[:3].assign(b=[0, 99, 1]).to_csv(new := tmp_path / "new.csv", index=False)
    with never_dense():
        assert main([str(fitted), "--formula", FORMULA, "--predict", str(new)]) == 0
    out, err = capsys.readouterr()
    assert "row 1 to predict lies far outside" in err
    assert_alike(pd.read_csv(io.StringIO(out)).low, dense_fit(rows()).intervals(new)["low"])


@pytest.mark.parametrize(("column", "value"), [("a", np.inf), ("y", np.inf), ("w", -1.0)])
def test_a_bad_cell_of_a_fitted_row_is_named(column, value):
    frame = rows()
    result = fit(frame, weights="w")
    frame.loc[9, column] = value
    for call in (result.influence, result.casewise, result.diagnose):
        with pytest.raises(
            ValueError, match=f"row 9: (column '{column}' is infinite|the weight is negative)"
        ):
            call(frame)


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [("g", None, "missing"), ("h", None, "missing"), ("a", np.inf, "infinite"), ("g", "new", "unseen")],
)
def test_a_bad_cell_of_a_new_row_is_named(column, value, problem):
    new, messages = rows(), []
    new.loc[9, column] = value
    for route in (fit, dense_fit):
        with pytest.raises(ValueError, match=problem) as caught:
            route(rows(), formula="y ~ g + h + a", missing="raise").intervals(new)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def diagnosed(result, data):
    """Without what treats a wide factor as absorbed: the sway of rows, and the advice."""
    found = result.diagnose(data).to_dict()
    table = found["assumptions"]
    del table["advice"], table["evidence"][2], table["verdict"][2]
    return found


@pytest.mark.parametrize("case", CASES)
def test_diagnostics_are_those_of_the_dense_route(case):
    frame, options = CASES[case]
    assert_alike(*(diagnosed(route(frame, **options), frame) for route in (fit, dense_fit)))


def test_an_outlier_sways_the_other_slopes():
    frame = rows()
    frame.loc[7, ["y", "b"]] = 90, 4
    table = fit(frame).diagnose(frame).assumptions
    assert table["verdict"][2] == "violated"
    assert f"to {fit(frame.drop(7)).params[-1]:.3g}" in table["evidence"][2]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("hardship", ["none", "clock", "large effects", "heavy level", "close columns"])
def test_ten_digits(hardship, weighted):
    frame = with_lone_rows(rows(96), "a", "z")
    if hardship == "clock":
        frame["a"] += 1.7e9
    elif hardship == "large effects":
        frame["y"] += 1e8 * (frame.g > "g0005")
    elif hardship == "heavy level":
        frame["w"] *= 1e9 ** (frame.g == "g0002")
    elif hardship == "close columns":
        frame["b"] = frame.a + 1e-7 * frame.b
    with never_dense():
        result = fit(frame, weights="w" if weighted else None)
        columns = [frame.a, *pd.get_dummies(frame.g, drop_first=True, dtype=float).to_numpy().T, frame.b]
        weights = frame.w.to_numpy() if weighted else None
        assert_ten_digits(result, exact_fit([*map(np.asarray, columns)], frame.y.to_numpy(), weights))


@containers(but=("stream", "generator"))
def test_any_container_gives_the_answer_without_the_dense_state(contain, tmp_path):
    frame = rows().sort_values("g", ignore_index=True)  # some chunks have few levels, and others come late
    dense = dense_fit(frame, weights="w")
    with never_dense(), patch("streamols._report.summary.ANY_COLLINEARITY", 6):
        data = contain(frame, tmp_path)
        result = fit(data, weights="w")
        assert_alike(result.coefficients.to_dict(), dense.coefficients.to_dict())
        assert str(result.summary()) == str(dense.summary())
        for errors in ({"kind": "HC3"}, {"cluster": "few"}, {"cluster": "g"}, {"cluster": "inside"}):
            ours, theirs = result.robust(data, **errors), dense.robust(frame, **errors)
            assert_alike(ours.std_errors, theirs.std_errors)
            assert str(ours.summary()) == str(theirs.summary())
        assert_alike(diagnosed(result, data), diagnosed(dense, frame))
        assert_alike(result.predict(frame), dense.predict(frame))
        assert_same_table(result.intervals(data, keep="few"), dense.intervals(frame, keep="few"))
        assert_same_table(result.influence(data, keep="few"), dense.influence(frame, keep="few"))


@pytest.mark.parametrize("size", [1, 7, 100])
def test_chunks_merges_and_saved_models(size, tmp_path):
    frame = rows().sort_values("g", ascending=False)
    X, Y, w = frame[["a", "g", "h"]], frame[["y", "b"]], frame.w
    with wide_from(10**9):
        dense = so.LinearRegression().fit(X, Y, w)
        expected = [
            dense.coef_,
            dense.intercept_,
            dense.rank_,
            dense.predict(X),
            dense.result("b").std_errors,
        ]
    first, second = so.LinearRegression(), so.LinearRegression()
    for start in range(0, len(frame), size):
        (first if start < 150 else second).partial_fit(*(v[start : start + size] for v in (X, Y, w)))
    model = saved_and_loaded(first, tmp_path).merge(second)
    with never_dense():
        found = [model.coef_, model.intercept_, model.rank_, model.predict(X), model.result("b").std_errors]
    assert_alike(dict(enumerate(found)), dict(enumerate(expected)))
    assert is_wide(model.result())


def test_a_saved_fit_stays_by_level_and_goes_on_to_the_same_bits(tmp_path):
    result, later = fit(rows(), weights="w"), rows(n_levels=15, seed=1)
    with never_dense():
        loaded = saved_and_loaded(result, tmp_path)
        assert_array_equal(loaded.update(later).std_errors, result.update(later).std_errors)
    with wide_from(10**9):  # a file does not depend on the threshold
        assert_alike(so.load(tmp_path / "model.streamols").to_dict(), result.to_dict())


def test_a_state_that_was_saved_dense_is_solved_by_level(tmp_path):
    dense = dense_fit(rows(), weights="w")
    loaded = saved_and_loaded(dense, tmp_path)
    assert is_wide(loaded)
    assert_alike(loaded.to_dict(), dense.to_dict())


@pytest.mark.parametrize("name", ["wide_columns", "wide_origin", "wide_sums", "wide_weights"])
@pytest.mark.parametrize("spoil", [lambda array: array[1:], lambda array: array * np.nan])
def test_saved_sums_that_do_not_fit_are_refused(name, spoil):
    summary = fit(rows())._solution.summary
    spoiled = spoil(summary.state.to_arrays()[name])
    with pytest.raises(ValueError, match="not a valid streamols model"):
        unpack(b"".join(pack(summary, more={name: spoiled})), "the file")


def test_another_factor_may_become_the_wide_one():
    early, late = rows(), rows(seed=1)
    late["h"] = late.many.astype(str)
    options = {"formula": "y ~ a + g + h"}
    result = fit(early, **options).update(late)
    assert result._solution.name == "h"
    assert_alike(result.to_dict(), dense_fit(pd.concat([early, late]), **options).to_dict())


@pytest.mark.parametrize(
    "options",
    [{"fit_intercept": False}, {"durbin_watson": True}, {"tolerance": 0.7}, {"formula": "y ~ a * g"}],
    ids=str,
)
def test_awkward_models_take_the_dense_route(options):
    assert_alike(fit(rows(), **options).to_dict(), dense_fit(rows(), **options).to_dict())


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_values_of_extreme_size(scale):
    frame = rows()
    result = fit(frame.assign(a=frame.a * scale, y=frame.y * scale))
    assert_alike(result.tvalues, dense_fit(frame).tvalues)


def test_a_perfect_fit_and_a_penalty():
    frame = rows()
    perfect = frame.assign(y=frame["size"] * 7 + frame.few, a=frame.few).round()
    assert_alike(fit(perfect).to_dict(), dense_fit(perfect).to_dict())
    with wide_from(10**9):
        expected = so.Ridge(formula=FORMULA).fit(frame).coef_
    assert_alike(so.Ridge(formula=FORMULA).fit(frame).coef_, expected)


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [("g", None, "missing"), ("h", None, "missing"), ("a", np.inf, "infinite"), ("w", -1.0, "negative")],
)
def test_a_bad_cell_is_named(column, value, problem):
    frame, messages = rows(), []
    frame.loc[9, column], frame.loc[20, "g"] = value, None
    for route in (fit, dense_fit):
        with pytest.raises(ValueError, match=problem) as caught:
            route(frame, formula="y ~ g + h + a", weights="w", missing="raise")
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_second_passes_refuse_other_rows_and_unlabelled_ones():
    frame = rows()
    result, other = fit(frame), frame.assign(g=frame.g[::-1].to_numpy())
    for call in (
        result.diagnose,
        result.influence,
        result.casewise,
        result.robust,
        lambda data: result.robust(data, cluster="few"),
    ):
        with pytest.raises(ValueError, match="not what the model was fitted on"):
            call(other)
    with pytest.raises(ValueError, match=r"row 5.*is missing, in a row that the fit used"):
        result.robust(frame.assign(few=frame.few.mask(frame.index == 5)), cluster="few")
    with pytest.raises(ValueError, match="at least 2 clusters"):
        result.robust(frame.assign(few=1), cluster="few")


def test_many_rows_give_the_same_bits_on_any_threads():
    frame = rows(100_000, 300)
    dense = dense_fit(frame)
    for errors in ({"kind": "HC2"}, {"cluster": "many"}):
        one, two = (fit(frame, n_threads=n).robust(frame, **errors) for n in (1, 2))
        assert_array_equal(one.std_errors, two.std_errors)
        assert_alike(one.coefficients.to_dict(), dense.robust(frame, **errors).coefficients.to_dict())
    assert_alike(diagnosed(fit(frame), frame), diagnosed(dense, frame))
    assert_same_table(fit(frame).intervals(frame[:20_000]), dense.intervals(frame[:20_000]))


def test_rows_keep_their_digits_where_effects_cancel_a_slope():
    frame = rows()
    frame["a"] += 1e7 * frame["size"]
    result, dense = fit(frame), dense_fit(frame)
    assert result._solution.cancels
    assert_same_table(result.intervals(frame), dense.intervals(frame))
    assert_same_table(result.influence(frame), dense.influence(frame))
