"""Running the simulator from a state, once for each draw."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol, TypeAlias

import numpy as np

from remtide.data.clock import Clock
from remtide.data.durations import without_overlaps
from remtide.data.events import EVENT, Events
from remtide.effects.specification import Specification
from remtide.engine.kernels import layout
from remtide.engine.kernels.layout import BLOCK, DYAD, RECEIVER, SENDER, History, View
from remtide.engine.state import State
from remtide.prediction.simulation.copies import copy_of, template_of, view_of, with_room_for
from remtide.prediction.simulation.kernels.ordering import ORDERING, Pool, order_events
from remtide.prediction.simulation.kernels.proposals import PROGRESS, Proposals
from remtide.prediction.simulation.kernels.running import run_events
from remtide.support import limits
from remtide.support.arrays import Array, within_runs
from remtide.support.errors import RemtideError, option
from remtide.support.parallel import in_threads, stop_flag, thread_count

UNLIMITED = 2**62
# A simulated batch has exploded at so many times the events of the busiest observed one, but never below the second.
_EXPLOSION = 20
_LEAST_EXPLOSION = 2000
_MOST_MARKS = 5000
_PROPOSAL_BYTES = 32  # for each listed dyad
_ACTOR_BYTES = 300

_SPARE_EVENTS = 64

# It takes the arguments of `kernels.running.advance`, and is called again for as long as that would be.
Run: TypeAlias = Callable[[History, View, Proposals, Array, Array, Array, Array, Array], int]


class Extension(Protocol):
    """What is simulated of each event beside its time and its dyad: its end, or the rest of its message."""

    @property
    def room(self) -> int:
        """The most records that one event makes."""

    @property
    def makes_messages(self) -> bool: ...

    def begin(self, history: History) -> Run:
        """For one draw, which works on this history."""


@dataclass(frozen=True)
class Draw:
    records: Array
    stopped_in: int | None = None  # the batch in which it exploded
    blamed: str = ""  # the term that then added most to the rate
    has_messages: bool = False  # the records say which of them belong together

    @property
    def count(self) -> int:
        """The number of its events, or of its messages."""
        return len(np.unique(self.records["message"])) if self.has_messages else len(self.records)

    @property
    def exploded(self) -> bool:
        return self.stopped_in is not None


@dataclass(frozen=True, eq=False)
class Simulator:
    """Simulates the segments, starting each time from the same state."""

    state: State
    segments: Array
    marks: Array  # from `marks_before`
    expected: int  # events in a draw, roughly; it only sizes arrays
    most_in_batch: int  # at so many events a draw has exploded
    most: int = UNLIMITED  # at so many it is done
    times: Array | None = None  # of the events, under ordinal timing
    hold: bool = False  # statistics stay as they are at the start
    actor_effects: Array | None = None  # [side, actor]: random effects
    extension: Extension | None = None

    def __post_init__(self) -> None:
        require_whole_events(self.specification)
        # Proposals take an unlisted dyad's rate for its sender's weight times its receiver's.
        object.__setattr__(self, "state", self.state.listing())

    @property
    def specification(self) -> Specification:
        return self.state.program.specification

    @cached_property
    def _template(self) -> History:
        history = template_of(self.state, self.segments, self.expected, self.hold)
        self._require_room_for_draws(history)
        return history

    def _require_room_for_draws(self, template: History) -> None:
        """Each thread works on a copy of its own."""
        slots = template.graph.ends.shape[1]
        of_dyads = slots * (self.state.program.bytes_per_copied_slot + _PROPOSAL_BYTES)
        one_draw = of_dyads + len(template.partners) * _ACTOR_BYTES + 2.0 * self.expected * EVENT.itemsize
        limits.require_memory(
            thread_count() * one_draw,
            f"Simulating a network of {slots:,} listed dyads",
            "Set REMTIDE_THREADS=1." if limits.fits_in_memory(one_draw) else "Fit fewer actors, with top_actors().",
        )

    def draw(self, coefs: Array, caps: Array, seed: int) -> Draw:
        """One history, under coefficients [batch, coefficient] and a bound on each batch's log rates."""
        room = self.extension.room if self.extension else 1
        history = copy_of(self._template, 2 * self.expected + room + _SPARE_EVENTS)
        run = self.extension.begin(history) if self.extension else run_events
        first = int(history.status["events"][0])
        coefs = np.ascontiguousarray(self.specification.with_offsets(coefs))
        times = np.empty(0) if self.times is None else self.times
        random = np.array([seed], np.uint64)
        progress = np.zeros(1, PROGRESS)
        progress["now"] = -np.inf
        progress["until"] = np.inf
        progress["batch"] = -1
        progress["most_in_batch"] = self.most_in_batch
        progress["most"] = self.most if self.times is None else len(times)

        view, proposals = self._readers(history, progress, random)
        while True:
            outcome = run(history, view, proposals, self.segments, coefs, caps, times, self.marks)
            made = int(history.status["events"][0])
            if outcome in (layout.DONE, layout.EXPLODED):
                break
            if stop_flag()[0]:
                raise KeyboardInterrupt
            if made + room > len(history.events):
                history = with_room_for(history, made + room)
            # Nothing is due any more after a function has been called, so the kernel has to be told to look again.
            progress["rebuild"] |= history.trackers["is_outdated"].any()
            history = self.state.attended_to(history, simulating=True)
            if history.cells is not view.cells:
                view, proposals = self._readers(history, progress, random)

        records = self._finished(history.events[first:made])
        has_messages = bool(self.extension and self.extension.makes_messages)
        if outcome == layout.DONE:
            return Draw(records, has_messages=has_messages)
        batch = int(progress["batch"][0])
        blamed = self.specification.terms[_largest_term(view, progress[0], coefs[batch])]
        return Draw(records, batch, blamed.name, has_messages)

    def ordered(self, planned: Array, coefs: Array, seed: int) -> Draw:
        """These events, of `kernels.ordering.PLANNED`, in the order and with the types that the coefficients favour."""
        history = copy_of(self._template, len(planned))
        first = int(history.status["events"][0])
        is_of_dyads = [term.adds_over_members for term in self.specification.terms]
        coefs = np.ascontiguousarray(self.specification.with_offsets(coefs) * is_of_dyads)
        pool = Pool(
            progress=np.zeros(1, ORDERING),
            random=np.array([seed], np.uint64),
            members=np.zeros(BLOCK, np.int64),
            first_logs=np.zeros(BLOCK),
            logs=np.zeros(BLOCK),
            by_layer=np.zeros((BLOCK, self.specification.layers)),
            spread=np.zeros((self.state.program.spreads, 2)),
        )
        view = view_of(self.state, history)
        while order_events(history, view, pool, planned, coefs, self.marks) != layout.DONE:
            if stop_flag()[0]:
                raise KeyboardInterrupt
            history = self.state.attended_to(history, simulating=True)
            if history.cells is not view.cells:
                view = view_of(self.state, history)
        records = history.events[first:]
        network = self.state.program.network
        return Draw(without_overlaps(records, network.one_at_a_time) if network.lasting else records)

    def _finished(self, records: Array) -> Array:
        """An event that is still going on lasts as long as the network was observed."""
        if not (self.state.program.holds and len(records)):
            return records
        end = self.segments["end"][-1]
        if not np.isfinite(end):
            end = self.state.program.network.clock.just_after(float(records["time"][-1]))
        records["end"][np.isinf(records["end"])] = end
        return records

    def _readers(self, history: History, progress: Array, random: Array) -> tuple[View, Proposals]:
        """A view, and bounds that are still to be built."""
        program = self.state.program
        slots = history.graph.ends.shape[1]
        view = view_of(self.state, history, self.actor_effects)
        progress["rebuild"] = True
        actors = view.actor_effects.shape[1]
        layers = self.specification.layers
        return view, Proposals(
            progress=progress,
            random=random,
            reference=np.zeros(len(view.coef)),
            largest=np.zeros(len(view.coef)),
            bounds=np.zeros((2, actors)),
            log_scales=np.zeros(2),
            actor_trees=np.zeros((2, _tree_nodes(actors))),
            slot_tree=np.zeros(_tree_nodes(slots)),
            inflation=np.zeros(layers),
            layer_logs=np.zeros(layers),
            sender_logs=np.zeros(layers * actors),
            receiver_logs=np.zeros(layers * actors),
            spread=np.zeros((program.spreads, 2)),
        )


