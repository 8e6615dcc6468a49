"""Rolling origins: forecasts of batches that have been observed, from nothing but what came before them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.engine.ranking import event_ranks
from remtide.inference.half_life import Profile
from remtide.inference.newton import NoEstimate, Problem, invert, maximise
from remtide.likelihoods.building import whole_likelihood
from remtide.prediction.predictive import Drawing, Origin
from remtide.statespace.batches import Batches
from remtide.statespace.discount import Discounted
from remtide.statespace.evidence_points import own_maximum
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.run import Run, run_model
from remtide.statespace.series import silent, stacked
from remtide.support.arrays import Array, square_root
from remtide.support.errors import RemtideError
from remtide.support.executors import executor_map
from remtide.support.progress import track

MAIN, STATIC = "dynamic", "static"
_GROWTH = 1.1  # of the batches seen, after which everything is learned afresh
_RANKED_EVENTS = 100
Paths = Callable[[int, np.random.Generator], Array]


@dataclass(frozen=True)
class Plan:
    run: Run
    origins: list[int]  # how many batches each has seen
    horizon: int
    draws: int
    seed: int
    feedback: str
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


def run_backtest(plan: Plan, executor: Any) -> dict[str, Record]:
    """Origins come in runs that share one learning; each run can go to another machine."""
    run, spells = plan.run, [[plan.origins[0]]]
    for origin in plan.origins[1:]:
        if origin >= _GROWTH * spells[-1][0]:
            spells.append([])
        spells[-1].append(origin)
    if run.model.estimates_half_life:
        half_life = Profile(run.model.until(run.table["end"][plan.origins[0] - 1])).model.half_life
        run = replace(run, model=replace(run.model, half_life=half_life))
    bare = replace(
        run,
        asked=run.asked_afresh,
        state=None,
        tallies=None,
        model=replace(run.model, events=replace(run.model.events, extras=None)),
    )
    maxima = _own_maxima(bare, executor) if plan.discounts else None
    tasks = [replace(plan, run=bare, origins=spell) for spell in spells]
    if executor is None:
        parts: Iterator[dict[str, Record]] = (part for task in tasks for part in _origins(maxima, task))
    else:
        parts = (part for found in executor_map(executor, partial(_all_origins, maxima), tasks) for part in found)
    records: dict[str, Record] = {}
    for part in track(parts, "Backtesting", len(plan.origins)):
        for name, record in part.items():
            records.setdefault(name, Record()).extend(record)
    return records


def _own_maxima(run: Run, executor: Any) -> Observations:
    """The paper's evidence. Each batch's depends on no other, and one without an estimate says nothing."""
    found = run.batches(executor).map(own_maximum, [None] * len(run.table), "Fitting batches")
    return stacked([each if isinstance(each, Evidence) else silent(len(run.model.names)) for each in found])


def _all_origins(maxima: Observations | None, plan: Plan) -> list[dict[str, Record]]:
    return list(_origins(maxima, plan))


def _origins(maxima: Observations | None, plan: Plan) -> Iterator[dict[str, Record]]:
    whole, table = plan.run, plan.run.table
    run: Run | None = None
    static: Evidence | NoEstimate | None = None
    for seen in plan.origins:
        model, phase = whole.model.until(table["end"][seen - 1]), table["phase"][:seen]
        try:
            run = run.extended(model) if run else run_model(model, whole.schedule, whole.asked, whole.periods)
        except RemtideError as error:
            raise RemtideError(
                f"With the first {seen} batches only: {error} A larger first= gives it more data."
            ) from None
        origin = Origin.after(run, plan.horizon)
        sources: dict[str, Paths | NoEstimate] = {MAIN: partial(origin.paths, run.dynamics, run.seen, phase)}
        if plan.compare:
            static = _static(run, static, plan.origins[max(plan.origins.index(seen) - 1, 0)])
            sources[STATIC] = partial(_constant_paths, static, plan.horizon) if isinstance(static, Evidence) else static
        for discount in plan.discounts if maxima else ():
            lag = next((int(period) for period in whole.periods or () if period.is_integer() and period <= seen), 1)
            paper = Discounted(discount, np.eye(len(model.names))[None], 100.0, lag)
            sources[f"Discount({discount:g})"] = partial(
                origin.paths, paper, Observations(*(array[:seen] for array in maxima or ())), phase
            )
        ahead = Batches(whole.model, whole.schedule, table[seen : seen + plan.horizon], origin.state)
        yield {name: _forecast(plan, seen, origin, ahead, source) for name, source in sources.items()}


def _static(run: Run, earlier: Evidence | NoEstimate | None, since: int) -> Evidence | NoEstimate:
    """The static fit so far. Between learnings, the newest batches are added to the last fit's quadratic."""
    try:
        if not isinstance(earlier, Evidence):
            likelihood = whole_likelihood(run.model)
            return maximise(Problem.of(likelihood), likelihood.first_guess())
        added = Batches(run.model, run.schedule, run.table[since:])
        return maximise(Problem.of(added.group(0, len(added)), None, earlier), earlier.coef, 1e-4) + earlier
    except NoEstimate as error:
        return error


def _constant_paths(static: Evidence, horizon: int, draws: int, rng: np.random.Generator) -> Array:
    coefs = static.coef + rng.standard_normal((draws, len(static.coef))) @ square_root(invert(static.information)).T
    return np.repeat(coefs[:, None], 1 + horizon, axis=1)


def _forecast(plan: Plan, seen: int, origin: Origin, ahead: Batches, source: Paths | NoEstimate) -> Record:
    if isinstance(source, NoEstimate):
        return Record(failure=str(source))
    rng, record = np.random.default_rng([plan.seed, seen]), Record()
    paths = source(plan.draws, rng)
    if ahead.model.has_baseline:
        outcomes = Drawing.of(origin, paths, rng, plan.feedback, None).run()
        record.counts, record.exploded = [outcomes.counts[:, 1:]], outcomes.exploded.total()
    for step, (likelihood, position) in enumerate(ahead, 1):
        coef = paths[:, step].mean(axis=0)
        record.loglik.append(likelihood.conditional().evaluate(coef, position, second=False).loglik)
        record.ranks.append(event_ranks(likelihood.replay, position, Parameters(coef), _RANKED_EVENTS)[1])
    return record


def naive_draws(counts: Array, origins: Sequence[int], horizon: int, lag: int, draws: int) -> list[Array]:
    """The count one `lag` earlier, spread by the errors that this rule had made before each origin."""
    found = []
    for seen in origins:
        columns = []
        for step in range(horizon):
            back = lag * (step // lag + 1)
            errors = counts[back:seen] - counts[: max(seen - back, 0)] if seen > back else np.zeros(1)
            spread = np.quantile(np.concatenate([errors, -errors]), (np.arange(draws) + 0.5) / draws)
            columns.append(np.maximum(counts[seen + step - back] + spread, 0))
        found.append(np.column_stack(columns))
    return found
