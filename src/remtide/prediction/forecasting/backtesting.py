"""Rolling origins: forecasts of batches that have been observed, from nothing but what came before them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from remtide.data.events import records_between
from remtide.data.period import Schedule
from remtide.effects.model import Model
from remtide.engine.choosing import Chooser
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.inference.individual import Individual, without_individual
from remtide.inference.newton import NoEstimate, Problem, invert, maximise
from remtide.inference.settling import with_shapes
from remtide.inference.solving import Method
from remtide.likelihoods.batches import Batches
from remtide.likelihoods.building import program_of, whole_likelihood
from remtide.prediction.forecasting.calibrated import Calibrated
from remtide.prediction.forecasting.drawing import Drawing
from remtide.prediction.forecasting.judging import Field, Judge, Judgement, Kind
from remtide.prediction.forecasting.origin import Origin
from remtide.prediction.forecasting.pace import Pace
from remtide.prediction.forecasting.presence import Presence
from remtide.prediction.forecasting.training import Persistence, learn_persistence
from remtide.prediction.simulation.bounds import Feedback
from remtide.prediction.simulation.simulator import require_whole_events
from remtide.statespace.discount import Discount, Discounted
from remtide.statespace.evidence_points import own_maxima
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.run import Dynamics, Run, run_model
from remtide.statespace.series import select, silent, stacked
from remtide.support.aliases import Executor
from remtide.support.arrays import Array, square_root
from remtide.support.errors import RemtideError, option
from remtide.support.executors import executor_map
from remtide.support.parallel import thread_map
from remtide.support.progress import track

MAIN = "dynamic"
STATIC = "static"
MOVING_AVERAGE = "moving average"
_GROWTH = 1.5  # of the batches observed, after which everything is learned afresh
_RANKED_EVENTS = 100
_DRAWS_FOR_ONE_OF_A_RIVAL = 4
_FEWEST_DRAWS_OF_A_RIVAL = 50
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
    method: Method | None = None  # if actors have effects of their own

    @property
    def rivals_draws(self) -> int:
        """Beside a default forecast they get fewer, since simulating them would take most of the time."""
        if self.feedback != "bounded":
            return self.draws
        return max(self.draws // _DRAWS_FOR_ONE_OF_A_RIVAL, min(self.draws, _FEWEST_DRAWS_OF_A_RIVAL))


@dataclass
class Record:
    """One model's forecasts."""

    counts: list[Array] = field(default_factory=list)  # [draw, batch ahead], by origin
    is_exploded: list[Array] = field(default_factory=list)  # likewise
    judgements: list[tuple[Kind, Judgement]] = field(default_factory=list)
    loglik: list[float] = field(default_factory=list)  # of who had each event, by forecast batch
    ranks: list[Array] = field(default_factory=list)
    exploded: int = 0
    failure: str = ""

    def extend(self, other: "Record") -> None:
        self.counts += other.counts
        self.is_exploded += other.is_exploded
        self.judgements += other.judgements
        self.loglik += other.loglik
        self.ranks += other.ranks
        self.exploded += other.exploded
        self.failure = self.failure or other.failure


def run_backtest(plan: Plan, executor: Executor | None) -> dict[str, Record]:
    """By the name of each model. Origins come in runs that share one learning, and each can go to another machine."""
    model = plan.model
    if model.specification.has_baseline:
        require_whole_events(model.specification)
    before_all = without_individual(model).until(plan.table["end"][plan.origins[0] - 1])
    before_all = with_shapes(before_all, "auto", rate_moves=True)
    if plan.method:
        before_all = Individual.of(before_all, replace(plan.method, errors="model")).held_in(before_all)
    plan = replace(plan, model=replace(model, specification=before_all.specification))
    maxima = _papers_evidence(plan, executor) if plan.discounts else None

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


def _papers_evidence(plan: Plan, executor: Executor | None) -> Observations:
    """The paper's evidence. Each batch's depends on no other, and one without an estimate says nothing."""
    batches = Batches.of(plan.model, plan.schedule, plan.table, executor=executor)
    found = own_maxima(batches)
    return stacked([each if isinstance(each, Evidence) else silent(batches.specification.size) for each in found])


def _forecasts_on_a_worker(maxima: Observations | None, plan: Plan) -> list[dict[str, Record]]:
    return list(_forecasts(maxima, plan))


def _forecasts(maxima: Observations | None, plan: Plan) -> Iterator[dict[str, Record]]:
    """Every model's, from each origin. The first origin learns the dynamics, and the later ones only filter on."""
    run: Run | None = None
    static: Evidence | NoEstimate | None = None
    persistence: Persistence | None = None
    judge = _judge(plan) if plan.model.specification.has_baseline else None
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
        if judge and plan.feedback == "bounded":
            persistence = persistence or learn_persistence(run, plan.horizon)

        rivals: dict[str, PathDrawer | NoEstimate] = {}
        if plan.compare:
            static = _static(run, static, already_fitted)
            rivals[STATIC] = partial(_constant_paths, static, plan.horizon) if isinstance(static, Evidence) else static
        if maxima:
            for discount in plan.discounts:
                paper = _papers_dynamics(plan, discount, observed)
                rivals[f"Discount({discount:g})"] = partial(
                    paper.paths, select(maxima, slice(observed)), run.phase, origin.batches["phase"][1:]
                )
        ahead = Batches.of(plan.model, plan.schedule, plan.table[observed : observed + plan.horizon], origin.state)
        fields = [judge.fields(observed + step) for step in range(plan.horizon)] if judge else []
        trial = _Trial(plan, origin, ahead, fields)
        records = {MAIN: trial.of_model(origin.paths, plan.draws, persistence)}
        records |= {name: trial.of_model(drawer, plan.rivals_draws) for name, drawer in rivals.items()}
        if judge:
            judge.observe(observed)
            records[MOVING_AVERAGE] = trial.of_moving_average(judge)
        yield records


