"""Estimators that choose their penalty by cross-validation, in the same one pass."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from streamols._api.penalized import PenalizedRegressor, check_alphas
from streamols._data.opening import StatedOptions
from streamols._inference.arithmetic import Floats
from streamols._inference.penalty import Penalty
from streamols._inference.solution import problem_of
from streamols._inference.validation import Validation, validate
from streamols._model.folds import Folded, Rule
from streamols._model.options import as_tuple
from streamols._model.summary import Summary
from streamols._passes.folding import ROLES, Folding

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FOLDS = 1_000


@dataclass(eq=False, repr=False, kw_only=True)
class ValidatedRegressor(PenalizedRegressor):
    alphas: Any = None
    cv: Any = 5

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        folds: Any = None,
        groups: Any = None,
        *,
        read_options: StatedOptions = None,
    ) -> Self:
        """Forget all earlier rows, and fit these.

        Args:
            folds: Each row's fold, from 0 to cv − 1, as values or a column's name. By default a fixed hash of
                the row's position decides.
            groups: Instead, keys whose rows share a fold, such as each row's customer.
            read_options: How to read files, as in `regress`.
        """
        n_folds, spared = self._count_folds(), None
        if n_folds is None:
            if folds is not None:
                raise ValueError("cv gives the folds already: with the argument folds, cv is their number")
            folds = _folds_from(self.cv, X, y, groups)
            n_folds, spared, groups = int(folds.max()) + 1, groups if isinstance(groups, str) else None, None
        folded = self._sum_folds(X, y, sample_weight, n_folds, folds, groups, None, read_options, spared)
        folded.require_rows()
        folded.require_every_fold()
        return self._start_from(folded)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        folds: Any = None,
        groups: Any = None,
        *,
        read_options: StatedOptions = None,
    ) -> Self:
        """Add any number of rows, with the arguments of `fit`. If it fails, the model stays as it was."""
        if (n_folds := self._count_folds()) is None:
            raise ValueError(
                "a splitter needs all rows at once: set cv to the number of folds, and pass folds"
            )
        return self._add(
            self._sum_folds(X, y, sample_weight, n_folds, folds, groups, self._fitted, read_options)
        )

    def merge(self, other: Self) -> Self:
        """Add the rows that `other` has seen. Each stays in its fold."""
        if isinstance(other, ValidatedRegressor) and isinstance(later := other._fitted, Folded):
            later.require_like(self._count_folds() or len(later.folds), later.rule)
        return super().merge(other)

    @property
    def alpha_(self) -> float:
        """The one with the least mean of the folds' mean squared errors. `coef_` is its fit to all rows."""
        return self._penalty().alpha

    @property
    def alphas_(self) -> Floats:
        """Those that were tried, falling; a row of them for each of several values of `l1_ratio`."""
        alphas = self._validation().alphas
        return (alphas if len(alphas) > 1 else alphas[0]).copy()

    @property
    def mse_path_(self) -> Floats:
        """The mean squared error of each alpha on each fold, when fitted to the other folds."""
        errors = self._validation().errors
        return (errors if len(errors) > 1 else errors[0]).copy()

    def path(self, alphas: Any = None) -> tuple[Floats, Floats]:
        """The alphas, by default those that were tried, and the slopes on all rows as terms × alphas."""
        return super().path(self.alphas if alphas is None else alphas)

    def plot_errors(self, ax: Any = None) -> Figure:
        """The folds' mean error against alpha, with a band of one standard error."""
        from streamols._report.penalty_plots import draw_errors

        return draw_errors(ax, self._validation())

    def plot(self, ax: Any = None) -> Figure:
        """The path and the errors side by side. `ax` is a pair of axes."""
        from streamols._report.canvas import axes_for

        self._validation()
        path, errors = axes_for(2, ax)
        self.plot_path(ax=path)
        return self.plot_errors(errors)

    @abstractmethod
    def _candidates(self) -> Sequence[Penalty]:
        """Apart from their alphas."""

    def _saved_params(self) -> dict[str, Any]:
        has_splitter = isinstance(self._fitted, Folded) and self._count_folds() is None
        return super()._saved_params() | (
            {"cv": len(cast(Folded, self._fitted).folds)} if has_splitter else {}
        )

    def _check_penalty(self) -> None:
        self._candidates()
        check_alphas(self.alphas)

    def _penalty(self) -> Penalty:
        return self._validation().best

    def _validation(self) -> Validation:
        seen = cast(Folded, self._seen())
        settings = self._options(), self._candidates(), check_alphas(self.alphas), self._count_folds()
        its_settings, validation = seen.validated
        if its_settings != settings:
            _, penalties, alphas, n_folds = settings
            folded = cast(Folded, self._current(is_penalized=True))
            folded.require_like(n_folds or len(folded.folds), folded.rule)
            folded.require_every_fold()
            grids = [
                alphas if isinstance(alphas, tuple) else p.grid(problem_of(folded), alphas) for p in penalties
            ]
            seen.validated = settings, (validation := validate(folded, penalties, np.array(grids)))
        return cast(Validation, validation)

    def _count_folds(self) -> int | None:
        """None for a splitter, or a list of splits."""
        cv = 5 if self.cv is None else self.cv
        if not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)):
            return None
        if not (isinstance(cv, Integral) and 2 <= int(cv) <= MAX_FOLDS):
            raise ValueError(
                f"cv must be a number of folds from 2 to {MAX_FOLDS:,}, or a splitter, not {cv!r}"
            )
        return int(cv)

    def _sum_folds(
        self,
        X: Any,
        y: Any,
        weights: Any,
        n_folds: int,
        folds: Any,
        groups: Any,
        earlier: Summary | None,
        read_options: StatedOptions,
        spared: str | None = None,
    ) -> Folded:
        """`spared` is the column that a splitter took its groups from."""
        if isinstance(folds, Integral):
            raise ValueError(f"folds gives each row's fold: the number of folds is cv, as in cv={folds}")
        if isinstance(groups, list) and groups and all(name in getattr(X, "columns", ()) for name in groups):
            raise ValueError(
                "groups takes one column's name, or a key for each row: join these columns into one"
            )
        if folds is not None and groups is not None:
            raise ValueError("folds and groups both decide a row's fold: pass one of them")
        kind, keys = ("folds", folds) if groups is None else ("groups", groups)
        rule = Rule("position" if keys is None else kind, keys if isinstance(keys, str) else spared)
        if n_earlier := earlier.n_read if earlier else 0:
            cast(Folded, earlier).require_like(n_folds, rule)
        folding = partial(Folding, n_folds=n_folds, rule=rule, n_earlier=n_earlier)
        roles = ({} if keys is None else {ROLES[kind]: keys}) | ({ROLES["groups"]: spared} if spared else {})
        return cast(Folded, self._sum(X, y, weights, earlier, read_options, roles, folding))


