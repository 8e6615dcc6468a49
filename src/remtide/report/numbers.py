"""Numbers, lengths of time and rates as a reader wants them."""

import math

import numpy as np

from remtide.data.clock import DAY, HOUR, Clock
from remtide.support.arrays import TINY, Array

_SECONDS = {"days": DAY, "hours": HOUR, "minutes": 60, "seconds": 1}
_LARGEST_LOG = 700
_FEWEST_DIGITS = 3
_MOST_DIGITS = 7
# Beyond these, a row of zeros would be harder to read than a power of ten.
_SMALLEST_WRITTEN_OUT = 1e-7
_LARGEST_WRITTEN_OUT = 1e12
_DAYS_FOR_DAILY_RATES = 7


def readable(value: float, digits: int = _FEWEST_DIGITS, keeps_zeros: bool = False) -> str:
    """To so many significant digits, or to a whole number if that has more."""
    if not _SMALLEST_WRITTEN_OUT <= abs(value) < _LARGEST_WRITTEN_OUT:
        return f"{value:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:,.{decimals}f}"
    return text if keeps_zeros or not decimals else text.rstrip("0").rstrip(".")


def as_ratios(logs: Array) -> Array:
    """exp, but without overflowing where an estimate or its limit has run far off."""
    return np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG))


def rate_ratio(estimate: float, lower: float, upper: float, size: float = 1.0) -> str:
    """From logs: a ratio with its interval, to as many digits as it takes to tell the three apart."""
    value, low, high = as_ratios(size * np.array([estimate, lower, upper]))
    if math.isnan(lower):
        return readable(value, keeps_zeros=True)
    relative_width = np.clip((min(high, 2 * value) - low) / max(value, TINY), 10.0 ** (1 - _MOST_DIGITS), 1)
    digits = int(np.clip(1 - math.floor(math.log10(relative_width)), _FEWEST_DIGITS, _MOST_DIGITS))
    return "{} ({} to {})".format(*(readable(each, digits, keeps_zeros=True) for each in (value, low, high)))


def unit_for(clock: Clock, length: float) -> tuple[str, float]:
    """The name and the size of the largest unit of which this length has at least two."""
    if not clock.calendar:
        return "units of time", 1.0
    return next(((name, size) for name, size in _SECONDS.items() if length >= 2 * size), ("seconds", 1.0))


def length_in_words(clock: Clock, length: float) -> str:
    if not clock.calendar or not 0 < length < math.inf:
        return f"{length:.4g}"
    name, size = unit_for(clock, length)
    return f"{readable(length / size)} {name}"


def rate_unit(clock: Clock, span: float) -> tuple[str, float]:
    """What rates are given per, for events that span so long: its name and its size."""
    if not clock.calendar:
        return clock.unit, 1.0
    return ("day", DAY) if span >= _DAYS_FOR_DAILY_RATES * DAY else ("hour", HOUR)
