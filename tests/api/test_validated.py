import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn import datasets, linear_model
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

import streamols as so
from streamols._core.moments.folding import deal, deal_rows

TIGHT = {"tol": 1e-14, "max_iter": 10**6}
KINDS = {so.RidgeCV: so.Ridge, so.LassoCV: so.Lasso, so.ElasticNetCV: so.ElasticNet}


def by_refitting(model, frame, folds, response="y", weights=None):
    """The errors, from a fit to each fold's complement and its predictions."""
    options = {name: value for name, value in model.get_params().items() if name not in ("alphas", "cv")}
    errors = np.empty((len(model.alphas_), model.cv))
    for k in range(model.cv):
        single = KINDS[type(model)](**options | {"unseen": "baseline"}).fit(frame[folds != k], None, weights)
        held_out = frame[folds == k].dropna().query(model.where or "y == y")
        for j, alpha in enumerate(model.alphas_):
            residuals = held_out[response] - single.set_params(alpha=alpha).predict(held_out)
            errors[j, k] = np.average(residuals**2, weights=weights and held_out[weights])
    return errors


def shops(rng, n=600, n_levels=4):
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    levels = np.r_[np.zeros(40, int), rng.integers(n_levels, size=n - 40)]
    frame["y"] = frame.a + 0.1 * frame.b + np.sin(levels) + rng.normal(size=n)
    return frame.assign(
        shop=[f"s{k:03}" for k in levels], w=rng.integers(0, 4, n), id=rng.integers(50, size=n)
    )


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(
    ("name", "options"), [("LassoCV", {}), ("ElasticNetCV", {}), ("ElasticNetCV", {"l1_ratio": [0.2, 0.9]})]
)
def test_diabetes_agrees_with_scikit_learn(name, options, positive, rng):
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    folds, w = rng.integers(4, size=len(y)), rng.uniform(0.5, 2, len(y))
    options = options | {"alphas": 20, "positive": positive}
    ours = getattr(so, name)(cv=4, **options).fit(X, y, w, folds=folds)
    theirs = getattr(linear_model, name)(cv=PredefinedSplit(folds), **options, **TIGHT).fit(X, y, w)
    for figure in ("alphas_", "mse_path_", "alpha_", "coef_", "intercept_"):
        np.testing.assert_allclose(getattr(ours, figure), getattr(theirs, figure), rtol=1e-7, strict=True)
    assert getattr(ours, "l1_ratio_", 1) == getattr(theirs, "l1_ratio_", 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"standardize": True}, {"where": "a > -1"}]
)
def test_the_errors_are_those_of_refitting(kind, options, rng):
    frame, folds = shops(rng), rng.integers(3, size=600)
    frame.loc[::17, "b"] = np.nan
    model = kind(alphas=4, cv=3, formula="y ~ a + b + shop", missing="drop", **options)
    model.fit(frame, None, "w", folds)
    np.testing.assert_allclose(model.mse_path_, by_refitting(model, frame, folds, weights="w"), rtol=1e-10)
    assert model.alpha_ == model.alphas_[model.mse_path_.mean(axis=1).argmin()]


@pytest.mark.parametrize("n_levels", [4, 300])
def test_a_level_that_only_one_fold_has_counts_as_the_baseline_there(n_levels, rng):
    frame, folds = shops(rng, 2000, n_levels), np.arange(2000) % 3
    frame.loc[[300, 303], "shop"] = "t"
    model = so.LassoCV(alphas=[0.1, 0.001], cv=3, formula="y ~ a + shop")
    for rows in (slice(1500), slice(1500, None)):
        model.partial_fit(frame[rows], folds=folds[rows])
    assert ("shop[t]" in model.terms_, model.n_samples_seen_) == (True, 2000)
    np.testing.assert_allclose(model.mse_path_, by_refitting(model, frame, folds), rtol=1e-10)


