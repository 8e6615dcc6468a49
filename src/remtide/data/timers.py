"""The time of day, of the week, of the year and of the study, as series that move on in small steps."""

from dataclasses import dataclass

import numpy as np

from remtide.data.clock import DAY, FIRST_MONDAY, HOUR, WEEK, Clock, month_numbers, month_starts
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

TIME = "time"
_STEPS_IN_A_SPAN = 200


@dataclass(frozen=True)
class Cycle:
    period: float  # in its own unit, in which it counts from 0
    step: float  # in seconds
    longest_tick: float  # of a clock that can still show it
    knots: int  # of a smooth term, unless it asks for others
    unit: str


CYCLES = {
    "hour": Cycle(24.0, HOUR / 4, HOUR, 12, "hours since midnight"),
    "weekday": Cycle(7.0, HOUR, DAY, 7, "days since Monday began"),
    "month": Cycle(12.0, DAY, 31 * DAY, 12, "months since the year began"),
}


def require_cycle(clock: Clock, name: str) -> None:
    if not clock.calendar or clock.tick_size > CYCLES[name].longest_tick:
        raise RemtideError(f"this needs dates or time stamps that are fine enough to show the {name}.")


def time_unit(clock: Clock) -> float:
    """What the time of the study is counted in."""
    return DAY if clock.calendar else 1.0


def timer_series(clock: Clock, name: str, span: tuple[float, ...], start: float, end: float) -> tuple[Array, Array]:
    """When each step from `start` to `end` begins, and the reading in its middle. No step is shorter than a tick."""
    if name == TIME:
        edges = np.unique(clock.next_tick(np.linspace(span[0], span[1], _STEPS_IN_A_SPAN + 1)))
        return np.append(-np.inf, edges[1:-1]), ((edges[:-1] + edges[1:]) / 2 - span[0]) / time_unit(clock)

    step = CYCLES[name].step
    tick = clock.tick_size
    first, last = np.floor(clock.wall(np.array([start - tick, end])) / step)
    times = np.unique(clock.next_tick(clock.instants(np.arange(first - 1, last + 2) * step)))
    middles = clock.wall(times) + max(step, tick) / 2
    if name == "hour":
        return times, middles % DAY / HOUR
    if name == "weekday":
        return times, (middles - FIRST_MONDAY) % WEEK / DAY
    months = month_numbers(middles)
    began = month_starts(months)
    return times, months % 12 + (middles - began) / (month_starts(months + 1) - began)
