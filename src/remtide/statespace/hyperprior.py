"""From a `Drift` to the prior of the hyperparameters: which are fixed, and what is plausible for the rest."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.specification import Specification
from remtide.statespace.components.base import Component, ShapePrior
from remtide.statespace.components.change import Change
from remtide.statespace.components.level import Level
from remtide.statespace.components.registry import standing_components
from remtide.statespace.components.season import Season
from remtide.statespace.coupling import COUPLING, COUPLING_PRIORS
from remtide.statespace.drift import Drift, Movement
from remtide.statespace.setting import Setting
from remtide.statespace.structure import Structure
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

_FEWEST_EVENTS = 4  # that the static fit's error is reckoned from
_HIGHEST_LOWER_END = 0.2  # however few the events, the plausible sds reach down to this
_RANGE_IN_SDS = 3.0  # of the log-normal prior, from the least visible sd to the largest plausible one
_LEAST_LOG_SPREAD = 1.0


@dataclass(frozen=True)
class Request:
    """What a `Drift` asks of one kind of component. Both arrays are [coefficient]."""

    sd: Array  # in the coefficient's own units, or NaN where it is to be learned
    may_be_off: Array  # whether it moves at all is to be learned too

    @property
    def is_learned(self) -> Array:
        return np.isnan(self.sd)

    @property
    def may_move(self) -> Array:
        return self.sd != 0


def requests_of(drift: Drift, specification: Specification) -> dict[str, Request]:
    """By kind of component."""
    constant = [drift.constant] if isinstance(drift.constant, str) else drift.constant
    held = [specification.position(name, "Drift's constant") for name in constant]
    kinds: list[type[Component]] = [*map(type, standing_components()), Change, Season]
    return {kind.kind: _request(kind, drift, specification, held) for kind in kinds}


def _request(kind: type[Component], drift: Drift, specification: Specification, held: list[int]) -> Request:
    asked = kind.asked(drift)
    movements: list[Movement] = [kind.unasked(drift)] * specification.size
    if isinstance(asked, Mapping):
        for name, movement in asked.items():
            movements[specification.position(name, f"Drift's {kind.kind}")] = movement
    elif not _is_auto(asked):
        movements = [asked] * specification.size
    sd = np.array([_fixed_sd(kind.kind, movement) for movement in movements])
    sd[held] = 0.0
    return Request(sd, np.array([_is_auto(movement) for movement in movements]))


def _is_auto(movement: Movement) -> bool:
    return isinstance(movement, str) and movement == "auto"


def _fixed_sd(kind: str, movement: Movement) -> float:
    if movement is True or _is_auto(movement):
        return math.nan
    if not isinstance(movement, numbers.Real) or not 0 <= float(movement) < math.inf:
        raise RemtideError(f'Drift\'s {kind} must be "auto", True, False or a standard deviation, not {movement!r}.')
    return float(movement)


@dataclass(frozen=True)
class FreeSd:
    """One coefficient's sd in one component. It is either exactly 0, or log-normal up to `mode.LARGEST_SD`."""

    component: str
    coefficient: int
    chance_off: float
    log_mean: float
    log_spread: float  # the standard deviation of its log

    def value(self, setting: Setting) -> float:
        return setting.sd[self.component][self.coefficient]

    def set(self, setting: Setting, value: float) -> Setting:
        sd = setting.sd[self.component].copy()
        sd[self.coefficient] = value
        return setting.with_sd(self.component, sd)


@dataclass(frozen=True)
class FreeShape:
    """One number of a component's shape, which stands in one or more of its entries."""

    component: str
    entries: slice
    prior: ShapePrior

    def value(self, setting: Setting) -> float:
        return setting.shape[self.component][self.entries.start]

    def set(self, setting: Setting, value: float) -> Setting:
        shape = setting.shape[self.component].copy()
        shape[self.entries] = value
        return setting.with_shape(self.component, shape)


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """The free hyperparameters are independent. A change that was found is equally likely at every batch."""

    sds: list[FreeSd]
    shapes: list[FreeShape]
    start: Setting  # with the fixed ones at their values, and the free ones where a search begins

    def cautious(self) -> "Hyperprior":
        """The prior behind the bands: every level that may drift does, with a variance whose prior is about flat.

        Weak drift is easily mistaken for none, and a band that trusted that would be too narrow.
        """

        def surely_drifting(free: FreeSd) -> FreeSd:
            # This shift multiplies a log-normal density by the square of the standard deviation.
            return replace(free, chance_off=0.0, log_mean=free.log_mean + 2 * free.log_spread**2)

        return replace(self, sds=[surely_drifting(free) if free.component == Level.kind else free for free in self.sds])


def make_hyperprior(
    drift: Drift,
    requests: dict[str, Request],
    structure: Structure,
    change_batches: Mapping[str, int],
    batches: int,
    events: int,
) -> Hyperprior:
    """For a series of so many batches and events."""
    components = structure.layout.components
    sds = []
    start_sd = {}
    for component in components:
        request = requests[component.kind]
        log_mean, log_spread = _log_normal(component, batches, events)
        for coefficient in np.flatnonzero(request.is_learned).tolist():
            chance_off = component.chance_off if request.may_be_off[coefficient] else 0.0
            sds.append(FreeSd(component.name, coefficient, chance_off, log_mean, log_spread))
        start = math.exp(log_mean - log_spread / 2)
        start_sd[component.name] = np.where(request.is_learned, start, request.sd / structure.unit)

    shape_priors = {COUPLING: COUPLING_PRIORS}
    for component in components:
        moves = bool(requests[component.kind].may_move.any())
        shape_priors[component.name] = component.shape_priors(drift, structure.size, moves)
    shapes = []
    start_shape = {}
    for name, priors in shape_priors.items():
        values: list[float] = []
        for prior in priors:
            # Where every sd is given, nothing at all is learned.
            if prior.sd and sds:
                shapes.append(FreeShape(name, slice(len(values), len(values) + prior.entries), prior))
            values += [prior.mean] * prior.entries
        start_shape[name] = np.array(values)
    return Hyperprior(sds, shapes, Setting(start_sd, start_shape, change_batches))


def _log_normal(component: Component, batches: int, events: int) -> tuple[float, float]:
    """The mean and the sd of a log sd between the least that the data could show and the largest plausible."""
    static_error = max(events, _FEWEST_EVENTS) ** -0.5
    low = math.log(min(component.least_visible_sd(batches) * static_error, _HIGHEST_LOWER_END))
    high = math.log(component.largest_sd)
    return (low + high) / 2, max((high - low) / _RANGE_IN_SDS, _LEAST_LOG_SPREAD)
