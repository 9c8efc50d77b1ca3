import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from calls import allowing_aliases, calls, command, saved_and_loaded
from containers import containers
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from panels import DESIGNS, Dummies, panel, without_singletons

import streamols as so
from streamols._core.levels import solving
from streamols._model import tallies

TWO = "y ~ a + b | worker + firm"
DUMMIES = "y ~ a + b + C(worker) + C(firm)"


def assert_exact(result, exact, df=None):
    assert (result.nobs, result.df_resid) == (exact.n, df or exact.n - exact.rank - len(exact.params))
    assert_allclose(result.params, exact.params, rtol=1e-11)
    assert_allclose(result.std_errors, exact.errors(result.df_resid), rtol=1e-11)
    assert_allclose(
        [result.ss_residual, result.ss_total], [float(exact.ss_residual), float(exact.ss_total)], rtol=1e-11
    )
    assert_allclose(result.rsquared_within, float(1 - exact.ss_residual / exact.ss_within), rtol=1e-11)


def assert_exact_clusters(result, frame, exact):
    groups, n = exact.frame.year.nunique(), exact.n
    factor = groups / (groups - 1) * (n - 1) / result.df_resid
    errors = result.robust(frame, cluster="year").std_errors
    assert_allclose(errors, np.sqrt(exact.sandwich("year").diagonal() * factor), rtol=1e-10)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("factors", [["worker"], ["firm", "worker"]])
def test_ten_digits_of_the_model_with_dummies(design, factors, weights):
    frame = panel(design, 12)
    frame["w"] = (4 * frame.w).round() / 3
    result = so.regress(frame, "y", ["a", "b"], absorb=factors, weights=weights)
    exact = Dummies(frame, ["a", "b"], factors, weights)
    assert_exact(result, exact)
    assert_exact_clusters(result, frame, exact)
    assert (result.terms, result.n_singletons) == (["a", "b"], len(frame) - exact.n)
    assert result.absorbed == {name: exact.frame[name].nunique() for name in factors}
    assert_allclose(result.predict(exact.frame), exact.fitted, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("design", DESIGNS)
def test_effects_1e8_times_the_noise_cost_no_digits(design):
    frame, rng = panel(design, 12), np.random.default_rng(1)
    for name in ("a", "y"):
        frame[name] += 1e8 * (rng.normal(size=99)[frame.worker] + rng.normal(size=99)[frame.firm])
    exact = Dummies(frame, ["a", "b"], ["worker", "firm"])
    for data in (frame, [frame[:31], frame[31:]]):
        assert_exact(result := so.regress(data, formula=TWO), exact)
        assert_exact_clusters(result, data, exact)


@pytest.mark.parametrize("unit", ["int", "date"])
def test_a_clock_keeps_its_digits(unit):
    frame = panel("singletons", 12)
    ticks = 1_700_000_000 * 10**9 + frame.worker * 10**9 + (1000 * frame.a).astype(int)
    frame["a"] = ticks if unit == "int" else ticks.astype("M8[ns]")
    values = np.array([Fraction(tick, 1 if unit == "int" else 86400 * 10**9) for tick in ticks.tolist()])
    exact = Dummies(frame, ["a", "b"], ["worker", "firm"], columns={"a": values})
    assert_exact(result := so.regress([frame[:20], frame[20:]], formula=TWO), exact)
    assert_exact_clusters(result, frame, exact)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(2, 9), st.booleans())
def test_any_factors_leave_the_residuals_of_their_dummies(seed, n_factors, n_levels, weighted):
    rng = np.random.default_rng(seed)
    names = [f"f{j}" for j in range(n_factors)]
    frame = pd.DataFrame({name: rng.geometric(2 / (n_levels + 2), 90) for name in names})
    frame = frame.assign(a=rng.normal(size=90), y=rng.normal(size=90), w=rng.uniform(0.01, 9, 90) ** weighted)
    kept = without_singletons(frame, names)
    reference = smf.wls("y ~ a + " + " + ".join(f"C({name})" for name in names), kept, weights=kept.w).fit()
    cuts = np.sort(rng.integers(90, size=3))
    chunks = [frame[start:stop] for start, stop in zip([0, *cuts], [*cuts, 90], strict=True)]
    model = so.LinearRegression(formula="y ~ a | " + " + ".join(names))
    for chunk in chunks:
        model.partial_fit(chunk, sample_weight="w")
    assert model.result().nobs == len(kept)
    assert_allclose(
        [model.coef_[0], model.result().ss_residual], [reference.params["a"], reference.ssr], rtol=1e-8
    )


