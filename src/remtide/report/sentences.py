"""Models, dynamics and effects in plain words."""

import math

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.data.messages import Messages
from remtide.data.roster import absent_from
from remtide.effects.formula import estimated_half_lives
from remtide.effects.model import Model
from remtide.report.choices import defaults_in_words, period_in_words
from remtide.report.numbers import length_in_words, rate_ratio, rate_unit
from remtide.statespace.discount import Discounted
from remtide.statespace.learned import Learned
from remtide.statespace.movement import Support, changes_clearly, jumps_of, lowest_and_highest, movement_of
from remtide.statespace.run import Run
from remtide.support.errors import listing, option, plural

_UNITS = {"events": "event", "ends": "end", "messages": "message"}
_MANY = {"one": 1, "a thousand": 1000}
_MOST = ("a million", 1_000_000)
_LEAST_LOG_RATE = math.log(0.01)
_WITHOUT_PARTS = {
    Support.NONE: "is constant",
    Support.WEAK: "shows no clear movement",
    Support.STRONG: "seems to move, but the data do not say in which way",
}


def counted_in_words(model: Model) -> str:
    specification = model.specification
    are_meetings = specification.chooses_sets and specification.chooses_dyads
    return plural(model.n_events, "meeting" if are_meetings else _UNITS[specification.family.counts])


def model_in_words(model: Model) -> str:
    specification = model.specification
    clock = model.events.clock
    period = model.period
    candidates = plural(sum(part.risk.size(part.events) for part in model.parts or [model]), "dyad")
    if specification.layers > 1:
        candidates += f" times {specification.layers} types"
    counted = counted_in_words(model)
    modelled = f"{counted} modelled, from {clock.show(period.anchor)} to {clock.show(period.end)}"
    if model.members:
        sizes = " to ".join(
            f"{count:,}" for count in sorted({bound(part.n_events for part in model.parts) for bound in (min, max)})
        )
        modelled = f"{counted} modelled, in {plural(len(model.members), 'sequence')} of {sizes}"
    earlier = model.n_earlier
    modelled += f"; {earlier:,} earlier as history only." if earlier else "."
    if specification.has_baseline:
        modelled += f" The baseline is the log of a rate per {clock.unit}."
    risk = f"on the {model.risk.kind} risk set of {candidates}"
    if specification.models_ends:
        risk = "among the events that are going on"
    elif specification.chooses_sets:
        sampling = specification.settled.sets
        how = (
            f"of which up to {sampling.controls:,} are sampled for each, so any log-likelihood is an estimate"
            if sampling
            else "summed exactly"
        )
        risk = f"among all sets of the same size, {how}"
    elif specification.family.counts == "messages":
        risk = "among all who can send"
    elif model.events.lasting:
        risk += ", less those that are held"
    timing = f" with {specification.timing} timing" if specification.has_timing else ""
    lines = [
        f"Formula: {' '.join(specification.formula.split())}",
        f"{specification.family.title} model{timing}, {risk}.",
        modelled,
    ]
    events = model.events
    if specification.chooses_sets and events.directed and events.messages == "by time":
        lines += _grouping_in_words(events)
    for key, half_life in specification.settled.half_lives.items():
        whose = whose_half_life(specification.formula, key, "of")
        lines.append(f"Estimated half-life{whose}: {length_in_words(clock, half_life)}.")
    if (
        model.members
        and (silent := absent_from(pl.Series([each.name for each in model.members]), model.events.sequence_names)).len()
    ):
        lines.append(f"Left out, as they have no time to model: the sequences {listing(silent)}.")
    if specification.defaults:
        lines.append(defaults_in_words(model))
    return "\n".join([*lines, *period_in_words(model)])


def _grouping_in_words(events: Events) -> list[str]:
    """Where rows of one sender and one time were not taken as one message."""
    if not (repeats := Messages.of(events, events.records).repeats):
        return []
    why = "they repeat a receiver" if events.was_exact or not events.clock.resolution else "the clock is coarse"
    return [
        f"{plural(repeats, 'message')} of the same sender and time as another are taken as separate, since {why}. "
        f"A column of ids, given as {option('message')}, says which rows belong together."
    ]


def whose_half_life(formula: str, key: str, preposition: str) -> str:
    """Words to follow "half-life" that name its effects, where a formula has several to estimate."""
    keys = estimated_half_lives(formula)
    if len(set(keys.values())) == 1:
        return ""
    return f" {preposition} {joined([name for name in keys if keys[name] == key])}"


