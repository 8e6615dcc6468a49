"""Sender and receiver effects with learned variances, by Laplace's approximation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from remtide.engine.accounts import Stages
from remtide.engine.evidence import Evidence
from remtide.engine.likelihood import Likelihood
from remtide.engine.margins import expected_by_actor
from remtide.estimation.newton import NoEstimate, Problem, invert, maximise
from remtide.estimation.rows import event_steps
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_choice
from remtide.support.progress import track

MOST_ACTORS = 2500
_LEAST_VARIANCE = 1e-8


class WithActors:
    """The likelihood of the coefficients followed by the actors' own effects."""

    def __init__(self, likelihood: Likelihood, random: Any) -> None:
        model, roster = likelihood.model, likelihood.model.events.roster
        self.likelihood, self.actors = likelihood, len(roster)
        self.groups = _groups(random, model.events.directed, model.kind)
        if self.actors > MOST_ACTORS:
            raise RemtideError(
                f"Random effects are for at most {MOST_ACTORS:,} actors; there are {self.actors:,}. Use top_actors."
            )
        members = [np.flatnonzero(roster.roles[int(group == "receiver")]) for group in self.groups]
        self.members = np.concatenate(members)
        self.group_of = np.repeat(np.arange(len(members)), [len(each) for each in members])
        # Which effect each sender and each receiver has; -1 for none. An undirected actor has one for both.
        self.effect_of = np.full((2, self.actors), -1)
        for at, group in enumerate(self.groups):
            for side in {"sender": (0,), "receiver": (1,), "actor": (0, 1)}[group]:
                self.effect_of[side, members[at]] = np.flatnonzero(self.group_of == at)
        events = likelihood.events_of(event_steps(likelihood))[1]
        self.degrees = np.array([np.bincount(events[side], minlength=self.actors) for side in ("sender", "receiver")])
        self.names = [
            *model.names,
            *(
                f"{self.groups[at]} {name}"
                for at, name in zip(self.group_of, roster.names.gather(self.members), strict=True)
            ),
        ]

    def bias(self, coef: Array) -> Array:
        return np.append(coef[self.likelihood.size :], 0.0)[self.effect_of]

    def fixed(self, coef: Array, draft: bool = False, second: bool = True) -> Evidence:
        """The log-likelihood, with derivatives by the coefficients alone."""
        self.likelihood.bias = self.bias(coef)
        found = self.likelihood.evaluate(coef[: self.likelihood.size], None, draft, second)
        return replace(found, loglik=found.loglik + float((self.degrees * self.bias(coef)).sum()))

    def evaluate(self, coef: Array, draft: bool = False) -> Evidence:
        likelihood, size, actors = self.likelihood, self.likelihood.size, self.actors
        fixed = self.fixed(coef, draft)
        if not fixed.finite:
            return Evidence(coef, -np.inf, coef, np.eye(len(coef)))
        sums, block = np.zeros((2 * actors, size + 1)), np.zeros((2 * actors, 2 * actors))
        pairs, ends = block[:actors, actors:], likelihood.final.history.graph.ends[:, 1 : likelihood.final.slots]
        among = np.zeros_like(block)
        for expected in expected_by_actor(likelihood, coef[:size], draft):
            margins = expected.margins
            sums += margins.sums.reshape(2 * actors, -1)[:, : size + 1]
            if likelihood.model.kind == "tie":
                factors = margins.factors.reshape(-1, 2, actors)
                pairs += factors[:, 0].T @ factors[:, 1]
                pairs[ends[0], ends[1]] += margins.excess[1:]
            # A choice among candidates centres everything on its own mean.
            for stage in np.flatnonzero(Stages.of(likelihood.model).conditional):
                sides = {"tie": [[1, 1]], "actor": [[1, 0], [0, 1]], "receiver": [[0, 1]]}[likelihood.model.kind][stage]
                counts = (margins.counts * np.array(sides)[:, None]).reshape(-1, 2 * actors)
                shares = counts.T / np.where(expected.weights[:, stage] > 0, expected.weights[:, stage], 1)
                among += shares @ counts
                sums[:, 1:] -= shares @ expected.trace[:, stage, 1 : size + 1]
        block = block + block.T + np.diag(sums[:, 0]) - among
        spread = (self.effect_of.reshape(-1, 1) == np.arange(len(self.members))) * 1.0
        cross = spread.T @ sums[:, 1:]
        return Evidence(
            coef,
            fixed.loglik,
            np.concatenate([fixed.gradient, (self.degrees.ravel() - sums[:, 0]) @ spread]),
            np.block([[fixed.information, cross.T], [cross, spread.T @ block @ spread]]),
        )

    def problem(self, variances: Array, fixed_prior: Evidence | None = None) -> Problem:
        fixed, extra = Problem.of(self.likelihood), len(self.members)
        prior = Evidence.gaussian(
            np.zeros(len(self.names)), np.diag(np.append(np.zeros(self.likelihood.size), 1 / variances[self.group_of]))
        )
        if fixed_prior is not None:
            prior += Evidence.gaussian(
                np.pad(fixed_prior.coef, (0, extra)), np.pad(fixed_prior.information, (0, extra))
            )
        # An actor's effect is a statistic of that actor's events.
        sample = np.vstack(
            [np.pad(fixed.sample, ((0, 0), (0, extra))), np.eye(len(self.names))[self.likelihood.size :]]
        )
        draft = (lambda coef: self.evaluate(coef, True)) if fixed.draft else None
        return replace(
            fixed,
            evaluate=self.evaluate,
            names=self.names,
            sample=sample,
            sums=np.pad(fixed.sums, (0, extra)),
            centred=False,
            prior=prior,
            draft=draft,
        )


