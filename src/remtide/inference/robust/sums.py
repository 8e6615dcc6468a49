"""Adding a static fit's accounts up by group of actors, by stretch of time and by dyad."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from remtide.engine.accounts import Accounts, Stages
from remtide.inference.robust.clusters import (
    add_by_cluster,
    expected_by_role,
    independent,
    observed_by_role,
    summed_by_cluster,
)
from remtide.support.arrays import Array, pair_ends, pair_keys

_ROWS_BEFORE_MERGING = 2_000_000  # of events, into those of their dyads, so that memory does not grow with the events


@dataclass(frozen=True)
class ClusterSums:
    """[role or stage, cluster, column], and for the events' outer products [..., column, column]."""

    observed: Array
    expected: Array
    products: Array

    @staticmethod
    def zeros(roles: int, clusters: int, columns: int) -> "ClusterSums":
        shape = (roles, clusters, columns)
        return ClusterSums(np.zeros(shape), np.zeros(shape), np.zeros((*shape, columns)))

    @property
    def scores(self) -> Array:
        return self.observed - self.expected

    def merged(self, clusters: int) -> "ClusterSums":
        """With runs of neighbouring clusters as one."""
        starts = np.unique(np.arange(clusters) * self.observed.shape[1] // clusters)
        arrays = (self.observed, self.expected, self.products)
        return ClusterSums(*(np.add.reduceat(values, starts, axis=1) for values in arrays))

    @staticmethod
    def joined(several: "Sequence[ClusterSums]") -> "ClusterSums":
        """The clusters of all, one after the other."""
        fields = ("observed", "expected", "products")
        return ClusterSums(*(np.concatenate([getattr(each, name) for each in several], axis=1) for name in fields))

    def with_ends_alike(self) -> "ClusterSums":
        """For undirected events, where it means nothing which actor is called the sender."""
        arrays = (self.observed, self.expected, self.products)
        return ClusterSums(*(values.sum(axis=0, keepdims=True) for values in arrays))


@dataclass(frozen=True)
class ScoreSums:
    by_group: ClusterSums  # by role
    by_stretch: ClusterSums  # by stage
    background: Array  # [side, actor, column]: the last stage's `Accounts.by_actor`
    dyad_ends: Array  # [side, row]
    dyad_scores: Array  # [row, column]: the last stage's events, and minus what its listed dyads expect
    # Of the uncentred statistics of events: the outer products of all, those of each group, and each actor's sums.
    event_products: Array
    group_products: Array
    actor_sums: Array


def add_up(
    pieces: Iterable[Accounts], stages: Stages, group_of: Array, stretch_of: Callable[[Array], Array], stretches: int
) -> ScoreSums:
    """`group_of` gives each actor's group, and `stretch_of` each step's stretch."""
    totals = None
    ends = []
    scores = []
    listed_ends = np.empty((2, 0), np.int64)
    listed = np.empty((0, 0))
    for accounts in pieces:
        totals = totals or _empty(accounts, int(group_of.max()) + 1, stretches)
        _add(totals, accounts, stages, group_of, stretch_of)
        ends.append(accounts.event_ends)
        scores.append(accounts.of_dyads(stages)[0])
        if sum(map(len, scores[1:])) > max(len(scores[0]), _ROWS_BEFORE_MERGING):
            keys, dyad_of = np.unique(pair_keys(*np.hstack(ends)), return_inverse=True)
            ends = [np.array(pair_ends(keys))]
            scores = [summed_by_cluster(dyad_of, np.vstack(scores), len(keys))]
        # Dyads are listed in the same order throughout, so a later piece only has more of them.
        earlier = listed
        listed_ends = accounts.listed_ends
        listed = -accounts.by_listed
        listed[: len(earlier), : earlier.shape[1]] += earlier
    assert totals is not None
    return replace(totals, dyad_ends=np.hstack([*ends, listed_ends]), dyad_scores=np.vstack([*scores, listed]))


def _empty(accounts: Accounts, groups: int, stretches: int) -> ScoreSums:
    roles, actors, columns = accounts.by_actor.shape
    width = accounts.uncentred.shape[1]
    return ScoreSums(
        ClusterSums.zeros(roles, groups, columns),
        ClusterSums.zeros(len(accounts.by_step), stretches, columns),
        np.zeros((2, actors, columns)),
        np.empty(0),
        np.empty(0),
        np.zeros((width, width)),
        np.zeros((groups, width, width)),
        np.zeros((actors, width)),
    )


def _add(
    totals: ScoreSums, accounts: Accounts, stages: Stages, group_of: Array, stretch_of: Callable[[Array], Array]
) -> None:
    by_group = totals.by_group
    for role, (groups, rows) in enumerate(observed_by_role(accounts, stages, group_of)):
        add_by_cluster(groups, rows, by_group.observed[role], by_group.products[role])
    for role, expected in enumerate(expected_by_role(accounts)):
        add_by_cluster(group_of, expected, by_group.expected[role])
    by_stretch = totals.by_stretch
    for stage, rows in enumerate(accounts.observed):
        add_by_cluster(
            *independent(accounts, stretch_of(accounts.event_steps), rows),
            by_stretch.observed[stage],
            by_stretch.products[stage],
        )
        add_by_cluster(stretch_of(accounts.steps), accounts.by_step[stage], by_stretch.expected[stage])
    totals.background[...] += accounts.of_dyads(stages)[1]

    rows = accounts.uncentred
    senders, receivers = group_of[accounts.event_ends]
    totals.event_products[...] += rows.T @ rows
    unused = np.zeros(totals.group_products.shape[:2])
    for groups in (senders, np.where(receivers == senders, -1, receivers)):
        add_by_cluster(groups, rows, unused, totals.group_products)
    for actors in accounts.event_ends:
        totals.actor_sums[...] += summed_by_cluster(actors, rows, len(group_of))
