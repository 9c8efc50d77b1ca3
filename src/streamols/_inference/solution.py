"""A solved summary, and the statistics that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, log, nan, sqrt, tau
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols import _core
from streamols._cached import cached
from streamols._core import Fit, Moments
from streamols._core.residuals.basis import Basis
from streamols._core.residuals.derived import Derivation
from streamols._inference.arithmetic import Floats, quotient, squared
from streamols._inference.penalty import NO_PENALTY, Penalty, Problem
from streamols._inference.robust_errors import RobustErrors
from streamols._model.design import Coding, Design, columns_of
from streamols._model.summary import Summary
from streamols._model.terms import Terms

if TYPE_CHECKING:
    from streamols._inference.instruments import Stages
    from streamols._model.by_level import ByLevel


class Sums(NamedTuple):
    """The raw sums, weighted where there are weights."""

    n: float
    x: Floats
    y: float
    xy: Floats
    xx: Floats
    yy: float


def solve(
    summary: Summary,
    coding: Coding | None = None,
    responses: Sequence[int] | None = None,
    robust: RobustErrors | None = None,
    penalty: Penalty = NO_PENALTY,
    slopes_only: bool = False,
) -> Solution:
    """By default, of the whole model."""
    design, spec = summary.design, summary.design.spec
    coding, columns = (design.coding, design.predictors) if coding is None else (coding, columns_of(coding))
    responses, stages = responses or design.responses, None
    moments = summary.moments if penalty else summary.counted
    if absorption := summary.absorption:
        moments = absorption.within
    if spec.instruments and tuple(responses) == design.responses:
        from streamols._inference.instruments import instrumented

        stages, moments = instrumented(design, coding, moments)
    if absorption:
        moments = _with_means(moments, None)
    problem = Problem(moments, columns, responses, spec.intercept and not absorption, summary.moments)
    settings = spec.options.tolerance, slopes_only, spec.options.n_threads
    fit = penalty.solve(problem, *settings)
    # The core leaves out the later of dependent columns. To have it leave out another, that is made zero.
    if design.factors and fit.aliased and fit.column_norms()[fit.aliased].any():
        order = design.by_precedence(columns)
        going = {order[j] for j in penalty.solve(problem._replace(predictors=order), *settings).aliased}
        if going != {columns[j] for j in fit.aliased}:
            blanked = moments.take([-1 if j in going else j for j in range(moments.width)])
            fit = penalty.solve(problem._replace(moments=blanked), *settings)
    return Solution(summary, coding, responses, fit, moments, robust, penalty, stages)


def problem_of(summary: Summary) -> Problem:
    """Of a whole model without instruments."""
    design, absorption = summary.design, summary.absorption
    moments = _with_means(absorption.within, None) if absorption else summary.moments
    return Problem(
        moments,
        design.predictors,
        design.responses,
        design.spec.intercept and not absorption,
        summary.moments,
    )


def _with_means(moments: Moments, source: Moments | None) -> Moments:
    from streamols._core.levels.within import with_means

    return with_means(moments, source)


def above_rounding(variances: Floats, sizes: Floats, robust: RobustErrors) -> Floats:
    """Standard errors, or NaN where a variance is only the rounding of the terms whose `sizes` add up to
    it."""
    rounding = 1e-13 * sizes + 1e-20 * robust.ordinary
    return robust.scale * np.sqrt(np.where(variances < rounding, nan, variances))


class Solution:
    """It never changes. Columns are those of the moments, and statistics those of the first response.

    `moments` are those that it solves: of what absorbed factors leave, which has no means and so needs no
    intercept, and with instruments of the second stage.

    Lengths stand in for sums of squares, which can overflow.
    """

    def __init__(
        self,
        summary: Summary,
        coding: Coding,
        responses: Sequence[int],
        fit: Fit,
        moments: Moments,
        robust: RobustErrors | None = None,
        penalty: Penalty = NO_PENALTY,
        stages: Stages | None = None,
    ) -> None:
        self.summary, self.coding, self.responses, self.fit = summary, coding, responses, fit
        self.robust, self.penalty, self.stages = robust, penalty, stages
        self.design = design = summary.design
        self.spec, self.moments, self.intercept = design.spec, moments, fit.has_intercept
        self.absorption = summary.absorption
        self.predictors = design.predictors if coding is design.coding else columns_of(coding)

    def __reduce__(self) -> tuple[Any, ...]:
        return solve, (self.summary, self.coding, self.responses, self.robust, self.penalty)

    @property
    def observed(self) -> Moments | ByLevel:
        """Of the fitted rows as they are."""
        return self.absorption.moments if self.absorption else self.summary.counted

    @cached
    def within(self) -> Moments:
        """Of what absorbed factors leave of them."""
        if not self.stages:
            return self.moments
        return _with_means(self.absorption.within, None) if self.absorption else self.summary.counted

    @property
    def with_means(self) -> Solution:
        """The same slopes through the rows' means, as rows are predicted and examined."""
        return self._with_means if self.absorption else self

    @cached
    def _with_means(self) -> Solution:
        assert self.absorption is not None
        observed = self.absorption.moments
        moments, tolerance = _with_means(self.fit.moments, observed), self.spec.options.tolerance
        fit = self.penalty.solve(
            Problem(moments, self.predictors, self.responses, True, self.summary.moments), tolerance
        )
        return Solution(self.summary, self.coding, self.responses, fit, _with_means(self.moments, observed))

    def with_errors(self, robust: RobustErrors | None) -> Solution:
        return Solution(
            self.summary,
            self.coding,
            self.responses,
            self.fit,
            self.moments,
            robust,
            self.penalty,
            self.stages,
        )

    def with_terms(self, names: Sequence[str]) -> Solution:
        return solve(self.summary, self.vocabulary.code(names), self.responses)

    def on(self, columns: Sequence[int], tolerance: float = 0.0) -> Solution:
        """The same response on other columns, of which a later one goes before an earlier."""
        fit = _core.solve(self.moments, columns, self.responses, self.intercept, tolerance)
        return Solution(
            self.summary, {"": tuple(columns)}, self.responses, fit, self.moments, stages=self.stages
        )

    @cached
    def in_order(self) -> Solution:
        """The same fit, with each aliased column after those that it depends on."""
        if self.fit.moments is self.moments:
            return self
        return self.on([*self.kept_columns, *self.aliased_columns], self.spec.options.tolerance)

    @cached
    def vocabulary(self) -> Terms:
        return Terms(self.design, self.spec.intercept)

    @cached
    def for_prediction(self) -> tuple[Design, list[int]]:
        """A design of only the variables that the predictors need, and the predictors' places in it."""
        needed = self.design.for_prediction(self.predictors)
        return needed, [needed.places[self.design.keys[column]] for column in self.predictors]

    @cached
    def basis(self) -> Basis:
        """For the fitted rows."""
        if not (self.absorption or self.stages):
            return self.plain_basis
        replacements = self.stages.replacements if self.stages else ()
        derivation = Derivation(self.absorption, max(self.n_absorbed - 1, 0), replacements)
        return Basis(self.with_means.fit, frozenset(), self.frequency, derivation)

    @cached
    def plain_basis(self) -> Basis:
        """For rows as they are."""
        design = self.design
        indicators = (
            [j for j in self.predictors if not design.multiplier(design.variables(j))]
            if design.factors
            else ()
        )
        return Basis(self.fit, frozenset(indicators), self.frequency)

    @property
    def response(self) -> str:
        return self.design.names[self.responses[0]]

    @property
    def terms(self) -> list[str]:
        return self.design.term_names(self.predictors, self.intercept)

    @property
    def predictor_names(self) -> list[str]:
        return self.design.term_names(self.predictors, False)

    @property
    def aliased_positions(self) -> list[int]:
        return self.fit.aliased

    @property
    def aliased_columns(self) -> list[int]:
        return [self.predictors[j] for j in self.aliased_positions]

    @property
    def kept_columns(self) -> list[int]:
        aliased = set(self.aliased_columns)
        return [column for column in self.predictors if column not in aliased]

    @property
    def aliased(self) -> list[str]:
        return self.design.term_names(self.aliased_columns, False)

    @property
    def frequency(self) -> bool:
        return self.spec.frequency

    @cached
    def norms(self) -> tuple[float, float, float]:
        """The roots of the explained, residual and total sums of squares."""
        return self.fit.response_norms(0)

    @property
    def nobs(self) -> float:
        if self.spec.options.half_life:
            return self.summary.effective[1]
        if not self.frequency:
            return self.moments.n_rows
        return int(self.moments.weight) if self.moments.weight.is_integer() else self.moments.weight

    @property
    def is_weighted(self) -> bool:
        return bool(self.moments.log_weight) or self.moments.weight != self.moments.n_rows

    @property
    def repeats_rows(self) -> bool:
        return self.frequency and self.is_weighted

    @property
    def df_model(self) -> int:
        return self.fit.rank

    @property
    def df_resid(self) -> float:
        return max(self.nobs - self.n_parameters, 0)

    @property
    def n_absorbed(self) -> int:
        return self.absorption.rank if self.absorption else 0

    @property
    def absorbed(self) -> dict[str, int]:
        return (
            dict(zip(self.spec.absorbed_names, self.absorption.n_levels, strict=True))
            if self.absorption
            else {}
        )

    @property
    def n_singletons(self) -> int:
        return self.absorption.n_singletons if self.absorption else 0

    @property
    def n_parameters(self) -> int:
        return self.df_model + self.intercept + self.n_absorbed

    @property
    def residual_std(self) -> float:
        return self.norms[1] / sqrt(self.df_resid) if self.df_resid else nan

    @property
    def rsquared(self) -> float:
        if self.absorption or self.stages:
            return 1 - float(quotient(self.norms[1], self.total_norm or nan)) ** 2
        return self._share_explained

    @property
    def rsquared_within(self) -> float:
        if not self.absorption:
            return nan
        if not self.stages:
            return self._share_explained
        return 1 - float(quotient(self.norms[1], self.within.norms()[self.responses[0]] or nan)) ** 2

    @property
    def _share_explained(self) -> float:
        explained, unexplained, total = self.norms
        return (min(explained / total, 1.0) ** 2 if unexplained else 1.0) if total else nan

    @cached
    def total_norm(self) -> float:
        """The root of the response's own sum of squares."""
        if not (self.absorption or self.stages):
            return self.norms[2]
        response = self.observed.take(self.responses[:1])
        return _core.solve(response, (), [0], self.spec.intercept).response_norms(0)[2]

    @property
    def ss_regression(self) -> float:
        """With instruments it may be negative."""
        if self.absorption or self.stages:
            return (self.total_norm - self.norms[1]) * (self.total_norm + self.norms[1])
        return float(squared(self.norms[0]))

    @property
    def slopes(self) -> Floats:
        """Response × predictor, 0 where aliased."""
        return self.fit.slopes

    @property
    def constants(self) -> list[float]:
        return self.fit.constants

    @property
    def error_factors(self) -> Floats:
        """Times the residual standard deviation, these are the ordinary errors."""
        return self.fit.error_factors()

    @property
    def lengths(self) -> Floats:
        """Of the predictors, centred if there is an intercept."""
        return self.fit.column_norms()[: len(self.predictors)]

    @property
    def digits(self) -> float:
        return self.fit.digits(0)

    @property
    def log_weight(self) -> float:
        return self.moments.log_weight

    @cached
    def params(self) -> Floats:
        """Shared, so not to be changed."""
        slopes = self.fit.slopes[0]
        if aliased := self.fit.aliased:
            slopes[aliased] = nan
        return np.concatenate((self.fit.constants, slopes)) if self.intercept else slopes

    @cached
    def kept(self) -> NDArray[np.bool_]:
        """Which terms are not aliased. Shared, so not to be changed."""
        return ~np.isnan(self.error_factors)

    @property
    def parts(self) -> Floats:
        """For each term, the signed root of the sum of squares that the fit would lose without it."""
        return self.above_noise(self.params / self.error_factors)

    def above_noise(self, lengths: Floats) -> Floats:
        """In a perfect fit, a trace of rounding would otherwise be infinitely significant."""
        return lengths if self.norms[1] else np.where(abs(lengths) <= self.fit.noise(0), 0.0, lengths)

    @cached
    def loadings(self) -> Floats:
        """For each term, its unit direction in the whitened coordinates; zeros if it is aliased."""
        first = int(self.intercept)
        root = np.zeros((first + len(self.predictors),) * 2)
        root[first:, first:] = self.fit.inverse_root()
        if first:
            root[0, 0] = unit = 1 / sqrt(self.moments.weight)
            root[0, 1:] = -unit * self.fit.whitened_means()
        return root / np.where(self.kept, self.error_factors, 1.0)[:, None]

    @cached
    def whitened_covariance(self) -> Floats:
        """Of a robust fit, in units of its scale squared."""
        assert self.robust is not None
        covariance = self.robust.covariance
        return np.where(np.outer(self.kept, self.kept), covariance, 0.0) if self.fit.aliased else covariance

    @property
    def df_errors(self) -> float:
        return self.df_resid if self.robust is None else self.robust.df

    @cached
    def spreads(self) -> Floats | float:
        """The standard errors of `parts`."""
        if self.robust is None:
            return self.residual_std
        return self.robust_spreads(self.loadings)

    def robust_spreads(self, directions: Floats) -> Floats:
        """The standard error along each whitened direction, or NaN where only rounding is left of it.

        That is so for the mean of a level whose residuals are all zero, or which is a cluster of its own.
        """
        assert self.robust is not None
        covariance, sizes = self.whitened_covariance, abs(directions)
        variances = ((directions @ covariance) * directions).sum(axis=1)
        return above_rounding(variances, ((sizes @ abs(covariance)) * sizes).sum(axis=1), self.robust)

    @property
    def std_errors(self) -> Floats:
        return self.error_factors * self.spreads

    @property
    def tvalues(self) -> Floats:
        if self.robust is None and self.norms[1]:  # nothing to guard against
            return self.params / self.std_errors
        return quotient(self.parts, self.spreads if self.norms[2] else nan)

    @property
    def covariance(self) -> Floats:
        inner = self.loadings if self.robust is None else self.loadings @ self.whitened_covariance
        sizes = self.error_factors * (self.residual_std if self.robust is None else self.robust.scale)
        sizes[np.isnan(self.std_errors)] = nan
        with np.errstate(over="ignore", invalid="ignore"):
            lower = np.tril(inner @ self.loadings.T * sizes * sizes[:, None])
        return lower + np.tril(lower, -1).T

    @property
    def rsquared_adj(self) -> float:
        if not (self.total_norm and self.df_resid):
            return nan
        df_model = self.n_parameters - self.spec.intercept
        return self.rsquared - (self.norms[1] / self.total_norm) ** 2 * df_model / self.df_resid

    @property
    def llf(self) -> float:
        if not self.df_resid or self.stages:  # two stages maximize no likelihood
            return nan
        if not self.norms[1]:
            return inf
        log_weight = 0.0 if self.frequency else self.log_weight
        return (log_weight - self.nobs * (log(tau / self.nobs) + 2 * log(self.norms[1]) + 1)) / 2

    @property
    def sums(self) -> Sums:
        totals, products = self.observed.take([*self.predictors, self.responses[0]]).raw_sums()
        xy, xx = products[-1, :-1], products[:-1, :-1]
        return Sums(self.observed.weight, totals[:-1], totals[-1], xy, xx, products[-1, -1])
