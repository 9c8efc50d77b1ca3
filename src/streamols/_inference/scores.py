"""Sums over the rows' scores, from which robust errors follow. Each kind joins with the rows after it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamols._core.residuals import sandwich
from streamols._data.keys import Keys, unite
from streamols._inference.arithmetic import Floats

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


class Clusters(NamedTuple):
    """For each of some distinct clusters, its summed scores and then its number of rows."""

    keys: Keys
    scores: Floats


def pool(parts: Sequence[Clusters]) -> Clusters:
    """Add up the scores that have the same key."""
    parts = [part for part in parts if len(part.scores)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if len({isinstance(part.keys[0][0], str) for part in parts}) > 1:
        raise ValueError("the cluster holds text in some chunks and numbers in others: give it one type")
    places, keys = unite(parts)
    require_room(len(keys[0]), parts[0].scores.shape[1])
    scores = np.zeros((len(keys[0]), parts[0].scores.shape[1]))
    for part, own in zip(parts, places, strict=True):
        sandwich.add_by_code(part.scores, own, scores)
    return Clusters(keys, scores)


def require_room(n_clusters: int, width: int) -> None:
    if n_clusters * width > MAX_CLUSTER_CELLS:
        raise ValueError(
            f"{n_clusters:,} clusters would each keep {width:,} sums, but the limit is {MAX_CLUSTER_CELLS:,} "
            "in all (8 GiB): use fewer terms or coarser clusters"
        )
