"""Upper bounds on every dyad's rate, from which events are drawn by thinning.

The bounds are those of a reference state with a little slack. They are mended only where an event has
outgrown them, and rebuilt when standardising or decay has moved all coefficients too far. Unlisted
dyads are proposed from the product of the actors' weights, listed ones each from its own bound.
"""

from typing import NamedTuple

import numpy as np

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp
from remtide.engine.kernels.graph import row_of
from remtide.engine.kernels.layout import DYAD, RECEIVER, SENDER, View
from remtide.engine.kernels.parts import (
    actor_log_weight,
    clear_dirty,
    constant_of,
    dirty_list,
    dyad_log_weight,
    listed_slot,
    set_coef,
)
from remtide.engine.kernels.values import set_layer
from remtide.prediction.simulation.kernels.chance import add_up, descend, pick, set_weight, uniform
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

_SLACK, _MOST_DRIFT = 0.06, 0.3

RUN = np.dtype(
    [
        *((name, "f8") for name in ("now", "cap", "level", "scale", "background", "log_total")),
        *(
            (name, "i8")
            for name in ("segment", "batch", "made", "in_batch", "most", "most_in_batch", "bounded", "racing")
        ),
        *((name, "i8") for name in ("slots", "rejected", "sender", "receiver", "layer")),
        *((name, "?") for name in ("rebuild", "direct")),
    ],
    align=True,
)


class Proposals(NamedTuple):
    run: Array
    random: Array
    reference: Array  # the parts' coefficients when the bounds were built
    largest: Array  # each part's greatest size since
    bounds: Array  # [side, actor]: log weights, with slack
    shift: Array  # [side]
    actor_trees: Array
    slot_tree: Array
    inflation: Array  # [layer]: the log factor that keeps the bounds above the rates
    layer_logs: Array
    sender_logs: Array  # [layer * actor], when dyads are drawn directly
    receiver_logs: Array
    spread: Array


@helper
def levels(v: View, coef: Array, stage: int, layer: int, focus: int) -> tuple[float, float]:
    """Prepare for one layer. Returns the log rate from terms that no dyad affects, and the others' constant."""
    set_layer(v, layer)
    set_coef(v, coef)
    calendar, network = 0.0 if v.setup[0].directed else -np.log(2.0), 0.0
    for p in range(len(v.terms)):
        if v.terms[p].stage == stage:
            value = coef[p] * constant_of(v, p, focus)
            calendar, network = calendar + value * v.terms[p].scalar, network + value * (not v.terms[p].scalar)
    return calendar, network


@inline
def _slot_bound(v: View, q: Proposals, slot: int) -> float:
    ends, run = v.graph.ends, q.run[0]
    for part in range(v.setup[0].part_start[DYAD], len(v.coef)):
        q.largest[part] = max(q.largest[part], abs(v.dyad_parts[part - v.setup[0].part_start[DYAD] + 1, slot]))
    actors = q.bounds[SENDER, ends[SENDER, slot]] + q.bounds[RECEIVER, ends[RECEIVER, slot]]
    return min(run.level + actors + dyad_log_weight(v, q.reference, slot), run.cap)


@helper
def _mend_slot(v: View, q: Proposals, slot: int) -> None:
    set_weight(q.slot_tree, slot, exp(_slot_bound(v, q, slot) - q.run[0].scale))


@helper
def _actor_weight(v: View, q: Proposals, side: int, actor: int) -> float:
    for part in range(v.setup[0].part_start[side], v.setup[0].part_start[side + 1]):
        q.largest[part] = max(q.largest[part], abs(v.actor_parts[part, actor]))
    return actor_log_weight(v, q.reference, side, actor)


