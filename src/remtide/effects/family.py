"""What a family of likelihoods has to say about itself. The families themselves are in `remtide.likelihoods`.

An event comes about by one or more choices. Everything that differs between families follows from which choices those
are, so no other code knows a family by its name.
"""

from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import Combine, Factor, SetRule, Stage

# Whether a likelihood is of when events happen, or only of their order.
Timing: TypeAlias = Literal["interval", "ordinal"]
# What a likelihood counts: each event as it starts, each as it ends, or each message as one.
Counted: TypeAlias = Literal["events", "ends", "messages"]
# Whether terms of whole sets have no meaning in a family, are fitted by it, or are only simulated.
SetUse: TypeAlias = Literal["none", "chosen", "simulated"]


@dataclass(frozen=True)
class Choice:
    """One step in which candidates compete for an event."""

    stage: Stage  # its number in the kernels, and among the terms
    chosen: tuple[int, ...]  # the sides that differ between its candidates
    given: tuple[int, ...] = ()  # the sides that an earlier choice has settled

    @property
    def has_rate(self) -> bool:
        """Whether it can also say when events happen. A later choice only shares out those that did."""
        return not self.given

    @property
    def sides(self) -> tuple[int, ...]:
        """The actors among whom its events can be divided."""
        return (*self.given, *self.chosen)


OF_DYAD = Choice(Stage.OF_DYAD, chosen=(SENDER, RECEIVER))
OF_SENDER = Choice(Stage.OF_SENDER, chosen=(SENDER,))
OF_RECEIVER = Choice(Stage.OF_RECEIVER, chosen=(RECEIVER,), given=(SENDER,))


class Family(Protocol):
    @property
    def name(self) -> str:
        """As `model=` takes it, and as it is saved."""

    @property
    def title(self) -> str:
        """As a summary calls it."""

    @property
    def meaning(self) -> str:
        """What it models, in a few words, for the documentation of `model=`."""

    @property
    def choices(self) -> tuple[Choice, ...]:
        """In the order in which they are made."""

    @property
    def counts(self) -> Counted: ...

    @property
    def sets(self) -> SetUse: ...

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        """The choice that a term enters. It raises a RemtideError if there is none."""


class OfEvents:
    """What most families have in common: each event is one of a dyad, and counts when it starts."""

    counts: Counted = "events"
    sets: SetUse = "none"


@dataclass(frozen=True)
class OneChoiceOf:
    """A family's likelihood is a product over its choices, so each of them can be fitted by itself."""

    whole: Family
    choices: tuple[Choice, ...]

    @property
    def name(self) -> str:
        return self.whole.name

    @property
    def title(self) -> str:
        return self.whole.title

    @property
    def meaning(self) -> str:
        return self.whole.meaning

    @property
    def counts(self) -> Counted:
        return self.whole.counts

    @property
    def sets(self) -> SetUse:
        return self.whole.sets

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        return self.whole.choice_of(label, factors)


def tells_receivers_apart(factors: tuple[Factor, ...]) -> bool:
    """Whether a term differs between one sender's candidates."""
    if any(each.of_set and each.of_set.rule != SetRule.PER_MEMBER for each in factors):
        return True
    return any(each.reads("receiver") or each.reads("dyad") or each.combine == Combine.TYPE for each in factors)
