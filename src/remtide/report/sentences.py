"""Models, dynamics and effects in plain words."""

import math

import numpy as np

from remtide.effects.columns import Term
from remtide.effects.model import Model
from remtide.report.choices import defaults_in_words, period_in_words
from remtide.statespace.discount import Discounted
from remtide.statespace.learned import Learned
from remtide.statespace.movement import Support, changes_clearly, jumps_of, lowest_and_highest, movement_of
from remtide.statespace.run import Run
from remtide.support.errors import plural

_PARTS = ("drifts", "follows a trend", "swings and returns", "varies from batch to batch")
_WITHOUT_PARTS = {
    Support.NONE: "is constant",
    Support.WEAK: "shows no clear movement",
    Support.STRONG: "may move, but the data do not say how",
}


def model_in_words(model: Model, events: int) -> str:
    clock, period = model.events.clock, model.period
    dyads = plural(model.risk.size(model.events), "dyad") + (f" times {model.layers} types" if model.layers > 1 else "")
    lines = [
        f"Formula: {' '.join(model.formula.split())}",
        f"{model.family.title} model with {model.timing} timing, on the {model.risk.kind} risk set of {dyads}.",
        f"{plural(events, 'event')} modelled, from {clock.show(period.anchor)} to {clock.show(period.end)}"
        + (f"; {earlier:,} earlier as history only." if (earlier := model.events.before(period.start)) else "."),
    ]
    if model.has_baseline:
        lines[-1] += f" Rates are per {clock.unit}."
    if model.half_life is not None:
        lines.append(f"Estimated half-life: {length_in_words(model, model.half_life)}.")
    if model.defaults:
        lines.append(defaults_in_words(model))
    return "\n".join([*lines, *period_in_words(model)])


def length_in_words(model: Model, length: float) -> str:
    if not model.events.clock.calendar or not 0 < length < math.inf:
        return f"{length:.4g}"
    size, unit = next(
        (each for each in ((86400, "days"), (3600, "hours"), (60, "minutes")) if length >= 2 * each[0]), (1, "seconds")
    )
    return f"{length / size:.3g} {unit}" if length < 1000 * size else f"{length / size:,.0f} {unit}"


def joined(words: list[str]) -> str:
    return ", ".join(words[:-1]) + " and " * (len(words) > 1) + words[-1]


def dynamics_in_words(run: Run) -> str:
    dynamics = run.reported
    model = run.model
    if len(run.table) == 1:
        return "One batch cannot show change. Choose shorter batches."
    if isinstance(dynamics, Discounted):
        chosen = " (the one that predicted best)" * dynamics.learned
        lag = f" Each batch follows the one {dynamics.period} before it." * (dynamics.period > 1)
        return f"Dynamics: a discount of {dynamics.discount:.3g}{chosen} on each batch's own estimate.{lag}"
    lines = ["Dynamics, with each part's standard deviation:"]
    lines += [f"  {_movement_in_words(run, dynamics, at)}" for at in range(len(model.names))]
    for period, gain in sorted(dynamics.season_gains.items()):
        verdict = "kept" if period in dynamics.structure.periods else "dropped"
        lines.append(f"A season of {period:g} batches was tried and {verdict} (log marginal likelihood {gain:+.1f}).")
    return "\n".join(lines)


def _movement_in_words(run: Run, dynamics: Learned, at: int) -> str:
    movement = movement_of(run, dynamics, at)
    periods = dynamics.structure.periods
    first_season = len(dynamics.draws[0].sd) - len(periods)
    phrases = dict(enumerate(_PARTS))
    phrases |= {first_season + k: f"has a season of {period:g} batches" for k, period in enumerate(periods)}
    parts = [f"{phrase} ({movement.parts[row]:.2g})" for row, phrase in phrases.items() if row in movement.parts]
    parts += [f"jumps at {_start_of(run, batch)}" for batch in movement.jumps]
    subject = (
        "the overall rate (the baseline with what the effects add)" if movement.is_activity else run.model.names[at]
    )
    return f"{subject} {joined(parts) if parts else _WITHOUT_PARTS[movement.support]}."


def _start_of(run: Run, batch: int) -> str:
    return run.model.events.clock.show(run.table["start"][batch])


def _whose(model: Model) -> str:
    return "a dyad's" if model.chooses_dyads else "a sender's"


def _contrast(term: Term) -> tuple[str, float]:
    """A change in the term that a reader can picture, and its size."""
    if len(term.factors) != 1:
        return f"One more unit of {term.name}", 1.0
    factor = term.factors[0]
    by_scaling = {
        "std": (f"One standard deviation more {term.name}", 1.0),
        "log": (f"Doubling {term.name} (plus one)", math.log(2)),
        "prop": (f"Ten points more of the share {term.name}", 0.1),
    }
    return by_scaling.get(
        factor.scaling,
        (f"Having {term.name}" + ", rather than the category left out," * (factor.level >= 0), factor.gain)
        if factor.is_mark
        else (f"One more unit of {term.name}", 1.0),
    )


def _ratio(estimate: float, lower: float, upper: float, size: float) -> str:
    value, low, high = np.exp(np.clip(size * np.array([estimate, lower, upper]), -700, 700))
    digits = int(np.clip(1 - math.floor(math.log10(max((high - low) / max(value, 1e-300), 1e-6))), 3, 7))
    return "{} ({} to {})".format(*(f"{each:#.{digits}g}".removesuffix(".") for each in (value, low, high)))


def effect_in_words(model: Model, at: int, estimate: float, lower: float | None, upper: float | None) -> str:
    if lower is None or upper is None or math.isnan(lower):
        return f"{model.names[at]} rests on one actor, so nothing can be said of actors in general."
    if model.is_baseline(at):
        return (
            "With every effect at zero, "
            f"{_whose(model)} rate per {model.events.clock.unit} is {_ratio(estimate, lower, upper, 1)}."
        )
    change, size = _contrast(model.terms[at])
    return f"{change} multiplies the rate by {_ratio(estimate, lower, upper, size)}."


def path_in_words(run: Run, at: int, z: float) -> str:
    """Whether an effect changes, and if so between which rate ratios its lasting path moves, and when."""
    model = run.model
    path = run.paths["lasting"]
    mean = path.mean[:, at]
    reach = z * path.std_error[:, at]
    p_value = run.p_values[at]
    name = model.names[at]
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
        change, size = _contrast(model.terms[at])
        spans = [
            f"{_ratio(mean[batch], mean[batch] - reach[batch], mean[batch] + reach[batch], size)} at its {word}, "
            f"in the batch from {_start_of(run, batch)}"
            for batch, word in sorted(zip(extremes, ("lowest", "highest"), strict=True))
        ]
        if model.is_baseline(at):
            rate = f"With every effect at zero, {_whose(model)} rate per {model.events.clock.unit}"
            ranges = f"{rate} is {spans[0]}, and {spans[1]}"
        else:
            ranges = f"{change} multiplies the rate by {spans[0]}, and by {spans[1]}"
        sentence = f"{name} changes over time ({test}). {ranges}."
    for batch in jumps_of(run, at):
        direction = "up" if mean[batch] > mean[batch - 1] else "down"
        sentence += f" It jumps {direction} at {_start_of(run, batch)}."
    return sentence
