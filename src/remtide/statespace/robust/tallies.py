"""Each batch's evidence, divided among groups of actors, cells of pairs, and parts of the batch."""

from functools import partial
from typing import NamedTuple

import numpy as np

from remtide.data.network import Network
from remtide.effects.model import Model
from remtide.effects.specification import Specification
from remtide.engine.accounts import Accounts, Stages
from remtide.engine.parameters import Parameters
from remtide.inference.robust.clusters import (
    actor_groups,
    add_by_cluster,
    expected_by_role,
    independent,
    observed_by_role,
    summed_by_cluster,
)
from remtide.inference.robust.pairs import Background
from remtide.inference.robust.sequences import FEWEST_SEQUENCES
from remtide.likelihoods.batches import AnyBatches, Batches
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.pooled import Pooled
from remtide.statespace.kernels.kalman import Observations
from remtide.support.arrays import TINY, Array

GROUPS = 64  # of actors, at most
# A pair of actors lies in the cell that the sum of their codes gives, so pairs that share an actor rarely share a cell.
CELLS = 64
# [cell, one actor's code modulo CELLS]: the other's.
_PARTNERS = np.subtract.outer(np.arange(CELLS), np.arange(CELLS)) % CELLS
PARTS = 4  # of a batch, equal in observed time
OBSERVED, SQUARES, EXPECTED = range(3)


class Tallies(NamedTuple):
    """Sums of (1, statistics) at the points of the batches' evidence: observed, their squares, and expected."""

    by_group: Array  # [batch, OBSERVED to EXPECTED, role, group, column]
    by_cell: Array  # [batch, OBSERVED to EXPECTED, 1, cell, column], of the last stage
    by_part: Array  # [batch, OBSERVED to EXPECTED, stage, part, column]
    # [batch, OBSERVED or SQUARES, group and then all, column], of the uncentred statistics of the group's events.
    uncentred: Array

    def continued(self, first: int, more: "Tallies") -> "Tallies":
        """The batches before `first`, then these. New actors may have added groups."""
        added = more.by_group.shape[3] - self.by_group.shape[3]
        by_group = np.insert(self.by_group, [self.by_group.shape[3]] * added, 0.0, axis=3) if added else self.by_group
        uncentred = np.insert(self.uncentred, [-1] * added, 0.0, axis=2) if added else self.uncentred
        pairs = zip((by_group, self.by_cell, self.by_part, uncentred), more, strict=True)
        return Tallies(*(np.concatenate([old[:first], new]) for old, new in pairs))


def tally_shapes(specification: Specification, network: Network) -> list[tuple[int, ...]]:
    """The shapes of one batch's arrays, in the order of the fields of `Tallies`."""
    stages = Stages.of(specification)
    groups = min(len(network.roster), GROUPS)
    columns = 1 + specification.size
    return [
        (3, len(stages.stage_of), groups, columns),
        (3, 1, CELLS, columns),
        (3, len(stages.conditional), PARTS, columns),
        (2, groups + 1, columns),
    ]


def gather_tallies(batches: AnyBatches, observations: Observations) -> Tallies:
    # Evidence that says nothing has no point worth evaluating at.
    points = [
        point if matrix.any() else None
        for point, matrix in zip(observations.point, observations.information, strict=True)
    ]
    if isinstance(batches, Batches):
        found = batches.map(_tally_batch, points, "Dividing the scores among the actors")
    else:
        model = batches.model
        job = partial(_tally_sequences, tally_shapes(model.specification, model.events), _groups_of_sequences(model))
        found = batches.map(job, points, "Dividing the scores among the sequences")
    return Tallies(*(np.array(arrays) for arrays in zip(*found, strict=True)))


def _tally_batch(likelihood: Likelihood, batch: int, point: Array | None) -> list[Array]:
    shapes = tally_shapes(likelihood.specification, likelihood.network)
    return _tallied(shapes, batch, likelihood, (point, actor_groups(len(likelihood.network.roster), GROUPS)))


