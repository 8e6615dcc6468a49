"""A specification's terms as the tables that kernels interpret, so that no formula compiles anything."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from remtide.data.network import Network
from remtide.data.risk import RiskSet
from remtide.effects.columns import BENDING, Attribute, Combine, Given, Memory, Phase, Rule, Term, Timer, Tracker
from remtide.effects.specification import Specification
from remtide.engine.factor_tables import END_CLOCK, SCOPE_OF, FactorTables, RegisterNumbers, reads_end_clock
from remtide.engine.kernels import layout, successions
from remtide.engine.kernels.layout import ACTOR, DYAD, NETWORK, RECEIVER, SENDER
from remtide.engine.motion import Motion
from remtide.engine.pairing import Pairing, reads_only_attributes
from remtide.support import limits
from remtide.support.arrays import Array
from remtide.support.errors import option
from remtide.support.parallel import thread_count

_SIDES = {SENDER: "sender", RECEIVER: "receiver"}
_RULES_WITH_A_SUPPORT = (Rule.RANK, Rule.PATHS, Rule.CYCLES, Rule.PARTNERS)
_BUILT_IN_SCOPES = (ACTOR, ACTOR, DYAD, NETWORK, NETWORK)  # of SENDS, RECEIVES, ALLOWED, DYADS_AT_RISK and OTHERS
# In its unit, the time that an event has lasted moves on at these ages.
_ELAPSED_STEPS = (0.0, *(2 ** (half / 2) for half in range(-12, 49)))

# What a listed dyad takes besides its numbers. The arrays that grow by doubling are counted half full.
_GRAPH_BYTES = 80
_MARK_BYTES = 24
_LOG_BYTES = 48
_SCHEDULE_BYTES = 100
_LEDGER_BYTES_PER_COLUMN = 48
_SUM_BYTES_PER_COLUMN = 64
_FEW_THREADS = 4


@dataclass(frozen=True, eq=False)
class Program:
    """The record types of the tables are in `kernels.layout`."""

    specification: Specification
    network: Network
    risk: RiskSet
    setup: Array  # [1] of SETUP
    registers: Array
    trackers: Array
    factors: Array
    pieces: Array
    terms: Array
    part_term: Array  # [part]: the term that it belongs to, and -1 for the constant
    attributes: dict[Attribute | Timer | Given, int]  # each one's register
    functions: dict[int, Tracker]  # those that follow a function of the history, by their row among the trackers
    networks: dict[int, str]  # the attribute of dyads that fills each support which holds a network
    lists_all: bool  # every dyad that is at risk has a slot
    holds: int  # as in the history's status
    pairing: Pairing | None  # of the dense terms, if it spares listing every dyad

    @property
    def spreads(self) -> int:
        """How many factors are standardised."""
        return int(self.factors["spread"].max(initial=-1)) + 1

    @property
    def bytes_per_slot(self) -> int:
        """For the history with its log, and each thread's view of it."""
        return self.bytes_per_stored_slot + _LOG_BYTES + thread_count() * self._view_bytes

    @property
    def bytes_per_stored_slot(self) -> int:
        """For the history alone."""
        return _GRAPH_BYTES + 8 * int((self.registers["scope"] == DYAD).sum())

    @property
    def bytes_per_account(self) -> int:
        """What robust errors and random effects take for a slot besides: the threads' ledgers, and sums of them."""
        return (1 + len(self.terms)) * (thread_count() * _LEDGER_BYTES_PER_COLUMN + _SUM_BYTES_PER_COLUMN)

    @property
    def thread_advice(self) -> str:
        return " Fewer threads (REMTIDE_THREADS) need less." if thread_count() > _FEW_THREADS else ""

    @property
    def bytes_per_copied_slot(self) -> int:
        """For a history and one view of it, as each draw of a simulation has."""
        return _GRAPH_BYTES + self._view_bytes

    @property
    def _view_bytes(self) -> int:
        of_dyads = len(self.part_term) - int(self.setup["part_start"][0, DYAD]) + 1
        numbers = int((self.registers["scope"] == DYAD).sum()) + of_dyads
        return _MARK_BYTES + 8 * numbers

    @cached_property
    def motion(self) -> Motion:
        return Motion.of(self.specification.terms)

    @property
    def moves(self) -> bool:
        """Whether some term moves with time alone, so that every step changes every dyad."""
        return any(factor.moves for term in self.specification.terms for factor in term.all_factors)

    @property
    def feeds_back(self) -> bool:
        """Whether events change any statistic. Some trackers only keep the time, or who is at risk."""
        return bool((follows_events(self.trackers) & ~np.isin(self.trackers["rule"], (Rule.CLOCK, Rule.HOLD))).any())

    @property
    def ordinal(self) -> bool:
        return bool(self.setup["ordinal"][0])

    def weights_of(self, steps: Array) -> Array:
        """[step]: what its total rate counts for, which is its exposure, or with ordinal timing its events."""
        return steps["count" if self.ordinal else "exposure"].astype(float)

    def conditional(self) -> "Program":
        """The same terms, judged only on who had each event, given that there was one."""
        setup = self.setup.copy()
        setup["ordinal"] = True
        return replace(self, setup=setup)

    def listing(self) -> "Program":
        """The same terms, for uses that take an unlisted dyad's rate for its sender's weight times its receiver's."""
        return compile_program(self.specification, self.network, self.risk, may_pair=False) if self.pairing else self

    def by_row(self) -> "Program":
        """The same terms, for reading one sender's dyads at a time."""
        setup = self.setup.copy()
        setup["by_row"] = True
        return replace(self, setup=setup)