def test_a_crossing_has_a_level_for_each_pair():
    frame = panel(n_workers=20).assign(state=lambda f: np.where(f.worker % 2, "odd", "even"))
    result = so.regress(frame, formula="y ~ a | worker + firm + state:year")
    assert result.absorbed == {"worker": 20, "firm": 10, "state:year": 10}
    assert_exact(result, Dummies(frame, ["a"], list(result.absorbed)))
    assert result.effects("year:state")["level"][:2].tolist() == ["even:2000", "even:2001"]
    assert_array_equal(so.regress(frame, "y", "a", absorb=list(result.absorbed)).params, result.params)


def long_chain(n_firms):
    rng = np.random.default_rng(0)
    worker = np.arange(4 * n_firms) // 4
    frame = pd.DataFrame(
        {"worker": worker, "firm": rng.permutation(n_firms + 1)[worker + np.arange(len(worker)) % 4 // 2]}
    )
    return frame.assign(
        a=rng.normal(size=len(frame)), b=rng.normal(size=len(frame)), y=rng.normal(size=len(frame))
    )


def test_a_long_chain_is_solved_like_the_pairs_that_it_leaves_free():
    frame = long_chain(30_000)
    result, pairs = so.regress(frame, formula=TWO), so.regress(frame, formula="y ~ a + b | worker:firm")
    assert result.df_resid == pairs.df_resid
    assert_allclose(result.std_errors, pairs.std_errors, rtol=1e-12)
    assert_allclose(result.predict(frame), pairs.predict(frame), atol=1e-9)


def test_a_solve_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(solving, "EFFORTS", solving.EFFORTS[:1])
    with pytest.raises(ValueError, match="did not converge"):
        so.regress(long_chain(3000), formula=TWO)


@pytest.mark.parametrize("design", ["easy", "chained"])
def test_any_thread_count_gives_the_same_bits(design):
    frame = panel(design, 60_000)
    one, three = (
        so.regress(
            frame,
            formula="y ~ a + b | worker + firm + year | x ~ z1",
            cluster=["worker", "firm"],
            n_threads=n,
        )
        for n in (1, 3)
    )
    assert_array_equal(one.cov_params(), three.cov_params())
    assert_array_equal(one.effects("firm")["estimate"], three.effects("firm")["estimate"])


def untidy():
    """With text ids, gaps, rows to leave out, and a listed factor of which a level comes late."""
    frame = panel("singletons").assign(
        worker=lambda f: "w" + f.worker.astype(str), firm=lambda f: f.firm.astype(float)
    )
    frame["kind"] = np.where(frame.b > 0, "p", np.where((frame.index > 90) & (frame.a > 0), "late", "q"))
    frame.loc[[3, 50], "firm"], frame.loc[7, "worker"], frame.loc[[3, 20], "a"] = np.nan, None, np.nan
    return frame


UNTIDY = {"formula": "y ~ a + kind | worker + firm", "where": "z1 < 1.5"}


def assert_like_untidy(result):
    kept = without_singletons(untidy().dropna().query("z1 < 1.5"), ["worker", "firm"])
    reference = smf.ols("y ~ a + kind + C(worker) + C(firm)", kept).fit()
    names = ["a", "kind[T.p]", "kind[T.q]"]
    assert_allclose(result.params, reference.params[names], rtol=1e-9)
    assert_allclose(result.std_errors, reference.bse[names], rtol=1e-9)
    assert result.nobs == len(kept)


@calls(but=["regress_by", "rolling"])
def test_every_call_gives_one_answer(fit):
    assert_like_untidy(fit(untidy(), cuts=[10, 11, 60, 100], **UNTIDY))


@containers()
def test_every_container_gives_one_answer(contain, tmp_path):
    frame, clusters = untidy(), ["worker", "year"]
    data, expected = contain(frame, tmp_path), so.regress(frame, **UNTIDY)
    assert_like_untidy(result := so.regress(data, **UNTIDY))
    assert result.missing_counts.to_dict() == expected.missing_counts.to_dict()
    robust = result.robust(contain(frame, tmp_path), cluster=clusters)
    assert_allclose(robust.std_errors, expected.robust(frame, cluster=clusters).std_errors, rtol=1e-10)
    for name in result.absorbed:
        assert_array_equal(result.effects(name)["level"], expected.effects(name)["level"])
        assert_allclose(result.effects(name)["estimate"], expected.effects(name)["estimate"], atol=1e-10)


def test_missing_levels_are_counted_or_refused():
    result = so.regress(untidy(), formula="y ~ a | worker + firm")
    assert dict(zip(*result.missing_counts.to_dict().values(), strict=True)) == {
        "y": 0,
        "a": 2,
        "worker": 1,
        "firm": 2,
    }
    assert result.n_dropped == 4
    with pytest.raises(ValueError, match="row 3: column 'firm' is missing"):
        so.regress(untidy(), formula="y ~ b | worker + firm", missing="raise")


KEYS = {
    "far apart": lambda ids: ids * 10**15 - 7,
    "unsigned": lambda ids: ids.astype(np.uint64) + np.uint64(2**63 - 5),
    "halves": lambda ids: ids / 2,
    "dates": lambda ids: np.datetime64("2020-01-01") + ids,
    "digits": lambda ids: ids.astype(str).astype(object),
    "long text": lambda ids: pa.chunked_array(
        [[f"employee {k:04}" for k in part] for part in np.split(ids, 2)]
    ),
    "categories": lambda ids: pd.Categorical([f"w{k:02}" for k in ids], [f"w{k:02}" for k in range(99)]),
    "polars text": lambda ids: pl.Series([f"é{k:02}" for k in ids], dtype=pl.Categorical),
}


@pytest.mark.parametrize("spell", KEYS.values(), ids=KEYS)
def test_levels_come_back_as_they_were_given(spell):
    frame = panel()
    keys = spell(frame.worker.to_numpy())
    result = so.regress({**frame, "worker": keys}, formula=TWO)
    found, expected = result.effects("worker"), so.regress(frame, formula=TWO).effects("worker")
    given = np.asarray(keys)[::5]
    assert dict(zip(found["level"].tolist(), found["estimate"], strict=True)) == pytest.approx(
        dict(zip(given.tolist(), expected["estimate"], strict=True))
    )


def test_a_level_is_known_by_its_spelling_in_every_chunk():
    frame = panel()
    chunks = [frame[:42], frame[42:77].astype({"worker": float}), frame[77:].astype({"worker": str})]
    assert_allclose(so.regress(chunks, formula=TWO).params, so.regress(frame, formula=TWO).params, rtol=1e-12)


def test_effects_are_those_of_dummies_with_the_constant_in_the_first_factor():
    frame = panel("disconnected")
    result = so.regress(frame, formula="y ~ a + b | firm + worker", weights="w")
    firm, worker = (result.effects(name).to_pandas().set_index("level") for name in ("firm", "worker"))
    of_workers = worker.estimate[frame.worker].to_numpy()
    fitted = frame[["a", "b"]] @ result.params + firm.estimate[frame.firm].to_numpy() + of_workers
    assert_allclose(fitted, smf.wls(DUMMIES, frame, weights=frame.w).fit().fittedvalues, rtol=1e-9)
    assert_allclose((frame.w * of_workers).groupby(frame.worker % 3).sum(), 0, atol=1e-10)
    assert firm.n.to_dict() == frame.firm.value_counts().to_dict()


def test_effects_that_the_rows_leave_open_are_said_to_be():
    frame = panel(n_workers=60).assign(born=lambda f: f.worker % 7, age=lambda f: f.year - f.born)
    with pytest.warns(so.AliasedWarning, match="one choice of many"):
        so.regress(frame, formula="y ~ a | born + age + year").effects("age")


def test_rows_that_cannot_be_predicted_say_why():
    frame = panel("disconnected")
    frame.loc[0, "worker"] = 500
    result, row = so.regress(frame, formula=TWO), frame[1:2]
    with pytest.raises(ValueError, match="'worker' is '99', a level unseen"):
        result.predict(row.assign(worker=99))
    assert np.isnan(result.predict(row.assign(worker=99), unseen="nan")).all()
    assert np.isnan(result.predict(row.assign(worker=np.nan))).all()
    both = result.predict(frame[1:].assign(worker=99, firm=99), unseen="baseline")
    assert both.mean() == pytest.approx(frame.y[1:].mean())
    for rows, cause in [(frame[:1], "singleton"), (row.assign(worker=1), "no chain")]:
        with pytest.warns(so.AliasedWarning, match=cause):
            assert np.isnan(result.predict(rows)).all()
    table = result.intervals(row)
    assert table["fitted"] == result.predict(row)
    assert np.isnan(table["low"])
    assert "NaN because" in table.title


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_term_that_the_factors_span_is_aliased_and_named(dtype):
    frame = without_singletons(panel("chained"), ["worker", "firm"]).assign(
        c=lambda f: (np.sin(f.worker) + np.cos(f.firm)).astype(dtype), d=lambda f: f.a + f.firm
    )
    with pytest.warns(so.AliasedWarning, match="absorbed factors: 'c', 'd'"):
        result = so.regress(frame, formula="y ~ c + a + b + d | worker + firm", cluster="worker")
    assert_allclose(
        result.std_errors[1:3], so.regress(frame, formula=TWO, cluster="worker").std_errors, rtol=1e-10
    )
    assert "spanned by the absorbed factors: 'c'" in " ".join(str(result.summary()).split())
    assert np.isfinite(result.predict(frame)).all()
    with pytest.warns(so.AliasedWarning, match="cannot estimate 1 of"):
        assert np.isnan(result.predict(frame[:1].assign(c=5.0))).all()


def test_a_response_that_is_fitted_exactly_is_a_perfect_fit():
    frame = panel().assign(a=lambda f: (8 * f.a).round(), y=lambda f: 3 * f.a + f.worker**2 - 7 * f.firm)
    result = so.regress(frame, formula="y ~ a | worker + firm", cluster="year")
    assert (result.params[0], result.ss_residual, result.std_errors[0]) == (3, 0, 0)


def test_frequency_weights_repeat_rows_and_so_make_no_singletons():
    frame = panel("singletons").assign(w=lambda f: 1 + f.index % 3)
    repeated = frame.loc[frame.index.repeat(frame.w)]
    ours = so.regress(frame, formula=TWO, weights="w", weight_kind="frequency", cluster="firm")
    theirs = so.regress(repeated, formula=TWO, cluster="firm")
    assert (ours.nobs, ours.df_resid, ours.absorbed) == (theirs.nobs, theirs.df_resid, theirs.absorbed)
    assert_allclose(ours.std_errors, theirs.std_errors, rtol=1e-10)


def test_the_figures_of_the_fit_are_those_with_dummies():
    frame = panel("singletons")
    kept = without_singletons(frame, ["worker", "firm"])
    result, reference = (
        so.regress(frame, formula=TWO, weights="w"),
        smf.wls(DUMMIES, kept, weights=kept.w).fit(),
    )
    for name in ("rsquared", "rsquared_adj", "llf", "aic", "bic", "df_resid"):
        assert getattr(result, name) == pytest.approx(getattr(reference, name), rel=1e-9)
    assert result.fvalue == pytest.approx(reference.f_test("a = 0, b = 0").fvalue)
    assert result.descriptives["mean"][0] == pytest.approx(np.average(kept.y, weights=kept.w))
    assert result.anova["ss"][:3].sum() == pytest.approx(reference.centered_tss)
    assert "Absorbed: worker (" in str(result.summary())
    assert result.to_dict()["n_singletons"] == 7


def test_other_models_of_the_same_sums():
    frame = panel()
    whole, small = so.regress(frame, formula="y ~ z1 + a + b | worker + firm"), so.regress(frame, formula=TWO)
    assert_allclose(
        whole.submodel(["a", "b"]).robust(frame).std_errors, small.robust(frame).std_errors, rtol=1e-10
    )
    assert_allclose(whole.submodel(["a", "b"]).predict(frame), small.predict(frame), rtol=1e-9)
    changes = whole.blocks(["a", "b"], "z1").changes
    assert changes["rsquared_change"][1] == pytest.approx(whole.rsquared - small.rsquared)
    assert (changes["f_change"][1], changes["df2"][1]) == (pytest.approx(whole["z1"].t ** 2), whole.df_resid)
    steps = whole.stepwise("forward", 1.0)
    assert steps.changes["p"][-1] == pytest.approx(steps.final.pvalues[-1])


def test_ridge_penalizes_only_the_listed_terms():
    frame = panel()
    X = pd.get_dummies(frame[["a", "b", "worker"]], columns=["worker"], dtype=float).to_numpy()
    slopes = np.linalg.solve(X.T @ X + np.diag([30.0] * 2 + [0] * 24), X.T @ frame.y)
    table = frame[["a", "worker", "b"]]
    for data, absorb in [(table, "worker"), (table.to_numpy(), [1])]:
        model = (
            so.Ridge(30.0, absorb=absorb)
            .partial_fit(data[:50], frame.y[:50])
            .partial_fit(data[50:], frame.y[50:])
        )
        assert_allclose(model.coef_, slopes[:2], rtol=1e-10)
        assert_allclose(model.predict(data), X @ slopes, rtol=1e-9)
        assert model.score(data, frame.y) == pytest.approx(1 - np.var(frame.y - X @ slopes) / np.var(frame.y))


def test_several_responses_share_the_factors():
    frame = panel()
    model = so.LinearRegression(absorb=["worker", "firm"]).fit(
        frame[["a", "b", "worker", "firm"]], frame[["y", "x"]]
    )
    expected = so.regress(frame, formula=TWO.replace("y", "x"))
    assert_allclose(
        model.predict(frame[["a", "b", "worker", "firm"]])[:, 1], expected.predict(frame), rtol=1e-9
    )
    assert_allclose(model.result("x").std_errors, expected.std_errors)


def test_a_saved_fit_does_all_that_it_did(tmp_path):
    frame = untidy()
    result = so.regress(
        frame, formula="y ~ a | worker + firm + kind:year | x ~ z1", weights="w", cluster="year"
    )
    for twin in (saved_and_loaded(result, tmp_path), pickle.loads(pickle.dumps(result))):
        assert twin.to_dict() == result.to_dict()
        assert twin.effects("worker").to_dict() == result.effects("worker").to_dict()


def test_a_chunk_that_fails_leaves_the_model_as_it_was():
    frame = panel()
    model = so.LinearRegression(formula=TWO).partial_fit(frame[:60])
    snapshot = model.result()
    before = snapshot.effects("worker").to_dict()
    with pytest.raises(ValueError, match="infinite"):
        model.partial_fit([frame[60:90], frame[90:].assign(a=np.inf)])
    assert_allclose(model.partial_fit(frame[60:]).coef_, so.regress(frame, formula=TWO).params, rtol=1e-12)
    assert snapshot.effects("worker").to_dict() == before


def test_with_one_factor_each_row_has_the_influence_that_it_has_among_dummies():
    frame = panel()
    result = so.regress(frame, formula="y ~ a + b | worker", weights="w")
    listed = so.regress(frame, formula="y ~ a + b + C(worker)", weights="w")
    ours, theirs = (fit.influence(frame, dfbetas=True) for fit in (result, listed))
    for name in ours:
        assert_allclose(ours[name], theirs[name][:, 1:3] if name == "dfbetas" else theirs[name], rtol=1e-8)
    assert_allclose(result.robust(frame, kind="HC3").std_errors, listed.robust(frame).std_errors[1:3])
    assert result.diagnose(frame).press == pytest.approx(listed.diagnose(frame).press)


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_residual_checks_are_those_of_dummies_but_for_leverage(weights):
    frame = panel("singletons")
    kept = without_singletons(frame, ["worker", "firm"])
    result = so.regress(frame, formula=TWO, weights=weights)
    ours, theirs = result.diagnose(frame), so.regress(kept, formula=DUMMIES, weights=weights).diagnose(kept)
    for name in ("durbin_watson", "skewness", "kurtosis", "share_beyond_2"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-9)
    for name in ("white", "jarque_bera", "reset"):
        assert getattr(ours, name).pvalue == pytest.approx(getattr(theirs, name).pvalue, rel=1e-7)
    assert np.isnan(ours.press)
    assert "leverage is not known" in ours.reasons["press"]
    assert ours.outliers["row"][0] == np.nanargmax(abs(result.influence(frame)["standardized"]))
    assert "Durbin" in str(ours.summary())
    with pytest.raises(ValueError, match="HC3 errors need each row's leverage"):
        result.robust(frame, kind="HC3")
    with pytest.raises(ValueError, match="not what the model was fitted on"):
        result.diagnose(frame.assign(firm=frame.firm[::-1].to_numpy()))


def test_the_command_absorbs_clusters_and_saves_effects(tmp_path):
    frame, path, effects = panel(), tmp_path / "panel.csv", tmp_path / "effects.csv"
    frame[["y", "a", "b", "worker", "firm", "year"]].to_csv(path, index=False)
    flags = [
        "-y",
        "y",
        "--absorb",
        "worker",
        "firm",
        "--cluster",
        "worker",
        "--cluster",
        "year",
        "--diagnose",
    ]
    printed = command(path, *flags, "--effects", effects, "--html", tmp_path / "page.html")
    assert "clustered by worker (24 clusters) and year (5 clusters)" in " ".join(printed.out.split())
    expected = so.regress(frame, formula=TWO).effects("firm")["estimate"]
    assert_allclose(pd.read_csv(effects).query("factor == 'firm'").estimate, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "y ~ a | b"}, "each is alone in a level of 'b'"),
        ({"formula": "y ~ a | y"}, "both the response and an absorbed factor"),
        ({"formula": "y ~ a | wroker"}, "did you mean 'worker'"),
        ({"formula": "y ~ a | worker^year"}, "write a:b"),
        ({"formula": "y ~ a | worker[b]"}, "a slope for each level"),
        ({"formula": "y ~ a | worker | firm"}, "must have the form"),
        ({"formula": "y ~ a |"}, "must have the form"),
        ({"formula": "y ~ a | ."}, "must name its terms"),
        ({"formula": TWO, "absorb": "year"}, "either in absorb, or after"),
        ({"formula": TWO, "durbin_watson": True}, "diagnose"),
    ],
)
def test_an_unclear_model_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        so.regress(panel(), **options)


def test_what_cannot_absorb_says_so():
    frame = panel()
    with pytest.raises(ValueError, match="regress_by takes no absorbed"):
        so.regress_by(frame, formula=TWO, by="year")
    with pytest.raises(ValueError, match="differ in their absorbed factors"):
        so.regress(frame, formula=TWO).merge(so.regress(frame, formula="y ~ a + b | worker"))
    with pytest.raises(ValueError, match="by name"):
        so.regress(frame, formula=TWO).predict(frame[["a", "b", "worker", "firm"]].to_numpy())


def test_more_levels_than_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(tallies, "MAX_BYTES", 2000)
    with pytest.raises(ValueError, match=r"'worker' has at least 24 levels.*the limit is"):
        so.regress(panel(), formula=TWO)


def test_many_named_levels_point_to_absorb():
    frame = panel(n_workers=200)
    with allowing_aliases():
        text = str(so.regress(frame, formula="y ~ a + C(worker)").summary())
    assert len(text.splitlines()) < 120
    assert "absorb it" in " ".join(text.split())
    with pytest.raises(ValueError, match="name it in absorb"):
        so.regress(panel(n_workers=11_000, n_years=2), formula="y ~ a + C(worker)")
