"""The vocabulary in which effects are declared.

A `Tracker` says what an event does to raw state. A `Factor` says how a dyad's value is read from raw
state, or worked out from other factors. A `Term` is a product of factors, and one column of the model.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

from remtide.support.arrays import Array

BENDING = ("log", "sqrt")  # the scalings that bend a value, rather than stretch it
CATEGORIES = 1 << 15  # more than any attribute may have whose pairs are terms


class Rule(IntEnum):
    """What an event A->B does."""

    COUNT = 0  # adds its weight
    STAMP = 1  # records its time
    HOLD = 2  # changes who is at risk, for as long as it lasts
    ELAPSED = 3  # records how long it has lasted
    RANK = 4  # puts B first among A's partners
    PATHS = 5  # changes the two-paths through it
    CYCLES = 6  # changes the three-paths through it
    PARTNERS = 7  # changes the mean of an attribute over the partners of one of its ends
    FUNCTION = 8  # has a Python function of the history called again
    REPEAT = 9  # marks its dyad, until the next time point
    TURN = 10  # marks one of its ends, and unmarks that end's dyad with the other
    OUTSIDE = 11  # marks the dyads that it does not touch
    OVERLAP = 12  # marks the pairs that share one actor with it
    FOLLOWS = 13  # changes which receivers are likely to come next for A
    CLOCK = 14  # becomes the latest time point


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
    AGE = 11  # of that sum, but at most the factor's `oldest`


class Operation(IntEnum):
    """How a factor is worked out from the values x and y of other factors."""

    NONE = 0  # it has no operands, and reads raw state
    SAME = 1  # x, so that it can be scaled again
    ABSOLUTE = 2
    EXP = 3
    CURVE = 4  # the factor's curve at x
    ADD = 5
    MULTIPLY = 6
    DIVIDE = 7  # x / y, or 0 where y is 0
    POWER = 8
    SMALLER = 9
    LARGER = 10
    EXCEEDS = 11  # 1 if x > y
    MATCHES = 12  # 1 if x = y


class Stage(IntEnum):
    """The choice that a term enters."""

    OF_DYAD = 0
    OF_SENDER = 1
    OF_RECEIVER = 2


class Phase(IntEnum):
    """When an event that lasts counts."""

    STARTED = 0
    FINISHED = 1  # from its end on, from which its age is then counted too
    ONGOING = 2  # from its start to its end, and as 1 whatever its weight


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
    phase: Phase = Phase.STARTED
    duration_unit: float = 0.0  # if set, a finished event's weight is multiplied by its duration in this unit


@dataclass(frozen=True)
class Attribute:
    kind: str  # "actors", "dyads", "context" or "sequences"
    name: str
    categorical: bool = False
    level: int = -1  # if set, the attribute is 1 for this category and 0 for the others

    def read_from(self, values: Array) -> Array:
        """What it takes where its column has these coded values."""
        return values if self.level < 0 else values == self.level


@dataclass(frozen=True)
class Timer:
    """A reading of the clock that moves on in small steps, so that rates stay constant between them."""

    name: str  # one of `data.timers.CYCLES`, or "time" for that since the span began
    span: tuple[float, ...] = ()


@dataclass(frozen=True)
class Given:
    """Numbers that a fit has settled: one for each actor, or with `times` a series. Any later actor has 0."""

    values: tuple[float, ...]
    times: tuple[float, ...] = ()  # from which each holds; in a sequence, since that began


@dataclass(frozen=True)
class HistoryFunction:
    """A user's function of the history, with the options that the formula gave it."""

    name: str
    options: tuple[tuple[str, Any], ...]
    call: Callable[..., Any] = field(compare=False)
    must_not_be_negative: bool = False  # its logarithm or its square root is taken


@dataclass(frozen=True)
class Tracker:
    rule: Rule
    memory: Memory = Memory()
    at_sender: bool = False  # an actor's value is written for A
    at_receiver: bool = False  # and for B. With both, a dyad's value is written both ways
    flip: bool = False  # a dyad's value is written for (B, A); for paths, the first leg runs backwards
    flip_second: bool = False  # for paths, the second leg runs backwards
    unique: bool = False  # for counts and paths, a dyad counts 1 however many events it had
    second: Memory | None = None  # for two-paths, that of the second leg where it has another type or network
    attribute: Attribute | None = None  # whose mean over partners is kept
    without_partners: float = 0.0  # what stands for that mean where there are none
    function: HistoryFunction | None = None
    unit: float = 1.0  # of the time that has elapsed

    @property
    def legs(self) -> tuple[Memory, Memory]:
        return self.memory, self.second or self.memory

    @property
    def reads_a_network(self) -> bool:
        return any(leg.network for leg in self.legs)


