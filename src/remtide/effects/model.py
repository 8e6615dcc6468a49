"""A formula applied to events: the terms, the risk set and the likelihood to use."""

import inspect
import itertools
import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from remtide.data.clock import Length
from remtide.data.events import Events
from remtide.data.period import Period
from remtide.data.risk import RiskSet
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.catalogue import CATALOGUE
from remtide.effects.columns import Attribute, Combine, Factor, Term
from remtide.effects.declaration import Effect, Use, memory_from
from remtide.effects.defaults import Defaults
from remtide.effects.family import OF_DYAD, Choice, Family
from remtide.effects.formula import Call, Product, parse_formula
from remtide.io.names import as_names, respelled
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, about, check_choice, listing, suggestion

_NETWORKS = {"d": "directed one-mode", "u": "undirected", "2": "two-mode"}
ESTIMATE = "estimate"


@dataclass(frozen=True, eq=False)
class Model:
    events: Events
    formula: str
    period: Period
    risk: RiskSet
    described: tuple[float, float]  # the span whose calendar levels are terms; it stays when the period moves
    timing: str
    family: Family
    half_life: float | None = None  # the value that half_life="estimate" stands for
    defaults: Defaults | None = None  # what was chosen, if no formula was given

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The baseline, the formula's terms in order, then its offsets."""
        return _terms(self)

    @cached_property
    def names(self) -> list[str]:
        """One for each coefficient."""
        return [term.name for term in self.terms if not term.offset]

    @property
    def has_baseline(self) -> bool:
        return not self.is_ordinal and self.choices[0].has_rate

    def is_baseline(self, coefficient: int) -> bool:
        return self.has_baseline and coefficient == 0

    @property
    def is_ordinal(self) -> bool:
        return self.timing == "ordinal"

    @property
    def choices(self) -> tuple[Choice, ...]:
        return self.family.choices

    @property
    def chooses_dyads(self) -> bool:
        """Whether dyads compete as wholes. Otherwise each event is a step of its own, with its own sender."""
        return OF_DYAD in self.choices

    @property
    def chosen_sides(self) -> set[int]:
        """Those that the model explains."""
        return {side for choice in self.choices for side in choice.chosen}

    @property
    def unsaid(self) -> str:
        """What the model takes as given or leaves out, in words. It is empty for a model of whole events."""
        words = {SENDER: "who sends", RECEIVER: "who receives"}
        return " or ".join(word for side, word in words.items() if side not in self.chosen_sides)

    @cached_property
    def stages(self) -> Array:
        """[term]: the stage of the choice that it enters."""
        return np.array([term.stage for term in self.terms])

    def with_offsets(self, coef: Array) -> Array:
        """[..., term]: the coefficients, followed by a 1 for each offset."""
        full = np.ones((*coef.shape[:-1], len(self.terms)))
        full[..., : coef.shape[-1]] = coef
        return full

    def layers_of(self, records: Array) -> Array:
        """The layer in which each event competed: its type, if types compete."""
        return records["type"] if self.layers > 1 else np.zeros(len(records), np.int32)

    @cached_property
    def layers(self) -> int:
        """How many types compete for each dyad."""
        chosen = any(factor.combine == Combine.TYPE for term in self.terms for factor in term.factors)
        return len(self.events.types) if chosen else 1

    @property
    def estimates_half_life(self) -> bool:
        calls = (call for product in parse_formula(self.formula) for call in product.calls)
        return any(("half_life", ESTIMATE) in call.options for call in calls)

    @property
    def reads_context(self) -> bool:
        return any(isinstance(factor.network, Attribute) for term in self.terms for factor in term.factors)

    @property
    def piling_up(self) -> list[str]:
        """The terms whose counts never fade, if less of their history lies before the period than in it."""
        earlier = self.events.before(self.period.start)
        if 2 * earlier >= self.events.before(self.period.end):
            return []
        return [term.name for term in self.terms if any(factor.piles_up for factor in term.factors)]

    def until(self, end: float) -> "Model":
        """The same terms, with nothing from `end` on modelled."""
        return replace(self, period=replace(self.period, end=end, open_ended=False, strays=(self.period.strays[0], 0)))

    def require_terms_of(self, fitted: "Model", end: float) -> None:
        """Refuse data, or a calendar up to `end`, with categories that the fit has no coefficient for."""
        names = replace(self, described=(self.described[0], max(self.described[1], end))).names
        if names != fitted.names:
            raise RemtideError(
                f"That needs terms that the fit lacks: {listing(name for name in names if name not in fitted.names)}. "
                "Fit again on data that have those categories, or leave the effect out."
            )

    def position(self, name: Any, where: str) -> int:
        """A coefficient's position, from its name or from the term as the formula writes it."""
        if name in self.names:
            return self.names.index(name)
        labels = ["".join(term.label.split()).replace("'", '"') for term in self.terms if not term.offset]
        if (label := "".join(str(name).split()).replace("'", '"')) in labels:
            return labels.index(label)
        raise RemtideError(f"{where} names {name!r}, which is not a term of the model. {suggestion(name, self.names)}")


@dataclass(frozen=True)
class _Piece:
    name: str
    label: str
    factor: Factor


