"""Access to each batch's likelihood: in memory, from a scanned file, or on other machines."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from remtide.data.events import count_before, records_between
from remtide.data.period import Schedule
from remtide.data.scanning import is_spooled, release
from remtide.effects.model import Model
from remtide.effects.specification import Specification
from remtide.engine.program import Program
from remtide.engine.state import State
from remtide.likelihoods.building import likelihood_from, program_of, state_at
from remtide.likelihoods.exact import Likelihood
from remtide.support.aliases import Executor
from remtide.support.arrays import Array
from remtide.support.executors import executor_map, task_spans
from remtide.support.parallel import in_threads
from remtide.support.progress import track

Input = TypeVar("Input")
Result = TypeVar("Result")

_STREAMED_EVENTS = 250_000  # held at once, unless one batch has more
_BARELY_OBSERVED = 0.2  # of the median batch's observed time
_FEWEST_FOR_THREADS = 8  # fewer batches are better shared between the threads one after the other


def batch_counts(model: Model, table: Array) -> Array:
    """The modelled events of each of these consecutive batches."""
    period = model.period
    edges = (*np.maximum(table["start"], period.start), min(table["end"][-1], period.end))
    return np.diff([count_before(model.counted, time) for time in edges])


class Batches:
    """The likelihood of consecutive batches. From a scanned file, only a group of them is in memory at a time.

    Args:
        origin: The state at the first batch's start. If that is not at hand, the program to replay the history with.
        records: The batches' events, and with a program also all earlier ones.
        table: The batches.
        span: The time that is modelled, which may cut the first batch and the last.
        counts: [batch]: the events that are modelled.
    """

    def __init__(
        self,
        origin: State | Program,
        records: Array,
        schedule: Schedule,
        table: Array,
        span: tuple[float, float],
        counts: Array,
        executor: Executor | None = None,
    ) -> None:
        self._origin = origin
        self._records = records
        self._executor = executor
        self._loaded: tuple[int, Likelihood] | None = None  # a group, with its first batch
        self.schedule = schedule
        self.table = table
        self.counts = counts
        self.starts = np.maximum(table["start"], span[0])
        self.ends = np.minimum(table["end"], span[1])
        # [batch + 1]: where each batch's events begin among the records.
        self.positions = np.array([count_before(records, time) for time in (*self.starts, self.ends[-1])])
        groups = self.positions[:-1] // _STREAMED_EVENTS if is_spooled(records) else np.zeros(len(table))
        # Each group's first batch, and then the number of batches.
        self.bounds = [0, *(np.flatnonzero(np.diff(groups)) + 1).tolist(), len(table)]

    @staticmethod
    def of(
        model: Model, schedule: Schedule, table: Array, origin: State | None = None, executor: Executor | None = None
    ) -> "Batches":
        span = (model.period.start, model.period.end)
        return Batches(
            origin or program_of(model),
            model.events.records,
            schedule,
            table,
            span,
            batch_counts(model, table),
            executor,
        )

    def __len__(self) -> int:
        return len(self.table)

    @property
    def specification(self) -> Specification:
        program = self._origin.program if isinstance(self._origin, State) else self._origin
        return program.specification

    @property
    def is_barely_observed(self) -> Array:
        """[batch]: whether it was observed for only a small part of the usual time."""
        segments = self.schedule.segments(self.table, self.starts[0], self.ends[-1])
        observed = np.bincount(segments["batch"], segments["end"] - segments["begin"], len(self))
        return observed < _BARELY_OBSERVED * np.median(observed)

    def state_before(self, batch: int) -> State:
        """The state at a batch's start, carried on from the nearest one at hand."""
        if isinstance(self._origin, Program):
            self._origin = state_at(self._origin, self._records, self.starts[0])
        at_hand = [self._origin]
        if self._loaded:
            _, likelihood = self._loaded
            at_hand += [likelihood.replay.initial, likelihood.replay.final]
        start = self.starts[batch]
        state = next(known for known in reversed(at_hand) if known.now <= start)
        if state.now == start:
            return state
        return state.advance(records_between(self._records, state.now, start), start)

    def group(self, first: int, last: int) -> Likelihood:
        """The likelihood of the batches from `first` up to `last`."""
        if self._loaded and self._loaded[0] == first and self._loaded[1].replay.batches == last - first:
            return self._loaded[1]
        state = self.state_before(first)
        self._loaded = None  # so that two groups are never in memory together
        release(self._records)
        end = self.ends[last - 1]
        segments = self.schedule.segments(self.table[first:last], self.starts[first], end)
        likelihood = likelihood_from(state, self._records, segments, end, last - first)
        self._loaded = (first, likelihood)
        return likelihood

    def __iter__(self) -> Iterator[tuple[Likelihood, int]]:
        """Each batch's likelihood, and its position in that."""
        for first, last in itertools.pairwise(self.bounds):
            yield from ((self.group(first, last), at) for at in range(last - first))

    def map(self, job: Callable[[Likelihood, int, Input], Result], inputs: Sequence[Input], label: str) -> list[Result]:
        """job(likelihood, position, input) for every batch, on all cores or on the executor."""
        if self._executor is not None:
            tasks = [(self._for_a_worker(first, last), inputs[first:last]) for first, last in task_spans(len(self))]
            pieces = executor_map(self._executor, partial(_map_on_a_worker, job, label), tasks)
            return [result for piece in track(pieces, label, len(tasks)) for result in piece]

        def results() -> Iterator[Result]:
            for first, last in itertools.pairwise(self.bounds):
                run = partial(_run_job, job, self.group(first, last))
                items = list(enumerate(inputs[first:last]))
                yield from in_threads(run, items) if len(items) >= _FEWEST_FOR_THREADS else map(run, items)

        return list(track(results(), label, len(self)))

    def _for_a_worker(self, first: int, last: int) -> "Batches":
        """Some batches with the state that they start from, and no other events."""
        records = np.array(self._records[self.positions[first] : self.positions[last]])
        span = (self.starts[first], self.ends[last - 1])
        return Batches(
            self.state_before(first).packed(),
            records,
            self.schedule,
            self.table[first:last],
            span,
            self.counts[first:last],
        )


def _run_job(
    job: Callable[[Likelihood, int, Input], Result], likelihood: Likelihood, item: tuple[int, Input]
) -> Result:
    return job(likelihood, *item)


def _map_on_a_worker(
    job: Callable[[Likelihood, int, Input], Result], label: str, task: tuple[Batches, Sequence[Input]]
) -> list[Result]:
    batches, inputs = task
    return batches.map(job, inputs, label)
