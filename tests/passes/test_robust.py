import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from residual_references import Reference, chunks_of, mixed_frame

import streamols as so
from streamols._passes import clustering


@pytest.mark.parametrize("weights", [None, "table"])
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "cluster", "HAC"])
def test_errors_and_tests_agree_with_statsmodels_on_real_data(diamonds, kind, weights):
    frame, formula = diamonds[::20], "price ~ cut + carat + depth"
    groups = frame["x"].factorize()[0]
    settings = {"cluster": {"groups": groups}, "HAC": {"maxlags": 8, "use_correction": False}}.get(kind)
    model = smf.wls(formula, frame, weights=frame[weights] if weights else 1.0)
    theirs = model.fit(cov_type=kind, cov_kwds=settings, use_t=True)
    result = so.regress(frame, formula=formula, weights=weights)
    ours = result.robust(chunks_of(frame, 500), kind=kind, cluster="x" if kind == "cluster" else None)
    assert_allclose(ours.params, result.params, rtol=0)
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-8)
    assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-7)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-8)
    assert ours.fvalue == pytest.approx(float(theirs.fvalue), rel=1e-8)
    assert {"HAC": "Newey-West, 8 lags", "cluster": "clustered"}.get(kind, kind) in ours.summary()


@pytest.mark.parametrize(
    "relabel",
    [
        lambda firm: firm * 2**53 + 1,
        lambda firm: firm.astype(np.uint64) + np.uint64(2**63),
        lambda firm: firm / 4,
        lambda firm: firm.map("firm {}".format),
        lambda firm: firm.astype("Int32"),
        lambda firm: pd.Categorical(firm, categories=range(999, -1, -1)),
        lambda firm: pd.to_datetime(firm, unit="D"),
    ],
)
def test_clusters_may_be_labelled_in_any_way(rng, relabel):
    frame = mixed_frame(rng, 400)
    result = so.regress(frame, "y", ["a", "b"])
    expected = result.robust(frame, cluster=frame["firm"].tolist()).std_errors
    chunks = chunks_of(frame.assign(firm=relabel(frame["firm"])), 33)
    assert_allclose(result.robust(chunks, cluster="firm").std_errors, expected, rtol=1e-12)


@pytest.mark.parametrize(("first", "second"), [("int8", "float32"), ("M8[s]", "M8[ns]")])
def test_a_cluster_is_the_same_whatever_a_chunks_dtype(rng, first, second):
    frame = mixed_frame(rng, 200)
    result = so.regress(frame, "y", ["a", "g"])
    labels = frame["firm"].astype(first)
    chunks = [frame.assign(firm=labels)[:90], frame.assign(firm=labels.astype(second))[90:]]
    assert_allclose(*(result.robust(data, cluster="firm").std_errors for data in (chunks, frame)))


def test_a_cluster_for_each_row_gives_hc1(rng):
    x, y = rng.normal(size=(2, 300_000))
    result = so.regress(x, y)
    chunks = ((x[k : k + 9000, None], y[k : k + 9000]) for k in range(0, len(x), 9000))
    clustered = result.robust(chunks, cluster=rng.permutation(len(x)) << 20)
    assert_allclose(clustered.std_errors, result.robust(x, y, kind="HC1").std_errors, rtol=1e-11)


def test_lags_may_span_nearly_all_rows(rng):
    x, y = rng.normal(size=(2, 400))
    covariance = Reference(np.column_stack([x**0, x]), y).covariance("HAC", lags=399)
    assert_allclose(so.regress(x, y).robust(x, y, lags=399).std_errors ** 2, covariance.diagonal(), rtol=1e-9)


