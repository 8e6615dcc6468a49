"""The bound on a formula that is simulated alone: no dyad's rate may pass that of the busiest one observed."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.choosing import spread_out
from remtide.engine.parameters import Parameters
from remtide.engine.ranking import LogRates
from remtide.engine.statistics import statistics_of
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.errors import check_choice

Feedback: TypeAlias = Literal["bounded", "held", "free"]
FEEDBACK: tuple[str, ...] = get_args(Feedback)
_STEPS = 16  # at which the busiest dyads are looked for


@dataclass(frozen=True)
class Bound:
    """Statistics [candidate, term] of the busiest dyads. Terms that no dyad affects are 0, and so unbounded."""

    candidates: Array | None = None
    allowance: float = 0.0  # the most that random effects add

    @staticmethod
    def of(likelihood: Likelihood, batch: int, parameters: Parameters, feedback: Feedback) -> "Bound":
        check_choice("feedback", feedback, FEEDBACK)
        replay = likelihood.replay
        steps = replay.steps_of(batch)
        if feedback != "bounded" or not len(steps) or not replay.program.feeds_back:
            return Bound()
        if likelihood.specification.chooses_sets:
            return Bound()  # their number is given
        specification = likelihood.specification
        found = [
            (step, *ends, layer)
            for step in steps[spread_out(len(steps), _STEPS)]
            for layer in range(specification.layers)
            for ends in LogRates.at(replay, step, parameters, layer).busiest().T
        ]
        values, at_risk = statistics_of(replay, *np.array(found).T)
        candidates = np.vstack([values.T[at_risk], likelihood.observed.sample_of(batch)])
        raises_a_rate = [bool(term.varying) and term.stage != Stage.OF_RECEIVER for term in specification.terms]
        effects = parameters.actor_effects
        return Bound(
            np.unique(candidates * raises_a_rate, axis=0), 0.0 if effects is None else effects.max(axis=1).sum()
        )

    def caps(self, full_coefs: Array) -> Array:
        """The bound under each row of coefficients, offsets included."""
        if self.candidates is None or not len(self.candidates):
            return np.full(len(full_coefs), np.inf)
        return (full_coefs @ self.candidates.T).max(axis=1) + self.allowance
