"""The values at which the engine evaluates a model."""

from dataclasses import dataclass

from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Parameters:
    coef: Array  # [coefficient]; an offset has none
    actor_effects: Array | None = None  # [side, actor]: random effects, which are added to the log rates
