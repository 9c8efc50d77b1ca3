"""The first pass of a model that has absorbed factors."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import cast

import numpy as np

from streamols._core import Moments, Rows
from streamols._core.levels.tally import Tallying, origin_for
from streamols._data.batch import WEIGHT, Name
from streamols._data.labels import as_floats
from streamols._data.levels import Codes
from streamols._data.opening import Data
from streamols._model.design import Design
from streamols._model.encoding import PROBLEMS, Encoded
from streamols._model.selection import Selection
from streamols._model.summary import Summary
from streamols._model.tallies import Tallied, Tallies, new_levels, read_absorbed, require_room
from streamols._passes.fitting import Summing


class _Run:
    """Consecutive batches that have the same columns, whose tally grows in place."""

    def __init__(self, design: Design, before: Summary | None) -> None:
        self.keys, self.before, self.levels = design.keys, before, new_levels(design.spec)
        self.summary: Summary | None = None
        self.tallying: Tallying | None = None


class Absorbing(Summing):
    _untyped: frozenset[str] = frozenset()

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        selection = super().select(data, more)
        places = {name: selection.places.get(name) for name in self.design.spec.absorbed_variables}
        self._untyped = frozenset(
            n for n, p in places.items() if isinstance(p, str) and not data.source.is_typed(p)
        )
        return selection

    def on_batch(self, encoded: Encoded) -> Summary:
        return self.close(self.add(None, encoded))

    def add(self, run: _Run | None, encoded: Encoded) -> _Run:
        design, spec = encoded.design, self.design.spec
        if run is None or run.keys != design.keys:
            run = _Run(design, self.close(run) if run else None)
        columns, levels = read_absorbed(encoded.batch, spec), run.levels
        numbered = levels.number(columns, True, spec.options.n_threads)
        require_room(design, levels.sizes, run.tallying.n_cells if run.tallying else 0)
        summary = self._sum(encoded, {name: numbered[j,] for j, name in enumerate(spec.absorbed_variables)})
        run.summary = run.summary.merge(summary) if run.summary else summary
        if not summary.n_rows:
            return run
        names = zip(spec.absorbed_variables, columns, strict=True)
        levels.textual |= {
            j for j, (name, keys) in enumerate(names) if keys.is_text and name not in self._untyped
        }
        codes, rows = [numbered[factor] for factor in levels.factors], encoded.rows
        if summary.n_rows < rows.n_rows:
            usable = rows.usable(0, rows.n_rows) & (reduce(np.bitwise_or, codes) >= 0)
            codes = [np.where(usable, own, np.int32(-1)) for own in codes]
        weights = np.asarray(as_floats(encoded.numbers[WEIGHT]), float) if WEIGHT in encoded.numbers else None
        if run.tallying is None:
            run.tallying = Tallying(
                origin_for(cast(Moments, summary.parts[0][1])), len(codes), spec.options.n_threads
            )
        run.tallying.add_rows(rows, weights, codes, levels.sizes)
        return run

    def close(self, run: _Run) -> Summary:
        summary, tallying = run.summary, run.tallying
        assert summary is not None
        tallies = (
            Tallies([Tallied(run.keys, run.levels, tallying.finish(run.levels.sizes))]) if tallying else None
        )
        summary = Summary(summary.design, summary.parts, summary.missing, None, tallies)
        return run.before.merge(summary) if run.before else summary

    def _sum(self, encoded: Encoded, codes: Mapping[str, Codes]) -> Summary:
        """A row that lacks a level is dropped as if it lacked the response."""
        batch, design = encoded.batch, encoded.design
        selected = batch.selected is None or batch.selected
        gaps = {name: (own < 0) & selected for name, own in codes.items() if own.min(initial=0) < 0}
        if not (gaps := {name: rows for name, rows in gaps.items() if rows.any()}):
            return super().on_batch(encoded)
        if not design.spec.allow_missing:
            row, name = min((int(rows.argmax()), name) for name, rows in gaps.items())
            raise batch.fault(name, row, PROBLEMS["missing"])
        dense, response = list(encoded.dense), design.responses[0]
        dense[response] = np.ma.MaskedArray(dense[response], reduce(np.logical_or, gaps.values()))
        rows = Rows(dense, encoded.numbers.get(WEIGHT), encoded.cells, batch.selected)
        summary = super().on_batch(encoded._replace(rows=rows))
        missing = {**summary.missing, **encoded.count_missing(design.spec.responses[:1])}
        missing |= {name: int(np.count_nonzero(rows)) for name, rows in gaps.items()}
        return Summary(
            summary.design, summary.parts, {name: count for name, count in missing.items() if count}
        )
