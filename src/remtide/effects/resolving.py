"""From a formula to its terms. The network decides which types and categories there are, and so which terms."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from remtide.data.network import Network
from remtide.effects.columns import Combine, Factor, SetRule, Stage, Term
from remtide.effects.family import Family, Timing, tells_receivers_apart
from remtide.effects.formula import Product, parse_formula
from remtide.effects.pieces import Piece, Resolver
from remtide.effects.settled import Settled
from remtide.effects.smooths import Request, Smooth, column_names
from remtide.effects.specification import Specification
from remtide.support import limits
from remtide.support.errors import RemtideError, option


@dataclass(frozen=True)
class _Written:
    """A term as the formula has it. If it is smooth, the plain effect still stands in for its curve."""

    term: Term
    request: Request | None = None
    position: int = 0  # of that effect among the term's factors


def specify(
    network: Network, formula: str, timing: Timing, family: Family, described: tuple[float, float], settled: Settled
) -> Specification:
    """The arguments after the network are the fields of `Specification` that have their names."""
    resolver = Resolver(network, family, described, settled)
    written = _written_terms(resolver, formula, timing)
    terms: list[Term] = []
    smooths = []
    for each in written:
        if each.request is None:
            terms.append(each.term)
        else:
            smooth, columns = _smooth_columns(resolver, each, each.request, len(terms))
            smooths.append(smooth)
            terms += columns
    if len(terms) > limits.TERMS:
        raise RemtideError(f"With its knots the formula makes more than {limits.TERMS} terms, the limit. Use fewer.")
    terms += [shift.as_term(terms, [choice.stage for choice in family.choices]) for shift in settled.shifts]
    types_compete = any(factor.combine == Combine.TYPE for term in terms for factor in term.factors)
    layers = len(network.types) if types_compete else 1
    return Specification(formula, tuple(terms), timing, family, layers, described, resolver.settled, tuple(smooths))


def resolved_again(old: Specification, network: Network) -> Specification:
    """The same formula and options, with the terms that they give on this network."""
    network = network.part_of.whole if network.part_of else network  # all sequences have the same terms
    new = specify(network, old.formula, old.timing, old.family, old.described, old.settled)
    return replace(new, defaults=old.defaults, sender_formula=old.sender_formula)


def _written_terms(resolver: Resolver, formula: str, timing: Timing) -> list[_Written]:
    """The baseline, the formula's terms in order, and then its offsets."""
    first_choice = resolver.family.choices[0]
    written = []
    if timing == "interval" and first_choice.has_rate:
        written.append(_Written(Term("baseline", "baseline", stage=first_choice.stage)))
    reached: dict[tuple[object, ...], tuple[tuple[Piece, ...], list[Product]]] = {}
    for product in parse_formula(formula):
        pieces_by_call = [resolver.pieces(call) for call in product.calls]
        if len(written) + len(reached) + math.prod(map(len, pieces_by_call)) > limits.TERMS:
            raise RemtideError(
                f"With {':'.join(map(str, product.calls))} the formula makes more than {limits.TERMS} terms, "
                "the limit. Merge some categories or types."
            )
        for pieces in itertools.product(*pieces_by_call):
            key = (product.offset, *sorted(piece.label for piece in pieces))
            _, products = reached.setdefault(key, (pieces, []))
            products.append(product)
    written += [_written(resolver.family, timing, _merged(products), pieces) for pieces, products in reached.values()]
    if all(each.term.offset for each in written):
        raise RemtideError("This likelihood has no baseline, so the formula needs at least one effect.")

    uses = Counter(each.term.name for each in written)
    for at, each in enumerate(written):
        if uses[each.term.name] > 1:
            written[at] = replace(each, term=replace(each.term, name=each.term.label))
    return sorted(written, key=lambda each: each.term.offset)


def _merged(products: list[Product]) -> Product:
    """As in R, a term that the formula reaches twice counts once. Where an offset has a number, they add up."""
    if all(product.times == 1 for product in products):
        return products[0]
    return replace(products[0], times=sum(product.times for product in products))