def follows_events(trackers: Array) -> Array:
    """[tracker]: False for those that only read networks, whose windows no event ever enters."""
    return np.isfinite(trackers["enter"])


def compile_program(
    specification: Specification, network: Network, risk: RiskSet, sampled: bool = False, may_pair: bool = True
) -> Program:
    """With `sampled`, only given dyads will be read, so a dense term does not need all of them listed."""
    terms = specification.terms
    dense = [term for term in terms if term.is_dense]
    can_be_sampled = not any(
        factor.scaling == "std" and not factor.is_additive for term in dense for factor in term.all_factors
    )
    lists_those_at_risk = risk.pairs is not None or specification.models_ends
    pairing = Pairing.of(dense, network) if may_pair and not lists_those_at_risk else None
    if pairing or (sampled and can_be_sampled):
        dense = []
    lists_all = bool(dense) or lists_those_at_risk

    numbers = _register_numbers(terms)
    sources = [*dict.fromkeys(source for source, _ in numbers if isinstance(source, Tracker)), Tracker(Rule.CLOCK)]
    if network.lasting:
        sources.append(Tracker(Rule.HOLD, Memory(phase=Phase.ONGOING)))
    trackers, registers, networks = _trackers_and_registers(sources, numbers, lists_all)
    trackers = _with_steps_of_elapsed_time(trackers, sources)
    holds = len(registers) if network.lasting else 0
    if network.lasting:
        registers = np.concatenate([registers, _registers_of_holds(registers)], dtype=layout.REGISTER)
    factor_table, pieces, term_table = FactorTables.of(terms, numbers)
    term_table["paired"] = term_table["dense"] & bool(pairing)
    _note_what_registers_feed(terms, numbers, registers)
    for attribute in pairing.attributes if pairing else ():
        registers["parts"][numbers[attribute, ACTOR]] = True  # a change moves the actor to other channels
    part_term, part_start = _number_parts(terms, term_table)

    setup = np.zeros(1, layout.SETUP)
    setup["actors"] = len(network.roster)
    setup["layers"] = specification.layers
    setup["part_start"] = part_start
    setup["pair_parts"] = term_table["paired"].sum()
    of_dyads = (factor for term in terms if _has_part(term, DYAD) for factor in term.all_factors)
    setup["dyads_read_actors"] = any(factor.sender or factor.receiver for factor in of_dyads)
    setup["held_clock"] = np.nan
    setup["recent_since"] = np.inf
    setup["unlisted_at_risk"] = not lists_all
    setup["directed"] = network.directed
    setup["ordinal"] = specification.is_ordinal
    setup["first_stage"] = specification.choices[0].stage
    setup["last_stage"] = specification.choices[-1].stage
    setup["full_risk_set"] = risk.pairs is None and not network.lasting
    setup["lasting"] = network.lasting
    setup["by_row"] = not specification.chooses_dyads
    setup["all_present"] = network.roster.always_present and not network.lasting
    attributes = {source: number for (source, _), number in numbers.items() if not isinstance(source, Tracker)}
    functions = {row: tracker for row, tracker in enumerate(sources) if tracker.function}
    program = Program(
        specification,
        network,
        risk,
        setup,
        registers,
        trackers,
        factor_table,
        pieces,
        term_table,
        part_term,
        attributes,
        functions,
        networks,
        lists_all,
        holds,
        pairing,
    )
    if dense and not specification.models_ends:
        _require_room_to_list_all(program, dense, can_be_sampled and len(specification.choices) == 1, may_pair)
    return program


