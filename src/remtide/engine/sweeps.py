"""Summing one piece of a replay, in as many sweeps of the kernel as it takes.

The sums can be adjusted from step to step only while the weights of dyads that nothing happens to stand still. Under
decay they do if the clock is held. So a stretch of steps is swept once for each of a few nodes of the clock, and each
step's moments are interpolated from those. Where weights differ between types of candidate, each type has sweeps of its
own likewise.

The recency of a dyad is smooth only once its event is a while ago. Recent dyads are then left out of those sweeps, and
have one of their own.

Such sweeps are partial. They add up to what a rate needs. A choice needs each step's total and means first, and then a
second round of sweeps with those for its Hessian or its ledger.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from remtide.engine.interpolation import (
    MOST_NODES,
    USUAL_STEEPNESS,
    convergence,
    error_of,
    nodes_and_shares,
    nodes_needed,
)
from remtide.engine.kernels.integral import SWEEP, integrate
from remtide.engine.kernels.ledger import Ledger
from remtide.engine.kernels.recent import integrate_recent
from remtide.engine.kernels.walk import Timeline
from remtide.engine.pieces import Piece
from remtide.engine.program import Program
from remtide.engine.readers import Reader
from remtide.engine.stretches import LOOKING_BACK, Stretch
from remtide.engine.views import NO_LEDGER
from remtide.support.arrays import Array
from remtide.support.parallel import raise_if_stopped

# Relative errors of interpolating, at a usual step. They swing about 0, so a sum over the steps has far less.
_ERROR_OF_TOTAL = 5e-9
_ERROR_OF_MOMENTS = 1e-7
_OF_OLDER = 4 * LOOKING_BACK  # the convergence that the recency of dyads has, but for the recent ones
_MOST_CELLS = 4_000_000  # nodes times steps times columns, in one stretch
_NOT_WANTED = np.empty((0, 0, 0))


@dataclass(frozen=True)
class Sweep:
    layers: tuple[int, int]  # the first, and the one after the last
    clock: float = np.nan
    recent_since: float = np.inf
    is_of_recent: bool = False  # it sums the recent dyads, which the others leave out


@dataclass(frozen=True)
class Round:
    """The partial sweeps of one stretch."""

    sweeps: list[Sweep]  # node by node, and then any of the recent dyads
    shares: Array  # [sweep, step]: what each counts for
    nodes: int = 1
    most_convergence: float = 1.0  # that the nodes can be expected to have


@dataclass(frozen=True)
class WeightedSteps:
    positions: Array  # in the timeline
    weights: Array  # [step, choice]

    def part(self, first: int, last: int) -> "WeightedSteps":
        return WeightedSteps(self.positions[first:last], self.weights[first:last])


class Sweeper:
    """Adds to `out` [column, column], as `kernels.integral.integrate` lays it out, and to any ledger."""

    def __init__(
        self, program: Program, timeline: Timeline, reader: Reader, coef: Array, second: bool, ledger: Ledger | None
    ) -> None:
        self._program = program
        self._timeline = timeline
        self._reader = reader
        self._coef = coef
        self._second = second
        self._ledger = ledger
        self._tolerance = 0.0
        self._extra_nodes = 0  # that these coefficients have been found to need
        choices = program.specification.choices
        self._is_conditional = np.array([program.ordinal or not choice.has_rate for choice in choices])
        self.out = np.zeros((1 + len(coef), 1 + len(coef)))

    def add(self, piece: Piece, summaries: Array = _NOT_WANTED) -> Array:
        """Add a piece, and return its steps' weights [step, choice].

        `summaries` [step, choice, column] receives the log of each total rate, and the terms' means.
        """
        self._tolerance = piece.tolerance
        choices = self._program.specification.choices
        counts = self._timeline.steps["count"]
        weights = np.empty((len(piece.steps), len(choices)))
        for at, choice in enumerate(choices):
            weights[:, at] = piece.weights if choice.has_rate else counts[piece.steps]
        steps = WeightedSteps(piece.steps, weights)
        first = 0
        for stretch in piece.all_stretches:
            length = stretch.length
            if stretch.nodes or stretch.by_layer:
                length = max(_MOST_CELLS // (max(stretch.nodes, 1) * len(self.out)), 1)
            for begin in range(first, first + stretch.length, length):
                end = min(begin + length, first + stretch.length)
                self._add_stretch(stretch, steps.part(begin, end), summaries[begin:end])
            first += stretch.length
        return weights

    def by_step(self, summaries: Array, weights: Array) -> Array:
        """[step, choice, column]: each step's share of the value and of the gradient."""
        shares = summaries.copy()
        for choice in np.flatnonzero(~self._is_conditional):
            shares[:, choice, 0] = 1.0
            shares[:, choice] *= np.exp(summaries[:, choice, :1])
        return shares * weights[..., None]

    def _add_stretch(self, stretch: Stretch, steps: WeightedSteps, summaries: Array) -> None:
        for each in self._rounds_to_try(stretch, steps):
            if self._add_round(each, steps, summaries):
                return
            self._extra_nodes += 1 + self._extra_nodes // 2
        whole = Sweep((0, self._program.specification.layers))
        self._run(whole, steps, self.out, summaries, is_partial=False, is_final=True)

    def _rounds_to_try(self, stretch: Stretch, steps: WeightedSteps) -> Iterator[Round]:
        layers = self._program.specification.layers
        by_layers = [(layer, layer + 1) for layer in range(layers)] if stretch.by_layer else [(0, layers)]
        if not stretch.nodes:
            if stretch.by_layer:
                yield Round([Sweep(each) for each in by_layers], np.ones((layers, len(steps.positions))))
            return
        clocks = self._timeline.steps["clock"][steps.positions]
        span = clocks[-1] - clocks[0]
        since = clocks[0] - LOOKING_BACK * span if stretch.recent else np.inf
        most_convergence = min(float(convergence(span / stretch.half_life)), _OF_OLDER if stretch.recent else np.inf)
        fewest = stretch.nodes
        steepness = float(np.abs(self._coef) @ self._program.motion.log_decays) * stretch.half_life
        if fewest > 1 and USUAL_STEEPNESS < steepness < np.inf:
            fewest = max(fewest, int(nodes_needed(span / stretch.half_life, steepness)))
        while (count := fewest + self._extra_nodes) <= min(stretch.most_nodes, MOST_NODES):
            nodes, shares = nodes_and_shares(clocks, count)
            sweeps = [Sweep(each, node, since) for node in nodes for each in by_layers]
            shares = np.repeat(shares, len(by_layers), axis=0)
            if stretch.recent:
                sweeps.append(Sweep((0, layers), recent_since=since, is_of_recent=True))
                shares = np.vstack([shares, np.ones(len(clocks))])
            yield Round(sweeps, shares, count, most_convergence)

    def _add_round(self, attempt: Round, steps: WeightedSteps, summaries: Array) -> bool:
        """False, with nothing added, if the nodes are too few."""
        is_final = self._ledger is None and not (self._second and self._is_conditional.any())
        out = np.zeros_like(self.out)
        of_rates = steps.weights * ~self._is_conditional
        found = np.zeros((len(attempt.sweeps), *steps.weights.shape, len(out)))
        for sweep, shares, its_summaries in zip(attempt.sweeps, attempt.shares, found, strict=True):
            weighted = WeightedSteps(steps.positions, of_rates * shares[:, None])
            self._run(sweep, weighted, out, its_summaries, is_partial=True, is_final=is_final)

        # Each sweep's total and first moments, relative to the step's largest total.
        log_scales = found[..., 0].max(axis=0)
        totals = np.exp(found[..., 0] - np.nan_to_num(log_scales))
        found[..., 0] = 1.0
        found *= totals[..., None]
        moments = np.einsum("ws,wsck->sck", attempt.shares, found)
        whole = np.divide(moments, moments[..., :1], out=np.zeros_like(moments), where=moments[..., :1] != 0)
        if attempt.nodes > 1:
            held = found[: len(found) - attempt.sweeps[-1].is_of_recent]
            at_nodes = held.reshape(attempt.nodes, -1, *moments.shape).sum(axis=1) / np.abs(moments[..., :1])
            if not self._is_accurate(at_nodes, whole, attempt.most_convergence):
                return False
        whole[..., 0] = log_scales + np.log(moments[..., 0])
        if len(summaries):
            summaries[...] = whole

        if not is_final:
            out[...] = 0.0
            centres = np.where(self._is_conditional[:, None], whole, 0.0)
            for sweep, shares in zip(attempt.sweeps, attempt.shares, strict=True):
                weighted = WeightedSteps(steps.positions, steps.weights * shares[:, None])
                self._run(sweep, weighted, out, _NOT_WANTED, is_partial=True, is_final=True, centres=centres)
        out[:, 0] = self.by_step(whole, steps.weights).sum(axis=(0, 1))
        self.out += out
        return True

    def _is_accurate(self, at_nodes: Array, means: Array, most_convergence: float) -> bool:
        """Moments are relative to their step's total. Those that have overflowed cannot be improved on."""
        # Sums under coefficients that have drifted are themselves only so exact.
        allowed = np.full(len(self.out), _ERROR_OF_MOMENTS + self._tolerance**2)
        allowed[0] = _ERROR_OF_TOTAL + self._tolerance**3
        errors = error_of(np.where(np.isfinite(at_nodes), at_nodes, 0.0), most_convergence)
        # An error in a term's mean hardly matters while it is small beside what moves a log rate by 1.
        least_sizes = np.append(1.0, (self._coef != 0) / np.maximum(np.abs(self._coef), 1.0))
        return not (errors > allowed * np.maximum(np.abs(means).mean(axis=0), least_sizes)).any()

    def _run(
        self,
        sweep: Sweep,
        steps: WeightedSteps,
        out: Array,
        summaries: Array,
        is_partial: bool,
        is_final: bool,
        centres: Array = _NOT_WANTED,
    ) -> None:
        """Only a final sweep gives second moments, and posts to the ledger."""
        raise_if_stopped()
        reader = self._reader
        ledger = self._ledger if is_final else None
        second = self._second and is_final
        if sweep.is_of_recent:
            centres = centres if len(centres) else np.zeros((*steps.weights.shape, len(out)))
            arrays = (steps.positions, steps.weights, centres, self._coef, out, summaries, (ledger or NO_LEDGER).slots)
            integrate_recent(reader.view, self._timeline, reader.recent, sweep.recent_since, second, *arrays)
            return
        sums = reader.sums if ledger is None else reader.sums._replace(ledger=ledger)
        sums.second[0] = second or self._tolerance > 0  # drift is made up for with second moments
        settings = np.array([(self._tolerance, sweep.clock, sweep.recent_since, *sweep.layers, is_partial)], SWEEP)
        integrate(
            reader.view,
            sums,
            self._timeline,
            reader.scratch,
            settings,
            steps.positions,
            steps.weights,
            centres,
            self._coef,
            out,
            summaries,
        )
