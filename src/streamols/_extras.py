"""Optional dependencies, imported on first use."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say in one line how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}: in the streamols checkout, run pip install '.[{extra}]'",
            name=error.name,
        ) from None
