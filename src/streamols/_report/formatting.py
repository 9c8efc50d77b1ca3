"""Numbers and users' text, as they are printed."""

from math import floor, isfinite, log10

import numpy as np

DIGITS = 6


def number(value: float, digits: int = DIGITS) -> str:
    """Rounded to significant digits, but never within its whole part unless that is very long."""
    if not isfinite(value):
        return "NaN" if value != value else str(float(value))
    if value == 0:
        return "0"
    whole = floor(log10(abs(value))) + 1
    whole += abs(value) >= 1 and abs(float(f"{value:.{max(digits, whole)}g}")) >= 10**whole  # 999.9 is 1000
    if digits >= DIGITS:  # 11256.98 must not pass for a whole number
        whole = max(whole, min(whole + 2, 8))
    return f"{value:.{max(digits, whole) if whole <= 12 else digits}g}"


def count(value: float) -> str:
    """A number of rows or of degrees of freedom, which frequency weights can make fractional."""
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.10g}"


def probability(value: float, digits: int = DIGITS) -> str:
    return "<1e-300" if value < 1e-300 else number(value, min(digits, 4))


def checked_digits(digits: int) -> int:
    if isinstance(digits, bool) or not isinstance(digits, int | np.integer) or not 1 <= digits <= 17:
        raise ValueError(f"digits must be a whole number from 1 to 17, not {digits!r}")
    return int(digits)
