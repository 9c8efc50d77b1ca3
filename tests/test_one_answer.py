"""Drawn problems have one answer, whatever the call, container, chunking, row order and size.

HYPOTHESIS_PROFILE=long draws many more.
"""

import os
from functools import cache
from types import SimpleNamespace

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from calls import CALLS
from containers import CONTAINERS, every_container

import streamols as so

SEEDS = range(300 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 12)
SIZES = [260, 399, 401, 1500]
RIGHT_SIDES = [
    "a + b + g",
    "a*g + day",
    "g*h + a",
    "b + a:g + h",
    "log(size) + C(code) + a*b",
    "day + g + h + flag",
    "g/a + b",
    "a + b + day",
]
CONDITIONS = {
    "c < 0.8": lambda f: f.c < 0.8,
    "c > 0.1 and k in ['u', 'v']": lambda f: (f.c > 0.1) & f.k.isin(["u", "v"]),
    "when >= '2020-02-01' or not c > 0.5": lambda f: (f.when >= "2020-02-01") | (f.c <= 0.5),
}


def draw_table(rng, n):
    """The baseline of `g`, and a level of `code`, come only in the last third."""
    late = np.arange(n) > 2 * n // 3
    frame = pd.DataFrame(
        {
            "a": rng.normal(3, 2, n),
            "b": rng.integers(-20, 20, n).astype(float),
            "size": rng.lognormal(size=n),
            "flag": rng.random(n) < 0.4,
            "day": np.datetime64("2023-01-01", "us") + rng.integers(0, 900, n).astype("m8[D]"),
            "g": np.where(late & (rng.random(n) < 0.7), "ash", rng.choice(["elm", "oak"], n)),
            "h": rng.choice(["left", "right"], n),
            "code": np.where(late & (rng.random(n) < 0.5), 7, rng.choice([2, 10], n)),
            "w": rng.integers(1, 5, n) * (rng.random(n) > 0.08) * 1.0,
            "c": np.where(rng.random(n) < 0.03, np.nan, rng.random(n)),
            "k": rng.choice(["u", "v", "x"], n, p=[0.5, 0.4, 0.1]),
            "when": np.datetime64("2020-01-01", "us") + rng.integers(0, 90, n).astype("m8[D]"),
        }
    )
    return frame.assign(y=1 + frame.a * (frame.g == "elm") + 0.1 * frame.b + rng.normal(size=n))


@cache
def problem(seed, n=None):
    rng = np.random.default_rng(seed)
    frame = draw_table(rng, n or rng.choice(SIZES))
    model = {"formula": f"y ~ {RIGHT_SIDES[seed % len(RIGHT_SIDES)]}" + " - 1" * (rng.random() < 0.3)}
    if kind := [None, "precision", "frequency"][rng.integers(3)]:
        model |= {"weights": "w", "weight_kind": kind}
    if rng.random() < 0.7:
        for name in ["y", "a", "g", "day", "w"]:
            frame[name] = frame[name].mask(rng.random(len(frame)) < 0.02)
        frame.loc[frame.y.isna(), "g"] = "alder"  # would be the baseline, but is in no row that is used
    kept = pd.Series(True, frame.index)
    if seed % 2 != seed // len(RIGHT_SIDES) % 2:
        model["where"] = str(rng.choice(list(CONDITIONS)))
        kept = CONDITIONS[model["where"]](frame)
        frame.loc[~kept & (rng.random(len(frame)) < 0.3), ["size", "w", "h"]] = 0.0, -1.0, "centre"
    return frame, model, reference(frame, kept, model)


def reference(frame, kept, model):
    """formulaic's matrix and statsmodels' fit, on rows that pandas chose."""
    columns = [*formulaic.Formula(model["formula"]).required_variables, *["w"] * ("weights" in model)]
    gaps = frame.loc[kept, columns].isna()
    used = frame[kept][~gaps.any(axis=1)]
    if model.get("weight_kind") == "frequency":
        used = used.loc[used.index.repeat(used.w.astype(int))].assign(w=1.0).reset_index(drop=True)
    used = used[used.w > 0] if "weights" in model else used.assign(w=1.0)
    days = (used.day - pd.Timestamp(0)) / pd.Timedelta(days=1)
    numbers = used.assign(day=days, flag=used.flag * 1.0).astype({"g": object, "h": object})
    y, X = formulaic.model_matrix(model["formula"], numbers)
    fit = sm.WLS(y.to_numpy()[:, 0], X.to_numpy(float), used.w.to_numpy()).fit(method="qr")
    assert np.linalg.matrix_rank(X.to_numpy(float)) == X.shape[1]
    return SimpleNamespace(
        terms=[name.replace("[T.", "[") for name in X.columns],
        params=fit.params,
        std_errors=fit.bse,
        nobs=len(used),
        n_dropped=gaps.any(axis=1).sum(),
        n_excluded=(~kept).sum(),
        missing={name: n for name, n in gaps.sum().items() if n},
        new=used[-40:].drop(columns=["y", "w", "c", "k", "when"]),
        predictions=fit.fittedvalues[-40:],
    )


