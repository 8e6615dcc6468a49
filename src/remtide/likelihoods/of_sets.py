"""What the likelihoods of sets share: each step of their replay is one message, or one meeting."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from remtide.data.messages import Messages, Sets, dyad_counts
from remtide.data.roster import RECEIVER, SENDER
from remtide.engine.accounts import Accounts, Joint
from remtide.engine.evidence import Evidence
from remtide.engine.replay import Replay
from remtide.engine.statistics import SAMPLE_EVENTS, Observed, statistics_of
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.kernels.set_candidates import SUM
from remtide.likelihoods.rows import Rows
from remtide.likelihoods.set_terms import SetTerms
from remtide.support.arrays import Array, pair_keys, positions_in, within_runs

TIED = 1e-12  # log weights that differ by no more than this share are tied
_ROUNDING = 1e-9  # relative


def by_message(replay: Replay) -> tuple[Replay, Sets]:
    """The replay with each message counted once, and the sets of those that it counts, in their order."""
    messages = Messages.of(replay.network, replay.timeline_events)
    is_first = np.zeros(len(replay.timeline_events), bool)
    is_first[messages.first_rows] = True
    counted = replay.counting(is_first)
    return counted, messages.sets.take(counted.first_events(counted.steps_with_events()))


def observed_of(replay: Replay, sets: Sets, values: Array) -> Observed:
    """From the statistics [message, term] of the observed sets.

    The sample is as if all were of the mean size. It tells how far a step in the coefficients moves a typical choice,
    and the sums of the largest sets would keep every step tiny.
    """
    terms = SetTerms.of(replay.specification)
    grows = (terms.kinds == SUM) & (terms.size_powers == 0)
    typical = values * np.where(grows, len(sets.members) / max(len(sets), 1) / sets.sizes[:, None], 1.0)
    batch = replay.steps.batch
    sums = np.zeros((replay.batches, values.shape[1]))
    np.add.at(sums, batch, values)
    is_kept = within_runs(replay.counts) % (1 + replay.counts // SAMPLE_EVENTS)[batch] == 0
    return Observed(sums, typical[is_kept], np.searchsorted(batch[is_kept], np.arange(replay.batches + 1)))


def all_receivers(replay: Replay, messages: Array) -> tuple[Array, Array]:
    """Every actor's statistics [message, actor, term] as a receiver of these messages, and who is at risk."""
    actors = len(replay.network.roster)
    steps = np.repeat(messages, actors)
    receivers = np.tile(np.arange(actors), len(messages))
    values, at_risk = statistics_of(replay, steps, replay.first_senders(steps), receivers, np.zeros_like(steps))
    return values.T.reshape(len(messages), actors, -1), at_risk.reshape(len(messages), actors)


@dataclass(frozen=True)
class Cells:
    """Dyads of some messages, each with its share of a set's statistics. All are [cell]."""

    message: Array
    sender: Array
    receiver: Array
    values: Array  # [cell, coefficient], less their mean under the model
    expected: Array  # the chance that it was among the message's dyads
    is_observed: Array


@dataclass(frozen=True)
class Ranked:
    """How some observed sets, or their members, stood among the candidates."""

    message: Array
    receiver: Array | None  # if the members were ranked one by one
    above: Array
    tied: Array  # itself included
    candidates: Array
    log_probability: Array  # of the message's whole set


@dataclass(frozen=True)
class SetRows(Rows):
    """Rows of which each is a whole set."""

    sets: Sets
    log_weights: Array  # of how many sets each stands for

    @property
    def log_exposure(self) -> Array:
        return self.log_weights


@dataclass(frozen=True, eq=False, kw_only=True)
class SetLikelihood(Likelihood, ABC):
    sets: Sets  # [message]
    values: Array  # [message, term]: the statistics of those sets

    is_of_rows: ClassVar[bool] = False

    @cached_property
    def terms(self) -> SetTerms:
        return SetTerms.of(self.specification)

    @abstractmethod
    def ranked(self, coef: Array, messages: Array) -> Ranked: ...

    @abstractmethod
    def rows(self) -> Iterator[Rows]:
        """The rows of a conditional logit with a stratum for each message."""

    @abstractmethod
    def count_rows(self) -> int:
        """The most rows that `rows` can give."""

    def conditional(self) -> "Likelihood":
        return self

    def thinned(self, batch: int | None) -> Callable[[Array], Evidence] | None:
        return None

    def has_draft(self, batch: int | None) -> bool:
        return False

    def event_statistics(self, steps: Array) -> tuple[Array, Array]:
        return steps, self.values[steps].T

    def dyads_counted(self, batch: int | None) -> int:
        sizes = self.sets.sizes[self.replay.steps_of(batch)]
        return int(dyad_counts(sizes, self.specification.chooses_dyads).sum())

    def _messages_of(self, sender: int) -> Array:
        return np.flatnonzero(self.replay.first_senders(self.replay.steps_of(None)) == sender)

    def _accounts_of(self, pieces: Iterable[Cells]) -> Accounts:
        """What is expected of a listed dyad is booked to it, and the rest to its two actors."""
        columns = 1 + self.size
        listed_ends = self.replay.listed_dyads().astype(np.int64)
        keys = pair_keys(*listed_ends)
        order = np.argsort(keys)
        by_listed = np.zeros((len(keys), columns))
        by_actor = np.zeros((2, len(self.network.roster), columns))
        observed = [(np.empty(0, int), np.empty((2, 0), int), np.empty((0, columns)))]
        for cells in pieces:
            rows = np.column_stack([np.ones(len(cells.values)), cells.values])
            ends = np.array([cells.sender, cells.receiver])
            observed.append((cells.message[cells.is_observed], ends[:, cells.is_observed], rows[cells.is_observed]))
            position = positions_in(keys[order], pair_keys(*ends))
            is_listed = position >= 0
            for column, expected in enumerate(rows.T * cells.expected):
                by_listed[order, column] += np.bincount(position[is_listed], expected[is_listed], len(keys))
                for side in (SENDER, RECEIVER):
                    by_actor[side, :, column] += np.bincount(ends[side], expected * ~is_listed, by_actor.shape[1])

        messages = np.concatenate([each[0] for each in observed])
        rows = np.concatenate([each[2] for each in observed])
        steps, counts = np.unique(messages, return_counts=True)
        by_step = np.zeros((1, len(steps), columns))
        by_step[0, :, 0] = counts
        uncentred = np.column_stack([rows[:, 0], self._uncentred(messages, rows[:, 1:])])
        event_ends = np.hstack([each[1] for each in observed])
        joint = Joint(messages, self.specification.chooses_dyads)
        return Accounts(
            messages, event_ends, uncentred, rows[None], steps, by_step, by_actor, listed_ends, by_listed, joint
        )

    def _uncentred(self, messages: Array, centred: Array) -> Array:
        """The observed cells' statistics, with each message's adding up to its set's again."""
        totals = np.zeros((len(self.values), self.size))
        np.add.at(totals, messages, centred)
        means = (self.values[:, : self.size] - totals)[messages] / np.bincount(messages)[messages, None]
        return np.where(np.abs(centred + means) > _ROUNDING * np.abs(means), centred + means, 0.0)
