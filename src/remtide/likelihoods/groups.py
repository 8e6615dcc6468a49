"""Likelihoods that share no event: those of sequences, or of the senders of one network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from remtide.data.roster import SENDER
from remtide.likelihoods.exact import Likelihood
from remtide.support.aliases import Executor
from remtide.support.arrays import Array
from remtide.support.executors import executor_map, task_spans
from remtide.support.parallel import in_threads, thread_map
from remtide.support.progress import track

Input = TypeVar("Input")
Result = TypeVar("Result")
# A group's likelihood, or what makes it each time that it is needed.
Group: TypeAlias = Likelihood | Callable[[], Likelihood]

_MOST_RUNS = 64  # of groups, each of which one thread takes at a time
_FEWEST_FOR_THREADS = 4  # fewer groups are better shared between the threads one after the other


@dataclass(frozen=True, eq=False)
class Groups:
    members: Sequence[Group]
    executor: Executor | None = None

    @staticmethod
    def of(makers: Sequence[Callable[[], Likelihood]], executor: Executor | None) -> "Groups":
        """A worker keeps nothing between tasks, so on an executor the likelihoods are made anew for each."""
        if executor is not None:
            return Groups(makers, executor)
        return Groups(
            Groups(makers).map(lambda likelihood, _: likelihood, [None] * len(makers), "Replaying the sequences")
        )

    def __len__(self) -> int:
        return len(self.members)

    def take(self, positions: Array) -> "Groups":
        return replace(self, members=[self.members[at] for at in positions])

    def map(self, job: Callable[[Likelihood, Input], Result], inputs: Sequence[Input], label: str = "") -> list[Result]:
        """job(likelihood, input) for every group, on all cores or on the executor."""
        items = list(zip(self.members, inputs, strict=True))
        if self.executor is not None:
            tasks = [items[first:last] for first, last in task_spans(len(items))]
            parts = executor_map(self.executor, partial(_on_a_worker, job), tasks)
        elif len(items) < _FEWEST_FOR_THREADS:
            return _of_run(job, items)
        else:
            length = -(-len(items) // _MOST_RUNS)
            tasks = [items[first : first + length] for first in range(0, len(items), length)]
            parts = in_threads(partial(_of_run, job), tasks)
        return [result for part in (track(parts, label, len(tasks)) if label else parts) for result in part]


def _of_run(job: Callable[[Likelihood, Input], Result], items: list[tuple[Group, Input]]) -> list[Result]:
    return [job(group if isinstance(group, Likelihood) else group(), value) for group, value in items]


def _on_a_worker(job: Callable[[Likelihood, Input], Result], items: list[tuple[Group, Input]]) -> list[Result]:
    return [result for results in thread_map(lambda item: _of_run(job, [item]), items) for result in results]


def by_sender(likelihood: Likelihood) -> tuple[Groups, Array]:
    """The likelihood of each sender's events, and who those senders are. It must be a product over them."""
    roster = likelihood.network.roster
    if not likelihood.specification.choices[0].has_rate:
        _, events = likelihood.replay.events_of(likelihood.replay.steps_with_events())
        senders = np.unique(events["sender"])
        return Groups([likelihood.of_sender(sender) for sender in senders]), senders
    # Whoever could have sent says something of the rate. Each of those needs all the steps, so none is kept.
    senders = np.flatnonzero(roster.roles[SENDER])
    return Groups([partial(likelihood.of_sender, sender) for sender in senders.tolist()]), senders
