"""Checking one call in a formula against the effect that it names."""

import inspect
from collections.abc import Iterable
from typing import Any

from remtide.data.network import Network
from remtide.effects.catalogue import CATALOGUE
from remtide.effects.declaration import Effect
from remtide.effects.formula import Call
from remtide.support.errors import RemtideError, check_choice, suggestion

_NETWORKS = {"d": "directed one-mode", "u": "undirected", "2": "two-mode"}


def effect_named(name: str, usable: Iterable[str]) -> Effect:
    """`usable` are the names that may be suggested in place of an unknown one."""
    if name not in CATALOGUE:
        raise RemtideError(
            f"The formula has an unknown effect {name!r}. {suggestion(name, usable)} `remtide effects` lists them all."
        )
    return CATALOGUE[name]


def _kind_of(network: Network) -> str:
    if network.roster.two_mode:
        return "2"
    return "d" if network.directed else "u"


def suited_effects(network: Network) -> list[str]:
    return [name for name, effect in CATALOGUE.items() if _kind_of(network) in effect.networks]


def options_of(call: Call, effect: Effect, network: Network) -> dict[str, Any]:
    """By name, those that the call gives."""
    kind = _kind_of(network)
    if kind not in effect.networks:
        suited = " or ".join(_NETWORKS[letter] for letter in effect.networks)
        raise RemtideError(f"this effect is for {suited} events, and these are {_NETWORKS[kind]}.")

    # By position, R has the effect's own options first and then its scaling.
    if len(call.arguments) > effect.options.index("scaling") + 1:
        raise RemtideError(f"there are too many arguments. Name them: {', '.join(effect.options)}.")
    options = dict(zip(effect.options, call.arguments, strict=False))
    for name, value in call.options:
        if name not in effect.options:
            raise RemtideError(_why_not(name, effect))
        if name in options:
            raise RemtideError(f"{name} is given twice.")
        options[name] = value
    for name, default in effect.own_options.items():
        if default is inspect.Parameter.empty and name not in options:
            example = f'name the attribute, as in {effect.name}("age").'
            raise RemtideError(example if name == "variable" else f"{name} must be given.")
    switches = [
        "unique",
        "finished",
        "ongoing",
        *(name for name, default in effect.own_options.items() if isinstance(default, bool)),
    ]
    for name in switches:
        if not isinstance(options.get(name, False), bool):
            raise RemtideError(f"{name} must be True or False, not {options[name]!r}.")
    check_choice("scaling", options.get("scaling", "none"), effect.scalings)
    return options


def _why_not(name: str, effect: Effect) -> str:
    if name == "network" and effect.past == "order":
        return "this effect reads the order of events, and a network's ties have no order."
    if name == "memory" and effect.past == "order":
        age = effect.name.replace("recency", "age")
        advice = f' For a curve over the age of the last one, write smooth({age}(scaling="log")).'
        return "this effect reads only the latest events, so it has no memory." + advice * age.startswith("age")
    return f"{effect.name} has no option {name!r}. {suggestion(name, effect.options)}"
