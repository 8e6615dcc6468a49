"""The exact likelihood, made ready to be evaluated thousands of times."""

import numpy as np

from remtide.data.roster import RECEIVER, SENDER
from remtide.inference.random_effects import WithActors
from remtide.likelihoods.base import WORK_OF_A_CALL
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.merged_rows import count_changed_rows, is_mergeable, merged_rows
from remtide.likelihoods.pooled import Pooled
from remtide.likelihoods.regression import Regression
from remtide.likelihoods.rows import Rows, all_rows, count_rows
from remtide.support.arrays import Array
from remtide.support.parallel import in_threads
from remtide.support.progress import track

# Work is counted in the engine's visits of a dyad.
_CELLS_PER_VISIT = 8  # of a table, which NumPy goes through faster
_CELLS_OF_KEYS = 12  # what a row takes beside its statistics
_MOST_CELLS = 8_000_000


class RepeatedLikelihood:
    """It comes from a table of explicit rows where those are few, and otherwise from the engine.

    Its parameters are the coefficients, followed by any random effects.
    """

    def __init__(self, likelihood: Likelihood | Pooled, actors: WithActors | None) -> None:
        self.likelihood = likelihood
        self.actors = actors
        self.table: Regression | None = None
        self.work = likelihood.work() + WORK_OF_A_CALL
        if isinstance(likelihood, Likelihood) and likelihood.is_of_rows:
            self._use_a_table_if_small(likelihood, actors)

    def _use_a_table_if_small(self, likelihood: Likelihood, actors: WithActors | None) -> None:
        mergeable = is_mergeable(likelihood.specification)
        width = likelihood.size + _CELLS_OF_KEYS
        cells = width * (count_changed_rows(likelihood) if mergeable else count_rows(likelihood))
        # The engine's derivatives by random effects are far slower than its `work` says.
        if cells < _MOST_CELLS and (cells / _CELLS_PER_VISIT < self.work or actors):
            pieces = merged_rows(likelihood) if mergeable else all_rows(likelihood)
            self.table = Regression(Rows.join(list(pieces)), likelihood.size)
            self.work = len(self.table.rows) * width / _CELLS_PER_VISIT
            if actors:
                self._effects_of_rows = _effects_of_rows(self.table.rows, actors)

    def loglik_and_score(self, parameters: Array) -> tuple[float, Array]:
        table = self.table
        if table is None:
            if self.actors:
                joint = self.actors.evaluate(parameters, second=False)
                return joint.fixed.loglik, joint.whole_gradient
            found = self.likelihood.evaluate(parameters, second=False)
            return found.loglik, found.gradient

        loglik, score = self._from_table(table, parameters)
        if penalty := self.likelihood.penalty:
            size = self.likelihood.size
            restoring = penalty.precision @ parameters[:size]
            loglik -= float(restoring @ parameters[:size]) / 2
            score[:size] -= restoring
        return loglik, score

    def _from_table(self, table: Regression, parameters: Array) -> tuple[float, Array]:
        size = self.likelihood.size
        with np.errstate(all="ignore"):
            log_rates = parameters[:size] @ table.x
            if not self.actors:
                loglik, expected = table.fitted(log_rates)
                return loglik, table.x @ (table.counts - expected)
            effects = np.append(0.0, parameters[size:])
            loglik, expected = table.fitted(log_rates + effects[self._effects_of_rows].sum(axis=0))
            residuals = table.counts - expected
            by_effect = sum(np.bincount(side, residuals, len(effects))[1:] for side in self._effects_of_rows)
            return loglik, np.concatenate([table.x @ residuals, by_effect])

    def logliks(self, draws: Array, draft: bool = False) -> Array:
        """At each of the draws [draw, parameter]."""

        def loglik(parameters: Array) -> float:
            if self.table is not None:
                return self.loglik_and_score(parameters)[0]
            if self.actors:
                return self.actors.loglik(parameters, draft)
            return self.likelihood.evaluate(parameters, None, draft, second=False).loglik

        found = in_threads(loglik, list(draws))
        return np.nan_to_num(np.fromiter(track(found, "Weighing the draws", len(draws)), float), nan=-np.inf)


def _effects_of_rows(rows: Rows, actors: WithActors) -> Array:
    """[side, row]: which random effect the row has on that side, counting from 1, or 0 for none."""
    has_receiver = rows.receiver >= 0
    of_senders = actors.effect_of[SENDER, rows.sender]
    if not actors.likelihood.specification.chooses_dyads:
        of_senders = np.where(has_receiver, -1, of_senders)  # it cancels in the choice of a receiver
    of_receivers = np.where(has_receiver, actors.effect_of[RECEIVER, rows.receiver], -1)
    return np.array([of_senders, of_receivers]) + 1
