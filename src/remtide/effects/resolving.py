"""From a formula to its terms. The network decides which types and categories there are, and so which terms."""

import inspect
import itertools
import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from remtide.data.clock import Length
from remtide.data.network import Network
from remtide.effects.catalogue import CATALOGUE
from remtide.effects.columns import Combine, Factor, Stage, Term
from remtide.effects.declaration import Effect, Use
from remtide.effects.family import Family, Timing
from remtide.effects.formula import ESTIMATE, Call, Product, parse_formula
from remtide.effects.memories import pasts_of
from remtide.effects.specification import Specification
from remtide.support import limits
from remtide.support.errors import RemtideError, about, check_choice, suggestion

_NETWORKS = {"d": "directed one-mode", "u": "undirected", "2": "two-mode"}


@dataclass(frozen=True)
class _Piece:
    """One factor that a call of an effect gives. A category or a split by type gives several."""

    name: str
    label: str
    factor: Factor


def specify(
    network: Network,
    formula: str,
    timing: Timing,
    family: Family,
    described: tuple[float, float],
    half_life: float | None = None,
) -> Specification:
    """The arguments after the network are the fields of `Specification` that have their names."""
    first_choice = family.choices[0]
    terms = []
    if timing == "interval" and first_choice.has_rate:
        terms.append(Term("baseline", "baseline", stage=first_choice.stage))
    reached: dict[tuple[object, ...], tuple[tuple[_Piece, ...], list[Product]]] = {}
    for product in parse_formula(formula):
        pieces_by_call = [_pieces(network, family, call, described, half_life) for call in product.calls]
        if len(terms) + len(reached) + math.prod(map(len, pieces_by_call)) > limits.TERMS:
            raise RemtideError(
                f"With {':'.join(map(str, product.calls))} the formula makes more than {limits.TERMS} terms, "
                "the limit. Merge some categories or types."
            )
        for pieces in itertools.product(*pieces_by_call):
            key = (product.offset, *sorted(piece.label for piece in pieces))
            _, products = reached.setdefault(key, (pieces, []))
            products.append(product)
    terms += [_term(family, _merged(products), pieces) for pieces, products in reached.values()]
    if all(term.offset for term in terms):
        raise RemtideError("This likelihood has no baseline, so the formula needs at least one effect.")

    uses = Counter(term.name for term in terms)
    terms = [term if uses[term.name] == 1 else replace(term, name=term.label) for term in terms]
    terms.sort(key=lambda term: term.offset)
    types_compete = any(factor.combine == Combine.TYPE for term in terms for factor in term.factors)
    layers = len(network.types) if types_compete else 1
    return Specification(formula, tuple(terms), timing, family, layers, described, half_life)


def resolved_again(old: Specification, network: Network) -> Specification:
    """The same formula and options, with the terms that they give on this network."""
    new = specify(network, old.formula, old.timing, old.family, old.described, old.half_life)
    return replace(new, defaults=old.defaults)


def _merged(products: list[Product]) -> Product:
    """As in R, a term that the formula reaches twice counts once. Where an offset has a number, they add up."""
    if all(product.times == 1 for product in products):
        return products[0]
    return replace(products[0], times=sum(product.times for product in products))


def _term(family: Family, product: Product, pieces: tuple[_Piece, ...]) -> Term:
    name = ":".join(piece.name for piece in pieces)
    label = ":".join(piece.label for piece in pieces)
    factors = tuple(piece.factor for piece in pieces)
    if product.times != 1:
        name = f"{product.times} * {name}"
        label = f"{product.times} * {label}"
        factors = (*factors, Factor(combine=Combine.CONSTANT, gain=product.times))
    if product.offset:
        name = f"offset({name})"
        label = f"offset({label})"
    return Term(name, label, factors, family.choice_of(label, factors).stage, product.offset)


def _pieces(
    network: Network, family: Family, call: Call, described: tuple[float, float], half_life: float | None
) -> list[_Piece]:
    if call.name not in CATALOGUE:
        raise RemtideError(
            f"The formula has an unknown effect {call.name!r}. {suggestion(call.name, _suited_effects(network))} "
            "`remtide effects` lists them all."
        )
    effect = CATALOGUE[call.name]
    with about(str(call)):
        _require_suited(effect, network)
        options = _options(call, effect)
        scaling = options.get("scaling", "none")
        check_choice("scaling", scaling, effect.scalings)
        if options.get("half_life") == ESTIMATE:
            if half_life is None:
                raise RemtideError("a half-life is estimated by fitting. Give a length here, such as a fit's estimate.")
            options["half_life"] = Length(half_life)
        own = {name: options[name] for name in effect.own_options if name in options}
        name = f"{effect.name}_{own['variable']}" if "variable" in own else effect.name

        unique = options.get("unique", False)
        dyads_compete = family.choices[0].stage == Stage.OF_DYAD

        pieces = []
        for past in pasts_of(network, options):
            use = Use(network, *described, past.memory, scaling, unique, past.second, dyads_compete)
            built = effect.build(use, **own)
            by_level = built if isinstance(built, dict) else {"": built}
            for level, factor in by_level.items():
                # The call itself shows a single type that it names.
                label = str(call) + _in_brackets(level, past.name if past.is_one_of_several else "")
                pieces.append(_Piece(name + _in_brackets(level, past.name), label, factor.scaled(scaling)))
        return pieces


def _in_brackets(*words: str) -> str:
    return "".join(f"[{word}]" for word in words if word)


def _kind_of(network: Network) -> str:
    if network.roster.two_mode:
        return "2"
    return "d" if network.directed else "u"


def _suited_effects(network: Network) -> list[str]:
    return [name for name, effect in CATALOGUE.items() if _kind_of(network) in effect.networks]


def _require_suited(effect: Effect, network: Network) -> None:
    kind = _kind_of(network)
    if kind not in effect.networks:
        suited = " or ".join(_NETWORKS[letter] for letter in effect.networks)
        raise RemtideError(f"this effect is for {suited} events, and these are {_NETWORKS[kind]}.")


def _options(call: Call, effect: Effect) -> dict[str, Any]:
    # By position, R has the effect's own options first and then its scaling.
    if len(call.arguments) > effect.options.index("scaling") + 1:
        raise RemtideError(f"there are too many arguments. Name them: {', '.join(effect.options)}.")
    options = dict(zip(effect.options, call.arguments, strict=False))
    for name, value in call.options:
        if name == "network" and effect.past == "order":
            raise RemtideError("this effect reads the order of events, and a network's ties have no order.")
        if name not in effect.options:
            raise RemtideError(f"{effect.name} has no option {name!r}. {suggestion(name, effect.options)}")
        if name in options:
            raise RemtideError(f"{name} is given twice.")
        options[name] = value
    for name, default in effect.own_options.items():
        if default is inspect.Parameter.empty and name not in options:
            raise RemtideError(f'name the attribute, as in {effect.name}("age").')
    switches = ["unique", *(name for name, default in effect.own_options.items() if isinstance(default, bool))]
    for name in switches:
        if not isinstance(options.get(name, False), bool):
            raise RemtideError(f"{name} must be True or False, not {options[name]!r}.")
    return options
