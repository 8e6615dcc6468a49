"""Score tests: what a fit has left unexplained in statistics that it does not have.

Such a statistic is called a probe. Its score is its sum over the events less what the fit expects of it over the whole
risk set. The part that the fit's own terms could explain is taken out first, so the fit need not be at its maximum.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.columns import Term
from remtide.effects.model import Model
from remtide.engine.accounts import Accounts, Stages
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.inference.newton import invert
from remtide.inference.robust.errors import Uncertainty
from remtide.inference.robust.jackknife import whitening
from remtide.inference.robust.sequences import FEWEST_SEQUENCES, Scores, examined, sources_within
from remtide.inference.robust.static import Estimate, Whitening, assess, widest
from remtide.likelihoods.building import period_likelihood
from remtide.likelihoods.exact import Likelihood
from remtide.support.arrays import TINY, Array

MOST_ACTORS_FOR_ALL_DYADS = 500  # among more, no probe is made that would list every dyad
_LEAST_NEW = 1e-3  # the share of a probe's variance that the terms and the probes before it must leave


@dataclass(frozen=True)
class Held:
    """One history under the coefficients that a fit gives it."""

    model: Model
    edges: Array  # of consecutive batches
    coefs: Array  # [batch, coefficient]
    actor_effects: Array | None = None

    @property
    def times(self) -> Array:
        """Of the events that these batches hold."""
        times = self.model.modelled["time"]
        return times[np.searchsorted(times, self.edges[0]) :]

    def cut_at(self, times: Array) -> "Held":
        """With batches that also begin at these times."""
        edges = np.union1d(self.edges, times)
        return replace(self, edges=edges, coefs=self.coefs[np.searchsorted(self.edges, edges[:-1], "right") - 1])

    def since(self, time: float) -> "Held":
        """With all that came before as history only."""
        cut = self.cut_at(np.array([time]))
        first = np.searchsorted(cut.edges, time)
        return replace(cut, edges=cut.edges[first:], coefs=cut.coefs[first:])


@dataclass(frozen=True)
class ProbeScores:
    """Of the probes that could be tested, which `kept` lists."""

    kept: Array
    score: Array
    cov: Array
    df: Array
    model_cov: Array
    sample: Array  # [event, added term]: the statistics of some of the events

    @property
    def z(self) -> Array:
        """Each score over its standard error, as the normal value that is as unlikely as that t."""
        from scipy.special import ndtri, stdtr

        t = self.score / np.sqrt(np.diag(self.cov))
        of_few = np.isfinite(self.df)
        t[of_few] = -np.sign(t[of_few]) * ndtri(np.maximum(stdtr(self.df[of_few], -np.abs(t[of_few])), TINY))
        return t


# From a history, one of its batches and that batch's information, to the probes [column, probe] as mixtures of the
# columns. Those are the fit's terms, followed by the added ones.
Probes = Callable[[Held, int, Array], Array]


@dataclass(frozen=True)
class _Extended:
    """One history with the added terms. Its parameters are the fit's coefficients, followed by the probes."""

    model: Model
    likelihood: Likelihood | None  # it is let go where only the evidence will be needed
    parameters: list[Parameters]  # [batch]
    mixtures: Array  # [batch, column, parameter]
    gradient: Array
    information: Array  # [stage, parameter, parameter]
    events: int
    sample: Array  # as in `ProbeScores`

    @staticmethod
    def of(held: Held, added: Sequence[Term], probes: Probes) -> "_Extended":
        own = held.model.specification
        terms = (*own.terms[: own.size], *added, *own.terms[own.size :])
        model = replace(held.model, specification=replace(own, terms=terms))
        likelihood = period_likelihood(model, held.edges.tolist())
        stages = Stages.of(model.specification)
        parameters = [Parameters(np.pad(coef, (0, len(added))), held.actor_effects) for coef in held.coefs]
        found = [_evidence(likelihood, batch, each) for batch, each in enumerate(parameters)]
        of_terms = np.eye(likelihood.size, own.size)
        mixtures = np.array(
            [np.hstack([of_terms, probes(held, at, each.information)]) for at, each in enumerate(found)]
        )
        gradient = np.sum([each.gradient @ mixture for each, mixture in zip(found, mixtures, strict=True)], axis=0)
        pairs = zip(found, mixtures, strict=True)
        information = np.sum(
            [mixture.T @ stages.divided(each.information) @ mixture for each, mixture in pairs], axis=0
        )
        events, sample = likelihood.dyads_counted(None), likelihood.sample(None)[:, own.size :]
        return _Extended(model, likelihood, parameters, mixtures, gradient, information, events, sample)

    def estimate(self, basis: Array, model_cov: Array, gradient: Array) -> Estimate:
        """With other parameters, whose statistics are these times `basis`. The last two are of all the histories."""
        return Estimate(self._accounts(basis), basis.T @ self.information @ basis, model_cov, gradient=gradient)

    def _accounts(self, basis: Array) -> Iterator[Accounts]:
        assert self.likelihood is not None
        stages = Stages.of(self.model.specification)
        for batch, (parameters, mixture) in enumerate(zip(self.parameters, self.mixtures, strict=True)):
            with_counts = np.pad(mixture @ basis, (1, 0))
            with_counts[0, 0] = 1.0
            for piece in self.likelihood.accounts(parameters, batch):
                mixed = piece.in_basis(stages, np.array([with_counts] * len(stages.conditional)))
                yield replace(mixed, uncentred=piece.uncentred[:, :1])


