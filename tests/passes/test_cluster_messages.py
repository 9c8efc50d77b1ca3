import re

import pytest
from panels import panel

import streamols as so

FRAME = panel(n_workers=300)
BY_ROW_AND_BY_LEVEL = pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + C(worker)"])


@pytest.mark.parametrize("cluster", ["worker+year", "worker:year", FRAME[["worker", "year"]]])
def test_several_variables_in_one_point_to_a_list(cluster):
    with pytest.raises(ValueError, match=r"to cluster by each, give (a|the) list"):
        so.regress(FRAME, "y", "x", cluster=cluster)


@BY_ROW_AND_BY_LEVEL
@pytest.mark.parametrize("kind", [float, "string"])
def test_the_condition_advised_for_a_missing_label_works(formula, kind):
    frame = FRAME.assign(**{"the firm": FRAME.firm.astype(kind).mask(FRAME.index == 3)})
    with pytest.raises(ValueError, match=re.escape(where := "not isnan(`the firm`)")):
        so.regress(frame, formula=formula, cluster="the firm")
    result = so.regress(frame, formula=formula, cluster="the firm", where=where)
    assert result.n_excluded == 1
    assert "clustered by the firm" in repr(result)


@BY_ROW_AND_BY_LEVEL
def test_a_cluster_in_two_spellings_is_named(formula):
    with pytest.warns(UserWarning, match="'g' has both '013' and '13'"):
        so.regress(FRAME.assign(g=["13", "013", "7"] * 500), formula=formula, cluster="g")


def test_a_condition_that_leaves_only_singletons_is_blamed():
    with pytest.raises(ValueError, match="leaves one row for each level of 'worker'"):
        so.regress(FRAME, formula="y ~ x | worker + year", where="year == 2000")
