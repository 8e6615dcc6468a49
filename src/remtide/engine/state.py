"""The network's raw state at a moment, and moving it on through events."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from remtide.data.events import EVENT, joined
from remtide.data.period import SEGMENT
from remtide.effects.columns import Rule
from remtide.effects.model import Model
from remtide.engine.kernels import layout
from remtide.engine.kernels.graph import rehash
from remtide.engine.kernels.history import replay
from remtide.engine.kernels.layout import ACTOR, DYAD, Graph, History
from remtide.engine.kernels.walk import Timeline
from remtide.engine.program import Program, outside_changes
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.parallel import stop_flag, thread_count
from remtide.support.progress import track

_NO_SEGMENTS = np.empty(0, SEGMENT)


@dataclass(frozen=True, eq=False)
class State:
    """Everything that events before `now` have left behind. Moving on makes a new state."""

    program: Program
    history: History

    @staticmethod
    def empty(program: Program) -> "State":
        events, clock = program.model.events, program.model.events.clock
        status = np.zeros(1, layout.STATUS)
        status["now"], status["clock"], status["least_weight"] = -np.inf, -np.inf, np.inf
        status["resolution"], status["origin"] = clock.resolution.size if clock.resolution else 0, clock.origin
        status["directed"] = events.directed
        status["one_event_a_step"] = not program.model.chooses_dyads
        nothing = np.zeros((2, 1), np.uint32)
        graph = Graph(nothing, nothing[0], np.zeros((2, 1, 2), np.int64), nothing, np.array([1, 0]))
        registers = program.registers.copy()
        registers["offset"] = np.arange(len(registers))
        history = History(
            status,
            registers["fill"].copy(),
            registers,
            program.trackers,
            graph,
            np.empty(0, EVENT),
            np.empty(0, layout.SCHEDULED),
            clock.tick_table,
            np.empty(0, layout.CHANGE),
            np.empty((0, 2), np.int64),
        )
        return State(program, history)

    @property
    def now(self) -> float:
        return float(self.history.status["now"][0])

    @property
    def slots(self) -> int:
        return int(self.history.graph.used[0])

    def under(self, program: Program) -> "State":
        """The same past under the same formula, with more actors or other attributes."""
        return State(program, self.history)

    def packed(self, model: Model) -> "State":
        """With no spare room and no spent events, for a model that holds only the events to come."""
        history = self.opened(np.empty(0, EVENT), self.now, self.now)
        pool = history.graph.pool[:, : history.graph.used[1]].copy()
        history = history._replace(graph=history.graph._replace(pool=pool), schedule=history.schedule[:0].copy())
        return State(replace(self.program, model=model), history)

    def advance(self, records: Array, until: float) -> "State":
        """Take in the events from `now` up to `until`."""
        return self._replay(records, _NO_SEGMENTS, until)[0]

    def record(self, records: Array, segments: Array, until: float) -> tuple["State", Timeline]:
        """Advance, and keep the steps of the observed segments with the log that leads through them."""
        state, steps, log = self._replay(records, segments, until)
        spreads = np.zeros((len(steps), self.program.spreads, 2))
        return state, Timeline(steps, log, state.history.events, spreads)

    def opened(self, records: Array, start: float, until: float, spare_slots: int = 0) -> History:
        """A working copy, with these events still to come."""
        history = self.history
        trackers, status = history.trackers.copy(), history.status.copy()
        # Events that a window or the latest time point still holds stay in front of the new ones.
        holds = np.isfinite(trackers["leave"]) | (trackers["rule"] >= Rule.REPEAT)
        done = int(np.where(holds, trackers["left"], trackers["entered"]).min())
        kept = history.events[done : status["events"][0]]
        trackers["entered"] -= done
        trackers["left"] = np.maximum(trackers["left"] - done, 0)
        status["seen"], status["events"] = len(kept), len(kept) + len(records)
        status["logged"] = status["scheduled"] = status["segment"] = status["steps"] = 0
        status["now"] = start
        history = history._replace(
            status=status,
            trackers=trackers,
            events=joined([kept, records]) if len(kept) else np.ascontiguousarray(records),
            schedule=outside_changes(self.program, start, until),
        )
        listed = int((self.program.registers["scope"][history.schedule["register"]] == DYAD).sum())
        slots = max(self.slots, listed) + spare_slots + 64
        self._require(float(slots * self.program.bytes_per_copied_slot), f"{slots:,} dyads")
        return resized(history, int(self.program.setup["actors"][0]), slots)

    def _replay(self, records: Array, segments: Array, until: float) -> tuple["State", Array, Array]:
        start = min(records["time"][:1].min(initial=until), segments["begin"][:1].min(initial=until))
        history = self.opened(records, start, until, min(2 * len(records), 200_000))
        direct = int((history.trackers["rule"] != Rule.CLOCK).sum())
        changes = len(history.schedule) + (len(records) * direct if len(segments) else 0) + 4096
        history = history._replace(log=np.empty(changes, layout.CHANGE))
        steps = np.empty((len(records) + len(segments) if len(segments) else 0) + 16, layout.STEP)
        status = history.status[0]

        def calls() -> Iterator[int]:
            while (outcome := replay(history, segments, until, steps)) != layout.DONE:
                yield outcome

        for _ in track(calls(), "Replaying the history", None):
            if stop_flag()[0]:
                raise KeyboardInterrupt
            if not status["steps"]:
                status["logged"] = 0  # what came before the first step is never walked
            if status["steps"] + 2 > len(steps):
                steps = _longer(steps, status["steps"], 2 * len(steps))
            history = self.with_room(history)
        log = history.log[: status["logged"]]
        return State(self.program, history._replace(log=log[:0].copy())), steps[: status["steps"]], log

    def with_room(self, history: History, simulating: bool = False) -> History:
        """Grow whatever the kernel stopped for, or refuse if memory cannot hold it."""
        status, program = history.status[0], self.program
        copies = thread_count() if simulating else 1  # the draws in other threads grow alike
        if status["wanted_log"] > len(history.log):
            size = 2 * int(status["wanted_log"])
            self._require(copies * status["logged"] * 2.0 * layout.CHANGE.itemsize, f"{status['logged']:,} changes")
            history = history._replace(log=_longer(history.log, status["logged"], size))
        if status["wanted_slots"] > history.graph.ends.shape[1]:
            slots = int(status["wanted_slots"] + history.graph.used[0])
            each = program.bytes_per_copied_slot if simulating else program.bytes_per_slot
            self._require(float(copies * slots * each), f"{history.graph.used[0]:,} dyads")
            history = resized(history, len(history.partners), slots)
        return history

    def _require(self, size: float, reached: str) -> None:
        spreading = (Rule.RANK, Rule.PATHS, Rule.CYCLES, Rule.OVERLAP)
        terms = self.program.model.terms
        wide = [t.label for t in terms if any(getattr(f.dyad, "rule", None) in spreading for f in t.factors)]
        cause = f" Or leave out {wide[0]}, of which each event changes many dyads." if wide else ""
        way_out = f"Keep fewer events, with between() or top_actors().{cause}{self.program.thread_advice}"
        limits.require_memory(size, f"The history has reached {reached}, and going on", way_out)


def _longer(array: Array, used: int, size: int) -> Array:
    longer = np.empty(size, array.dtype)
    # Bytes copy many times faster than records do.
    longer[:used].view(np.uint8)[:] = array[:used].view(np.uint8)
    return longer


def resized(history: History, actors: int, slots: int) -> History:
    """A copy of the cells and the graph with room for this many actors and slots."""
    old, graph, known = history.registers, history.graph, len(history.partners)
    used, pooled = graph.used
    registers = old.copy()
    sizes = np.select([old["scope"] == DYAD, old["scope"] == ACTOR], [slots, actors + 1], 1)
    kept = np.select([old["scope"] == DYAD, old["scope"] == ACTOR], [used, known], 1)
    registers["offset"] = np.cumsum(sizes) - sizes
    cells = np.repeat(old["fill"], sizes)
    for source, target, count in zip(old["offset"], registers["offset"], kept, strict=True):
        cells[target : target + count] = history.cells[source : source + count]
    ends, pool = np.empty((2, slots), np.uint32), np.empty((2, 8 * slots), np.uint32)
    ends[:, :used], pool[:, :pooled] = graph.ends[:, :used], graph.pool[:, :pooled]
    ends[:, 0] = actors
    rows = np.zeros((2, actors + 1, 2), np.int64)
    rows[:, :known] = graph.rows[:, :known]
    size = 1 << (3 * slots // 2).bit_length()
    table = graph.table.copy() if size == len(graph.table) else np.zeros(size, np.uint32)
    grown = Graph(ends, table, rows, pool, graph.used.copy())
    if size != len(graph.table):
        rehash(grown)
    return history._replace(cells=cells, registers=registers, graph=grown, partners=np.full((actors, 2), -1))
