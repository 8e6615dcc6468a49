"""The default bound on feedback: no dyad's rate may pass that of the busiest dyad lately observed."""

from dataclasses import dataclass

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.likelihood import Likelihood
from remtide.engine.ranking import LogRates, spread_out
from remtide.support.arrays import Array
from remtide.support.errors import check_choice

FEEDBACK = ("bounded", "held", "free")
_STEPS = 16


@dataclass(frozen=True)
class Bound:
    """Statistics [candidate, term] of the busiest dyads. Terms that no dyad affects are 0, and so unbounded."""

    candidates: Array | None = None
    allowance: float = 0.0  # the most that random effects add

    @staticmethod
    def of(likelihood: Likelihood, batch: int, coef: Array, feedback: str) -> "Bound":
        check_choice("feedback", feedback, FEEDBACK)
        first, last = likelihood.bounds[batch : batch + 2]
        feeds_back = len(likelihood.program.trackers) > 1  # one of them only keeps the time
        if feedback != "bounded" or first == last or not feeds_back:
            return Bound()
        model, observed = likelihood.model, likelihood.observed
        steps = first + spread_out(last - first, _STEPS)
        found = [
            (step, *ends, layer)
            for step in steps
            for layer in range(model.layers)
            for ends in LogRates.at(likelihood, step, coef, layer).busiest().T
        ]
        values, at_risk = likelihood.rows(*np.array(found).T)
        candidates = np.vstack(
            [values.T[at_risk], observed.sample[observed.bounds[batch] : observed.bounds[batch + 1]]]
        )
        terms = likelihood.program.terms
        allowance = 0.0 if likelihood.bias is None else likelihood.bias.max(axis=1).sum()
        return Bound(np.unique(candidates * (~terms["scalar"] & (terms["stage"] != Stage.RECEIVER)), axis=0), allowance)

    def widened(self, other: "Bound") -> "Bound":
        if self.candidates is None or other.candidates is None:
            return self
        return Bound(np.vstack([self.candidates, other.candidates]), self.allowance)

    def caps(self, full_coefs: Array) -> Array:
        """The bound under each row of coefficients, offsets included."""
        if self.candidates is None or not len(self.candidates):
            return np.full(len(full_coefs), np.inf)
        return (full_coefs @ self.candidates.T).max(axis=1) + self.allowance
