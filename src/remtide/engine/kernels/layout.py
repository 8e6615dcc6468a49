"""The arrays that kernels work on.

Raw state is one flat array of `cells`, divided into registers. A register holds one number for the
network, one per actor, or one per slot; a slot is a listed dyad. Slot 0 and the actor after the last
are blanks that are never written, so reading them gives a dyad or an actor without history.

A term is split into at most three parts, of the sender, of the receiver and of the dyad, which `parts.py` explains.
Part 0 is the constant 1. So where a term names its parts, 0 means that it has none of that kind.

Numba passes no objects, so what would be an object is a row of a structured array. An array of one row stands for a
single object that a kernel may change.
"""

from typing import Any, NamedTuple, TypeAlias

from remtide.support.arrays import Array, record_type

# One row of a structured array below, whose fields Numba reads as attributes.
Record: TypeAlias = Any

BLOCK = 256  # dyads handled at a time: long enough to vectorise, short enough to stay in cache

# Scopes of a register. The first two also number an actor's sides, and with DYAD the kinds of part.
SENDER, RECEIVER, DYAD, ACTOR, NETWORK = range(5)

# Registers that every model has. SENDS and RECEIVES are numbered as the sides are.
SENDS = 0  # [actor]: 1 while it can send
RECEIVES = 1  # [actor]: 1 while it can receive
ALLOWED = 2  # [slot]: 1 while the dyad is at risk, if its actors are
DYADS_AT_RISK = 3  # their number
OTHERS = 4  # how many receivers a sender can choose from

# Where events last, these registers follow each other. The first three hold what SENDS, RECEIVES and ALLOWED would be
# if no event were going on.
HELD = 3  # [slot]: the dyad's events that are going on
BUSY = 4  # [actor]: its events that are

NO_REGISTER = -1  # of an outside change that only has functions of the history called again

# Why a kernel returned. NEEDS_ROOM also asks for the values of a function of the history that is outdated.
DONE, NEEDS_ROOM, EXPLODED, PAUSED = range(4)

# Decaying counts are stored as of the start of an epoch of this many half-lives, so time passes for free.
EPOCH = 128.0

# Below every log rate, but finite, so that the difference of two such is 0 and not NaN.
LOWEST = -1e300


REGISTER = record_type(
    ("offset", "i8"),  # of its first cell
    ("fill", "f8"),  # the value of a blank
    ("scope", "i4"),
    ("parts", "2u1"),  # [side]: a change to an actor's value outdates that actor's part
    ("slots", "2u1"),  # [side]: it outdates the parts of the actor's listed dyads
    ("read", "?"),  # some factor reads it, so its changes are logged
)

ANY_TYPE = -1
NO_EVENTS = -2

# The fields without a comment are those of `effects.columns.Tracker` and `Memory`.
TRACKER = record_type(
    ("half_life", "f8"),
    ("enter", "f8"),
    ("leave", "f8"),
    ("duration_unit", "f8"),
    ("elapsed", "f8"),  # what a tracker of the time elapsed writes, once an event is as old as `enter`
    ("epoch", "f8"),  # as of whose start its decaying counts are stored
    ("entered", "i8"),  # how many events have entered its window
    ("left", "i8"),  # and how many have left it again
    ("rule", "i4"),
    ("phase", "i4"),  # FINISHED: both cursors are among the ends. ONGOING: `left` is.
    ("type", "i4"),  # or ANY_TYPE, or NO_EVENTS where it reads a network
    ("second_type", "i4"),  # likewise, of a two-path's second leg
    ("actor", "i4"),  # the registers that it writes, or -1
    ("dyad", "i4"),
    ("network", "i4"),
    # One that no factor reads, or -1: each dyad's summed weight, or its last time for ranks. A tracker of what follows
    # what has several such registers, of which this is the first.
    ("support", "i4"),
    ("second_support", "i4"),  # the weights of a two-path's second leg, which are the same unless the legs differ
    ("attribute", "i4"),  # the register of the attribute whose mean over partners it keeps, or -1
    ("at_sender", "?"),
    ("at_receiver", "?"),
    ("flip", "?"),
    ("flip_second", "?"),
    ("unique", "?"),
    ("is_outdated", "?"),  # its function has to be called before the history can go on
)

