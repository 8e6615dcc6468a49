"""A model's terms as the tables that kernels interpret, so that no formula compiles anything."""

from dataclasses import dataclass, replace

import numpy as np

from remtide.data.covariates import changes
from remtide.effects.columns import Attribute, Combine, Factor, Rule, Source, Stage, Term, Tracker
from remtide.effects.model import Model
from remtide.engine.kernels import layout
from remtide.engine.kernels.layout import ACTOR, DYAD, NETWORK, RECEIVER, SENDER
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.parallel import thread_count

_SLOTS = {"sender": ACTOR, "receiver": ACTOR, "dyad": DYAD, "network": NETWORK, "over": NETWORK}
_BUILT_IN = (ACTOR, ACTOR, DYAD, NETWORK, NETWORK)
# What a listed dyad takes besides its numbers. The arrays that grow by doubling are counted half full.
_GRAPH_BYTES = 80
_MARK_BYTES = 24
_LOG_BYTES = 48
_SCHEDULE_BYTES = 100
_FEW_THREADS = 4


@dataclass(frozen=True, eq=False)
class Program:
    model: Model
    setup: Array
    registers: Array
    trackers: Array
    factors: Array
    terms: Array
    part_term: Array
    attributes: dict[Attribute, int]  # each one's register
    lists_all: bool  # every dyad at risk has a slot from the start

    @property
    def spreads(self) -> int:
        return int(self.factors["spread"].max(initial=-1)) + 1

    @property
    def bytes_per_slot(self) -> int:
        """For the history with its log, and each thread's view of it and ledger."""
        return self.bytes_per_copied_slot + _LOG_BYTES + thread_count() * (self._view_bytes + 32 * len(self.terms))

    @property
    def thread_advice(self) -> str:
        return " Fewer threads (REMTIDE_THREADS) need less." if thread_count() > _FEW_THREADS else ""

    @property
    def bytes_per_copied_slot(self) -> int:
        """For a history and one view of it, as each draw of a simulation has."""
        return _GRAPH_BYTES + self._view_bytes

    @property
    def _view_bytes(self) -> int:
        return _MARK_BYTES + 8 * (int((self.registers["scope"] == DYAD).sum()) + len(self.part_term))

    @property
    def rescans(self) -> bool:
        return any(factor.moves for term in self.model.terms for factor in term.factors)

    @property
    def feeds_back(self) -> bool:
        """Whether events change any statistic. One of the trackers only keeps the time."""
        return len(self.trackers) > 1

    @property
    def ordinal(self) -> bool:
        return bool(self.setup["ordinal"][0])

    def conditional(self) -> "Program":
        """The same terms, judged only on who had each event, given that there was one."""
        setup = self.setup.copy()
        setup["ordinal"] = True
        return replace(self, setup=setup)


def compile_model(model: Model, sampled: bool = False) -> Program:
    """With `sampled`, only given dyads will be read, so a dense term does not need all of them listed."""
    terms, events = model.terms, model.events
    dense = [term for term in terms if term.is_dense]
    factors_of_dense = (factor for term in dense for factor in term.factors)
    can_be_sampled = not any(factor.scaling == "std" and not factor.is_additive for factor in factors_of_dense)
    if sampled and can_be_sampled:
        dense = []
    lists_all = bool(dense) or model.risk.pairs is not None
    numbers: dict[tuple[Source, int], int] = {}
    for factor in (factor for term in terms for factor in term.factors):
        for slot, scope in _SLOTS.items():
            if source := getattr(factor, slot):
                numbers.setdefault((source, scope), len(_BUILT_IN) + len(numbers))
    trackers, registers = _trackers_and_registers(numbers, lists_all)
    factors, term_table, part_term, part_start = _factors_and_terms(terms, numbers, registers)
    setup = np.zeros(1, layout.SETUP)
    setup["actors"], setup["layers"], setup["part_start"] = len(events.roster), model.layers, part_start
    setup["background"], setup["directed"], setup["ordinal"] = not lists_all, events.directed, model.timing == "ordinal"
    setup["first_stage"] = model.choices[0].stage
    setup["last_stage"] = model.choices[-1].stage
    setup["even"] = model.risk.pairs is None
    setup["all_present"] = events.roster.always_present
    attributes = {source: number for (source, _), number in numbers.items() if isinstance(source, Attribute)}
    program = Program(model, setup, registers, trackers, factors, term_table, part_term, attributes, lists_all)
    if dense:
        dyads = model.risk.size(events) * (2 - events.directed)
        limits.require_memory(
            dyads * (program.bytes_per_slot + _SCHEDULE_BYTES),
            f"{dense[0].label} does not split by sender and receiver, so all {dyads:,} dyads must be listed. That",
            "Leave the term out, or list fewer dyads with risk_set=."
            + " A static fit can also sample them with controls=." * (can_be_sampled and len(model.choices) == 1)
            + program.thread_advice,
        )
    return program


