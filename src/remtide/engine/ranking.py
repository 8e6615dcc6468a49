"""Which candidates have the highest rates at a step, without listing every dyad."""

from dataclasses import dataclass

import numpy as np

from remtide.effects.family import Choice
from remtide.engine.kernels.layout import RECEIVER, SENDER
from remtide.engine.kernels.walk import read_log_weights
from remtide.engine.parameters import Parameters
from remtide.engine.replay import Replay
from remtide.support.arrays import Array

_TIED = 1e-9  # log rates this close are equal
_BUSIEST_DYADS = 3
_BUSIEST_ACTORS = 2
_AT_RISK = -1e300  # every candidate's log rate is above it, and that of a dyad not at risk is not


@dataclass(frozen=True)
class LogRates:
    """For one layer: senders[s] + receivers[r], plus dyads[k] for the listed dyad ends[:, k]."""

    senders: Array
    receivers: Array
    ends: Array
    dyads: Array
    background: bool

    @staticmethod
    def at(replay: Replay, step: int, parameters: Parameters, layer: int) -> "LogRates":
        specification = replay.specification
        actors = np.empty((2, len(replay.network.roster)))
        slots = np.empty(replay.timeline.steps["slots"][step])
        coef = specification.with_offsets(parameters.coef)
        with replay.readers.borrow(parameters.actor_effects) as reader:
            level = read_log_weights(reader.view, replay.timeline, step, coef, layer, actors, slots)
        ends = replay.listed_dyads()[:, : len(slots) - 1]
        return LogRates(actors[SENDER], actors[RECEIVER] + level, ends, slots[1:], not replay.program.lists_all)

    def among(self, choice: Choice, sender: int) -> "LogRates":
        """The rates of this choice's candidates, when it is made for an event of this sender."""
        if RECEIVER not in choice.chosen:
            any_receiver = np.zeros(1)
            return LogRates(self.senders, any_receiver, self.ends[:, :0], self.dyads[:0], True)
        return self.of_sender(sender) if choice.given else self

    def of_sender(self, sender: int) -> "LogRates":
        alone = np.where(np.arange(len(self.senders)) == sender, 0.0, -np.inf)
        return LogRates(alone, self.receivers, self.ends, self.dyads, self.background)

    def of(self, sender: int, receiver: int) -> float:
        listed = self.dyads[(self.ends[0] == sender) & (self.ends[1] == receiver)]
        return float(self.senders[sender] + self.receivers[receiver] + listed.sum())

    def above(self, thresholds: Array) -> Array:
        """How many candidates have a log rate above each threshold."""
        blank = self.senders[self.ends[0]] + self.receivers[self.ends[1]]
        count = (blank + self.dyads > thresholds[:, None]).sum(axis=1)
        if self.background:
            senders = self.senders[self.senders > -np.inf]
            receivers = np.sort(self.receivers)
            count += (len(receivers) - np.searchsorted(receivers, thresholds[:, None] - senders, "right")).sum(axis=1)
            count -= (blank > thresholds[:, None]).sum(axis=1)
        return count

    def busiest(self) -> Array:
        """[side, candidate]: the listed dyads, and the pairs of actors, with the highest rates."""
        listed = np.argsort(self.senders[self.ends[0]] + self.receivers[self.ends[1]] + self.dyads)[-_BUSIEST_DYADS:]
        pairs = np.meshgrid(np.argsort(self.senders)[-_BUSIEST_ACTORS:], np.argsort(self.receivers)[-_BUSIEST_ACTORS:])
        return np.hstack([self.ends[:, listed], np.reshape(pairs, (2, -1))])


def spread_out(count: int, most: int) -> Array:
    """At most so many positions, evenly spaced and ending with the last."""
    return np.unique(np.linspace(count - 1, 0, min(count, most)).round().astype(int))


def event_ranks(replay: Replay, batch: int, parameters: Parameters, most: int) -> tuple[Array, Array]:
    """Some of a batch's events, and for each [candidates with a higher rate, with the same rate, in all].

    The candidates are those of the model's last choice: in an actor-oriented model, the sender's possible receivers.
    """
    specification = replay.specification
    choice = specification.choices[-1]
    steps, events = replay.events_of(replay.steps_of(batch))
    chosen = spread_out(len(events), most)
    steps = steps[chosen]
    events = events[chosen]
    receivers = events["receiver"] if RECEIVER in choice.chosen else np.zeros(len(events), int)
    counts = np.zeros((len(events), 3))
    by_layer: list[LogRates] = []
    for row, (step, sender, layer) in enumerate(
        zip(steps, events["sender"], specification.layers_of(events), strict=True)
    ):
        if row == 0 or step != steps[row - 1]:
            by_layer = [
                LogRates.at(replay, step, parameters, each).among(choice, sender)
                for each in range(specification.layers)
            ]
        own = by_layer[layer].of(sender, receivers[row])
        counts[row] = sum(rates.above(np.array([own + _TIED, own - _TIED, _AT_RISK])) for rates in by_layer)
    counts[:, 1] -= counts[:, 0]
    return events, counts if replay.network.directed else counts / 2  # an undirected pair is listed both ways
