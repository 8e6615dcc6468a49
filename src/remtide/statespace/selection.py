"""Choosing the seasons and the sudden changes of the state. Only evidence is needed here.

Candidates are compared at their modes, by the log marginal likelihood less the prior's penalty. The prior is not
normalised, so a component must also pay a price: 3 for a season, and log T + 0.4 p for a change among T batches that
may move p coefficients. The log T is the prior of its date. The 3 and the 0.4 are not derived; the tests of constant
effects and of known steps hold them to their purpose.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from remtide.statespace.components.change import Change
from remtide.statespace.drift import Drift
from remtide.statespace.hyperprior import Request, make_hyperprior
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.mode import LARGEST_SD, Candidate, find_mode
from remtide.statespace.series import silenced
from remtide.statespace.setting import Setting
from remtide.statespace.standardised import Standardised
from remtide.statespace.structure import Structure
from remtide.support.arrays import Array

# The optimiser's iterations. A search that starts from a neighbouring candidate's mode needs fewer.
_ITERATIONS_AFRESH = 40
_ITERATIONS_WITH_A_CHANGE = 20
_ITERATIONS_WITHOUT_A_SEASON = 15
_ITERATIONS_REDATED = 10
_ITERATIONS_ON_NEW_EVIDENCE = 8

_PRICE_OF_A_SEASON = 3.0
_PRICE_OF_A_CHANGE_PER_COEFFICIENT = 0.4

_FEWEST_BATCHES = 6  # in which changes are looked for
_MOST_CHANGES = 10
_MOST_COSTLY_CHANGES = 2
_COSTLY = 2e7  # multiplications in one run of the filter
_WORTH_A_TRY = 0.5  # a gain at a change, before the other components have made way for it

# A change is looked for with this variance, and its search then starts at a multiple of the step that was found.
_TRIAL_VARIANCE = 0.25
_START_AT_STEPS = 1.5
_LEAST_START_SD = 0.02


@dataclass(frozen=True, eq=False)
class Learner:
    """The evidence, and what the user asked for."""

    drift: Drift
    requests: dict[str, Request]
    observations: Observations
    phase: Array
    events: int
    # [batch]: too short to learn from, since one message to three people would look like a flood.
    is_barely_observed: Array

    def first_candidate(self, structure: Structure, change_batches: Mapping[str, int]) -> Candidate:
        return self._candidate(structure, change_batches, None, _ITERATIONS_AFRESH)

    def refitted(self, old: Candidate) -> Candidate:
        """A candidate that was found on slightly different evidence."""
        return self._candidate_from(old.series.structure, old.setting, _ITERATIONS_ON_NEW_EVIDENCE)

    def with_supported_seasons(self, best: Candidate) -> tuple[Candidate, dict[float, float]]:
        """Drop each season, longest first, that does not earn its place. Also returns what each gained."""
        gains = {}
        for season in reversed(best.series.structure.seasons):
            structure = best.series.structure
            simpler = replace(structure, periods=tuple(each for each in structure.periods if each != season.period))
            without = self._candidate_from(simpler, best.setting.without(season.name), _ITERATIONS_WITHOUT_A_SEASON)
            gains[season.period] = best.log_posterior - without.log_posterior
            if not gains[season.period] > _PRICE_OF_A_SEASON:
                best = without
        return best, gains

    def with_changes(self, best: Candidate) -> Candidate:
        """Add sudden changes one at a time, while the marginal likelihood pays for searching over every batch."""
        movable = self.requests[Change.kind].may_move
        if len(self.phase) < _FEWEST_BATCHES or not movable.any():
            return best
        price = math.log(len(self.phase)) + _PRICE_OF_A_CHANGE_PER_COEFFICIENT * movable.sum()
        is_costly = best.series.cost >= _COSTLY
        while len(best.setting.batch) < (_MOST_COSTLY_CHANGES if is_costly else _MOST_CHANGES):
            found = _likeliest_change(best.series, best.setting, movable, list(best.setting.batch.values()))
            # The other components have already bent to the change, so its gain here understates it.
            if found.gain < (price / 2 if is_costly else _WORTH_A_TRY):
                break
            trial = self._with_change(best, found, movable)
            if trial.log_posterior - best.log_posterior < price:
                break
            best = trial
        return best

    def _with_change(self, best: Candidate, found: "_Found", movable: Array) -> Candidate:
        structure = replace(best.series.structure, change_count=len(best.setting.batch) + 1)
        name = structure.changes[-1].name
        start = best.setting.with_change(name, found.batch, found.sd)
        trial = self._candidate_from(structure, start, _ITERATIONS_WITH_A_CHANGE)
        # Once the other components have made way for it, another batch may suit the change better.
        taken = list(best.setting.batch.values())
        again = _likeliest_change(trial.series, trial.setting.switched_off(name), movable, taken)
        if again.batch == found.batch:
            return trial
        redated = self._candidate_from(structure, trial.setting.with_batch(name, again.batch), _ITERATIONS_REDATED)
        return max(trial, redated, key=lambda candidate: candidate.log_posterior)

    def _candidate_from(self, structure: Structure, start: Setting, iterations: int) -> Candidate:
        return self._candidate(structure, start.batch, start, iterations)

    def _candidate(
        self, structure: Structure, change_batches: Mapping[str, int], start: Setting | None, iterations: int
    ) -> Candidate:
        series = Standardised.of(structure, silenced(self.observations, self.is_barely_observed), self.phase)
        prior = make_hyperprior(self.drift, self.requests, structure, change_batches, len(self.phase), self.events)
        return find_mode(series, prior, start or prior.start, iterations)


@dataclass(frozen=True)
class _Found:
    batch: int
    sd: Array  # [coefficient]: where the search for the change's size should start
    gain: float  # in the log marginal likelihood


def _likeliest_change(series: Standardised, setting: Setting, movable: Array, taken: list[int]) -> _Found:
    """The batch, other than those `taken`, at which a change would gain most.

    One run of the smoother gives the score r and the information N of a step in the levels at every batch. A step with
    the prior variance v then gains (v r' (I + v N)^-1 r - log det(I + v N)) / 2.
    """
    smoothed = series.smoothed(setting)
    identity = np.eye(series.structure.size)

    # One effect steps alone, with the baseline making up for it or not.
    uncompensated = identity + np.outer(series.structure.mean_statistics, identity[0])
    directions = np.vstack([identity[movable], uncompensated[movable]])
    scores = smoothed.level_scores @ directions.T
    information = np.einsum("kp,tpq,kq->tk", directions, smoothed.level_information, directions)
    widening = np.maximum(1 + _TRIAL_VARIANCE * information, 1)
    gains_alone = (_TRIAL_VARIANCE * scores**2 / widening - np.log(widening)) / 2

    # Or all step together.
    scores = smoothed.level_scores[:, movable]
    widening = (identity + _TRIAL_VARIANCE * smoothed.level_information)[:, movable][:, :, movable]
    steps = _TRIAL_VARIANCE * np.linalg.solve(widening, scores[..., None])[..., 0]
    gains_together = ((scores * steps).sum(axis=1) - np.linalg.slogdet(widening)[1]) / 2

    gains = np.maximum(gains_alone.max(axis=1), gains_together)
    # A change at the first batch cannot be told from the prior, nor one at the last from its noise.
    gains[[0, -1, *taken]] = -np.inf
    batch = int(gains.argmax())
    sd = np.zeros(len(movable))
    sd[movable] = np.clip(_START_AT_STEPS * np.abs(steps[batch]), _LEAST_START_SD, LARGEST_SD / 2)
    return _Found(batch, sd, float(gains[batch]))
