"""One call from a data set to its result."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamols._data.options import check_options
from streamols._data.sources import Source
from streamols._passes.fitting import check_model, require_rows, sum_arrays, sum_source
from streamols._results.aliasing import warn_aliased
from streamols._results.result import Result


def regress(
    data: Any,
    y: Any = None,
    x: str | Sequence[str] | None = None,
    *,
    formula: str | None = None,
    weights: Any = None,
    categorical: str | Sequence[str | int] = (),
    baseline: Mapping[str, Any] | None = None,
    missing: str = "drop",
    progress: bool | None = None,
    read_options: Mapping[str, Any] | None = None,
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
        x: The names of the predictors. By default, every other column.
        formula: Such as `"log(price) ~ carat + cut"`, in place of `y` and `x`.
        weights: A column's name, or values.
        progress: Whether to show a progress bar. By default, only for a long run on a terminal.
        read_options: How to read a file where it is ambiguous, such as `{"decimal": ","}`.

    The other options are those of `LinearRegression`, except that missing rows are dropped by default.
    """
    options = check_options(
        fit_intercept, missing, weight_kind, categorical, baseline, tolerance, durbin_watson, n_threads
    )
    state = (
        sum_arrays(data, y, weights, options) if x is None and formula is None and not read_options else None
    )
    if state is None:
        source = Source(data, y, weights, read_options=read_options, progress=progress)
        design, options = source.design(x, formula, options)
        state = sum_source(source, design, options)
    design = state.design
    if len(design.responses) > 1:
        raise ValueError(
            f"y has {len(design.responses)} columns: regress takes one, LinearRegression several"
        )
    check_model(design.recipe, options, formula is not None)
    require_rows(state.moments)
    result = Result(state, options, design.code(options.fit_intercept, options.baseline), design.responses[0])
    warn_aliased(result.aliased)
    return result
