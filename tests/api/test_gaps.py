"""Mean substitution and pairwise deletion, against rational arithmetic and pandas."""

import json
import pickle
from fractions import Fraction
from math import isqrt

import numpy as np
import pandas as pd
import pytest
from containers import every_container, every_rereadable
from exact import gram, sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import streamols as so
from streamols._cli import main

both_rules = pytest.mark.parametrize("rule", ["mean", "pairwise"])
nan = np.nan


def gappy(n_rows=300, n_predictors=3, seed=0, share=0.15):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_predictors)) + 0.5 * rng.normal(size=(n_rows, 1)) + 3
    values = np.column_stack([X, X[:, :3].sum(axis=1) + 3 * rng.normal(size=n_rows)])
    values[rng.random(values.shape) < share] = nan
    return pd.DataFrame(values, columns=[*"abcdefghijklm"[:n_predictors], "y"])


def long_root(value):
    return Fraction(isqrt(value.numerator * value.denominator << 600), value.denominator << 300)


def reference(frame, rule, weights=None, frequency=False):
    """The coefficients, their errors and n, by the definitions. The last column is the response."""
    weights = np.ones(len(frame)) if weights is None else weights
    frame, weights = frame[weights > 0], weights[weights > 0]
    valid, k = frame.notna().to_numpy().T, frame.shape[1]
    columns = [np.array([0 if pd.isna(v) else Fraction(v) for v in frame[c].tolist()]) for c in frame]

    def centred(rows, *chosen):
        sums = gram([np.ones(rows.sum()), *(column[rows] for column in chosen)], weights[rows])
        cases = sums[0][0] if frequency else int(rows.sum())
        swept = sweep(sums, [0])
        return cases, sums[0][0], swept[0][1:], [row[1:] for row in swept[1:]]

    own = [centred(valid[j], columns[j]) for j in range(k)]
    means = [mean for _, _, [mean], _ in own]
    if rule == "mean":
        filled = [np.where(valid[j], columns[j], means[j]) for j in range(k)]
        n, weight, _, products = centred(np.ones(len(frame), bool), *filled)
    else:
        pairs = [[centred(valid[i] & valid[j], columns[i], columns[j]) for j in range(k)] for i in range(k)]
        n, weight = min(pair[:2] for row in pairs for pair in row)
        variances = [squares / (cases - 1) for cases, _, _, [[squares]] in own]
        products = [
            [
                (n - 1) * c[0][1] * long_root(variances[i] * variances[j] / c[0][0] / c[1][1])
                for j, (*_, c) in enumerate(row)
            ]
            for i, row in enumerate(pairs)
        ]
    swept, xs = sweep(products, range(k - 1)), range(k - 1)
    slopes, variance = swept[-1][:-1], swept[-1][-1] / (n - k)
    factors = [1 / weight - sum(means[i] * swept[i][j] * means[j] for i in xs for j in xs)]
    factors += [-swept[j][j] for j in xs]
    params = [means[-1] - sum(slopes[j] * means[j] for j in xs), *slopes]
    return np.array(params, float), np.array([long_root(variance * f) for f in factors], float), float(n)


def assert_matches(result, expected):
    params, errors, n = expected
    assert_allclose(result.params, params, rtol=1e-11)
    assert_allclose(result.std_errors, errors, rtol=1e-11)
    assert result.nobs == pytest.approx(n, rel=1e-14)


def figures(result):
    return result.params, result.std_errors, result.nobs


@both_rules
@pytest.mark.parametrize("kind", [None, "precision", "frequency"])
@pytest.mark.parametrize(("n_rows", "n_predictors"), [(21, 1), (1100, 3), (150, 8)])
def test_the_definitions_hold(rule, kind, n_rows, n_predictors):
    frame, weights = gappy(n_rows, n_predictors), None
    if kind:
        weights = np.random.default_rng(1).uniform(0.5, 3, n_rows)
        weights[[0, 5]] = nan, 0
    result = so.regress(frame, "y", missing=rule, weights=weights, weight_kind=kind or "precision")
    assert_matches(result, reference(frame, rule, weights, kind == "frequency"))
    assert result.n_dropped == bool(kind)


def far_from_zero(frame):
    return frame + np.array([1e13, -1e9, 0, 1e12])


def extreme_units(frame):
    return frame * [1e160, 1e100, 1e200, 1e140]