def _terms(model: Model) -> tuple[Term, ...]:
    terms = [Term("baseline", "baseline", stage=model.choices[0].stage)] if model.has_baseline else []
    seen = set()
    for product in parse_formula(model.formula):
        choices = [_pieces(model, call) for call in product.calls]
        if len(terms) + math.prod(len(pieces) for pieces in choices) > limits.TERMS:
            raise RemtideError(
                f"With {':'.join(map(str, product.calls))} the formula makes more than {limits.TERMS} terms, "
                "the limit. Merge some categories or types."
            )
        for pieces in itertools.product(*choices):
            # As in R, a term that the formula reaches twice counts once.
            if (key := (product.offset, *sorted(piece.label for piece in pieces))) not in seen:
                seen.add(key)
                terms.append(_term(model, product, pieces))
    uses = Counter(term.name for term in terms)
    terms = [term if uses[term.name] == 1 else replace(term, name=term.label) for term in terms]
    if all(term.offset for term in terms):
        raise RemtideError("This likelihood has no baseline, so the formula needs at least one effect.")
    return tuple(sorted(terms, key=lambda term: term.offset))


def _term(model: Model, product: Product, pieces: tuple[_Piece, ...]) -> Term:
    name, label = (":".join(getattr(piece, part) for piece in pieces) for part in ("name", "label"))
    if product.offset:
        name, label = f"offset({name})", f"offset({label})"
    factors = tuple(piece.factor for piece in pieces)
    return Term(name, label, factors, model.family.choice_of(label, factors).stage, product.offset)


def _pieces(model: Model, call: Call) -> list[_Piece]:
    if call.name not in CATALOGUE:
        raise RemtideError(
            f"The formula has an unknown effect {call.name!r}. {suggestion(call.name, CATALOGUE)} "
            "`remtide effects` lists them all."
        )
    with about(str(call)):
        return _build(model, call, CATALOGUE[call.name])


def _build(model: Model, call: Call, effect: Effect) -> list[_Piece]:
    events = model.events
    network = "2" if events.roster.two_mode else "d" if events.directed else "u"
    if network not in effect.networks:
        kinds = " or ".join(_NETWORKS[letter] for letter in effect.networks)
        raise RemtideError(f"this effect is for {kinds} events, and these are {_NETWORKS[network]}.")
    options = _options(call, effect)
    scaling = options.get("scaling", "none")
    check_choice("scaling", scaling, effect.scalings)
    half_life = options.get("half_life")
    if half_life == ESTIMATE:
        if model.half_life is None:
            raise RemtideError("a half-life is estimated by fitting. Give a length here, such as a fit's estimate.")
        half_life = Length(model.half_life)
    own = {name: options[name] for name in effect.own_options if name in options}
    name = f"{effect.name}_{own['variable']}" if "variable" in own else effect.name
    pieces = []
    for type_name, code, candidate in _type_choices(events, options):
        memory = memory_from(events, options.get("window"), half_life, code)
        built = effect.build(Use(events, *model.described, memory, scaling), **own)
        for level, factor in built.items() if isinstance(built, dict) else [("", built)]:
            suffix = "".join(f"[{part}]" for part in (level, type_name) if part)
            label = str(call) + (f"[{level}]" if level else "") + (f"[{type_name}]" if candidate else "")
            pieces.append(_Piece(name + suffix, label, factor.scaled(scaling)))
    return pieces


def _options(call: Call, effect: Effect) -> dict[str, Any]:
    # By position, R has the effect's own options first and then its scaling.
    if len(call.arguments) > len(effect.own_options) + 1:
        raise RemtideError(f"there are too many arguments. Name them: {', '.join(effect.options)}.")
    options = dict(zip(effect.options, call.arguments, strict=False))
    for name, value in call.options:
        if name not in effect.options:
            raise RemtideError(f"{effect.name} has no option {name!r}. {suggestion(name, effect.options)}")
        if name in options:
            raise RemtideError(f"{name} is given twice.")
        options[name] = value
    for name, default in effect.own_options.items():
        if default is inspect.Parameter.empty and name not in options:
            raise RemtideError(f'name the attribute, as in {effect.name}("age").')
        if isinstance(default, bool) and not isinstance(options.get(name, default), bool):
            raise RemtideError(f"{name} must be True or False, not {options[name]!r}.")
    return options


def _type_choices(events: Events, options: dict[str, Any]) -> list[tuple[str, int, bool]]:
    """The type of past events that each resulting term counts: name, code, and whether it is one of several."""
    split = options.get("consider_type", "ignore")
    split = {True: "separate", False: "ignore"}[split] if isinstance(split, bool) else split
    if split == "interact":
        raise RemtideError('for consider_type="interact", write consider_type="separate" and add :FEtype().')
    check_choice("consider_type", split, ("ignore", "separate"))
    chosen = options.get("type")
    if chosen is None and split == "ignore":
        return [("", -1, False)]
    if not events.types:
        raise RemtideError("the events have no types. Name their column with type= when reading them.")
    if chosen is None:
        return [(name, code, True) for code, name in enumerate(events.types)]
    if split != "ignore":
        raise RemtideError("give type or consider_type, not both.")
    name = respelled(as_names(pl.Series([str(chosen)])), pl.Series(events.types))[0]
    check_choice("type", name, events.types)
    return [(name, events.types.index(name), False)]
