"""Which candidates have the highest rates at a step, without listing every dyad."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.kernels.walk import read_log_weights
from remtide.engine.likelihood import Likelihood
from remtide.support.arrays import Array

_TIED = 1e-9


@dataclass(frozen=True)
class LogRates:
    """For one layer: senders[s] + receivers[r], plus dyads[k] for the listed dyad ends[:, k]."""

    senders: Array
    receivers: Array
    ends: Array
    dyads: Array
    background: bool

    @staticmethod
    def at(likelihood: Likelihood, step: int, coef: Array, layer: int) -> "LogRates":
        actors, slots = np.empty((2, len(likelihood.model.events.roster))), np.empty(likelihood.steps["slots"][step])
        with likelihood.reader() as reader:
            level = read_log_weights(
                reader.view, likelihood.timeline, step, likelihood.program.full_coef(coef), layer, actors, slots
            )
        ends = likelihood.final.history.graph.ends[:, 1 : len(slots)]
        return LogRates(actors[0], actors[1] + level, ends, slots[1:], not likelihood.program.lists_all)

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
            senders, receivers = self.senders[self.senders > -np.inf], np.sort(self.receivers)
            count += (len(receivers) - np.searchsorted(receivers, thresholds[:, None] - senders, "right")).sum(axis=1)
            count -= (blank > thresholds[:, None]).sum(axis=1)
        return count

    def busiest(self) -> Array:
        """[side, candidate]: the listed dyads, and the pairs of actors, with the highest rates."""
        listed = np.argsort(self.senders[self.ends[0]] + self.receivers[self.ends[1]] + self.dyads)[-3:]
        pairs = np.meshgrid(np.argsort(self.senders)[-2:], np.argsort(self.receivers)[-2:])
        return np.hstack([self.ends[:, listed], np.reshape(pairs, (2, -1))])


def spread_out(count: int, most: int) -> Array:
    """At most so many positions, evenly spaced and ending with the last."""
    return np.unique(np.linspace(count - 1, 0, min(count, most)).round().astype(int))


def event_ranks(likelihood: Likelihood, batch: int, coef: Array, most: int) -> tuple[Array, Array]:
    """Some of a batch's events, and for each [candidates with a higher rate, with the same rate, in all].

    In an actor-oriented model the candidates are the sender's possible receivers.
    """
    model = likelihood.model
    steps, events = likelihood.events_of(np.arange(*likelihood.bounds[batch : batch + 2]))
    chosen = spread_out(len(events), most)
    counts, current, by_layer = np.zeros((len(chosen), 3)), -1, []
    for row, (step, event) in enumerate(zip(steps[chosen], events[chosen], strict=True)):
        if step != current:
            current, by_layer = step, [LogRates.at(likelihood, step, coef, layer) for layer in range(model.layers)]
            by_layer = [rates if model.kind == "tie" else rates.of_sender(event["sender"]) for rates in by_layer]
        own = by_layer[event["type"] * (model.layers > 1)].of(event["sender"], event["receiver"])
        counts[row] = sum(rates.above(np.array([own + _TIED, own - _TIED, -1e300])) for rates in by_layer)
    counts[:, 1] -= counts[:, 0]
    return events[chosen], counts / (2 - model.events.directed)
