"""The steps that one thread walks at a time. Work is counted in dyads visited."""

from dataclasses import dataclass

import numpy as np

from remtide.engine.stretches import Stretch
from remtide.support.arrays import Array

USUAL_PIECES = 16
LEAST_PIECE = 150_000
_MOST_PIECE = 40_000_000
RESCANS_PER_PIECE = 10  # at least, as each piece begins with one


@dataclass(frozen=True)
class Piece:
    """Steps that one thread walks."""

    steps: Array
    weights: Array  # [step]: its exposure, or with ordinal timing its events
    stretches: tuple[Stretch, ...] = ()  # by default all steps are one, with their own clocks
    tolerance: float = 0.0
    work: float = 0.0

    @property
    def all_stretches(self) -> tuple[Stretch, ...]:
        """Those that were planned, or else one of all its steps."""
        return self.stretches or (Stretch(len(self.steps)),)

    @staticmethod
    def joined(pieces: "list[Piece]") -> "Piece":
        return Piece(
            np.concatenate([piece.steps for piece in pieces]),
            np.concatenate([piece.weights for piece in pieces]),
            tuple(each for piece in pieces for each in piece.all_stretches),
            pieces[0].tolerance,
            sum(piece.work for piece in pieces),
        )


def cuts(work: Array, rescan: float) -> Array:
    """Cut steps into an even number of pieces, each long enough to repay the rescan that it starts with."""
    done = np.cumsum(work)
    total = float(done[-1]) if len(done) else 0.0
    size = max(min(total / USUAL_PIECES, _MOST_PIECE), LEAST_PIECE, RESCANS_PER_PIECE * rescan)
    count = max(2 * round(total / size / 2), 1)
    return np.unique([0, *np.searchsorted(done, np.arange(1, count) * total / count), len(work)])
