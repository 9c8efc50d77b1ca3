"""What the estimators share: feeding chunks to a summary, and solving it when asked."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import attrgetter
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamols import _core
from streamols._api.features import aligned, check_columns
from streamols._api.fitting import array_design, checked, sum_rows
from streamols._api.mini_batches import plain_chunk
from streamols._api.parameters import encode
from streamols._api.protocol import Regressor, not_fitted
from streamols._data.batch import Role, Y
from streamols._data.opening import Data, StatedOptions
from streamols._inference.arithmetic import Floats
from streamols._inference.penalty import NO_PENALTY, Penalty
from streamols._inference.solution import Solution, solve
from streamols._inference.wide import solve_quickly
from streamols._model.design import Design, design_of
from streamols._model.folds import summary_of
from streamols._model.options import GAP_RULES, Columns, Options, check_options
from streamols._model.saving import pack, unpack, write
from streamols._model.selection import require_own_response
from streamols._model.spec import Spec
from streamols._model.specifying import free_columns, specify
from streamols._model.summary import Summary
from streamols._passes.fitting import Summing
from streamols._passes.prediction import FinitePrediction
from streamols._passes.running import run
from streamols._passes.scoring import Scoring

Roles = Mapping[Role, Any] | None

# Rows are summed outside the lock. One for all models leaves each free to be copied and pickled.
_swapping = Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_swapping.acquire, after_in_parent=_swapping.release, after_in_child=_swapping.release
    )
_parameters_of = attrgetter(*Options._fields)
_model_of = attrgetter("formula", "where", "absorb")
_FIXED_BY_ROWS = ("formula", "where", "categorical", "numeric", "durbin_watson", "absorb")


class StreamingRegressor(Regressor):
    # The defaults serve subclasses, and pickles, that lack a parameter.
    formula: str | None = None
    where: str | None = None
    fit_intercept = True
    missing = "raise"
    categorical: Columns = ()
    numeric: Columns = ()
    baseline: Any = None
    n_threads: int | None = None
    weight_kind = "precision"
    tolerance: float | None = None
    durbin_watson = False
    unseen = "raise"
    absorb: Columns = ()
    half_life: float | None = None

    _fitted: Summary | None = None
    _latest: list[tuple[Summary, Options, Solution]]
    """The last solution, if any. scikit-learn allows `predict` to change no attribute."""

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, read_options: StatedOptions = None
    ) -> Self:
        """Forget all earlier rows, and fit these. `X` is 2-D; `y` has one column or several.

        `read_options` say how to read files, here and in the other methods, as in `regress`.
        """
        summary = self._sum(X, y, sample_weight, None, read_options)
        summary.require_rows()
        return self._start_from(summary)

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, read_options: StatedOptions = None
    ) -> Self:
        """Add any number of rows. If it fails, the model stays as it was."""
        earlier = self._fitted
        # By the short cut: a chunk of a few rows cannot afford a summary of its own.
        if (
            earlier is not None
            and not read_options
            and (rows := plain_chunk(earlier.design, X, y, sample_weight))
        ):
            options = earlier.design.spec.options
            if options.formula is None and options == self._options():
                try:
                    summary = earlier.with_rows(rows)
                    with _swapping:
                        if self._fitted is earlier:
                            self._fitted = summary
                            return self
                except _core.BadCell:  # the long way words the error
                    pass
        return self._add(self._sum(X, y, sample_weight, earlier, read_options))

    def merge(self, other: Self) -> Self:
        """Add the rows that `other` has seen, as if they came after this model's own."""
        if not isinstance(other, StreamingRegressor):
            raise TypeError(f"only a streamols model can be merged, not a {type(other).__name__}")
        if self._kind() is not other._kind():
            raise ValueError(f"a {type(other).__name__} cannot merge into a {type(self).__name__}")
        ours, theirs = self._options(), other._options()
        for name in ("fit_intercept", "weight_kind", "durbin_watson", "half_life"):
            if getattr(ours, name) != getattr(theirs, name):
                raise ValueError(f"models that differ in {name} cannot merge")
        if ours.missing != theirs.missing and {ours.missing, theirs.missing}.intersection(GAP_RULES):
            raise ValueError("models that differ in missing cannot merge")
        if (later := other._fitted) is None:
            return self
        if later.n_read:
            _require_like_sums(theirs, later.design.spec)
        if not (self._fitted and self._fitted.n_read) and _model_of(ours) != _model_of(theirs):
            raise ValueError("models that differ in formula or where, or in absorb, cannot merge")
        return self._add(later)

    def predict(self, X: Any, *, read_options: StatedOptions = None) -> Floats:
        """The fitted value for each row. Where a predictor is missing, `missing` decides."""
        solution = self._solution()
        task = FinitePrediction(solution, solution.spec.options.unseen)
        values = run(task, self._open(X, None, None, solution.summary, read_options, is_fitting=False))
        return values[:, 0] if solution.spec.flat_y else values

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, read_options: StatedOptions = None
    ) -> float:
        """R² of the predictions for `X`, about the mean of `y`, averaged over the responses."""
        solution = self._solution()
        data = self._open(X, y, sample_weight, solution.summary, read_options, is_fitting=False)
        # As in scikit-learn, the fit's weights do not carry over. Those that a file declares do count.
        if sample_weight is None and solution.spec.weights is not None:
            data = data.with_weights(solution.spec.counts_cases and data.schema.weights)
        require_own_response(solution.spec, data)
        if y is None and "y" in solution.spec.beside:
            raise ValueError("the response is missing: pass y")
        return run(Scoring(solution), data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the parameters and the whole state, for `load`. If it fails, an old file stays as it was."""
        params = {name: encode(value) for name, value in self._saved_params().items()}
        write(path, pack(self._fitted, {"model": self._kind().__name__, "params": params}))

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_latest"}
        return state | {"_fitted": b"".join(pack(state["_fitted"]))} if state.get("_fitted") else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state.get("_fitted") is not None:
            self._fitted, self._latest = summary_of(unpack(state["_fitted"], "the pickled state")), []

    @property
    def coef_(self) -> Floats:
        """A slope for each of `terms_`, 0 where aliased; a row of them for each column of a 2-D `y`."""
        solution = self._solution()
        return solution.slopes[0] if solution.spec.flat_y else solution.slopes

    @property
    def intercept_(self) -> Any:
        """The intercept; one for each column of a 2-D `y`."""
        solution = self._solution()
        return np.float64(solution.constants[0]) if solution.spec.flat_y else np.array(solution.constants)

    @property
    def rank_(self) -> int:
        """The number of `terms_` that are not aliased."""
        return self._solution().df_model

    @property
    def terms_(self) -> list[str]:
        """The name of each entry of `coef_`."""
        return self._solution().predictor_names

    @property
    def n_samples_seen_(self) -> int:
        """The rows in the fit: those of positive weight, with no missing value."""
        return self._seen().n_rows

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the predictors are made from."""
        return len(self._seen().design.spec.predictor_columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of those columns, if they had any."""
        spec = self._seen().design.spec
        if spec.positions or (
            len(spec.terms) > 0 and spec.predictors == tuple(map(str, range(len(spec.terms))))
        ):
            raise AttributeError("the model was fitted on columns without names")
        return np.array(spec.predictor_columns, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None and self._fitted.n_rows > 0

    @classmethod
    def _kind(cls) -> type[StreamingRegressor]:
        """The public estimator that this one is, or extends."""
        return next(kind for kind in cls.__mro__ if kind.__module__ == "streamols")

    def _saved_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._kind()._defaults()}

    def _options(self) -> Options:
        self._check_penalty()
        return check_options(*_parameters_of(self))

    def _check_penalty(self) -> None:
        self._penalty()

    def _penalty(self) -> Penalty:
        return NO_PENALTY

    def _start_from(self, summary: Summary) -> Self:
        summary.require_meant()
        with _swapping:
            self._fitted, self._latest = summary, []
        return self

    def _seen(self) -> Summary:
        if (summary := self._fitted) is None:
            raise not_fitted(self)
        return summary

    def _current(self, is_penalized: bool, seen: Summary | None = None) -> Summary:
        """The rows so far, under the options as they are now."""
        if not (summary := seen or self._seen()).n_rows:
            raise not_fitted(self)
        if is_penalized and summary.design.spec.instruments:
            raise ValueError("a penalty does not go with instruments: use LinearRegression")
        return _under(self._options(), summary)

    def _solution(self) -> Solution:
        summary, options, penalty = self._seen(), self._options(), self._penalty()
        for solved, its_options, solution in (latest := self._latest):
            if (
                solved is summary
                and its_options == options
                and (solution.penalty == penalty or not (penalty or solution.penalty))
            ):
                return solution
        current = self._current(bool(penalty), summary)
        if penalty or not current.design.factors:
            solution = checked(solve(current, penalty=penalty, slopes_only=True))
        else:
            solution = checked(solve_quickly(current, slopes_only=True))
        latest[:] = [(summary, options, solution)]
        return solution

    def _open(
        self,
        X: Any,
        y: Any,
        weights: Any,
        earlier: Summary | None,
        read_options: StatedOptions,
        is_fitting: bool,
        others: Roles = None,
    ) -> Data:
        """The data, with its columns checked as scikit-learn does. A formula finds its own by name."""
        data = Data(X, y, weights, others, read_options, earlier.reading if earlier else None, False)
        if read_options:
            _ = data.bare  # arrays refuse them, and might never be opened
        spec = earlier.design.spec if earlier else None
        if (
            type(X) is np.ndarray
            and X.ndim == 2
            and (spec is None or X.shape[1] == len(spec.predictor_columns))
        ):
            return data
        if (self.formula if is_fitting or spec is None else spec.options.formula) is None:
            check_columns(self, data, earlier, is_fitting)
        return data

    def _sum(
        self,
        X: Any,
        y: Any,
        weights: Any,
        earlier: Summary | None,
        read_options: StatedOptions,
        others: Roles = None,
        summing: Callable[[Design, bool], Summing] = Summing,
    ) -> Summary:
        options = self._options()
        earlier = earlier if earlier and earlier.n_read else None
        if earlier:
            _require_like_sums(options, earlier.design.spec)
        data = self._open(X, y, weights, earlier, read_options, is_fitting=True, others=others)
        if y is None and options.formula is None and Y not in data.schema.beside:  # as in chunks of (X, y)
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        has_formula = y is None and options.formula is not None
        if (shapes := data.array_shapes) and shapes[0] != (0,):
            return sum_rows(array_design(shapes, options, implied=False), data, False, summing)
        if options.formula is None and not data.heading.rest():
            shape = (data.source.n_rows or 0, 0)
            raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
        if earlier and has_formula and (known := _under(options, earlier).design).spec.options == options:
            # The first chunk has settled what the formula's names, and its dot, stand for.
            weights = known.spec.weights if known.spec.counts_cases else None
            spec = replace(known.spec, weights=weights)
        else:
            spec = specify(
                data,
                None if has_formula or isinstance(y, str) else free_columns(data.heading, options),
                options,
            )
        is_bound = has_formula or data.source.paths
        if earlier and earlier.n_rows and is_bound and earlier.design.spec.terms == spec.terms:
            return sum_rows(replace(earlier.design, spec=spec), data, True, summing)
        return sum_rows(design_of(spec), data, False, summing)

    def _add(self, later: Summary) -> Self:
        options = self._options()
        with _swapping:
            earlier = self._fitted
            if earlier is not None and earlier.n_read and not later.n_read:
                return self
            if earlier is not None and earlier.n_read:
                earlier, later = aligned(self, _under(options, earlier), _under(options, later))
                later = earlier.followed_by(later)
            self._fitted, self._latest = later, []
        return self


def _under(options: Options, summary: Summary) -> Summary:
    """With those of the options that apply at once, since the sums do not depend on them."""
    spec = summary.design.spec
    if spec.options == options:
        return summary
    _require_like_sums(options, spec)
    fixed = {name: getattr(spec.options, name) for name in _FIXED_BY_ROWS}
    return summary.respecified(replace(spec, options=options._replace(**fixed)))


def _require_like_sums(options: Options, spec: Spec) -> None:
    for name, is_unlike in [
        ("missing", (options.missing in GAP_RULES) != bool(spec.gap_rule)),
        ("half_life", options.half_life != spec.options.half_life),
    ]:
        if is_unlike:
            raise ValueError(
                f"the rows so far were summed for {name}={getattr(spec.options, name)!r}, and cannot serve "
                f"for {getattr(options, name)!r}: set it back, or call fit"
            )