def nanosecond_clock(frame):
    return frame.assign(a=(frame.a * 1000).round().astype("Int64") + 1_700_000_000_000_000_000)


def outliers_in_incomplete_rows(frame):
    frame.loc[[0, 600], :] = [[1e20, nan, nan, nan], [nan, nan, nan, -1e18]]
    return frame


def nearly_collinear(frame):
    return frame.assign(b=frame.a + 1e-8 * frame.b.fillna(3))


def long_runs_of_gaps(frame):
    frame.loc[:520, "a"] = nan
    return frame


@both_rules
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "harden",
    [far_from_zero, extreme_units, nanosecond_clock, outliers_in_incomplete_rows, long_runs_of_gaps],
)
def test_hard_data_keeps_its_digits(rule, weighted, harden):
    frame = harden(gappy(700))
    weights = np.random.default_rng(1).uniform(0.5, 3, 700) if weighted else None
    assert_matches(so.regress(frame, "y", missing=rule, weights=weights), reference(frame, rule, weights))


@both_rules
def test_near_collinearity_keeps_its_digits(rule):
    frame = nearly_collinear(gappy(700))
    frame.loc[frame.a.isna()] = nan  # or the pairs would contradict each other
    frame = frame.fillna({"c": frame.a, "y": frame.a**2}) if rule == "pairwise" else frame
    assert_matches(so.regress(frame, "y", missing=rule), reference(frame, rule))


@both_rules
def test_light_rows_count_where_the_heavy_ones_have_gaps(rule):
    frame = gappy(200)
    frame.loc[0] = nan
    weights = np.r_[1e20, np.random.default_rng(1).uniform(0.5, 3, 199)]
    assert_matches(so.regress(frame, "y", missing=rule, weights=weights), reference(frame, rule, weights))


@both_rules
@pytest.mark.parametrize("intercept", [True, False])
def test_complete_data_gives_the_ordinary_fit(rule, intercept):
    frame = gappy(share=0).eval("twice = 2 * a").assign(seven=7.0, w=np.arange(300) / 7)
    with pytest.warns(so.AliasedWarning):
        ours, plain = (
            so.regress(frame, "y", weights="w", missing=m, fit_intercept=intercept) for m in (rule, "drop")
        )
    assert ours.aliased == plain.aliased
    assert_matches(ours, figures(plain))
    assert ours.llf == pytest.approx(plain.llf, rel=1e-12)


@both_rules
@every_container
def test_every_container_gives_one_answer(rule, contain, tmp_path):
    frame = gappy()
    frame.loc[:160, "a"] = nan
    result = so.regress(contain(frame, tmp_path), "y", missing=rule, where="not c > 4.5")
    kept = frame[frame.c <= 4.5]
    assert_matches(result, reference(kept, rule))
    assert result.n_excluded == len(frame) - len(kept)
    assert list(result.missing_counts["n_missing"]) == list(kept[["y", *"abc"]].isna().sum())


@both_rules
def test_a_chunk_may_have_a_column_of_nothing(rule):
    frame = gappy()
    frame.loc[:99, "a"] = nan
    chunks = [frame[:100].assign(a=None), frame[100:]]
    for order in (chunks, chunks[::-1]):
        assert_matches(so.regress(order, "y", missing=rule), reference(frame, rule))


@both_rules
def test_rows_may_come_in_any_way(rule, tmp_path):
    frame = gappy()
    expected, X, y = reference(frame, rule), frame[[*"abc"]].to_numpy(), frame.y.to_numpy()
    model = so.LinearRegression(missing=rule).partial_fit(X[:0], y[:0])
    for row in range(100):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    model.save(tmp_path / "model")
    rest = pickle.loads(pickle.dumps(so.LinearRegression(missing=rule).fit(X[100:], y[100:])))
    assert_matches(so.load(tmp_path / "model").merge(rest).result(), expected)
    assert model.n_samples_seen_ == 100

    so.regress(frame[:100], "y", missing=rule).save(tmp_path / "result")
    first = so.load(tmp_path / "result")
    assert_matches(first.update(frame[100:]), expected)
    assert_matches(first.merge(so.regress(frame[100:], "y", [*"cab"], missing=rule)), expected)


