"""Simulating how events end, beside their starts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.data.events import Events
from remtide.effects.model import Model, carried_over
from remtide.engine.kernels.layout import History, View
from remtide.engine.state import State
from remtide.likelihoods.building import program_of, state_at
from remtide.prediction.simulation.copies import copy_of, template_of, view_of, with_room_for
from remtide.prediction.simulation.kernels.lasting import WAITING, Going, run_lasting_events
from remtide.prediction.simulation.kernels.proposals import Proposals
from remtide.prediction.simulation.simulator import Run, Simulator
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError


@dataclass(frozen=True, eq=False)
class Ends:
    """A model of how events end, with coefficients for each stretch of time. The last hold for ever after."""

    model: Model
    starts: Array  # [stretch]
    coefs: Array  # [stretch, coefficient]
    actor_effects: Array | None = None

    def extend(self, simulator: Simulator, events: Events) -> Simulator:
        """Events that are going on at its start keep their recorded ends."""
        segments = simulator.segments
        if self.model.specification.layers > 1:
            raise RemtideError("An event keeps its type, so ends with FEtype() cannot be simulated.")
        until = segments["end"][np.isfinite(segments["end"])].max(initial=segments["begin"][0])
        specification = carried_over(self.model.specification, events.network, until)
        program = program_of(replace(self.model, specification=specification, events=events))
        state = state_at(program, events.records, segments["begin"][0]).packed()

        coefs = np.zeros((segments["batch"][-1] + 1, len(specification.terms)))
        stretch = np.maximum(
            np.searchsorted(self.starts, (segments["begin"] + np.minimum(segments["end"], until)) / 2, "right") - 1, 0
        )
        coefs[segments["batch"]] = specification.with_offsets(self.coefs[stretch])
        marks = simulator.marks.copy()
        marks["end"] = np.inf
        extension = _Ending(state, segments, simulator.expected, coefs, self.actor_effects)
        return replace(simulator, marks=marks, extension=extension)


@dataclass(frozen=True, eq=False)
class _Ending:
    state: State
    segments: Array
    expected: int
    coefs: Array  # [batch, term]
    actor_effects: Array | None
    room = 1
    makes_messages = False

    @cached_property
    def template(self) -> History:
        return template_of(self.state, self.segments, self.expected, hold=False)

    def begin(self, history: History) -> Run:
        return _Draw(self, history).run


class _Draw:
    """The ends' side of one draw."""

    def __init__(self, ending: _Ending, of_starts: History) -> None:
        self._ending = ending
        self._history = copy_of(ending.template, 0)
        self._view = view_of(ending.state, self._history, ending.actor_effects)
        waiting = np.zeros(1, WAITING)
        waiting["now"] = -np.inf
        waiting["offset"] = self._history.status["events"] - of_starts.status["events"]
        spread = np.zeros((ending.state.program.spreads, 2))
        self._going = Going(waiting, np.empty(0, np.int64), np.empty(0), spread, ending.coefs)

    def run(self, history: History, view: View, proposals: Proposals, *course: Array) -> int:
        self._make_room(len(history.events))
        segments, coefs, caps, times, marks = course
        return run_lasting_events(
            history, view, proposals, segments, coefs, caps, times, marks, self._history, self._view, self._going
        )

    def _make_room(self, events: int) -> None:
        """For all that the starts' history has room for, and for whatever the ends' own asked for."""
        ending = self._ending
        going = self._going
        if events > len(going.events):
            self._going = going._replace(events=np.resize(going.events, events), logs=np.empty(events))
            self._history = with_room_for(self._history, events)
        self._history = ending.state.attended_to(self._history, simulating=True)
        if self._history.cells is not self._view.cells:
            self._view = view_of(ending.state, self._history, ending.actor_effects)
