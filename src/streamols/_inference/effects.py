"""The effects of absorbed factors in a fit."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from streamols._cached import cached
from streamols._core.levels import by_level, links, redundancy
from streamols._core.levels.absorbing import Absorption, absorb
from streamols._core.levels.solving import NotConverged
from streamols._data.errors import unknown_name
from streamols._data.keys import as_objects, sorting
from streamols._data.labels import spell
from streamols._data.levels import Codes
from streamols._inference.aliasing import AliasedWarning, warn
from streamols._inference.arithmetic import Floats
from streamols._inference.solution import Solution

_FIXED = 1e-6  # a free direction that moves a sum by less is the solver's error
_MOST_LOOSENESS = 1e15  # beyond it, float64 cannot steer a solve


def _with_exact_effects(solution: Solution) -> Absorption:
    """A light cell hardly counts in the fit, but may alone decide how two sets of levels differ. Then the
    effects need a solve of their own."""
    absorption, summary = solution.absorption, solution.summary
    assert absorption is not None
    counts = [absorption.counts[place] for place in absorption.places]
    looseness = links.looseness(absorption.all_cells, absorption.lost_cells, counts, _MOST_LOOSENESS)
    if looseness == 1:
        return absorption
    if looseness <= _MOST_LOOSENESS:
        settings = summary.design.responses, solution.spec.frequency, solution.spec.options.n_threads
        with suppress(NotConverged):
            return absorb(summary.tallied.tally, summary.moments, *settings, looseness)
    raise ValueError(
        "the absorbed effects, and so the predictions, cannot be found to ten digits, since they rest on "
        f"rows whose weights are under {links.STEP / looseness:.0e} of the mean. The slopes are not "
        "affected. Leave those rows out, or bring the weights closer"
    )


class Effects:
    def __init__(self, solution: Solution) -> None:
        self._absorption, self._spec = _with_exact_effects(solution), solution.spec
        self._constant = solution.with_means.fit.constants[0]
        self._levels = solution.summary.tallied.levels
        combined = []
        for target, response in enumerate(solution.responses):
            slopes = np.zeros((2, solution.moments.width))
            slopes[:, list(solution.predictors)], slopes[0, response] = -solution.fit.line(target)[0], 1.0
            combined.append(by_level.combine(self._absorption.effects, slopes))
        self.values = redundancy.normalised(self._absorption, np.array(combined))
        """Response × level, without the constant. Their weighted mean is 0."""

    @cached
    def _free(self) -> Floats:
        return redundancy.free_directions(self._absorption, self._spec.options.n_threads).T

    def places_of(self, codes: Sequence[Codes]) -> NDArray[np.intp]:
        """Factor × row: the level among those of all factors, or -1 if it is not in the fit."""
        places = np.array(
            [place.start + own for place, own in zip(self._absorption.places, codes, strict=True)]
        )
        return np.where(
            (np.array(codes) >= 0) & (self._absorption.counts.take(places, mode="clip") > 0), places, -1
        )

    def of_combination(self, slopes: Floats) -> Floats:
        """The effects on a combination of the columns, for each level."""
        return by_level.combine(self._absorption.effects, np.array([slopes, np.zeros_like(slopes)]))

    def of_rows(self, places: NDArray[np.intp]) -> Floats:
        """Row × response. A level that is not in the fit gets the mean effect."""
        return np.array([np.append(own, 0.0)[places].sum(axis=0) for own in self.values]).T

    def unconnected(self, places: NDArray[np.intp]) -> NDArray[np.bool_]:
        """The rows whose levels no chain of fitted rows compares."""
        found = np.zeros(places.shape[1], bool)
        for direction in self._free if len(places) > 1 else ():
            found |= abs(direction[places].sum(axis=0)) > _FIXED
        return found & (places >= 0).all(axis=0)

    def table(self, name: object) -> dict[str, NDArray[Any]]:
        names = [sorted(term) for term in self._spec.absorbed]
        if name in self._spec.absorbed_names:
            number = self._spec.absorbed_names.index(name)
        elif (parts := sorted(str(name).split(":"))) in names:
            number = names.index(parts)
        else:
            raise unknown_name("absorbed factor", name, self._spec.absorbed_names)
        absorption, place = self._absorption, self._absorption.places[number]
        if len(names) > 2 and abs(redundancy.normalised(absorption, self._free)[:, place]).max() > _FIXED:
            warn(
                f"the effects of {name!r} are one choice of many, since the absorbed factors depend on each "
                "other as age, year and year of birth do; only their sums in a row are estimates",
                AliasedWarning,
            )
        used = np.flatnonzero(absorption.counts[place])
        keys = self._levels.values(self._levels.factors[number], used)
        order = sorting(keys)
        level = (
            keys[0]
            if len(keys) == 1
            else as_objects([":".join(map(spell, cell)) for cell in zip(*keys, strict=True)])
        )
        counts = (absorption.weights if self._spec.frequency else absorption.counts)[place]
        estimates = self.values[0, place] + (0.0 if number else self._constant)
        return {"level": level[order], "estimate": estimates[used[order]], "n": counts[used[order]]}


_effects: WeakKeyDictionary[Solution, Effects] = WeakKeyDictionary()


def effects_of(solution: Solution) -> Effects:
    if solution.absorption is None:
        raise ValueError("the model has no absorbed factor: name some in absorb, or after a | in the formula")
    return _effects.get(solution) or _effects.setdefault(solution, Effects(solution))
