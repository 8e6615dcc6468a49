"""The background where terms compare the two actors' attributes, as `same`, `mix` and `difference` do.

A channel joins some senders to some receivers, among whom every such term is a number of the sender's plus one of the
receiver's. Its moments are thus the pairing of its senders' moments with its receivers', and the channels together make
up the background. `engine/pairing.py` designs them so that each actor is in only a few.

Actors with the same attributes are a class, and have the same memberships. A channel's own moments are over its local
parts: the constant, the parts of the actors on that side, and the few pair parts that are not 0 in it.
"""

from remtide.engine.kernels.arithmetic import exp, fill, rescale
from remtide.engine.kernels.layout import RECEIVER, SENDER, View
from remtide.engine.kernels.ledger import CHOOSER, OF_WEIGHT, add_folded, set_multipliers
from remtide.engine.kernels.moments import DIFFERENCE, MEMBERS, ONLY_SENDERS, ROW, Sums, add_actor, add_pairing
from remtide.engine.kernels.values import register_of
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

_NO_MEMBERSHIP = -1


@inline
def has_channels(sums: Sums) -> bool:
    return len(sums.channels.classes) > 0


@inline
def _order(view: View, sums: Sums, actor: int, group: int) -> float:
    """Negative, 0 or positive as the actor's attributes come before a class's, equal them, or come after."""
    channels = sums.channels
    for attribute in range(len(channels.registers)):
        difference = register_of(view, channels.registers[attribute])[actor] - channels.classes[group, attribute]
        if difference:
            return difference
    return 0.0


@helper
def present_class(view: View, sums: Sums, side: int, actor: int) -> int:
    """By the actor's attributes as they are now."""
    group = sums.channels.class_of[side, actor]
    low = 0
    high = len(sums.channels.classes) - 1
    while low < high:
        order = _order(view, sums, actor, group)
        if order == 0:
            break
        if order > 0:
            low = max(low, group + 1)
        else:
            high = min(high, group)
        group = (low + high) >> 1
    return group


@helper
def _name_local_parts(sums: Sums, side: int, channel: int, membership: int) -> int:
    """Set the channels' `local_parts`, and their `offsets` to a membership's values. Returns how many there are."""
    channels = sums.channels
    own = sums.member_counts[ONLY_SENDERS + side, MEMBERS]
    for i in range(own):
        channels.local_parts[i] = sums.members[ONLY_SENDERS + side, i]
        channels.offsets[i] = 0.0
    for position in range(channels.parts.shape[1]):
        channels.local_parts[own + position] = channels.parts[channel, position]
        channels.offsets[own + position] = channels.values[membership, position] if membership >= 0 else 0.0
    return own + channels.parts.shape[1]


@helper
def _add_offset(sums: Sums, moments: Array, count: int, weight: float, places: Array, out: Array) -> None:
    """out += weight times local moments, with the channels' `offsets` added to the parts.

    `places` are their rows there.
    """
    offsets = sums.channels.offsets
    for i in range(count):
        moved = moments[i, 0] + offsets[i] * moments[0, 0]
        out[places[i], 0] += weight * moved
        if sums.second[0]:
            for j in range(1, i + 1):
                out[places[i], places[j]] += weight * (moments[i, j] + offsets[i] * moments[j, 0] + offsets[j] * moved)


@inline
def _memberships(sums: Sums, side: int, actor: int) -> tuple[int, int]:
    group = sums.channels.class_of[side, actor]
    return sums.channels.starts[side, group], sums.channels.starts[side, group + 1]


@helper
def add_background_row(sums: Sums, side: int, actor: int, out: Array) -> float:
    """out [part, part] += the moments over an actor's partners, as if none were listed. Returns their absolute sum."""
    channels = sums.channels
    size = 0.0
    first, last = _memberships(sums, side, actor)
    for membership in range(first, last):
        channel = channels.channel[membership]
        partners = channels.moments[1 - side, channel]
        count = _name_local_parts(sums, 1 - side, channel, membership)
        _add_offset(sums, partners, count, channels.weights[membership], channels.local_parts, out)
        size += abs(channels.weights[membership] * partners[0, 0])
    return size


@helper
def add_to_channels(view: View, sums: Sums, side: int, actor: int, moments: Array) -> None:
    """Add an actor's own moments [part, part], or a change in them, to each of its channels."""
    channels = sums.channels
    members = sums.members[ONLY_SENDERS + side]
    for i in range(len(channels.local)):
        for j in range(i + 1):
            is_own = i < sums.member_counts[ONLY_SENDERS + side, MEMBERS]
            channels.local[i, j] = moments[members[i], members[j]] if is_own else 0.0
    first, last = _memberships(sums, side, actor)
    for membership in range(first, last):
        channel = channels.channel[membership]
        count = _name_local_parts(sums, side, channel, membership)
        _add_offset(
            sums, channels.local, count, channels.weights[membership], view.counting, channels.moments[side, channel]
        )


