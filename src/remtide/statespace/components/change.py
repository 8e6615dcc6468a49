"""A sudden change: a shock to the levels at one batch. A state has one such component for each."""

from dataclasses import dataclass

from remtide.statespace.components.base import Component, Shock
from remtide.statespace.drift import Drift, MovementByTerm, finds_changes, known_changes


@dataclass(frozen=True, eq=False)
class Change(Component):
    number: int  # from 1: first those that the user named, by date, and then the others as they were found

    kind = "change"
    shock = Shock.LEVELS_ONCE
    largest_sd = 3.0

    @property
    def name(self) -> str:
        return f"{self.kind} {self.number}"

    @classmethod
    def asked(cls, drift: Drift) -> MovementByTerm:
        return "auto" if finds_changes(drift) else bool(known_changes(drift))

    def least_visible_sd(self, batches: int) -> float:
        # The difference between two halves has twice the static error, and must reach twice that to show.
        return 4.0
