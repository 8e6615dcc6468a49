"""The likelihood of sets where no sum over them all exists: each observed set competes with sampled ones.

Every candidate is weighted by how many sets it stands for, so a message's weighted sum estimates the sum over all. The
observed set is weighted like any other, which makes this the exact likelihood of which candidate was the observed one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.data.messages import Messages, Sets, dyad_counts
from remtide.effects.settled import SetSampling
from remtide.engine.accounts import Accounts
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.engine.replay import Replay
from remtide.engine.statistics import statistics_of
from remtide.likelihoods.base import no_evidence
from remtide.likelihoods.kernels.set_candidates import MEAN, SUM, WIDEST_PROPOSAL, reduce_sets, sample_sets
from remtide.likelihoods.of_sets import TIED, Cells, Ranked, SetLikelihood, SetRows, all_receivers, observed_of
from remtide.likelihoods.set_terms import SetTerms, observed_messages
from remtide.support import limits
from remtide.support.arrays import Array, within_runs
from remtide.support.errors import option
from remtide.support.parallel import thread_map
from remtide.support.progress import track

_CELLS_AT_ONCE = 1_000_000  # of actors or of candidates' dyads, times terms
_LARGEST_LOG = 600.0
_BYTES_PER_CELL = 8  # copies take more, but draws that repeat save about as much
_CELLS_OF_KEYS = 3
_CELLS_PER_VISIT = 8


@dataclass(frozen=True)
class Strata:
    """The candidates of some consecutive messages. Each message's first is its observed set."""

    counts: Array  # [message]
    sets: Sets  # [candidate]
    log_weights: Array  # [candidate]
    values: Array  # [candidate, term]
    shares: Array  # [dyad of a candidate, term]: its part of those

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.counts) - self.counts

    def take(self, rows: Array, counts: Array, are_meetings: bool) -> "Strata":
        """These candidates, of which the messages then have so many each."""
        dyads = dyad_counts(self.sets.sizes, are_meetings)
        cells = np.repeat((np.cumsum(dyads) - dyads)[rows], dyads[rows]) + within_runs(dyads[rows])
        return Strata(counts, self.sets.take(rows), self.log_weights[rows], self.values[rows], self.shares[cells])

    def of_messages(self, chosen: Array, are_meetings: bool) -> "Strata":
        counts = self.counts[chosen]
        return self.take(np.repeat(self.starts[chosen], counts) + within_runs(counts), counts, are_meetings)

    def fitted(self, coef: Array) -> tuple[Array, Array, Array]:
        """[message]: the log of its summed weights; [candidate]: its chance; and [message, term]: the mean values."""
        logs = self.values @ coef + self.log_weights
        largest = np.maximum.reduceat(logs, self.starts)
        chances = np.exp(logs - np.repeat(largest, self.counts))
        totals = np.add.reduceat(chances, self.starts)
        chances /= np.repeat(totals, self.counts)
        return largest + np.log(totals), chances, np.add.reduceat(self.values * chances[:, None], self.starts)


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledSets(SetLikelihood):
    pieces: list[tuple[Array, Strata]]  # each with its messages, which are of one batch

    @staticmethod
    def of_messages(replay: Replay, sets: Sets, records: Array, sampling: SetSampling) -> "SampledSets":
        """Each step of the replay is a message, which has its set among these. The records are all up to its end."""
        pieces = list(_Sampler(replay, records, sampling).pieces(sets.sizes))
        return SampledSets._of_pieces(replay, sets, pieces)

    @staticmethod
    def _of_pieces(replay: Replay, sets: Sets, pieces: list[tuple[Array, Strata]]) -> "SampledSets":
        nothing = np.empty((0, len(replay.specification.terms)))
        values = np.concatenate([nothing, *(strata.values[strata.starts] for _, strata in pieces)])
        return SampledSets(replay, observed_of(replay, sets, values), sets=sets, values=values, pieces=pieces)

    def of_sender(self, sender: int) -> "SampledSets":
        own = self._messages_of(sender)
        pieces = [(np.searchsorted(own, messages), strata) for messages, strata in self._among(own)]
        return SampledSets._of_pieces(self.replay.counting_steps(own), self.sets.take(own), pieces)

    def _among(self, chosen: Array) -> Iterator[tuple[Array, Strata]]:
        for messages, strata in self.pieces:
            if len(own := np.flatnonzero(np.isin(messages, chosen))):
                yield messages[own], strata.of_messages(own, self.specification.chooses_dyads)

    @cached_property
    def _batches_of_pieces(self) -> Array:
        return self.replay.steps.batch[[messages[0] for messages, _ in self.pieces]]

    def _of_batch(self, batch: int | None) -> list[tuple[Array, Strata]]:
        return (
            self.pieces
            if batch is None
            else self.pieces[slice(*np.searchsorted(self._batches_of_pieces, [batch, batch + 1]))]
        )

    def evaluate(
        self,
        coef: Array,
        batch: int | None = None,
        draft: bool = False,
        second: bool = True,
        actor_effects: Array | None = None,
    ) -> Evidence:
        size = self.size
        full = self.specification.with_offsets(coef)

        def of_piece(piece: tuple[Array, Strata]) -> Evidence:
            _, strata = piece
            with np.errstate(all="ignore"):
                totals, chances, means = strata.fitted(full)
                observed = strata.values[strata.starts]
                information = np.zeros((size, size))
                if second:
                    centred = (strata.values - np.repeat(means, strata.counts, axis=0))[:, :size]
                    weighted = centred * np.sqrt(chances)[:, None]
                    information = weighted.T @ weighted
                return Evidence(
                    coef, float((observed @ full - totals).sum()), (observed - means).sum(axis=0)[:size], information
                )

        with np.errstate(all="ignore"):
            evidence = sum(thread_map(of_piece, self._of_batch(batch)), no_evidence(coef))
        return self._penalised_if_whole(evidence, batch)

    def by_step(self, parameters: Parameters, batch: int | None = None) -> tuple[Array, Array]:
        full = self.specification.with_offsets(parameters.coef)
        found = [np.empty((0, 1 + self.size))]
        for _, strata in self._of_batch(batch):
            totals, _, means = strata.fitted(full)
            found.append(np.column_stack([totals, means[:, : self.size]]))
        return self.replay.steps_of(batch), np.concatenate(found)[:, None]

    def accounts(self, parameters: Parameters, batch: int | None = None) -> Iterator[Accounts]:
        full = self.specification.with_offsets(parameters.coef)
        yield self._accounts_of(self._cells(*piece, full) for piece in self._of_batch(batch))

    def _cells(self, messages: Array, strata: Strata, coef: Array) -> Cells:
        _, chances, means = strata.fitted(coef)
        candidate, senders, receivers = _dyads_of(self.replay, np.repeat(messages, strata.counts), strata.sets)
        own = np.repeat(np.arange(len(messages)), strata.counts)[candidate]
        dyads = dyad_counts(strata.sets.sizes, self.specification.chooses_dyads)[candidate]
        values = (strata.shares - means[own] / dyads[:, None])[:, : self.size]
        return Cells(messages[own], senders, receivers, values, chances[candidate], candidate == strata.starts[own])

    def ranked(self, coef: Array, messages: Array) -> Ranked:
        """Each set among all of its size, of which the sampled ones tell how many are likelier."""
        full = self.specification.with_offsets(coef)
        found = []
        for own, strata in self._among(messages):
            logs = strata.values @ full
            observed = np.repeat(logs[strata.starts], strata.counts)
            others = np.exp(np.minimum(strata.log_weights, _LARGEST_LOG))
            others[strata.starts] = 0.0
            is_tied = np.abs(logs - observed) <= TIED * (1 + np.abs(observed))
            above, tied, in_all = np.add.reduceat(
                others * np.array([(logs > observed) & ~is_tied, is_tied, np.ones(len(logs))]), strata.starts, axis=1
            )
            found.append((own, above, 1 + tied, 1 + in_all, logs[strata.starts] - strata.fitted(full)[0]))
        own, above, tied, candidates, log_probability = map(np.concatenate, zip(*found, strict=True))
        return Ranked(own, None, above, tied, candidates, log_probability)

    def rows(self) -> Iterator[SetRows]:
        for messages, strata in self.pieces:
            steps = np.repeat(messages, strata.counts)
            count = (within_runs(strata.counts) == 0).astype(int)
            keys = (steps, self.replay.first_senders(steps), np.full(len(steps), -1), np.zeros_like(steps))
            yield SetRows(*keys, count, np.ones(len(steps)), steps, strata.values.T, strata.sets, strata.log_weights)

    def count_rows(self) -> int:
        return sum(len(strata.sets) for _, strata in self.pieces)

    def work(self, batch: int | None = None) -> float:
        return sum(strata.values.size for _, strata in self._of_batch(batch)) / _CELLS_PER_VISIT


