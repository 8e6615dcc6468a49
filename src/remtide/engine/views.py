"""The arrays that one thread reads a history with."""

import numpy as np

from remtide.engine.kernels import layout
from remtide.engine.kernels.layout import BLOCK, DYAD, History, View
from remtide.engine.kernels.ledger import Ledger
from remtide.engine.kernels.sums import ENUMERATED, Sums
from remtide.engine.program import Program
from remtide.support.arrays import Array


def aligned(rows: int) -> Array:
    """Rows of BLOCK zeros on cache-line boundaries, where vector loads are fastest."""
    raw = np.zeros(rows * BLOCK + 8)
    skip = -raw.ctypes.data % 64 // 8
    return raw[skip : skip + rows * BLOCK].reshape(rows, BLOCK)


def make_view(program: Program, history: History, cells: Array, position: int, slots: int) -> View:
    """A view of `cells`, which stand at `position` in the log, with room for this many slots."""
    setup, actors, parts = program.setup.copy(), len(history.partners), len(program.part_term)
    first_dyad_part = int(setup["part_start"][0, DYAD])
    longest = max(slots, actors + 1)
    dirty = np.empty((4, longest), np.uint32)
    dirty[layout.EVERY] = np.arange(longest)
    block = np.zeros((5, BLOCK), np.uint32)
    block[layout.NO_ACTOR] = actors
    actor_parts, z = np.zeros((first_dyad_part, actors + 1)), aligned(parts)
    actor_parts[0] = z[0] = 1.0
    dyad_parts = np.zeros((parts - first_dyad_part + 1, slots))
    dyad_parts[0, 0] = setup["background"][0]
    # Every listed dyad starts out dirty, and every term stale.
    used = int(history.graph.used[0])
    marked = np.zeros((3, longest), bool)
    marked[DYAD, 1:used], dirty[DYAD, : used - 1] = True, np.arange(1, used)
    setup["position"], setup["slots"], setup["dirty"] = position, used, (0, 0, used - 1)
    return View(
        setup,
        cells,
        history.registers,
        program.factors.copy(),
        program.terms.copy(),
        history.graph,
        program.part_term,
        actor_parts,
        dyad_parts,
        dirty,
        marked,
        block,
        aligned(6),
        z,
        np.zeros(parts),
        np.zeros((2, actors + 1)),
    )


def make_sums(view: View) -> Sums:
    parts, start = len(view.coef), view.setup["part_start"][0]
    senders, receivers, dyads = (list(range(start[kind], start[kind + 1])) for kind in range(3))
    # In the order of SENDER and RECEIVER (left out), BOTH, ONLY_SENDERS and ONLY_RECEIVERS.
    choices = [(receivers, dyads), (senders, dyads), (senders + receivers, dyads), (senders, []), (receivers, [])]
    rows = np.zeros((len(choices), parts + 2), np.int64)
    for row, (of_actors, of_dyads) in zip(rows, choices, strict=True):
        chosen = [0, *of_actors, *of_dyads]
        row[: len(chosen)], row[-2], row[-1] = chosen, len(chosen), 1 + len(of_actors)
    moments = np.zeros((ENUMERATED + 1, parts, parts))
    return Sums(
        moments,
        np.zeros_like(view.actor_effects),
        np.zeros(2),
        np.zeros(3),
        rows,
        np.ones(1, bool),
        NO_LEDGER,
        np.zeros(3, np.int64),
    )


def make_ledger(actors: int, slots: int, terms: int) -> Ledger:
    columns = 1 + terms
    return Ledger(
        np.zeros((3, columns, actors)),
        np.zeros((slots, columns)),
        np.zeros((columns, slots)),
        np.zeros((3, 2, columns)),
        np.zeros((2, columns)),
    )


NO_LEDGER = make_ledger(0, 0, 0)