@helper
def scan_channels(view: View, sums: Sums) -> None:
    """Sum every channel's moments afresh, from the actors' weights."""
    channels = sums.channels
    for membership in range(len(channels.channel)):
        log_weight = 0.0
        for position in range(channels.parts.shape[1]):
            part = channels.parts[channels.channel[membership], position]
            log_weight += view.coef[part] * channels.values[membership, position]
        channels.weights[membership] = channels.signs[membership] * exp(log_weight)
    own = sums.moments[DIFFERENCE]
    for side in range(2):
        for channel in range(len(channels.parts)):
            rescale(channels.moments[side, channel], 0.0)
        for actor in range(view.setup[0].actors):
            channels.class_of[side, actor] = present_class(view, sums, side, actor)
            set_own_moments(view, sums, side, actor, 1.0)
            add_to_channels(view, sums, side, actor, own)


@helper
def set_own_moments(view: View, sums: Sums, side: int, actor: int, sign: float) -> None:
    """Set DIFFERENCE to sign times an actor's own moments. Its entries for other actors' parts must be 0 or unused."""
    own = sums.moments[DIFFERENCE]
    members = sums.members[ONLY_SENDERS + side]
    for i in range(sums.member_counts[ONLY_SENDERS + side, MEMBERS]):
        for j in range(i + 1):
            own[members[i], members[j]] = 0.0
    add_actor(view, sums, side, actor, sign * sums.weights[side, actor], own)


@inline
def add_background(sums: Sums, out: Array) -> float:
    """out [part, part] += the moments of all channels. Returns the absolute sum of their totals."""
    channels = sums.channels
    size = 0.0
    for channel in range(len(channels.parts)):
        for side in range(2):
            whole = sums.moments[DIFFERENCE if side == SENDER else ROW]
            rescale(whole, 0.0)
            count = _name_local_parts(sums, side, channel, _NO_MEMBERSHIP)
            _add_offset(sums, channels.moments[side, channel], count, 1.0, channels.local_parts, whole)
        add_pairing(sums.moments[DIFFERENCE], sums.moments[ROW], 1.0, out)
        size += abs(channels.moments[SENDER, channel, 0, 0] * channels.moments[RECEIVER, channel, 0, 0])
    return size


@helper
def post_to_channels(
    view: View, sums: Sums, role: int, actor: int, multipliers: Array, sign: float, is_closing: bool
) -> None:
    """Post sign times DIFFERENCE, which holds an actor's own moments or a change in them, to its account.

    So far a unit of its weight has gained its partners' moments times the `multipliers`, less their lag. Unless the
    books are closing, the posting also enters the lag of the actor's own side. See `ledger.py`.
    """
    ledger = sums.ledger
    channels = sums.channels
    moments = sums.moments[DIFFERENCE]
    side = SENDER if role == CHOOSER else role
    own = ledger.first_moments[0]
    of_partners = ledger.first_moments[1]
    gained = ledger.folded[0]
    posted = ledger.folded[1]
    set_multipliers(posted, posted, 0.0)
    first, last = _memberships(sums, side, actor)
    for membership in range(first, last):
        channel = channels.channel[membership]
        weight = sign * channels.weights[membership]
        fill(own, 0.0, len(own))
        for i in range(_name_local_parts(sums, side, channel, membership)):
            is_own = i < sums.member_counts[ONLY_SENDERS + side, MEMBERS]
            part = channels.local_parts[i]
            own[part] += weight * (moments[part, 0] if is_own else moments[0, 0] * channels.offsets[i])
        fill(of_partners, 0.0, len(own))
        for i in range(_name_local_parts(sums, 1 - side, channel, _NO_MEMBERSHIP)):
            of_partners[channels.local_parts[i]] += channels.moments[1 - side, channel, i, 0]

        set_multipliers(gained, ledger.channel_lags[1 - side, channel], -1.0)
        add_folded(view, of_partners, multipliers, 1.0, gained)
        add_folded(view, own, gained, 1.0, posted)
        if not is_closing:
            add_folded(view, own, multipliers, -1.0, ledger.channel_lags[side, channel])
    for column in range(posted.shape[1]):
        ledger.actors[role, column, actor] += posted[OF_WEIGHT, column]
