"""Linear regression for data too large to hold: one pass, constant memory, ten digits."""

from importlib import import_module
from typing import Any

from streamols._doors.config import show_config
from streamols._doors.estimator import LinearRegression
from streamols._doors.protocol import NotFittedError
from streamols._doors.regress import regress
from streamols._results.aliasing import AliasedWarning
from streamols._results.result import Result

__version__ = "0.1.0"
__all__ = ["AliasedWarning", "LinearRegression", "NotFittedError", "Result", "regress", "show_config"]

_LATE = {
    "Diagnostics": "_results.diagnostics",
    "GroupedResult": "_results.grouped",
    "Ridge": "_doors.ridge",
    "RollingResult": "_results.rolling",
    "Steps": "_results.steps",
    "Table": "_report.table",
    "load": "_doors.saving",
    "regress_by": "_doors.groups",
    "rolling": "_doors.rolling",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'streamols' has no attribute {name!r}")
    return getattr(import_module(f"streamols.{_LATE[name]}"), name)