@dataclass(frozen=True)
class Mixed:
    evidence: Evidence  # of the likelihood, at the mode
    cov: Array  # of the coefficients and the actors' effects
    variances: Array
    loglik: float  # with the actors' effects integrated out


def _groups(random: Any, directed: bool, kind: str) -> list[str]:
    choices = ["actor"] if not directed else ["receiver"] if kind == "receiver" else ["sender", "receiver"]
    wanted = choices if random is True else [random] if isinstance(random, str) else random
    if not isinstance(wanted, list | tuple):
        raise RemtideError(f"random must be True, or name some of {choices}, not {random!r}.")
    for group in wanted:
        check_choice("random", group, choices)
    return [group for group in choices if group in wanted]


def fit_mixed(actors: WithActors, start: Array, fixed_prior: Evidence | None = None) -> Mixed:
    """Alternate between the mode for given variances, and the variances that its quadratic makes likeliest."""
    size, variances = actors.likelihood.size, np.full(len(actors.groups), 0.5)
    coef, exact = np.pad(start, (0, len(actors.members))), not actors.likelihood.plan(None, True)
    for _ in track(range(60), "Learning the actors' variances", None):
        problem = actors.problem(variances, fixed_prior)
        evidence = maximise(problem.using(problem.evaluate) if exact else problem.roughly(), coef, 0.02)
        coef, before = evidence.coef, variances
        for _ in range(25):
            posterior = actors.problem(variances, fixed_prior).posterior(evidence)
            cov = invert(posterior.information)
            effects = (coef + cov @ posterior.gradient)[size:]
            free = np.bincount(actors.group_of, 1 - np.diag(cov)[size:] / variances[actors.group_of])
            variances, previous = (
                np.maximum(np.bincount(actors.group_of, effects**2) / np.maximum(free, 1e-12), _LEAST_VARIANCE),
                variances,
            )
            if np.allclose(variances**0.5, previous**0.5, 2e-3, 1e-4):
                break
        if np.allclose(variances**0.5, before**0.5, 0.02, 2e-3):
            if exact:
                break
            exact = True
    else:
        raise NoEstimate("the actors' variances did not settle. Leave out the degree effects, which compete with them.")
    problem = actors.problem(variances, fixed_prior)
    evidence = maximise(problem.using(problem.evaluate), coef, 1e-3)
    posterior = problem.posterior(evidence)
    volume = np.linalg.slogdet(posterior.information[size:, size:] * variances[actors.group_of])[1]
    return Mixed(evidence, invert(posterior.information), variances, posterior.loglik - volume / 2)
