"""`effect` and `effect_of_history`: entering a user's function in the catalogue."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeAlias, TypeVar, get_args, overload

from remtide.effects.columns import BENDING, Factor, HistoryFunction, Rule
from remtide.effects.declaration import SHARED_OPTIONS, Effect, Factors, Use, register
from remtide.effects.own.statistic import built_from_effects
from remtide.support.errors import RemtideError, check_choice, listing

Function = TypeVar("Function", bound=Callable[..., Any])
Scope: TypeAlias = Literal["dyad", "sender", "receiver"]

_FAMILY = "your own"


def effect(function: Function) -> Function:
    """Define an effect as arithmetic on those of the catalogue. It runs in the engine, as they do.

    Args:
        function: Its name is the effect's. It takes an `Effects`, and then any options of its own, and returns a
            `Statistic`, or a dict of them for several terms.

    Returns:
        The function, so that this can be used as a decorator.

    Example:
        >>> @rt.effect
        ... def first_reply(effects):
        ...     return (effects.reciprocity() > 0) * (effects.inertia() == 0)
        >>> rt.fit(events, 'first_reply(window="7d")').terms
        ['baseline', 'first_reply']
    """
    _require_usable(function)

    @functools.wraps(function)
    def build(use: Use, **options: Any) -> Factors:
        try:
            return built_from_effects(function, use, options)
        except RemtideError:
            raise
        except Exception as error:
            hint = " A category, such as the hour, gives a dict of statistics by level." * ("'dict'" in str(error))
            raise RemtideError(f"the function failed: {error!r}.{hint}") from error

    register(Effect(function.__name__, _FAMILY, build, "du2", "counts", is_scaled=True))
    return function


@overload
def effect_of_history(function: Function) -> Function: ...
@overload
def effect_of_history(*, of: Scope = "dyad") -> Callable[[Function], Function]: ...


def effect_of_history(
    function: Function | None = None, *, of: Scope = "dyad"
) -> Function | Callable[[Function], Function]:
    """Define an effect as a plain function of the history. It is called again after every time point.

    Args:
        function: Its name is the effect's. It takes a `History`, and then any options of its own. Its answer must
            follow from those alone.
        of: With "dyad" it returns an array [sender, receiver], which may be one of `scipy.sparse`. With "sender" or
            "receiver" it returns an array [actor].

    Returns:
        The function, so that this can be used as a decorator. Without a function, such a decorator.

    Example:
        >>> @rt.effect_of_history(of="receiver")
        ... def largest_source(history):
        ...     return history.matrix().max(axis=0)
        >>> rt.fit(events, 'largest_source(window="7d", scaling="log")', end="2024-02-01").terms
        ['baseline', 'largest_source']
    """
    check_choice("of", of, get_args(Scope))
    if function is None:
        return functools.partial(_define_from_history, of=of)
    return _define_from_history(function, of)


def _define_from_history(function: Function, of: Scope) -> Function:
    _require_usable(function)

    @functools.wraps(function)
    def build(use: Use, **options: Any) -> Factors:
        is_bent = use.scaling in BENDING
        called = HistoryFunction(function.__name__, tuple(sorted(options.items())), function, is_bent)
        tracker = use.track(Rule.FUNCTION, at_sender=of == "sender", at_receiver=of == "receiver")
        slots: dict[str, Any] = {of: replace(tracker, function=called)}
        return Factor(**slots, reads_negatives=not is_bent)

    register(Effect(function.__name__, _FAMILY, build, "du2" if of == "dyad" else "d2", "events"))
    return function


def _require_usable(function: object) -> None:
    if not inspect.isfunction(function) or not function.__name__.isidentifier():
        raise RemtideError(f"An effect is a function written with def, whose name it takes, and not {function!r}.")
    parameters = inspect.signature(function).parameters
    if not parameters or any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters.values()):
        raise RemtideError(f"{function.__name__} must take one argument, and then only options that have names.")
    taken = [name for name in list(parameters)[1:] if name in ("scaling", *SHARED_OPTIONS["counts"])]
    if taken:
        raise RemtideError(
            f"Every effect has {listing(taken)} already, so {function.__name__} needs another name for it."
        )
