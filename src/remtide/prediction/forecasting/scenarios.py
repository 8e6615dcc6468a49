"""Futures that differ from the past by the user's choice: other attributes, fewer actors, or set coefficients."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from remtide.data.appending import with_intervals, with_later_tables
from remtide.data.attributes import attribute_names, find_attribute
from remtide.data.events import Events
from remtide.data.side_tables import SideTables, read_for
from remtide.effects.columns import Attribute
from remtide.effects.model import Model, carried_over
from remtide.effects.specification import Specification
from remtide.engine.program import Program
from remtide.io.names import as_names
from remtide.support.aliases import ActorNames, Intervals
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, listing


@dataclass(frozen=True)
class Scenario:
    """The fields are the options of `DynamicFit.forecast`."""

    set_coef: Mapping[str, float | Sequence[float]]
    remove: ActorNames
    tables: SideTables
    during: Intervals | None

    def events_after(self, model: Model) -> Events:
        """The model's events, with what the scenario says of the time after its period."""
        since = model.period.end
        events = with_later_tables(with_intervals(model.events, since, self.during), self.tables, since)
        names = [self.remove] if isinstance(self.remove, str | int | numbers.Number) else list(self.remove)
        if not names:
            return events
        roster = events.roster
        known = roster.names.gather(roster.require(as_names(pl.Series(names, strict=False)), None, "remove"))
        # In a two-mode network, one name can be both a sender's and a receiver's.
        return replace(events, roster=roster.leaving(np.flatnonzero(roster.names.is_in(known.implode())), since))

    def notes(self, model: Model, program: Program) -> list[str]:
        """What in the tables may be a slip, since it would look like a scenario without effect.

        `program` is the model's, under the scenario.
        """
        notes = []
        if len(newcomers := program.network.roster.names[len(model.events.roster) :]):
            notes.append(f"the scenario adds actors who are not in the data: {listing(newcomers, 4)}.")
        if program.functions:  # they may read any attribute
            return notes
        read = {(each.kind, each.name) for each in program.attributes if isinstance(each, Attribute)}
        read |= {("dyads", name) for name in program.networks.values()}
        for kind, source in self.tables.items():
            names = [] if source is None else attribute_names(read_for(model.events, kind, source), kind)
            columns = attribute_names(program.network.tables.get(kind), kind)
            used = {find_attribute(name, columns) for of_kind, name in read if of_kind == kind}
            if unused := [name for name in names if name not in used]:
                notes.append(
                    f"the formula does not read {listing(unused)} of the scenario's {kind}, which changes nothing."
                )
        return notes

    def set_values(self, specification: Specification, horizon: int) -> dict[int, Array]:
        """By the coefficient's position, its value in the rest of the last batch and in each batch ahead."""
        found = {}
        for name, value in self.set_coef.items():
            values = np.atleast_1d(value)
            if (
                values.dtype.kind not in "iuf"
                or values.shape not in ((1,), (horizon,))
                or not np.isfinite(values).all()
            ):
                raise RemtideError(f"set_coef must give {name!r} one number, or one for each of the {horizon} batches.")
            found[specification.position(name, "set_coef")] = np.append(values[0], np.broadcast_to(values, horizon))
        return found


def model_under(model: Model, events: Events, end: float) -> Model:
    """The model on a scenario's events, for forecasts up to `end`."""
    return replace(model, events=events, specification=carried_over(model.specification, events.network, end))