def _require_room_to_list_all(program: Program, dense: list[Term], can_be_sampled: bool, is_for_a_fit: bool) -> None:
    term = next((each for each in dense if not reads_only_attributes(each)), dense[0])
    needs_it = "" if is_for_a_fit else " to simulate or forecast"
    dyads = program.risk.size(program.network)
    if not program.network.directed:
        dyads *= 2  # a pair is listed both ways
    way_out = f"Leave the term out, or list fewer dyads with {option('risk_set')}."
    if can_be_sampled and is_for_a_fit:
        way_out += f" A static fit can also sample them with {option('controls')}."
    limits.require_memory(
        dyads * (program.bytes_per_slot + program.bytes_per_account + _SCHEDULE_BYTES),
        f"{term.label} does not split by sender and receiver, so all {dyads:,} dyads must be listed{needs_it}. That",
        way_out + program.thread_advice,
    )


def _register_numbers(terms: tuple[Term, ...]) -> RegisterNumbers:
    """Terms that read the same source share its register."""
    numbers: RegisterNumbers = {}
    for factor in (factor for term in terms for factor in term.all_factors):
        sources = [(getattr(factor, field), scope) for field, scope in SCOPE_OF.items()]
        sources += [(tracker.attribute, ACTOR) for tracker in factor.trackers]
        sources.append((END_CLOCK if reads_end_clock(factor) else None, NETWORK))
        for source, scope in sources:
            if source:
                numbers.setdefault((source, scope), len(_BUILT_IN_SCOPES) + len(numbers))
    return numbers


def _trackers_and_registers(
    sources: list[Tracker], numbers: RegisterNumbers, lists_all: bool
) -> tuple[Array, Array, dict[int, str]]:
    """The two tables, and `Program.networks`."""
    # Each register is its scope, the value of a blank, and whether any factor reads it.
    registers = [(scope, 0.0, True) for scope in _BUILT_IN_SCOPES]
    registers[layout.ALLOWED] = (DYAD, float(not lists_all), True)
    for source, scope in numbers:
        blank = 0.0
        if isinstance(source, Tracker):
            blank = -np.inf if source.rule in (Rule.STAMP, Rule.CLOCK) else source.without_partners
        registers.append((scope, blank, True))

    trackers = np.zeros(len(sources), layout.TRACKER)
    networks: dict[int, str] = {}
    for row, tracker in zip(trackers, sources, strict=True):
        for name in ("rule", "at_sender", "at_receiver", "flip", "flip_second", "unique"):
            row[name] = getattr(tracker, name)
        of_events = next((leg for leg in tracker.legs if not leg.network), Memory(enter=np.inf))
        for name in ("half_life", "enter", "leave", "phase", "duration_unit"):
            row[name] = getattr(of_events, name)
        if of_events.phase == Phase.ONGOING:
            row["leave"] = 0.0  # after its end
        row["type"], row["second_type"] = (layout.NO_EVENTS if leg.network else leg.type for leg in tracker.legs)
        for name, scope in (("actor", ACTOR), ("dyad", DYAD), ("network", NETWORK)):
            row[name] = numbers.get((tracker, scope), -1)
        row["attribute"] = numbers[tracker.attribute, ACTOR] if tracker.attribute else -1
        row["epoch"] = -np.inf if tracker.memory.half_life else 0.0
        supports = dict.fromkeys(tracker.legs, -1)
        if tracker.rule in _RULES_WITH_A_SUPPORT or tracker.unique or tracker.reads_a_network:
            for leg in supports:
                supports[leg] = len(registers)
                registers.append((DYAD, -np.inf if tracker.rule == Rule.RANK else 0.0, False))
        if tracker.rule == Rule.FOLLOWS:
            supports[tracker.memory] = len(registers)
            registers += [(scope, blank, False) for scope, blank in successions.REGISTERS]
        row["support"], row["second_support"] = (supports[leg] for leg in tracker.legs)
        networks |= {support: leg.network for leg, support in supports.items() if leg.network}

    table = np.zeros(len(registers), layout.REGISTER)
    table["scope"], table["fill"], table["read"] = zip(*registers, strict=True)
    table["parts"][layout.SENDS, SENDER] = True
    table["parts"][layout.RECEIVES, RECEIVER] = True
    return trackers, table, networks


