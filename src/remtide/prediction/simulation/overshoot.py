"""How much busier than its fit a simulation of observed time runs.

Real dyads level off in ways that the model does not know of, so even bounded feedback can run high.
"""

import numpy as np

from remtide.data.events import Events
from remtide.likelihoods.exact import Likelihood
from remtide.prediction.simulation.bounds import Bound
from remtide.prediction.simulation.replicas import simulator_of_batches
from remtide.support.arrays import Array, new_seeds
from remtide.support.parallel import in_threads

_PILOT_DRAWS = 16
_LEAST_HISTORY = 2  # times the stretch's own events; on less, it is not like the stretches to come
_MOST_EXPECTED = 100  # likewise
_WITHIN_CHANCE = 2.0  # standard deviations
_WORTH_REFINING = 0.03
_REFINEMENTS = 2
_MOST_AMPLIFICATION = 10.0


def overshoot(events: Events, recent: Likelihood, coef: Array, bound: Bound, rng: np.random.Generator) -> float:
    """What to take off the baseline, so that simulating the `recent` stretch gives what the fit expects of it.

    What chance could explain is left alone, which leaves a model that is right almost untouched.
    """
    state = recent.replay.initial
    specification = recent.specification
    count = recent.count(0)
    has_history = 0 < _LEAST_HISTORY * count <= events.before(state.now)
    if not specification.has_baseline or bound.candidates is None or not has_history:
        return 0.0
    expected = count - recent.evaluate(coef, 0, second=False).gradient[0]
    batch = (state.now, recent.replay.final.now, int(max(count, min(expected, _MOST_EXPECTED * count))))
    simulator = simulator_of_batches(state, events, [batch], "bounded")
    caps = bound.caps(specification.with_offsets(coef[None]))
    seeds = new_seeds(rng, _PILOT_DRAWS).tolist()

    def log_ratios(cut: float) -> Array:
        """[draw]: of its events to the expected ones, with the baseline lowered by so much."""
        lowered = coef[None].copy()
        lowered[0, 0] -= cut
        sizes = np.fromiter(in_threads(lambda seed: len(simulator.draw(lowered, caps, seed).records), seeds), float)
        return np.log((sizes + 0.5) / (expected + 0.5))

    ratios = log_ratios(0.0)
    mean = ratios.mean()
    variance = ratios.var(ddof=1)
    # The fit's expectation already follows the observed events, so only part of a draw's spread is chance here.
    of_chance = max(variance - 1 / (expected + 1), 0) + variance / _PILOT_DRAWS
    excess = float(mean * max(1 - _WITHIN_CHANCE**2 * of_chance / max(mean**2, 1e-12), 0))
    if abs(excess) <= _WORTH_REFINING:
        return excess
    # Feedback amplifies a change of the baseline, so a smaller one is enough.
    cut = excess
    for _ in range(_REFINEMENTS):
        cut = excess / np.clip((mean - log_ratios(cut).mean()) / cut, 1, _MOST_AMPLIFICATION)
    return float(cut)
