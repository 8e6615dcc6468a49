"""The likelihood of explicit rows: for sampled controls, and for small data that a sampler visits many times."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.engine.likelihood import Likelihood
from remtide.estimation.candidates import Candidates, distinct
from remtide.estimation.newton import Problem, invert, maximise
from remtide.estimation.rows import Rows, case_control_rows, event_steps, piece_rows
from remtide.support import limits
from remtide.support.arrays import Array, generator
from remtide.support.errors import RemtideError, check_count


class Regression:
    """Poisson rows, followed by strata whose rows compete for their events."""

    def __init__(self, rows: Rows, size: int) -> None:
        self.rows = rows = rows.take(np.argsort(rows.stratum, kind="stable"))
        self.x = np.ascontiguousarray(rows.values[:size])
        self.offset = rows.values[size:].sum(axis=0)
        self.log_exposure, self.counts = np.log(rows.exposure), rows.count.astype(float)
        self.rated = int((rows.stratum < 0).sum())
        self.starts = np.flatnonzero(np.diff(rows.stratum[self.rated :], prepend=-1))
        self.sizes = np.diff(self.starts, append=len(rows) - self.rated)
        self.events = np.add.reduceat(self.counts[self.rated :], self.starts)

    def fitted(self, log_rate: Array) -> tuple[float, Array]:
        """The log-likelihood at these log rates, offsets aside, and each row's expected count."""
        log_rate = log_rate + self.offset
        loglik, expected = float(self.counts @ log_rate), log_rate + self.log_exposure
        rated, competing = expected[: self.rated], expected[self.rated :]
        loglik -= float(np.exp(rated, out=rated).sum())
        if len(competing):
            top = np.maximum.reduceat(competing, self.starts)
            totals = np.add.reduceat(np.exp(competing - np.repeat(top, self.sizes), out=competing), self.starts)
            competing *= np.repeat(self.events / totals, self.sizes)
            loglik -= float(self.events @ (top + np.log(totals)))
        return loglik, expected

    def evaluate(self, coef: Array) -> Evidence:
        with np.errstate(all="ignore"):
            loglik, expected = self.fitted(coef @ self.x)
            weighted = self.x * expected
            sums = np.add.reduceat(weighted[:, self.rated :], self.starts, axis=1)
            return Evidence(
                coef, loglik, self.x @ (self.counts - expected), weighted @ self.x.T - sums / self.events @ sums.T
            )


@dataclass(frozen=True)
class _Thinned:
    """Interval timing from a sample of dyads in every stretch.

    Each term of the exact score is weighted by 1 / (1 + rate * softness), which leaves its mean at zero and
    keeps one busy dyad in the sample from swamping it. The softness falls to 0 as the sample becomes everything.
    """

    events: Array  # [term, event]
    controls: Array  # [term, row]
    exposure: Array  # of each row, over the chance that it was sampled
    softness: float

    def shares(self, values: Array, coef: Array) -> tuple[Array, Array]:
        """Each row's log rate, and the log of one over its weight."""
        log_rate = coef @ values[: len(coef)] + values[len(coef) :].sum(axis=0)
        return log_rate, np.logaddexp(0, log_rate + np.log(self.softness))

    def evaluate(self, coef: Array) -> Evidence:
        with np.errstate(all="ignore"):
            (own, own_damping), (log_rate, damping) = self.shares(self.events, coef), self.shares(self.controls, coef)
            x, z, kept = self.events[: len(coef)], self.controls[: len(coef)], np.exp(-own_damping)
            expected = self.exposure * np.exp(log_rate - damping)
            integral = self.exposure @ damping / self.softness if self.softness else expected.sum()
            information = x * kept * (1 - kept) @ x.T + z * expected * np.exp(-damping) @ z.T
            return Evidence(coef, float((own - own_damping).sum() - integral), x @ kept - z @ expected, information)


def fit_sampled(likelihood: Likelihood, controls: int, seed: int | None) -> tuple[Evidence, Array, bool]:
    """The estimate from sampled dyads, its covariance, and whether the sample was everything."""
    model, rng, size = likelihood.model, generator(seed), likelihood.size
    if model.kind == "actor":
        raise RemtideError('controls= is for model="tie" and model="receiver".')
    candidates = Candidates(model)
    population = len(candidates) if model.kind == "tie" else int(model.events.roster.roles[1].sum()) * model.layers
    width = min(check_count("controls", controls), population)
    limits.require_memory(
        len(likelihood.steps) * (width + 1) * (32.0 * len(model.terms) + 150),
        f"{width:,} controls an event",
        "Ask for fewer.",
    )
    problem = Problem.of(likelihood, drafts=False)
    if not model.has_baseline:
        regression = Regression(Rows.join(list(case_control_rows(likelihood, width, rng))), size)
        evidence = maximise(problem.using(regression.evaluate), np.zeros(size))
        return evidence, invert(evidence.information), width >= population - 1
    steps, share, pieces = np.flatnonzero(likelihood.steps["exposure"]), width / population, []
    for some in np.array_split(
        steps, min(len(steps) * min(8 * width, population) // piece_rows(likelihood) + 1, len(steps))
    ):
        values, at_risk = likelihood.rows(
            np.repeat(some, width), *candidates.decode(distinct(rng, len(some), width, population).ravel())
        )
        pieces.append((values, np.repeat(likelihood.steps["exposure"][some], width) * at_risk / share))
    values, exposure = (np.concatenate(part, axis=-1) for part in zip(*pieces, strict=True))
    softness = (1 - share) / share * likelihood.exposures.sum() / len(steps)
    thinned = _Thinned(likelihood.event_rows(event_steps(likelihood))[1], values, exposure, softness)
    evidence = maximise(problem.using(thinned.evaluate), likelihood.first_guess())
    with np.errstate(divide="ignore"):
        log_rate, damping = thinned.shares(values, evidence.coef)
    scores = values[:size] * exposure * np.exp(log_rate - damping)
    of_events = scores * np.exp(-damping) @ values[:size].T
    by_step = scores.reshape(size, len(steps), width)
    centred = (by_step - by_step.mean(axis=2, keepdims=True)) * (width / (width - 1)) ** 0.5 if width > 1 else by_step
    of_sampling = (1 - share) * centred.reshape(size, -1) @ centred.reshape(size, -1).T
    bread = invert(evidence.information)
    return evidence, bread @ (of_events + of_sampling) @ bread, share == 1
