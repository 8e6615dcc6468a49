"""From one call in a formula to the factors that it gives: one for each category, and for each type if it splits."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from remtide.data.clock import Length
from remtide.data.covariates import has_attribute
from remtide.data.network import Network
from remtide.data.timers import CYCLES, TIME, require_cycle
from remtide.effects.calls import effect_named, options_of, suited_effects
from remtide.effects.columns import Factor, Stage, Timer
from remtide.effects.declaration import Effect, Use
from remtide.effects.family import Family
from remtide.effects.formula import BASELINE, Call, half_life_key
from remtide.effects.memories import Past, asks_for_smooth_memory, pasts_of, window_of
from remtide.effects.settled import Settled
from remtide.effects.smooths import Request, memory_request, spline_request
from remtide.support.errors import RemtideError, about


@dataclass(frozen=True)
class Piece:
    name: str
    label: str
    factor: Factor
    request: Request | None = None  # if it is smooth. Its factor is then the plain effect.


@dataclass(frozen=True)
class Resolver:
    """What every call of one formula is resolved against."""

    network: Network
    family: Family
    described: tuple[float, float]
    settled: Settled

    def pieces(self, call: Call) -> list[Piece]:
        if call.smoothing is None:
            return self._of_effect(call)
        plain = self._of_timer(call) or self._of_effect(replace(call, smoothing=None))
        with about(str(call)):
            if any(piece.request for piece in plain):
                raise RemtideError("a term can have a smooth memory or be smooth itself, but not both.")
            knots = dict(call.smoothing).get("knots")
            clock = self.network.clock
            requests = [replace(spline_request(each.factor, knots, clock), plain_name=each.name) for each in plain]
        return [
            Piece(f"smooth({piece.name})", str(call) + piece.label.removeprefix(call.plain), piece.factor, request)
            for piece, request in zip(plain, requests, strict=True)
        ]

    def _of_timer(self, call: Call) -> list[Piece]:
        """Within `smooth`, the baseline and the calendar stand for time itself. Any other call gives nothing."""
        if call.name == BASELINE:
            return [Piece(BASELINE, call.plain, Factor(network=Timer(TIME, self.described)))]
        named = [*call.arguments, *(value for _, value in call.options)]
        if call.name != "context" or len(named) != 1 or named[0] not in CYCLES:
            return []
        if has_attribute(self.network, "context", named[0]):
            return []
        with about(str(call)):
            require_cycle(self.network.clock, named[0])
        return [Piece(f"context_{named[0]}", call.plain, Factor(network=Timer(named[0])))]

    def _of_effect(self, call: Call) -> list[Piece]:
        effect = self.settled.effects.get(call.name) or effect_named(call.name, suited_effects(self.network))
        if not effect.is_built_in:
            self.settled.effects[call.name] = effect
        with about(str(call)):
            options = options_of(call, effect, self.network)
            is_smooth = asks_for_smooth_memory(options)
            if key := half_life_key(call):
                if key not in self.settled.half_lives:
                    raise RemtideError(
                        "a half-life is estimated by fitting. Give a length here, such as a fit's estimate."
                    )
                options["half_life"] = Length(self.settled.half_lives[key])
            name = f"{effect.name}_{options['variable']}" if "variable" in options else effect.name

            if "order" in effect.own_options:
                name += str(options.get("order", effect.own_options["order"])) * effect.is_built_in
            pieces = []
            for past in pasts_of(self.network, options):
                for level, factor in self._factors(effect, options, past).items():
                    # The call itself shows a single type that it names.
                    label = str(call) + _in_brackets(level, past.name if past.is_one_of_several else "")
                    piece = Piece(name + _in_brackets(level, past.name), label, factor)
                    if is_smooth:
                        within = partial(self._within_ages, effect, options, past, level)
                        request = memory_request(within, options.get("ages"), self.network.clock)
                        piece = replace(piece, name=f"memory({piece.name})", request=request)
                    pieces.append(piece)
            return pieces

    def _factors(self, effect: Effect, options: dict[str, Any], past: Past) -> dict[str, Factor]:
        use = Use(
            self.network,
            *self.described,
            past.memory,
            options.get("scaling", "none"),
            options.get("unique", False),
            past.second,
            dyads_compete=self.family.choices[0].stage == Stage.OF_DYAD,
            means=self.settled.means,
            history_length=self.settled.history_length,
            counted=self.family.counts,
        )
        return effect.factors(use, options)

    def _within_ages(
        self, effect: Effect, options: dict[str, Any], past: Past, level: str, youngest: float, oldest: float
    ) -> Factor:
        return self._factors(effect, options, past.within(window_of(self.network.clock, youngest, oldest)))[level]


def _in_brackets(*words: str) -> str:
    return "".join(f"[{word}]" for word in words if word)
