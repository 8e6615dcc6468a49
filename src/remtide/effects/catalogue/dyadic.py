"""The effects that any events can have.

The candidate dyad is (i, j). W_ij sums the weights of earlier events from i to j that the term's memory
holds, and A->B is any event at the latest earlier time point.
"""

from dataclasses import replace
from typing import Any, TypeAlias

from remtide.data.covariates import has_attribute
from remtide.effects.columns import Combine, Factor, Operation, Rule, Tracker
from remtide.effects.declaration import SCALINGS, Factors, Use, effect, without_reference
from remtide.effects.mixing import pairs_of_categories
from remtide.effects.partners import partners_mean
from remtide.support.aliases import Duration
from remtide.support.errors import RemtideError, option

WITH_PROP = (*SCALINGS, "prop")
Level: TypeAlias = str | int | None  # of a category, as a formula names it
BOTH = ("sender", "receiver")


def _sent(use: Use) -> Tracker:
    return use.track(Rule.COUNT, at_sender=True)


def _received(use: Use) -> Tracker:
    return use.track(Rule.COUNT, at_receiver=True)


def _total(use: Use) -> Tracker:
    return use.track(Rule.COUNT, at_sender=True, at_receiver=True)


def _dyad_counts(use: Use, flip: bool) -> Factor:
    counts = use.track(Rule.COUNT, flip=flip)
    if use.scaling != "prop":
        return use.counts(Factor(dyad=counts))
    if not use.network.directed:
        raise RemtideError('scaling="prop" needs directed events here. Use "std" or "log".')
    return Factor(sender=_received(use) if flip else _sent(use), dyad=counts, combine=Combine.SHARE)


@effect("inertia", "dyad", "du2", "counts", WITH_PROP)
def inertia(use: Use) -> Factors:
    """Earlier events from i to j. As a share: of all that i sent."""
    return _dyad_counts(use, flip=False)


@effect("reciprocity", "dyad", "d", "counts", WITH_PROP)
def reciprocity(use: Use) -> Factors:
    """Earlier events from j to i. As a share: of all that i received."""
    return _dyad_counts(use, flip=True)


@effect("contact", "dyad", "d", "counts")
def contact(use: Use) -> Factors:
    """Earlier events between i and j, either way."""
    return use.counts(Factor(dyad=_total(use)))


@effect("outdegreeSender", "degree", "d2", "counts", WITH_PROP)
def outdegree_sender(use: Use) -> Factors:
    """Events that i sent."""
    return use.counts(Factor(sender=_sent(use)))


@effect("indegreeSender", "degree", "d", "counts", WITH_PROP)
def indegree_sender(use: Use) -> Factors:
    """Events that i received."""
    return use.counts(Factor(sender=_received(use)))


@effect("totaldegreeSender", "degree", "d2", "counts", WITH_PROP)
def totaldegree_sender(use: Use) -> Factors:
    """Events that i sent or received."""
    return use.counts(Factor(sender=_total(use)), whole=2)


@effect("outdegreeReceiver", "degree", "d", "counts", WITH_PROP)
def outdegree_receiver(use: Use) -> Factors:
    """Events that j sent."""
    return use.counts(Factor(receiver=_sent(use)))


@effect("indegreeReceiver", "degree", "d2", "counts", WITH_PROP)
def indegree_receiver(use: Use) -> Factors:
    """Events that j received."""
    return use.counts(Factor(receiver=_received(use)))


@effect("totaldegreeReceiver", "degree", "d2", "counts", WITH_PROP)
def totaldegree_receiver(use: Use) -> Factors:
    """Events that j sent or received."""
    return use.counts(Factor(receiver=_total(use)), whole=2)


@effect("totaldegreeDyad", "degree", "du2", "counts", WITH_PROP)
def totaldegree_dyad(use: Use) -> Factors:
    """The total degrees of i and j, added."""
    return use.counts(Factor(_total(use), _total(use)), whole=2)


@effect("degreeMin", "degree", "u", "counts", WITH_PROP)
def degree_min(use: Use) -> Factors:
    """The smaller of the degrees of i and j."""
    return use.counts(Factor(_total(use), _total(use), combine=Combine.MINIMUM))


