"""Shrinkage priors, on a scale that the terms' units do not affect."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, cast, get_args

import numpy as np

from remtide.effects.specification import Specification
from remtide.inference.kernels import shrinkage
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.support.aliases import Names
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_choice, listing

PriorName: TypeAlias = Literal["normal", "student_t", "ridge", "lasso", "horseshoe"]
FAMILIES: tuple[str, ...] = get_args(PriorName)
_OTHER_NAMES = {
    "t": "student_t",
    "student": "student_t",
    "regularised_horseshoe": "horseshoe",
    "regularized_horseshoe": "horseshoe",
}

# The distribution of the scale that all shrunk terms share, and of each one's own, for the priors that have such.
_SHARED_SCALE = {"ridge": shrinkage.HALF_NORMAL, "lasso": shrinkage.HALF_NORMAL, "horseshoe": shrinkage.HALF_CAUCHY}
_OWN_SCALE = {"student_t": shrinkage.STUDENT, "lasso": shrinkage.LAPLACE, "horseshoe": shrinkage.HALF_CAUCHY}

FIXED_SCALE = 2.5
EXEMPT_SCALE = 10.0
_FLAT_SCALE = 1e8  # of the baseline
_LARGEST_SETTING = 1e6
_USUALLY_MATTERING = 1 / 4  # of the terms
_MOST_MATTERING = 0.9
_ONLY_ROUNDING = 1e-13  # a variance, as a share of the squared mean


@dataclass(frozen=True)
class Prior:
    """A prior on each coefficient times its term's standard deviation.

    Args:
        family: "normal" and "student_t" have a fixed scale. "ridge" (normal), "lasso" (Laplace) and
            "horseshoe" learn theirs.
        scale: The fixed scale (default 2.5), or that of the learned one's prior: half-normal (default 1), and
            for the horseshoe half-Cauchy (default expected / (terms - expected) / sqrt(events)).
        df: Student's degrees of freedom.
        expected: For the horseshoe, how many terms are thought to matter (default a quarter).
        slab: The horseshoe's largest standard deviation; infinity gives the original horseshoe.

    Example:
        >>> rt.Prior("horseshoe", expected=2).family
        'horseshoe'
    """

    family: PriorName = "horseshoe"
    scale: float | None = None
    df: float = 3.0
    expected: float | None = None
    slab: float = 2.0

    def __post_init__(self) -> None:
        check_choice("prior", self.family, FAMILIES)
        for name in ("scale", "df", "expected", "slab"):
            value = getattr(self, name)
            most = math.inf if name == "slab" else _LARGEST_SETTING
            if value is not None and not (isinstance(value, numbers.Real) and 0 < float(value) <= most):
                raise RemtideError(f"The prior's {name} must be a positive number, not {value!r}.")


@dataclass(frozen=True)
class PriorLayout:
    """The prior as `kernels.shrinkage` takes it."""

    coefficients: Array  # of COEFFICIENT: the coefficients, followed by any random effects
    distributions: Array  # [log scale]; those of the random effects come last
    df: float


def as_prior(prior: Prior | str) -> Prior:
    if isinstance(prior, Prior):
        return prior
    name = str(prior).lower().replace("-", "_")
    return Prior(cast(PriorName, _OTHER_NAMES.get(name, name)))


def shrunk_terms(specification: Specification, exempt: Names | None) -> Array:
    """[coefficient]: whether a prior or penalty shrinks it. The baseline is not, and a curve has its own penalty."""
    shrunk = np.array([not specification.is_baseline(at) for at in range(specification.size)])
    shrunk &= ~specification.is_of_a_curve
    for name in [exempt] if isinstance(exempt, str) else exempt or ():
        if name not in [smooth.name for smooth in specification.free_smooths]:
            shrunk[specification.position(name, "exempt")] = False
    return shrunk


def term_scales(likelihood: AnyLikelihood, batch: int | None = None) -> Array:
    """Each term's standard deviation, over the candidates or over the events, whichever is larger.

    A rare statistic varies little over all dyads however much it matters, and one that no event has
    does not vary over the events.
    """
    specification = likelihood.specification
    events = likelihood.count(batch)
    information = replace(likelihood, penalty=None).evaluate(likelihood.first_guess(batch), batch).information
    variance = np.diag(information) / events
    if specification.has_baseline:
        # Where the rate is modelled, the information holds second moments that are not centred.
        moments = information / information[0, 0]
        beside_baseline = specification.stages[: likelihood.size] == specification.stages[0]
        variance = np.where(beside_baseline, np.diag(moments) - moments[0] ** 2, variance)
        variance[0] = 1.0
    means = likelihood.statistic_sums(batch)[: likelihood.size] / events
    is_flat = variance <= _ONLY_ROUNDING * means**2
    if is_flat.any():
        names = listing(specification.names[at] for at in np.flatnonzero(is_flat))
        raise RemtideError(
            f"{names} never differs between the candidates, so the data say nothing of it. Leave it out."
        )
    return np.sqrt(np.maximum(variance, likelihood.sample(batch).var(axis=0)))


def prior_layout(
    prior: Prior, shrunk: Array, flat_first: bool, groups: Array, events: int, mode: Array, information: Array
) -> PriorLayout:
    """For the coefficients, followed by random effects in `groups`. The likelihood has this mode and information."""
    size = len(shrunk) + len(groups)
    table = np.zeros(size, shrinkage.COEFFICIENT)
    table["scale"] = EXEMPT_SCALE
    table["slab"] = np.inf
    table["local"] = -1
    table["group"] = -1
    table["estimate"] = mode
    table["variance"] = np.diag(np.linalg.inv(information))
    if flat_first:
        table["scale"][0] = _FLAT_SCALE
    distributions: list[int] = []

    def share_a_scale(members: Array, distribution: int) -> None:
        table["group"][members] = size + len(distributions)
        distributions.append(distribution)

    members = np.flatnonzero(shrunk)
    table["scale"][members] = _scale(prior, len(members), events)
    if prior.family in _SHARED_SCALE and len(members):
        share_a_scale(members, _SHARED_SCALE[prior.family])
    if prior.family in _OWN_SCALE:
        table["local"][members] = size + len(distributions) + np.arange(len(members))
        distributions += [_OWN_SCALE[prior.family]] * len(members)
    if prior.family == "horseshoe":
        table["slab"][members] = prior.slab
    for group in np.unique(groups):
        members = len(shrunk) + np.flatnonzero(groups == group)
        table["scale"][members] = 1.0
        share_a_scale(members, shrinkage.HALF_NORMAL)
    return PriorLayout(table, np.array(distributions, np.int64), float(prior.df))


def _scale(prior: Prior, terms: int, events: int) -> float:
    if prior.scale is not None:
        return prior.scale
    if prior.family not in _SHARED_SCALE:
        return FIXED_SCALE
    if prior.family != "horseshoe" or not terms:
        return 1.0
    # Piironen and Vehtari's choice, from how many terms are thought to matter.
    expected = min(prior.expected or _USUALLY_MATTERING * terms, _MOST_MATTERING * terms)
    return expected / (terms - expected) / events**0.5
