"""Upper bounds on every dyad's rate, from which events are drawn by thinning.

A dyad's log rate is the sum of three things:

    exogenous   from the terms that no dyad affects, such as the baseline and the calendar
    blank       what the other terms give a dyad without any history
    log A_s + log B_r + log D_sr, the weights of `engine.kernels.sums`

The last two together are held under a cap, if feedback is bounded.

The bounds are the weights under reference coefficients, with a little slack for each actor. They are mended only where
an event has outgrown them, and rebuilt when standardising or decay has moved the coefficients too far. Unlisted dyads
are proposed from the product of the actors' bounds, and listed ones each from its own. A proposal is accepted with the
probability that its rate bears to its bound, which leaves exactly the process with the capped rates.
"""

from typing import NamedTuple

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp, log_sum
from remtide.engine.kernels.graph import row_of
from remtide.engine.kernels.layout import DYAD, LOWEST, RECEIVER, SENDER, SLOT, View
from remtide.engine.kernels.parts import (
    actor_log_weight,
    clear_dirty,
    constant_of,
    dirty_list,
    dyad_column,
    dyad_log_weight,
    listed_slot,
    log_of_listing,
    set_coef,
)
from remtide.engine.kernels.values import set_layer
from remtide.likelihoods.kernels.random import uniform
from remtide.prediction.simulation.kernels.sampling import ROOT, add_up, descend, leaves_of, pick, set_weight
from remtide.support.arrays import Array, record_type
from remtide.support.compiling import helper, inline

# In log rates.
_SLACK = 0.06
_WIDEST_GAP = 0.3

_WIDEST_RANGE = 1e30  # of the trees' totals about 1, beyond which they get a new scale
_COST_OF_MENDING = 8  # a dyad, as a multiple of its cost in a rebuild
_COST_OF_REBUILDING = 64  # beside that of the dyads

PROGRESS = record_type(
    ("now", "f8"),
    ("until", "f8"),  # the time at which `advance` returns, if no event has come before
    ("cap", "f8"),  # on a log rate without its exogenous part, in the present batch
    ("blank", "f8"),  # when the bounds were built
    ("log_scale", "f8"),  # that the listed dyads' bounds are relative to
    ("background", "f8"),  # the sum of all dyads' bounds as if none were listed, on the same scale
    ("log_total", "f8"),  # of the rate at which candidates are proposed
    ("segment", "i8"),
    ("batch", "i8"),
    ("made", "i8"),  # events in all
    ("passed", "i8"),  # with ordinal timing, the times at which no dyad could have an event
    ("in_batch", "i8"),
    ("most", "i8"),  # at so many events the draw is done
    ("most_in_batch", "i8"),  # at so many it has exploded
    ("racing", "i8"),  # events in a row that came far too fast
    ("slots", "i8"),  # that have a bound
    ("rejected", "i8"),  # proposals since the last event
    ("sender", "i8"),  # the last candidate
    ("receiver", "i8"),
    ("layer", "i8"),
    ("pauses", "?"),  # `advance` returns after each event
    ("rebuild", "?"),  # the bounds must be built afresh
    ("direct", "?"),  # events are drawn from the exact rates, without thinning
)


class Proposals(NamedTuple):
    progress: Array  # [1] of PROGRESS
    random: Array  # [1]: the state of `uniform`
    reference: Array  # [part]: the coefficients when the bounds were built
    largest: Array  # [part]: its greatest size since
    bounds: Array  # [side, actor]: log weights, with slack
    log_scales: Array  # [side]: the largest of those when they were built
    actor_trees: Array  # [side, node]: trees of sums of exp(bound - the side's log scale)
    slot_tree: Array  # a tree of sums of the listed dyads' bounds
    inflation: Array  # [layer]: the log factor that keeps the bounds above the rates, as the coefficients move
    layer_logs: Array  # [layer]: that plus the exogenous part
    sender_logs: Array  # [layer * actor]: exact log rates, when events are drawn directly
    receiver_logs: Array  # likewise, for one sender
    spread: Array  # [standardised factor, (mean, 1 / standard deviation)]


