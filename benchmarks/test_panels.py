"""Absorbed factors with clustered errors, from a frame, against fereg, pyfixest and hdfe-stream."""

from functools import lru_cache
from importlib import import_module

import numpy as np
import pytest
from scipy.special import ndtr

import streamols as so

pd = pytest.importorskip("pandas")
N_YEARS = 10
THREE = "worker + firm + year"


def firms(design, n_workers, rng):
    """Easy: random in each row. Chained: the next in each row. Matched: by ability, and 2% move a year."""
    n_rows, n_firms = n_workers * N_YEARS, round(n_workers / 23)
    if design != "matched":
        return rng.integers(n_firms, size=n_rows) if design == "easy" else np.arange(n_rows) % n_firms
    shares = np.cumsum(rng.pareto(1.1, n_workers // 10) + 1)
    ranks = ndtr(0.8 * rng.normal(size=(n_workers, 1)) + 0.6 * rng.normal(size=(n_workers, N_YEARS)))
    offers, moves = np.searchsorted(shares / shares[-1], ranks), rng.random(ranks.shape) < 0.02
    return np.take_along_axis(offers, np.maximum.accumulate(moves * np.arange(N_YEARS), axis=1), 1).ravel()


@lru_cache(maxsize=1)
def panel(design, n_rows, p, order):
    rng = np.random.default_rng(0)
    worker, year = np.divmod(np.arange(n_rows), N_YEARS)
    firm = firms(design, n_rows // N_YEARS, rng)
    effects = rng.normal(size=n_rows)[worker] + rng.normal(size=n_rows)[firm]
    columns = {f"x{j}": rng.normal(size=n_rows) + 0.3 * effects for j in range(p)}
    shock, z = rng.normal(size=(2, n_rows))
    columns["x0"] += 0.5 * z + 0.3 * shock
    columns |= {"y": sum(columns.values()) + effects + year / 10 + shock, "z": z}
    rows = rng.permutation(n_rows) if order == "shuffled" else slice(None)
    columns |= {"worker": worker, "firm": firm, "year": 2000 + year}
    return pd.DataFrame({name: column[rows] for name, column in columns.items()})


@pytest.fixture
def race_panel(race, tmp_path):
    def run(frame, formula, clusters=("worker",), slow_peers=False):
        errors = {"CRV1": "+".join(clusters)}
        peers = {"fereg": lambda: import_module("fereg").feols(formula, frame, vcov=errors).se()}
        if slow_peers:
            lazy = import_module("polars").from_pandas(frame).lazy()
            peers["pyfixest"] = lambda: import_module("pyfixest").feols(formula, frame, vcov=errors).se()
            peers["hdfe-stream"] = lambda: import_module("hdfe_stream").feols_stream(
                formula, lazy, workdir=str(tmp_path), vcov=errors, verbose=False
            )
        race(lambda: so.regress(frame, formula=formula, cluster=list(clusters)).std_errors, peers, target=2)

    return run


@pytest.mark.parametrize(
    ("factors", "ways"),
    [("worker", 1), ("worker + firm", 1), (THREE, 1), (THREE, 2), (f"{THREE} | x0 ~ z", 1)],
    ids=["one", "two", "three", "two-way", "instrument"],
)
@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize("design", ["easy", "chained", "matched"])
def test_panel(race_panel, design, order, factors, ways):
    formula = f"y ~ {'' if '~' in factors else 'x0 + '}x1 + x2 | {factors}"
    slow_peers = (design, order, factors, ways) == ("easy", "sorted", THREE, 1)
    race_panel(panel(design, 2_000_000, 3, order), formula, ("worker", "firm")[:ways], slow_peers)


@pytest.mark.parametrize("p", [1, 10, 20])
@pytest.mark.parametrize("design", ["easy", "matched"])
def test_panel_predictors(race_panel, design, p):
    race_panel(
        panel(design, 2_000_000, p, "sorted"), f"y ~ {' + '.join(f'x{j}' for j in range(p))} | {THREE}"
    )


@pytest.mark.parametrize(
    ("design", "order"), [("easy", "sorted"), ("chained", "shuffled"), ("matched", "sorted")]
)
def test_panel_of_20_million_rows(race_panel, design, order):
    race_panel(panel(design, 20_000_000, 3, order), f"y ~ x0 + x1 + x2 | {THREE}")
    panel.cache_clear()
