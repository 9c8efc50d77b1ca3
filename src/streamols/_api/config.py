"""What this installation runs on."""

from streamols import _core
from streamols._core.threads import default_threads


def show_config() -> None:
    """Print the instruction set and the number of threads in use.

    >>> import streamols as so
    >>> so.show_config()  # doctest: +ELLIPSIS
    kernel: ...
    threads: ...
    """
    vectors = {"x86-64-v3": "AVX2 and FMA", "x86-64-v4": "AVX-512"}.get(_core.VARIANT, "128-bit vectors")
    print(f"kernel: {_core.VARIANT} ({vectors}); this machine can run {', '.join(_core.runnable_variants())}")
    print(f"threads: {default_threads()}")
