"""The statistics of given candidates at given steps, and those that the events saw."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.kernels.walk import read_rows
from remtide.engine.replay import Replay
from remtide.support.arrays import Array
from remtide.support.parallel import thread_map

SAMPLE_EVENTS = 256  # about so many of each batch are kept
_CELLS_AT_ONCE = 400_000
_CELLS_OF_KEYS = 20  # what a row takes beside its statistics


def statistics_of(replay: Replay, steps: Array, senders: Array, receivers: Array, layers: Array) -> tuple[Array, Array]:
    """The statistics [term, row] of these candidates at these steps, and whether each was at risk."""
    dyads = np.array([senders, receivers, layers], np.uint32)
    values = np.empty((len(replay.specification.terms), len(steps)))
    at_risk = np.empty(len(steps), bool)
    with replay.readers.borrow() as reader:
        read_rows(reader.view, replay.timeline, np.ascontiguousarray(steps, np.int64), dyads, values, at_risk)
    return values, at_risk


def event_statistics(replay: Replay, steps: Array) -> tuple[Array, Array]:
    """For each event of these steps, its step and the statistics [term, event] that it saw."""
    step, events = replay.events_of(steps)
    values, _ = statistics_of(
        replay, step, events["sender"], events["receiver"], replay.specification.layers_of(events)
    )
    return step, values


@dataclass(frozen=True)
class Observed:
    """The statistics that the events saw."""

    sums: Array  # [batch, term]
    sample: Array  # [event, term]: all of a small batch's events, and evenly spaced ones of a large one
    bounds: Array  # [batch + 1]: where each batch begins in the sample

    @staticmethod
    def of(replay: Replay) -> "Observed":
        steps = replay.steps
        terms = len(replay.specification.terms)
        strides = 1 + replay.counts // SAMPLE_EVENTS
        earlier = np.cumsum(steps.count) - steps.count
        earlier_in_batch = earlier - (np.cumsum(replay.counts) - replay.counts)[steps.batch]
        span = _CELLS_AT_ONCE // (terms + _CELLS_OF_KEYS)

        def read(first: int) -> tuple[Array, Array, Array, Array]:
            """The batches of some steps with their sums, and the batch and the statistics of each sampled event."""
            step, values = event_statistics(replay, np.arange(first, min(first + span, len(steps))))
            batch = steps.batch[step]
            starts = np.flatnonzero(np.diff(batch, prepend=-1))
            rank = earlier_in_batch[step] + np.arange(len(step)) - (earlier[step] - earlier[step[:1]])
            kept = rank % strides[batch] == 0
            return batch[starts], np.add.reduceat(values, starts, axis=1).T, batch[kept], values.T[kept]

        pieces = thread_map(read, range(0, max(len(steps), 1), span))
        sums = np.zeros((replay.batches, terms))
        for batches, piece_sums, _, _ in pieces:
            sums[batches] += piece_sums
        sampled_batches = np.concatenate([piece[2] for piece in pieces])
        sample = np.concatenate([piece[3] for piece in pieces])
        return Observed(sums, sample, np.searchsorted(sampled_batches, np.arange(replay.batches + 1)))

    def sample_of(self, batch: int) -> Array:
        return self.sample[self.bounds[batch] : self.bounds[batch + 1]]
