"""A fitted regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from streamols._inference.regression import Floats, Regression, raw_sums
from streamols._inference.robust_errors import RobustErrors
from streamols._input.options import Options
from streamols._passes.fitting import State
from streamols._results.second_pass import SecondPass


class Sums(NamedTuple):
    """The raw sums, weighted where there are weights."""

    n: float
    x: Floats
    y: float
    xy: Floats
    xx: Floats
    yy: float


class Result(SecondPass):
    """An immutable snapshot of a regression. Arrays follow `terms`, with NaN for an aliased term."""

    def __init__(
        self, state: State, options: Options, coding: Mapping[str, tuple[int, ...]], response: int
    ) -> None:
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

    def _with_errors(self, errors: RobustErrors) -> Result:
        """The same fit, with every standard error, interval and test taken from `errors`."""
        result = Result(self._state, self._options, self._coding, self._regression.response)
        result._regression.fit = self._regression.fit
        result._regression.robust = errors
        return result

    @property
    def response(self) -> str:
        """The name of the response."""
        return self._state.design.names[self._regression.response]

    @property
    def terms(self) -> list[str]:
        """The name of each coefficient, "Intercept" first."""
        names = self._state.design.names
        return ["Intercept"] * self._regression.intercept + [names[j] for j in self._regression.predictors]

    @property
    def aliased(self) -> list[str]:
        """The terms that are combinations of earlier ones, and so were left out."""
        regression = self._regression
        return [self._state.design.names[regression.predictors[j]] for j in regression.fit.aliased]

    @property
    def params(self) -> Floats:
        """The coefficients."""
        return self._regression.params

    @property
    def std_errors(self) -> Floats:
        """The coefficients' standard errors."""
        return self._regression.std_errors

    @property
    def nobs(self) -> float:
        """The rows of positive weight; with frequency weights, the sum of the weights."""
        return self._regression.nobs

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return self._state.moments.n_dropped

    @property
    def df_model(self) -> int:
        """The estimated coefficients, without the intercept."""
        return self._regression.df_model

    @property
    def df_resid(self) -> float:
        """`nobs` less the estimated coefficients."""
        return self._regression.df_resid

    @property
    def ss_regression(self) -> float:
        """The explained sum of squares."""
        return _squared(self._regression.norms[0])

    @property
    def ss_residual(self) -> float:
        """The unexplained sum of squares."""
        return _squared(self._regression.norms[1])

    @property
    def ss_total(self) -> float:
        """The response's sum of squares about its mean, or about zero without an intercept."""
        return _squared(self._regression.norms[2])

    @property
    def rsquared(self) -> float:
        """`ss_regression` over `ss_total`."""
        return self._regression.rsquared

    @property
    def residual_std(self) -> float:
        """The standard error of the estimate."""
        return self._regression.residual_std

    @property
    def digits(self) -> float:
        """An estimate of how many digits of the results are right."""
        return self._regression.fit.digits(0)

    @property
    def sums(self) -> Sums:
        """The raw sums `n`, `x`, `y`, `xy`, `xx` and `yy`."""
        regression = self._regression
        return Sums(*raw_sums(regression.moments, regression.predictors, regression.response))


def _squared(norm: float) -> float:
    return norm * norm  # ** would raise on overflow
