"""Designing the channels through which terms that compare two actors' attributes are summed.

Each attribute covers all pairs of its values with blocks, within which those terms split by sender and receiver. A
channel is one block of each attribute. `kernels/channels.py` sums them.

| cover | blocks | memberships of an actor |
| --- | --- | --- |
| OWN | one, as the attribute is never compared | 1 |
| EQUALITY | all pairs as if they differed; and for each value, its pairs as equal less the same as differing | 3 |
| ORDER | the lower half of the values with the upper, and so on within each half | 1 + log2(values) |
| LEVELS | each value with each | values |
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce

import numpy as np
import polars as pl

from remtide.data.covariates import changes
from remtide.data.network import Network
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import BENDING, Attribute, Combine, Factor, Term
from remtide.support.arrays import Array, positions_in

# Listing every dyad is simpler, and no slower, unless an actor has this many times more partners than memberships.
LEAST_SAVING = 20
# Up to so many actors, listing costs little, and tells robust errors what each pair expects.
FEWEST_ACTORS = 500
_MOST_VALUES = 60_000_000  # memberships times paired terms


class Cover(IntEnum):
    """Each serves all terms that an earlier one does."""

    OWN = 0
    EQUALITY = 1
    ORDER = 2
    LEVELS = 3


@dataclass(frozen=True)
class Memberships:
    """Those of one side, in the order of their classes. Each is one class's place in one channel."""

    group: Array  # [membership]: its class
    channel: Array  # [membership]
    sign: Array  # [membership]
    own: Array  # [membership, attribute]: the values for which terms are read
    typical: Array  # [membership, side, attribute]: those of one sender and one receiver in the channel


@dataclass(frozen=True, eq=False)
class Pairing:
    terms: tuple[Term, ...]
    attributes: tuple[Attribute, ...]
    covers: tuple[Cover, ...]
    classes: Array  # [class, attribute], in dictionary order
    memberships_each: int  # the most that an actor has on one side

    @staticmethod
    def of(terms: list[Term], network: Network) -> "Pairing | None":
        """For these dense terms, or None if some of them needs every dyad listed or that costs no more."""
        if not terms or len(network.roster) <= FEWEST_ACTORS or not all(map(reads_only_attributes, terms)):
            return None
        attributes = tuple(
            dict.fromkeys(each for term in terms for factor in term.varying for each in _read_by(factor))
        )
        classes = _classes(attributes, network)
        counts = {attribute: len(np.unique(values)) for attribute, values in zip(attributes, classes.T, strict=True)}
        needs: dict[Attribute, set[Cover]] = {attribute: set() for attribute in attributes}
        for term in terms:
            for factor, cover in _covers_needed(term, counts):
                for attribute in _read_by(factor):
                    needs[attribute].add(cover)
        covers = tuple(_cheapest(needs[attribute], counts[attribute]) for attribute in attributes)
        memberships = math.prod(map(_memberships_in, covers, counts.values()))
        if LEAST_SAVING * memberships > len(network.roster) or memberships * len(classes) * len(terms) > _MOST_VALUES:
            return None
        return Pairing(tuple(terms), attributes, covers, classes, memberships)

    def memberships(self) -> tuple[Memberships, Memberships]:
        """Of senders and of receivers. Channels are numbered from 0, and each has both."""
        count = len(self.classes)
        in_one_channel = Memberships(
            np.arange(count), np.zeros(count, np.int64), np.ones(count), np.empty((count, 0)), np.empty((count, 2, 0))
        )
        sides = [in_one_channel, in_one_channel]
        for cover, values in zip(self.covers, self.classes.T, strict=True):
            sides = _with_both_sides([_refined(sides[side], side, cover, values) for side in (SENDER, RECEIVER)])
        return sides[SENDER], sides[RECEIVER]


def reads_only_attributes(term: Term) -> bool:
    """Standardising moves with the actors who are present, so it must apply to the term as a whole."""
    lone = term.varying[0] if len(term.varying) == 1 else None
    return all(
        not (each.dyad or each.network or each.over or each.combine == Combine.TYPE)
        and all(source is None or isinstance(source, Attribute) for source in (each.sender, each.receiver))
        and (each.scaling != "std" or each is lone)
        for factor in term.varying
        for each in factor.with_operands()
    )


def _read_by(factor: Factor) -> list[Attribute]:
    sources = (source for each in factor.with_operands() for source in (each.sender, each.receiver))
    return [source for source in sources if isinstance(source, Attribute)]


def _classes(attributes: tuple[Attribute, ...], network: Network) -> Array:
    """Every combination of values that an actor ever has. Before its first value, an attribute is 0."""
    frames = [pl.DataFrame({"actor": np.arange(len(network.roster)), "time": -np.inf})]
    for position, attribute in enumerate(attributes):
        found = changes(network, attribute.kind, attribute.name, attribute.categorical, -np.inf, np.inf)
        values = attribute.read_from(found.value)
        columns = {"actor": found.sender.astype(np.int64), "time": found.time, str(position): values.astype(float)}
        frames.append(pl.DataFrame(columns))
    table = reduce(lambda left, right: left.join(right, on=["actor", "time"], how="full", coalesce=True), frames)
    table = table.sort("actor", "time").select(pl.exclude("actor", "time").forward_fill().over("actor").fill_null(0.0))
    return np.ascontiguousarray(table.unique().sort(pl.all()).to_numpy())


