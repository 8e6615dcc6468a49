"""Learning how smooth each curve is, by its marginal likelihood (REML) on the log-likelihood's quadratic.

A curve's roughness is a vector u = R coef, which gets a normal prior of precision `weight`. With everything else
integrated out, the data say of u what a precision D and a linear term g do. In the eigenvectors of D, with eigenvalues
d, the log marginal likelihood is up to a constant

    the sum of (log(weight / (weight + d)) + g^2 / (dispersion (weight + d))) / 2,

and the curve has the sum of d / (weight + d) degrees of freedom beyond its straight line.
"""

from dataclasses import dataclass, replace

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.newton import invert
from remtide.inference.robust.errors import Uncertainty
from remtide.inference.robust.jackknife import matrix_power, whitening
from remtide.likelihoods.penalty import Penalty
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.support.arrays import TINY, Array

# The weights that are tried, as multiples of the largest d. The last leaves a thousandth of a degree of freedom.
_RELATIVE_WEIGHTS = np.exp(np.arange(-22.0, 7.0, 0.02))
_FIRST_RELATIVE_WEIGHT = 1e-3
_SWEEPS = 3  # through the curves, since each one's weight depends a little on the others'


@dataclass(frozen=True, eq=False)
class _Smoothing:
    """The penalty on one curve."""

    columns: Array
    roughnesses: list[Array]  # the matrices R among which the data choose
    chosen: int
    weight: float
    dispersion: float = 1.0

    @property
    def precision(self) -> Array:
        roughness = self.roughnesses[self.chosen]
        return self.weight * roughness.T @ roughness


@dataclass(frozen=True)
class _Profile:
    """What the data say of one curve under one matrix R, at each of the weights that are tried."""

    weights: Array
    logliks: Array  # [weight]: marginal
    information: Array  # d
    linear: Array  # g
    loadings: Array  # [coefficient, direction]: how the estimates move with u
    straight: Array  # [coefficient]: the estimates at u = 0

    def means(self) -> Array:
        """[weight, coefficient]"""
        return self.straight + self.linear / (self.weights[:, None] + self.information) @ self.loadings.T