@dataclass(eq=False, repr=False)
class RidgeCV(ValidatedRegressor):
    """`Ridge`, with the alpha that predicts best under K-fold cross-validation. Its arguments are
    `LassoCV`'s.

    >>> import streamols as so
    >>> so.RidgeCV(alphas=[0.1, 100], cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).alpha_
    0.1
    """

    __module__ = "streamols"  # which is all that a pickle names

    def _candidates(self) -> Sequence[Penalty]:
        return [self._penalty_of(0.0, 0.0, per_row=False)]


@dataclass(eq=False, repr=False)
class LassoCV(ValidatedRegressor):
    """`Lasso`, with the alpha that predicts best under K-fold cross-validation. The rows are read once.

    >>> import streamols as so
    >>> model = so.LassoCV(alphas=[0.01, 10], cv=2).partial_fit([[1], [2]], [3, 5])
    >>> model.partial_fit([[3], [4]], [7, 9]).alpha_, model.mse_path_.shape
    (0.01, (2, 2))

    Args:
        alphas: The values to try, or how many; by default 100, or 30 for `RidgeCV`. Other ones need no new
        pass. cv: The number of folds. `fit` also takes a splitter of scikit-learn that tests each row once.

    The other arguments are those of `Lasso`.
    """

    __module__ = "streamols"

    def _candidates(self) -> Sequence[Penalty]:
        return [self._penalty_of(0.0, 1.0, per_row=True)]


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetCV(ValidatedRegressor):
    """As `LassoCV`, for `ElasticNet`. Given a list as `l1_ratio`, it chooses among those too.

    >>> import streamols as so
    >>> so.ElasticNetCV(l1_ratio=[0.1, 1], cv=2).fit([[1], [2], [3], [4]], [3, 5, 7, 9]).l1_ratio_
    1.0
    """

    __module__ = "streamols"

    l1_ratio: float | Sequence[float] = 0.5

    @property
    def l1_ratio_(self) -> float:
        """The one that goes with `alpha_`."""
        return self._penalty().l1_ratio

    def _candidates(self) -> Sequence[Penalty]:
        return [
            self._penalty_of(0.0, ratio, per_row=True) for ratio in as_tuple(self.l1_ratio) or [self.l1_ratio]
        ]


def _folds_from(splits: Any, X: Any, y: Any, groups: Any) -> NDArray[np.int16]:
    """Each row's fold. A state a fold serves only splits that train on all the other rows."""
    if hasattr(splits, "split"):
        if isinstance(X, str | PathLike | Iterator):
            raise ValueError(
                "a splitter needs the data in memory: set cv to a number, and pass folds or groups"
            )
        splits = splits.split(X, *(X[role] if isinstance(role, str) else role for role in (y, groups)))
    folds, n_folds, n_tested = np.empty(0, np.int16), 0, 0
    for training, held_out in splits:
        if not n_folds:
            folds = np.full(len(training) + len(held_out), -1, np.int16)
        if n_folds == MAX_FOLDS:
            raise ValueError(f"cv makes more than {MAX_FOLDS:,} splits: use fewer")
        if not np.array_equal(np.sort(np.concatenate([training, held_out])), np.arange(len(folds))):
            n_folds = 0
            break
        folds[held_out] = n_folds
        n_folds, n_tested = n_folds + 1, n_tested + len(held_out)
    if n_folds < 2 or n_tested != len(folds) or folds.min() < 0:
        raise ValueError(
            "cv must test each row once, after training on all the others, as KFold and GroupKFold do: "
            "for other splits, put the estimator in scikit-learn's GridSearchCV"
        )
    return folds
