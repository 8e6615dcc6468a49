"""Running the simulator from a state, once for each draw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.events import EVENT
from remtide.engine.kernels import layout
from remtide.engine.kernels.history import replay
from remtide.engine.kernels.layout import DYAD, RECEIVER, SENDER, History, View
from remtide.engine.state import State, resized
from remtide.engine.views import make_view
from remtide.prediction.simulation.kernels.proposals import RUN, Proposals
from remtide.prediction.simulation.kernels.running import run_events
from remtide.support import limits
from remtide.support.arrays import Array, within_runs
from remtide.support.errors import RemtideError
from remtide.support.parallel import stop_flag, thread_count

UNLIMITED = 2**62
_MARKS = 5000
_PROPOSAL_BYTES = 32  # for each listed dyad
_ACTOR_BYTES = 300


@dataclass(frozen=True)
class Draw:
    records: Array
    bounded: int  # events whose dyad's rate the bound had lowered
    stopped_in: int = -1  # the batch in which it exploded
    blamed: str = ""


@dataclass(frozen=True, eq=False)
class Simulator:
    """Simulates the segments, starting each time from the same state."""

    state: State
    segments: Array
    expected: int  # events in a draw, roughly; it only sizes arrays
    most_in_batch: int
    most: int = UNLIMITED
    times: Array | None = None  # of the events, under ordinal timing
    hold: bool = False  # statistics stay as they are at the start
    actor_effects: Array | None = None  # [side, actor]: random effects

    def __post_init__(self) -> None:
        model = self.state.program.model
        if unsaid := model.unsaid:
            raise RemtideError(
                f'model="{model.family.name}" does not say {unsaid}, so it cannot be simulated. Use model="actor".'
            )

    @cached_property
    def _template(self) -> History:
        """The history at the start, with the attributes of that moment taken in once for all draws."""
        state, start, end = self.state, self.segments["begin"][0], self.segments["end"][-1]
        history = state.opened(np.empty(0, EVENT), start, end if end < 1e300 else start, min(4 * self.expected, 50_000))
        history = history._replace(log=np.empty(8 * len(history.partners) + 4096, layout.CHANGE))
        while replay(history, self.segments[:0], np.nextafter(start, np.inf), np.empty(2, layout.STEP)) != layout.DONE:
            history = state.with_room(history)
            history.status["logged"] = 0
        history.status["logged"] = 0
        self._require_room_for_draws(history)
        return history._replace(trackers=history.trackers[:0]) if self.hold else history

    def _require_room_for_draws(self, template: History) -> None:
        """Each thread works on a copy of its own."""
        program, slots = self.state.program, template.graph.ends.shape[1]
        copies = slots * (program.bytes_per_copied_slot + _PROPOSAL_BYTES) + len(template.partners) * _ACTOR_BYTES
        one_draw = copies + 2.0 * self.expected * EVENT.itemsize
        limits.require_memory(
            thread_count() * one_draw,
            f"Simulating a network of {slots:,} listed dyads",
            "Set REMTIDE_THREADS=1." if limits.fits_in_memory(one_draw) else "Fit fewer actors, with top_actors().",
        )

    @cached_property
    def marks(self) -> Array:
        """Events whose weights and types are lent to simulated ones: the latest before the start, if any."""
        events = self.state.program.model.events
        past = events.records[: events.before(self.segments["begin"][0])][-_MARKS:]
        past = past if len(past) > 1 else events.records[:_MARKS]
        return (
            past.copy()
            if len(past)
            else np.array([(0, 1, 0, 0, code) for code in range(len(events.types) or 1)], EVENT)
        )

    def draw(self, coefs: Array, caps: Array, seed: int) -> Draw:
        """One history, under coefficients [batch, coefficient] and a bound on each batch's log rates."""
        template = self._template
        program, first = self.state.program, int(template.status["events"][0])
        history = resized(template, len(template.partners), template.graph.ends.shape[1])._replace(
            status=template.status.copy(),
            trackers=template.trackers.copy(),
            events=_with_room(template.events, first, first + 2 * self.expected + 64),
            log=np.empty_like(template.log),
        )
        run, random = np.zeros(1, RUN), np.array([seed], np.uint64)
        times = np.empty(0) if self.times is None else self.times
        run["now"], run["batch"], run["most_in_batch"] = -np.inf, -1, self.most_in_batch
        run["most"] = self.most if self.times is None else len(times)
        coefs, cells = np.ascontiguousarray(program.model.with_offsets(coefs)), None
        while True:
            if cells is not history.cells:
                cells, run["rebuild"] = history.cells, True
                view = make_view(program, history, cells, int(history.status["logged"][0]), history.graph.ends.shape[1])
                view.actor_effects[:, :-1] = 0.0 if self.actor_effects is None else self.actor_effects
                proposals = _proposals(view, run, random, program.spreads)
            outcome = run_events(history, view, proposals, self.segments, coefs, caps, times, self.marks)
            made = int(history.status["events"][0])
            if outcome in (layout.DONE, layout.EXPLODED):
                break
            if stop_flag()[0]:
                raise KeyboardInterrupt
            if made == len(history.events):
                history = history._replace(events=_with_room(history.events, made, 2 * made))
            history = self.state.with_room(history, simulating=True)
        records, bounded = history.events[first:made], int(run["bounded"][0])
        if outcome == layout.DONE:
            return Draw(records, bounded)
        batch = int(run["batch"][0])
        return Draw(records, bounded, batch, program.model.terms[_largest_term(view, run[0], coefs[batch])].name)


