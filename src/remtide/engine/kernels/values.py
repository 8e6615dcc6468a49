"""Reading statistics from raw state, a block of dyads at a time."""

from typing import Any

import numpy as np

from remtide.effects.columns import Combine
from remtide.engine.kernels.arithmetic import fill, log1p
from remtide.engine.kernels.layout import EPOCH, FACTOR_ROW, OTHERS, View
from remtide.support.arrays import Array
from remtide.support.compiling import helper, inline, slicing


@slicing
def register_of(v: View, register: int) -> Array:
    return v.cells[v.registers[register].offset :]


@helper
def read_factor(v: View, factor: Any, senders: Array, receivers: Array, slots: Array, n: int, out: Array) -> None:
    """A factor's values, before its scale and shift."""
    a, b, w = register_of(v, factor.sender), register_of(v, factor.receiver), register_of(v, factor.dyad)
    combine, pre, sign = factor.combine, factor.pre, factor.sign
    if combine <= Combine.RECENCY:
        fill(out, factor.base, n)
        for i in range(n if factor.sender >= 0 else 0):
            out[i] += a[senders[i]]
        for i in range(n if factor.receiver >= 0 else 0):
            out[i] += sign * b[receivers[i]]
        for i in range(n if factor.dyad >= 0 else 0):
            out[i] += w[slots[i]]
        if combine == Combine.RECENCY:
            unit = factor.unit
            for i in range(n):
                out[i] = unit / (unit + (pre - out[i]))
            pre = 1.0
    elif combine == Combine.SHARE:
        for i in range(n):
            whole = a[senders[i]]
            out[i] = w[slots[i]] / whole if whole > 0 else pre
    else:
        for i in range(n):
            x, y = a[senders[i]], b[receivers[i]]
            extreme = min(x, y) if combine == Combine.MINIMUM else max(x, y)
            out[i] = (
                abs(x - y)
                if combine == Combine.DISTANCE
                else np.float64(x == y)
                if combine == Combine.EQUAL
                else extreme
            )
    if factor.level >= 0:
        level = float(factor.level)
        for i in range(n):
            out[i] = np.float64(out[i] == level)
    if factor.log:
        for i in range(n):
            out[i] = log1p(pre * out[i])


@helper
def read_term(v: View, p: int, senders: Array, receivers: Array, slots: Array, n: int, out: Array) -> None:
    """A term's values, before its gain and shift."""
    term, x = v.terms[p], v.work[FACTOR_ROW]
    if term.lone >= 0:
        read_factor(v, v.factors[term.lone], senders, receivers, slots, n, out)
        return
    fill(out, 1.0, n)
    for factor in v.factors[term.first : term.last]:
        if not factor.scalar:
            read_factor(v, factor, senders, receivers, slots, n, x)
            scale, shift = factor.scale, factor.shift
            for i in range(n):
                out[i] *= scale * x[i] + shift


@inline
def set_clock(v: View, clock: float) -> None:
    """Set what the factors read with at this moment. A term whose parts that outdates becomes stale."""
    for term in v.terms:
        for factor in v.factors[term.first : term.last]:
            gain = factor.gain
            if factor.half_life and clock > -np.inf:
                epoch = np.floor(clock / (EPOCH * factor.half_life))
                gain *= 2.0 ** ((epoch * EPOCH * factor.half_life - clock) / factor.half_life)
            if factor.over >= 0:
                whole = register_of(v, factor.over)[0]
                gain = gain / whole if whole > 0 else 0.0
            pre, scale = (gain, 1.0) if factor.log else (1.0, gain)
            if factor.combine == Combine.RECENCY:
                pre = max(clock, -1e300)
            elif factor.combine == Combine.SHARE:
                pre = 1.0 / max(register_of(v, OTHERS)[0], 1.0)
            base = register_of(v, factor.network)[0] if factor.network >= 0 else 0.0
            if factor.spread >= 0:
                scale = factor.scale
            if not factor.scalar and (
                pre != factor.pre or base != factor.base or (term.lone < 0 and scale != factor.scale)
            ):
                term.stale = True
            factor.pre, factor.base, factor.scale = pre, base, scale


@inline
def set_spread(v: View, spread: Array) -> None:
    """Standardise with these means and inverse standard deviations."""
    for term in v.terms:
        for factor in v.factors[term.first : term.last]:
            if factor.spread >= 0:
                scale = spread[factor.spread, 1]
                shift = -spread[factor.spread, 0] * scale
                if term.lone < 0 and (scale != factor.scale or shift != factor.shift):
                    term.stale = True
                factor.scale, factor.shift = scale, shift


@inline
def set_layer(v: View, layer: int) -> None:
    """Set each term's gain and shift for candidates of one type."""
    for term in v.terms:
        multiplier = 1.0
        for factor in v.factors[term.first : term.last]:
            if factor.scalar:
                value = float(layer) if factor.combine == Combine.TYPE else factor.base
                multiplier *= value if factor.level < 0 else np.float64(value == factor.level)
        term.gain, term.shift = multiplier, 0.0
        if term.lone >= 0:
            term.gain, term.shift = multiplier * v.factors[term.lone].scale, multiplier * v.factors[term.lone].shift
