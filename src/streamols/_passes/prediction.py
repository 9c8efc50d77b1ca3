"""Passes over new rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import nan
from typing import TYPE_CHECKING

import numpy as np

from streamols import _core
from streamols._data.batch import Name
from streamols._data.errors import listing
from streamols._data.labels import as_floats
from streamols._data.opening import Data
from streamols._data.source import Part
from streamols._inference.aliasing import AliasedWarning, dependency_of, warn
from streamols._inference.arithmetic import Floats
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution
from streamols._model.encoding import Encoded
from streamols._model.selection import Selection, select
from streamols._passes.running import Pass, Total

if TYPE_CHECKING:
    from streamols._passes.absorbed_part import AbsorbedPart, Places


def absorbed_part(solution: Solution, unseen: str) -> AbsorbedPart | None:
    if not solution.absorption:
        return None
    from streamols._passes.absorbed_part import AbsorbedPart

    return AbsorbedPart(solution, unseen)


def substituted(encoded: Encoded, solution: Solution) -> Encoded:
    """With the fitted means for its missing cells, if the fit took them."""
    if solution.spec.gap_rule != "mean":
        return encoded
    from streamols._model.pairs import with_means

    return with_means(encoded, solution.design, solution.summary.moments)


class OverNewRows(Pass[Part, Total]):
    """It reads only the variables that the predictors need, and takes every row."""

    is_local = True
    keep: Sequence[str] = ()

    def __init__(self, solution: Solution, unseen: str) -> None:
        self.solution, self.unseen = solution, unseen
        self.design, self.places = solution.for_prediction
        self._dependency, self._n_inestimable = dependency_of(solution), 0
        self._absorbed = absorbed_part(solution, unseen)

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        return select(self.design, data, self.solution.spec, more=more, keep=self.keep)

    def prepared(self, encoded: Encoded) -> Encoded:
        return substituted(encoded, self.solution)

    def inestimable(self, encoded: Encoded, levels: Places | None = None) -> Sequence[int]:
        """The rows whose prediction would change if another column were the aliased one."""
        if not self._dependency:
            return ()
        explained = None
        if self._absorbed and levels is not None:
            explained = self._absorbed.explained(self._dependency.slopes, levels)
        rows = self._dependency.broken_rows(encoded, explained)
        self._n_inestimable += len(rows)
        return rows

    def predicted(self, encoded: Encoded, stays_finite: bool) -> Floats:
        spec, wide, levels = self.design.spec, self.solution, None
        settings = spec.allow_missing, spec.options.n_threads
        if isinstance(wide, WideSolution) and not wide.cancels:
            places = np.array(self.places)[wide.state.locate(wide.predictors)[0] >= 0].tolist()
            fitted = _core.predict(wide.inner.with_means.fit, encoded.rows, places, *settings)
            fitted += wide.level_effects.take(encoded.codes[wide.name][:], axis=0, mode="clip")
        else:
            fitted = _core.predict(self.solution.with_means.fit, encoded.rows, self.places, *settings)
        if self._absorbed:
            levels, effects = self._absorbed.of_rows(encoded.batch, stays_finite)
            fitted += effects
        if self._dependency and (rows := self.inestimable(encoded, levels)) and not stays_finite:
            fitted[rows] = nan
        return fitted

    def warn_of_inestimable(self, outcome: str) -> None:
        if self._absorbed:
            self._absorbed.warn_of_inestimable()
        if self._dependency and self._n_inestimable:
            warn(
                f"the fitted data cannot estimate {self._n_inestimable:,} of these rows, which depend on "
                f"the aliased {listing(self._dependency.names)}: {outcome}",
                AliasedWarning,
            )


class Prediction(OverNewRows[list[Floats], Floats]):
    """Rows × responses. A row that cannot be estimated is NaN."""

    in_place = True
    needs_order = "a result for each row, unless intervals(keep=...) ties it to an id,"
    stays_finite = False

    def __init__(self, solution: Solution, unseen: str) -> None:
        super().__init__(solution, unseen)
        self.takes_sparse = type(self).on_batch is Prediction.on_batch  # others read the columns themselves

    def on_batch(self, encoded: Encoded) -> list[Floats]:
        return [self.predicted(encoded, self.stays_finite)]

    def merge(self, earlier: list[Floats], later: list[Floats]) -> list[Floats]:
        earlier += later
        return earlier

    def finish(self, whole: list[Floats]) -> Floats:
        self.warn_of_inestimable("those terms count as 0" if self.stays_finite else "they are NaN")
        return whole[0] if len(whole) == 1 else np.concatenate(whole)


class FinitePrediction(Prediction):
    """As scikit-learn expects."""

    stays_finite = True


class TermValues(Prediction):
    """Those of the first predictor, which a formula may compute from the data."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution, "raise")
        self.takes_arrays = False

    def on_batch(self, encoded: Encoded) -> list[Floats]:
        return [as_floats(encoded.dense[self.places[0]])]
