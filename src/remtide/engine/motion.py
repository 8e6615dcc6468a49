"""How a program's terms move while nothing happens, which decides how their sums can be kept up to date."""

import math
from dataclasses import dataclass

from remtide.effects.columns import BENDING, Combine, Factor, Operation, Term

_HALF_LIVES_IN_A_UNIT = 4.0  # recency is about as smooth as decay with this share of its unit for a half-life
_SMOOTH = (
    Operation.SAME,
    Operation.EXP,
    Operation.CURVE,
    Operation.ADD,
    Operation.MULTIPLY,
    Operation.DIVIDE,
    Operation.POWER,
)


@dataclass(frozen=True)
class Motion:
    half_life: float  # the shortest of those with which terms fade smoothly, or infinity
    dyad_half_life: float  # what stands for one in the recency of dyads, which is not counted in the first
    log_decays: tuple[float, ...]  # [term]: one over its half-life if it is the log of a faded count, and otherwise 0
    drifts: bool  # some term is multiplied by a number that every event changes, as standardising does
    shares: bool  # that number is one over a total
    is_erratic: bool  # some term moves in any other way, so that every step has to sum all dyads afresh
    differs_by_type: bool  # candidates of different types have different weights, and not only another shared factor

    @staticmethod
    def of(terms: tuple[Term, ...]) -> "Motion":
        half_life = dyad_half_life = math.inf
        drifts = shares = is_erratic = False
        for term in terms:
            for whole in term.factors:
                # The scale of a term's only varying factor is applied outside its parts.
                is_scaled_outside = term.varying == (whole,) and whole.scaling not in BENDING
                for factor in whole.with_operands():
                    is_rescaled = factor.scaling == "std" or bool(factor.over)
                    drifts |= is_rescaled
                    shares |= bool(factor.over)
                    is_erratic |= is_rescaled and not (is_scaled_outside and factor is whole)
                    is_erratic |= factor.combine == Combine.AGE
                    if factor.combine == Combine.RECENCY and factor.dyad:
                        dyad_half_life = min(dyad_half_life, factor.unit / _HALF_LIVES_IN_A_UNIT)
                    elif factor.combine == Combine.RECENCY:
                        half_life = min(half_life, factor.unit / _HALF_LIVES_IN_A_UNIT)
                    if factor.half_life and factor.scaling != "std":
                        half_life = min(half_life, factor.half_life)
                is_erratic |= not _fades_smoothly(whole)
        by_type = any(term.varying and any(each.combine == Combine.TYPE for each in term.factors) for term in terms)
        log_decays = tuple(
            sum(1 / each.half_life for each in term.factors if each.half_life and each.scaling == "log")
            for term in terms
        )
        return Motion(half_life, dyad_half_life, log_decays, drifts, shares, is_erratic, by_type)

    @property
    def fades(self) -> bool:
        return min(self.half_life, self.dyad_half_life) < math.inf


def _fades_smoothly(factor: Factor) -> bool:
    """Or does not fade at all. Decay since the latest end has a clock of its own, which cannot be held."""
    if not any(each.half_life or each.combine == Combine.RECENCY for each in factor.with_operands()):
        return True
    if not factor.operands:
        return not factor.reads_ends and not (factor.combine == Combine.RECENCY and factor.scaling == "std")
    # The spread of something worked out from faded counts is measured at each step's own clock.
    is_smooth = factor.operation in _SMOOTH and factor.level < 0 and factor.scaling != "std"
    return is_smooth and all(map(_fades_smoothly, factor.operands))
