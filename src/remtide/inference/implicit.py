"""Solving with a large positive definite matrix that is known only by its products.

A small one is written out. For a large one, systems are solved by conjugate gradients, and the diagonal of the inverse
and the determinant come from vectors of random signs (Hutchinson 1989; Ubaru, Chen and Saad 2017). Those are always the
same, so a fit is reproducible, and most of their error cancels between two models of one network.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.support.arrays import TINY, Array
from remtide.support.parallel import thread_map

_SMALL = 500  # rows, up to which the matrix is always written out
LARGE = 3000  # and beyond which it never is
_FEW_PROBES = 8
_MANY_PROBES = 256
_PROBES_AT_ONCE = 32
_RESIDUAL = 1e-8  # relative
_RESIDUAL_OF_PROBES = 1e-3
_MOST_ITERATIONS = 1000


@dataclass(frozen=True, eq=False)
class Implicit:
    times: Callable[[Array], Array]  # of [row, anything]
    scale: Array  # [row]: roughly the root of its diagonal

    @property
    def is_small(self) -> bool:
        """Whether it is written out, so that everything about it is exact."""
        return len(self.scale) <= _SMALL

    @cached_property
    def _scaled(self) -> Array:
        return self._scaled_times(np.eye(len(self.scale)))

    @cached_property
    def _scaled_inverse(self) -> Array:
        return np.linalg.inv(self._scaled)

    def _scaled_times(self, vectors: Array) -> Array:
        return self.times(vectors / self.scale[:, None]) / self.scale[:, None]

    def solve(self, right: Array) -> Array:
        """`right` is [row, system]."""
        scaled = right / self.scale[:, None]
        if self.is_small:
            return self._scaled_inverse @ scaled / self.scale[:, None]
        return self._conjugate_gradients(scaled, _RESIDUAL)[0] / self.scale[:, None]

    def rough_inverse_diagonal(self) -> Array:
        """The diagonal of the inverse. That of a large matrix is noisy, and good only for sums over many rows."""
        if self.is_small:
            return np.diag(self._scaled_inverse) / self.scale**2
        return self._probed(0, _FEW_PROBES)[0] / self.scale**2

    def inverse_diagonal_and_log_determinant(self) -> tuple[Array, float]:
        if len(self.scale) <= LARGE:
            from scipy.linalg import lapack

            root = np.linalg.cholesky(self._scaled)
            diagonal = (lapack.dtrtri(root, lower=True)[0] ** 2).sum(axis=0)
            log_determinant = 2 * np.log(np.diag(root)).sum()
        else:
            found = thread_map(lambda seed: self._probed(seed, _PROBES_AT_ONCE), range(_MANY_PROBES // _PROBES_AT_ONCE))
            diagonal = np.mean([each for each, _ in found], axis=0)
            log_determinant = np.mean([each for _, each in found])
        return diagonal / self.scale**2, float(log_determinant + 2 * np.log(self.scale).sum())

    def _probed(self, seed: int, count: int) -> tuple[Array, float]:
        """Estimates for the scaled matrix M: of the diagonal of its inverse, and of its log determinant."""
        probes = np.random.default_rng(seed).choice([-1.0, 1.0], (len(self.scale), count))
        solutions, lengths, turns = self._conjugate_gradients(probes, _RESIDUAL_OF_PROBES)
        log_determinants = []
        for length, turn in zip(lengths.T, turns.T, strict=True):
            # The steps of conjugate gradients give Lanczos's tridiagonal matrix, and that a rule of quadrature.
            lower = np.diag(1 / np.sqrt(length)) + np.diag(np.sqrt(turn / length)[:-1], -1)
            values, vectors = np.linalg.eigh(lower @ lower.T)
            log_determinants.append(len(self.scale) * vectors[0] ** 2 @ np.log(values))
        return (probes * solutions).mean(axis=1), float(np.mean(log_determinants))

    def _conjugate_gradients(self, right: Array, wanted: float) -> tuple[Array, Array, Array]:
        """The solutions, and each step's length and its share of the last direction, as [step, system]."""
        solutions = np.zeros_like(right)
        residuals = right.copy()
        directions = right.copy()
        squares = np.einsum("ij,ij->j", right, right)
        enough = wanted**2 * squares
        lengths = []
        turns = []
        for _ in range(_MOST_ITERATIONS):
            products = self._scaled_times(directions)
            lengths.append(squares / np.maximum(np.einsum("ij,ij->j", directions, products), TINY))
            solutions += lengths[-1] * directions
            residuals -= lengths[-1] * products
            before = squares
            squares = np.einsum("ij,ij->j", residuals, residuals)
            turns.append(squares / np.maximum(before, TINY))
            if (squares <= enough).all():
                break
            directions *= turns[-1]
            directions += residuals
        return solutions, np.array(lengths), np.array(turns)
