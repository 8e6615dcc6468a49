"""How likely each event was among its candidates, and which candidates are likely next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.roster import RECEIVER
from remtide.engine.kernels.choosing import CHOICE, RANKED, READ, Scratch, rank_events
from remtide.engine.parameters import Parameters
from remtide.engine.pieces import USUAL_PIECES
from remtide.engine.replay import Replay
from remtide.support.arrays import Array
from remtide.support.parallel import in_threads
from remtide.support.progress import track

_WORK_OF_A_PIECE = 2e7  # candidates, so that Ctrl-C is heard
_LEAST_PIECE = 64  # choices
_WORK_OF_A_CHECK = 4e9
_SENDERS_FOR_A_SORT = 20  # sorting the receivers costs as much as counting through them for so many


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

        size = max(
            min(max(len(choices) // USUAL_PIECES, _LEAST_PIECE), int(_WORK_OF_A_PIECE / self._work_of_a_choice)), 1
        )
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
        """Of at most so many of its events, each among the candidates that the model itself gave it.

        They are fewer where each takes a visit to nearly every dyad of a large network.
        """
        chooser = Chooser(replay, parameters.coef, parameters.actor_effects, replay.specification.chooses_dyads)
        affordable = max(int(_WORK_OF_A_CHECK / replay.batches / chooser._work_of_a_choice), 1)
        return chooser.ranks(replay.steps_of(batch), most if chooser._kinds_of_sender == 1 else min(most, affordable))

    def log_probabilities(self, step: int, sender: int) -> Array:
        """At a step: [layer, receiver] for this sender; among dyads, or in a model of who sends, [1, sender]."""
        actors = len(self.replay.network.roster)
        scratch = self._read(np.array([(step, sender, 0, 0)], CHOICE), np.zeros(0, RANKED))
        if self.among_dyads:
            return scratch.senders[None]
        return scratch.row[:-1].reshape(-1, actors)

    @cached_property
    def _compared(self) -> Array:
        program = self.replay.program
        return np.array(
            [program.attributes[each] for each in program.pairing.attributes] if program.pairing else [], np.int64
        )

    @cached_property
    def _senders_in_order(self) -> Array:
        """Senders who are alike have the same receivers. They are put together by their latest attributes."""
        history = self.replay.final.history
        actors = np.arange(len(self.replay.network.roster))
        return np.lexsort(
            [actors, *(history.cells[first + actors] for first in history.registers["offset"][self._compared])]
        )

    @property
    def _kinds_of_sender(self) -> int:
        """For how many of them the receivers have to be read."""
        program = self.replay.program
        if program.spreads and not program.specification.chooses_dyads:
            return len(program.network.roster)
        return len(program.pairing.classes) if program.pairing else 1

    @property
    def _sorts_receivers(self) -> bool:
        return self._kinds_of_sender == 1 or self._kinds_of_sender * _SENDERS_FOR_A_SORT < len(
            self.replay.network.roster
        )

    @property
    def _work_of_a_choice(self) -> int:
        """In candidates."""
        actors = len(self.replay.network.roster)
        if not self.among_dyads:
            return actors
        return self.replay.final.slots + actors * min(1 + (self._kinds_of_sender - 1) * _SENDERS_FOR_A_SORT, actors)

    def _read(self, choices: Array, ranked: Array) -> Scratch:
        replay = self.replay
        specification = replay.specification
        actors = len(replay.network.roster)
        scratch = Scratch(
            row=np.zeros(specification.layers * actors + 1),
            receivers=np.zeros(actors),
            in_order=np.zeros(actors if self._sorts_receivers else 0),
            read=np.zeros(1, READ),
            compared=self._compared,
            order=self._senders_in_order,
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