def assert_answer(found, expected, contain=CONTAINERS["pandas"], folder=None):
    """Groups, windows and the command have only some of a `Result`'s figures."""
    assert (found.terms, found.nobs) == (expected.terms, expected.nobs)
    np.testing.assert_array_less(abs(found.params - expected.params), 1e-8 * expected.std_errors)
    np.testing.assert_allclose(found.std_errors, expected.std_errors, rtol=1e-9)
    if hasattr(found, "predict"):
        predictions = found.predict(contain(expected.new, folder))
        np.testing.assert_allclose(predictions, expected.predictions, rtol=1e-9, atol=1e-9)
    if hasattr(found, "n_dropped"):
        assert found.n_dropped == expected.n_dropped
        counts = found.missing_counts
        pairs = zip(counts["variable"], counts["n_missing"], strict=True)
        assert {name: n for name, n in pairs if n} == expected.missing
    assert found.n_excluded == expected.n_excluded


def rearranged(frame, rng):
    orders = [np.arange(len(frame)), np.arange(len(frame))[::-1], rng.permutation(len(frame))]
    return frame.iloc[orders[rng.integers(3)]].reset_index(drop=True)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("call", CALLS)
def test_every_call_agrees_on_any_container_cuts_and_order(tmp_path, call, seed):
    frame, model, expected = problem(seed)
    rng = np.random.default_rng([seed, list(CALLS).index(call)])
    contain = CONTAINERS[rng.choice(list(CONTAINERS))]
    cuts = sorted({*rng.integers(1, len(frame), 3).tolist(), *[1] * int(rng.integers(2))})
    found = CALLS[call](rearranged(frame, rng), contain, cuts, n_threads=int(rng.integers(1, 3)), **model)
    assert_answer(found, expected, contain, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
@every_container
def test_every_container_agrees(tmp_path, contain, seed):
    frame, model, expected = problem(seed)
    assert_answer(so.regress(contain(frame, tmp_path), **model), expected, contain, tmp_path)


@pytest.mark.parametrize("call", ["regress", "partial_fit", "regress_by", "rolling"])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_large_problem_has_the_same_bits_on_one_thread_and_on_two(call, seed):
    frame, model, expected = problem(seed, 70_000)
    one, two = (CALLS[call](frame, n_threads=n_threads, **model) for n_threads in (1, 2))
    np.testing.assert_array_equal(one.params, two.params)
    assert_answer(two, expected)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("n", [30, 399, 401, 5000])
def test_plain_arrays_agree_with_tables(n, seed):
    rng = np.random.default_rng([seed, n])
    frame = draw_table(rng, n).rename(columns={"a": "x0", "b": "x1"})
    for name in ["y", "x0", "w"][: rng.integers(4)]:
        frame[name] = frame[name].mask(rng.random(n) < 0.05)
    options = {"fit_intercept": bool(rng.integers(2)), "missing": "drop"}
    model = {"formula": "y ~ x0 + x1" + " - 1" * (not options["fit_intercept"])}
    w = frame.w if seed % 3 else None
    if w is not None:
        options["weight_kind"] = ["precision", "frequency"][seed % 2]
        model |= {"weights": "w", "weight_kind": options["weight_kind"]}
    expected = reference(frame, pd.Series(True, frame.index), model)
    table, y = frame[["x0", "x1"]], frame.y
    X, chunks = np.asarray(table, order="CF"[rng.integers(2)]), np.array_split(np.arange(n), 4)
    arrays = [X, y.to_numpy(), *([] if w is None else [w.to_numpy()])]
    streamed = so.LinearRegression(**options)
    for rows in chunks:
        streamed.partial_fit(*(array[rows] for array in arrays))
    for found in [
        so.regress(frame, "y", ["x0", "x1"], weights=model.get("weights"), **options),
        so.regress(table, y, weights=w, **options),
        so.regress(*arrays[:2], weights=None if w is None else arrays[2], **options),
        so.regress([tuple(array[rows] for array in arrays) for rows in chunks], **options),
        so.LinearRegression(**options).fit(table, y, w).result(),
        so.LinearRegression(**options).fit(*arrays).result(),
        streamed.result(),
    ]:
        assert (found.terms, found.nobs) == (expected.terms, expected.nobs)
        np.testing.assert_array_less(abs(found.params - expected.params), 1e-8 * expected.std_errors)
        np.testing.assert_allclose(found.std_errors, expected.std_errors, rtol=1e-9)
        np.testing.assert_allclose(found.predict(expected.new[["x0", "x1"]].to_numpy()), expected.predictions)
        assert (found.n_dropped, found.n_excluded) == (expected.n_dropped, 0)
        counts = [frame[name].isna().sum() for name in ["y", "x0", "x1", "w"][: len(arrays) + 1]]
        assert found.missing_counts["n_missing"].tolist() == counts
