"""Sender and receiver effects with learned variances, by Laplace's approximation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from remtide.data.network import Network
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.specification import Specification
from remtide.engine.accounts import Stages
from remtide.engine.evidence import Evidence
from remtide.engine.margins import expected_by_actor
from remtide.engine.parameters import Parameters
from remtide.inference.blocks import Block, Blocks
from remtide.inference.newton import NoEstimate, Problem, invert, maximise
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_choice
from remtide.support.progress import track

Random = bool | str | Sequence[str] | None

MOST_ACTORS = 2500
COEFFICIENTS = "coefficients"  # the name of the first block
# The sides of an event on which each kind of effect counts. An undirected actor has one effect for both.
_SIDES = {"sender": (SENDER,), "receiver": (RECEIVER,), "actor": (SENDER, RECEIVER)}
_FIRST_VARIANCE = 0.5
_LEAST_VARIANCE = 1e-8
_MOST_ROUNDS = 60
_MOST_VARIANCE_STEPS = 25  # within a round


class WithActors:
    """The likelihood of the coefficients, followed by a block of the actors' own effects for each kind."""

    def __init__(self, likelihood: Likelihood, random: Random) -> None:
        roster = likelihood.network.roster
        self.likelihood = likelihood
        self.groups = _kinds_of_effect(likelihood.specification, likelihood.network, random)
        if len(roster) > MOST_ACTORS:
            raise RemtideError(
                f"Random effects are for at most {MOST_ACTORS:,} actors; there are {len(roster):,}. Use top_actors."
            )
        members = [np.flatnonzero(roster.roles[_SIDES[group][0]]) for group in self.groups]
        self.members = np.concatenate(members)  # [effect]: whose it is
        self.group_of = np.repeat(np.arange(len(members)), [len(each) for each in members])  # [effect]
        self.effect_of = np.full((2, len(roster)), -1)  # [side, actor]: which effect it has there, or -1
        for at, group in enumerate(self.groups):
            for side in _SIDES[group]:
                self.effect_of[side, members[at]] = np.flatnonzero(self.group_of == at)
        _, events = likelihood.replay.events_of(likelihood.replay.steps_with_events())
        self.degrees = np.array([np.bincount(events[side], minlength=len(roster)) for side in ("sender", "receiver")])
        self._labels = [
            [f"{group} {name}" for name in roster.names.gather(codes)]
            for group, codes in zip(self.groups, members, strict=True)
        ]

    def blocks(self, variances: Array, fixed_prior: Evidence | None = None) -> Blocks:
        """With a normal prior of mean 0 and its own variance on each kind of effect."""
        effects = [
            Block(group, labels, Evidence.gaussian(np.zeros(len(labels)), np.eye(len(labels)) / variance))
            for group, labels, variance in zip(self.groups, self._labels, variances, strict=True)
        ]
        return Blocks((Block(COEFFICIENTS, self.likelihood.specification.names, fixed_prior), *effects))

    def parameters(self, vector: Array) -> Parameters:
        """The whole vector as the engine takes it."""
        size = self.likelihood.size
        return Parameters(vector[:size], np.append(vector[size:], 0.0)[self.effect_of])

    def fixed(self, vector: Array, draft: bool = False, second: bool = True) -> Evidence:
        """The log-likelihood, with derivatives by the coefficients alone."""
        parameters = self.parameters(vector)
        assert parameters.actor_effects is not None
        found = self.likelihood.evaluate(parameters.coef, None, draft, second, parameters.actor_effects)
        return replace(found, loglik=found.loglik + float((self.degrees * parameters.actor_effects).sum()))

    def evaluate(self, vector: Array, draft: bool = False) -> Evidence:
        fixed = self.fixed(vector, draft)
        if not fixed.finite:
            return Evidence(vector, -np.inf, vector, np.eye(len(vector)))
        expected, among_actors = self._expected_by_actor(self.parameters(vector), draft)
        has_effect = (self.effect_of.reshape(-1, 1) == np.arange(len(self.members))).astype(float)
        cross = has_effect.T @ expected[:, 1:]
        return Evidence(
            vector,
            fixed.loglik,
            np.concatenate([fixed.gradient, (self.degrees.ravel() - expected[:, 0]) @ has_effect]),
            np.block([[fixed.information, cross.T], [cross, has_effect.T @ among_actors @ has_effect]]),
        )

    def _expected_by_actor(self, parameters: Parameters, draft: bool) -> tuple[Array, Array]:
        """With all senders and then all receivers as rows: their expected (1, statistics), and their information."""
        specification = self.likelihood.specification
        actors = len(self.likelihood.network.roster)
        columns = 1 + self.likelihood.size
        sums = np.zeros((2 * actors, columns))
        by_pair = np.zeros((2 * actors, 2 * actors))
        competition = np.zeros_like(by_pair)
        for expected in expected_by_actor(self.likelihood.replay, parameters, draft):
            sums += expected.sums.reshape(2 * actors, -1)[:, :columns]
            if specification.chooses_dyads:
                by_pair[:actors, actors:] += expected.by_dyad()
            # A choice among candidates centres everything on its own mean.
            for stage in np.flatnonzero(Stages.of(specification).conditional):
                competes = np.isin((SENDER, RECEIVER), specification.choices[stage].chosen)
                counts = (expected.counts * competes[:, None]).reshape(-1, 2 * actors)
                shares = counts.T / np.where(expected.weights[:, stage] > 0, expected.weights[:, stage], 1)
                competition += shares @ counts
                sums[:, 1:] -= shares @ expected.by_step[:, stage, 1:columns]
        return sums, by_pair + by_pair.T + np.diag(sums[:, 0]) - competition

    def problem(self, variances: Array, fixed_prior: Evidence | None = None) -> Problem:
        fixed = Problem.of(self.likelihood)
        blocks = self.blocks(variances, fixed_prior)
        effects = len(self.members)
        # An actor's effect is a statistic of that actor's events.
        own_events = np.eye(len(blocks.labels))[self.likelihood.size :]
        return replace(
            fixed,
            evaluate=self.evaluate,
            names=blocks.labels,
            sample=np.vstack([np.pad(fixed.sample, ((0, 0), (0, effects))), own_events]),
            sums=np.pad(fixed.sums, (0, effects)),
            centred=False,
            prior=blocks.prior(),
            draft=(lambda vector: self.evaluate(vector, draft=True)) if fixed.draft else None,
            thinned=None,
        )