@both_rules
def test_threads_change_no_bit(rule):
    frame = gappy(40_000)
    one, several = (so.regress(frame, "y", missing=rule, n_threads=n) for n in (1, 3))
    assert_array_equal(one.params, several.params)
    means = frame.mean()[["y", *"abc"]]
    assert_allclose(several.descriptives["mean"], means, rtol=1e-13)


def test_pairwise_tables_are_those_of_pandas():
    frame = gappy()[["y", *"abc"]]
    result, (a, b) = so.regress(frame, "y", missing="pairwise"), np.triu_indices(4, 1)
    for ours, theirs in (("mean", frame.mean()), ("std", frame.std()), ("n", frame.count())):
        assert_allclose(result.descriptives[ours], theirs, rtol=1e-13)
    complete = [frame.iloc[:, [i, j]].dropna().to_numpy() for i, j in zip(a, b, strict=True)]
    assert_allclose(result.correlations["r"], frame.corr().to_numpy()[a, b], rtol=1e-12)
    assert_allclose(result.correlations["p"], [stats.pearsonr(*rows.T)[1] for rows in complete], rtol=1e-9)
    assert list(result.correlations["n"]) == [len(rows) for rows in complete]


@pytest.mark.parametrize(
    ("rule", "words"), [("mean", "Mean substitution"), ("pairwise", "Pairwise deletion")]
)
def test_the_summary_says_what_was_done(rule, words):
    frame = gappy()[["y", *"abc"]]
    text = " ".join(str(so.regress(frame, "y", missing=rule).summary()).split())
    valid = frame.notna().astype(int)
    assert words in text
    assert "Rows used: 300." in text
    for name, counts in (valid.T @ valid).iterrows():
        assert " ".join([name, *map(str, counts)]) in text
    assert "Smallest pair" in str(so.regress(gappy(2000, 12), "y", missing=rule).summary())


def test_models_in_steps_come_from_the_same_matrix():
    frame = gappy()
    whole = so.regress(frame, "y", missing="pairwise")
    covariances = frame.corr() * np.outer(frame.std(), frame.std())
    for model in (whole.submodel(["a", "c"]), whole.blocks("a", "c").final, *whole.stepwise().models):
        x = model.terms[1:]
        assert_allclose(model.params[1:], np.linalg.solve(covariances.loc[x, x], covariances.y[x]))
        assert model.nobs == whole.nobs


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            {"a": [1, 2, 3, 1, 2, 3, nan, nan, nan], "b": [1, 2, 4, nan, nan, nan, 1, 2, 3],
             "y": [nan, nan, nan, 1, 2, 4, 4, 2, 1]},
            "impossible correlation matrix.*'y' joins 'a'",
        ),
        ({"a": [1, 2, nan, nan], "y": [nan, 1, 2, 3]}, "has 1 for 'a' with 'y'"),
        ({"a": [0.1, 0.1, 0.1, 5], "y": [1, 2, 3, nan]}, "'a' is constant in the rows that also have 'y'"),
        ({"a": [nan, nan, nan], "y": [1, 2, 3]}, "'a' is missing in every row"),
        ({"a": [1, nan, np.inf], "y": [1, 2, nan]}, "row 2: column 'a' is infinite"),
    ],
)  # fmt: skip
def test_data_without_a_correlation_matrix_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        so.regress(data, "y", missing="pairwise")
    with pytest.raises(ValueError, match=message):
        so.LinearRegression(formula="y ~ a" + " + b" * ("b" in data), missing="pairwise").fit(data)


def test_predictions_take_the_fitted_means_or_are_nan():
    frame, new = gappy(), np.array([[1, nan, 2], [1, 2, 3]])
    X, y = frame[[*"abc"]].to_numpy(), frame.y.to_numpy()
    mean, pairwise = (so.LinearRegression(missing=rule).fit(X, y) for rule in ("mean", "pairwise"))
    expected = mean.intercept_ + np.nan_to_num(new, nan=frame.b.mean()) @ mean.coef_
    assert_allclose(mean.predict(new), expected)
    assert_allclose(mean.result().intervals(new)["fitted"], expected)
    assert_allclose(pairwise.predict(new), [nan, pairwise.intercept_ + new[1] @ pairwise.coef_])
    errors = (frame.y - mean.predict(X)).dropna()
    assert mean.score(X, y) == pytest.approx(1 - (errors**2).mean() / frame.y.var(ddof=0))