@effect("degreeMax", "degree", "u", "counts", WITH_PROP)
def degree_max(use: Use) -> Factors:
    """The larger of the degrees of i and j."""
    return use.counts(Factor(_total(use), _total(use), combine=Combine.MAXIMUM))


@effect("degreeDiff", "degree", "u", "counts")
def degree_diff(use: Use) -> Factors:
    """The absolute difference between the degrees of i and j."""
    return use.counts(Factor(_total(use), _total(use), combine=Combine.DISTANCE))


def _paths(use: Use, unique: bool, first: bool = False, second: bool = False) -> Factor:
    return use.counts(Factor(dyad=use.track(Rule.PATHS, flip=first, flip_second=second, unique=unique)))


@effect("otp", "closure", "d", "counts")
def outgoing_two_paths(use: Use, unique: bool = False) -> Factors:
    """Outgoing two-paths: the sum over third actors h of min(W_ih, W_hj)."""
    return _paths(use, unique)


@effect("itp", "closure", "d", "counts")
def incoming_two_paths(use: Use, unique: bool = False) -> Factors:
    """Incoming two-paths: the sum over h of min(W_jh, W_hi)."""
    # A user counts the legs along the path, from j. A tracker counts them from i.
    return _paths(use.with_legs_swapped(), unique, first=True, second=True)


@effect("osp", "closure", "d", "counts")
def outgoing_shared_partners(use: Use, unique: bool = False) -> Factors:
    """Outgoing shared partners: the sum over h of min(W_ih, W_jh)."""
    return _paths(use, unique, second=True)


@effect("isp", "closure", "d", "counts")
def incoming_shared_partners(use: Use, unique: bool = False) -> Factors:
    """Incoming shared partners: the sum over h of min(W_hi, W_hj)."""
    return _paths(use, unique, first=True)


@effect("sp", "closure", "u", "counts")
def shared_partners(use: Use, unique: bool = False) -> Factors:
    """Shared partners: the sum over h of min(W_ih, W_jh)."""
    return _paths(use, unique)


@effect("spUnique", "closure", "u", "counts")
def unique_shared_partners(use: Use) -> Factors:
    """The same as sp(unique=True)."""
    return _paths(use, unique=True)


@effect("fourCycle", "closure", "2", "counts")
def four_cycle(use: Use, unique: bool = False) -> Factors:
    """Paths that the event would close to a four-cycle: the sum over other senders k and other
    receivers h of min(W_ih, W_kh, W_kj)."""
    return use.counts(Factor(dyad=use.track(Rule.CYCLES, unique=unique)))


@effect("tertius", "partners", "du2", "counts")
def tertius(
    use: Use, variable: str, *, of: str = "receiver", partners: str | None = None, reference: Level = None
) -> Factors:
    """The mean of an attribute over the partners h of j, each weighted by W_hj. A category becomes shares, the first
    left out. Undirected: the mean of that over i and j."""
    return partners_mean(use, variable, of, partners, reference)


@effect("tertiusDiff", "partners", "d2", "counts")
def tertius_difference(use: Use, variable: str, *, partners: str | None = None) -> Factors:
    """The absolute difference between an attribute of i and its mean over the partners of j."""
    unscaled = replace(use, scaling="none")
    own = unscaled.attribute("actors", variable, ("sender",))
    of_partners = partners_mean(unscaled, variable, "receiver", partners, None)
    assert isinstance(own, Factor) and isinstance(of_partners, Factor)
    return Factor(own.sender, of_partners.receiver, combine=Combine.DISTANCE)


@effect("psABAB", "shift", "du2", "order")
def shift_ab_ab(use: Use) -> Factors:
    """1 if the dyad repeats."""
    return Factor(dyad=use.track(Rule.REPEAT))


@effect("psABBA", "shift", "d", "order")
def shift_ab_ba(use: Use) -> Factors:
    """1 if B answers A."""
    return Factor(dyad=use.track(Rule.REPEAT, flip=True))


