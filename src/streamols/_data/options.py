"""The options that every door shares."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Options(NamedTuple):
    """Checked options, as `LinearRegression` documents them."""

    fit_intercept: bool = True
    missing: str = "drop"
    weight_kind: str = "precision"
    categorical: tuple[str | int, ...] = ()
    baseline: tuple[tuple[str, Any], ...] = ()
    tolerance: float = 0.0
    durbin_watson: bool = False
    n_threads: int | None = None
    reading: Any = None
    """The read options of the fit, for later passes."""

    @property
    def allow_missing(self) -> bool:
        return self.missing == "drop"


def as_tuple(names: Any) -> tuple[Any, ...]:
    """One name or several, as a tuple."""
    if type(names) is tuple:
        return names
    if isinstance(names, str) or not isinstance(names, Iterable):
        return () if names is None else (names,)
    return tuple(names)


def check_options(*options: Any, **named: Any) -> Options:
    """Takes the fields of `Options` as a user may give them. Small calls would notice the checks."""
    try:
        return _check(*options, **named)
    except TypeError:  # a list or a dict cannot be remembered
        return _check.__wrapped__(*options, **named)


@lru_cache(maxsize=32, typed=True)
def _check(
    fit_intercept: Any = True,
    missing: Any = "drop",
    weight_kind: Any = "precision",
    categorical: Any = (),
    baseline: Any = None,
    tolerance: Any = None,
    durbin_watson: Any = False,
    n_threads: Any = None,
) -> Options:
    if type(fit_intercept) not in (bool, np.bool_):
        raise ValueError(f"fit_intercept must be True or False, not {fit_intercept!r}")
    if type(durbin_watson) not in (bool, np.bool_):
        raise ValueError(f"durbin_watson must be True or False, not {durbin_watson!r}")
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
    if weight_kind not in ("precision", "frequency"):
        raise ValueError(f"weight_kind must be 'precision' or 'frequency', not {weight_kind!r}")
    if baseline is not None and not isinstance(baseline, Mapping):
        raise ValueError(f"baseline must map columns to levels, as {{'cut': 'Ideal'}} does, not {baseline!r}")
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise ValueError(f"tolerance must be None, or at least 0 and below 1, not {tolerance!r}")
    if n_threads is not None and not (isinstance(n_threads, Integral) and int(n_threads) >= 1):
        raise ValueError(f"n_threads must be None or a whole number from 1, not {n_threads!r}")
    return Options(
        bool(fit_intercept),
        missing,
        weight_kind,
        as_tuple(categorical),
        tuple((str(name), level) for name, level in baseline.items()) if baseline else (),
        float(tolerance or 0.0),
        bool(durbin_watson),
        None if n_threads is None else int(n_threads),
    )