def test_the_errors_of_a_nearly_perfect_fit_far_from_zero_keep_their_digits(rng):
    X, noise = rng.integers(10**6, size=(5000, 2)) + 1e12, rng.integers(-8, 8, 5000) / 8
    folds = np.arange(5000) % 2
    errors = [
        so.RidgeCV(alphas=[0], cv=2).fit(X, y, folds=folds).mse_path_ for y in (noise, noise + X @ [1, 2])
    ]
    np.testing.assert_allclose(*errors, rtol=1e-10)


@pytest.mark.parametrize("groups", [None, "id", "shop"])
def test_every_route_deals_the_same_folds(groups, rng, tmp_path):
    def new():
        return so.LassoCV(alphas=5, cv=3, formula="y ~ a + b + c")

    frame = shops(rng, n_levels=20)
    frame.to_csv(tmp_path / "shops.csv", index=False)
    chunks = [frame[:1], frame[1:200], frame[200:]]
    new().partial_fit(chunks[0], groups=groups).save(tmp_path / "saved")
    resumed = pickle.loads(pickle.dumps(so.load(tmp_path / "saved").partial_fit(chunks[1], groups=groups)))
    forms = [iter(chunks), pl.from_pandas(frame), dd.from_pandas(frame, 4), tmp_path / "shops.csv"]
    models = [new().fit(data, groups=groups) for data in forms] + [
        resumed.partial_fit(chunks[2], groups=groups)
    ]
    arrays = frame[["a", "b", "c"]].to_numpy(), frame.y.to_numpy()
    models.append(new().set_params(formula=None).fit(*arrays, groups=groups and frame[groups].to_numpy()))
    if groups:
        models.append(new().fit(frame[300:], groups=groups).merge(new().fit(frame[:300], groups=groups)))
    for model in models:
        np.testing.assert_allclose(model.mse_path_, new().fit(frame, groups=groups).mse_path_, rtol=1e-11)


def test_rows_of_a_group_share_a_fold(rng):
    frame = shops(rng)
    folds = deal(frame.id.to_numpy(np.uint64), 5)
    for keys in (frame.id, frame.id.astype(float), frame.id.astype(str)):
        model = so.RidgeCV(alphas=[1], formula="y ~ a").fit(frame, groups=keys)
        np.testing.assert_allclose(model.mse_path_, by_refitting(model, frame, folds), rtol=1e-10)


@given(first=st.integers(0, 2**40), n_folds=st.integers(2, 12), period=st.integers(1, 24))
def test_folds_are_even_in_any_cycle(first, n_folds, period):
    folds = deal_rows(first, 2000 * period, n_folds)
    assert folds.tolist() == deal(np.arange(first, first + len(folds), dtype=np.uint64), n_folds).tolist()
    assert np.ptp(np.bincount(folds)) <= 2
    assert abs(np.bincount(folds[::period]) - 2000 / n_folds).max() < 6 * (2000 / n_folds) ** 0.5


def test_the_rule_for_folds_stays_as_saved_models_know_it():
    assert deal_rows(0, 12, 3).tolist() == [2, 0, 1, 1, 2, 0, 0, 1, 2, 2, 0, 1]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_rows_give_the_same_bits_on_any_threads(order, is_sorted, rng):
    X, y = np.asarray(rng.normal(size=(40_000, 21)), order=order), rng.normal(size=40_000)
    folds = np.arange(40_000) // 20_000 if is_sorted else rng.integers(2, size=40_000)
    one, two = (so.RidgeCV(alphas=[5], cv=2, n_threads=k).fit(X, y, folds=folds).mse_path_ for k in (1, 2))
    assert one.tolist() == two.tolist()
    other = linear_model.Ridge(5).fit(X[folds == 1], y[folds == 1])
    np.testing.assert_allclose(one[0, 0], np.mean((y - other.predict(X))[folds == 0] ** 2), rtol=1e-11)