@effect("psABBY", "shift", "d", "order")
def shift_ab_by(use: Use) -> Factors:
    """1 if B sends to someone other than A."""
    turn = use.track(Rule.TURN, at_receiver=True, flip=True)
    return Factor(sender=turn, dyad=turn)


@effect("psABXA", "shift", "d", "order")
def shift_ab_xa(use: Use) -> Factors:
    """1 if someone other than B sends to A."""
    turn = use.track(Rule.TURN, at_sender=True, flip=True)
    return Factor(receiver=turn, dyad=turn)


@effect("psABXB", "shift", "d2", "order")
def shift_ab_xb(use: Use) -> Factors:
    """1 if someone other than A sends to B."""
    turn = use.track(Rule.TURN, at_receiver=True)
    return Factor(receiver=turn, dyad=turn)


@effect("psABAY", "shift", "du2", "order")
def shift_ab_ay(use: Use) -> Factors:
    """1 if A sends to someone other than B. Undirected: if the pair shares exactly one actor with A->B."""
    if not use.network.directed:
        overlap = use.track(Rule.OVERLAP)
        return Factor(overlap, overlap, overlap)
    turn = use.track(Rule.TURN, at_sender=True)
    return Factor(sender=turn, dyad=turn)


@effect("psABXY", "shift", "d2", "order")
def shift_ab_xy(use: Use) -> Factors:
    """1 if neither i nor j is A or B."""
    outside = use.track(Rule.OUTSIDE)
    return Factor(outside, outside, outside, outside)


@effect("psABA", "shift", "d2", "order")
def shift_ab_a(use: Use) -> Factors:
    """1 if i is A, whoever j is."""
    return Factor(sender=use.track(Rule.TURN, at_sender=True))


@effect("psABB", "shift", "d", "order")
def shift_ab_b(use: Use) -> Factors:
    """1 if i is B, whoever j is."""
    return Factor(sender=use.track(Rule.TURN, at_receiver=True))


@effect("psABX", "shift", "d2", "order")
def shift_ab_x(use: Use) -> Factors:
    """1 if i is neither A nor B, whoever j is."""
    outside = use.track(Rule.OUTSIDE)
    return Factor(sender=outside, network=outside)


def _recency(use: Use, unit: Duration | None, combine: Combine = Combine.RECENCY, **source: Any) -> Factor:
    return Factor(**source, combine=combine, unit=1.0 if unit is None else use.length(unit, "unit"))


@effect("recencyContinue", "recency", "du2", "order")
def recency_continue(use: Use, unit: Duration | None = None) -> Factors:
    """1 / (1 + the age of the last event from i to j), or 0 if there was none."""
    return _recency(use, unit, dyad=use.track(Rule.STAMP))


@effect("recencySendSender", "recency", "d2", "order")
def recency_send_sender(use: Use, unit: Duration | None = None) -> Factors:
    """1 / (1 + the age of the last event that i sent)."""
    return _recency(use, unit, sender=use.track(Rule.STAMP, at_sender=True))


@effect("recencySendReceiver", "recency", "d", "order")
def recency_send_receiver(use: Use, unit: Duration | None = None) -> Factors:
    """1 / (1 + the age of the last event that j sent)."""
    return _recency(use, unit, receiver=use.track(Rule.STAMP, at_sender=True))


@effect("recencyReceiveSender", "recency", "d", "order")
def recency_receive_sender(use: Use, unit: Duration | None = None) -> Factors:
    """1 / (1 + the age of the last event that i received)."""
    return _recency(use, unit, sender=use.track(Rule.STAMP, at_receiver=True))


@effect("recencyReceiveReceiver", "recency", "d2", "order")
def recency_receive_receiver(use: Use, unit: Duration | None = None) -> Factors:
    """1 / (1 + the age of the last event that j received)."""
    return _recency(use, unit, receiver=use.track(Rule.STAMP, at_receiver=True))


