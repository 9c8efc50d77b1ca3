"""The first pass: from rows to their summary."""

from __future__ import annotations

from typing import TYPE_CHECKING

from streamols import _core
from streamols._core.moments.sparse import summarise_sparse
from streamols._core.rows.sparse import SparseRows
from streamols._model.design import Design
from streamols._model.encoding import Encoded
from streamols._model.summary import Summary, missing_by_name
from streamols._passes.running import Pass

if TYPE_CHECKING:
    from streamols._model.by_level import ByLevel


class Summing(Pass[Summary, Summary]):
    in_place = takes_sparse = True

    def __init__(self, design: Design, is_bound: bool = False) -> None:
        self.design, self.is_bound = design, is_bound
        if design.spec.options.durbin_watson:
            self.needs_order = "Durbin-Watson"

    def on_batch(self, encoded: Encoded) -> Summary:
        design, spec = encoded.design, encoded.design.spec
        if spec.gap_rule:
            return _sum_pairs(encoded)
        wide: ByLevel | None = None
        if design.wide:
            from streamols._model.by_level import summarise

            wide = summarise(encoded)
        if wide:
            moments = wide.others
        elif isinstance(encoded.rows, SparseRows):
            moments = summarise_sparse(encoded.rows, spec.allow_missing, spec.options.n_threads)
        else:
            moments = _core.summarise(
                encoded.rows,
                spec.allow_missing,
                spec.options.durbin_watson,
                spec.options.n_threads,
                exact=bool(spec.absorbed or spec.instruments),
            )
        return batch_summary(encoded, moments, wide)

    def merge(self, earlier: Summary, later: Summary) -> Summary:
        return earlier.merge(later)

    def finish(self, whole: Summary) -> Summary:
        if (rows := self.design.spec.excluded_rows) and rows[-1] >= whole.n_read:
            raise ValueError(
                f"exclude_rows names row {rows[-1]}, but the data has {whole.n_read:,}, counted from 0"
            )
        return whole


def batch_summary(encoded: Encoded, moments: _core.Moments, wide: ByLevel | None = None) -> Summary:
    missing = count_missing(encoded, moments) if moments.n_dropped else {}
    return Summary(encoded.design_in_use(moments.n_rows), ((encoded.design, wide or moments),), missing)


def _sum_pairs(encoded: Encoded) -> Summary:
    from streamols._model.pairs import summarise

    design = encoded.design
    pairs = summarise(encoded.rows, design.spec.options.n_threads)
    return Summary(design, ((design, pairs),), count_missing(encoded, pairs.counts))


def count_missing(encoded: Encoded, moments: _core.Moments) -> dict[str, int]:
    missing = missing_by_name(encoded.design, moments)
    missing |= encoded.count_missing(name for name in encoded.design.spec.predictors if name not in missing)
    return {name: n for name, n in missing.items() if n}
