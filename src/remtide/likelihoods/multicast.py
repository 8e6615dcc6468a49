"""The families of messages to several receivers, and of meetings.

A message comes about in three steps that share no parameter: who sends it and when, how many receive it, and who those
are. A meeting has only the last two.
"""

from dataclasses import dataclass

from remtide.effects.columns import Combine, Factor
from remtide.effects.family import OF_DYAD, OF_RECEIVER, OF_SENDER, Choice, Counted, SetUse, tells_receivers_apart
from remtide.support.errors import RemtideError, option


def _refuse_types(label: str, factors: tuple[Factor, ...]) -> None:
    if any(factor.combine == Combine.TYPE for factor in factors):
        raise RemtideError(f"{label} makes the type part of what is chosen, and here only the set of actors is.")


class _ChoiceOfASet:
    """Every term enters the one choice."""

    name = "multicast"
    counts: Counted = "messages"
    sets: SetUse = "chosen"
    choices: tuple[Choice]

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        _refuse_types(label, factors)
        return self.choices[0]


@dataclass(frozen=True)
class Multicast(_ChoiceOfASet):
    title = "Multicast"
    meaning = "which set of receivers, given a message's sender and size; or who meets"
    choices = (OF_RECEIVER,)


@dataclass(frozen=True)
class Meeting(_ChoiceOfASet):
    """What "multicast" means for undirected events. A meeting's value of a dyad's term is the mean over its pairs."""

    title = "Meeting"
    meaning = "who meets, given how many do"
    choices = (OF_DYAD,)


@dataclass(frozen=True)
class Sending:
    name = "sending"
    title = "Message-sending"
    meaning = "who sends each message, however many receive it"
    counts: Counted = "messages"
    sets: SetUse = "none"
    choices = (OF_SENDER,)

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        if tells_receivers_apart(factors):
            raise RemtideError(f"{label} differs between receivers, so it belongs in {option('model', 'multicast')}.")
        return OF_SENDER


@dataclass(frozen=True)
class WholeMessages:
    """Who sends and who receives together, as the simulator takes them."""

    name = "multicast"
    title = "Multicast"
    meaning = "who sends, and then to which set"
    counts: Counted = "messages"  # a forecast counts events
    sets: SetUse = "simulated"
    choices = (OF_SENDER, OF_RECEIVER)

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        _refuse_types(label, factors)
        if tells_receivers_apart(factors):
            return OF_RECEIVER
        if any(factor.of_set for factor in factors):
            raise RemtideError(
                f"{label} is the same for all sets of one size. Multiply it by an effect of the receiver."
            )
        return OF_SENDER
