"""What the model expects of each actor, step by step. Random effects need it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from remtide.engine.accounts import Stages
from remtide.engine.integration import integral_by_step
from remtide.engine.kernels.layout import RECEIVER, SENDER
from remtide.engine.kernels.margins import Margins, add_margins
from remtide.engine.parameters import Parameters
from remtide.engine.planning import USUAL_PIECES, Piece
from remtide.engine.replay import Replay
from remtide.support.arrays import Array
from remtide.support.parallel import in_threads

_CELLS_PER_PIECE = 500_000  # steps times actors


@dataclass(frozen=True)
class Expected:
    """For one piece of the replay."""

    weights: Array  # [step, choice]: exposure, or events where the choice is conditional on them
    by_step: Array  # [step, choice, (integral, its gradient)]
    _margins: Margins
    _listed: Array  # [side, listed dyad]

    @property
    def sums(self) -> Array:
        """[side, actor, (1, terms)], over all steps."""
        return self._margins.sums

    @property
    def counts(self) -> Array:
        """[step, side, actor]: events."""
        return self._margins.counts

    def by_dyad(self) -> Array:
        """[sender, receiver]: events over all steps, where dyads compete."""
        factors = self._margins.factors.reshape(-1, *self.counts.shape[1:])
        expected = factors[:, SENDER].T @ factors[:, RECEIVER]
        expected[self._listed[SENDER], self._listed[RECEIVER]] += self._margins.excess[1:]
        return expected


def expected_by_actor(replay: Replay, parameters: Parameters, draft: bool = False) -> Iterator[Expected]:
    specification = replay.specification
    size = max(_CELLS_PER_PIECE // (len(replay.network.roster) * specification.layers), 1)
    pieces = [
        Piece(piece.steps[first : first + size], piece.weights[first : first + size])
        for piece in replay.planner.pieces(None, draft)
        for first in range(0, len(piece.steps), size)
    ]
    # Only a few are made ahead of the reader, as each is large.
    for first in range(0, len(pieces), USUAL_PIECES):
        yield from in_threads(lambda piece: _of_piece(replay, parameters, piece), pieces[first : first + USUAL_PIECES])


def _of_piece(replay: Replay, parameters: Parameters, piece: Piece) -> Expected:
    specification = replay.specification
    steps = len(piece.steps)
    actors = len(replay.network.roster)
    parts = len(replay.program.part_term)
    events = replay.steps.count[piece.steps]
    weights = np.column_stack(
        [piece.weights if choice.has_rate else events for choice in specification.choices]
    ).astype(float)
    by_step = integral_by_step(replay, piece, parameters)
    # A conditional choice shares out its events, so its rates are divided by their total.
    log_totals = by_step[:, :, 0] / np.where(weights > 0, weights, 1)
    with np.errstate(divide="ignore"):
        log_weights = np.log(weights) - np.where(Stages.of(specification).conditional, log_totals, 0.0)
    margins = Margins(
        sums=np.zeros((2, actors, 1 + len(specification.terms))),
        counts=np.zeros((steps, 2, actors)),
        factors=np.zeros((steps, specification.layers, 2, actors)),
        excess=np.zeros(replay.final.slots),
        pair=np.zeros((parts, parts)),
    )
    coef = specification.with_offsets(parameters.coef)
    with replay.readers.borrow(parameters.actor_effects) as reader:
        reader.sums.second[0] = False
        add_margins(reader.view, reader.sums, replay.timeline, reader.scratch, piece.steps, log_weights, coef, margins)
    return Expected(weights, by_step, margins, replay.listed_dyads())
