"""The first step of the actor-oriented model alone: who sends, whoever receives."""

from dataclasses import dataclass

from remtide.effects.columns import Factor
from remtide.effects.family import OF_SENDER, Choice, OfEvents, tells_receivers_apart
from remtide.support.errors import RemtideError


@dataclass(frozen=True)
class Sender(OfEvents):
    name = "sender"
    title = "Sender-activity"
    meaning = "who sends, alone"
    choices = (OF_SENDER,)

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        if tells_receivers_apart(factors):
            raise RemtideError(f"{label} differs between receivers, so it cannot explain who sends.")
        return OF_SENDER
