"""Effects that vary by sequence or by sender, around a mean, on each group's exact likelihood.

Each round takes every group's likelihood at its present coefficients as a quadratic, finds the spread and the mean
that those make likeliest, and moves each group to what it then expects. A likelihood of few events is skewed, which
would bias the mean however many groups there were. So once the rounds have settled, each gradient gets the third-order
term of Laplace's approximation, and they go on until they settle again.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from remtide.effects.columns import Attribute, Term
from remtide.effects.specification import Specification
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.inference.newton import LONGEST_STEP, MOST_SHORTENINGS, NoEstimate, invert
from remtide.inference.residuals import time_point_scores
from remtide.inference.robust.clusters import summed_by_cluster, time_stretches
from remtide.inference.robust.dispersion import Comparison, is_dispersed
from remtide.inference.robust.errors import ErrorsOption, Uncertainty, Verdict
from remtide.inference.robust.jackknife import whitening
from remtide.inference.robust.sequences import Scores
from remtide.inference.robust.static import widest
from remtide.inference.spread import Quadratics, Spread
from remtide.likelihoods.base import no_evidence
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.groups import Groups
from remtide.support.aliases import Names
from remtide.support.arrays import TINY, Array, square_root
from remtide.support.errors import RemtideError, check_choice, option
from remtide.support.progress import track

Vary: TypeAlias = bool | Names | None
VaryBy: TypeAlias = Literal["sequence", "sender"]

FEWEST_GROUPS = 3
MOST_VARYING = 20  # terms
_MOST_ROUNDS = 60
_FIRST_SPREAD = 0.3  # of a term's unit
# The root mean square of the groups' steps in their standard errors, at which the rounds have settled.
_ROUGHLY_SETTLED = 0.1
_SETTLED = 0.01
_PROBE = 0.5  # standard errors, at which the skew is read
_ROUNDING = 1e-9  # relative, in a log-likelihood
_NEGLIGIBLE_SHARE = 0.02  # of a variance
_STRETCHES = 8  # of a group, among which its scores are divided
_MOST_EXAMINED = 200  # groups


@dataclass(frozen=True, eq=False)
class Varying:
    """The estimates of how the effects vary among the groups."""

    by: VaryBy
    groups: Array  # the sequences' positions among the names, or the senders' codes
    terms: Array  # the positions of the coefficients that vary
    deviations: Array  # [group, term], from the mean
    own_variances: Array  # [group, term]: of its coefficient, if the mean were known
    loadings: Array  # [group, term, coefficient]: how its coefficient moves with the mean's
    cov: Array  # [term, term]: of the deviations in the population
    log_sd_errors: Array  # [term]
    dispersion: float  # by which the groups' log-likelihoods were divided

    def std_errors(self, mean_cov: Array) -> Array:
        """[group, term]"""
        return np.sqrt(self.own_variances + np.einsum("gvp,pq,gvq->gv", self.loadings, mean_cov, self.loadings))

    def with_mean_moved(self, step: Array) -> "Varying":
        return replace(self, deviations=self.deviations + self.loadings @ step - step[self.terms])

    def spread_out(self, size: int) -> Array:
        """[group, coefficient]: the deviations, with 0 for the terms that do not vary."""
        deviations = np.zeros((len(self.groups), size))
        deviations[:, self.terms] = self.deviations
        return deviations


@dataclass(frozen=True)
class Hierarchy:
    varying: Varying
    evidence: Evidence  # of the mean at its estimate, with the deviations integrated out
    uncertainty: Uncertainty
    known_cov: Array  # that the mean would have if the deviations were known


def varying_terms(specification: Specification, vary: Vary, by: VaryBy) -> Array:
    """The positions of the coefficients that are to vary."""
    check_choice("vary_by", by, get_args(VaryBy))
    terms = specification.terms[: specification.size]
    can_vary = [not (_is_of_the_group(term, by) or specification.is_of_a_curve[at]) for at, term in enumerate(terms)]
    if vary is True:
        positions = np.flatnonzero(can_vary)
    elif isinstance(vary, str | list | tuple):
        names = [vary] if isinstance(vary, str) else vary
        positions = np.unique([specification.position(name, "vary") for name in names])
    else:
        raise RemtideError(f"vary must be True, or name some terms, not {vary!r}.")
    for at in positions:
        if not can_vary[at]:
            why = "is part of a curve" if specification.is_of_a_curve[at] else f"already says how the {by}s differ"
            raise RemtideError(f"{terms[at].name} {why}, so it cannot vary by {by}.")
    if not 0 < len(positions) <= MOST_VARYING:
        raise RemtideError(
            f"From 1 to {MOST_VARYING} terms can vary, and here {len(positions)} would. "
            f"Name some with {option('vary')}."
        )
    return positions


def _is_of_the_group(term: Term, by: VaryBy) -> bool:
    """Whether it has a factor that is only an attribute of the sequence, or of the sender."""
    for factor in term.factors:
        sources = [
            source
            for each in factor.with_operands()
            for source in (each.sender, each.receiver, each.dyad, each.network)
            if source
        ]
        if not (sources and all(isinstance(source, Attribute) for source in sources)):
            continue
        if by == "sequence" and all(getattr(source, "kind", "") == "sequences" for source in sources):
            return True
        if by == "sender" and factor.reads("sender") and not (factor.reads("receiver") or factor.reads("dyad")):
            return True
    return False


def fit_varying(
    groups: Groups,
    ids: Array,
    by: VaryBy,
    terms: Array,
    pooled: Evidence,
    events: int,
    prior: Evidence | None,
    errors: ErrorsOption,
) -> Hierarchy:
    """From the evidence of the fit in which nothing varies, which holds so many events. `prior` is of the mean."""
    if len(groups) < FEWEST_GROUPS:
        raise RemtideError(
            f"Effects can vary among at least {FEWEST_GROUPS} {by}s, and there are {len(groups)}. "
            f"Leave out {option('vary')}."
        )
    rounds = _Rounds(groups, terms, pooled, events, prior)
    rounds.settle(_ROUGHLY_SETTLED)
    dispersion, dispersed = (1.0, False) if errors == "model" else _dispersion_within(groups, rounds.points)
    if dispersed or errors == "robust":
        rounds.dispersion = max(dispersion, 1.0)
    rounds.allow_for_skew()
    rounds.settle(_SETTLED)

    spread = rounds.spread
    of_mean, of_groups, of_sds = spread.sensitivities()
    loadings = np.eye(len(pooled.coef))[terms] - spread.shrinking
    # Kackar and Harville: the error of an estimated spread counts twice, as A is also evaluated at that estimate.
    own_variances = np.diagonal(spread.conditional_covs, axis1=1, axis2=2) + 2 * (of_groups[:, :, terms] ** 2).sum(
        axis=0
    )
    log_sd_errors = np.sqrt((of_sds**2).sum(axis=0))
    varying = Varying(
        by, ids, terms, spread.deviations, own_variances, loadings, spread.cov, log_sd_errors, rounds.dispersion
    )
    model_cov = spread.mean_cov + of_mean.T @ of_mean
    evidence = Evidence(pooled.coef + spread.mean, rounds.loglik(), np.zeros(len(model_cov)), invert(model_cov))
    known_cov = invert(spread.quadratics.information.sum(axis=0) + spread.quadratics.prior.information)
    return Hierarchy(varying, evidence, _uncertainty(spread, model_cov, known_cov, by, errors, dispersed), known_cov)


def _evaluated(likelihood: Likelihood, move: tuple[Array, Array]) -> Evidence:
    """At a point plus a step, which is shortened if it would move the events' log rates far."""
    point, step = move
    rows = likelihood.sample(None)
    if not likelihood.specification.has_baseline and len(rows):
        rows = rows - rows.mean(axis=0)
    longest = max(np.abs(rows @ step).max(initial=0), abs(step[0]) * likelihood.specification.has_baseline / 2)
    return likelihood.evaluate(point + step * min(1.0, LONGEST_STEP / max(longest, TINY)))


