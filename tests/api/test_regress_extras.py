"""Robust errors in one call, a term's row, and the count of missing values."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from calls import assert_like_statsmodels, calls
from containers import as_arrow, every_container, every_rereadable
from sales import sales

import streamols as so


@pytest.fixture
def frame():
    return sales()


@every_rereadable
@pytest.mark.parametrize(
    ("options", "cov_type", "cov_kwds"),
    [
        ({"robust": "HC1"}, "HC1", None),
        ({"robust": True}, "HC3", None),
        ({"cluster": "firm"}, "cluster", {"groups": sales().firm}),
        ({"lags": 3}, "HAC", {"maxlags": 3}),
    ],
    ids=["HC1", "default", "cluster", "lags"],
)
def test_regress_makes_the_second_pass_itself(frame, tmp_path, contain, options, cov_type, cov_kwds):
    result = so.regress(contain(frame, tmp_path), formula="y ~ a + town", weights="w", **options)
    reference = smf.wls("y ~ a + town", frame, weights=frame.w).fit(cov_type=cov_type, cov_kwds=cov_kwds)
    assert_like_statsmodels(result, reference)


def test_it_is_the_same_as_calling_robust_next(frame):
    X, y, w, firm = (frame[names].to_numpy() for names in (["a", "b"], "y", "w", "firm"))
    expected = so.regress(X, y, weights=w).robust(X, y, weights=w, cluster=firm)
    assert so.regress(X, y, weights=w, cluster=firm).to_dict() == expected.to_dict()


@pytest.mark.parametrize("options", [{"robust": "HC3"}, {"cluster": "firm"}, {"lags": 0}])
@pytest.mark.parametrize("stream", [lambda f: iter([f[:45], f[45:]]), lambda f: as_arrow(f).to_reader(45)])
def test_data_that_serves_one_pass_is_refused_unread(frame, stream, options):
    data = stream(frame)
    with pytest.raises(ValueError, match=r"twice|once|one pass|second pass|two passes"):
        so.regress(data, "y", ["a"], **options)
    assert so.regress(data, "y", ["a"]).nobs == 90


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"robust": "HC9"}, "HC3"),
        ({"cluster": "frim"}, "frim"),
        ({"robust": "HC1", "cluster": "firm"}, "cluster"),
    ],
)
def test_errors_that_do_not_exist_are_refused(frame, options, named):
    with pytest.raises(ValueError, match=named):
        so.regress(frame, "y", ["a"], **options)


def test_a_missing_cluster_label_names_a_fix_that_works(frame):
    frame["firm"] = frame.firm.mask(frame.index == 7)
    with pytest.raises(ValueError, match="where"):
        so.regress(frame, "y", ["a"]).robust(frame, cluster="firm")
    assert so.regress(frame, "y", ["a"], cluster="firm", where="not isnan(firm)").nobs == 89


@pytest.mark.parametrize("errors", [lambda r, _: r, so.Result.robust], ids=["plain", "robust"])
def test_a_terms_row_has_the_columns_of_the_coefficients(frame, errors):
    result = errors(so.regress(frame, formula="y ~ log(a) + town"), frame)
    table = result.coefficients
    for row, term in enumerate(result.terms):
        for column in table.columns:
            np.testing.assert_equal(getattr(result[term], column), table[column][row])


def test_an_unknown_term_is_a_key_error_that_lists_the_terms(frame):
    with pytest.raises(KeyError, match=r"town\[Elm\]"):
        so.regress(frame, "y", ["a", "town"])["twon"]


@pytest.fixture
def gaps(frame):
    for name, rows in {
        "y": [0],
        "b": range(30),
        "town": [0, 50, 89],
        "w": [60, 61],
        "day": range(80),
    }.items():
        frame.loc[list(rows), name] = None
    return frame.rename(columns={"b": "income"})


COUNTS = {"variable": ["y", "a", "income", "town", "w"], "n_missing": [1, 0, 30, 3, 2]}


@every_container
def test_missing_values_are_counted_for_each_variable(gaps, tmp_path, contain):
    result = so.regress(contain(gaps, tmp_path), "y", ["a", "income", "town"], weights="w")
    assert (result.missing_counts.to_dict(), result.n_dropped) == (COUNTS, 34)


@calls(but=["regress_by", "rolling", "command"])
def test_the_counts_add_up_over_parts(gaps, fit):
    assert fit(gaps, formula="y ~ a + income*town", weights="w").missing_counts.to_dict() == COUNTS


def test_excluded_rows_are_not_counted(gaps):
    result = so.regress(gaps, "y", ["income"], exclude_rows=range(10))
    assert result.missing_counts["n_missing"].tolist() == [0, 20]


def test_the_summary_names_the_column_that_costs_most(gaps):
    text = str(so.regress(gaps, "y", ["a", "income", "town"]).summary())
    notes = text[text.index("Rows used") : text.index("Model summary")]
    assert "income" in notes
    assert "30" in notes


@calls("regress", "fit", "command")
def test_so_does_the_error_when_no_row_is_left(gaps, fit):
    with pytest.raises(ValueError, match="income"):
        fit(gaps.assign(income=np.nan), formula="y ~ a + income")