def _trackers_and_registers(numbers: dict[tuple[Source, int], int], lists_all: bool) -> tuple[Array, Array]:
    sources = [*dict.fromkeys(source for source, _ in numbers if isinstance(source, Tracker)), Tracker(Rule.CLOCK)]
    trackers = np.zeros(len(sources), layout.TRACKER)
    # Scope, the value of a blank, and whether any factor reads it.
    registers = [(scope, 0.0, True) for scope in _BUILT_IN]
    registers[layout.ALLOWED] = (DYAD, float(not lists_all), True)
    for source, scope in numbers:
        registers.append((scope, -np.inf if isinstance(source, Tracker) and source.rule == Rule.STAMP else 0.0, True))
    for row, tracker in zip(trackers, sources, strict=True):
        for name in ("rule", "at_sender", "at_receiver", "flip", "flip_second", "unique"):
            row[name] = getattr(tracker, name)
        for name in ("half_life", "enter", "leave", "type"):
            row[name] = getattr(tracker.memory, name)
        for name, scope in (("actor", ACTOR), ("dyad", DYAD), ("network", NETWORK)):
            row[name] = numbers.get((tracker, scope), -1)
        row["epoch"], row["support"] = -np.inf if tracker.memory.half_life else 0.0, -1
        if tracker.rule in (Rule.RANK, Rule.PATHS, Rule.CYCLES):
            row["support"] = len(registers)
            registers.append((DYAD, -np.inf if tracker.rule == Rule.RANK else 0.0, False))
    table = np.zeros(len(registers), layout.REGISTER)
    table["scope"], table["fill"], table["read"] = zip(*registers, strict=True)
    table["parts"][layout.SENDS, SENDER] = table["parts"][layout.RECEIVES, RECEIVER] = True
    return trackers, table


def _factors_and_terms(
    terms: tuple[Term, ...], numbers: dict[tuple[Source, int], int], registers: Array
) -> tuple[Array, Array, Array, list[int]]:
    """Also notes in `registers` which parts each of them feeds."""
    factors = np.zeros(sum(len(term.factors) for term in terms), layout.FACTOR)
    table = np.zeros(len(terms), layout.TERM)
    spreads: dict[tuple[Factor, Stage], int] = {}
    with_part: list[list[int]] = [[], [], []]
    first = 0
    for p, (row, term) in enumerate(zip(table, terms, strict=True)):
        row["first"], row["last"], row["stage"] = first, first + len(term.factors), term.stage
        row["sparse"], row["dense"], row["scalar"], row["stale"] = term.is_sparse, term.is_dense, not term.varying, True
        row["lone"] = first + term.factors.index(term.varying[0]) if len(term.varying) == 1 else -1
        has_dyad = term.is_dense or any(factor.dyad for factor in term.varying)
        has_sides = not (term.is_sparse or term.is_dense)
        for factor in term.factors:
            # In the choice of a receiver, what belongs to the sender alone is standardised over senders.
            stage = term.stage if term.stage != Stage.RECEIVER or factor.receiver or factor.dyad else Stage.SENDER
            spread = spreads.setdefault((factor, stage), len(spreads)) if factor.scaling == "std" else -1
            _describe(factors[first], factor, numbers, stage, spread)
            for side, slot in ((SENDER, "sender"), (RECEIVER, "receiver")):
                if (register := factors[first][slot]) >= 0:
                    registers["parts"][register, side] |= has_sides
                    linear = row["lone"] >= 0 and factor.combine == Combine.SUM and factor.scaling != "log"
                    registers["slots"][register, side] |= has_dyad and not linear
            first += 1
        for side, slot in ((SENDER, "sender"), (RECEIVER, "receiver")):
            if has_sides and any(getattr(factor, slot) for factor in term.varying):
                with_part[side].append(p)
        if has_dyad:
            with_part[DYAD].append(p)
    part_start = np.cumsum([1, *map(len, with_part)]).tolist()
    for kind, members in enumerate(with_part):
        table["parts"][members, kind] = np.arange(part_start[kind], part_start[kind + 1])
    return factors, table, np.array([-1, *(p for members in with_part for p in members)]), part_start


