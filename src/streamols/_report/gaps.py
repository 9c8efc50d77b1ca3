"""What a report says of mean substitution and pairwise deletion."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streamols._inference.solution import Solution
from streamols._report.formatting import count
from streamols._report.regression_tables import titled
from streamols._report.table import Table


def treatment(solution: Solution) -> Iterator[str]:
    if (rule := solution.spec.gap_rule) == "mean":
        yield (
            "Mean substitution: each missing value, of the response too, is replaced by its column's mean. "
            "Standard errors and tests count those values as observed."
        )
    elif rule:
        yield (
            "Pairwise deletion: each mean and deviation comes from its variable's valid rows, and each "
            f"correlation from its pair's. The fit takes n = {count(solution.nobs)} from the smallest pair."
        )


def valid_cases(solution: Solution, most_predictors: int) -> Iterator[Table]:
    """Of each variable and each pair, or with more predictors, of each one's smallest pair."""
    if not (pairs := solution.summary.pairs):
        return
    columns = np.array([*solution.responses, *solution.predictors])
    names = [solution.response, *solution.predictor_names]
    cases = pairs.cases(columns[:, None], columns, solution.frequency)
    if len(solution.predictors) <= most_predictors:
        title = "Valid cases of each variable (on the diagonal) and each pair"
        yield titled(
            title, {"variable": names, "n": cases}, labels={"n": names}, headers={"variable": "", "n": ""}
        )
    else:
        least = {"Smallest pair": cases.min(axis=1), "With": [names[j] for j in cases.argmin(axis=1)]}
        yield titled("Valid cases", {"variable": names, "n": cases.diagonal(), **least}, max_rows=None)
