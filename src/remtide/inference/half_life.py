"""Half-lives estimated by profile likelihood: one that terms share, and any that a term has for itself."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from remtide.data.sequences import aligned
from remtide.effects.model import Model
from remtide.engine.accounts import Stages
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.inference.newton import NoEstimate, Problem, maximise
from remtide.inference.robust.errors import Uncertainty
from remtide.inference.robust.jackknife import t_widening, whitening
from remtide.inference.robust.static import Estimate, assess
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.penalty import Penalty
from remtide.likelihoods.pooled import likelihood_of
from remtide.support.arrays import TINY, Array, half_width
from remtide.support.errors import RemtideError
from remtide.support.progress import track

_LEVEL = 0.95
_GRID_POINTS = 12
_SHORTEST = 1 / 4  # of a tick, or of the usual wait between events
_LONGEST = 30  # times the span of the data
_FIT_TOLERANCE = 1e-6
_COSTLY_WORK = 2e7  # dyads visited in one evaluation
_HOPELESS = 100.0  # so far below the best log-likelihood
# In the log half-life.
_ESTIMATE_TOLERANCE = 2e-3
_LIMIT_TOLERANCE = 5e-3
_NEAR = 0.25  # a fit at a half-life that is so near is the best start
_FAILED = -1e300  # the log-likelihood at a half-life where there is no estimate
_DIFFERENCE = 0.05  # in the log half-life, on either side, for the statistics' derivative

# Several half-lives are profiled in turn, the first times over the whole grid, until a sweep gains next to nothing.
_WIDE_SWEEPS = 2
_MOST_SWEEPS = 20
_LEAST_GAIN = 0.005


@dataclass(frozen=True)
class HalfLife:
    """In the clock's unit. A limit of 0 or infinity means that the data do not bound it on that side."""

    estimate: float
    lower: float
    upper: float
    profile: list[tuple[float, float]]  # half-life, log-likelihood


class _Profile:
    """The greatest log-likelihood at each log of one half-life, while any others stay as they are."""

    def __init__(self, model: Model, key: str, penalty: Penalty | None, is_near: bool) -> None:
        """With `is_near`, the model's own half-life is near the best one."""
        from scipy.optimize import minimize_scalar

        self._unsettled = model
        self._key = key
        self._penalty = penalty
        self._fits: dict[float, Evidence] = {}
        self._failures: dict[float, NoEstimate] = {}
        self._grid = _grid(model)
        self._work = 0.0  # of one evaluation of the latest fit
        centre = self._best_of([math.log(model.specification.settled.half_lives[key])] if is_near else self._grid)
        spacing = self._grid[1] - self._grid[0]
        bracket = (max(centre - spacing, self._grid[0]), min(centre + spacing, self._grid[-1]))
        minimize_scalar(
            lambda point: -self._loglik(point), bounds=bracket, method="bounded", options={"xatol": _ESTIMATE_TOLERANCE}
        )
        self._best = max(self._fits, key=self._loglik)
        self.model = model.with_half_life(key, math.exp(self._best))
        self.evidence = self._fits[self._best]

    def _best_of(self, points: list[float]) -> float:
        """From the longest down. Fits cost more the shorter it is, so they end once they are costly and hopeless."""
        for point in track(points[::-1], "Profiling the half-life", len(points)):
            loglik = self._loglik(point)
            if self._fits and self._work > _COSTLY_WORK and loglik < max(map(self._loglik, self._fits)) - _HOPELESS:
                break
        if not self._fits:
            raise RemtideError(f"Cannot fit the model at any half-life: {self._failures[points[0]]}")
        return max(self._fits, key=self._loglik)

    def _loglik(self, log_length: float) -> float:
        if log_length not in self._fits and log_length not in self._failures:
            model = self._unsettled.with_half_life(self._key, math.exp(log_length))
            likelihood = replace(likelihood_of(model), penalty=self._penalty)
            self._work = likelihood.work()
            nearest = min(self._fits, key=lambda point: abs(point - log_length), default=math.inf)
            is_near = abs(nearest - log_length) < _NEAR
            start = self._fits[nearest].coef if is_near else likelihood.first_guess()
            try:
                self._fits[log_length] = maximise(Problem.of(likelihood), start, _FIT_TOLERANCE, is_near)
            except NoEstimate as error:
                self._failures[log_length] = error
        return self._fits[log_length].loglik if log_length in self._fits else _FAILED

    def _limit(self, side: int, floor: float) -> float:
        """Where the profile falls to `floor`, below the estimate (side -1) or above it (side 1)."""
        from scipy.optimize import brentq

        inside = max((point for point in self._fits if self._loglik(point) > floor), key=lambda point: side * point)
        beyond = [point for point in (*self._grid, *self._fits) if side * point > side * inside]
        for outside in sorted(beyond, key=lambda point: side * point):
            if self._loglik(outside) <= floor:
                return brentq(lambda point: self._loglik(point) - floor, inside, outside, xtol=_LIMIT_TOLERANCE)
            inside = outside
        return side * math.inf

    def interval(self, dispersion: float) -> tuple[HalfLife, Array]:
        """The 95% interval, and how far the coefficients move along the profile for one standard error of it.

        The likelihood ratio statistic is taken to be `dispersion` times a chi-square.
        """
        floor = self._loglik(self._best) - dispersion * half_width(_LEVEL) ** 2 / 2
        limits = [self._limit(side, floor) for side in (-1, 1)]
        reached = np.clip(limits, self._grid[0], self._grid[-1])
        lower, upper = (self._fits[min(self._fits, key=lambda point: abs(point - limit))] for limit in reached)
        moved = (upper.coef - lower.coef) / (2 * half_width(_LEVEL))
        profile = [(math.exp(point), self._loglik(point)) for point in sorted(self._fits)]
        return HalfLife(math.exp(self._best), math.exp(limits[0]), math.exp(limits[1]), profile), moved


