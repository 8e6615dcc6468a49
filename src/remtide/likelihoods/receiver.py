"""The second step of the actor-oriented model alone: given the sender, who receives."""

from dataclasses import dataclass

from remtide.effects.columns import Factor
from remtide.effects.family import OF_RECEIVER, Choice, OfEvents, tells_receivers_apart
from remtide.support.errors import RemtideError, option


@dataclass(frozen=True)
class Receiver(OfEvents):
    name = "receiver"
    title = "Receiver-choice"
    meaning = "to whom, given the sender"
    choices = (OF_RECEIVER,)

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        if not tells_receivers_apart(factors):
            raise RemtideError(
                f"{label} is the same for every receiver, so it cannot explain who is chosen. "
                f"Use it in an interaction, or use {option('model', 'actor')}."
            )
        return OF_RECEIVER
