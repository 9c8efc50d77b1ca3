"""Sums over the rows' scores, from which robust errors follow. Each kind joins with the rows after it."""

from __future__ import annotations

from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._core.batched import distinct
from streamols._core.residuals import sandwich
from streamols._inference.regression import Floats

MAX_CLUSTER_CELLS = 1 << 30


class Squares(NamedTuple):
    """A plain sum over the rows."""

    totals: Floats
    meat: Floats

    def then(self, later: Squares) -> Squares:
        return Squares(self.totals + later.totals, self.meat + later.meat)


class Windows(NamedTuple):
    """The squares of every sum of `lags` + 1 consecutive scores, as if zeros came before and after them."""

    totals: Floats
    meat: Floats
    first: Floats
    last: Floats
    """Up to `lags` scores from each end."""
    lags: int

    def then(self, later: Windows) -> Windows:
        lags, meat = self.lags, self.meat + later.meat
        if len(self.last) and len(later.first):
            # A window over the seam holds k rows from before it and lags + 1 − k from after it.
            k = np.arange(lags)
            before = self.last[::-1].cumsum(axis=0).take(k, axis=0, mode="clip")
            after = later.first.cumsum(axis=0).take(k[::-1], axis=0, mode="clip")
            cross = before.T @ after
            meat[: len(cross), : len(cross)] += cross + cross.T
        first = np.concatenate((self.first, later.first))[:lags]
        last = np.concatenate((self.last, later.last))
        return Windows(self.totals + later.totals, meat, first, last[max(len(last) - lags, 0) :], lags)


class Run(NamedTuple):
    """The summed scores of some distinct clusters. Keys are int64, or text as objects."""

    keys: NDArray[Any]
    scores: Floats


class Clusters(NamedTuple):
    """Runs that may share clusters. Each is over twice as long as the next, so pooling them stays cheap."""

    totals: Floats
    runs: tuple[Run, ...]

    def then(self, later: Clusters) -> Clusters:
        runs = list(self.runs)
        for run in later.runs:
            runs.append(run)
            while len(runs) > 1 and len(runs[-2].keys) <= 2 * len(runs[-1].keys):
                runs[-2:] = [pool(runs[-2:])]
        return Clusters(self.totals + later.totals, tuple(runs))


def pool(runs: list[Run] | tuple[Run, ...]) -> Run:
    """Add up the scores that have the same key."""
    runs = [run for run in runs if len(run.keys)] or runs[:1]
    if len(runs) == 1:
        return runs[0]
    if len({run.keys.dtype for run in runs}) > 1:
        raise ValueError("the cluster holds text in some chunks and numbers in others: give it one type")
    codes, keys = number_keys(np.concatenate([run.keys for run in runs]))
    require_room(len(keys), runs[0].scores.shape[1])
    scores = np.zeros((len(keys), runs[0].scores.shape[1]))
    for run in runs:
        sandwich.add_by_code(run.scores, codes[: len(run.keys)], scores)
        codes = codes[len(run.keys) :]
    return Run(keys, scores)


def number_keys(keys: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Each key's code, and the distinct keys."""
    words = keys
    if keys.dtype == object:
        first_seen: dict[str, int] = {}
        words = np.fromiter(map(first_seen.setdefault, keys, count()), np.int64, len(keys))
    codes, firsts = distinct.number_words(words.view(np.uint64))
    return codes, keys[firsts]


def require_room(n_clusters: int, width: int) -> None:
    if n_clusters * width > MAX_CLUSTER_CELLS:
        raise ValueError(
            f"{n_clusters:,} clusters would each keep {width:,} sums, but the limit is {MAX_CLUSTER_CELLS:,} "
            "in all (8 GiB): use fewer terms or coarser clusters"
        )
