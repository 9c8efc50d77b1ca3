import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from exact import exact_fit
from numpy.testing import assert_allclose
from scipy import stats

import streamols as so

aliasing = pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")


@pytest.fixture(scope="module")
def stones(diamonds):
    return diamonds.iloc[::97].reset_index(drop=True)


@pytest.fixture(scope="module")
def full(stones):
    return so.regress(stones, "price")


def by_refitting(data, names, method, intercept=True):
    """The moves of stepwise selection, with their p-values, from a fresh fit of every candidate."""

    def fit(terms):
        parts = [pd.get_dummies(data[t]) if t == "g" else data[t] for t in terms]
        X = np.column_stack([np.full(len(data), float(intercept)), *parts]).astype(float)
        b, _, rank, _ = np.linalg.lstsq(X, data["y"], rcond=1e-10)
        return ((data["y"] - X @ b) ** 2).sum(), len(data) - rank

    def p(others, term):
        (small, df_small), (large, df) = fit(others), fit([*others, term])
        return stats.f.sf((small - large) / (df_small - df) / (large / df), df_small - df, df)

    inside, moves = list(names) if method == "backward" else [], []
    while True:
        worst = max(((p([t for t in inside if t != term], term), term) for term in inside), default=(0, ""))
        best = min(((p(inside, term), term) for term in names if term not in inside), default=(1, ""))
        if method != "forward" and worst[0] > 0.10:
            inside.remove(worst[1])
            moves.append(worst)
        elif method != "backward" and best[0] <= 0.05:
            inside.append(best[1])
            moves.append(best)
        else:
            return moves


@pytest.mark.parametrize(
    ("x", "y"), [(["cut", "carat"], None), (["price", "color"], "carat"), ("x", "depth")]
)
def test_a_submodel_is_a_fresh_fit(stones, full, x, y):
    ours, fresh = full.submodel(x, y), so.regress(stones, y or "price", x)
    pd.testing.assert_frame_equal(ours.coefficients.to_pandas(), fresh.coefficients.to_pandas(), rtol=1e-9)
    assert_allclose(ours.predict(stones), fresh.predict(stones), rtol=1e-9)


def test_a_submodel_recodes_factors_and_takes_single_levels(stones):
    result = so.regress(stones, formula="price ~ cut + color + carat:cut - 1")
    assert len(result.submodel("color").terms) == 7
    assert result.submodel(["cut[Ideal]"]).terms == ["cut[Ideal]"]
    assert_allclose(result.submodel(["cut:carat", "color", "cut"]).ss_residual, result.ss_residual)


def test_blocks_match_nested_fits(stones, full):
    steps = full.blocks("carat", ["cut", "depth"], ["x"])
    fits = [
        smf.ols(f"price ~ {f}", stones).fit() for f in ("1", "carat", "carat+cut+depth", "carat+cut+depth+x")
    ]
    tests = np.array([fits[j + 1].compare_f_test(fits[j]) for j in range(3)])
    assert_allclose(
        np.transpose([steps.changes[name] for name in ("f_change", "p", "df1")]), tests, rtol=1e-8
    )
    assert_allclose(steps.changes["rsquared_change"], np.diff([fit.rsquared for fit in fits]), rtol=1e-8)
    assert list(steps.changes["entered"]) == ["carat", "cut, depth", "x"]
    excluded = steps.excluded.to_pandas().set_index(["step", "term"])
    assert list(excluded.index) == [(1, "cut"), (1, "depth"), (1, "x"), (2, "x")]
    entered = steps.models[2].coefficients
    assert_allclose(
        excluded.loc[2, "x"].iloc[:-1],
        [entered[n][-1] for n in ("beta", "t", "p", "partial", "tolerance", "vif")],
    )
    assert_allclose(excluded["p"].iloc[0], full.submodel(["carat", "cut"]).term_tests["p"][1])
    restored = pickle.loads(pickle.dumps(steps))
    assert json.dumps(restored.to_dict(), allow_nan=False) == json.dumps(steps.to_dict())


@pytest.mark.parametrize("method", ["forward", "backward", "both"])
@pytest.mark.parametrize("seed", range(4))
def test_stepwise_moves_as_refitting_does(method, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(80, 4)), columns=list("abcd"))
    data["proxy"] = data["a"] + data["b"] + 0.5 * rng.normal(size=80)
    data["g"] = rng.choice(list("uvw"), 80)
    data["y"] = data["a"] + data["b"] + 0.4 * (data["g"] == "u") + 0.5 * rng.normal(size=80)
    changes = so.regress(data, "y", fit_intercept=seed > 0).stepwise(method).changes.to_pandas()
    changes = changes.iloc[int(method == "backward") :]
    p, names = zip(*by_refitting(data, data.columns[:-1], method, seed > 0), strict=True)
    assert tuple(changes["entered"] + changes["removed"]) == names
    assert_allclose(changes["p"], p, rtol=1e-7)
    assert list(changes["rsquared_change"] < 0) == list(changes["removed"] != "")


