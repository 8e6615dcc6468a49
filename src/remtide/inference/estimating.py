"""A static fit from beginning to end: half-lives, knots, smoothness, coefficients and their errors."""

from dataclasses import dataclass, field, replace

import numpy as np

from remtide.effects.model import Model
from remtide.inference.half_life import HalfLife, HalfLives
from remtide.inference.newton import LONGEST_STEP
from remtide.inference.placing import placed
from remtide.inference.random_effects import ActorEffects
from remtide.inference.robust.errors import Uncertainty
from remtide.inference.set_proposals import with_set_sampling
from remtide.inference.smoothness import Smoothness
from remtide.inference.solving import Method, Solution
from remtide.inference.varying import Varying
from remtide.likelihoods.penalty import Penalty
from remtide.likelihoods.pooled import Pooled
from remtide.likelihoods.streamed import OfOneHistory
from remtide.support.aliases import Executor
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, option
from remtide.support.progress import track

_MOST_ROUNDS = 30
_SETTLED = 0.5  # the decrement of the step that a new smoothness would cause
_LEAST_DISPERSION = 1.2  # below this a smoothness is not learned again


@dataclass(frozen=True)
class Estimation:
    model: Model  # with its half-lives and its bases
    coef: Array
    uncertainty: Uncertainty
    loglik: float | None  # without any penalty. A sample of controls has none.
    curve_df: tuple[float, ...]  # each smooth term's effective degrees of freedom
    actors: ActorEffects | None = None
    penalty: Penalty | None = None  # under which it was fitted as a whole
    half_lives: dict[str, HalfLife] = field(default_factory=dict)  # by their keys
    varying: Varying | None = None


def estimate(model: Model, method: Method, executor: Executor | None = None) -> Estimation:
    """An executor takes the sequences, or the chunks of one history."""
    method.check(model)
    if model.specification.chooses_sets:
        # Its controls are sets, which the likelihood itself samples.
        model = with_set_sampling(model, method.controls, method.seed)
        method = replace(method, controls=None)
    if not model.specification.settled.half_lives:
        model = placed(model)
        is_sampled_in_part = method.controls is not None and len(model.specification.choices) > 1
        return (
            _choice_by_choice(model, method)
            if is_sampled_in_part and executor is None
            else _given_half_lives(model, method, executor)
        )
    if model.specification.samples_sets:
        raise RemtideError(
            "An estimated half-life needs the exact likelihood, which terms of whole sets lack. Give a length."
        )
    if method.controls is not None:
        raise RemtideError(
            f"An estimated half-life needs the exact likelihood. Give a length, or leave out {option('controls')}."
        )
    profiles = HalfLives(model)
    if model.specification.smooths:
        # Knots follow the range of the faded counts, so they wait for a first estimate from the plain effects.
        first = _given_half_lives(placed(profiles.model), method)
        profiles = HalfLives(first.model, first.penalty)
    found = _given_half_lives(profiles.model, method, executor)
    uncertainty = found.uncertainty
    half_lives, added = profiles.intervals("model")
    model_cov = uncertainty.model_cov + added
    if uncertainty.verdict.used == "robust":
        half_lives, added = profiles.intervals("robust", uncertainty.dispersion)
    uncertainty = replace(uncertainty, cov=uncertainty.cov + added, model_cov=model_cov)
    return replace(found, uncertainty=uncertainty, half_lives=half_lives)


