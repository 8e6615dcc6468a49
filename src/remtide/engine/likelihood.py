"""The exact likelihood of consecutive batches, each a function from coefficients to evidence."""

import copy
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.evidence import Evidence
from remtide.engine.kernels.layout import View
from remtide.engine.kernels.ledger import Ledger
from remtide.engine.kernels.sums import Sums
from remtide.engine.kernels.walk import integrate, measure_steps, read_rows
from remtide.engine.state import State
from remtide.engine.views import NO_LEDGER, make_sums, make_view
from remtide.support.arrays import Array, within_runs
from remtide.support.parallel import in_threads, thread_map
from remtide.support.progress import track

# Work is counted in dyads visited. It only decides where time is cut, never from the number of threads,
# or from other batches, so that every machine adds the same pieces in the same order.
_STEP_WORK = 150
_LEAST_PIECE, _MOST_PIECE, _PIECES = 150_000, 40_000_000, 16
_DRAFT_STEPS, _DRAFT_SHARE = 128, 40
_SAMPLE_EVENTS = 256
_NO_TRACE = np.empty((0, 0, 0))


@dataclass(frozen=True)
class Piece:
    """Steps that one thread walks in one call."""

    steps: Array
    weights: Array


@dataclass(frozen=True)
class Observed:
    """The statistics that the events saw."""

    sums: Array  # [batch, term]
    sample: Array  # [event, term]: all of them, or evenly spaced ones
    bounds: Array  # where each batch begins in the sample


@dataclass(frozen=True)
class Reader:
    view: View
    sums: Sums
    scratch: Array


