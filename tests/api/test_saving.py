import copy
import hashlib
import json
import os
import pickle
import struct
import tracemalloc
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exact import assert_ten_digits, exact_fit
from hypothesis import given
from hypothesis import strategies as st

import streamols as so
from streamols._data.atomic import atomic_write

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version-1.streamols"


def sales(start, stop):
    """Rows that are the same on every machine. The fixture holds the first 40, in a `tracker()`."""
    i = np.arange(start, stop)
    X = pd.DataFrame(
        {
            "größe": np.where(i == 7, np.nan, i * i % 17 / 4),
            "day": np.datetime64("2024-01-01") + (i * 5 % 23).astype("m8[D]"),
            "grade": pd.Categorical.from_codes(np.where(i < 40, i % 2, i % 3), ["low", "mid", "high"]),
        }
    )
    return X, pd.Series(i**3 % 31 + 0.5 * i, name="price"), 1.0 + i % 4


def tracker():
    return so.LinearRegression(missing="drop", baseline={"grade": "mid"}, durbin_watson=True)


def split(data):
    """A reader written from the documentation."""
    (length,) = struct.unpack_from("<Q", data, 16)
    return json.loads(data[24 : 24 + length]), data[24 + length : -32]


def join(header, arrays, version=1):
    text = json.dumps(header).encode()
    body = b"\x89STREAMOLS\r\n" + struct.pack("<IQ", version, len(text)) + text + arrays
    return body + hashlib.sha256(body).digest()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.streamols"


@pytest.fixture(params=["file", "pickle", "deepcopy"])
def revive(request, path):
    def through_file(model):
        model.save(path)
        return so.load(str(path))

    ways = {
        "file": through_file,
        "pickle": lambda m: pickle.loads(pickle.dumps(m)),
        "deepcopy": copy.deepcopy,
    }
    return ways[request.param]


@given(
    seed=st.integers(0, 1000),
    sizes=st.lists(st.sampled_from([0, 1, 7, 300, 5000]), min_size=1, max_size=4),
    p=st.sampled_from([1, 3, 8, 33]),
    scale=st.sampled_from([1, 1e-170, 1e160]),
    dtype=st.sampled_from(["f8", "f4", "i8"]),
    weighted=st.booleans(),
    serial=st.booleans(),
)
@pytest.mark.filterwarnings("ignore::streamols.AliasedWarning")
def test_a_model_that_stops_after_every_chunk_ends_on_the_same_bits(
    seed, sizes, p, scale, dtype, weighted, serial
):
    rng = np.random.default_rng(seed)
    steady, stopping = (so.LinearRegression(durbin_watson=serial) for _ in range(2))
    for n in [*sizes, 2]:
        X = rng.normal(1e3, 50, (n, p)).astype(dtype) + (17 * 10**17 if dtype == "i8" else 0)
        chunk = X, scale * rng.normal(size=(n, 2)), rng.uniform(size=n) if weighted else None
        steady.partial_fit(*chunk)
        stopping = pickle.loads(pickle.dumps(stopping)).partial_fit(*chunk)
    assert pickle.dumps(stopping) == pickle.dumps(steady)
    np.testing.assert_array_equal(stopping.coef_, steady.coef_)


def test_names_levels_and_dates_survive_and_a_new_level_can_follow(revive):
    steady = tracker().fit(*sales(0, 40))
    revived = revive(steady)
    for model in (steady, revived):
        model.partial_fit(*sales(40, 50)).merge(tracker().fit(*sales(50, 60)))
    assert revived.terms_ == ["größe", "day", "grade[low]", "grade[high]"]
    assert list(revived.feature_names_in_) == ["größe", "day", "grade"]
    np.testing.assert_array_equal(revived.predict(sales(0, 60)[0]), steady.predict(sales(0, 60)[0]))
    assert revived.result().n_dropped == 1
    assert revived.result().durbin_watson == steady.result().durbin_watson


def test_a_version_1_file_loads_and_resumes():
    model = so.load(VERSION_1).partial_fit(*sales(40, 60))
    X, y, w = (pd.DataFrame(part).drop(index=7) for part in sales(0, 60))
    days = X["day"].to_numpy().astype("M8[D]").astype(int)
    columns = [X["größe"], days, *((X["grade"] == level).astype(int) for level in ("low", "high"))]
    assert_ten_digits(model.result(), exact_fit(columns, y["price"], w[0]))
    assert model.get_params() == tracker().get_params()
    assert model.result().durbin_watson == pytest.approx(tracker().fit(*sales(0, 60)).result().durbin_watson)


@pytest.mark.parametrize(
    "model",
    [
        so.LinearRegression(),
        so.LinearRegression(fit_intercept=np.False_, tolerance=np.float32(1e-4), n_threads=np.int64(2)),
        so.LinearRegression(categorical=["a", 3], weight_kind="frequency", tolerance=0.1),
        so.Ridge(np.float64(0.1), categorical={"a", "b"}),
        so.Ridge(np.dtype(np.dtype(np.longdouble).name).type(1) / 3, categorical="\ud800\n"),
        so.Ridge(np.inf, baseline={0: 1, "d": date(2024, 2, 29), "t": datetime(2024, 1, 1, 5), "b": True}),
        so.Ridge(baseline={"d": np.datetime64("2024-01-01T00:00:00.000000001"), "s": np.timedelta64(3, "h")}),
    ],
)
def test_an_unfitted_model_keeps_its_class_and_parameters(model, revive):
    revived = revive(model)
    assert type(revived) is type(model)
    assert revived.get_params() == model.get_params()
    assert list(map(type, revived.get_params().values())) == list(map(type, model.get_params().values()))
    assert not hasattr(revived, "coef_")


