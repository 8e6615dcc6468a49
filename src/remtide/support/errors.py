"""The error type, and helpers that word its messages."""

import difflib
import numbers
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace

# Control characters, and the marks that override, embed or isolate a direction of writing.
_STEERING = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"
_spelling = SimpleNamespace(as_flags=False)

_SHORTEST_BEGINNING = 3  # letters


class RemtideError(Exception):
    """A problem that the user can mend. The message names the cause and the way out."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say what any error of this block is about."""
    try:
        yield
    except RemtideError as error:
        raise RemtideError(f"In {subject}: {error}") from None


@contextmanager
def options_as_flags() -> Iterator[None]:
    """Within this block `option` spells options as the command line has them, in every thread."""
    _spelling.as_flags = True
    try:
        yield
    finally:
        _spelling.as_flags = False


def option(name: str, value: object = None) -> str:
    """An option as the user would type it, for messages: `risk_set="full"` in Python, `--risk-set full` in a shell."""
    if _spelling.as_flags:
        flag = "--" + name.replace("_", "-")
        return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
    if value is None:
        return f"{name}="
    return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"


def either(in_python: str, in_a_shell: str) -> str:
    """The words for something that the API and the command line do in different ways."""
    return in_a_shell if _spelling.as_flags else in_python


def printable(text: str) -> str:
    """Users' text must not steer a terminal, or turn round the figures that follow it."""
    return re.sub(_STEERING, lambda match: ascii(match[0])[1:-1], text)


def cause_of(error: Exception) -> str:
    """Why reading or writing failed, in one line and without the system's error number."""
    return getattr(error, "strerror", None) or str(error).partition("\n")[0]


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted, and how many more there are."""
    shown = [repr(item) for item in items]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def suggestion(word: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    by_folded = {name.casefold(): name for name in known}
    folded = str(word).casefold()
    # A word that was cut short is nearer to what it begins than to a name of its own length.
    begun = [name for name in by_folded if len(folded) >= _SHORTEST_BEGINNING and name.startswith(folded)]
    close = begun or difflib.get_close_matches(folded, by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), 12)}." if by_folded else "There are none."


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise RemtideError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")


def check_count(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise RemtideError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise RemtideError(f"{name} is {value:,}; the limit is {most:,}.")
    return int(value)


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"
