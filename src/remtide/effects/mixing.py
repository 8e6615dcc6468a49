"""The terms of `mix`: one for each pair of categories that a dyad can have."""

import itertools

import numpy as np

from remtide.data.covariates import Changes
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import CATEGORIES, Combine, Factor
from remtide.effects.declaration import Factors, Use, level_name
from remtide.support import limits
from remtide.support.errors import RemtideError, check_choice

Pair = tuple[int, int]  # of the sender's category and the receiver's, as positions among the levels


def pairs_of_categories(use: Use, variable: str, reference: object) -> Factors:
    source, found = use.known("actors", variable, ("sender", "receiver"), True)
    if len(found.levels) > limits.TERMS:
        raise RemtideError(f"{variable!r} has {len(found.levels):,} categories, too many for their pairs. Merge some.")
    directed = use.network.directed
    pairs = _possible_pairs(use, found)
    named = _named_pair(found.levels, reference, directed)
    if named and named not in pairs and use.dyads_compete:
        raise RemtideError(f"no dyad has the categories {reference!r}, so they cannot be the reference.")

    # The indicators of the pairs that compete for an event add up to 1, so each such group leaves one out.
    groups = [pairs]
    if not use.dyads_compete:
        groups = [list(group) for _, group in itertools.groupby(pairs, key=lambda pair: pair[0])]
    kept = []
    for group in groups:
        wanted = named if use.dyads_compete or not named else (group[0][0], named[1])
        left_out = wanted if wanted in group else group[0]
        kept += [pair for pair in group if pair != left_out]
    if not kept:
        raise RemtideError(f"{variable!r} does not tell any candidates apart, so it can have no effect. Leave it out.")

    combine = Combine.PAIR if directed else Combine.UNORDERED_PAIR
    return {
        f"{found.levels[first]},{found.levels[second]}": Factor(
            source, source, combine=combine, level=first * CATEGORIES + second
        )
        for first, second in kept
    }


def _possible_pairs(use: Use, found: Changes) -> list[Pair]:
    """In order. A category with a single member has no pair with itself, and one of receivers alone sends nothing."""
    network = use.network
    members = []  # [side][category]: the actors who are ever in it
    for side in (SENDER, RECEIVER):
        can_be = network.roster.roles[side][found.sender] > 0
        members.append(
            [set(np.unique(found.sender[can_be & (found.value == code)])) for code in range(len(found.levels))]
        )
    return [
        (first, second)
        for (first, senders), (second, receivers) in itertools.product(*map(enumerate, members))
        if senders and receivers and (network.self_loops or len(senders | receivers) > 1)
        if network.directed or first <= second
    ]


def _named_pair(levels: tuple[str, ...], reference: object, directed: bool) -> Pair | None:
    """One category stands for its pair with itself."""
    if reference is None:
        return None
    names = reference if isinstance(reference, tuple) else (reference, reference)
    if len(names) != 2:
        raise RemtideError(f"reference must be one category or a pair of them, not {reference!r}.")
    named = [level_name(name, levels) for name in names]
    for name in named:
        check_choice("reference", name, levels)
    first, second = map(levels.index, named)
    return (first, second) if directed or first <= second else (second, first)
