"""Whether values that run beside a table are one of its columns. Neither a name nor the first rows tell.

`1 / df.a` is called a, and `df.a.to_numpy()` is not. So the first pass compares all the rows as it goes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamols._data.batch import Batch, Name, Role, Y
from streamols._data.columns import Column, plain_numbers
from streamols._data.errors import listing
from streamols._data.keys import as_labels
from streamols._data.labels import Labels, as_floats, spell
from streamols._data.opening import Data
from streamols._data.source import Part
from streamols._data.sparse import SparseColumn
from streamols._inference.arithmetic import Floats
from streamols._inference.solution import Solution
from streamols._model.encoding import Encoded
from streamols._model.selection import Selection
from streamols._model.spec import Spec
from streamols._model.specifying import namesakes, unlike
from streamols._passes.running import Pass, Total, run

_ROUNDING = 1e-6  # of float32, or of a text file
# What is kept of a comparison, so that minima merge it: whether all rows agree; then the least and minus the
# greatest of the values, and of their ratio to each form of the column.
_SAME, _VALUE, _RATIOS = 0, slice(1, 3), slice(3, None)
_FORMS = ("", "the logarithm of ", "the reciprocal of ")
_UNRELATED = [0.0, np.nan, np.nan, *[-np.inf] * 2 * len(_FORMS)]
_HEAD = 8  # rows that can clear a column, if not convict it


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
        roles = [role for role in schema.beside if role not in named]
        suspects += [Suspect(role, column, False) for role in roles for column in spec.predictor_columns]
    return run(_Comparing(task, suspects), data) if suspects else (run(task, data), spec)


class _Comparing(Pass[tuple[Part, Floats], tuple[Total, Spec]], Generic[Part, Total]):
    takes_arrays = False

    def __init__(self, task: Pass[Part, Total], suspects: Sequence[Suspect]) -> None:
        self._task, self._suspects = task, suspects
        self.design, self.is_local, self.in_place = task.design, task.is_local, task.in_place
        self.takes_sparse = task.takes_sparse

    def select(self, data: Data, more: Mapping[Name, Name] = {}) -> Selection:
        places: dict[Name, Name] = {}
        for j, (role, column, _) in enumerate(self._suspects):
            places.update(zip(_names(j), (role, column), strict=True))
        return self._task.select(data, places)

    def on_batch(self, encoded: Encoded) -> tuple[Part, Floats]:
        batch, suspects = encoded.batch, self._suspects
        cleared = [] if suspects[-1].is_namesake else _cleared(batch, len(suspects))
        found = [
            _compare(batch, j, suspect) if suspect.is_namesake or not cleared[j] else _UNRELATED
            for j, suspect in enumerate(suspects)
        ]
        return self._task.on_batch(encoded), np.array(found)

    def merge(self, earlier: tuple[Part, Floats], later: tuple[Part, Floats]) -> tuple[Part, Floats]:
        return self._task.merge(earlier[0], later[0]), np.fmin(earlier[1], later[1])

    def finish(self, whole: tuple[Part, Floats]) -> tuple[Total, Spec]:
        spec = self.design.spec
        for (role, column, is_namesake), found in zip(self._suspects, whole[1].tolist(), strict=True):
            if not is_namesake and (form := _form_that_varies_alike(found)) is not None:
                raise _unclear(role, f"is {form}column {column!r}, or a multiple of it")
            if not is_namesake and found[_SAME]:
                raise _unclear(role, f"is column {column!r}")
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


def require_no_sum_of_columns(solution: Solution) -> None:
    """Values such as `df.after - df.before` have no name. They fit exactly, with slopes of ±1."""
    _, unexplained, total = solution.norms
    if solution.df_resid and max(unexplained, abs(solution.constants[0])) < _ROUNDING * total:
        fit = solution.fit
        signs = fit.slopes[0].round().clip(-1, 1)
        parts = [name for name, sign in zip(solution.predictor_names, signs, strict=True) if sign]
        if (
            len(parts) > 1
            and abs(fit.slopes[0] - signs) @ fit.column_norms()[: len(signs)] < _ROUNDING * total
        ):
            raise _unclear(Y, f"is a sum or difference of the columns {listing(parts)}")


def _form_that_varies_alike(found: list[float]) -> str | None:
    """Two series that hardly vary, such as ids and clocks, have a steady ratio though they are unrelated."""
    spread = -sum(found[_VALUE]) / (max(map(abs, found[_VALUE])) or 1.0)
    ratios = found[_RATIOS]
    for form, least, minus_greatest in zip(_FORMS, ratios[::2], ratios[1::2], strict=True):
        if -minus_greatest - least < min(_ROUNDING, spread / 1000) * abs(least):
            return form
    return None


def _unclear(role: Role, finding: str) -> ValueError:
    return ValueError(
        f"{role} {finding}, so it is unclear whether that is a predictor: name the predictors in x or a "
        "formula"
    )


@cache
def _names(number: int) -> tuple[Role, Role]:
    """Under which a batch holds a suspect's values and column."""
    return Role("values", number), Role("compared column", number)


