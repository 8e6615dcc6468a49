"""What the model expects of each actor."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from remtide.engine.accounts import Stages
from remtide.engine.kernels.margins import Margins, add_margins
from remtide.engine.likelihood import Likelihood, Piece
from remtide.support.arrays import Array
from remtide.support.parallel import in_threads


@dataclass(frozen=True)
class Expected:
    """For one piece of the timeline."""

    margins: Margins
    weights: Array  # [step, stage]: exposure, or events where the stage is conditional on them
    trace: Array  # [step, stage, (integral, its gradient)]


def expected_by_actor(likelihood: Likelihood, coef: Array, draft: bool = False) -> Iterator[Expected]:
    full, conditional = likelihood.program.full_coef(coef), Stages.of(likelihood.model).conditional
    actors = len(likelihood.model.events.roster)
    layers = likelihood.model.layers
    parts = len(likelihood.program.part_term)

    def walk(piece: Piece) -> Expected:
        steps = len(piece.steps)
        trace = np.zeros((steps, len(conditional), len(full) + 1))
        weights = np.tile(piece.weights[:, None], len(conditional))
        if likelihood.model.kind != "tie":
            weights[:, -1] = likelihood.steps["count"][piece.steps]
        likelihood.integrate(piece, full, False, trace)
        with np.errstate(divide="ignore"):
            log_weights = np.log(weights) - conditional * trace[:, :, 0] / np.where(weights > 0, weights, 1)
        margins = Margins(
            np.zeros((2, actors, len(full) + 1)),
            np.zeros((steps, 2, actors)),
            np.zeros((steps, layers, 2, actors)),
            np.zeros(likelihood.final.slots),
            np.zeros((parts, parts)),
        )
        with likelihood.reader() as reader:
            reader.sums.second[0] = False
            add_margins(
                reader.view, reader.sums, likelihood.timeline, piece.steps, log_weights, full, reader.scratch, margins
            )
        return Expected(margins, weights, trace)

    size = max(500_000 // (actors * layers), 1)
    pieces = [
        Piece(piece.steps[first : first + size], piece.weights[first : first + size])
        for piece in likelihood.plan(None, draft)
        for first in range(0, len(piece.steps), size)
    ]
    for first in range(0, len(pieces), 16):
        yield from in_threads(walk, pieces[first : first + 16])
