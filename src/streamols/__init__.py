"""Linear regression for data too large to hold: one pass, constant memory, ten digits."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamols._doors.config import show_config
from streamols._doors.estimator import LinearRegression
from streamols._doors.protocol import NotFittedError
from streamols._doors.regress import regress
from streamols._results.aliasing import AliasedWarning
from streamols._results.result import Result

__version__ = "0.1.0"
__all__ = [
    "AliasedWarning",
    "Diagnostics",
    "GroupedResult",
    "LinearRegression",
    "NotFittedError",
    "Result",
    "Ridge",
    "RollingResult",
    "Steps",
    "Table",
    "load",
    "regress",
    "regress_by",
    "rolling",
    "show_config",
]

# These are imported on first use, which keeps `import streamols` quick.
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

if TYPE_CHECKING:
    from streamols._doors.groups import regress_by
    from streamols._doors.ridge import Ridge
    from streamols._doors.rolling import rolling
    from streamols._doors.saving import load
    from streamols._report.table import Table
    from streamols._results.diagnostics import Diagnostics
    from streamols._results.grouped import GroupedResult
    from streamols._results.rolling import RollingResult
    from streamols._results.steps import Steps
else:

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module 'streamols' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f"streamols.{_LATE[name]}"), name)
        return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
