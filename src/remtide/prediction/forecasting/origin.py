"""The end of the data, from which forecasts start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.data.events import Events, records_between
from remtide.data.observation import Observation
from remtide.data.period import observed_between
from remtide.engine.state import State
from remtide.likelihoods.building import likelihood_from, program_of, state_at
from remtide.likelihoods.exact import Likelihood
from remtide.statespace.run import Run
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_count, option

_RECENT_EVENTS = 200


@dataclass(frozen=True, eq=False)
class Origin:
    run: Run
    batches: Array  # the last one observed, whose rest may be empty, and then the horizon
    segments: Array  # of those, from the end of the data on
    state: State  # at the end of the data

    @staticmethod
    def after(run: Run, horizon: int, observation: Observation | None = None) -> "Origin":
        """`observation` is that of the future, if more is known of it than the run's own."""
        schedule = replace(run.schedule, observation=observation or run.schedule.observation)
        horizon = check_count("horizon", horizon, 1, limits.BATCHES)
        end = run.model.period.end
        batches = np.concatenate([run.table[-1:], schedule.following(run.table["end"][-1], horizon)])
        state = run.last_state.advance(records_between(run.model.events.records, run.last_state.now, end), end)
        return Origin(run, batches, schedule.segments(batches, end, batches["end"][-1]), state)

    @property
    def horizon(self) -> int:
        return len(self.batches) - 1

    @property
    def is_half_filled(self) -> bool:
        return bool(self.segments["batch"][0] == 0)

    @cached_property
    def recent(self) -> Likelihood:
        """Of the last batch's length of time, or more if that holds too few events to show short-lived effects."""
        run = self.run
        events = run.model.events
        period = run.model.period
        last = run.table[-1]
        a_batch_back = events.clock.next_tick(period.end - (last["end"] - last["start"]))
        since = max(min(a_batch_back, recent_events(events, period.end)["time"][0]), period.start)
        state = run.last_state if since == last["start"] else state_at(program_of(run.model), events.records, since)
        segments = observed_between(events.clock, events.observation, since, period.end)
        return likelihood_from(state, events.records, segments, period.end)

    def paths(self, draws: int, rng: np.random.Generator) -> Array:
        """Coefficients [draw, batch, coefficient] for `batches`."""
        run = self.run
        return run.dynamics.paths(run.observations, run.phase, self.batches["phase"][1:], draws, rng)

    def given_counts(self, n_events: int | Sequence[int] | None) -> Array:
        """Events in each batch, for ordinal timing. The rest of the last batch gets its share of the next."""
        if n_events is None:
            raise RemtideError(
                f"Ordinal timing does not model the number of events. Give it for each batch with {option('n_events')}."
            )
        wanted = [check_count("n_events", count, 0, limits.EVENTS) for count in np.atleast_1d(n_events).tolist()]
        if len(wanted) not in (1, self.horizon):
            raise RemtideError(f"n_events must be one number, or one for each of the {self.horizon} batches.")
        counts = np.broadcast_to(wanted, self.horizon)
        observed_time = np.bincount(self.segments["batch"], self.segments["end"] - self.segments["begin"])
        return np.array([round(counts[0] * observed_time[0] / observed_time[1]), *counts])


def recent_events(events: Events, time: float) -> Array:
    """The last few before this time, or the very first if there is none."""
    return events.records[: max(events.before(time), 1)][-_RECENT_EVENTS:]