def test_stepwise_ranks_terms_whose_p_values_underflow(rng):
    X = rng.normal(size=(20_000, 3))
    steps = so.regress(X, X @ [2, 4, 3] + rng.normal(size=20_000)).stepwise()
    assert list(steps.changes["entered"]) == ["x1", "x2", "x0"]


def test_a_factor_of_many_levels_enters_and_leaves_whole(rng):
    g, h = rng.integers(0, 120, (2, 2000))
    a, e = rng.normal(size=(2, 2000))
    result = so.regress({"a": a, "g": g, "h": h, "y": 3 * a + g % 3 + e}, "y", categorical=["g", "h"])
    forward, backward = (result.stepwise(method, 1e-3, 1e-3).changes for method in ("both", "backward"))
    assert (list(forward["entered"]), list(backward["removed"])) == (["a", "g"], ["", "h"])
    expected = result.blocks("a", "g", "h").changes["f_change"]
    assert_allclose([*forward["f_change"], backward["f_change"][1]], expected, rtol=1e-10)


def test_stepwise_keeps_an_interaction_with_its_parts(rng):
    a, b, e = rng.normal(size=(3, 200))
    result = so.regress({"a": a, "b": b, "y": 3 * a * b + e}, formula="y ~ a*b")
    assert result.stepwise("backward", p_remove=1e-9).final.terms == result.terms
    assert result.stepwise("forward", p_enter=1).final.terms[-1] == "a:b"


@aliasing
def test_stepwise_passes_over_aliased_terms_and_stops_at_a_perfect_fit(rng):
    a, b, c = rng.integers(0, 99, (3, 40))
    result = so.regress({"a": a, "b": b, "sum": a + b, "flat": 0 * a + 0.1, "c": c, "y": 7 * a - b}, "y")
    assert result.stepwise("backward").final.terms == ["Intercept", "a", "b"]
    steps = result.stepwise()
    assert (steps.final.df_model, steps.final.aliased, steps.final.rsquared) == (2, [], 1)
    assert "optimistic" in steps.summary()


def test_stepwise_may_find_nothing():
    steps = so.regress([1, 2, 3, 4], [1, 2, 2, 1]).stepwise()
    assert (steps.models, len(steps.changes), len(steps.excluded), steps.final.terms) == (
        [],
        0,
        0,
        ["Intercept"],
    )
    assert "No term met" in steps.summary()


@pytest.mark.parametrize("method", ["blocks", "forward", "backward"])
def test_changes_keep_their_digits(rng, method):
    year = rng.integers(1990, 2025, 300).astype(float)
    data = {"t": 1_700_000_000_000_000_000 + 100 * np.arange(300), "a": year, "b": year**2, "c": year**3}
    y = 0.5 * np.arange(300) + 1e-5 * rng.normal(size=300)
    result = so.regress({**data, "y": y}, "y")
    steps = result.blocks(*data) if method == "blocks" else result.stepwise(method, 1, 1e-6)
    fits = [exact_fit([data[name] for name in model.terms[1:]], y) for model in steps.models]
    exact = -np.diff([1, *(fit.ss_residual / fit.ss_total for fit in fits)])
    assert len(exact) == 4
    assert_allclose(steps.changes["rsquared_change"], exact.astype(float), rtol=1e-10)


@pytest.mark.parametrize("control", [[], ["depth"], ["carat", "cut"]])
def test_a_partial_correlation_is_that_of_residuals(stones, full, control):
    a, b = (smf.ols(f"{name} ~ {'+'.join(['1', *control])}", stones).fit() for name in ("price", "table"))
    ours, r = full.partial_correlation("price", "table", control), np.corrcoef(a.resid, b.resid)[0, 1]
    df = a.df_resid - 1
    assert_allclose(ours, [r, df, stats.f.sf(df * r**2 / (1 - r**2), 1, df)], rtol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.submodel(["carrot"]), "did you mean 'carat'"),
        (lambda r: r.submodel([]), "empty"),
        (lambda r: r.submodel("price"), "both the response"),
        (lambda r: r.submodel(["x", "x"]), "twice"),
        (lambda r: r.submodel("x", y="cut"), "categorical"),
        (lambda r: r.blocks(), "empty"),
        (lambda r: r.blocks("x", []), "block 2 is empty"),
        (lambda r: r.blocks("x", ["x", "z"]), "twice"),
        (lambda r: r.stepwise("sideways"), "method"),
        (lambda r: r.stepwise(p_enter=5), "p_enter"),
        (lambda r: r.stepwise(p_enter=0.2), "p_remove"),
        (lambda r: r.partial_correlation("x", "x"), "differ"),
        (lambda r: r.partial_correlation("x", "z", "z"), "control"),
    ],
)
def test_bad_choices_are_named(full, call, message):
    with pytest.raises(ValueError, match=message):
        call(full)