def joined(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def dynamics_in_words(run: Run) -> list[str]:
    """A leading sentence, and then any details."""
    dynamics = run.reported
    model = run.model
    if len(run.table) == 1:
        return ["One batch cannot show change. Choose shorter batches."]
    if isinstance(dynamics, Discounted):
        chosen = " (the one that predicted best)" if dynamics.learned else ""
        lag = f" Each batch follows the one {dynamics.period} before it." if dynamics.period > 1 else ""
        return [f"Dynamics: a discount of {dynamics.discount:.3g}{chosen} on each batch's own estimate.{lag}"]
    lines = ["Dynamics, with each part's standard deviation:"]
    lines += [_movement_in_words(run, dynamics, at) for at in range(model.specification.size)]
    for period, gain in sorted(dynamics.season_gains.items()):
        verdict = "kept" if period in dynamics.periods else "dropped"
        lines.append(f"A season of {period:g} batches was tried and {verdict} (log marginal likelihood {gain:+.1f}).")
    return lines


def _movement_in_words(run: Run, dynamics: Learned, at: int) -> str:
    movement = movement_of(run, dynamics, at)
    parts = [f"{component.phrase} ({sd:.2g})" for component, sd in movement.components.items() if component.phrase]
    parts += [f"jumps at {_start_of(run, batch)}" for batch in movement.jumps]
    subject = (
        "the overall rate (the baseline with what the effects add)"
        if movement.is_activity
        else run.model.specification.names[at]
    )
    return f"{subject} {joined(parts) if parts else _WITHOUT_PARTS[movement.support]}."


def _start_of(run: Run, batch: int) -> str:
    return run.schedule.clock.show(run.table["start"][batch])


def rate_in_words(model: Model) -> str:
    if model.specification.models_ends:
        return "the rate of ending"
    return "a set's chance, against another's," if model.specification.chooses_sets else "the rate"


def _contrast(model: Model, at: int) -> tuple[str, float]:
    """A change in a term that a reader can picture, and its size."""
    term = model.specification.terms[at]
    if model.specification.smooth_at(at):
        return f"A rise of 1 along the curve of {term.name}", 1.0
    if len(term.factors) != 1 or term.of_set:
        return f"One more unit of {term.name}", 1.0
    factor = term.factors[0]
    if factor.scaling == "std":
        return f"One standard deviation more {term.name}", 1.0
    if factor.scaling == "log":
        return f"Doubling {term.name} (plus one)", math.log(2)
    if factor.scaling == "sqrt":
        return f"One more unit of the square root of {term.name}", 1.0
    if factor.scaling == "prop":
        return f"Ten points more of the share {term.name}", 0.1
    if factor.level >= 0:
        return f"Having {term.name}, rather than the category left out,", factor.gain
    if factor.is_mark:
        return f"Having {term.name}", factor.gain
    return f"One more unit of {term.name}", 1.0


def _baseline_in_words(model: Model, usual: float) -> tuple[str, float]:
    """The subject of a sentence on a baseline of about this size, and what is to be added to it to match that.

    One dyad's rate is often too small to picture, so it is then that of a thousand or of a million.
    """
    clock = model.events.clock
    unit, size = rate_unit(clock, model.period.end - model.period.start)
    candidate = "dyad" if model.specification.chooses_dyads else "sender"
    if model.specification.models_ends:
        return f"With every effect at zero, an event's rate of ending per {unit}", math.log(size)
    words, count = next((pair for pair in _MANY.items() if usual + math.log(size * pair[1]) > _LEAST_LOG_RATE), _MOST)
    whose = f"a {candidate}'s rate" if count == 1 else f"the rate of {words} {candidate}s together"
    return f"With every effect at zero, {whose} per {unit}", math.log(size * count)


def effect_in_words(model: Model, at: int, estimate: float, lower: float | None, upper: float | None) -> str:
    if lower is None or upper is None or math.isnan(lower):
        return f"{model.specification.names[at]} rests on one actor, so nothing can be said of actors in general."
    if model.specification.is_baseline(at):
        subject, shift = _baseline_in_words(model, estimate)
        return f"{subject} is {rate_ratio(estimate + shift, lower + shift, upper + shift)}."
    change, size = _contrast(model, at)
    return f"{change} multiplies {rate_in_words(model)} by {rate_ratio(estimate, lower, upper, size)}."


def range_in_words(run: Run, at: int, extremes: tuple[int, int], z: float) -> str:
    """The lasting path at its lowest and at its highest batch, the earlier of them first."""
    model = run.model
    mean = run.paths["lasting"].mean[:, at]
    reach = z * run.paths["lasting"].std_error[:, at]
    is_baseline = model.specification.is_baseline(at)
    change, size = _contrast(model, at)
    subject, shift = _baseline_in_words(model, mean[extremes[0]]) if is_baseline else ("", 0.0)
    mean = mean + shift
    first, second = (
        f"{rate_ratio(mean[batch], mean[batch] - reach[batch], mean[batch] + reach[batch], size)} at its {word}, "
        f"in the batch from {_start_of(run, batch)}"
        for batch, word in sorted(zip(extremes, ("lowest", "highest"), strict=True))
    )
    if is_baseline:
        return f"{subject} is {first}, and {second}"
    return f"{change} multiplies {rate_in_words(model)} by {first}, and by {second}"


def path_in_words(run: Run, at: int, z: float) -> str:
    """Whether an effect changes, and if so between which rate ratios its lasting path moves, and when."""
    model = run.model
    path = run.paths["lasting"]
    mean = path.mean[:, at]
    reach = z * path.std_error[:, at]
    p_value = run.p_values[at]
    name = model.specification.names[at]
    test = f"p = {p_value:.2g}" if p_value > 0.001 else "p at most 0.001"
    usual = effect_in_words(model, at, *np.median([mean, mean - reach, mean + reach], axis=1))
    changes = changes_clearly(run, at)
    if changes is None:
        return usual
    if not changes:
        return f"{name} shows no clear change over time ({test}). {usual}"

    extremes = lowest_and_highest(run, at, z)
    if extremes is None:
        sentence = f"{name} changes over time ({test}), but its lasting level has no clear highs and lows. {usual}"
    else:
        sentence = f"{name} changes over time ({test}). {range_in_words(run, at, extremes, z)}."
    for batch in jumps_of(run, at):
        direction = "up" if mean[batch] > mean[batch - 1] else "down"
        sentence += f" It jumps {direction} at {_start_of(run, batch)}."
    return sentence
