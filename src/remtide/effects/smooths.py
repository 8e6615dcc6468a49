"""Smooth terms: what a formula asks for, and the columns that it becomes.

A smooth term goes through three states. At first it stands in the model as the plain effect. Once the data have placed
its basis, it is one column for each coefficient of its curve. Where coefficients move or are selected, the curve is
then fixed as a shape, and the term is one column again, whose coefficient is the strength of that shape.
"""

import math
import numbers
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from remtide.data.clock import Clock, Length
from remtide.data.timers import CYCLES, TIME, time_unit
from remtide.effects.age_bands import AgeBands, WithinAges
from remtide.effects.columns import Factor, Timer
from remtide.effects.splines import Spline
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_count

Basis: TypeAlias = Spline | AgeBands

_USUAL_KNOTS = 10
_USUAL_EDGES = 12
_MOST_KNOTS = 50
_FEWEST_KNOTS = 3


@dataclass(frozen=True)
class Shape:
    """A fitted curve's coefficients, with their covariance and the degrees of freedom of each."""

    coef: tuple[float, ...]
    cov: tuple[tuple[float, ...], ...]
    inverse_df: tuple[float, ...]


@dataclass(frozen=True)
class Request:
    """One call of `smooth`, or one effect with memory="smooth"."""

    plain: Factor  # the effect as it stands without its curve
    count: int  # of the knots, or of the edges between bands
    given: Basis | None = None  # if the formula or the calendar leaves nothing for the data to place
    within: WithinAges | None = field(default=None, compare=False, repr=False)  # for a memory
    plain_name: str = ""

    def factor(self, basis: Basis, coef: Array) -> Factor:
        if isinstance(basis, Spline):
            return basis.factor(self.plain, coef)
        assert self.within is not None
        return basis.factor(self.within, coef)


@dataclass(frozen=True)
class Smooth:
    """One smooth term of a specification."""

    name: str
    label: str
    columns: tuple[int, ...]  # positions among the terms
    plain: Factor
    plain_name: str
    is_memory: bool
    count: int
    given: Basis | None
    basis: Basis | None  # None until it has been placed
    shape: Shape | None

    @property
    def timer(self) -> str:
        """The name of the time that it is a curve over, if it is one."""
        return self.plain.network.name if isinstance(self.plain.network, Timer) else ""

    @property
    def is_free(self) -> bool:
        """Whether its columns are the coefficients of its curve."""
        return self.basis is not None and self.shape is None


def spline_request(plain: Factor, knots: object, clock: Clock) -> Request:
    """`knots` is their number, or the knots themselves."""
    if plain.is_mark:
        raise RemtideError("this term is only ever 0 or 1, so it has no curve. Use it without smooth.")
    timer = plain.network if isinstance(plain.network, Timer) else None
    cycle = CYCLES.get(timer.name) if timer else None
    period = cycle.period if cycle else 0.0
    if isinstance(knots, tuple):
        listed = _listed_knots(knots, plain, period)
        return Request(plain, len(listed), Spline.through(listed, period))
    usual = cycle.knots if cycle else _USUAL_KNOTS
    count = usual if knots is None else check_count("knots", knots, _FEWEST_KNOTS, _MOST_KNOTS)
    if cycle:
        return Request(plain, count, Spline.through(np.arange(count) * period / count, period))
    if timer and timer.name == TIME:
        start, end = timer.span
        even = np.linspace(0, (end - start) / time_unit(clock), count).tolist()
        return Request(plain, count, Spline(tuple(even), even[count // 2]))
    return Request(plain, count)


def _listed_knots(knots: tuple[object, ...], plain: Factor, period: float) -> Array:
    if not all(isinstance(knot, numbers.Real) and math.isfinite(knot) for knot in knots):
        raise RemtideError(f"knots must be their number, or a list of numbers, not {knots!r}.")
    listed = np.unique(np.array(knots, float))
    check_count("The number of different knots", len(listed), _FEWEST_KNOTS, _MOST_KNOTS)
    if period and not 0 <= listed[0] <= listed[-1] < period:
        raise RemtideError(f"the knots of this cycle must be at least 0 and under {period:g}.")
    if plain.stays_sparse and 0 not in listed:
        raise RemtideError("most dyads have the value 0, and the curve is anchored there, so 0 must be a knot.")
    return listed


def memory_request(within: WithinAges, ages: object, clock: Clock) -> Request:
    """`ages` is the number of edges between the bands, or the edges themselves."""
    plain = within(0.0, math.inf)
    if not isinstance(ages, tuple):
        return Request(plain, _USUAL_EDGES if ages is None else check_count("ages", ages, 2, _MOST_KNOTS), None, within)
    edges = sorted({clock.length(age, "ages").size for age in ages})
    check_count("The number of different ages", len(edges), 2, _MOST_KNOTS)
    bands = AgeBands(tuple(edges), clock.tick_size)
    return Request(plain, len(edges), bands, within)


def column_names(basis: Basis, clock: Clock) -> list[str]:
    """What tells a smooth term's columns apart: the knot, or the ages in the band."""
    if isinstance(basis, AgeBands):
        edges = [clock.show_length(Length(edge)) for edge in basis.edges]
        return [*(f"to {edge}" for edge in edges), f"over {edges[-1]}"]
    for digits in (4, 8):
        names = [f"{knot:.{digits}g}" for knot in basis.places()]
        if len(set(names)) == len(names) and not any("e+" in name for name in names):
            return names
    return [repr(knot) for knot in basis.places()]