def _evidence(likelihood: Likelihood, batch: int, parameters: Parameters) -> Evidence:
    return likelihood.evaluate(parameters.coef, batch, actor_effects=parameters.actor_effects)


def probe_scores(histories: Sequence[Held], added: Sequence[Term], probes: Probes, is_robust: bool) -> ProbeScores:
    """With the model's own covariance, or with a robust one that is found as that of the fit's estimates is."""
    size = histories[0].model.specification.size
    needs_accounts = is_robust and len(histories) < FEWEST_SEQUENCES
    extended = (_Extended.of(held, added, probes) for held in histories)
    parts = [part if needs_accounts else replace(part, likelihood=None) for part in extended]
    information = np.sum([part.information for part in parts], axis=(0, 1))

    white = whitening(information[:size, :size])
    of_terms = np.pad(white[:, white.any(axis=0)], ((0, len(information) - size), (0, 0)))
    unexplained = (np.eye(len(information)) - of_terms @ of_terms.T @ information)[:, size:]
    model_cov = unexplained.T @ information @ unexplained
    kept = _not_redundant(model_cov, np.diag(information)[size:])
    unexplained = unexplained[:, kept]
    model_cov = model_cov[np.ix_(kept, kept)]
    score = np.sum([part.gradient for part in parts], axis=0) @ unexplained
    sample = np.vstack([part.sample for part in parts])
    plain = ProbeScores(kept, score, model_cov, np.full(len(kept), np.inf), model_cov, sample)
    if not (is_robust and len(kept)):
        return plain

    # In this basis one step of Newton's method gives the scores themselves as the estimates of the probes.
    found = _robust(parts, np.hstack([of_terms, unexplained @ invert(model_cov)]))
    last = slice(-len(kept), None)
    return replace(plain, cov=found.cov[last, last], df=found.df[last])


def _not_redundant(cov: Array, variances: Array) -> Array:
    """The positions of the probes that each add something to the terms and to those before."""
    cov = cov.copy()
    kept = []
    for at, variance in enumerate(variances):
        if cov[at, at] > _LEAST_NEW * variance > TINY:
            kept.append(at)
            cov -= np.outer(cov[at], cov[at]) / cov[at, at]
    return np.array(kept, int)


def _robust(parts: list[_Extended], basis: Array) -> Uncertainty:
    by_part = basis.T @ np.array([part.information for part in parts]) @ basis
    model_cov = invert(by_part.sum(axis=(0, 1)))
    gradients = np.array([part.gradient for part in parts]) @ basis
    gradient = gradients.sum(axis=0)
    first = parts[0]
    if len(parts) == 1:
        assert first.likelihood is not None
        return assess(first.model, first.likelihood, first.estimate(basis, model_cov, gradient), "robust")
    stages = Stages.of(first.model.specification)
    units = Whitening.of(stages, by_part.sum(axis=0), sum(part.events for part in parts))
    between = Scores(gradients - by_part.sum(axis=1) @ model_cov @ gradient, by_part.sum(axis=1))
    within = [
        examined(part.model, part.likelihood, part.estimate(basis, model_cov, gradient), units)
        for part in parts
        if part.likelihood
    ]
    sources = sources_within(within) if within else [between.source(units.restoring)]
    return widest(sources, units.restoring, model_cov, 0.0)
