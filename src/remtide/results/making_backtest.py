"""From a dynamic fit and the options of `backtest` to its result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from remtide.prediction.forecasting.backtesting import Plan, Record, run_backtest
from remtide.prediction.forecasting.rivals import naive_draws, smoothed_draws
from remtide.prediction.simulation.bounds import FEEDBACK, Feedback
from remtide.results.backtest import Backtest
from remtide.statespace.discount import Discount
from remtide.statespace.run import Run
from remtide.statespace.scheduling import natural_periods
from remtide.support import limits
from remtide.support.aliases import Executor
from remtide.support.arrays import generator, new_seed
from remtide.support.errors import RemtideError, check_choice, check_count, option


def make_backtest(
    run: Run,
    first: int | None,
    horizon: int,
    step: int,
    draws: int,
    seed: int | None,
    discounts: float | Sequence[float],
    compare: bool,
    feedback: Feedback,
    executor: Executor | None,
) -> Backtest:
    check_choice("feedback", feedback, FEEDBACK)
    origins = _origins(run, first, horizon, step)
    if "learn" in np.atleast_1d(discounts).astype(str):
        raise RemtideError('discounts takes numbers. To score a learned one, fit with Discount("learn").')
    grid = tuple(float(Discount(each).discount) for each in np.atleast_1d(discounts).tolist())
    plan = Plan(
        # The source's other columns play no part, and need not be sent to workers.
        model=replace(run.model, events=replace(run.model.events, extras=None)),
        schedule=run.schedule,
        table=run.table,
        dynamics=run.asked_afresh,
        periods=run.periods,
        origins=origins,
        horizon=horizon,
        draws=check_count("draws", draws, 2, limits.DRAWS),
        seed=new_seed(generator(seed)),
        feedback=feedback,
        discounts=grid if compare else (),
        compare=compare,
        method=run.individual.method if run.individual else None,
    )
    records = run_backtest(plan, executor)
    if run.model.specification.has_baseline:
        lags = {"naive": 1}
        periods = run.periods or run.dynamics.periods or natural_periods(run.schedule, len(run.table))
        if seasons := [round(period) for period in periods if period <= origins[0]]:
            lags["seasonal naive"] = seasons[-1]
        for name, lag in lags.items():
            records[name] = Record(naive_draws(run.counts, origins, horizon, lag, draws))
        # A first batch that began before the data did would mislead it for long.
        skipped = int(run.table["start"][0] < run.model.period.start and origins[0] > 1)
        smoothed = smoothed_draws(run.counts[skipped:], [origin - skipped for origin in origins], horizon, draws)
        records["exponential smoothing"] = Record(smoothed)
    return Backtest(plan, records, run.counts)


def _origins(run: Run, first: int | None, horizon: int, step: int) -> list[int]:
    """How many batches each has observed. Only whole batches are forecast."""
    whole = len(run.table) - run.is_half_filled
    first = max(whole // 2, 1) if first is None else check_count("first", first)
    origins = list(range(first, whole - check_count("horizon", horizon) + 1, check_count("step", step)))
    if not origins:
        raise RemtideError(
            f"There are {whole} whole batches, too few for {option('first', first)} and {option('horizon', horizon)}. "
            "Lower one of them."
        )
    return origins
