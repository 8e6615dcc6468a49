"""The histories that draws work on: one template at the start, and a copy of it for each draw."""

import numpy as np

from remtide.data.events import EVENT
from remtide.engine.kernels import layout
from remtide.engine.kernels.history import replay
from remtide.engine.kernels.layout import History, View
from remtide.engine.state import State, lengthened, resized, with_statistics_held
from remtide.engine.views import make_view
from remtide.support.arrays import Array

# Room that arrays get at first. They grow if it is not enough.
_SLOTS_PER_EVENT = 4
_MOST_SLOTS_AHEAD = 50_000
_CHANGES_PER_ACTOR = 8
_SPARE_CHANGES = 4096


def template_of(state: State, segments: Array, expected: int, hold: bool) -> History:
    """The history at the start of the segments, with the attributes of that moment taken in once for all draws."""
    start = segments["begin"][0]
    end = segments["end"][-1]
    spare_slots = min(_SLOTS_PER_EVENT * expected, _MOST_SLOTS_AHEAD)
    history = state.opened(np.empty(0, EVENT), start, end if np.isfinite(end) else start, spare_slots)
    history = history._replace(
        log=np.empty(_CHANGES_PER_ACTOR * len(history.partners) + _SPARE_CHANGES, layout.LOG_ENTRY)
    )
    just_after = np.nextafter(start, np.inf)
    while replay(history, segments[:0], just_after, np.empty(2, layout.STEP)) != layout.DONE:
        history = state.attended_to(history)
        history.status["logged"] = 0
    history.status["logged"] = 0
    return with_statistics_held(history) if hold else history


def copy_of(template: History, more_events: int) -> History:
    copy = resized(template, len(template.partners), template.graph.ends.shape[1])._replace(
        status=template.status.copy(), trackers=template.trackers.copy(), log=np.empty_like(template.log)
    )
    return with_room_for(copy, more_events)


def with_room_for(history: History, more_events: int) -> History:
    """With arrays of its own that hold so many more events, and the ends of those and of all that it has."""
    status = history.status[0]
    events = int(status["events"])
    ends = int(status["ends"])
    room_for_ends = ends + events + more_events if status["holds"] else 0
    return history._replace(
        events=lengthened(history.events, events, events + more_events),
        ends=lengthened(history.ends, ends, room_for_ends),
    )


def view_of(state: State, history: History, actor_effects: Array | None = None) -> View:
    """A view that reads the history's own cells."""
    slots = history.graph.ends.shape[1]
    view = make_view(state.program, history, history.cells, int(history.status["logged"][0]), slots)
    if actor_effects is not None:
        view.actor_effects[:, :-1] = actor_effects
    return view
