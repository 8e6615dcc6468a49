"""Offsets by which a fit holds part of a model fixed while it estimates the rest.

A dynamic fit holds the actors' own effects while it filters the path, and the path while it estimates those effects.
"""

from dataclasses import dataclass
from typing import Literal

from remtide.effects.columns import Factor, Given, Stage, Term


@dataclass(frozen=True)
class Shift:
    """What is added to the coefficient of a term, or without one to the log rate itself."""

    by: Literal["sender", "receiver", "actor", "time"]
    given: Given
    term: str | None = None  # its name

    def as_term(self, terms: list[Term], stages: list[Stage]) -> Term:
        """`stages` are those of the family's choices."""
        slots = {"actor": ("sender", "receiver"), "time": ("network",)}.get(self.by, (self.by,))
        factor = Factor(**dict.fromkeys(slots, self.given), reads_negatives=True)  # type: ignore[arg-type]
        name = f"offset({self.term or 'effect'} by {self.by})"
        if self.term is None:
            return Term(name, name, (factor,), stages[-1 if self.by == "receiver" else 0], offset=True)
        shifted = next(term for term in terms if term.name == self.term)
        return Term(name, name, (*shifted.factors, factor), shifted.stage, offset=True)
