"""What the checks of a fit found, in plain words."""

from typing import Any

import numpy as np
import polars as pl

from remtide.checking.form import Cumulated
from remtide.data.clock import Clock
from remtide.effects.model import Model
from remtide.report.numbers import length_in_words, readable
from remtide.report.sentences import joined

VERDICTS = {
    "good": "The fit is good: none of the checks finds a fault.",
    "flawed": "The fit is flawed: the checks find that the model misses something.",
    "poor": "The fit is poor: networks that are simulated from it differ greatly from the observed one.",
    "unknown": "The fit could not be checked.",
}

_MEANINGS = {
    "events": "the number of events",
    "out-degree, median": "the events of a typical sender",
    "out-degree, 90%": "the events of a busy sender",
    "out-degree, largest": "the events of the busiest sender",
    "in-degree, median": "the events of a typical receiver",
    "in-degree, 90%": "the events of a popular receiver",
    "in-degree, largest": "the events of the most popular receiver",
    "reciprocity": "the share of ties that are returned",
    "repetition": "the share of events that repeat a dyad",
    "closed triads": "the share of two-paths that are closed",
    "wait, median": "the typical wait between events",
    "wait, 90%": "the long waits between events",
    "duration, median": "the typical duration",
    "duration, 90%": "the long durations",
}


def p_in_words(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def misfit_in_words(misfit: dict[str, Any], clock: Clock, directed: bool, parts: str) -> str:
    """For a row of `GoodnessOfFit.misfits`. `parts` says what was simulated, such as "batches"."""
    statistic = misfit["statistic"]
    meaning = _MEANINGS[statistic] if directed else _MEANINGS[statistic].replace("sender", "actor")

    def shown(value: float) -> str:
        if statistic.startswith(("wait", "duration")):
            return length_in_words(clock, value)
        return f"{value:.0%}" if meaning.startswith("the share") else readable(value)

    below, above = misfit["below"], misfit["above"]
    outside = f"It is outside the simulated range in {below + above} of {misfit['batches']} {parts}"
    if min(below, above) > max(below, above) / 2:
        return f"The model does not follow the ups and downs in {meaning}. {outside}, now above and now below."
    error = "understates" if above > below else "overstates"
    values = f"{shown(misfit['observed'])} in the data, against {shown(misfit['simulated'])} in simulations"
    return f"The model {error} {meaning}: typically {values}. {outside}."


def fault_in_words(model: Model, test: Cumulated) -> str:
    """Of the aspect in which the term fails most clearly."""
    specification = model.specification
    term = specification.terms[test.coefficient]
    worst = int(np.abs(test.z).argmax())
    aspect = test.aspects[worst]
    p_value = p_in_words(test.p_value)
    if term.is_baseline:
        return f'The overall rate seems to change over time ({p_value}). Try a dynamic fit, or timing="ordinal".'
    if aspect == "time":
        return f"The effect of {term.name} seems to change over time ({p_value}). Try a dynamic fit."
    if aspect == "shape":
        may_be_logged = all(factor.scaling != "log" and factor.trackers for factor in term.factors)
        advice = 'scaling="log", or smooth() around it' if may_be_logged else "smooth() around it"
        return f"The effect of {term.name} is not a straight line in its statistic ({p_value}). Try {advice}."
    of_memory = test.aspects == "memory"
    best = test.places[of_memory][np.abs(test.z[of_memory]).argmax()]
    return (
        f"{term.name} does not weigh recent against older events as the data do ({p_value}), most clearly at a memory "
        f'of {length_in_words(model.events.clock, best)}. Try half_life="estimate", or the term twice with two '
        "memories."
    )


def suggestions_in_words(missing: pl.DataFrame) -> str:
    first, *others = (f"{term} (z = {z:.1f})" for term, z in missing.select("term", "z").rows())
    later = f" After it, try {joined(others)}." if others else ""
    return f"The term to try first is {first}.{later}"
