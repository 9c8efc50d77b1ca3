import os
import threading
from functools import partial
from operator import add

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from exact import assert_ten_digits, exact_fit
from hypothesis import given, settings
from hypothesis import strategies as st

import streamols as so
from streamols._core import threads
from streamols._data.opening import Data
from streamols._data.request import Request

N = 400
CUTS = [0, 0, 30, 31, 90, 90, 150, 200, 260, 300, 350, N]  # two empty partitions, and two levels of merges


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    kind = rng.choice(["b", "c"], N)
    kind[310:320] = "a"  # the baseline, in one late partition
    frame = pd.DataFrame({"t": 1.7e9 + np.arange(N), "z": rng.normal(size=N), "kind": kind})
    frame.loc[[30, 205], "z"] = np.nan
    y = 0.01 * np.arange(N) + (kind == "c") + rng.normal(size=N)
    return frame.assign(y=y, w=rng.uniform(0.5, 2, N), firm=rng.integers(0, 12, N))


def spread(frame, cuts=CUTS):
    return dd.from_map(lambda start, stop: frame.iloc[start:stop], cuts[:-1], cuts[1:], meta=frame.iloc[:0])


def assert_same(found, expected):
    assert (found.terms, found.nobs, found.n_dropped) == (expected.terms, expected.nobs, expected.n_dropped)
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-10)
    np.testing.assert_allclose(found.std_errors, expected.std_errors, rtol=1e-10)


def assert_every_pass_agrees(data, table):
    model = {"y": "y", "x": ["t", "z", "kind"], "weights": "w", "durbin_watson": True}
    found, expected = so.regress(data, **model), so.regress(table, **model)
    assert_same(found, expected)
    assert found.durbin_watson == pytest.approx(expected.durbin_watson, rel=1e-10)
    for options in [{}, {"kind": "HAC", "lags": 40}, {"kind": "cluster", "cluster": "firm"}]:
        assert_same(found.robust(data, **options), expected.robust(table, **options))
    ours, theirs = found.diagnose(data), expected.diagnose(table)
    np.testing.assert_array_equal(ours.outliers["row"], theirs.outliers["row"])
    for name in ("durbin_watson", "press", "skewness", "kurtosis"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-10)
    for name in ("breusch_pagan", "white", "reset"):
        assert getattr(ours, name).statistic == pytest.approx(getattr(theirs, name).statistic, rel=1e-9)
    np.testing.assert_allclose(found.predict(data), expected.predict(table), atol=1e-10)


def run_task(data, task):
    return Data(data).source.fold(Request(["z"]), task, add, bar=False)


def test_every_pass_agrees_with_one_in_memory(table):
    assert_every_pass_agrees(spread(table), table)


@settings(max_examples=25)
@given(
    cuts=st.lists(st.lists(st.integers(0, 60), max_size=3), min_size=3, max_size=3),
    forms=st.tuples(*[st.sampled_from(["array", "unknown", "frame", "numpy", "pandas"])] * 3),
)
def test_values_pair_up_however_each_is_cut(cuts, forms):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(60, 3)), rng.normal(size=60), rng.uniform(size=60)

    def shaped(values, cuts, form):
        cuts = [0, *sorted(cuts), 60]
        held = pd.Series(values) if values.ndim == 1 else pd.DataFrame(values, columns=["x0", "x1", "x2"])
        if form == "array":
            return da.from_array(values, (tuple(np.diff(cuts)), 2)[: values.ndim])
        frame = spread(held, cuts)
        return {"unknown": frame.values, "frame": frame, "numpy": values, "pandas": held}[form]

    data = list(map(shaped, (X, y, w), cuts, forms))
    model = so.LinearRegression().fit(*data)
    assert_ten_digits(model.result(), exact_fit(X, y, w))
    assert model.score(*data) == pytest.approx(model.score(X, y, w), rel=1e-10)


def test_partitions_that_match_in_length_by_chance_are_not_paired(table):
    found = so.regress(spread(table[["t"]], [0, 100, 200, N]), spread(table["y"], [0, 90, 190, N]))
    assert_same(found, so.regress(table[["t"]], table["y"]))


def test_several_responses_masks_and_a_single_column(rng):
    X, Y = rng.normal(size=(50, 2)), np.ma.masked_greater(rng.normal(size=(50, 3)), 1.5)
    found = so.Ridge(missing="drop").fit(da.from_array(X, 20), da.from_array(Y, (7, 2), asarray=False))
    np.testing.assert_allclose(found.coef_, so.Ridge(missing="drop").fit(X, Y).coef_, rtol=1e-12)
    assert_same(so.regress(da.from_array(X[:, 0], 9), X[:, 1]), so.regress(X[:, 0], X[:, 1]))


def test_formulas_unknown_categories_and_a_progress_bar(table, capsys):
    data = spread(table).astype({"kind": "category"})
    formula = "y ~ z * kind + log(w)"
    assert_same(so.regress(data, formula=formula, progress=True), so.regress(table, formula=formula))
    assert "%|" in capsys.readouterr().err


def test_output_for_each_row_keeps_the_order(table):
    result = so.regress(table, "y", ["z", "kind"])
    data = spread(table)
    np.testing.assert_allclose(result.influence(data)["deleted"], result.influence(table)["deleted"])
    np.testing.assert_allclose(*(so.rolling(d, "y", "z", window=50).params for d in (data, table)), rtol=1e-9)
    np.testing.assert_allclose(*(so.regress_by(d, "y", "z", by="firm").params for d in (data, table)))
    clusters = [(data, data["firm"]), (data, table["firm"].to_numpy())]
    for rows, labels in clusters:
        found = result.robust(rows, kind="cluster", cluster=labels)
        assert_same(found, result.robust(table, kind="cluster", cluster="firm"))


