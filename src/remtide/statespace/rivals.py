"""How well a run predicts each batch, beside the same run with coefficients held constant."""

import numpy as np

from remtide.statespace.discount import Discounted
from remtide.statespace.drift import Drift
from remtide.statespace.evidence_points import filter_online
from remtide.statespace.run import Run, run_model
from remtide.statespace.series import Estimates
from remtide.support.arrays import Array


def predictive_logliks(run: Run) -> tuple[float, Array]:
    """The run's one-step log-likelihood; and the same with each coefficient, and then all, held constant."""
    dynamics = run.dynamics
    if isinstance(dynamics, Discounted):
        # A discount cannot hold one coefficient still.
        holding_one = [np.nan] * dynamics.size
        still = Drift(constant=run.model.specification.names)
        static = run_model(run.model, run.schedule, still, ()).tracking
    else:
        rivals = (dynamics.holding(coefficient) for coefficient in range(dynamics.size))
        holding_one = [_after_the_first(rival.estimates(run.observations, run.phase)) for rival in rivals]
        # Evidence holds only near its point, so the static model gets evidence of its own.
        observations, _ = filter_online(run.batches(), dynamics.static(), None)
        static = dynamics.static().estimates(observations, run.phase)
    return _after_the_first(run.tracking), np.array([*holding_one, _after_the_first(static)])


def _after_the_first(estimates: Estimates) -> float:
    """The first batch is predicted from the prior alone."""
    return float(estimates.logliks[1:].sum())
