"""What a dynamic fit allows one to conclude about how each coefficient moves."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from remtide.statespace.components.base import Component
from remtide.statespace.learned import Learned
from remtide.statespace.run import Run
from remtide.statespace.variation import SIGNIFICANT

# Shares of the posterior draws of the dynamics.
_PART_IS_PRESENT = 0.8  # in which one part must be present to be named
_SOME_PART_IS_PRESENT = 0.95  # in which any part must be, for the coefficient to be said to move

_CLEAR_RANGE = 2.0  # standard errors between a path's lowest and its highest


class Support(Enum):
    """How far the data speak for any movement at all."""

    NONE = auto()  # no draw has any
    WEAK = auto()
    STRONG = auto()


@dataclass(frozen=True)
class Movement:
    is_activity: bool  # the dynamics are those of the overall rate, which stands in for the baseline
    support: Support
    components: dict[Component, float]  # those that are clearly present, each with its median standard deviation
    jumps: list[int]  # the batches at which it jumps


def movement_of(run: Run, dynamics: Learned, coefficient: int) -> Movement:
    is_activity = run.model.specification.is_baseline(coefficient) and dynamics.moves_activity
    components = dynamics.structure.layout.components
    sds = np.array([[draw.sd[component.name][coefficient] for component in components] for draw in dynamics.draws])
    sds *= dynamics.structure.unit[coefficient]
    present = sds > 0  # [draw, component]

    # With robust errors the posterior alone is not trusted: the test of change has to agree.
    overruled = bool(run.shared) and not is_activity and not run.p_values[coefficient] <= SIGNIFICANT
    if not is_activity and changes_clearly(run, coefficient) and present.any():
        support = Support.STRONG  # the words on the dynamics must not gainsay the test
    elif not present.any():
        support = Support.NONE
    elif overruled or present.any(axis=1).mean() <= _SOME_PART_IS_PRESENT:
        support = Support.WEAK
    else:
        support = Support.STRONG
    if overruled:
        return Movement(is_activity, support, components={}, jumps=[])

    clear = np.flatnonzero(present.mean(axis=0) > _PART_IS_PRESENT)
    medians = {components[at]: float(np.median(sds[present[:, at], at])) for at in clear}
    jumps = [] if is_activity else jumps_of(run, coefficient)
    return Movement(is_activity, support, medians, jumps)


def jumps_of(run: Run, coefficient: int) -> list[int]:
    return [jump.batch for jump in run.jumps if jump.coefficient == coefficient]


def changes_clearly(run: Run, coefficient: int) -> bool | None:
    """The verdict of the test of change, or None where there can be no test."""
    p_value = run.p_values[coefficient]
    if len(run.table) == 1 or np.isnan(p_value):
        return None
    return bool(p_value <= SIGNIFICANT)


def lowest_and_highest(run: Run, coefficient: int, z: float) -> tuple[int, int] | None:
    """The batches at which the lasting path is lowest and highest, if the two clearly differ.

    They are the extremes that are surest at `z` standard errors, and so not those of the thinnest batches.
    """
    path = run.paths["lasting"]
    mean = path.mean[:, coefficient]
    std_error = path.std_error[:, coefficient]
    lowest = int((mean + z * std_error).argmin())
    highest = int((mean - z * std_error).argmax())
    if mean[highest] - mean[lowest] < _CLEAR_RANGE * np.median(std_error):
        return None
    return lowest, highest
