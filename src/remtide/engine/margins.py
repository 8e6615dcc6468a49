"""What the model expects of each actor, and how the actors' effects are tied together. Random effects need both.

With E the expected events of each dyad, the information of the senders' and the receivers' effects is

    diag(the actors' expected events) + [[0, E], [E', 0]] - competition.

Where only a choice is modelled, its candidates compete: each step takes off its events times p p', for the actors'
chances p. On a small network all of that is summed exactly, dyad by dyad. On a large one it comes from the ledger. That
has the listed dyads exactly, and within each piece of the replay takes the rest as unchanging.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from remtide.engine.accounts import Stages
from remtide.engine.integration import Books, books_of
from remtide.engine.kernels.layout import RECEIVER, SENDER
from remtide.engine.kernels.ledger import CHOOSER
from remtide.engine.kernels.margins import add_margins
from remtide.engine.parameters import Parameters
from remtide.engine.pieces import Piece
from remtide.engine.replay import Replay
from remtide.support.arrays import TINY, Array
from remtide.support.parallel import in_rounds

MOST_EXACT_WORK = 1e8  # dyads visited
_CELLS_AT_ONCE = 500_000  # steps times actors
_PRODUCTS_PER_VISIT = 30  # in a product of matrices


@dataclass(frozen=True)
class Margins:
    """Rows of actors hold all senders, and then all receivers."""

    integral: Array  # [column, column], as `kernels.integral.integrate` lays it out
    expected: Array  # [row, (1, coefficients)]; the statistics of a choice are centred on its mean
    times_information: Callable[[Array], Array]  # of [row, anything]
    is_exact: bool  # whether that information is exact, rather than rough


def margins_of(replay: Replay, parameters: Parameters, draft: bool = False, second: bool = True) -> Margins:
    """Without `second`, the Hessian of the integral means nothing, and the information is only rough."""
    specification = replay.specification
    actors = len(replay.network.roster)
    columns = 1 + len(parameters.coef)
    pieces = replay.planner.pieces(None, draft)
    steps = sum(len(piece.steps) for piece in pieces)
    is_exact = (
        second and steps * actors**2 / (1 if specification.chooses_dyads else _PRODUCTS_PER_VISIT) < MOST_EXACT_WORK
    )

    def of_piece(piece: Piece) -> tuple[Books, Array | float]:
        books = books_of(replay, piece, parameters, second)
        return books, _exact_coupling(replay, parameters, piece, books) if is_exact else 0.0

    integral = np.zeros((1 + len(specification.terms),) * 2)
    expected = np.zeros((2, columns, actors))
    by_listed = np.zeros((replay.final.slots, columns))
    backgrounds = []  # [piece][role, actor]
    coupling: Array | float = 0.0
    for books, own_coupling in in_rounds(of_piece, pieces):
        ledger = books.ledger
        integral += books.integral
        expected += ledger.actors[:CHOOSER, :columns]
        by_listed[: len(ledger.slots)] += ledger.slots[:, :columns] + ledger.closed[:columns].T
        backgrounds.append(ledger.actors[:, 0].copy())
        coupling = coupling + own_coupling
    ends = replay.listed_dyads()
    for side in (SENDER, RECEIVER) if specification.chooses_dyads else (RECEIVER,):
        expected[side] += [np.bincount(ends[side], column, actors) for column in by_listed[1:].T]

    rows = expected.mT.reshape(2 * actors, columns)
    if is_exact:
        return Margins(integral, rows, partial(np.matmul, np.diag(rows[:, 0]) + coupling), True)
    return Margins(
        integral, rows, _rough_information(replay, expected[:, 0], np.array(backgrounds), by_listed[1:, 0]), False
    )


def _exact_coupling(replay: Replay, parameters: Parameters, piece: Piece, books: Books) -> Array:
    """[row, row]: one piece's information, but for the expected events on its diagonal."""
    specification = replay.specification
    actors = len(replay.network.roster)
    conditional = Stages.of(specification).conditional
    # A conditional choice shares out its events, so its rates are divided by their total.
    events = np.where(books.weights > 0, books.weights, 1)
    with np.errstate(divide="ignore"):
        log_weights = np.log(books.weights) - np.where(conditional, books.by_step[:, :, 0] / events, 0.0)
    coef = specification.with_offsets(parameters.coef)
    coupling = np.zeros((2 * actors, 2 * actors))
    by_dyad = np.zeros((actors, actors))
    length = max(_CELLS_AT_ONCE // actors, 1)
    for first in range(0, len(piece.steps), length):
        own = slice(first, first + length)
        counts = np.zeros((len(piece.steps[own]), 2, actors))
        with replay.readers.borrow(parameters.actor_effects) as reader:
            add_margins(reader.view, replay.timeline, piece.steps[own], log_weights[own], coef, counts, by_dyad)
        for stage in np.flatnonzero(conditional):
            competes = np.isin((SENDER, RECEIVER), specification.choices[stage].chosen)
            competing = (counts * competes[:, None]).reshape(-1, 2 * actors)
            coupling -= (competing.T / events[own, stage]) @ competing
    if specification.chooses_dyads:
        coupling[:actors, actors:] += by_dyad
        coupling[actors:, :actors] += by_dyad.T
    return coupling


def _rough_information(replay: Replay, counts: Array, backgrounds: Array, excess: Array) -> Callable[[Array], Array]:
    """From expected events: each actor's [side, actor], the background's [piece, role, actor] and listed dyads'."""
    from scipy.sparse import csr_array

    specification = replay.specification
    actors = counts.shape[1]
    listed = csr_array((excess, replay.listed_dyads().astype(np.int32)), shape=(actors, actors))
    transposed = listed.T.tocsr()
    # E = listed + senders' receivers
    senders = backgrounds[:, SENDER if specification.chooses_dyads else CHOOSER]
    receivers = backgrounds[:, RECEIVER] / np.maximum(backgrounds[:, RECEIVER].sum(axis=1, keepdims=True), TINY)
    choices_made = np.maximum(senders.sum(axis=0) + listed.sum(axis=1), TINY)[:, None]
    competing = (counts * np.isin((SENDER, RECEIVER), specification.choices[0].chosen)[:, None]).ravel()
    first_competes = specification.is_ordinal and specification.choices[0].has_rate

    def times(vectors: Array) -> Array:
        of_senders, of_receivers = np.split(vectors, 2)
        product = counts.reshape(-1, 1) * vectors
        by_sender = listed @ of_receivers + senders.T @ (receivers @ of_receivers)
        if specification.chooses_dyads:
            product[:actors] += by_sender
        else:
            # All choices of one sender are taken to have the same chances.
            of_senders = -by_sender / choices_made
        product[actors:] += transposed @ of_senders + receivers.T @ (senders @ of_senders)
        if first_competes:
            product -= np.outer(competing, competing @ vectors / counts[SENDER].sum())
        return product

    return times
