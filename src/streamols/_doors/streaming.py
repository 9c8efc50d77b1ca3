"""What the estimators share: feeding chunks to a state, and solving it when asked."""

from __future__ import annotations

import os
from dataclasses import replace
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamols import _core
from streamols._data.design import Design
from streamols._data.options import Options, check_options
from streamols._data.recipe import Recipe
from streamols._data.sources import Source
from streamols._data.tables import default_names
from streamols._doors.protocol import Regressor, check_names, check_width, not_fitted
from streamols._inference.regression import Floats
from streamols._passes import fitting, prediction, scoring
from streamols._passes.fitting import State
from streamols._results.aliasing import warn_aliased

# Rows are summed outside the lock. One for all models leaves each free to be copied and pickled.
_swapping = Lock()
os.register_at_fork(
    before=_swapping.acquire, after_in_parent=_swapping.release, after_in_child=_swapping.release
)


class Solution(NamedTuple):
    settings: tuple[Options, float]
    coding: dict[str, tuple[int, ...]]
    columns: tuple[int, ...]
    fit: _core.Fit


class Fitted:
    """A state, and its latest solution. Since that lives here, it cannot outlast the state."""

    __slots__ = ("design", "flat_y", "moments", "solution")

    def __init__(self, design: Design, moments: _core.Moments, flat_y: bool) -> None:
        self.design, self.moments, self.flat_y = design, moments, flat_y
        self.solution: Solution | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.moments.n_rows or self.moments.n_dropped)

    @property
    def state(self) -> State:
        return State(self.design, self.moments)


