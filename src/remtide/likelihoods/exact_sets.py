"""Perry and Wolfe's (2013) likelihood of the receivers of messages, with its exact sum over all sets.

A message from i to the set J adds the sum of x'b over J, less the log of that weight summed over every set of its size.
With one receiver that is the plain choice of a receiver, which the engine sums without visiting every actor.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.data.messages import Sets
from remtide.data.roster import RECEIVER
from remtide.engine.accounts import Accounts
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.engine.replay import Replay
from remtide.engine.statistics import statistics_of
from remtide.likelihoods.base import no_evidence
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.kernels.symmetric import sum_over_sets
from remtide.likelihoods.of_sets import TIED, Cells, Ranked, SetLikelihood, all_receivers, observed_of
from remtide.likelihoods.rows import Rows
from remtide.likelihoods.set_terms import SetTerms, table_of_ratios
from remtide.support.arrays import Array
from remtide.support.parallel import thread_map

_CELLS_AT_ONCE = 300_000  # messages times actors times terms
_MOST_CELLS_KEPT = 50_000_000  # beyond which the statistics are read again for each evaluation
_CELLS_PER_VISIT = 4
_THINNING = 6  # one piece in so many gives Newton's method its start


@dataclass(frozen=True)
class Table:
    """Some messages' candidates. Their statistics are less the mean of the observed set's, which thus sum to 0."""

    messages: Array
    sizes: Array
    x: Array  # [message, actor, term]
    at_risk: Array  # [message, actor]
    is_member: Array  # [message, actor]

    def logs(self, coef: Array) -> Array:
        return np.where(self.at_risk, self.x @ coef, -np.inf)

    def summed(self, coef: Array, second: bool) -> tuple[Array, Array, Array]:
        """As `sum_over_sets` gives them: the totals, the chances and, for `second` moments, the pairings."""
        count, actors, terms = self.x.shape
        largest = int(self.sizes.max())
        found = (np.empty(count), np.empty((count, actors)), np.empty((count * second, actors, terms)))
        scratch = (np.empty(actors), table_of_ratios(actors, largest), np.empty((largest + 1, 1 + terms)))
        sum_over_sets(self.logs(coef), self.x, self.sizes, *found, *scratch)
        return found

    def means(self, chances: Array) -> Array:
        """[message, term]: the mean of a set's summed statistics, from each actor's chance of being a member."""
        return (chances[:, None] @ self.x)[:, 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class ExactSets(SetLikelihood):
    singles: Likelihood  # of the messages with one receiver
    kept: dict[int, Table]  # by the first message of each piece, as far as there is room

    @staticmethod
    def of_messages(replay: Replay, sets: Sets) -> "ExactSets":
        """Each step of the replay is a message, which has its set among these."""
        steps = sets.owners
        by_member, _ = statistics_of(replay, steps, replay.first_senders(steps), sets.members, np.zeros_like(steps))
        values = np.add.reduceat(by_member, sets.starts[:-1], axis=1).T * SetTerms.of(replay.specification).by_size(
            sets.sizes
        )
        singles = Likelihood.of(replay.counting_steps(np.flatnonzero(sets.sizes == 1)))
        return ExactSets(replay, observed_of(replay, sets, values), sets=sets, values=values, singles=singles, kept={})

    def of_sender(self, sender: int) -> "ExactSets":
        own = self._messages_of(sender)
        return ExactSets.of_messages(self.replay.counting_steps(own), self.sets.take(own))

    @cached_property
    def _cells_of_a_message(self) -> int:
        return len(self.network.roster) * len(self.specification.terms)

    def pieces_of(self, messages: Array) -> list[Array]:
        length = max(_CELLS_AT_ONCE // self._cells_of_a_message, 1)
        return [messages[first : first + length] for first in range(0, len(messages), length)]

    @cached_property
    def _pieces(self) -> list[list[Array]]:
        """[batch]: its messages to several receivers."""
        steps = (self.replay.steps_of(batch) for batch in range(self.replay.batches))
        sizes = self.sets.sizes
        return [self.pieces_of(own[sizes[own] > 1]) for own in steps]

    def _of_batch(self, batch: int | None) -> list[Array]:
        return [piece for own in self._pieces for piece in own] if batch is None else self._pieces[batch]

    def _candidates(self, messages: Array) -> tuple[Array, Array, Array]:
        """Their statistics [message, actor, term], who is at risk, and who received."""
        x, at_risk = all_receivers(self.replay, messages)
        sets = self.sets.take(messages)
        is_member = np.zeros_like(at_risk)
        is_member[sets.owners, sets.members] = True
        return x * self.terms.by_size(sets.sizes)[:, None], at_risk, is_member

    def table(self, messages: Array) -> Table:
        x, at_risk, is_member = self._candidates(messages)
        sizes = is_member.sum(axis=1)
        centred = np.ascontiguousarray(x - (self.values[messages] / sizes[:, None])[:, None])
        return Table(messages, sizes, centred, at_risk, is_member)

    @cached_property
    def _keeps_tables(self) -> bool:
        return int((self.sets.sizes > 1).sum()) * self._cells_of_a_message <= _MOST_CELLS_KEPT

    def _kept_table(self, piece: Array) -> Table:
        table = self.kept.get(piece[0]) or self.table(piece)
        if self._keeps_tables:
            self.kept[piece[0]] = table
        return table

    def evaluate(
        self,
        coef: Array,
        batch: int | None = None,
        draft: bool = False,
        second: bool = True,
        actor_effects: Array | None = None,
    ) -> Evidence:
        with np.errstate(all="ignore"):
            evidence = self.singles.evaluate(coef, batch, second=second)
        evidence += self._of_pieces(self._of_batch(batch), coef, second)
        return self._penalised_if_whole(evidence, batch)

    def _of_pieces(self, pieces: list[Array], coef: Array, second: bool = True) -> Evidence:
        size = self.size
        full = self.specification.with_offsets(coef)

        def of_piece(piece: Array) -> Evidence:
            table = self._kept_table(piece)
            with np.errstate(all="ignore"):
                totals, chances, paired = table.summed(full, second)
                means = table.means(chances)
                information = np.zeros((len(full), len(full)))
                if second:
                    half = table.x.reshape(-1, len(full)).T @ paired.reshape(-1, len(full))
                    information = half + half.T - means.T @ means
                return Evidence(coef, -float(totals.sum()), -means.sum(axis=0)[:size], information[:size, :size])

        with np.errstate(all="ignore"):
            return sum(thread_map(of_piece, pieces), no_evidence(coef))

    def thinned(self, batch: int | None) -> Callable[[Array], Evidence] | None:
        of_singles = self.singles.thinned(batch)
        pieces = self._of_batch(batch)
        if of_singles is None or 0 < len(pieces) < 2 * _THINNING:
            return None
        some = pieces[_THINNING // 2 :: _THINNING]
        stands_for = len(pieces) / max(len(some), 1)

        def evaluate(coef: Array) -> Evidence:
            evidence = of_singles(coef) + self._of_pieces(some, coef).times(stands_for)
            return self._penalised_if_whole(evidence, batch)

        return evaluate

    def by_step(self, parameters: Parameters, batch: int | None = None) -> tuple[Array, Array]:
        full = self.specification.with_offsets(parameters.coef)
        steps = self.replay.steps_of(batch)
        found = np.zeros((len(steps), 1, 1 + self.size))
        own_steps, of_singles = self.singles.by_step(parameters, batch)
        found[self._single_messages[own_steps] - steps[:1]] = of_singles
        for piece in self._of_batch(batch):
            table = self._kept_table(piece)
            totals, chances, _ = table.summed(full, second=False)
            found[piece - steps[0], 0, 0] = totals + self.values[piece] @ full
            found[piece - steps[0], 0, 1:] = (table.means(chances) + self.values[piece])[:, : self.size]
        return steps, found

    @cached_property
    def _single_messages(self) -> Array:
        return np.flatnonzero(self.sets.sizes == 1)

    def accounts(self, parameters: Parameters, batch: int | None = None) -> Iterator[Accounts]:
        for each in self.singles.accounts(parameters, batch):
            yield replace(
                each, event_steps=self._single_messages[each.event_steps], steps=self._single_messages[each.steps]
            )
        full = self.specification.with_offsets(parameters.coef)
        yield self._accounts_of(self._cells(self._kept_table(piece), full) for piece in self._of_batch(batch))

    def _cells(self, table: Table, coef: Array) -> Cells:
        _, chances, _ = table.summed(coef, second=False)
        centred = table.x - (table.means(chances) / table.sizes[:, None])[:, None]
        row, receiver = np.nonzero(table.at_risk)
        message = table.messages[row]
        values = centred[row, receiver, : self.size]
        return Cells(
            message,
            self.replay.first_senders(message),
            receiver,
            values,
            chances[row, receiver],
            table.is_member[row, receiver],
        )

    def ranked(self, coef: Array, messages: Array) -> Ranked:
        """Each receiver among those who did not receive. The likelier member is the one with the greater weight."""
        full = self.specification.with_offsets(coef)

        def of_piece(piece: Array) -> tuple[Array, ...]:
            table = self.table(piece)
            logs = table.logs(full)
            row, receiver = np.nonzero(table.is_member)
            others = np.where(table.is_member, -np.inf, logs)[row]
            own = logs[row, receiver, None]
            slack = TIED * (1 + np.abs(own))
            above = (others > own + slack).sum(axis=1)
            tied = 1 + (np.abs(others - own) <= slack).sum(axis=1)
            candidates = 1 + np.isfinite(others).sum(axis=1)
            return piece[row], receiver, above, tied, candidates, -table.summed(full, False)[0][row]

        return Ranked(*map(np.concatenate, zip(*thread_map(of_piece, self.pieces_of(messages)), strict=True)))

    def rows(self) -> Iterator[Rows]:
        for piece in self.pieces_of(self.replay.steps_of(None)):
            x, at_risk, is_member = self._candidates(piece)
            row, receivers = np.nonzero(at_risk)
            steps = piece[row]
            keys = (steps, self.replay.first_senders(steps), receivers, np.zeros_like(steps))
            yield Rows(*keys, is_member[at_risk].astype(int), np.ones(len(steps)), steps, x[at_risk].T)

    def count_rows(self) -> int:
        return len(self.sets) * int(self.network.roster.roles[RECEIVER].sum())

    def work(self, batch: int | None = None) -> float:
        several = sum(map(len, self._of_batch(batch)))
        return self.singles.work(batch) + several * self._cells_of_a_message / _CELLS_PER_VISIT
