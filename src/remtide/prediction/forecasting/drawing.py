"""Forecasts by the formula alone: events are simulated one by one, along drawn paths of the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from remtide.engine.parameters import Parameters
from remtide.engine.state import State
from remtide.prediction.forecasting.origin import Origin
from remtide.prediction.forecasting.outcomes import Outcomes, expected_events, require_room, rows
from remtide.prediction.simulation.bounds import Bound, Feedback
from remtide.prediction.simulation.simulator import Draw, Simulator, even_times, explosion_limit, marks_before
from remtide.support.aliases import Executor
from remtide.support.arrays import Array, new_seeds
from remtide.support.executors import executor_map, task_spans
from remtide.support.parallel import in_threads
from remtide.support.progress import track


@dataclass(frozen=True)
class _Outcome:
    counts: Array  # [batch]
    ends: Array  # [side, event]
    stopped_in: int | None  # these two are as in `Draw`
    blamed: str


@dataclass(frozen=True, eq=False)
class Drawing:
    """Everything that decides the draws, so that any one of them can be made again."""

    simulator: Simulator
    paths: Array  # [draw, batch, coefficient]
    seeds: Array  # [draw]
    bound: Bound

    @staticmethod
    def of(
        origin: Origin,
        state: State,
        paths: Array,
        rng: np.random.Generator,
        feedback: Feedback,
        given: Array | None = None,
        extended: Callable[[Simulator], Simulator] = lambda simulator: simulator,
    ) -> "Drawing":
        """Along these paths.

        Args:
            state: The origin's, perhaps under a scenario.
            feedback: As in `Fitted.simulate`. The bound is that of the last stretch observed.
            given: With ordinal timing, the events of each batch.
            extended: Gives the simulator the fit's further steps.
        """
        simulator = extended(simulator_after(origin, state, feedback == "held", given))
        require_room(len(paths), simulator.expected)
        bound = Bound()
        if feedback == "bounded":
            bound = Bound.of(origin.recent, 0, Parameters(paths[:, 0].mean(axis=0)), feedback)
        return Drawing(simulator, paths, new_seeds(rng, len(paths)), bound)

    def one(self, draw: int) -> Draw:
        coefs = self.paths[draw]
        caps = self.bound.caps(self.simulator.specification.with_offsets(coefs))
        return self.simulator.draw(coefs, caps, int(self.seeds[draw]))

    def run(self, executor: Executor | None = None) -> Outcomes:
        if executor is None:
            found = self._outcomes()
        else:
            packed = replace(self, simulator=replace(self.simulator, state=self.simulator.state.packed()))
            tasks = [
                replace(packed, paths=self.paths[first:last], seeds=self.seeds[first:last])
                for first, last in task_spans(len(self.paths))
            ]
            parts = track(executor_map(executor, Drawing._outcomes, tasks), "Simulating", len(tasks))
            found = [outcome for part in parts for outcome in part]
        made = np.array([each.counts for each in found])
        draws, batches = (np.repeat(index.ravel().astype(np.int32), made.ravel()) for index in np.indices(made.shape))
        table = rows(draws, batches, *np.hstack([each.ends for each in found]), 1)
        stopped_in = np.array([made.shape[1] if each.stopped_in is None else each.stopped_in for each in found])
        blamed = [each.blamed for each in found if each.stopped_in is not None]
        return Outcomes(table, made, self.simulator.most_in_batch, stopped_in, blamed)

    def _outcomes(self) -> list[_Outcome]:
        draws = len(self.paths)
        return list(track(in_threads(self._outcome, range(draws)), "Simulating", draws))

    def _outcome(self, draw: int) -> _Outcome:
        made = self.one(draw)
        segments = self.simulator.segments
        by_segment = np.diff(np.searchsorted(np.ascontiguousarray(made.records["time"]), segments["end"]), prepend=0)
        counts = np.bincount(segments["batch"], by_segment, self.paths.shape[1]).astype(np.int64)
        ends = np.array([made.records["sender"], made.records["receiver"]])
        return _Outcome(counts, ends, made.stopped_in, made.blamed)


def simulator_after(origin: Origin, state: State, hold: bool, given: Array | None) -> Simulator:
    events = origin.run.model.events
    return Simulator(
        state,
        origin.segments,
        marks_before(events, origin.segments["begin"][0]),
        expected_events(origin, given),
        explosion_limit(origin.run.counts if given is None else given),
        times=None if given is None else even_times(events.clock, origin.segments, given),
        hold=hold,
    )
