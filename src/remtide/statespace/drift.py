"""`Drift`: which parts of the state may move, and the prior on how much."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from remtide.effects.model import Model
from remtide.statespace.kernels.kalman import LEVEL, NOISE
from remtide.statespace.structure import PARTS, PERSISTENCE, Setting, Structure
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError

LEARN, ALWAYS = -1.0, -2.0  # in place of an sd: learn whether and how much it moves; only how much
_SURELY_OFF = {"level": 0.35, "trend": 0.85, "swing": 0.8, "noise": 0.7, "jump": 0.5, "season": 0.5}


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
    """

    level: Any = "auto"
    trend: Any = "auto"
    swing: Any = "auto"
    noise: Any = "auto"
    season: Any = "auto"
    changes: Any = "auto"
    constant: Sequence[str] | str = ()
    damping: float | None = None
    persistence: float | None = None
    transition: str | None = None

    def __post_init__(self) -> None:
        if self.transition not in (None, "ar"):
            raise RemtideError(
                f'Drift\'s transition is "ar" or None, not {self.transition!r}. Discount takes a matrix.'
            )
        for name in ("damping", "persistence"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
                raise RemtideError(f"{name} must lie between 0 and 1, not {value!r}.")

    def wishes(self, model: Model) -> Array:
        """[part, jump or season; coefficient]: an sd, LEARN or ALWAYS."""
        usual = {"level": False, "trend": False, "swing": True} if self.transition == "ar" else {}
        jump = "auto" if self.finds_changes else bool(self.known_changes)
        rows = []
        for part, wish in (*((part, getattr(self, part)) for part in PARTS), ("jump", jump), ("season", self.season)):
            by_term = wish if isinstance(wish, Mapping) else {}
            default = usual.get(part, "auto") if by_term or wish == "auto" else wish
            rows.append(row := np.full(len(model.names), _wish(part, default)))
            for name, value in by_term.items():
                row[model.position(name, f"Drift's {part}")] = _wish(part, value)
        held = [self.constant] if isinstance(self.constant, str) else self.constant
        table = np.array(rows)
        table[:, [model.position(name, "Drift's constant") for name in held]] = 0.0
        return table

    @property
    def finds_changes(self) -> bool:
        return self.changes is True or (isinstance(self.changes, str) and self.changes == "auto")

    @property
    def known_changes(self) -> list[Any]:
        if self.finds_changes or self.changes is False or self.changes is None:
            return []
        return list(self.changes) if isinstance(self.changes, list | tuple | np.ndarray) else [self.changes]


def _wish(part: str, value: Any) -> float:
    if value is True or (isinstance(value, str) and value == "auto"):
        return ALWAYS if value is True else LEARN
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise RemtideError(f'Drift\'s {part} must be "auto", True, False or a standard deviation, not {value!r}.')
    return float(value)


@dataclass(frozen=True, eq=False)
class Prior:
    """Each sd is either exactly 0 or log-normal, between the least that the data could show and one unit."""

    off: Array  # the chance of exactly 0
    log_sd: Array  # [(mean, sd), part, coefficient]
    fixed: Array  # an sd, or NaN where it is learned
    shape: Array  # [(mean, sd), position]; an sd of 0 fixes it
    tied: bool  # all swings share one persistence

    @property
    def free(self) -> Array:
        return np.isnan(self.fixed)

    @property
    def free_shape(self) -> Array:
        free = self.shape[1] > 0
        free[PERSISTENCE + 1 : PERSISTENCE + self.off.shape[1]] &= not self.tied
        return free

    def cautious(self) -> "Prior":
        """The prior behind the bands: every level that may drift does, with a variance whose prior is about flat.

        Weak drift is easily mistaken for none, and a band that trusted that would be too narrow.
        """
        off, log_sd = self.off.copy(), self.log_sd.copy()
        off[LEVEL] = 0.0
        # This shift multiplies a log-normal density by the square of the standard deviation.
        log_sd[0, LEVEL] = log_sd[0, LEVEL] + 2 * log_sd[1, LEVEL] ** 2
        return replace(self, off=off, log_sd=log_sd)

    def start(self, jumps: Array) -> Setting:
        return Setting(
            np.where(self.free, np.exp(self.log_sd[0] - self.log_sd[1] / 2), self.fixed), self.shape[0], jumps
        )

    def with_shape(self, setting: Setting, values: Array) -> Setting:
        """Set the free part of the shape."""
        shape = setting.shape.copy()
        shape[self.free_shape] = values
        if self.tied:
            shape[PERSISTENCE : PERSISTENCE + self.off.shape[1]] = shape[PERSISTENCE]
        return replace(setting, shape=shape)


def make_prior(drift: Drift, wishes: Array, structure: Structure, batches: int, events: int, jumps: int) -> Prior:
    size, seasons = structure.size, len(structure.periods)
    parts = [*PARTS, *["jump"] * jumps, *["season"] * seasons]
    wishes = wishes[[*range(NOISE + 1), *[NOISE + 1] * jumps, *[NOISE + 2] * seasons]]
    pooled_error = max(events, 4) ** -0.5
    # The sd at which a part's whole movement equals the static fit's error, in units of that error.
    visible = {
        "level": 2 / batches**0.5,
        "trend": 0.4 / batches**0.5,
        "swing": 1.0,
        "noise": batches**0.25,
        "jump": 4,
        "season": 2,
    }
    low = np.log([min(visible[part] * pooled_error, 0.2) for part in parts])
    high = np.log([{"trend": 0.3, "jump": 3.0, "season": 2.0}.get(part, 1.0) for part in parts])
    log_sd = np.repeat(np.array([(low + high) / 2, np.maximum((high - low) / 3, 1.0)])[:, :, None], size, axis=2)
    off = np.array([_SURELY_OFF[part] for part in parts])[:, None] * (wishes == LEARN)
    fixed = np.where(wishes < 0, np.nan, wishes / structure.unit)
    learning = float((wishes < 0).any())

    def rate(given: float | None, usual: float, rows: int) -> tuple[float, float]:
        value = usual if given is None else given
        return math.log(value / (1 - value)), 1.2 * learning * (given is None and wishes[rows].any())

    shape = [
        (0.0, 2.0 * learning),
        (1.0, 2.0 * learning),
        rate(drift.damping, 0.88, 1),
        *[rate(drift.persistence, 0.7, 2)] * size,
    ]
    shape += [(2.0, learning), (-6.0, 2.0 * learning)] * seasons
    return Prior(off, log_sd, fixed, np.array(shape).T, tied=drift.transition != "ar")
