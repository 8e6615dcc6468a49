"""The definitions of a user's effects, so that a saved model is never run with other ones than it was fitted with.

One that is built from the catalogue shows in its terms. A function of the history does not, so its text is kept, and
what it answers at a few moments, which also tells a change in a constant or a helper that it uses.
"""

import ast
import math
from typing import Any

import numpy as np

from remtide.effects.catalogue import CATALOGUE
from remtide.effects.columns import Tracker
from remtide.effects.model import Model
from remtide.effects.own.history import History, values_of
from remtide.support.errors import RemtideError, either, listing

_PROBES = 6  # moments at which a function is called
_ROUNDING = 1e-9  # relative


def describe_own_effects(model: Model) -> dict[str, Any]:
    return {
        name: {"source": effect.source, "answers": _answers(model, name)}
        for name, effect in model.specification.settled.effects.items()
    }


def require_defined(described: dict[str, Any]) -> None:
    if missing := [name for name in described if name not in CATALOGUE]:
        way = either("Run the definition before loading.", "Name the script that has it with --effects.")
        raise RemtideError(f"It was fitted with an effect of your own, {listing(missing)}, which is not defined. {way}")


def require_unchanged(described: dict[str, Any], model: Model) -> None:
    for name, saved in described.items():
        answers = _answers(model, name)
        if not answers:
            continue
        sources = (saved["source"], CATALOGUE[name].source)
        is_rewritten = all(sources) and _statements(sources[0]) != _statements(sources[1])
        answers_alike = len(answers) == len(saved["answers"]) and all(
            math.isclose(now, then, rel_tol=_ROUNDING) for now, then in zip(answers, saved["answers"], strict=True)
        )
        if is_rewritten or not answers_alike:
            raise changed_since(name)


def changed_since(name: str) -> RemtideError:
    return RemtideError(
        f"{name} is not defined as it was when the model was fitted. Fit again, or go back to that definition, "
        "whose text is in the file's model.json."
    )


def _statements(source: str) -> list[str]:
    """What a function does, without its comments, its docstring and its layout."""
    function = ast.parse(source).body[0]
    assert isinstance(function, ast.FunctionDef)
    return [ast.dump(each) for each in (function.args, *function.body[ast.get_docstring(function) is not None :])]


def _answers(model: Model, name: str) -> list[float]:
    """For each function of the history that this effect reads, a number that sums up its answer at each probe."""
    specification = model.specification
    trackers = dict.fromkeys(
        tracker
        for term in specification.terms
        if f"{name}(" in term.label
        for factor in term.all_factors
        for tracker in factor.trackers
        if tracker.function
    )
    model = max(model.parts, key=lambda part: len(part.events), default=model)
    records = model.events.records
    counts = np.unique(np.geomspace(1, len(records), _PROBES).astype(int))
    return [_answer(model, tracker, int(count)) for tracker in trackers for count in counts]


def _answer(model: Model, tracker: Tracker, count: int) -> float:
    records = model.events.records[:count]
    now = float(records["time"][-1])
    ages = now - records["time"]
    held = records[(ages >= tracker.memory.enter) & (ages < tracker.memory.leave)]
    (senders, receivers), values = values_of(tracker, History(model.events.network, held, tracker.memory, now, now))
    # Each dyad has a weight of its own, and the two signs have different ones, so that no change is likely to cancel.
    return float((np.abs(values) + values / 2) @ (2 + np.cos(senders + 0.7 * receivers)))