def _describe(row: np.void, factor: Factor, numbers: dict[tuple[Source, int], int], stage: Stage, spread: int) -> None:
    for name in ("sign", "gain", "unit", "half_life", "combine", "level"):
        row[name] = getattr(factor, name)
    for slot, scope in _SLOTS.items():
        row[slot] = numbers.get((getattr(factor, slot), scope), -1)
    row["log"], row["scalar"], row["stage"], row["spread"] = factor.scaling == "log", factor.is_scalar, stage, spread


def outside_changes(program: Program, start: float, end: float) -> Array:
    """Every change of the risk set and of attributes up to `end`, in time order."""
    events, risk = program.model.events, program.model.risk
    roster, actors = events.roster, np.arange(len(events.roster))
    pieces = []

    def add(register: int, time: object, value: object, sender: object = 0, receiver: object = 0) -> None:
        piece = np.zeros(np.broadcast(time, value, sender).size, layout.SCHEDULED)  # type: ignore[arg-type]
        piece["time"], piece["value"], piece["register"] = time, value, register
        piece["sender"], piece["receiver"] = sender, receiver
        pieces.append(piece)

    senders = roster.spells_as(SENDER) if program.model.chooses_dyads else risk.sender_spells(events)
    for register, spells in ((layout.SENDS, senders), (layout.RECEIVES, roster.spells_as(RECEIVER))):
        add(register, spells.enter, 1.0, spells.owner)
        add(register, spells.leave, 0.0, spells.owner)
    if program.lists_all:
        ends = np.array(risk.dyads(events))
        for pairs in (ends,) if events.directed else (ends, ends[::-1]):
            if risk.spells is None:
                add(layout.ALLOWED, -np.inf, 1.0, *pairs)
            else:
                ending = risk.spells.where(np.isfinite(risk.spells.leave))
                add(layout.ALLOWED, risk.spells.enter, 1.0, *pairs[:, risk.spells.owner])
                add(layout.ALLOWED, ending.leave, 0.0, *pairs[:, ending.owner])
    elif not (events.self_loops or roster.two_mode):
        add(layout.ALLOWED, -np.inf, 0.0, actors, actors)
    times, dyads, others = risk.sizes(events)
    add(layout.DYADS_AT_RISK, times, dyads)
    add(layout.OTHERS, times, others)
    for attribute, register in program.attributes.items():
        found = changes(events, attribute.kind, attribute.name, attribute.categorical, start, end)
        add(register, found.time, found.value, found.sender, found.receiver)
    schedule = np.concatenate(pieces, dtype=layout.SCHEDULED)
    schedule = schedule[np.argsort(schedule["time"], kind="stable")]
    schedule["time"] = events.clock.next_tick(schedule["time"])
    return schedule[schedule["time"] <= end]
