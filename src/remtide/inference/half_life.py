"""A half-life estimated by profile likelihood. All terms with half_life="estimate" share it."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from remtide.effects.columns import Term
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

        self._unsettled = model
        self._fits: dict[float, Evidence] = {}
        self._failures: dict[float, NoEstimate] = {}
        events = model.events
        span = model.period.end - events.time_range()[0]
        tick = events.clock.resolution.size if events.clock.resolution else None
        # A stray first row must not make the usual wait look long.
        usual_wait = (model.period.end - events.records["time"][events.strays[0]]) / max(
            events.before(model.period.end), 4
        )
        self._grid = np.linspace(math.log((tick or usual_wait) / 4), math.log(30 * span), _GRID_POINTS).tolist()
        at = int(
            np.argmax([self._loglik(point) for point in track(self._grid, "Profiling the half-life", _GRID_POINTS)])
        )
        if not self._fits:
            raise RemtideError(f"Cannot fit the model at any half-life: {self._failures[self._grid[0]]}")
        bracket = self._grid[max(at - 1, 0)], self._grid[min(at + 1, _GRID_POINTS - 1)]
        minimize_scalar(lambda point: -self._loglik(point), bounds=bracket, method="bounded", options={"xatol": 2e-3})
        self._best = max(self._fits, key=self._loglik)
        self.model = replace(model, half_life=math.exp(self._best))

    def _loglik(self, log_length: float) -> float:
        if log_length not in self._fits and log_length not in self._failures:
            likelihood = whole_likelihood(replace(self._unsettled, half_life=math.exp(log_length)))
            try:
                self._fits[log_length] = maximise(Problem.of(likelihood), likelihood.first_guess(), 1e-6)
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
        return brentq(lambda point: self._loglik(point) - floor, inside, outside, xtol=5e-3)

    def interval(self, dispersion: float = 1.0) -> tuple[HalfLife, Array]:
        """The 95% interval, and what its width adds to the covariance of the other estimates.

        The likelihood ratio statistic is taken to be `dispersion` times a chi-square.
        """
        floor = self._loglik(self._best) - dispersion * half_width(_LEVEL) ** 2 / 2
        limits = [self._limit(side, floor) for side in (-1, 1)]
        # Along the profile the other estimates move with the half-life, which adds to their uncertainty.
        reached = np.clip(limits, self._grid[0], self._grid[-1])
        lower, upper = (self._fits[min(self._fits, key=lambda point: abs(point - limit))] for limit in reached)
        swing = (upper.coef - lower.coef) / (2 * half_width(_LEVEL))
        profile = [(math.exp(point), self._loglik(point)) for point in sorted(self._fits)]
        return HalfLife(math.exp(self._best), math.exp(limits[0]), math.exp(limits[1]), profile), np.outer(swing, swing)

    def dispersion(self) -> float:
        """How many times the model's variance of the log half-life its robust interval stands for.

        The log half-life enters like one more coefficient, whose statistic is the derivative of the log rate by it.
        """
        model = self.model
        size = len(model.names)
        coef = self._fits[self._best].coef
        bracketed = _Bracketed(*(getattr(model, each.name) for each in fields(model)), original=model)
        likelihood = whole_likelihood(bracketed)
        strengths = np.append(coef, np.ones(len(model.terms) - size))[bracketed.fading]
        basis = np.eye(likelihood.size + 1, size + 2)
        basis[size + 1 :, -1] = np.concatenate([-strengths, strengths]) / (2 * _DIFFERENCE)
        point = np.pad(coef, (0, likelihood.size - size))
        stages = Stages.of(bracketed)
        information = basis[1:, 1:].T @ stages.divided(likelihood.evaluate(point).information) @ basis[1:, 1:]
        white = whitening(information.sum(axis=0))
        accounts = (
            replace(piece.in_basis(stages, np.array([basis] * len(information))), uncentred=piece.uncentred[:, :1])
            for piece in likelihood.accounts(Parameters(point))
        )
        found = assess(likelihood, Estimate(accounts, information, white @ white.T), "robust")
        ratio = (
            found.cov[-1, -1] / found.model_cov[-1, -1] * (half_width(_LEVEL, found.df)[-1] / half_width(_LEVEL)) ** 2
        )
        return float(ratio) if np.isfinite(ratio) else 1.0


@dataclass(frozen=True, eq=False)
class _Bracketed(Model):
    """A model with each term that has the estimated half-life twice more: at a shorter one, and at a longer."""

    original: Model = field(kw_only=True)

    def _terms_at(self, change: float) -> tuple[Term, ...]:
        assert self.half_life is not None
        return replace(self.original, half_life=self.half_life * math.exp(change)).terms

    @cached_property
    def fading(self) -> list[int]:
        """The positions of those terms."""
        pairs = zip(self._terms_at(0.0), self._terms_at(_DIFFERENCE), strict=True)
        return [at for at, (term, other) in enumerate(pairs) if term != other]

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        beside = [self._terms_at(-_DIFFERENCE), self._terms_at(_DIFFERENCE)]
        added = [replace(terms[at], offset=False) for terms in beside for at in self.fading]
        return tuple(sorted([*self._terms_at(0.0), *added], key=lambda term: term.offset))


def settled(model: Model) -> Model:
    """The model with its half-life estimated, if it asks for that."""
    return Profile(model).model if model.estimates_half_life and model.half_life is None else model
