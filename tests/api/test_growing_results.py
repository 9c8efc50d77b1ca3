"""A `Result` saves, loads, updates and merges."""

import os
import pickle
import pickletools
import stat

import numpy as np
import pytest
import statsmodels.formula.api as smf
from calls import assert_like_statsmodels, assert_same_fit, pickled, saved_and_loaded
from containers import as_csv, every_container
from fixtures.release_0_1_0 import CASES, FOLDER, N_SAVED
from sales import sales
from statsmodels.stats.stattools import durbin_watson

import streamols as so

MODEL = {"formula": "log(y) ~ log(a) + b*town", "weights": "w", "where": "firm > 1"}
carried = pytest.mark.parametrize("carry", [saved_and_loaded, pickled])


@pytest.fixture
def frame():
    frame = sales()
    frame.loc[[3, 70], "b"] = np.nan
    return frame


@carried
def test_a_loaded_result_does_all_that_the_first_did(frame, tmp_path, carry):
    result = so.regress(frame, baseline={"town": "Oak"}, durbin_watson=True, exclude_rows=[8], **MODEL)
    loaded = carry(result, tmp_path)
    assert type(loaded) is so.Result
    for use in [
        lambda r: r.to_dict(),
        lambda r: str(r.summary()) + str(r.explain()),
        lambda r: r.intervals(frame).to_dict(),
        lambda r: r.influence(frame).to_dict(),
        lambda r: r.robust(frame, cluster="firm").to_dict(),
        lambda r: r.diagnose(frame).to_dict(),
        lambda r: r.stepwise().final.to_dict(),
        lambda r: r.update(frame).to_dict(),
    ]:
        assert use(loaded) == use(result)


@carried
def test_read_options_are_saved(frame, tmp_path, carry):
    first, second = (as_csv(rows.fillna({"b": -999}), tmp_path) for rows in (frame[:45], frame[45:]))
    result = carry(so.regress(first, "y", ["b"], read_options={"missing_values": [-999]}), tmp_path)
    assert_like_statsmodels(result.update(second), smf.ols("y ~ b", frame).fit())


@every_container
def test_an_update_is_a_new_result_with_all_the_rows(frame, tmp_path, contain):
    first = so.regress(frame[:45], durbin_watson=True, **MODEL)
    before, updated = first.to_dict(), first.update(contain(frame[45:], tmp_path))
    used = frame[frame.firm > 1].dropna()
    reference = smf.wls("np.log(y) ~ np.log(a) + b*town", used, weights=used.w).fit()
    assert_like_statsmodels(updated, reference)
    assert updated.durbin_watson == pytest.approx(durbin_watson(reference.wresid))
    assert_like_statsmodels(updated.robust(frame), reference.model.fit(cov_type="HC3"))
    assert first.to_dict() == before


def test_a_merge_changes_neither_result(frame):
    parts = [so.regress(rows, **MODEL) for rows in (frame[frame.town != "Ash"], frame[frame.town == "Ash"])]
    before = [part.to_dict() for part in parts]
    assert_same_fit(parts[0].merge(parts[1]), so.regress(frame, **MODEL))
    assert [part.to_dict() for part in parts] == before
    assert parts[0].merge(parts[0]).nobs == 2 * parts[0].nobs


def test_an_update_may_bring_no_usable_row(frame):
    result = so.regress(frame, **MODEL)
    updated = (
        result.update(frame[:0]).update(frame[:5].assign(firm=1)).update(frame[:2].assign(firm=2, y=np.nan))
    )
    assert_same_fit(updated, result)
    assert (updated.n_excluded, updated.n_dropped) == (result.n_excluded + 5, result.n_dropped + 2)


def test_an_update_keeps_the_predictors_although_the_data_has_more(frame):
    updated = so.regress(frame[["a", "y"]][:45], "y").update(frame[45:])
    assert_like_statsmodels(updated, smf.ols("y ~ a", frame).fit())