@pytest.mark.parametrize(
    "levels",
    [
        np.array([0.1, 0.2], np.float32),
        pd.to_datetime(["2024-01-01", "2024-01-02"]),
        pd.Categorical(pd.to_datetime([1001, 1002], unit="ns", utc=True)),
        pd.cut([1, 2], 2),
        pd.Categorical([Decimal("1.10"), Decimal("2.20")]),
        [b"a", b"b"],
    ],
)
def test_a_baseline_of_any_type_picks_the_same_level(levels, revive):
    model = so.Ridge(categorical=pd.Index(["k"]), baseline={"k": levels[1]}).fit({"k": levels}, [1, 3])
    assert revive(model).coef_ == model.coef_ < 0


class Annotated(so.Ridge):
    def __init__(self, alpha=1.0, note=""):
        super().__init__(alpha)
        self.note = note


def test_a_subclass_pickles_whole_and_saves_as_its_base(path):
    model = Annotated(2.0, "kept").fit([[1], [3]], [1, 5])
    model.extra_ = [1]
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), copy.copy(model)):
        assert (type(twin), twin.note, twin.extra_, twin.coef_) == (Annotated, "kept", [1], model.coef_)
        assert twin.partial_fit([[2]], [2]).n_samples_seen_ == model.n_samples_seen_ + 1
    model.save(path)
    assert (type(so.load(path)), so.load(path).coef_) == (so.Ridge, model.coef_)


def test_the_size_does_not_grow_with_the_rows(path, rng):
    so.LinearRegression().fit(rng.normal(size=(50_000, 10)), rng.normal(size=50_000)).save(path)
    assert path.stat().st_size < 3400


def test_every_truncation_and_every_altered_byte_is_caught(path):
    so.Ridge().fit([[1], [2]], [1, 2]).save(path)
    data = path.read_bytes()
    for at in range(len(data)):
        for damaged in (
            data[:at],
            data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :],
            data + data[at:],
        ):
            path.unlink()  # overwriting makes some file systems flush
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"model\.streamols.*damaged"):
                so.load(path)


def test_a_newer_file_or_pickle_asks_for_an_upgrade(path):
    newer = join(*split(VERSION_1.read_bytes()), version=5)
    path.write_bytes(newer)
    with pytest.raises(ValueError, match=r"version 5, newer.*upgrade"):
        so.load(path)
    state = so.load(VERSION_1).__getstate__()
    with pytest.raises(ValueError, match=r"version 5, newer.*upgrade"):
        so.Ridge().__setstate__(state | {"_fitted": newer})


def test_a_pickle_is_not_taken_for_a_saved_model(path):
    path.write_bytes(pickle.dumps(so.Ridge()))
    with pytest.raises(ValueError, match="not a saved streamols model"):
        so.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header.update(model="Lasso"),
        lambda header: header.update(arrays=[]),
        lambda header: header.pop("variables"),
        lambda header: header["params"].update(unknown=1),
        lambda header: header["params"].update(tolerance={"numpy": ["V1000000000", 0]}),
        lambda header: header["arrays"][0].update(dtype="object"),
        lambda header: header["arrays"][0].update(shape=[10**12]),
        lambda header: header["arrays"][0].update(shape=[-1]),
        lambda header: header["variables"]["predictors"].append("more"),
        lambda header: header["variables"].update(responses=[1]),
        lambda header: header["variables"].update(dates=["grade"]),
        lambda header: header["variables"]["factors"]["grade"].update(levels=["low", "low"]),
    ],
)
def test_a_malformed_file_with_a_right_checksum_is_refused(change, path):
    header, arrays = split(VERSION_1.read_bytes())
    change(header)
    path.write_bytes(join(header, arrays))
    with pytest.raises(ValueError, match="not a valid streamols model"):
        so.load(path)


def test_a_claimed_width_sets_no_memory_aside(path):
    header, _ = split(VERSION_1.read_bytes())
    header["arrays"] = [{"name": n, "dtype": "float64", "shape": [50_000]} for n in ("scales", "products")]
    path.write_bytes(join(header, bytes(800_000)))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="products must be"):
            so.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(failure, path, monkeypatch):
    def fail(_):
        raise failure

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        so.Ridge().save(path)
    with pytest.raises(TypeError, match="cannot be saved"):
        so.Ridge(object()).save(path)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


@pytest.mark.skipif(os.name != "nt", reason="only Windows cannot replace an open file")
def test_a_file_that_is_open_elsewhere_is_named_and_stays(path):
    path.write_text("old")
    with path.open(), pytest.raises(PermissionError) as caught:
        so.Ridge().save(path)
    assert caught.value.filename == str(path)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_writing_follows_links_and_keeps_permissions_as_open_does(path, tmp_path):
    link, plain = tmp_path / "link", tmp_path / "plain"
    link.symlink_to(path)
    plain.touch()
    for mode in (plain.stat().st_mode, 0o100640):
        with atomic_write(link) as temporary:
            temporary.write_text(str(mode))
        assert (link.is_symlink(), path.read_text(), path.stat().st_mode) == (True, str(mode), mode)
        path.chmod(0o640)


def test_an_error_in_writing_names_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.+model"):
        so.Ridge().save(tmp_path / "absent" / "model")
    with pytest.raises(PermissionError if os.name == "nt" else IsADirectoryError):
        so.Ridge().save(tmp_path)
