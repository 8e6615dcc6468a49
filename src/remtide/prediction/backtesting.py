"""Rolling origins: forecasts of batches that have been observed, from nothing but what came before them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from remtide.data.period import Schedule
from remtide.effects.model import Model
from remtide.engine.choosing import Chooser
from remtide.engine.evidence import Evidence
from remtide.inference.newton import NoEstimate, Problem, invert, maximise
from remtide.inference.settling import with_shapes
from remtide.likelihoods.building import whole_likelihood
from remtide.prediction.drawing import Drawing
from remtide.prediction.origin import Origin
from remtide.prediction.simulation.bounds import Feedback
from remtide.statespace.batches import Batches
from remtide.statespace.discount import Discount, Discounted
from remtide.statespace.evidence_points import own_maximum
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.run import Dynamics, Run, run_model
from remtide.statespace.series import select, silent, stacked
from remtide.support.aliases import Executor
from remtide.support.arrays import Array, square_root
from remtide.support.errors import RemtideError, option
from remtide.support.executors import executor_map
from remtide.support.progress import track

MAIN = "dynamic"
STATIC = "static"
_GROWTH = 1.1  # of the batches observed, after which everything is learned afresh
_RANKED_EVENTS = 100
_STATIC_TOLERANCE = 1e-4

# From a number of draws and a generator to coefficients [draw, batch, coefficient].
PathDrawer: TypeAlias = Callable[[int, np.random.Generator], Array]


@dataclass(frozen=True)
class Plan:
    """A model, how its dynamics were asked for, and the backtest's options. It holds nothing that was learned."""

    model: Model
    schedule: Schedule
    table: Array  # all batches
    dynamics: Dynamics
    periods: tuple[float, ...] | None
    origins: list[int]  # how many batches each has observed
    horizon: int
    draws: int
    seed: int
    feedback: Feedback
    discounts: tuple[float, ...]
    compare: bool


@dataclass
class Record:
    """One model's forecasts."""

    counts: list[Array] = field(default_factory=list)  # [draw, batch ahead], by origin
    loglik: list[float] = field(default_factory=list)  # of who had each event, by forecast batch
    ranks: list[Array] = field(default_factory=list)
    exploded: int = 0
    failure: str = ""

    def extend(self, other: "Record") -> None:
        self.counts += other.counts
        self.loglik += other.loglik
        self.ranks += other.ranks
        self.exploded += other.exploded
        self.failure = self.failure or other.failure


def run_backtest(plan: Plan, executor: Executor | None) -> dict[str, Record]:
    """By the name of each model. Origins come in runs that share one learning, and each can go to another machine."""
    model = plan.model
    before_all = with_shapes(model.until(plan.table["end"][plan.origins[0] - 1]), "auto", rate_moves=True)
    plan = replace(plan, model=replace(model, specification=before_all.specification))
    maxima = _own_maxima(plan, executor) if plan.discounts else None

    runs = [[plan.origins[0]]]
    for origin in plan.origins[1:]:
        if origin >= _GROWTH * runs[-1][0]:
            runs.append([])
        runs[-1].append(origin)
    tasks = [replace(plan, origins=origins) for origins in runs]
    by_origin: Iterator[dict[str, Record]]
    if executor is None:
        by_origin = (found for task in tasks for found in _forecasts(maxima, task))
    else:
        by_task = executor_map(executor, partial(_forecasts_on_a_worker, maxima), tasks)
        by_origin = (found for of_task in by_task for found in of_task)

    records: dict[str, Record] = {}
    for found in track(by_origin, "Backtesting", len(plan.origins)):
        for name, record in found.items():
            records.setdefault(name, Record()).extend(record)
    return records


def _own_maxima(plan: Plan, executor: Executor | None) -> Observations:
    """The paper's evidence. Each batch's depends on no other, and one without an estimate says nothing."""
    batches = Batches.of(plan.model, plan.schedule, plan.table, executor=executor)
    found = batches.map(own_maximum, [None] * len(batches), "Fitting batches")
    return stacked([each if isinstance(each, Evidence) else silent(batches.specification.size) for each in found])


def _forecasts_on_a_worker(maxima: Observations | None, plan: Plan) -> list[dict[str, Record]]:
    return list(_forecasts(maxima, plan))


