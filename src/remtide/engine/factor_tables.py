"""Terms, their factors and the factors' curves as rows of the tables that kernels read."""

from typing import TypeAlias

import numpy as np

from remtide.effects.columns import Combine, Factor, Memory, Phase, Rule, Source, Stage, Term, Tracker
from remtide.effects.splines import cubic_pieces
from remtide.engine.kernels import layout
from remtide.engine.kernels.layout import ACTOR, DYAD, NETWORK
from remtide.support.arrays import Array

# The number of the register that holds a source in a scope.
RegisterNumbers: TypeAlias = dict[tuple[Source, int], int]

# The fields of a `Factor` that name a source, each with the scope of that source's register.
SCOPE_OF = {"sender": ACTOR, "receiver": ACTOR, "dyad": DYAD, "network": NETWORK, "over": NETWORK}
END_CLOCK = Tracker(Rule.CLOCK, Memory(phase=Phase.FINISHED))


def reads_end_clock(factor: Factor) -> bool:
    return factor.reads_ends and (bool(factor.half_life) or factor.combine in (Combine.RECENCY, Combine.AGE))


class FactorTables:
    """The table of factors while it is being filled."""

    def __init__(self, size: int, numbers: RegisterNumbers) -> None:
        self._numbers = numbers
        self._rows = np.zeros(size, layout.FACTOR)
        self._used = 0
        self._pieces: list[tuple[float, ...]] = []
        self._spreads: dict[tuple[Factor, Stage], int] = {}

    @staticmethod
    def of(terms: tuple[Term, ...], numbers: RegisterNumbers) -> tuple[Array, Array, Array]:
        """The tables of FACTOR, PIECE and TERM."""
        tables = FactorTables(sum(len(term.all_factors) for term in terms), numbers)
        term_table = np.zeros(len(terms), layout.TERM)
        for row, term in zip(term_table, terms, strict=True):
            row["first"] = tables._used
            positions = [tables._add(factor, term.stage, factor.is_scalar) for factor in term.factors]
            row["last"] = tables._used
            row["stage"] = term.stage
            row["sparse"] = term.is_sparse
            row["dense"] = term.is_dense
            row["scalar"] = not term.varying
            row["stale"] = True
            row["lone"] = positions[term.factors.index(term.varying[0])] if len(term.varying) == 1 else -1
        return tables._rows, np.array(tables._pieces, layout.PIECE), term_table

    def _add(self, factor: Factor, stage: Stage, is_scalar: bool, depth: int = 0) -> int:
        """Add a factor after its operands, and return its position."""
        first = self._used
        for order, operand in enumerate(factor.operands):
            self._rows["is_operand"][self._add(operand, stage, is_scalar, depth + order)] = True
        row = self._rows[self._used]
        self._used += 1
        row["first"] = first
        row["last"] = self._used
        row["depth"] = depth
        row["scalar"] = is_scalar
        row["log"] = factor.scaling == "log"
        row["sqrt"] = factor.scaling == "sqrt"
        for name in ("sign", "gain", "unit", "oldest", "half_life", "combine", "level", "operation", "is_additive"):
            row[name] = getattr(factor, name)
        for field, scope in SCOPE_OF.items():
            row[field] = self._numbers.get((getattr(factor, field), scope), -1)
        row["clock"] = self._numbers[END_CLOCK, NETWORK] if reads_end_clock(factor) else -1
        if factor.operands:
            for field in ("sender", "receiver", "dyad"):
                row[field] = 0 if factor.reads(field) else -1

        # In the choice of a receiver, what belongs to the sender alone is standardised over senders.
        if stage == Stage.OF_RECEIVER and not (factor.reads("receiver") or factor.reads("dyad")):
            stage = Stage.OF_SENDER
        row["stage"] = stage
        row["spread"] = self._spreads.setdefault((factor, stage), len(self._spreads)) if factor.scaling == "std" else -1

        row["first_piece"] = len(self._pieces)
        if factor.curve:
            self._pieces += map(tuple, cubic_pieces(factor.curve))
        row["last_piece"] = len(self._pieces)
        return self._used - 1
