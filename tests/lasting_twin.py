"""The twin for events that last. Every statistic is the plain twin's, on the events that its options pick."""

import math
from dataclasses import dataclass, replace

import numpy as np
from twin import Total, Twin

STEPS = np.array([0, *(2 ** (half / 2) for half in range(-12, 49))])
ACTIVE = {
    "activeTie": "inertia",
    "activeReciprocalTie": "reciprocity",
    "activeDegreeDyad": "totaldegreeDyad",
    "activeSharedPartners": "sp",
}


@dataclass
class LastingTwin(Twin):
    ends: tuple = ()  # one for each event
    models_ends: bool = False
    one_at_a_time: bool = False

    def has_ended(self, end, time):
        """An end is seen by the starts of its own time, and not by the other ends."""
        return end < time if self.models_ends else end <= time

    def going_on(self, time):
        pairs = zip(self.events, self.ends, strict=True)
        return [event for event, end in pairs if event[0] < min(time, end) and not self.has_ended(end, time)]

    def risk(self, time):
        held = np.zeros((self.actors, self.actors), bool)
        for _, i, j, _, _ in self.going_on(time):
            held[i, j] = True
        if self.models_ends:
            return held
        free = ~(held.any(axis=0) | held.any(axis=1)) | (not self.one_at_a_time)
        return super().risk(time) & ~held & np.outer(free, free)

    def plain(self, events):
        return Twin(events, self.actors, self.directed, self.tick, self.at_risk, self.attributes, self.types)

    def raw(self, name, time, layer, *arguments, finished=False, by_duration=False, ongoing=False, **options):
        if name == "elapsed":
            ages = np.zeros((self.actors, self.actors))
            for start, i, j, _, _ in self.going_on(time):
                ages[i, j] = STEPS[np.searchsorted(STEPS * options.get("unit", 1), time - start) - 1]
            return ages if self.directed else ages + ages.T
        if name.startswith("active"):
            plain = name.removeprefix("active").removeprefix("SharedPartners_")
            name, ongoing = ACTIVE.get(name, plain[0].lower() + plain[1:]), True
        if ongoing:
            events = [(start, i, j, 1.0, kind) for start, i, j, _, kind in self.going_on(time)]
            return self.plain(events).raw(name, time, layer, *arguments, **options)
        if not (finished or by_duration):
            return self.plain(self.events).raw(name, time, layer, *arguments, **options)
        events = [
            (end, i, j, weight * ((end - start) / by_duration if by_duration else 1), kind)
            for (start, i, j, weight, kind), end in zip(self.events, self.ends, strict=True)
            if start < end and self.has_ended(end, time)
        ]
        twin = SeeingTheMoment(events, self.actors, self.directed, self.tick, self.at_risk, self.attributes, self.types)
        return twin.raw(name, time, layer, *arguments, **options)

    def stretches(self, start, end, cuts=()):
        steps = [event[0] + step for event in self.events for step in STEPS[end > STEPS]] if self.models_ends else []
        return super().stretches(start, end, [*cuts, *self.ends, *steps])

    def evidence(self, terms, coef, start, end, ordinal=False, cuts=()):
        def design(time):
            x = self.columns(terms, time)
            return x if ordinal else np.concatenate([np.ones((*x.shape[:2], 1)), x], axis=2)

        total = Total(coef)
        for (began, i, j, _, _), ended in zip(self.events, self.ends, strict=True):
            time = began if not self.models_ends else ended if ended > began else math.inf
            if start <= time < end:
                total.observe(design(time)[i, j])
                if ordinal:
                    total.choose(design(time)[self.risk(time)])
        for time, length in () if ordinal else self.stretches(start, end, cuts):
            if self.risk(time).any():
                total.expose(design(time)[self.risk(time)], length)
        return total

    def of_ends(self):
        return replace(self, models_ends=True)


class SeeingTheMoment(Twin):
    """All of its events are in the past, even one of age 0."""

    def past(self, time, type=None):
        return [event for event in self.events if type in (None, event[4])]

    def weights(self, time, window=None, **memory):
        if window is None or not isinstance(window, tuple):
            window = (-1, window or math.inf)
        return super().weights(time, window, **memory)