class HalfLives:
    """All that a model wants estimated. `model` has them at their estimates."""

    def __init__(self, model: Model, penalty: Penalty | None = None) -> None:
        keys = list(model.specification.settled.half_lives)
        if not all(_fading(model, key) for key in keys):
            raise RemtideError(
                "No half-life can be estimated, because terms with unique=True do not fade. Use a window."
            )
        self._penalty = penalty
        self._profiles: dict[str, _Profile] = {}
        loglik = -math.inf
        for sweep in range(_MOST_SWEEPS if len(keys) > 1 else 1):
            before = loglik
            for key in keys:
                profile = self._profiles[key] = _Profile(model, key, penalty, sweep >= _WIDE_SWEEPS)
                model = profile.model
                loglik = profile.evidence.loglik
            if loglik - before < _LEAST_GAIN:
                break
        self.model = model
        self._coef = profile.evidence.coef

    def intervals(self, errors: Literal["model", "robust"], usual: float = 1.0) -> tuple[dict[str, HalfLife], Array]:
        """Each one's interval by its key, and what their widths add to the covariance of the coefficients.

        A profile holds the other half-lives fixed, and takes events as independent. It is widened by as much as the
        variance of its log half-life grows when neither is done. With sequences it is widened by the `usual`
        dispersion of the coefficients.
        """
        dispersions = np.full(len(self._profiles), usual)
        correlation = np.eye(len(self._profiles))
        if (errors == "robust" or len(self._profiles) > 1) and not self.model.members:
            dispersions, correlation = self._widening(errors)
        found = [each.interval(float(by)) for each, by in zip(self._profiles.values(), dispersions, strict=True)]
        moves = np.array([moved for _, moved in found])
        return dict(zip(self._profiles, (each for each, _ in found), strict=True)), moves.T @ correlation @ moves

    def _widening(self, errors: Literal["model", "robust"]) -> tuple[Array, Array]:
        """The dispersion of each profile, and the correlations of the log half-lives."""
        last = slice(-len(self._profiles), None)
        joint = self._joint_uncertainty(errors)
        given_the_others = 1 / np.maximum(np.diag(np.linalg.pinv(joint.model_cov[last, last])), TINY)
        for_few_clusters = t_widening(joint.df)[last] ** 2
        cov = np.nan_to_num(joint.cov[last, last])
        sd = np.sqrt(np.maximum(np.diag(cov), TINY))
        correlation = cov / sd / sd[:, None]
        np.fill_diagonal(correlation, 1.0)
        return np.maximum(np.diag(cov) / given_the_others * for_few_clusters, 1.0), correlation

    def _joint_uncertainty(self, errors: Literal["model", "robust"]) -> Uncertainty:
        """Each log half-life enters like one more coefficient, whose statistic is the log rate's derivative by it."""
        specification = self.model.specification
        size = specification.size
        bracketed, fading = _bracketed(self.model)
        likelihood = whole_likelihood(bracketed)

        # From the bracketed columns to (1, statistics, the central differences of the log rate).
        basis = np.zeros((likelihood.size + 1, 1 + size + len(fading)))
        basis[: size + 1, : size + 1] = np.eye(size + 1)
        row = size + 1
        for column, positions in enumerate(fading, size + 1):
            strengths = specification.with_offsets(self._coef)[positions]
            basis[row : row + 2 * len(positions), column] = np.concatenate([-strengths, strengths]) / (2 * _DIFFERENCE)
            row += 2 * len(positions)

        point = np.pad(self._coef, (0, likelihood.size - size))
        stages = Stages.of(bracketed.specification)
        whole = likelihood.evaluate(point).information
        if self._penalty:
            whole[:size, :size] += self._penalty.precision
        information = basis[1:, 1:].T @ stages.divided(whole) @ basis[1:, 1:]
        white = whitening(information.sum(axis=0))
        accounts = (
            replace(piece.in_basis(stages, np.array([basis] * len(information))), uncentred=piece.uncentred[:, :1])
            for piece in likelihood.accounts(Parameters(point))
        )
        return assess(bracketed, likelihood, Estimate(accounts, information, white @ white.T), errors)


