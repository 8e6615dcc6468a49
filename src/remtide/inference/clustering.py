"""Sandwich errors for clusters that the user names."""

import numpy as np
import polars as pl

from remtide.data.attributes import find_attribute
from remtide.data.roster import SENDER
from remtide.effects.columns import Stage
from remtide.engine.accounts import Stages
from remtide.engine.parameters import Parameters
from remtide.engine.statistics import event_statistics
from remtide.inference.residuals import time_point_scores
from remtide.inference.robust.clusters import add_by_cluster, expected_by_role, observed_by_role, summed_by_cluster
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, suggestion


def clustered_cov(likelihood: Likelihood, coef: Array, cov: Array, cluster: str) -> tuple[Array, int]:
    """The sandwich covariance, and the number of clusters."""
    if cluster in ("time", "sender"):
        scores = (
            time_point_scores(likelihood, None, Parameters(coef))[1]
            if cluster == "time"
            else _sender_scores(likelihood, coef)
        )
        meat, clusters = scores.T @ scores, len(scores)
    else:
        meat, clusters = _column_meat(likelihood, coef, cluster)
    if clusters <= likelihood.size:
        raise RemtideError(
            f"cluster={cluster!r} makes {clusters} clusters, too few for {likelihood.size} coefficients."
        )
    return cov @ meat @ cov * clusters / (clusters - 1), clusters


def _sender_scores(likelihood: Likelihood, coef: Array) -> Array:
    events = likelihood.model.events
    if not events.directed:
        raise RemtideError('Undirected events have no sender. Use cluster="time" or a column.')
    stages = Stages.of(likelihood.model)
    scores = np.zeros((len(events.roster), 1 + likelihood.size))
    for accounts in likelihood.accounts(Parameters(coef)):
        roles = zip(stages.side_of, observed_by_role(accounts, stages), expected_by_role(accounts), strict=True)
        for side, (senders, rows), expected in roles:
            if side == SENDER:
                add_by_cluster(senders, rows, scores)
                scores -= expected
    return scores[scores.any(axis=1), 1:]


def _column_meat(likelihood: Likelihood, coef: Array, name: str) -> tuple[Array, int]:
    """Who had an event may be correlated anywhere in a cluster; how many there were, within one time point."""
    events, size = likelihood.model.events, likelihood.size
    first, last = (events.before(time) for time in (likelihood.model.period.start, likelihood.model.period.end))
    table = events.table().slice(first, last - first)
    if events.extras is not None:
        table = table.hstack(events.extras.slice(first, last - first).drop(table.columns, strict=False))
    if (column := find_attribute(str(name), table.columns)) is None:
        raise RemtideError(f"cluster={name!r} is not a column of the events. {suggestion(name, table.columns)}")
    if table[column].null_count():
        raise RemtideError(
            f"Column {column!r} is empty for {table[column].null_count():,} events, so they have no cluster."
        )
    step, x = event_statistics(likelihood.replay, likelihood.replay.steps_with_events())
    walked, trace = likelihood.conditional().by_step(Parameters(coef))
    means = trace[np.searchsorted(walked, step), :, 1:].sum(axis=1).T / likelihood.replay.steps.count[step]
    choosing = Stages.of(likelihood.model).conditional[0] | (likelihood.model.stages[:size] == Stage.RECEIVER)
    centred = x[:size] - means
    whole = np.where(choosing[:, None], centred, x[:size])
    groups = [
        table.select(pl.struct(*keys).rank("dense")).to_series().to_numpy() - 1
        for keys in ([column], dict.fromkeys([column, "time"]))
    ]
    by_cluster = summed_by_cluster(groups[0], centred.T, groups[0].max() + 1)
    by_moment = summed_by_cluster(groups[1], centred.T, groups[1].max() + 1)
    uncentred = summed_by_cluster(groups[1], whole.T, groups[1].max() + 1)
    return by_cluster.T @ by_cluster - by_moment.T @ by_moment + uncentred.T @ uncentred, len(by_cluster)
