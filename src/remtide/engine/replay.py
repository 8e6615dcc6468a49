"""A stretch of history, replayed once so that it can be read many times."""

import functools
import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.data.network import Network
from remtide.data.risk import RiskSet
from remtide.effects.specification import Specification
from remtide.engine.channels import ChannelTables
from remtide.engine.kernels.walk import Timeline, measure_steps
from remtide.engine.planning import Planner
from remtide.engine.program import Program
from remtide.engine.readers import Readers
from remtide.engine.state import State
from remtide.support.arrays import Array, within_runs
from remtide.support.parallel import thread_map


@dataclass(frozen=True, eq=False)
class Steps:
    """The stretches in which no statistic changes, each within one batch. Every field is [step]."""

    time: Array  # of its events; without any, its end, or on a coarse clock its start
    exposure: Array  # the observed time that it lasts
    count: Array  # of its events
    batch: Array
    latest: Array  # the last time point before it, as of which ages are measured

    def __len__(self) -> int:
        return len(self.time)


@dataclass(frozen=True, eq=False)
class Replay:
    """The events of some consecutive batches, as steps. Only the engine reads its `timeline`."""

    program: Program
    initial: State
    final: State
    timeline: Timeline
    batches: int
    whole: "Replay | None" = None  # of which it counts only some events, and whose readers it borrows

    @staticmethod
    def of(state: State, records: Array, segments: Array, until: float, batches: int = 1) -> "Replay":
        """The events in `records`, from `state` on and up to `until`, observed in `segments`."""
        final, timeline = state.record(records, segments, until)
        replay = Replay(state.program, state, final, timeline, batches)
        if state.program.spreads:
            thread_map(replay._measure_spreads, list(itertools.pairwise(replay.planner.cuts_for_spreads())))
        return replay

    def conditional(self) -> "Replay":
        """The same, judged only on who had each event, given that there was one."""
        return replace(self, program=self.program.conditional(), whole=None)

    @property
    def timeline_events(self) -> Array:
        """The records that the steps count, among others that are only history."""
        return self.timeline.events

    def counting(self, chosen: Array) -> "Replay":
        """With only these of `timeline_events` as its events. The others still change the statistics."""
        steps = self.timeline.steps
        before = np.append(0, np.cumsum(chosen))
        counts = before[steps["first"] + steps["count"]] - before[steps["first"]]
        # Where only choices are modelled, a step without events has no use.
        kept = slice(None) if self.specification.has_baseline else counts > 0
        steps = steps[kept].copy()
        steps["count"] = counts[kept]
        steps["first"] = before[steps["first"]]
        timeline = Timeline(steps, self.timeline.log, self.timeline.events[chosen], self.timeline.spreads[kept])
        return replace(self, timeline=timeline, whole=self.whole or self)

    def counting_steps(self, steps: Array) -> "Replay":
        """With only the events of these steps, each of which has one."""
        chosen = np.zeros(len(self.timeline_events), bool)
        chosen[self.first_events(steps)] = True
        return self.counting(chosen)

    def first_events(self, steps: Array) -> Array:
        """Their positions among `timeline_events`."""
        return self.timeline.steps["first"][steps]

    @property
    def specification(self) -> Specification:
        return self.program.specification

    @property
    def network(self) -> Network:
        return self.program.network

    @property
    def risk(self) -> RiskSet:
        return self.program.risk

    @cached_property
    def steps(self) -> Steps:
        steps = self.timeline.steps
        return Steps(steps["time"], steps["exposure"], steps["count"], steps["batch"], steps["clock"])

    @cached_property
    def bounds(self) -> Array:
        """[batch + 1]: each batch's first step, and then the number of steps."""
        return np.searchsorted(self.steps.batch, np.arange(self.batches + 1))

    @cached_property
    def counts(self) -> Array:
        """[batch]: its events."""
        return np.bincount(self.steps.batch, self.steps.count, self.batches).astype(int)

    @cached_property
    def points_before(self) -> Array:
        """[step]: how many earlier steps have events."""
        has_events = self.steps.count > 0
        return np.cumsum(has_events) - has_events

    @cached_property
    def exposures(self) -> Array:
        """[batch]: its observed time."""
        return np.bincount(self.steps.batch, self.steps.exposure, self.batches)

    @cached_property
    def readers(self) -> Readers:
        return self.whole.readers if self.whole else self._new_readers(self.program)

    @cached_property
    def readers_by_row(self) -> Readers:
        """Those that need only one sender's dyads at a time."""
        if not self.specification.chooses_dyads:
            return self.readers
        return self._new_readers(self.program.by_row())

    def _new_readers(self, program: Program) -> Readers:
        # They do not refer to the replay, which would make a cycle that holds its arrays until Python collects it.
        planner = self.planner
        channels = functools.cache(lambda: ChannelTables.of(program))
        return Readers(program, self.final, len(self.timeline.log), lambda: (planner.hubs, channels()))

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.program, self.timeline, self.bounds, self.final.history.graph, self.final.slots)

    def steps_of(self, batch: int | None) -> Array:
        """The numbers of one batch's steps, or of all."""
        return np.arange(len(self.steps)) if batch is None else np.arange(self.bounds[batch], self.bounds[batch + 1])

    def steps_with_events(self) -> Array:
        return np.flatnonzero(self.steps.count)

    def events_of(self, steps: Array) -> tuple[Array, Array]:
        """For each event of these steps, its step and its record."""
        counts = self.steps.count[steps]
        step = np.repeat(steps, counts)
        return step, self.timeline.events[self.timeline.steps["first"][step] + within_runs(counts)]

    def first_senders(self, steps: Array) -> Array:
        """Who sent each step's first event. For a step without events it means nothing."""
        events = self.timeline.events
        return events["sender"][np.minimum(self.timeline.steps["first"][steps], len(events) - 1)]

    def listed_dyads(self) -> Array:
        """[side, dyad]: those that have a history or an attribute, in the order in which they got it."""
        return self.final.listed_ends[:, 1:]

    def first_steps_listed(self, dyads: Array) -> Array:
        """From which step on each of these positions among `listed_dyads` is listed."""
        return np.searchsorted(self.timeline.steps["slots"], dyads + 1, "right")

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in self.timeline) + self.final.slots * self.program.bytes_per_slot

    def _measure_spreads(self, span: tuple[int, int]) -> None:
        with self.readers.borrow() as reader:
            measure_steps(reader.view, self.timeline, *span)
