"""The tie-oriented model: all dyads at risk compete for each event."""

from dataclasses import dataclass

from remtide.effects.columns import Factor
from remtide.effects.family import OF_DYAD, Choice, OfEvents


@dataclass(frozen=True)
class Tie(OfEvents):
    name = "tie"
    title = "Tie-oriented"
    meaning = "dyads compete"
    choices = (OF_DYAD,)

    def choice_of(self, label: str, factors: tuple[Factor, ...]) -> Choice:
        return OF_DYAD
