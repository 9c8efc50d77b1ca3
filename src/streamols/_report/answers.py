"""The tables of contrasts and marginal means, and of how the coefficients vary together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamols._inference import combinations
from streamols._inference.arithmetic import Floats
from streamols._inference.distributions import t_critical, t_two_tails
from streamols._inference.marginal_means import Grid, grid_of
from streamols._inference.restrictions import Restrictions
from streamols._inference.solution import Solution
from streamols._report.formatting import number
from streamols._report.noise import NOISE
from streamols._report.regression_tables import HEADERS, titled
from streamols._report.table import Table

FEW_NAMES = 8
_NOT_ESTIMABLE = ". A mean that rests on an empty cell or an aliased term is not estimable."


class Contrasts(Table):
    """Its columns are attributes too, which for a single contrast are plain numbers."""

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_columns", ()):
            raise AttributeError(f"a table of contrasts has no {name!r}")
        return self[name].item() if len(self) == 1 else self[name]


def headers_at(alpha: float) -> dict[str, str]:
    """With the confidence level."""
    level = f"{100 - 100 * float(alpha):.12g}%"
    return {**HEADERS, "ci_low": f"{level} CI low", "ci_high": f"{level} CI high"}


def contrasts(solution: Solution, asked: Restrictions, alpha: float) -> Contrasts:
    estimate, std_error, t = combinations.estimate(solution, asked.weights, asked.values - asked.constants)
    estimate = estimate + asked.constants
    columns = {
        "contrast": asked.texts,
        "estimate": estimate,
        "std_error": std_error,
        "against": asked.values,
        "t": t,
        "p": t_two_tails(t, solution.df_errors),
        **_limits(solution, estimate, std_error, alpha),
    }
    headers = headers_at(alpha) | {"contrast": "Contrast", "estimate": "Estimate", "against": "Against"}
    is_resampled = solution.robust is not None and solution.robust.samples is not None
    title = "Contrasts" + ", with t intervals from the bootstrap's errors" * is_resampled
    return Contrasts(columns, title, headers=headers, missing="undefined", max_rows=None)


def marginal_means(solution: Solution, name: object, alpha: float) -> Table:
    grid = grid_of(solution, name)
    is_known = combinations.are_estimable(solution, grid.weights)
    found = combinations.estimate(solution, grid.weights, np.zeros(len(is_known)))
    estimate, std_error, _ = np.where(is_known, found, np.nan)
    columns = {"level": grid.levels, "estimate": estimate, "std_error": std_error}
    return titled(
        _title(solution, grid) + _NOT_ESTIMABLE * (not is_known.all()),
        columns | _limits(solution, estimate, std_error, alpha),
        headers=headers_at(alpha) | {"estimate": "Mean"},
        missing="undefined",
    )


def _title(solution: Solution, grid: Grid) -> str:
    title = f"Marginal means of {solution.response} by {':'.join(grid.factors)}"
    if grid.held:
        title += f", at {_few([f'{name} = {number(mean)}' for name, mean in grid.held.items()])}"
    return title + (f", averaged over {_few(grid.averaged)}" if grid.averaged else "")


def _few(names: Sequence[str]) -> str:
    more = f" and {len(names) - FEW_NAMES:,} more" if len(names) > FEW_NAMES else ""
    return ", ".join(names[:FEW_NAMES]) + more


def _limits(solution: Solution, estimate: Floats, std_error: Floats, alpha: float) -> dict[str, Any]:
    margin = t_critical(alpha, solution.df_errors) * std_error
    return {"ci_low": estimate - margin, "ci_high": estimate + margin}


def coefficient_covariance(solution: Solution) -> Table:
    return _by_terms(solution, "Covariances of the coefficients", {"covariance": solution.covariance})


def coefficient_correlation(solution: Solution) -> Table:
    return _by_terms(solution, "Correlations of the coefficients", {"r": combinations.correlations(solution)})


def coefficient_matrices(solution: Solution) -> list[Table]:
    """For print. Covariances have unlike units, so only their correlations tell which are rounding noise."""
    covariance, correlation = coefficient_covariance(solution), coefficient_correlation(solution)
    shown = np.where(abs(correlation["r"]) < NOISE, 0.0, covariance["covariance"])
    return [_by_terms(solution, covariance.title, {"covariance": shown}), correlation]


def _by_terms(solution: Solution, title: str, matrix: Mapping[str, Floats]) -> Table:
    terms = solution.terms
    style = {"labels": dict.fromkeys(matrix, terms), "headers": HEADERS | dict.fromkeys(matrix, "")}
    return titled(title, {"term": terms, **matrix}, **style)
