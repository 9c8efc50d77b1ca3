"""The methods of a `Result` that look at rows. Each pass is imported on first use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from streamols._core import Rows
from streamols._data.options import Options
from streamols._inference.distributions import t_critical
from streamols._inference.regression import Floats, Regression
from streamols._passes import prediction
from streamols._passes.fitting import State
from streamols._passes.segments import Data, Fitted
from streamols._report.table import Table

if TYPE_CHECKING:
    from streamols._inference.residuals import ResidualSummary, Scatter
    from streamols._results.diagnostics import Diagnostics
    from streamols._results.result import Result


class SecondPass:
    _state: State
    _options: Options
    _coding: Mapping[str, tuple[int, ...]]
    _regression: Regression

    def predict(self, data: Any, *, read_options: Any = None) -> Floats:
        """The fitted value for each row of `data`, or NaN where a predictor is missing.

        >>> import streamols as so
        >>> so.regress([1, 2, 3, 4], [3, 5, 7, 9]).predict([10, 20])
        array([21., 41.])
        """
        model = (self._state.design, self._regression.predictors, self._regression.fit, self._options)
        fitted = prediction.predict_array(data, *model)
        if fitted is None:
            fitted = prediction.predict(self._data(data, read_options=read_options).source(), *model)
        return fitted[:, 0]

    def intervals(self, data: Any, alpha: float = 0.05, *, read_options: Any = None) -> Table:
        """For each row of `data`: `fitted`, `mean_low` and `mean_high` for the mean response there, and `low`
        and `high` for one new observation, of weight 1.

        >>> import streamols as so
        >>> table = so.regress([1, 2, 3, 4], [3, 5, 8, 8]).intervals([5])
        >>> table["fitted"], table["low"].round(2), table["high"].round(2)
        (array([10.5]), array([4.05]), array([16.95]))
        """
        columns = _joined(self._interval_chunks(data, alpha, read_options=read_options))
        return Table(columns, f"Predictions with {100 * (1 - alpha):.10g}% intervals")

    def diagnose(
        self, data: Any, y: Any = None, *, weights: Any = None, read_options: Any = None
    ) -> Diagnostics:
        """Check the model's assumptions, in one more pass over the data that it was fitted on.

        >>> import streamols as so
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [3, 5, 8, 8, 12, 12]}
        >>> round(so.regress(data, "y").diagnose(data).durbin_watson, 3)
        3.404
        """
        from streamols._results.diagnostics import Diagnostics

        return Diagnostics(cast("Result", self), self._survey(data, y, weights, read_options))

    def influence(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        dfbetas: bool = False,
        read_options: Any = None,
    ) -> Table:
        """The residuals, leverage and influence of each row of the data that the model was fitted on.

        A row that was dropped or weighs nothing has NaN. The table's title explains any other NaN.

        >>> import streamols as so
        >>> x, y = [1, 2, 3, 4], [3, 5, 8, 8]
        >>> so.regress(x, y).influence(x, y)["leverage"]
        array([0.7, 0.3, 0.3, 0.7])
        """
        from streamols._inference.residual_summary import explain_gaps

        columns = _joined(
            self._influence_chunks(data, y, weights=weights, dfbetas=dfbetas, read_options=read_options)
        )
        n_unit_leverage = int(np.count_nonzero(columns["leverage"] == 1))
        reasons = dict.fromkeys(explain_gaps(self._fitted.basis, n_unit_leverage).values())
        title = "Influence" + (f" (NaN because {'; '.join(reasons)})" if reasons else "")
        return Table(columns, title, labels=self._labels(dfbetas))

    def robust(
        self,
        data: Any,
        y: Any = None,
        *,
        kind: str | None = None,
        cluster: Any = None,
        lags: int | None = None,
        weights: Any = None,
        read_options: Any = None,
    ) -> Result:
        """The same fit with sandwich standard errors, from one more pass over its data.

        >>> import streamols as so
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [3, 5, 8, 8, 12, 12]}
        >>> so.regress(data, "y").robust(data, kind="HC1").std_errors.round(3)
        array([0.535, 0.189])

        Args:
            kind: "HC0" to "HC3", "cluster", or "HAC" for Newey-West. By default "HC3", unless `cluster` or
                `lags` is given.
            cluster: A column's name, or a label for each row.
            lags: For "HAC". By default ⌊4·(n/100)^(2/9)⌋.
        """
        from streamols._passes import robust

        kind = robust.choose_kind(kind, cluster, lags, self._regression.nobs)
        errors = robust.robust_errors(
            self._data(data, y, weights, read_options), self._fitted, kind, cluster, lags
        )
        return cast("Result", self)._with_errors(errors)

    def plot(
        self,
        data: Any,
        y: Any = None,
        *,
        predict_at: Any = None,
        ax: Any = None,
        weights: Any = None,
        read_options: Any = None,
    ) -> Any:
        """A matplotlib figure of the data with the line of best fit and its bands, and `predict_at` in
        another colour. With several predictors it shows the observed values against the fitted.

        >>> import streamols as so
        >>> x, y = [1, 2, 3, 4], [3, 5, 8, 8]
        >>> figure = so.regress(x, y).plot(x, y, predict_at=[5])
        """
        from streamols._results.plotting import plot_result

        return plot_result(cast("Result", self), data, y, predict_at, ax, weights, read_options)

    def _data(self, data: Any, y: Any = None, weights: Any = None, read_options: Any = None) -> Data:
        reading = self._options.reading
        return Data(data, y, weights, (reading, read_options) if reading else read_options)

    def _survey(
        self, data: Any, y: Any = None, weights: Any = None, read_options: Any = None
    ) -> ResidualSummary:
        from streamols._passes.diagnosis import diagnose

        return diagnose(self._data(data, y, weights, read_options), self._fitted)

    def _scatter(self, data: Any, y: Any = None, weights: Any = None, read_options: Any = None) -> Scatter:
        from streamols._passes.diagnosis import scatter

        return scatter(self._data(data, y, weights, read_options), self._fitted)

    def _intervals_along(self, x: Floats, alpha: float = 0.05) -> dict[str, Floats]:
        """`intervals` at values of the only term itself, such as days or log(x)."""
        from streamols._passes.per_row import intervals_of

        return intervals_of(Rows([x]), [0], self._fitted, self._form, self._critical(alpha), True)

    def _interval_chunks(
        self, data: Any, alpha: float = 0.05, *, read_options: Any = None
    ) -> Iterator[Table]:
        from streamols._passes.per_row import intervals

        critical, source = self._critical(alpha), self._data(data, read_options=read_options)
        return map(Table, intervals(source, self._fitted, self._form, critical, self._options.allow_missing))

    def _influence_chunks(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        dfbetas: bool = False,
        read_options: Any = None,
    ) -> Iterator[Table]:
        from streamols._passes.per_row import influence

        pieces = influence(self._data(data, y, weights, read_options), self._fitted, dfbetas)
        return (Table(piece, labels=self._labels(dfbetas)) for piece in pieces)

    def _labels(self, dfbetas: bool) -> dict[str, list[str]]:
        return {"dfbetas": cast("Result", self).terms} if dfbetas else {}

    def _critical(self, alpha: float) -> float:
        return t_critical(alpha, self._regression.df_errors)

    @cached_property
    def _fitted(self) -> Fitted:
        return Fitted.of(self._state.design, self._regression, self._options.n_threads)

    @cached_property
    def _form(self) -> Floats | None:
        robust = self._regression.robust
        return robust and self._fitted.basis.form_of(robust.covariance, robust.scale)


def _joined(tables: Iterator[Table]) -> dict[str, Floats]:
    first, *others = tables
    return {
        name: np.concatenate([t[name] for t in (first, *others)]) if others else first[name] for name in first
    }
