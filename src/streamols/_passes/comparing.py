"""Whether values that run beside a table are one of its columns. Neither a name nor the first rows tell.

`1 / df.a` is called a, and `df.a.to_numpy()` is not. So the first pass compares all the rows as it goes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple

import numpy as np

from streamols._data.batch import WEIGHT, Batch, Name, Role, Y
from streamols._data.columns import Column, plain_numbers
from streamols._data.keys import as_labels
from streamols._data.labels import Labels, as_floats, spell
from streamols._data.opening import Data
from streamols._data.source import Part
from streamols._inference.arithmetic import Floats
from streamols._model.encoding import Encoded
from streamols._model.selection import Selection
from streamols._model.spec import Spec
from streamols._model.specifying import namesakes, unlike
from streamols._passes.running import Pass, Total, run

_ROUNDING = 1e-6  # of float32, or of a text file
# What is kept of a comparison, so that minima merge it: whether all rows agree; then the least and minus the
# greatest of the values' ratio to the column, and of the values.
_SAME, _RATIO, _VALUE = 0, slice(1, 3), slice(3, 5)
_UNRELATED = [0.0, -np.inf, -np.inf, np.nan, np.nan]


class Suspect(NamedTuple):
    role: Role
    column: str
    is_namesake: bool


def run_first(task: Pass[Part, Total], data: Data) -> tuple[Total, Spec]:
    """Run a first pass, and settle what its spec left open."""
    spec, schema = task.design.spec, data.schema
    if task.is_bound or not (schema.named and schema.beside):
        return run(task, data), spec
    named = namesakes(schema)
    suspects = [
        Suspect(role, c, True) for role, c in named.items() if spec.implied or role.part in spec.beside
    ]
    if spec.implied and len(spec.predictor_columns) > 1:
        roles = [role for role in (Y, WEIGHT) if role in schema.beside and role not in named]
        suspects += [Suspect(role, column, False) for role in roles for column in spec.predictor_columns]
    return run(_Comparing(task, suspects), data) if suspects else (run(task, data), spec)


class _Comparing(Pass[tuple[Part, Floats], tuple[Total, Spec]], Generic[Part, Total]):
    takes_arrays = False

    def __init__(self, task: Pass[Part, Total], suspects: Sequence[Suspect]) -> None:
        self._task, self._suspects = task, suspects
        self.design, self.is_local, self.in_place = task.design, task.is_local, task.in_place

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        places: dict[Name, Name] = {}
        for j, (role, column, _) in enumerate(self._suspects):
            places |= {Role("values", j): role, Role("compared column", j): column}
        return self._task.select(data, places)

    def on_batch(self, encoded: Encoded) -> tuple[Part, Floats]:
        found = [_compare(encoded.batch, j, suspect) for j, suspect in enumerate(self._suspects)]
        return self._task.on_batch(encoded), np.array(found)

    def merge(self, earlier: tuple[Part, Floats], later: tuple[Part, Floats]) -> tuple[Part, Floats]:
        return self._task.merge(earlier[0], later[0]), np.fmin(earlier[1], later[1])

    def finish(self, whole: tuple[Part, Floats]) -> tuple[Total, Spec]:
        spec = self.design.spec
        for (role, column, is_namesake), found in zip(self._suspects, whole[1].tolist(), strict=True):
            least, gap = found[_RATIO][0], -sum(found[_RATIO])
            if not is_namesake and gap < _ROUNDING * abs(least) and sum(found[_VALUE]) < 0:
                raise _unclear(role, f"is column {column!r}, or a multiple of it")
            if not is_namesake or (role.part == Y.part and len(spec.responses) > 1):
                continue
            if found[_SAME]:
                spec = replace(spec, beside=spec.beside - {role.part})
            elif role == Y:
                spec = replace(spec, responses=unlike(spec.responses, [column, *spec.predictors]))
            elif spec.implied:
                raise _unclear(role, f"has the name of column {column!r}, but other values")
            else:
                spec = replace(spec, weights=None)
        return self._task.finish(whole[0]), spec


def _unclear(role: Role, finding: str) -> ValueError:
    return ValueError(
        f"{role} {finding}, so it is unclear whether that is a predictor: name the predictors in x"
    )


def _compare(batch: Batch, number: int, suspect: Suspect) -> list[float]:
    names = Role("values", number), Role("compared column", number)
    if names[0] not in batch.columns:  # a tuple without weights
        return _UNRELATED
    a, b = (plain_numbers(batch.columns[name]) for name in names)
    if a is not None and b is not None and len(a) > 1:
        if suspect.is_namesake and a.__array_interface__ == b.__array_interface__:
            return [1.0, *[np.nan] * 4]
        across, back = float(a[0]) * float(b[1]), float(a[1]) * float(b[0])
        if abs(across - back) > 4 * _ROUNDING * abs(back):  # two rows can clear a column, if not convict it
            return _UNRELATED
    try:
        values, column = (batch._replace(selected=None).column(name, as_labels=True) for name in names)
    except ValueError:  # a column that cannot be read is not these values
        return _UNRELATED
    if isinstance(values, Labels) or isinstance(column, Labels):
        is_same = suspect.is_namesake and np.array_equal(_spelled(values), _spelled(column))
        return [float(is_same), *_UNRELATED[1:]]
    values, column = as_floats(values), as_floats(column)
    with np.errstate(all="ignore"):
        ends = [
            np.fmin.reduce(sign * x, initial=np.nan) for x in (values / column, values) for sign in (1, -1)
        ]
    return [float(np.allclose(values, column, _ROUNDING, 0, equal_nan=True)), *map(float, ends)]


def _spelled(column: Column) -> np.ndarray:
    labels = as_labels(column)
    return np.array([*map(spell, labels.values), None], dtype=object).take(labels.codes, mode="wrap")
