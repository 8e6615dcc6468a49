"""The mean of an attribute over an actor's partners, which `tertius` and `tertiusDiff` read."""

from dataclasses import replace

import numpy as np

from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.columns import Attribute, Factor, Rule, Tracker
from remtide.effects.declaration import Factors, Use
from remtide.support.errors import RemtideError, check_choice

_SIDES = ("sender", "receiver")


def partners_mean(use: Use, variable: str, of: str, partners: str | None, reference: object) -> Factors:
    """For the actor on one side, or in an undirected network the mean over both. A category gives shares."""
    check_choice("of", of, _SIDES)
    if not use.network.directed:
        if partners is not None or of != "receiver":
            raise RemtideError("undirected events have no sender, and no incoming or outgoing partners.")
        sides = {"at_sender": True, "at_receiver": True}
    else:
        sides = {"at_receiver" if _are_incoming(use, of, partners) else "at_sender": True}

    def factor(own: Factor) -> Factor:
        attribute = own.sender or own.receiver
        assert isinstance(attribute, Attribute)
        mean = _tracker(use, replace(attribute, level=max(attribute.level, own.level)), **sides)
        if not use.network.directed:
            return Factor(mean, mean, gain=0.5, reads_negatives=own.reads_negatives)
        if of == "sender":
            return Factor(sender=mean, reads_negatives=own.reads_negatives)
        return Factor(receiver=mean, reads_negatives=own.reads_negatives)

    # Those who send to an actor are senders, so it is they who need the attribute.
    partners_side = "sender" if "at_receiver" in sides else "receiver"
    own = use.attribute("actors", variable, (partners_side,), False, reference)
    return {level: factor(each) for level, each in own.items()} if isinstance(own, dict) else factor(own)


def _are_incoming(use: Use, of: str, partners: str | None) -> bool:
    possible = ["in", "out"]
    if use.network.roster.two_mode:
        possible = ["out" if of == "sender" else "in"]
    if partners is None:
        return possible[0] == "in"
    check_choice("partners", partners, possible)
    return partners == "in"


def _tracker(use: Use, attribute: Attribute, **sides: bool) -> Tracker:
    """An actor without partners gets the mean over all who could be partners, as the attribute stood at the start."""
    roster = use.network.roster
    role = SENDER if sides.get("at_receiver") else RECEIVER
    key = attribute.name if attribute.level < 0 else f"{attribute.name}[{attribute.level}]"
    if roster.two_mode:
        key += f" of {_SIDES[role]}s"
    if key not in use.means:
        _, found = use.known("actors", attribute.name, (), attribute.categorical)
        # An actor's latest value up to the start, or for one who comes later, its first.
        order = np.lexsort((np.abs(found.time.clip(min=-1e300) - use.start), found.time > use.start))
        order = order[roster.roles[role][found.sender[order]]]
        _, rows = np.unique(found.sender[order], return_index=True)
        values = found.value[order][rows]
        use.means[key] = float(np.mean(attribute.read_from(values)))
    return replace(use.track(Rule.PARTNERS, **sides), attribute=attribute, without_partners=use.means[key])
