"""Reading statistics from raw state, a block of dyads at a time.

A block is given by `senders`, `receivers` and `slots`, each [dyad], of which the first `n` count.
"""

import numpy as np

from remtide.effects.columns import CATEGORIES, Combine
from remtide.engine.kernels.arithmetic import fill, log1p
from remtide.engine.kernels.layout import EPOCH, FACTOR_VALUE, LOWEST, OTHERS, Record, View
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, slicing


@slicing
def register_of(view: View, register: int) -> Array:
    """Its cells, followed by those of the later registers."""
    return view.cells[view.registers[register].offset :]


@helper
def read_factor(view: View, factor: Record, senders: Array, receivers: Array, slots: Array, n: int, out: Array) -> None:
    """out [dyad] = the factor before its scale and shift. `Combine` gives the equations."""
    of_sender = register_of(view, factor.sender)
    of_receiver = register_of(view, factor.receiver)
    of_dyad = register_of(view, factor.dyad)
    # Fields are copied out before a loop, since one that might change within it would keep the loop from vectorising.
    combine = factor.combine
    if combine <= Combine.RECENCY:
        fill(out, factor.network_value, n)
        if factor.sender >= 0:
            for i in range(n):
                out[i] += of_sender[senders[i]]
        if factor.receiver >= 0:
            sign = factor.sign
            for i in range(n):
                out[i] += sign * of_receiver[receivers[i]]
        if factor.dyad >= 0:
            for i in range(n):
                out[i] += of_dyad[slots[i]]
        if combine == Combine.RECENCY:
            unit = factor.unit
            as_of = factor.as_of
            for i in range(n):
                out[i] = unit / (unit + (as_of - out[i]))
    elif combine == Combine.SHARE:
        even_share = factor.even_share
        for i in range(n):
            whole = of_sender[senders[i]]
            out[i] = of_dyad[slots[i]] / whole if whole > 0 else even_share
    else:
        for i in range(n):
            out[i] = _compared(combine, of_sender[senders[i]], of_receiver[receivers[i]])
    if factor.level >= 0:
        level = float(factor.level)
        for i in range(n):
            out[i] = np.float64(out[i] == level)
    if factor.log:
        inner_scale = factor.inner_scale
        for i in range(n):
            out[i] = log1p(inner_scale * out[i])
    elif factor.sqrt:
        inner_scale = factor.inner_scale
        for i in range(n):
            out[i] = np.sqrt(inner_scale * out[i])


@inline
def _compared(combine: int, of_sender: float, of_receiver: float) -> float:
    if combine == Combine.MINIMUM:
        return min(of_sender, of_receiver)
    if combine == Combine.MAXIMUM:
        return max(of_sender, of_receiver)
    if combine == Combine.DISTANCE:
        return abs(of_sender - of_receiver)
    if combine == Combine.PAIR:
        return of_sender * CATEGORIES + of_receiver
    if combine == Combine.UNORDERED_PAIR:
        return min(of_sender, of_receiver) * CATEGORIES + max(of_sender, of_receiver)
    return np.float64(of_sender == of_receiver)


@helper
def read_term(view: View, term: Record, senders: Array, receivers: Array, slots: Array, n: int, out: Array) -> None:
    """out [dyad] = the product of the factors that vary between dyads, which is the term before its gain and shift.

    Where only one factor varies, its scale and shift are left to the term's, so that they can move for free.
    """
    if term.lone >= 0:
        read_factor(view, view.factors[term.lone], senders, receivers, slots, n, out)
        return
    values = view.work[FACTOR_VALUE]
    fill(out, 1.0, n)
    for factor in view.factors[term.first : term.last]:
        if not factor.scalar:
            read_factor(view, factor, senders, receivers, slots, n, values)
            scale = factor.scale
            shift = factor.shift
            for i in range(n):
                out[i] *= scale * values[i] + shift


@inline
def _gain_at(view: View, factor: Record, clock: float) -> float:
    """What stored counts are multiplied by: their decay since the start of the epoch, and 1 / a total for shares."""
    gain = factor.gain
    if factor.half_life and clock > -np.inf:
        epoch = np.floor(clock / (EPOCH * factor.half_life))
        gain *= 2.0 ** ((epoch * EPOCH * factor.half_life - clock) / factor.half_life)
    if factor.over >= 0:
        whole = register_of(view, factor.over)[0]
        gain = gain / whole if whole > 0 else 0.0
    return gain


@inline
def set_clock(view: View, clock: float) -> None:
    """Set what the factors read with at this moment. A term whose parts that outdates becomes stale."""
    for term in view.terms:
        for factor in view.factors[term.first : term.last]:
            gain = _gain_at(view, factor, clock)
            is_curved = factor.log or factor.sqrt
            inner_scale = gain if is_curved else 1.0
            scale = 1.0 if is_curved else gain
            if factor.spread >= 0:
                scale = factor.scale  # `set_spread` sets it, and standardising undoes any gain
            as_of = max(clock, LOWEST) if factor.combine == Combine.RECENCY else 0.0
            even_share = 1.0 / max(register_of(view, OTHERS)[0], 1.0) if factor.combine == Combine.SHARE else 0.0
            network_value = register_of(view, factor.network)[0] if factor.network >= 0 else 0.0
            has_moved = (
                inner_scale != factor.inner_scale
                or as_of != factor.as_of
                or even_share != factor.even_share
                or network_value != factor.network_value
                or (term.lone < 0 and scale != factor.scale)
            )
            if has_moved and not factor.scalar:
                term.stale = True
            factor.inner_scale = inner_scale
            factor.as_of = as_of
            factor.even_share = even_share
            factor.network_value = network_value
            factor.scale = scale


@inline
def set_spread(view: View, spread: Array) -> None:
    """Standardise with `spread` [standardised factor, (mean, 1 / standard deviation)]."""
    for term in view.terms:
        for factor in view.factors[term.first : term.last]:
            if factor.spread >= 0:
                scale = spread[factor.spread, 1]
                shift = -spread[factor.spread, 0] * scale
                if term.lone < 0 and (scale != factor.scale or shift != factor.shift):
                    term.stale = True
                factor.scale = scale
                factor.shift = shift


@inline
def set_layer(view: View, layer: int) -> None:
    """Set each term's gain and shift for candidates of one type. The factors that all dyads share go into them."""
    for term in view.terms:
        shared = 1.0
        for factor in view.factors[term.first : term.last]:
            if factor.combine == Combine.CONSTANT:
                shared *= factor.gain
            elif factor.scalar:
                value = float(layer) if factor.combine == Combine.TYPE else factor.network_value
                shared *= value if factor.level < 0 else np.float64(value == factor.level)
        if term.lone >= 0:
            term.gain = shared * view.factors[term.lone].scale
            term.shift = shared * view.factors[term.lone].shift
        else:
            term.gain = shared
            term.shift = 0.0
