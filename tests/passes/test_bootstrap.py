"""The bootstrap, against literal refits with the same counts."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from containers import every_container
from numpy.testing import assert_allclose, assert_array_equal
from sales import sales
from scipy import stats

import streamols as so

FORMULA = "y ~ town + a + b"


def split_mix(stream, place):
    x = stream + (np.asarray(place, np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def counts(rows, n_samples, seed, means=1.0):
    """Samples × rows."""
    streams = split_mix(split_mix(np.uint64(seed), [0]), rows)
    return stats.poisson.ppf((split_mix(streams, np.arange(n_samples)[:, None]) >> 11) / 2**53, means)


def refits(frame, formula, weights):
    """Of the samples that have full rank, by term."""
    model = smf.ols(formula, frame)
    fits = [np.linalg.lstsq(model.exog * w[:, None], model.endog * w, 1e-9) for w in np.sqrt(weights)]
    names = [name.replace("[T.", "[") for name in model.exog_names]
    return pd.DataFrame([fit[0] for fit in fits if fit[2] == len(names)], columns=names)


def assert_is_of(result, samples):
    kept = ~np.isnan(result.params)
    samples = samples[np.array(result.terms)[kept]]
    assert_allclose(result.cov_params()[np.ix_(kept, kept)], samples.cov(), rtol=1e-8)
    for alpha in (0.05, 0.3):
        expected = np.quantile(samples, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull").T
        assert_allclose(result.conf_int(alpha)[kept], expected, rtol=1e-8)
    assert_array_equal(
        np.c_[result.coefficients["ci_low"], result.coefficients["ci_high"]], result.conf_int()
    )


@every_container
def test_each_sample_is_a_refit_in_any_container(contain, tmp_path):
    frame = sales(700)
    result = so.regress(frame, formula=FORMULA).bootstrap(contain(frame, tmp_path), 70, seed=5)
    assert_is_of(result, refits(frame, FORMULA, counts(range(700), 70, 5)))


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0 + a", "y ~ 0 + town + b", "y ~ a * town + C(firm)"])
@pytest.mark.parametrize("kind", ["precision", "frequency"])
def test_weights_of_both_kinds(formula, kind):
    frame = sales(300).assign(w=lambda f: np.where(f.b > 1, 0, f.w**8))
    result = so.regress(frame, formula=formula, weights="w", weight_kind=kind).bootstrap(frame, 50, 2**64 - 1)
    w, rows = frame.w.to_numpy(), range(300)
    drawn = counts(rows, 50, 2**64 - 1, w) if kind == "frequency" else counts(rows, 50, 2**64 - 1) * w
    assert_is_of(result, refits(frame, formula, drawn))


def test_rows_keep_their_numbers_across_files_and_gaps(tmp_path):
    frame = sales(200).assign(b=lambda f: f.b.where(f.index % 7 > 0), twice=lambda f: 2 * f.a)
    for k in range(2):
        frame[100 * k : 100 * k + 100].to_csv(tmp_path / f"{k}.csv", index=False)
    with pytest.warns(UserWarning, match="twice"):
        result = so.regress(frame, formula="y ~ a + twice + town + b", where="a < 4.5")
    result, used = result.bootstrap(str(tmp_path / "*.csv"), 60), frame.dropna().query("a < 4.5")
    assert_is_of(result, refits(used, FORMULA, counts(used.index, 60, 0)))
    assert np.isnan(result.conf_int()[result.terms.index("twice")]).all()


def test_threads_change_nothing(rng):
    X, y = rng.normal(size=(3000, 3)), rng.normal(size=3000)
    one, three = (so.regress(X, y, n_threads=n).bootstrap(X, 200, y=y).conf_int() for n in (1, 3))
    assert_array_equal(one, three)


def test_a_far_origin_costs_no_digits():
    frame = sales().assign(a=lambda f: np.round(f.a * 64))
    far = frame.assign(a=frame.a + 2.0**45)
    near, far = (so.regress(f, formula=FORMULA).bootstrap(f, 50).conf_int()[1:] for f in (frame, far))
    assert_allclose(far, near, rtol=1e-10)


@pytest.mark.parametrize("count", [1, 40, 499, 501, 10**12])
def test_the_errors_approach_whites_for_any_frequency(count):
    frame = sales(400).assign(w=count)
    result = so.regress(frame, "y", ["a", "b"], weights="w", weight_kind="frequency")
    assert_allclose(
        result.bootstrap(frame, 4000).std_errors, result.robust(frame, kind="HC0").std_errors, 0.04
    )


def test_samples_that_lose_a_level_are_left_out_and_counted():
    frame = sales()
    frame.loc[3, "town"] = "Yew"
    drawn = counts(range(90), 200, 0)
    with pytest.warns(
        UserWarning, match=rf"{(drawn[:, 3] == 0).sum()} of the 200 .* determine 'town\[Yew\]'\."
    ):
        result = so.regress(frame, formula=FORMULA).bootstrap(frame, 200)
    assert_is_of(result, refits(frame, FORMULA, drawn))
    assert "samples were left out" in " ".join(str(result.summary()).split())
    frame.loc[:11, "town"] = list("cdefghijklmn")
    with pytest.raises(ValueError, match="too few samples remain"):
        so.regress(frame, formula=FORMULA).bootstrap(frame, 200)


def test_it_is_saved_with_its_samples(tmp_path):
    frame = sales()
    result = so.regress(frame, formula=FORMULA).bootstrap(frame, 100, 7)
    result.save(tmp_path / "model")
    for copy in (so.load(tmp_path / "model"), pickle.loads(pickle.dumps(result))):
        assert_array_equal(copy.conf_int(0.2), result.conf_int(0.2))
        assert "bootstrapped (100 samples, seed 7)" in " ".join(str(copy.summary()).split())
    with pytest.warns(UserWarning, match="needs at least 199 bootstrap samples"):
        result.conf_int(0.01)


def test_a_perfect_fit_has_no_error():
    frame = sales().assign(y=lambda f: 1 + 2 * f.firm)
    result = so.regress(frame, "y", "firm").bootstrap(frame, 50)
    assert_allclose(result.conf_int(), [[1, 1], [2, 2]])
    assert not result.std_errors.any()


@pytest.mark.parametrize(
    ("formula", "n_rows", "options", "message"),
    [
        ("y ~ a | firm", 90, {}, "absorbed factors"),
        ("y ~ 1 | a ~ b", 90, {}, "instruments"),
        ("y ~ a", 89, {}, "not what the model was fitted on"),
        ("y ~ a", 90, {"n_samples": 1}, "n_samples must be"),
        ("y ~ a", 90, {"n_samples": 10.0}, "n_samples must be"),
        ("y ~ a", 90, {"n_samples": 10**9}, "over 1 GiB"),
        ("y ~ a", 90, {"seed": -1}, "seed must be"),
        ("y ~ a", 90, {"seed": None}, "seed must be"),
    ],
)
def test_refusals(formula, n_rows, options, message):
    with pytest.raises(ValueError, match=message):
        so.regress(sales(), formula=formula).bootstrap(sales()[:n_rows], **options)
