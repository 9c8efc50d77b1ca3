import warnings

import numpy as np
import pytest

import streamols as so


def table(*labels):
    x, y = np.random.default_rng(0).normal(size=(2, 5 * len(labels)))
    return {"g": [*labels] * 5, "x": x, "y": y}


@pytest.mark.parametrize("n_others", [1, 300])
@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + C(g)", "y ~ x | g"])
def test_an_id_spelled_in_two_ways_is_named_in_a_warning(formula, n_others):
    with pytest.warns(UserWarning, match="has both '013' and '13'"):
        so.regress(table("13", "013", *map(str, range(20, 20 + n_others))), formula=formula)


def test_letter_case_warns_unless_the_column_is_declared():
    data = table("north", "North", "south")
    with pytest.warns(UserWarning, match="'g' has both 'North' and 'north'.*categorical"):
        so.regress(data, formula="y ~ g")
    with warnings.catch_warnings(action="error"):
        so.regress(data, formula="y ~ g", categorical=["g"])
        so.regress(data, formula="y ~ C(g)")
