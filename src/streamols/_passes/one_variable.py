"""Passes for a model of one variable, whose plot has that variable along x, whatever its terms are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streamols import _core
from streamols._core import Rows
from streamols._core.residuals import scatter
from streamols._core.residuals.basis import Basis
from streamols._core.residuals.findings import Findings
from streamols._data.batch import WEIGHT
from streamols._data.labels import Labels, as_floats
from streamols._inference.arithmetic import Floats
from streamols._inference.residuals import FEW_ROWS, N_WORST
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._passes.diagnosis import Scattering
from streamols._passes.prediction import Prediction

MAX_LEVELS = 30  # more cannot be named along an axis


class Variable(NamedTuple):
    """A column of numbers, or a factor, whose values are then the places of its `levels`."""

    name: str
    levels: tuple[str, ...] = ()

    def values(self, encoded: Encoded) -> Floats:
        if self.levels:
            codes = encoded.codes[self.name][:]
            return np.where(codes < 0, np.nan, codes)
        column = encoded.batch.column(self.name)
        if isinstance(column, Labels):  # as a column without any value may be
            return np.full(encoded.rows.n_rows, np.nan)
        return np.asarray(as_floats(column), float)


def lone_variable(solution: Solution) -> Variable | None:
    """The only factor, or the only column if the terms are computed from it."""
    design, spec = solution.design, solution.spec
    names = list(dict.fromkeys(name for j in solution.predictors for name in design.variables(j)))
    if design.factors.keys() & names:
        levels = tuple(design.factors[names[0]].levels) if len(names) == 1 else ()
        return Variable(names[0], levels) if 0 < len(levels) <= MAX_LEVELS else None
    columns = spec.columns(names)
    if len(columns) != 1 or not spec.computed.intersection(names):
        return None
    return None if columns[0] in design.kinds or columns[0] in spec.numeric else Variable(columns[0])


class ScatteringBy(Scattering):
    """The kernel scatters only against a fit's first term, so it is run again with a stand-in for the fit."""

    takes_arrays = False

    def __init__(self, solution: Solution, checks_response: bool, variable: Variable) -> None:
        super().__init__(solution, checks_response)
        self._variable, self._predictor = variable, variable.name

    def on_batch(self, encoded: Encoded) -> Findings:
        found, n_rows = super().on_batch(encoded), encoded.rows.n_rows
        x, y = self._variable.values(encoded), encoded.dense[self.solution.responses[0]]
        usable = encoded.rows.usable(0, n_rows) & np.isfinite(x)
        pairs = Rows([x, y], encoded.numbers.get(WEIGHT), (), usable)
        seen = scatter.scatter(pairs, self._stand_in(), scatter.Response(True), N_WORST, FEW_ROWS, 0, n_rows)
        farthest = np.column_stack([x[found.outliers.rows], found.outliers.values[:, 1]])
        return seen._replace(totals=found.totals, outliers=found.outliers._replace(values=farthest))

    def _gather(self, rows: Rows, start: int, stop: int) -> Findings:
        return scatter.scatter(rows, self.solution.basis, scatter.Response(False), N_WORST, 0, start, stop)

    def _stand_in(self) -> Basis:
        moments = _core.summarise(Rows([np.array([0.0, 1.0, 2.0]), np.array([0.0, 1.0, 0.0])]))
        return Basis(_core.solve(moments, [0], [1]), frozenset(), self.solution.frequency)


class VariableValues(Prediction):
    """In new rows."""

    def __init__(self, solution: Solution, variable: Variable) -> None:
        super().__init__(solution, "raise")
        self.takes_arrays, self._variable = False, variable

    def on_batch(self, encoded: Encoded) -> list[Floats]:
        return [self._variable.values(encoded)]