def _cleared(batch: Batch, n_suspects: int) -> list[bool]:
    """Whether a few rows already show each suspect's ratios to vary."""
    heads = np.full((2, n_suspects, min(batch.n_rows, _HEAD)), np.nan)
    for j in range(n_suspects):
        for head, name in zip(heads, _names(j), strict=True):
            if isinstance(series := batch.columns.get(name), SparseColumn):
                head[j] = series[:_HEAD].unpacked()
            elif (numbers := plain_numbers(series)) is not None:
                head[j] = numbers[:_HEAD]
    found = _ends(*heads)
    return list((~(_is_steady(found) | np.isnan(found[:, _RATIOS][:, ::2]))).all(axis=1))


def _compare(batch: Batch, number: int, suspect: Suspect) -> list[float]:
    if (names := _names(number))[0] not in batch.columns:  # a tuple without weights
        return _UNRELATED
    try:
        values, column = (batch._replace(selected=None).column(name, as_labels=True) for name in names)
    except ValueError:  # a column that cannot be read is not these values
        return _UNRELATED
    if isinstance(values, Labels) or isinstance(column, Labels):
        is_comparable = suspect.is_namesake or type(values) is type(column)
        is_same = is_comparable and all(
            np.array_equal(_spelled(values, rows), _spelled(column, rows))
            for rows in (slice(_HEAD), slice(None))
        )
    elif suspect.is_namesake:
        is_same = values.__array_interface__ == column.__array_interface__ or all(
            np.allclose(as_floats(values[rows]), as_floats(column[rows]), _ROUNDING, 0, equal_nan=True)
            for rows in (slice(_HEAD), slice(None))
        )
    else:
        return list(_ends(as_floats(values), as_floats(column)))
    return [float(is_same), *_UNRELATED[1:]]


def _ends(values: Floats, column: Floats) -> Floats:
    """The comparison of rows that run along the last axis."""
    with np.errstate(all="ignore"):
        logs = np.where(column < 0, 0.0, np.log(column))
        series = np.stack([values, values / column, values / logs, values * column], axis=-2)
    found = np.zeros((*values.shape[:-1], len(_UNRELATED)))
    found[..., 1::2] = np.fmin.reduce(series, axis=-1, initial=np.nan)
    found[..., 2::2] = -np.fmax.reduce(series, axis=-1, initial=np.nan)
    return found


def _is_steady(found: Floats) -> NDArray[Any]:
    """For each suspect and form, whether the ratio is one number throughout."""
    least, minus_greatest = found[:, _RATIOS][:, ::2], found[:, _RATIOS][:, 1::2]
    with np.errstate(invalid="ignore"):
        return np.less(-minus_greatest - least, _ROUNDING * abs(least))


def _spelled(column: Column, rows: slice) -> np.ndarray:
    labels = as_labels(column)
    used, codes = np.unique(labels.codes[rows], return_inverse=True)
    return np.array([None if code < 0 else spell(labels.values[code]) for code in used.tolist()], object)[
        codes
    ]
