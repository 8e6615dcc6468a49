"""The part of a log-likelihood that sums over all candidates: the expected events, or the log of each total rate."""

from collections.abc import Iterable

import numpy as np

from remtide.engine.kernels.integral import integrate
from remtide.engine.kernels.ledger import Ledger
from remtide.engine.parameters import Parameters
from remtide.engine.planning import USUAL_PIECES, Piece
from remtide.engine.replay import Replay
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
        results = track(in_threads(of_piece, pieces), "A pass over the events", len(pieces))
    columns = 1 + len(replay.specification.terms)
    coefficients = slice(1, 1 + len(parameters.coef))
    with np.errstate(all="ignore"):
        total = sum(results, np.zeros((columns, columns)))
        lower = total[coefficients, coefficients]
        hessian = lower + lower.T
        hessian.flat[:: len(hessian) + 1] /= 2
    return float(total[0, 0]), total[coefficients, 0], hessian


def integral_by_step(replay: Replay, piece: Piece, parameters: Parameters, ledger: Ledger = NO_LEDGER) -> Array:
    """[step, choice, (value, its gradient by each term)]. A ledger also receives each actor's and dyad's share."""
    specification = replay.specification
    by_step = np.zeros((len(piece.steps), len(specification.choices), 1 + len(specification.terms)))
    integrate_piece(replay, piece, parameters, False, by_step, ledger)
    return by_step


def integrate_piece(
    replay: Replay,
    piece: Piece,
    parameters: Parameters,
    second: bool = True,
    by_step: Array | None = None,
    ledger: Ledger = NO_LEDGER,
) -> Array:
    """[column, column], as `kernels.integral.integrate` lays it out."""
    specification = replay.specification
    coef = specification.with_offsets(parameters.coef)
    out = np.zeros((1 + len(coef), 1 + len(coef)))
    if by_step is None:
        by_step = np.zeros((1, len(specification.choices), len(out)))
    with replay.readers.borrow(parameters.actor_effects) as reader:
        reader.sums.second[0] = second
        sums = reader.sums if ledger is NO_LEDGER else reader.sums._replace(ledger=ledger)
        integrate(reader.view, sums, replay.timeline, reader.scratch, piece.steps, piece.weights, coef, out, by_step)
    return out
