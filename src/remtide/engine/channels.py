"""The tables of a program's channels, as `kernels/channels.py` reads them."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.kernels.layout import DYAD, RECEIVER, SENDER
from remtide.engine.kernels.moments import Channels
from remtide.engine.kernels.walk import read_pair_parts
from remtide.engine.program import Program
from remtide.engine.state import State, resized
from remtide.engine.views import make_view
from remtide.support.arrays import Array

_PAIRS_AT_ONCE = 100_000


@dataclass(frozen=True, eq=False)
class ChannelTables:
    """What all threads share. The fields are those of `Channels`."""

    registers: Array
    classes: Array
    starts: Array
    channel: Array
    signs: Array
    values: Array
    parts: Array
    widest: Array

    @staticmethod
    def of(program: Program) -> "ChannelTables":
        widest = np.zeros(len(program.part_term))
        pairing = program.pairing
        if pairing is None:
            numbers = np.empty((0, 0), np.int64)
            values = np.empty((0, 0))
            return ChannelTables(
                numbers.ravel(), values, numbers, numbers.ravel(), values.ravel(), values, numbers, widest
            )
        registers = np.array([program.attributes[attribute] for attribute in pairing.attributes])
        senders, receivers = sides = pairing.memberships()

        # Within a channel x(s, r) = x(s, typical r) + x(typical s, r) - x(typical s, typical r).
        of_senders = _pair_parts(program, registers, senders.own, senders.typical[:, RECEIVER])
        of_receivers = _pair_parts(program, registers, receivers.typical[:, SENDER], receivers.own)
        of_receivers -= _pair_parts(program, registers, receivers.typical[:, SENDER], receivers.typical[:, RECEIVER])
        first_part = int(program.setup["part_start"][0, DYAD])
        widest[first_part:][: len(pairing.terms)] = np.abs(of_senders).max(axis=0) + np.abs(of_receivers).max(axis=0)

        channel = np.concatenate([each.channel for each in sides])
        values = np.vstack([of_senders, of_receivers])
        is_used = np.zeros((channel.max() + 1, values.shape[1]), bool)
        membership, part = np.nonzero(values)
        is_used[channel[membership], part] = True
        # A channel that uses fewer parts than others is filled up with some that are 0 in it.
        width = max(is_used.sum(axis=1).max(), 1)
        used = np.sort(np.argsort(~is_used, axis=1, kind="stable")[:, :width], axis=1)
        starts = np.array([np.searchsorted(each.group, np.arange(len(pairing.classes) + 1)) for each in sides])
        starts[RECEIVER] += len(senders.group)
        return ChannelTables(
            registers,
            pairing.classes.copy(),
            starts,
            channel,
            np.concatenate([each.sign for each in sides]),
            np.ascontiguousarray(np.take_along_axis(values, used[channel], axis=1)),
            np.ascontiguousarray(first_part + used),
            widest,
        )

    def for_a_thread(self, actors: int, own_members: int) -> Channels:
        """`own_members` are the constant and the parts of whichever side has more."""
        local = own_members + self.parts.shape[1]
        return Channels(
            **vars(self),
            class_of=np.zeros((2, actors), np.int64),
            weights=np.zeros(len(self.channel)),
            moments=np.zeros((2, len(self.parts), local, local)),
            local=np.zeros((local, local)),
            local_parts=np.zeros(local, np.int64),
            offsets=np.zeros(local),
        )


def _pair_parts(program: Program, registers: Array, senders: Array, receivers: Array) -> Array:
    """[pair, pair part] for made-up actors, whose attributes are given as [pair, attribute]."""
    found = []
    for first in range(0, len(senders), _PAIRS_AT_ONCE):
        actors = np.vstack([side[first : first + _PAIRS_AT_ONCE] for side in (senders, receivers)])
        history = resized(State.empty(program).history, len(actors), 1)
        for offset, values in zip(history.registers["offset"][registers], actors.T, strict=True):
            history.cells[offset : offset + len(actors)] = values
        out = np.empty((program.setup["pair_parts"][0], len(actors) // 2))
        read_pair_parts(make_view(program, history, history.cells, 0, 1), out)
        found.append(out.T)
    return np.vstack(found)
