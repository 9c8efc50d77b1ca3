"""Files that a fitted model meets."""

import numpy as np
import pytest

import streamols as so

GERMAN = "area;price\n950,5;10\n1.100;12\n1.250,5;15\n800;7\n"


@pytest.mark.parametrize(
    ("first", "separator"),
    [(GERMAN, ","), (GERMAN, "\t"), ('area,price\n"950,5",10\n1100,12\n"1250,5",15\n800,7\n', ",")],
)
def test_a_decimal_comma_does_not_carry_over_to_another_dialect(save, first, separator):
    result = so.regress(save(first), "price")
    later = save("area,price\n950.125,1\n800.250,2\n".replace(",", separator), "later.csv")
    for call in (result.predict, result.update):
        with pytest.raises(ValueError, match="read option decimal"):
            call(later)
    expected = result.predict({"area": [950.125, 800.25]})
    np.testing.assert_allclose(result.predict(later, read_options={"decimal": "."}), expected)


def test_a_decimal_comma_carries_over_to_the_same_dialect(save):
    result = so.regress(save(GERMAN), "price")
    assert result.predict(save("area;id\n1.100;a\n", "later.csv")) == result.predict({"area": [1100]})


@pytest.mark.parametrize("rows", ["", "1,,a,2\n2,,b,3\n", "1,2020-01-01,,2\n", "1,2020-01-01,a,\n"])
def test_a_file_without_usable_rows_adds_none(save, rows):
    header = "x,day,g,y\n"
    first = save(header + "".join(f"{i % 4},2020-01-{i + 10},{'ab'[i % 3 > 0]},{i * i}\n" for i in range(9)))
    result, later = so.regress(first, "y"), save(header + rows, "later.csv")
    updated = result.update(later)
    assert (updated.nobs, updated.n_dropped) == (9, rows.count("\n"))
    np.testing.assert_allclose(updated.params, result.params)
    model = so.LinearRegression(missing="drop").partial_fit(first, "y").partial_fit(later, "y")
    np.testing.assert_allclose(model.predict(first), result.predict(first))


def test_na_among_the_codes_of_clusters_asks_for_text_values(save):
    path = save("x,r,y\n" + "".join(f"{i},{['NA', 'EU', 'US'][i % 3]},{i * i}\n" for i in range(9)))
    result = so.regress(path, "y", ["x"])
    with pytest.raises(ValueError, match="text_values"):
        result.robust(path, cluster="r")
    assert "3 clusters" in str(result.robust(path, cluster="r", read_options={"text_values": "NA"}).summary())
