"""What the residuals say about a fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from streamols._inference.assumptions import check_assumptions
from streamols._inference.distributions import Test
from streamols._inference.residuals import ResidualSummary
from streamols._report.document import Document
from streamols._report.plain import plain
from streamols._report.residual_report import MEASURES, TESTS, residual_report, row_table
from streamols._report.table import Table
from streamols._report.verdicts import verdict_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from streamols._results.second_pass import SecondPass


class Diagnostics:
    """What `Result.diagnose` finds. Its size does not grow with the rows.

    A figure that is undefined is NaN, and `reasons` says why.

    >>> import streamols as so
    >>> x, y = [10, 12, 13, 16, 17, 20, 25], [10, 22, 24, 27, 29, 33, 37]
    >>> diagnostics = so.regress(x, y).diagnose(x, y)
    >>> round(diagnostics.durbin_watson, 2)
    1.41
    >>> table = diagnostics.assumptions
    >>> table["assumption"][table["verdict"] == "violated"].tolist()
    ['no significant outliers']
    >>> int(diagnostics.outliers["row"][0])
    0
    """

    def __init__(self, result: SecondPass, summary: ResidualSummary) -> None:
        self._result = result
        self._summary = summary

    @property
    def nobs(self) -> float:
        """The observations that were examined."""
        return self._summary.nobs

    @property
    def durbin_watson(self) -> float:
        """Near 2 if neighbouring residuals are uncorrelated; nearer 0 if they are alike."""
        return self._summary.durbin_watson

    @property
    def skewness(self) -> float:
        """G1 of the residuals."""
        return self._summary.skewness

    @property
    def kurtosis(self) -> float:
        """Excess G2 of the residuals: 0 for a normal distribution."""
        return self._summary.kurtosis

    @property
    def press(self) -> float:
        """The sum of the squared errors when each row is predicted from the others."""
        return self._summary.press

    @property
    def share_beyond_2(self) -> float:
        """The share of standardized residuals outside ±2: 0.0455 for a normal distribution."""
        return self._summary.share_beyond_2

    @property
    def share_beyond_3(self) -> float:
        """The share of standardized residuals outside ±3: 0.0027 for a normal distribution."""
        return self._summary.share_beyond_3

    @property
    def breusch_pagan(self) -> Test:
        """Koenker's test that the variance does not change with the predictors."""
        return self._summary.breusch_pagan

    @property
    def white(self) -> Test:
        """The test that the variance does not change with the fitted value and its square."""
        return self._summary.white

    @property
    def reset(self) -> Test:
        """Ramsey's F test for adding the square and the cube of the fitted value."""
        return self._summary.reset

    @property
    def jarque_bera(self) -> Test:
        """The test that skewness and kurtosis are those of a normal distribution."""
        return self._summary.jarque_bera

    @property
    def reasons(self) -> dict[str, str]:
        """For each statistic or column that holds NaN, the cause."""
        return dict(self._summary.reasons)

    @property
    def residual_statistics(self) -> Table:
        """The `min`, `max`, `mean`, `std` and `n` of each per-row `statistic`."""
        return Table(self._summary.residual_statistics, "Residual statistics")

    @property
    def outliers(self) -> Table:
        """The 50 rows farthest from the fit, by absolute `deleted_studentized`. `row` counts from 0."""
        return row_table(self._summary.outliers, "Outliers")

    @property
    def influential(self) -> Table:
        """The 50 rows that move the fit most: any of leverage 1, then by `cooks_distance`."""
        return row_table(self._summary.influential, "Influential rows")

    @cached_property
    def assumptions(self) -> Table:
        """For each `assumption`, a `verdict`, its `evidence`, and `advice` on what to do next.

        A verdict is "looks fine", "doubtful", "violated" or "cannot tell".
        """
        checks = check_assumptions(self._result._regression, self._summary)
        return verdict_table(checks, self._summary, len(self._result._state.design.factors))

    def summary(self) -> Document:
        """The verdicts, the tests and the worst rows. It prints as text, and renders in a notebook."""
        return residual_report(self._summary, self.assumptions, self.residual_statistics)

    def plot(self, kind: str | Sequence[str] | None = None, *, ax: Any = None) -> Figure:
        """Draw the residuals, and return the figure.

        Args:
            kind: One or several of "residuals", "histogram", "pp", "qq", "scale_location" and "leverage".
                By default all six, or as many of them as there are axes.
            ax: Matplotlib axes to draw on, one for each kind. By default, those of a new figure.
        """
        from streamols._results.plotting import plot_diagnostics

        return plot_diagnostics(self._result, self._summary, kind, ax)

    def to_dict(self) -> dict[str, Any]:
        """Every statistic and table, as values that JSON can hold."""
        names = ["nobs", *MEASURES, "share_beyond_2", "share_beyond_3", *TESTS, "reasons"]
        tables = ["assumptions", "residual_statistics", "outliers", "influential"]
        return {name: plain(getattr(self, name)) for name in names + tables}

    def __repr__(self) -> str:
        return repr(self.assumptions)

    def _repr_html_(self) -> str:
        return self.assumptions._repr_html_()
