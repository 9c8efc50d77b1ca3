"""The state of a fit that keeps its incomplete rows, for mean substitution and pairwise deletion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core import Moments, Rows
from streamols._core.batched import completing, pairs, records
from streamols._data.batch import WEIGHT
from streamols._data.errors import listing
from streamols._data.extended import extend
from streamols._data.labels import as_floats, missing_in
from streamols._model.design import Design
from streamols._model.encoding import Encoded

_OTHER_WAYS = "leave one of them out, or use missing='drop' or 'mean'"
_FAR = 1e3  # deviations from zero, beyond which a mean needs more than float64


class Pairs:
    """For each pair of columns (i, j ≤ i), the moments of the rows that have both. Nothing changes them.

    `counts` holds what is known of all the rows: their numbers and their weight.
    """

    serial = False

    def __init__(self, counts: Moments, paired: NDArray[np.float64]) -> None:
        self.counts, self._records = counts, paired
        self.width, self.n_rows, self.n_read = counts.width, counts.n_rows, counts.n_read
        self.weight, self.n_dropped = counts.weight, counts.n_dropped
        self._completed: dict[tuple[str, bool], Moments] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Pairs, (self.counts, self._records)

    def merge(self, later: Pairs) -> Pairs:
        return Pairs(*pairs.merge_pairs((self.counts, self._records), (later.counts, later._records)))

    def take(self, columns: Sequence[int]) -> Pairs:
        i, j = np.array(columns)[np.array(np.tril_indices(len(columns)))]
        taken = self._records[_place(i, j)]
        taken[i < j] = records.take_columns(taken[i < j], [1, 0])
        return Pairs(self.counts.take(columns), taken)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return self.counts.to_arrays() | {"pairs": self._records}

    def cases(self, i: Any, j: Any, frequency: bool) -> NDArray[Any]:
        """Those that have both columns."""
        n_rows, weights = (sizes[_place(i, j)] for sizes in completing.sizes_of(self._records))
        cases: NDArray[Any] = weights if frequency else n_rows
        return cases if (cases % 1).any() or (cases > 2**53).any() else cases.astype(np.int64)

    def completed(self, design: Design) -> Moments:
        """The moments that the design's rule makes of these."""
        if not self.n_rows:
            return self.counts
        if (key := (design.spec.options.missing, design.spec.frequency)) not in self._completed:
            own = np.arange(self.width)
            if not (n_rows := self.cases(own, own, False)).all():
                raise ValueError(f"{design.names[n_rows.argmin()]!r} is missing in every row that counts")
            self._completed[key] = (
                completing.substituted(self.counts, self._records)
                if key[0] == "mean"
                else self._pairwise(design.names, design.spec.frequency)
            )
        return self._completed[key]

    def _pairwise(self, names: Sequence[str], frequency: bool) -> Moments:
        n_rows, weights = completing.sizes_of(self._records)
        smallest = np.lexsort((n_rows, weights) if frequency else (weights, n_rows))[0]
        if (n_cases := (weights if frequency else n_rows)[smallest]) <= 1:
            pair = dict.fromkeys(names[side[smallest]] for side in np.tril_indices(self.width)[::-1])
            raise ValueError(
                f"pairwise deletion needs 2 cases for each variable and pair, but has {n_cases:g} for "
                f"{' with '.join(map(repr, pair))}: {_OTHER_WAYS}"
            )
        try:
            moments = completing.pairwise(self.counts, self._records, smallest, frequency)
        except completing.FlatPair as error:
            flat, other = (names[column] for column in error.args)
            raise ValueError(
                f"{flat!r} is constant in the rows that also have {other!r}, so the two have no "
                f"correlation: {_OTHER_WAYS}"
            ) from None
        if (n_possible := completing.count_possible(moments)) < self.width:
            raise ValueError(
                "pairwise deletion gives an impossible correlation matrix, which no complete rows could "
                f"have, once {names[n_possible]!r} joins {listing(names[:n_possible])}: {_OTHER_WAYS}"
            )
        return moments


def _place(i: Any, j: Any) -> Any:
    later = np.maximum(i, j)
    return later * (later + 1) // 2 + np.minimum(i, j)


def summarise(rows: Rows, n_threads: int | None) -> Pairs:
    return Pairs(*pairs.sum_pairs(rows, n_threads))


def from_arrays(arrays: Mapping[str, NDArray[Any]], counts: Moments) -> Pairs:
    paired = np.array(arrays["pairs"], np.float64)
    if paired.shape != (_place(counts.width, 0), records.size_of(2)) or not np.isfinite(paired).all():
        raise ValueError("pairs must be finite, with a record for each pair of columns")
    n_rows, weights = completing.sizes_of(paired)
    if not ((n_rows >= 0) & (n_rows <= counts.n_rows) & (weights >= 0)).all():
        raise ValueError("its pairs do not match its rows")
    return Pairs(counts, paired)


def with_means(encoded: Encoded, fitted: Design, moments: Moments) -> Encoded:
    """With each missing cell at the mean that its column had in the fit."""
    dense, spreads = list(encoded.dense), moments.norms() / moments.weight**0.5
    means = completing.extended_means(moments)
    for j, key in enumerate(encoded.design.keys):
        if (gaps := missing_in(dense[j])).any():
            place = fitted.places[key]
            mean = means[place]
            is_far = abs(mean.real) > _FAR * spreads[place]
            dense[j] = (
                np.where(gaps, mean, extend(dense[j]))
                if is_far
                else np.where(gaps, mean.real, as_floats(dense[j]))
            )
    rows = Rows(dense, encoded.numbers.get(WEIGHT), (), encoded.batch.selected)
    return encoded._replace(rows=rows, dense=dense)
