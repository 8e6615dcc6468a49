"""Reading statistics from raw state, a block of dyads at a time.

A block is given by `senders`, `receivers` and `slots`, each [dyad], of which the first `n` count.
"""

import numpy as np

from remtide.effects.columns import CATEGORIES, Combine
from remtide.engine.kernels.arithmetic import fill, log1p
from remtide.engine.kernels.layout import EPOCH, FACTOR_VALUE, LOWEST, NO_ACTOR, NO_SLOT, OTHERS, Record, View
from remtide.engine.kernels.operations import operate
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, slicing

_NEAREST_POLE = 0.01


@slicing
def register_of(view: View, register: int) -> Array:
    """Its cells, followed by those of the later registers."""
    return view.cells[view.registers[register].offset :]


@inline
def read_factor(view: View, factor: Record, senders: Array, receivers: Array, slots: Array, n: int, out: Array) -> None:
    """out [dyad] = the factor before its scale and shift."""
    if factor.operation:
        _work_out(view, factor, senders, receivers, slots, n, out)
    else:
        _read_state(view, factor, senders, receivers, slots, n, out)


@helper
def _work_out(view: View, whole: Record, senders: Array, receivers: Array, slots: Array, n: int, out: Array) -> None:
    """Go through a factor's operands in order. Each one's value waits at its depth, until an operation takes it."""
    for factor in view.factors[whole.first : whole.last]:
        values = out if factor.depth == whole.depth else view.waiting[factor.depth - 1]
        if factor.operation:
            pieces = view.pieces[factor.first_piece : factor.last_piece]
            operate(factor.operation, pieces, values, view.waiting[factor.depth], n)
            _bend(factor, n, values)
        else:
            _read_state(view, factor, senders, receivers, slots, n, values)
        if factor.last != whole.last:
            scale = factor.scale
            shift = factor.shift
            for i in range(n):
                values[i] = scale * values[i] + shift


@helper
def _read_state(view: View, factor: Record, senders: Array, receivers: Array, slots: Array, n: int, out: Array) -> None:
    """For a factor without operands. `Combine` gives the equations."""
    of_sender = register_of(view, factor.sender)
    of_receiver = register_of(view, factor.receiver)
    of_dyad = register_of(view, factor.dyad)
    # Fields are copied out before a loop, since one that might change within it would keep the loop from vectorising.
    combine = factor.combine
    if combine <= Combine.RECENCY or combine == Combine.AGE:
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
        unit = factor.unit
        as_of = factor.as_of
        if combine == Combine.RECENCY:
            for i in range(n):
                # A held clock can lie before an event. Only dyads that are then left out come near the pole.
                out[i] = unit / max(unit + (as_of - out[i]), _NEAREST_POLE * unit)
        elif combine == Combine.AGE:
            oldest = factor.oldest
            for i in range(n):
                out[i] = min(as_of - out[i], oldest) / unit
    elif combine == Combine.CONSTANT:
        fill(out, 1.0, n)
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
    _bend(factor, n, out)


@inline
def _bend(factor: Record, n: int, out: Array) -> None:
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
        if not (factor.scalar or factor.is_operand):
            read_factor(view, factor, senders, receivers, slots, n, values)
            scale = factor.scale
            shift = factor.shift
            for i in range(n):
                out[i] *= scale * values[i] + shift


@inline
def _gain_at(view: View, factor: Record, clock: float, as_of: float) -> float:
    """What stored counts are multiplied by: their decay since the start of the epoch, and 1 / a total for shares."""
    gain = factor.gain
    if factor.half_life and clock > -np.inf:
        epoch = np.floor(clock / (EPOCH * factor.half_life))
        gain *= 2.0 ** ((epoch * EPOCH * factor.half_life - as_of) / factor.half_life)
    if factor.over >= 0:
        whole = register_of(view, factor.over)[0]
        gain = gain / whole if whole > 0 else 0.0
    return gain


@inline
def set_clock(view: View, latest_start: float) -> None:
    """Set what the factors read with at this moment. A term whose parts that outdates becomes stale."""
    held = view.setup[0].held_clock
    for term in view.terms:
        any_has_moved = False
        for factor in view.factors[term.first : term.last]:
            clock = latest_start if factor.clock < 0 else register_of(view, factor.clock)[0]
            read_at = clock if np.isnan(held) or factor.clock >= 0 else held
            gain = _gain_at(view, factor, clock, read_at)
            is_bent = factor.log or factor.sqrt
            inner_scale = gain if is_bent else 1.0
            scale = 1.0 if is_bent else gain
            if factor.spread >= 0:
                scale = factor.scale  # `set_spread` sets it, and standardising undoes any gain
            as_of = max(read_at, LOWEST) if factor.combine in (Combine.RECENCY, Combine.AGE) else 0.0
            even_share = 1.0 / max(register_of(view, OTHERS)[0], 1.0) if factor.combine == Combine.SHARE else 0.0
            network_value = register_of(view, factor.network)[0] if factor.network >= 0 else factor.network_value
            has_moved = (
                inner_scale != factor.inner_scale
                or as_of != factor.as_of
                or even_share != factor.even_share
                or network_value != factor.network_value
                or (_is_scaled_within(term, factor) and scale != factor.scale)
            )
            if has_moved and not factor.scalar:
                term.stale = True
            factor.inner_scale = inner_scale
            factor.as_of = as_of
            factor.even_share = even_share
            factor.network_value = network_value
            factor.scale = scale
            any_has_moved |= has_moved
            if any_has_moved and factor.scalar and factor.operation and not factor.is_operand:
                _work_out_scalar(view, factor)


@inline
def _is_scaled_within(term: Record, factor: Record) -> bool:
    """Whether a factor's scale and shift go into the term's parts. Those of a lone factor are applied outside them."""
    return term.lone < 0 or factor.is_operand


@helper
def _work_out_scalar(view: View, factor: Record) -> None:
    value = view.work[FACTOR_VALUE]
    _work_out(view, factor, view.block[NO_ACTOR], view.block[NO_ACTOR], view.block[NO_SLOT], 1, value)
    factor.network_value = factor.scale * value[0]


@inline
def set_spread(view: View, spread: Array) -> None:
    """Standardise with `spread` [standardised factor, (mean, 1 / standard deviation)]."""
    for term in view.terms:
        for factor in view.factors[term.first : term.last]:
            if factor.spread >= 0:
                scale = spread[factor.spread, 1]
                shift = -spread[factor.spread, 0] * scale
                if _is_scaled_within(term, factor) and (scale != factor.scale or shift != factor.shift):
                    term.stale = True
                factor.scale = scale
                factor.shift = shift


@inline
def set_layer(view: View, layer: int) -> None:
    """Set each term's gain and shift for candidates of one type. The factors that all dyads share go into them."""
    for term in view.terms:
        shared = 1.0
        for factor in view.factors[term.first : term.last]:
            if factor.is_operand:
                continue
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
