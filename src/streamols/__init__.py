"""Linear regression for data too large to hold: one pass, constant memory, ten digits."""

from streamols._api.config import show_config
from streamols._api.diagnostics import Diagnostics
from streamols._api.estimator import LinearRegression
from streamols._api.groups import GroupedResult, regress_by
from streamols._api.loading import load
from streamols._api.protocol import NotFittedError
from streamols._api.regress import regress
from streamols._api.result import Result
from streamols._api.ridge import Ridge
from streamols._api.rolling import RollingResult, rolling
from streamols._api.steps import Steps
from streamols._inference.aliasing import AliasedWarning
from streamols._report.table import Table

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
