"""Choosing among the builds of the kernels, one for each instruction set."""

import os
from collections.abc import Iterable

from streamols._core.cpu import runnable_variants

VARIANT = os.environ.get("STREAMOLS_KERNEL") or runnable_variants()[-1]
if VARIANT not in runnable_variants():
    raise ImportError(f"STREAMOLS_KERNEL is {VARIANT!r}, but this machine runs only {runnable_variants()}")


def with_variant(folders: Iterable[str]) -> list[str]:
    """A package's search path, with the subfolder that holds its builds for this machine."""
    return [path for folder in folders for path in (folder, os.path.join(folder, VARIANT))]
