"""The effects of a whole set J: the receivers of a message from i, or the participants of a meeting.

They are those of Lerner and Lomi (2023), and are for model="multicast".
"""

from dataclasses import replace

from remtide.effects.columns import Factor, OfSet, SetRule
from remtide.effects.declaration import Factors, Use, effect
from remtide.support.errors import check_count

_SCALINGS = ("none", "log", "sqrt")
_HIGHEST_ORDER = 10


def _of_set(use: Use, rule: SetRule, order: object = None) -> Factor:
    size = 0 if order is None else check_count("order", order, int(rule != SetRule.INTERACTION), _HIGHEST_ORDER)
    return replace(Factor.constant(1.0), of_set=OfSet(rule, size, use.memory, use.scaling))


@effect("exactRepetition", "set", "du2", "sets", _SCALINGS)
def exact_repetition(use: Use) -> Factors:
    """Earlier messages from i to exactly the set J, or earlier meetings of exactly J."""
    return _of_set(use, SetRule.EXACT)


@effect("unorderedRepetition", "set", "d", "sets", _SCALINGS)
def unordered_repetition(use: Use) -> Factors:
    """Earlier messages among exactly i and the set J, whoever of them sent. It is what a reply to all has."""
    return _of_set(use, SetRule.UNORDERED)


@effect("subsetRepetition", "set", "du2", "sets", _SCALINGS)
def subset_repetition(use: Use, order: int = 2) -> Factors:
    """The mean, over the subsets of J of this size, of the earlier messages or meetings that held all of the subset."""
    return _of_set(use, SetRule.SUBSETS, order)


@effect("senderSubsetRepetition", "set", "d2", "sets", _SCALINGS)
def sender_subset_repetition(use: Use, order: int = 2) -> Factors:
    """The same, of the messages that i sent."""
    return _of_set(use, SetRule.OWN_SUBSETS, order)


@effect("receiverInteraction", "set", "d", "sets", _SCALINGS)
def receiver_interaction(use: Use, order: int = 1) -> Factors:
    """The mean, over each j in J and the subsets of this size of the others, of j's earlier messages to all of the
    subset. With order=0 it is the mean of the messages that they sent."""
    return _of_set(use, SetRule.INTERACTION, order)


@effect("heterophily", "set", "d2", scalings=("none",))
def heterophily(use: Use, variable: str, categorical: bool = False) -> Factors:
    """The mean absolute difference in an attribute between two of the set J. For a category, the share of its pairs
    that differ."""
    source, found = use.known("actors", variable, ("receiver",), categorical)
    return Factor(receiver=source, of_set=OfSet(SetRule.UNEQUAL if found.levels else SetRule.DISTANCE))


@effect("perReceiver", "set", "d2", scalings=("none",))
def per_receiver(use: Use) -> Factors:
    """1 / the size of the set J. A term's values are summed over J, and inertia():perReceiver() is their mean."""
    return _of_set(use, SetRule.PER_MEMBER)
