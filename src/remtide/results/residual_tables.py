"""A fit's residuals as tables, and the checks that sum them up."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from remtide.effects.model import Model
from remtide.engine.choosing import Chooser
from remtide.inference.residuals import exponential_test, rescaled_times, time_point_scores
from remtide.prediction.next_event import ranked_sets
from remtide.prediction.scores import recall
from remtide.prediction.simulation.replicas import Stretch
from remtide.results.shared import crossed
from remtide.support.arrays import Array

_LIKELIEST = 10  # candidates, among which an event counts as foreseen


def score_table(model: Model, stretches: Iterable[Stretch]) -> pl.DataFrame:
    found = [time_point_scores(each.likelihood, each.position, each.parameters) for each in stretches]
    times, scores = map(np.concatenate, zip(*found, strict=True))
    columns = {"score": scores, "cumulative": np.cumsum(scores, axis=0)}
    return crossed(model.events.clock.stamps(times), pl.Series("term", model.specification.names), columns)


def rank_table(model: Model, stretches: Iterable[Stretch], quotas: Array) -> pl.DataFrame:
    """Of so many events in each stretch."""
    pairs = zip(stretches, quotas, strict=True)
    if model.specification.chooses_sets:
        tables = [
            ranked_sets(each.likelihood, each.position, each.parameters.coef, most) for each, most in pairs if most
        ]
        return pl.concat(tables).drop("size", "log_probability")
    found = []
    for each, most in pairs:
        ranks = Chooser.ranks_in_batch(each.likelihood.replay, each.position, each.parameters, most)
        found.append((ranks.events, ranks.above, ranks.tied, ranks.candidates))
    records, above, tied, candidates = map(np.concatenate, zip(*found, strict=True))
    events = model.events
    keys = [events.clock.stamps(records["time"]), *events.pair_names(records["sender"], records["receiver"])]
    return pl.DataFrame(keys).with_columns(
        rank=above + (tied + 1) / 2, tied=tied.astype(int), candidates=candidates.astype(int)
    )


def wait_table(model: Model, stretches: Iterable[Stretch], rng: np.random.Generator) -> pl.DataFrame:
    times = []
    rescaled = []
    before = 0.0
    for each in stretches:
        own_times, own_rescaled, total = rescaled_times(each.likelihood, each.position, each.parameters, rng)
        times.append(own_times)
        rescaled.append(before + own_rescaled)
        before += total
    waits = np.diff(np.concatenate(rescaled), prepend=0)
    return pl.DataFrame([model.events.clock.stamps(np.concatenate(times)), pl.Series("wait", waits)])


def check_table(ranks: pl.DataFrame, wait_residuals: pl.DataFrame | None) -> pl.DataFrame:
    above_and_tied = np.column_stack([ranks["rank"] - (ranks["tied"] + 1) / 2, ranks["tied"]])
    by_chance = float(np.minimum(_LIKELIEST / ranks["candidates"].to_numpy(), 1).mean())
    rows = [
        (
            f"share of events among the {_LIKELIEST} likeliest candidates",
            recall(above_and_tied, _LIKELIEST),
            f"above {by_chance:.2g}, which is chance",
        ),
        (
            "median rank of an event, as a share of the candidates",
            float(np.median(ranks["rank"] / ranks["candidates"])),
            "below 0.5, which is chance",
        ),
    ]
    if wait_residuals is not None:
        waits = wait_residuals["wait"].to_numpy()
        distance, p_value = exponential_test(waits)
        rows.append(("rescaled waits: standard deviation", float(waits.std()), "about 1; more means bursts"))
        rows.append(("rescaled waits: distance from exponential", distance, "near 0"))
        rows.append(("rescaled waits: p-value", p_value, "above 0.05"))
    return pl.DataFrame(rows, ["check", "value", "good fit"], orient="row")
