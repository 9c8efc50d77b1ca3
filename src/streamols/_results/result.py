"""A fitted regression."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from streamols._data.options import Options
from streamols._inference.association import PartialCorrelation, partial_correlation
from streamols._inference.regression import Regression
from streamols._inference.robust_errors import RobustErrors
from streamols._passes.fitting import State
from streamols._report import regression_tables as tables
from streamols._report.document import Document
from streamols._report.explanation import explain
from streamols._report.formatting import count, number
from streamols._report.model import Coding, Model
from streamols._report.plain import plain
from streamols._report.summary import summary
from streamols._report.table import Table
from streamols._results.aliasing import warn_aliased
from streamols._results.figures import Figures
from streamols._results.second_pass import SecondPass
from streamols._results.steps import Steps, in_blocks, stepwise
from streamols._results.terms import Terms

FIGURES = tuple(name for name, member in vars(Figures).items() if isinstance(member, property))
TABLES = ("anova", "coefficients", "term_tests", "descriptives", "correlations", "collinearity")


class Result(Figures, SecondPass):
    """An immutable snapshot of a regression. Arrays follow `terms`, with NaN for an aliased term.

    >>> import streamols as so
    >>> result = so.regress([1, 2, 3, 4], [3, 5, 8, 8])
    >>> result.terms, result.params, round(result.rsquared, 3)
    (['Intercept', 'x'], array([1.5, 1.8]), 0.9)
    """

    def __init__(self, state: State, options: Options, coding: Coding, response: int) -> None:
        """`coding` gives each term's columns in the state, as `Design.code` does."""
        self._state = state
        self._options = options
        self._coding = coding
        self._regression = Regression(
            state.moments,
            [column for columns in coding.values() for column in columns],
            response,
            options.fit_intercept,
            options.tolerance,
            options.weight_kind == "frequency",
        )
        self._model = Model(self._regression, state.design, options, coding)

    def __repr__(self) -> str:
        terms = ", ".join(
            f"{name!r}: {number(b)}" for name, b in zip(self.terms[:6], self.params, strict=False)
        )
        more = f", and {len(self.terms) - 6:,} more" if len(self.terms) > 6 else ""
        robust = f", errors {errors.label}" if (errors := self._regression.robust) else ""
        return (
            f"<Result for {self.response!r}: {{{terms}{more}}}, n = {count(self.nobs)}, "
            f"R² = {number(self.rsquared)}{robust}; see summary()>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in TABLES}

    @cached_property
    def descriptives(self) -> Table:
        """`variable` (the response first), `mean`, `std` and `n`."""
        return tables.descriptives(self._model)

    @cached_property
    def correlations(self) -> Table:
        """Pearson's correlation of each pair of variables: `a`, `b`, `r`, `p` and `p_one_tailed`."""
        return tables.correlations(self._model)

    @cached_property
    def anova(self) -> Table:
        """`source` (Regression, Residual, Total), `ss`, `df`, `ms`, `f` and `p`."""
        return tables.anova(self._model)

    @cached_property
    def coefficients(self) -> Table:
        """A row for each term: its estimate and test, and its share in the fit.

        The columns are `term`, `estimate`, `std_error`, `t`, `p`, `ci_low` and `ci_high` (95%), `beta`,
        `zero_order`, `partial`, `part`, `tolerance` and `vif`.
        """
        return tables.coefficients(self._model)

    @cached_property
    def term_tests(self) -> Table:
        """Type II F tests, a factor's levels together: `term`, `ss`, `df`, `f` and `p`."""
        return tables.term_tests(self._model)

    @cached_property
    def collinearity(self) -> Table:
        """`eigenvalue`, `condition_index`, and the variance `proportions` (dimensions × terms)."""
        return tables.collinearity(self._model)

    def summary(self) -> Document:
        """The whole report, which prints as text and renders in a notebook.

        >>> import streamols as so
        >>> str(so.regress([1, 2, 3, 4], [3, 5, 8, 8]).summary()).splitlines()[3]
        '  y = 1.5 + 1.8 * x'
        """
        return summary(self._model)

    def explain(self) -> Document:
        """The sums, the normal equations and their solution, worked as a textbook does.

        >>> import streamols as so
        >>> "24 = 4a + 10b" in str(so.regress([1, 2, 3, 4], [3, 5, 8, 8]).explain())
        True
        """
        return explain(self._model)

    def to_dict(self) -> dict[str, Any]:
        """The figures and tables under their names, as values that JSON can hold.

        NaN and infinity become None. `errors` describes robust standard errors, and is otherwise None.

        >>> import streamols as so
        >>> so.regress([1, 2, 3, 4], [3, 5, 8, 8]).to_dict()["anova"]["df"]
        [1, 2, 3]
        """
        methods = {"conf_int": self.conf_int(), "cov_params": self.cov_params()}
        errors = self._regression.robust and self._regression.robust.label
        return {**self._plain(*FIGURES, *TABLES), **plain(methods), "errors": errors}

    def submodel(self, x: Any, y: str | None = None) -> Result:
        """The regression of any variable, by default the response, on any others, over the same rows.

        >>> import streamols as so
        >>> so.regress([1, 2, 3, 4], [3, 5, 8, 8]).submodel("y", y="x").params.round(3)
        array([-0.5,  0.5])
        """
        terms = self._choosable("submodel")
        names, response = terms.check(x), self._regression.response if y is None else terms.column(y)
        terms.check_sides(names, response)
        result = Result(self._state, self._options, terms.code(names), response)
        warn_aliased(result.aliased)
        return result

    def blocks(self, *blocks: Any) -> Steps:
        """Hierarchical regression: each block, a name or a list of names, enters after those before it.

        >>> import streamols as so
        >>> data = {"age": [1, 2, 3, 4, 5], "dose": [1, 0, 2, 0, 3], "y": [4, 3, 9, 5, 12]}
        >>> so.regress(data, "y").blocks("age", ["dose"]).changes["rsquared_change"].round(3)
        array([0.566, 0.422])
        """
        steps = in_blocks(self, self._choosable("blocks"), blocks)
        warn_aliased(steps.final.aliased)
        return steps

    def stepwise(self, method: str = "both", p_enter: float = 0.05, p_remove: float = 0.10) -> Steps:
        """Select among this model's terms by their F tests. A factor enters and leaves whole.

        >>> import streamols as so
        >>> data = {"noise": [1, 0, 0, 1, 1, 0], "dose": [1, 2, 3, 4, 5, 6], "y": [2, 4, 7, 8, 11, 12]}
        >>> so.regress(data, "y").stepwise().final.terms
        ['Intercept', 'dose']

        Args:
            method: `"forward"`, `"backward"`, or `"both"`, which goes forward but may remove terms again.
            p_enter: The strongest term outside enters if its p is at most this.
            p_remove: The weakest term inside leaves if its p is above this.
        """
        return stepwise(self, self._choosable("stepwise"), method, p_enter, p_remove)

    def partial_correlation(self, a: str, b: str, control: Any = ()) -> PartialCorrelation:
        """The correlation of `a` and `b` with the `control` variables held fixed: `r`, `df` and `pvalue`.

        >>> import streamols as so
        >>> data = {"age": [1, 2, 3, 4, 5], "dose": [1, 0, 2, 0, 3], "y": [4, 3, 9, 5, 12]}
        >>> round(so.regress(data, "y").partial_correlation("y", "dose", ["age"]).r, 3)
        0.986
        """
        options = self._options._replace(fit_intercept=True, tolerance=0.0)
        terms = Terms(self._state.design, options)
        first, second, held = terms.column(a), terms.column(b), terms.check(control)
        coding = terms.code(held)
        if first == second or any({first, second}.intersection(columns) for columns in coding.values()):
            raise ValueError(f"{a!r} and {b!r} must differ, and neither may be among the control variables")
        return partial_correlation(Result(self._state, options, {**coding, a: (first,)}, second)._regression)

    def _with_errors(self, errors: RobustErrors) -> Result:
        """The same fit, with every standard error, interval and test taken from `errors`."""
        result = self._with_terms(self._coding)
        result._regression.fit = self._regression.fit
        result._regression.robust = errors
        return result

    def _with_terms(self, coding: Coding) -> Result:
        return Result(self._state, self._options, coding, self._regression.response)

    def _choosable(self, method: str) -> Terms:
        if self._regression.robust is not None:
            raise ValueError(
                f"robust errors hold only for the model whose residuals gave them: call {method}() on the "
                "ordinary result, and then robust() on the model that you choose"
            )
        return Terms(self._state.design, self._options)

    def _plain(self, *names: str) -> dict[str, Any]:
        return {name: plain(getattr(self, name)) for name in names}
