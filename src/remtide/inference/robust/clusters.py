"""The clusters among which a score is divided: groups of actors, and stretches of time."""

from dataclasses import dataclass

import numpy as np

from remtide.data.scanning import release
from remtide.effects.model import Model
from remtide.engine.accounts import Accounts, Stages
from remtide.inference.kernels.scatter import scatter
from remtide.support.arrays import Array, pair_ends, pair_keys

# With fewer actors than this, the spread among them is too uncertain to base an interval on.
FEWEST_ACTORS = 10
# An actor who takes part in more of the events than this is the setting of the study, as the owner of a mailbox is.
_CENTRAL_SHARE = 2 / 3
_EVENTS_AT_ONCE = 250_000  # so that a scanned file is never in memory whole
_NO_PRODUCTS = np.empty((0, 0, 0))


def add_by_cluster(clusters: Array, rows: Array, sums: Array, products: Array = _NO_PRODUCTS) -> None:
    """Add rows [row, column] to sums [cluster, column], and their outer products if there is an array for those."""
    scatter(np.ascontiguousarray(clusters, np.int64), np.ascontiguousarray(rows, np.float64), sums, products)


def summed_by_cluster(clusters: Array, rows: Array, count: int) -> Array:
    sums = np.zeros((count, rows.shape[1]))
    add_by_cluster(clusters, rows, sums)
    return sums


def actor_groups(actors: int, most: int) -> Array:
    """Each actor's group. It follows from the actor's code alone, so newcomers leave the others where they were."""
    return np.arange(actors) % most


def time_stretches(counts: Array, stretches: int) -> Array:
    """For consecutive steps with these numbers of events, stretches that hold equally many steps with events."""
    return stretches_of(np.cumsum(counts > 0) - (counts > 0), int(np.count_nonzero(counts)), stretches)


def stretches_of(points_before: Array, points: int, stretches: int) -> Array:
    """The stretch of each step, from how many of all `points` time points come before it."""
    return np.minimum(points_before * stretches // max(points, 1), stretches - 1)


def expected_by_role(accounts: Accounts) -> Array:
    """[role, actor, column], listed dyads included."""
    expected = accounts.by_actor.copy()
    for ends, sums in zip(accounts.listed_ends, expected[-2:], strict=False):
        add_by_cluster(ends, accounts.by_listed, sums)
    return expected


def observed_by_role(accounts: Accounts, stages: Stages, group_of: Array) -> list[tuple[Array, Array]]:
    """For each role, the group of the actor who had it in each event, and the events' rows."""
    groups = group_of[accounts.event_ends]
    if accounts.joint and accounts.joint.are_pairs:
        # The roles mean nothing, so the first takes both, which keeps each actor's part in a meeting together.
        both = _summed_within(
            np.tile(accounts.joint.messages, 2), groups.ravel(), np.tile(accounts.observed[0], (2, 1))
        )
        return [both, (groups[0, :0], accounts.observed[0, :0])]
    roles = zip(stages.side_of, stages.stage_of, strict=True)
    return [independent(accounts, groups[side], accounts.observed[stage]) for side, stage in roles]


def independent(accounts: Accounts, clusters: Array, rows: Array) -> tuple[Array, Array]:
    """The events' clusters and rows, with those of one message and one cluster as one."""
    return _summed_within(accounts.joint.messages, clusters, rows) if accounts.joint else (clusters, rows)


def _summed_within(messages: Array, clusters: Array, rows: Array) -> tuple[Array, Array]:
    keys, position = np.unique(pair_keys(messages, clusters), return_inverse=True)
    return pair_ends(keys)[1], summed_by_cluster(position, rows, len(keys))


@dataclass(frozen=True)
class Population:
    """The actors who stand for others like them. The errors take the rest as given."""

    sampled: Array  # [actor]
    central: Array  # the codes of those who are left out because they take part in most events
    active: int  # how many of the sampled ones take part in any

    @staticmethod
    def of(model: Model) -> "Population":
        events = model.events
        roster = events.roster
        modelled = model.modelled
        taken_part = np.zeros(len(roster), np.int64)
        for first in range(0, len(modelled), _EVENTS_AT_ONCE):
            some = modelled[first : first + _EVENTS_AT_ONCE]
            taken_part += np.bincount(some["sender"], minlength=len(roster))
            taken_part += np.bincount(some["receiver"][some["receiver"] != some["sender"]], minlength=len(roster))
            release(events.records)
        # In a two-mode network each mode has to hold more than a handful for itself.
        in_mode = (roster.roles & (taken_part > 0)).sum(axis=1, keepdims=True)
        sampled = (roster.roles & (in_mode >= FEWEST_ACTORS)).any(axis=0)
        central = np.flatnonzero(sampled & (taken_part > _CENTRAL_SHARE * len(modelled)))
        sampled[central] = False
        return Population(sampled, central, int(np.count_nonzero(taken_part[sampled])))
