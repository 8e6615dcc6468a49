"""From batches to a filtered run: the evidence, and the dynamics that connect it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from remtide.data.period import Schedule
from remtide.effects.model import Model
from remtide.engine.state import State
from remtide.inference.individual import Individual, without_individual
from remtide.inference.newton import invert
from remtide.inference.robust.errors import ErrorsOption
from remtide.inference.solving import Method
from remtide.likelihoods.batches import AnyBatches, Batches, batch_counts, batches_of
from remtide.likelihoods.building import program_of, state_at
from remtide.statespace.discount import Discount, Discounted
from remtide.statespace.drift import Drift
from remtide.statespace.evidence_points import at_own_maxima, filter_online
from remtide.statespace.jumps import Jump, probable_jumps
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.learned import Learned
from remtide.statespace.learning import Search, search_dynamics
from remtide.statespace.robust.assessment import Assessment, assess_batches
from remtide.statespace.robust.influence import widened
from remtide.statespace.robust.scales import measure_dispersion
from remtide.statespace.robust.tallies import Tallies, gather_tallies, tally_shapes
from remtide.statespace.series import Estimates, Path, continued
from remtide.statespace.standardised import Checkpoint, Standardised
from remtide.statespace.variation import SIGNIFICANT, variation_p_values
from remtide.support import limits
from remtide.support.aliases import Executor
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

Dynamics: TypeAlias = Discount | Discounted | Drift | Learned

# A batch's arrays in the filter, in numbers for each coefficient and each pair of them. Two threads have such arrays.
_NUMBERS_PER_COEFFICIENT = 200
_NUMBERS_PER_PAIR = 12
_BYTES_PER_NUMBER = 2 * 8


@dataclass(frozen=True, eq=False)
class Run:
    model: Model
    schedule: Schedule
    table: Array  # the batches
    observations: Observations
    dynamics: Learned | Discounted
    asked: Dynamics  # and `periods`: as the user gave them, for learning again
    periods: tuple[float, ...] | None
    checkpoint: Checkpoint | None = None  # before the last batch, which may still gain events
    state: State | None = None  # likewise; a loaded run has to replay its history first
    errors: ErrorsOption = "model"  # as asked for
    tallies: Tallies | None = None  # None under errors="model"
    individual: Individual | None = None  # the effects of actors or groups that its model holds fixed

    @property
    def phase(self) -> Array:
        return self.table["phase"]

    @cached_property
    def counts(self) -> Array:
        """[batch]: its events."""
        return batch_counts(self.model, self.table)

    @property
    def is_half_filled(self) -> bool:
        """Whether some of the last batch is still to be observed."""
        return len(self.schedule.segments(self.table[-1:], self.model.period.end, np.inf)) > 0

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
        return assess_batches(self.model, self.observations, self.tallies, self.errors, self.shared is not None)

    @cached_property
    def tracking(self) -> Estimates:
        """The coefficients that these very actors had, whether or not others would. Checks and scores use them."""
        return self.dynamics.estimates(self.observations, self.phase)

    @cached_property
    def paths(self) -> dict[str, Path]:
        """By kind, as they are reported."""
        if self.individual is None:
            return self._paths_given_the_model()
        added = self.individual.added_cov
        return {kind: Path(path.mean, path.cov + added) for kind, path in self._paths_given_the_model().items()}

    def _paths_given_the_model(self) -> dict[str, Path]:
        paths = (self.shared.estimates(self.observations, self.phase) if self.shared else self.tracking).paths
        dynamics = self.reported
        if isinstance(dynamics, Discounted) or not self.assessment.partitions:
            return paths
        return self._widened(paths, dynamics, Standardised.of(dynamics.structure, self.observations, self.phase))

    def _widened(self, paths: dict[str, Path], dynamics: Learned, series: Standardised) -> dict[str, Path]:
        paths = widened(paths, series, dynamics.typical, self.assessment.partitions)
        return {kind: path.unknown_in(self.assessment.lone) for kind, path in paths.items()}

    @cached_property
    def season(self) -> Path:
        """The seasonal part of the smoothed path. Under a discount no part is told apart, and this one is 0."""
        dynamics = self.reported
        if isinstance(dynamics, Discounted) or not dynamics.periods:
            smoothed = self.paths["smoothed"]
            return Path(np.zeros_like(smoothed.mean), np.zeros_like(smoothed.cov))
        series = replace(Standardised.of(dynamics.structure, self.observations, self.phase), shows_season=True)
        found = self._widened(dynamics.estimates_of(series).paths, dynamics, series)["lasting"]
        return Path(found.mean - dynamics.structure.centre, found.cov)

    @property
    def passing(self) -> Path:
        """What the smoothed path has beyond its lasting and its seasonal part. Its covariance is not worked out."""
        smoothed = self.paths["smoothed"]
        rest = smoothed.mean - self.paths["lasting"].mean - self.season.mean
        return Path(rest, np.full_like(smoothed.cov, np.nan))

    @cached_property
    def p_values(self) -> Array:
        """That each coefficient is constant, and then that all are. NaN for one that rests on one actor."""
        found = variation_p_values(self.observations, self.counts, self.assessment.partitions)
        found[list(self.assessment.lone)] = np.nan
        return found

    @cached_property
    def jumps(self) -> list[Jump]:
        dynamics = self.reported
        if isinstance(dynamics, Discounted):
            return []
        jumps = probable_jumps(dynamics, self.observations, self.phase)
        if not self.assessment.partitions:
            return jumps
        # Tempering allows for the usual dispersion, and one actor's great week can exceed that.
        return [jump for jump in jumps if self.p_values[jump.coefficient] <= SIGNIFICANT]

    @cached_property
    def last_state(self) -> State:
        """At the start of the last batch."""
        model = self.model
        start = max(self.table["start"][-1], model.period.start)
        return self.state or state_at(program_of(model), model.events.records, start)

    @property
    def asked_afresh(self) -> Dynamics:
        """What to ask for when nothing that was learned earlier may be used."""
        if isinstance(self.asked, Discounted) and self.asked.learned:
            return Discount("learn", self.asked.transitions, self.asked.prior_variance)
        return Drift() if isinstance(self.asked, Learned) else self.asked

    def own_path(self) -> Path | None:
        """Each batch's own estimate, if that is where its evidence was taken."""
        if isinstance(self.dynamics, Discounted) and self.observations.information[-1].any():
            return Path(self.observations.point, invert(self.observations.information))
        return None

    def batches(self) -> AnyBatches:
        return batches_of(self.model, self.schedule, self.table)

    def extended(self, model: Model) -> "Run":
        """Filter on through a longer period, beginning again at the last batch."""
        kept = len(self.table) - 1
        state = self.last_state.under(program_of(model))
        schedule = replace(self.schedule, observation=model.events.observation)
        added = schedule.batches(state.now, model.period.end)
        if kept + len(added) > limits.BATCHES:
            raise RemtideError(f"That would make {kept + len(added):,} batches; the limit is {limits.BATCHES:,}.")
        batches = Batches.of(model, schedule, added, state)
        checkpoint = None
        if isinstance(self.dynamics, Learned):
            observations, checkpoint = filter_online(batches, self.dynamics, self.checkpoint)
        else:
            observations = at_own_maxima(batches, kept, forgive_last=added["end"][-1] > model.period.end)
        return replace(
            self,
            model=model,
            schedule=schedule,
            table=np.concatenate([self.table[:kept], added]),
            observations=continued(self.observations, kept, observations),
            checkpoint=checkpoint,
            tallies=self.tallies and self.tallies.continued(kept, gather_tallies(batches, observations)),
            state=batches.state_before(len(added) - 1),
        )