def test_values_that_were_no_column_must_be_given_again(frame):
    X, y, w = (frame[names].to_numpy() for names in (["a", "firm"], "y", "w"))
    result = so.regress(X[:45], y[:45], weights=w[:45])
    assert_same_fit(result.update(X[45:], y[45:], weights=w[45:]), so.regress(X, y, weights=w))
    with pytest.raises(ValueError, match=r"\by\b|response"):
        result.update(X[45:], weights=w[45:])
    with pytest.raises(ValueError, match="weights"):
        result.update(X[45:], y[45:])


@carried
def test_a_namesake_is_not_taken_for_those_values(frame, tmp_path, carry):
    first, second = frame[:45], frame[45:]
    logged = carry(so.regress(first, np.log(first.y), ["a"]), tmp_path)
    with pytest.raises(ValueError, match=r"\by\b|response"):
        logged.update(second)
    assert_like_statsmodels(logged.update(second, np.log(second.y)), smf.ols("np.log(y) ~ a", frame).fit())
    with pytest.raises(ValueError, match="weights"):
        carry(so.regress(first, "y", ["a"], weights=1 / first.w), tmp_path).update(second)
    plain = carry(so.regress(first, first.y, ["a"], weights=first.w), tmp_path)
    assert_like_statsmodels(plain.update(second), smf.wls("y ~ a", frame, weights=frame.w).fit())


@carried
@pytest.mark.parametrize(("x", "y"), [(["a", "town"], "y"), (["y"], "a")])
def test_a_submodel_saves_and_updates_with_new_levels(frame, tmp_path, carry, x, y):
    early = frame.town != "Ash"
    smaller = carry(so.regress(frame[early], "y", ["a", "b", "town"]).submodel(x, y=y), tmp_path)
    assert_like_statsmodels(
        smaller.update(frame[~early]), smf.ols(f"{y} ~ {'+'.join(x)}", frame.dropna()).fit()
    )


def test_an_estimators_result_saves_and_updates_apart_from_it(frame, tmp_path):
    model = so.LinearRegression().fit(frame[["a"]][:45], frame[["y", "w"]][:45])
    loaded = saved_and_loaded(model.result("w"), tmp_path)
    with pytest.raises(ValueError, match="pass y again"):
        loaded.update(frame[45:])
    updated = loaded.update(frame[45:], frame[["y", "w"]][45:])
    assert_like_statsmodels(updated, smf.ols("w ~ a", frame).fit())
    assert model.n_samples_seen_ == 45


@carried
@pytest.mark.parametrize("errors", [{"kind": "HC1"}, {"cluster": "firm"}, {"lags": 2}])
def test_a_robust_result_saves_but_does_not_grow(frame, tmp_path, carry, errors):
    plain = so.regress(frame, **MODEL)
    loaded = carry(robust := plain.robust(frame, **errors), tmp_path)
    for call in (lambda: loaded.update(frame), lambda: loaded.merge(plain), lambda: plain.merge(loaded)):
        with pytest.raises(ValueError, match="robust"):
            call()
    assert loaded.to_dict() == robust.to_dict()
    assert loaded.intervals(frame).to_dict() == robust.intervals(frame).to_dict()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"formula": "log(y) ~ a + b*town"}, r"log\(a\)|predictors|formula"),
        ({"formula": "y ~ log(a) + b*town"}, r"log\(y\)|response|formula"),
        ({"formula": "log(y) ~ log(a) + b*town - 1"}, "intercept|formula"),
        ({"where": "firm > 2"}, "where|condition"),
        ({"where": None}, "where|condition"),
        ({"weight_kind": "frequency"}, "weight"),
        ({"durbin_watson": True}, "durbin_watson"),
    ],
)
def test_unlike_results_do_not_merge(frame, change, named):
    one, other = so.regress(frame, **MODEL), so.regress(frame, **MODEL | change)
    before = one.to_dict()
    with pytest.raises(ValueError, match=named):
        one.merge(other)
    assert one.to_dict() == before