def _choice_by_choice(model: Model, method: Method) -> Estimation:
    """The choice of a sender exactly, and that of a receiver from controls. They share no coefficient."""
    specification = model.specification
    size = specification.size
    coef, df = np.zeros((2, size))
    cov, model_cov = np.zeros((2, size, size))
    curve_df: dict[str, float] = {}
    parts = []
    for choice, controls in zip(specification.choices, (None, method.controls), strict=True):
        own = np.flatnonzero(specification.stages[:size] == choice.stage)
        if len(own):
            found = _given_half_lives(model.of_choice(choice.stage), replace(method, controls=controls))
            coef[own] = found.coef
            df[own] = found.uncertainty.df
            cov[np.ix_(own, own)] = found.uncertainty.cov
            model_cov[np.ix_(own, own)] = found.uncertainty.model_cov
            curve_df |= zip((smooth.label for smooth in found.model.specification.smooths), found.curve_df, strict=True)
            parts.append(found)
    verdicts = [part.uncertainty.verdict for part in parts]
    verdict = next((each for each in reversed(verdicts) if each.used == "robust"), verdicts[-1])
    verdict = replace(verdict, lone={term: actor for each in verdicts for term, actor in each.lone.items()})
    in_order = tuple(curve_df[smooth.label] for smooth in specification.smooths)
    return Estimation(model, coef, Uncertainty(cov, model_cov, df, verdict), None, in_order)


def first_solution(model: Model, likelihood: OfOneHistory | Pooled, method: Method) -> tuple[Solution, Smoothness]:
    """The maximum. If there are curves, it is only a rough one, under a first guess of their smoothness."""
    smoothness = Smoothness.first_guess(likelihood, method.prior_events)
    penalised = replace(likelihood, penalty=smoothness.penalty)
    return method.solve(model, penalised, roughly=bool(smoothness.curves)), smoothness


def _given_half_lives(model: Model, method: Method, executor: Executor | None = None) -> Estimation:
    solution, smoothness = first_solution(model, method.likelihood_of(model, executor), method)
    if smoothness.curves:
        solution, smoothness, uncertainty = _with_learned_smoothness(model, method, smoothness, solution)
    else:
        uncertainty = method.uncertainty(model, solution)
    loglik = smoothness.unpenalised(solution.evidence).loglik if solution.has_loglik else None
    curve_df = smoothness.degrees_of_freedom(solution.evidence)
    found = Estimation(
        model, solution.evidence.coef, uncertainty, loglik, curve_df, solution.actors, smoothness.penalty
    )
    return replace(found, varying=solution.hierarchy.varying if solution.hierarchy else None)


def _with_learned_smoothness(
    model: Model, method: Method, smoothness: Smoothness, solution: Solution
) -> tuple[Solution, Smoothness, Uncertainty]:
    solution, smoothness = _learned(model, method, smoothness, solution)
    uncertainty = method.uncertainty(model, solution)
    if uncertainty.verdict.used == "robust":
        tempered = smoothness.set_against(uncertainty)
        if max(curve.dispersion for curve in tempered.curves) > _LEAST_DISPERSION:
            solution, smoothness = _learned(model, method, tempered, solution)
            insisting = replace(method, errors="robust").uncertainty(model, solution)
            uncertainty = replace(insisting, verdict=replace(uncertainty.verdict, lone=insisting.verdict.lone))
    added = smoothness.added_cov(solution.evidence)
    return (
        solution,
        smoothness,
        replace(uncertainty, cov=uncertainty.cov + added, model_cov=uncertainty.model_cov + added),
    )


def _learned(model: Model, method: Method, smoothness: Smoothness, solution: Solution) -> tuple[Solution, Smoothness]:
    """Alternate between the smoothness that the quadratic makes likeliest, and the maximum under that."""
    for _ in track(range(_MOST_ROUNDS), "Learning how smooth the curves are", None):
        data = smoothness.unpenalised(solution.evidence)
        smoothness = smoothness.likeliest(solution.evidence)
        likelihood = replace(solution.likelihood, penalty=smoothness.penalty)
        quadratic = likelihood.penalised(data)
        step = np.linalg.solve(quadratic.information, quadratic.gradient)
        has_settled = step @ quadratic.gradient < _SETTLED
        is_short = np.abs(likelihood.sample(None) @ step).max() < LONGEST_STEP
        solution = method.solve_again(model, solution, smoothness.penalty, data.coef + step * is_short, not has_settled)
        if has_settled:
            return solution, smoothness
    return method.solve_again(model, solution, smoothness.penalty, solution.evidence.coef), smoothness
