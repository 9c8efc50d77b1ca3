"""A fitted regression, as users see it: its saved form, and the other results that follow from it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from streamols._api.figure import Figure
from streamols._api.fitting import checked, sum_more
from streamols._api.from_rows import FromRows, Path
from streamols._api.from_sums import FromSums, Names
from streamols._api.steps import Steps, in_blocks, stepwise
from streamols._api.subsets import best_subsets
from streamols._data.opening import StatedOptions
from streamols._inference import instrument_tests as iv
from streamols._inference.aliasing import warn_aliased
from streamols._inference.saving import pack_solution, restore_solution
from streamols._inference.solution import Solution
from streamols._inference.wide import solve_quickly, with_rows
from streamols._model.saving import unpack, write
from streamols._passes.resampling import Bootstrap
from streamols._passes.robust import choose_kind, with_clusters, with_robust_errors
from streamols._passes.running import run
from streamols._report.formatting import count, number
from streamols._report.plain import plain
from streamols._report.table import Table

if TYPE_CHECKING:
    pass


class Result(FromRows):
    """An immutable snapshot of a regression. Arrays follow `terms`, with NaN for an aliased term.

    >>> import streamols as so
    >>> result = so.regress([1, 2, 3, 4], [3, 5, 8, 8])
    >>> result.terms, result.params, round(result.rsquared, 3)
    (['Intercept', 'x'], array([1.5, 1.8]), 0.9)
    >>> result["x"].estimate, result.anova["df"], result.conf_int(0.1).round(2).tolist()
    (1.8, array([1, 2, 3]), [[-1.89, 4.89], [0.56, 3.04]])
    """

    __module__ = "streamols"  # which is all that a pickle names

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
        if ours.spec.options.half_life != theirs.spec.options.half_life:
            raise ValueError("models that differ in half_life cannot merge")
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

    def to_dict(self) -> dict[str, Any]:
        """The figures and tables under their names, as values that JSON can hold.

        NaN and infinity become None. `errors` describes robust standard errors, and is otherwise None.
        """
        figures = {
            name: getattr(self, name) for name, member in vars(FromSums).items() if isinstance(member, Figure)
        }
        robust = self._solution.robust
        more = {
            "conf_int": self.conf_int(),
            "cov_params": self.cov_params(),
            "errors": robust and robust.label,
            "first_stage": self.first_stage,
        }
        return {name: plain(value) for name, value in (figures | more).items()}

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

    def best_subsets(self, max_terms: int | None = None) -> Table:
        """For each number of this model's terms up to `max_terms`, those that leave the least unexplained.

        The columns are `size`, `terms`, `rsquared`, `rsquared_adj`, `cp`, `aic` and `bic`. A factor is one
        term, and an interaction comes only with the terms that it contains. `submodel` takes a row's `terms`.

        >>> import streamols as so
        >>> data = {"age": [1, 2, 3, 4, 5], "dose": [1, 0, 2, 0, 3], "y": [4, 3, 9, 5, 12]}
        >>> so.regress(data, "y").best_subsets()["terms"].tolist()
        [['dose'], ['age', 'dose']]
        """
        return best_subsets(self._choosable("best_subsets"), max_terms)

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