def _age(use: Use, unit: Duration | None, oldest: Duration | None, **source: Any) -> Factor:
    """What has never happened has the greatest age. An age of 0 would make it the most recent."""
    greatest = use.history_length if oldest is None else use.length(oldest, "oldest")
    if not greatest:
        raise RemtideError(f"what has never happened needs an age. Give oldest=, or {option('end')}.")
    return _recency(use, unit, Combine.AGE, oldest=greatest, **source)


@effect("ageContinue", "recency", "du2", "order")
def age_continue(use: Use, unit: Duration | None = None, *, oldest: Duration | None = None) -> Factors:
    """The age of the last event from i to j, or the oldest age if there was none."""
    return _age(use, unit, oldest, dyad=use.track(Rule.STAMP))


@effect("ageReciprocate", "recency", "d", "order")
def age_reciprocate(use: Use, unit: Duration | None = None, *, oldest: Duration | None = None) -> Factors:
    """The age of the last event from j to i."""
    return _age(use, unit, oldest, dyad=use.track(Rule.STAMP, flip=True))


@effect("ageContact", "recency", "d", "order")
def age_contact(use: Use, unit: Duration | None = None, *, oldest: Duration | None = None) -> Factors:
    """The age of the last event between i and j, either way."""
    return _age(use, unit, oldest, dyad=use.track(Rule.STAMP, at_sender=True, at_receiver=True))


@effect("ageSendSender", "recency", "d2", "order")
def age_send_sender(use: Use, unit: Duration | None = None, *, oldest: Duration | None = None) -> Factors:
    """The age of the last event that i sent."""
    return _age(use, unit, oldest, sender=use.track(Rule.STAMP, at_sender=True))


@effect("ageSendReceiver", "recency", "d", "order")
def age_send_receiver(use: Use, unit: Duration | None = None, *, oldest: Duration | None = None) -> Factors:
    """The age of the last event that j sent."""
    return _age(use, unit, oldest, receiver=use.track(Rule.STAMP, at_sender=True))


@effect("ageReceiveSender", "recency", "d", "order")
def age_receive_sender(use: Use, unit: Duration | None = None, *, oldest: Duration | None = None) -> Factors:
    """The age of the last event that i received."""
    return _age(use, unit, oldest, sender=use.track(Rule.STAMP, at_receiver=True))


@effect("ageReceiveReceiver", "recency", "d2", "order")
def age_receive_receiver(use: Use, unit: Duration | None = None, *, oldest: Duration | None = None) -> Factors:
    """The age of the last event that j received."""
    return _age(use, unit, oldest, receiver=use.track(Rule.STAMP, at_receiver=True))


@effect("rrankSend", "recency", "d2", "order")
def rank_send(use: Use) -> Factors:
    """1 / the rank of j among those whom i sent to, latest first, or 0 if i never did."""
    return Factor(dyad=use.track(Rule.RANK))


@effect("rrankReceive", "recency", "d", "order")
def rank_receive(use: Use) -> Factors:
    """1 / the rank of j among those whom i received from, latest first, or 0 if i never did."""
    return Factor(dyad=use.track(Rule.RANK, flip=True))


@effect("rrankContact", "recency", "d", "order")
def rank_contact(use: Use) -> Factors:
    """1 / the rank of j among those with whom i had an event either way, latest first, or 0 if i never did."""
    return Factor(dyad=use.track(Rule.RANK, at_sender=True, at_receiver=True))


@effect("unanswered", "recency", "d", "order")
def unanswered(use: Use) -> Factors:
    """1 if j has sent to i since i last sent to j, so that it is the turn of i."""
    received, sent = (Factor(dyad=use.track(Rule.STAMP, flip=flip)) for flip in (True, False))
    return Factor.of(Operation.EXCEEDS, received, sent)


@effect("follows", "recency", "d2", "order")
def follows(use: Use) -> Factors:
    """How often, as a share, j has come soon after the latest receivers of i, in anyone's sending."""
    return Factor(dyad=use.track(Rule.FOLLOWS))


@effect("send", "attribute", "d2")
def send(use: Use, variable: str, categorical: bool = False, *, reference: Level = None) -> Factors:
    """An attribute of i. A category becomes indicators, the first left out."""
    return use.attribute("actors", variable, ("sender",), categorical, reference)


