import numpy as np
import pytest

import streamols as so
from streamols._api.explaining import explain_with

SEVEN = {"x": [10, 12, 13, 16, 17, 20, 25], "y": [10, 22, 24, 27, 29, 33, 37]}


def explained(result, data, predict_at=None):
    return explain_with(result._solution, data and result._data(data, None, None, None), predict_at)


def tables(document):
    return [part for part in document.parts if isinstance(part, so.Table)]


def test_the_textbook_case_is_worked_in_full():
    document = explained(so.regress(SEVEN, "y"), SEVEN, [11, 14, 24])
    for words in [
        "25 37 625 925 Total 113 182 1983 3186",
        "1112b = 1736",
        f"456 = {1736**2 / 1112 / 7:.12g} + {456 - 1736**2 / 1112 / 7:.12g}",
        "When x rises by 1, the predicted y rises by 1.56115.",
    ]:
        assert words in document
    _, values = tables(document)
    assert values["x"].tolist() == [*SEVEN["x"], 11, 14, 24]
    assert values["fitted"] == pytest.approx((888 + 1736 * values["x"]) / 1112)
    assert values.to_dict()["Actual y"] == [*SEVEN["y"], None, None, None]


def test_the_working_table_has_only_the_rows_used_and_adds_up():
    data = {"x": [1, 2, np.nan, 4, 5, 6], "y": [9, 7, 1, 4, 4, 0], "w": [1, 2, 1, 0, 3, 1]}
    document = explained(so.regress(data, "y", "x", weights="w", where="y > 0"), data)
    working, _ = tables(document)
    assert working["x"][:-1].tolist() == [1, 2, 5]
    for name in ("w", "wx", "wy", "wx²", "wxy"):
        assert working[name][:-1].sum() == pytest.approx(working[name][-1])
    assert "the predicted y falls by" in document


def test_a_factor_has_predicted_values_but_no_slope():
    data = {"g": list("aabb"), "y": [1, 3, 6, 8]}
    document = explained(so.regress(data, "y"), data, {"g": "b"})
    [values] = tables(document)
    assert values["fitted"] == pytest.approx([2, 2, 7, 7, 7])
    assert "rises" not in document


def test_only_a_term_that_can_change_alone_is_put_in_words(rng):
    data = dict(zip("aby", rng.normal(size=(3, 20)), strict=True))
    document = so.regress(data, formula="y ~ a + I(a**2) + b").explain()
    assert "When b rises by 1, with the other terms held fixed" in document
    assert str(document).count("When") == 1


def test_many_rows_are_not_listed(rng):
    data = dict(zip("xy", rng.normal(size=(2, 51)), strict=True))
    assert tables(explained(so.regress(data, "y"), data)) == []


def test_other_rows_than_the_fitted_are_refused():
    with pytest.raises(ValueError, match="fitted"):
        explained(so.regress(SEVEN, "y"), {**SEVEN, "y": SEVEN["y"][::-1]})
