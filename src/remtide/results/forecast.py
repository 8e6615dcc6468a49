"""A forecast, and its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from remtide.data.events import Events
from remtide.data.roster import RECEIVER, SENDER
from remtide.likelihoods.building import program_of
from remtide.prediction.drawing import Drawing, Outcomes
from remtide.prediction.origin import Origin
from remtide.prediction.scenarios import Scenario, model_under
from remtide.prediction.scores import sparse_summary, summarise
from remtide.prediction.simulation.bounds import FEEDBACK, Feedback
from remtide.prediction.simulation.replicas import as_events
from remtide.report.text import Shown, Summary
from remtide.results.shared import computing, crossed
from remtide.statespace.run import Run
from remtide.support import limits
from remtide.support.aliases import Executor
from remtide.support.arrays import Array, generator, tail
from remtide.support.errors import RemtideError, check_choice, check_count, option, plural
from remtide.support.progress import notice

if TYPE_CHECKING:
    from remtide.report.canvas import Figure

Role: TypeAlias = Literal["sender", "receiver", "either"]

_SIDES = {"sender": SENDER, "receiver": RECEIVER}
_LEAST_OVERSHOOT_NAMED = 0.005  # below it, the factor would be shown as 1.00
_BYTES_PER_NUMBER = 3 * 8  # the paths are copied twice while they are drawn


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Shown):
    """Simulated futures.

    Its tables cover the whole batches of the horizon. `remainder` is the rest of the last batch that was observed.
    """

    _run: Run
    _events: Events  # with the scenario's actors and attributes
    _origin: Origin
    _drawing: Drawing
    _outcomes: Outcomes
    feedback: Feedback

    @property
    def _starts(self) -> pl.Series:
        return self._events.clock.stamps(self._origin.batches["start"][1:], "start")

    @property
    def _terms(self) -> list[str]:
        model = self._run.model
        return model.specification.names

    @property
    def _draws(self) -> int:
        return len(self._outcomes.draws)

    @property
    def _is_half_filled(self) -> bool:
        return bool(self._origin.segments["batch"][0] == 0)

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
        """The share of simulated events whose dyad's rate the bound had lowered."""
        return self._outcomes.bounded_share

    @property
    def exploded(self) -> dict[str, int]:
        """How many draws were stopped, by the term that added most to the rate."""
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
        return pl.DataFrame({"start": self._starts, **summarise(self.count_draws, level)})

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
        table = pl.DataFrame({"start": start, **summarise(self._outcomes.counts[:, :1], level)})
        return table if self._is_half_filled else table.clear()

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
        roster = self._events.roster
        sides = [role] if role != "either" and self._events.directed else list(_SIDES)
        simulated = self._simulated()
        taking_part = pl.concat([simulated.select("draw", "batch", actor=side) for side in sides])
        found = self._tally(taking_part, ["actor"], by_batch, level)

        # Actors whom no draw reached get rows of zeros.
        could_take_part = roster.roles[[_SIDES[side] for side in sides]].any(axis=0)
        everyone = pl.DataFrame({"actor": np.flatnonzero(could_take_part).astype(np.int32)})
        if by_batch:
            batches = pl.DataFrame({"batch": np.arange(self._origin.horizon, dtype=np.int32)})
            everyone = batches.join(everyone, how="cross", maintain_order="left_right")
        found = everyone.join(found, on=everyone.columns, how="left", maintain_order="left").fill_null(0)
        return self._dated(found.with_columns(roster.names.gather(found["actor"])))

    def dyads(self, by_batch: bool = True, level: float = 0.95) -> pl.DataFrame:
        """The events that each dyad has. Dyads that no draw reached are left out.

        Args:
            by_batch: If False, the whole horizon is taken together.
            level: Of the intervals.

        Returns:
            A table of start, sender, receiver, mean, median, lower, upper, and `active`, the chance of at least one
            event.

        Example:
            >>> forecast.dyads(by_batch=False).columns[:3]
            ['sender', 'receiver', 'mean']
        """
        found = self._tally(self._simulated(), ["sender", "receiver"], by_batch, level)
        names = self._events.pair_names(found["sender"].to_numpy(), found["receiver"].to_numpy())
        return self._dated(found.with_columns(names))

    def _simulated(self) -> pl.DataFrame:
        """draw, batch, sender and receiver of every event of the horizon's whole batches."""
        outcomes = self._outcomes.draws
        counts = np.array([outcome.counts for outcome in outcomes])
        draws, batches = (
            np.repeat(index.ravel().astype(np.int32), counts.ravel()) for index in np.indices(counts.shape)
        )
        senders, receivers = np.hstack([outcome.ends for outcome in outcomes])
        table = pl.DataFrame({"draw": draws, "batch": batches - 1, "sender": senders, "receiver": receivers})
        return table.filter(pl.col("batch") >= 0)

    def _tally(self, events: pl.DataFrame, keys: list[str], by_batch: bool, level: float) -> pl.DataFrame:
        if by_batch:
            keys = ["batch", *keys]
        return sparse_summary(events.group_by("draw", *keys).len("count"), keys, self._draws, level).sort(keys)

    def _dated(self, table: pl.DataFrame) -> pl.DataFrame:
        if "batch" not in table.columns:
            return table
        return table.select(self._starts.gather(table["batch"]), pl.exclude("batch"))

    @computing
    def history(self, draw: int = 0) -> Events:
        """One draw's events. They are simulated again from its seed.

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
        batches = plural(self._origin.horizon, "batch", "batches")
        sentences = [f"Forecast of {batches} from {self._draws:,} draws, with 95% intervals.", feedback[self.feedback]]
        if abs(self._drawing.overshoot) >= _LEAST_OVERSHOOT_NAMED:
            factor = np.exp(-self._drawing.overshoot)
            sentences.append(
                f"Rates were multiplied by {factor:.2f}, so that simulating the last batch agrees with its fit."
            )
        if (rest := round(self._outcomes.counts[:, 0].mean())) > 0:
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
        from remtide.report import canvas, plots

        shown = check_count("past", past)
        time = canvas.TimeAxis(self._events.clock, np.concatenate([self._run.table[-shown:], self._origin.batches[1:]]))
        fans = [self.counts(level) for level in plots.FAN_LEVELS]
        return plots.counts_and_forecast(time, self._run.counts[-shown:], fans, self._is_half_filled)


def make_forecast(
    run: Run,
    horizon: int,
    draws: int,
    seed: int | None,
    feedback: Feedback,
    n_events: int | Sequence[int] | None,
    scenario: Scenario,
    executor: Executor | None,
) -> Forecast:
    check_choice("feedback", feedback, FEEDBACK)
    draws = check_count("draws", draws, 1, limits.DRAWS)
    rng = generator(seed)
    specification = run.model.specification
    if n_events is not None and not specification.is_ordinal:
        raise RemtideError(
            f"With interval timing the model itself says how many events there are. Leave out {option('n_events')}."
        )
    events = scenario.events_after(run.model)
    origin = Origin.after(run, horizon, events.observation)
    limits.require_memory(
        _BYTES_PER_NUMBER * draws * horizon * (specification.size + 2),
        f"{draws:,} draws of {horizon:,} batches",
        "Ask for fewer.",
    )
    given = origin.given_counts(n_events) if specification.is_ordinal else None
    set_values = scenario.set_values(specification, horizon)
    state = origin.state.under(program_of(model_under(run.model, events, origin.batches["end"][-1])))

    paths = origin.paths(run.dynamics, run.observations, run.phase, draws, rng)
    drawing = Drawing.of(origin, paths, rng, feedback, given, state, set_values)
    found = Forecast(run, events, origin, drawing, drawing.run(executor), feedback)
    if found.warning:
        notice(found.warning)
    return found