def _papers_dynamics(plan: Plan, discount: float, observed: int) -> Discounted:
    """With the shortest season that was asked for, if that is whole and has been observed once."""
    periods = tuple(period for period in plan.periods or () if period.is_integer() and period <= observed)
    return Discounted.of(Discount(discount), plan.model.specification.names, periods[:1], observed)


def _static(run: Run, earlier: Evidence | NoEstimate | None, already_fitted: int) -> Evidence | NoEstimate:
    """The static fit so far. Between learnings, the newest batches are added to the last fit's quadratic."""
    try:
        if not isinstance(earlier, Evidence):
            likelihood = whole_likelihood(run.model)
            return maximise(Problem.of(likelihood), likelihood.first_guess(), _STATIC_TOLERANCE)
        added = Batches.of(run.model, run.schedule, run.table[already_fitted:])
        problem = Problem.of(added.group(0, len(added)), None, earlier)
        return maximise(problem, earlier.coef, _STATIC_TOLERANCE) + earlier
    except NoEstimate as error:
        return error


def _constant_paths(static: Evidence, horizon: int, draws: int, rng: np.random.Generator) -> Array:
    coefs = static.coef + rng.standard_normal((draws, len(static.coef))) @ square_root(invert(static.information)).T
    return np.repeat(coefs[:, None], 1 + horizon, axis=1)


def _judge(plan: Plan) -> Judge:
    model = plan.model
    table = plan.table[: plan.origins[-1] + plan.horizon]
    segments = plan.schedule.segments(table, model.period.start, model.period.end)
    pace = Pace.of(program_of(model), segments, np.zeros(model.specification.size))
    starts = np.maximum(table["start"], model.period.start)
    by_batch = [records_between(model.events.records, *span) for span in zip(starts, table["end"], strict=True)]
    return Judge(Presence(model.events.network, model.risk, pace), by_batch, plan.origins[0])


@dataclass(frozen=True)
class _Trial:
    """What every model is tried on from one origin."""

    plan: Plan
    origin: Origin
    ahead: Batches
    fields: list[list[Field]]  # by batch ahead; none if the model does not say how many events there are

    def of_model(self, drawer: PathDrawer | NoEstimate, draws: int, persistence: Persistence | None = None) -> Record:
        """Without a persistence, the formula is simulated alone."""
        if isinstance(drawer, NoEstimate):
            return Record(failure=str(drawer))
        rng = np.random.default_rng([self.plan.seed, len(self.origin.run.table)])
        paths = drawer(draws, rng)
        record = self._simulated(paths, persistence, rng) if self.fields else Record()
        for step, (likelihood, position) in enumerate(self.ahead, 1):
            coef = paths[:, step].mean(axis=0)
            record.loglik.append(likelihood.conditional().evaluate(coef, position, second=False).loglik)
            ranks = Chooser.ranks_in_batch(likelihood.replay, position, Parameters(coef), _RANKED_EVENTS)
            record.ranks.append(np.column_stack([ranks.above, ranks.tied, ranks.candidates]))
        return record

    def _simulated(self, paths: Array, persistence: Persistence | None, rng: np.random.Generator) -> Record:
        origin = self.origin
        calibrated = None
        if persistence:
            coefs = paths.mean(axis=0)
            calibrated = Calibrated.of(origin, origin.state, persistence, coefs, coefs, paths, rng)
            outcomes = calibrated.outcomes
        else:
            outcomes = Drawing.of(origin, origin.state, paths, rng, self.plan.feedback).run()
        record = Record([outcomes.counts[:, 1:]], [outcomes.is_exploded[:, 1:]], exploded=outcomes.exploded.total())

        def judged(item: tuple[int, Field]) -> tuple[Kind, Judgement]:
            batch, of_batch = item
            rows = outcomes.table.filter(batch=batch)
            return of_batch.kind, of_batch.judge_draws(rows, outcomes.stopped_in > batch, calibrated, batch)

        reached = self.fields[: outcomes.stopped_in.max(initial=1) - 1]  # by a draw that had not exploded
        record.judgements = thread_map(judged, [(batch, each) for batch, own in enumerate(reached, 1) for each in own])
        return record

    def of_moving_average(self, judge: Judge) -> Record:
        fields = [each for of_batch in self.fields for each in of_batch]
        return Record(
            judgements=[(each.kind, each.judge_average(judge.averages[each.kind], self.plan.draws)) for each in fields]
        )
