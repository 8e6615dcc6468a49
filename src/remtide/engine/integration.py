"""The part of a log-likelihood that sums over all candidates: the expected events, or the log of each total rate."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from remtide.engine.kernels.ledger import Ledger
from remtide.engine.parameters import Parameters
from remtide.engine.pieces import USUAL_PIECES, Piece
from remtide.engine.replay import Replay
from remtide.engine.sweeps import Sweeper
from remtide.engine.views import NO_LEDGER
from remtide.support.arrays import Array
from remtide.support.parallel import in_threads, thread_map
from remtide.support.progress import track


def integral(replay: Replay, pieces: list[Piece], parameters: Parameters, second: bool) -> tuple[float, Array, Array]:
    """Its value, its gradient by the coefficients and its Hessian. Without `second` the Hessian is left at 0."""

    def of_piece(piece: Piece) -> Array:
        return integrate_piece(replay, piece, parameters, second)

    if len(pieces) <= USUAL_PIECES:
        results: Iterable[Array] = thread_map(of_piece, pieces)
    else:
        results = track(in_threads(of_piece, pieces), "A pass over the events", len(pieces), to_come=1.0)
    columns = 1 + len(replay.specification.terms)
    with np.errstate(all="ignore"):
        return value_and_derivatives(sum(results, np.zeros((columns, columns))), len(parameters.coef))


def value_and_derivatives(total: Array, size: int) -> tuple[float, Array, Array]:
    """By the first so many terms, from an integral [column, column]."""
    coefficients = slice(1, 1 + size)
    with np.errstate(all="ignore"):
        lower = total[coefficients, coefficients]
        hessian = lower + lower.T
        hessian.flat[:: len(hessian) + 1] /= 2
    return float(total[0, 0]), total[coefficients, 0], hessian


def integrate_piece(replay: Replay, piece: Piece, parameters: Parameters, second: bool = True) -> Array:
    """[column, column], as `kernels.integral.integrate` lays it out."""
    coef = replay.specification.with_offsets(parameters.coef)
    with replay.readers.borrow(parameters.actor_effects) as reader, np.errstate(all="ignore"):
        sweeper = Sweeper(replay.program, replay.timeline, reader, coef, second, None)
        sweeper.add(piece)
    if not second:
        sweeper.out[:, 1:] = 0.0
    return sweeper.out


def integral_by_step(replay: Replay, piece: Piece, parameters: Parameters) -> Array:
    """[step, choice, (value, its gradient by each term)]"""
    return books_of(replay, piece, parameters, with_ledger=False).by_step


@dataclass(frozen=True)
class Books:
    """One piece's integral, and how it is divided."""

    integral: Array  # [column, column]
    weights: Array  # [step, choice]: exposure, or events where only the choice is modelled
    by_step: Array  # [step, choice, column]
    ledger: Ledger


def books_of(
    replay: Replay, piece: Piece, parameters: Parameters, second: bool = False, with_ledger: bool = True
) -> Books:
    specification = replay.specification
    coef = specification.with_offsets(parameters.coef)
    summaries = np.zeros((len(piece.steps), len(specification.choices), 1 + len(coef)))
    slots = int(replay.timeline.steps["slots"][piece.steps[-1:]].max(initial=1))
    with replay.readers.borrow(parameters.actor_effects) as reader, np.errstate(all="ignore"):
        ledger = reader.new_ledger(slots) if with_ledger else None
        sweeper = Sweeper(replay.program, replay.timeline, reader, coef, second, ledger)
        weights = sweeper.add(piece, summaries)
        return Books(sweeper.out, weights, sweeper.by_step(summaries, weights), ledger or NO_LEDGER)