class StreamingRegressor(Regressor):
    _fitted: Fitted | None = None

    fit_intercept: bool
    missing: str
    categorical: Any
    baseline: Any
    n_threads: int | None
    durbin_watson = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget all earlier rows, and fit these. `X` is 2-D; `y` has one column or several."""
        fitted = self._sum(X, y, sample_weight, None)
        fitting.require_rows(fitted.moments)
        with _swapping:
            self._fitted = fitted
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add any number of rows. If it fails, the model stays as it was."""
        fitted, drops = self._fitted, self.missing == "drop"
        # The short cut needs options that are still valid, and as they were for the earlier rows.
        if fitted and (drops or self.missing == "raise") and self.durbin_watson is fitted.moments.serial:
            design = fitted.design
            if design.is_plain:
                earlier, n_responses, moments = fitted.moments, len(design.responses), None
                rows = _core.plain_rows(X, y, sample_weight, earlier.width - n_responses, n_responses)
                if rows is not None and X.ndim == 2 and 0 < rows.n_rows < 20_000:
                    try:
                        moments = _core.summarise(rows, drops, earlier.serial, 1, earlier)
                    except ValueError:
                        moments = None
                with _swapping:
                    if moments is not None and self._fitted is fitted:
                        self._fitted = Fitted(design, moments, fitted.flat_y)
                        return self
        return self._add(self._sum(X, y, sample_weight, fitted))

    def merge(self, other: Self) -> Self:
        """Add the rows that `other` has seen, as if they came after this model's own."""
        if not isinstance(other, StreamingRegressor):
            raise TypeError(f"only a streamols model can be merged, not a {type(other).__name__}")
        if hasattr(self, "alpha") != hasattr(other, "alpha"):
            raise ValueError(f"a {type(other).__name__} cannot merge into a {type(self).__name__}")
        ours, theirs = self._options(), other._options()
        for name in ("fit_intercept", "weight_kind", "durbin_watson"):
            if getattr(ours, name) != getattr(theirs, name):
                raise ValueError(f"models that differ in {name} cannot merge")
        return self if (fitted := other._fitted) is None else self._add(fitted)

    def predict(self, X: Any) -> Floats:
        """The fitted value for each row. With `missing="drop"`, it is NaN where a predictor is missing."""
        fitted, solution = self._solved()
        model = (fitted.design, solution.columns, solution.fit, solution.settings[0])
        values = prediction.predict_array(X, *model) if getattr(X, "ndim", None) == 2 else None
        if values is None:
            values = prediction.predict(self._open(X, None, None, fitted), *model)
        return values[:, 0] if fitted.flat_y else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions for `X`, about the mean of `y`, averaged over the responses."""
        fitted, solution = self._solved()
        source = self._open(X, y, sample_weight, fitted)
        design = fitted.design
        names, given = design.recipe.responses, source.y.names if source.y else ()
        if given != names and sorted(given) == sorted(names):
            raise ValueError(f"y has the columns {given}, but it had {names} in fitting")
        if design.recipe.weights is not None:  # as in scikit-learn, only `sample_weight` weighs a score
            design = replace(design, recipe=replace(design.recipe, weights=None))
        return scoring.score(source, design, solution.columns, solution.fit, solution.settings[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the parameters and the whole state, for `load`. If it fails, an old file stays as it was."""
        from streamols._doors.saving import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        from streamols._doors.packing import pack

        state = vars(self).copy()
        if state.get("_fitted") is not None:
            state["_fitted"] = b"".join(pack(state["_fitted"]))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        from streamols._doors.packing import unpack

        if state.get("_fitted") is not None:
            state = state | {"_fitted": unpack(state["_fitted"], "the pickled state")[0]}
        vars(self).update(state)

    @property
    def coef_(self) -> Floats:
        """A slope for each of `terms_`, 0 where aliased; a row of them for each column of a 2-D `y`."""
        fitted, solution = self._solved()
        slopes = solution.fit.slopes
        return slopes[0] if fitted.flat_y else slopes

    @property
    def intercept_(self) -> Any:
        """The intercept; one for each column of a 2-D `y`."""
        fitted, solution = self._solved()
        return np.float64(solution.fit.constants[0]) if fitted.flat_y else np.array(solution.fit.constants)

    @property
    def rank_(self) -> int:
        """The number of `terms_` that are not aliased."""
        return self._solved()[1].fit.rank

    @property
    def terms_(self) -> list[str]:
        """The name of each entry of `coef_`."""
        fitted, solution = self._solved()
        return [fitted.design.names[column] for column in solution.columns]

    @property
    def n_samples_seen_(self) -> int:
        """The rows in the fit: those of positive weight, with no missing value."""
        return self._seen().moments.n_rows

    @property
    def n_features_in_(self) -> int:
        """The number of columns of `X`."""
        return len(self._seen().design.recipe.terms)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns of `X`, if it had any."""
        recipe = self._seen().design.recipe
        if recipe.positions or recipe.predictors == tuple(map(str, range(len(recipe.terms)))):
            raise AttributeError("the model was fitted on columns without names")
        return np.array(recipe.predictors, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None and self._fitted.moments.n_rows > 0

    def _options(self) -> Options:
        return check_options(
            self.fit_intercept,
            self.missing,
            "precision",
            self.categorical,
            self.baseline,
            n_threads=self.n_threads,
        )

    def _penalty(self) -> float:
        return 0.0

    def _seen(self) -> Fitted:
        if (fitted := self._fitted) is None:
            raise not_fitted(self)
        return fitted

    def _solved(self) -> tuple[Fitted, Solution]:
        fitted = self._seen()
        if not fitted.moments.n_rows:
            raise not_fitted(self)
        options, penalty = settings = self._options(), self._penalty()
        solution = fitted.solution
        if solution is None or solution.settings != settings:
            design = fitted.design
            coding = design.code(options.fit_intercept, options.baseline)
            columns = tuple([column for term in coding.values() for column in term])
            fit = _core.solve(
                fitted.moments,
                columns,
                design.responses,
                options.fit_intercept,
                options.tolerance,
                penalty,
                slopes_only=True,
            )
            solution = fitted.solution = Solution(settings, coding, columns, fit)
            if fit.rank < len(columns):
                warn_aliased([design.names[columns[j]] for j in fit.aliased])
        return fitted, solution

    def _open(self, X: Any, y: Any, weights: Any, fitted: Fitted | None) -> Source:
        """The data, checked against what the model has seen."""
        source = Source(X, y, weights, progress=False)
        if source.table.flat and (source.table.n_rows or source.stream.collection is not None):
            raise ValueError(
                "X must be 2-D, but it is 1-D. Reshape your data with reshape(-1, 1) if it is one predictor, "
                "or with reshape(1, -1) if it is one row"
            )
        if fitted is not None and not fitted.is_empty and not source.table.flat:
            recipe = fitted.design.recipe
            names = source.others()
            if source.table.named and not recipe.positions:
                check_names(names, recipe.predictors)
            check_width(self, len(names), len(recipe.terms))
        return source

    def _sum(self, X: Any, y: Any, weights: Any, earlier: Fitted | None) -> Fitted:
        options = self._options()
        self._penalty()
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if getattr(X, "ndim", None) == 2 and (state := fitting.sum_arrays(X, y, weights, options)):
            return Fitted(*state, y.ndim == 1)
        source = self._open(X, y, weights, earlier)
        if not (names := source.others()):
            shape = (source.table.n_rows, 0)
            raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
        design, options = source.design(names, None, options)
        state = fitting.sum_source(source, design, options)
        return Fitted(*state, source.y is None or source.y.flat)

    def _add(self, later: Fitted) -> Self:
        with _swapping:
            earlier = self._fitted
            if earlier is None or earlier.is_empty:
                self._fitted = later
            elif not later.is_empty:
                self._fitted = Fitted(*fitting.merge(*self._align(earlier, later)), earlier.flat_y)
        return self

    def _align(self, earlier: Fitted, later: Fitted) -> tuple[State, State]:
        """Both states under the same names. Columns without names take the other's, by position."""
        if earlier.moments.serial != later.moments.serial:
            raise ValueError("durbin_watson must be the same for all the rows of a model")
        if earlier.design is later.design:
            return earlier.state, later.state
        first, second = earlier.design.recipe, later.design.recipe
        if not (first.positions or second.positions):
            check_names(second.predictors, first.predictors)
        check_width(self, len(second.terms), len(first.terms))
        if len(first.responses) != len(second.responses):
            raise ValueError(
                f"y has {len(second.responses)} column(s), but it had {len(first.responses)} before"
            )
        if first.responses != second.responses and (
            set(first.responses) & set(second.responses) or (_names_y(first) and _names_y(second))
        ):
            raise ValueError(f"y has the columns {second.responses}, but it had {first.responses} before")
        recipe = second if first.positions and not second.positions else first
        return _renamed(earlier, recipe), _renamed(later, recipe)


def _names_y(recipe: Recipe) -> bool:
    """Whether the responses have the user's names, and not those made up for an array."""
    names, width = recipe.responses, len(recipe.responses)
    return names not in (("y",), ("y_",), default_names("y", width, False), tuple(map(str, range(width))))


def _renamed(fitted: Fitted, recipe: Recipe) -> State:
    design = fitted.design
    if design.recipe == recipe:
        return fitted.state
    old = design.recipe.predictors + design.recipe.responses
    new = dict(zip(old, recipe.predictors + recipe.responses, strict=True))
    factors = {new[name]: factor for name, factor in design.factors.items()}
    dates = frozenset(new[name] for name in design.dates)
    return State(replace(design, recipe=recipe, factors=factors, dates=dates), fitted.moments)
