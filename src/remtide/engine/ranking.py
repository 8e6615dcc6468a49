"""Which candidates have the highest rates at a step, without listing every dyad."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.kernels.layout import RECEIVER, SENDER
from remtide.engine.kernels.walk import read_log_weights
from remtide.engine.parameters import Parameters
from remtide.engine.replay import Replay
from remtide.support.arrays import Array

_BUSIEST_DYADS = 3
_BUSIEST_ACTORS = 2


@dataclass(frozen=True)
class LogRates:
    """For one layer: senders[s] + receivers[r], plus dyads[k] for the listed dyad ends[:, k]."""

    senders: Array
    receivers: Array
    ends: Array
    dyads: Array

    @staticmethod
    def at(replay: Replay, step: int, parameters: Parameters, layer: int) -> "LogRates":
        specification = replay.specification
        actors = np.empty((2, len(replay.network.roster)))
        slots = np.empty(replay.timeline.steps["slots"][step])
        coef = specification.with_offsets(parameters.coef)
        with replay.readers.borrow(parameters.actor_effects) as reader:
            level = read_log_weights(reader.view, replay.timeline, step, coef, layer, actors, slots)
        ends = replay.listed_dyads()[:, : len(slots) - 1]
        return LogRates(actors[SENDER], actors[RECEIVER] + level, ends, slots[1:])

    def busiest(self) -> Array:
        """[side, candidate]: the listed dyads, and the pairs of actors, with the highest rates."""
        listed = np.argsort(self.senders[self.ends[0]] + self.receivers[self.ends[1]] + self.dyads)[-_BUSIEST_DYADS:]
        pairs = np.meshgrid(np.argsort(self.senders)[-_BUSIEST_ACTORS:], np.argsort(self.receivers)[-_BUSIEST_ACTORS:])
        return np.hstack([self.ends[:, listed], np.reshape(pairs, (2, -1))])
