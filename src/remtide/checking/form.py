"""Tests of each term's form, from its scores cumulated over its own values, over its memory and over time.

If the form is right, every such partial sum has the mean 0. The test is of the largest of them, each in its own
standard errors, as in Lin, Wei and Ying (1993).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from remtide.checking.scores import MOST_ACTORS_FOR_ALL_DYADS, Held, probe_scores
from remtide.effects.columns import BENDING, Factor, Memory, Operation, Phase, Rule, Term, Tracker
from remtide.effects.model import Model
from remtide.inference.placing import values_at_events
from remtide.inference.robust.jackknife import matrix_power
from remtide.support.arrays import TINY, Array, two_sided_p
from remtide.support.progress import track

Aspect: TypeAlias = Literal["shape", "memory", "time"]

_PARTS = 8  # of the events, between which the scores are cumulated
_FEWEST_EVENTS = 20  # on either side of a cut, for a score to be about normal
_OTHER_MEMORIES = (1 / 9, 1 / 3, 3.0, 9.0)  # times the term's own
_WINDOWS = (1 / 256, 1 / 64, 1 / 16, 1 / 4)  # times the span of the events, for a term that never forgets
_FORGETTING = (Rule.COUNT, Rule.PATHS, Rule.CYCLES)
_DRAWS = 20_000  # from the scores' normal distribution
_LEVEL = 0.95


@dataclass(frozen=True)
class Cumulated:
    """One term's scores at the cuts at which they could be tested. The arrays are [cut]."""

    coefficient: int
    aspects: Array
    # Where each cut is: a value of the statistic, a length of memory, or the share of the events that came before.
    places: Array
    z: Array
    p_values: dict[str, float]  # by aspect
    p_value: float
    critical: float  # which the largest of them exceeds by chance once in 20 times


@dataclass(frozen=True)
class _Probe:
    aspect: Aspect
    place: float
    term: Term | None = None  # one of time has none of its own