def _with_steps_of_elapsed_time(trackers: Array, sources: list[Tracker]) -> Array:
    """A tracker of the time elapsed is followed by one more for each of its steps, which write the same register."""
    added = [trackers]
    for row, tracker in zip(trackers, sources, strict=True):
        if tracker.rule == Rule.ELAPSED:
            steps = np.repeat(row, len(_ELAPSED_STEPS) - 1)
            steps["elapsed"] = _ELAPSED_STEPS[1:]
            steps["enter"] = tracker.unit * steps["elapsed"]
            added.append(steps)
    return np.concatenate(added, dtype=layout.TRACKER)


def _registers_of_holds(registers: Array) -> Array:
    """Where events last: SENDS, RECEIVES and ALLOWED as they would be if none were going on, then HELD and BUSY."""
    added = np.zeros(layout.BUSY + 1, layout.REGISTER)
    added["scope"] = (ACTOR, ACTOR, DYAD, DYAD, ACTOR)
    added["fill"][layout.ALLOWED] = registers["fill"][layout.ALLOWED]
    return added


def _has_part(term: Term, kind: int) -> bool:
    """Whether a term has a part of the SENDER, of the RECEIVER or of the DYAD."""
    if kind == DYAD:
        return term.is_dense or any(factor.reads("dyad") for factor in term.varying)
    if term.is_sparse or term.is_dense:
        return False
    return any(factor.reads(_SIDES[kind]) for factor in term.varying)


def _note_what_registers_feed(terms: tuple[Term, ...], numbers: RegisterNumbers, registers: Array) -> None:
    """A change to an actor's value outdates the actor's own part, or the parts of all its listed dyads."""
    for term in terms:
        for factor in term.all_factors:
            # In a plain sum, what listing a dyad adds does not depend on the actors' values.
            is_plain_sum = term.varying == (factor,) and factor.combine == Combine.SUM and factor.scaling not in BENDING
            for side, field in _SIDES.items():
                if source := getattr(factor, field):
                    register = numbers[source, ACTOR]
                    registers["parts"][register, side] |= _has_part(term, side)
                    registers["slots"][register, side] |= _has_part(term, DYAD) and not is_plain_sum


def _number_parts(terms: tuple[Term, ...], term_table: Array) -> tuple[Array, list[int]]:
    """After the constant come the senders' parts, the receivers' and the dyads', paired ones first.

    Each term is told its own.

    Returns:
        Each part's term; and where each kind of part begins, followed by the number of parts.
    """
    part_term = [-1]
    part_start = [1]
    for kind in (SENDER, RECEIVER, DYAD):
        for position in np.argsort(~term_table["paired"], kind="stable").tolist():
            if _has_part(terms[position], kind):
                term_table["parts"][position, kind] = len(part_term)
                part_term.append(position)
        part_start.append(len(part_term))
    return np.array(part_term), part_start
