"""A model without its data: the resolved terms, and the options that shape the likelihood."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import Attribute, Term, Timer
from remtide.effects.defaults import Defaults
from remtide.effects.family import OF_DYAD, Choice, Family, Timing
from remtide.effects.settled import Settled
from remtide.effects.smooths import Smooth
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, suggestion


@dataclass(frozen=True)
class Specification:
    """It holds no event, actor or attribute, so it is saved, and sent to workers, without the data."""

    formula: str
    terms: tuple[Term, ...]  # the baseline, the formula's terms in order, then its offsets
    timing: Timing
    family: Family
    layers: int  # how many types compete for each dyad
    described: tuple[float, float]  # the span whose calendar levels are terms; it stays when the period moves
    settled: Settled = field(default_factory=Settled)
    smooths: tuple[Smooth, ...] = ()
    defaults: Defaults | None = None  # what was chosen, if no formula was given
    sender_formula: str = ""  # of a model of receiver sets: the terms that were given for who sends

    @property
    def whole_formula(self) -> str:
        return self.formula if self.sender_formula in ("", "1") else f"{self.sender_formula} + {self.formula}"

    @cached_property
    def names(self) -> list[str]:
        """One for each coefficient."""
        return [term.name for term in self.terms if not term.offset]

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.names)

    @property
    def has_baseline(self) -> bool:
        return self.terms[0].is_baseline

    def is_baseline(self, coefficient: int) -> bool:
        return self.terms[coefficient].is_baseline

    @property
    def is_ordinal(self) -> bool:
        return self.timing == "ordinal"

    @property
    def has_timing(self) -> bool:
        """Whether `timing` makes any difference. The choice of a receiver or of a set never says when events happen."""
        return self.choices[0].has_rate and not self.chooses_sets

    @property
    def choices(self) -> tuple[Choice, ...]:
        return self.family.choices

    @property
    def chooses_dyads(self) -> bool:
        """Whether dyads compete as wholes. Otherwise each event is a step of its own, with its own sender."""
        return OF_DYAD in self.choices

    @property
    def models_ends(self) -> bool:
        return self.family.counts == "ends"

    @property
    def chooses_sets(self) -> bool:
        return self.family.sets == "chosen"

    @property
    def has_no_exact_sum(self) -> bool:
        """Whether sets are chosen, by terms that do not add up over their members."""
        return self.family.sets != "none" and (
            self.chooses_dyads or not all(term.adds_over_members for term in self.terms)
        )

    @property
    def samples_sets(self) -> bool:
        return self.chooses_sets and (self.has_no_exact_sum or self.settled.sets is not None)

    @property
    def chosen_sides(self) -> set[int]:
        """Those that the model explains."""
        return {side for choice in self.choices for side in choice.chosen}

    @property
    def unsaid(self) -> str:
        """What the model takes as given or leaves out, in words. It is empty for a model of whole events."""
        if self.models_ends:
            return "which events start"
        words = {SENDER: "who sends", RECEIVER: "who receives"}
        return " or ".join(word for side, word in words.items() if side not in self.chosen_sides)

    @cached_property
    def stages(self) -> Array:
        """[term]: the stage of the choice that it enters."""
        return np.array([term.stage for term in self.terms])

    @property
    def free_smooths(self) -> list[Smooth]:
        """Those whose curves are among the coefficients."""
        return [smooth for smooth in self.smooths if smooth.is_free]

    @cached_property
    def is_of_a_curve(self) -> Array:
        """[coefficient]: whether it is one of those of a free smooth term."""
        return np.isin(np.arange(self.size), [column for smooth in self.free_smooths for column in smooth.columns])

    @cached_property
    def written_names(self) -> list[str]:
        """[coefficient]: the name of the term as a formula has it, which for a curve is the same for all of them."""
        return [(self.smooth_at(at) or term).name for at, term in enumerate(self.terms[: self.size])]

    def smooth_at(self, position: int) -> Smooth | None:
        return next((smooth for smooth in self.smooths if position in smooth.columns), None)

    @property
    def reads_context(self) -> bool:
        return any(isinstance(each.network, Attribute | Timer) for term in self.terms for each in term.all_factors)

    def with_offsets(self, coef: Array) -> Array:
        """[..., term]: the coefficients, followed by a 1 for each offset."""
        full = np.ones((*coef.shape[:-1], len(self.terms)))
        full[..., : coef.shape[-1]] = coef
        return full

    def layers_of(self, records: Array) -> Array:
        """The layer in which each event competed: its type, if types compete."""
        return records["type"] if self.layers > 1 else np.zeros(len(records), np.int32)

    def has(self, name: str) -> bool:
        """Whether `position` finds a coefficient of this name."""
        return name in self.names or without_layout(str(name)) in self._labels

    @cached_property
    def _labels(self) -> list[str]:
        return [without_layout(term.label) for term in self.terms if not term.offset]

    def position(self, name: str, where: str) -> int:
        """A coefficient's position, from its name or from the term as the formula writes it."""
        if name in self.names:
            return self.names.index(name)
        if self.has(name):
            return self._labels.index(without_layout(str(name)))
        raise RemtideError(f"{where} names {name!r}, which is not a term of the model. {suggestion(name, self.names)}")


def without_layout(label: str) -> str:
    """Neither spaces nor the kind of quotation marks tell terms apart."""
    return "".join(label.split()).replace("'", '"')
