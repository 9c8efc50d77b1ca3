"""What a Spark frame's plan tells before a row is read. pyspark's Java objects have no type hints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from streamols._data.columns import is_a
from streamols._data.errors import COUNTS_MONTHS, UnusableType
from streamols._extras import require

_KEEP_ORDER = {
    "Filter", "GlobalLimit", "LocalLimit", "Project", "ResolvedHint", "SubqueryAlias", "View", "WithCTE",
}  # fmt: skip


def is_sorted(frame: Any) -> bool:
    """Whether no step after a sort can move rows. Spark promises no other order, not even that of a file."""
    if not has_java_side(frame):
        return False
    step = frame._jdf.queryExecution().analyzed()
    while step.nodeName() in _KEEP_ORDER and step.subqueries().isEmpty():  # a subquery becomes a join
        step = step.children().last()
    return step.nodeName() == "Sort" and bool(getattr(step, "global")())


def has_java_side(frame: Any) -> bool:
    """A frame of Spark Connect shows neither its plan nor its partitions."""
    return "_jdf" in vars(frame)


def selected(frame: Any, positions: Sequence[int]) -> Any:
    """Under plain names, since Spark reads dots, backticks and `*` as syntax, and ignores case."""
    plain = [f"c{position}" for position in range(len(frame.columns))]
    return frame.toDF(*plain).selectExpr(*[plain[position] for position in positions])


def empty_table(frame: Any, names: Sequence[str]) -> Any:
    """No rows, of the types in which Spark sends these columns."""
    arrow = require("pyarrow", "spark")
    types = [_arrow_type(name, field.dataType) for name, field in zip(names, frame.schema, strict=True)]
    return arrow.table([arrow.nulls(0, kind) for kind in types], names)


def _arrow_type(name: str, kind: Any) -> Any:
    if is_a(kind, "pyspark.sql.types", "UserDefinedType"):
        problem = f"its type {kind.simpleString()} is no single value. Name the columns it was assembled from"
    elif is_a(kind, "pyspark.sql.types", "YearMonthIntervalType", "CalendarIntervalType"):
        problem = COUNTS_MONTHS
    elif is_a(kind, "pyspark.sql.types", "ArrayType", "MapType", "StructType", "VariantType"):
        problem = f"its type {kind.simpleString()} holds neither numbers, dates nor text"
    elif is_a(kind, "pyspark.sql.types", "TimestampType"):  # releases differ in how they take the zone
        return require("pyarrow", "spark").timestamp("us", "UTC")
    else:
        return require("pyspark.sql.pandas.types", "spark").to_arrow_type(kind)
    raise UnusableType(f"cannot use column {name!r}: {problem}")
