"""How well a run predicts each batch, beside the same run with coefficients held constant."""

import numpy as np

from remtide.statespace.discount import Discounted
from remtide.statespace.drift import Drift
from remtide.statespace.evidence_points import filter_online
from remtide.statespace.run import Run, run_model
from remtide.support.arrays import Array


def predictive_scores(run: Run) -> tuple[float, Array]:
    """The one-step log-likelihood from the second batch on; and the same with each coefficient, then all, held
    constant.
    """
    phase, dynamics = run.table["phase"], run.dynamics
    if isinstance(dynamics, Discounted):
        # A discount cannot hold one coefficient still.
        still = Drift(False, False, False, False, False, False)
        each, static = [np.nan] * len(run.model.names), run_model(run.model, run.schedule, still, ()).tracking
    else:
        each = [dynamics.holding(at).estimates(run.seen, phase).scores[1:].sum() for at in range(len(run.model.names))]
        # Evidence holds only near its point, so the static model gets evidence of its own.
        static = dynamics.static().estimates(filter_online(run.batches(), dynamics.static(), None)[0], phase)
    return float(run.tracking.scores[1:].sum()), np.array([*each, static.scores[1:].sum()])
