"""The options that every function which fits or tables a model has, and the command line with them."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ParamSpec, TypedDict, TypeVar, get_args, get_type_hints

from remtide.effects.family import Timing
from remtide.likelihoods.families import families_in_words
from remtide.support.aliases import Moment, RiskSetChoice

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_DOCSTRING_WIDTH = 112


@dataclass(frozen=True)
class Option:
    default: object
    meaning: str
    by_position: bool = True  # it may also be given without its name, after a function's own arguments


class ModelOptions(TypedDict, total=False):
    timing: Annotated[
        Timing | None,
        Option(
            None,
            '"interval" models when events happen. "ordinal" models only their order, and has no baseline. '
            'It is "interval" unless given, but "ordinal" for a static fit without a formula.',
        ),
    ]
    start: Annotated[Moment | None, Option(None, "Model the events from here on. Earlier ones are history.")]
    end: Annotated[Moment | None, Option(None, "Model the events before this.")]
    risk_set: Annotated[
        RiskSetChoice,
        Option(
            "full",
            '"full"; "active", for the dyads that ever have an event; or a table of sender and receiver, '
            "with an optional time, or enter and leave.",
        ),
    ]
    model: Annotated[str, Option("tie", families_in_words(), by_position=False)]


def declared_options() -> dict[str, tuple[Any, Option]]:
    """Each option's type and declaration, by name."""
    hints = get_type_hints(ModelOptions, include_extras=True)
    return {name: (get_args(hint)[0], get_args(hint)[1]) for name, hint in hints.items()}


def taking_model_options(*, without: str = "") -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Spell out a function's `**options` in its signature and its docstring, and fill in their defaults."""
    options = {name: declared for name, declared in declared_options().items() if name != without}

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = _with_options(inspect.signature(function), options)

        @functools.wraps(function)
        def with_options(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
            try:
                bound = signature.bind(*arguments, **named)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            bound.apply_defaults()
            return function(**bound.arguments)  # type: ignore[call-arg]

        with_options.__signature__ = signature  # type: ignore[attr-defined]
        with_options.__doc__ = _documenting(inspect.getdoc(function) or "", options)
        return with_options

    return decorate


def _with_options(signature: inspect.Signature, options: dict[str, tuple[Any, Option]]) -> inspect.Signature:
    parameters = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    for name, (annotation, option) in options.items():
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if option.by_position else inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=option.default, annotation=annotation))
    return signature.replace(parameters=sorted(parameters, key=lambda each: each.kind))


def _documenting(docstring: str, options: dict[str, tuple[Any, Option]]) -> str:
    """The options end the section of arguments, which is the one before the returns."""
    lines = [
        textwrap.fill(f"{name}: {option.meaning}", _DOCSTRING_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name, (_, option) in options.items()
    ]
    return docstring.replace("\n\nReturns:", "\n" + "\n".join(lines) + "\n\nReturns:", 1)
