"""Fits that keep their incomplete rows, against pandas, which only prepares such a fit."""

import cases
import numpy as np
import pytest

import streamols as so

pd = pytest.importorskip("pandas")


def with_gaps(share):
    values = np.column_stack(cases.ordinary(1_000_000, 10))
    values[:, -1] += 3 * values[:, -1].std() * np.random.default_rng(1).normal(size=len(values))
    values[np.random.default_rng(0).random(values.shape) < share] = np.nan
    return pd.DataFrame(values, columns=[*(f"x{j}" for j in range(10)), "y"])


@pytest.mark.parametrize("share", [0.01, 0.1])
def test_pairwise_deletion(race, share):
    frame = with_gaps(share)
    race(lambda: so.regress(frame, "y", missing="pairwise").params, {"pandas corr": frame.corr}, target=5)


def test_mean_substitution(race):
    frame = with_gaps(0.1)
    race(
        lambda: so.regress(frame, "y", missing="mean").params,
        {"pandas fillna and cov": lambda: frame.fillna(frame.mean()).cov()},
    )
