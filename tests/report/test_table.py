import pickle

import numpy as np
import pytest

from streamols import Table
from streamols._report.formatting import number, probability


@pytest.fixture
def table():
    return Table({"term": ["a", "b"], "p": [0.5, np.nan], "d": np.eye(2)}, "Title", labels={"d": ["u", "v"]})


def test_frames_split_a_matrix(table):
    assert list(table.to_pandas()) == table.to_polars().columns == ["term", "p", "d[u]", "d[v]"]
    assert table.to_polars()["term"].to_list() == ["a", "b"]


def test_plain_values_and_pickles(table):
    restored = pickle.loads(pickle.dumps(table))
    assert restored.to_dict() == {"term": ["a", "b"], "p": [0.5, None], "d": [[1, 0], [0, 1]]}
    assert str(restored) == str(table)
    assert not restored["p"].flags.writeable


def test_a_long_table_is_neither_copied_nor_printed_whole():
    values = np.arange(1e6)
    table = Table({"x": values})
    assert np.shares_memory(table["x"], values)
    assert values.flags.writeable
    assert "1,000,000 rows" in str(table)
    assert len(str(table).splitlines()) < 30 > table._repr_html_().count("<tr>")


def test_columns_must_be_equally_long():
    with pytest.raises(ValueError, match="equally long"):
        Table({"a": [1], "b": [1, 2]})


def test_numbers_of_any_size_stay_readable():
    values = [-0.0, 60.0, 11256.9783, 858473135517.4, 1.23456789e-9, -1.23456789e160, np.inf]
    texts = ["0", "60", "11256.98", "858473135517", "1.23457e-09", "-1.23457e+160", "inf"]
    assert list(map(number, values)) == texts
    assert [probability(1.23456e-250), probability(0.0)] == ["1.235e-250", "<1e-300"]
