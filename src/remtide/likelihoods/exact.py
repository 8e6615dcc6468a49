"""The exact likelihood of consecutive batches, each a function from coefficients to evidence.

    log L(b) = sum over events of x'b - integral of the total rate

Where a choice is conditional on the events, the log of each one's total rate takes the integral's place.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from remtide.data.network import Network
from remtide.data.risk import RiskSet
from remtide.data.roster import SENDER
from remtide.effects.specification import Specification
from remtide.engine.accounts import Accounts, accounts_of
from remtide.engine.evidence import Evidence
from remtide.engine.integration import integral, integral_by_step
from remtide.engine.parameters import Parameters
from remtide.engine.pieces import Piece
from remtide.engine.replay import Replay
from remtide.engine.statistics import SAMPLE_EVENTS, Observed, event_statistics
from remtide.likelihoods.base import BaseLikelihood
from remtide.likelihoods.penalty import Penalty
from remtide.support.arrays import Array
from remtide.support.parallel import thread_map

_EVENTS_OF_AN_EMPTY_BATCH = 0.5
_THINNED_EVENTS_PER_COEFFICIENT = 60


@dataclass(frozen=True, eq=False)
class Likelihood(BaseLikelihood):
    """Wherever a method takes a `batch`, None stands for all of them together."""

    replay: Replay
    observed: Observed
    penalty: Penalty | None = None  # on the curves of smooth terms; it goes with all batches together
    sender: int | None = None  # if set, it is of that sender's events and dyads alone

    is_of_rows: ClassVar[bool] = (
        True  # it equals a regression with a row for each candidate, which one of sets does not
    )

    @staticmethod
    def of(replay: Replay) -> "Likelihood":
        return Likelihood(replay, Observed.of(replay))

    def conditional(self) -> "Likelihood":
        """The likelihood of who had each event, given when it happened."""
        return replace(self, replay=self.replay.conditional())

    def of_sender(self, sender: int) -> "Likelihood":
        replay = self.replay
        replay = replay.counting(replay.timeline_events["sender"] == sender)
        return Likelihood(replay, Observed.of(replay), sender=sender)

    def _among_its_senders(self, parameters: Parameters) -> Parameters:
        if self.sender is None or not self.specification.choices[0].has_rate:
            return parameters
        absent = np.zeros((2, len(self.network.roster)))
        absent[SENDER] = -np.inf
        absent[SENDER, self.sender] = 0.0
        return replace(parameters, actor_effects=absent)

    @property
    def specification(self) -> Specification:
        return self.replay.specification

    @property
    def network(self) -> Network:
        return self.replay.network

    @property
    def risk(self) -> RiskSet:
        return self.replay.risk

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.specification.size

    def evaluate(
        self,
        coef: Array,
        batch: int | None = None,
        draft: bool = False,
        second: bool = True,
        actor_effects: Array | None = None,
    ) -> Evidence:
        """The evidence at these coefficients.

        Args:
            draft: Estimate the integral from a few steps. Only a batch that `has_draft` can.
            second: If False, the information is left at 0.
            actor_effects: [side, actor]. They enter the integral; the events' own are for the caller to add.
        """
        pieces = self.replay.planner.pieces(batch, draft)
        evidence = self._evidence(pieces, self.statistic_sums(batch), Parameters(coef, actor_effects), second)
        return self._penalised_if_whole(evidence, batch)

    def _evidence(self, pieces: list[Piece], observed: Array, parameters: Parameters, second: bool = True) -> Evidence:
        found = integral(self.replay, pieces, self._among_its_senders(parameters), second)
        return self.against(observed, parameters.coef, *found)

    def against(self, observed: Array, coef: Array, value: float, gradient: Array, hessian: Array) -> Evidence:
        """The events' summed statistics [term] against an integral with these derivatives."""
        loglik = float(observed @ self.specification.with_offsets(coef) - value)
        return Evidence(coef, loglik, observed[: self.size] - gradient, hessian)

    def thinned(self, batch: int | None) -> Callable[[Array], Evidence] | None:
        """An estimate of `evaluate` from some events and their own choices, where that saves much.

        Where each event is a choice of its own, it takes the place of a draft, which sets all events against the
        choices of a few. Where dyads compete, it is cheaper and rougher than a draft.
        """
        pieces, runs = self.replay.planner.thinned(batch, _THINNED_EVENTS_PER_COEFFICIENT * self.size)
        if not pieces:
            return None
        steps = np.concatenate(runs)
        stands_for = self.count(batch) / max(self.replay.steps.count[steps].sum(), 1)

        @functools.cache
        def observed() -> Array:
            return event_statistics(self.replay, steps)[1].sum(axis=1)

        def evaluate(coef: Array) -> Evidence:
            evidence = self._evidence(pieces, observed(), Parameters(coef)).times(stands_for)
            return self._penalised_if_whole(evidence, batch)

        return evaluate

    def by_step(self, parameters: Parameters, batch: int | None = None) -> tuple[Array, Array]:
        """The steps that count, and for each [choice, (integral, its gradient)]."""
        pieces = self.replay.planner.pieces(batch)
        if not pieces:
            return np.empty(0, int), np.empty((0, len(self.specification.choices), 1 + self.size))
        parameters = self._among_its_senders(parameters)
        traces = thread_map(lambda piece: integral_by_step(self.replay, piece, parameters), pieces)
        return np.concatenate([piece.steps for piece in pieces]), np.concatenate(traces)[:, :, : 1 + self.size]

    def loglik_by_choice(self, coef: Array) -> Array:
        """[choice]: the parts of the log-likelihood, which share no coefficient."""
        specification = self.specification
        observed = self.statistic_sums(None) * specification.with_offsets(coef)
        stages = np.array([term.stage for term in specification.terms])
        _, integrals = self.by_step(Parameters(coef))
        by_choice = [observed[stages == choice.stage].sum() for choice in specification.choices]
        return by_choice - integrals[:, :, 0].sum(axis=0)

    def accounts(self, parameters: Parameters, batch: int | None = None) -> Iterator[Accounts]:
        return accounts_of(self.replay, parameters, batch)

    @property
    def time_points(self) -> int:
        """The number of steps that have events."""
        return int(np.count_nonzero(self.replay.steps.count))

    def points_before(self, steps: Array) -> Array:
        """How many time points come before each of these steps."""
        return self.replay.points_before[steps]

    def has_draft(self, batch: int | None) -> bool:
        return bool(self.replay.planner.pieces(batch, draft=True))

    def work(self, batch: int | None = None) -> float:
        """Roughly the dyads visited in one evaluation."""
        return self.replay.planner.work(batch)

    def count(self, batch: int | None) -> int:
        counts = self.replay.counts
        return int(counts.sum() if batch is None else counts[batch])

    def dyads_counted(self, batch: int | None) -> int:
        """The number of events, with a message counted once for each of its dyads."""
        return self.count(batch)

    def event_statistics(self, steps: Array) -> tuple[Array, Array]:
        """For each event of these steps, its step and its statistics [term, event]."""
        return event_statistics(self.replay, steps)

    def statistic_sums(self, batch: int | None) -> Array:
        """[term]: the statistics, summed over the events."""
        return self.observed.sums.sum(axis=0) if batch is None else self.observed.sums[batch]

    def sample(self, batch: int | None) -> Array:
        """The statistics [event, coefficient] of a few hundred evenly spaced events."""
        if batch is not None:
            return self.observed.sample_of(batch)[:, : self.size]
        rows = self.observed.sample
        return rows[:: 1 + len(rows) // SAMPLE_EVENTS, : self.size]

    def time_at_risk(self, batch: int | None) -> float:
        """The time at risk of all candidates together. For starts it is rough, as if none were ever absent or held."""
        specification = self.specification
        if specification.models_ends:
            return integral(self.replay, self.replay.planner.pieces(batch), Parameters(np.zeros(self.size)), False)[0]
        if specification.chooses_dyads:
            candidates = self.risk.size(self.network) * specification.layers
        else:
            candidates = self.network.roster.roles[SENDER].sum()
        exposures = self.replay.exposures
        return float(candidates * (exposures.sum() if batch is None else exposures[batch]))

    def first_guess(self, batch: int | None = None) -> Array:
        """No effects, and the baseline that then fits."""
        exposure = 0.0
        if self.specification.has_baseline:
            exposure = self.time_at_risk(batch) or self.time_at_risk(None) / self.replay.batches
        return without_effects(self.specification, self.count(batch), exposure)


def without_effects(specification: Specification, events: int, time_at_risk: float) -> Array:
    """Coefficients that are 0, but for any baseline."""
    coef = np.zeros(specification.size)
    if specification.has_baseline:
        coef[0] = np.log(max(events, _EVENTS_OF_AN_EMPTY_BATCH) / (time_at_risk or 1.0))
    return coef
