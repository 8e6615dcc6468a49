"""Whether a dynamic fit's scores are too dispersed for the model's own errors, and which clusters then serve."""

from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.model import Model
from remtide.engine.accounts import Stages
from remtide.inference.robust.clusters import Population, actor_groups
from remtide.inference.robust.dispersion import is_dispersed
from remtide.inference.robust.errors import ErrorsOption, Verdict
from remtide.statespace.kernels.kalman import Observations
from remtide.statespace.robust.partition import Blocks, Partition, block_starts
from remtide.statespace.robust.tallies import EXPECTED, GROUPS, OBSERVED, SQUARES, Tallies, are_sequences_the_clusters
from remtide.support.arrays import Array

_LEAST_EVENTS = 25  # in a block
_EVENTS_PER_COEFFICIENT = 10
_MOST_BLOCKS = 400
_VARYING = 1e-9  # a scatter, as a share of the sum of squares
_ONLY_ROUNDING = 1e-7  # what is left of a scatter without one group
_MOST_NAMED = 5  # actors of a group


@dataclass(frozen=True, eq=False)
class Assessment:
    verdict: Verdict
    partitions: tuple[Partition, ...] = ()  # none where the model's own errors are used
    lone: tuple[int, ...] = ()  # the coefficients that rest on one actor


def assess_batches(
    model: Model, observations: Observations, tallies: Tallies | None, errors: ErrorsOption, tempered: bool = False
) -> Assessment:
    """`tempered` says that the dynamics were learned from dispersed scores, which settles the matter."""
    if tallies is None or not tallies.by_part.any():
        return Assessment(Verdict(errors))
    events = model.events
    blocks = _blocks(observations, tallies.by_part[:, OBSERVED, -1, :, 0].sum(axis=1))
    if are_sequences_the_clusters(model):
        return _by_sequence(model, blocks, tallies, errors, tempered)
    stages = Stages.of(model.specification)
    stage_information = stages.divided(blocks.information[:, None])
    population = Population.of(model)

    by_group = blocks.summed(tallies.by_group)
    group_of = actor_groups(len(events.roster), GROUPS)
    roles = events.roster.roles[list(stages.side_of)]
    counted = np.array([np.bincount(group_of, role & ~population.sampled) == 0 for role in roles])
    role_information = stage_information[:, list(stages.stage_of)]
    if not events.directed:
        by_group = by_group.sum(axis=2, keepdims=True)
        counted = counted[:1]
        role_information = 2 * stage_information
    by_cell = blocks.summed(tallies.by_cell)
    pairs = Partition(blocks, by_cell, stage_information[:, -1:], np.ones(by_cell.shape[2:4], bool), persistent=True)
    if not stages.ends_in_dyads:
        # Each event then belongs to one actor, so no pair is counted twice.
        persistent = bool(population.sampled.any())
        partitions = [Partition(blocks, by_group, role_information, counted | (not persistent), persistent)]
    elif population.sampled.all():
        # The actors' own scores cover messages and bursts as well.
        partitions = [Partition(blocks, by_group, role_information, counted, True, pairs)]
    elif population.sampled.any():
        # Most pairs then hold an actor who is taken as given, and so count only once.
        partitions = [Partition(blocks, by_group, role_information, counted, True)]
    else:
        # A handful of actors are clusters only within a block, which still holds a burst together.
        partitions = [
            Partition(
                blocks, by_group, role_information, np.ones_like(counted), False, replace(pairs, persistent=False)
            )
        ]
    # A batch of one tick has no parts.
    if not population.sampled.all() and tallies.by_part[:, EXPECTED, :, 1:, 0].any():
        by_part = blocks.summed(tallies.by_part)
        partitions.append(Partition(blocks, by_part, stage_information, np.ones(by_part.shape[2:4], bool), False))
    dispersed = tempered or is_dispersed([each for partition in partitions for each in partition.comparisons()])
    if errors == "auto" and not dispersed:
        return Assessment(Verdict(errors))
    if not population.sampled.any():
        return Assessment(Verdict(errors, "time", dispersed, len(blocks.starts)), tuple(partitions))
    lone = _resting_on_one(tallies.uncentred.sum(axis=0), np.asarray(counted.all(axis=0)))
    names = events.roster.names
    named = {
        model.specification.names[term]: " or ".join(names.filter(group_of == group).head(_MOST_NAMED))
        for term, group in lone.items()
    }
    verdict = Verdict.by_actors(errors, dispersed, population, names, named)
    return Assessment(verdict, tuple(partitions), tuple(lone))


def _by_sequence(model: Model, blocks: Blocks, tallies: Tallies, errors: ErrorsOption, tempered: bool) -> Assessment:
    stages = Stages.of(model.specification)
    # Both actors of an event are in one sequence, so any one role of a stage holds all of it.
    roles = [stages.stage_of.index(stage) for stage in range(len(stages.conditional))]
    by_role = blocks.summed(tallies.by_group)[:, :, :, : len(model.members)]
    sums = by_role[:, :, roles] if model.events.directed else by_role.mean(axis=2, keepdims=True)
    information = stages.divided(blocks.information[:, None])
    partition = Partition(blocks, sums, information, np.ones(sums.shape[2:4], bool), persistent=True)
    dispersed = tempered or is_dispersed(partition.comparisons())
    if errors == "auto" and not dispersed:
        return Assessment(Verdict(errors))
    return Assessment(Verdict(errors, "sequences", dispersed, len(model.members)), (partition,))


def _blocks(observations: Observations, counts: Array) -> Blocks:
    least = max(_LEAST_EVENTS, _EVENTS_PER_COEFFICIENT * observations.point.shape[1])
    starts = block_starts(counts, least, _MOST_BLOCKS)
    return Blocks(starts, np.add.reduceat(observations.information, starts), len(counts))


def _resting_on_one(uncentred: Array, counted: Array) -> dict[int, int]:
    """The coefficients whose statistic varies among the events of one group alone, each with that group."""

    def scatter(sums: Array) -> Array:
        return sums[SQUARES, ..., 1:] - sums[OBSERVED, ..., 1:] ** 2 / np.maximum(sums[OBSERVED, ..., :1], 1)

    everyone = uncentred[:, -1:]
    varying = scatter(everyone) > _VARYING * everyone[SQUARES, :, 1:]
    alone = varying & (scatter(everyone - uncentred[:, :-1]) < _ONLY_ROUNDING * scatter(everyone)) & counted[:, None]
    return {int(term): int(group) for group, term in np.argwhere(alone)}
