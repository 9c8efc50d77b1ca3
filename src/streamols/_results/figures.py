"""The numbers of a `Result`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import log, sqrt
from typing import Any, NamedTuple

import numpy as np

from streamols._data.errors import listing, unknown_name
from streamols._data.options import as_tuple
from streamols._inference import association, hypotheses
from streamols._inference.distributions import Test, t_two_tails
from streamols._inference.regression import Floats, Regression, raw_sums, squared
from streamols._report.model import Model
from streamols._report.regression_tables import confidence_limits


class Sums(NamedTuple):
    """The raw sums, weighted where there are weights."""

    n: float
    x: Floats
    y: float
    xy: Floats
    xx: Floats
    yy: float


class Figures:
    _model: Model
    _regression: Regression

    @property
    def response(self) -> str:
        """The name of the response."""
        return self._model.response

    @property
    def terms(self) -> list[str]:
        """The name of each coefficient, "Intercept" first."""
        return self._model.terms

    @property
    def aliased(self) -> list[str]:
        """The terms that are combinations of earlier ones, and so were left out."""
        return self._model.aliased

    @property
    def params(self) -> Floats:
        """The coefficients."""
        return self._regression.params.copy()

    @property
    def std_errors(self) -> Floats:
        """The coefficients' standard errors."""
        return self._regression.std_errors

    @property
    def tvalues(self) -> Floats:
        """Each coefficient over its standard error."""
        return self._regression.tvalues

    @property
    def pvalues(self) -> Floats:
        """Two-tailed, from the t distribution."""
        pvalues: Floats = t_two_tails(self._regression.tvalues, self._regression.df_errors)
        return pvalues

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The lower and upper confidence limit of each coefficient, at the level 1 − `alpha`.

        >>> import streamols as so
        >>> so.regress([1, 2, 3, 4], [3, 5, 8, 8]).conf_int(0.1).round(2)
        array([[-1.89,  4.89],
               [ 0.56,  3.04]])
        """
        return confidence_limits(self._regression, alpha)

    def cov_params(self) -> Floats:
        """The covariance matrix of the coefficients.

        >>> import streamols as so
        >>> so.regress([1, 2, 3, 4], [3, 5, 8, 8]).cov_params()
        array([[ 1.35, -0.45],
               [-0.45,  0.18]])
        """
        return self._regression.covariance

    @property
    def nobs(self) -> float:
        """The rows of positive weight; with frequency weights, the sum of the weights."""
        return self._regression.nobs

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return self._regression.moments.n_dropped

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
        return float(squared(self._regression.norms[0]))

    @property
    def ss_residual(self) -> float:
        """The unexplained sum of squares."""
        return float(squared(self._regression.norms[1]))

    @property
    def ss_total(self) -> float:
        """The response's sum of squares about its mean, or about zero without an intercept."""
        return float(squared(self._regression.norms[2]))

    @property
    def r(self) -> float:
        """The multiple correlation: the root of `rsquared`, never negative."""
        return sqrt(self._regression.rsquared)

    @property
    def rsquared(self) -> float:
        """`ss_regression` over `ss_total`."""
        return self._regression.rsquared

    @property
    def rsquared_adj(self) -> float:
        """1 less the residual mean square over the total one."""
        return self._regression.rsquared_adj

    @property
    def residual_std(self) -> float:
        """The standard error of the estimate."""
        return self._regression.residual_std

    @property
    def fvalue(self) -> float:
        """The F statistic for all the slopes being zero."""
        return hypotheses.overall_test(self._regression).statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return hypotheses.overall_test(self._regression).pvalue

    @property
    def llf(self) -> float:
        """The normal log-likelihood, at its maximum."""
        return self._regression.llf

    @property
    def aic(self) -> float:
        """−2·`llf` + 2k, with k the estimated coefficients."""
        return 2 * (self.df_model + self._regression.intercept) - 2 * self.llf

    @property
    def bic(self) -> float:
        """−2·`llf` + k·ln `nobs`, with k the estimated coefficients."""
        return log(self.nobs) * (self.df_model + self._regression.intercept) - 2 * self.llf

    @property
    def digits(self) -> float:
        """An estimate of how many digits of the results are right."""
        return self._regression.fit.digits(0)

    @property
    def durbin_watson(self) -> float | None:
        """Of the rows in the order given. None unless they were fitted with `durbin_watson=True`."""
        return association.durbin_watson(self._regression)

    @property
    def sums(self) -> Sums:
        """The raw sums `n`, `x`, `y`, `xy`, `xx` and `yy`."""
        regression = self._regression
        return Sums(*raw_sums(regression.moments, regression.predictors, regression.response))

    def f_test(self, R: Any, q: Any = None) -> Test:
        """Test that `R @ params` equals `q`, which is zero by default.

        `R` has a row for each restriction and a column for each of `terms`. Or it names terms, each of
        which is a restriction; a factor stands for its levels. A dict, a Series or a frame is matched by
        name, with 0 for the terms that it leaves out.

        >>> import streamols as so
        >>> test = so.regress([1, 2, 3, 4], [3, 5, 8, 8]).f_test([0, 1], 1.5)
        >>> round(test.statistic, 3), test.df, round(test.pvalue, 3)
        (0.5, (1, 2), 0.553)
        """
        terms, weights = self.terms, np.atleast_2d(self._restrictions(R))
        if weights.ndim != 2 or weights.shape[1] != len(terms) or not weights.size:
            raise ValueError(
                f"R has shape {weights.shape}, but needs a row for each restriction and a column for each "
                f"of the {len(terms)} terms: {listing(terms)}"
            )
        values = _finite(0.0 if q is None else q, "q").ravel()
        if len(values) not in (1, len(weights)):
            raise ValueError(f"q has {len(values)} values, but R has {len(weights)} row(s)")
        if (aliased := np.flatnonzero(weights.any(axis=0) & ~self._regression.kept)).size:
            raise ValueError(f"R involves {listing(terms[j] for j in aliased)}, which is aliased")
        departure = hypotheses.of_restrictions(self._regression, weights, np.resize(values, len(weights)))
        return hypotheses.wald_test(self._regression, departure)

    def _restrictions(self, R: Any) -> Floats:
        labels = list(R.keys() if hasattr(R, "keys") else getattr(R, "columns", ()))
        if isinstance(R, Mapping) or _are_names(labels):
            terms = self.terms
            for label in labels:
                if label not in terms:
                    raise unknown_name("term", label, terms)
            return _finite([R[label] for label in labels], "R").T @ _unit_rows(
                [terms.index(label) for label in labels], len(terms)
            )
        if hasattr(R, "shape") and np.ndim(R) == 2:
            return _finite(R, "R")
        rows = as_tuple(R)
        return self._selecting(rows) if _are_names(rows) else _finite(rows, "R")

    def _selecting(self, names: Sequence[str]) -> Floats:
        terms, model = self.terms, self._model
        groups = {name: [j] for j, name in enumerate(terms)}
        start, kept = int(self._regression.intercept), self._regression.kept
        for name, columns in model.coding.items():
            positions = list(range(start, start := start + len(columns)))
            groups[name] = [j for j in positions if kept[j]] or positions
        for name in names:
            if name not in groups:
                raise unknown_name("term", name, list(groups))
        chosen = list(dict.fromkeys(j for name in names for j in groups[name]))
        return _unit_rows(chosen, len(terms))


def _unit_rows(positions: Sequence[int], width: int) -> Floats:
    return np.equal.outer(positions, np.arange(width)).astype(float)


def _are_names(values: Sequence[Any]) -> bool:
    return bool(values) and all(isinstance(value, str) for value in values)


def _finite(values: Any, name: str) -> Floats:
    try:
        array = np.asarray(values).astype(float, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of real numbers") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array
