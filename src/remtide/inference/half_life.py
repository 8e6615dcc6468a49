"""A half-life estimated by profile likelihood. All terms with half_life="estimate" share it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.model import Model
from remtide.engine.accounts import Stages
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.inference.newton import NoEstimate, Problem, maximise
from remtide.inference.robust.jackknife import whitening
from remtide.inference.robust.static import Estimate, assess
from remtide.likelihoods.building import whole_likelihood
from remtide.support.arrays import Array, half_width
from remtide.support.errors import RemtideError
from remtide.support.progress import track

_LEVEL = 0.95
_GRID_POINTS = 12
_SHORTEST = 1 / 4  # of a tick, or of the usual wait between events
_LONGEST = 30  # times the span of the data
_FIT_TOLERANCE = 1e-6
# In the log half-life.
_ESTIMATE_TOLERANCE = 2e-3
_LIMIT_TOLERANCE = 5e-3
_FAILED = -1e300  # the log-likelihood at a half-life where there is no estimate
_DIFFERENCE = 0.05  # in the log half-life, on either side, for the statistics' derivative


@dataclass(frozen=True)
class HalfLife:
    """In the clock's unit. A limit of 0 or infinity means that the data do not bound it on that side."""

    estimate: float
    lower: float
    upper: float
    profile: list[tuple[float, float]]  # half-life, log-likelihood


class Profile:
    """The greatest log-likelihood at each log half-life, and the model at the best one."""

    def __init__(self, model: Model) -> None:
        from scipy.optimize import minimize_scalar

        if model.with_half_life(1.0).specification.terms == model.with_half_life(2.0).specification.terms:
            raise RemtideError(
                "No half-life can be estimated, because terms with unique=True do not fade. Use a window."
            )
        self._unsettled = model
        self._fits: dict[float, Evidence] = {}
        self._failures: dict[float, NoEstimate] = {}
        self._grid = _grid(model)
        logliks = [self._loglik(point) for point in track(self._grid, "Profiling the half-life", _GRID_POINTS)]
        if not self._fits:
            raise RemtideError(f"Cannot fit the model at any half-life: {self._failures[self._grid[0]]}")
        at = int(np.argmax(logliks))
        bracket = (self._grid[max(at - 1, 0)], self._grid[min(at + 1, _GRID_POINTS - 1)])
        minimize_scalar(
            lambda point: -self._loglik(point), bounds=bracket, method="bounded", options={"xatol": _ESTIMATE_TOLERANCE}
        )
        self._best = max(self._fits, key=self._loglik)
        self.model = model.with_half_life(math.exp(self._best))

    def _loglik(self, log_length: float) -> float:
        if log_length not in self._fits and log_length not in self._failures:
            likelihood = whole_likelihood(self._unsettled.with_half_life(math.exp(log_length)))
            try:
                self._fits[log_length] = maximise(Problem.of(likelihood), likelihood.first_guess(), _FIT_TOLERANCE)
            except NoEstimate as error:
                self._failures[log_length] = error
        return self._fits[log_length].loglik if log_length in self._fits else _FAILED

    def _limit(self, side: int, floor: float) -> float:
        """Where the profile falls to `floor`, below the estimate (side -1) or above it (side 1)."""
        from scipy.optimize import brentq

        inside = max((point for point in self._fits if self._loglik(point) > floor), key=lambda point: side * point)
        beyond = [point for point in (*self._grid, *self._fits) if side * point > side * inside]
        if not beyond:
            return side * math.inf
        outside = min(beyond, key=lambda point: side * point)
        return brentq(lambda point: self._loglik(point) - floor, inside, outside, xtol=_LIMIT_TOLERANCE)

    def interval(self, dispersion: float = 1.0) -> tuple[HalfLife, Array]:
        """The 95% interval, and what its width adds to the covariance of the other estimates.

        The likelihood ratio statistic is taken to be `dispersion` times a chi-square.
        """
        floor = self._loglik(self._best) - dispersion * half_width(_LEVEL) ** 2 / 2
        limits = [self._limit(side, floor) for side in (-1, 1)]
        # Along the profile the other estimates move with the half-life, which adds to their uncertainty.
        reached = np.clip(limits, self._grid[0], self._grid[-1])
        lower, upper = (self._fits[min(self._fits, key=lambda point: abs(point - limit))] for limit in reached)
        moved = (upper.coef - lower.coef) / (2 * half_width(_LEVEL))
        profile = [(math.exp(point), self._loglik(point)) for point in sorted(self._fits)]
        return HalfLife(math.exp(self._best), math.exp(limits[0]), math.exp(limits[1]), profile), np.outer(moved, moved)

    def dispersion(self) -> float:
        """How many times the model's variance of the log half-life its robust interval stands for.

        The log half-life enters like one more coefficient, whose statistic is the derivative of the log rate by it.
        """
        specification = self.model.specification
        size = specification.size
        coef = self._fits[self._best].coef
        bracketed, fading = _bracketed(self.model)
        likelihood = whole_likelihood(bracketed)

        # From the bracketed columns to (1, statistics, the central difference of the log rate).
        strengths = specification.with_offsets(coef)[fading]
        basis = np.eye(likelihood.size + 1, size + 2)
        basis[size + 1 :, -1] = np.concatenate([-strengths, strengths]) / (2 * _DIFFERENCE)

        point = np.pad(coef, (0, likelihood.size - size))
        stages = Stages.of(bracketed.specification)
        information = basis[1:, 1:].T @ stages.divided(likelihood.evaluate(point).information) @ basis[1:, 1:]
        white = whitening(information.sum(axis=0))
        accounts = (
            replace(piece.in_basis(stages, np.array([basis] * len(information))), uncentred=piece.uncentred[:, :1])
            for piece in likelihood.accounts(Parameters(point))
        )
        found = assess(bracketed, likelihood, Estimate(accounts, information, white @ white.T), "robust")
        for_few_clusters = (half_width(_LEVEL, found.df)[-1] / half_width(_LEVEL)) ** 2
        ratio = found.cov[-1, -1] / found.model_cov[-1, -1] * for_few_clusters
        return float(ratio) if np.isfinite(ratio) else 1.0


