"""The arrays that one thread reads a history with."""

import numpy as np

from remtide.engine.kernels import layout
from remtide.engine.kernels.layout import BLOCK, DYAD, RECEIVER, SENDER, SLOTS, History, Hubs, View
from remtide.engine.kernels.ledger import Ledger
from remtide.engine.kernels.moments import BEFORE_DYADS, BOTH, ONES, ONLY_RECEIVERS, ONLY_SENDERS, Channels, Sums
from remtide.engine.program import Program
from remtide.support.arrays import Array

_CACHE_LINE = 64  # bytes


def _aligned(rows: int) -> Array:
    """Rows of BLOCK zeros on cache-line boundaries, where vector loads are fastest."""
    raw = np.zeros(rows * BLOCK + _CACHE_LINE // 8)
    skip = -raw.ctypes.data % _CACHE_LINE // 8
    return raw[skip : skip + rows * BLOCK].reshape(rows, BLOCK)


def make_view(program: Program, history: History, cells: Array, position: int, slots: int) -> View:
    """A view of `cells`, which stand at `position` in the log, with room for this many slots."""
    setup = program.setup.copy()
    actors = len(history.partners)
    parts = len(program.part_term)
    first_dyad_part = int(setup["part_start"][0, DYAD])
    longest = max(slots, actors + 1)

    block = np.zeros((layout.NO_ACTOR + 1, BLOCK), np.uint32)
    block[layout.NO_ACTOR] = actors
    actor_parts = np.zeros((first_dyad_part, actors + 1))
    actor_parts[layout.CONSTANT] = 1.0
    loaded = _aligned(parts)
    loaded[layout.CONSTANT] = 1.0
    dyad_parts = np.zeros((slots, parts - first_dyad_part + 1))
    dyad_parts[0, layout.IS_ALLOWED] = setup["unlisted_at_risk"][0]

    # Every listed dyad starts out dirty, and every term stale.
    used = int(history.graph.used[SLOTS])
    dirty = np.empty((3, longest), np.uint32)
    dirty[DYAD, : used - 1] = np.arange(1, used)
    marked = np.zeros((3, longest), bool)
    marked[DYAD, 1:used] = True
    setup["dirty"][0, DYAD] = used - 1
    setup["position"] = position
    setup["slots"] = used
    if program.spreads:
        senders, receivers = history.graph.ends[:, :used]
        is_barred_loop = (senders == receivers) & (not program.network.self_loops)
        setup["slots_with_loops"] = 1 + np.flatnonzero(is_barred_loop).max(initial=0)
    roles = program.network.roster.roles
    setup["on_side"] = roles.sum(axis=1)
    return View(
        setup=setup,
        cells=cells,
        registers=history.registers,
        factors=program.factors.copy(),
        pieces=program.pieces,
        terms=program.terms.copy(),
        graph=history.graph,
        part_term=program.part_term,
        actor_parts=actor_parts,
        dyad_parts=dyad_parts,
        dirty=dirty,
        marked=marked,
        counting=np.arange(longest, dtype=np.uint32),
        on_side=np.argsort(~roles, axis=1, kind="stable").astype(np.uint32),
        row_versions=np.zeros(actors + 1, np.int64),
        block=block,
        work=_aligned(layout.FULL + 1),
        waiting=_aligned(int(program.factors["depth"].max(initial=0)) + 1),
        loaded=loaded,
        coef=np.zeros(parts),
        largest=np.zeros(parts),
        tallies=np.zeros(program.spreads, layout.TALLY),
        actor_effects=np.zeros((2, actors + 1)),
    )


def make_sums(view: View, hubs: Hubs, channels: Channels) -> Sums:
    parts = len(view.coef)
    start = view.setup["part_start"][0]
    senders, receivers, dyads = (list(range(start[kind], start[kind + 1])) for kind in (SENDER, RECEIVER, DYAD))
    # For each kind of sum, the actors' parts and the dyads' parts that vary within it.
    varying = {
        SENDER: (receivers, dyads),
        RECEIVER: (senders, dyads),
        BOTH: (senders + receivers, dyads),
        ONLY_SENDERS: (senders, []),
        ONLY_RECEIVERS: (receivers, []),
    }
    members = np.zeros((len(varying), parts), np.int64)
    member_counts = np.zeros((len(varying), BEFORE_DYADS + 1), np.int64)
    for kind, (of_actors, of_dyads) in varying.items():
        chosen = [layout.CONSTANT, *of_actors, *of_dyads]
        members[kind, : len(chosen)] = chosen
        before_pairs = 1 + len(of_actors)
        member_counts[kind] = (len(chosen), before_pairs, before_pairs + view.setup["pair_parts"][0] * bool(of_dyads))
    moments = np.zeros((ONES + 1, parts, parts))
    moments[ONES] = 1.0
    return Sums(
        moments=moments,
        weights=np.zeros_like(view.actor_effects),
        are_alike=np.zeros(2, bool),
        log_scales=np.zeros(2),
        absolute_sums=np.zeros(3),
        members=members,
        member_counts=member_counts,
        is_blank=np.zeros(parts, bool),
        in_use=np.zeros(parts, np.int64),
        second=np.ones(1, bool),
        drift=np.zeros(parts),
        steps_held=np.zeros(1, np.int64),
        hubs=hubs,
        channels=channels,
        ledger=NO_LEDGER,
        branches=np.zeros(3, np.int64),
    )


def make_ledger(actors: int, slots: int, terms: int, parts: int, hubs: int, channels: int) -> Ledger:
    columns = 1 + terms
    return Ledger(
        actors=np.zeros((3, columns, actors)),
        slots=np.zeros((slots, columns)),
        closed=np.zeros((columns, slots)),
        accrued=np.zeros((3, 2, columns)),
        hub_lags=np.zeros((hubs, 2, columns)),
        channel_lags=np.zeros((2, channels, 2, columns)),
        is_open=np.zeros(1, bool),
        entry=np.zeros((2, columns)),
        first_moments=np.zeros((2, parts)),
        folded=np.zeros((2, 2, columns)),
    )


NO_LEDGER = make_ledger(0, 0, 0, 0, 0, 0)
