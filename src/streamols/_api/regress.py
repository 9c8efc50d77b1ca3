"""One call from a data set to its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamols._api.fitting import checked, single_design, sum_rows
from streamols._api.result import Result
from streamols._data.batch import Y
from streamols._data.opening import Data, StatedOptions
from streamols._inference.solution import solve
from streamols._inference.wide import solve_quickly
from streamols._model.design import Design
from streamols._model.options import Columns, check_options
from streamols._passes.comparing import require_no_sum_of_columns
from streamols._passes.robust import choose_kind, settled_kind, with_clusters, with_robust_errors


def regress(
    data: Any,
    y: Any = None,
    x: str | Sequence[str] | None = None,
    *,
    formula: str | None = None,
    where: str | None = None,
    exclude_rows: int | Iterable[int] | None = None,
    weights: Any = None,
    absorb: Columns = (),
    categorical: Columns = (),
    numeric: Columns = (),
    baseline: Mapping[str, Any] | None = None,
    missing: str = "drop",
    robust: str | bool | None = None,
    cluster: Any = None,
    lags: int | None = None,
    progress: bool | None = None,
    read_options: StatedOptions = None,
    fit_intercept: bool = True,
    weight_kind: str = "precision",
    tolerance: float | None = None,
    durbin_watson: bool = False,
    n_threads: int | None = None,
) -> Result:
    """Regress `y` on `x` in one pass over `data`.

    >>> import streamols as so
    >>> so.regress([1, 2, 3, 4], [3, 5, 7, 9]).params
    array([1., 2.])
    >>> so.regress({"size": [1, 2, 3, 4], "kind": ["a", "b", "b", "a"], "price": [3, 6, 9, 9]}, "price").terms
    ['Intercept', 'size', 'kind[b]']

    Args:
        data: An array, a table, the path of one or more files, or an iterable of chunks.
        y: The response: a column's name, or values.
        x: The names of the predictors. By default, every column that has no other part.
        exclude_rows: Row numbers from 0, as `diagnose` prints them, to leave out.
        weights: A column's name, or values. False switches off those that an SPSS file declares.
        robust, cluster, lags: As `kind`, `cluster` and `lags` of `Result.robust`, which takes a second pass.
        progress: Whether to show a progress bar. By default, only for a long run on a terminal.
        read_options: How to read a file where it is ambiguous, such as `{"decimal": ","}`.

    The other options are those of `LinearRegression`, except that missing rows are dropped by default.
    """
    options = check_options(
        formula, where, fit_intercept, missing, categorical, numeric, baseline, n_threads, weight_kind,
        tolerance, durbin_watson, "raise", absorb,
    )  # fmt: skip
    rows = Data(data, y, weights, None, read_options, None, progress)
    if not robust and cluster is None and lags is None:
        return fit_design(single_design(rows, x, options, exclude_rows), rows)
    kind = choose_kind(robust or None, cluster is not None, lags)
    if not rows.replayable:
        raise ValueError(
            "robust errors take a second pass, but this data can be read only once: pass a list, a table or "
            "a file, or call robust() on the result with the data made anew"
        )
    if kind == "HAC":
        rows.source.require_order(kind)  # before the first pass
    rows = with_clusters(rows, cluster)
    design = single_design(rows, x, options, exclude_rows)
    kind = settled_kind(kind, design.spec)
    return Result(with_robust_errors(fit_design(design, rows)._solution, rows, kind, lags))


def fit_design(design: Design, data: Data) -> Result:
    summary = sum_rows(design, data)
    summary.require_rows()
    solution = solve_quickly(summary) if summary.design.factors else solve(summary)
    if not design.spec.positions and design.spec.implied and Y in data.schema.beside:
        require_no_sum_of_columns(solution)
    return Result(checked(solution))
