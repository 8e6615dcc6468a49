"""Sandwich errors for clusters that the user names."""

from functools import partial

import numpy as np
import polars as pl

from remtide.data.attributes import find_attribute
from remtide.data.messages import Messages
from remtide.data.roster import SENDER
from remtide.effects.columns import Stage
from remtide.effects.model import Model
from remtide.engine.accounts import Stages
from remtide.engine.parameters import Parameters
from remtide.inference.residuals import time_point_scores
from remtide.inference.robust.clusters import add_by_cluster, expected_by_role, observed_by_role, summed_by_cluster
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.pooled import Pooled
from remtide.likelihoods.streamed import OfOneHistory, Streamed
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option, suggestion


def clustered_cov(
    model: Model, likelihood: OfOneHistory | Pooled, coef: Array, cov: Array, cluster: str
) -> tuple[Array, int]:
    """The sandwich covariance, with `cov` for its bread, and the number of clusters. None spans two sequences."""
    if isinstance(likelihood, Streamed) and cluster == "time":
        of_chunks = list(likelihood.each(partial(_time_meat, coef), "Dividing the score among the time points"))
        meat, clusters = _added(of_chunks)
    elif isinstance(likelihood, Streamed):
        meat, clusters = _meat_of(_sender_scores(model, likelihood, coef))
    elif isinstance(likelihood, Likelihood):
        meat, clusters = _meat(coef, cluster, likelihood, model)
    elif cluster in ("sequence", model.events.reading.columns.get("sequence")):
        meat, clusters = _meat_of(np.array([each.gradient for each in likelihood.by_sequence(coef, second=False)]))
    else:
        meat, clusters = _added(likelihood.each_with_events(model, partial(_meat, coef, cluster)))
    if clusters <= likelihood.size:
        raise RemtideError(
            f"{option('cluster', cluster)} makes {clusters} clusters, too few for {likelihood.size} coefficients."
        )
    return cov @ meat @ cov * clusters / (clusters - 1), clusters


def _added(parts: list[tuple[Array, int]]) -> tuple[Array, int]:
    """The meat and the number of clusters, from those of parts that share no cluster."""
    return np.sum([meat for meat, _ in parts], axis=0), sum(clusters for _, clusters in parts)


def _meat(coef: Array, cluster: str, likelihood: Likelihood, model: Model) -> tuple[Array, int]:
    if cluster == "time":
        return _time_meat(coef, likelihood)
    if cluster == "sender":
        return _meat_of(_sender_scores(model, likelihood, coef))
    return _column_meat(model, likelihood, coef, cluster)


def _time_meat(coef: Array, likelihood: Likelihood) -> tuple[Array, int]:
    return _meat_of(time_point_scores(likelihood, None, Parameters(coef))[1])


def _meat_of(scores: Array) -> tuple[Array, int]:
    """From scores [cluster, coefficient]: the sum of their outer products, and their number."""
    return scores.T @ scores, len(scores)


def _sender_scores(model: Model, likelihood: OfOneHistory, coef: Array) -> Array:
    network = model.events
    if not network.directed:
        raise RemtideError(f"Undirected events have no sender. Use {option('cluster', 'time')} or a column.")
    stages = Stages.of(likelihood.specification)
    scores = np.zeros((len(network.roster), 1 + likelihood.size))
    everyone = np.arange(len(scores))
    for accounts in likelihood.accounts(Parameters(coef)):
        roles = zip(
            stages.side_of, observed_by_role(accounts, stages, everyone), expected_by_role(accounts), strict=True
        )
        for side, (senders, rows), expected in roles:
            if side == SENDER:
                add_by_cluster(senders, rows, scores)
                scores -= expected
    return scores[scores.any(axis=1), 1:]


def _column_meat(model: Model, likelihood: Likelihood, coef: Array, name: str) -> tuple[Array, int]:
    """Who had an event may be correlated anywhere in a cluster; how many there were, within one time point."""
    specification = model.specification
    size = specification.size
    replay = likelihood.replay
    step, statistics = likelihood.event_statistics(replay.steps_with_events())
    walked, by_step = likelihood.conditional().by_step(Parameters(coef))
    means = by_step[np.searchsorted(walked, step), :, 1:].sum(axis=1).T / replay.steps.count[step]
    centred = statistics[:size] - means
    only_chooses = Stages.of(specification).conditional[0] | (specification.stages[:size] == Stage.OF_RECEIVER)
    whole = np.where(only_chooses[:, None], centred, statistics[:size])

    cluster_of, moment_of = _clusters_and_moments(model, name)
    of_choices, clusters = _meat_of(summed_by_cluster(cluster_of, centred.T, cluster_of.max() + 1))
    of_choices_at_once, _ = _meat_of(summed_by_cluster(moment_of, centred.T, moment_of.max() + 1))
    of_events_at_once, _ = _meat_of(summed_by_cluster(moment_of, whole.T, moment_of.max() + 1))
    return of_choices - of_choices_at_once + of_events_at_once, clusters


def _rows_of(model: Model) -> Array:
    """For each modelled event, end or message, the position of its record."""
    events = model.events
    records = events.records
    rows = np.arange(len(records))
    times = records["time"]
    if model.specification.models_ends:
        rows = np.flatnonzero((records["end"] > times) & events.observation.includes(events.clock, records["end"]))
        rows = rows[np.argsort(records["end"][rows], kind="stable")]
        times = records["end"]
    elif model.specification.family.counts == "messages":
        rows = Messages.of(events, records).first_rows
    return rows[(times[rows] >= model.period.start) & (times[rows] < model.period.end)]


def _clusters_and_moments(model: Model, name: str) -> tuple[Array, Array]:
    """For each modelled event, the number of its cluster, and that of its cluster's time point."""
    events = model.events
    table = events.table()
    if events.extras is not None:
        table = table.hstack(events.extras.drop(table.columns, strict=False))
    table = table[_rows_of(model)].with_columns(time=model.modelled["time"].copy())
    column = find_attribute(str(name), table.columns)
    if column is None:
        raise RemtideError(
            f"{option('cluster', name)} is not a column of the events. {suggestion(name, table.columns)}"
        )
    if table[column].null_count():
        raise RemtideError(
            f"Column {column!r} is empty for {table[column].null_count():,} events, so they have no cluster."
        )

    def numbered(*keys: str) -> Array:
        return table.select(pl.struct(*dict.fromkeys(keys)).rank("dense")).to_series().to_numpy() - 1

    return numbered(column), numbered(column, "time")
