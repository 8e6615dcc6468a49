"""The effects of events that last: of what is going on now, and of the time spent so far.

Each `active` effect is a plain one with ongoing=True, under the name that remstats gives it.
"""

from collections.abc import Callable
from dataclasses import replace

from remtide.effects.catalogue import dyadic
from remtide.effects.columns import Factor, Phase, Rule, Tracker
from remtide.effects.declaration import Factors, Use, effect
from remtide.effects.memories import require_durations
from remtide.support.aliases import Duration
from remtide.support.errors import RemtideError, option


def _active(name: str, networks: str, plain: Callable[[Use], Factors], meaning: str) -> None:
    def build(use: Use) -> Factors:
        require_durations(use.network)
        return plain(replace(use, memory=replace(use.memory, phase=Phase.ONGOING)))

    build.__doc__ = meaning
    effect(name, "lasting", networks, "present")(build)


_active(
    "activeTie",
    "du2",
    dyadic.inertia,
    "1 if an event from i to j is going on. It needs a type to differ between candidates.",
)
_active("activeReciprocalTie", "d", dyadic.reciprocity, "1 if an event from j to i is going on.")
_active("activeOutdegreeSender", "d2", dyadic.outdegree_sender, "Events going on that i sent.")
_active("activeIndegreeReceiver", "d2", dyadic.indegree_receiver, "Events going on that j received.")
_active("activeTotaldegreeSender", "d2", dyadic.totaldegree_sender, "Events going on that i is in.")
_active("activeTotaldegreeReceiver", "d2", dyadic.totaldegree_receiver, "Events going on that j is in.")
_active(
    "activeTotaldegreeDyad", "du2", dyadic.totaldegree_dyad, "Events going on that i is in, plus those that j is in."
)
_active("activeDegreeDyad", "u", dyadic.totaldegree_dyad, "The same as activeTotaldegreeDyad.")
_active("activeDegreeMin", "u", dyadic.degree_min, "The fewer of the events going on that i is in and that j is in.")
_active("activeDegreeMax", "u", dyadic.degree_max, "The more of the events going on that i is in and that j is in.")
_active("activeSharedPartners", "u", dyadic.shared_partners, "Actors who are now in an event with both i and j.")
_active("activeSharedPartners_otp", "d", dyadic.outgoing_two_paths, "Actors h with i->h and h->j going on.")
_active("activeSharedPartners_itp", "d", dyadic.incoming_two_paths, "Actors h with j->h and h->i going on.")
_active("activeSharedPartners_osp", "d", dyadic.outgoing_shared_partners, "Actors h with i->h and j->h going on.")
_active("activeSharedPartners_isp", "d", dyadic.incoming_shared_partners, "Actors h with h->i and h->j going on.")


@effect("elapsed", "lasting", "du2")
def elapsed(use: Use, unit: Duration | None = None) -> Factors:
    """How long the event from i to j has lasted so far, in steps that grow by a factor of 1.41. It is for how events
    end."""
    require_durations(use.network)
    if use.counted != "ends":
        raise RemtideError(
            f"a dyad that can start an event is in none. Use it in {option('ending')}, "
            "or inertia(by_duration=True) for the time that the two have spent."
        )
    return Factor(dyad=Tracker(Rule.ELAPSED, unit=1.0 if unit is None else use.length(unit, "unit")))
