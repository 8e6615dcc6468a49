"""`Drift`: which parts of the state may move."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from remtide.support.aliases import Moment, Names
from remtide.support.errors import RemtideError

# "auto", True, False or a standard deviation; and that, or one such for each of some terms.
Movement: TypeAlias = Literal["auto"] | bool | float
MovementByTerm: TypeAlias = Movement | Mapping[str, Movement]


@dataclass(frozen=True)
class Drift:
    """The learned dynamics, with some of their parts settled by hand. `Drift()` is `dynamics="auto"`.

    Each part is "auto" (learn whether and how much it moves), True (learn only how much), False, a
    standard deviation per batch in the coefficient's own units, or a mapping from terms to any of these.

    Args:
        level: A random walk.
        trend: A slope that is added to the level, wanders, and fades.
        swing: A deviation that dies out over some batches.
        noise: A deviation that is particular to one batch.
        season: The amplitude of each `period`'s first harmonic. False also stops the search for one.
        changes: "auto" to look for sudden changes, False for none, or the times of known ones.
        constant: Terms that do not move at all.
        damping: The share of the trend that is left after a batch.
        persistence: The share of a swing that is left after a batch.
        transition: "ar" for an estimated autoregression of each coefficient about its own mean, in
            place of the level and the trend.

    Example:
        >>> fit = rt.fit_dynamic(events, formula, "1w", dynamics=rt.Drift(constant="reciprocity"))
        >>> fit.states().filter(term="reciprocity")["estimate"].round(6).n_unique()
        1
    """

    level: MovementByTerm = "auto"
    trend: MovementByTerm = "auto"
    swing: MovementByTerm = "auto"
    noise: MovementByTerm = "auto"
    season: MovementByTerm = "auto"
    changes: Literal["auto"] | bool | Moment | Sequence[Moment] | None = "auto"
    constant: Names = ()
    damping: float | None = None
    persistence: float | None = None
    transition: Literal["ar"] | None = None

    def __post_init__(self) -> None:
        if self.transition not in (None, "ar"):
            raise RemtideError(
                f'Drift\'s transition is "ar" or None, not {self.transition!r}. Discount takes a matrix.'
            )
        for name in ("damping", "persistence"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
                raise RemtideError(f"{name} must lie between 0 and 1, not {value!r}.")


def is_autoregressive(drift: Drift) -> bool:
    return drift.transition == "ar"


def finds_changes(drift: Drift) -> bool:
    return drift.changes is True or (isinstance(drift.changes, str) and drift.changes == "auto")


def known_changes(drift: Drift) -> list[Moment]:
    changes = drift.changes
    if finds_changes(drift) or changes is False or changes is None:
        return []
    if isinstance(changes, Sequence | np.ndarray) and not isinstance(changes, str):
        return list(changes)
    return [changes]
