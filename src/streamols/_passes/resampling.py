"""The bootstrap's one pass."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from numbers import Integral

import numpy as np

from streamols._core.residuals import resampling
from streamols._core.threads import fold
from streamols._data.batch import Name
from streamols._data.opening import Data
from streamols._inference.arithmetic import Floats
from streamols._inference.bootstrap import bootstrap_errors
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._model.selection import Selection
from streamols._passes.second import SecondPass

_PANEL = 63  # samples whose counts stay in cache together; the tile takes them in threes
_MAX_NUMBERS = 1 << 27

Resampled = tuple[Floats, Floats]
"""The totals of the rows, and samples × products."""


class Bootstrap(SecondPass[Resampled, Solution]):
    """Threads share out the samples, not the rows, so they need only one copy of the sums."""

    needs_order = "what the bootstrap draws from its seed"

    def __init__(self, solution: Solution, n_samples: int, seed: int) -> None:
        super().__init__(solution)
        _require_resamplable(solution)
        if not _is_whole(n_samples) or n_samples < 2:
            raise ValueError(f"n_samples must be a whole number from 2, not {n_samples!r}")
        if not _is_whole(seed) or not 0 <= int(seed) < 2**64:
            raise ValueError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}")
        self._n_samples, self._seed = int(n_samples), int(seed)
        self._n_products = resampling.count_products(solution.basis)
        if self._n_samples * self._n_products > _MAX_NUMBERS:
            raise ValueError(
                f"the sums of {n_samples:,} samples of {solution.basis.n_terms:,} terms would take over 1 "
                f"GiB: draw at most {_MAX_NUMBERS // self._n_products:,}, or use robust errors"
            )

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        places, request = super().select(data, more)
        return Selection(places, request._replace(numbered=True))

    def on_batch(self, encoded: Encoded) -> Resampled:
        return self.add(None, encoded)

    def add(self, so_far: Resampled | None, encoded: Encoded) -> Resampled:
        totals, sums = so_far or (0.0, np.zeros((self._n_samples, self._n_products)))
        basis, first_row = self.solution.basis, encoded.batch.first_row
        kernel = partial(resampling.add_samples, encoded.rows, basis, self._seed, first_row, sums)
        panels = [*range(0, self._n_samples, _PANEL), self._n_samples]
        return totals + fold(kernel, lambda same, _: same, panels, self.design.spec.options.n_threads), sums

    def merge(self, earlier: Resampled, later: Resampled) -> Resampled:
        return earlier[0] + later[0], earlier[1] + later[1]

    def finish(self, whole: Resampled) -> Solution:
        totals, sums = whole
        self.solution.basis.require_fitted_rows(totals)
        return self.solution.with_errors(bootstrap_errors(self.solution, sums, self._seed))


def _require_resamplable(solution: Solution) -> None:
    if solution.absorption or solution.stages:
        cause, own = ("instruments", "first stage") if solution.stages else ("absorbed factors", "effects")
        raise ValueError(
            f"the bootstrap takes no fit with {cause}, since each sample would need its own {own}: "
            "use robust or clustered errors"
        )
    if not solution.df_resid:
        raise ValueError("the bootstrap needs more rows than coefficients")


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
