"""The likelihood of one history that is never in memory whole, or that is summed on other machines.

Its period is cut into chunks, and every evaluation replays them one after the other.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from remtide.data.clock import Length
from remtide.data.period import BATCH, Schedule
from remtide.data.scanning import is_spooled, release
from remtide.effects.model import Model
from remtide.effects.specification import Specification
from remtide.engine.accounts import Accounts
from remtide.engine.evidence import Evidence
from remtide.engine.parameters import Parameters
from remtide.engine.statistics import SAMPLE_EVENTS
from remtide.likelihoods.base import BaseLikelihood, no_evidence
from remtide.likelihoods.batches import Batches
from remtide.likelihoods.exact import Likelihood, without_effects
from remtide.likelihoods.penalty import Penalty
from remtide.support.aliases import Executor
from remtide.support.arrays import Array
from remtide.support.executors import task_spans
from remtide.support.progress import track

Result = TypeVar("Result")

CHUNK_EVENTS = 1_000_000
# How many times its own length is likely to follow a pass of each kind, for the progress bar.
_AFTER_THE_OUTLINE = 5.0
_AFTER_A_DRAFT = 4.0
_AFTER_A_PASS = 1.0


@dataclass(frozen=True)
class _Outline:
    """What is known of a chunk without coefficients."""

    count: int
    dyads: int
    time_points: int
    time_at_risk: float
    work: float
    has_draft: bool
    sums: Array  # [term]
    sample: Array  # [event, coefficient]
    rough: Evidence | None  # near its own maximum


def is_streamed(model: Model, executor: Executor | None) -> bool:
    """Whether a static fit of one history goes chunk by chunk."""
    is_large_file = is_spooled(model.events.records) and model.n_events > 2 * CHUNK_EVENTS
    return not model.members and model.n_events > 0 and (executor is not None or is_large_file)


@dataclass(frozen=True, eq=False)
class Streamed(BaseLikelihood):
    """It answers as `protocol.AnyLikelihood` asks, but only for all of its chunks together."""

    chunks: Batches
    outlines: list[_Outline]
    penalty: Penalty | None = None

    @staticmethod
    def of(model: Model, executor: Executor | None, roughly: Callable[[Likelihood], Evidence | None]) -> "Streamed":
        """`roughly` gives a chunk's evidence near its own maximum, which is found while the chunk is at hand."""
        chunks = chunks_of(model, executor)
        found = chunks.results(_outline_of, [roughly] * len(chunks))
        return Streamed(chunks, list(track(found, "Replaying the history", len(chunks), _AFTER_THE_OUTLINE)))

    @property
    def specification(self) -> Specification:
        return self.chunks.specification

    @property
    def size(self) -> int:
        return self.specification.size

    def each(self, job: Callable[[Likelihood], Result], label: str, to_come: float = 0.0) -> Iterator[Result]:
        """job(likelihood) for every chunk that was observed."""
        found = self.chunks.results(_on_its_own, [job] * len(self.chunks))
        yield from (result for result in track(found, label, len(self.chunks), to_come) if result is not None)
        self.chunks.unload()

    def evaluate(self, coef: Array, batch: int | None = None, draft: bool = False, second: bool = True) -> Evidence:
        label = "A rough pass over the events" if draft else "A pass over the events"
        found = self.each(partial(_evaluated, coef, draft, second), label, _AFTER_A_DRAFT if draft else _AFTER_A_PASS)
        with np.errstate(all="ignore"):
            return self.penalised(sum(found, no_evidence(coef)))

    def accounts(self, parameters: Parameters) -> Iterator[Accounts]:
        """In place of its number, each step has that of the time points before it."""
        earlier = 0
        for pieces, time_points in self.each(partial(_accounts, parameters), "Dividing the score among the actors"):
            for piece in pieces:
                yield replace(piece, event_steps=piece.event_steps + earlier, steps=piece.steps + earlier)
            earlier += time_points

    @property
    def time_points(self) -> int:
        return sum(outline.time_points for outline in self.outlines)

    def points_before(self, steps: Array) -> Array:
        """`accounts` already numbers each step by the time points before it."""
        return steps

    def has_draft(self, batch: int | None) -> bool:
        return any(outline.has_draft for outline in self.outlines)

    def work(self, batch: int | None = None) -> float:
        return sum(outline.work for outline in self.outlines)

    def count(self, batch: int | None) -> int:
        return sum(outline.count for outline in self.outlines)

    def dyads_counted(self, batch: int | None) -> int:
        return sum(outline.dyads for outline in self.outlines)

    def statistic_sums(self, batch: int | None) -> Array:
        return np.sum([outline.sums for outline in self.outlines], axis=0)

    def sample(self, batch: int | None) -> Array:
        rows = np.vstack([outline.sample for outline in self.outlines])
        return rows[:: 1 + len(rows) // SAMPLE_EVENTS]

    def first_guess(self, batch: int | None = None) -> Array:
        exposure = sum(outline.time_at_risk for outline in self.outlines)
        return without_effects(self.specification, self.count(None), exposure)

    @property
    def rough_evidence(self) -> Evidence | None:
        """The sum of the chunks' own quadratics, whose maximum is a far better start than no effects are."""
        found = [outline.rough for outline in self.outlines if outline.rough]
        return self.penalised(sum(found[1:], found[0])) if found else None


OfOneHistory: TypeAlias = Likelihood | Streamed


def chunks_of(model: Model, executor: Executor | None) -> Batches:
    """The model's period, cut into chunks that hold equally many events as far as ties allow."""
    events = model.events
    period = model.period
    times = model.modelled["time"]
    count = math.ceil(len(times) / CHUNK_EVENTS)
    if executor is not None:
        count = max(count, len(task_spans(len(times))))
    inner = times[np.arange(1, count) * len(times) // count]
    # The period may close with its last events, which alone would make a chunk of no length.
    edges = np.unique([period.start, *inner[inner < times[-1]], period.end])
    release(events.records)
    table = np.zeros(len(edges) - 1, BATCH)
    table["start"] = edges[:-1]
    table["end"] = edges[1:]
    schedule = Schedule(events.clock, events.observation, Length(period.end - period.start), period.start, tuple(edges))
    chunks = Batches.of(model, schedule, table, executor=executor)
    chunks.bounds = list(range(len(edges)))
    return chunks


def _outline_of(likelihood: Likelihood, _: int, roughly: Callable[[Likelihood], Evidence | None]) -> _Outline:
    return _Outline(
        likelihood.count(None),
        likelihood.dyads_counted(None),
        likelihood.time_points,
        likelihood.time_at_risk(None) if likelihood.specification.has_baseline else 0.0,
        likelihood.work(),
        likelihood.has_draft(None),
        likelihood.statistic_sums(None),
        likelihood.sample(None).copy(),
        roughly(likelihood),
    )


def _on_its_own(likelihood: Likelihood, _: int, job: Callable[[Likelihood], Result]) -> Result | None:
    return job(likelihood) if len(likelihood.replay.steps) else None


def _evaluated(coef: Array, draft: bool, second: bool, likelihood: Likelihood) -> Evidence:
    return likelihood.evaluate(coef, None, draft and likelihood.has_draft(None), second)


def _accounts(parameters: Parameters, likelihood: Likelihood) -> tuple[list[Accounts], int]:
    ranks = likelihood.points_before
    pieces = likelihood.accounts(parameters)
    renumbered = [replace(each, event_steps=ranks(each.event_steps), steps=ranks(each.steps)) for each in pieces]
    return renumbered, likelihood.time_points
