"""The estimator, for people who feed chunks."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from streamols._api.result import Result
from streamols._api.streaming import StreamingRegressor
from streamols._data.errors import unknown_name
from streamols._inference.wide import WideSolution, solve_quickly
from streamols._model.options import Columns


class LinearRegression(StreamingRegressor):
    """Least squares in one pass and constant memory, with scikit-learn's interface.

    >>> import streamols as so
    >>> model = so.LinearRegression().partial_fit([[1], [2]], [3, 5]).partial_fit([[4]], [9])
    >>> model.predict([[10]])
    array([21.])

    Args:
        formula: Such as `"log(price) ~ carat + cut"`, or in full `"y ~ x | absorbed | endogenous ~
            instruments"`. `y` is then left out.
        where: A condition such as `"carat < 3 and cut != 'Fair'"`. Rows that do not meet it are not fitted.
        absorb: Factors, of any number of levels, that are fitted but not listed: `["worker", "state:year"]`.
        fit_intercept: Without an intercept, R² and F are uncentred.
        missing: `"raise"`, or `"drop"` to leave out rows with NaN, null, NaT or a masked cell. With numeric
            predictors, `"mean"` puts the column's mean there, and `"pairwise"` takes each correlation from
            the rows that have its pair.
        weight_kind: `"precision"` counts each row of positive weight once; `"frequency"` repeats it.
        categorical: Columns of numbers to take as factors. Text and categorical columns always are.
        numeric: Columns of categories or text to take as the numbers or dates that they spell.
        baseline: The reference level of some factors, as `{"cut": "Ideal"}`. By default, the first.
        half_life: In rows. A row that `a` others follow weighs 0.5 ** (a / half_life), so the fit follows
        drift. tolerance: Also leave out a column whose 1 − R² on the earlier ones is below this.
        durbin_watson: Also keep the sums that this statistic needs.
        unseen: What `predict` makes of a new level: `"raise"`, `"nan"` or `"baseline"`.
        n_threads: By default, the cores that the process may use, capped by `OMP_NUM_THREADS`.
    """

    __module__ = "streamols"  # which is all that a pickle names

    def __init__(
        self,
        *,
        formula: str | None = None,
        where: str | None = None,
        absorb: Columns = (),
        fit_intercept: bool = True,
        missing: str = "raise",
        weight_kind: str = "precision",
        categorical: Columns = (),
        numeric: Columns = (),
        baseline: Mapping[str, Any] | None = None,
        half_life: float | None = None,
        tolerance: float | None = None,
        durbin_watson: bool = False,
        unseen: str = "raise",
        n_threads: int | None = None,
    ) -> None:
        self.absorb, self.half_life = absorb, half_life
        self.formula, self.where, self.fit_intercept, self.missing = formula, where, fit_intercept, missing
        self.weight_kind, self.categorical, self.numeric, self.baseline = (
            weight_kind,
            categorical,
            numeric,
            baseline,
        )
        self.tolerance, self.durbin_watson, self.unseen, self.n_threads = (
            tolerance,
            durbin_watson,
            unseen,
            n_threads,
        )

    def result(self, target: int | str = 0) -> Result:
        """A snapshot of the regression for one response, by position or name.

        >>> import streamols as so
        >>> so.LinearRegression().fit([[1], [2], [4]], [3, 5, 9]).result().terms
        ['Intercept', 'x0']
        """
        solution = self._solution()
        names = solution.spec.responses
        if isinstance(target, str) and target in names:
            target = names.index(target)
        elif isinstance(target, str):
            raise unknown_name("response", target, names)
        if not (isinstance(target, Integral) and -len(names) <= target < len(names)):
            raise ValueError(f"there is no target {target!r}: the model has {len(names)} response(s)")
        if len(names) == 1 and (isinstance(solution, WideSolution) or solution.fit.factorised):
            return Result(solution)
        return Result(solve_quickly(solution.summary, responses=[solution.responses[target]]))
