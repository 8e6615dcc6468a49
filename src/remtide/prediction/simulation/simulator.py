"""Running the simulator from a state, once for each draw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.clock import Clock
from remtide.data.events import EVENT, Events
from remtide.effects.specification import Specification
from remtide.engine.kernels import layout
from remtide.engine.kernels.history import replay
from remtide.engine.kernels.layout import BLOCK, DYAD, RECEIVER, SENDER, History, View
from remtide.engine.state import State, lengthened, resized, with_statistics_held
from remtide.engine.views import make_view
from remtide.prediction.simulation.kernels.ordering import ORDERING, Pool, order_events
from remtide.prediction.simulation.kernels.proposals import PROGRESS, Proposals
from remtide.prediction.simulation.kernels.running import run_events
from remtide.support import limits
from remtide.support.arrays import Array, within_runs
from remtide.support.errors import RemtideError, option
from remtide.support.parallel import stop_flag, thread_count

UNLIMITED = 2**62
_MOST_MARKS = 5000
_PROPOSAL_BYTES = 32  # for each listed dyad
_ACTOR_BYTES = 300

# Room that arrays get at first. They grow if it is not enough.
_SLOTS_PER_EVENT = 4
_MOST_SLOTS_AHEAD = 50_000
_CHANGES_PER_ACTOR = 8
_SPARE_CHANGES = 4096
_SPARE_EVENTS = 64


@dataclass(frozen=True)
class Draw:
    records: Array
    stopped_in: int | None = None  # the batch in which it exploded
    blamed: str = ""  # the term that then added most to the rate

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

    def __post_init__(self) -> None:
        require_whole_events(self.specification)

    @property
    def specification(self) -> Specification:
        return self.state.program.specification

    @cached_property
    def _template(self) -> History:
        """The history at the start, with the attributes of that moment taken in once for all draws."""
        start = self.segments["begin"][0]
        end = self.segments["end"][-1]
        spare_slots = min(_SLOTS_PER_EVENT * self.expected, _MOST_SLOTS_AHEAD)
        history = self.state.opened(np.empty(0, EVENT), start, end if np.isfinite(end) else start, spare_slots)
        history = history._replace(
            log=np.empty(_CHANGES_PER_ACTOR * len(history.partners) + _SPARE_CHANGES, layout.LOG_ENTRY)
        )
        just_after = np.nextafter(start, np.inf)
        while replay(history, self.segments[:0], just_after, np.empty(2, layout.STEP)) != layout.DONE:
            history = self.state.attended_to(history)
            history.status["logged"] = 0
        history.status["logged"] = 0
        self._require_room_for_draws(history)
        return with_statistics_held(history) if self.hold else history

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
        history = self._fresh_history()
        first = int(history.status["events"][0])
        coefs = np.ascontiguousarray(self.specification.with_offsets(coefs))
        times = np.empty(0) if self.times is None else self.times
        random = np.array([seed], np.uint64)
        progress = np.zeros(1, PROGRESS)
        progress["now"] = -np.inf
        progress["batch"] = -1
        progress["most_in_batch"] = self.most_in_batch
        progress["most"] = self.most if self.times is None else len(times)

        view, proposals = self._readers(history, progress, random)
        while True:
            outcome = run_events(history, view, proposals, self.segments, coefs, caps, times, self.marks)
            made = int(history.status["events"][0])
            if outcome in (layout.DONE, layout.EXPLODED):
                break
            if stop_flag()[0]:
                raise KeyboardInterrupt
            if made == len(history.events):
                history = history._replace(events=lengthened(history.events, made, 2 * made))
            # Nothing is due any more after a function has been called, so the kernel has to be told to look again.
            progress["rebuild"] |= history.trackers["is_outdated"].any()
            history = self.state.attended_to(history, simulating=True)
            if history.cells is not view.cells:
                view, proposals = self._readers(history, progress, random)

        records = history.events[first:made]
        if outcome == layout.DONE:
            return Draw(records)
        batch = int(progress["batch"][0])
        blamed = self.specification.terms[_largest_term(view, progress[0], coefs[batch])]
        return Draw(records, batch, blamed.name)

    def ordered(self, planned: Array, coefs: Array, seed: int) -> Draw:
        """These events, of `kernels.ordering.PLANNED`, in the order and with the types that the coefficients favour."""
        history = self._fresh_history()
        first = int(history.status["events"][0])
        history = history._replace(events=lengthened(history.events, first, first + len(planned)))
        coefs = np.ascontiguousarray(self.specification.with_offsets(coefs))
        pool = Pool(
            progress=np.zeros(1, ORDERING),
            random=np.array([seed], np.uint64),
            members=np.zeros(BLOCK, np.int64),
            first_logs=np.zeros(BLOCK),
            logs=np.zeros(BLOCK),
            by_layer=np.zeros((BLOCK, self.specification.layers)),
            spread=np.zeros((self.state.program.spreads, 2)),
        )
        view = self._view(history)
        while order_events(history, view, pool, planned, coefs, self.marks) != layout.DONE:
            if stop_flag()[0]:
                raise KeyboardInterrupt
            history = self.state.attended_to(history, simulating=True)
            if history.cells is not view.cells:
                view = self._view(history)
        return Draw(history.events[first:])

    def _view(self, history: History) -> View:
        """Of the history's own cells."""
        slots = history.graph.ends.shape[1]
        return make_view(self.state.program, history, history.cells, int(history.status["logged"][0]), slots)

    def _fresh_history(self) -> History:
        template = self._template
        held = int(template.status["events"][0])
        return resized(template, len(template.partners), template.graph.ends.shape[1])._replace(
            status=template.status.copy(),
            trackers=template.trackers.copy(),
            events=lengthened(template.events, held, held + 2 * self.expected + _SPARE_EVENTS),
            log=np.empty_like(template.log),
        )

    def _readers(self, history: History, progress: Array, random: Array) -> tuple[View, Proposals]:
        """A view, and bounds that are still to be built."""
        program = self.state.program
        slots = history.graph.ends.shape[1]
        view = self._view(history)
        if self.actor_effects is not None:
            view.actor_effects[:, :-1] = self.actor_effects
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
    if unsaid := specification.unsaid:
        raise RemtideError(
            f"{option('model', specification.family.name)} does not say {unsaid}, so it cannot be simulated. "
            f"Use {option('model', 'actor')}."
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
    parts = np.concatenate([[0.0], of_sender, of_receiver, view.dyad_parts[1:, slot]])
    terms = view.terms
    values = terms["gain"] * (parts[terms["parts"]].sum(axis=1) + terms["blank"]) + terms["shift"]
    return int(np.argmax(coef * values))


def marks_before(events: Events, start: float) -> Array:
    """Events whose weights and types are lent to simulated ones: the latest before the start, if there are any."""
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


def require_calm(draw: Draw, clock: Clock) -> None:
    if draw.exploded:
        raise RemtideError(
            f"The simulation exploded at {clock.show(draw.records['time'][-1])}, after {len(draw.records):,} events; "
            f'{draw.blamed!r} added most to the rate. Lower its coefficient, or give it scaling="log" or a half_life.'
        )
