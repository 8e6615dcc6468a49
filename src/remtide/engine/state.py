"""The network's raw state at a moment, and moving it on through events."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from remtide.data.durations import end_records
from remtide.data.events import EVENT, count_before, joined
from remtide.data.period import SEGMENT
from remtide.effects.columns import Phase, Rule
from remtide.engine.functions import changed_values
from remtide.engine.kernels import layout
from remtide.engine.kernels.graph import rehash
from remtide.engine.kernels.history import replay, set_values
from remtide.engine.kernels.layout import ACTOR, DYAD, POOL_ENTRIES, SLOTS, Graph, History
from remtide.engine.kernels.walk import Timeline
from remtide.engine.outside_changes import outside_changes
from remtide.engine.program import Program, follows_events
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.parallel import raise_if_stopped, thread_count
from remtide.support.progress import track

_NO_SEGMENTS = np.empty(0, SEGMENT)
_NO_EVENTS = np.empty(0, EVENT)

# Room that arrays get at first, beyond what is known to be needed. They grow if it is not enough.
_SPARE_SLOTS = 64
_MOST_SLOTS_AHEAD = 200_000
_SPARE_CHANGES = 4096
_SPARE_STEPS = 16
# A slot has an entry in its sender's row and one in its receiver's, and rows leave up to four times their length
# behind. The leg of a path has two more.
_POOL_ENTRIES_PER_SLOT = 8


@dataclass(frozen=True, eq=False)
class State:
    """Everything that events before `now` have left behind. Moving on makes a new state."""

    program: Program
    history: History

    @staticmethod
    def empty(program: Program) -> "State":
        clock = program.network.clock
        specification = program.specification
        status = np.zeros(1, layout.STATUS)
        status["now"] = -np.inf
        status["clock"] = -np.inf
        status["least_weight"] = np.inf
        status["resolution"] = clock.tick_size
        status["origin"] = clock.origin
        status["directed"] = program.network.directed
        status["one_event_a_step"] = not specification.chooses_dyads or specification.family.counts == "messages"
        status["holds"] = program.holds
        status["one_at_a_time"] = program.network.one_at_a_time
        status["models_ends"] = specification.models_ends
        status["has_functions"] = bool(program.functions)
        only_the_blank_slot = Graph(
            ends=np.zeros((2, 1), np.uint32),
            table=np.zeros(1, np.uint32),
            rows=np.zeros((2, 1, 2), np.int64),
            legs=np.zeros((2, 1, 2), np.int64),
            pool=np.zeros((2, 1), np.uint32),
            used=np.array([1, 0]),
        )
        registers = program.registers.copy()
        registers["offset"] = np.arange(len(registers))
        history = History(
            status=status,
            cells=registers["fill"].copy(),
            registers=registers,
            trackers=program.trackers,
            graph=only_the_blank_slot,
            events=_NO_EVENTS,
            ends=_NO_EVENTS,
            schedule=np.empty(0, layout.SCHEDULED),
            ticks=clock.tick_table,
            log=np.empty(0, layout.LOG_ENTRY),
            partners=np.empty((0, 2), np.int64),
        )
        return State(program, history)

    @property
    def now(self) -> float:
        return float(self.history.status["now"][0])

    @property
    def slots(self) -> int:
        """The listed dyads, and the blank."""
        return int(self.history.graph.used[SLOTS])

    @property
    def listed_ends(self) -> Array:
        """[side, slot]"""
        return self.history.graph.ends[:, : self.slots]

    def under(self, program: Program) -> "State":
        """The same past under the same formula, with more actors or other attributes, or with other dyads listed."""
        registers = program.registers.copy()
        registers["offset"] = self.history.registers["offset"]
        cells = self.history.cells
        if program.lists_all != self.program.lists_all:
            # Whether the blank slot is at risk has changed. The schedule sets that for all the others.
            of_dyads = registers[registers["scope"] == DYAD]
            cells = cells.copy()
            cells[of_dyads["offset"]] = of_dyads["fill"]
        return State(program, self.history._replace(registers=registers, cells=cells))

    def listing(self) -> "State":
        """Under `Program.listing`."""
        return self.under(self.program.listing()) if self.program.pairing else self

    def held(self) -> "State":
        """The same a moment later, from when on only attributes and networks change any statistic."""
        history = self.advance(_NO_EVENTS, np.nextafter(self.now, np.inf)).history
        return State(self.program, with_statistics_held(history))

    def packed(self) -> "State":
        """With no spare room and no spent events, to be sent to a worker."""
        history = self.opened(_NO_EVENTS, self.now, self.now)
        graph = history.graph
        graph = graph._replace(pool=graph.pool[:, : graph.used[POOL_ENTRIES]].copy())
        return State(self.program, history._replace(graph=graph, schedule=history.schedule[:0].copy()))

    def advance(self, records: Array, until: float) -> "State":
        """Take in the events from `now` up to `until`."""
        state, _, _ = self._replay(records, _NO_SEGMENTS, until)
        return state

    def record(self, records: Array, segments: Array, until: float) -> tuple["State", Timeline]:
        """Advance, and keep the steps of the observed segments with the log that leads through them."""
        state, steps, log = self._replay(records, segments, until)
        spreads = np.zeros((len(steps), self.program.spreads, 2))
        counted = state.history.ends if self.program.specification.models_ends else state.history.events
        return state, Timeline(steps, log, counted, spreads)

    def opened(self, records: Array, start: float, until: float, spare_slots: int = 0) -> History:
        """A working copy, with these events still to come."""
        program = self.program
        trackers = self.history.trackers.copy()
        status = self.history.status.copy()
        held = self.history.events[self._drop_spent(trackers, of_ends=False) : status["events"][0]]
        ends = self.history.ends
        if program.holds:
            ends = joined([ends[self._drop_spent(trackers, of_ends=True) : status["ends"][0]], end_records(records)])
            ends = ends[np.argsort(ends["time"], kind="stable")]
        status["ends"] = len(ends)
        status["ended"] = count_before(ends, start)
        status["happened"] = len(held)
        status["events"] = len(held) + len(records)
        status["now"] = start
        for cursor in ("logged", "scheduled", "segment", "steps"):
            status[cursor] = 0
        history = self.history._replace(
            status=status,
            trackers=trackers,
            events=joined([held, records]) if len(held) else np.ascontiguousarray(records),
            ends=ends,
            schedule=outside_changes(program, start, until),
        )

        scheduled = history.schedule["register"]
        to_be_listed = int((program.registers["scope"][scheduled[scheduled != layout.NO_REGISTER]] == DYAD).sum())
        slots = max(self.slots, to_be_listed) + spare_slots + _SPARE_SLOTS
        self._require_memory(slots * program.bytes_per_copied_slot, f"{slots:,} dyads")
        return resized(history, len(program.network.roster), slots)

    def _drop_spent(self, trackers: Array, of_ends: bool) -> int:
        """How many of the first events, or ends, nothing needs any more. The trackers' cursors are moved back by that.

        The others are still to enter a tracker, or are held by a window, a function or the latest time point.
        """
        declared = self.program.trackers
        enters_here = (declared["phase"] == Phase.FINISHED) == of_ends
        leaves_here = (declared["phase"] != Phase.STARTED) == of_ends
        holds_events = np.isfinite(declared["leave"]) | (declared["rule"] >= Rule.FUNCTION)
        following = follows_events(declared)
        needed = (
            trackers["entered"][following & enters_here],
            trackers["left"][following & leaves_here & holds_events],
        )
        spent = int(np.concatenate(needed).min())
        for cursor, is_here in (("entered", enters_here), ("left", leaves_here)):
            trackers[cursor] = np.maximum(trackers[cursor] - spent * is_here, 0)
        return spent

    def _replay(self, records: Array, segments: Array, until: float) -> tuple["State", Array, Array]:
        """The state at `until`, the steps of the segments, and the log of changes from the first of those on."""
        start = min(records["time"][:1].min(initial=until), segments["begin"][:1].min(initial=until))
        history = self.opened(records, start, until, min(2 * len(records), _MOST_SLOTS_AHEAD))
        room_for_changes = len(history.schedule) + _SPARE_CHANGES
        room_for_steps = _SPARE_STEPS
        if len(segments):
            room_for_changes += len(records) * int(
                (~np.isin(history.trackers["rule"], (Rule.CLOCK, Rule.ELAPSED))).sum()
            )
            room_for_steps += len(records) + len(history.ends) + len(segments)
        history = history._replace(log=np.empty(room_for_changes, layout.LOG_ENTRY))
        steps = np.empty(room_for_steps, layout.STEP)
        status = history.status[0]

        def interruptions() -> Iterator[int]:
            while (outcome := replay(history, segments, until, steps)) != layout.DONE:
                yield outcome

        for _ in track(interruptions(), "Replaying the history", None):
            raise_if_stopped()
            if not status["steps"]:
                status["logged"] = 0  # what came before the first step is never walked
            if status["steps"] + 2 > len(steps):
                steps = lengthened(steps, status["steps"], 2 * len(steps))
            history = self.attended_to(history)
        log = history.log[: status["logged"]]
        return State(self.program, history._replace(log=log[:0].copy())), steps[: status["steps"]], log

    def attended_to(self, history: History, simulating: bool = False) -> History:
        """Do whatever a kernel stopped for: grow its arrays, and call the functions of the history."""
        status = history.status[0]
        history = self._with_room(history, simulating)
        for row in np.flatnonzero(history.trackers["is_outdated"]).tolist():
            register, ends, values = changed_values(self.program, history, row)
            status["wanted_slots"] = history.graph.used[SLOTS] + len(values)
            status["wanted_log"] = status["logged"] + len(values)
            history = self._with_room(history, simulating)
            set_values(history, register, ends, values)
            history.trackers["is_outdated"][row] = False
        return history

    def _with_room(self, history: History, simulating: bool) -> History:
        """With the room that the status asks for. It is refused if memory cannot hold that."""
        status = history.status[0]
        copies = thread_count() if simulating else 1  # the draws in other threads grow alike
        if status["wanted_log"] > len(history.log):
            logged = int(status["logged"])
            self._require_memory(copies * 2 * logged * layout.LOG_ENTRY.itemsize, f"{logged:,} changes")
            history = history._replace(log=lengthened(history.log, logged, 2 * int(status["wanted_log"])))
        if status["wanted_slots"] > history.graph.ends.shape[1]:
            used = int(history.graph.used[SLOTS])
            slots = int(status["wanted_slots"]) + used
            program = self.program
            size = copies * slots * program.bytes_per_copied_slot
            if not simulating:
                # Only the history has spare room. Views are made for the slots that are used in the end.
                size = (slots - used) * program.bytes_per_stored_slot + status["wanted_slots"] * program.bytes_per_slot
            self._require_memory(size, f"{used:,} dyads")
            history = resized(history, len(history.partners), slots)
        return history

    def _require_memory(self, size: float, reached: str) -> None:
        way_out = "Keep fewer events, with between() or top_actors()."
        spreading = (Rule.RANK, Rule.PATHS, Rule.CYCLES, Rule.OVERLAP, Rule.FOLLOWS)
        for term in self.program.specification.terms:
            if any(tracker.rule in spreading for factor in term.all_factors for tracker in factor.trackers):
                way_out += f" Or leave out {term.label}, of which each event changes many dyads."
                break
        limits.require_memory(
            size, f"The history has reached {reached}, and going on", way_out + self.program.thread_advice
        )


def with_statistics_held(history: History) -> History:
    """Where no event ever enters a window or leaves one, none changes anything but who is at risk."""
    trackers = history.trackers.copy()
    of_statistics = trackers["rule"] != Rule.HOLD
    trackers["enter"][of_statistics] = np.inf
    trackers["leave"][of_statistics] = np.inf
    return history._replace(trackers=trackers)


def lengthened(records: Array, used: int, length: int) -> Array:
    """A longer array that begins with the first `used` of these records."""
    longer = np.empty(length, records.dtype)
    # Bytes copy many times faster than records do.
    longer[:used].view(np.uint8)[:] = records[:used].view(np.uint8)
    return longer


def resized(history: History, actors: int, slots: int) -> History:
    """A copy of the cells and the graph with room for this many actors and slots."""
    old = history.registers
    known_actors = len(history.partners)
    scopes = [old["scope"] == DYAD, old["scope"] == ACTOR]
    lengths = np.select(scopes, [slots, actors + 1], 1)
    lengths_in_use = np.select(scopes, [history.graph.used[SLOTS], known_actors], 1)
    registers = old.copy()
    registers["offset"] = np.cumsum(lengths) - lengths
    cells = np.repeat(old["fill"], lengths)
    for source, target, length in zip(old["offset"], registers["offset"], lengths_in_use, strict=True):
        cells[target : target + length] = history.cells[source : source + length]
    has_legs = bool(np.isin(history.trackers["rule"], (Rule.PATHS, Rule.CYCLES)).any())
    graph = _resized_graph(history.graph, known_actors, actors, slots, (1 + has_legs) * _POOL_ENTRIES_PER_SLOT * slots)
    return history._replace(cells=cells, registers=registers, graph=graph, partners=np.full((actors, 2), -1))


def _resized_graph(graph: Graph, known_actors: int, actors: int, slots: int, entries: int) -> Graph:
    used_slots, used_entries = graph.used
    ends = np.empty((2, slots), np.uint32)
    ends[:, :used_slots] = graph.ends[:, :used_slots]
    ends[:, 0] = actors  # the blank slot joins the blank actor to itself
    pool = np.empty((2, entries), np.uint32)
    pool[:, :used_entries] = graph.pool[:, :used_entries]
    rows, legs = np.zeros((2, 2, actors + 1, 2), np.int64)
    rows[:, :known_actors] = graph.rows[:, :known_actors]
    legs[:, :known_actors] = graph.legs[:, :known_actors]

    # The hash table's length is a power of two, and it is at most two thirds full.
    table_length = 1 << (3 * slots // 2).bit_length()
    if table_length == len(graph.table):
        return Graph(ends, graph.table.copy(), rows, legs, pool, graph.used.copy())
    grown = Graph(ends, np.zeros(table_length, np.uint32), rows, legs, pool, graph.used.copy())
    rehash(grown)
    return grown