# A factor's value is scale * `values.read_factor` + shift. The uncommented fields are those of `columns.Factor`.
# A factor's operands stand directly before it, each after its own.
FACTOR = record_type(
    ("sign", "f8"),
    ("gain", "f8"),
    ("unit", "f8"),
    ("oldest", "f8"),
    ("half_life", "f8"),
    ("sender", "i4"),  # the registers that it reads, or -1; with operands, 0 where any of them reads one
    ("receiver", "i4"),
    ("dyad", "i4"),
    ("network", "i4"),
    ("over", "i4"),
    ("clock", "i4"),  # the register of the latest time at which an event ended, if its ages are as of that; or -1
    ("combine", "i4"),
    ("level", "i4"),
    ("spread", "i4"),  # its position among the standardised factors, or -1
    ("stage", "i4"),  # over whose candidates it is standardised
    ("operation", "i4"),
    ("first", "i4"),  # it is worked out by the rows from `first` up to `last`, of which it is the last
    ("last", "i4"),
    ("depth", "i4"),  # how many values of earlier operands are waiting while it is read
    ("first_piece", "i4"),  # its curve is the rows of View.pieces from `first_piece` up to `last_piece`
    ("last_piece", "i4"),
    ("is_operand", "?"),
    ("log", "?"),
    ("sqrt", "?"),
    ("is_additive", "?"),
    ("scalar", "?"),  # it is the same for every dyad, and so is whatever it is an operand of
    # The rest move with time.
    ("inner_scale", "f8"),  # multiplies the value inside a logarithm or a square root
    ("as_of", "f8"),  # for RECENCY and AGE, the time at which ages are taken
    ("even_share", "f8"),  # for SHARE, the value where the whole is 0
    ("network_value", "f8"),  # for a scalar with operands, its whole value
    ("scale", "f8"),
    ("shift", "f8"),
)

# A piece of a curve is a cubic in x - origin. It holds from its origin on, and a curve's first piece before that too.
PIECE = record_type(("origin", "f8"), ("constant", "f8"), ("linear", "f8"), ("square", "f8"), ("cube", "f8"))

# A term's value is gain * (the sum of its parts + blank) + shift.
TERM = record_type(
    ("first", "i4"),  # its factors, with their operands, are those from `first` up to `last`
    ("last", "i4"),
    ("lone", "i4"),  # the factor that varies between dyads if only one does, and otherwise -1
    ("stage", "i4"),
    ("parts", "3i4"),  # [SENDER, RECEIVER or DYAD]
    ("sparse", "?"),
    ("dense", "?"),
    ("paired", "?"),  # it is dense, but `channels.py` sums it, so that no dyad has to be listed for it
    ("scalar", "?"),
    # The rest move with time.
    ("stale", "?"),  # time alone has moved its parts, so all of them must be read again
    ("version", "i8"),  # that of the view when it was last stale
    ("blank", "f8"),
    ("gain", "f8"),
    ("shift", "f8"),
)

