"""Access to each batch's likelihood: in memory, from a scanned file, or on other machines."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from remtide.data.period import Schedule
from remtide.data.scanning import is_spooled, release
from remtide.effects.model import Model
from remtide.engine.state import State
from remtide.likelihoods.building import likelihood_from, state_at
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.executors import executor_map
from remtide.support.parallel import in_threads
from remtide.support.progress import track

Result = TypeVar("Result")
Job = Callable[[Likelihood, int, Any], Result]

_STREAMED_EVENTS = 250_000  # held at once, unless one batch has more
_TASKS = 16


@dataclass(eq=False)
class Batches:
    """The likelihood of a run of batches. From a scanned file only a few of them are in memory at a time."""

    model: Model
    schedule: Schedule
    table: Array
    origin: State | None = None  # the state at the first batch's start, if it is at hand
    executor: Any = None

    def __post_init__(self) -> None:
        period, events = self.model.period, self.model.events
        self.starts = np.maximum(self.table["start"], period.start)
        self.ends = np.minimum(self.table["end"], period.end)
        self.positions = np.array([events.before(time) for time in (*self.starts, self.ends[-1])])
        groups = self.positions[:-1] // _STREAMED_EVENTS if is_spooled(events) else np.zeros(len(self))
        self.bounds = [0, *(np.flatnonzero(np.diff(groups)) + 1).tolist(), len(self)]
        self._loaded: tuple[int, Likelihood] | None = None

    def __len__(self) -> int:
        return len(self.table)

    @property
    def counts(self) -> Array:
        return np.diff(self.positions)

    @property
    def slivers(self) -> Array:
        """Which batches were observed for only a small part of the usual time."""
        segments = self.schedule.segments(self.table, self.starts[0], self.ends[-1])
        observed = np.bincount(segments["batch"], segments["end"] - segments["begin"], len(self))
        return observed < 0.2 * np.median(observed)

    def state_before(self, batch: int) -> State:
        """The state at a batch's start, carried on from the nearest one at hand."""
        if self.origin is None:
            self.origin = state_at(self.model, self.starts[0])
        state, events = self.origin, self.model.events
        if self._loaded:
            loaded = self._loaded[1].replay
            state = next((known for known in (loaded.final, loaded.initial) if known.now <= self.starts[batch]), state)
        if state.now == self.starts[batch]:
            return state
        return state.advance(events.records[events.before(state.now) : self.positions[batch]], self.starts[batch])

    def group(self, first: int, last: int) -> Likelihood:
        if not (self._loaded and self._loaded[0] == first and self._loaded[1].replay.batches == last - first):
            state = self.state_before(first)
            self._loaded = None
            release(self.model.events)
            segments = self.schedule.segments(self.table[first:last], self.starts[first], self.ends[last - 1])
            self._loaded = first, likelihood_from(state, segments, self.ends[last - 1], last - first)
        return self._loaded[1]

    def __iter__(self) -> Iterator[tuple[Likelihood, int]]:
        """Each batch's likelihood, and its position in that."""
        for first, last in itertools.pairwise(self.bounds):
            yield from ((self.group(first, last), at) for at in range(last - first))

    def map(self, job: Job[Result], inputs: Sequence[Any], label: str) -> list[Result]:
        """job(likelihood, position, input) for every batch, on all cores or on the executor."""
        if self.executor is not None:
            cuts = np.unique(np.linspace(0, len(self), _TASKS + 1).astype(int))
            tasks = [(self._alone(a, b), inputs[a:b]) for a, b in itertools.pairwise(cuts)]
            pieces = executor_map(self.executor, partial(_map_remotely, job), tasks)
            return [result for piece in track(pieces, label, len(tasks)) for result in piece]

        def results() -> Iterator[Result]:
            for first, last in itertools.pairwise(self.bounds):
                one = partial(_run, job, self.group(first, last))
                items = list(enumerate(inputs[first:last]))
                # A few large batches are better shared between the threads one after the other.
                yield from in_threads(one, items) if len(items) >= 8 else map(one, items)

        return list(track(results(), label, len(self)))

    def _alone(self, first: int, last: int) -> "Batches":
        """Some batches with the state that they start from, and no other events, to send to a worker."""
        state, events = self.state_before(first), self.model.events
        records = np.array(events.records[self.positions[first] : self.positions[last]])
        model = replace(self.model, events=replace(events, records=records, extras=None))
        return Batches(model, self.schedule, self.table[first:last], state.packed(model))


def _run(job: Job[Result], likelihood: Likelihood, item: tuple[int, Any]) -> Result:
    return job(likelihood, *item)


def _map_remotely(job: Job[Result], task: tuple[Batches, Sequence[Any]]) -> list[Result]:
    return task[0].map(job, task[1], "Fitting batches")
