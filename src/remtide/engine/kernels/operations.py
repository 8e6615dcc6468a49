"""Working out a factor from its operands, a block of dyads at a time."""

import numpy as np

from remtide.effects.columns import Operation
from remtide.engine.kernels.arithmetic import exp
from remtide.support.arrays import Array
from remtide.support.compiling import inline

_ROUNDING = 4e-15  # relative. A count that has just begun to fade must still compare as the whole number that it is.


@inline
def operate(operation: int, pieces: Array, x: Array, y: Array, n: int) -> None:
    """x [dyad] = the operation on x and y, as `Operation` describes it. `pieces` are those of its curve."""
    if operation == Operation.CURVE:
        for i in range(n):
            x[i] = _curve_at(pieces, x[i])
    elif operation == Operation.ADD:
        for i in range(n):
            x[i] += y[i]
    elif operation == Operation.MULTIPLY:
        for i in range(n):
            x[i] *= y[i]
    elif operation != Operation.SAME:
        for i in range(n):
            x[i] = _rarer_operation(operation, x[i], y[i])


@inline
def _curve_at(pieces: Array, x: float) -> float:
    # Counting the pieces that have begun takes no branch that could be mispredicted.
    begun = 0
    for later in range(1, len(pieces)):
        begun += pieces[later].origin <= x
    piece = pieces[begun]
    beyond = x - piece.origin
    return piece.constant + beyond * (piece.linear + beyond * (piece.square + beyond * piece.cube))


@inline
def _rarer_operation(operation: int, x: float, y: float) -> float:
    if operation == Operation.ABSOLUTE:
        return abs(x)
    if operation == Operation.EXP:
        return exp(x)
    if operation == Operation.DIVIDE:
        return x / y if y else 0.0
    if operation == Operation.POWER:
        return x**y
    if operation == Operation.SMALLER:
        return min(x, y)
    if operation == Operation.LARGER:
        return max(x, y)
    is_equal = x == y or abs(x - y) <= _ROUNDING * min(abs(x), abs(y))
    return np.float64(is_equal if operation == Operation.MATCHES else x > y and not is_equal)
