"""Shrinkage priors, on a scale that the terms' units do not affect."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from remtide.effects.model import Model
from remtide.inference.kernels import shrinkage
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_choice, listing

FAMILIES = ("normal", "student_t", "ridge", "lasso", "horseshoe")
EXEMPT_SCALE = 10.0
_FLAT_SCALE = 1e8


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
    """

    family: str = "horseshoe"
    scale: float | None = None
    df: float = 3.0
    expected: float | None = None
    slab: float = 2.0

    def __post_init__(self) -> None:
        check_choice("prior", self.family, FAMILIES)
        for name in ("scale", "df", "expected", "slab"):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, numbers.Real) and 0 < float(value) <= (math.inf if name == "slab" else 1e6)
            ):
                raise RemtideError(f"The prior's {name} must be a positive number, not {value!r}.")

    def scale_for(self, terms: int, events: int) -> float:
        if self.scale is not None or self.family != "horseshoe":
            return self.scale or (2.5 if self.family in ("normal", "student_t") else 1.0)
        expected = min(self.expected or terms / 4, 0.9 * terms)
        return expected / (terms - expected) / events**0.5 if terms else 1.0


def as_prior(prior: Any) -> Prior:
    if isinstance(prior, Prior):
        return prior
    name = str(prior).lower().replace("-", "_")
    return Prior(
        {
            "t": "student_t",
            "student": "student_t",
            "regularised_horseshoe": "horseshoe",
            "regularized_horseshoe": "horseshoe",
        }.get(name, name)
    )


def shrunk_terms(model: Model, exempt: Any) -> Array:
    """Which coefficients a prior or penalty shrinks. The baseline is never among them."""
    shrunk = np.arange(len(model.names)) >= model.has_baseline
    shrunk[[model.position(name, "exempt") for name in ([exempt] if isinstance(exempt, str) else exempt or ())]] = False
    return shrunk


def term_scales(likelihood: Likelihood, batch: int | None = None) -> Array:
    """Each term's standard deviation, over the candidates or over the events, whichever is larger.

    A rare statistic varies little over all dyads however much it matters, and one that no event has
    does not vary over the events.
    """
    model, events = likelihood.model, likelihood.count(batch)
    null = likelihood.evaluate(likelihood.first_guess(batch), batch).information
    variance = np.diag(null) / events
    rounding = 1e-13 * (likelihood.statistic_sums(batch)[: likelihood.size] / events) ** 2
    if model.has_baseline:
        rated = likelihood.model.stages[: likelihood.size] == model.terms[0].stage
        variance = np.where(rated, np.diag(null) / null[0, 0] - (null[0] / null[0, 0]) ** 2, variance)
        variance[0] = 1.0
    if (flat := variance <= rounding).any():
        names = listing(name for name, constant in zip(model.names, flat, strict=True) if constant)
        raise RemtideError(
            f"{names} never differs between the candidates, so the data say nothing of it. Leave it out."
        )
    return np.sqrt(np.maximum(variance, likelihood.sample(batch).var(axis=0)))


def prior_layout(
    prior: Prior, shrunk: Array, flat_first: bool, groups: Array, events: int, mode: Array, information: Array
) -> tuple[Array, Array]:
    """The kernel's table for coefficients followed by random effects in `groups`, and the family of each scale."""
    size = len(shrunk) + len(groups)
    layout = np.zeros(size, shrinkage.COEFFICIENT)
    layout["scale"], layout["slab"], layout["local"], layout["group"] = EXEMPT_SCALE, np.inf, -1, -1
    layout["scale"][: int(flat_first)] = _FLAT_SCALE
    layout["estimate"], layout["variance"] = mode, np.diag(np.linalg.inv(information))
    families: list[int] = []

    def learn_scale(members: Array, family: int) -> None:
        layout["group"][members] = size + len(families)
        families.append(family)

    members = np.flatnonzero(shrunk)
    layout["scale"][members] = prior.scale_for(len(members), events)
    if prior.family in ("ridge", "lasso", "horseshoe") and len(members):
        learn_scale(members, shrinkage.HALF_CAUCHY if prior.family == "horseshoe" else shrinkage.HALF_NORMAL)
    if local := {"student_t": shrinkage.STUDENT, "lasso": shrinkage.LAPLACE, "horseshoe": shrinkage.HALF_CAUCHY}.get(
        prior.family
    ):
        layout["local"][members] = size + len(families) + np.arange(len(members))
        families += [local] * len(members)
    layout["slab"][members] = prior.slab if prior.family == "horseshoe" else np.inf
    for group in np.unique(groups):
        members = len(shrunk) + np.flatnonzero(groups == group)
        layout["scale"][members] = 1.0
        learn_scale(members, shrinkage.HALF_NORMAL)
    return layout, np.array(families, np.int64)
