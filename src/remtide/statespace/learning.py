"""Learning the dynamics: from a `Drift` and the batches to draws of how much each component moves.

In standard units, the coefficients of batch t are the sum of

    level_t  = level_(t-1) + trend_(t-1) + shock, and at a sudden change one more shock
    swing_t  = persistence swing_(t-1) + shock
    seasons  cosines and sines of the batch's phase, whose amplitudes drift
    noise_t  = shock

with trend_t = damping trend_(t-1) + shock. Each shock is a normal vector over the coefficients. What is learned is
their standard deviations and the other hyperparameters, such as the damping; which seasons there are; and the changes.

1. Each batch's evidence is taken near its own estimate. That gives the standard units (`structure.py`).
2. `mode.py` finds the best setting. Evidence holds only near its point, so it is taken again at the smoothed path of
   that setting, and the two steps alternate.
3. `selection.py` drops the seasons that do not earn their place, and adds the sudden changes that do.
4. `metropolis.py` draws settings from their posterior, in which each sd may be exactly 0. A second chain runs under a
   cautious prior, for the bands.

With robust errors, the same evidence is then tempered, and the search and the draws are repeated on it, among the
seasons that were kept. That leaves the movement that the actors share.
"""

from dataclasses import dataclass, replace

import numpy as np

from remtide.data.times import moment
from remtide.effects.model import Model
from remtide.effects.specification import Specification
from remtide.inference.newton import invert, require_identified
from remtide.likelihoods.batches import AnyBatches
from remtide.statespace.components.change import Change
from remtide.statespace.components.registry import standing_components
from remtide.statespace.components.season import Season
from remtide.statespace.drift import Drift, finds_changes, known_changes
from remtide.statespace.evidence_points import first_evidence, moved_to
from remtide.statespace.hyperprior import Request, make_hyperprior, requests_of
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.metropolis import draw_settings
from remtide.statespace.mode import Candidate
from remtide.statespace.scheduling import natural_periods
from remtide.statespace.selection import Learner
from remtide.statespace.series import gradients_at
from remtide.statespace.structure import RECENT_EVENTS, Structure
from remtide.statespace.tempering import Dispersion
from remtide.support.arrays import TINY, Array
from remtide.support.errors import RemtideError
from remtide.support.parallel import side_by_side

_MOST_ROUNDS = 3  # of taking the evidence again
_FEW_EVENTS = 20_000

# Prior variances of the first levels: in standard units, and in the coefficients' own where nothing is learned.
_STANDARD_VARIANCE = 25.0
_EFFECT_VARIANCE = 100.0
_BASELINE_VARIANCE = 2500.0
_LARGEST_UNIT = 4.0  # in the log rate, over the whole range of a statistic


@dataclass(frozen=True, eq=False)
class Search:
    """Steps 1 to 3: the best candidate, before any settings are drawn around it."""

    learner: Learner
    best: Candidate
    season_gains: dict[float, float]
    known_changes: dict[str, int]
    tries_seasons: bool

    @property
    def at_mode(self) -> Learned:
        setting = self.best.setting
        return Learned(self.best.series.structure, setting, [setting], [setting], self.season_gains)

    @property
    def reusable_evidence(self) -> Observations | None:
        """The search's evidence, which saves the fit from taking it again.

        With few events it is None, since the filter can then afford to find each batch's mode to the last digit.
        """
        return self.learner.observations if self.learner.events > _FEW_EVENTS else None

    def settled(self) -> Learned:
        """Step 4."""
        changes_move = finds_changes(self.learner.drift)
        draws, cautious = side_by_side(
            lambda: draw_settings(self.best, self.best.prior, changes_move),
            lambda: draw_settings(self.best, self.best.prior.cautious(), changes_move),
        )
        return replace(self.at_mode, draws=draws, cautious=cautious)

    def settled_with_shared(self, observations: Observations, dispersion: Dispersion) -> Learned:
        """The same, and beside them the dynamics that are left when the evidence is tempered."""
        effective_events = round(self.learner.events / dispersion.typical)
        learner = replace(self.learner, observations=observations, events=effective_events)
        structure = replace(self.best.series.structure, dispersion=dispersion, change_count=len(self.known_changes))

        def search_again() -> Search:
            first = learner.first_candidate(structure, self.known_changes)
            return _with_seasons_and_changes(learner, first, self.known_changes, self.tries_seasons)

        # Bands come from the shared dynamics, so the actors' own need no cautious draws.
        tempered, draws = side_by_side(
            search_again, lambda: draw_settings(self.best, self.best.prior, finds_changes(learner.drift))
        )
        shared = tempered.settled()
        shared = replace(shared, season_gains=self.season_gains | shared.season_gains)
        return replace(self.at_mode, draws=draws, cautious=draws, shared=shared)


