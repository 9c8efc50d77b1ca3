"""The keyword arguments that every fit shares, checked."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Integral, Real
from sys import float_info
from typing import Any, NamedTuple

import numpy as np

from streamols._data.labels import spell

Columns = str | Sequence[str | int]
"""One or several, by name or position."""
GAP_RULES = ("mean", "pairwise")
"""The values of `missing` that keep a row with a missing cell."""
UNSEEN = ("raise", "nan", "baseline")


class Options(NamedTuple):
    """Plain data, as `LinearRegression` documents it."""

    formula: str | None = None
    where: str | None = None
    fit_intercept: bool = True
    missing: str = "drop"
    categorical: tuple[str | int, ...] = ()
    numeric: tuple[str | int, ...] = ()
    baseline: tuple[tuple[str, str], ...] = ()
    n_threads: int | None = None
    weight_kind: str = "precision"
    tolerance: float = 0.0
    durbin_watson: bool = False
    unseen: str = "raise"
    absorb: tuple[str | int, ...] = ()
    half_life: float | None = None


def as_tuple(names: Any) -> tuple[Any, ...]:
    """One name or several, as a tuple."""
    if type(names) is tuple:
        return names
    if isinstance(names, str) or not isinstance(names, Iterable):
        return () if names is None else (names,)
    return tuple(names)


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(
            f"{name} must be {', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}, not {value!r}"
        )
    return value


def check_flag(name: str, value: object) -> bool:
    if type(value) not in (bool, np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_count(name: str, value: object) -> int | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1):
        raise ValueError(f"{name} must be None or a whole number from 1, not {value!r}")
    return None if value is None else int(value)


def check_options(*values: Any) -> Options:
    """Takes the fields of `Options`, as a user may give them. Small calls would notice the checks."""
    try:
        return _check(*values)
    except TypeError:  # a list or a dict cannot be remembered
        return _check.__wrapped__(*values)


def checked_again(options: Options) -> Options:
    """Of those that come from a file or a command line, and not from `check_options`."""
    values: dict[str, Any] = options._asdict() | {"baseline": dict(options.baseline)}
    return check_options(*values.values())


@lru_cache(maxsize=32, typed=True)
def _check(*values: Any) -> Options:
    given: Any = Options(*values)
    for name, example in (("formula", "y ~ a + b"), ("where", "a > 0")):
        if not isinstance(text := getattr(given, name), str | None):
            raise TypeError(f"{name} must be a string such as {example!r}, not a {type(text).__name__}")
    for name in ("fit_intercept", "durbin_watson"):
        check_flag(name, getattr(given, name))
    baseline, tolerance = given.baseline or {}, given.tolerance
    if not isinstance(baseline, Mapping):
        raise ValueError(f"baseline must map columns to levels, as {{'cut': 'Ideal'}} does, not {baseline!r}")
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise ValueError(f"tolerance must be None, or at least 0 and below 1, not {tolerance!r}")
    return Options(
        given.formula,
        given.where,
        bool(given.fit_intercept),
        check_choice("missing", given.missing, ("raise", "drop", *GAP_RULES)),
        _columns(given.categorical),
        _columns(given.numeric),
        tuple((str(name), spell(level)) for name, level in baseline.items()),
        check_count("n_threads", given.n_threads),
        check_choice("weight_kind", given.weight_kind, ("precision", "frequency")),
        float(tolerance or 0.0),
        bool(given.durbin_watson),
        check_choice("unseen", given.unseen, UNSEEN),
        _columns(given.absorb),
        _half_life(given.half_life),
    )


def _half_life(value: Any) -> float | None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if value is not None and not (is_number and 0 < value <= float_info.max):
        raise ValueError(f"half_life must be None or a positive, finite number of rows, not {value!r}")
    return None if value is None else float(value)


def _columns(names: object) -> tuple[str | int, ...]:
    return tuple(int(name) if isinstance(name, Integral) else str(name) for name in as_tuple(names))
