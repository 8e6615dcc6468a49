"""The maximum of a static likelihood and its errors, by whichever method the options of `fit` ask for."""

from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.model import Model
from remtide.engine.costs import require_room_for_robust_errors
from remtide.engine.evidence import Evidence
from remtide.inference.clustering import clustered_cov
from remtide.inference.mixed import fit_mixed
from remtide.inference.newton import NoEstimate, Problem, invert, maximise, weak_prior
from remtide.inference.random_effects import ActorEffects, Random, WithActors
from remtide.inference.robust.errors import ErrorsOption, Uncertainty, Verdict
from remtide.inference.robust.estimates import exact_estimate, mixed_estimate
from remtide.inference.robust.sequences import assess_sequences, widened_by_actors
from remtide.inference.robust.static import Estimate, assess
from remtide.inference.sampled import Sampled, sample_controls
from remtide.inference.varying import Hierarchy, Vary, VaryBy, fit_varying, varying_terms
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.groups import by_sender
from remtide.likelihoods.penalty import Penalty
from remtide.likelihoods.pooled import Pooled, likelihood_of
from remtide.likelihoods.streamed import OfOneHistory, Streamed, is_streamed
from remtide.support.aliases import Executor
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option

# The decrements of a last step, which is taken on the quadratic. A penalty is itself learned only so exactly.
_WHILE_LEARNING = 25.0
_UNDER_A_PENALTY = 0.01
_OF_A_CHUNK = 25.0
_PRIOR_EVENTS = 1.0  # so that a chunk has a maximum even where a term never varies in it


@dataclass(frozen=True)
class Solution:
    likelihood: OfOneHistory | Pooled
    evidence: Evidence  # of the coefficients at their maximum, with any penalty, and random effects integrated out
    estimate: Estimate | None = None  # of one history, unless its effects vary
    sampled: Sampled | None = None
    actors: ActorEffects | None = None
    hierarchy: Hierarchy | None = None
    known_cov: Array | None = None  # that the coefficients would have if the actors' or groups' own effects were known

    @property
    def has_loglik(self) -> bool:
        return self.sampled is None or self.sampled.is_complete