def run_model(
    model: Model,
    schedule: Schedule,
    asked: Dynamics,
    periods: tuple[float, ...] | None,
    executor: Executor | None = None,
    errors: ErrorsOption = "model",
) -> Run:
    specification = model.specification
    batches = _checked_batches(model, schedule, executor, errors)
    table = batches.table

    dynamics: Learned | Discounted
    checkpoint = None
    search = None
    if isinstance(asked, Discount | Discounted):
        dynamics = (
            asked if isinstance(asked, Discounted) else Discounted.of(asked, specification.names, periods, len(table))
        )
        _require_size(dynamics.size, specification.size)
        observations = at_own_maxima(batches, 0, forgive_last=False)
        if isinstance(asked, Discount) and asked.discount == "learn":
            dynamics = dynamics.with_best_discount(observations, table["phase"])
    else:
        found = asked if isinstance(asked, Learned) else search_dynamics(model, batches, asked, periods)
        search = found if isinstance(found, Search) else None
        dynamics = found.at_mode if isinstance(found, Search) else found
        _require_size(dynamics.size, specification.size)
        observations, checkpoint = filter_online(batches, dynamics, None, search.reusable_evidence if search else None)

    tallies = None if errors == "model" else gather_tallies(batches, observations)
    if search:
        partitions = assess_batches(model, observations, tallies, errors).partitions
        if partitions:
            dispersion = measure_dispersion(partitions, specification.has_baseline)
            dynamics = search.settled_with_shared(observations, dispersion)
        else:
            dynamics = search.settled()
    state = batches.state_before(len(table) - 1) if isinstance(batches, Batches) else None
    return Run(model, schedule, table, observations, dynamics, asked, periods, checkpoint, state, errors, tallies)


def run_by_method(
    model: Model,
    schedule: Schedule,
    asked: Dynamics,
    periods: tuple[float, ...] | None,
    executor: Executor | None,
    method: Method,
) -> Run:
    """With the method's errors, and any effects of actors or groups that it asks for.

    Those effects are constant. They are estimated from a static fit, the path given them, they again given that path,
    and last the path given those.
    """
    if not (method.random or method.vary):
        return run_model(model, schedule, asked, periods, executor, method.errors)
    model = without_individual(model)
    first = Individual.of(model, replace(method, errors="model"))
    rough = run_model(first.held_in(model), schedule, asked, periods, executor)
    individual = Individual.of(model, method, rough.table["start"], rough.tracking.paths["smoothed"].mean)
    run = run_model(individual.held_in(model), schedule, asked, periods, executor, method.errors)
    return replace(run, individual=individual)


def _checked_batches(model: Model, schedule: Schedule, executor: Executor | None, errors: ErrorsOption) -> AnyBatches:
    """The model's batches, unless they hold no events or would not fit in memory."""
    period = model.period
    table = schedule.batches(period.start, period.end)
    if not len(table) or not batch_counts(model, table).any():
        show = schedule.clock.show
        raise RemtideError(f"There are no events to model from {show(period.start)} to {show(period.end)}.")
    size = model.specification.size
    numbers = size * (size * _NUMBERS_PER_PAIR + _NUMBERS_PER_COEFFICIENT)
    if errors != "model":
        numbers += 2 * sum(map(math.prod, tally_shapes(model.specification, model.events.network)))
    limits.require_memory(
        len(table) * numbers * _BYTES_PER_NUMBER,
        f"Filtering {len(table):,} batches of {size} terms",
        "Choose longer batches.",
    )
    return batches_of(model, schedule, table, executor)


def _require_size(given: int, size: int) -> None:
    if given != size:
        raise RemtideError(f"These dynamics are of {given} coefficients, and the model has {size}.")