def require_whole_events(specification: Specification) -> None:
    if specification.models_ends:
        raise RemtideError(f"Ends alone cannot be simulated. Fit the starts, with these as their {option('ending')}.")
    if unsaid := specification.unsaid:
        whole = "actor" if specification.family.counts == "events" else "multicast"
        raise RemtideError(
            f"{option('model', specification.family.name)} does not say {unsaid}, so it cannot be simulated. "
            f"Use {option('model', whole)}."
        )


def _tree_nodes(leaves: int) -> int:
    return 2 << leaves.bit_length()


def _largest_term(view: View, progress: np.void, coef: Array) -> int:
    """The term that added most to the last event's log rate."""
    sender = progress["sender"]
    receiver = progress["receiver"]
    ends = view.graph.ends[:, : view.setup["slots"][0]]
    slot = np.argmax((ends[SENDER] == sender) & (ends[RECEIVER] == receiver))
    first = view.setup["part_start"][0]
    of_sender = view.actor_parts[first[SENDER] : first[RECEIVER], sender]
    of_receiver = view.actor_parts[first[RECEIVER] : first[DYAD], receiver]
    # Part 0 stands for one that a term lacks.
    parts = np.concatenate([[0.0], of_sender, of_receiver, view.dyad_parts[slot, 1:]])
    terms = view.terms
    values = terms["gain"] * (parts[terms["parts"]].sum(axis=1) + terms["blank"]) + terms["shift"]
    return int(np.argmax(coef * values))