def tested_forms(model: Model, histories: Sequence[Held], is_robust: bool, over_time: bool) -> list[Cumulated]:
    """Of all terms but curves, whose form is free. Without `over_time`, coefficients are not taken to be constant."""
    specification = model.specification
    plain = [at for at in range(specification.size) if not specification.smooth_at(at)]
    of_shapes = _shape_probes(model, histories, plain)
    of_time = []
    if over_time:
        parts = min(_PARTS, sum(len(held.times) for held in histories) // _FEWEST_EVENTS)
        of_time = [_Probe("time", part / parts) for part in range(1, parts)]
        histories = [held.cut_at(_times_at(held, of_time)) for held in histories]
    found = []
    for at in track(plain, "Testing the form of each term", len(plain)):
        probes = [*_memory_probes(model, specification.terms[at]), *of_shapes.get(at, ()), *of_time]
        if probes and (tested := _tested(histories, at, probes, is_robust)):
            found.append(tested)
    return found


def whole_p_value(tests: Sequence[Cumulated]) -> float:
    """That all terms are right, by Simes's rule."""
    ordered = np.sort([each.p_value for each in tests])
    return float((ordered * len(ordered) / np.arange(1, len(ordered) + 1)).min(initial=1.0))


def _times_at(held: Held, probes: Sequence[_Probe]) -> Array:
    times = held.times
    return times[(np.array([probe.place for probe in probes]) * len(times)).astype(int)]


def _tested(histories: Sequence[Held], at: int, probes: list[_Probe], is_robust: bool) -> Cumulated | None:
    specification = histories[0].model.specification
    added = [probe.term for probe in probes if probe.term]
    of_time = probes[len(added) :]
    cuts = {id(held): _times_at(held, of_time) for held in histories}

    def mixtures(held: Held, batch: int, information: Array) -> Array:
        statistic = np.eye(len(information))[at]
        if specification.has_baseline and at:
            # Once centred, the statistic does not take a change in the overall rate for one in its own effect.
            statistic[0] = -information[0, at] / max(information[0, 0], TINY)
        so_far = np.outer(statistic, held.edges[batch] < cuts[id(held)])
        return np.hstack([np.eye(len(information))[:, specification.size :], so_far])

    scores = probe_scores(histories, added, mixtures, is_robust)
    if not len(scores.kept):
        return None
    aspects = np.array([probes[each].aspect for each in scores.kept])
    sd = np.sqrt(np.diag(scores.cov))
    normal = np.random.default_rng(0).standard_normal((_DRAWS, len(sd)))
    draws = np.abs(normal @ matrix_power(scores.cov / sd / sd[:, None], 0.5))
    z = scores.z
    return Cumulated(
        at,
        aspects,
        np.array([probes[each].place for each in scores.kept]),
        z,
        {aspect: _p_value(z[aspects == aspect], draws[:, aspects == aspect]) for aspect in map(str, set(aspects))},
        _p_value(z, draws),
        float(np.quantile(draws.max(axis=1), _LEVEL)),
    )


def _p_value(z: Array, draws: Array) -> float:
    """Of the largest. Beyond what the draws can show, Bonferroni's bound is close."""
    largest = float(np.abs(z).max())
    bound = len(z) * float(two_sided_p(z).min())
    return min(float((1 + (draws.max(axis=1) >= largest).sum()) / (1 + len(draws))), bound)


def _shape_probes(model: Model, histories: Sequence[Held], positions: list[int]) -> dict[int, list[_Probe]]:
    """For each term, whether its statistic lies above each of some values. In a product that is the first factor's."""
    terms = model.specification.terms
    graded = {at: which for at in positions if (which := _graded_factor(terms[at])) is not None}
    if not graded:
        return {}
    # A bent count has the same steps as the count itself. A standardised one is cut at counts too, which stand still.
    plain = {at: _unscaled(terms[at].factors[which]) for at, which in graded.items()}
    tested = model if model.members else replace(model, period=replace(model.period, start=histories[0].edges[0]))
    values = values_at_events(tested, tuple(replace(terms[at], factors=(plain[at],)) for at in graded))
    found: dict[int, list[_Probe]] = {}
    for (at, which), seen in zip(graded.items(), values, strict=True):
        term = terms[at]
        for cut in _cuts(seen):
            step = Factor.of(Operation.EXCEEDS, plain[at], Factor.constant(cut))
            probe = replace(term, factors=(*term.factors[:which], step, *term.factors[which + 1 :]))
            if not probe.is_dense or len(histories[0].model.events.roster) <= MOST_ACTORS_FOR_ALL_DYADS:
                found.setdefault(at, []).append(_Probe("shape", cut, probe))
    return found


def _graded_factor(term: Term) -> int | None:
    """The position of its first factor that can take more than two values."""
    if term.of_set:
        return None
    return next((at for at, factor in enumerate(term.factors) if not factor.is_mark), None)


def _unscaled(factor: Factor) -> Factor:
    return replace(factor, scaling="none") if factor.scaling in (*BENDING, "std") else factor


def _cuts(values: Array) -> list[float]:
    """Values that divide the events about equally. Many events often share the lowest, so that is a cut of its own."""
    above_lowest = values[values > values.min()]
    if len(np.unique(above_lowest)) < 2:
        return []
    quantiles = np.quantile(above_lowest, np.arange(1, _PARTS) / _PARTS, method="lower")
    cuts = np.unique([values.min(), *quantiles])
    above = (values > cuts[:, None]).sum(axis=1)
    return cuts[np.minimum(above, len(values) - above) >= _FEWEST_EVENTS].tolist()


def _forgets(tracker: Tracker) -> bool:
    return tracker.rule in _FORGETTING and not tracker.reads_a_network and tracker.memory.phase != Phase.ONGOING


def _memory_probes(model: Model, term: Term) -> list[_Probe]:
    """The same term with shorter and longer memories. A half-life that was estimated is the best of those already."""
    memory = next((each.memory for factor in term.all_factors for each in factor.trackers if _forgets(each)), None)
    if memory is None or memory.half_life in model.specification.settled.half_lives.values():
        return []
    own = memory.half_life or memory.leave - memory.enter
    if own < math.inf:
        lengths = own * np.array(_OTHER_MEMORIES)
    else:
        spans = [np.ptp(part.events.time_range()) for part in model.parts or [model] if part.n_events]
        lengths = np.median(spans) * np.array(_WINDOWS)
    probes = []
    for length in lengths.tolist():
        factors = tuple(_remembering(factor, memory, length) for factor in term.factors)
        probes.append(_Probe("memory", length, replace(term, factors=factors)))
    return probes


def _remembering(factor: Factor, old: Memory, length: float) -> Factor:
    """With this length for the half-life or the window of whatever has the old memory's."""
    ratio = length / old.half_life if old.half_life else 1.0

    def changed(memory: Memory) -> Memory:
        return replace(memory, half_life=length) if old.half_life else replace(memory, leave=old.enter + length)

    def is_changed(source: object) -> bool:
        return (
            isinstance(source, Tracker)
            and _forgets(source)
            and (source.memory.half_life, source.memory.leave) == (old.half_life, old.leave)
        )

    sources = {
        slot: replace(source, memory=changed(source.memory), second=source.second and changed(source.second))
        for slot in ("sender", "receiver", "dyad", "network", "over")
        if is_changed(source := getattr(factor, slot))
    }
    operands = tuple(_remembering(operand, old, length) for operand in factor.operands)
    return replace(factor, operands=operands, half_life=factor.half_life * (ratio if sources else 1.0), **sources)
