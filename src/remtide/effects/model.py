"""A formula applied to events: the terms, the risk set and the likelihood to use."""

import inspect
import itertools
import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from remtide.effects.catalogue import CATALOGUE
from remtide.effects.columns import Combine, Factor, Stage, Term
from remtide.effects.declaration import Effect, Use, memory_from
from remtide.effects.defaults import Defaults, default_formula
from remtide.effects.parsing import Call, Product, parse_formula
from remtide.events.clock import Length
from remtide.events.events import Events
from remtide.events.period import Period, modelled_period
from remtide.events.risk import RiskSet, make_risk_set
from remtide.io.names import as_names, respelled
from remtide.support import limits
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
    timing: str = "interval"
    kind: str = "tie"  # or "actor", or "receiver" for the actor-oriented model's second step alone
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
        return self.timing == "interval" and self.kind != "receiver"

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


def check_options(events: Events, timing: str, kind: str) -> None:
    if not isinstance(events, Events):
        raise RemtideError(f"Expected events from read_events or simulate, not a {type(events).__name__}.")
    check_choice("timing", timing, ("interval", "ordinal"))
    check_choice("model", kind, ("tie", "actor", "receiver"))
    if kind != "tie" and not events.directed:
        raise RemtideError(f'model="{kind}" needs directed events: someone has to be the sender.')


def make_model(
    events: Events,
    formula: str | None,
    timing: str = "interval",
    start: Any = None,
    end: Any = None,
    risk_set: Any = "full",
    kind: str = "tie",
    from_first: bool = False,
) -> Model:
    """Without a formula it is the default one, and without a start that gets a burn-in of one window."""
    check_options(events, timing, kind)
    period = modelled_period(events, start, end, from_first)
    defaults = None
    if formula is None:
        formula, defaults = default_formula(events, period, kind)
    risk = make_risk_set(events, risk_set)
    model = Model(events, formula, period, risk, (period.start, period.end), timing, kind, defaults=defaults)
    return with_burn_in(model, period.anchor) if start is None else model


def with_burn_in(model: Model, history_start: float) -> Model:
    """The default model from when its first window is full, unless no events would be left. Others stay as they are."""
    if model.defaults is None:
        return model
    events = model.events
    start = float(events.clock.next_tick(history_start + model.defaults.window))
    if start <= model.period.start or events.before(start) >= events.before(model.period.end):
        return model
    return replace(
        model,
        period=replace(model.period, start=start, anchor=start),
        described=(start, model.period.end),
        defaults=replace(model.defaults, burn_in=True),
    )


def make_static_model(
    events: Events, formula: str | None, timing: str | None, start: Any, end: Any, risk_set: Any, kind: str
) -> Model:
    """A model with constant effects.

    Under a constant baseline, counts of recent events would stand in for trends, nights and weekends. So unless a
    timing is asked for, the default formula gets the ordinal likelihood, whose baseline is free at every moment.
    """
    if formula is not None or timing is not None:
        return make_model(events, formula, "interval" if timing is None else timing, start, end, risk_set, kind)
    model = make_model(events, None, "ordinal", start, end, risk_set, kind)
    assert model.defaults is not None
    return replace(model, defaults=replace(model.defaults, ordinal=True))


@dataclass(frozen=True)
class _Piece:
    name: str
    label: str
    factor: Factor


def _terms(model: Model) -> tuple[Term, ...]:
    first_stage = Stage.TIE if model.kind == "tie" else Stage.SENDER
    terms = [Term("baseline", "baseline", stage=first_stage)] if model.has_baseline else []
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
    stage = Stage.TIE
    if model.kind != "tie":
        of_receiver = any(f.receiver or f.dyad or f.combine == Combine.TYPE for f in factors)
        stage = Stage.RECEIVER if of_receiver else Stage.SENDER
    if stage == Stage.SENDER and model.kind == "receiver":
        raise RemtideError(
            f"{label} is the same for every receiver, so it cannot explain who is chosen. "
            'Use it in an interaction, or use model="actor".'
        )
    return Term(name, label, factors, stage, product.offset)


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