@inline
def _rebuild(v: View, q: Proposals, level: float) -> None:
    run, actors, slots = q.run[0], v.setup[0].actors, v.setup[0].slots
    for part in range(len(v.coef)):
        q.reference[part], q.largest[part] = v.coef[part], 0.0
    for side in range(2):
        tree, shift = q.actor_trees[side], -1e300
        for actor in range(actors):
            q.bounds[side, actor] = _actor_weight(v, q, side, actor) + _SLACK
            shift = max(shift, q.bounds[side, actor])
        for actor in range(actors):
            tree[len(tree) // 2 + actor] = exp(q.bounds[side, actor] - shift)
        q.shift[side] = shift
        add_up(tree, actors)
    run.level = level
    weights = q.slot_tree[len(q.slot_tree) // 2 :]
    scale = min(level + q.shift[SENDER] + q.shift[RECEIVER], run.cap) if v.setup[0].background else -1e300
    for slot in range(1, slots):
        weights[slot] = _slot_bound(v, q, slot)
        scale = max(scale, weights[slot])
    for slot in range(1, slots):
        weights[slot] = exp(weights[slot] - scale)
    run.scale = scale
    add_up(q.slot_tree, slots)


@inline
def _mend(v: View, q: Proposals) -> None:
    slots = v.setup[0].slots
    for side in range(2):
        for actor in dirty_list(v, side):
            weight, bound = _actor_weight(v, q, side, actor), q.bounds[side, actor]
            if not bound - 2 * _SLACK <= weight <= bound:
                q.bounds[side, actor] = weight + _SLACK
                set_weight(q.actor_trees[side], actor, exp(weight + _SLACK - q.shift[side]))
                start, stop = row_of(v.graph, side, actor, slots)
                for at in range(start, stop):
                    _mend_slot(v, q, v.graph.pool[0, at])
    for slot in dirty_list(v, DYAD):
        _mend_slot(v, q, slot)
    for slot in range(q.run[0].slots, slots):
        _mend_slot(v, q, slot)


@helper
def _drift(v: View, q: Proposals) -> float:
    """The most by which any dyad's log rate can have moved through the coefficients."""
    total = 0.0
    for part in range(1, len(v.coef)):
        total += abs(v.coef[part] - q.reference[part]) * q.largest[part]
    return total


@inline
def update_bounds(v: View, q: Proposals, coef: Array) -> None:
    """Bring the bounds and their total up to date with parts that have just been refreshed."""
    run, setup = q.run[0], v.setup[0]
    _, network = levels(v, coef, Stage.TIE, 0, setup.actors)
    moved = _drift(v, q) + abs(network - run.level)
    if not run.rebuild and moved <= _MOST_DRIFT and 8 * setup.dirty[DYAD] < setup.slots + 64:
        _mend(v, q)
        run.rebuild = not 1e-30 < q.actor_trees[SENDER, 1] * q.actor_trees[RECEIVER, 1] < 1e30 or q.slot_tree[1] > 1e30
    else:
        run.rebuild = True
    if run.rebuild:
        _rebuild(v, q, network)
    clear_dirty(v)
    run.rebuild, run.slots = False, setup.slots
    unlisted = np.exp(run.level + q.shift[SENDER] + q.shift[RECEIVER] - run.scale) if setup.background else 0.0
    run.background = unlisted * q.actor_trees[SENDER, 1] * q.actor_trees[RECEIVER, 1]
    for layer in range(setup.layers):
        calendar, network = levels(v, coef, Stage.TIE, layer, setup.actors)
        q.inflation[layer] = max(network - run.level + _drift(v, q), 0.0)
        q.layer_logs[layer] = calendar + q.inflation[layer]
    total = run.background + q.slot_tree[1]
    run.log_total = pick(q.layer_logs, setup.layers, 0.0)[1] + run.scale + np.log(total)
    run.direct = not total < 1e300


@inline
def propose(v: View, q: Proposals, coef: Array) -> bool:
    """Draw a candidate from the bounds, and accept it with the chance that its rate bears to its bound."""
    run, setup = q.run[0], v.setup[0]
    run.layer = pick(q.layer_logs, setup.layers, uniform(q.random))[0] if setup.layers > 1 else 0
    if uniform(q.random) * (run.background + q.slot_tree[1]) < q.slot_tree[1]:
        slot = descend(q.slot_tree, uniform(q.random))
        run.sender, run.receiver = v.graph.ends[SENDER, slot], v.graph.ends[RECEIVER, slot]
        bound = np.log(q.slot_tree[len(q.slot_tree) // 2 + slot]) + run.scale
    else:
        slot = 0
        run.sender = descend(q.actor_trees[SENDER], uniform(q.random))
        run.receiver = descend(q.actor_trees[RECEIVER], uniform(q.random))
        if listed_slot(v, run.sender, run.receiver):
            return False
        bound = run.level + q.bounds[SENDER, run.sender] + q.bounds[RECEIVER, run.receiver]
    log_rate = levels(v, coef, Stage.TIE, run.layer, setup.actors)[1] + dyad_log_weight(v, v.coef, slot)
    log_rate += actor_log_weight(v, v.coef, SENDER, run.sender) + actor_log_weight(v, v.coef, RECEIVER, run.receiver)
    accepted = uniform(q.random) < exp(min(log_rate, run.cap) - bound - q.inflation[run.layer])
    run.bounded += accepted and log_rate > run.cap + 1e-9
    return accepted
