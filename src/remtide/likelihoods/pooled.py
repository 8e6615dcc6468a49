"""The likelihood of many sequences, which is the sum of theirs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from remtide.effects.model import Model
from remtide.effects.specification import Specification
from remtide.engine.evidence import Evidence
from remtide.engine.statistics import SAMPLE_EVENTS
from remtide.likelihoods.base import WORK_OF_A_CALL, BaseLikelihood
from remtide.likelihoods.building import likelihood_of_replay, period_replay, whole_likelihood
from remtide.likelihoods.exact import Likelihood, without_effects
from remtide.likelihoods.groups import Groups
from remtide.likelihoods.penalty import Penalty
from remtide.support.aliases import Executor
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, about

Result = TypeVar("Result")

_SAMPLE_OF_ALL = 20_000  # events, over the sequences and the batches


@dataclass(frozen=True)
class _Outline:
    """What is known of the sequences without coefficients. For one of them, the arrays lack the first axis."""

    counts: Array  # [sequence, batch]
    exposures: Array  # [sequence, batch]: the time at risk of all candidates, if the rate is modelled
    work: Array  # [sequence, batch]
    sums: Array  # [sequence, batch, term]
    dyads: Array  # [sequence]: its events, with a message counted once for each of its dyads
    sample: Array  # [event, coefficient]
    sample_batches: Array  # [event]


def _outline_of(likelihood: Likelihood, most: int) -> _Outline:
    replay = likelihood.replay
    batches = range(replay.batches)
    observed = likelihood.observed
    every = 1 + len(observed.sample) // most
    has_rate = likelihood.specification.has_baseline
    steps = np.diff(replay.bounds)
    return _Outline(
        replay.counts,
        np.array([likelihood.time_at_risk(batch) if has_rate else 0.0 for batch in batches]),
        (steps > 0) * WORK_OF_A_CALL + steps * likelihood.work() / max(len(replay.steps), 1),
        observed.sums,
        np.array(likelihood.dyads_counted(None)),
        observed.sample[::every, : likelihood.size],
        np.repeat(batches, np.diff(observed.bounds))[::every],
    )


def _evaluated(batch: int | None, second: bool, likelihood: Likelihood, coef: Array) -> Evidence:
    return likelihood.evaluate(coef, batch, second=second)


@dataclass(frozen=True, eq=False)
class Pooled(BaseLikelihood):
    """It answers as `protocol.AnyLikelihood` asks. Its batches are stretches of the time since each sequence began."""

    specification: Specification
    groups: Groups
    deviations: Array  # [sequence, coefficient]: added to the coefficients
    outline: _Outline
    penalty: Penalty | None = None

    @staticmethod
    def of(model: Model, edges: Array | None = None, executor: Executor | None = None) -> "Pooled":
        """Without `edges` in the time since each began, all is one batch."""
        groups = Groups.of([partial(sequence_likelihood, part, edges) for part in model.parts], executor)
        outlines = groups.map(_outline_of, [max(_SAMPLE_OF_ALL // len(groups), 4)] * len(groups))
        by_sequence = (
            np.array([getattr(each, name) for each in outlines])
            for name in ("counts", "exposures", "work", "sums", "dyads")
        )
        of_events = (
            np.concatenate([getattr(each, name) for each in outlines]) for name in ("sample", "sample_batches")
        )
        size = model.specification.size
        deviations = np.array([np.broadcast_to(member.deviation, size) for member in model.members])
        return Pooled(model.specification, groups, deviations, _Outline(*by_sequence, *of_events))

    @property
    def size(self) -> int:
        return self.specification.size

    @property
    def dyads_counted(self) -> int:
        return int(self.outline.dyads.sum())

    def by_sequence(self, coef: Array, batch: int | None = None, second: bool = True) -> list[Evidence]:
        """The evidence of each one that has any steps there, at its own coefficients."""
        present = np.flatnonzero(_of_batch(self.outline.work, batch))
        return self.groups.take(present).map(partial(_evaluated, batch, second), list(coef + self.deviations[present]))

    def each_with_events(
        self, model: Model, job: Callable[[Likelihood, Model], Result], label: str = ""
    ) -> list[Result]:
        """job(its likelihood, its part of the model) for every sequence that has events."""
        with_events = np.flatnonzero(self.outline.counts.sum(axis=1))
        return self.groups.take(with_events).map(job, [model.parts[at] for at in with_events], label)

    def evaluate(self, coef: Array, batch: int | None = None, draft: bool = False, second: bool = True) -> Evidence:
        found = self.by_sequence(coef, batch, second)
        with np.errstate(all="ignore"):
            evidence = Evidence(
                coef,
                sum((each.loglik for each in found), 0.0),
                sum((each.gradient for each in found), np.zeros(self.size)),
                sum((each.information for each in found), np.zeros((self.size, self.size))),
            )
        return self._penalised_if_whole(evidence, batch)

    def work(self, batch: int | None = None) -> float:
        return float(_of_batch(self.outline.work, batch).sum())

    def count(self, batch: int | None) -> int:
        return int(_of_batch(self.outline.counts, batch).sum())

    def statistic_sums(self, batch: int | None) -> Array:
        return _of_batch(self.outline.sums, batch).sum(axis=0)

    def sample(self, batch: int | None) -> Array:
        outline = self.outline
        rows = outline.sample if batch is None else outline.sample[outline.sample_batches == batch]
        return rows[:: 1 + len(rows) // (4 * SAMPLE_EVENTS)]

    def first_guess(self, batch: int | None = None) -> Array:
        exposures = self.outline.exposures * np.exp(self.deviations[:, :1] * self.specification.has_baseline)
        exposure = _of_batch(exposures, batch).sum() or exposures.sum() / exposures.shape[1]
        return without_effects(self.specification, self.count(batch), exposure)


def _of_batch(by_batch: Array, batch: int | None) -> Array:
    """[sequence, ...], from [sequence, batch, ...]."""
    return by_batch.sum(axis=1) if batch is None else by_batch[:, batch]


def own_edges(model: Model, edges: Array | None) -> Array:
    """Turn edges in the time since a sequence began into times on its own clock, within its period."""
    period = model.period
    if edges is None:
        return np.array([period.start, period.end])
    own = np.clip(model.events.clock.next_tick(period.anchor + edges), period.start, period.end)
    # A period that closes with an event on an edge keeps it in the batch before.
    return np.where(own >= np.nextafter(period.end, -np.inf), period.end, own)


def sequence_likelihood(model: Model, edges: Array | None, sampled: bool = False) -> Likelihood:
    assert model.events.part_of is not None
    with about(f"sequence {model.events.part_of.name!r}"):
        return likelihood_of_replay(
            period_replay(model, own_edges(model, edges).tolist(), sampled), model.events.records
        )


def likelihood_of(model: Model, sampled: bool = False, executor: Executor | None = None) -> Likelihood | Pooled:
    """The likelihood of a model's whole period, whether its events are one history or many."""
    if not model.members:
        return whole_likelihood(model, sampled)
    if not model.n_events:
        raise RemtideError("There are no events to model in any of the sequences' periods.")
    return Pooled.of(model, executor=executor)