def _skew(likelihood: Likelihood, probe: tuple[Evidence, Array]) -> Array:
    """The gradient's mean over the group's uncertainty, less that at its centre.

    The probe holds the evidence at the centre, and the square root of the covariance of the group's deviation.
    """
    here, directions = probe
    total = np.zeros(len(here.coef))
    for step in _PROBE * directions:
        there = likelihood.evaluate(here.coef + step, second=False)
        total += (there.gradient - here.at(there.coef).gradient) / _PROBE**2
    return total if np.isfinite(total).all() else np.zeros(len(total))


class _Rounds:
    """Where each group stands. The quadratics are about the pooled estimates."""

    def __init__(self, groups: Groups, terms: Array, pooled: Evidence, events: int, prior: Evidence | None) -> None:
        size = len(pooled.coef)
        self._groups = groups
        self._terms = terms
        self._centre = pooled.coef
        self._prior = (prior or no_evidence(pooled.coef)).at(pooled.coef)
        # The error that a coefficient would have after one event.
        self._units = np.sqrt(np.diag(invert(pooled.information)) * events)[terms]
        self._evidence = groups.map(_evaluated, [(pooled.coef, np.zeros(size))] * len(groups))
        self._skews = np.zeros((len(groups), size))
        self.dispersion = 1.0
        self.spread = Spread.first_guess(self._quadratics(), _FIRST_SPREAD)

    @property
    def points(self) -> Array:
        return np.array([each.coef for each in self._evidence])

    def _quadratics(self) -> Quadratics:
        gradients = np.array([each.at(self._centre).gradient for each in self._evidence]) + self._skews
        information = np.array([each.information for each in self._evidence])
        return Quadratics(
            gradients / self.dispersion, information / self.dispersion, self._terms, self._units, self._prior
        )

    def settle(self, tolerance: float) -> None:
        """Go on until a step would be this short. That one is taken on the quadratics."""
        for number in track(range(_MOST_ROUNDS), "Learning how the effects vary", None):
            self.spread = Spread(self._quadratics(), self.spread.parameters)
            # The first quadratics are taken far from where some groups lie, and would mislead about the spread.
            if number or tolerance < _ROUGHLY_SETTLED:
                self.spread = self.spread.likeliest()
            steps = self._centre + self.spread.coefs - self.points
            lengths = np.einsum("gp,gpq,gq->g", steps, self.spread.quadratics.information, steps)
            if number and np.sqrt(lengths.mean()) < tolerance and np.sqrt(lengths.max()) < 10 * tolerance:
                return
            self._move(steps)
        raise NoEstimate(f"the spread of the effects did not settle. Name fewer terms with {option('vary')}.")

    def _move(self, steps: Array) -> None:
        """Take each group's step, or as much of it as its likelihood bears out."""
        moving = np.arange(len(steps))
        for _ in range(MOST_SHORTENINGS):
            moves = [(self._evidence[at].coef, steps[at]) for at in moving]
            failed = []
            for at, found in zip(moving, self._groups.take(moving).map(_evaluated, moves), strict=True):
                old = self._evidence[at]
                step = found.coef - old.coef
                # A rate that overshoots loses far more than its quadratic said.
                allowed = 1 + step @ old.information @ step + _ROUNDING * abs(old.loglik)
                if found.finite and found.loglik > old.at(found.coef).loglik - allowed:
                    self._evidence[at] = found
                else:
                    failed.append(at)
                    steps[at] = step / 3
            if not failed:
                return
            moving = np.array(failed)

    def allow_for_skew(self) -> None:
        spread = Spread(self._quadratics(), self.spread.parameters).likeliest()
        directions = np.zeros((len(self._groups), len(self._terms), len(self._centre)))
        directions[:, :, self._terms] = [square_root(cov).T for cov in spread.conditional_covs]
        probes = list(zip(self._evidence, directions, strict=True))
        self._skews = np.array(self._groups.map(_skew, probes, "Allowing for skew"))

    def loglik(self) -> float:
        """By Laplace's approximation, with the events taken as independent, at the estimated mean and spread."""
        mean = self._centre + self.spread.mean
        at_mean = [each.at(mean) for each in self._evidence]
        gradients = np.array([each.gradient for each in at_mean])
        information = np.array([each.information for each in at_mean])
        plain = Spread(
            replace(self.spread.quadratics, gradients=gradients, information=information), self.spread.parameters
        )
        own = gradients[:, self._terms]
        gained = np.einsum("gv,gvw,gw->", own, plain.conditional_covs, own) / 2
        # The volumes belong at the modes, from which the skews have moved the groups.
        skews = self._skews[:, self._terms]
        log_volumes = plain.log_volumes + np.einsum("gv,gvw,gw->", skews, plain.conditional_covs, skews)
        return float(sum(each.loglik for each in at_mean) + gained - log_volumes + self._prior.at(mean).loglik)


