"""A fitted regression, as users see it. Every member hands on to its `Solution`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from math import log
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from streamols._api.figure import Figure
from streamols._api.fitting import checked, sum_more
from streamols._api.steps import Steps, in_blocks, stepwise
from streamols._data.errors import UnknownKey, unknown_name
from streamols._data.opening import Data, StatedOptions
from streamols._inference import association, hypotheses
from streamols._inference import instrument_tests as iv
from streamols._inference.aliasing import warn_aliased
from streamols._inference.arithmetic import Floats, squared
from streamols._inference.distributions import Test, t_two_tails
from streamols._inference.restrictions import read_combinations, read_restrictions
from streamols._inference.saving import pack_solution, restore_solution
from streamols._inference.solution import Solution, Sums
from streamols._inference.wide import solve_quickly, with_rows
from streamols._model.options import UNSEEN, check_choice
from streamols._model.saving import unpack, write
from streamols._passes.prediction import Prediction
from streamols._passes.resampling import Bootstrap
from streamols._passes.robust import choose_kind, with_clusters, with_robust_errors
from streamols._passes.running import run
from streamols._report import answers, notes
from streamols._report import regression_tables as tables
from streamols._report.document import Document
from streamols._report.formatting import count, number
from streamols._report.plain import plain
from streamols._report.summary import summary
from streamols._report.table import Table

if TYPE_CHECKING:
    from streamols._api.diagnostics import Diagnostics

Names = str | Sequence[str]
Path = str | os.PathLike[str]


class Result:
    """An immutable snapshot of a regression. Arrays follow `terms`, with NaN for an aliased term.

    >>> import streamols as so
    >>> result = so.regress([1, 2, 3, 4], [3, 5, 8, 8])
    >>> result.terms, result.params, round(result.rsquared, 3)
    (['Intercept', 'x'], array([1.5, 1.8]), 0.9)
    >>> result["x"].estimate, result.anova["df"], result.conf_int(0.1).round(2).tolist()
    (1.8, array([1, 2, 3]), [[-1.89, 4.89], [0.56, 3.04]])
    """

    __module__ = "streamols"  # which is all that a pickle names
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

    def __repr__(self) -> str:
        terms = ", ".join(
            f"{name!r}: {number(b)}" for name, b in zip(self.terms[:6], self.params, strict=False)
        )
        more = f", and {len(self.terms) - 6:,} more" if len(self.terms) > 6 else ""
        robust = f", errors {errors.label}" if (errors := self._solution.robust) else ""
        return (
            f"<Result for {self.response!r}: {{{terms}{more}}}, n = {count(self.nobs)}, "
            f"R² = {number(self.rsquared)}{robust}; see summary()>"
        )

    __iter__ = None  # terms are looked up by name, not counted through

    def __getitem__(self, term: str) -> SimpleNamespace:
        """That term's row of `coefficients`, with its columns as attributes."""
        if term not in (terms := self.terms):
            raise UnknownKey(*unknown_name("term", term, terms).args)
        table, row = self.coefficients, terms.index(term)
        return SimpleNamespace(**{name: table[name].item(row) for name in table})

    def __contains__(self, term: object) -> bool:
        return term in self.terms

    def __getstate__(self) -> bytes:
        return b"".join(pack_solution(self._solution))

    def __setstate__(self, state: bytes) -> None:
        self._solution = restore_solution(unpack(state, "the pickled state"))

    def save(self, path: Path) -> None:
        """Write all that it knows, for `load`. If it fails, an old file stays as it was."""
        write(path, [self.__getstate__()])

    def update(
        self, data: Any, y: Any = None, *, weights: Any = None, read_options: StatedOptions = None
    ) -> Result:
        """A new result, with these rows added after its own.

        >>> import streamols as so
        >>> so.regress({"x": [1, 2], "y": [3, 5]}, "y").update({"x": [3, 4], "y": [8, 8]}).params
        array([1.5, 1.8])
        """
        solution = self._ordinary("update")
        later = sum_more(solution.summary, self._data(data, y, weights, read_options))
        return Result(checked(with_rows(solution, later)))

    def merge(self, other: Result) -> Result:
        """A new result, with the rows of another fit of the same model added after its own."""
        if not isinstance(other, Result):
            raise TypeError(f"only a Result can be merged with a Result, not a {type(other).__name__}")
        ours, theirs = self._ordinary("merge"), other._ordinary("merge")
        if len({s.spec.is_weighted or s.is_weighted for s in (ours, theirs)}) > 1:
            raise ValueError("a fit with weights cannot merge with one that has none")
        if (
            (first := ours.spec.weights)
            and (second := theirs.spec.weights)
            and first.lower() != second.lower()
        ):
            raise ValueError(
                f"models that differ in their weights cannot merge: {first!r} against {second!r}"
            )
        if (ours.response, {*ours.coding}) != (theirs.response, {*theirs.coding}):
            models = (f"{s.response} ~ {' + '.join(s.coding)}" for s in (ours, theirs))
            raise ValueError(
                "models that differ in their response or terms cannot merge: {} against {}".format(*models)
            )
        return Result(checked(with_rows(ours, theirs.summary)))

    @property
    def first_stage(self) -> dict[str, Result]:
        """For each endogenous term, its regression on all the instruments, with the same kind of errors."""
        return {name: Result(stage) for name, stage in iv.first_stages(self._solution).items()}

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

    def to_dict(self) -> dict[str, Any]:
        """The figures and tables under their names, as values that JSON can hold.

        NaN and infinity become None. `errors` describes robust standard errors, and is otherwise None.
        """
        figures = {
            name: getattr(self, name) for name, member in vars(Result).items() if isinstance(member, Figure)
        }
        robust = self._solution.robust
        more = {
            "conf_int": self.conf_int(),
            "cov_params": self.cov_params(),
            "errors": robust and robust.label,
            "first_stage": self.first_stage,
        }
        return {name: plain(value) for name, value in (figures | more).items()}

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

    def submodel(self, x: Names, y: str | None = None) -> Result:
        """The regression of any variable, by default the response, on any others, over the same rows.

        >>> import streamols as so
        >>> so.regress([1, 2, 3, 4], [3, 5, 8, 8]).submodel("y", y="x").params.round(3)
        array([-0.5,  0.5])
        """
        solution = self._choosable("submodel")
        terms = solution.vocabulary
        names, response = terms.check(x), solution.responses[0] if y is None else terms.column(y)
        terms.check_sides(names, response)
        result = Result(solve_quickly(solution.summary, terms.code(names), [response]))
        warn_aliased(result._solution)
        return result

    def blocks(self, *blocks: Names) -> Steps[Result]:
        """Hierarchical regression: each block, a name or a list of names, enters after those before it."""
        steps = in_blocks(self._choosable("blocks"), blocks, Result)
        warn_aliased(steps.final._solution)
        return steps

    def stepwise(
        self, method: str = "both", p_enter: float = 0.05, p_remove: float = 0.10, keep: Names = ()
    ) -> Steps[Result]:
        """Select among this model's terms by their F tests. A factor enters and leaves whole.

        Args:
            method: `"forward"`, `"backward"`, or `"both"`, which goes forward but may remove terms again.
            p_enter: The strongest term outside enters if its p is at most this.
            p_remove: The weakest term inside leaves if its p is above this.
            keep: Terms that are in every step, with those that they contain.
        """
        return stepwise(self._choosable("stepwise"), method, p_enter, p_remove, Result, keep)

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

    def robust(
        self,
        data: Any,
        y: Any = None,
        *,
        kind: str | None = None,
        cluster: Any = None,
        lags: int | None = None,
        weights: Any = None,
        read_options: StatedOptions = None,
    ) -> Result:
        """The same fit with sandwich standard errors, from one more pass over its data.

        >>> import streamols as so
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [3, 5, 8, 8, 12, 12]}
        >>> so.regress(data, "y").robust(data, kind="HC1").std_errors.round(3)
        array([0.535, 0.189])

        Args:
            kind: "HC0" to "HC3", "cluster", or "HAC" for Newey-West. Unless `cluster` or `lags` is given, the
                default is "HC3"; with absorbed factors or instruments, "HC1".
            cluster: A column's name, or a label for each row. A list of several gives multi-way errors.
            lags: For "HAC". By default ⌊4·(n/100)^(2/9)⌋.
        """
        kind = choose_kind(kind, cluster is not None, lags)
        rows = with_clusters(self._data(data, y, weights, read_options), cluster)
        return Result(with_robust_errors(self._solution, rows, kind, lags))

    def bootstrap(
        self,
        data: Any,
        n_samples: int = 1000,
        seed: int = 0,
        *,
        y: Any = None,
        weights: Any = None,
        read_options: StatedOptions = None,
    ) -> Result:
        """The same fit with bootstrap errors and percentile intervals, from one more pass over its data.

        A sample takes each row a Poisson number of times, which only `seed` and the row's number decide.
        """
        task = Bootstrap(self._solution, n_samples, seed)
        return Result(run(task, self._data(data, y, weights, read_options)))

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

    def _choosable(self, method: str) -> Solution:
        if self._solution.stages:
            raise ValueError(
                f"{method}() takes no fit with instruments, since other terms need a first stage of their "
                "own: fit each formula in turn"
            )
        return self._ordinary(method)

    def _ordinary(self, method: str) -> Solution:
        if self._solution.robust is not None:
            raise ValueError(
                f"robust errors hold only for the fit whose residuals gave them: call {method}() on "
                "the ordinary result, and then robust() on the outcome"
            )
        return self._solution
