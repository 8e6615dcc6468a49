"""The end of the data, from which forecasts start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from remtide.data.events import Events
from remtide.data.observation import Observation
from remtide.data.period import observed_segments
from remtide.effects.columns import Stage
from remtide.engine.state import State
from remtide.likelihoods.building import likelihood_from, program_of, state_at
from remtide.likelihoods.exact import Likelihood
from remtide.statespace.discount import Discounted
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.run import Run
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_count, option

_RECENT_EVENTS = 200


@dataclass(frozen=True, eq=False)
class Origin:
    events: Events
    batches: Array  # the last one observed, whose rest may be empty, and then the horizon
    segments: Array  # of those, from the end of the data on
    recent: Likelihood  # of the last stretch, from which the bound on feedback is taken
    counts: Array  # of the batches observed

    @staticmethod
    def after(run: Run, horizon: int, observation: Observation | None = None) -> "Origin":
        """`observation` is that of the future, if more is known of it than the run's own."""
        schedule = replace(run.schedule, observation=observation or run.schedule.observation)
        horizon = check_count("horizon", horizon, 1, limits.BATCHES)
        batches = np.concatenate([run.table[-1:], schedule.following(run.table["end"][-1], horizon)])
        segments = schedule.segments(batches, run.model.period.end, batches["end"][-1])
        return Origin(run.model.events, batches, segments, _recent_likelihood(run), run.counts)

    @property
    def state(self) -> State:
        return self.recent.replay.final

    @property
    def horizon(self) -> int:
        return len(self.batches) - 1

    def paths(
        self,
        dynamics: Learned | Discounted,
        observations: Observations,
        phase: Array,
        draws: int,
        rng: np.random.Generator,
    ) -> Array:
        """Coefficients [draw, batch, coefficient] for `batches`.

        The baseline makes up for the effects' moves only to first order, and the total rate is convex in
        them. Where the overall rate is what was learned, the rest is made up here, over the recent events.
        """
        paths = dynamics.paths(observations, phase, self.batches["phase"][1:], draws, rng)
        statistics = self.recent.sample(0)
        if not dynamics.moves_activity or not len(statistics):
            return paths
        enters_rate = self.recent.specification.stages[: statistics.shape[1]] != Stage.OF_RECEIVER
        centred = (statistics - statistics.mean(axis=0)) * enters_rate
        for coefs in paths.swapaxes(0, 1):
            moves = (coefs - coefs.mean(axis=0)) @ centred.T
            largest = moves.max(axis=1)
            coefs[:, 0] -= largest + np.log(np.exp(moves - largest[:, None]).mean(axis=1))
        return paths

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


def _recent_likelihood(run: Run) -> Likelihood:
    """A batch's length back from the end, or further if that holds too few events to show short-lived effects."""
    events = run.model.events
    period = run.model.period
    last = run.table[-1]
    a_batch_back = events.clock.next_tick(period.end - (last["end"] - last["start"]))
    some_events_back = events.records["time"][max(events.before(period.end) - _RECENT_EVENTS, 0)]
    since = max(min(a_batch_back, some_events_back), period.start)
    state = run.last_state if since == last["start"] else state_at(program_of(run.model), events.records, since)
    segments = observed_segments(events.clock, events.observation, np.array([since]), np.array([period.end]))
    return likelihood_from(state, events.records, segments, period.end)
