"""The curves of smooth terms, in the units and the words in which a reader gets them."""

from dataclasses import dataclass

import numpy as np

from remtide.data.clock import DAY
from remtide.data.timers import CYCLES, TIME
from remtide.effects.model import Model
from remtide.effects.smooths import Smooth
from remtide.effects.splines import Spline
from remtide.report.sentences import joined, length_in_words, rate_ratio
from remtide.support.arrays import Array

_SCALED = {"log": "log(1 + {})", "sqrt": "square root of {}", "std": "{}, standardised", "prop": "{}, as a share"}


@dataclass(frozen=True)
class DrawnCurve:
    name: str
    x: Array
    band: Array  # [(estimate, lower, upper), point]
    axis: str  # what x is
    anchor: float | None  # the x at which the curve is 0. A memory has none.
    ages: list[str]  # for a memory, each x in words

    @staticmethod
    def of(model: Model, smooth: Smooth, points: Array, band: Array) -> "DrawnCurve":
        clock = model.events.clock
        if isinstance(smooth.basis, Spline):
            return DrawnCurve(smooth.name, points, band, _axis(model, smooth), smooth.basis.anchor, [])
        ages = [length_in_words(model, age) for age in points]
        if clock.calendar:
            return DrawnCurve(smooth.name, points / DAY, band, "age, in days", None, ages)
        return DrawnCurve(smooth.name, points, band, "age", None, ages)


def _axis(model: Model, smooth: Smooth) -> str:
    if smooth.timer == TIME:
        start, _ = model.specification.described
        return f"{'days' if model.events.clock.calendar else 'time'} since {model.events.clock.show(start)}"
    if smooth.timer:
        return CYCLES[smooth.timer].unit
    return _SCALED.get(smooth.plain.scaling, "{}").format(smooth.plain_name)


def curve_in_words(curve: DrawnCurve) -> str:
    """Its ends, or its lowest and its highest point, as rate ratios."""
    if curve.anchor is None:
        young, old = (f"{rate_ratio(*curve.band[:, at])} at an age of {curve.ages[at]}" for at in (0, -1))
        return f"{curve.name}: one more unit multiplies the rate by {young}, and by {old}."
    extremes = sorted({int(np.argmin(curve.band[0])), int(np.argmax(curve.band[0]))})
    ratios = [
        f"{rate_ratio(*curve.band[:, at])} at {curve.x[at]:.3g}" for at in extremes if curve.x[at] != curve.anchor
    ]
    reach = f"the rate is multiplied by {', and by '.join(ratios)}" if ratios else "the rate is the same everywhere"
    return f"{curve.name} is a curve over {curve.axis}. Against {curve.anchor:.3g}, {reach}."


def shapes_in_words(model: Model) -> str:
    names = [smooth.name for smooth in model.specification.smooths if smooth.shape]
    if not names:
        return ""
    return (
        f"The shape of {joined(names)} is that of a static fit, and the coefficient is its strength. "
        "As the shape was fitted to these events, a strength above 0 is no evidence of an effect."
    )
