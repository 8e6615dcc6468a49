"""When events come: the past and the future batches as one series, and the usual course of a batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.events import records_between
from remtide.data.observation import weekday_numbers
from remtide.engine.program import Program
from remtide.prediction.forecasting.origin import Origin
from remtide.prediction.forecasting.pace import Pace
from remtide.prediction.forecasting.totals import Series
from remtide.statespace.scheduling import natural_periods
from remtide.support.arrays import TINY, Array

_FEWEST_BATCHES_KEPT = 400  # of a long past
_CYCLES_KEPT = 6
_MOST_BATCHES_KEPT = 2000
_SATURDAY = 5

_COURSE_BATCHES = 20  # the latest whole ones
_COURSE_EVENTS = 100_000
_COURSE_PARTS = 168
_EVEN_EVENTS = 200  # the course is shrunk towards an even one as by so many events, and by one batch at least


@dataclass(frozen=True, eq=False)
class Timing:
    """Its pace numbers the past batches from 0, and those of the origin from `past` on."""

    origin: Origin
    pace: Pace
    past: int
    periods: tuple[float, ...]

    @staticmethod
    def of(origin: Origin, program: Program, coef: Array) -> "Timing":
        """The program knows the future's context, on which `coef` acts."""
        run = origin.run
        periods = run.periods
        if periods is None:
            periods = natural_periods(run.schedule, len(run.table)) or run.dynamics.periods
        wanted = max(_FEWEST_BATCHES_KEPT, _CYCLES_KEPT * max(periods, default=0))
        table = run.table[-int(min(wanted, _MOST_BATCHES_KEPT)) :]
        future = origin.segments.copy()
        future["batch"] += len(table)
        observed = run.schedule.segments(table, run.model.period.start, run.model.period.end)
        pace = Pace.of(program, np.concatenate([observed, future]), coef)
        return Timing(origin, pace, len(table), periods)

    @property
    def batches_ahead(self) -> range:
        """Those of the origin in which some time is still to be observed."""
        return range(0 if self.origin.is_half_filled else 1, len(self.origin.batches))

    @property
    def counts(self) -> Array:
        return self.origin.run.counts[-self.past :]

    def series(self) -> Series:
        """Of the past batches and the `batches_ahead`."""
        origin = self.origin
        table = np.concatenate([origin.run.table[-self.past :], origin.batches[self.batches_ahead.start :]])
        exposures = self.pace.of_batches.copy()
        shares = np.ones(len(table))
        if origin.is_half_filled:
            halves = slice(self.past - 1, self.past + 1)
            passed = np.interp(self._passed, *self._course)
            shares[halves] = (passed, 1 - passed)
            exposures[halves] = exposures[halves].sum() * shares[halves]
        else:
            exposures = np.delete(exposures, self.past)
        seasons = [(table["phase"] % period).astype(int) for period in self.periods]
        per_day = origin.run.schedule.per_day
        if per_day and 7 * per_day in self.periods:
            # Working days are alike, and so are the days of a weekend, which a few weeks are enough to show.
            is_weekend = weekday_numbers(origin.run.schedule.clock.wall(table["start"])) >= _SATURDAY
            places = (table["phase"] % per_day).astype(int) + per_day * is_weekend
            seasons.insert(self.periods.index(7 * per_day), places)
        return Series(
            np.maximum(exposures, TINY),
            np.maximum(shares, TINY),
            np.append(np.maximum(table["start"][1:] - table["end"][:-1], 0), 0) / (table["end"] - table["start"]),
            np.array(seasons, int).reshape(len(seasons), len(table)).T,
            round(max(self.periods, default=1)),
        )

    def shares_passed(self, batch: int, quantiles: Array) -> Array:
        """In one of the origin's batches, the shares of exposure by which these shares of events have usually come."""
        exposure, events = self._course
        first = self._passed if batch == 0 else 0.0
        before = np.interp(first, exposure, events)
        shares = (np.interp(before + quantiles * (1 - before), events, exposure) - first) / max(1 - first, TINY)
        return np.clip(shares, 0.0, 1 - 1e-9)

    @property
    def _passed(self) -> float:
        """The share of a half-filled batch's exposure that lies before the origin."""
        before, after = self.pace.of_batches[self.past - 1 : self.past + 1]
        return float(before / (before + after))

    @cached_property
    def _course(self) -> tuple[Array, Array]:
        """Shares of a batch's exposure, and the shares of its events that have usually come by then."""
        run = self.origin.run
        # The first batch may have begun before the data did.
        whole = run.table[1 : len(run.table) - self.origin.is_half_filled][-_COURSE_BATCHES:]
        edges = np.linspace(0, 1, _COURSE_PARTS + 1)
        if not len(whole):
            return edges, edges
        times = records_between(run.model.events.records, whole["start"][0], whole["end"][-1])["time"]
        times = np.array(times[:: 1 + len(times) // _COURSE_EVENTS])
        if tick := run.schedule.clock.resolution:
            times += np.random.default_rng(0).random(len(times)) * tick.size
        counts, _ = np.histogram(self.pace.position(times) % 1, edges)
        even = max(_EVEN_EVENTS, len(times) / len(whole))
        return edges, (np.append(0, np.cumsum(counts)) + even * edges) / (len(times) + even)
