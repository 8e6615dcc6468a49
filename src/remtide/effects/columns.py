"""The vocabulary in which effects are declared.

A `Tracker` says what an event does to raw state. A `Factor` says how a dyad's value is read from raw
state. A `Term` is a product of factors, and one column of the model.
"""

import math
from dataclasses import dataclass, replace
from enum import IntEnum

CURVES = ("log", "sqrt")  # the scalings that bend a value, rather than stretch it
CATEGORIES = 1 << 15  # more than any attribute may have whose pairs are terms


class Rule(IntEnum):
    """What an event A->B does."""

    COUNT = 0  # adds its weight
    STAMP = 1  # records its time
    RANK = 2  # puts B first among A's partners
    PATHS = 3  # changes the two-paths through it
    CYCLES = 4  # changes the three-paths through it
    REPEAT = 5  # marks its dyad, until the next time point
    TURN = 6  # marks one of its ends, and unmarks that end's dyad with the other
    OUTSIDE = 7  # marks the dyads that it does not touch
    OVERLAP = 8  # marks the pairs that share one actor with it
    CLOCK = 9  # becomes the latest time point


class Combine(IntEnum):
    """How the sender's value a, the receiver's b, the dyad's w and the network's g make one number."""

    SUM = 0  # a + sign * b + w + g
    RECENCY = 1  # 1 / (1 + the age of that sum)
    SHARE = 2  # w / a
    MINIMUM = 3
    MAXIMUM = 4
    DISTANCE = 5
    EQUAL = 6
    TYPE = 7  # the candidate's type
    CONSTANT = 8  # the factor's gain
    PAIR = 9  # a * CATEGORIES + b
    UNORDERED_PAIR = 10  # the same, with the smaller first


class Stage(IntEnum):
    """The choice that a term enters."""

    OF_DYAD = 0
    OF_SENDER = 1
    OF_RECEIVER = 2


@dataclass(frozen=True)
class Memory:
    """Which past events count: those of `type` (-1: all) whose age is in (enter, leave].

    With `network`, no events count. That attribute of dyads stands in for their summed weights.
    """

    half_life: float = 0.0
    enter: float = 0.0
    leave: float = math.inf
    type: int = -1
    network: str = ""


@dataclass(frozen=True)
class Tracker:
    rule: Rule
    memory: Memory = Memory()
    at_sender: bool = False  # an actor's value is written for A
    at_receiver: bool = False  # and for B
    flip: bool = False  # a dyad's value is written for (B, A); for paths, the first leg runs backwards
    flip_second: bool = False  # for paths, the second leg runs backwards
    unique: bool = False  # for counts and paths, a dyad counts 1 however many events it had
    second: Memory | None = None  # for two-paths, that of the second leg where it has another type or network

    @property
    def legs(self) -> tuple[Memory, Memory]:
        return self.memory, self.second or self.memory

    @property
    def reads_a_network(self) -> bool:
        return any(leg.network for leg in self.legs)


@dataclass(frozen=True)
class Attribute:
    kind: str  # "actors", "dyads" or "context"
    name: str
    categorical: bool = False
    level: int = -1  # if set, the attribute is 1 for this category and 0 for the others


Source = Tracker | Attribute


@dataclass(frozen=True)
class Factor:
    sender: Source | None = None
    receiver: Source | None = None
    dyad: Source | None = None
    network: Source | None = None
    combine: Combine = Combine.SUM
    sign: float = 1.0
    gain: float = 1.0
    over: Tracker | None = None  # a total to divide by
    level: int = -1  # if set, the factor is 1 where the value equals it
    unit: float = 1.0  # of age
    half_life: float = 0.0
    scaling: str = "none"

    @property
    def is_scalar(self) -> bool:
        """The same for every dyad."""
        return not (self.sender or self.receiver or self.dyad)

    @property
    def is_sparse(self) -> bool:
        """Zero for dyads that nothing was ever written to, before any standardising."""
        return not (self.sender or self.receiver or self.network or self.level == 0)

    @property
    def is_additive(self) -> bool:
        """For such dyads, a function of the sender plus one of the receiver."""
        if not (self.sender and self.receiver):
            return True
        return self.combine == Combine.SUM and self.scaling not in CURVES

    @property
    def moves(self) -> bool:
        """Whether its whole column changes with time, so that adjusting single rows cannot keep up."""
        return self.scaling == "std" or bool(self.half_life or self.over) or self.combine == Combine.RECENCY

    @property
    def piles_up(self) -> bool:
        """Whether it reads counts of past events that never fade."""
        sources = (self.sender, self.receiver, self.dyad)
        counting = (Rule.COUNT, Rule.PATHS, Rule.CYCLES)
        trackers = [source for source in sources if isinstance(source, Tracker) and source.rule in counting]
        memories = [tracker.memory for tracker in trackers if not tracker.reads_a_network]
        return any(memory.leave == math.inf and not memory.half_life for memory in memories)

    @property
    def is_mark(self) -> bool:
        """Only ever 0 or 1."""
        source = self.dyad or self.sender or self.receiver
        shift = isinstance(source, Tracker) and source.rule >= Rule.REPEAT
        return shift or self.level >= 0 or self.combine == Combine.EQUAL

    def scaled(self, scaling: str) -> "Factor":
        # A curve only rescales a mark, and taking it of the mark's parts would be wrong.
        if scaling in CURVES and self.is_mark:
            return replace(self, gain=math.log(2)) if scaling == "log" else self
        return replace(self, scaling=scaling)


@dataclass(frozen=True)
class Term:
    name: str
    label: str  # as a formula would write it
    factors: tuple[Factor, ...] = ()
    stage: Stage = Stage.OF_DYAD
    offset: bool = False  # its coefficient is fixed at 1

    @property
    def is_baseline(self) -> bool:
        return not self.factors

    @property
    def varying(self) -> tuple[Factor, ...]:
        """The factors that differ between dyads."""
        return tuple(factor for factor in self.factors if not factor.is_scalar)

    @property
    def is_sparse(self) -> bool:
        lone = len(self.varying) == 1
        return any(factor.is_sparse and (lone or factor.scaling != "std") for factor in self.varying)

    @property
    def is_dense(self) -> bool:
        """Whether every dyad has to be listed, because the term does not split by sender and receiver."""
        if self.is_sparse:
            return False
        by_side = [{k for k, f in enumerate(self.varying) if getattr(f, side)} for side in ("sender", "receiver")]
        crossed = any(first != second for first in by_side[0] for second in by_side[1])
        return crossed or not all(factor.is_additive for factor in self.varying)
