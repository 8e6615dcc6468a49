"""How likely each event was among its candidates, and which candidates are likely next."""

from dataclasses import dataclass

import numpy as np

from remtide.data.roster import RECEIVER
from remtide.engine.kernels.choosing import CHOICE, RANKED, Scratch, rank_events
from remtide.engine.parameters import Parameters
from remtide.engine.pieces import USUAL_PIECES
from remtide.engine.replay import Replay
from remtide.support.arrays import Array
from remtide.support.parallel import in_threads
from remtide.support.progress import track

_WORK_OF_A_PIECE = 2e7  # candidates, so that Ctrl-C is heard
_LEAST_PIECE = 64  # choices


@dataclass(frozen=True)
class Ranks:
    """Every field is [event]. The events are in the order of time, and within a time of sender."""

    events: Array
    choice: Array  # events with the same number had the same candidates, in the same state
    log_probability: Array
    above: Array  # candidates with a higher probability
    tied: Array  # with the same, the event's own among them
    candidates: Array


@dataclass(frozen=True)
class Chooser:
    """Reads the choices of a replay under given coefficients.

    With `among_dyads`, an event's candidates are all dyads. Otherwise they are its sender's receivers, or in a model of
    who sends the senders. Where types compete, a candidate comes with each type.
    """

    replay: Replay
    coefs: Array  # [batch or 1, coefficient]
    actor_effects: Array | None = None
    among_dyads: bool = False

    def ranks(self, steps: Array, most: int | None = None) -> Ranks:
        """Of the events of these steps, or of only so many evenly spaced ones."""
        replay = self.replay
        steps, events = replay.events_of(steps)
        chosen = np.lexsort((events["sender"], events["time"]))
        if most is not None:
            chosen = chosen[spread_out(len(chosen), most)]
        steps = steps[chosen]
        events = events[chosen]

        begins = np.diff(events["time"], prepend=-np.inf) > 0
        if RECEIVER in replay.specification.chosen_sides and not self.among_dyads:
            begins |= np.diff(events["sender"], prepend=-1) != 0
        firsts = np.flatnonzero(begins)
        choices = np.zeros(len(firsts), CHOICE)
        choices["step"] = steps[firsts]
        choices["sender"] = events["sender"][firsts]
        choices["first"] = firsts
        choices["last"] = np.append(firsts[1:], len(events))[: len(firsts)]
        ranked = np.zeros(len(events), RANKED)
        ranked["sender"] = events["sender"]
        ranked["receiver"] = events["receiver"]
        ranked["layer"] = replay.specification.layers_of(events)

        candidates = len(replay.network.roster) + self.among_dyads * replay.final.slots
        size = max(min(len(choices) // USUAL_PIECES, int(_WORK_OF_A_PIECE / candidates)), _LEAST_PIECE)
        pieces = [choices[first : first + size] for first in range(0, len(choices), size)]
        for _ in track(in_threads(lambda piece: self._read(piece, ranked), pieces), "Ranking the events", len(pieces)):
            pass

        # An undirected pair is listed both ways.
        listings = 2 if self.among_dyads and not replay.network.directed else 1
        return Ranks(
            events,
            choice=np.cumsum(begins) - 1,
            log_probability=ranked["log_probability"] + np.log(listings),
            above=ranked["above"] / listings,
            tied=(ranked["not_below"] - ranked["above"]) / listings,
            candidates=ranked["candidates"] / listings,
        )

    @staticmethod
    def ranks_in_batch(replay: Replay, batch: int, parameters: Parameters, most: int) -> Ranks:
        """Of at most so many of its events, each among the candidates that the model itself gave it."""
        chooser = Chooser(replay, parameters.coef, parameters.actor_effects, replay.specification.chooses_dyads)
        return chooser.ranks(replay.steps_of(batch), most)

    def log_probabilities(self, step: int, sender: int) -> Array:
        """At a step: [layer, receiver] for this sender; among dyads, or in a model of who sends, [1, sender]."""
        actors = len(self.replay.network.roster)
        scratch = self._read(np.array([(step, sender, 0, 0)], CHOICE), np.zeros(0, RANKED))
        if self.among_dyads:
            return scratch.senders[None]
        return scratch.row[:-1].reshape(-1, actors)

    def _read(self, choices: Array, ranked: Array) -> Scratch:
        replay = self.replay
        specification = replay.specification
        actors = len(replay.network.roster)
        scratch = Scratch(
            row=np.zeros(specification.layers * actors + 1),
            receivers=np.zeros(actors),
            in_order=np.zeros(actors),
            offsets=np.zeros(specification.layers * actors),
            senders=np.zeros(actors),
            spread=np.zeros((replay.program.spreads, 2)),
        )
        coefs = specification.with_offsets(np.broadcast_to(self.coefs, (replay.batches, specification.size)))
        with replay.readers_by_row.borrow(self.actor_effects) as reader:
            rank_events(reader.view, replay.timeline, scratch, coefs, self.among_dyads, choices, ranked)
        return scratch


def spread_out(count: int, most: int) -> Array:
    """At most so many positions, evenly spaced and ending with the last."""
    return np.unique(np.linspace(count - 1, 0, min(count, most)).round().astype(int))
