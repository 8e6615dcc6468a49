"""The model for those who give no formula: one whose effects can stand still.

Counts that pile up from an empty history grow for as long as the data run, so their coefficients have to drift even
when nothing changes. The default terms therefore count within a window, and the first window is history only.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from remtide.data.clock import DAY, WEEK, Length, round_lengths
from remtide.data.events import Events
from remtide.data.period import Period
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.family import Family
from remtide.support.arrays import Array, pair_keys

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
_REPEATS_HELD = 0.9  # the share of a dyad's waits for its next event that the window should span
# The burn-in may take this share of the period, and this share of the events.
_LONGEST_SHARE = 1 / 8
_MOST_BURNT = 1 / 4
_FEWEST_EVENTS = 50  # in a window, on average
_FINEST_CUT = 1e7  # on a numeric clock without ticks, the shortest window tried is about the span over this
_SAMPLE = 500_000  # of the latest events
_WAITS_SAMPLE = 200_000
_TRIANGLE_SAMPLE = 5_000


@dataclass(frozen=True)
class Defaults:
    """What was chosen because no formula was given."""

    window: float
    repeats_held: float  # the share of repeats that came within the window
    burn_in: bool = False
    ordinal: bool = False


def default_formula(events: Events, period: Period, family: Family) -> tuple[str, Defaults]:
    """Repetition, reply and activity, as far as the network has them. Logs keep busy actors from dominating."""
    regular = events.records[events.strays[0] : events.before(period.end)]
    if not len(regular):
        regular = events.records[: events.before(period.end)]
    repeats, replies = _waits_for_repeats(regular[-_SAMPLE:])
    window = _window(events, regular["time"], period.end, repeats)
    # A term that no event shows, or that only repeats another, would have no estimate.
    has_partners = len(events.roster) > 2 and events.roster.roles.sum(axis=1).min() > 1
    usable = {"inertia": bool((repeats <= window.size).any())}
    if events.directed:
        usable["reciprocity"] = len(events.roster) > 2 and bool((replies <= window.size).any())
        usable["outdegreeSender"] = has_partners
        usable["indegreeReceiver"] = has_partners
    else:
        usable["sp"] = _has_triangle(regular[-_TRIANGLE_SAMPLE:], window.size)
    chosen = {side for choice in family.choices for side in choice.chosen}
    explaining = [name for name in usable if (SENDER if name == "outdegreeSender" else RECEIVER) in chosen]
    names = [name for name in explaining if usable[name]] or explaining[:1]
    clock = events.clock
    written = f'"{clock.show_length(window)}"' if clock.calendar else f"{window.size:.12g}"
    formula = " + ".join(f'{name}(scaling="log", window={written})' for name in names)
    return formula, Defaults(window.size, float((repeats <= window.size).mean()) if len(repeats) else 0.0)


def _has_triangle(records: Array, window: float) -> bool:
    """Whether three actors all met each other within one window. Undirected pairs have the lower code first."""
    columns = {
        "slab": (records["time"] - records["time"][0]) // window,
        "low": records["sender"],
        "high": records["receiver"],
    }
    pairs = pl.DataFrame({name: np.array(values) for name, values in columns.items()}).unique()
    paths = pairs.join(pairs.rename({"low": "high", "high": "highest"}), on=["slab", "high"])
    return paths.join(pairs.rename({"high": "highest"}), on=["slab", "low", "highest"], how="semi").height > 0


def latest_waits(records: Array) -> Array:
    """How long the latest repeats and replies took, from which time scales can be chosen."""
    return np.concatenate(_waits_for_repeats(records[-_WAITS_SAMPLE:]))


def _waits_for_repeats(records: Array) -> tuple[Array, Array]:
    """For the events that repeat a dyad, and for those that answer one, the time since it last had an event."""
    frame = pl.DataFrame(
        {
            "time": records["time"].copy(),
            "dyad": pair_keys(records["sender"], records["receiver"]),
            "reverse": pair_keys(records["receiver"], records["sender"]),
        }
    ).unique(maintain_order=True)
    earlier = frame.select("time", earlier_dyad="dyad", earlier_time="time")

    def since_last(key: str) -> Array:
        joined = frame.join_asof(
            earlier, on="time", by_left=key, by_right="earlier_dyad", allow_exact_matches=False, check_sortedness=False
        )
        return (joined["time"] - joined["earlier_time"]).drop_nulls().to_numpy()

    return since_last("dyad"), since_last("reverse")


def _window(events: Events, times: Array, end: float, repeats: Array) -> Length:
    """The shortest usual length that spans most repeats, unless its burn-in would take too much of the data."""
    span = max(end - times[0], 1e-9)
    longest = min(_LONGEST_SHARE * span, times[int(_MOST_BURNT * len(times))] - times[0])
    wanted = float(np.quantile(repeats, _REPEATS_HELD)) if len(repeats) else longest
    wanted = max(wanted, _FEWEST_EVENTS * span / len(times))
    clock = events.clock
    tick = clock.resolution
    if tick and tick.months:
        lengths = [clock.length(f"{months * tick.months}mo", "window") for months in _MONTHS]
    elif clock.calendar:
        wanted = max(wanted, WEEK if longest >= WEEK else DAY)
        lengths = [clock.length(text, "window") for text in _CALENDAR_WINDOWS]
    else:
        lengths = round_lengths(tick.size if tick else 10.0 ** math.floor(math.log10(span / _FINEST_CUT)))
    lengths = [length for length in lengths if not tick or length.size >= tick.size] or [tick or lengths[-1]]
    affordable = [length for length in lengths if length.size <= longest] or lengths[:1]
    return next((length for length in affordable if length.size >= wanted), affordable[-1])