def are_sequences_the_clusters(model: Model) -> bool:
    return len(model.members) >= FEWEST_SEQUENCES


def _groups_of_sequences(model: Model) -> list[Array]:
    """[member]: the group of each of its actors. Where the sequences are the clusters, that is one for them all."""
    if are_sequences_the_clusters(model):
        return [np.full(len(member.part.actors), at % GROUPS) for at, member in enumerate(model.members)]
    return [member.part.actors % GROUPS for member in model.members]


def _tally_sequences(
    shapes: list[tuple[int, ...]], groups: list[Array], likelihood: Pooled, batch: int, point: Array | None
) -> list[Array]:
    totals = [np.zeros(shape) for shape in shapes]
    present = np.flatnonzero(likelihood.outline.work[:, batch] * (point is not None))
    # Each sequence's tallies are as large as those of all, so they are added up a few at a time.
    for first in range(0, len(present), GROUPS):
        some = present[first : first + GROUPS]
        inputs = [(point + likelihood.deviations[at], groups[at]) for at in some]
        for tallies in likelihood.groups.take(some).map(partial(_tallied, shapes, batch), inputs):
            for total, own in zip(totals, tallies, strict=True):
                total += own
    return totals


def _tallied(
    shapes: list[tuple[int, ...]], batch: int, likelihood: Likelihood, where: tuple[Array | None, Array]
) -> list[Array]:
    """`where` is the point of the evidence, and each actor's group."""
    point, group_of = where
    tallies = [np.zeros(shape) for shape in shapes]
    if point is None:
        return tallies
    by_group, by_cell, by_part, uncentred = tallies
    stages = Stages.of(likelihood.specification)
    first, last = likelihood.replay.bounds[batch : batch + 2]
    # Where only choices are kept, the time between them is not.
    exposure = likelihood.replay.steps.exposure[first:last] if likelihood.is_of_rows else np.ones(last - first)
    elapsed = (np.cumsum(exposure) - exposure) / max(exposure.sum(), TINY)
    part_of = np.minimum(PARTS * elapsed, PARTS - 1).astype(np.int64)

    def add_events(clusters: Array, rows: Array, sums: Array) -> None:
        add_by_cluster(clusters, rows, sums[OBSERVED])
        add_by_cluster(clusters, rows**2, sums[SQUARES])

    for accounts in likelihood.accounts(Parameters(point), batch):
        for role, (groups, rows) in enumerate(observed_by_role(accounts, stages, group_of)):
            add_events(groups, rows, by_group[:, role])
        for role, expected in enumerate(expected_by_role(accounts)):
            add_by_cluster(group_of, expected, by_group[EXPECTED, role])
        if stages.ends_in_dyads:
            add_events(
                *independent(accounts, accounts.event_ends.sum(axis=0) % CELLS, accounts.observed[-1]), by_cell[:, 0]
            )
            by_cell[EXPECTED, 0] += _expected_by_cell(accounts)
        for stage, rows in enumerate(accounts.observed):
            add_events(*independent(accounts, part_of[accounts.event_steps - first], rows), by_part[:, stage])
            add_by_cluster(part_of[accounts.steps - first], accounts.by_step[stage], by_part[EXPECTED, stage])
        senders, receivers = group_of[accounts.event_ends]
        everyone = np.full(len(senders), uncentred.shape[1] - 1)
        for groups in (senders, np.where(receivers == senders, -1, receivers), everyone):
            add_events(groups, accounts.uncentred, uncentred)
    return tallies


def _expected_by_cell(accounts: Accounts) -> Array:
    residues = actor_groups(accounts.by_actor.shape[1], CELLS)
    background = Background(np.array([summed_by_cluster(residues, sums, CELLS) for sums in accounts.by_actor[-2:]]))
    expected = background.shares[_PARTNERS] @ background.senders + background.counts[_PARTNERS] @ background.receivers
    return expected + summed_by_cluster(accounts.listed_ends.sum(axis=0) % CELLS, accounts.by_listed, CELLS)