def test_a_splitter_gives_the_folds():
    X, y = datasets.load_diabetes(return_X_y=True)
    groups, theirs = np.arange(len(y)) % 7, linear_model.LassoCV(alphas=5, **TIGHT)
    for cv in (KFold(4, shuffle=True, random_state=0), list(GroupKFold(3).split(X, y, groups))):
        errors = so.LassoCV(alphas=5, cv=cv).fit(X, y).mse_path_
        np.testing.assert_allclose(errors, theirs.set_params(cv=cv).fit(X, y).mse_path_, rtol=1e-8)
    assert (
        so.LassoCV(alphas=5, cv=GroupKFold(3)).fit(X, y, groups=groups).mse_path_.tolist() == errors.tolist()
    )
    with pytest.raises(ValueError, match="must test each row once"):
        so.LassoCV(cv=TimeSeriesSplit()).fit(X, y)


def test_the_default_ridges_hold_the_best_one_inside(rng):
    X = rng.normal(size=(200, 40)) * 1e4
    model = so.RidgeCV().fit(X, X @ rng.normal(size=40) / 3e4 + rng.normal(size=200))
    assert model.alphas_[-5] < model.alpha_ < model.alphas_[5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, f: m.fit(f, folds=f.id % 2), "fold 2 of cv=3 is empty"),
        (lambda m, f: m.fit(f[:2]), "is empty, with n_samples=2"),
        (lambda m, f: m.fit(f, folds=f.id % 4), "the fold is 3, but cv=3"),
        (lambda m, f: m.fit(f, folds=f.id % 2 - 0.5), "the fold is -?0.5"),
        (lambda m, f: m.fit(f, folds=3), "the number of folds is cv"),
        (lambda m, f: m.fit(f, groups=["id", "shop"]), "takes one column"),
        (lambda m, f: m.fit(f, folds="shop"), "whole numbers"),
        (lambda m, f: m.fit(f, groups=f.id.where(f.index != 7)), "row 7: the group is missing"),
        (lambda m, f: m.fit(f, folds=f.id % 3, groups="id"), "pass one of them"),
        (lambda m, f: m.partial_fit(f.assign(a=f.a.where(f.index < 431))), "row 431: column 'a' is missing"),
        (lambda m, f: m.partial_fit(f, groups="id"), "got their folds by their position"),
        (lambda m, f: m.merge(so.LassoCV(cv=4, formula=m.formula).fit(f)), "in 4 folds cannot"),
        (lambda m, f: m.merge(so.LassoCV(cv=3, formula=m.formula).fit(f, groups="id")), "got their folds by"),
        (lambda m, f: m.merge(so.Lasso(formula=m.formula).fit(f)), "cannot merge"),
        (lambda m, f: m.set_params(cv=5).coef_, "in 3 folds cannot"),
        (lambda m, f: m.set_params(cv=1).fit(f), "cv must be"),
        (lambda m, f: m.set_params(alphas=[1, -1]).partial_fit(f), "each alpha must be"),
        (lambda m, f: m.set_params(alphas=0.5).fit(f), "alphas must be"),
        (lambda m, f: m.set_params(formula="y ~ a | id").fit(f), "no absorbed factors"),
        (lambda m, f: m.set_params(missing="mean").fit(f), "does not take missing='mean'"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message, rng):
    model = so.LassoCV(alphas=3, cv=3, formula="y ~ a + b").fit(frame := shops(rng))
    before, good = pickle.dumps(model), model.get_params()
    with pytest.raises(ValueError, match=message):
        call(model, frame)
    assert pickle.loads(before).mse_path_.tolist() == model.set_params(**good).mse_path_.tolist()


