"""A forecast, and its tables."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from remtide.data.appending import with_intervals, with_later_tables
from remtide.data.events import Events
from remtide.data.observation import Observation
from remtide.engine.program import compile_model
from remtide.engine.state import State
from remtide.io.names import as_names
from remtide.prediction.predictive import Drawing, Origin, Outcomes
from remtide.prediction.scores import sparse_summary, summarise
from remtide.prediction.simulation.bounds import FEEDBACK
from remtide.prediction.simulation.replicas import as_events
from remtide.report.text import Shown, Summary
from remtide.results.shared import computing, crossed
from remtide.statespace.run import Run
from remtide.support import limits
from remtide.support.arrays import Array, generator, tail
from remtide.support.errors import RemtideError, check_choice, check_count, plural
from remtide.support.progress import notice

if TYPE_CHECKING:
    from remtide.report.canvas import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Shown):
    """Simulated futures. Tables cover the whole batches of the horizon; `remainder` is the rest of the last one
    seen.
    """

    _run: Run
    _origin: Origin
    _drawing: Drawing
    _outcomes: Outcomes
    feedback: str

    @property
    def _events(self) -> Events:
        return self._drawing.simulator.state.program.model.events

    @property
    def _starts(self) -> pl.Series:
        return self._events.clock.stamps(self._origin.batches["start"][1:], "start")

    @property
    def count_draws(self) -> Array:
        """[draw, batch]"""
        return self._outcomes.counts[:, 1:]

    @property
    def coef_draws(self) -> Array:
        """[draw, batch, term]"""
        return self._drawing.paths[:, 1:]

    @property
    def bounded_share(self) -> float:
        """The share of simulated events whose dyad's rate the bound had lowered."""
        return self._outcomes.bounded_share

    @property
    def exploded(self) -> dict[str, int]:
        """How many draws were stopped, by the term that added most to the rate."""
        return dict(self._outcomes.exploded)

    def counts(self, level: float = 0.95) -> pl.DataFrame:
        """Events in each batch: start, mean, median, lower, upper."""
        return pl.DataFrame({"start": self._starts, **summarise(self.count_draws, level)})

    def remainder(self, level: float = 0.95) -> pl.DataFrame:
        """Events still to come in a half-filled last batch: one row like those of `counts`, or none."""
        start = self._events.clock.stamps(np.array([self._run.model.period.end]), "start")
        return pl.DataFrame({"start": start, **summarise(self._outcomes.counts[:, :1], level)}).head(
            int(self._half_filled)
        )

    @property
    def _half_filled(self) -> bool:
        return bool(self._origin.segments["batch"][0] == 0)

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """start, term, estimate, std_error, lower, upper"""
        lower, upper = np.quantile(self.coef_draws, [tail(level), 1 - tail(level)], axis=0)
        columns = {
            "estimate": self.coef_draws.mean(axis=0),
            "std_error": self.coef_draws.std(axis=0),
            "lower": lower,
            "upper": upper,
        }
        return crossed(self._starts, pl.Series("term", self._run.model.names), columns)

    def _simulated(self) -> pl.DataFrame:
        draws = self._outcomes.draws
        counts = np.array([draw.counts for draw in draws])
        numbers, batches = (
            np.repeat(index.ravel().astype(np.int32), counts.ravel()) for index in np.indices(counts.shape)
        )
        senders, receivers = np.hstack([draw.ends for draw in draws])
        return pl.DataFrame({"draw": numbers, "batch": batches - 1, "sender": senders, "receiver": receivers}).filter(
            pl.col("batch") >= 0
        )

    def _tally(self, events: pl.DataFrame, keys: list[str], by_batch: bool, level: float) -> pl.DataFrame:
        keys = ["batch"] * by_batch + keys
        return sparse_summary(events.group_by("draw", *keys).len("count"), keys, len(self._outcomes.draws), level).sort(
            keys
        )

    def _dated(self, table: pl.DataFrame) -> pl.DataFrame:
        return (
            table.select(self._starts.gather(table["batch"]), pl.exclude("batch"))
            if "batch" in table.columns
            else table
        )

    def actors(self, role: str = "sender", by_batch: bool = True, level: float = 0.95) -> pl.DataFrame:
        """Events that each actor has as "sender", "receiver" or "either": start, actor, mean, median, lower, upper,
        active.
        """
        check_choice("role", role, ("sender", "receiver", "either"))
        roster, simulated = self._events.roster, self._simulated()
        sides = [role] if role != "either" and self._events.directed else ["sender", "receiver"]
        found = self._tally(
            pl.concat([simulated.select("draw", "batch", actor=side) for side in sides]), ["actor"], by_batch, level
        )
        everyone = pl.DataFrame(
            {
                "actor": np.flatnonzero(roster.roles[[int(side == "receiver") for side in sides]].any(axis=0)).astype(
                    np.int32
                )
            }
        )
        if by_batch:
            everyone = pl.DataFrame({"batch": np.arange(len(self._starts), dtype=np.int32)}).join(
                everyone, how="cross", maintain_order="left_right"
            )
        found = everyone.join(found, on=everyone.columns, how="left", maintain_order="left").fill_null(0)
        return self._dated(found.with_columns(roster.names.gather(found["actor"])))

    def dyads(self, by_batch: bool = True, level: float = 0.95) -> pl.DataFrame:
        """start, sender, receiver, mean, median, lower, upper, and `active`, the chance of at least one event.

        Dyads that no draw reached are left out.
        """
        found = self._tally(self._simulated(), ["sender", "receiver"], by_batch, level)
        return self._dated(
            found.with_columns(self._events.pair_names(found["sender"].to_numpy(), found["receiver"].to_numpy()))
        )

    @computing
    def history(self, draw: int = 0) -> Events:
        """One draw's events, from the end of the data on. It is simulated again from its seed."""
        made = self._drawing.one(check_count("draw", draw, 0, len(self._outcomes.draws) - 1))
        return as_events(
            self._events, self._events.records[:0], made, self._run.model.period.end, self._origin.batches["end"][-1]
        )

    def histories(self) -> Iterator[Events]:
        return map(self.history, range(len(self._outcomes.draws)))

    @property
    def warning(self) -> str:
        if not self.exploded:
            return ""
        blamed = ", ".join(f"{name} ({count})" for name, count in self._outcomes.exploded.most_common())
        return (
            f"{sum(self.exploded.values())} of {len(self._outcomes.draws):,} draws exploded and were stopped; "
            f"most to blame: {blamed}. "
            f"They count as {self._outcomes.limit:,} events a batch from there on, "
            "so the mean and upper limit may be too low."
        )

    def _described(self) -> str:
        feedback = {
            "bounded": (
                "No dyad's rate could pass that of the busiest recent one; "
                f"this held back {self.bounded_share:.1%} of the events."
            ),
            "held": "Statistics were held as they are at the end of the data.",
            "free": "Statistics ran free.",
        }
        batches, draws = plural(len(self._starts), "batch", "batches"), len(self._outcomes.draws)
        sentences = [f"Forecast of {batches} from {draws:,} draws, with 95% intervals.", feedback[self.feedback]]
        if abs(self._drawing.overshoot) >= 0.005:
            factor = np.exp(-self._drawing.overshoot)
            sentences.append(
                f"Rates were multiplied by {factor:.2f}, so that simulating the last batch agrees with its fit."
            )
        if (rest := round(self._outcomes.counts[:, 0].mean())) > 0:
            sentences.append(f"The rest of the last batch adds about {plural(rest, 'event')} first.")
        return " ".join(sentences)

    def summary(self) -> Summary:
        return Summary.of(self._described(), self.counts(), self.warning, self._events.left_out_in_words())

    def plot(self, past: int = 150) -> "Figure":
        """A fan chart, after the counts of at most `past` batches."""
        from remtide.report import canvas, plots

        shown = check_count("past", past)
        time = canvas.TimeAxis(self._events.clock, np.concatenate([self._run.table[-shown:], self._origin.batches[1:]]))
        return plots.counts_and_forecast(
            time, self._origin.counts[-shown:], [self.counts(level) for level in plots.FAN_LEVELS], self._half_filled
        )


