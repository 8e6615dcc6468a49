"""What was chosen for the user, and why, in plain words: the errors, the default model and the period."""

from decimal import Decimal

import numpy as np

from remtide.data.silences import find_silences
from remtide.effects.model import Model
from remtide.inference.robust.errors import Uncertainty, Verdict
from remtide.support.errors import listing, option, plural

_MOST_NAMED = 3  # stray rows


def errors_in_words(verdict: Verdict, subject: str = "Standard errors") -> str:
    """Which errors were used and why, and then what they cannot cover."""
    if verdict.clusters == "column":
        return f"{subject} are clustered by {verdict.column} ({verdict.count:,} clusters), as was asked."
    if verdict.clusters is None:
        if verdict.asked == "model":
            asked = option("errors", "model")
            return f"{subject} are the model's own, as {asked} asks: they take every event as independent."
        if verdict.asked == "auto" and not verdict.dispersed:
            return f"{subject} are the model's own, because the events are no more dispersed than the model allows."
        return f"{subject} are the model's own, because there are too few actors and time points for robust ones."
    why = "the events are more dispersed than the model allows" if verdict.dispersed else "that was asked for"
    if verdict.clusters == "sequences":
        return (
            f"{subject} are robust, because {why}: they come from how the {verdict.count:,} sequences differ, and "
            "cover messages, bursts and differences between actors and between sequences."
        )
    if verdict.clusters == "time":
        return (
            f"{subject} are robust, because {why}. With only a handful of actors they come from stretches of time, so "
            "they cover messages and bursts, but not lasting differences between actors: "
            "they describe these actors only."
        )
    sentences = [
        f"{subject} are robust, because {why}: they come from how the {verdict.count:,} actors differ, and cover "
        "messages, bursts and differences between actors."
    ]
    if verdict.central:
        sentences.append(f"They take {listing(verdict.central)} as given, as a party to most of the events.")
    for actor in dict.fromkeys(verdict.lone.values()):
        terms = [term for term, other in verdict.lone.items() if other == actor]
        sentences.append(
            f"The estimate of {listing(terms)} rests on one actor ({actor}), so it says nothing of actors in general."
        )
    return " ".join(sentences)


def degrees_of_freedom_in_words(uncertainty: Uncertainty) -> str:
    finite = np.round(uncertainty.df[np.isfinite(uncertainty.df)])
    if not len(finite):
        return ""
    span = " to ".join(f"{df:,.0f}" for df in sorted({finite.min(), finite.max()}))
    return f"Intervals and p-values allow for few clusters, by t distributions with {span} degrees of freedom."


def criteria_in_words(dispersion: float) -> str:
    """What AIC and BIC are worth beside robust errors."""
    return (
        "AIC and BIC count every event as independent, so they favour larger models. The estimates vary about "
        f"{dispersion:,.{int(dispersion < 10)}f} times as much as that implies: "
        "divide a difference in deviance by this, or use the Wald test of compare."
    )


def defaults_in_words(model: Model) -> str:
    defaults = model.specification.defaults
    if defaults is None:
        return ""
    sentences = [
        "No formula was given, so the default was chosen. Its terms count recent events only, in a window that spans "
        f"{defaults.repeats_held:.0%} of the waits until a dyad's next event."
    ]
    if defaults.burn_in:
        sentences.append(f"The first window is a burn-in ({_start_as_typed(model)}).")
    if defaults.ordinal:
        sentences.append(
            f"The baseline is left free ({option('timing', 'ordinal')}), so trends, nights and weekends "
            "cannot pass for effects."
        )
    return " ".join(sentences)


def _start_as_typed(model: Model) -> str:
    clock = model.events.clock
    shown = clock.show(model.period.start)
    return option("start", shown if clock.calendar else Decimal(shown))


def strays_in_words(model: Model) -> str:
    events = model.events
    leading, trailing = model.period.strays
    sentences = []
    for records, where, fate, bound in (
        (events.records[:leading], "before", "history only", "start"),
        (events.records[len(events) - trailing :], "after", "not modelled", "end"),
    ):
        if not len(records):
            continue
        shown = records[:_MOST_NAMED]
        rows = zip(*events.pair_names(shown["sender"], shown["receiver"]), shown["time"], strict=True)
        named = "; ".join(f"{sender!r} to {receiver!r} at {events.clock.show(time)}" for sender, receiver, time in rows)
        more = f"; and {len(records) - len(shown):,} more" if len(records) > len(shown) else ""
        sentences.append(
            f"Far {where} the rest, and so {fate}: {plural(len(records), 'stray row')} ({named}{more}). "
            f"If the time between was observed, give {option(bound)}."
        )
    return " ".join(sentences)


def period_in_words(model: Model) -> list[str]:
    """Time that nobody may have observed. Silences matter only where the rate is modelled."""
    if model.specification.models_ends:
        return []
    if model.members:
        strays = ((member.name, strays_in_words(part)) for member, part in zip(model.members, model.parts, strict=True))
        return [f"In sequence {name!r}: {words}" for name, words in strays if words][:_MOST_NAMED]
    silences = find_silences(model.events, model.period).in_words() if model.specification.has_baseline else ""
    return [sentence for sentence in (strays_in_words(model), silences) if sentence]


def piling_up_in_words(model: Model, dynamic: bool) -> str:
    terms = model.piling_up
    if not terms or not (dynamic or model.specification.has_baseline):
        return ""
    consequence = (
        "Their paths, and the baseline's, can therefore drift or jump even if behaviour never changes."
        if dynamic
        else "Under a constant baseline they therefore also act as a clock, and take up any trend in the overall rate."
    )
    return (
        f"The counts of {listing(terms)} pile up from an almost empty history, so they mean something else early and "
        f"late. {consequence} A window or half_life, with a later start, avoids that."
    )
