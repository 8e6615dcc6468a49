"""From a `Drift` to learned dynamics: the structure of the state, its settings, and those that actors share."""

from dataclasses import dataclass, replace

import numpy as np

from remtide.data.times import moment
from remtide.effects.model import Model
from remtide.inference.newton import invert, require_identified
from remtide.statespace.batches import Batches
from remtide.statespace.drift import Drift, make_prior
from remtide.statespace.evidence_points import first_evidence, moved_to
from remtide.statespace.kernels.kalman import NOISE, Observations
from remtide.statespace.learned import Learned
from remtide.statespace.learning import Candidate, Learner, draw_settings
from remtide.statespace.scheduling import natural_periods
from remtide.statespace.series import gradients_at
from remtide.statespace.structure import Structure
from remtide.statespace.tempering import Dispersion
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError
from remtide.support.parallel import thread_map

_ROUNDS = 3
_FEW_EVENTS = 20_000


@dataclass(frozen=True, eq=False)
class Search:
    """The best setting for the batches as they were, before any settings are drawn around it."""

    learner: Learner
    best: Candidate
    season_gains: dict[float, float]
    known_jumps: Array
    tries_seasons: bool

    @property
    def at_mode(self) -> Learned:
        setting = self.best.setting
        return Learned(self.best.smoother.structure, setting, [setting], [setting], self.season_gains)

    @property
    def reusable_evidence(self) -> Observations | None:
        """On few events the filter may as well find every mode to the last digit."""
        return self.learner.seen if self.learner.events > _FEW_EVENTS else None

    def settled(self) -> Learned:
        priors = [self.best.prior, self.best.prior.cautious()]
        draws, cautious = thread_map(
            lambda prior: draw_settings(self.best, prior, self.learner.drift.finds_changes), priors
        )
        return replace(self.at_mode, draws=draws, cautious=cautious)

    def settled_with_shared(self, evidence: Observations, dispersion: Dispersion) -> Learned:
        """The same, and beside them the dynamics that are left when the evidence is tempered."""
        learner = replace(self.learner, seen=evidence, events=round(self.learner.events / dispersion.typical))
        structure = replace(self.best.smoother.structure, dispersion=dispersion)

        def search_again() -> Search:
            first = learner.candidate(structure, self.known_jumps)
            return _with_seasons_and_changes(learner, first, self.known_jumps, self.tries_seasons)

        def draw() -> Learned:
            # Bands come from the shared dynamics, so these need no cautious draws.
            draws = draw_settings(self.best, self.best.prior, learner.drift.finds_changes)
            return replace(self.at_mode, draws=draws, cautious=draws)

        again, own = thread_map(lambda task: task(), [search_again, draw])
        assert isinstance(again, Search)
        assert isinstance(own, Learned)
        shared = again.settled()
        return replace(own, shared=replace(shared, season_gains=self.season_gains | shared.season_gains))


def search_dynamics(batches: Batches, drift: Drift, periods: tuple[float, ...] | None) -> Search | Learned:
    """Where `drift` leaves nothing to learn, the dynamics themselves."""
    model, phase = batches.model, batches.table["phase"]
    wishes, jumps, events = drift.wishes(model), _known_jumps(batches, drift), int(batches.counts.sum())
    searching = periods is None and bool((wishes[NOISE + 2] < 0).any())
    periods = natural_periods(batches.schedule, len(batches)) if searching else periods or ()
    in_use = wishes[
        [*range(NOISE + 1), *[NOISE + 1] * (drift.finds_changes or bool(len(jumps))), *[NOISE + 2] * bool(periods)]
    ]
    if (in_use >= 0).all():
        # Nothing is learned, so nothing may depend on the data: an update then equals one fit.
        size = len(model.names)
        variance = np.where((np.arange(size) == 0) & model.has_baseline, 2500.0, 100.0)
        structure = Structure(
            np.zeros(size), np.ones(size), np.zeros(size), np.zeros(size), np.eye(size), variance, 0.0, periods
        )
        setting = make_prior(drift, wishes, structure, len(batches), events, len(jumps)).start(jumps)
        return Learned(structure, setting, [setting], [setting])
    seen, sample = first_evidence(batches)
    # Where the user speaks of the baseline itself, it cannot give way to the activity.
    rotate = model.has_baseline and bool((in_use[:, 0] <= 0).all() and in_use[: NOISE + 1, 0].any())
    structure = replace(_structure(model, seen, sample, events, rotate), periods=periods)
    learner = Learner(drift, wishes, seen, phase, events, batches.slivers)
    best = learner.candidate(structure, jumps)
    for _ in range(_ROUNDS):
        best.smoother.filter(best.setting)
        best.smoother.smooth()
        moved = moved_to(
            batches, learner.seen, best.smoother.restore(best.smoother.trace.mean[2], best.smoother.trace.cov[2])[0]
        )
        if moved is None:
            break
        learner = replace(learner, seen=moved)
        best = learner.candidate(structure, jumps, best.setting, 8)
    return _with_seasons_and_changes(learner, best, jumps, searching)


def _with_seasons_and_changes(learner: Learner, best: Candidate, known_jumps: Array, tries_seasons: bool) -> Search:
    gains: dict[float, float] = {}
    if tries_seasons:
        best, gains = learner.with_supported_seasons(best)
    if learner.drift.finds_changes:
        best = learner.with_changes(best)
    return Search(learner, best, gains, known_jumps, tries_seasons)


def _known_jumps(batches: Batches, drift: Drift) -> Array:
    clock, starts = batches.model.events.clock, batches.table["start"]
    times = np.array([moment(clock, time, "A change") for time in drift.known_changes])
    if len(
        outside := times[
            (times < batches.table["end"][0]) | (times >= max(batches.model.described[1], batches.model.period.end))
        ]
    ):
        raise RemtideError(f"The change at {clock.show(outside[0])} must lie after the first batch and before the end.")
    return np.unique(np.searchsorted(starts, times[times < batches.model.period.end], "right") - 1).astype(np.int64)


def _structure(model: Model, seen: Observations, sample: Array, events: int, rotate: bool) -> Structure:
    size, pooled, ranges = len(model.names), seen.information.sum(axis=0), np.ptp(sample, axis=0)
    require_identified(model.names, pooled, events * np.abs(sample).max(axis=0) ** 2)
    cov, origin = invert(pooled), np.median(seen.point, axis=0)
    centre = origin + cov @ gradients_at(seen, origin).sum(axis=0)
    # A rare effect has a huge standard error, but it does not therefore move by huge amounts.
    unit = np.minimum(np.sqrt(np.diag(cov) * events), 4 / np.where(ranges > 0, ranges, 1.0))
    correlation = cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    lean, first_lean, variance = np.zeros(size), np.zeros(size), np.full(size, 25.0)
    if model.has_baseline:
        unit[0] = 1.0
        if rotate:
            lean[1:] = pooled[0, 1:] / pooled[0, 0] * unit[1:]
            early = np.cumsum(seen.information[:, 0], axis=0)
            early = early[min(int(np.searchsorted(early[:, 0], 300)), len(early) - 1)]
            first_lean[1:] = early[1:] / early[0] * unit[1:]
            correlation[0, 1:] = correlation[1:, 0] = 0.0
        else:
            variance[0] *= max(cov[0, 0] * events, 1.0)
    centred = sample - sample.mean(axis=0)
    skewness = np.abs((centred**3).sum(axis=0)) / np.maximum((centred**2).sum(axis=0), 1e-300)
    return Structure(
        centre, unit, lean, first_lean, correlation, variance, events / len(seen.loglik), skewness=skewness
    )
