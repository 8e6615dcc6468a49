"""How an effect is declared, and the options that effects share."""

import inspect
import textwrap
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from remtide.data.covariates import CALENDAR_LEVELS, Changes, calendar_levels, changes, has_attribute, require_known
from remtide.data.network import Network
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import BENDING, Attribute, Combine, Factor, Memory, Rule, Tracker
from remtide.effects.family import Counted
from remtide.effects.formula import RESERVED
from remtide.support.errors import RemtideError, check_choice

# An effect gives one factor, or one for each level of a category.
Factors = Factor | dict[str, Factor]
LASTING_OPTIONS = ("finished", "by_duration", "ongoing")
SHARED_OPTIONS = {
    "counts": ("window", "half_life", "memory", "ages", "type", "consider_type", "network", *LASTING_OPTIONS),
    "events": ("window", "half_life", "memory", "ages", "type", "consider_type"),
    "order": ("type", "consider_type", "finished"),
    "sets": ("window", "half_life", "type", "consider_type"),
    "present": ("type", "consider_type"),
}
_FAMILIES_WITH_A_BINARY_FORM = ("dyad", "degree", "partners")
_UNLISTED = "(unlisted)"  # the category of dyads that have no row
SCALINGS = ("none", "log", "sqrt", "std")


@dataclass(frozen=True)
class Use:
    """One use of an effect in a formula: the data, and the shared options as the user set them."""

    network: Network
    start: float
    end: float
    memory: Memory
    scaling: str
    unique: bool = False
    second: Memory | None = None  # of a two-path's second leg, where it differs from the first's
    dyads_compete: bool = True  # otherwise receivers are compared only within one sender's choice
    means: dict[str, float] = field(default_factory=dict)  # these two are those of `Settled`
    history_length: float = 0.0
    counted: Counted = "events"  # by the likelihood

    def track(self, rule: Rule, **how: Any) -> Tracker:
        if rule != Rule.PATHS:
            self.require_one_leg()
        tracker = replace(Tracker(rule, self.memory, second=self.second, unique=self.unique), **how)
        if not tracker.unique:
            return tracker
        # Whether a dyad ever had an event does not fade.
        second = self.second and replace(self.second, half_life=0.0)
        return replace(tracker, memory=replace(self.memory, half_life=0.0), second=second)

    def require_one_leg(self) -> None:
        if self.second:
            raise RemtideError("only a two-path has two legs. Name one type or network.")

    def with_legs_swapped(self) -> "Use":
        return replace(self, memory=self.second, second=self.memory) if self.second else self

    def counts(self, factor: Factor, whole: float = 1.0) -> Factor:
        """Finish a factor made of counts. Under "prop" it is a share of `whole` times all events."""
        if self.scaling == "prop" and factor.combine != Combine.SHARE:
            return replace(factor, over=self.track(Rule.COUNT), gain=1 / whole)
        tracker = factor.dyad or factor.sender or factor.receiver
        if isinstance(tracker, Tracker) and factor.combine != Combine.SHARE:
            return replace(factor, half_life=tracker.memory.half_life)
        return factor

    def attribute(
        self,
        kind: str,
        name: object,
        slots: tuple[str, ...],
        categorical: bool | None = None,
        reference: object = None,
        **how: Any,
    ) -> Factors:
        """Read an attribute into these slots of a factor. With `categorical` None it has to be a number."""
        source, found = self.known(kind, name, slots, bool(categorical))
        sources: dict[str, Any] = dict.fromkeys(slots, source)
        factor = Factor(**sources, **how)
        if not found.levels or factor.combine == Combine.EQUAL:
            if reference is not None:
                raise RemtideError(f"{name!r} holds numbers, so it has no reference level. Add categorical=True.")
            negative = found.value.min(initial=0) < 0 and factor.combine != Combine.DISTANCE
            if self.scaling in BENDING and (negative or factor.sign < 0):
                raise RemtideError(
                    f'scaling="{self.scaling}" needs values of at least 0, and {name!r} gives negative ones.'
                )
            return replace(factor, reads_negatives=bool(negative) and factor.combine != Combine.EQUAL)
        if categorical is None:
            others = "send or receive" if self.network.directed else "average"
            raise RemtideError(f"{name!r} holds text, and this effect needs numbers. Use same, mix, {others}.")

        codes = list(range(len(found.levels)))
        if kind == "context" and name in CALENDAR_LEVELS and not has_attribute(self.network, kind, source.name):
            codes = calendar_levels(self.network, source.name, self.start, self.end).tolist()
        if len(codes) < 2:
            raise RemtideError(f"{name!r} takes one value only, so it can have no effect. Leave it out.")
        levels = without_reference({found.levels[code] or _UNLISTED: code for code in codes}, reference)
        if len(slots) == 1:
            return {level: replace(factor, level=code) for level, code in levels.items()}
        # Each actor's indicator is taken first, and the two are then combined.
        indicators = {level: replace(source, level=code) for level, code in levels.items()}
        return {level: replace(factor, sender=each, receiver=each) for level, each in indicators.items()}

    def known(self, kind: str, name: object, slots: tuple[str, ...], categorical: bool) -> tuple[Attribute, Changes]:
        """An attribute and its values, which every actor who can fill these slots must have."""
        if not isinstance(name, str):
            raise RemtideError(f'the attribute must be named in quotes, such as "age", not {name!r}.')
        network = self.network
        found = changes(network, kind, name, categorical, self.start, self.end)
        roles = [role for role, slot in ((SENDER, "sender"), (RECEIVER, "receiver")) if slot in slots]
        require_known(network, kind, name, found, network.roster.roles[roles].sum(axis=0) > 0, self.start)
        return Attribute(kind, name, categorical), found

    def length(self, value: object, name: str) -> float:
        return self.network.clock.length(value, name).size