@effect("receive", "attribute", "d2")
def receive(use: Use, variable: str, categorical: bool = False, *, reference: Level = None) -> Factors:
    """An attribute of j. A category becomes indicators, the first left out."""
    return use.attribute("actors", variable, ("receiver",), categorical, reference)


@effect("same", "attribute", "du2")
def same(use: Use, variable: str) -> Factors:
    """1 if i and j have the same value of an attribute."""
    return use.attribute("actors", variable, BOTH, True, combine=Combine.EQUAL)


@effect("mix", "attribute", "du2", scalings=("none",))
def mix(use: Use, variable: str, *, reference: tuple[Level, Level] | Level = None) -> Factors:
    """Indicators of the pair of categories that i and j are in, the first pair left out. In the choice of a receiver,
    each category of senders leaves out one of its pairs."""
    return pairs_of_categories(use, variable, reference)


@effect("difference", "attribute", "du2")
def difference(use: Use, variable: str, absolute: bool = True) -> Factors:
    """The absolute difference in an attribute, or with absolute=False that of i minus that of j."""
    if absolute:
        return use.attribute("actors", variable, BOTH, combine=Combine.DISTANCE)
    if not use.network.directed:
        raise RemtideError("absolute=False needs directed events.")
    return use.attribute("actors", variable, BOTH, sign=-1.0)


@effect("average", "attribute", "du2")
def average(use: Use, variable: str, *, categorical: bool = False, reference: Level = None) -> Factors:
    """The mean of an attribute over i and j. A category becomes the share of the two who are in it, the first left
    out."""
    return use.attribute("actors", variable, BOTH, categorical, reference, gain=0.5)


@effect("minimum", "attribute", "du2")
def minimum(use: Use, variable: str) -> Factors:
    """The smaller value of an attribute over i and j."""
    return use.attribute("actors", variable, BOTH, combine=Combine.MINIMUM)


@effect("maximum", "attribute", "du2")
def maximum(use: Use, variable: str) -> Factors:
    """The larger value of an attribute over i and j."""
    return use.attribute("actors", variable, BOTH, combine=Combine.MAXIMUM)


@effect("tie", "attribute", "du2")
def tie(use: Use, variable: str, categorical: bool = False, *, reference: Level = None) -> Factors:
    """An attribute of the dyad. Unlisted dyads have 0, or are the category that is left out."""
    return use.attribute("dyads", variable, ("dyad",), categorical, reference)


@effect("context", "attribute", "du2", scalings=("none",))
def context(use: Use, variable: str, categorical: bool = False, *, reference: Level = None) -> Factors:
    """A series over time, the same for all dyads. "hour", "weekday" and "month" are built in as
    categories, and "weekend" as 0 or 1."""
    return use.attribute("context", variable, ("network",), categorical, reference)


@effect("sequence", "attribute", "du2", scalings=("none",))
def sequence(use: Use, variable: str, categorical: bool = False, *, reference: Level = None) -> Factors:
    """An attribute of the sequence, the same for all of its dyads. A category becomes indicators, the first left
    out."""
    return use.attribute("sequences", variable, ("network",), categorical, reference)


@effect("userStat", "attribute", "du2")
def user_statistic(use: Use, variable: str) -> Factors:
    """Your own statistic, from a table of changes given as dyads= or context=."""
    if has_attribute(use.network, "context", variable) and use.scaling == "none":
        return context(use, variable)
    return tie(use, variable)


@effect("FEtype", "type", "du2", scalings=("none",))
def type_effects(use: Use, *, reference: Level = None) -> Factors:
    """Indicators of the candidate's type, the first left out. Using it makes the type part of what is
    chosen."""
    if len(use.network.types) < 2:
        raise RemtideError(
            f"the events need at least two types. Name their column with {option('type')} when reading them."
        )
    codes = without_reference({name: code for code, name in enumerate(use.network.types)}, reference)
    return {name: Factor(combine=Combine.TYPE, level=code) for name, code in codes.items()}
