"""Access to each batch's likelihood: in memory, from a scanned file, or on other machines."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, TypeAlias, TypeVar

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
from remtide.likelihoods.pooled import Pooled, own_edges
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.support.aliases import Executor
from remtide.support.arrays import Array
from remtide.support.executors import executor_map, task_spans
from remtide.support.parallel import in_threads
from remtide.support.progress import track

Input = TypeVar("Input")
Result = TypeVar("Result")
Kind = TypeVar("Kind", bound=AnyLikelihood)

_STREAMED_EVENTS = 250_000  # held at once, unless one batch has more
_BARELY_OBSERVED = 0.2  # of the median batch's observed time
_FEWEST_FOR_THREADS = 8  # fewer batches are better shared between the threads one after the other


def batch_counts(model: Model, table: Array) -> Array:
    """The modelled events of each of these consecutive batches."""
    period = model.period
    edges = np.append(np.maximum(table["start"], period.start), min(table["end"][-1], period.end))
    if not model.members:
        return np.diff([count_before(model.counted, time) for time in edges])
    return np.diff(sum(np.searchsorted(part.counted["time"], own_edges(part, edges)) for part in model.parts))


class BatchAccess(ABC, Generic[Kind]):
    """The likelihood of consecutive batches, which is loaded a group of them at a time.

    Args:
        table: The batches.
        span: The time that is modelled, which may cut the first batch and the last.
        counts: [batch]: the events that are modelled.
    """

    def __init__(
        self, schedule: Schedule, table: Array, span: tuple[float, float], counts: Array, executor: Executor | None
    ) -> None:
        self._executor = executor
        self.schedule = schedule
        self.table = table
        self.counts = counts
        self.starts = np.maximum(table["start"], span[0])
        self.ends = np.minimum(table["end"], span[1])
        self.bounds = [0, len(table)]  # each group's first batch, and then the number of batches

    def __len__(self) -> int:
        return len(self.table)

    @property
    @abstractmethod
    def specification(self) -> Specification: ...

    @abstractmethod
    def group(self, first: int, last: int) -> Kind:
        """The likelihood of the batches from `first` up to `last`."""

    @abstractmethod
    def _for_a_worker(self, first: int, last: int) -> "BatchAccess[Kind]":
        """The batches from `first` up to `last`, with all that another machine needs to load them."""

    @property
    def is_barely_observed(self) -> Array:
        """[batch]: whether it was observed for only a small part of the usual time."""
        segments = self.schedule.segments(self.table, self.starts[0], self.ends[-1])
        observed = np.bincount(segments["batch"], segments["end"] - segments["begin"], len(self))
        return observed < _BARELY_OBSERVED * np.median(observed)

    def __iter__(self) -> Iterator[tuple[Kind, int]]:
        """Each batch's likelihood, and its position in that."""
        for first, last in itertools.pairwise(self.bounds):
            yield from ((self.group(first, last), at) for at in range(last - first))

    def map(self, job: Callable[[Kind, int, Input], Result], inputs: Sequence[Input], label: str) -> list[Result]:
        """job(likelihood, position, input) for every batch, on all cores or on the executor."""
        return list(track(self.results(job, inputs), label, len(self)))

    def results(self, job: Callable[[Kind, int, Input], Result], inputs: Sequence[Input]) -> Iterator[Result]:
        """The results of `map`, one at a time."""
        if self._executor is not None:
            tasks = ((self._for_a_worker(first, last), inputs[first:last]) for first, last in self._task_spans())
            for piece in executor_map(self._executor, partial(_map_on_a_worker, job), tasks):
                yield from piece
            return
        for first, last in itertools.pairwise(self.bounds):
            run = partial(_run_job, job, self.group(first, last))
            items = list(enumerate(inputs[first:last]))
            yield from in_threads(run, items) if len(items) >= _FEWEST_FOR_THREADS else map(run, items)
            del run  # so that two groups are never in memory together

    def _task_spans(self) -> list[tuple[int, int]]:
        """No task holds more than a group."""
        return list(itertools.pairwise(sorted({*self.bounds, *(first for first, _ in task_spans(len(self)))})))


