"""What a component of the state has to say about itself.

A component has two kinds of hyperparameter. Its `sd`, one for each coefficient, says how much it moves that
coefficient. Its `shape` is any further numbers, such as a persistence, each on an unbounded scale.

Three components are known by name elsewhere: `Level` comes first in every state, and the learning chooses how many of
`Season` and `Change` there are. The filter, the learning, forecasts, the summary and the saved file take any other as
it comes.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, NamedTuple

import numpy as np

from remtide.statespace.drift import Drift, Movement, MovementByTerm
from remtide.support.arrays import Array

_LOGIT_PRIOR_SD = 1.2  # of a share that is left after a batch


class Shock(Enum):
    """Where a component's shock goes. That is one normal vector over the coefficients, with the component's `sd`.

    Its elements are correlated as `coupling.py` describes.
    """

    OWN_STATES = auto()  # of which the component then has one for each coefficient
    LEVELS_ONCE = auto()  # at one batch, which is a hyperparameter too
    COEFFICIENTS = auto()  # of one batch, without entering the state
    NONE = auto()


class Equations(NamedTuple):
    """How a component's own states move, under a given shape. Each array is [own state]."""

    decay: Array | float = 1.0  # the share that is left after a batch
    lasting: Array | bool = False  # whether it belongs to the lasting path
    # Independent variances, beside the shock: before the first batch, and what each batch adds. Both are multiples of
    # the squared `sd` of the coefficient that the state loads on. Without the first there are none.
    first_variances: Array | None = None
    variances: Array | float = 0.0
    is_stationary: bool = False  # before the first batch, the shocks have already gone on for ever
    discount: float = 1.0  # the share of the information on the whole state that is left after a batch


@dataclass(frozen=True)
class ShapePrior:
    """A normal prior on some consecutive entries of a component's shape, which share one value."""

    mean: float
    sd: float  # 0 fixes them
    entries: int = 1
    is_optimised: bool = True  # otherwise the mode leaves them at the mean, and only the draws vary them


class Component:
    """The defaults are those of a random walk. Standard deviations are in the units of `structure.py`."""

    kind: ClassVar[str]
    shock: ClassVar[Shock] = Shock.OWN_STATES
    feeds_level: ClassVar[bool] = False  # its states are added to the levels at each batch
    chance_off: ClassVar[float] = 0.5  # the prior probability that it does not move a coefficient at all
    largest_sd: ClassVar[float] = 1.0  # that is still plausible

    @property
    def name(self) -> str:
        """Unique within a state. It is saved."""
        return self.kind

    @property
    def phrase(self) -> str:
        """What a summary says of a coefficient that it moves. If it is empty, nothing is said."""
        return ""

    @classmethod
    def asked(cls, drift: Drift) -> MovementByTerm:
        """The option of `Drift` that governs it."""
        raise NotImplementedError

    @classmethod
    def unasked(cls, drift: Drift) -> Movement:
        """What it does where that option is "auto", or leaves a term out."""
        return "auto"

    def least_visible_sd(self, batches: int) -> float:
        """About the least sd that the data could show, in units of the static fit's standard error.

        It is the lower end of a prior that spans several powers of ten, so only its order of magnitude matters.
        """
        return 1.0

    def shape_priors(self, drift: Drift, size: int, moves: bool) -> list[ShapePrior]:
        """For a model of `size` coefficients. `moves` is False if `drift` lets it move none of them."""
        return []

    def loads_on(self, size: int) -> Array:
        """[own state]: the coefficient that it belongs to."""
        return np.arange(size if self.shock is Shock.OWN_STATES else 0)

    def loadings(self, phase: Array) -> Array | float:
        """[batch, own state]: what it is multiplied by in that coefficient."""
        return 1.0

    def equations(self, shape: Array) -> Equations:
        return Equations()

    def shape_gradient(self, by_log_first_variances: Array, by_log_variances: Array) -> Array | None:
        """The derivative by its shape, from those by the logs of its independent variances.

        With None, it is taken by differences, at the cost of one run of the filter for each number.
        """
        return None


def logistic(value: Array) -> Array:
    return 1 / (1 + np.exp(-value))


def share_prior(given: float | None, usual: float, moves: bool) -> tuple[float, float]:
    """The mean and the sd of the logit of a share, which is fixed if the user gave it."""
    share = usual if given is None else given
    return math.log(share / (1 - share)), _LOGIT_PRIOR_SD if moves and given is None else 0.0
