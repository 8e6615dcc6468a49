"""What a learned state is made of, and the standard units in which it holds the coefficients.

The baseline is replaced by the activity: the log rate at recent events' mean statistics, which is almost uncorrelated
with the effects. Each effect is divided by its unit: its standard error from a single event, or for a rare effect the
smaller amount that moves a log rate by 4. So one prior suits every formula. With m_t the running means times the units,

    effect_t   = centre + unit z_t
    baseline_t = centre + activity_t - m_t' z_t
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from remtide.statespace.components.base import Component
from remtide.statespace.components.change import Change
from remtide.statespace.components.registry import standing_components
from remtide.statespace.components.season import Season, seasons_for
from remtide.statespace.coupling import COUPLING, Coupling
from remtide.statespace.layout import Layout, Motion
from remtide.statespace.tempering import Dispersion
from remtide.support.arrays import Array

RECENT_EVENTS = 300.0  # over at least so many the statistics' running mean is taken
_SHAPES_REMEMBERED = 64


@dataclass(frozen=True, eq=False)
class Structure:
    """The vectors are [coefficient]. The mean statistics are all 0 where the baseline itself is in the state."""

    centre: Array  # the coefficients at a state of 0
    unit: Array
    mean_statistics: Array  # over all events, times `unit`: what one unit of each effect adds to the activity
    first_mean_statistics: Array  # the same over the first events
    correlation: Array  # [coefficient, coefficient], of the estimates
    prior_variance: Array  # of the first levels
    batch_events: float  # on average
    periods: tuple[float, ...] = ()  # of the seasons
    change_count: int = 0
    standing: tuple[Component, ...] = field(default_factory=standing_components)
    dispersion: Dispersion | None = None  # by which the evidence is tempered
    # How fast the log of each effect's information changes with it: the statistic's third moment over its second.
    information_slope: Array | None = None

    @property
    def size(self) -> int:
        return len(self.centre)

    @property
    def has_activity(self) -> bool:
        """Whether the first level is the activity, rather than the baseline or an effect."""
        return bool(self.mean_statistics.any())

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(Change(number) for number in range(1, self.change_count + 1))

    @property
    def seasons(self) -> tuple[Season, ...]:
        return seasons_for(self.periods, self.size)

    @cached_property
    def prior_cov(self) -> Array:
        return np.diag(self.prior_variance)

    @cached_property
    def layout(self) -> Layout:
        return Layout((*self.standing, *self.changes, *self.seasons), self.size)

    def under(self, shapes: Mapping[str, Array]) -> tuple[Coupling, Motion]:
        """What a setting's shapes make of it. Most settings of a chain share theirs, so the latest are remembered."""
        key = b"".join([shape.tobytes() for shape in shapes.values()]), *shapes
        found = self._remembered.get(key)
        if found is None:
            found = Coupling.of(shapes[COUPLING], self.correlation, self.mean_statistics), self.layout.motion(shapes)
            if len(self._remembered) >= _SHAPES_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = found
        return found

    @cached_property
    def _remembered(self) -> dict[tuple[object, ...], tuple[Coupling, Motion]]:
        return {}

    def basis(self, mean_statistics: Array) -> Array:
        """[..., coefficient, coefficient] for each row of means: coefficients = centre + basis @ standard units."""
        basis = np.zeros((*mean_statistics.shape, self.size)) + np.diag(self.unit)
        basis[..., 0, :] -= mean_statistics
        return basis

    def running_means(self, information: Array, first: Array) -> Array:
        """[batch + 1, coefficient]: the mean statistics that define each batch's activity, and then the next one's.

        They are of earlier events only, and longer than any season. The first row of a batch's information holds its
        expected number of events, and their expected statistics.
        """
        means = np.tile(first, (len(information) + 1, 1))
        if self.has_activity:
            memory = max(RECENT_EVENTS, self.batch_events * max(self.periods, default=0))
            for t, expected in enumerate(information[:, 0]):
                means[t + 1, 1:] = (memory * means[t, 1:] + expected[1:] * self.unit[1:]) / (memory + expected[0])
        return means
