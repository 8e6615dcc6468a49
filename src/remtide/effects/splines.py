"""The cubic splines of `smooth(term)`. A coefficient is the curve's value at a knot."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from remtide.effects.columns import Curve, Factor, Operation
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

if TYPE_CHECKING:
    from scipy.interpolate import CubicSpline

_POINTS_BETWEEN_KNOTS = 10  # at which a curve is reported
_SKEWED = 1 / 3  # of the range. Values whose median lies this near an end get knots that crowd towards that end.
_CROWDED = 0.8  # the share of the values that lie between two knots
_FINEST_SHARE = 1e-3  # of the range: below that, knots are evenly spaced however skewed the values are


@dataclass(frozen=True)
class Spline:
    """The curves through these knots that are 0 at the anchor, which is one of them."""

    knots: tuple[float, ...]
    anchor: float
    period: float = 0.0
    is_of_whole_numbers: bool = False  # the curve then means nothing between them
    unseen: tuple[int, ...] = ()  # the stretches of a cycle, each from its knot to the next, in which no event fell

    @staticmethod
    def through(knots: Array, period: float = 0.0, is_of_whole_numbers: bool = False) -> "Spline":
        """It is anchored at 0, so that a sparse term stays sparse. A cycle, or knots without 0, take the middle one."""
        listed = tuple((knots + 0.0).tolist())  # adding 0 turns -0.0 into 0.0
        anchor = 0.0 if 0 in listed and not period else listed[len(listed) // 2]
        return Spline(listed, anchor, period, is_of_whole_numbers)

    @property
    def size(self) -> int:
        return len(self.knots) - 1

    def places(self) -> list[float]:
        """The knots that have a coefficient."""
        return [knot for knot in self.knots if knot != self.anchor]

    def seen_at(self, values: Array) -> "Spline":
        """A cycle of which only a part was observed is anchored in that part, and is reported only there."""
        counts = np.bincount(
            (np.searchsorted(self.knots, values, "right") - 1) % len(self.knots), None, len(self.knots)
        )
        support = np.minimum(counts, np.roll(counts, 1)) * len(values) + counts
        anchor = self.anchor if support[self.knots.index(self.anchor)] > len(values) else self.knots[support.argmax()]
        return replace(self, anchor=anchor, unseen=tuple(np.flatnonzero(counts == 0).tolist()))

    def _curve(self, coef: Array) -> Curve:
        values = np.insert(coef, self.knots.index(self.anchor), 0.0)
        return Curve(self.knots, tuple(values.tolist()), self.period)

    def _cardinal(self) -> "CubicSpline":
        """For each coefficient, the curve on which it is 1 and the others are 0."""
        values = np.delete(np.eye(len(self.knots)), self.knots.index(self.anchor), axis=1)
        return _interpolated(self.knots, values, self.period)

    def factor(self, argument: Factor, coef: Array) -> Factor:
        return Factor.of(Operation.CURVE, argument, curve=self._curve(coef))

    def grid(self) -> tuple[Array, Array]:
        """The points at which the curve is reported, and the matrix [point, coefficient] that gives its values."""
        cardinal = self._cardinal()
        edges = cardinal.x
        positions = np.arange((len(edges) - 1) * _POINTS_BETWEEN_KNOTS + 1) / _POINTS_BETWEEN_KNOTS
        is_unseen = np.isin(np.floor(positions), [*self.unseen, len(edges) - 1])
        is_unseen &= np.isin(np.ceil(positions) - 1, [-1, *self.unseen])
        positions = positions[~is_unseen]
        points = np.interp(positions, np.arange(len(edges)), edges)
        if self.is_of_whole_numbers:
            points = np.unique(points.round())
        design = cardinal(points)
        design[points == self.anchor] = 0.0
        return points, design

    def roughnesses(self) -> list[Array]:
        """One matrix R, such that |R coef|^2 is the integral of the squared second derivative times a weight.

        The weight is the cube of the knots' spacing. Where knots crowd, the curve may thus turn as much from one to
        the next as it may elsewhere. Only a straight line, or on a cycle a constant, is not rough at all.
        """
        cardinal = self._cardinal()
        bends = cardinal(cardinal.x, 2)
        # Between two knots the second derivative is a line, whose square integrates to width (mean^2 + change^2 / 12).
        squared_widths = np.diff(cardinal.x)[:, None] ** 2
        rows = np.vstack(
            [squared_widths * (bends[1:] + bends[:-1]) / 2, squared_widths * np.diff(bends, axis=0) / 12**0.5]
        )
        _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
        rank = self.size if self.period else self.size - 1
        return [sizes[:rank, None] * directions[:rank]]


def _interpolated(knots: tuple[float, ...], values: Array, period: float) -> "CubicSpline":
    from scipy.interpolate import CubicSpline

    if not period:
        return CubicSpline(knots, values, bc_type="natural")
    return CubicSpline((*knots, knots[0] + period), np.concatenate([values, values[:1]]), bc_type="periodic")


def cubic_pieces(curve: Curve) -> Array:
    """[piece, (its origin, and the coefficients of x - origin to the powers 0 to 3)], from left to right."""
    spline = _interpolated(curve.knots, np.array(curve.values), curve.period)
    between = np.column_stack([spline.x[:-1], spline.c[::-1].T])
    if curve.period:
        # What comes before the first knot is the end of the cycle before.
        return np.vstack([between[-1] - [curve.period, 0, 0, 0, 0], between])
    first, last = ([curve.knots[end], curve.values[end], spline(curve.knots[end], 1), 0, 0] for end in (0, -1))
    return np.vstack([first, between, last])


def placed_spline(values: Array, count: int, must_hold_zero: bool) -> Spline:
    """About so many knots over the range of these values. They are evenly spaced, or for skewed values in the log."""
    if must_hold_zero:
        values = np.append(values, 0.0)
    distinct = np.unique(values)
    if len(distinct) < 3:
        raise RemtideError(
            "the events show fewer than three of its values, too few for a curve. Use it without smooth."
        )
    is_whole = bool((distinct == np.round(distinct)).all())
    if len(distinct) <= count and np.diff(distinct).min() >= _FINEST_SHARE * np.ptp(distinct):
        return Spline.through(distinct, is_of_whole_numbers=is_whole)

    is_skewed_left = distinct[-1] - np.median(values[values < distinct[-1]]) < _SKEWED * np.ptp(distinct)
    knots = -_knots(-values, count, is_whole)[::-1] if is_skewed_left else _knots(values, count, is_whole)
    between = np.histogram(distinct, [-np.inf, *knots[1:-1], np.inf])[0]
    if between.max() > _CROWDED * len(distinct) and (between == 0).mean() > 1 / 2:
        raise RemtideError(
            f"its values run from {distinct[0]:g} to {distinct[-1]:g}, but nearly all lie in one small part of that, "
            "so a curve would have to guess the rest. Mend any stray value, change the scaling or unit, or list knots."
        )
    return Spline.through(knots, is_of_whole_numbers=is_whole)


def _knots(values: Array, count: int, is_whole: bool) -> Array:
    least = values.min()
    low = least
    high = values.max()
    # A range that all but reaches 0 is stretched to it, since that is where a reader expects the curve to be 0.
    spacing = (high - low) / (count - 1)
    low = 0.0 if 0 < low < spacing else low
    high = 0.0 if -spacing < high < 0 else high
    scale = _log_scale(float(np.median(values[values > least])) - low, high - low, is_whole)

    def warped(x: float) -> float:
        return math.log1p((x - low) / scale) if scale else x - low

    positions = np.linspace(0, warped(high), count)
    if low < 0 < high:
        # Each side of 0 is divided evenly. Values that barely cross it are left to the straight line beyond.
        below = round((count - 1) * warped(0.0) / warped(high))
        sides = [np.linspace(warped(0.0), 0, below + 1), np.linspace(warped(0.0), warped(high), count - below)]
        positions = np.unique(np.concatenate(sides))
    knots = low + (scale * np.expm1(positions) if scale else positions)
    return np.unique(_rounded(knots, is_whole))


def _log_scale(median: float, width: float, is_whole: bool) -> float:
    """The c for which log(1 + x / c) puts the median in the middle of a range from 0, or 0 for no logarithm at all."""
    if median >= _SKEWED * width:
        return 0.0
    return max(median**2 / (width - 2 * median), 1.0 if is_whole else _FINEST_SHARE * width)


def _rounded(knots: Array, is_whole: bool) -> Array:
    """To about a tenth of their spacing or better, so that they make short names."""
    gaps = np.diff(knots)
    nearest = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))
    decimals = 1 - np.floor(np.log10(nearest)).astype(int)
    if is_whole:
        decimals = np.minimum(decimals, 0)
    return np.array([round(float(knot), int(places)) for knot, places in zip(knots, decimals, strict=True)])
