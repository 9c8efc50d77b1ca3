"""What the residuals say about a fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from streamols._api.figure import Figure
from streamols._cached import cached
from streamols._inference.assumptions import check_assumptions
from streamols._inference.distributions import Test
from streamols._inference.residuals import ResidualSummary
from streamols._inference.solution import Solution
from streamols._inference.wide import surveyed
from streamols._report.document import Document
from streamols._report.plain import plain
from streamols._report.residual_report import curvature_table, residual_report, row_table
from streamols._report.table import Table
from streamols._report.verdicts import verdict_table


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

    _FIGURES_OF = "_summary"

    nobs = Figure[float]("The observations that were examined.")
    durbin_watson = Figure[float](
        "Near 2 if neighbouring residuals are uncorrelated; nearer 0 if they are alike."
    )
    skewness = Figure[float]("G1 of the residuals.")
    kurtosis = Figure[float]("Excess G2 of the residuals: 0 for a normal distribution.")
    press = Figure[float]("The sum of the squared errors when each row is predicted from the others.")
    share_beyond_2 = Figure[float](
        "The share of standardized residuals outside ±2: 0.0455 if they are normal."
    )
    share_beyond_3 = Figure[float](
        "The share of standardized residuals outside ±3: 0.0027 if they are normal."
    )
    reset = Figure[Test]("Ramsey's F test for adding the square and the cube of the fitted value.")
    breusch_pagan = Figure[Test]("Koenker's test that the variance does not change with the predictors.")
    white = Figure[Test]("The test that the variance does not change with the fitted value and its square.")
    jarque_bera = Figure[Test]("The test that skewness and kurtosis are those of a normal distribution.")
    reasons = Figure[dict[str, str]]("For each statistic or column that holds NaN, the cause.")

    def __init__(
        self, solution: Solution, summary: ResidualSummary, labelled: Sequence[str] = (), flags: bool = False
    ) -> None:
        self._solution, self._summary, self._labelled, self._flags = solution, summary, labelled, flags

    def _for_command(self) -> Diagnostics:
        """The same, with flags in its advice in place of calls."""
        return Diagnostics(self._solution, self._summary, self._labelled, flags=True)

    @property
    def curvature(self) -> Table:
        """For adding each numeric `term`'s square: `f`, `p`, and its `share` of the residual sum of
        squares."""
        return curvature_table(surveyed(self._solution), self._summary)

    @property
    def residual_statistics(self) -> Table:
        """The `min`, `max`, `mean`, `std` and `n` of each per-row `statistic`."""
        return Table(self._summary.residual_statistics, "Residual statistics")

    @property
    def outliers(self) -> Table:
        """The 50 rows farthest from the fit, by absolute `deleted_studentized`. `row` counts from 0."""
        return row_table(self._summary.outliers, "Outliers", self._summary.is_ordered)

    @property
    def influential(self) -> Table:
        """The 50 rows that move the fit most: any of leverage 1, then by `cooks_distance`.

        Where leverages are unknown, `slope_leverage` and `standardized` rank them.
        """
        return row_table(self._summary.influential, "Influential rows", self._summary.is_ordered)

    @cached
    def assumptions(self) -> Table:
        """For each `assumption`, a `verdict`, its `evidence`, and `advice` on what to do next.

        A verdict is "looks fine", "doubtful", "violated" or "cannot tell".
        """
        checks = check_assumptions(self._solution, self._summary, self._labelled)
        return verdict_table(checks, self._solution, self._summary, self._flags)

    def summary(self) -> Document:
        """The verdicts, the tests and the worst rows. It prints as text, and renders in a notebook."""
        return residual_report(self._summary, self.assumptions, self.curvature, self.residual_statistics)

    def plot(self, kind: str | Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """Draw the residuals, and return the figure.

        Args:
            kind: One or several of "residuals", "histogram", "pp", "qq", "scale_location" and "leverage".
                By default all six, or as many of them as there are axes.
            ax: Matplotlib axes to draw on, one for each kind. By default, those of a new figure.
        """
        from streamols._api.plotting import plot_diagnostics

        return plot_diagnostics(self._solution, self._summary, kind, ax)

    def to_dict(self) -> dict[str, Any]:
        """Every statistic and table, as values that JSON can hold."""
        names = [name for name, member in vars(Diagnostics).items() if isinstance(member, Figure)]
        tables = ["assumptions", "curvature", "residual_statistics", "outliers", "influential"]
        return {name: plain(getattr(self, name)) for name in names + tables}

    def __repr__(self) -> str:
        return repr(self.assumptions)

    def _repr_html_(self) -> str:
        return self.assumptions._repr_html_()
