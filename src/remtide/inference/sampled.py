"""Fitting to sampled controls, for formulas that are too dense for the exact likelihood."""

from collections.abc import Callable, Iterator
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
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.likelihoods.regression import Regression
from remtide.likelihoods.rows import Rows, piece_rows, require_samples
from remtide.support import limits
from remtide.support.arrays import Array, generator
from remtide.support.errors import check_count
from remtide.support.parallel import in_threads
from remtide.support.progress import track

_FITTED_PER_EVENT = 2  # candidates that are drawn by the first fit's rates, for the second to draw from
_FIRST_TOLERANCE = 25.0  # of that fit, as a decrement
_BYTES_PER_TERM = 48
_BYTES_PER_ROW = 150


@dataclass(frozen=True)
class Sampled:
    """The likelihood as one sample of controls gives it, without any penalty."""

    evaluate: Callable[[Array], Evidence]
    estimate: Callable[[Evidence], Estimate]  # from the evidence at a maximum
    start: Array
    is_complete: bool  # the sample was every candidate, so the fit is the exact one
    choices: Regression | None = None  # each event with its controls, unless the rate is modelled

    def problem(self, likelihood: AnyLikelihood) -> Problem:
        return Problem.of(likelihood, drafts=False).using(lambda coef: likelihood.penalised(self.evaluate(coef)))


def sample_controls(model: Model, likelihood: Likelihood, controls: int, seed: int | None) -> Sampled:
    specification = likelihood.specification
    require_samples(specification)
    sampler = ControlSampler(model, likelihood, check_count("controls", controls))
    limits.require_memory(
        (len(likelihood.replay.steps) if specification.has_baseline else likelihood.count(None))
        * (sampler.controls + 1)
        * (_BYTES_PER_TERM * len(specification.terms) + _BYTES_PER_ROW),
        f"{sampler.controls:,} controls an event",
        "Ask for fewer.",
    )
    sampling = _sample_rates if specification.has_baseline else _sample_choices
    return sampling(likelihood, sampler, generator(seed))


def _read(likelihood: Likelihood, steps: Array, sample: Sample, inclusion: Array) -> Rows:
    """The rows of those that were at risk. Each stands for 1 / inclusion candidates, which is its exposure."""
    step = steps[sample.choice]
    values, at_risk = statistics_of(likelihood.replay, step, sample.sender, sample.receiver, sample.layer)
    counts = np.zeros(len(step), int)
    return Rows(step, sample.sender, sample.receiver, sample.layer, counts, 1 / inclusion, sample.choice, values).take(
        at_risk
    )


def _control_rows(
    likelihood: Likelihood,
    sampler: ControlSampler,
    steps: Array,
    choosers: Array,
    rng: np.random.Generator,
    finished: Callable[[slice, Rows], Rows] = lambda _, rows: rows,
) -> Rows:
    """A sample for each choice, whose position is the rows' stratum.

    They are drawn for a few choices at a time, and each such piece goes through `finished` while it is still small.
    """
    size = max(piece_rows(likelihood) // sampler.controls, 1)
    firsts = range(0, len(steps), size)

    def draw(job: tuple[int, np.random.Generator]) -> Rows:
        first, stream = job
        some = slice(first, first + size)
        sample = sampler.sample(steps[some], choosers[some], stream)
        rows = _read(likelihood, steps[some], sample, sampler.inclusion(steps[some], choosers[some], sample))
        return finished(some, replace(rows, stratum=rows.stratum + first))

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
) -> Sampled:
    """The conditional logit of each event and its controls, with minus the log of their inclusion as an offset."""
    cases = _event_rows(likelihood, sampler)

    def with_their_cases(some: slice, controls: Rows) -> Rows:
        differs = np.zeros(len(controls), bool)
        for name in ("sender", "receiver", "layer"):
            differs |= getattr(controls, name) != getattr(cases, name)[controls.stratum]
        own = cases.take(np.arange(len(cases))[some])
        rows = Rows.join([own, controls])
        kept = np.append(np.arange(len(own)), len(own) + np.flatnonzero(differs))
        return rows.take(kept[np.argsort(rows.stratum[kept], kind="stable")])

    rows = _control_rows(likelihood, sampler, cases.step, cases.sender, rng, with_their_cases)
    regression = Regression(rows, likelihood.size)

    def estimate(evidence: Evidence) -> Estimate:
        def accounts() -> Iterator[Accounts]:
            _, expected = regression.fitted(evidence.coef @ regression.x)
            means = np.add.reduceat(regression.x * expected, regression.starts, axis=1)
            centred = regression.x - np.repeat(means, regression.sizes, axis=1)
            yield _as_accounts(likelihood, regression.rows, regression.counts - expected, centred)

        return Estimate(accounts(), evidence.information[None], invert(evidence.information))

    return Sampled(regression.evaluate, estimate, start, sampler.is_complete, regression)


def _sample_choices(likelihood: Likelihood, sampler: ControlSampler, rng: np.random.Generator) -> Sampled:
    """Twice, the second time with many controls from where a first fit puts the rate.

    Any sample gives the right answer if the model is right. If it is not, the exact fit is held back by dyads to
    which the model gives a high rate and which have few events, so those have to be in the sample.
    """
    first = _conditional_logit(likelihood, sampler, np.zeros(likelihood.size), rng)
    if sampler.is_complete:
        return first
    coef = maximise(first.problem(likelihood), first.start, _FIRST_TOLERANCE).coef
    assert first.choices is not None
    _, expected = first.choices.fitted(coef @ first.choices.x)
    likely = np.repeat(np.arange(len(expected)), rng.poisson(_FITTED_PER_EVENT * expected))
    rows = first.choices.rows
    sampler.add_fitted_events(rows.step[likely], rows.sender[likely], rows.receiver[likely])
    del rows, first
    return _conditional_logit(likelihood, sampler, coef, rng)


def _sample_rates(likelihood: Likelihood, sampler: ControlSampler, rng: np.random.Generator) -> Sampled:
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
            return likelihood.against(observed, coef, expected.sum(), x @ expected, x * expected @ x.T)

    def estimate(evidence: Evidence) -> Estimate:
        expected = expected_at(evidence.coef)
        of_sampling = x * ((1 - inclusion) * expected**2) @ x.T
        cov = invert(evidence.information)

        def accounts() -> Iterator[Accounts]:
            rows = Rows.join([_event_rows(likelihood, sampler), controls])
            residuals = np.concatenate([np.ones(len(rows) - len(controls)), -expected])
            yield _as_accounts(likelihood, rows, residuals, rows.values[:size])

        return Estimate(accounts(), evidence.information[None], cov + cov @ of_sampling @ cov)

    return Sampled(evaluate, estimate, likelihood.first_guess(), sampler.is_complete)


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
