"""Pieces that sum only a few of the steps, for the cheap stand-ins on which Newton's method starts.

A draft estimates the integral over all steps, to be set against all events. The other kinds estimate the likelihood of
some events alone, so they come with the steps of those.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from remtide.engine.pieces import LEAST_PIECE, RESCANS_PER_PIECE, USUAL_PIECES, Piece, cuts
from remtide.engine.program import Program
from remtide.engine.stretches import Stretch
from remtide.support.arrays import Array

_MOST_STRATA = 128
_DRAFT_SAVING = 40  # how many times less work a long draft is than the exact pass
_STRATA_PER_LOG_SCALE = 4  # more of them for each e-fold change in a standard deviation
_FIRST_STEPS = 4  # each of which is a stratum of its own
_STRATUM_IN_RUNS = 10  # at least
_LEAST_THINNING = 6
_MOST_THINNING = 24
_GLIMPSES_IN_ALL = 40  # how many times longer than one of them the period is
_LONG_LOG = 100_000  # entries


def is_worth_a_draft(exact_work: float, rescan: float) -> bool:
    return exact_work >= max(LEAST_PIECE / 2, 3 * rescan)


@dataclass(frozen=True)
class Strata:
    """Runs of consecutive steps, each of which a draft knows by the step at its middle."""

    steps: Array
    weights: Array  # [step]
    firsts: Array  # [stratum]: positions among the steps
    picks: Array

    @staticmethod
    def of(steps: Array, weights: Array, rescans: float, changes_of_scale: Array | None) -> "Strata":
        """They have equal weights, but where scales change fast. The exact pass costs as much as so many `rescans`."""
        count = min(max(int(rescans**0.5 / 1.5), int(rescans / _DRAFT_SAVING)), _MOST_STRATA)
        measure = weights * (count / weights.sum())
        if changes_of_scale is not None:
            # While a history is short its standardised values are extreme, and a few steps can outweigh all others.
            measure[:_FIRST_STEPS] += steps[0] < _FIRST_STEPS
            affordable = rescans / RESCANS_PER_PIECE / (changes_of_scale.sum() + 1)
            measure += changes_of_scale * min(_STRATA_PER_LOG_SCALE, affordable)
        firsts = np.flatnonzero(np.diff(np.floor(np.cumsum(measure) - measure / 2), prepend=-1))
        reached = np.cumsum(weights)
        middles = reached[firsts] - weights[firsts] + np.add.reduceat(weights, firsts) / 2
        return Strata(steps, weights, firsts, np.searchsorted(reached, middles))

    def by_single_steps(self, work: Array, rescan: float) -> list[Piece]:
        """`work` is that of each stratum's step."""
        weights = np.add.reduceat(self.weights, self.firsts)
        return [
            Piece(self.steps[self.picks[first:last]], weights[first:last], work=float(work[first:last].sum()))
            for first, last in itertools.pairwise(cuts(work, rescan))
        ]

    def by_runs(self, run: int, work: Array) -> list[Piece]:
        """With up to so many steps for each stratum, under a clock that is held at their middle.

        One step alone would show only a few recent dyads, whose rates differ widely.
        """
        pieces = []
        lasts = [*self.firsts[1:], len(self.steps)]
        for first, last, pick, its_work in zip(self.firsts, lasts, self.picks, work, strict=True):
            length = min(run, max((last - first) // _STRATUM_IN_RUNS, 1))
            begin = min(max(pick - length // 2, first), last - length)
            own = slice(begin, begin + length)
            weights = self.weights[own] * (self.weights[first:last].sum() / self.weights[own].sum())
            # The very first step may come before any event, and then has no clock.
            stretch = Stretch(length, nodes=1, most_nodes=1, recent=True) if length > 1 and begin else Stretch(length)
            pieces.append(Piece(self.steps[own], weights, (stretch,), work=its_work))
        size = -(-len(pieces) // USUAL_PIECES)
        return [Piece.joined(pieces[first : first + size]) for first in range(0, len(pieces), size)]


def every_so_many(pieces: list[Piece], most: int) -> tuple[list[Piece], list[Array]]:
    """The same pieces, thinned by at most so many times; or none where that would save little."""
    every = min(most, _MOST_THINNING)
    thinned = [
        Piece(piece.steps[::every].copy(), piece.weights[::every].copy(), work=piece.work / every)
        for piece in (pieces if every >= _LEAST_THINNING else [])
    ]
    return thinned, [piece.steps for piece in thinned]


def glimpses(program: Program, steps: Array, first: int, events: int) -> tuple[list[Piece], list[Array]]:
    """Two short runs of these steps, which begin at `first` and must hold so many events.

    Any other stand-in has to go through the whole log. Where dyads compete, each run is summed at its last step alone.
    """
    length = len(steps) // _GLIMPSES_IN_ALL
    if not length or steps["logged"][-1] - steps["logged"][0] < _LONG_LOG:
        return [], []
    runs = [np.arange(last - length, last) for last in (len(steps) // 3, 5 * len(steps) // 6)]
    if sum(steps["count"][run].sum() for run in runs) < events:
        return [], []
    pieces = [Piece(first + run, program.weights_of(steps[run])) for run in runs]
    if program.specification.chooses_dyads:
        pieces = [Piece(piece.steps[-1:], piece.weights.sum(keepdims=True)) for piece in pieces]
    return pieces, [first + run for run in runs]
