"""Best subsets, as a table."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from streamols._api.from_sums import FromSums
from streamols._data.keys import as_objects
from streamols._inference.solution import Solution
from streamols._inference.subsets import best_of_each_size, mallows_cp
from streamols._report.regression_tables import titled
from streamols._report.table import Table


def best_subsets(whole: Solution, max_terms: Any) -> Table:
    if max_terms is not None and (
        isinstance(max_terms, bool) or not isinstance(max_terms, Integral) or max_terms < 1
    ):
        raise ValueError(f"max_terms must be a whole number from 1, or None, not {max_terms!r}")
    vocabulary = whole.vocabulary
    names = vocabulary.check(whole.coding)
    vocabulary.check_sides(names, whole.responses[0])
    solutions = best_of_each_size(whole, names, min(int(max_terms or len(names)), len(names)))
    models = list(map(FromSums, solutions))
    columns = {
        "size": np.arange(1, len(models) + 1),
        "terms": as_objects([list(solution.coding) for solution in solutions]),
        "rsquared": [model.rsquared for model in models],
        "rsquared_adj": [model.rsquared_adj for model in models],
        "cp": [mallows_cp(solution, whole) for solution in solutions],
        "aic": [model.aic for model in models],
        "bic": [model.bic for model in models],
    }
    return titled(f"The best model of each size for {whole.response}", columns, max_rows=None)