def _grid(model: Model) -> list[float]:
    """Log half-lives, from one at which only the last event counts to one at which nothing fades."""
    events = model.events
    end = model.period.end
    leading_strays, _ = events.strays
    # A stray first row must not make the usual wait look long.
    usual_wait = (end - events.records["time"][leading_strays]) / max(events.before(end), 4)
    shortest = _SHORTEST * (events.clock.resolution.size if events.clock.resolution else usual_wait)
    longest = _LONGEST * (end - events.time_range()[0])
    return np.linspace(math.log(shortest), math.log(longest), _GRID_POINTS).tolist()


def _bracketed(model: Model) -> tuple[Model, list[int]]:
    """The model with each term that has the estimated half-life twice more: at a shorter one, and at a longer.

    The positions of those terms come with it.
    """
    specification = model.specification
    assert specification.half_life is not None
    shorter = model.with_half_life(specification.half_life * math.exp(-_DIFFERENCE)).specification.terms
    longer = model.with_half_life(specification.half_life * math.exp(_DIFFERENCE)).specification.terms
    fading = [at for at, term in enumerate(specification.terms) if term != longer[at]]
    added = [replace(terms[at], offset=False) for terms in (shorter, longer) for at in fading]
    terms = tuple(sorted([*specification.terms, *added], key=lambda term: term.offset))
    return replace(model, specification=replace(specification, terms=terms)), fading


def settled(model: Model) -> Model:
    """The model with its half-life estimated, if it asks for that."""
    return Profile(model).model if model.specification.estimates_half_life else model
