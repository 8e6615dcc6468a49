"""The model for those who give no formula: one whose effects can stand still.

Counts that pile up from an empty history grow for as long as the data run, so their coefficients have to drift even
when nothing changes. The default terms therefore count within a window, and the first window is history only.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from remtide.events.clock import DAY, WEEK, Length
from remtide.events.events import Events
from remtide.events.period import Period
from remtide.support.arrays import pair_keys

# From a day on they are whole days and weeks, so that a window always holds the same share of nights and weekends.
_CALENDAR_WINDOWS = (
    "1s",
    "10s",
    "1m",
    "5m",
    "15m",
    "1h",
    "4h",
    "1d",
    "2d",
    "1w",
    "2w",
    "4w",
    "8w",
    "13w",
    "26w",
    "52w",
    "104w",
    "260w",
)
_MONTHS = (1, 3, 6, 12, 24, 60, 120)
REPEATS_HELD = 0.9  # the share of a dyad's waits for its next event that the window should span
_LONGEST_SHARE = 1 / 8  # of the period, which bounds what the burn-in costs
_FEWEST_EVENTS = 50  # in a window, on average
_SAMPLE = 500_000  # of the events


@dataclass(frozen=True)
class Defaults:
    """What was chosen because no formula was given."""

    window: float
    repeats_held: float  # the share of repeats that came within the window
    burn_in: bool = False
    ordinal: bool = False


def default_formula(events: Events, period: Period, kind: str) -> tuple[str, Defaults]:
    """Repetition, reply and activity, as far as the network has them. Logs keep busy actors from dominating."""
    repeats, replies = _waits(events, period)
    window = _window(events, period, repeats)
    names = ["inertia"] if (repeats <= window.size).any() else []
    if not events.directed:
        names.append("sp")
    else:
        if (replies <= window.size).any():
            names.append("reciprocity")
        if kind != "receiver":
            names.append("outdegreeSender")
        names.append("indegreeReceiver")
    clock = events.clock
    written = f'"{clock.show_length(window)}"' if clock.calendar else f"{window.size:.12g}"
    formula = " + ".join(f'{name}(scaling="log", window={written})' for name in names)
    return formula, Defaults(window.size, float((repeats <= window.size).mean()) if len(repeats) else 0.0)


def _waits(events: Events, period: Period) -> tuple[np.ndarray, np.ndarray]:
    """For the events that repeat a dyad, and for those that answer one, the time since it last had an event."""
    records = events.records[period.strays[0] : events.before(period.end)]
    if len(records) > _SAMPLE:
        # Whole pairs are sampled, so that their waits stay as they are.
        records = records[(records["sender"] + records["receiver"]) % (1 + len(records) // _SAMPLE) == 0]
    frame = pl.DataFrame(
        {
            "time": records["time"].copy(),
            "dyad": pair_keys(records["sender"], records["receiver"]),
            "reverse": pair_keys(records["receiver"], records["sender"]),
        }
    ).unique(maintain_order=True)
    earlier = frame.select("time", earlier_dyad="dyad", earlier_time="time")

    def since_last(key: str) -> np.ndarray:
        joined = frame.join_asof(
            earlier, on="time", by_left=key, by_right="earlier_dyad", allow_exact_matches=False, check_sortedness=False
        )
        return (joined["time"] - joined["earlier_time"]).drop_nulls().to_numpy()

    return since_last("dyad"), since_last("reverse")


def _window(events: Events, period: Period, repeats: np.ndarray) -> Length:
    """The shortest usual length that spans most repeats, unless that is too large a part of the period."""
    first = float(events.records["time"][period.strays[0]])
    span = max(period.end - first, 1e-9)
    longest = _LONGEST_SHARE * span
    wanted = float(np.quantile(repeats, REPEATS_HELD)) if len(repeats) else longest
    wanted = max(wanted, _FEWEST_EVENTS * span / max(events.before(period.end), 1))
    clock = events.clock
    tick = clock.resolution
    if tick and tick.months:
        lengths = [clock.length(f"{months * tick.months}mo", "window") for months in _MONTHS]
    elif clock.calendar:
        wanted = max(wanted, WEEK if longest >= WEEK else DAY)
        lengths = [clock.length(text, "window") for text in _CALENDAR_WINDOWS]
    else:
        unit = tick.size if tick else 10.0 ** math.floor(math.log10(span / 1e7))
        lengths = [Length(float(f"{unit * step * 10**power:.12g}")) for power in range(16) for step in (1, 2, 5)]
    lengths = [length for length in lengths if not tick or length.size >= tick.size] or [tick or lengths[-1]]
    affordable = [length for length in lengths if length.size <= longest] or lengths[:1]
    return next((length for length in affordable if length.size >= wanted), affordable[-1])
