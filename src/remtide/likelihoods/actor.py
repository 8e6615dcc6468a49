"""The actor-oriented model: actors compete to send, and the sender then chooses a receiver."""

from dataclasses import dataclass

from remtide.effects.columns import Factor
from remtide.effects.family import OF_RECEIVER, OF_SENDER, Choice, OfEvents, tells_receivers_apart


@dataclass(frozen=True)
class Actor(OfEvents):
    name = "actor"
    title = "Actor-oriented"
    meaning = "who sends, and then to whom"
    choices = (OF_SENDER, OF_RECEIVER)

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        return OF_RECEIVER if tells_receivers_apart(factors) else OF_SENDER
