"""A forecast, and its tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.prediction.forecasting.calibrated import Calibrated
from remtide.prediction.forecasting.drawing import Drawing
from remtide.prediction.forecasting.origin import Origin
from remtide.prediction.forecasting.outcomes import Outcomes
from remtide.prediction.forecasting.tallies import actor_table, dyad_table, dyads_to_list
from remtide.prediction.scores import summarise
from remtide.prediction.simulation.bounds import Feedback
from remtide.prediction.simulation.replicas import as_events
from remtide.report.text import Shown, Summary
from remtide.results.shared import computing, crossed
from remtide.statespace.run import Run
from remtide.support.aliases import DyadSource
from remtide.support.arrays import Array, tail
from remtide.support.errors import check_choice, check_count, plural

if TYPE_CHECKING:
    from remtide.report.canvas import Figure

Role: TypeAlias = Literal["sender", "receiver", "either"]


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Shown):
    """Simulated futures.

    Its tables cover the whole batches of the horizon. `remainder` is the rest of the last batch that was observed.
    """

    _events: Events  # with the scenario's actors and attributes
    _origin: Origin
    _drawing: Calibrated | Drawing
    _outcomes: Outcomes
    feedback: Feedback
    _source: Run | None = None  # that of the fit which made it

    @property
    def _run(self) -> Run:
        return self._origin.run

    @property
    def _starts(self) -> pl.Series:
        return self._events.clock.stamps(self._origin.batches["start"][1:], "start")

    @property
    def _terms(self) -> list[str]:
        model = self._run.model
        return model.specification.names

    @property
    def _draws(self) -> int:
        return len(self._outcomes.made)

    @property
    def count_draws(self) -> Array:
        """[draw, batch]: the number of events."""
        return self._outcomes.counts[:, 1:]

    @property
    def coef_draws(self) -> Array:
        """[draw, batch, term]: the coefficients."""
        return self._drawing.paths[:, 1:]

    @property
    def bounded_share(self) -> float:
        """The share of the drawn totals that were lowered to five times the highest rate observed."""
        return self._outcomes.bounded_share

    @property
    def exploded(self) -> dict[str, int]:
        """How many draws were stopped, by the term that added most to the rate, or the scenario that raised it."""
        return dict(self._outcomes.exploded)

    def counts(self, level: float = 0.95) -> pl.DataFrame:
        """The events in each batch.

        Args:
            level: Of the intervals.

        Returns:
            A table of start, mean, median, lower and upper.

        Example:
            >>> forecast.counts().height
            4
        """
        return self._counts_table(self._starts, slice(1, None), level)

    def _counts_table(self, starts: pl.Series, batches: slice, level: float) -> pl.DataFrame:
        outcomes = self._outcomes
        columns = summarise(outcomes.counts[:, batches], level, outcomes.is_exploded[:, batches])
        return pl.DataFrame({"start": starts, **columns}, nan_to_null=True)

    def remainder(self, level: float = 0.95) -> pl.DataFrame:
        """The events still to come in a half-filled last batch.

        Args:
            level: Of the interval.

        Returns:
            One row like those of `counts`, or none if the last batch is whole.

        Example:
            >>> forecast.remainder().columns
            ['start', 'mean', 'median', 'lower', 'upper']
        """
        model = self._run.model
        start = self._events.clock.stamps(np.array([model.period.end]), "start")
        table = self._counts_table(start, slice(1), level)
        return table if self._origin.is_half_filled else table.clear()

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """The coefficients in each batch.

        Args:
            level: Of the intervals.

        Returns:
            A table of start, term, estimate, std_error, lower and upper.

        Example:
            >>> forecast.coefficients().height
            12
        """
        lower, upper = np.quantile(self.coef_draws, [tail(level), 1 - tail(level)], axis=0)
        columns = {
            "estimate": self.coef_draws.mean(axis=0),
            "std_error": self.coef_draws.std(axis=0),
            "lower": lower,
            "upper": upper,
        }
        return crossed(self._starts, pl.Series("term", self._terms), columns)

    def actors(self, role: Role = "sender", by_batch: bool = True, level: float = 0.95) -> pl.DataFrame:
        """The events that each actor has.

        Args:
            role: "sender", "receiver" or "either".
            by_batch: If False, the whole horizon is taken together.
            level: Of the intervals.

        Returns:
            A table of start, actor, mean, median, lower, upper, and `active`, the chance of at least one event.

        Example:
            >>> forecast.actors("either", by_batch=False).height == len(events.actors)
            True
        """
        check_choice("role", role, get_args(Role))
        table = actor_table(self._outcomes, self._events, role, by_batch, level)
        return self._dated(table.with_columns(self._events.roster.names.gather(table["actor"])))

    @computing
    def dyads(
        self, by_batch: bool = True, level: float = 0.95, *, top: int | None = None, pairs: DyadSource | None = None
    ) -> pl.DataFrame:
        """The events that each dyad has.

        Every dyad that is at risk within the horizon is listed, if that makes at most 5 million rows. Beyond that,
        the 100,000 likeliest are.

        Args:
            by_batch: If False, the whole horizon is taken together.
            level: Of the intervals.
            top: List only so many dyads, those with the highest chance of an event within the horizon.
            pairs: List only these, as a table of sender and receiver or a list of pairs.

        Returns:
            A table of start, sender, receiver, mean, median, lower, upper, and `active`, the chance of at least one
            event.

        Example:
            >>> forecast.dyads(by_batch=False, top=5).columns[:3]
            ['sender', 'receiver', 'mean']
        """
        calibrated = self._drawing if isinstance(self._drawing, Calibrated) else None
        tables = self._origin.horizon if by_batch else 1
        keys = dyads_to_list(self._outcomes, calibrated, self._events, self._origin, tables, top, pairs)
        table = dyad_table(self._outcomes, calibrated, keys, by_batch, level)
        names = self._events.pair_names(table["sender"].to_numpy(), table["receiver"].to_numpy())
        return self._dated(table.with_columns(names))

    def _dated(self, table: pl.DataFrame) -> pl.DataFrame:
        if "batch" not in table.columns:
            return table
        return table.select(self._starts.gather(table["batch"] - 1), pl.exclude("batch"))

    @computing
    def history(self, draw: int = 0) -> Events:
        """One draw's events, with their times. They are made anew from its seed.

        Args:
            draw: Its position, from 0.

        Returns:
            The events from the end of the data on.

        Example:
            >>> len(forecast.history(3)) >= forecast.count_draws[3].sum().item()
            True
        """
        made = self._drawing.one(check_count("draw", draw, 0, self._draws - 1))
        model = self._run.model
        return as_events(
            self._events, self._events.records[:0], made, model.period.end, self._origin.batches["end"][-1]
        )

    def histories(self) -> Iterator[Events]:
        """Every draw's events.

        Returns:
            The `history` of one draw after another, so that they need not all be in memory.

        Example:
            >>> len(next(forecast.histories())) == len(forecast.history(0))
            True
        """
        return map(self.history, range(self._draws))

    @property
    def warning(self) -> str:
        """Why the forecast may be too low, if there is a reason."""
        exploded = self._outcomes.exploded
        if not exploded:
            return ""
        blamed = ", ".join(f"{name} ({count})" for name, count in exploded.most_common())
        return (
            f"{exploded.total()} of {self._draws:,} draws exploded and were stopped; most to blame: {blamed}. "
            f"From there on they count as {self._outcomes.limit:,} events a batch in the medians and the limits, "
            "and the means are of the other draws alone, so both may be too low."
        )

    def _described(self) -> str:
        feedback = {
            "bounded": "Events were shared out by the formula and by each actor's and dyad's own record.",
            "held": "The formula alone was simulated, with statistics held as they are at the end of the data.",
            "free": "The formula alone was simulated, and its statistics ran free.",
        }
        batches = plural(self._origin.horizon, "batch", "batches")
        sentences = [f"Forecast of {batches} from {self._draws:,} draws, with 95% intervals.", feedback[self.feedback]]
        if self.feedback == "bounded" and not self._run.model.specification.is_ordinal:
            sentences.append("Their number follows from the past batches' counts.")
        if (rest := round(np.median(self._outcomes.counts[:, 0]))) > 0:
            sentences.append(f"The rest of the last batch adds about {plural(rest, 'event')} first.")
        return " ".join(sentences)

    def _findings(self) -> list[str | pl.DataFrame]:
        return [self._described(), self.counts(), self.warning]

    def summary(self) -> Summary:
        return Summary.of(*self._findings(), self._events.left_out_in_words())

    def plot(self, past: int = 150) -> "Figure":
        """A fan chart of the counts, after the observed ones.

        Args:
            past: The most observed batches to show.

        Returns:
            A matplotlib figure.

        Example:
            >>> forecast.plot(past=12).savefig("forecast.png")
        """
        from remtide.report import plots, time_axis

        shown = check_count("past", past)
        batches = np.concatenate([self._run.table[-shown:], self._origin.batches[1:]])
        time = time_axis.TimeAxis(self._events.clock, batches, self._events.observation)
        fans = [self.counts(level) for level in plots.FAN_LEVELS]
        return plots.counts_and_forecast(time, self._run.counts[-shown:], fans, self._origin.is_half_filled)
