"""Promises 3 and 4: the same bits whatever the threads, and all or nothing."""

import _thread
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import streamols as so
from streamols._core import runnable_variants


def bits(model):
    return {name: array.tobytes() for name, array in model._fitted.moments.to_arrays().items()}


@pytest.mark.parametrize(("n", "p"), [(300_000, 1), (100_000, 10), (10_000, 70), (3000, 400)])
@pytest.mark.parametrize("noise", [1, 1e-9])
@pytest.mark.parametrize("scale", [1, 1e150])
def test_the_thread_count_changes_no_bit(rng, n, p, noise, scale):
    X = rng.normal(size=(n, p))
    y = scale * (X.sum(1) + noise * rng.normal(size=n))
    first, *others = (so.LinearRegression(n_threads=k, durbin_watson=p == 10).fit(X, y) for k in (1, 2, 7))
    for other in others:
        assert bits(other) == bits(first)
        np.testing.assert_array_equal(other.coef_, first.coef_)
        np.testing.assert_array_equal(other.predict(X), first.predict(X))


def test_reading_or_pickling_a_model_changes_no_later_bit(rng):
    watched, untouched = so.LinearRegression(), so.LinearRegression()
    for n in (20, 1, 5000, 3, 900):
        X, y = rng.normal(size=(n, 4)), rng.normal(size=n)
        untouched.partial_fit(X, y)
        watched.partial_fit(X, y).predict(X)
        watched = pickle.loads(pickle.dumps(watched))
    assert bits(watched) == bits(untouched)


@pytest.mark.parametrize(
    ("value", "word"), [(np.inf, "infinite"), (-np.inf, "infinite"), (np.nan, "missing")]
)
def test_a_bad_cell_is_named_and_changes_nothing(rng, value, word):
    X, y = rng.normal(size=(200_000, 3)), rng.normal(size=200_000)
    model = so.LinearRegression().fit(X[:100], y[:100])
    before = bits(model)
    X[123_456, 1] = X[190_000, 0] = value
    for call in (model.partial_fit, model.fit, model.score, lambda X, y: model.predict(X)):
        with pytest.raises(ValueError, match=f"row 123456: column 'x1' is {word}"):
            call(X, y)
    assert bits(model) == before


def test_infinity_is_an_error_even_in_a_row_that_would_be_dropped():
    with pytest.raises(ValueError, match="row 1: column 'y' is infinite"):
        so.regress([1, np.nan, 3, 4], [1, np.inf, 2, 5])
    with pytest.raises(ValueError, match="row 1: column 'x' is infinite"):
        so.regress([1, np.inf, 3, 4], [1, 2, 2, 5], weights=[1, 0, 1, 1])


@pytest.mark.usefixtures("listening")
@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_stops_an_endless_fit_and_changes_nothing(rng, n_threads):
    model = so.LinearRegression(n_threads=n_threads).fit(rng.normal(size=(50, 3)), rng.normal(size=50))
    before = bits(model)
    X, y = np.broadcast_to([1.0, 2.0, 3.0], (10**13, 3)), np.broadcast_to(1.0, 10**13)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    assert bits(model) == before
    assert model.partial_fit(X[:300_000], y[:300_000]).n_samples_seen_ == 300_050


def fit_many_rows():
    X = np.random.default_rng(0).normal(size=(400_000, 4))
    return so.LinearRegression(n_threads=2).fit(X, X[:, 0] ** 2).coef_


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_can_fit():
    in_parent = fit_many_rows()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_many_rows).get(60), in_parent)


def test_threads_that_feed_one_model_lose_no_row(rng):
    X, y = rng.normal(size=(2000, 5)), rng.normal(size=2000)
    model = so.LinearRegression()
    sizes = [1, 2000, 30] * 100
    threads = [
        threading.Thread(target=lambda: [model.partial_fit(X[:n], y[:n]) for n in sizes]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert model.n_samples_seen_ == 4 * sum(sizes)


def show_config(**environment):
    command = [sys.executable, "-c", "import streamols; streamols.show_config()"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("variant", runnable_variants())
def test_the_environment_chooses_the_kernel_and_caps_the_threads(variant):
    printed = show_config(STREAMOLS_KERNEL=variant, OMP_NUM_THREADS="1").stdout
    assert printed.startswith(f"kernel: {variant} ")
    assert printed.endswith("threads: 1\n")


def test_an_unknown_kernel_is_refused():
    assert "STREAMOLS_KERNEL is 'quantum'" in show_config(STREAMOLS_KERNEL="quantum").stderr