Source = Tracker | Attribute | Timer | Given


@dataclass(frozen=True)
class Curve:
    """The cubic spline through these points. It goes on straight beyond them, or repeats after a `period`."""

    knots: tuple[float, ...]
    values: tuple[float, ...]
    period: float = 0.0


class SetRule(IntEnum):
    """A statistic of a whole set J: of the receivers of a message from i, or of the participants of a meeting.

    D(a, S) is the weight of earlier messages from a whose receivers include S, and D(S) that of those from anyone.
    """

    EXACT = 0  # the weight of messages from i to exactly J
    UNORDERED = 1  # of those among exactly i and J, whoever sent them
    SUBSETS = 2  # the mean of D(S) over the subsets S of J of some size
    OWN_SUBSETS = 3  # of D(i, S)
    INTERACTION = 4  # of D(j, S), over j in J and the subsets without j
    PER_MEMBER = 5  # 1 / the size of J
    DISTANCE = 6  # the mean over the pairs in J of the absolute difference in the factor's own value
    UNEQUAL = 7  # the share of those pairs that differ in it


@dataclass(frozen=True)
class OfSet:
    rule: SetRule
    order: int = 0  # the size of the subsets
    memory: Memory = Memory()
    scaling: str = "none"

    @property
    def compares_members(self) -> bool:
        return self.rule >= SetRule.DISTANCE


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
    oldest: float = 0.0
    half_life: float = 0.0
    scaling: str = "none"
    operation: Operation = Operation.NONE
    operands: tuple["Factor", ...] = ()
    curve: Curve | None = None
    of_set: OfSet | None = None  # it multiplies the term's value for a set. To the engine it is the constant 1.
    # What it reads has negative values. Later data may change that, so it is no part of the definition.
    reads_negatives: bool = field(default=False, compare=False)

    @staticmethod
    def constant(value: float) -> "Factor":
        return Factor(combine=Combine.CONSTANT, gain=value)

    @staticmethod
    def of(operation: Operation, *operands: "Factor", **how: Any) -> "Factor":
        return Factor(operation=operation, operands=operands, **how)

    def with_operands(self) -> Iterator["Factor"]:
        """All that it is worked out from, each after its own operands, and last itself."""
        for operand in self.operands:
            yield from operand.with_operands()
        yield self

    def reads(self, slot: str) -> bool:
        """Whether it depends on the "sender", the "receiver" or the "dyad"."""
        return any(getattr(factor, slot) for factor in self.with_operands())

    @property
    def is_scalar(self) -> bool:
        """The same for every dyad."""
        return not any(self.reads(slot) for slot in ("sender", "receiver", "dyad"))

    @property
    def is_sparse(self) -> bool:
        """Zero for dyads that nothing was ever written to, before its own standardising."""
        if not self.operands:
            is_set_for_a_blank = self.level == 0 or self.combine == Combine.AGE
            return bool(self.dyad) and not (self.sender or self.receiver or self.network or is_set_for_a_blank)
        is_zero = [operand.stays_sparse for operand in self.operands]
        match self.operation:
            case Operation.MULTIPLY:
                return any(is_zero)
            case Operation.DIVIDE | Operation.POWER:
                return is_zero[0]
            case Operation.EXCEEDS:
                return is_zero[0] and not self.operands[1].may_be_negative
            case Operation.CURVE:
                assert self.curve is not None
                return is_zero[0] and (0.0, 0.0) in zip(self.curve.knots, self.curve.values, strict=True)
            case Operation.EXP | Operation.MATCHES:
                return False
        return all(is_zero)

    @property
    def stays_sparse(self) -> bool:
        """Zero for those dyads after its own scaling too."""
        return self.is_sparse and self.scaling != "std"

    @property
    def is_additive(self) -> bool:
        """For such dyads, a function of the sender plus one of the receiver."""
        if self.is_sparse or not (self.reads("sender") and self.reads("receiver")):
            return True
        if self.scaling in BENDING or not all(operand.is_additive for operand in self.operands):
            return False
        match self.operation:
            case Operation.NONE:
                return self.combine == Combine.SUM
            case Operation.MULTIPLY:
                return any(operand.is_scalar for operand in self.operands)
            case Operation.DIVIDE:
                return self.operands[1].is_scalar
        return self.operation in (Operation.SAME, Operation.ADD)

    @property
    def may_be_negative(self) -> bool:
        if self.scaling == "std" or self.gain < 0:
            return True
        match self.operation:
            case Operation.NONE:
                return (self.reads_negatives or self.sign < 0) and self.combine != Combine.DISTANCE
            case Operation.ABSOLUTE | Operation.EXP | Operation.EXCEEDS | Operation.MATCHES:
                return False
            case Operation.POWER:
                return self.operands[0].may_be_negative and self.operands[1].gain % 2 == 1
            case Operation.LARGER:
                return all(operand.may_be_negative for operand in self.operands)
        return self.operation == Operation.CURVE or any(operand.may_be_negative for operand in self.operands)

    @property
    def moves(self) -> bool:
        """Whether its whole column changes with time, so that adjusting single rows cannot keep up."""
        is_of_age = self.combine in (Combine.RECENCY, Combine.AGE)
        return self.scaling == "std" or bool(self.half_life or self.over) or is_of_age

    @property
    def trackers(self) -> list[Tracker]:
        """Those from which it reads the values of actors and dyads."""
        return [source for source in (self.sender, self.receiver, self.dyad) if isinstance(source, Tracker)]

    @property
    def reads_ends(self) -> bool:
        """Whether its time points are those at which events end."""
        return any(leg.phase == Phase.FINISHED for tracker in self.trackers for leg in tracker.legs)

    @property
    def piles_up(self) -> bool:
        """Whether it reads counts of past events that never fade."""
        counting = [tracker for tracker in self.trackers if tracker.rule in (Rule.COUNT, Rule.PATHS, Rule.CYCLES)]
        memories = [tracker.memory for tracker in counting if not tracker.reads_a_network]
        return any(
            memory.leave == math.inf and not (memory.half_life or memory.phase == Phase.ONGOING) for memory in memories
        )

    @property
    def is_shift(self) -> bool:
        """Whether it is a participation shift, which lasts only until the next time point."""
        return any(Rule.REPEAT <= tracker.rule <= Rule.OVERLAP for tracker in self.trackers)

    @property
    def is_mark(self) -> bool:
        """Only ever 0 or 1."""
        is_comparison = self.combine == Combine.EQUAL or self.operation in (Operation.EXCEEDS, Operation.MATCHES)
        return self.is_shift or is_comparison or self.level >= 0

    def scaled(self, scaling: str) -> "Factor":
        if scaling == "none":
            return self
        # Bending only rescales a mark, and bending the mark's parts would be wrong.
        if scaling in BENDING and self.is_mark:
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
    def all_factors(self) -> list[Factor]:
        """Its factors with their operands."""
        return [each for factor in self.factors for each in factor.with_operands()]

    @property
    def is_of_time_alone(self) -> bool:
        """Whether it is the same for all candidates whatever has happened, as the baseline and the calendar are."""
        return not any(
            not factor.is_scalar
            or factor.of_set
            or factor.combine == Combine.TYPE
            or isinstance(factor.network, Tracker)
            for factor in self.all_factors
        )

    @property
    def of_set(self) -> list[OfSet]:
        return [factor.of_set for factor in self.factors if factor.of_set]

    @property
    def adds_over_members(self) -> bool:
        """Whether its value for a set of a given size is a sum over the members, as the exact likelihood needs."""
        return all(each.rule == SetRule.PER_MEMBER for each in self.of_set)

    @property
    def is_shift(self) -> bool:
        return any(factor.is_shift for factor in self.all_factors)

    @cached_property
    def varying(self) -> tuple[Factor, ...]:
        """The factors that differ between dyads."""
        return tuple(factor for factor in self.factors if not factor.is_scalar)

    @cached_property
    def is_sparse(self) -> bool:
        lone = len(self.varying) == 1
        return any(factor.is_sparse if lone else factor.stays_sparse for factor in self.varying)

    @cached_property
    def is_dense(self) -> bool:
        """Whether every dyad has to be listed, because the term does not split by sender and receiver."""
        if self.is_sparse:
            return False
        by_side = [{k for k, f in enumerate(self.varying) if f.reads(side)} for side in ("sender", "receiver")]
        crossed = any(first != second for first in by_side[0] for second in by_side[1])
        return crossed or not all(factor.is_additive for factor in self.varying)
