"""The estimators take `read_options`, as `regress` does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamols as so

KINDS = [so.LinearRegression, so.Ridge, so.Lasso, so.ElasticNet, so.RidgeCV, so.LassoCV, so.ElasticNetCV]


@pytest.mark.parametrize("kind", KINDS)
def test_every_method_reads_a_file_as_it_is_told(kind, rng, tmp_path):
    frame = pd.DataFrame({"x": (x := rng.normal(size=60)), "y": 9 * x + rng.normal(size=60)})
    for name in "abcd":
        frame.to_csv(tmp_path / f"{name}.txt", sep="^", index=False)
    told = {"read_options": {"separator": "^"}}
    model = kind(formula="y ~ x").fit(tmp_path / "a.txt", **told).partial_fit(tmp_path / "b.txt", **told)
    expected = kind(formula="y ~ x").fit(pd.concat([frame, frame]))
    assert_allclose(model.predict(tmp_path / "c.txt", **told), expected.predict(frame))
    assert_allclose(model.score(tmp_path / "d.txt", **told), expected.score(frame))


@pytest.mark.parametrize("method", ["fit", "partial_fit", "predict", "score"])
def test_arrays_refuse_read_options(method):
    X, y = np.arange(4.0)[:, None], np.array([1.0, 2, 4, 3])
    call = getattr(so.LinearRegression().fit(X, y), method)
    with pytest.raises(ValueError, match="only to files"):
        call(*([X] if method == "predict" else [X, y]), read_options={"separator": ";"})