# What a view knows of the model, and where it stands.
SETUP = record_type(
    ("actors", "i8"),
    ("layers", "i8"),  # how many types compete for each dyad
    ("part_start", "4i8"),  # the first part of SENDER, RECEIVER and DYAD, and then the number of parts
    ("pair_parts", "i8"),  # how many of the dyads' parts, from the first on, are those of paired terms
    ("unlisted_at_risk", "f8"),  # 1 if dyads that are not listed are at risk, else 0
    ("first_stage", "i8"),
    ("last_stage", "i8"),
    ("directed", "?"),
    ("ordinal", "?"),
    ("full_risk_set", "?"),
    ("all_present", "?"),  # no actor ever enters or leaves
    ("lasting", "?"),  # events change who is at risk, so DYADS_AT_RISK does not hold
    ("by_row", "?"),  # listed dyads are only read a sender at a time, so stale parts can wait until then
    ("held_clock", "f8"),  # the time as of which decay and recency are read at every step, or NaN for each step's own
    ("recent_since", "f8"),  # dyads with a recency later than this count as not at risk, and `recent.py` sums them
    ("dyads_read_actors", "?"),  # some part of the dyads depends on the values of their actors
    ("measures_parts", "?"),  # View.largest is kept up
    ("on_side", "2i8"),  # [side]: the lengths of the lists in View.on_side
    ("version", "i8"),  # how often terms have been stale
    ("position", "i8"),  # in the log
    ("step", "i8"),  # of a timeline
    ("has_leapt", "?"),  # without marking what became dirty, so everything counts as stale
    ("slots", "i8"),  # how many are in use there
    ("slots_with_loops", "i8"),  # no later one joins an actor to itself, where those are barred
    ("dirty", "3i8"),  # [SENDER, RECEIVER or DYAD]: the lengths of the lists in View.dirty
)

# Of a standardised factor over its candidates: their number, and the sums of value - centre and of its square.
TALLY = record_type(
    ("count", "f8"),
    ("total", "f8"),
    ("squares", "f8"),
    ("centre", "f8"),
    ("largest", "f8"),  # that the squares have been since they were last summed afresh
)

# Where a history stands.
STATUS = record_type(
    ("now", "f8"),
    ("clock", "f8"),  # the latest time point before now, as of which ages and decay are measured
    ("resolution", "f8"),  # the length of a tick, or 0 for exact times
    ("origin", "f8"),  # the start of some tick
    ("least_weight", "f8"),  # of any event so far
    ("events", "i8"),  # how many there are
    ("happened", "i8"),  # how many of them are not in the future
    ("ends", "i8"),  # how many of those there are, of events that last
    ("ended", "i8"),  # if ends are modelled, how many of them are not in the future
    ("going_on", "i8"),  # events
    ("holds", "i8"),  # the first of the registers that go with HELD, or 0 if events do not last
    ("logged", "i8"),  # changes in the log
    ("scheduled", "i8"),  # outside changes that have been applied
    ("segment", "i8"),  # the present one
    ("steps", "i8"),  # that have been recorded
    ("wanted_slots", "i8"),  # the room that is needed, after NEEDS_ROOM
    ("wanted_log", "i8"),
    ("directed", "?"),
    ("one_event_a_step", "?"),  # each event is a choice of its own sender
    ("one_at_a_time", "?"),
    ("models_ends", "?"),  # the steps count ends, and the dyads at risk are those that are held
    ("has_functions", "?"),  # some tracker follows a function of the history
)

# An entry of the log. `index` is an actor, a slot or 0, according to the register's scope.
LOG_ENTRY = record_type(("register", "i4"), ("index", "i4"), ("old", "f8"), ("new", "f8"))

# A change that comes from outside. For an actor's value, the actor is the `sender`.
SCHEDULED = record_type(("time", "f8"), ("value", "f8"), ("register", "i4"), ("sender", "i4"), ("receiver", "i4"))

# A stretch of one batch in which no statistic changes, with the events that saw it.
STEP = record_type(
    ("time", "f8"),  # of its events; without any, its end, or on a coarse clock its start
    ("exposure", "f8"),  # the observed time that it lasts
    ("clock", "f8"),  # these three are as the history's status and graph had them
    ("logged", "i8"),
    ("slots", "i4"),
    ("batch", "i4"),
    ("first", "i4"),  # its first event
    ("count", "i4"),  # of its events
    ("degrees", "i4"),  # the listed dyads of its events' actors, from which the cost of the step is guessed
)

# Positions in Graph.used, in an actor's entry of Graph.rows, and in an entry of Graph.pool.
SLOTS, POOL_ENTRIES = range(2)
START, LENGTH = range(2)
SLOT, PARTNER = range(2)


