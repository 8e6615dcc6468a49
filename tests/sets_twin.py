"""Models of sets straight from their definitions: every statistic by a loop, and every likelihood over every set."""

import itertools
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import logsumexp

import remtide as rt


@dataclass(frozen=True)
class Message:
    time: float
    sender: int | None  # None for a meeting
    members: frozenset
    weight: float = 1.0


def random_messages(seed, actors=7, count=60, meetings=False, largest=4):
    """Some share a time, and some repeat or answer an earlier one."""
    rng = np.random.default_rng(seed)
    messages = []
    for time in np.sort(rng.integers(1, count, count)) / 2:
        group = rng.choice(actors, rng.integers(2, largest + 2), replace=False).tolist()
        if messages and rng.random() < 0.4:
            earlier = messages[rng.integers(len(messages))]
            group = rng.permutation(sorted(earlier.members | {earlier.sender} - {None})).tolist()
        sender = None if meetings else group.pop(0)
        messages.append(Message(float(time), sender, frozenset(group), round(rng.uniform(0.5, 2), 2)))
    return messages


def age(actor):
    return (actor * 5 % 7) / 3


def team(actor):
    return "abc"[actor % 3]


def as_events(messages, actors=7, **options):
    rows = [
        (each.time, each.sender, member, each.weight, at) for at, each in enumerate(messages) for member in each.members
    ]
    frame = pl.DataFrame(rows, ["time", "sender", "receiver", "weight", "id"], orient="row")
    table = {"actor": range(actors), "age": [age(k) for k in range(actors)], "team": [team(k) for k in range(actors)]}
    if messages[0].sender is None:
        frame = frame.drop("sender")
        options["participant"] = "receiver"
    return rt.read_events(frame, message="id", weight="weight", actors=table, **options)


def mean(values):
    values = list(values)
    return sum(values) / len(values) if values else 0.0


class Past:
    """The messages strictly before a time, as one memory keeps them."""

    def __init__(self, messages, time, half_life=None, window=None):
        earlier = [each for each in messages if each.time < time]
        latest = max((each.time for each in earlier), default=0)
        self.weighted = [
            (each, each.weight * (2 ** ((each.time - latest) / half_life) if half_life else 1))
            for each in earlier
            if window is None or time - each.time <= window
        ]

    def total(self, holds):
        return sum(weight for each, weight in self.weighted if holds(each))

    def degree(self, subset, sender="anyone"):
        return self.total(lambda each: set(subset) <= each.members and sender in ("anyone", each.sender))

    def subsets(self, members, order, sender="anyone"):
        return mean(self.degree(subset, sender) for subset in itertools.combinations(members, order))

    def interaction(self, members, order):
        others = ((j, subset) for j in members for subset in itertools.combinations(members - {j}, order))
        return mean(self.degree(subset, j) for j, subset in others)


def pairs(members):
    return itertools.combinations(members, 2)


def _inertia(past, i, members):
    return sum(past.degree([j], i) for j in members)


# From the past, the sender and the set. An asterisk stands for the options of the memory.
ADDING = {
    "inertia(*)": _inertia,
    'reciprocity(scaling="log", *)': lambda past, i, members: sum(np.log1p(past.degree([i], j)) for j in members),
    "indegreeReceiver(*):perReceiver()": lambda past, i, members: past.subsets(members, 1),
    'send("age"):receive("age")': lambda past, i, members: sum(age(i) * age(j) for j in members),
}
OF_SETS = {
    "exactRepetition(*)": lambda past, i, members: past.total(lambda m: (m.sender, m.members) == (i, members)),
    "unorderedRepetition(*)": lambda past, i, members: past.total(lambda m: m.members | {m.sender} == members | {i}),
    "subsetRepetition(order=2, *)": lambda past, i, members: past.subsets(members, 2),
    'subsetRepetition(order=3, scaling="sqrt", *)': lambda past, i, members: past.subsets(members, 3) ** 0.5,
    'senderSubsetRepetition(scaling="log", *)': lambda past, i, members: np.log1p(past.subsets(members, 2, i)),
    "receiverInteraction(*)": lambda past, i, members: past.interaction(members, 1),
    "receiverInteraction(order=2, *)": lambda past, i, members: past.interaction(members, 2),
    'heterophily("age")': lambda past, i, members: mean(abs(age(j) - age(k)) for j, k in pairs(members)),
    'heterophily("team")': lambda past, i, members: mean(team(j) != team(k) for j, k in pairs(members)),
    'send("age"):subsetRepetition(order=1, *)': lambda past, i, members: age(i) * past.subsets(members, 1),
}
OF_MEETINGS = {
    "exactRepetition(*)": OF_SETS["exactRepetition(*)"],
    "subsetRepetition(order=1, *)": lambda past, i, members: past.subsets(members, 1),
    "subsetRepetition(order=3, *)": lambda past, i, members: past.subsets(members, 3),
    'inertia(scaling="log", *)': lambda past, i, members: mean(np.log1p(past.degree(pair)) for pair in pairs(members)),
    'same("team")': lambda past, i, members: mean(team(j) == team(k) for j, k in pairs(members)),
}


def formula_of(terms, **memory):
    options = ", ".join(f"{name}={value}" for name, value in memory.items())
    return " + ".join(terms).replace("*", options).replace(", )", ")")


def strata(messages, terms, start, actors=7, **memory):
    """For each message from the start on: its own statistics, and those of every set of its size."""
    found = []
    for each in (each for each in messages if each.time >= start):
        past = Past(messages, each.time, **memory)
        candidates = itertools.combinations(set(range(actors)) - {each.sender}, len(each.members))
        rows = [[term(past, each.sender, frozenset(c)) for term in terms.values()] for c in [each.members, *candidates]]
        found.append((np.array(rows[0]), np.array(rows[1:])))
    return found


def evidence(strata, coef):
    """The log-likelihood, its gradient and the information."""
    loglik, gradient, information = 0.0, 0.0, 0.0
    for own, rows in strata:
        total = logsumexp(rows @ coef)
        chances = np.exp(rows @ coef - total)
        centred = rows - chances @ rows
        loglik += own @ coef - total
        gradient += own - chances @ rows
        information += centred.T @ (centred * chances[:, None])
    return loglik, gradient, information
