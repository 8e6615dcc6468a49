"""What happened and what the model expected, by actor, by dyad and by step. Their difference is the score."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from remtide.effects.columns import Stage
from remtide.effects.model import Model
from remtide.engine.kernels.layout import RECEIVER, SENDER
from remtide.engine.kernels.ledger import CHOOSER
from remtide.engine.likelihood import Likelihood, Piece
from remtide.engine.views import make_ledger
from remtide.support.arrays import Array
from remtide.support.parallel import thread_count, thread_map
from remtide.support.progress import track

_JOINED = 4
_LEDGER_ROWS = {"tie": [SENDER, RECEIVER], "actor": [SENDER, CHOOSER, RECEIVER], "receiver": [CHOOSER, RECEIVER]}


@dataclass(frozen=True)
class Stages:
    """The choices that a likelihood is made of, and the roles that actors have in them.

    A role is a way to divide one stage's events among the actors. The last two roles are always the sender and the
    receiver of the last stage, which is the one whose candidates are dyads.
    """

    conditional: Array  # [stage]: it only chooses among candidates, and says nothing of the rate
    holds: Array  # [stage, coefficient]: whether the coefficient enters the stage
    stage_of: tuple[int, ...]  # [role]
    side_of: tuple[int, ...]  # [role]: SENDER or RECEIVER

    @staticmethod
    def of(model: Model) -> "Stages":
        ordinal = model.timing == "ordinal"
        of_receiver = np.array([term.stage == Stage.RECEIVER for term in model.terms if not term.offset])
        if model.kind == "actor":
            holds = np.array([~of_receiver, of_receiver])
            return Stages(np.array([ordinal, True]), holds, (0, 1, 1), (SENDER, SENDER, RECEIVER))
        conditional = np.array([ordinal or model.kind == "receiver"])
        return Stages(conditional, np.ones((1, len(of_receiver)), bool), (0, 0), (SENDER, RECEIVER))

    def divided(self, information: Array) -> Array:
        """[stage, coefficient, coefficient]. The stages share no coefficient, so each has its own block."""
        return information * self.holds[:, :, None] * self.holds[:, None, :]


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

    def in_basis(self, stages: Stages, basis: Array) -> "Accounts":
        """With other columns, which are those of each stage times `basis` [stage, column, new column]."""
        return replace(
            self,
            observed=self.observed @ basis,
            by_step=self.by_step @ basis,
            by_actor=self.by_actor @ basis[list(stages.stage_of)],
            by_listed=self.by_listed @ basis[-1],
        )


def accounts_of(likelihood: Likelihood, coef: Array, batch: int | None = None) -> Iterator[Accounts]:
    """Exact accounts of one batch, or of all, a piece of the timeline at a time and in order."""
    stages = Stages.of(likelihood.model)
    pieces = _joined(likelihood.plan(batch))
    first, last = likelihood.bounds[[0, -1] if batch is None else [batch, batch + 1]]
    # An event at the very start of a stretch has no exposure, so its step may lie between two pieces.
    cuts = [first, *(piece.steps[0] for piece in pieces[1:]), last]
    jobs = list(zip(pieces, itertools.pairwise(cuts), strict=False))

    def account(job: tuple[Piece, tuple[int, int]]) -> Accounts:
        return _accounts_of_piece(likelihood, stages, coef, job[0], np.arange(*job[1]))

    # Each piece has a ledger of its own, so only a few are made ahead of the reader.
    ahead = 2 * thread_count()
    rounds = range(0, len(jobs), ahead)
    for begin in track(rounds, "Dividing the score among the actors", len(rounds)):
        yield from thread_map(account, jobs[begin : begin + ahead])


def _joined(pieces: list[Piece]) -> list[Piece]:
    """Each piece gets a ledger, which costs more to open and to add up than an evaluation's piece does to start."""
    runs = [pieces[first : first + _JOINED] for first in range(0, len(pieces), _JOINED)]
    return [
        Piece(np.concatenate([piece.steps for piece in run]), np.concatenate([piece.weights for piece in run]))
        for run in runs
    ]


def _accounts_of_piece(likelihood: Likelihood, stages: Stages, coef: Array, piece: Piece, span: Array) -> Accounts:
    model = likelihood.model
    full_coef = likelihood.program.full_coef(coef)
    columns = 1 + likelihood.size
    slots = int(likelihood.steps["slots"][piece.steps].max(initial=1))
    ledger = make_ledger(len(model.events.roster), slots, len(full_coef))
    trace = np.zeros((len(piece.steps), len(stages.conditional), 1 + len(full_coef)))
    likelihood.integrate(piece, full_coef, False, trace, ledger)

    event_steps, events = likelihood.events_of(span)
    layers = events["type"] * (model.layers > 1)
    uncentred = np.ones((len(events), columns))
    uncentred[:, 1:] = likelihood.rows(event_steps, events["sender"], events["receiver"], layers)[0][: columns - 1].T
    observed = uncentred * np.insert(stages.holds, 0, True, axis=1)[:, None]
    by_step = np.ascontiguousarray(trace[:, :, :columns].swapaxes(0, 1))
    counts = likelihood.steps["count"]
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
        np.ascontiguousarray(ledger.actors[_LEDGER_ROWS[model.kind], :columns].mT),
        likelihood.final.history.graph.ends[:, 1:slots].astype(np.int64),
        ledger.slots[1:, :columns] + ledger.closed[:columns, 1:].T,
    )