@helper
def enter_layer(view: View, coef: Array, stage: int, layer: int, chooser: int) -> tuple[float, float]:
    """Set the view's coefficients for one layer, and return the exogenous part of its log rates and the blank part."""
    set_layer(view, layer)
    set_coef(view, coef)
    exogenous = log_of_listing(view)
    blank = 0.0
    for p in range(len(view.terms)):
        term = view.terms[p]
        if term.stage != stage:
            continue
        if term.scalar:
            exogenous += coef[p] * constant_of(view, term, chooser)
        else:
            blank += coef[p] * constant_of(view, term, chooser)
    return exogenous, blank


@inline
def _slot_bound(view: View, proposals: Proposals, slot: int) -> float:
    """A listed dyad's log bound. The sizes of its parts are noted on the way."""
    for part in range(view.setup[0].part_start[DYAD], len(view.coef)):
        proposals.largest[part] = max(proposals.largest[part], abs(view.dyad_parts[slot, dyad_column(view, part)]))
    ends = view.graph.ends
    progress = proposals.progress[0]
    of_actors = proposals.bounds[SENDER, ends[SENDER, slot]] + proposals.bounds[RECEIVER, ends[RECEIVER, slot]]
    return min(progress.blank + of_actors + dyad_log_weight(view, proposals.reference, slot), progress.cap)


@helper
def _mend_slot(view: View, proposals: Proposals, slot: int) -> None:
    set_weight(proposals.slot_tree, slot, exp(_slot_bound(view, proposals, slot) - proposals.progress[0].log_scale))


@helper
def _reference_weight(view: View, proposals: Proposals, side: int, actor: int) -> float:
    """An actor's log weight under the reference coefficients. The sizes of its parts are noted on the way."""
    for part in range(view.setup[0].part_start[side], view.setup[0].part_start[side + 1]):
        proposals.largest[part] = max(proposals.largest[part], abs(view.actor_parts[part, actor]))
    return actor_log_weight(view, proposals.reference, side, actor)


@inline
def _rebuild(view: View, proposals: Proposals, blank: float) -> None:
    """Take the present coefficients for the reference, and bound every actor and listed dyad afresh."""
    progress = proposals.progress[0]
    setup = view.setup[0]
    for part in range(len(view.coef)):
        proposals.reference[part] = view.coef[part]
        proposals.largest[part] = 0.0
    for side in range(2):
        bounds = proposals.bounds[side]
        largest_bound = LOWEST
        for actor in range(setup.actors):
            bounds[actor] = _reference_weight(view, proposals, side, actor) + _SLACK
            largest_bound = max(largest_bound, bounds[actor])
        weights = leaves_of(proposals.actor_trees[side])
        for actor in range(setup.actors):
            weights[actor] = exp(bounds[actor] - largest_bound)
        proposals.log_scales[side] = largest_bound
        add_up(proposals.actor_trees[side], setup.actors)

    progress.blank = blank
    log_scale = LOWEST
    if setup.unlisted_at_risk:
        log_scale = min(blank + proposals.log_scales[SENDER] + proposals.log_scales[RECEIVER], progress.cap)
    weights = leaves_of(proposals.slot_tree)
    for slot in range(1, setup.slots):
        weights[slot] = _slot_bound(view, proposals, slot)
        log_scale = max(log_scale, weights[slot])
    for slot in range(1, setup.slots):
        weights[slot] = exp(weights[slot] - log_scale)
    progress.log_scale = log_scale
    add_up(proposals.slot_tree, setup.slots)


@inline
def _mend(view: View, proposals: Proposals) -> None:
    """Bound again the actors who have left their slack, with their dyads; the dirty dyads; and the new ones."""
    slots = view.setup[0].slots
    for side in range(2):
        for actor in dirty_list(view, side):
            weight = _reference_weight(view, proposals, side, actor)
            bound = proposals.bounds[side, actor]
            if not bound - 2 * _SLACK <= weight <= bound:
                proposals.bounds[side, actor] = weight + _SLACK
                set_weight(proposals.actor_trees[side], actor, exp(weight + _SLACK - proposals.log_scales[side]))
                start, stop = row_of(view.graph, side, actor, slots)
                for entry in range(start, stop):
                    _mend_slot(view, proposals, view.graph.pool[SLOT, entry])
    for slot in dirty_list(view, DYAD):
        _mend_slot(view, proposals, slot)
    for slot in range(proposals.progress[0].slots, slots):
        _mend_slot(view, proposals, slot)