def _written(family: Family, timing: Timing, product: Product, pieces: tuple[Piece, ...]) -> _Written:
    name = ":".join(piece.name for piece in pieces)
    label = ":".join(piece.label for piece in pieces)
    factors = tuple(piece.factor for piece in pieces)
    if product.times != 1:
        name = f"{product.times} * {name}"
        label = f"{product.times} * {label}"
        factors = (*factors, Factor.constant(product.times))
    if product.offset:
        name = f"offset({name})"
        label = f"offset({label})"
    _check_set_factors(family, label, factors, any(piece.request for piece in pieces))
    term = Term(name, label, factors, family.choice_of(label, factors).stage, product.offset)

    smooth = [at for at, piece in enumerate(pieces) if piece.request]
    if not smooth:
        return _Written(term)
    if product.offset:
        raise RemtideError(f"In {label}: an offset is fixed, and a curve has to be estimated.")
    if len(smooth) > 1:
        raise RemtideError(f"In {label}: only one part of a product can be smooth.")
    if timing == "ordinal" and not (term.varying or tells_receivers_apart(factors)):
        raise RemtideError(
            f"{label} is the same for every candidate, and ordinal timing only compares candidates. "
            f"Use {option('timing', 'interval')}."
        )
    return _Written(term, pieces[smooth[0]].request, smooth[0])


def _check_set_factors(family: Family, label: str, factors: tuple[Factor, ...], is_smooth: bool) -> None:
    of_set = [factor.of_set for factor in factors if factor.of_set]
    if of_set and family.sets == "none":
        raise RemtideError(f"{label} is a term of whole sets of actors, so it needs {option('model', 'multicast')}.")
    if is_smooth and any(each.rule != SetRule.PER_MEMBER for each in of_set):
        raise RemtideError(f'In {label}: a term of whole sets cannot be smooth. Try scaling="sqrt" or "log".')
    comparing = sum(each.compares_members for each in of_set)
    if comparing > 1 or (comparing and len(of_set) < len(factors)):
        raise RemtideError(f"In {label}: heterophily can be multiplied only by the other terms of whole sets.")


def divided_by_step(
    network: Network, formula: str, family: Family, described: tuple[float, float], settled: Settled
) -> list[str]:
    """For each of the family's choices, a formula of the terms that enter it. It is "1" where none does."""
    resolver = Resolver(network, family, described, settled)
    texts: dict[Stage, list[str]] = {choice.stage: [] for choice in family.choices}
    for product in parse_formula(formula):
        pieces = tuple(resolver.pieces(call)[0] for call in product.calls)
        text = ":".join(map(str, product.calls))
        text = text if product.times == 1 else f"{product.times!r} * {text}"
        texts[_written(family, "interval", product, pieces).term.stage].append(
            f"offset({text})" if product.offset else text
        )
    return [" + ".join(own) or "1" for own in texts.values()]


def _smooth_columns(resolver: Resolver, written: _Written, request: Request, first: int) -> tuple[Smooth, list[Term]]:
    """A smooth term whose columns begin at this position, as far as it has been settled."""
    term = written.term
    basis = resolver.settled.bases.get(term.label)
    shape = resolver.settled.shapes.get(term.label)

    def column(curve: Factor, suffix: str) -> Term:
        factors = (*term.factors[: written.position], curve, *term.factors[written.position + 1 :])
        return replace(term, name=term.name + suffix, label=term.label + suffix, factors=factors)

    if basis is None:
        columns = [term]
    elif shape is None:
        units = zip(np.eye(basis.size), column_names(basis, resolver.network.clock), strict=True)
        columns = [column(request.factor(basis, unit), f"[{place}]") for unit, place in units]
    else:
        columns = [column(request.factor(basis, np.array(shape.coef)), "")]
    smooth = Smooth(
        name=term.name,
        label=term.label,
        columns=tuple(range(first, first + len(columns))),
        plain=request.plain,
        plain_name=request.plain_name,
        is_memory=request.within is not None,
        count=request.count,
        given=request.given,
        basis=basis,
        shape=shape,
    )
    return smooth, columns