class Likelihood:
    """The events in `records`, from `state` on, observed in `segments`."""

    def __init__(self, state: State, records: Array, segments: Array, until: float, batches: int = 1) -> None:
        self.program, self.model, self.batches = state.program, state.program.model, batches
        self.initial = state
        self.final, self.timeline = state.record(records, segments, until)
        self.steps = steps = self.timeline.steps
        self.size = len(self.model.names)
        self.bounds = np.searchsorted(steps["batch"], np.arange(batches + 1))
        self.counts = np.bincount(steps["batch"], steps["count"], batches).astype(int)
        self.exposures = np.bincount(steps["batch"], steps["exposure"], batches)
        self._idle: list[tuple[int, Reader]] = []
        self.bias: Array | None = None  # [side, actor]: random effects, added to the log rates
        self._lock = threading.Lock()
        self._plans: dict[tuple[int | None, bool], list[Piece]] = {}
        # With nothing to standardise the kernel is still called, so that no later formula has it to compile.
        cuts = _cuts(steps["slots"] // 8 + _STEP_WORK, 0) if self.program.spreads else (0, 0)
        thread_map(self._measure, list(itertools.pairwise(cuts)))
        self.observed = self._read_events()

    def conditional(self) -> "Likelihood":
        """The likelihood of who had each event, given when it happened. It shares the timeline."""
        other = copy.copy(self)
        other.program, other._idle, other._plans = self.program.conditional(), [], {}
        return other

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        """Borrow arrays to walk with: those this thread last used, since they stand nearest."""
        me = threading.get_ident()
        with self._lock:
            self._idle.sort(key=lambda entry: entry[0] == me)
            reader = self._idle.pop()[1] if self._idle else None
        if reader is None:
            history = self.final.history
            view = make_view(self.program, history, history.cells.copy(), len(self.timeline.log), self.final.slots)
            width = max(len(view.terms) + 3, len(view.coef))
            reader = Reader(view, make_sums(view), np.zeros((2, width, width)))
        if self.bias is not None:
            reader.view.bias[:, :-1] = self.bias
        yield reader
        with self._lock:
            self._idle.append((me, reader))

    def branches_taken(self) -> dict[str, int]:
        """How often so far the total rate was adjusted, summed afresh, and summed dyad by dyad."""
        counts = sum((reader.sums.branches for _, reader in self._idle), np.zeros(3, int))
        return dict(zip(("adjusted", "rescanned", "enumerated"), counts.tolist(), strict=True))

    def _measure(self, span: tuple[int, int]) -> None:
        with self.reader() as reader:
            measure_steps(reader.view, self.timeline, *span)

    def rows(self, steps: Array, senders: Array, receivers: Array, layers: Array) -> tuple[Array, Array]:
        """Statistics [term, row] of these candidates at these steps, and whether each was at risk."""
        dyads = np.array([senders, receivers, layers], np.uint32)
        values, at_risk = np.empty((len(self.program.terms), len(steps))), np.empty(len(steps), bool)
        with self.reader() as reader:
            read_rows(reader.view, self.timeline, np.ascontiguousarray(steps, np.int64), dyads, values, at_risk)
        return values, at_risk

    def events_of(self, steps: Array) -> tuple[Array, Array]:
        """For each event of these steps, its step and its record."""
        counts = self.steps["count"][steps]
        step = np.repeat(steps, counts)
        return step, self.timeline.events[self.steps["first"][step] + within_runs(counts)]

    def event_rows(self, steps: Array) -> tuple[Array, Array]:
        """For each event of these steps, its step and the statistics [term, event] that it saw."""
        step, events = self.events_of(steps)
        return step, self.rows(step, events["sender"], events["receiver"], events["type"] * (self.model.layers > 1))[0]

    def _read_events(self) -> Observed:
        terms, steps = len(self.program.terms), self.steps
        strides = 1 + self.counts // _SAMPLE_EVENTS
        before = np.cumsum(steps["count"]) - steps["count"]
        earlier_in_batch = before - (np.cumsum(self.counts) - self.counts)[steps["batch"]]

        def read(first: int) -> tuple[Array, Array, Array, Array]:
            step, values = self.event_rows(np.arange(first, min(first + span, len(steps))))
            batch = steps["batch"][step]
            starts = np.flatnonzero(np.diff(batch, prepend=-1))
            rank = earlier_in_batch[step] + np.arange(len(step)) - (before[step] - before[step[:1]])
            kept = rank % strides[batch] == 0
            return batch[starts], np.add.reduceat(values, starts, axis=1).T, batch[kept], values.T[kept]

        span = 400_000 // (terms + 20)
        pieces = thread_map(read, range(0, max(len(steps), 1), span))
        sums = np.zeros((self.batches, terms))
        for batch, values, _, _ in pieces:
            sums[batch] += values
        batch, sample = (np.concatenate([piece[k] for piece in pieces]) for k in (2, 3))
        return Observed(sums, sample, np.searchsorted(batch, np.arange(self.batches + 1)))

    def sample(self, batch: int | None) -> Array:
        """The statistics [event, coefficient] of a few hundred events, spread over one batch or all."""
        rows, bounds = self.observed.sample[:, : self.size], self.observed.bounds
        return rows[:: 1 + len(rows) // _SAMPLE_EVENTS] if batch is None else rows[bounds[batch] : bounds[batch + 1]]

    def count(self, batch: int | None) -> int:
        return int(self.counts.sum() if batch is None else self.counts[batch])

    def statistic_sums(self, batch: int | None) -> Array:
        return self.observed.sums.sum(axis=0) if batch is None else self.observed.sums[batch]

    def _work(self, steps: Array, rescan: bool) -> Array:
        """Roughly what each of these consecutive steps costs."""
        work = steps["slots"] * (self.model.kind == "tie") + 2.0 * len(self.model.events.roster)
        if not rescan:
            work = np.minimum(work, steps["degrees"] + 3 * np.diff(steps["logged"], prepend=steps["logged"][:1]))
        return (work + _STEP_WORK) * self.model.layers * (1 + len(self.program.part_term) ** 2 / 200)

    def _span(self, batch: int | None) -> slice:
        return slice(0, len(self.steps)) if batch is None else slice(*self.bounds[batch : batch + 2])

    def work(self, batch: int | None = None) -> float:
        """Roughly the dyads visited in one evaluation."""
        return float(self._work(self.steps[self._span(batch)], self.program.rescans).sum())

    def plan(self, batch: int | None, draft: bool = False) -> list[Piece]:
        """The pieces of one batch, or of all. A draft has few steps, each standing for its neighbours."""
        if (batch, draft) not in self._plans:
            span = self._span(batch)
            steps = self.steps[span]
            weights = (steps["count"] if self.program.ordinal else steps["exposure"]).astype(float)
            chosen = np.flatnonzero(weights + steps["count"] * (self.model.kind != "tie"))
            weights, work = weights[chosen], self._work(steps, self.program.rescans)[chosen]
            rescan = float(self._work(steps[-1:], True).sum())
            if draft:
                picks, weights = _draft(weights, float(work.sum()) * (self.model.kind == "tie"), rescan)
                chosen, work = chosen[picks], np.full(len(picks), rescan)
            spans = itertools.pairwise(_cuts(work, rescan))
            self._plans[batch, draft] = [Piece(chosen[a:b] + span.start, weights[a:b]) for a, b in spans]
        return self._plans[batch, draft]

    def integrate(
        self, piece: Piece, coef: Array, second: bool = True, trace: Array = _NO_TRACE, ledger: Ledger = NO_LEDGER
    ) -> Array:
        """What a piece subtracts from the log-likelihood, as `kernels.walk.integrate` lays it out."""
        out = np.zeros((len(coef) + 1, len(coef) + 1))
        with self.reader() as reader:
            reader.sums.second[0] = second
            sums = reader.sums if ledger is NO_LEDGER else reader.sums._replace(ledger=ledger)
            integrate(reader.view, sums, self.timeline, piece.steps, piece.weights, coef, reader.scratch, out, trace)
        return out

    def evaluate(self, coef: Array, batch: int | None = None, draft: bool = False, second: bool = True) -> Evidence:
        """The evidence of one batch, or of all together. Without `second` the information is left at 0."""
        full, size = self.program.full_coef(coef), self.size
        total = np.zeros((len(full) + 1, len(full) + 1))
        with np.errstate(all="ignore"):
            for out in _each(lambda piece: self.integrate(piece, full, second), self.plan(batch, draft)):
                total += out
            lower = total[1 : size + 1, 1 : size + 1]
            information = lower + lower.T
            information.flat[:: size + 1] /= 2
        observed = self.statistic_sums(batch)
        return Evidence(
            coef, float(observed @ full - total[0, 0]), observed[:size] - total[1 : size + 1, 0], information
        )

    def trace(self, coef: Array, batch: int | None = None) -> tuple[Array, Array]:
        """The steps that count, and for each [stage, (integral, its gradient)]."""
        full, stages = self.program.full_coef(coef), 2 if self.model.kind == "actor" else 1

        def walk(piece: Piece) -> Array:
            trace = np.zeros((len(piece.steps), stages, len(full) + 1))
            self.integrate(piece, full, False, trace)
            return trace[:, :, : self.size + 1]

        pieces = self.plan(batch)
        if not pieces:
            return np.empty(0, int), np.empty((0, stages, self.size + 1))
        return np.concatenate([piece.steps for piece in pieces]), np.concatenate(thread_map(walk, pieces))

    def first_guess(self, batch: int | None = None) -> Array:
        """No effects, and the baseline that then fits."""
        coef = np.zeros(self.size)
        if self.model.has_baseline:
            model, chosen = self.model, slice(None) if batch is None else batch
            senders = model.terms[0].stage == Stage.SENDER
            choices = model.events.roster.roles[0].sum() if senders else model.risk.size(model.events) * model.layers
            exposure = self.exposures[chosen].sum() or self.exposures.mean() or 1.0
            coef[0] = np.log(max(self.counts[chosen].sum(), 0.5) / (exposure * choices))
        return coef


def _each(function: Callable[[Piece], Array], pieces: list[Piece]) -> Iterable[Array]:
    if len(pieces) <= _PIECES:
        return thread_map(function, pieces)
    return track(in_threads(function, pieces), "A pass over the events", len(pieces))


def _cuts(work: Array, rescan: float) -> Array:
    """Cut steps into pieces, each long enough to repay the rescan that it starts with."""
    done = np.cumsum(work)
    total = float(done[-1]) if len(done) else 0.0
    size = max(min(total / _PIECES, _MOST_PIECE), _LEAST_PIECE, 10 * rescan)
    count = max(2 * round(total / size / 2), 1)
    return np.unique([0, *np.searchsorted(done, np.arange(1, count) * total / count), len(work)])


def _draft(weights: Array, exact_work: float, rescan: float) -> tuple[Array, Array]:
    """Steps at even quantiles of the weight, and what each stands for; none where that would save little."""
    if exact_work < max(_LEAST_PIECE / 2, 3 * rescan):
        return np.empty(0, int), np.empty(0)
    rescans = exact_work / rescan
    count = min(max(int(rescans**0.5 / 1.5), int(rescans / _DRAFT_SHARE)), _DRAFT_STEPS)
    share = weights.sum() / count
    picks, times = np.unique(np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) * share), return_counts=True)
    return picks, times * share
