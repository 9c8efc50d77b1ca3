import numpy as np

import streamols as so


def test_new_rows_have_their_weights_though_all_fitted_ones_were_1():
    data = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5], "w": [1, 1, 1, 1]}
    result, new = so.regress(data, "y", weights="w"), {"x": [2, 2], "w": [1, 4]}
    high = result.intervals(new)["high"]
    assert high[1] < high[0]
    np.testing.assert_allclose(high, result.intervals({"x": [2, 2]}, weights=[1, 4])["high"])
