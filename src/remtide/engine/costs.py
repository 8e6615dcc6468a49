"""Saying what long work will cost, and refusing what cannot fit, before it starts."""

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.effects.columns import Rule, Tracker
from remtide.engine.program import Program
from remtide.engine.replay import Replay
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.parallel import thread_count
from remtide.support.progress import duration_in_words, notice

SECONDS_A_DYAD = 5e-9
_PASSES = 4  # of Newton's method, usually
_LONG = 15.0  # seconds


def require_room_for_paths(program: Program, records: Array) -> None:
    """Closure effects list every pair that a path joins, which around a busy actor is nearly all of them."""
    events = program.model.events
    if limits.is_negligible(min(2 * len(records), len(events.roster)) ** 2 * program.bytes_per_slot):
        return
    for term in program.model.terms:
        for paths in (factor.dyad for factor in term.factors):
            if not isinstance(paths, Tracker) or paths.rule != Rule.PATHS:
                continue
            counted = records if paths.memory.type < 0 else records[records["type"] == paths.memory.type]
            window = paths.memory.leave - paths.memory.enter
            through = _paths_through(events, paths, counted, window)
            if through.is_empty():
                continue
            hub, most = through.sort("paths").select("actor", "paths").row(-1)
            # Paths overlap, so half of their number is taken, but never less than those through one actor.
            pairs = (
                most
                if window < np.inf
                else max(min(through["paths"].to_numpy().sum(), len(events.roster) ** 2) / 2, most)
            )
            way_out = "Leave the term out."
            if most == pairs and not limits.fits_in_memory(most * program.bytes_per_slot):
                way_out = f"Leave the term out, or the events of {events.roster.names[hub]!r}, through whom they run."
            elif not limits.fits_in_memory(pairs * program.bytes_per_slot):
                at_once = _paths_through(events, paths, counted, 0.0)["paths"].to_numpy().sum()
                if limits.fits_in_memory(at_once * program.bytes_per_slot):
                    way_out = "Give it a short window, or leave it out."
            limits.require_memory(
                pairs * program.bytes_per_slot,
                f"{term.label} is dense here, with paths between some {pairs:,.0f} pairs of actors. That",
                way_out + program.thread_advice,
            )


def _paths_through(events: Events, paths: Tracker, records: Array, window: float) -> pl.DataFrame:
    """How many two-paths run through each actor, in each stretch as long as the window. With 0, at each time."""
    stretch = np.floor((records["time"] - records["time"][:1]) / window) if window else records["time"]
    dyads = pl.DataFrame({"stretch": stretch, "sender": records["sender"], "receiver": records["receiver"]})
    if not events.directed:
        dyads = pl.concat([dyads, dyads.select("stretch", sender="receiver", receiver="sender")])
    dyads = dyads.unique()
    first, second = (
        dyads.group_by("stretch", actor="receiver" if incoming else "sender").agg(partners=pl.len().cast(pl.Float64))
        for incoming in (not paths.flip, paths.flip_second)
    )
    return first.join(second, on=["stretch", "actor"]).with_columns(paths=pl.col("partners") * pl.col("partners_right"))


def announce(replay: Replay) -> None:
    seconds = replay.planner.work() * _PASSES * SECONDS_A_DYAD / thread_count()
    if seconds < _LONG:
        return
    moving = [term.label for term in replay.model.terms if any(factor.moves for factor in term.factors)]
    why = (
        f' {moving[0]} moves with time, so every step visits all dyads; scaling="log" and window do not.'
        if moving
        else ""
    )
    notice(f"this fit will take roughly {duration_in_words(seconds)} and {limits.size_in_words(replay.bytes)}.{why}")
