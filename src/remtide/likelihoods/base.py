"""What every likelihood has, whether it is of one history, of its chunks, or of many sequences."""

from collections.abc import Callable

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.likelihoods.penalty import Penalty
from remtide.support.arrays import Array

WORK_OF_A_CALL = 20_000  # what an evaluation costs beside its sums, as if so many dyads were visited


class BaseLikelihood:
    """It applies the penalty, and offers Newton's method no cheap stand-in unless a subclass has one."""

    penalty: Penalty | None

    def penalised(self, evidence: Evidence) -> Evidence:
        return evidence + self.penalty.evidence if self.penalty else evidence

    def _penalised_if_whole(self, evidence: Evidence, batch: int | None) -> Evidence:
        """The penalty belongs to all batches together, so the evidence of one batch is without it."""
        return self.penalised(evidence) if batch is None else evidence

    def has_draft(self, batch: int | None) -> bool:
        """Whether `evaluate` can estimate the integral from a few steps."""
        return False

    def thinned(self, batch: int | None) -> Callable[[Array], Evidence] | None:
        """An estimate of `evaluate` from some of the events, if there is one."""
        return None

    @property
    def rough_evidence(self) -> Evidence | None:
        """A quadratic whose maximum is a better start than `first_guess`, if one is at hand."""
        return None


def no_evidence(coef: Array) -> Evidence:
    """Evidence that says nothing. A sum that begins with it is described at these coefficients."""
    return Evidence.gaussian(coef, np.zeros((len(coef), len(coef))))