def level_name(written: object, levels: Container[str]) -> str:
    """The level that a formula means by a name, a number or True. Tables hold the last two as whole numbers."""
    if str(written) not in levels and isinstance(written, int | float) and float(written).is_integer():
        return str(int(written))
    return str(written)


def without_reference(codes: dict[str, int], reference: object) -> dict[str, int]:
    """The levels that become terms: all but the one that the user named, or else the first."""
    left_out = next(iter(codes)) if reference is None else level_name(reference, codes)
    check_choice("reference", left_out, codes)
    return {level: code for level, code in codes.items() if level != left_out}


@dataclass(frozen=True)
class Effect:
    name: str
    family: str
    build: Callable[..., Factors]
    networks: str  # any of "d" (directed), "u" (undirected) and "2" (two-mode)
    past: str  # what it keeps of past events: "counts", "order", "events", the "present" ones, or their "sets"
    scalings: tuple[str, ...] = SCALINGS
    is_scaled: bool = False  # its factors come with the scaling that was asked for

    @property
    def is_built_in(self) -> bool:
        return (self.build.__module__ or "").startswith("remtide.effects.catalogue")

    @cached_property
    def source(self) -> str:
        """The text of its function. It is empty for one that was typed at a prompt."""
        try:
            return textwrap.dedent(inspect.getsource(self.build))
        except (OSError, TypeError):
            return ""

    def factors(self, use: Use, options: dict[str, Any]) -> dict[str, Factor]:
        """By level, which is "" for an effect that has none. Of `options` it takes its own."""
        built = self.build(use, **{name: options[name] for name in self.own_options if name in options})
        by_level = built if isinstance(built, dict) else {"": built}
        return {
            level: factor if self.is_scaled or factor.of_set else factor.scaled(use.scaling)
            for level, factor in by_level.items()
        }

    @property
    def meaning(self) -> str:
        return " ".join((self.build.__doc__ or "").split())

    @property
    def own_options(self) -> dict[str, Any]:
        parameters = list(inspect.signature(self.build).parameters.values())[1:]
        return {parameter.name: parameter.default for parameter in parameters}

    @property
    def options(self) -> tuple[str, ...]:
        """In the order in which a call may give them by position, which is R's as far as the scaling."""
        parameters = inspect.signature(self.build).parameters
        leading = [name for name in self.own_options if parameters[name].kind != inspect.Parameter.KEYWORD_ONLY]
        binary = ("unique",) if self.family in _FAMILIES_WITH_A_BINARY_FORM and self.past == "counts" else ()
        return tuple(
            dict.fromkeys((*leading, "scaling", *self.own_options, *binary, *SHARED_OPTIONS.get(self.past, ())))
        )


CATALOGUE: dict[str, Effect] = {}


def register(new: Effect) -> None:
    """An effect of the user's takes the place of an earlier one with its name, as a function would."""
    if new.name in RESERVED or (new.name in CATALOGUE and CATALOGUE[new.name].is_built_in):
        raise RemtideError(
            f"{new.name!r} is built in, so a formula already means something by it. Choose another name."
        )
    if not new.is_built_in:
        _ = new.source  # read now, before the file is edited
    CATALOGUE[new.name] = new


def effect(
    name: str, family: str, networks: str, past: str = "", scalings: tuple[str, ...] = SCALINGS
) -> Callable[[Callable[..., Factors]], Callable[..., Factors]]:
    """Enter a function in the catalogue. Its docstring is the effect's reference, its arguments the options."""

    def enter(build: Callable[..., Factors]) -> Callable[..., Factors]:
        register(Effect(name, family, build, networks, past, scalings))
        return build

    return enter