@dataclass(frozen=True, eq=False)
class ActorEffects:
    """As they were estimated."""

    sd: dict[str, float]  # by kind
    roles: Array  # [effect]: its kind, as a position in `sd`
    members: Array  # [effect]: whose it is
    estimates: Array
    std_errors: Array
    by_side: Array  # [side, actor]

    @staticmethod
    def of(actors: WithActors, estimates: Array, std_errors: Array, sd: Array) -> "ActorEffects":
        """From vectors that hold the coefficients first, and each kind of effect's standard deviation."""
        size = actors.likelihood.size
        by_side = actors.parameters(estimates).actor_effects
        assert by_side is not None
        by_kind = dict(zip(actors.groups, sd.tolist(), strict=True))
        return ActorEffects(by_kind, actors.group_of, actors.members, estimates[size:], std_errors[size:], by_side)


@dataclass(frozen=True)
class Mixed:
    evidence: Evidence  # of the likelihood, at the mode
    cov: Array  # of the coefficients and the actors' effects
    variances: Array
    loglik: float  # with the actors' effects integrated out


def _kinds_of_effect(specification: Specification, network: Network, random: Random) -> list[str]:
    possible = ["actor"]
    if network.directed:
        possible = [kind for kind in ("sender", "receiver") if _SIDES[kind][0] in specification.chosen_sides]
    if random is True:
        return possible
    wanted = [random] if isinstance(random, str) else random
    if not isinstance(wanted, list | tuple):
        raise RemtideError(f"random must be True, or name some of {possible}, not {random!r}.")
    for kind in wanted:
        check_choice("random", kind, possible)
    return [kind for kind in possible if kind in wanted]


def fit_mixed(actors: WithActors, start: Array, fixed_prior: Evidence | None = None) -> Mixed:
    """Alternate between the mode for given variances, and the variances that its quadratic makes likeliest.

    Where the likelihood has a draft, that serves until the variances have settled once.
    """
    variances = np.full(len(actors.groups), _FIRST_VARIANCE)
    vector = np.pad(start, (0, len(actors.members)))
    exact = not actors.likelihood.has_draft(None)
    for _ in track(range(_MOST_ROUNDS), "Learning the actors' variances", None):
        problem = actors.problem(variances, fixed_prior)
        evidence = maximise(problem.using(problem.evaluate) if exact else problem.roughly(), vector, 0.02)
        vector = evidence.coef
        before = variances
        variances = _likeliest_variances(actors, evidence, variances, fixed_prior)
        if np.allclose(variances**0.5, before**0.5, rtol=0.02, atol=2e-3):
            if exact:
                break
            exact = True
    else:
        raise NoEstimate("the actors' variances did not settle. Leave out the degree effects, which compete with them.")
    problem = actors.problem(variances, fixed_prior)
    evidence = maximise(problem.using(problem.evaluate), vector, 1e-3)
    posterior = problem.posterior(evidence)
    size = actors.likelihood.size
    _, log_volume = np.linalg.slogdet(posterior.information[size:, size:] * variances[actors.group_of])
    return Mixed(evidence, invert(posterior.information), variances, posterior.loglik - log_volume / 2)


def _likeliest_variances(
    actors: WithActors, evidence: Evidence, variances: Array, fixed_prior: Evidence | None
) -> Array:
    """Schall's iteration on a quadratic: each variance is its effects' sum of squares over their degrees of freedom."""
    for _ in range(_MOST_VARIANCE_STEPS):
        blocks = actors.blocks(variances, fixed_prior)
        posterior = evidence + blocks.prior()
        cov = invert(posterior.information)
        mode = blocks.split(evidence.coef + cov @ posterior.gradient)
        uncertainty = blocks.split(np.diag(cov))
        squares = np.array([mode[group] @ mode[group] for group in actors.groups])
        freedom = [
            (1 - uncertainty[group] / variance).sum() for group, variance in zip(actors.groups, variances, strict=True)
        ]
        before = variances
        variances = np.maximum(squares / np.maximum(freedom, 1e-12), _LEAST_VARIANCE)
        if np.allclose(variances**0.5, before**0.5, rtol=2e-3, atol=1e-4):
            break
    return variances