def _cover_needed(factor: Factor) -> Cover:
    """For the factor to be a number of the sender's plus one of the receiver's in each block."""
    if factor.is_additive:
        return Cover.OWN
    if not factor.operands and factor.sender == factor.receiver:
        if factor.combine == Combine.EQUAL:
            return Cover.EQUALITY
        is_straight = factor.scaling not in BENDING and factor.level < 0
        if is_straight and factor.combine in (Combine.DISTANCE, Combine.MINIMUM, Combine.MAXIMUM):
            return Cover.ORDER
    return Cover.LEVELS


def _covers_needed(term: Term, counts: dict[Attribute, int]) -> list[tuple[Factor, Cover]]:
    """A product splits if only one factor varies within a block. That is the one with the most values."""
    needed = [(factor, _cover_needed(factor)) for factor in term.varying]
    varying = [factor for factor, cover in needed if cover in (Cover.OWN, Cover.ORDER)]
    varying.sort(key=lambda factor: max(counts[attribute] for attribute in _read_by(factor)))
    return [(factor, Cover.LEVELS if factor in varying[:-1] else cover) for factor, cover in needed]


def _memberships_in(cover: Cover, values: int) -> int:
    return (1, 3, 1 + (values - 1).bit_length(), values)[cover]


def _cheapest(needs: set[Cover], values: int) -> Cover:
    # The blocks of EQUALITY are read with stand-ins for the values, which no other use of the attribute could bear.
    least = Cover.ORDER if needs == {Cover.OWN, Cover.EQUALITY} else max(needs)
    return min((cover for cover in reversed(Cover) if cover >= least), key=lambda cover: _memberships_in(cover, values))


def _blocks(side: int, cover: Cover, values: int) -> tuple[Array, ...]:
    """Each as [value, membership]: the block, its sign, and the ranks of the own value and the two typical ones."""
    rank = np.arange(values)[:, None]
    block: Array
    if cover == Cover.OWN:
        return np.broadcast_arrays(0, 1, rank, 0, 0)
    if cover == Cover.EQUALITY:
        block = np.hstack([0 * rank, 1 + 2 * rank, 2 + 2 * rank])
        of_receiver = np.array([1, 1, 0])
        signs = np.array([1, -1, 1]) if side == SENDER else 1
        return np.broadcast_arrays(block, signs, of_receiver * (side == RECEIVER), 0, of_receiver)
    if cover == Cover.LEVELS:
        senders, receivers = (rank, rank.T) if side == SENDER else (rank.T, rank)
        return np.broadcast_arrays(senders * values + receivers, 1, rank, senders, receivers)
    depth = np.arange((values - 1).bit_length())
    senders_are_upper = (rank >> depth & 1) ^ side
    upper = (rank >> depth | 1) << depth  # the first rank of the upper half. No two halvings have the same.
    block = np.hstack([values + 2 * upper + senders_are_upper, rank])
    senders = np.hstack([upper - 1 + senders_are_upper, rank])
    receivers = np.hstack([upper - senders_are_upper, rank])
    # A half beyond the last value is empty, so its blocks will be dropped.
    return np.broadcast_arrays(block, 1, rank, np.minimum(senders, values - 1), np.minimum(receivers, values - 1))


def _refined(memberships: Memberships, side: int, cover: Cover, of_classes: Array) -> Memberships:
    """Each becomes one for every block that its class is in by one more attribute."""
    values, ranks = np.unique(of_classes, return_inverse=True)
    block, sign, own, *typical = (each[ranks[memberships.group]] for each in _blocks(side, cover, len(values)))
    earlier = np.repeat(np.arange(len(block)), block.shape[1])
    blocks = len(values) * (len(values) + 5)  # more than any cover numbers
    return Memberships(
        memberships.group[earlier],
        memberships.channel[earlier] * blocks + block.ravel(),
        memberships.sign[earlier] * sign.ravel(),
        np.column_stack([memberships.own[earlier], values[own.ravel()]]),
        np.dstack([memberships.typical[earlier], values[np.stack(typical, axis=-1).reshape(-1, 2)]]),
    )


def _with_both_sides(sides: list[Memberships]) -> list[Memberships]:
    """Without the channels that lack senders or receivers, and with the others numbered from 0."""
    channels = np.intersect1d(sides[SENDER].channel, sides[RECEIVER].channel)
    kept = []
    for each in sides:
        numbers = positions_in(channels, each.channel)
        has_both = numbers >= 0
        kept.append(
            Memberships(
                each.group[has_both], numbers[has_both], each.sign[has_both], each.own[has_both], each.typical[has_both]
            )
        )
    return kept
