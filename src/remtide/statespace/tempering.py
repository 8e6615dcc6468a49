"""Evidence that counts for less, by as much as the batches' scores are more dispersed than the model allows."""

from dataclasses import dataclass

import numpy as np

from remtide.inference.robust.jackknife import matrix_power
from remtide.statespace.kernels.kalman import Observations
from remtide.support.arrays import TINY, Array


def centring(information: Array, has_baseline: bool) -> Array:
    """[..., coefficient, coefficient]: scores times this are those of statistics centred on their mean.

    The first is then the score of the overall rate, and the others are uncorrelated with it.
    """
    basis = np.zeros_like(information) + np.eye(information.shape[-1])
    if has_baseline:
        basis[..., 0, 1:] = -information[..., 0, 1:] / np.maximum(information[..., 0, :1], TINY)
    return basis


@dataclass(frozen=True, eq=False)
class Dispersion:
    """The variance of centred scores, as a multiple of their information."""

    white: Array  # centred scores times this have the pooled information for their unit
    ratio: Array  # [coefficient, coefficient] in those units; the identity under the model
    has_baseline: bool

    @property
    def typical(self) -> float:
        return float(np.median(np.linalg.eigvalsh(self.ratio)))

    def tempered(self, observations: Observations) -> Observations:
        """Each batch keeps its estimate, and its information H becomes H^(1/2) ratio^-1 H^(1/2)."""
        basis = centring(observations.information, self.has_baseline) @ self.white
        back = np.linalg.inv(basis)
        information = basis.mT @ observations.information @ basis
        root = matrix_power(information, 0.5)
        weight = back.mT @ root @ np.linalg.inv(self.ratio)
        gradient = weight @ matrix_power(information, -0.5) @ basis.mT @ observations.gradient[..., None]
        return observations._replace(gradient=gradient[..., 0], information=weight @ root @ back)
