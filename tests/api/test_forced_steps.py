import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import streamols as so


@pytest.fixture
def data(rng):
    data = pd.DataFrame(rng.normal(size=(80, 5)), columns=["a", "b", "c", "idle", "y"])
    data["c"] += 2 * data.a - data.b
    return data.assign(y=data.y + 2 * data.a + data.b, g=rng.choice([*"pqr"], 80))


@pytest.mark.parametrize("method", ["forward", "backward", "both"])
def test_kept_terms_are_in_every_step(data, method):
    full = so.regress(data, "y")
    steps = full.stepwise(method, 0.001, 0.002, keep=["idle", "g"])
    assert all({"idle", "g[q]"} <= set(model.terms) for model in steps.models)
    assert "a" in steps.final
    assert "idle" not in full.stepwise(method, 0.001, 0.002).final
    first = smf.ols("y ~ idle + g" + " + a + b + c" * (method == "backward"), data).fit()
    assert steps.changes["f_change"][0] == pytest.approx(first.fvalue)
    assert "Kept in every step: idle, g." in steps.summary()


def test_a_kept_interaction_brings_its_parts(data):
    full = so.regress(data, formula="y ~ a + idle * g")
    assert full.stepwise(keep="g:idle").changes["entered"].tolist() == ["idle, g, idle:g", "a"]
    for name in ("g[q]", "y"):
        with pytest.raises(ValueError, match="whole terms"):
            full.stepwise(keep=name)


@pytest.mark.parametrize("intercept", [True, False])
def test_excluded_terms_have_the_collinearity_of_the_model_with_them(data, intercept):
    steps = so.regress(data, "y", fit_intercept=intercept).stepwise(keep=["c", "g"])
    rows = steps.excluded.to_pandas()
    columns = pd.get_dummies(data, prefix_sep="[", dtype=float).rename(columns=lambda n: n + "]" * ("[" in n))
    for row in rows.itertuples():
        X = columns[[*steps.models[row.step - 1].terms[intercept:], row.term]].to_numpy()
        X = X - X.mean(axis=0) * intercept
        vif = np.diag(np.linalg.inv(X.T @ X)) * (X**2).sum(axis=0)
        assert (row.vif, row.min_tolerance) == pytest.approx((vif[-1], 1 / vif.max()))
    assert (rows.min_tolerance < 0.9 * rows.tolerance).any()


def test_the_report_has_collinearity_at_each_step(data):
    steps = so.regress(data, "y").blocks("a", "c")
    report = steps.summary(4, 0.01)
    assert f"{steps.final['c'].vif:.4g}" in report
    assert f"{steps.final.collinearity['condition_index'][-1]:.4g}" in report
    assert "Step 1: Collinearity" in report
    assert "99% CI low" in report
