"""Saying what long work will cost, and refusing what cannot fit, before it starts."""

import numpy as np
import polars as pl

from remtide.effects.columns import Rule, Tracker
from remtide.engine.likelihood import Likelihood
from remtide.engine.program import Program
from remtide.support import limits
from remtide.support.arrays import Array, pair_ends, pair_keys
from remtide.support.parallel import thread_count
from remtide.support.progress import duration_in_words, notice

SECONDS_A_DYAD = 5e-9
_PASSES, _LONG = 4, 15.0
_FEW_EVENTS = 20_000


def require_room_for_paths(program: Program, records: Array) -> None:
    """Closure effects list every pair that a path joins, which around a busy actor is nearly all of them."""
    if len(records) <= _FEW_EVENTS:
        return
    for term in program.model.terms:
        trackers = [factor.dyad for factor in term.factors if isinstance(factor.dyad, Tracker)]
        for paths in (
            each
            for each in trackers
            if each.rule == Rule.PATHS and each.memory.leave == np.inf and each.memory.type < 0
        ):
            dyads = pl.Series(pair_keys(records["sender"], records["receiver"])).unique().to_numpy()
            actors = len(program.model.events.roster)
            degrees = [np.bincount(ends, minlength=actors).astype(float) for ends in pair_ends(dyads)]
            degrees = degrees if program.model.events.directed else [degrees[0] + degrees[1]] * 2
            joined = degrees[not paths.flip] * degrees[paths.flip_second]
            # Paths overlap, so half of their number is taken, but never less than those through one actor.
            pairs = max(min(joined.sum(), actors**2) / 2, joined.max())
            limits.require_memory(
                pairs * program.bytes_per_slot,
                f"{term.label} is dense here, with paths between some {pairs:,.0f} pairs of actors. That",
                "Give it a window, or leave it out.",
            )


def announce(likelihood: Likelihood) -> None:
    seconds = likelihood.work() * _PASSES * SECONDS_A_DYAD / thread_count()
    if seconds < _LONG:
        return
    timeline, program = likelihood.timeline, likelihood.program
    memory = sum(array.nbytes for array in timeline) + likelihood.final.slots * program.bytes_per_slot
    moving = [term.label for term in program.model.terms if any(factor.moves for factor in term.factors)]
    why = (
        f' {moving[0]} moves with time, so every step visits all dyads; scaling="log" and window do not.'
        if moving
        else ""
    )
    notice(f"this fit will take roughly {duration_in_words(seconds)} and {limits.size_in_words(memory)}.{why}")
