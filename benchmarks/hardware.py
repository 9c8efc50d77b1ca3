"""The hardware limit: the time to read the input once, or to do its arithmetic, whichever is longer."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from racing import best_time

from streamols._core import VARIANT
from streamols._core.threads import default_threads

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parent / "src"


@cache
def bytes_per_second():
    """The better of two ways to read 400 MB on all cores."""
    values = np.ones(50_000_000)
    parts = np.array_split(values, default_threads())
    with ThreadPoolExecutor(len(parts)) as pool:
        calls = [lambda: values @ values, lambda: list(pool.map(np.max, parts))]
        return values.nbytes / min(best_time(call)[0] for call in calls)


@cache
def flops_per_second():
    """The FMA peak of all cores. BLAS is no measure of it: on some processors it uses half the vector."""
    flags = f"-O3 -I{SOURCE}/streamols/_core/arithmetic" + f" -march={VARIANT}" * (VARIANT != "baseline")
    with TemporaryDirectory() as folder, ThreadPoolExecutor(n_threads := default_threads()) as pool:
        shutil.copy(HERE / "peak.pyx", folder)
        build = [
            sys.executable,
            "-m",
            "Cython.Build.Cythonize",
            "-3",
            "-X",
            "cdivision=True",
            "-i",
            "peak.pyx",
        ]
        variables = os.environ | {"CFLAGS": flags, "PYTHONPATH": str(SOURCE)}
        subprocess.run(build, cwd=folder, env=variables, check=True, capture_output=True)
        sys.path.append(folder)
        spin = import_module("peak").spin
        seconds, counts = best_time(lambda: list(pool.map(lambda _: spin(10**7, 0.5)[0], range(n_threads))))
    return sum(counts) / seconds


def limit(n_rows, n_predictors, n_bytes):
    return max(n_bytes / bytes_per_second(), n_rows * (n_predictors + 1) ** 2 / flops_per_second())
