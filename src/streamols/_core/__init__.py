"""The numerical core. It knows numbers only: no names, no files, no formatting.

`lib` holds the building blocks, as inline Cython. The modules that `kernel` loads are compiled from them
once for each instruction set.
"""

import os
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from .cpu import runnable_variants
from .fit import Fit
from .moments import Moments
from .rows import BadCell, Rows

VARIANT = os.environ.get("STREAMOLS_KERNEL") or runnable_variants()[-1]
if VARIANT not in runnable_variants():
    raise ImportError(f"STREAMOLS_KERNEL is {VARIANT!r}, but this machine runs only {runnable_variants()}")


def kernel(name: str) -> ModuleType:
    """The build of a module for the instruction set in use."""
    return import_module(f"{__name__}.{name}_{VARIANT.replace('-', '_')}")


if TYPE_CHECKING:
    from . import accumulate, predictor, solver
else:
    accumulate, predictor, solver = map(kernel, ["accumulate", "predictor", "solver"])

add_arrays = accumulate.add_arrays
merge = accumulate.merge
predict = predictor.predict
solve = solver.solve
summarise = accumulate.summarise
summarise_arrays = accumulate.summarise_arrays

__all__ = [
    "VARIANT",
    "BadCell",
    "Fit",
    "Moments",
    "Rows",
    "add_arrays",
    "kernel",
    "merge",
    "predict",
    "runnable_variants",
    "solve",
    "summarise",
    "summarise_arrays",
]
