"""A formula's text to products of calls. It is parsed, never evaluated."""

import ast
import itertools
import json
import re
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from keyword import iskeyword
from typing import Any

from remtide.support import limits
from remtide.support.errors import RemtideError

_QUOTED = r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
# What follows "=" or stands first in an effect's brackets, and the further items of a list.
_BARE_VALUE = re.compile(
    r"(?:(?<=[=,])|(?<==\()|(?<== \()|(?<=\w\()(?<!offset\())\s*+([^=(),\[\]]*[^=(),\[\]\s])(?=\s*[,)])"
)
# As a half-life: one that all such terms share, and one for this call alone.
ESTIMATE = "estimate"
OWN = "own"
BASELINE = "baseline"
RESERVED = (BASELINE, "offset", "smooth")
_R_CONSTANTS = {"TRUE": True, "T": True, "FALSE": False, "F": False, "NULL": None}
# In R these hand an effect its table; here the tables come with the events.
_R_TABLES = ("attr_actors", "attr_dyads", "attr_data")
_EXAMPLE = """'inertia(scaling="std") + send("age"):reciprocity()'"""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple[Any, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()
    smoothing: tuple[tuple[str, Any], ...] | None = None  # the options of the smooth() that it stands in

    @property
    def plain(self) -> str:
        """As it is written without smooth()."""
        return _written_call(self.name, [_written(value) for value in self.arguments], self.options)

    def __str__(self) -> str:
        return self.plain if self.smoothing is None else _written_call("smooth", [self.plain], self.smoothing)


@dataclass(frozen=True)
class Product:
    calls: tuple[Call, ...]
    offset: bool = False
    times: float = 1  # an offset's fixed coefficient


def _written_call(name: str, arguments: list[str], options: tuple[tuple[str, Any], ...]) -> str:
    named = [f"{option}={_written(value)}" for option, value in options]
    return f"{name}({', '.join(arguments + named)})"


def _written(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(_written(item) for item in value)})"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def parse_formula(formula: str) -> list[Product]:
    """The formula's products, in the order written. The baseline is implied, so `1` adds none."""
    if not isinstance(formula, str):
        raise RemtideError(f"The formula must be text, such as {_EXAMPLE}, not {formula!r}.")
    if len(formula) > limits.FORMULA_CHARACTERS:
        raise RemtideError(f"The formula has {len(formula):,} characters; the limit is {limits.FORMULA_CHARACTERS:,}.")
    # Word processors curl quotation marks.
    straight = re.sub("[\u201c\u201d]", '"', re.sub("[\u2018\u2019]", "'", formula))
    pieces = re.split(_QUOTED, _requoted(straight))
    # Python's ** binds as tightly as R's colon.
    pieces[::2] = [re.sub(r"\b\w+::", "", piece).replace(":", "**") for piece in pieces[::2]]
    text = "".join(pieces).strip().removeprefix("~").strip()
    if not text:
        raise RemtideError(f'The formula is empty. Write "1" for the baseline alone, or effects such as {_EXAMPLE}.')
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            products = _expand(ast.parse(f"({text}\n)", mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = getattr(error, "msg", "it is nested too deeply")
        raise RemtideError(f"Cannot read the formula {formula[:200]!r}: {why}. An example is {_EXAMPLE}.") from None
    return [product for product in products if product.calls]


def half_life_key(call: Call) -> str:
    """What names the half-life that a call wants estimated, or "" if it wants none."""
    if ("half_life", OWN) in call.options:
        return call.plain
    return ESTIMATE if ("half_life", ESTIMATE) in call.options else ""


def estimated_half_lives(formula: str) -> dict[str, str]:
    """The keys of the half-lives to be estimated, by the name of each effect that has one.

    Where two calls would share a name, both are spelled out.
    """
    calls = {call.plain: call for product in parse_formula(formula) for call in product.calls if half_life_key(call)}
    uses = Counter(call.name for call in calls.values())
    return {call.name if uses[call.name] == 1 else text: half_life_key(call) for text, call in calls.items()}


def _requoted(formula: str) -> str:
    """The formula as it was typed, if a shell has changed its quotation marks.

    PowerShell strips the inner ones, as from window="14d", and cmd leaves single ones around the whole.
    """
    formula = re.sub(r"^\s*'([^']*)'\s*$", r"\1", formula)
    pieces = re.split(_QUOTED, formula)
    for at in range(0, len(pieces), 2):
        pieces[at] = _BARE_VALUE.sub(lambda bare: bare[0] if _is_literal(bare[1]) else _written(bare[1]), pieces[at])
    return "".join(pieces)


def _is_literal(text: str) -> bool:
    is_number = re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text)
    return bool(is_number) or (text.isidentifier() and (not iskeyword(text) or text in ("True", "False", "None")))


def _expand(node: ast.expr) -> list[Product]:
    addends = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        addends.append(node.right)
        node = node.left
    products = _expand_product(node) + [product for addend in reversed(addends) for product in _expand(addend)]
    _check_size(len(products))
    return products


def _expand_product(node: ast.expr) -> list[Product]:
    match node:
        case ast.BinOp(left, ast.Mult(), _) if _is_number(left) and _literal(left) != 1:
            raise RemtideError("A number can only multiply an offset, as in offset(0.3 * a) or offset(0.3 * (a * b)).")
        case ast.BinOp(left, ast.Mult() | ast.Pow() as operator, right):
            first = _expand(left)
            second = _expand(right)
            _check_size(len(first) * len(second))
            if any(product.offset for product in first + second):
                raise RemtideError("An offset cannot be part of an interaction. Write offset(a:b) instead.")
            crossed = [Product(a.calls + b.calls) for a, b in itertools.product(first, second)]
            return first + second + crossed if isinstance(operator, ast.Mult) else crossed
        case ast.Constant(1) | ast.Name("baseline") | ast.Call(ast.Name("baseline"), [], []):
            return [Product(())]
        case ast.Call(ast.Name("offset"), [inner], []):
            return _offsets(inner, 1)
        case ast.Name("smooth") | ast.Call(ast.Name("smooth")):
            return _smoothed(node)
        case ast.Name(name):
            return [Product((Call(name),))]
        case ast.Call(ast.Name(name), arguments, keywords):
            if len(arguments) > 1 and isinstance(arguments[1], ast.Name) and arguments[1].id not in _R_CONSTANTS:
                arguments = [arguments[0], *arguments[2:]]  # R's table, given by position
            options = _options([word for word in keywords if word.arg not in _R_TABLES])
            return [Product((Call(name, tuple(_literal(value) for value in arguments), options),))]
    raise RemtideError(
        f"Cannot use {_as_typed(node)!r} in a formula. Effects are joined by +, : and *, "
        f"and the baseline is implied, as in {_EXAMPLE}."
    )


def _smoothed(node: ast.expr) -> list[Product]:
    match node:
        case ast.Call(_, [ast.Name() | ast.Call() | ast.Constant(1) as inner], keywords):
            product, *others = _expand(inner)
            call = product.calls[0] if product.calls else Call(BASELINE)
            options = _options(keywords)
            if (
                not (others or product.offset)
                and call.smoothing is None
                and all(name == "knots" for name, _ in options)
            ):
                return [Product((replace(call, smoothing=options),))]
    raise RemtideError(
        f"Cannot use {_as_typed(node)!r}. smooth takes one effect, and optionally its "
        'knots, as in smooth(inertia(), knots=6) or smooth(inertia()):same("team").'
    )


def _offsets(node: ast.expr, times: float) -> list[Product]:
    """What stands inside offset(), where a number may multiply any part of a sum."""
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return _offsets(left, times) + _offsets(right, times)
        case ast.BinOp(left, ast.Sub(), right):
            return _offsets(left, times) + _offsets(right, -times)
        case ast.UnaryOp(ast.USub(), operand):
            return _offsets(operand, -times)
        case ast.BinOp(left, ast.Mult(), right) if _is_number(left):
            return _offsets(right, times * _literal(left))
        case ast.BinOp(left, ast.Mult(), right) if _is_number(right):
            return _offsets(left, times * _literal(right))
    if not abs(times) <= sys.float_info.max:
        raise RemtideError("An offset's coefficient must be a finite number.")
    products = _expand(node)
    if times != 1 and not all(product.calls for product in products):
        raise RemtideError("An offset needs an effect, as in offset(0.3 * inertia()). The baseline cannot be fixed.")
    return [Product(product.calls, True, times * product.times) for product in products]


def _as_typed(node: ast.expr) -> str:
    """The beginning of a part of the formula, with its colons put back, for a message."""
    return ast.unparse(node).replace(" ** ", ":")[:100]


def _options(keywords: list[ast.keyword]) -> tuple[tuple[str, Any], ...]:
    return tuple((str(word.arg), _literal(word.value)) for word in keywords)


def _is_number(node: ast.expr) -> bool:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node = node.operand
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def _check_size(terms: int) -> None:
    if terms > limits.TERMS:
        raise RemtideError(f"The formula has more than {limits.TERMS} terms, the limit. Leave some out.")


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.Name(name):
            # A shell strips the quotation marks from send("age"); the bare word can mean nothing else.
            return _R_CONSTANTS.get(name, name)
        case ast.Tuple(items) | ast.List(items) | ast.Call(ast.Name("c"), items, []):
            values = tuple(_literal(item) for item in items)
            return values[0] if len(values) == 1 else values
        case ast.Call():
            written = ast.unparse(node)[:100]
            raise RemtideError(
                f"An effect's options must be plain numbers or quoted text, not {written!r}. "
                "Only smooth() and offset() take an effect."
            )
    raise RemtideError(f"An effect's options must be plain numbers or quoted text, not {ast.unparse(node)[:100]!r}.")
