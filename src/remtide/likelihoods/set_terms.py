"""The terms of a model of sets, as its kernels take them."""

from dataclasses import dataclass

import numpy as np

from remtide.data.messages import Messages
from remtide.effects.columns import OfSet, SetRule
from remtide.effects.specification import Specification
from remtide.likelihoods.kernels import set_history
from remtide.likelihoods.kernels.set_candidates import LATEST, MEAN, OBSERVED_MESSAGE, SUM, Candidates, sample_sets
from remtide.likelihoods.kernels.set_history import NOBODY, SetHistory
from remtide.support import limits
from remtide.support.arrays import Array

_LONG_AGO = -1e300


@dataclass(frozen=True, eq=False)
class SetTerms:
    """A term's value for a set is that of its dyads, reduced to one number, times some statistics of the whole set."""

    kinds: Array  # [term]: how its dyads' values are reduced
    powers: Array  # [term, statistic]: how often each multiplies it
    statistics: list[OfSet]
    adding: Array  # [term]: whether it adds up over the members
    size_powers: Array  # [term]: how often it is divided by the set's size

    @staticmethod
    def of(specification: Specification) -> "SetTerms":
        terms = specification.terms
        statistics = list(dict.fromkeys(each for term in terms for each in term.of_set if not each.compares_members))
        kinds = []
        for term in terms:
            comparing = [each.rule for each in term.of_set if each.compares_members]
            reads_members = any(factor.reads("receiver") or factor.reads("dyad") for factor in term.factors)
            kinds.append(
                comparing[0] if comparing else SUM if reads_members and not specification.chooses_dyads else MEAN
            )
        return SetTerms(
            np.array(kinds, np.int64),
            np.array([[term.of_set.count(each) for each in statistics] for term in terms], np.int64).reshape(
                len(terms), -1
            ),
            statistics,
            np.array([term.adds_over_members for term in terms]),
            np.array([sum(each.rule == SetRule.PER_MEMBER for each in term.of_set) for term in terms], np.int64),
        )

    def by_size(self, sizes: Array) -> Array:
        """[set, term]: what the size multiplies each term by."""
        return sizes[:, None] ** -self.size_powers.astype(float)

    def empty_history(self, actors: int, messages: int, members: int) -> SetHistory:
        """With room for so many messages, which have so many members in all."""
        memories = list(dict.fromkeys(each.memory for each in self.statistics))
        memory_table = np.zeros(len(memories), set_history.MEMORY)
        for name in ("half_life", "enter", "leave", "type"):
            memory_table[name] = [getattr(memory, name) for memory in memories]
        memory_table["as_of"] = _LONG_AGO
        rows = [
            (each.rule, each.order, memories.index(each.memory), each.scaling == "log", each.scaling == "sqrt")
            for each in self.statistics
        ]
        return SetHistory(
            used=np.zeros(1, set_history.USED),
            messages=np.zeros(messages, set_history.MESSAGE),
            sets=np.zeros(messages, set_history.SET),
            members=np.zeros(members, np.int32),
            entries=np.zeros(members + messages, set_history.ENTRY),
            heads=np.full(actors, NOBODY, np.int32),
            latest=np.full(actors + 1, NOBODY, np.int32),
            memories=memory_table,
            weights=np.zeros((messages, len(memories))),
            statistics=np.array(rows, set_history.STATISTIC),
            touched=np.zeros(messages, np.int32),
        )

    def history_of(self, messages: Messages, actors: int) -> SetHistory:
        """The history of sets that these messages leave."""
        sets = messages.sets
        history = self.empty_history(actors, len(messages), len(sets.members))
        observed = (observed_messages(messages), sets.members, sets.starts)
        nothing = (np.zeros((0, 0)), np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0), np.zeros((0, 0)))
        if len(messages):
            sample_sets(history, self.candidates(actors, 0, 1, True, 0), *observed, *nothing)
        return history

    def candidates(self, actors: int, controls: int, largest: int, are_meetings: bool, seed: int) -> Candidates:
        """Room for the candidates of one message, whose set has at most `largest` members."""
        rows = controls + 2  # with the observed set, and one that is being drawn
        return Candidates(
            members=np.zeros((rows, largest), np.int32),
            log_weights=np.zeros(rows),
            statistics=np.zeros((rows, len(self.statistics))),
            keys=np.zeros(rows, np.uint64),
            repeats=np.zeros(rows, np.int64),
            open_to=np.arange(actors, dtype=np.int32),
            past=np.zeros(max(LATEST, largest), np.int32),
            weights=np.zeros(actors),
            ratios=np.zeros((1, 1)) if are_meetings else table_of_ratios(actors, largest),
            meetings_of=np.zeros(actors),
            counted=np.zeros(1, np.int64),
            random=np.array([seed], np.uint64),
        )


def table_of_ratios(actors: int, largest: int) -> Array:
    limits.require_memory(
        8.0 * (actors + 1) * (largest + 1),
        f"Summing over sets of {largest:,} among {actors:,} actors",
        "Leave out the very largest messages.",
    )
    return np.zeros((actors + 1, largest + 1))


def observed_messages(messages: Messages) -> Array:
    """The messages as records of OBSERVED_MESSAGE, none of which is modelled yet."""
    firsts = messages.records[messages.first_rows]
    table = np.zeros(len(firsts), OBSERVED_MESSAGE)
    for name in ("time", "weight", "type"):
        table[name] = firsts[name]
    table["sender"] = NOBODY if messages.are_meetings else firsts["sender"]
    return table


def with_room(history: SetHistory, messages: int, members: int) -> SetHistory:
    """A copy of the history, with room for so many more messages and members."""
    used = history.used[0]
    more_messages = int(used["messages"]) + messages
    more_members = int(used["members"]) + members
    lengths = {"messages": more_messages, "sets": more_messages, "weights": more_messages, "touched": more_messages}
    lengths |= {"members": more_members, "entries": more_members + more_messages}
    arrays = {}
    for name, old in history._asdict().items():
        arrays[name] = np.zeros((lengths.get(name, len(old)), *old.shape[1:]), old.dtype)
        kept = min(len(old), len(arrays[name]))
        arrays[name][:kept] = old[:kept]
    return SetHistory(**arrays)
