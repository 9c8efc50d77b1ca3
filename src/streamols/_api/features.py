"""Matching an estimator's columns from chunk to chunk by name or position, as scikit-learn does."""

from streamols._api.protocol import check_names, check_width
from streamols._data.memory import array_schema
from streamols._data.opening import Data
from streamols._model.spec import Spec
from streamols._model.summary import Summary


def check_columns(model: object, data: Data, earlier: Summary | None, is_fitting: bool) -> None:
    """Against those of the rows so far, if there are any."""
    if (schema := data.schema).flat and data.source.n_rows != 0:
        raise ValueError(
            "X must be 2-D, but it is 1-D. Reshape your data with reshape(-1, 1) if it is one predictor, "
            "or with reshape(1, -1) if it is one row"
        )
    if earlier is not None and not schema.flat:
        spec = earlier.design.spec
        parts = (
            earlier.other_columns.difference(spec.predictor_columns)
            if schema.named and not is_fitting
            else set()
        )
        spared = {schema.find(name) for name in parts if name}
        names = [name for name in data.heading.rest() if name not in spared]
        if schema.named and not spec.positions:
            check_names(names, [schema.find(name) or name for name in _in_order(spec, names)])
        check_width(model, len(names), len(spec.predictor_columns))


def aligned(model: object, earlier: Summary, later: Summary) -> tuple[Summary, Summary]:
    """Both under the same names. Columns without names take the other's, by position."""
    first, second = earlier.design.spec, later.design.spec
    if first is second or first.options.formula is not None or second.options.formula is not None:
        return earlier, later
    if not (first.positions or second.positions):
        check_names(second.predictors, first.predictors)
    check_width(model, len(second.terms), len(first.terms))
    if list(map(len, first.absorbed)) != list(map(len, second.absorbed)) or not (
        first.positions or second.positions or first.absorbed == second.absorbed
    ):
        raise ValueError("models that differ in absorb cannot merge, nor can it change once rows are fitted")
    if len(first.responses) != len(second.responses):
        raise ValueError(f"y has {len(second.responses)} column(s), but it had {len(first.responses)} before")
    if first.responses != second.responses and (
        set(first.responses) & set(second.responses) or (_names_y(first) and _names_y(second))
    ):
        raise ValueError(f"y has the columns {second.responses}, but it had {first.responses} before")
    names = second if first.positions and not second.positions else first
    return earlier.respecified(first.renamed(names)), later.respecified(second.renamed(names))


def _in_order(spec: Spec, names: list[str]) -> list[str]:
    """The columns of a fit without a formula. Absorbed factors may stand anywhere among the predictors."""
    expected = list(spec.predictors)
    for name in sorted(
        {*spec.absorbed_variables} - {*expected}, key=[*names, *spec.absorbed_variables].index
    ):
        expected.insert([*names, name].index(name), name)
    return expected


def _names_y(spec: Spec) -> bool:
    """Whether the responses have the user's names, and not those made up for an array."""
    width = len(spec.responses)
    made_up = ("y",), ("y_",), array_schema("y", width, False).names, tuple(map(str, range(width)))
    return spec.responses not in made_up
