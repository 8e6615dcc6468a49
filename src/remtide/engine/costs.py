"""Saying what long work will cost, and refusing what cannot fit, before it starts."""

import numpy as np
import polars as pl

from remtide.data.network import Network
from remtide.effects.columns import Phase, Rule, Tracker
from remtide.engine.program import Program
from remtide.engine.replay import Replay
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import listing, option
from remtide.support.parallel import thread_count
from remtide.support.progress import PATIENCE, plan

SECONDS_PER_DYAD = 5e-9
_PASSES = 4  # of Newton's method, usually


def require_room_for_paths(program: Program, records: Array) -> None:
    """Closure effects list every pair that a path joins, which around a busy actor is nearly all of them."""
    actors = min(2 * len(records), len(program.network.roster))
    if limits.is_negligible(actors**2 * program.bytes_per_slot):
        return
    for term in program.specification.terms:
        for factor in term.all_factors:
            paths = factor.dyad
            # The events alone do not tell how many mixed paths there are. Those are refused as they are listed.
            if not isinstance(paths, Tracker) or paths.second or paths.reads_a_network:
                continue
            if paths.rule == Rule.PATHS and paths.memory.phase != Phase.ONGOING:
                _require_room_for(program, term.label, paths, records)


def _require_room_for(program: Program, label: str, paths: Tracker, records: Array) -> None:
    network = program.network
    memory = paths.memory
    counted = records if memory.type < 0 else records[records["type"] == memory.type]
    window = memory.leave - memory.enter
    through = _paths_through(network, paths, counted, window)
    if through.is_empty():
        return
    hub, through_hub = through.sort("paths").select("actor", "paths").row(-1)
    pairs = through_hub
    if window == np.inf:
        # Paths overlap, so half of their number is taken, but never less than those through one actor.
        pairs = max(min(through["paths"].to_numpy().sum(), len(network.roster) ** 2) / 2, through_hub)
    if limits.fits_in_memory(pairs * program.bytes_per_slot):
        return

    way_out = "Leave the term out."
    if pairs == through_hub:
        way_out = f"Leave the term out, or the events of {network.roster.names[hub]!r}, through whom they run."
    else:
        at_once = _paths_through(network, paths, counted, 0.0)["paths"].to_numpy().sum()
        if limits.fits_in_memory(at_once * program.bytes_per_slot):
            way_out = "Give it a short window, or leave it out."
    limits.require_memory(
        pairs * program.bytes_per_slot,
        f"{label} is dense here, with paths between some {pairs:,.0f} pairs of actors. That",
        way_out + program.thread_advice,
    )


def _paths_through(network: Network, paths: Tracker, records: Array, window: float) -> pl.DataFrame:
    """How many two-paths run through each actor, in each stretch as long as the window. With 0, at each time."""
    stretch = np.floor((records["time"] - records["time"][:1]) / window) if window else records["time"]
    dyads = pl.DataFrame({"stretch": stretch, "sender": records["sender"], "receiver": records["receiver"]})
    if not network.directed:
        dyads = pl.concat([dyads, dyads.select("stretch", sender="receiver", receiver="sender")])
    dyads = dyads.unique()

    def partners(side: str) -> pl.DataFrame:
        return dyads.group_by("stretch", actor=side).agg(partners=pl.len().cast(pl.Float64))

    first_legs = partners("sender" if paths.flip else "receiver")
    second_legs = partners("receiver" if paths.flip_second else "sender")
    both = first_legs.join(second_legs, on=["stretch", "actor"])
    return both.with_columns(paths=pl.col("partners") * pl.col("partners_right"))


def require_room_for_accounts(replay: Replay, what: str, way_out: str) -> None:
    slots = replay.final.slots
    limits.require_memory(
        slots * replay.program.bytes_per_account,
        f"{what} keep an account for each of {slots:,} dyads, which",
        way_out + replay.program.thread_advice,
    )


def require_room_for_robust_errors(replay: Replay) -> None:
    require_room_for_accounts(replay, "Robust errors", f"The model's own need none: give {option('errors', 'model')}.")


def announce(replay: Replay) -> None:
    seconds = replay.planner.work() * _PASSES * SECONDS_PER_DYAD / thread_count()
    advice = ""
    if seconds > PATIENCE and replay.planner.rescans_most_steps:
        moving = [term.label for term in replay.specification.terms if any(each.moves for each in term.all_factors)]
        advice = f"With {listing(moving)}, most steps visit all dyads that have a history." if moving else ""
    plan(seconds, replay.bytes, advice)
