"""The working arrays with which threads read one history at the same time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from remtide.engine.kernels.integral import Scratch
from remtide.engine.kernels.layout import View
from remtide.engine.kernels.sums import Sums
from remtide.engine.program import Program
from remtide.engine.state import State
from remtide.engine.views import make_sums, make_view
from remtide.support.arrays import Array


@dataclass(frozen=True)
class Reader:
    view: View
    sums: Sums
    scratch: Scratch


class Readers:
    """A reader is costly to make and to move far, so each is kept, and goes back to the thread that last had it."""

    def __init__(self, program: Program, final: State, log_length: int) -> None:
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
        terms = len(view.terms)
        scratch = Scratch(
            of_step=np.zeros((1 + terms, 1 + terms)),
            half_mapped=np.zeros((1 + terms, len(view.coef))),
            constants=np.zeros(terms),
            gains=np.zeros(terms),
        )
        return Reader(view, make_sums(view), scratch)
