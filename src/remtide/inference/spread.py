"""How far groups' effects spread about their mean, given a quadratic for each group's log-likelihood.

Group g has the coefficients mean + Z u_g, where Z picks the terms that vary and u_g is normal with covariance L L'.
With H its information, b its gradient at zero and A = (Z' H Z + (L L')^-1)^-1, integrating u_g out leaves a quadratic
in the mean, with

    information  M = H - H Z A Z' H        and gradient at zero  r = b - H Z A Z' b.

L maximises the restricted likelihood, in which the mean is integrated out too, times the prior of Chung, Gelman,
Rabe-Hesketh, Liu and Dorie (2015), which keeps the estimate off the boundary where a spread is 0 or a correlation 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.newton import invert
from remtide.support.arrays import Array

# The prior falls off beyond a spread of this many times a term's unit. That matters only where few groups inform it.
_WIDEST_SPREAD = 3.0
_LOG_SD_BOUNDS = (-12.0, 5.0)
_DIFFERENCE = 1e-4  # in the parameters of L, for second derivatives
_LEAST_CURVATURE = 0.25  # of the log posterior in any of those, so that a flat direction cannot swamp the errors


@dataclass(frozen=True)
class Quadratics:
    """Of the groups' log-likelihoods, about a centre that they share."""

    gradients: Array  # [group, coefficient]
    information: Array  # [group, coefficient, coefficient]
    varying: Array  # the positions of the coefficients that vary
    units: Array  # [varying]: a change in each that is large
    prior: Evidence  # of the mean, about the same centre


@dataclass(frozen=True)
class Spread:
    """All that follows from one L. Its `parameters` are its lower triangle in the units, with logs on the diagonal."""

    quadratics: Quadratics
    parameters: Array

    @staticmethod
    def first_guess(quadratics: Quadratics, share: float) -> "Spread":
        """With each sd that share of its unit."""
        rows, columns = np.tril_indices(len(quadratics.varying))
        return Spread(quadratics, np.where(rows == columns, np.log(share), 0.0))

    @cached_property
    def _standard_root(self) -> Array:
        root = np.zeros((len(self.quadratics.varying),) * 2)
        root[np.tril_indices(len(root))] = self.parameters
        np.fill_diagonal(root, np.exp(np.diag(root)))
        return root

    @cached_property
    def root(self) -> Array:
        return self.quadratics.units[:, None] * self._standard_root

    @property
    def cov(self) -> Array:
        """Of the groups' deviations."""
        return self.root @ self.root.T

    @cached_property
    def _inner(self) -> Array:
        """[group]: I + L' Z' H Z L"""
        varying = self.quadratics.varying
        return (
            np.eye(len(varying)) + self.root.T @ self.quadratics.information[:, varying[:, None], varying] @ self.root
        )

    @cached_property
    def conditional_covs(self) -> Array:
        """[group]: A, the covariance of its deviation if the mean were known."""
        return self.root @ np.linalg.solve(self._inner, self.root.T[None])

    @cached_property
    def shrinking(self) -> Array:
        """[group]: A Z' H, how much of a change in the mean its deviation undoes."""
        return self.conditional_covs @ self.quadratics.information[:, self.quadratics.varying]

    @cached_property
    def information(self) -> Array:
        """[group]: M"""
        information = self.quadratics.information
        return information - information[:, :, self.quadratics.varying] @ self.shrinking

    @cached_property
    def _gradients(self) -> Array:
        """[group]: r"""
        gradients = self.quadratics.gradients
        return gradients - np.einsum("gvp,gv->gp", self.shrinking, gradients[:, self.quadratics.varying])

    @cached_property
    def mean_cov(self) -> Array:
        """If L were known."""
        return invert(self.information.sum(axis=0) + self.quadratics.prior.information)

    @cached_property
    def mean(self) -> Array:
        return self.mean_cov @ (self._gradients.sum(axis=0) + self.quadratics.prior.gradient)

    @cached_property
    def scores(self) -> Array:
        """[group, coefficient]: for the mean, at its estimate."""
        return self._gradients - self.information @ self.mean

    @cached_property
    def deviations(self) -> Array:
        """[group, varying]"""
        return self.scores[:, self.quadratics.varying] @ self.cov

    @property
    def coefs(self) -> Array:
        """[group, coefficient]"""
        coefs = np.tile(self.mean, (len(self.scores), 1))
        coefs[:, self.quadratics.varying] += self.deviations
        return coefs

    @cached_property
    def log_volumes(self) -> float:
        """What integrating the deviations out takes from the log-likelihood, beside their prior's own term."""
        return float(np.linalg.slogdet(self._inner)[1].sum()) / 2

    def log_posterior(self) -> tuple[float, Array]:
        """Of the parameters, without its constant, and its gradient."""
        varying = self.quadratics.varying
        own = self.quadratics.gradients[:, varying]
        root = self._standard_root
        value = np.einsum("gv,gvw,gw->", own, self.conditional_covs, own) / 2 - self.log_volumes
        value += self.mean @ np.linalg.solve(self.mean_cov, self.mean) / 2 + np.linalg.slogdet(self.mean_cov)[1] / 2
        value += np.log(np.diag(root)).sum() - (root**2).sum() / (2 * _WIDEST_SPREAD**2)

        scores = self.scores[:, varying]
        rows = self.information[:, varying]
        by_cov = scores.T @ scores - rows[:, :, varying].sum(axis=0) + (rows @ self.mean_cov @ rows.mT).sum(axis=0)
        by_root = self.quadratics.units[:, None] * (by_cov @ self.root) - root / _WIDEST_SPREAD**2
        np.fill_diagonal(by_root, np.diag(by_root) * np.diag(root) + 1)
        return float(value), by_root[np.tril_indices(len(root))]

    def likeliest(self) -> "Spread":
        """The maximum, from here."""
        from scipy.optimize import minimize

        def loss(parameters: Array) -> tuple[float, Array]:
            value, gradient = Spread(self.quadratics, parameters).log_posterior()
            return (at_start - value) / groups, -gradient / groups

        at_start, _ = self.log_posterior()
        groups = len(self.scores)
        rows, columns = np.tril_indices(len(self.quadratics.varying))
        bounds = [_LOG_SD_BOUNDS if row == column else (-100, 100) for row, column in zip(rows, columns, strict=True)]
        options = {"gtol": 1e-3 / groups, "ftol": 1e-13}
        return Spread(self.quadratics, minimize(loss, self.parameters, jac=True, bounds=bounds, options=options).x)

    def sensitivities(self) -> tuple[Array, Array, Array]:
        """How the mean, the groups' coefficients and the log sds move when the parameters move by a standard error.

        Each has a first axis for as many independent such moves as there are parameters.
        """
        nudged = (
            Spread(self.quadratics, self.parameters + _DIFFERENCE * unit) for unit in np.eye(len(self.parameters))
        )
        here = self._results()
        slopes = zip(
            *([(new - old) / _DIFFERENCE for new, old in zip(each._results(), here, strict=True)] for each in nudged),
            strict=True,
        )
        curvature, *moves = (np.array(each) for each in slopes)
        values, vectors = np.linalg.eigh(-(curvature + curvature.T) / 2)
        steps = vectors / np.sqrt(np.maximum(values, _LEAST_CURVATURE))
        of_mean, of_groups, of_sds = (np.tensordot(steps.T, each, axes=1) for each in moves)
        return of_mean, of_groups, of_sds

    def _results(self) -> tuple[Array, ...]:
        return self.log_posterior()[1], self.mean, self.coefs, np.log(np.diag(self.cov)) / 2