def marks_before(events: Events, start: float) -> Array:
    """Events that lend simulated ones their weights, types and durations: the latest before the start, if any."""
    marks = events.records[: events.before(start)][-_MOST_MARKS:]
    if len(marks) < 2:
        marks = events.records[:_MOST_MARKS]
    if len(marks):
        return marks.copy()
    one_of_each_type = np.zeros(len(events.types) or 1, EVENT)
    one_of_each_type["weight"] = 1.0
    one_of_each_type["type"] = np.arange(len(one_of_each_type))
    return one_of_each_type


def even_times(clock: Clock, segments: Array, counts: Array) -> Array:
    """Times for ordinal events: each batch's number of them, spread evenly over its observed time."""
    lengths = segments["end"] - segments["begin"]
    observed = np.bincount(segments["batch"], lengths, len(counts))
    batch = np.repeat(np.arange(len(counts)), counts)
    within = (within_runs(counts) + 0.5) / counts[batch]
    elapsed = (np.cumsum(observed) - observed)[batch] + within * observed[batch]
    segment = np.searchsorted(np.cumsum(lengths), elapsed)
    return clock.tick_start(segments["end"][segment] - (np.cumsum(lengths)[segment] - elapsed))


def explosion_limit(counts: Array) -> int:
    """The number of events at which a simulated batch has exploded, given those of the observed ones."""
    return max(_EXPLOSION * int(counts.max(initial=0)), _LEAST_EXPLOSION)


def calm_draw(simulator: Simulator, coefs: Array, caps: Array, seed: int, clock: Clock) -> Draw:
    """One draw, which is refused if it explodes."""
    # It runs in another thread, so that this one hears Ctrl-C.
    draw = next(in_threads(partial(simulator.draw, coefs, caps), [seed]))
    if draw.exploded:
        raise RemtideError(
            f"The simulation exploded at {clock.show(draw.records['time'][-1])}, after {len(draw.records):,} events; "
            f'{draw.blamed!r} added most to the rate. Lower its coefficient, or give it scaling="log" or a half_life.'
        )
    return draw
