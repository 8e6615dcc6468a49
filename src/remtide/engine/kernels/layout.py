"""The arrays that kernels work on.

Raw state is one flat array of `cells`, divided into registers. A register holds one number for the
network, one per actor, or one per slot; a slot is a listed dyad. Slot 0 and the actor after the last
are blanks that are never written, so reading them gives a dyad or an actor without history.
"""

from typing import NamedTuple

import numpy as np

from remtide.support.arrays import Array

BLOCK = 256  # dyads handled at a time: long enough to vectorise, short enough to stay in cache

# Scopes of a register. The first two also number an actor's sides, and with DYAD the kinds of part.
SENDER, RECEIVER, DYAD, ACTOR, NETWORK = range(5)

# Registers that every model has. SENDS and RECEIVES are numbered as the sides are.
SENDS, RECEIVES, ALLOWED, DYADS_AT_RISK, OTHERS = range(5)

DONE, NEEDS_ROOM, EXPLODED, PAUSED = range(4)

# Decaying counts are stored as of the start of an epoch of this many half-lives, so time passes for free.
EPOCH = 128.0


def _record(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# A change to an actor's value outdates its sender or receiver parts, or the slots of its row or column.
REGISTER = _record(offset="i8", fill="f8", scope="i4", parts="2u1", slots="2u1", read="?")
TRACKER = _record(
    half_life="f8", enter="f8", leave="f8", epoch="f8", entered="i8", left="i8",
    rule="i4", type="i4", actor="i4", dyad="i4", network="i4", support="i4",
    at_sender="?", at_receiver="?", flip="?", flip_second="?", unique="?",
)  # fmt: skip
# A factor's value is scale * read(pre, base) + shift; the last four fields move with time.
FACTOR = _record(
    sign="f8", gain="f8", unit="f8", half_life="f8",
    sender="i4", receiver="i4", dyad="i4", network="i4", over="i4", combine="i4", level="i4", spread="i4",
    stage="i4", log="?", scalar="?",
    pre="f8", base="f8", scale="f8", shift="f8",
)  # fmt: skip
# A term's value is gain * (its parts + blank) + shift; the last four fields move with time.
TERM = _record(
    first="i4", last="i4", lone="i4", stage="i4", parts="3i4", sparse="?", dense="?", scalar="?",
    stale="?", blank="f8", gain="f8", shift="f8",
)  # fmt: skip
SETUP = _record(
    actors="i8", layers="i8", part_start="4i8", background="f8", first_stage="i8", last_stage="i8",
    directed="?", ordinal="?", even="?", all_present="?",
    position="i8", slots="i8", dirty="3i8",
)  # fmt: skip
STATUS = _record(
    now="f8", clock="f8", resolution="f8", origin="f8", least_weight="f8",
    events="i8", seen="i8", logged="i8", scheduled="i8", segment="i8", steps="i8",
    wanted_slots="i8", wanted_log="i8", directed="?", one_event_a_step="?",
)  # fmt: skip
CHANGE = _record(register="i4", index="i4", old="f8", new="f8")
SCHEDULED = _record(time="f8", value="f8", register="i4", sender="i4", receiver="i4")
# A stretch of one batch in which no statistic changes, with the events that saw it.
STEP = _record(
    time="f8", exposure="f8", clock="f8", logged="i8", slots="i4", batch="i4", first="i4", count="i4",
    degrees="i4",
)  # fmt: skip


class Graph(NamedTuple):
    """The listed dyads, in the order in which they were first needed."""

    ends: Array  # [side, slot]
    table: Array  # open addressing, from a dyad to its slot
    rows: Array  # [side, actor, (start, length)] in `pool`
    pool: Array  # [(slot, partner), entry]
    used: Array  # slots, entries of the pool


class History(NamedTuple):
    """Raw state, and what is still to be applied to it."""

    status: Array
    cells: Array
    registers: Array
    trackers: Array
    graph: Graph
    events: Array
    schedule: Array  # changes that come from outside: attributes and the risk set
    ticks: Array
    log: Array
    partners: Array  # scratch, per actor


class View(NamedTuple):
    """One thread's reading of raw state. Each term is split into a sender, a receiver and a dyad part."""

    setup: Array
    cells: Array
    registers: Array
    factors: Array
    terms: Array
    graph: Graph
    part_term: Array  # part 0 is the constant 1
    actor_parts: Array  # [part, actor]
    dyad_parts: Array  # [ALLOWED or part, slot]
    dirty: Array  # [SENDER, RECEIVER or DYAD, position]; the last row counts 0, 1, 2, ...
    marked: Array
    block: Array  # senders, receivers, slots, blank slots, blank actors
    work: Array  # rows of BLOCK numbers
    z: Array  # [part, BLOCK]
    coef: Array  # of the parts
    actor_effects: Array  # [side, actor]: random effects


# Rows of View.block, View.dirty and View.work.
NO_SLOT, NO_ACTOR = 3, 4
EVERY = 3
FACTOR_ROW, VALUE, BLANK, LOG_RATE, EXCESS, FULL = range(6)