def _grid(model: Model) -> list[float]:
    """Log half-lives, from one at which only the last event counts to one at which nothing fades."""
    events = aligned(model.events, model.members) if model.members else model.events
    end = model.period.end
    leading_strays, _ = events.strays
    # A stray first row must not make the usual wait look long.
    usual_wait = (end - events.records["time"][leading_strays]) / max(
        events.before(end) / max(len(model.members), 1), 4
    )
    shortest = _SHORTEST * (events.clock.resolution.size if events.clock.resolution else usual_wait)
    longest = _LONGEST * (end - events.time_range()[0])
    return np.linspace(math.log(shortest), math.log(longest), _GRID_POINTS).tolist()


def _nudged(model: Model, key: str, log_ratio: float) -> Model:
    return model.with_half_life(key, model.specification.settled.half_lives[key] * math.exp(log_ratio))


def _fading(model: Model, key: str) -> list[int]:
    """The positions of the terms that depend on this half-life."""
    longer = _nudged(model, key, _DIFFERENCE).specification.terms
    return [at for at, term in enumerate(model.specification.terms) if term != longer[at]]


def _bracketed(model: Model) -> tuple[Model, list[list[int]]]:
    """The model with, for each estimated half-life, its terms twice more: at a shorter one, and at a longer.

    For each half-life, the positions of those terms come with it.
    """
    specification = model.specification
    fading = {key: _fading(model, key) for key in specification.settled.half_lives}
    added = [
        replace(terms[at], offset=False)
        for key, positions in fading.items()
        for terms in (_nudged(model, key, side * _DIFFERENCE).specification.terms for side in (-1, 1))
        for at in positions
    ]
    terms = tuple(sorted([*specification.terms, *added], key=lambda term: term.offset))
    return replace(model, specification=replace(specification, terms=terms)), list(fading.values())
