"""Descriptive statistics of observed and simulated histories, for goodness of fit."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from remtide.data.events import joined
from remtide.data.network import Network
from remtide.support import limits
from remtide.support.arrays import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DEGREE_QUANTILES = {"median": 0.5, "90%": 0.9, "largest": 1.0}
_WAIT_QUANTILES = {"median": 0.5, "90%": 0.9}
_WAITS = tuple(f"wait, {name}" for name in _WAIT_QUANTILES)
_DURATIONS = tuple(f"duration, {name}" for name in _WAIT_QUANTILES)
STATISTICS = (
    "events",
    *(f"{side}-degree, {name}" for side in ("out", "in") for name in _DEGREE_QUANTILES),
    "reciprocity",
    "repetition",
    "closed triads",
    *_WAITS,
    *_DURATIONS,
)
OF_TIMING = ("events", *_WAITS)  # only a model of the rate says anything of these

_BYTES = 200  # for each event and actor
_PATHS_AT_ONCE = 500_000


def network_statistics(network: Network, histories: list[Array], until: float = np.inf) -> Array:
    """[history, statistic], in the order of STATISTICS; NaN where one has no meaning. Durations are cut at `until`."""
    from scipy import sparse

    actors = len(network.roster)
    count = len(histories)
    sizes = np.array([len(records) for records in histories])
    limits.require_memory(_BYTES * float(sizes.sum() + count * actors), "Summarising a network", "")
    records = joined(histories)
    history_of = np.repeat(np.arange(count), sizes)

    # The histories lie along the diagonal of one large network, so that each measure is one operation.
    ends = history_of * actors + np.array([records["sender"], records["receiver"]])
    if not network.directed:
        ends = np.hstack([ends, ends[::-1]])
    ties = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count * actors, count * actors)).sign()

    def by_history(by_actor: Array) -> Array:
        return by_actor.reshape(count, actors).sum(axis=1)

    degrees = []
    for own_ends, role in zip(ends, network.roster.roles, strict=True):
        counts = np.bincount(own_ends, minlength=count * actors).reshape(count, actors)
        degrees += list(np.quantile(counts[:, role], list(_DEGREE_QUANTILES.values()), axis=1))
    dyads = by_history(ties.sum(axis=1))
    reciprocity = np.full(count, np.nan)
    closed_triads = np.full(count, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        repetition = 1 - dyads / (sizes if network.directed else 2 * sizes)
        if not network.roster.two_mode:
            if network.directed:
                reciprocity = by_history((ties * ties.T).sum(axis=1)) / dyads
            ties = sparse.triu(ties, 1, "csr") + sparse.tril(ties, -1, "csr")
            two_paths = by_history(ties @ ties.sum(axis=1)) - by_history((ties * ties.T).sum(axis=1))
            closed_triads = by_history(_closed_paths(ties)) / two_paths
    waits, durations = np.full((2, count, len(_WAIT_QUANTILES)), np.nan)
    if not network.clock.resolution:
        _fill_quantiles(waits, history_of, records["time"], pl.col("value").diff())
    if network.lasting:
        _fill_quantiles(durations, history_of, np.minimum(records["end"], until) - records["time"], pl.col("value"))
    return np.column_stack([sizes, *degrees, reciprocity, repetition, closed_triads, waits, durations])


def _closed_paths(ties: "csr_array") -> Array:
    """Each actor's two-paths that a tie closes. Around a hub there are too many paths to hold all at once."""
    paths = np.cumsum(ties @ ties.sum(axis=1))
    cuts = np.unique([0, *np.searchsorted(paths, np.arange(_PATHS_AT_ONCE, paths[-1], _PATHS_AT_ONCE)), len(paths)])
    blocks = (ties[first:last] for first, last in itertools.pairwise(cuts))
    return np.concatenate([((block @ ties) * block).sum(axis=1) for block in blocks])


def _fill_quantiles(out: Array, history_of: Array, values: Array, measure: pl.Expr) -> None:
    """out [history, quantile] = those of a measure of each history's values."""
    quantiles = (measure.quantile(share, "linear").alias(name) for name, share in _WAIT_QUANTILES.items())
    table = pl.DataFrame({"history": history_of, "value": values}).group_by("history").agg(quantiles)
    out[table["history"].to_numpy()] = table.drop("history").to_numpy()