def test_a_frame_is_read_once_and_only_in_the_columns_used(table):
    reads = []

    def read(start, columns=None):
        reads.append(sorted(columns))
        return table.iloc[start : start + 200][columns]

    data = dd.from_map(read, [0, 200], meta=table.iloc[:0])
    so.regress(data, "y", "t")
    so.Ridge().fit(data[["t"]], data["y"])
    assert reads == [["t", "y"]] * 4


def test_blocks_of_unused_columns_are_not_computed(rng):
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    unused = da.from_delayed(dask.delayed(pytest.fail)("computed"), (40, 3), float)
    data = da.concatenate([unused, da.from_array(X, (40, 1))], axis=1)
    np.testing.assert_allclose(so.regress(data, y, ["x3", "x4"]).params, so.regress(X, y).params)


def test_columns_of_a_shuffled_frame_stay_together(table):
    data = spread(table).shuffle("firm", ignore_index=True)
    assert_same(so.regress(data[["t", "z"]], data["y"]), so.regress(table, "y", ["t", "z"]))


def test_an_error_names_the_partition_and_the_row_and_changes_nothing(table, tmp_path):
    spoiled = table.assign(t=table["t"].mask(table.index == 257, np.inf))
    dd.from_pandas(spoiled, 8).to_parquet(tmp_path)
    data = dd.read_parquet(tmp_path)
    model = so.LinearRegression().fit(table[["t"]], table["y"])
    for call in (lambda: model.partial_fit(data[["t"]], data["y"]), lambda: model.predict(data[["t"]])):
        with pytest.raises(ValueError, match="partition 5, row 7: column 't' is infinite"):
            call()
    assert model.n_samples_seen_ == N


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: so.regress(data[["t"]], np.ones(N + 1)), "400 rows, but y has 401"),
        (lambda data: so.regress(data[["t"]], data["y"][data["w"] > 1]), "400 rows, but y has"),
        (lambda data: so.regress(data, "y", "t", weights=da.ones(5)), "but the weight has 5"),
        (lambda data: so.regress(data[["t"]], data["y"].compute()[::-1]), r"partition \d+: the index of y"),
        (lambda data: so.regress(data, "y", "zz"), "no column 'zz'"),
        (lambda data: so.regress(data[data["w"] > 9], "y", "t"), "no row can be used"),
        (lambda data: so.Ridge().fit(data["t"], data["y"]), "must be 2-D"),
        (lambda data: so.regress(da.ones((2, 2, 2)), [1, 2]), "one or two dimensions"),
        (lambda data: so.regress(data[["t", "z"]].values.T, [1, 2]), "compute_chunk_sizes"),
    ],
)
def test_bad_input_is_refused(call, message, table):
    with pytest.raises(ValueError, match=message):
        call(spread(table))


def test_a_partition_stays_on_its_thread(table):
    def threads_used(chunk):
        def meet(start, stop):
            threading.Event().wait(0.002)
            return {threading.get_ident()}

        return [len(threads.fold(meet, set.union, list(range(9)), 4))]

    assert run_task(spread(table, [0, 200, N]), threads_used) == [1, 1]


def test_the_bits_do_not_depend_on_the_scheduler(table):
    fits = set()
    for setting in ({"scheduler": "sync"}, {"scheduler": "threads", "num_workers": 3}):
        with dask.config.set(setting):
            fits.add(so.regress(spread(table), "y").params.tobytes())
    assert len(fits) == 1


@pytest.fixture(scope="module")
def cluster():
    if os.name == "nt" and "WINEPREFIX" in os.environ:
        pytest.skip("a cluster of Dask's processes hangs under Wine")
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as processes,
        Client(processes, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    with dask.config.set(scheduler=cluster), cluster.as_current():
        yield cluster


def test_a_cluster_of_processes_agrees_on_every_pass(client, table):
    assert_every_pass_agrees(spread(table), table)
    with pytest.raises(ValueError, match="partition 2, row 0: column 'z' is missing"):
        so.Ridge().fit(spread(table[["z"]][:100], [0, 0, 30, 100]), table["y"][:100])


def test_a_partition_is_summed_where_it_lives(client, table):
    addresses = sorted(client.nthreads()) * 2
    rows = [table[k * 100 : k * 100 + 100] for k in range(4)]
    held = [client.scatter(part, workers=address) for part, address in zip(rows, addresses, strict=True)]
    data = dd.from_delayed(held, meta=table[:0], verify_meta=False)
    assert run_task(data, lambda chunk: [get_worker().address]) == addresses


def test_a_worker_that_dies_mid_run_changes_nothing(client, table, tmp_path):
    def die_once(marker, part):
        if 300 in part.index and not marker.exists():
            marker.touch()
            os._exit(1)
        return part

    data = spread(table).map_partitions(partial(die_once, tmp_path / "died"), meta=table[:0])
    found = so.regress(data, "y", ["t", "z", "kind"])
    assert (tmp_path / "died").exists()
    kept = table.dropna()
    columns = [kept["t"], kept["z"], *((kept["kind"] == level).astype(int) for level in "bc")]
    assert_ten_digits(found, exact_fit(columns, kept["y"]))


def test_a_series_serves_as_the_one_predictor(table):
    data = spread(table)
    assert_same(so.regress(data.z, data.y), so.regress(table.z, table.y))
