"""How an effect is declared, and the options that effects share."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from remtide.data.clock import DAY
from remtide.data.covariates import CALENDAR_LEVELS, calendar_levels, changes, has_attribute, require_known
from remtide.data.network import Network
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import Attribute, Combine, Factor, Memory, Rule, Tracker
from remtide.support.errors import RemtideError

# An effect gives one factor, or one for each level of a category.
Factors = Factor | dict[str, Factor]
_HALF_A_MONTH = 15 * DAY
_ROUNDING = 1e-7  # in ticks
SHARED_OPTIONS = {"counts": ("window", "half_life", "type", "consider_type"), "order": ("type", "consider_type")}


@dataclass(frozen=True)
class Use:
    """One use of an effect in a formula: the data, and the shared options as the user set them."""

    network: Network
    start: float
    end: float
    memory: Memory
    scaling: str

    def track(self, rule: Rule, **how: bool) -> Tracker:
        # Whether a dyad ever had an event does not fade.
        memory = replace(self.memory, half_life=0.0) if how.get("unique") else self.memory
        return Tracker(rule, memory, **how)

    def counts(self, factor: Factor, whole: float = 1.0) -> Factor:
        """Finish a factor made of counts. Under "prop" it is a share of `whole` times all events."""
        if self.scaling == "prop" and factor.combine != Combine.SHARE:
            return replace(factor, over=self.track(Rule.COUNT), gain=1 / whole)
        tracker = factor.dyad or factor.sender or factor.receiver
        if isinstance(tracker, Tracker) and factor.combine != Combine.SHARE:
            return replace(factor, half_life=tracker.memory.half_life)
        return factor

    def attribute(
        self, kind: str, name: object, slots: tuple[str, ...], categorical: bool | None = None, **how: Any
    ) -> Factors:
        """Read an attribute into these slots of a factor. With `categorical` None it has to be a number."""
        if not isinstance(name, str):
            raise RemtideError(f'the attribute must be named in quotes, such as "age", not {name!r}.')
        network = self.network
        found = changes(network, kind, name, bool(categorical), self.start, self.end)
        roles = [role for role, slot in ((SENDER, "sender"), (RECEIVER, "receiver")) if slot in slots]
        require_known(network, kind, name, found, network.roster.roles[roles].sum(axis=0) > 0, self.start)
        source: dict[str, Any] = dict.fromkeys(slots, Attribute(kind, name, bool(categorical)))
        factor = Factor(**source, **how)
        if not found.levels or factor.combine == Combine.EQUAL:
            negative = found.value.min(initial=0) < 0 and factor.combine != Combine.DISTANCE
            if self.scaling == "log" and (negative or factor.sign < 0):
                raise RemtideError(f'scaling="log" needs values of at least 0, and {name!r} gives negative ones.')
            return factor
        if categorical is None:
            raise RemtideError(f"{name!r} holds text, and this effect needs numbers. Use same, send or receive.")
        codes = list(range(len(found.levels)))
        if kind == "context" and name in CALENDAR_LEVELS and not has_attribute(network, kind, name):
            codes = calendar_levels(network, name, self.start, self.end).tolist()
        if len(codes) < 2:
            raise RemtideError(f"{name!r} takes one value only, so it can have no effect. Leave it out.")
        return {found.levels[code]: replace(factor, level=code) for code in codes[1:]}

    def length(self, value: object, name: str) -> float:
        return self.network.clock.length(value, name).size


@dataclass(frozen=True)
class Effect:
    name: str
    family: str
    build: Callable[..., Factors]
    networks: str  # any of "d" (directed), "u" (undirected) and "2" (two-mode)
    past: str  # what it keeps of past events: "counts", "order" or ""
    scalings: tuple[str, ...]

    @property
    def meaning(self) -> str:
        return " ".join((self.build.__doc__ or "").split())

    @property
    def own_options(self) -> dict[str, Any]:
        parameters = list(inspect.signature(self.build).parameters.values())[1:]
        return {parameter.name: parameter.default for parameter in parameters}

    @property
    def options(self) -> tuple[str, ...]:
        return (*self.own_options, "scaling", *SHARED_OPTIONS.get(self.past, ()))


CATALOGUE: dict[str, Effect] = {}


def effect(
    name: str, family: str, networks: str, past: str = "", scalings: tuple[str, ...] = ("none", "log", "std")
) -> Callable[[Callable[..., Factors]], Callable[..., Factors]]:
    """Enter a function in the catalogue. Its docstring is the effect's reference, its arguments the options."""

    def enter(build: Callable[..., Factors]) -> Callable[..., Factors]:
        CATALOGUE[name] = Effect(name, family, build, networks, past, scalings)
        return build

    return enter


def memory_from(network: Network, window: object, half_life: object, type_code: int) -> Memory:
    clock = network.clock
    if window is not None and half_life is not None:
        raise RemtideError("give window or half_life, not both.")
    if half_life is not None:
        return Memory(half_life=clock.length(half_life, "half_life").size, type=type_code)
    if window is None:
        return Memory(type=type_code)
    bounds = window if isinstance(window, tuple) else (0, window)
    if len(bounds) != 2:
        raise RemtideError(f"window must be one length or two, not {window!r}.")
    enter = clock.length(bounds[0], "window", zero=True)
    leave = clock.length(bounds[1], "window")
    if enter.size >= leave.size:
        raise RemtideError(f"window={window!r} is empty: the shorter length comes first.")
    # Months differ in length; on a clock of months, half of one more takes in exactly that many ticks.
    slack = _HALF_A_MONTH if clock.resolution and clock.resolution.months else 0.0
    ages = [length.size + slack * bool(length.months) for length in (enter, leave)]
    if clock.resolution and math.floor(ages[1] / clock.resolution.size + _ROUNDING) < 1:
        raise RemtideError(f"window={window!r} is shorter than a tick of the clock, so it never holds an event.")
    return Memory(enter=ages[0], leave=ages[1], type=type_code)
