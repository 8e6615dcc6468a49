"""The curves of smooth terms, in the units and the words in which a reader gets them."""

import math
from dataclasses import dataclass

import numpy as np

from remtide.data.clock import DAY
from remtide.data.timers import CYCLES, TIME
from remtide.effects.model import Model
from remtide.effects.smooths import Smooth
from remtide.effects.splines import Spline
from remtide.report.numbers import length_in_words, rate_ratio
from remtide.report.sentences import joined
from remtide.support.arrays import Array

_WIDEST_BAND = 14.0  # in the log rate, which is a factor of a million
_SCALED = {"log": "log(1 + {})", "sqrt": "square root of {}", "std": "{}, standardised", "prop": "{}, as a share"}


@dataclass(frozen=True)
class DrawnCurve:
    name: str
    x: Array
    band: Array  # [(estimate, lower, upper), point]
    axis: str  # what x is
    anchor: float | None  # the x at which the curve is 0. A memory has none.
    ages: list[str]  # for a memory, each x in words
    is_in_a_product: bool

    @staticmethod
    def of(model: Model, smooth: Smooth, points: Array, band: Array) -> "DrawnCurve":
        clock = model.events.clock
        is_in_a_product = len(model.specification.terms[smooth.columns[0]].factors) > 1
        if isinstance(smooth.basis, Spline):
            return DrawnCurve(smooth.name, points, band, _axis(model, smooth), smooth.basis.anchor, [], is_in_a_product)
        ages = [length_in_words(model.events.clock, age) for age in points]
        if clock.calendar:
            return DrawnCurve(smooth.name, points / DAY, band, "age, in days", None, ages, is_in_a_product)
        return DrawnCurve(smooth.name, points, band, "age", None, ages, is_in_a_product)


def _axis(model: Model, smooth: Smooth) -> str:
    if smooth.timer == TIME:
        start, _ = model.specification.described
        return f"{'days' if model.events.clock.calendar else 'time'} since {model.events.clock.show(start)}"
    if smooth.timer:
        return CYCLES[smooth.timer].unit
    return _SCALED.get(smooth.plain.scaling, "{}").format(smooth.plain_name)


def curve_in_words(curve: DrawnCurve) -> str:
    """Its ends, or its lowest and its highest point, as rate ratios. Where the data say next to nothing is left out."""
    estimate, lower, upper = curve.band
    known = np.flatnonzero((upper - lower < _WIDEST_BAND) & (curve.x != curve.anchor))
    if not len(known):
        return f"{curve.name} is not determined by these events."
    unit = ", for each unit of what the curve is multiplied by" * curve.is_in_a_product
    if curve.anchor is None:
        ends = [f"{rate_ratio(*curve.band[:, at])} at an age of {curve.ages[at]}" for at in np.unique(known[[0, -1]])]
        return f"{curve.name}: one more unit multiplies the rate by {', and by '.join(ends)}{unit}."
    signs = (sign for sign in (-1, 1) if (sign * estimate[known]).max() >= 0)
    extremes = sorted({known[np.argmax(sign * estimate[known])] for sign in signs})
    ratios = [f"{rate_ratio(*curve.band[:, at])} at {_shown(curve, curve.x[at])}" for at in extremes]
    against = f"Against {_shown(curve, curve.anchor)}, the rate is multiplied by"
    return f"{curve.name} is a curve over {curve.axis}. {against} {', and by '.join(ratios)}{unit}."


def _shown(curve: DrawnCurve, x: float) -> str:
    """To a hundredth of the curve's range or better."""
    size = max(abs(x) / np.ptp(curve.x), 1)
    return np.format_float_positional(x, 3 + math.ceil(math.log10(size)), fractional=False, trim="-")


def shapes_in_words(model: Model) -> str:
    names = [smooth.name for smooth in model.specification.smooths if smooth.shape]
    if not names:
        return ""
    return (
        f"The shape of {joined(names)} is that of a static fit, and the coefficient is its strength. "
        "As the shape was fitted to these events, a strength above 0 is no evidence of an effect."
    )