def _scatter_over_time(likelihood: Likelihood, coef: Array) -> tuple[Array, Array, int]:
    """How one group's scores for who had each event vary between stretches, what the model allows, and on what df."""
    choices = likelihood.conditional()
    size = likelihood.size
    if likelihood.count(None) < 2 * _STRETCHES:
        return np.zeros((size, size)), np.zeros((size, size)), 0
    times, scores = time_point_scores(choices, None, Parameters(coef))
    stretches = min(_STRETCHES, len(times))
    sums = summed_by_cluster(time_stretches(np.ones(len(times)), stretches), scores, stretches)
    sums -= sums.mean(axis=0)
    return sums.T @ sums, choices.evaluate(coef).information * (1 - 1 / stretches), stretches - 1


def _dispersion_within(groups: Groups, points: Array) -> tuple[float, bool]:
    """How many times more the scores vary within the groups than the model allows, and whether that is clear.

    Messages and bursts would otherwise pass for differences between the groups.
    """
    chosen = np.arange(len(groups))[:: 1 + len(groups) // _MOST_EXAMINED]
    scatters, allowed, df = zip(*groups.take(chosen).map(_scatter_over_time, list(points[chosen])), strict=True)
    total = np.sum(allowed, axis=0)
    # The baseline, and whatever else is the same for all candidates, leaves only rounding.
    differs = np.diag(total) > _ROUNDING * np.diag(total).max() + TINY
    white = whitening(total * np.outer(differs, differs))
    rank = int(white.any(axis=0).sum())
    if not rank:
        return 1.0, False
    shares = np.array([np.trace(white.T @ each @ white) for each in allowed]) / rank
    ratio = float(np.trace(white.T @ np.sum(scatters, axis=0) @ white)) / rank
    return ratio, is_dispersed([Comparison(np.array([ratio]), np.array([1 / (shares**2 / np.maximum(df, 1)).sum()]))])


def _uncertainty(
    spread: Spread, model_cov: Array, known_cov: Array, by: VaryBy, errors: ErrorsOption, dispersed: bool
) -> Uncertainty:
    """Of the mean. What rests on the spread has few degrees of freedom, and a term that was held alike may not be."""
    scores = Scores(spread.scores, spread.information)
    groups = len(spread.scores)
    from_spread = 1 - np.diag(known_cov) / np.diag(model_cov)
    df = np.where(from_spread > _NEGLIGIBLE_SHARE, (groups - 1) / np.maximum(from_spread, _NEGLIGIBLE_SHARE), np.inf)
    if errors != "model" and scores.are_enough:
        dispersed |= is_dispersed([scores.comparison(spread.mean_cov)])
    if errors == "model" or (errors == "auto" and not dispersed):
        return Uncertainty(model_cov, model_cov, df, Verdict(errors))
    if not scores.are_enough:
        return Uncertainty(model_cov, model_cov, df, Verdict(errors, "time", dispersed, groups * _STRETCHES))
    restoring = whitening(invert(spread.mean_cov))
    found = widest([scores.source(restoring)], restoring, model_cov, 0.0)
    verdict = Verdict(errors, "sequences" if by == "sequence" else "actors", dispersed, groups)
    return replace(found, df=np.minimum(found.df, df), verdict=verdict)
