"""Linear regression for data too large to hold: one pass, constant memory, ten digits."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamols._api.config import show_config
from streamols._api.estimator import LinearRegression
from streamols._api.loading import load
from streamols._api.penalized import ElasticNet, Lasso, Ridge
from streamols._api.protocol import NotFittedError
from streamols._api.regress import regress
from streamols._api.result import Result
from streamols._api.steps import Steps
from streamols._inference.aliasing import AliasedWarning
from streamols._report.table import Table

__version__ = "0.1.0"
__all__ = [
    "AliasedWarning",
    "Diagnostics",
    "ElasticNet",
    "ElasticNetCV",
    "GroupedResult",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "NotFittedError",
    "Result",
    "Ridge",
    "RidgeCV",
    "RollingResult",
    "Steps",
    "Table",
    "compare",
    "load",
    "query",
    "regress",
    "regress_by",
    "rolling",
    "show_config",
]

# These are imported on first use, so that a short program starts sooner.
_LATE = {
    "Diagnostics": "diagnostics",
    "ElasticNetCV": "validated",
    "GroupedResult": "groups",
    "LassoCV": "validated",
    "RidgeCV": "validated",
    "RollingResult": "rolling",
    "compare": "comparison",
    "query": "querying",
    "regress_by": "groups",
    "rolling": "rolling",
}

if TYPE_CHECKING:
    from streamols._api.comparison import compare
    from streamols._api.diagnostics import Diagnostics
    from streamols._api.groups import GroupedResult, regress_by
    from streamols._api.querying import query
    from streamols._api.rolling import RollingResult, rolling
    from streamols._api.validated import ElasticNetCV, LassoCV, RidgeCV
else:

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module 'streamols' has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f"streamols._api.{_LATE[name]}"), name)
        return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
