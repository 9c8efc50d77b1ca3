"""The estimator, for people who feed chunks."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from streamols._data.errors import unknown_name
from streamols._data.options import Options, check_options
from streamols._doors.streaming import StreamingRegressor
from streamols._results.result import Result


class LinearRegression(StreamingRegressor):
    """Least squares in one pass and constant memory, with scikit-learn's interface.

    >>> import streamols as so
    >>> model = so.LinearRegression().partial_fit([[1], [2]], [3, 5]).partial_fit([[4]], [9])
    >>> model.predict([[10]])
    array([21.])

    Args:
        fit_intercept: Without an intercept, R² and F are uncentred.
        missing: `"raise"`, or `"drop"` to leave out rows with NaN, null, NaT or a masked cell.
        weight_kind: `"precision"` counts each row of positive weight once; `"frequency"` repeats it.
        categorical: Columns of numbers to take as factors. Text and categorical columns always are.
        baseline: The reference level of some factors, as `{"cut": "Ideal"}`. By default, the first.
        tolerance: Also leave out a column whose 1 − R² on the earlier ones is below this.
        durbin_watson: Also keep the sums that this statistic needs.
        n_threads: By default, the cores that the process may use, capped by `OMP_NUM_THREADS`.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        missing: str = "raise",
        weight_kind: str = "precision",
        categorical: str | Sequence[str | int] = (),
        baseline: Mapping[str, Any] | None = None,
        tolerance: float | None = None,
        durbin_watson: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.weight_kind = weight_kind
        self.categorical = categorical
        self.baseline = baseline
        self.tolerance = tolerance
        self.durbin_watson = durbin_watson
        self.n_threads = n_threads

    def result(self, target: int | str = 0) -> Result:
        """A snapshot of the regression for one response, by position or name.

        >>> import streamols as so
        >>> so.LinearRegression().fit([[1], [2], [4]], [3, 5, 9]).result().terms
        ['Intercept', 'x0']
        """
        fitted, solution = self._solved()
        names = fitted.design.recipe.responses
        if isinstance(target, str) and target in names:
            target = names.index(target)
        elif isinstance(target, str):
            raise unknown_name("response", target, names)
        if not (isinstance(target, Integral) and -len(names) <= target < len(names)):
            raise ValueError(f"there is no target {target!r}: the model has {len(names)} response(s)")
        result = Result(fitted.state, solution.settings[0], solution.coding, fitted.design.responses[target])
        if len(names) == 1 and solution.fit.factorised:
            result._regression.fit = solution.fit
        return result

    def _options(self) -> Options:
        return check_options(
            self.fit_intercept,
            self.missing,
            self.weight_kind,
            self.categorical,
            self.baseline,
            self.tolerance,
            self.durbin_watson,
            self.n_threads,
        )
