"""Simulating the size and the set of each message, beside its time and its sender."""

from dataclasses import dataclass, replace

import numpy as np

from remtide.data.events import Events
from remtide.data.messages import Messages
from remtide.engine.kernels.layout import History, View
from remtide.inference.sizes import SizeModel
from remtide.likelihoods.kernels.set_history import SetHistory
from remtide.likelihoods.set_terms import SetTerms, with_room
from remtide.prediction.simulation.kernels.choosing_sets import Choosing, run_messages
from remtide.prediction.simulation.kernels.proposals import Proposals
from remtide.prediction.simulation.simulator import Run, Simulator
from remtide.support.arrays import Array

_CANDIDATES = 300  # among which a set is picked, where it cannot be drawn exactly


@dataclass(frozen=True, eq=False)
class ReceiverSets:
    sizes: SizeModel

    def extend(self, simulator: Simulator, events: Events) -> Simulator:
        specification = simulator.specification
        terms = SetTerms.of(specification)
        start = float(simulator.segments["begin"][0])
        is_exact = not specification.has_no_exact_sum
        earlier = events.records[: 0 if is_exact else events.before(start)]
        past = terms.history_of(Messages.of(events, earlier), len(events.roster))
        held_at = start if simulator.hold else np.inf
        return replace(simulator, extension=_Sending(self.sizes, terms, past, events.directed, is_exact, held_at))


@dataclass(frozen=True, eq=False)
class _Sending:
    sizes: SizeModel
    terms: SetTerms
    past: SetHistory
    directed: bool
    is_exact: bool
    held_at: float
    makes_messages = True

    @property
    def largest(self) -> int:
        return min(int(self.sizes.sizes[-1]), len(self.past.heads))

    @property
    def room(self) -> int:
        return self.largest if self.directed else self.largest * (self.largest - 1) // 2

    def begin(self, history: History) -> Run:
        return _Draw(self).run


class _Draw:
    """The sets' side of one draw."""

    def __init__(self, sending: _Sending) -> None:
        terms = sending.terms
        sizes = sending.sizes
        actors = len(sending.past.heads)
        dyads = max(actors, sending.room)
        controls = 0 if sending.is_exact else _CANDIDATES
        self._sets = sending.past
        self._events = 0  # of the history, for which the sets have room
        self._candidates = terms.candidates(actors, controls, sending.largest, not sending.directed, seed=0)
        self._choosing = Choosing(
            sizes=sizes.sizes.astype(np.int64),
            usual_logs=np.log(sizes.usual),
            concentration=float(sizes.concentration),
            own_starts=np.searchsorted(sizes.senders, np.arange(actors + 1)),
            own_sizes=sizes.own_sizes.astype(np.int64),
            kinds=terms.kinds,
            powers=terms.powers,
            adding=terms.adding,
            size_powers=terms.size_powers,
            is_exact=sending.is_exact,
            held_at=sending.held_at,
            room=sending.room,
            dyads=np.zeros((2, dyads), np.int32),
            values=np.zeros((len(terms.kinds), dyads)),
            is_open=np.zeros(dyads, bool),
            actor_logs=np.zeros(actors * sending.directed),
            set_logs=np.zeros(controls + 2),
        )

    def run(self, history: History, view: View, proposals: Proposals, *course: Array) -> int:
        if len(history.events) > self._events:
            self._events = len(history.events)
            # A meeting of two makes one event, and has two members.
            more = 0 if self._choosing.is_exact else self._events - int(history.status["events"][0])
            self._sets = with_room(self._sets, more, 2 * more)
        candidates = self._candidates._replace(random=proposals.random)
        segments, coefs, caps, times, marks = course
        return run_messages(
            history, view, proposals, segments, coefs, caps, times, marks, self._sets, candidates, self._choosing
        )
