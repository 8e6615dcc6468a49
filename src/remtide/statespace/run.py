"""From batches to a filtered run: the evidence, and the dynamics that connect it."""

import math
import numbers
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from remtide.data.period import Schedule
from remtide.effects.model import Model
from remtide.engine.program import compile_model
from remtide.engine.state import State
from remtide.inference.newton import invert
from remtide.inference.robust.errors import ErrorsOption
from remtide.likelihoods.building import state_at
from remtide.statespace.batches import Batches
from remtide.statespace.discount import Discount, Discounted
from remtide.statespace.drift import Drift
from remtide.statespace.evidence_points import at_own_maxima, filter_online
from remtide.statespace.jumps import Jump, probable_jumps
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.robust.assessment import Assessment, assess_batches
from remtide.statespace.robust.influence import widened
from remtide.statespace.robust.scales import measure_dispersion
from remtide.statespace.robust.tallies import Tallies, gather_tallies, tally_shapes
from remtide.statespace.search import Search, search_dynamics
from remtide.statespace.series import Estimates, Path, continued
from remtide.statespace.smoother import Belief, Smoother
from remtide.statespace.variation import SIGNIFICANT, variation_p_values
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

Dynamics = Discount | Discounted | Drift | Learned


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
    errors: ErrorsOption = "model"  # as asked for
    tallies: Tallies | None = None  # None under errors="model"

    @property
    def shared(self) -> Learned | None:
        """The dynamics of what the actors share, if the errors are robust and those were learned."""
        return self.dynamics.shared if isinstance(self.dynamics, Learned) and self.errors != "model" else None

    @property
    def reported(self) -> Learned | Discounted:
        """The dynamics behind the paths, the bands and the words."""
        return self.shared or self.dynamics

    @cached_property
    def assessment(self) -> Assessment:
        return assess_batches(self.model, self.seen, self.tallies, self.errors, self.shared is not None)

    @cached_property
    def tracking(self) -> Estimates:
        """The coefficients that these very actors had, whether or not others would. Checks and scores use them."""
        return self.dynamics.estimates(self.seen, self.table["phase"])

    @cached_property
    def paths(self) -> dict[str, Path]:
        phase = self.table["phase"]
        paths = (self.shared.estimates(self.seen, phase) if self.shared else self.tracking).paths
        dynamics = self.reported
        if isinstance(dynamics, Discounted) or not self.assessment.partitions:
            return paths
        smoother = Smoother(dynamics.structure, self.seen, phase, keeps_lasting=True)
        smoother.filter(dynamics.typical)
        paths = widened(paths, smoother, self.assessment.partitions)
        return {kind: path.unknown_in(self.assessment.lone) for kind, path in paths.items()}

    @cached_property
    def p_values(self) -> Array:
        """That each coefficient is constant, and then that all are. NaN for one that rests on one actor."""
        found = variation_p_values(self.seen, self.batches().counts, self.assessment.partitions)
        found[list(self.assessment.lone)] = np.nan
        return found

    @cached_property
    def jumps(self) -> list[Jump]:
        dynamics = self.reported
        if isinstance(dynamics, Discounted):
            return []
        jumps = probable_jumps(dynamics, self.seen, self.table["phase"])
        if not self.assessment.partitions:
            return jumps
        # Tempering allows for the usual dispersion, and one actor's great week can exceed that.
        return [jump for jump in jumps if self.p_values[jump.coefficient] <= SIGNIFICANT]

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
        schedule = replace(self.schedule, observation=model.events.observation)
        added = schedule.batches(state.now, model.period.end)
        if first + len(added) > limits.BATCHES:
            raise RemtideError(f"That would make {first + len(added):,} batches; the limit is {limits.BATCHES:,}.")
        batches, belief = Batches(model, schedule, added, state), None
        if isinstance(self.dynamics, Learned):
            seen, belief = filter_online(batches, self.dynamics, self.belief)
        else:
            seen = at_own_maxima(batches, first, forgive_last=added["end"][-1] > model.period.end)
        tallies = self.tallies and self.tallies.continued(first, gather_tallies(batches, seen))
        table, state = np.concatenate([self.table[:first], added]), batches.state_before(len(added) - 1)
        return replace(
            self,
            model=model,
            schedule=schedule,
            table=table,
            seen=continued(self.seen, first, seen),
            belief=belief,
            state=state,
            tallies=tallies,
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
    model: Model,
    schedule: Schedule,
    asked: Dynamics,
    periods: tuple[float, ...] | None,
    executor: Any = None,
    errors: ErrorsOption = "model",
) -> Run:
    table = schedule.batches(model.period.start, model.period.end)
    batches = Batches(model, schedule, table, None, executor) if len(table) else None
    if batches is None or not batches.counts.any():
        show = model.events.clock.show
        raise RemtideError(f"There are no events to model from {show(model.period.start)} to {show(model.period.end)}.")
    size = len(model.names)
    tally_cells = 0 if errors == "model" else sum(map(math.prod, tally_shapes(model)))
    limits.require_memory(
        len(table) * (size * (size * 12 + 200) + 2 * tally_cells) * 16.0,
        f"Filtering {len(table):,} batches of {size} terms",
        "Choose longer batches.",
    )
    dynamics: Learned | Discounted
    belief = None
    search = None
    if isinstance(asked, Discount | Discounted):
        dynamics = asked if isinstance(asked, Discounted) else _discounted(asked, model, periods, len(table))
        _require_size(dynamics.transitions.shape[1], size)
        seen = at_own_maxima(batches, 0, forgive_last=False)
        if isinstance(asked, Discount) and asked.discount == "learn":
            dynamics = dynamics.best_discount(seen, table["phase"])
    else:
        found = asked if isinstance(asked, Learned) else search_dynamics(batches, asked, periods)
        search = found if isinstance(found, Search) else None
        dynamics = found.at_mode if isinstance(found, Search) else found
        _require_size(dynamics.structure.size, size)
        seen, belief = filter_online(batches, dynamics, None, search.reusable_evidence if search else None)
    tallies = None if errors == "model" else gather_tallies(batches, seen)
    if search:
        partitions = assess_batches(model, seen, tallies, errors).partitions
        if partitions:
            dynamics = search.settled_with_shared(seen, measure_dispersion(partitions, model.has_baseline))
        else:
            dynamics = search.settled()
    state = batches.state_before(len(table) - 1)
    return Run(model, schedule, table, seen, dynamics, asked, periods, belief, state, errors, tallies)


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
