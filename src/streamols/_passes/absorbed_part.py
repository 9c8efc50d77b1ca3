"""What absorbed factors add to the prediction of new rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.dictionary import MISSING
from streamols._data.batch import Batch
from streamols._data.keys import as_labels
from streamols._data.labels import spell
from streamols._data.levels import Codes
from streamols._inference.aliasing import AliasedWarning, warn
from streamols._inference.arithmetic import Floats
from streamols._inference.effects import effects_of
from streamols._inference.solution import Solution
from streamols._model.encoding import PROBLEMS

Places = NDArray[np.intp]

_SINGLETON = "a level whose only row was left out of the fit as a singleton"
_UNCONNECTED = "levels that no chain of fitted rows connects"


class AbsorbedPart:
    def __init__(self, solution: Solution, unseen: str) -> None:
        self._effects, self._tallied = effects_of(solution), solution.summary.tallied
        self._spec, self._unseen = solution.spec, unseen
        self._inestimable: Counter[str] = Counter()
        self._explained: Floats | None = None

    def of_rows(self, batch: Batch, stays_finite: bool) -> tuple[Places, Floats]:
        """Their levels, and the sum of their effects on each response."""
        codes = self._tallied.find(batch, self._spec)
        places = self._effects.places_of(codes)
        effects, unconnected = self._effects.of_rows(places), self._effects.unconnected(places)
        self._note(_UNCONNECTED, unconnected, effects, stays_finite)
        lacking = np.asarray((places < 0).any(axis=0) & (batch.selected is None or batch.selected))
        if lacking.any():
            missing = self._check(batch, codes, lacking)
            effects[missing | (lacking & (self._unseen == "nan"))] = np.nan
            if self._unseen == "raise":
                self._note(_SINGLETON, lacking & ~missing, effects, stays_finite)
        return places, effects

    def explained(self, slopes: Floats, places: Places) -> Floats:
        """Of one combination of the columns, which is the same in each call. NaN where a level is not
        fitted."""
        if self._explained is None:
            self._explained = np.append(self._effects.of_combination(slopes), np.nan)
        return np.asarray(self._explained[places].sum(axis=0))

    def warn_of_inestimable(self) -> None:
        for cause, count in (+self._inestimable).items():
            warn(
                f"the fitted data cannot estimate {count:,} of these rows, which have {cause}", AliasedWarning
            )

    def _note(self, cause: str, rows: NDArray[np.bool_], effects: Floats, stays_finite: bool) -> None:
        outcome = "what is not known counts as the mean effect" if stays_finite else "they are NaN"
        self._inestimable[f"{cause}: {outcome}"] += int(np.count_nonzero(rows))
        if not stays_finite:
            effects[rows] = np.nan

    def _check(self, batch: Batch, codes: Sequence[Codes], lacking: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The rows that lack a level. That, or a new level, may be an error."""
        missing = np.zeros(batch.n_rows, bool)
        for term, own, factor in zip(self._spec.absorbed, codes, self._tallied.tally.factors, strict=True):
            is_missing = lacking & (own == MISSING)
            is_new = lacking & ~is_missing & ((own < 0) | (factor.counts.take(own, mode="clip") == 0))
            if is_missing.any() and not self._spec.allow_missing:
                raise batch.fault(":".join(term), int(is_missing.argmax()), PROBLEMS["missing"])
            if is_new.any() and self._unseen == "raise":
                row = int(is_new.argmax())
                labels = [as_labels(batch.column(name, True)) for name in self._spec.columns(term)]
                level = ":".join(spell(column.values[column.codes[row]]) for column in labels)
                advice = "unseen='nan' goes on, and unseen='baseline' takes the mean effect"
                raise batch.fault(":".join(term), row, f"is {level!r}, a level unseen in fitting. {advice}")
            missing |= is_missing
        return missing
