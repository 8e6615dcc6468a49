"""The few sentences with which a report opens."""

import math
from typing import Any

import numpy as np
import polars as pl

from remtide.data.period import observed_between
from remtide.effects.model import Model
from remtide.report.numbers import length_in_words, rate_ratio, rate_unit, readable
from remtide.report.sentences import counted_in_words, joined, range_in_words, rate_in_words
from remtide.statespace.movement import changes_clearly, jumps_of, lowest_and_highest
from remtide.statespace.run import Run
from remtide.support.arrays import half_width
from remtide.support.errors import plural

_MOST_EFFECTS = 3
_MOST_NAMED = 5


def data_in_words(model: Model) -> str:
    events = model.events
    counted = f"{counted_in_words(model)} among {plural(len(events.roster), 'actor')}"
    if model.members:
        return f"{counted}, in {plural(len(model.members), 'sequence')}."
    period = model.period
    clock = events.clock
    span = f"{counted}, from {clock.show(period.anchor)} to {clock.show(period.end)}"
    if not clock.calendar:
        return f"{span}."
    segments = observed_between(clock, events.observation, period.start, period.end)
    observed = float((segments["end"] - segments["begin"]).sum())
    unit, size = rate_unit(clock, 0.0 if events.observation.hours else observed)
    rate = readable(model.n_events * size / observed, 2)
    return f"{span}: about {rate} per {'observed ' * bool(events.observation)}{unit}."


def _some_of(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return joined([*names[:_MOST_NAMED], f"{more} more"] if more > 1 else names)


def effects_in_words(model: Model, sizes: pl.DataFrame, most: int = _MOST_EFFECTS) -> list[str]:
    """From a table of effect sizes: the clear effects that matter most, and which ones are not clear."""
    ratio = pl.col("rate_ratio")
    is_unclear = ((pl.col("lower") <= 1) & (pl.col("upper") >= 1)).fill_null(ratio == 1)
    clear = sizes.filter(~is_unclear).sort("share", descending=True, nulls_last=True)
    sentences = [_effect_in_words(model, row, sizes.height > 1) for row in clear.head(most).to_dicts()]
    if unclear := sizes.filter(is_unclear)["term"].to_list():
        sentences.append(f"There is no clear effect of {_some_of(unclear)}.")
    return sentences


def _effect_in_words(model: Model, row: dict[str, Any], has_others: bool) -> str:
    logs = [
        math.log(max(row[name], 1e-300)) if row[name] is not None else math.nan
        for name in ("rate_ratio", "lower", "upper")
    ]
    term = row["term"]
    if row["change"] is None:
        subject = f"A typical rise along the curve of {term}"
    else:
        subject = f"Having {term}" if row["change"] == 1 else f"A typical rise in {term}"
    share = f" It accounts for {row['share']:.0%} of what the model explains." if has_others and row["share"] else ""
    return f"{subject} multiplies {rate_in_words(model)} by {rate_ratio(*logs)}.{share}"


def changes_in_words(run: Run) -> list[str]:
    """Which effects change over time, the clearest first, and which do not."""
    specification = run.model.specification
    effects = [at for at in range(specification.size) if not specification.is_baseline(at)]
    verdicts = {at: changes_clearly(run, at) for at in effects}
    changing = sorted((at for at in effects if verdicts[at]), key=lambda at: run.p_values[at])
    sentences = [_change_in_words(run, at) for at in changing[:_MOST_EFFECTS]]
    if others := [specification.names[at] for at in changing[_MOST_EFFECTS:]]:
        sentences.append(f"There is change in {_some_of(others)} too.")
    if steady := [specification.names[at] for at in effects if verdicts[at] is False]:
        sentences.append(f"There is no clear change over time in {_some_of(steady)}.")
    if periods := run.reported.periods:
        sentences.append(f"Activity follows a cycle of {joined([_cycle_in_words(run, period) for period in periods])}.")
    return sentences


def _change_in_words(run: Run, at: int) -> str:
    name = run.model.specification.names[at]
    z = half_width(0.95)
    extremes = lowest_and_highest(run, at, z)
    if extremes is None:
        return f"The effect of {name} varies over time, without a lasting rise or fall."
    jumps = [run.schedule.clock.show(run.table["start"][batch]) for batch in jumps_of(run, at)]
    suddenly = f", with a jump at {joined(jumps)}" if jumps else ""
    direction = "rises" if extremes[0] < extremes[1] else "falls"
    return f"The effect of {name} {direction} over time{suddenly}. {range_in_words(run, at, extremes, z)}."


def _cycle_in_words(run: Run, period: float) -> str:
    """Batches that were not observed are not counted in a period, so its length is read from the batches."""
    starts = run.table["start"]
    count = round(period)
    if not run.schedule.clock.calendar or count >= len(starts):
        return f"{period:g} batches"
    return length_in_words(run.schedule.clock, float(np.median(starts[count:] - starts[:-count])) * period / count)


def forecast_in_words(counts: pl.DataFrame, length: str) -> str:
    """From a forecast's table of counts."""
    first = counts.row(0, named=True)
    interval = f"{first['lower']:,.0f} to {first['upper']:,.0f}"
    return f"The next batch of {length} is forecast to hold {first['median']:,.0f} events ({interval})."