def test_a_leverage_of_one_leaves_only_hc0_and_hc1():
    x, y = [0, 0, 0, 0, 1], [1.0, 2, 4, 3, 9]
    result = so.regress(x, y)
    for kind in ("HC2", "HC3"):
        robust = result.robust(x, y, kind=kind)
        assert np.isnan(robust.std_errors).all()
        assert "leverage of 1" in " ".join(str(robust.summary()).split())
    assert_allclose(result.robust(x, y, kind="HC0").std_errors, np.sqrt(5) / 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "hc4"}, "no kind of robust error 'hc4'"),
        ({"kind": "cluster"}, "needs cluster"),
        ({"kind": "HC3", "cluster": "firm"}, "only to kind='cluster'"),
        ({"kind": "HC1", "lags": 2}, "only to kind='HAC'"),
        ({"lags": -1}, "whole number"),
        ({"lags": 1.5}, "whole number"),
        ({"lags": 10**12}, "below the 40 rows"),
        ({"cluster": "frim"}, "did you mean 'firm'"),
        ({"cluster": [1, 2]}, "40 rows, but the cluster has 2"),
        ({"cluster": [1] * 40}, "at least 2 clusters"),
        ({"cluster": ["a", "b", "c", None] * 10}, "row 3: the cluster is missing"),
        ({"cluster": [1, np.nan] * 20}, "row 1: the cluster is missing"),
    ],
)
def test_bad_options_are_named(rng, options, message):
    frame = mixed_frame(rng, 40)
    with pytest.raises(ValueError, match=message):
        so.regress(frame, "y", "a").robust(frame, **options)


def test_a_dropped_row_needs_no_cluster(rng):
    frame = mixed_frame(rng, 40).astype({"firm": float})
    frame.loc[5, ["y", "firm"]] = np.nan
    result = so.regress(frame, "y", "a")
    assert_allclose(*(result.robust(data, cluster="firm").std_errors for data in (frame, frame.dropna())))


def test_newey_west_refuses_fractional_frequencies(rng):
    frame = mixed_frame(rng, 40)
    with pytest.raises(ValueError, match="row 0: the weight is not whole"):
        so.regress(frame, "y", "a", weights="w", weight_kind="frequency").robust(frame, kind="HAC")


def test_too_many_clusters_are_refused(rng, monkeypatch):
    monkeypatch.setattr(clustering, "MAX_SUMS", 100)
    x, y = rng.normal(size=(2, 50))
    with pytest.raises(ValueError, match="50 clusters"):
        so.regress(x, y).robust(x, y, cluster=np.arange(50))


@pytest.mark.parametrize("kind", ["HC3", "cluster", "HAC"])
def test_a_model_without_terms_has_no_errors(rng, kind):
    frame = mixed_frame(rng, 50)
    empty = so.regress(frame, "y", ["a"], fit_intercept=False).stepwise(p_enter=1e-99).final
    result = empty.robust(frame, kind=kind, cluster="firm" if kind == "cluster" else None)
    assert result.std_errors.shape == (0,)
    assert "y = 0" in result.summary()


@pytest.mark.parametrize("intercept", [True, False])
def test_levels_that_are_the_clusters_have_no_errors(rng, intercept):
    frame = mixed_frame(rng, 3000)
    result = so.regress(frame, "y", ["g"], fit_intercept=intercept).robust(frame, cluster="g")
    for figures in (result.std_errors, result.pvalues, result.cov_params(), result.term_tests["p"]):
        assert np.isnan(figures).all()
    assert np.isnan(result.f_test("g[q]").pvalue)
    assert "There is no standard error for" in result.summary()


@pytest.mark.parametrize(("spread", "is_lost"), [(0, True), (1e-4, False)])
def test_a_level_without_residuals_is_not_significant(rng, spread, is_lost):
    frame = mixed_frame(rng, 300)
    frame.loc[frame["g"] == "p", "y"] *= spread
    result = so.regress(frame, "y", ["g"]).robust(frame, kind="HC0")
    groups = frame.groupby("g")["y"]
    first, *others = groups.var(ddof=0) / groups.size()
    expected = np.sqrt([np.nan if is_lost else first, *np.add(others, first)])
    assert_allclose(result.std_errors, expected, rtol=1e-6)
    assert np.isnan(result.pvalues[0]) == is_lost
