"""What a result answers from a pass over some rows."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from streamols._api.from_sums import FromSums, Names
from streamols._data.opening import Data, StatedOptions
from streamols._inference.arithmetic import Floats
from streamols._model.options import UNSEEN, check_choice
from streamols._passes.prediction import Prediction
from streamols._passes.running import run
from streamols._report.document import Document

if TYPE_CHECKING:
    from streamols._api.diagnostics import Diagnostics

Path = str | os.PathLike[str]


class FromRows(FromSums):
    """The predictions, checks and plots of a `Result`."""

    def predict(self, data: Any, *, unseen: str = "raise", read_options: StatedOptions = None) -> Floats:
        """The fitted value for each row of `data`. It is NaN where a predictor is missing, or where the
        fitted rows cannot estimate it. With `unseen`, a new level gives `"nan"` or is the `"baseline"`.

        >>> import streamols as so
        >>> so.regress([1, 2, 3, 4], [3, 5, 7, 9]).predict([10, 20])
        array([21., 41.])
        """
        task = Prediction(self._solution, check_choice("unseen", unseen, UNSEEN))
        return run(task, self._data(data, None, None, read_options))[:, 0]

    def intervals(
        self,
        data: Any,
        alpha: float = 0.05,
        *,
        weights: Any = None,
        unseen: str = "raise",
        keep: Names | bool = (),
        out: Path | None = None,
        read_options: StatedOptions = None,
    ) -> Any:
        """A table with, for each row of `data`: `fitted`; `mean_low` and `mean_high` for the mean response
        there; and `low` and `high` for one new observation.

        >>> import streamols as so
        >>> table = so.regress([1, 2, 3, 4], [3, 5, 8, 8]).intervals([5])
        >>> table["fitted"], table["low"].round(2), table["high"].round(2)
        (array([10.5]), array([4.05]), array([16.95]))

        Args:
            weights: Of the new rows. By default the fit's column of precision weights, if the data has it.
            keep: Columns of the data to carry along, first. True keeps them all.
            out: A CSV or Parquet file to write a batch at a time, in place of returning the table.
        """
        from streamols._api import row_tables

        rows = self._data(data, None, weights, read_options)
        return row_tables.intervals(self._solution, rows, alpha, unseen, keep, out)

    def influence(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        dfbetas: bool = False,
        keep: Names | bool = (),
        out: Path | None = None,
        read_options: StatedOptions = None,
    ) -> Any:
        """A table of the residuals, leverage and influence of each row of the data that was fitted.

        A row that was left out has NaN, and the title explains any other. `keep` and `out` are as above.

        >>> import streamols as so
        >>> x, y = [1, 2, 3, 4], [3, 5, 8, 8]
        >>> so.regress(x, y).influence(x, y)["leverage"]
        array([0.7, 0.3, 0.3, 0.7])
        """
        from streamols._api import row_tables

        return row_tables.influence(
            self._solution, self._data(data, y, weights, read_options), dfbetas, keep, out
        )

    def casewise(
        self,
        data: Any,
        threshold: float = 3.0,
        keep: Names | bool = (),
        *,
        y: Any = None,
        weights: Any = None,
        out: Path | None = None,
        read_options: StatedOptions = None,
    ) -> Any:
        """A table of the fitted rows whose standardized residual is beyond ±`threshold`, in their order:
        `row`, `standardized`, `observed`, `fitted` and `residual`. `keep` and `out` are as for `intervals`.

        >>> import streamols as so
        >>> data = {"id": ["a", "b", "c", "d"], "x": [1, 2, 3, 4], "y": [3, 5, 8, 8]}
        >>> table = so.regress(data, "y", "x").casewise(data, 1.0, keep="id")
        >>> table["id"].tolist(), table["row"], table["observed"]
        (['c'], array([2]), array([8.]))
        """
        from streamols._api import row_tables

        rows = self._data(data, y, weights, read_options)
        return row_tables.casewise(self._solution, rows, threshold, keep, out)

    def diagnose(
        self, data: Any, y: Any = None, *, weights: Any = None, read_options: StatedOptions = None
    ) -> Diagnostics:
        """Check the model's assumptions, in one more pass over the data that it was fitted on."""
        from streamols._api.diagnostics import Diagnostics
        from streamols._passes.diagnosis import diagnose, labelled_numbers

        rows = self._data(data, y, weights, read_options)
        return Diagnostics(
            self._solution, diagnose(self._solution, rows), labelled_numbers(self._solution, rows)
        )

    def explain(
        self,
        data: Any = None,
        y: Any = None,
        *,
        predict_at: Any = None,
        weights: Any = None,
        read_options: StatedOptions = None,
    ) -> Document:
        """The sums, the normal equations and their solution, worked as a textbook does.

        With absorbed factors or instruments it gives only the method, the equation and the predictions.
        """
        from streamols._api.explaining import explain_with

        rows = None if data is None else self._data(data, y, weights, read_options)
        return explain_with(self._solution, rows, predict_at)

    def plot(
        self,
        data: Any,
        y: Any = None,
        *,
        predict_at: Any = None,
        ax: Any = None,
        weights: Any = None,
        read_options: StatedOptions = None,
    ) -> Any:
        """A matplotlib figure of the data with the line of best fit and its bands, and `predict_at` in
        another colour. With several predictors it shows the observed values against the fitted.
        """
        from streamols._api.plotting import plot_fit

        return plot_fit(self._solution, self._data(data, y, weights, read_options), predict_at, ax)

    def plot_partial(
        self,
        data: Any,
        terms: Names | None = None,
        *,
        y: Any = None,
        ax: Any = None,
        weights: Any = None,
        read_options: StatedOptions = None,
    ) -> Any:
        """A matplotlib figure with a partial regression plot for each of `terms`, by default all: what the
        other terms leave of the response, against what they leave of that term.
        """
        from streamols._api.plotting import plot_partial

        return plot_partial(self._solution, self._data(data, y, weights, read_options), terms, ax)

    def _data(self, data: Any, y: Any, weights: Any, read_options: StatedOptions) -> Data:
        return Data(data, y, weights, None, read_options, self._solution.summary.reading)