def make_forecast(
    run: Run,
    horizon: int,
    draws: int,
    seed: int | None,
    feedback: str,
    n_events: Any,
    set_coef: dict[str, Any],
    remove: Any,
    sources: dict[str, Any],
    during: Any,
    executor: Any,
) -> Forecast:
    check_choice("feedback", feedback, FEEDBACK)
    model, rng, draws = run.model, generator(seed), check_count("draws", draws, 1, limits.DRAWS)
    if n_events is not None and model.timing == "interval":
        raise RemtideError("With interval timing the model itself says how many events there are. Leave out n_events=.")
    observation = with_intervals(model.events, model.period.end, during).observation
    origin = Origin.after(run, horizon, observation)
    limits.require_memory(
        24.0 * draws * horizon * (len(model.names) + 2), f"{draws:,} draws of {horizon:,} batches", "Ask for fewer."
    )
    given = origin.given_counts(n_events) if model.timing == "ordinal" else None
    paths = origin.paths(run.dynamics, run.seen, run.table["phase"], draws, rng)
    held = {}
    for name, value in set_coef.items():
        values = np.atleast_1d(value)
        if values.dtype.kind not in "iuf" or values.shape not in ((1,), (horizon,)) or not np.isfinite(values).all():
            raise RemtideError(f"set_coef must give {name!r} one number, or one for each of the {horizon} batches.")
        held[model.position(name, "set_coef")] = np.append(values[0], np.broadcast_to(values, horizon))
    drawing = Drawing.of(
        origin,
        paths,
        rng,
        feedback,
        given,
        _scenario(origin.state, origin.batches["end"][-1], observation, remove, sources),
        held,
    )
    found = Forecast(run, origin, drawing, drawing.run(executor), feedback)
    if found.warning:
        notice(found.warning)
    return found


def _scenario(state: State, end: float, observation: Observation, remove: Any, sources: dict[str, Any]) -> State:
    model = state.program.model
    events = with_later_tables(replace(model.events, observation=observation), sources, model.period.end)
    names = [remove] if isinstance(remove, str | numbers.Number) else list(remove)
    if names:
        known = events.roster.names.gather(
            events.roster.require(as_names(pl.Series(names, strict=False)), None, "remove")
        )
        events = replace(
            events,
            roster=events.roster.leaving(np.flatnonzero(events.roster.names.is_in(known.implode())), model.period.end),
        )
    changed = replace(model, events=events)
    changed.require_terms_of(model, end)
    return state.under(compile_model(changed))
