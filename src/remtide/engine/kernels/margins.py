"""The expected events of each actor at each step, and of each dyad, found by visiting every dyad."""

from remtide.effects.columns import Stage
from remtide.engine.kernels.arithmetic import exp
from remtide.engine.kernels.layout import BLOCK, LOG_RATE, RECEIVER, SENDER, View
from remtide.engine.kernels.parts import (
    actor_log_weight,
    clear_dirty,
    load_row,
    refresh_dirty,
    refresh_stale,
    set_coef,
    shared_log_rate,
)
from remtide.engine.kernels.values import set_layer
from remtide.engine.kernels.walk import Timeline, go_to
from remtide.support.arrays import Array
from remtide.support.compiling import by_reference, helper, kernel


@helper
def _add_row(view: View, sender: int, log_scale: float, by_receiver: Array, of_row: Array) -> float:
    """Each of a sender's dyads expects exp(log_scale) B G D events.

    They go to both [receiver]; their sum is returned.
    """
    total = 0.0
    for begin in range(0, view.setup[0].actors, BLOCK):
        for i in range(load_row(view, sender, begin)):
            count = exp(log_scale + view.work[LOG_RATE, i])
            by_receiver[begin + i] += count
            of_row[begin + i] += count
            total += count
    return total


@kernel
def add_margins(
    view_arrays: View,
    timeline_arrays: Timeline,
    steps: Array,
    log_weights: Array,
    coef: Array,
    counts: Array,
    by_dyad: Array,
) -> None:
    """Add up what these steps expect.

    Args:
        steps: [step]: positions in the timeline.
        log_weights: [step, choice] turn rates into expected events: the log of the exposure, or of the events over
            the total rate.
        coef: [term]
        counts: [step, side, actor] is added to.
        by_dyad: [sender, receiver] is added to.
    """
    view = by_reference(view_arrays)
    timeline = by_reference(timeline_arrays)
    setup = view.setup[0]
    for step in range(len(steps)):
        chooser = go_to(view, timeline, steps[step])
        refresh_stale(view)
        refresh_dirty(view)
        clear_dirty(view)
        for stage in range(setup.first_stage, setup.last_stage + 1):
            for layer in range(1 if stage == Stage.OF_SENDER else setup.layers):
                set_layer(view, layer)
                set_coef(view, coef)
                log_scale = log_weights[step, stage - setup.first_stage] + shared_log_rate(view, coef, stage, chooser)
                if stage == Stage.OF_RECEIVER:
                    if chooser < setup.actors:
                        _add_row(view, chooser, log_scale, counts[step, RECEIVER], by_dyad[chooser])
                    continue
                for sender in range(setup.actors):
                    own = log_scale + actor_log_weight(view, view.coef, SENDER, sender)
                    if stage == Stage.OF_SENDER:
                        counts[step, SENDER, sender] += exp(own)
                    else:
                        counts[step, SENDER, sender] += _add_row(
                            view, sender, own, counts[step, RECEIVER], by_dyad[sender]
                        )
