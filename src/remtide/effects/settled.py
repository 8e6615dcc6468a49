"""What a formula leaves open, as it was settled when the model was first fitted. Later data do not change it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from remtide.effects.shifts import Shift
from remtide.effects.smooths import Basis, Shape

if TYPE_CHECKING:
    from remtide.effects.declaration import Effect


MOST_SET_CONTROLS = 5_000


class OwnEffects(dict[str, "Effect"]):
    """The user's effects that a formula names. A worker gets the terms that they gave, so they are not pickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnEffects, ()


@dataclass(frozen=True)
class SetSampling:
    """How other sets are drawn to stand beside each observed one, where there is no sum over them all."""

    controls: int = 100
    seed: int = 0
    proposal: dict[str, float] = field(default_factory=dict)  # by term: the coefficients under which some are drawn


@dataclass(frozen=True)
class Settled:
    half_lives: dict[str, float] = field(default_factory=dict)  # by `formula.half_life_key`
    history_length: float = 0.0  # from the first event to the end of the period
    bases: dict[str, Basis] = field(default_factory=dict)  # these two by the smooth term's label
    shapes: dict[str, Shape] = field(default_factory=dict)
    shifts: tuple[Shift, ...] = ()
    sets: SetSampling | None = None
    # The last two are filled in while a formula is resolved, as it comes to need them.
    means: dict[str, float] = field(default_factory=dict)  # of attributes, which stand in for partners that are missing
    # The user's effects are kept so that defining one again leaves earlier fits as they are.
    effects: OwnEffects = field(default_factory=OwnEffects)
