"""Small pieces of array arithmetic that several layers need."""

import math
import numbers
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from remtide.support.errors import RemtideError, check_count

Array: TypeAlias = NDArray[Any]

TINY = 1e-300  # a floor under a divisor, so that 0 over 0 is 0
_SEEDS = 2**63


def tail(level: float) -> float:
    """The probability left out on each side of a central interval."""
    if not isinstance(level, numbers.Real) or not 0 < level < 1:
        raise RemtideError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return (1 - level) / 2


def half_width(level: float, df: Array | float = math.inf) -> Any:
    """Half the width of an interval in standard errors, from a t distribution or by default the normal one."""
    if np.isinf(df).all():
        normal = -NormalDist().inv_cdf(tail(level))
        return np.full(np.shape(df), normal) if np.ndim(df) else normal
    from scipy.special import stdtrit

    return -stdtrit(df, tail(level))


def two_sided_p(z: Array, df: Array | float = math.inf) -> Array:
    if np.isinf(df).all():
        return np.array([math.erfc(abs(value) / math.sqrt(2)) for value in z])
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(z))


def within_runs(lengths: Array) -> Array:
    """0, 1, 2, ... along each of some runs, end to end."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def groups_of(labels: Array, count: int) -> list[Array]:
    """For each number below `count`, the positions that have it for their label, in order."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=count))[:-1])


def pair_keys(senders: Array, receivers: Array) -> Array:
    """One number for each dyad, which sorts by sender and then receiver."""
    return senders.astype(np.int64) << 32 | receivers


def pair_ends(keys: Array) -> tuple[Array, Array]:
    return keys >> 32, keys & 0xFFFFFFFF


def positions_in(ordered: Array, values: Array) -> Array:
    """Where each value stands among those that are in order, or -1."""
    if not len(ordered):
        return np.full(len(values), -1)
    positions = np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)
    return np.where(ordered[positions] == values, positions, -1)


def taken(values: Array, positions: Array, otherwise: float) -> Array:
    """The values at positions such as `positions_in` gives, and `otherwise` where that is -1."""
    return np.append(values, otherwise)[positions]


def generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else check_count("seed", seed, 0))


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(_SEEDS))


def new_seeds(rng: np.random.Generator, count: int) -> Array:
    return rng.integers(_SEEDS, size=count)


def square_root(cov: Array) -> Array:
    """R with R R' = cov, also where cov is singular or its scales differ widely."""
    scale = np.sqrt(np.maximum(np.diag(cov), 0))
    unit = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(cov / np.outer(unit, unit))
    return scale[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def record_type(*fields: tuple[str, str]) -> np.dtype:
    """Aligned, as the kernels need their records."""
    return np.dtype(list(fields), align=True)
