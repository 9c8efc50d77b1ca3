import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamols._core.levels.dictionary import MISSING, UNKNOWN, Dictionary

WHOLE = st.integers(-5, 5) | st.integers(-(2**63), 2**63 - 1) | st.sampled_from([-(2**63), 2**63 - 1])
TEXT = st.text("a\0é-019", max_size=22) | WHOLE.map(str) | st.integers(2**63 - 2, 2**64 + 2).map(str)


def number(dictionary, keys, **options):
    if not keys or not isinstance(keys[0], str):
        return dictionary.number(np.array(keys, np.int64), **options).tolist()
    encoded = [key.encode() for key in keys]
    offsets = np.cumsum([0, *map(len, encoded)])
    return dictionary.number(offsets, np.frombuffer(b"".join(encoded), np.uint8), **options).tolist()


@given(st.lists(st.lists(WHOLE) | st.lists(TEXT), max_size=5))
def test_keys_are_numbered_as_a_dict_of_their_spellings_would(chunks):
    dictionary, known = Dictionary(), {"": MISSING}
    for keys in chunks:
        assert number(dictionary, keys, grow=False) == [known.get(str(key), UNKNOWN) for key in keys]
        assert number(dictionary, keys) == [known.setdefault(str(key), len(known) - 1) for key in keys]
        dictionary = pickle.loads(pickle.dumps(dictionary)) if len(keys) % 2 else dictionary
    assert len(dictionary) == len(known) - 1


@pytest.mark.parametrize("step", [1, 10**9])
@pytest.mark.parametrize("n_keys", [7, 50_000])
def test_many_rows_are_numbered_by_first_appearance_on_any_threads(step, n_keys):
    rng = np.random.default_rng(0)
    values = rng.integers(n_keys, size=400_000) * step
    values[-5], missing = -step, rng.random(len(values)) < 0.01
    missing[-5], known = False, {}
    expected = [
        MISSING if gap else known.setdefault(v, len(known)) for v, gap in zip(values, missing, strict=True)
    ]
    for n_threads in (1, 3):
        assert Dictionary().number(values, missing=missing, n_threads=n_threads).tolist() == expected
