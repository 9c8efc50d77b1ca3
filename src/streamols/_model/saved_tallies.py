"""The saved form of the sums by absorbed levels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamols._core.levels.cells import Cells
from streamols._core.levels.dictionary import from_keys
from streamols._core.levels.tally import QUAD, LevelSums, Tally, padded
from streamols._data.levels import Crossing
from streamols._model.design import Design
from streamols._model.tallies import Tallied, Tallies, new_levels

Arrays = Mapping[str, NDArray[Any]]

_KEYS = ("numbers", "offsets", "text")
_CELLS = ("cell_starts", "cells", "cell_weights")


def _key_names(part: Crossing) -> list[str]:
    return [f"key_{name}_{'_'.join(map(str, part))}" for name in _KEYS]


def _level_names(factor: int) -> list[str]:
    return [f"level_{name}_{factor}" for name in LevelSums._fields]


def to_arrays(tallied: Tallied) -> dict[str, NDArray[Any]]:
    _, levels, (origin, factors, cells) = tallied
    arrays: dict[str, Any] = {"level_origin": origin, "textual": np.array(sorted(levels.textual), np.int64)}
    for part, dictionary in levels.dictionaries.items():
        arrays |= zip(_key_names(part), dictionary.keys(), strict=True)
    for number, factor in enumerate(factors):
        arrays |= zip(_level_names(number), factor, strict=True)
    if cells is not None:
        arrays |= {
            "cell_lead": np.array([cells.lead], np.int64),
            **dict(zip(_CELLS, cells.arrays(), strict=True)),
        }
    return {name: array for name, array in arrays.items() if array is not None}


def from_arrays(arrays: Arrays, design: Design, n_rows: int) -> Tallies:
    """The kernels trust the codes, so all that they index by is checked."""
    levels, width = new_levels(design.spec), padded(len(design.keys))
    levels.textual = set(arrays["textual"].tolist())
    for part in levels.dictionaries:
        levels.dictionaries[part] = from_keys(*(arrays[name] for name in _key_names(part)))
        for codes, source in zip(levels.pairs(part), (part[:-1], part[-1:]), strict=True) if part[1:] else ():
            _require(((codes >= 0) & (codes < len(levels.dictionaries[source]))).all())
    factors = []
    for number, size in enumerate(levels.sizes):
        sums, counts, weights = _level_names(number)
        factor = LevelSums(
            _floats(arrays[sums], width // QUAD, size, 2 * QUAD),
            arrays[counts],
            _floats(arrays[weights], size, 2) if _level_names(0)[-1] in arrays else None,
        )
        _require(
            factor.counts.shape == (size,) and factor.counts.min() >= 0 and factor.counts.sum() == n_rows
        )
        factors.append(factor)
    cells = _cells(arrays, factors) if factors[1:] else None
    return Tallies(
        [Tallied(design.keys, levels, Tally(_floats(arrays["level_origin"], width), factors, cells))]
    )


def _cells(arrays: Arrays, factors: list[LevelSums]) -> Cells:
    [lead], starts, table = arrays["cell_lead"], arrays["cell_starts"], arrays["cells"]
    weights = _floats(arrays["cell_weights"], len(table), 2) if "cell_weights" in arrays else None
    _require(0 <= lead < len(factors) == table.shape[1] and 0 < len(starts) <= len(factors[lead].counts) + 1)
    _require(starts[0] == 0 and starts[-1] == len(table) and table[:, 0].min() > 0)
    # Some files have no starts for last levels that have no rows.
    cells = Cells(lead, starts, table, weights).padded(len(factors[lead].counts))
    codes, counts, _ = cells.listed()
    for own, factor in zip(codes, factors, strict=True):
        _require(own.max() < len(factor.counts))
        _require((np.bincount(own, counts, len(factor.counts)) == factor.counts).all())
    return cells


def _floats(array: NDArray[Any], *shape: int) -> NDArray[np.float64]:
    _require(array.shape == shape and array.dtype == float and np.isfinite(array).all())
    return array


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("its sums by level contradict each other")
