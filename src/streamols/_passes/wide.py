"""Second passes of a fit that has a wide factor. They see the rows as the fit that absorbs it does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamols._core import Moments, Rows
from streamols._core.levels.tally import QUAD, Tally, Tallying, padded
from streamols._core.residuals import sandwich
from streamols._core.residuals.findings import Findings
from streamols._core.residuals.listed import Listed, listed
from streamols._core.threads import fold
from streamols._data.batch import Name, Role
from streamols._data.levels import Levels, read_key_column
from streamols._data.opening import Data
from streamols._inference import residual_tests as tests
from streamols._inference.aliasing import warn_spelled_twice
from streamols._inference.arithmetic import Floats
from streamols._inference.curvature import Square
from streamols._inference.residual_summary import summarise
from streamols._inference.residuals import ResidualSummary
from streamols._inference.sandwiches import cluster_factor, clustered_errors, white_errors, white_factor
from streamols._inference.solution import Solution
from streamols._inference.wide import WideSolution
from streamols._inference.wide_errors import LevelErrors, Meat, RobustWideSolution
from streamols._model.by_level import narrowed, uncounted
from streamols._model.encoding import Encoded
from streamols._passes import neighbours
from streamols._passes.augmenting import Augmenting
from streamols._passes.clustering import lacks_label
from streamols._passes.running import Total, run
from streamols._passes.second import SecondPass, Together

_SEGMENT_ROWS = 1 << 15


def with_level_errors(
    wide: WideSolution, data: Data, kind: str, cluster: tuple[Name, Role] | None
) -> Solution:
    """HC0 to HC3, or clustered one way."""
    task = _Clustering(wide, *cluster) if cluster else _White(wide, kind)
    return RobustWideSolution(run(_Narrowed(wide, [task]), data)[0])


def examine(wide: WideSolution, surveying: SecondPass[Any, Findings], data: Data) -> ResidualSummary:
    """A survey of the inner fit, with the tests that need sums by level."""
    inner = wide.inner
    passes: list[SecondPass[Any, Any]] = [surveying, _Augmenting(inner), _Spread(wide)]
    passes += [neighbours.Neighbouring(wide)] * neighbours.matters(wide)
    findings, (reset, squares), (explained, rank), *correlation = run(_Narrowed(wide, passes), data)
    spread = tests.variance_test(inner.basis, explained, rank, findings.sums.powers, "")
    settled = {"reset": reset, "breusch_pagan": spread}
    return summarise(inner.basis, findings, settled, squares, sum(correlation))


class _Narrowed(Together[Any]):
    def __init__(self, wide: WideSolution, passes: Sequence[SecondPass[Any, Any]]) -> None:
        super().__init__(passes)
        self.solution, self.design, self.keys = wide, wide.design, passes[0].keys

    def prepared(self, encoded: Encoded) -> Encoded:
        return narrowed(encoded)


class _Augmenting(Augmenting):
    def finish(self, whole: tuple[Moments, Tally]) -> tuple[tests.Outcome, dict[int, Square]]:
        return super().finish((whole[0], uncounted(whole[1])))


class _Products(NamedTuple):
    totals: Floats
    square: Floats
    by_level: Floats

    def then(self, later: _Products) -> _Products:
        return _Products(*map(np.add, self, later))


class _Squaring(SecondPass[_Products, Total]):
    """Of a vector for each row, its products with itself, and by level those with its last entry."""

    def __init__(self, wide: WideSolution) -> None:
        super().__init__(wide.inner)
        self.wide = wide

    @abstractmethod
    def vectors(self, rows: Listed) -> Floats: ...

    def on_batch(self, encoded: Encoded) -> _Products:
        rows, basis = encoded.rows, self.solution.basis

        def segment(start: int, stop: int) -> _Products:
            found = listed(rows, basis, start, stop)
            vectors = self.vectors(found).T.copy()
            width = vectors.shape[1]
            by_level, codes = np.zeros((len(self.wide.weights), width)), rows.keys[0][start:stop].clip(0)
            sandwich.add_by_code(vectors * vectors[:, -1:], codes, by_level)
            return _Products(found.totals, sandwich.square(vectors)[:width, :width], by_level)

        bounds = [0, *range(_SEGMENT_ROWS, rows.n_rows, _SEGMENT_ROWS), rows.n_rows]
        return fold(segment, self.merge, bounds, self.design.spec.options.n_threads)

    def merge(self, earlier: _Products, later: _Products) -> _Products:
        return earlier.then(later)


class _White(_Squaring[LevelErrors]):
    def __init__(self, wide: WideSolution, kind: str) -> None:
        super().__init__(wide)
        self._kind = kind

    def vectors(self, rows: Listed) -> Floats:
        roots = rows.residual * (np.sqrt(rows.share) if self.solution.frequency else rows.share)
        return rows.vectors * (roots / rows.room ** {"HC2": 0.5, "HC3": 1.0}.get(self._kind, 0.0))

    def finish(self, whole: _Products) -> LevelErrors:
        """The rows of a level that would each be a cluster count as one, which changes no product."""
        inner, (totals, square, by_level) = self.solution, whole
        errors, levels = (
            white_errors(inner, totals, square, self._kind),
            np.arange(len(by_level), dtype=np.int32),
        )
        meat = Meat(square[:-1, :-1], by_level[:, :-1], levels, levels, np.sqrt(by_level[:, -1]))
        multiple = white_factor(inner, self._kind) / inner.nobs
        return LevelErrors(self.wide, errors, meat, multiple, inner.n_parameters)


class _Spread(_Squaring[tuple[float, int]]):
    """What the predictors explain of the squared residuals, without precision weights, and their rank."""

    def vectors(self, rows: Listed) -> Floats:
        frequency = self.solution.frequency
        squares = (rows.residual / self.solution.basis.spread) ** 2 * (1.0 if frequency else rows.share)
        roots = np.sqrt(rows.share if frequency else np.sign(rows.share))
        return np.asarray(np.vstack([squares - 1, rows.vectors]) * roots)

    def finish(self, whole: _Products) -> tuple[float, int]:
        sums, counts = whole.by_level[:, :-1], whole.by_level[:, -1]
        means = sums / counts[:, None]
        inside = whole.square[:-1, :-1] - sums.T @ means
        explained, rank = tests.explain(inside[1:, 1:], inside[0, 1:], whole.square.diagonal()[1:-1])
        between = counts @ (means[:, 0] - sums[:, 0].sum() / counts.sum()) ** 2
        return explained + float(between), rank + len(counts) - 1


class _Pairs(NamedTuple):
    """It grows in place. The cells are pairs of a cluster and a level, and weigh their score."""

    totals: Floats
    clusters: Levels
    tallying: Tallying


_Closed = tuple[Floats, Levels, Tally]


class _Clustering(SecondPass[_Closed, LevelErrors]):
    def __init__(self, wide: WideSolution, name: Name, role: Role) -> None:
        super().__init__(wide.inner)
        self._name = name
        self.wide, self.keys, self._n_threads = wide, [role], wide.spec.options.n_threads

    def on_batch(self, encoded: Encoded) -> _Closed:
        return self.close(self.add(None, encoded))

    def add(self, pairs: _Pairs | None, encoded: Encoded) -> _Pairs:
        pairs, rows = pairs or self._new_pairs(), encoded.rows
        column = read_key_column(encoded.batch, self.keys[0])
        clusters = pairs.clusters.number([column], True, self._n_threads)[0,]
        for start in range(0, rows.n_rows, _SEGMENT_ROWS):
            stop = min(start + _SEGMENT_ROWS, rows.n_rows)
            found = listed(rows, self.solution.basis, start, stop)
            codes = [
                np.where(found.share > 0, own[start:stop], np.int32(-1)) for own in (clusters, *rows.keys)
            ]
            if (unlabelled := (codes[0] < 0) & (found.share > 0)).any():
                raise encoded.batch.fault(
                    self.keys[0], start + int(unlabelled.argmax()), lacks_label(self._name)
                )
            scores = found.vectors * (found.share * found.residual)
            pairs.totals[:] += found.totals
            pairs.tallying.add_rows(Rows(list(scores)), scores[-1], codes, self._sizes(pairs))
        return pairs

    def close(self, pairs: _Pairs) -> _Closed:
        return pairs.totals, pairs.clusters, pairs.tallying.finish(self._sizes(pairs))

    def merge(self, earlier: _Closed, later: _Closed) -> _Closed:
        pairs, levels = self._new_pairs(), np.arange(len(self.wide.weights), dtype=np.int32)
        for totals, clusters, tally in (earlier, later):
            pairs.totals[:] += totals
            pairs.tallying.add_tally(tally, [*pairs.clusters.add(clusters), levels], self._sizes(pairs))
        return self.close(pairs)

    def finish(self, whole: _Closed) -> LevelErrors:
        inner, (totals, labels, tally) = self.solution, whole
        warn_spelled_twice(labels, [name := str(self._name)])
        n_numbers, (by_cluster, sizes, _) = inner.basis.n_numbers, tally.factors[0]
        sums, counts = np.hstack(list(by_cluster[:, :, :QUAD])), {name: int(np.count_nonzero(sizes))}
        errors = clustered_errors(inner, totals, square := sandwich.square(sums), counts, ())
        assert tally.cells is not None
        (clusters, levels), _, weights = tally.cells.listed()
        assert weights is not None
        scores, mixed = weights[:, 0].copy(), np.zeros((len(self.wide.weights), n_numbers))
        for j in range(n_numbers):
            mixed[:, j] = np.bincount(levels, scores * sums[clusters, j])
        meat = Meat(square[:n_numbers, :n_numbers], mixed, levels, clusters, scores)
        # The scores add up to zero: those of all clusters, and those of each level's pairs.
        max_rank = min(counts[name] - 1, len(scores) - len(mixed) + n_numbers)
        return LevelErrors(self.wide, errors, meat, cluster_factor(inner, counts, ()) / inner.nobs, max_rank)

    def _new_pairs(self) -> _Pairs:
        origin = np.zeros(padded(self.solution.basis.n_numbers + 1))
        return _Pairs(np.zeros(4), Levels([(0,)]), Tallying(origin, 2, self._n_threads))

    def _sizes(self, pairs: _Pairs) -> list[int]:
        return [*pairs.clusters.sizes, len(self.wide.weights)]
