"""What an effect of the past reads: which events, for how long, or another network in their place."""

import math
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from remtide.data.clock import DAY, MEAN_MONTH, TICK_SLACK, Clock, Length
from remtide.data.covariates import changes
from remtide.data.network import Network
from remtide.effects.columns import Memory, Phase
from remtide.effects.declaration import LASTING_OPTIONS
from remtide.io.names import as_names, respelled
from remtide.support.errors import RemtideError, check_choice, option

_HALF_A_MONTH = 15 * DAY


@dataclass(frozen=True)
class Past:
    """What one term reads."""

    name: str  # of its type or network, for the term's name
    memory: Memory
    second: Memory | None = None  # for a two-path whose second leg reads something else
    is_one_of_several: bool = False  # that one call of an effect gives

    def within(self, window: Memory) -> "Past":
        """With that window on each leg of events."""

        def leg(memory: Memory) -> Memory:
            return memory if memory.network else replace(memory, enter=window.enter, leave=window.leave)

        return replace(self, memory=leg(self.memory), second=self.second and leg(self.second))


def asks_for_smooth_memory(options: dict[str, Any]) -> bool:
    if options.get("memory") is None:
        if options.get("ages") is not None:
            raise RemtideError('ages are the edges between the bands of memory="smooth". Give that too.')
        return False
    if options["memory"] != "smooth":
        raise RemtideError(
            f'memory can only be "smooth", not {options["memory"]!r}. Otherwise give window or half_life.'
        )
    if options.get("window") is not None or options.get("half_life") is not None:
        raise RemtideError("a smooth memory takes the place of a window or a half-life. Give one of the three.")
    return True


def pasts_of(network: Network, options: dict[str, Any]) -> list[Past]:
    """One for each term that a call with these options gives. An estimated half-life must have been filled in."""
    ages = _in_phase(network, _ages(network, options.get("window"), options.get("half_life")), options)
    networks = _for_each_leg("network", options.get("network"))
    types = _for_each_leg("type", options.get("type"))
    is_split = _is_split_by_type(options)
    if any(networks):
        _require_meaning(options, networks, is_split)
    if (is_split or types != (None, None)) and not network.types:
        raise RemtideError(f"the events have no types. Name their column with {option('type')} when reading them.")
    if is_split:
        if types != (None, None):
            raise RemtideError("give type or consider_type, not both.")
        return [Past(name, replace(ages, type=code), None, True) for code, name in enumerate(network.types)]

    first, second = (_leg(network, ages, *asked) for asked in zip(networks, types, strict=True))
    if first == second:
        return [first]
    return [Past(f"{first.name or 'events'},{second.name or 'events'}", first.memory, second.memory)]


def _for_each_leg(name: str, value: object) -> tuple[Any, Any]:
    if not isinstance(value, tuple):
        return value, value
    if len(value) != 2:
        raise RemtideError(f"{name} must be one name, or two for the legs of a two-path, not {value!r}.")
    return value[0], value[1]


def _is_split_by_type(options: dict[str, Any]) -> bool:
    split = options.get("consider_type", "ignore")
    if isinstance(split, bool):
        return split
    if split == "interact":
        raise RemtideError('for consider_type="interact", write consider_type="separate" and add :FEtype().')
    check_choice("consider_type", split, ("ignore", "separate"))
    return split == "separate"


def _require_meaning(options: dict[str, Any], networks: tuple[Any, Any], is_split: bool) -> None:
    """For a call in which some leg reads a network."""
    has_no_events = all(networks)
    types = options.get("type")
    if isinstance(types, tuple):
        gives_it_a_type = any(leg and name is not None for leg, name in zip(networks, types, strict=True))
    else:
        gives_it_a_type = has_no_events and types is not None
    if is_split or gives_it_a_type:
        raise RemtideError("a network has no types. Give a type only to a leg of events.")
    if has_no_events and any(options.get(name) is not None for name in ("window", "half_life", "memory")):
        raise RemtideError("a network is read as it stands, and has no past events to forget. Give it no memory.")
    if options.get("half_life") is not None:
        raise RemtideError("a path cannot set fading events against a network that does not fade. Use a window.")


def _leg(network: Network, ages: Memory, attribute: object, type_name: object) -> Past:
    if attribute is not None:
        if not isinstance(attribute, str):
            raise RemtideError(f'network must name an attribute of dyads, such as "friend", not {attribute!r}.')
        found = changes(network, "dyads", attribute, False, -math.inf, math.inf)
        if found.levels or found.value.min(initial=0) < 0:
            raise RemtideError(f"a network's ties are numbers of at least 0, and those of {attribute!r} are not.")
        return Past(attribute, Memory(network=attribute))
    if type_name is None:
        return Past("", ages)
    name = respelled(as_names(pl.Series([str(type_name)])), pl.Series(network.types))[0]
    check_choice("type", name, network.types)
    return Past(name, replace(ages, type=network.types.index(name)))


def _in_phase(network: Network, ages: Memory, options: dict[str, Any]) -> Memory:
    """For events that last, the options that say when they count and for how much."""
    unit = options.get("by_duration", False)
    asked = [name for name in LASTING_OPTIONS if options.get(name, False) is not False]
    if not asked:
        return ages
    require_durations(network)
    if all(_for_each_leg("network", options.get("network"))):
        raise RemtideError(f"a network's ties are not events, so {asked[0]} means nothing for them.")
    if "ongoing" not in asked:
        size = 0.0 if unit is False else 1.0 if unit is True else network.clock.length(unit, "by_duration").size
        return replace(ages, phase=Phase.FINISHED, duration_unit=size)
    if len(asked) > 1 or ages != Memory() or options.get("memory"):
        raise RemtideError("events that are going on count until they end. Give no memory, finished or by_duration.")
    return Memory(phase=Phase.ONGOING)


def require_durations(network: Network) -> None:
    if not network.lasting:
        raise RemtideError(
            f"these events have no durations. Name their column with {option('duration')} when reading them."
        )


def _ages(network: Network, window: object, half_life: object) -> Memory:
    clock = network.clock
    if window is not None and half_life is not None:
        raise RemtideError("give window or half_life, not both.")
    if half_life is not None:
        return Memory(half_life=clock.length(half_life, "half_life").size)
    if window is None:
        return Memory()
    bounds = window if isinstance(window, tuple) else (0, window)
    if len(bounds) != 2:
        raise RemtideError(f"window must be one length or two, not {window!r}.")
    enter = clock.length(bounds[0], "window", zero=True)
    leave = clock.length(bounds[1], "window")
    if enter.size >= leave.size:
        raise RemtideError(f"window={window!r} is empty: the shorter length comes first.")
    return window_of(clock, enter.size, leave.size)


def window_of(clock: Clock, enter: float, leave: float) -> Memory:
    tick = clock.resolution
    if tick and tick.months:
        # Months differ in length; on a clock of months, half of one more takes in exactly that many ticks.
        enter, leave = (age + _HALF_A_MONTH * _is_whole(age / MEAN_MONTH) for age in (enter, leave))
    if tick and leave / tick.size + TICK_SLACK < 1:
        shown = clock.show_length(Length(leave))
        raise RemtideError(f"a window of {shown} is shorter than a tick of the clock, so it never holds an event.")
    return Memory(enter=enter, leave=leave)


def _is_whole(months: float) -> bool:
    return 0 < months < math.inf and abs(months - round(months)) < TICK_SLACK