@helper
def _coef_gap(view: View, proposals: Proposals) -> float:
    """The most by which any dyad's log rate can have moved through the coefficients."""
    total = 0.0
    for part in range(1, len(view.coef)):
        total += abs(view.coef[part] - proposals.reference[part]) * proposals.largest[part]
    return total


@inline
def _is_in_range(proposals: Proposals) -> bool:
    of_actors = proposals.actor_trees[SENDER, ROOT] * proposals.actor_trees[RECEIVER, ROOT]
    return 1 / _WIDEST_RANGE < of_actors < _WIDEST_RANGE and not proposals.slot_tree[ROOT] > _WIDEST_RANGE


@inline
def update_bounds(view: View, proposals: Proposals, coef: Array) -> None:
    """Bring the bounds and their total up to date with parts that have just been refreshed."""
    progress = proposals.progress[0]
    setup = view.setup[0]
    _, blank = enter_layer(view, coef, Stage.OF_DYAD, 0, setup.actors)
    is_near = _coef_gap(view, proposals) + abs(blank - progress.blank) <= _WIDEST_GAP
    is_cheaper = _COST_OF_MENDING * setup.dirty[DYAD] < setup.slots + _COST_OF_REBUILDING
    mending = is_near and is_cheaper and not progress.rebuild
    if mending:
        _mend(view, proposals)
    if not (mending and _is_in_range(proposals)):
        _rebuild(view, proposals, blank)
    clear_dirty(view)
    progress.rebuild = False
    progress.slots = setup.slots

    progress.background = 0.0
    if setup.unlisted_at_risk:
        scale = np.exp(
            progress.blank + proposals.log_scales[SENDER] + proposals.log_scales[RECEIVER] - progress.log_scale
        )
        progress.background = scale * proposals.actor_trees[SENDER, ROOT] * proposals.actor_trees[RECEIVER, ROOT]
    for layer in range(setup.layers):
        exogenous, blank = enter_layer(view, coef, Stage.OF_DYAD, layer, setup.actors)
        proposals.inflation[layer] = max(blank - progress.blank + _coef_gap(view, proposals), 0.0)
        proposals.layer_logs[layer] = exogenous + proposals.inflation[layer]
    total = progress.background + proposals.slot_tree[ROOT]
    progress.log_total = log_sum(proposals.layer_logs, setup.layers) + progress.log_scale + np.log(total)
    progress.direct = not total < -LOWEST  # the background can overflow where the cap is far below it


@inline
def propose(view: View, proposals: Proposals, coef: Array) -> bool:
    """Draw a candidate from the bounds into the progress, and say whether it is accepted."""
    progress = proposals.progress[0]
    setup = view.setup[0]
    random = proposals.random
    progress.layer = 0
    if setup.layers > 1:
        progress.layer = max(pick(proposals.layer_logs, setup.layers, uniform(random)), 0)
    listed = proposals.slot_tree[ROOT]
    if uniform(random) * (progress.background + listed) < listed:
        slot = descend(proposals.slot_tree, uniform(random))
        progress.sender = view.graph.ends[SENDER, slot]
        progress.receiver = view.graph.ends[RECEIVER, slot]
        bound = np.log(leaves_of(proposals.slot_tree)[slot]) + progress.log_scale
    else:
        slot = 0
        progress.sender = descend(proposals.actor_trees[SENDER], uniform(random))
        progress.receiver = descend(proposals.actor_trees[RECEIVER], uniform(random))
        if listed_slot(view, progress.sender, progress.receiver):
            return False  # it is proposed from its own bound
        bound = progress.blank + proposals.bounds[SENDER, progress.sender]
        bound += proposals.bounds[RECEIVER, progress.receiver]

    _, blank = enter_layer(view, coef, Stage.OF_DYAD, progress.layer, setup.actors)
    of_sender = actor_log_weight(view, view.coef, SENDER, progress.sender)
    of_receiver = actor_log_weight(view, view.coef, RECEIVER, progress.receiver)
    log_rate = blank + dyad_log_weight(view, view.coef, slot) + (of_sender + of_receiver)
    return uniform(random) < exp(min(log_rate, progress.cap) - bound - proposals.inflation[progress.layer])