@dataclass(frozen=True, eq=False)
class Smoothness:
    """Wherever a method takes `evidence`, it is that of the likelihood with this penalty in it."""

    ridge: Array  # [coefficient]: the precision of a weak prior about 0, which is part of the penalty too
    curves: tuple[_Smoothing, ...]

    @staticmethod
    def first_guess(likelihood: AnyLikelihood, prior_events: float) -> "Smoothness":
        """A few degrees of freedom for each curve, and a ridge that is worth so many events, judged by some of them."""
        sample = likelihood.sample(None)
        information = sample.T @ sample * (likelihood.count(None) / len(sample))
        curves = []
        for smooth in likelihood.specification.free_smooths:
            assert smooth.basis is not None
            columns = np.array(smooth.columns)
            roughnesses = smooth.basis.roughnesses()
            inverse = np.linalg.pinv(roughnesses[0])
            total = float(np.trace(inverse.T @ information[np.ix_(columns, columns)] @ inverse))
            curves.append(_Smoothing(columns, roughnesses, 0, _FIRST_RELATIVE_WEIGHT * total or 1.0))
        squares = (sample**2).mean(axis=0)
        ridge = prior_events * np.where(squares > 0, squares, 1.0)
        if likelihood.specification.has_baseline:
            ridge[0] = 0.0
        return Smoothness(ridge, tuple(curves))

    @property
    def size(self) -> int:
        return len(self.ridge)

    @property
    def penalty(self) -> Penalty | None:
        if not (self.curves or self.ridge.any()):
            return None
        precision = np.diag(self.ridge)
        score_variance = np.diag(self.ridge)
        for curve in self.curves:
            block = np.ix_(curve.columns, curve.columns)
            precision[block] += curve.precision
            score_variance[block] += curve.dispersion * curve.precision
        return Penalty(precision, score_variance)

    def unpenalised(self, evidence: Evidence) -> Evidence:
        return evidence + -self.penalty.evidence if self.penalty else evidence

    def likeliest(self, evidence: Evidence) -> "Smoothness":
        data = self.unpenalised(evidence)
        found = self
        for _ in range(_SWEEPS if len(self.curves) > 1 else 1):
            for at, curve in enumerate(found.curves):
                profiles = found._profiles(data, at)
                chosen = int(np.argmax([profile.logliks.max() for profile in profiles]))
                weight = float(profiles[chosen].weights[profiles[chosen].logliks.argmax()])
                found = found._with(at, replace(curve, chosen=chosen, weight=weight))
        return found

    def _with(self, at: int, curve: _Smoothing) -> "Smoothness":
        return replace(self, curves=(*self.curves[:at], curve, *self.curves[at + 1 :]))

    def _profiles(self, data: Evidence, at: int) -> list[_Profile]:
        """One curve's profile under each of its matrices R, with the other curves' penalties as they are."""
        curve = self.curves[at]
        others = self._with(at, replace(curve, weight=0.0)).penalty
        assert others is not None
        quadratic = (data + others.evidence).at(np.zeros(self.size))
        return [_profile(quadratic, curve, roughness) for roughness in curve.roughnesses]

    def degrees_of_freedom(self, evidence: Evidence) -> tuple[float, ...]:
        """Each curve's effective degrees of freedom."""
        cov = invert(evidence.information)
        taken = [(cov[np.ix_(curve.columns, curve.columns)] * curve.precision).sum() for curve in self.curves]
        return tuple(len(curve.columns) - float(each) for curve, each in zip(self.curves, taken, strict=True))

    def set_against(self, uncertainty: Uncertainty) -> "Smoothness":
        """With each curve's dispersion as these errors show it, so that bursts and odd actors do not pass for bends."""
        assert self.penalty is not None
        model_cov = uncertainty.model_cov
        of_scores = np.diag(uncertainty.cov - self.penalty.bias_cov(model_cov))
        expected = np.diag(model_cov - model_cov @ self.penalty.precision @ model_cov)
        ratios = of_scores / np.maximum(expected, TINY)
        curves = [replace(curve, dispersion=max(float(np.median(ratios[curve.columns])), 1.0)) for curve in self.curves]
        return replace(self, curves=tuple(curves))

    def added_cov(self, evidence: Evidence) -> Array:
        """What the estimates' covariance gains because the weights are not known.

        It matters most where the likeliest curve is a straight line, whose own band would allow for no bend at all.
        Each weight is averaged over under a prior that is even in the curve's degrees of freedom.
        """
        data = self.unpenalised(evidence)
        white = whitening(evidence.information)
        restoring = evidence.information @ white
        added = np.zeros((self.size, self.size))
        for at, curve in enumerate(self.curves):
            profiles = self._profiles(data, at)
            largest = max(profile.logliks.max() for profile in profiles)
            chosen = profiles[curve.chosen]
            moments = np.zeros_like(added)
            total = 0.0
            for profile in profiles:
                precisions = profile.weights[:, None] + profile.information
                prior = (profile.weights[:, None] * profile.information / precisions**2).sum(axis=1)
                chances = prior * np.exp(profile.logliks - largest)
                moves = profile.means() - evidence.coef
                variances = curve.dispersion * chances @ (1 / precisions)
                moments += moves.T * chances @ moves + profile.loadings * variances @ profile.loadings.T
                total += chances.sum()
            at_the_mode = chosen.loadings * curve.dispersion / (curve.weight + chosen.information) @ chosen.loadings.T
            if total > 0:
                added += white @ matrix_power(restoring.T @ (moments / total - at_the_mode) @ restoring, 1) @ white.T
        return added


def _profile(quadratic: Evidence, curve: _Smoothing, roughness: Array) -> _Profile:
    """`quadratic` is described at 0, and has no penalty on this curve."""
    size = len(quadratic.coef)
    rank = len(roughness)
    # The coefficients are `of_rough` u plus `of_rest` times all that has no penalty here.
    of_rough = np.zeros((size, rank))
    of_rough[curve.columns] = np.linalg.pinv(roughness)
    straight_lines = np.zeros((size, len(curve.columns) - rank))
    straight_lines[curve.columns] = np.linalg.svd(roughness)[2][rank:].T
    of_rest = np.hstack([straight_lines, np.delete(np.eye(size), curve.columns, axis=1)])

    cov_if_straight = np.zeros((size, size))
    if of_rest.size:
        cov_if_straight = of_rest @ invert(of_rest.T @ quadratic.information @ of_rest) @ of_rest.T
    loadings = of_rough - cov_if_straight @ quadratic.information @ of_rough
    information, directions = np.linalg.eigh(loadings.T @ quadratic.information @ loadings)
    information = np.maximum(information, 0.0)
    loadings = loadings @ directions
    linear = quadratic.gradient @ loadings

    weights = max(information[-1], TINY) * _RELATIVE_WEIGHTS
    precisions = weights[:, None] + information
    logliks = (np.log(weights[:, None] / precisions) + linear**2 / (curve.dispersion * precisions)).sum(axis=1) / 2
    return _Profile(weights, logliks, information, linear, loadings, cov_if_straight @ quadratic.gradient)
