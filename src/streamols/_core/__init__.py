"""The numerical core. It knows numbers only: no names, no files, no formatting.

In each folder, a .pyx file is a module that Python calls, and a .pxd file holds inline building blocks.
"""

from streamols._core.cpu import runnable_variants
from streamols._core.packing.rows import BadCell, Rows
from streamols._core.residuals.predictor import predict
from streamols._core.solving.fit import Fit
from streamols._core.solving.solver import solve
from streamols._core.summing.accumulate import add_arrays, merge, summarise, summarise_arrays
from streamols._core.summing.moments import Moments
from streamols._core.variant import VARIANT

__all__ = [
    "VARIANT",
    "BadCell",
    "Fit",
    "Moments",
    "Rows",
    "add_arrays",
    "merge",
    "predict",
    "runnable_variants",
    "solve",
    "summarise",
    "summarise_arrays",
]
