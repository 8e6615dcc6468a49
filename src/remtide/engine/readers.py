"""The working arrays with which threads read one history at the same time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.effects.columns import Combine
from remtide.engine.channels import ChannelTables
from remtide.engine.hubs import HubPlan
from remtide.engine.kernels.integral import Scratch
from remtide.engine.kernels.layout import BLOCK, DYAD, View
from remtide.engine.kernels.ledger import Ledger
from remtide.engine.kernels.moments import Sums
from remtide.engine.kernels.recent import Recent
from remtide.engine.program import Program
from remtide.engine.state import State
from remtide.engine.views import make_ledger, make_sums, make_view
from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Reader:
    """Many uses need only the view, so the rest is made when it is first wanted."""

    view: View
    plans: Callable[[], tuple[HubPlan, ChannelTables]]

    @cached_property
    def sums(self) -> Sums:
        hubs, channels = self.plans()
        setup = self.view.setup[0]
        counts = np.diff(setup["part_start"]).tolist()
        own_members = 1 + max(counts[:DYAD])
        return make_sums(
            self.view,
            hubs.for_a_thread(own_members + counts[DYAD]),
            channels.for_a_thread(setup["actors"], own_members),
        )

    @cached_property
    def scratch(self) -> Scratch:
        terms = len(self.view.terms)
        return Scratch(
            of_step=np.zeros((1 + terms, 1 + terms)),
            half_mapped=np.zeros((1 + terms, len(self.view.coef))),
            constants=np.zeros(terms),
            gains=np.zeros(terms),
            centre=np.zeros(1 + terms),
        )

    @cached_property
    def recent(self) -> Recent:
        view = self.view
        columns = 1 + len(view.terms)
        slots = len(view.dyad_parts)
        stamps = view.factors["dyad"][view.factors["combine"] == Combine.RECENCY]
        return Recent(
            dyads=np.empty((3, slots), np.uint32),
            is_recent=np.zeros(slots, bool),
            is_stamp=np.isin(np.arange(len(view.registers)), stamps),
            values=np.ones((columns, BLOCK)),
            of_step=np.zeros((columns, columns)),
        )

    def new_ledger(self, slots: int) -> Ledger:
        view = self.view
        hubs = len(self.sums.hubs.kept)
        channels = len(self.sums.channels.parts)
        return make_ledger(view.setup["actors"][0], slots, len(view.terms), len(view.coef), hubs, channels)


class Readers:
    """A reader is costly to make and to move far, so each is kept, and goes back to the thread that last had it."""

    def __init__(
        self, program: Program, final: State, log_length: int, plans: Callable[[], tuple[HubPlan, ChannelTables]]
    ) -> None:
        self._plans = plans
        self._program = program
        self._final = final
        self._log_length = log_length
        self._idle: list[tuple[int, Reader]] = []
        self._lock = threading.Lock()

    @contextmanager
    def borrow(self, actor_effects: Array | None = None) -> Iterator[Reader]:
        """A reader that adds these effects [side, actor] to the log rates, or none."""
        thread = threading.get_ident()
        with self._lock:
            self._idle.sort(key=lambda entry: entry[0] == thread)
            reader = self._idle.pop()[1] if self._idle else None
        reader = reader or self._new_reader()
        reader.view.actor_effects[:, :-1] = 0.0 if actor_effects is None else actor_effects
        yield reader
        with self._lock:
            self._idle.append((thread, reader))

    def branches_taken(self) -> dict[str, int]:
        """How often so far the total rate was adjusted, summed afresh, and summed dyad by dyad."""
        counts = sum((reader.sums.branches for _, reader in self._idle), np.zeros(3, int))
        return dict(zip(("adjusted", "rescanned", "enumerated"), counts.tolist(), strict=True))

    def _new_reader(self) -> Reader:
        history = self._final.history
        view = make_view(self._program, history, history.cells.copy(), self._log_length, self._final.slots)
        return Reader(view, self._plans)
