"""From batches to a filtered run: the evidence, and the dynamics that connect it."""

import numbers
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from remtide.dynamics.batching import Batches
from remtide.dynamics.discount import Discount, Discounted
from remtide.dynamics.drift import Drift, make_prior
from remtide.dynamics.gathering import at_own_maxima, filter_online, first_evidence, moved_to
from remtide.dynamics.kernels.kalman import NOISE, Observations
from remtide.dynamics.learned import Learned
from remtide.dynamics.learning import Learner, draw_settings
from remtide.dynamics.scheduling import natural_periods
from remtide.dynamics.series import Estimates, Path, continued, gradients_at
from remtide.dynamics.smoother import Belief
from remtide.dynamics.structure import Structure
from remtide.effects.model import Model
from remtide.engine.building import state_at
from remtide.engine.program import compile_model
from remtide.engine.state import State
from remtide.estimation.newton import invert, require_identified
from remtide.events.period import Schedule
from remtide.events.times import moment
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

Dynamics = Discount | Discounted | Drift | Learned
_ROUNDS = 3
_FEW_EVENTS = 20_000


@dataclass(frozen=True, eq=False)
class Run:
    model: Model
    schedule: Schedule
    table: Array  # the batches
    seen: Observations
    dynamics: Learned | Discounted
    asked: Dynamics  # and `periods`: as the user gave them, for learning again
    periods: tuple[float, ...] | None
    belief: Belief | None  # before the last batch, which may still gain events
    state: State | None = None  # likewise; a loaded run has to replay its history first

    @cached_property
    def estimates(self) -> Estimates:
        return self.dynamics.estimates(self.seen, self.table["phase"])

    @cached_property
    def last_state(self) -> State:
        return self.state or state_at(self.model, max(self.table["start"][-1], self.model.period.start))

    @property
    def asked_afresh(self) -> Dynamics:
        """What to ask for when nothing that was learned earlier may be used."""
        if isinstance(self.asked, Discounted) and self.asked.learned:
            return Discount("learn", self.asked.transitions, self.asked.prior_variance)
        return Drift() if isinstance(self.asked, Learned) else self.asked

    def own_path(self) -> Path | None:
        """Each batch's own estimate, if that is where its evidence was taken."""
        if isinstance(self.dynamics, Discounted) and self.seen.information[-1].any():
            return Path(self.seen.point, invert(self.seen.information))
        return None

    def batches(self, executor: Any = None) -> Batches:
        return Batches(self.model, self.schedule, self.table, None, executor)

    def extended(self, model: Model) -> "Run":
        """Filter on through a longer period, beginning again at the last batch."""
        first, state = len(self.table) - 1, self.last_state.under(compile_model(model))
        added = self.schedule.batches(state.now, model.period.end)
        if first + len(added) > limits.BATCHES:
            raise RemtideError(f"That would make {first + len(added):,} batches; the limit is {limits.BATCHES:,}.")
        batches, belief = Batches(model, self.schedule, added, state), None
        if isinstance(self.dynamics, Learned):
            seen, belief = filter_online(batches, self.dynamics, self.belief)
        else:
            seen = at_own_maxima(batches, first, forgive_last=added["end"][-1] > model.period.end)
        table, state = np.concatenate([self.table[:first], added]), batches.state_before(len(added) - 1)
        return replace(
            self, model=model, table=table, seen=continued(self.seen, first, seen), belief=belief, state=state
        )


def read_periods(period: Any) -> tuple[float, ...] | None:
    if period is None:
        return None
    periods = list(period) if isinstance(period, list | tuple | np.ndarray) else [period]
    if len(periods) > 8 or not all(
        isinstance(each, numbers.Real) and 1 <= float(each) <= limits.BATCHES for each in periods
    ):
        raise RemtideError(f"period counts batches, such as 12 or [24, 168], with at most 8 seasons; not {period!r}.")
    return tuple(sorted({float(each) for each in periods if each >= 2}))


def run_model(
    model: Model, schedule: Schedule, asked: Dynamics, periods: tuple[float, ...] | None, executor: Any = None
) -> Run:
    table = schedule.batches(model.period.start, model.period.end)
    batches = Batches(model, schedule, table, None, executor) if len(table) else None
    if batches is None or not batches.counts.any():
        show = model.events.clock.show
        raise RemtideError(f"There are no events to model from {show(model.period.start)} to {show(model.period.end)}.")
    size = len(model.names)
    limits.require_memory(
        len(table) * size * (size * 12 + 200) * 16.0,
        f"Filtering {len(table):,} batches of {size} terms",
        "Choose longer batches.",
    )
    dynamics: Learned | Discounted
    belief = None
    if isinstance(asked, Discount | Discounted):
        dynamics = asked if isinstance(asked, Discounted) else _discounted(asked, model, periods, len(table))
        _require_size(dynamics.transitions.shape[1], size)
        seen = at_own_maxima(batches, 0, forgive_last=False)
        if isinstance(asked, Discount) and asked.discount == "learn":
            dynamics = dynamics.best_discount(seen, table["phase"])
    else:
        dynamics, known = (asked, None) if isinstance(asked, Learned) else _learn(batches, asked, periods)
        _require_size(dynamics.structure.size, size)
        seen, belief = filter_online(batches, dynamics, None, known)
    return Run(model, schedule, table, seen, dynamics, asked, periods, belief, batches.state_before(len(table) - 1))


def _require_size(given: int, size: int) -> None:
    if given != size:
        raise RemtideError(f"These dynamics are of {given} coefficients, and the model has {size}.")


def _discounted(asked: Discount, model: Model, periods: tuple[float, ...] | None, batches: int) -> Discounted:
    if periods and (len(periods) > 1 or not periods[0].is_integer()):
        raise RemtideError('With Discount, period is one whole number of batches. For more, use dynamics="auto".')
    discount = 1.0 if asked.discount == "learn" else float(asked.discount)
    return Discounted(
        discount, asked.matrices(model.names, batches), float(asked.prior_variance), int(periods[0]) if periods else 1
    )


def _learn(batches: Batches, drift: Drift, periods: tuple[float, ...] | None) -> tuple[Learned, Observations | None]:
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
        return Learned(structure, setting, [setting], [setting]), None
    seen, extremes = first_evidence(batches)
    # Where the user speaks of the baseline itself, it cannot give way to the activity.
    rotate = model.has_baseline and bool((in_use[:, 0] <= 0).all() and in_use[: NOISE + 1, 0].any())
    structure = replace(_structure(model, seen, extremes, events, rotate), periods=periods)
    learner = Learner(drift, wishes, seen, phase, events, batches.slivers)
    best = learner.candidate(structure, jumps)
    gains: dict[float, float] = {}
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
    if searching:
        best, gains = learner.with_supported_seasons(best)
    if drift.finds_changes:
        best = learner.with_changes(best)
    draws, cautious = draw_settings(best, drift.finds_changes)
    learned = Learned(best.smoother.structure, best.setting, draws, cautious, gains)
    # On few events the filter may as well find every mode to the last digit.
    return learned, learner.seen if events > _FEW_EVENTS else None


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


def _structure(model: Model, seen: Observations, extremes: Array, events: int, rotate: bool) -> Structure:
    size, pooled, ranges = len(model.names), seen.information.sum(axis=0), extremes[1] - extremes[0]
    require_identified(model.names, pooled, events * np.abs(extremes).max(axis=0) ** 2)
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
    return Structure(centre, unit, lean, first_lean, correlation, variance, events / len(seen.loglik))
