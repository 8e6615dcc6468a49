"""How events that last come to an end: the dyads that are in one compete to end it."""

from dataclasses import dataclass

from remtide.effects.columns import Factor
from remtide.effects.family import OF_DYAD, Choice, Counted, OfEvents


@dataclass(frozen=True)
class Ending(OfEvents):
    name = "ending"
    title = "Event-ending"
    meaning = "how events that last come to an end"
    counts: Counted = "ends"
    choices = (OF_DYAD,)

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        return OF_DYAD