def _dyads_of(replay: Replay, messages: Array, sets: Sets) -> tuple[Array, Array, Array]:
    """For each dyad of these candidates [candidate] of these messages: its candidate, sender and receiver."""
    if not replay.specification.chooses_dyads:
        return sets.owners, replay.first_senders(messages)[sets.owners], sets.members
    first, second = sets.pairs()
    return sets.owners[first], sets.members[first], sets.members[second]


class _Sampler:
    """It goes through the messages once, in order, since each one's candidates depend on all the earlier ones."""

    def __init__(self, replay: Replay, records: Array, sampling: SetSampling) -> None:
        specification = replay.specification
        self._replay = replay
        self._sampling = sampling
        self._terms = SetTerms.of(specification)
        self._are_meetings = specification.chooses_dyads
        self._proposal = (
            np.array([sampling.proposal.get(term.name, 0.0) for term in specification.terms]) * self._terms.adding
        )

        messages = Messages.of(replay.network, records)
        self._sets = messages.sets
        self._messages = observed_messages(messages)
        # A step's message is known by its time, and by how many of that time came before it.
        times = replay.steps.time
        earlier = np.arange(len(times)) - np.searchsorted(times, times)
        self._positions = np.searchsorted(self._messages["time"], times) + earlier
        self._messages["is_modelled"][self._positions] = True
        self._messages["clock"][self._positions] = replay.steps.latest

        actors = len(replay.network.roster)
        largest = int(self._sets.sizes.max(initial=1))
        self._history = self._terms.empty_history(actors, len(messages), len(self._sets.members))
        # The draws of a message must not repeat those of the one that began another stretch.
        seed = np.random.SeedSequence([sampling.seed, int(self._positions[:1].sum())]).generate_state(1, np.uint64)[0]
        self._candidates = self._terms.candidates(actors, sampling.controls, largest, self._are_meetings, seed)
        self._taken = 0

    def pieces(self, sizes: Array) -> Iterator[tuple[Array, Strata]]:
        """`sizes` are those of the steps' sets."""
        replay = self._replay
        width = len(replay.specification.terms) + _CELLS_OF_KEYS
        dyads = dyad_counts(sizes, self._are_meetings) * (self._sampling.controls + 1.0)
        limits.require_memory(
            _BYTES_PER_CELL * width * (dyads.sum() + len(sizes) * self._sampling.controls),
            f"{self._sampling.controls:,} sampled sets for each of {len(sizes):,}",
            f"Ask for fewer with {option('controls')}, or leave out the very largest.",
        )
        cells = width * np.cumsum(np.maximum(dyads, 0 if self._are_meetings else len(replay.network.roster)))
        begins = np.flatnonzero((np.diff(cells // _CELLS_AT_ONCE) > 0) | (np.diff(replay.steps.batch) > 0)) + 1
        pieces = np.split(np.arange(len(sizes)), begins) if len(sizes) else []
        for messages in track(pieces, "Sampling sets", len(pieces)):
            yield messages, self._strata(messages, sizes[messages])

    def _strata(self, steps: Array, sizes: Array) -> Strata:
        logs = np.zeros((len(steps), 0))
        if not self._are_meetings:
            x, at_risk = all_receivers(self._replay, steps)
            by_message = self._proposal * self._terms.by_size(sizes)
            logs = np.where(at_risk, (x @ by_message[:, :, None])[..., 0], -np.inf)
            logs = np.where(at_risk, np.maximum(logs - logs.max(axis=1, keepdims=True), -WIDEST_PROPOSAL), -np.inf)

        most = self._sampling.controls + 2
        counts = np.zeros(len(steps), np.int64)
        members = np.empty(most * sizes.sum(), np.int32)
        log_weights = np.empty(most * len(steps))
        of_sets = np.empty((len(log_weights), len(self._terms.statistics)))
        first, last = self._taken, self._positions[steps[-1]] + 1
        self._taken = last
        observed = (self._messages[first:last], self._sets.members, self._sets.starts[first : last + 1])
        sample_sets(self._history, self._candidates, *observed, logs, counts, members, log_weights, of_sets)
        rows = counts.sum()
        sets = Sets.of_sizes(members[: (counts * sizes).sum()].copy(), np.repeat(sizes, counts))
        return self._with_values(steps, counts, sets, log_weights[:rows].copy(), of_sets[:rows])

    def _with_values(self, steps: Array, counts: Array, sets: Sets, log_weights: Array, of_sets: Array) -> Strata:
        messages = np.repeat(steps, counts)
        candidate, senders, receivers = _dyads_of(self._replay, messages, sets)
        of_dyads, at_risk = statistics_of(
            self._replay, messages[candidate], senders, receivers, np.zeros_like(candidate)
        )
        starts = np.searchsorted(candidate, np.arange(len(sets) + 1))
        dyads = np.diff(starts)[candidate]
        values = np.empty((len(of_dyads), len(sets)))
        for term, (kind, powers) in enumerate(zip(self._terms.kinds, self._terms.powers, strict=True)):
            reduce_sets(kind, of_dyads[term], starts, values[term])
            factor = (of_sets[:, powers > 0] ** powers[powers > 0]).prod(axis=1)
            values[term] *= factor
            if kind in (SUM, MEAN):
                of_dyads[term] *= factor[candidate] / (dyads if kind == MEAN else 1)
            else:
                of_dyads[term] = values[term, candidate] / dyads
        strata = Strata(counts, sets, log_weights, np.ascontiguousarray(values.T), np.ascontiguousarray(of_dyads.T))
        if at_risk.all():
            return strata
        is_open = np.bincount(candidate, ~at_risk) == 0
        return strata.take(
            np.flatnonzero(is_open), np.add.reduceat(is_open.astype(np.int64), strata.starts), self._are_meetings
        )
