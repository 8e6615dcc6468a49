"""The terms among which a predictor chooses, with time scales that are taken from the events."""

from dataclasses import dataclass

import numpy as np

from remtide.data.events import Events
from remtide.effects.age_bands import written_length
from remtide.effects.defaults import latest_waits

# Shares of the waits for a dyad's next event. Ages are counted in the first, and the shortest memory is the second.
_SHORT_WAITS = 0.05
_USUAL_WAITS = 0.3
_LONGEST_SHARE = 1 / 3  # of the history, which is the longest memory
_MEMORIES = 4
_RANKS = "(0, 0.1, 0.25, 0.333, 0.5, 1)"  # so that each of the latest partners has a value of its own
_FEW_ACTORS = 300  # among whom every pair can be listed at little cost

_KNOWN = "inertia(unique=True)"
_KNOWN_BACK = "reciprocity(unique=True)"


@dataclass(frozen=True)
class Entry:
    """A term: an effect, which becomes a curve if it has `knots`, times another."""

    effect: str
    times: str = ""
    knots: int | str = 0

    def written(self, as_a_curve: bool) -> str:
        effect = f"smooth({self.effect}, knots={self.knots})" if as_a_curve and self.knots else self.effect
        return f"{effect}:{self.times}" if self.times else effect


@dataclass(frozen=True)
class Menu:
    always: list[Entry]
    optional: dict[str, list[Entry]]  # groups that are kept or left out whole, by what they describe


@dataclass(frozen=True)
class _Scales:
    """Lengths as a formula writes them."""

    unit: str
    memories: list[str]  # from the shortest to the longest

    @staticmethod
    def of(events: Events, end: float) -> "_Scales":
        clock = events.clock
        records = events.records[events.strays[0] : events.before(end)]
        history = max(end - records["time"][0], 1e-9)
        waits = latest_waits(records)
        shortest, usual = np.quantile(waits if len(waits) else history / len(records), [_SHORT_WAITS, _USUAL_WAITS])

        def written(length: float) -> str:
            rounded = written_length(clock, length)
            return f'"{rounded}"' if clock.calendar else f"{rounded:.12g}"

        memories = np.geomspace(usual, max(_LONGEST_SHARE * history, usual), _MEMORIES)
        return _Scales(written(shortest), list(dict.fromkeys(map(written, memories))))

    @property
    def middle(self) -> str:
        return self.memories[len(self.memories) // 2]

    def age(self, effect: str) -> str:
        return f'{effect}(scaling="log", unit={self.unit})'

    def fading(self, effect: str) -> list[Entry]:
        return [Entry(_log(effect, f"half_life={memory}")) for memory in self.memories]

    def within_windows(self, effect: str) -> list[Entry]:
        return [Entry(_log(effect, f"window={memory}")) for memory in self.memories]


def _log(effect: str, *options: str) -> str:
    return effect + '(scaling="log"' + "".join(f", {option}" for option in options) + ")"


def menu_for(events: Events, end: float) -> Menu:
    scales = _Scales.of(events, end)
    of_dyad = [
        Entry(_KNOWN),
        Entry(scales.age("ageContinue"), _KNOWN, knots=8),
        Entry(_log("inertia")),
        *scales.fading("inertia"),
    ]
    if not events.directed:
        return _for_pairs(events, scales, of_dyad)
    menu = _for_senders_and_receivers(scales, of_dyad)
    return menu if events.roster.two_mode else _with_replies(menu, scales)


def _for_pairs(events: Events, scales: _Scales, of_dyad: list[Entry]) -> Menu:
    optional = {"who met last": [Entry("psABAB()"), Entry("psABAY()")]}
    if len(events.roster) > _FEW_ACTORS:
        # The log of a pair's degrees would list every pair.
        activity = [Entry(f'totaldegreeDyad(scaling="prop", half_life={memory})') for memory in scales.memories]
        return Menu(of_dyad + activity, optional)
    optional["shared partners"] = [Entry(_log("sp", "unique=True", f"window={scales.middle}"))]
    return Menu(of_dyad + scales.fading("degreeMin") + scales.fading("degreeMax"), optional)


def _for_senders_and_receivers(scales: _Scales, of_dyad: list[Entry]) -> Menu:
    # Windows keep the choice of a sender cheap enough to be exact, however many senders there are.
    of_sender = [Entry(_log("outdegreeSender")), *scales.within_windows("outdegreeSender"), Entry("psABA()")]
    of_receiver = [
        Entry(scales.age("ageReceiveReceiver"), knots=7),
        Entry(_log("indegreeReceiver")),
        Entry(_log("indegreeReceiver", "unique=True")),
        *scales.fading("indegreeReceiver"),
    ]
    popularity = [
        scales.age("ageReceiveReceiver"),
        _log("indegreeReceiver", "unique=True"),
        _log("indegreeReceiver", f"half_life={scales.middle}"),
    ]
    optional = {
        "popularity among new partners": [Entry(effect, _KNOWN) for effect in popularity],
        "what follows what": [Entry('follows(scaling="sqrt")', knots=5), Entry('follows(scaling="sqrt")', _KNOWN)],
        **_of_the_sender(scales, "sent to", [_KNOWN, "rrankSend()"]),
    }
    return Menu([*of_sender, *of_dyad, Entry("rrankSend()", knots=_RANKS), *of_receiver], optional)


def _of_the_sender(scales: _Scales, whom: str, effects: list[str]) -> dict[str, list[Entry]]:
    """Senders differ in how far they keep to whom they know, and so does one sender from moment to moment."""
    reach = [
        _log("outdegreeSender", *options)
        for window in ([], [f"window={scales.middle}"])
        for options in (window, ["unique=True", *window])
    ]
    return {
        f"the sender's pause, and whom it {whom}": [Entry(effect, scales.age("ageSendSender")) for effect in effects],
        f"the sender's reach, and whom it {whom}": [Entry(effect, each) for effect in effects for each in reach],
    }


def _with_replies(menu: Menu, scales: _Scales) -> Menu:
    always = [
        *scales.within_windows("indegreeSender"),
        Entry("psABB()"),
        Entry(_KNOWN_BACK),
        Entry(scales.age("ageReciprocate"), _KNOWN_BACK, knots=6),
        Entry(_log("reciprocity")),
        *scales.fading("reciprocity"),
        Entry("rrankReceive()"),
        Entry(scales.age("ageContact"), knots=8),
        Entry("rrankContact()", knots=_RANKS),
    ]
    optional = {
        "whose turn it is": [Entry("unanswered()"), Entry(scales.age("ageReciprocate"), "unanswered()")],
        "the receiver's own sending": [
            Entry(scales.age("ageSendReceiver"), knots=7),
            Entry(scales.age("ageSendReceiver"), _KNOWN_BACK),
            Entry(_log("outdegreeReceiver")),
            Entry(_log("outdegreeReceiver", "unique=True")),
            *scales.fading("outdegreeReceiver"),
        ],
        **_of_the_sender(scales, "heard from", [_KNOWN_BACK, "rrankContact()", "unanswered()"]),
    }
    return Menu(menu.always + always, menu.optional | optional)