def search_dynamics(
    model: Model, batches: AnyBatches, drift: Drift, periods: tuple[float, ...] | None
) -> Search | Learned:
    """Where `drift` leaves nothing to learn, the dynamics themselves."""
    specification = model.specification
    requests = requests_of(drift, specification)
    changes = _known_changes(model, batches, drift)
    events = int(batches.counts.sum())
    tries_seasons = periods is None and bool(requests[Season.kind].is_learned.any())
    periods = natural_periods(batches.schedule, len(batches)) if tries_seasons else periods or ()

    standing = [requests[component.kind] for component in standing_components()]
    in_use = list(standing)
    if changes or finds_changes(drift):
        in_use.append(requests[Change.kind])
    if periods:
        in_use.append(requests[Season.kind])
    if not any(request.is_learned.any() for request in in_use):
        structure = replace(_unscaled_structure(specification), periods=periods, change_count=len(changes))
        setting = make_hyperprior(drift, requests, structure, changes, len(batches), events).start
        return Learned(structure, setting, [setting], [setting])

    observations, sample = first_evidence(batches)
    has_activity = specification.has_baseline and _leaves_baseline_free(in_use, standing)
    structure = _standard_structure(specification, observations, sample, events, has_activity)
    structure = replace(structure, periods=periods, change_count=len(changes))
    learner = Learner(drift, requests, observations, batches.table["phase"], events, batches.is_barely_observed)
    best = learner.first_candidate(structure, changes)
    for _ in range(_MOST_ROUNDS):
        smoothed = best.series.smoothed(best.setting)
        path, _ = best.series.restore(smoothed.mean, smoothed.cov)
        moved = moved_to(batches, learner.observations, path)
        if moved is None:
            break
        learner = replace(learner, observations=moved)
        best = learner.refitted(best)
    return _with_seasons_and_changes(learner, best, changes, tries_seasons)


def _with_seasons_and_changes(learner: Learner, best: Candidate, known: dict[str, int], tries_seasons: bool) -> Search:
    gains: dict[float, float] = {}
    if tries_seasons:
        best, gains = learner.with_supported_seasons(best)
    if finds_changes(learner.drift):
        best = learner.with_changes(best)
    return Search(learner, best, gains, known, tries_seasons)


def _known_changes(model: Model, batches: AnyBatches, drift: Drift) -> dict[str, int]:
    """The batch of each change that the user named, by the name of its component."""
    clock = batches.schedule.clock
    table = batches.table
    end = model.period.end
    times = np.array([moment(clock, time, "A change") for time in known_changes(drift)])
    # A backtest stops short of the whole period, and passes over the changes that lie beyond its end.
    whole_end = end if model.members else model.specification.described[1]
    outside = times[(times < table["end"][0]) | (times >= max(whole_end, end))]
    if len(outside):
        raise RemtideError(f"The change at {clock.show(outside[0])} must lie after the first batch and before the end.")
    changed = np.unique(np.searchsorted(table["start"], times[times < end], "right") - 1)
    return {Change(number).name: batch for number, batch in enumerate(changed.tolist(), 1)}


def _leaves_baseline_free(in_use: list[Request], standing: list[Request]) -> bool:
    """Where the user gives the baseline an sd, or holds it still, it cannot give way to the activity."""
    has_given_sd = any(request.sd[0] > 0 for request in in_use)
    return not has_given_sd and any(request.may_move[0] for request in standing)


def _unscaled_structure(specification: Specification) -> Structure:
    """For dynamics that are given. Nothing in it depends on the data, so that an update equals one fit."""
    size = specification.size
    variance = np.full(size, _EFFECT_VARIANCE)
    if specification.has_baseline:
        variance[0] = _BASELINE_VARIANCE
    return Structure(
        centre=np.zeros(size),
        unit=np.ones(size),
        mean_statistics=np.zeros(size),
        first_mean_statistics=np.zeros(size),
        correlation=np.eye(size),
        prior_variance=variance,
        batch_events=0.0,
    )


def _standard_structure(
    specification: Specification, observations: Observations, sample: Array, events: int, has_activity: bool
) -> Structure:
    """From the static fit that all batches' evidence makes together. `sample` [event, coefficient] is statistics."""
    size = specification.size
    pooled = observations.information.sum(axis=0)
    require_identified(specification.names, pooled, events * np.abs(sample).max(axis=0) ** 2)
    cov = invert(pooled)
    typical_point = np.median(observations.point, axis=0)
    centre = typical_point + cov @ gradients_at(observations, typical_point).sum(axis=0)
    correlation = cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov)))

    # A rare effect has a huge standard error, but it does not therefore move by huge amounts.
    ranges = np.ptp(sample, axis=0)
    unit = np.minimum(np.sqrt(np.diag(cov) * events), _LARGEST_UNIT / np.where(ranges > 0, ranges, 1.0))
    if specification.has_baseline:
        unit[0] = 1.0

    means = np.zeros(size)
    first_means = np.zeros(size)
    variance = np.full(size, _STANDARD_VARIANCE)
    if has_activity:
        # The first row of the information holds the expected number of events, and their expected statistics.
        expected_so_far = np.cumsum(observations.information[:, 0], axis=0)
        enough = min(int(np.searchsorted(expected_so_far[:, 0], RECENT_EVENTS)), len(expected_so_far) - 1)
        means[1:] = pooled[0, 1:] / pooled[0, 0] * unit[1:]
        first_means[1:] = expected_so_far[enough, 1:] / expected_so_far[enough, 0] * unit[1:]
        correlation[0, 1:] = 0.0
        correlation[1:, 0] = 0.0
    elif specification.has_baseline:
        variance[0] *= max(cov[0, 0] * events, 1.0)

    centred = sample - sample.mean(axis=0)
    information_slope = np.abs((centred**3).sum(axis=0)) / np.maximum((centred**2).sum(axis=0), TINY)
    batch_events = events / len(observations.loglik)
    return Structure(
        centre, unit, means, first_means, correlation, variance, batch_events, information_slope=information_slope
    )
