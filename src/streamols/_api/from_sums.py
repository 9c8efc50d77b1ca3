"""What a result answers from its sums alone. Every member hands on to its `Solution`."""

from __future__ import annotations

from collections.abc import Sequence
from math import log
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from streamols._api.figure import Figure
from streamols._data.errors import UnknownKey, unknown_name
from streamols._inference import association, hypotheses
from streamols._inference import instrument_tests as iv
from streamols._inference.arithmetic import Floats, squared
from streamols._inference.distributions import Test, t_two_tails
from streamols._inference.restrictions import read_combinations, read_restrictions
from streamols._inference.solution import Solution, Sums
from streamols._report import answers, notes
from streamols._report import regression_tables as tables
from streamols._report.document import Document
from streamols._report.summary import summary
from streamols._report.table import Table

if TYPE_CHECKING:
    pass

Names = str | Sequence[str]


class FromSums:
    """The figures, tables and tests of a `Result`."""

    _FIGURES_OF = "_solution"

    response = Figure[str]("The name of the response.")
    terms = Figure[list[str]]('The name of each coefficient, "Intercept" first.')
    aliased = Figure[list[str]]("The terms that are combinations of others, and so were left out.")
    params = Figure[Floats]("The coefficients.")
    std_errors = Figure[Floats]("The coefficients' standard errors.")
    tvalues = Figure[Floats]("Each coefficient over its standard error.")
    pvalues = Figure[Floats](
        "Two-tailed, from the t distribution.", lambda s: t_two_tails(s.tvalues, s.df_errors)
    )
    nobs = Figure[float]("The rows of positive weight; with frequency weights, the sum of the weights.")
    n_dropped = Figure("The rows left out for a missing value.", lambda s: s.observed.n_dropped)
    n_excluded = Figure("The rows left out by `where` or `exclude_rows`.", lambda s: s.observed.n_excluded)
    df_model = Figure[int]("The estimated coefficients, without the intercept.")
    df_resid = Figure[float](
        "`nobs` less the estimated coefficients, and the absorbed levels that are not redundant."
    )
    ss_regression = Figure[float]("The explained sum of squares, with that of any absorbed factors.")
    ss_residual = Figure("The unexplained sum of squares.", lambda s: float(squared(s.norms[1])))
    ss_total = Figure(
        "About the mean, or about zero without an intercept.", lambda s: float(squared(s.total_norm))
    )
    r = Figure(
        "The multiple correlation: the root of `rsquared`, never negative.", tables.multiple_correlation
    )
    rsquared = Figure[float]("`ss_regression` over `ss_total`.")
    rsquared_within = Figure[float]("The share explained of what absorbed factors leave. NaN without any.")
    rsquared_adj = Figure[float]("1 less the residual mean square over the total one.")
    residual_std = Figure[float]("The standard error of the estimate.")
    fvalue = Figure("F for all the slopes being zero.", lambda s: hypotheses.overall_test(s).statistic)
    f_pvalue = Figure("The p-value of `fvalue`.", lambda s: hypotheses.overall_test(s).pvalue)
    llf = Figure[float]("The normal log-likelihood, at its maximum.")
    aic = Figure("−2·`llf` + 2k, with k the rank.", lambda s: 2 * (s.n_parameters - s.llf))
    bic = Figure("−2·`llf` + k·ln `nobs`.", lambda s: log(s.nobs) * s.n_parameters - 2 * s.llf)
    digits = Figure[float]("An estimate of how many digits of the results are right.")
    durbin_watson = Figure("None unless fitted with `durbin_watson=True`.", association.durbin_watson)
    sums = Figure[Sums]("The raw sums `n`, `x`, `y`, `xy`, `xx` and `yy`.")

    absorbed = Figure[dict[str, int]]("The number of levels of each absorbed factor.")
    n_singletons = Figure[int]("The rows left out for being alone in a level of an absorbed factor.")
    weak_instruments = Figure(
        "For each endogenous term, the F test of the excluded instruments in its first stage.",
        iv.weak_instruments,
        True,
    )
    conditional_f = Figure(
        "With several endogenous terms, Sanderson and Windmeijer's first-stage F of each, given the others.",
        iv.conditional_f,
        True,
    )
    wu_hausman = Figure(
        "The F test that the endogenous terms are exogenous after all, or None.", iv.wu_hausman
    )
    sargan = Figure("The test that the instruments agree with each other, or None.", iv.sargan)

    anova = Figure(
        "`source` (Regression, Residual, Total), `ss`, `df`, `ms`, `f` and `p`.", tables.anova, True
    )
    coefficients = Figure(
        "`term`, `estimate`, `std_error`, `t`, `p`, `ci_low` and `ci_high` (95%), `beta`, `zero_order`, "
        "`partial`, `part`, `tolerance` and `vif`.",
        tables.coefficients,
        True,
    )
    term_tests = Figure("Type II F tests: `term`, `ss`, `df`, `f` and `p`.", tables.term_tests, True)
    descriptives = Figure(
        "`variable` (the response first), `mean`, `std` and `n`.", tables.descriptives, True
    )
    correlations = Figure("Of each pair: `a`, `b`, `r`, `p` and `p_one_tailed`.", tables.correlations, True)
    collinearity = Figure("`eigenvalue`, `condition_index` and `proportions`.", tables.collinearity, True)
    missing_counts = Figure("`variable` and `n_missing`, among the rows not excluded.", tables.missing_counts)
    variable_labels = Figure("What sav files say that the model's columns mean.", notes.variable_labels)

    def __init__(self, solution: Solution) -> None:
        self._solution = solution

    __iter__ = None  # terms are looked up by name, not counted through

    def __getitem__(self, term: str) -> SimpleNamespace:
        """That term's row of `coefficients`, with its columns as attributes."""
        if term not in (terms := self.terms):
            raise UnknownKey(*unknown_name("term", term, terms).args)
        table, row = self.coefficients, terms.index(term)
        return SimpleNamespace(**{name: table[name].item(row) for name in table})

    def __contains__(self, term: object) -> bool:
        return term in self.terms

    def effects(self, name: str) -> Table:
        """An absorbed factor's `level`, its `estimate`, and its number of rows, `n`.

        The first factor holds the constant. Each later one has a mean of zero among its connected levels.

        >>> import streamols as so
        >>> data = {"shop": ["a", "a", "b", "b"], "price": [1, 2, 1, 3], "sold": [9, 7, 12, 8]}
        >>> so.regress(data, formula="sold ~ price | shop").effects("shop")["estimate"]
        array([11., 14.])
        """
        from streamols._inference.effects import effects_of

        return tables.titled(f"Effects of {name}", effects_of(self._solution).table(name))

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The lower and upper confidence limit of each coefficient, at the level 1 − `alpha`."""
        return tables.confidence_limits(self._solution, alpha)

    def cov_params(self) -> Floats:
        """The covariance matrix of the coefficients."""
        return self._solution.covariance

    @property
    def coefficient_covariance(self) -> Table:
        """`cov_params()` as a table: `term`, and `covariance` with a column for each term."""
        return answers.coefficient_covariance(self._solution)

    @property
    def coefficient_correlation(self) -> Table:
        """`term`, and `r` with a column for each term."""
        return answers.coefficient_correlation(self._solution)

    def summary(
        self, digits: int | None = None, alpha: float = 0.05, *, covariance: bool = False
    ) -> Document:
        """The whole report, which prints as text and renders in a notebook.

        Args:
            digits: How many significant digits to print.
            alpha: The confidence level is 1 − `alpha`.
            covariance: Whether to add the coefficients' covariances and correlations.
        """
        return summary(self._solution, digits, alpha, covariance)

    def f_test(self, R: Any, q: Any = None) -> Test:
        """Test that `R @ params` equals `q`, which is zero by default.

        `R` has a row for each restriction and a column for each of `terms`. Or it names terms, each of
        which is a restriction; a factor stands for its levels. A dict, a Series or a frame is matched by
        name, with 0 for the terms that it leaves out. Text such as `"2*a - b = 1, c = 0"` spells them out.

        >>> import streamols as so
        >>> test = so.regress([1, 2, 3, 4], [3, 5, 8, 8]).f_test([0, 1], 1.5)
        >>> round(test.statistic, 3), test.df, round(test.pvalue, 3)
        (0.5, (1, 2), 0.553)
        """
        solution = self._solution
        return hypotheses.wald_test(
            solution, hypotheses.of_restrictions(solution, *read_restrictions(solution, R, q))
        )

    def contrast(self, R: Any, q: Any = None, *, alpha: float = 0.05) -> answers.Contrasts:
        """The `estimate`, `std_error`, `t`, `p`, `ci_low` and `ci_high` of each row that `f_test` would take.

        >>> import streamols as so
        >>> lift = so.regress({"arm": [*"AABBCC"], "y": [1, 3, 4, 6, 8, 10]}, "y").contrast("arm[C] - arm[B]")
        >>> round(lift.estimate, 3), round(lift.std_error, 3)
        (4.0, 1.414)
        """
        return answers.contrasts(self._solution, read_combinations(self._solution, R, q), alpha)

    def marginal_means(self, factor: Names, alpha: float = 0.05) -> Table:
        """`level`, `estimate`, `std_error`, `ci_low` and `ci_high` of a factor, or of the cells of `"a:b"`.

        Numbers are held at their means, and the levels of other factors are averaged equally.

        >>> import streamols as so
        >>> so.regress({"arm": [*"AABB"], "y": [1, 3, 4, 6]}, "y").marginal_means("arm")["estimate"]
        array([2., 5.])
        """
        return answers.marginal_means(self._solution, factor, alpha)

    def partial_correlation(self, a: str, b: str, control: Names = ()) -> association.PartialCorrelation:
        """The correlation of `a` and `b` with the `control` variables held fixed: `r`, `df` and `pvalue`."""
        return association.partial_correlation(self._solution, a, b, control)
