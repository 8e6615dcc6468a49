"""Arithmetic on the catalogue's effects."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from remtide.effects.calls import effect_named, options_of, suited_effects
from remtide.effects.columns import BENDING, Combine, Factor, Memory, Operation
from remtide.effects.declaration import LASTING_OPTIONS, Effect, Use
from remtide.effects.formula import ESTIMATE, OWN, Call
from remtide.effects.memories import pasts_of
from remtide.support.errors import RemtideError, about

Operand: TypeAlias = "Statistic | float"

_OPERATIONS = "+, -, *, /, **, &, |, ~, abs, comparisons, and NumPy's minimum, maximum, log1p, sqrt and exp"
_FOR_THE_WHOLE_EFFECT = (
    ("scaling", "std"),
    ("memory", "smooth"),
    ("half_life", ESTIMATE),
    ("half_life", OWN),
    ("consider_type", "separate"),
    ("consider_type", True),
)


@dataclass(frozen=True, eq=False)
class Statistic:
    """A value for every candidate at every moment.

    It takes +, -, *, /, **, &, |, ~, `abs` and comparisons, with other statistics and with numbers, and NumPy's
    `minimum`, `maximum`, `log1p`, `sqrt` and `exp`. A comparison gives 1 or 0, and a division by 0 gives 0.
    """

    factor: Factor

    def _with(self, operation: Operation, other: Operand) -> "Statistic":
        return Statistic(Factor.of(operation, self.factor, _as_statistic(other).factor))

    def scaled(self, scaling: str) -> "Statistic":
        if scaling == "none":
            return self
        if scaling in BENDING and self.factor.may_be_negative:
            raise RemtideError(
                "a logarithm or a square root needs values of at least 0, and these may be negative. "
                "Take abs(x) or np.maximum(x, 0) first."
            )
        if scaling == "std" and self.factor.is_scalar:
            raise RemtideError("this is the same for every candidate, so it cannot be standardised.")
        return Statistic(Factor.of(Operation.SAME, self.factor, scaling=scaling))

    def __add__(self, other: Operand) -> "Statistic":
        # Python's sum begins with 0, which would make a sparse statistic look as if it were not.
        return self if isinstance(other, numbers.Real) and other == 0 else self._with(Operation.ADD, other)

    def __mul__(self, other: Operand) -> "Statistic":
        return self._with(Operation.MULTIPLY, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Statistic":
        return self * -1

    def __sub__(self, other: Operand) -> "Statistic":
        return self + -other

    def __rsub__(self, other: Operand) -> "Statistic":
        return -self + other

    def __truediv__(self, other: Operand) -> "Statistic":
        return self._with(Operation.DIVIDE, other)

    def __rtruediv__(self, other: Operand) -> "Statistic":
        return _as_statistic(other) / self

    def __pow__(self, exponent: float) -> "Statistic":
        if not isinstance(exponent, numbers.Real) or exponent == 0:
            raise RemtideError("an exponent must be a number other than 0.")
        if exponent % 1 and self.factor.may_be_negative:
            raise RemtideError("a power that is not whole needs values of at least 0. Take abs(x) first.")
        return self._with(Operation.POWER, exponent) if exponent > 0 else 1 / self**-exponent

    def __rpow__(self, base: float) -> "Statistic":
        if not (isinstance(base, numbers.Real) and base > 0):
            raise RemtideError("only a positive number can be raised to a statistic.")
        return Statistic(Factor.of(Operation.EXP, (self * math.log(base)).factor))

    def __abs__(self) -> "Statistic":
        return Statistic(Factor.of(Operation.ABSOLUTE, self.factor))

    def __gt__(self, other: Operand) -> "Statistic":
        return self._with(Operation.EXCEEDS, other)

    def __lt__(self, other: Operand) -> "Statistic":
        return _as_statistic(other) > self

    def __eq__(self, other: Operand) -> "Statistic":  # type: ignore[override]
        return self._with(Operation.MATCHES, other)

    def __ne__(self, other: Operand) -> "Statistic":  # type: ignore[override]
        return (self == other) == 0

    def __ge__(self, other: Operand) -> "Statistic":
        return (self < other) == 0

    def __le__(self, other: Operand) -> "Statistic":
        return (self > other) == 0

    def __and__(self, other: Operand) -> "Statistic":
        return (abs(self) > 0) * (abs(_as_statistic(other)) > 0)

    def __or__(self, other: Operand) -> "Statistic":
        return abs(self) + abs(_as_statistic(other)) > 0

    def __invert__(self) -> "Statistic":
        return self == 0

    __hash__ = None  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise RemtideError(
            "a statistic differs between candidates, so it cannot decide an if, and, or, min or max. "
            "Multiply by a comparison, or use np.minimum and np.maximum."
        )

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Operand, **options: Any) -> "Statistic":
        if method != "__call__" or options or function not in _BY_NUMPY_FUNCTION:
            raise RemtideError(f"a statistic does not take np.{function.__name__}. It takes {_OPERATIONS}.")
        return _BY_NUMPY_FUNCTION[function](*map(_as_statistic, inputs))


# A NumPy number on the left of an operator comes here too.
_BY_NUMPY_FUNCTION: dict[np.ufunc, Callable[..., Statistic]] = {
    np.minimum: lambda x, y: x._with(Operation.SMALLER, y),
    np.maximum: lambda x, y: x._with(Operation.LARGER, y),
    np.log1p: lambda x: x.scaled("log"),
    np.sqrt: lambda x: x.scaled("sqrt"),
    np.exp: lambda x: Statistic(Factor.of(Operation.EXP, x.factor)),
    np.absolute: Statistic.__abs__,
    np.add: Statistic.__add__,
    np.subtract: Statistic.__sub__,
    np.multiply: Statistic.__mul__,
    np.divide: Statistic.__truediv__,
    np.greater: Statistic.__gt__,
    np.less: Statistic.__lt__,
}


def _as_statistic(value: object) -> Statistic:
    if isinstance(value, Statistic):
        return value
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise RemtideError(f"a statistic can be combined with another or with a finite number, not with {value!r}.")
    return Statistic(Factor.constant(float(value)))


class Effects:
    """Every effect of the catalogue as a method, which takes the options that it takes in a formula.

    A method gives a `Statistic`, or for a category a dict of them by level. The window, half-life, type or network
    that the formula gives the whole effect goes to each part that can take it and names none of its own.
    """

    def __init__(self, use: Use) -> None:
        self._use = use
        # What of the whole effect's memory has gone to some part.
        self._passed_on = Memory()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self._part, effect_named(name, suited_effects(self._use.network)))

    def _part(self, effect: Effect, *arguments: Any, **named: Any) -> Statistic | dict[str, Statistic]:
        call = Call(effect.name, arguments, tuple(named.items()))
        with about(str(call)):
            options = options_of(call, effect, self._use.network)
            for name, value in _FOR_THE_WHOLE_EFFECT:
                if options.get(name) == value:
                    raise RemtideError(f"give {name}={value!r} to the whole effect in the formula, not to a part.")
            (past,) = pasts_of(self._use.network, options)
            use = replace(
                self._use,
                memory=self._inherited(past.memory, effect, options),
                second=past.second and self._inherited(past.second, effect, options),
                scaling=options.get("scaling", "none"),
                unique=options.get("unique", False),
            )
            factors = effect.factors(use, options)
            if any(factor.combine == Combine.TYPE for factor in factors.values()):
                raise RemtideError("multiply by the type in the formula, as in a:FEtype().")
            if any(factor.of_set for factor in factors.values()):
                raise RemtideError("a term of whole sets has no value for a dyad. Multiply by it in the formula.")
        statistics = {level: Statistic(factor) for level, factor in factors.items()}
        return statistics.get("", statistics)

    def _inherited(self, memory: Memory, effect: Effect, options: dict[str, Any]) -> Memory:
        whole = self._use.memory
        has_its_own = any(name in options for name in ("window", "half_life", "network", *LASTING_OPTIONS))
        if "window" in effect.options and not has_its_own:
            if whole.network and ("type" in options or "network" not in effect.options):
                return memory
            memory = replace(whole, type=memory.type)
            self._passed_on = replace(whole, type=self._passed_on.type)
        if effect.past and "type" not in options and not memory.network:
            memory = replace(memory, type=whole.type)
            self._passed_on = replace(self._passed_on, type=whole.type)
        return memory


def built_from_effects(function: Callable[..., Any], use: Use, options: dict[str, Any]) -> dict[str, Factor]:
    """What a user's function makes of the catalogue, by level, before the formula's scaling is set on it."""
    use.require_one_leg()
    effects = Effects(use)
    built = function(effects, **options)
    by_level = built if isinstance(built, dict) else {"": built}
    if not by_level or not all(isinstance(each, Statistic) for each in by_level.values()):
        raise RemtideError(f"the function must return a statistic, such as effects.inertia() > 0, not {built!r}.")
    if effects._passed_on != use.memory:
        raise RemtideError("no part of this effect can take that window, half-life, memory, type or network.")
    return {str(level): each.scaled(use.scaling).factor for level, each in by_level.items()}
