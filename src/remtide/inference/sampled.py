"""Fitting to sampled controls, for formulas that are too dense for the exact likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.model import Model
from remtide.engine.accounts import Accounts
from remtide.engine.evidence import Evidence
from remtide.engine.statistics import statistics_of
from remtide.inference.newton import Problem, invert, maximise
from remtide.inference.robust.static import Estimate
from remtide.likelihoods.controls import ControlSampler, Sample
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.regression import Regression
from remtide.likelihoods.rows import Rows, piece_rows, require_samples
from remtide.support import limits
from remtide.support.arrays import Array, generator
from remtide.support.errors import check_count
from remtide.support.parallel import in_threads
from remtide.support.progress import track

_FITTED_PER_EVENT = 2  # candidates that are drawn by the first fit's rates, for the second to draw from
_BYTES_PER_TERM = 48
_BYTES_PER_ROW = 150


@dataclass(frozen=True)
class SampledFit:
    evidence: Evidence
    estimate: Estimate
    is_complete: bool  # the sample was every candidate, so the fit is the exact one


def fit_sampled(model: Model, likelihood: Likelihood, controls: int, seed: int | None) -> SampledFit:
    specification = likelihood.specification
    require_samples(specification)
    sampler = ControlSampler(model, likelihood, check_count("controls", controls))
    limits.require_memory(
        len(likelihood.replay.steps)
        * (sampler.controls + 1)
        * (_BYTES_PER_TERM * len(specification.terms) + _BYTES_PER_ROW),
        f"{sampler.controls:,} controls an event",
        "Ask for fewer.",
    )
    fitting = _fit_rates if specification.has_baseline else _fit_choices
    evidence, estimate = fitting(likelihood, sampler, generator(seed))
    return SampledFit(evidence, estimate, sampler.is_complete)


def _read(likelihood: Likelihood, steps: Array, sample: Sample, inclusion: Array) -> Rows:
    """The rows of those that were at risk. Each stands for 1 / inclusion candidates, which is its exposure."""
    step = steps[sample.choice]
    values, at_risk = statistics_of(likelihood.replay, step, sample.sender, sample.receiver, sample.layer)
    counts = np.zeros(len(step), int)
    return Rows(step, sample.sender, sample.receiver, sample.layer, counts, 1 / inclusion, sample.choice, values).take(
        at_risk
    )


def _control_rows(
    likelihood: Likelihood, sampler: ControlSampler, steps: Array, choosers: Array, rng: np.random.Generator
) -> Rows:
    """A sample for each choice, whose position is the rows' stratum."""
    size = max(piece_rows(likelihood) // sampler.controls, 1)
    firsts = range(0, len(steps), size)

    def draw(job: tuple[int, np.random.Generator]) -> Rows:
        first, stream = job
        some = slice(first, first + size)
        sample = sampler.sample(steps[some], choosers[some], stream)
        rows = _read(likelihood, steps[some], sample, sampler.inclusion(steps[some], choosers[some], sample))
        return replace(rows, stratum=rows.stratum + first)

    pieces = in_threads(draw, list(zip(firsts, rng.spawn(len(firsts)), strict=True)))
    return Rows.join(list(track(pieces, "Sampling controls", len(firsts))))


def _event_rows(likelihood: Likelihood, sampler: ControlSampler) -> Rows:
    steps, events = likelihood.replay.events_of(likelihood.replay.steps_with_events())
    layers = likelihood.specification.layers_of(events)
    cases = Sample(np.arange(len(events)), events["sender"], events["receiver"], layers)
    rows = _read(likelihood, steps, cases, sampler.inclusion(steps, cases.sender, cases))
    return replace(rows, count=np.ones(len(rows), int))


def _conditional_logit(
    likelihood: Likelihood, sampler: ControlSampler, start: Array, rng: np.random.Generator
) -> tuple[Regression, Evidence]:
    """Of each event and its controls, with minus the log of their inclusion as an offset."""
    cases = _event_rows(likelihood, sampler)
    controls = _control_rows(likelihood, sampler, cases.step, cases.sender, rng)
    differs = np.zeros(len(controls), bool)
    for name in ("sender", "receiver", "layer"):
        differs |= getattr(controls, name) != getattr(cases, name)[controls.stratum]
    regression = Regression(Rows.join([cases, controls.take(differs)]), likelihood.size)
    problem = Problem.of(likelihood, drafts=False).using(lambda coef: likelihood.penalised(regression.evaluate(coef)))
    return regression, maximise(problem, start)


def _fit_choices(
    likelihood: Likelihood, sampler: ControlSampler, rng: np.random.Generator
) -> tuple[Evidence, Estimate]:
    """Twice, the second time with many controls from where the first fit puts the rate.

    Any sample gives the right answer if the model is right. If it is not, the exact fit is held back by dyads to
    which the model gives a high rate and which have few events, so those have to be in the sample.
    """
    regression, evidence = _conditional_logit(likelihood, sampler, np.zeros(likelihood.size), rng)
    if not sampler.is_complete:
        _, expected = regression.fitted(evidence.coef @ regression.x)
        likely = np.repeat(np.arange(len(expected)), rng.poisson(_FITTED_PER_EVENT * expected))
        rows = regression.rows
        sampler.add_fitted_events(rows.step[likely], rows.sender[likely], rows.receiver[likely])
        del rows, regression
        regression, evidence = _conditional_logit(likelihood, sampler, evidence.coef, rng)

    def accounts() -> Iterator[Accounts]:
        _, expected = regression.fitted(evidence.coef @ regression.x)
        means = np.add.reduceat(regression.x * expected, regression.starts, axis=1)
        centred = regression.x - np.repeat(means, regression.sizes, axis=1)
        yield _as_accounts(likelihood, regression.rows, regression.counts - expected, centred)

    return evidence, Estimate(accounts(), evidence.information[None], invert(evidence.information))


def _fit_rates(likelihood: Likelihood, sampler: ControlSampler, rng: np.random.Generator) -> tuple[Evidence, Estimate]:
    """The exact likelihood, with its integral estimated from the sample as Horvitz and Thompson would."""
    size = likelihood.size
    exposure = likelihood.replay.steps.exposure
    steps = np.flatnonzero(exposure)
    controls = _control_rows(likelihood, sampler, steps, np.zeros_like(steps), rng)
    inclusion = 1 / controls.exposure
    weights = controls.exposure * exposure[controls.step]
    x = controls.values[:size]
    offset = controls.values[size:].sum(axis=0)
    observed = likelihood.statistic_sums(None)

    def expected_at(coef: Array) -> Array:
        return weights * np.exp(coef @ x + offset)

    def evaluate(coef: Array) -> Evidence:
        with np.errstate(all="ignore"):
            expected = expected_at(coef)
            loglik = observed @ likelihood.specification.with_offsets(coef) - expected.sum()
            return likelihood.penalised(
                Evidence(coef, float(loglik), observed[:size] - x @ expected, x * expected @ x.T)
            )

    evidence = maximise(Problem.of(likelihood, drafts=False).using(evaluate), likelihood.first_guess())
    expected = expected_at(evidence.coef)
    of_sampling = x * ((1 - inclusion) * expected**2) @ x.T
    cov = invert(evidence.information)

    def accounts() -> Iterator[Accounts]:
        rows = Rows.join([_event_rows(likelihood, sampler), controls])
        residuals = np.concatenate([np.ones(len(rows) - len(controls)), -expected])
        yield _as_accounts(likelihood, rows, residuals, rows.values[:size])

    return evidence, Estimate(accounts(), evidence.information[None], cov + cov @ of_sampling @ cov)


def _as_accounts(likelihood: Likelihood, rows: Rows, residuals: Array, values: Array) -> Accounts:
    """Every row counts as an event, weighted by its residual, since the sample of controls is random too."""
    columns = 1 + likelihood.size
    ones = np.ones((1, len(rows)))
    return Accounts(
        event_steps=rows.step,
        event_ends=np.array([rows.sender, rows.receiver]),
        uncentred=(np.vstack([ones, rows.values[: likelihood.size]]) * rows.count).T,
        observed=(np.vstack([ones, values]) * residuals).T[None],
        steps=np.empty(0, int),
        by_step=np.empty((1, 0, columns)),
        by_actor=np.zeros((2, len(likelihood.network.roster), columns)),
        listed_ends=np.empty((2, 0), int),
        by_listed=np.empty((0, columns)),
    )