class Graph(NamedTuple):
    """The listed dyads, in the order in which they were first needed."""

    ends: Array  # [side, slot]: its sender and its receiver
    table: Array  # a hash table with open addressing, from a dyad to its slot
    rows: Array  # [side, actor, START or LENGTH]: where in `pool` the actor's listed dyads lie
    legs: Array  # as `rows`, for the far fewer dyads that have been legs of paths
    pool: Array  # [SLOT or PARTNER, entry]
    used: Array  # [SLOTS or POOL_ENTRIES]


class Hubs(NamedTuple):
    """See `hubs.py`. The first two fields are as those of a `Graph`."""

    rows: Array  # [PLAIN, PASSED or KEPT, plus the side; actor; START or LENGTH]
    pool: Array
    keeper: Array  # [slot]: the side of the hub that keeps the dyad, or NEITHER. It is empty if there are no hubs.
    places: Array  # [side, actor]: its row in the arrays below, or 0 if it is no hub
    kept: Array  # [place, entry]: the moments of its kept dyads, as the rows of a lower triangle end to end
    largest: Array  # [place]: the largest weight that has gone into those, or infinity if they are out of date
    block: Array  # [BLOCK]: the places of the hubs that keep the loaded dyads


class History(NamedTuple):
    """Raw state, and what is still to be applied to it."""

    status: Array  # [1] of STATUS
    cells: Array
    registers: Array
    trackers: Array
    graph: Graph
    events: Array  # in time order, past and future
    ends: Array  # likewise, as `data.durations.end_records` gives them
    schedule: Array  # of SCHEDULED: the changes of attributes and of the risk set
    ticks: Array  # their starts, where they are not evenly spaced; otherwise it is empty
    log: Array  # of LOG_ENTRY
    partners: Array  # [actor, 2]: scratch for `rules.mark_time_point`


CONSTANT = 0  # among the parts
IS_ALLOWED = 0  # the column of View.dyad_parts that holds the register ALLOWED

# Rows of View.block after SENDER, RECEIVER and DYAD. They always hold the blank slot, and the blank actor.
NO_SLOT = 3
NO_ACTOR = 4

# Rows of View.work.
FACTOR_VALUE = 0
VALUE = 1  # of a term
BLANK_VALUE = 2  # of a term, if the dyad were not listed
LOG_RATE = 3
EXCESS = 4  # a dyad's weight, less what it would have if it were not listed
FULL = 5  # a dyad's weight


class View(NamedTuple):
    """One thread's reading of raw state, at one position in the log."""

    setup: Array  # [1] of SETUP
    cells: Array
    registers: Array
    factors: Array
    pieces: Array
    terms: Array
    graph: Graph
    part_term: Array  # [part]: its term
    actor_parts: Array  # [part, actor], for the parts before the first of the dyads
    dyad_parts: Array  # [slot; IS_ALLOWED, and then each part of the dyads]. One slot's share a cache line.
    dirty: Array  # [SENDER, RECEIVER or DYAD, position]: the actors and slots whose parts are out of date
    marked: Array  # [SENDER, RECEIVER or DYAD, actor or slot]: whether it is among those
    counting: Array  # 0, 1, 2, ...: the list of all actors, or of all slots
    on_side: Array  # [side, position]: the actors who can ever be on it
    row_versions: Array  # [actor]: if dyads are read by row, the view's version when its own last were
    block: Array  # [SENDER, RECEIVER, DYAD, NO_SLOT or NO_ACTOR, BLOCK]: the actors and slots of a block of dyads
    work: Array  # [FACTOR_VALUE to FULL, BLOCK]: numbers of that block
    waiting: Array  # [depth, BLOCK]: its operands' values
    loaded: Array  # [part, BLOCK]: its parts
    coef: Array  # [part]
    largest: Array  # [part]: no less than any absolute value that it has had since `parts.measure_parts`
    tallies: Array  # [standardised factor] of TALLY
    actor_effects: Array  # [side, actor]: random effects
