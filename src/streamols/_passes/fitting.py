"""The first pass: from rows to their summary."""

from __future__ import annotations

from streamols import _core
from streamols._data.opening import Data
from streamols._model.design import Design
from streamols._model.encoding import Encoded
from streamols._model.summary import Summary, missing_by_name
from streamols._passes.running import Pass


class Summing(Pass[Summary, Summary]):
    in_place = True

    def __init__(self, design: Design) -> None:
        self.design = design

    def on_batch(self, encoded: Encoded) -> Summary:
        design, spec = encoded.design, encoded.design.spec
        moments = _core.summarise(
            encoded.rows, spec.allow_missing, spec.options.durbin_watson, spec.options.n_threads
        )
        missing = {}
        if moments.n_dropped:
            missing = missing_by_name(design, moments)
            missing |= encoded.count_missing(name for name in spec.predictors if name not in missing)
        in_use = encoded.design_in_use(moments.n_rows)
        return Summary(in_use, ((design, moments),), {name: n for name, n in missing.items() if n})

    def merge(self, earlier: Summary, later: Summary) -> Summary:
        return earlier.merge(later)

    def finish(self, whole: Summary) -> Summary:
        if (rows := self.design.spec.excluded_rows) and rows[-1] >= whole.n_read:
            raise ValueError(
                f"exclude_rows names row {rows[-1]}, but the data has {whole.n_read:,}, counted from 0"
            )
        return whole


def with_reading(summary: Summary, data: Data) -> Summary:
    """With what the pass found out about how its files spell numbers and dates."""
    reading = data.source.reading
    return summary if reading is None else Summary(summary.design, summary.parts, summary.missing, reading)
