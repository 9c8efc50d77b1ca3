"""The values of --predict-at, as a table."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from streamols._cli.terminal import UsageError
from streamols._data.errors import listing
from streamols._data.labels import as_date
from streamols._data.source import Schema
from streamols._inference.solution import Solution


def read_points(words: Sequence[str], solution: Solution, offered: Sequence[str]) -> dict[str, Any]:
    """Each word is COLUMN=VALUE, or a further value of the last column. A single value serves every row.

    Of the `offered` columns, steps or a group may have left some out of the model.
    """
    design = solution.for_prediction[0]
    columns = design.spec.predictor_columns
    schema = Schema(tuple(dict.fromkeys([*columns, *offered])), loose=True)
    texts: dict[str, list[str]] = {}
    name = columns[0] if len(columns) == 1 else None
    for word in words:
        given, equals, value = word.partition("=")
        if equals and (schema.find(given) or len(columns) != 1):
            name, word = schema.resolve(given), value
        if name is None:
            raise UsageError(f"--predict-at needs COLUMN=VALUE for each of {listing(columns)}")
        texts.setdefault(name, []).append(word)
    n_rows = max(map(len, texts.values()))
    for column in columns:
        if len(texts.get(column, ())) not in (1, n_rows):
            count = "one value" + f" or {n_rows}" * (n_rows > 1)
            raise UsageError(f"--predict-at needs {count} of {column!r}, as in {column}=VALUE")
    labels = design.spec.label_columns(design.factors)
    kinds = {column: "text" if column in labels else design.kinds.get(column, "number") for column in columns}
    return {c: np.resize([_value(c, kinds[c], text) for text in texts[c]], n_rows) for c in columns}


def _value(column: str, kind: str, text: str) -> Any:
    if kind == "text":
        return text
    if kind == "date":
        if (date := as_date(text)) is None:
            raise UsageError(f"--predict-at needs a date such as 2024-01-31 for {column!r}, not {text!r}")
        return date
    try:
        if isfinite(number := float({"true": "1", "false": "0"}.get(text.lower(), text))):
            return np.timedelta64(round(number * 86_400e6), "us") if kind == "duration" else number
    except ValueError:
        pass
    what = "a number of days" if kind == "duration" else "a number such as 1.5"
    raise UsageError(f"--predict-at needs {what} for {column!r}, not {text!r}")
