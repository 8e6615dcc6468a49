"""Loading a block of listed dyads, with their parts and their weights. `sums.py` defines A, B, G and D."""

import numpy as np

from remtide.engine.kernels.arithmetic import dot, exp, fill, gather, gather_column
from remtide.engine.kernels.layout import BLANK_VALUE, CONSTANT, DYAD, EXCESS, FULL, IS_ALLOWED, LOG_RATE, View
from remtide.engine.kernels.moments import Sums
from remtide.engine.kernels.parts import dyad_column
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline

_LARGEST_LOG_WEIGHT = 300.0  # of a dyad. A larger one could make up for actors' weights that have underflowed to 0.


@helper
def load_dyads(view: View, sums: Sums, slots: Array, sign: float, n: int) -> bool:
    """Load the dyad parts of n slots, with FULL = sign G D and EXCESS = FULL - sign G.

    Without a background, EXCESS is FULL.

    Returns:
        Whether every weight is within range.
    """
    setup = view.setup[0]
    first_own = setup.part_start[DYAD] + setup.pair_parts
    log_weight = view.work[LOG_RATE]
    excess = view.work[EXCESS]
    full = view.work[FULL]
    if_unlisted = view.work[BLANK_VALUE]
    in_background = sign * setup.unlisted_at_risk
    fill(log_weight, 0.0, n)
    fill(if_unlisted, in_background, n)
    for part in range(setup.part_start[DYAD], len(view.coef)):
        loaded = view.loaded[part]
        gather_column(view.dyad_parts, slots, dyad_column(view, part), n, loaded)
        coef = view.coef[part]
        for i in range(n):
            log_weight[i] += coef * loaded[i]
        if part < first_own:
            sums.is_blank[part] = dot(loaded, loaded, n) == 0
        if part == first_own - 1:
            for i in range(n):
                if_unlisted[i] *= exp(log_weight[i])
    gather_column(view.dyad_parts, slots, IS_ALLOWED, n, full)
    out_of_range = 0
    for i in range(n):
        out_of_range += full[i] * log_weight[i] > _LARGEST_LOG_WEIGHT
        full[i] *= sign * exp(log_weight[i])
        excess[i] = full[i] - if_unlisted[i]
    return not out_of_range


@helper
def load_parts(view: View, side: int, actors: Array, n: int) -> None:
    setup = view.setup[0]
    for part in range(setup.part_start[side], setup.part_start[side + 1]):
        gather(view.actor_parts[part], actors, n, view.loaded[part])


@helper
def weigh(view: View, sums: Sums, side: int, actors: Array, n: int) -> None:
    """Multiply the loaded dyads' weights by those of their actors on one side, and load those actors' parts."""
    if sums.are_alike[side]:
        return
    weights = sums.weights[side]
    excess = view.work[EXCESS]
    full = view.work[FULL]
    for i in range(n):
        weight = weights[actors[i]]
        excess[i] *= weight
        full[i] *= weight
    load_parts(view, side, actors, n)


@inline
def size_of_loaded(view: View, is_in_range: bool, n: int) -> float:
    """That of the sum of FULL; or infinity, which no trust survives."""
    return abs(dot(view.work[FULL], view.loaded[CONSTANT], n)) if is_in_range else np.inf