def test_a_stream_may_fill_its_folds_one_after_another(rng):
    frame, model = shops(rng), so.RidgeCV(alphas=[1], cv=2, formula="y ~ a + shop")
    model.partial_fit(frame[:300], folds=np.zeros(300))
    with pytest.raises(ValueError, match="fold 1 of cv=2 is empty"):
        model.predict(frame)
    model.partial_fit(frame[300:], folds=np.ones(300))
    np.testing.assert_allclose(model.mse_path_, by_refitting(model, frame, np.arange(600) // 300), rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_the_plot_shows_the_path_and_the_errors(kind, rng):
    model = kind(formula="y ~ a + b + shop").fit(shops(rng))
    path, errors = (figure := model.plot()).axes
    assert len(path.lines) == len(model.terms_) + 1
    np.testing.assert_allclose(errors.lines[0].get_ydata(), model.mse_path_.mean(axis=1))
    assert errors.lines[-1].get_xdata()[0] == model.alpha_
    plt.close(figure)


@pytest.mark.parametrize("kind", KINDS)
def test_values_whose_squares_underflow_are_refused(rng, kind):
    X = rng.normal(size=(40, 3))
    y = X @ [1, 2, 3] + rng.normal(size=40)
    tiny = kind().fit(X * 1e-150, y * 1e-150)
    np.testing.assert_allclose(tiny.coef_, kind().fit(X, y).coef_, rtol=1e-10)
    with pytest.raises(ValueError, match="squared errors are below float64"):
        kind().fit(X, y * 1e-170).predict(X)
    with pytest.raises(ValueError, match="alphas for values so small"):
        kind().fit(X * 1e-170, y * 1e-150).predict(X)


@pytest.mark.parametrize("layout", ["dense", "sparse", "wide"])
def test_errors_speak_of_the_rows_of_all_folds(rng, layout):
    n = 3000
    X, y, folds = rng.normal(size=(n, 2)), rng.normal(size=n), np.arange(n) % 5
    if layout == "wide":
        X = pd.DataFrame({"a": X[:, 0], "shop": (np.arange(n) % 600).astype(str)})
    X = csr_array(X) if layout == "sparse" else X
    with pytest.raises(ValueError, match="row 17: column 'y' is missing"):
        so.LassoCV().fit(X, np.where(np.arange(n) < 17, y, np.nan), folds=folds)
    with pytest.raises(ValueError, match=r"used: 3,000 have a weight of zero$"):
        so.LassoCV().fit(X, y, np.zeros(n))
    with pytest.raises(ValueError, match="row 3: the fold is inf"):
        so.LassoCV().fit(X, y, folds=np.where(np.arange(n) == 3, np.inf, folds))


def test_the_fitted_frame_can_be_predicted_with_its_column_of_groups(rng, tmp_path):
    frame = shops(rng)[["a", "b", "id", "y"]]
    so.LassoCV().fit(frame, "y", groups="id").save(tmp_path / "saved")
    model = so.load(tmp_path / "saved")
    assert model.terms_ == ["a", "b"]
    assert model.predict(frame).tolist() == model.predict(frame[["a", "b"]]).tolist()


def test_a_splitter_takes_columns_by_name_and_is_saved_as_its_count(rng, tmp_path):
    frame = shops(rng)[["a", "b", "id", "y"]]
    model = so.LassoCV(cv=GroupKFold(3)).fit(frame, "y", groups="id")
    plain = so.LassoCV(cv=GroupKFold(3)).fit(frame[["a", "b"]], frame.y, groups=frame.id)
    model.save(tmp_path / "saved")
    loaded = so.load(tmp_path / "saved")
    assert (loaded.cv, loaded.terms_) == (3, ["a", "b"])
    np.testing.assert_allclose(loaded.mse_path_, plain.mse_path_, rtol=1e-12)
    np.testing.assert_allclose(loaded.predict(frame), plain.predict(frame[["a", "b"]]), rtol=1e-12)


def test_nameless_groups_that_repeat_a_column_of_text_ask_for_the_predictors(rng):
    frame = shops(rng, n_levels=30)[["a", "shop", "y"]]
    with pytest.raises(ValueError, match="the group is column 'shop', so it is unclear"):
        so.LassoCV().fit(frame, "y", groups=frame.shop.to_numpy())


@pytest.mark.parametrize("kind", [so.LinearRegression, so.LassoCV])
def test_a_generator_of_tuples_brings_its_own_responses(kind, rng):
    X, y, w = rng.normal(size=(90, 3)), rng.normal(size=90), rng.uniform(1, 2, 90)
    chunks = ((X[k : k + 30], y[k : k + 30], w[k : k + 30]) for k in (0, 30))
    streamed, whole = kind().fit(chunks).partial_fit([(X[60:], y[60:], w[60:])]), kind().fit(X, y, w)
    np.testing.assert_allclose(streamed.predict(X), whole.predict(X), rtol=1e-11)
