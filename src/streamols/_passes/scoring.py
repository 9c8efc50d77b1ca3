"""R² of a fit on other rows."""

from __future__ import annotations

from math import nan

import numpy as np

from streamols import _core
from streamols._core import Moments
from streamols._data.batch import WEIGHT
from streamols._inference.arithmetic import hypotenuse
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._passes.prediction import absorbed_part, substituted
from streamols._passes.running import Pass


class Scoring(Pass[Moments, float]):
    """As scikit-learn defines it: centred, 1 or 0 for a constant response, and NaN for a single row."""

    takes_arrays = False
    takes_sparse = True

    def __init__(self, solution: Solution) -> None:
        self.solution, self.design, self.unseen = solution, solution.design, solution.spec.options.unseen
        self._absorbed = absorbed_part(solution, solution.spec.options.unseen)

    def prepared(self, encoded: Encoded) -> Encoded:
        return substituted(encoded, self.solution)

    def on_batch(self, encoded: Encoded) -> Moments:
        solution, spec, n_threads = self.solution, self.design.spec, self.design.spec.options.n_threads
        model = (solution.with_means.fit, encoded.rows, solution.predictors, solution.responses)
        errors = _core.residuals(*model, spec.allow_missing, n_threads)
        if self._absorbed:
            errors -= self._absorbed.of_rows(encoded.batch, True)[1]
        observed = [encoded.numbers[name] for name in spec.responses]
        rows = _core.Rows([*observed, errors], encoded.numbers.get(WEIGHT), (), encoded.batch.selected)
        return _core.summarise(rows, True, False, n_threads)

    def merge(self, earlier: Moments, later: Moments) -> Moments:
        return _core.merge(earlier, later)

    def finish(self, whole: Moments) -> float:
        if not whole.n_rows:
            raise ValueError(
                "no row can be used: each is left out, has a missing value, or has a weight of zero"
            )
        totals, spreads = whole.norms().reshape(2, -1)
        errors = hypotenuse(spreads, whole.means()[len(totals) :] * np.sqrt(whole.weight))
        scores = [
            1 - (e / total) ** 2 if total else float(e == 0) for e, total in zip(errors, totals, strict=True)
        ]
        return float(np.mean(scores)) if whole.n_rows > 1 else nan