@every_rereadable
def test_second_passes_see_the_substituted_rows(contain, tmp_path):
    frame = gappy()
    data, filled = contain(frame, tmp_path), frame.fillna(frame.mean())
    ours, plain = so.regress(data, "y", missing="mean"), so.regress(filled, "y")
    assert_allclose(ours.robust(data).std_errors, plain.robust(filled).std_errors, rtol=1e-10)
    assert_allclose(ours.influence(data)["leverage"], plain.influence(filled)["leverage"], rtol=1e-10)
    assert_allclose(
        ours.diagnose(data).breusch_pagan.statistic, plain.diagnose(filled).breusch_pagan.statistic, rtol=1e-8
    )


def test_a_computed_term_is_a_column_of_its_own():
    frame = gappy()
    result = so.regress(frame, formula="y ~ a:b + exp(c)", missing="mean")
    columns = pd.DataFrame({"a:b": frame.a * frame.b, "exp(c)": np.exp(frame.c), "y": frame.y})
    assert_matches(result, reference(columns[[*result.terms[1:], "y"]], "mean"))
    assert result.predict(frame).mean() == pytest.approx(frame.y.mean())


@pytest.mark.parametrize("method", ["robust", "influence", "diagnose", "bootstrap", "casewise"])
def test_a_pairwise_fit_has_no_second_pass(method):
    with pytest.raises(ValueError, match="not of one set of rows"):
        getattr(so.regress(gappy(), "y", missing="pairwise"), method)(gappy())


@both_rules
@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (so.regress, {"formula": "y ~ a + text"}, "takes no factors"),
        (so.regress, {"formula": "y ~ a + g", "categorical": "g"}, "categorical predictors"),
        (so.regress, {"formula": "y ~ a | g"}, "absorbed factors"),
        (so.regress, {"formula": "y ~ a | b ~ c"}, "instruments"),
        (so.regress, {"formula": "y ~ a", "durbin_watson": True}, "durbin_watson"),
        (so.regress_by, {"formula": "y ~ a", "by": "g"}, "regress_by does not take"),
        (so.rolling, {"formula": "y ~ a", "window": 20}, "rolling does not take"),
    ],
)
def test_other_models_are_refused(rule, call, options, message):
    with pytest.raises(ValueError, match=message):
        call(gappy().assign(g=np.arange(300) % 3, text=["u", "v"] * 150), missing=rule, **options)


@pytest.mark.parametrize(("before", "after"), [("drop", "mean"), ("pairwise", "drop"), ("mean", "raise")])
def test_sums_of_one_kind_do_not_serve_for_the_other(before, after):
    frame = gappy(share=0.15 * (after != "raise"))
    X, y = frame[[*"abc"]].to_numpy(), frame.y.to_numpy()
    model, other = (so.LinearRegression(missing=rule).fit(X, y) for rule in (before, after))
    with pytest.raises(ValueError, match="differ in missing"):
        model.merge(other)
    with pytest.raises(ValueError, match="differ in missing"):
        model.result().merge(other.result())
    model.set_params(missing=after)
    for use in (model.result, lambda: model.partial_fit(X, y), lambda: model.merge(other)):
        with pytest.raises(ValueError, match="were summed for"):
            use()
    assert_array_equal(model.fit(X, y).coef_, other.coef_)


def test_the_two_rules_share_their_sums():
    frame = gappy()
    model = so.LinearRegression(formula="y ~ a + b + c", missing="mean").fit(frame[:200])
    model.result()
    model.set_params(missing="pairwise")
    assert_matches(model.result(), reference(frame[:200], "pairwise"))
    assert_matches(model.partial_fit(frame[200:]).result(), reference(frame, "pairwise"))


def test_a_pairwise_fit_is_explained_without_its_rows():
    result = so.regress(frame := gappy(18, 2, share=0.1), "y", missing="pairwise")
    assert str(result.explain(frame)) == str(result.explain())
    assert "not those of any rows" in str(result.explain())


@both_rules
def test_the_command_takes_the_rule(rule, tmp_path, capsys):
    gappy().to_csv(path := tmp_path / "gaps.csv", index=False)
    main([str(path), "-y", "y", "--missing", rule, "--json", "--html", str(tmp_path / "page.html")])
    assert_allclose(json.loads(capsys.readouterr().out)["params"], reference(gappy(), rule)[0])
    assert "Valid cases" in (tmp_path / "page.html").read_text(encoding="utf-8")