class Batches(BatchAccess[Likelihood]):
    """The batches of one history. From a scanned file, only a group of them is in memory at a time.

    Args:
        origin: The state at the first batch's start. If that is not at hand, the program to replay the history with.
        records: The batches' events, and with a program also all earlier ones.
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
        super().__init__(schedule, table, span, counts, executor)
        self._origin = origin
        self._records = records
        self._loaded: tuple[int, Likelihood] | None = None  # a group, with its first batch
        self._reached: State | None = None  # on the way to a batch that was not loaded
        # [batch + 1]: where each batch's events begin among the records.
        self._positions = np.array([count_before(records, time) for time in (*self.starts, self.ends[-1])])
        if is_spooled(records):
            groups = self._positions[:-1] // _STREAMED_EVENTS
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

    @property
    def specification(self) -> Specification:
        program = self._origin.program if isinstance(self._origin, State) else self._origin
        return program.specification

    def state_before(self, batch: int) -> State:
        """The state at a batch's start, carried on from the nearest one at hand."""
        if isinstance(self._origin, Program):
            self._origin = state_at(self._origin, self._records, self.starts[0])
        at_hand = [self._origin, self._reached or self._origin]
        if self._loaded:
            _, likelihood = self._loaded
            at_hand += [likelihood.replay.initial, likelihood.replay.final]
        start = self.starts[batch]
        state = max((known for known in reversed(at_hand) if known.now <= start), key=lambda known: known.now)
        if state.now < start:
            state = self._reached = state.advance(records_between(self._records, state.now, start), start)
        return state

    def unload(self) -> None:
        """Give back the memory of the batches at hand, and the pages of a scanned file."""
        self._loaded = None
        self._reached = None
        release(self._records)

    def group(self, first: int, last: int) -> Likelihood:
        if self._loaded and self._loaded[0] == first and self._loaded[1].replay.batches == last - first:
            return self._loaded[1]
        state = self.state_before(first)
        self.unload()
        end = self.ends[last - 1]
        segments = self.schedule.segments(self.table[first:last], self.starts[first], end)
        likelihood = likelihood_from(state, self._records, segments, end, last - first)
        self._loaded = (first, likelihood)
        return likelihood

    def _for_a_worker(self, first: int, last: int) -> "Batches":
        """Some batches with the state that they start from, and no other events."""
        # The terms of sets read earlier messages, which no state holds.
        begin = 0 if self.specification.samples_sets else self._positions[first]
        records = np.array(self._records[begin : self._positions[last]])
        release(self._records)
        span = (self.starts[first], self.ends[last - 1])
        return Batches(
            self.state_before(first).packed(),
            records,
            self.schedule,
            self.table[first:last],
            span,
            self.counts[first:last],
        )


class SequenceBatches(BatchAccess[Pooled]):
    """Stretches of the time since each sequence began."""

    def __init__(self, model: Model, schedule: Schedule, table: Array, executor: Executor | None = None) -> None:
        super().__init__(schedule, table, (model.period.start, model.period.end), batch_counts(model, table), executor)
        self.model = model
        self._loaded: Pooled | None = None

    @property
    def specification(self) -> Specification:
        return self.model.specification

    def group(self, first: int, last: int) -> Pooled:
        assert (first, last) == (0, len(self))
        self._loaded = self._loaded or Pooled.of(self.model, np.append(self.starts, self.ends[-1]))
        return self._loaded

    def _for_a_worker(self, first: int, last: int) -> "SequenceBatches":
        return SequenceBatches(self.model, self.schedule, self.table[first:last])


AnyBatches: TypeAlias = Batches | SequenceBatches


def batches_of(model: Model, schedule: Schedule, table: Array, executor: Executor | None = None) -> AnyBatches:
    if model.members:
        return SequenceBatches(model, schedule, table, executor)
    return Batches.of(model, schedule, table, executor=executor)


def _run_job(job: Callable[[Kind, int, Input], Result], likelihood: Kind, item: tuple[int, Input]) -> Result:
    return job(likelihood, *item)


def _map_on_a_worker(
    job: Callable[[Kind, int, Input], Result], task: tuple[BatchAccess[Kind], Sequence[Input]]
) -> list[Result]:
    batches, inputs = task
    return list(batches.results(job, inputs))