def test_a_failed_update_changes_nothing(frame):
    result = so.regress(frame, **MODEL)
    before = result.to_dict()
    with pytest.raises(ValueError, match=r"log\(a\)"):
        result.update([frame.assign(town="Yew"), frame.assign(a=0.0)])
    with pytest.raises(ValueError, match="firm"):
        result.update(frame.drop(columns="firm"))
    assert result.to_dict() == before
    assert_same_fit(result.update(frame), so.regress([frame, frame], **MODEL))


def test_a_damaged_result_is_refused(frame, tmp_path):
    so.regress(frame, **MODEL).save(path := tmp_path / "model")
    path.write_bytes(path.read_bytes().replace(b"firm > 1", b"firm > 2"))
    with pytest.raises(ValueError, match=r"damaged|altered|checksum"):
        so.load(path)


@pytest.mark.skipif(os.name != "posix", reason="only there can a folder be synced")
def test_saving_syncs_the_folder_after_the_file(frame, tmp_path, monkeypatch):
    folders = []
    monkeypatch.setattr(os, "fsync", lambda file: folders.append(stat.S_ISDIR(os.fstat(file).st_mode)))
    so.LinearRegression().fit(frame[["a"]], frame.y).save(tmp_path / "model")
    assert folders == [False, True]


@pytest.mark.parametrize(
    "make",
    [
        lambda f: so.LinearRegression(),
        lambda f: so.Ridge().fit(f[["a", "town"]], f.y),
        lambda f: so.LinearRegression(formula="y ~ log(a)", where="a > 2").fit(f),
        lambda f: so.regress(f, "y", ["a", "town"]),
        lambda f: so.regress(f, "y", ["a", "town"]).submodel(["a"]),
        lambda f: so.regress(f, "y", ["a", "town"]).robust(f),
    ],
    ids=["unfitted", "ridge", "formula", "result", "submodel", "robust"],
)
def test_a_pickle_names_no_private_module(frame, make):
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(make(frame))) if isinstance(word, str)]
    assert [word for word in words if word.startswith("streamols._")] == []


@pytest.mark.parametrize("suffix", ["streamols", "pickle"])
@pytest.mark.parametrize("case", CASES)
def test_a_model_of_release_0_1_0_predicts_goes_on_and_merges(tmp_path, case, suffix):
    def old():
        path = FOLDER / f"{case}.{suffix}"
        return so.load(path) if suffix == "streamols" else pickle.loads(path.read_bytes())

    make, rows = CASES[case]
    early, late, whole = rows(0, N_SAVED), rows(N_SAVED, 100), make().fit(*rows(0, 100))
    assert (type(old()), old().get_params()) == (type(whole), whole.get_params())
    np.testing.assert_allclose(old().predict(early[0]), make().fit(*early).predict(early[0]), rtol=1e-10)
    grown = [
        old().partial_fit(*late),
        old().merge(make().fit(*late)),
        saved_and_loaded(old(), tmp_path).partial_fit(*late),
    ]
    for model in [*grown, make().fit(*late).merge(old())]:
        assert (model.terms_, model.n_samples_seen_) == (whole.terms_, whole.n_samples_seen_)
        np.testing.assert_allclose(model.coef_, whole.coef_, rtol=1e-10)
        np.testing.assert_allclose(model.predict(late[0]), whole.predict(late[0]), rtol=1e-10)
    for model in grown if case != "ridge" else ():
        found, expected = saved_and_loaded(model.result(), tmp_path), whole.result()
        assert_same_fit(found, expected)
        assert (found.n_dropped, found.n_excluded) == (expected.n_dropped, 0)
        assert "Rows used" in str(found.summary())
        if case == "serial":
            assert found.durbin_watson == pytest.approx(expected.durbin_watson)


def test_an_unfitted_pickle_of_release_0_1_0_fits(frame):
    model = pickle.loads((FOLDER / "unfitted.pickle").read_bytes())
    assert model.get_params() == so.LinearRegression(tolerance=1e-4).get_params()
    assert_like_statsmodels(model.fit(frame[["a"]], frame.y).result(), smf.ols("y ~ a", frame).fit())
