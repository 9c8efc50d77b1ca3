"""The numerical core. It knows numbers only: no names, no files, no formatting.

In each folder, a .pyx file is a module, and a .pxd file holds inline building blocks
or a module's contract. cimports point down:
arithmetic < rows < kernels < moments < solve < levels < residuals, batched.
"""

from streamols._core.cpu import runnable_variants
from streamols._core.moments.accumulate import merge, summarise
from streamols._core.moments.moments import Moments, from_arrays
from streamols._core.residuals.predictor import predict, residuals
from streamols._core.rows.rows import BadCell, Rows, plain_rows
from streamols._core.solve.fit import Fit
from streamols._core.solve.solver import solve
from streamols._core.variant import VARIANT

__all__ = [
    "VARIANT",
    "BadCell",
    "Fit",
    "Moments",
    "Rows",
    "from_arrays",
    "merge",
    "plain_rows",
    "predict",
    "residuals",
    "runnable_variants",
    "solve",
    "summarise",
]