def _forecasts(maxima: Observations | None, plan: Plan) -> Iterator[dict[str, Record]]:
    """Every model's, from each origin. The first origin learns the dynamics, and the later ones only filter on."""
    run: Run | None = None
    static: Evidence | NoEstimate | None = None
    for observed in plan.origins:
        model = plan.model.until(plan.table["end"][observed - 1])
        already_fitted = len(run.table) if run else 0
        try:
            run = run.extended(model) if run else run_model(model, plan.schedule, plan.dynamics, plan.periods)
        except RemtideError as error:
            raise RemtideError(
                f"With the first {observed} batches only: {error} A larger {option('first')} gives it more data."
            ) from None
        origin = Origin.after(run, plan.horizon)

        drawers: dict[str, PathDrawer | NoEstimate] = {
            MAIN: partial(origin.paths, run.dynamics, run.observations, run.phase)
        }
        if plan.compare:
            static = _static(run, static, already_fitted)
            drawers[STATIC] = partial(_constant_paths, static, plan.horizon) if isinstance(static, Evidence) else static
        if maxima:
            for discount in plan.discounts:
                paper = _papers_dynamics(plan, discount, observed)
                drawers[f"Discount({discount:g})"] = partial(
                    origin.paths, paper, select(maxima, slice(observed)), run.phase
                )
        ahead = Batches.of(plan.model, plan.schedule, plan.table[observed : observed + plan.horizon], origin.state)
        yield {name: _forecast(plan, observed, origin, ahead, drawer) for name, drawer in drawers.items()}


def _papers_dynamics(plan: Plan, discount: float, observed: int) -> Discounted:
    """With the shortest season that was asked for, if that is whole and has been observed once."""
    periods = tuple(period for period in plan.periods or () if period.is_integer() and period <= observed)
    return Discounted.of(Discount(discount), plan.model.specification.names, periods[:1], observed)


def _static(run: Run, earlier: Evidence | NoEstimate | None, already_fitted: int) -> Evidence | NoEstimate:
    """The static fit so far. Between learnings, the newest batches are added to the last fit's quadratic."""
    try:
        if not isinstance(earlier, Evidence):
            likelihood = whole_likelihood(run.model)
            return maximise(Problem.of(likelihood), likelihood.first_guess())
        added = Batches.of(run.model, run.schedule, run.table[already_fitted:])
        problem = Problem.of(added.group(0, len(added)), None, earlier)
        return maximise(problem, earlier.coef, _STATIC_TOLERANCE) + earlier
    except NoEstimate as error:
        return error


def _constant_paths(static: Evidence, horizon: int, draws: int, rng: np.random.Generator) -> Array:
    coefs = static.coef + rng.standard_normal((draws, len(static.coef))) @ square_root(invert(static.information)).T
    return np.repeat(coefs[:, None], 1 + horizon, axis=1)


def _forecast(plan: Plan, observed: int, origin: Origin, ahead: Batches, drawer: PathDrawer | NoEstimate) -> Record:
    if isinstance(drawer, NoEstimate):
        return Record(failure=str(drawer))
    rng = np.random.default_rng([plan.seed, observed])
    paths = drawer(plan.draws, rng)
    record = Record()
    if ahead.specification.has_baseline:
        outcomes = Drawing.of(origin, paths, rng, plan.feedback).run()
        record.counts = [outcomes.counts[:, 1:]]
        record.exploded = outcomes.exploded.total()
    for step, (likelihood, position) in enumerate(ahead, 1):
        coef = paths[:, step].mean(axis=0)
        record.loglik.append(likelihood.conditional().evaluate(coef, position, second=False).loglik)
        replay = likelihood.replay
        chooser = Chooser(replay, coef, among_dyads=replay.specification.chooses_dyads)
        ranks = chooser.ranks(replay.steps_of(position), _RANKED_EVENTS)
        record.ranks.append(np.column_stack([ranks.above, ranks.tied, ranks.candidates]))
    return record


def naive_draws(counts: Array, origins: Sequence[int], horizon: int, lag: int, draws: int) -> list[Array]:
    """The count one `lag` earlier, spread by the errors that this rule had made before each origin."""
    found = []
    for observed in origins:
        columns = []
        for step in range(horizon):
            back = lag * (step // lag + 1)
            errors = counts[back:observed] - counts[: observed - back] if observed > back else np.zeros(1)
            spread = np.quantile(np.concatenate([errors, -errors]), (np.arange(draws) + 0.5) / draws)
            columns.append(np.maximum(counts[observed + step - back] + spread, 0))
        found.append(np.column_stack(columns))
    return found
