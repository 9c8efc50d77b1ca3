"""Several results in one table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import nan

from streamols._api.result import Result
from streamols._inference.solution import Solution
from streamols._report.comparison import Comparison, Model
from streamols._report.formatting import checked_digits


def compare(*results: Result, names: Sequence[str] | None = None, digits: int = 3) -> Comparison:
    """Models side by side, for a paper. It has `to_latex()`, `to_markdown()` and `to_html()`.

    >>> import streamols as so
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [3, 5, 8, 8, 12, 12]}
    >>> so.compare(so.regress(data, "y"), so.regress(data, "y", robust="HC1"), names=["Plain", "Robust"])
                        Plain    Robust
    ---------------  --------  --------
    Response                y         y
    ---------------  --------  --------
    Intercept          1.40     1.40
                      (0.904)  (0.535)
    x                  1.89**   1.89***
                      (0.232)  (0.189)
    ---------------  --------  --------
    N                  6        6
    R²                 0.943    0.943
    Adjusted R²        0.929    0.929
    Standard errors  ordinary       HC1
    <BLANKLINE>
    Standard errors in brackets. * p < 0.05, ** p < 0.01, *** p < 0.001.

    Args:
        names: A heading for each model. By default (1), (2) and so on.
        digits: The significant digits of estimates and errors, and the decimals of R².
    """
    if not results:
        raise ValueError("compare needs at least one result")
    for result in results:
        if not isinstance(result, Result):
            hint = "call its result()" if hasattr(result, "result") else "pass each as its own argument"
            raise TypeError(f"compare takes results, not a {type(result).__name__}: {hint}")
    if names is None:
        names = [f"({i + 1})" for i in range(len(results))]
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != len(results):
        raise ValueError(f"there are {len(results)} result(s), but {len(names)} name(s)")
    return Comparison(list(map(_model, map(str, names), results)), checked_digits(digits))


def _model(name: str, result: Result) -> Model:
    solution, absorbed = result._solution, list(result.absorbed)
    kind = "R²" if solution.intercept or absorbed else "Uncentred R²"
    fit = {kind: result.rsquared, "Adjusted R²": result.rsquared_adj if kind == "R²" else nan}
    if absorbed:
        fit["Within R²"] = result.rsquared_within
    label = solution.robust.label if solution.robust else "ordinary"
    errors = re.sub(r"^robust to [^(]*\((.*)\)$", r"\1", label)
    first_stage_f, conditional_f = (
        {term: test.statistic for term, test in tests.items()}
        for tests in (result.weak_instruments, result.conditional_f)
    )
    return Model(
        name,
        result.response,
        result.coefficients,
        absorbed,
        result.nobs,
        fit,
        errors,
        first_stage_f,
        conditional_f,
        _weights(solution),
        _baselines(solution),
    )


def _weights(solution: Solution) -> str:
    spec = solution.spec
    if not (spec.is_weighted or solution.is_weighted):
        return ""
    kind = "frequency" if spec.frequency else "precision"
    return f"{spec.weights} ({kind})" if spec.weights else kind


def _baselines(solution: Solution) -> dict[str, str]:
    """Of the factors whose coefficients are measured from one."""
    design = solution.design
    cells = {cell for column in solution.predictors for cell in design.keys[column]}
    used = {name for name, _ in cells}
    return {
        name: level for name, level in design.baselines.items() if name in used and (name, level) not in cells
    }
