"""What happened and what the model expected, by actor, by dyad and by step. Their difference is the score."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.specification import Specification
from remtide.engine.costs import require_room_for_robust_errors
from remtide.engine.integration import books_of
from remtide.engine.kernels.layout import RECEIVER
from remtide.engine.kernels.ledger import CHOOSER
from remtide.engine.parameters import Parameters
from remtide.engine.pieces import Piece
from remtide.engine.replay import Replay
from remtide.engine.statistics import event_statistics
from remtide.support.arrays import Array
from remtide.support.parallel import in_rounds
from remtide.support.progress import track

_JOINED = 4  # pieces that share a ledger


@dataclass(frozen=True)
class Stages:
    """The choices that a likelihood is made of, and the roles that actors have in them.

    A role is a way to divide one stage's events among the actors. If the last stage's candidates are dyads, the last
    two roles are its sender and its receiver.
    """

    conditional: Array  # [stage]: it only chooses among candidates, and says nothing of the rate
    holds: Array  # [stage, coefficient]: whether the coefficient enters the stage
    stage_of: tuple[int, ...]  # [role]
    side_of: tuple[int, ...]  # [role]: SENDER or RECEIVER

    @staticmethod
    def of(specification: Specification) -> "Stages":
        choices = specification.choices
        roles = [(stage, side) for stage, choice in enumerate(choices) for side in choice.sides]
        return Stages(
            conditional=np.array([specification.is_ordinal or not choice.has_rate for choice in choices]),
            holds=np.array([specification.stages[: specification.size] == choice.stage for choice in choices]),
            stage_of=tuple(stage for stage, _ in roles),
            side_of=tuple(side for _, side in roles),
        )

    @property
    def ends_in_dyads(self) -> bool:
        return self.side_of[-1] == RECEIVER

    def divided(self, information: Array) -> Array:
        """[stage, coefficient, coefficient]. The stages share no coefficient, so each has its own block."""
        return information * self.holds[:, :, None] * self.holds[:, None, :]


@dataclass(frozen=True)
class Joint:
    """Says that some events came about together, so that the model itself does not take them as independent."""

    messages: Array  # [event]
    are_pairs: bool  # of a meeting, in which an actor may be on either side


@dataclass(frozen=True)
class Accounts:
    """Sums of (1, statistics) over some steps. Column 0 is thus a number of events.

    In a conditional stage the statistics are centred on their mean over the candidates of each choice.
    """

    event_steps: Array  # [event]
    event_ends: Array  # [side, event]
    uncentred: Array  # [event, column]: the statistics as the formula defines them
    observed: Array  # [stage, event, column]
    steps: Array  # [step]
    by_step: Array  # [stage, step, column]: expected
    by_actor: Array  # [role, actor, column]: expected, as if no dyad were listed
    listed_ends: Array  # [side, listed dyad]
    by_listed: Array  # [listed dyad, column]: what the last stage expects of a listed dyad beyond that
    joint: Joint | None = None

    def of_dyads(self, stages: Stages) -> tuple[Array, Array]:
        """The last stage's observed [event, column] and expected [side, actor, column], or zeros if it has no dyads."""
        if stages.ends_in_dyads:
            return self.observed[-1], self.by_actor[-2:]
        return np.zeros_like(self.observed[-1]), np.zeros((2, *self.by_actor.shape[1:]))

    def in_basis(self, stages: Stages, basis: Array) -> "Accounts":
        """With other columns, which are those of each stage times `basis` [stage, column, new column]."""
        return replace(
            self,
            observed=self.observed @ basis,
            by_step=self.by_step @ basis,
            by_actor=self.by_actor @ basis[list(stages.stage_of)],
            by_listed=self.by_listed @ basis[-1],
        )


def accounts_of(replay: Replay, parameters: Parameters, batch: int | None = None) -> Iterator[Accounts]:
    """Exact accounts of one batch, or of all, a piece of the replay at a time and in order."""
    require_room_for_robust_errors(replay)
    stages = Stages.of(replay.specification)
    pieces = _joined(replay.planner.pieces(batch))
    first, last = replay.bounds[[0, -1] if batch is None else [batch, batch + 1]]
    # An event at the very start of a stretch has no exposure, so its step may lie between two pieces.
    cuts = [first, *(piece.steps[0] for piece in pieces[1:]), last]
    jobs = list(zip(pieces, itertools.pairwise(cuts), strict=False))

    def account(job: tuple[Piece, tuple[int, int]]) -> Accounts:
        piece, span = job
        return _accounts_of_piece(replay, stages, parameters, piece, np.arange(*span))

    yield from track(in_rounds(account, jobs), "Dividing the score among the actors", len(jobs))


def _joined(pieces: list[Piece]) -> list[Piece]:
    """Fewer and longer pieces, since each gets a ledger, which is costly to open and to add up."""
    return [Piece.joined(pieces[first : first + _JOINED]) for first in range(0, len(pieces), _JOINED)]


def _accounts_of_piece(replay: Replay, stages: Stages, parameters: Parameters, piece: Piece, span: Array) -> Accounts:
    specification = replay.specification
    columns = 1 + len(parameters.coef)
    books = books_of(replay, piece, parameters)
    ledger = books.ledger
    ledger_rows = [
        CHOOSER if side in choice.given else side for choice in specification.choices for side in choice.sides
    ]
    listed = slice(1, len(ledger.slots) if stages.ends_in_dyads else 1)

    event_steps, events = replay.events_of(span)
    uncentred = np.ones((len(events), columns))
    uncentred[:, 1:] = event_statistics(replay, span)[1][: columns - 1].T
    observed = uncentred * np.insert(stages.holds, 0, True, axis=1)[:, None]
    by_step = np.ascontiguousarray(books.by_step[:, :, :columns].swapaxes(0, 1))
    counts = replay.steps.count
    for stage in np.flatnonzero(stages.conditional):
        sums = by_step[stage, np.searchsorted(piece.steps, event_steps), 1:]
        observed[stage, :, 1:] -= sums / counts[event_steps, None]
        by_step[stage] = 0.0
        by_step[stage, :, 0] = counts[piece.steps]
    return Accounts(
        event_steps,
        np.array([events["sender"], events["receiver"]]),
        uncentred,
        observed,
        piece.steps,
        by_step,
        np.ascontiguousarray(ledger.actors[ledger_rows, :columns].mT),
        replay.final.listed_ends[:, listed].astype(np.int64),
        ledger.slots[listed, :columns] + ledger.closed[:columns, listed].T,
    )
