"""How far back a rolling fit looks."""

from __future__ import annotations

import math
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, NamedTuple

from numpy.typing import NDArray

from streamols._data.times import in_seconds, is_duration, tick_of
from streamols._model.options import check_count

HORIZON = 1000
"""In half-lives. Older rows are left out, since their weights would underflow."""
_LONGEST = Fraction(10**300)


class Reach(NamedTuple):
    """Lengths in time are in the unit of the times."""

    n_rows: int | None
    length: Fraction | None = None
    half_life: Fraction | None = None
    ages_in_time: bool = False

    def within_horizon(self) -> Reach:
        if self.half_life is None:
            return self
        horizon = HORIZON * self.half_life
        if self.ages_in_time:
            return self._replace(length=min(self.length or horizon, horizon))
        return self._replace(n_rows=math.ceil(min(self.n_rows or horizon, horizon)))


def check_lengths(window: Any, half_life: Any, has_times: bool) -> None:
    """As far as that is possible before the data is read."""
    for name, value in (("window", window), ("half_life", half_life)):
        if value is None:
            continue
        if is_duration(value):
            in_seconds(name, value)
            if not has_times:
                raise ValueError(f"{name} is the duration {value!r}, so on must name a column of times")
        elif name == "window" and not has_times:
            check_count(name, value)
        elif isinstance(value, bool) or not isinstance(value, Real) or value <= 0 or not value < math.inf:
            raise ValueError(f"{name} must be a positive number, or a duration such as '30d', not {value!r}")


def reach_of(window: Any, half_life: Any, times: NDArray[Any] | None) -> Reach:
    """Of lengths that are checked. A plain number counts rows, unless the times are plain numbers too."""
    if times is None:
        return Reach(window and int(window), None, half_life and _exactly(half_life))
    if not len(times):  # which have no type
        return Reach(None)
    given = {name: v for name, v in (("window", window), ("half_life", half_life)) if v is not None}
    durations = {name: in_seconds(name, value) for name, value in given.items() if is_duration(value)}
    if times.dtype.kind not in "Mm":
        for name in durations:
            raise ValueError(
                f"{name} is the duration {given[name]!r}, but on holds plain numbers: give a number in their "
                "unit, or convert them to dates"
            )
        lengths = {name: _exactly(value) for name, value in given.items()}
        return Reach(None, lengths.get("window"), lengths.get("half_life"), True)
    for name, value in ({} if durations else given).items():
        raise ValueError(
            f"on holds times, but {name}={value!r} has no unit: write it like '{value}d', or leave on out to "
            "count rows"
        )
    lengths = {name: seconds / tick_of(times) for name, seconds in durations.items()}
    return Reach(
        None if "window" in lengths else check_count("window", window),
        lengths.get("window"),
        lengths.get("half_life") or (half_life and _exactly(half_life)),
        "half_life" in lengths,
    )


def _exactly(number: Any) -> Fraction:
    return min(Fraction(int(number) if isinstance(number, Integral) else float(number)), _LONGEST)