@dataclass(frozen=True)
class Method:
    """The first seven fields are options of `fit`."""

    errors: ErrorsOption = "model"
    cluster: str | None = None
    random: Random = None
    controls: int | None = None
    seed: int | None = None
    vary: Vary = None
    vary_by: VaryBy = "sequence"
    prior_events: float = 0.0  # what a weak prior is worth, under which every estimate exists
    is_predictor: bool = False  # the formula was chosen too, and is chosen again when the fit is

    def check(self, model: Model) -> None:
        """Refuse what these options cannot do with this model."""
        specification = model.specification
        samples_dyads = self.controls is not None and not specification.chooses_sets
        if bool(self.cluster) + bool(self.random) + samples_dyads + bool(self.vary) > 1:
            raise RemtideError("cluster, random, controls and vary cannot be combined. Give one of them.")
        if model.members and self.random:
            raise RemtideError(
                f"{option('random')} is for the actors of one network. With sequences, {option('vary', True)} gives "
                "each its own effects, and the errors allow for differences between actors."
            )
        if model.members and samples_dyads:
            raise RemtideError(f"Sequences are fitted exactly, one at a time. Leave out {option('controls')}.")
        if self.random and specification.chooses_sets:
            raise RemtideError(
                f"{option('random')} is for events of one dyad each. Robust errors allow for differences between "
                f"actors, and {option('vary_by', 'sender')} gives each sender its own effects."
            )
        if not self.vary:
            return
        varying_terms(specification, self.vary, self.vary_by)
        if self.vary_by == "sequence" and not model.members:
            raise RemtideError(
                f"These events are one history. Read them with {option('sequence')}, "
                f"or give {option('vary_by', 'sender')}."
            )
        if self.vary_by == "sender" and (model.members or not model.events.directed or specification.models_ends):
            raise RemtideError("Effects can vary by sender among the directed events of one history, as they start.")
        if self.vary_by == "sender" and specification.is_ordinal and specification.choices[0].has_rate:
            raise RemtideError(
                "Under ordinal timing all senders compete for each event, so none has a likelihood of its own. "
                f"Use {option('timing', 'interval')}, or {option('model', 'receiver')}."
            )

    def likelihood_of(self, model: Model, executor: Executor | None) -> OfOneHistory | Pooled:
        """Chunk by chunk where the events are scanned or there is an executor, unless the options need them all."""
        needs_all = {
            "random": self.random,
            "controls": self.controls is not None,
            "vary": self.vary,
            "cluster": self.cluster not in (None, "time", "sender"),
        }
        if is_streamed(model, executor):
            obstacle = next((name for name, is_given in needs_all.items() if is_given), None)
            if obstacle is None:
                return Streamed.of(model, executor, _near_own_maximum)
            if executor is not None:
                raise RemtideError(
                    f"This fit needs all events in one place, because of {option(obstacle)}. "
                    f"Leave out {option('executor')}."
                )
        return likelihood_of(model, self.controls is not None, executor)

    def solve(self, model: Model, likelihood: OfOneHistory | Pooled, roughly: bool = False) -> Solution:
        """The maximum. With `roughly` it is found only closely enough to learn a penalty from."""
        sampled = None
        if isinstance(likelihood, Likelihood):  # the others have no one replay to draw from or to measure
            if self.controls is not None:
                sampled = sample_controls(model, likelihood, self.controls, self.seed)
            elif self.errors != "model":
                require_room_for_robust_errors(likelihood.replay)  # now, rather than after the fit
        start = sampled.start if sampled else _start_of(likelihood)
        return self._from(model, likelihood, sampled, start, False, roughly)

    def solve_again(
        self, model: Model, earlier: Solution, penalty: Penalty | None, near: Array, roughly: bool = False
    ) -> Solution:
        """Under another penalty, from coefficients near its maximum, and with the same controls."""
        return self._from(model, replace(earlier.likelihood, penalty=penalty), earlier.sampled, near, True, roughly)

    def _from(
        self,
        model: Model,
        likelihood: OfOneHistory | Pooled,
        sampled: Sampled | None,
        start: Array,
        is_near: bool,
        roughly: bool,
    ) -> Solution:
        problem = sampled.problem(likelihood) if sampled else Problem.of(likelihood)
        tolerance = _UNDER_A_PENALTY if self.vary or (likelihood.penalty and problem.costly) else None
        evidence = maximise(problem, start, _WHILE_LEARNING if roughly else tolerance, is_near)
        if self.vary:
            prior = likelihood.penalty.evidence if likelihood.penalty else None
            hierarchy = self.hierarchy(model, likelihood, evidence, prior)
            return Solution(likelihood, hierarchy.evidence, hierarchy=hierarchy, known_cov=hierarchy.known_cov)
        if isinstance(likelihood, Pooled):
            return Solution(likelihood, evidence)
        if sampled:
            return Solution(likelihood, evidence, sampled.estimate(evidence), sampled)
        if self.random:
            assert isinstance(likelihood, Likelihood)
            return _with_random_effects(WithActors(likelihood, self.random), evidence.coef)
        return Solution(likelihood, evidence, exact_estimate(likelihood, evidence.coef, evidence.information))

    def hierarchy(
        self, model: Model, likelihood: OfOneHistory | Pooled, alike: Evidence, prior: Evidence | None
    ) -> Hierarchy:
        """From the evidence at the maximum at which all groups are alike, which includes any `prior`."""
        if isinstance(likelihood, Pooled):
            groups = likelihood.groups
            ids = np.array([member.part.position for member in model.members])
        else:
            assert isinstance(likelihood, Likelihood)
            groups, ids = by_sender(likelihood)
        terms = varying_terms(model.specification, self.vary, self.vary_by)
        found = fit_varying(groups, ids, self.vary_by, terms, alike, likelihood.count(None), prior, self.errors)
        if not (isinstance(likelihood, Pooled) and found.uncertainty.verdict.clusters == "time"):
            return found
        own = replace(likelihood, deviations=found.varying.spread_out(likelihood.size))
        uncertainty = widened_by_actors(model, own, found.evidence.coef, found.uncertainty, found.known_cov)
        return replace(found, uncertainty=uncertainty)

    def uncertainty(self, model: Model, solution: Solution) -> Uncertainty:
        likelihood = solution.likelihood
        if solution.hierarchy:
            return solution.hierarchy.uncertainty
        if self.cluster:
            return _clustered(model, solution, self.cluster, self.errors)
        if isinstance(likelihood, Pooled):
            return assess_sequences(model, likelihood, solution.evidence, self.errors)
        assert solution.estimate is not None
        return assess(model, likelihood, solution.estimate, self.errors)


def _with_random_effects(actors: WithActors, start: Array) -> Solution:
    mixed = fit_mixed(actors, start)
    size = actors.likelihood.size
    marginal = Evidence(mixed.vector[:size], mixed.loglik, np.zeros(size), invert(mixed.cov))
    effects = ActorEffects.of(actors, mixed.vector, mixed.std_errors, np.sqrt(mixed.variances))
    known_cov = invert(mixed.joint.fixed.information)
    return Solution(actors.likelihood, marginal, mixed_estimate(actors, mixed), actors=effects, known_cov=known_cov)


def _clustered(model: Model, solution: Solution, cluster: str, errors: ErrorsOption) -> Uncertainty:
    likelihood = solution.likelihood
    model_cov = invert(solution.evidence.information)
    cov, count = clustered_cov(model, likelihood, solution.evidence.coef, model_cov, cluster)
    if likelihood.penalty:
        cov = cov + likelihood.penalty.bias_cov(model_cov)
    verdict = Verdict(errors, "column", count=count, column=cluster)
    return Uncertainty(cov, model_cov, np.full(len(cov), count - 1.0), verdict)


def _near_own_maximum(chunk: Likelihood) -> Evidence | None:
    """A chunk's evidence at the maximum of its cheap stand-in. None if that has no maximum."""
    if not chunk.count(None):
        return None
    rough = Problem.of(chunk, None, weak_prior(chunk, None, _PRIOR_EVENTS)).by_stand_in()
    try:
        return rough.posterior(maximise(rough, chunk.first_guess(), _OF_A_CHUNK))
    except NoEstimate:
        return None


def _start_of(likelihood: OfOneHistory | Pooled) -> Array:
    rough = likelihood.rough_evidence
    return likelihood.first_guess() if rough is None else rough.coef + invert(rough.information) @ rough.gradient