def _with_room(events: Array, used: int, size: int) -> Array:
    longer = np.zeros(size, EVENT)
    longer[:used] = events[:used]
    return longer


def _proposals(view: View, run: Array, random: Array, spreads: int) -> Proposals:
    actors, layers, parts = view.actor_effects.shape[1], int(view.setup["layers"][0]), len(view.coef)
    actor_nodes, slot_nodes = (2 << size.bit_length() for size in (actors, view.dyad_parts.shape[1]))
    return Proposals(
        run,
        random,
        np.zeros(parts),
        np.zeros(parts),
        np.zeros((2, actors)),
        np.zeros(2),
        np.zeros((2, actor_nodes)),
        np.zeros(slot_nodes),
        np.zeros(layers),
        np.zeros(layers),
        np.zeros(layers * actors),
        np.zeros(layers * actors),
        np.zeros((spreads, 2)),
    )


def _largest_term(view: View, run: np.void, coef: Array) -> int:
    """The term that added most to the last event's log rate."""
    ends = view.graph.ends[:, : view.setup["slots"][0]]
    slot = np.argmax((ends[SENDER] == run["sender"]) & (ends[RECEIVER] == run["receiver"]))
    first = view.setup["part_start"][0]
    parts = np.concatenate(
        [
            [0.0],
            view.actor_parts[first[SENDER] : first[RECEIVER], run["sender"]],
            view.actor_parts[first[RECEIVER] : first[DYAD], run["receiver"]],
            view.dyad_parts[1:, slot],
        ]
    )
    terms = view.terms
    return int(
        np.argmax(coef * (terms["gain"] * (parts[terms["parts"]].sum(axis=1) + terms["blank"]) + terms["shift"]))
    )


def even_times(state: State, segments: Array, counts: Array) -> Array:
    """Times for ordinal events: each batch's number of them, spread evenly over its observed time."""
    lengths = segments["end"] - segments["begin"]
    observed = np.bincount(segments["batch"], lengths, len(counts))
    batch = np.repeat(np.arange(len(counts)), counts)
    within = (within_runs(counts) + 0.5) / counts[batch]
    elapsed = (np.cumsum(observed) - observed)[batch] + within * observed[batch]
    at = np.searchsorted(np.cumsum(lengths), elapsed)
    return state.program.model.events.clock.tick_start(segments["end"][at] - (np.cumsum(lengths)[at] - elapsed))
