"""What can be asked of any fit: residuals, goodness of fit and simulation."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from remtide.data.clock import Length
from remtide.data.events import Events
from remtide.data.period import Schedule
from remtide.effects.model import Model
from remtide.engine.parameters import Parameters
from remtide.engine.ranking import event_ranks, spread_out
from remtide.inference.residuals import exponential_test, rescaled_times, time_point_scores
from remtide.prediction.scores import recall
from remtide.prediction.simulation.replicas import STATISTICS, Stretch, goodness_of_fit, replica
from remtide.report.text import Shown, Summary
from remtide.results.shared import computing, crossed
from remtide.statespace.batches import Batches
from remtide.support import limits
from remtide.support.arrays import Array, generator, tail
from remtide.support.errors import RemtideError, check_choice, check_count
from remtide.support.progress import track

if TYPE_CHECKING:
    from remtide.report.canvas import Figure

_STATIC_BATCHES = 10


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Shown):
    """A model with coefficients for each part of its period."""

    @property
    @abstractmethod
    def _model(self) -> Model: ...

    @abstractmethod
    def _coefs(self) -> Array:
        """[batch or 1, coefficient]"""

    def _actor_effects(self) -> Array | None:
        return None

    def _batches(self) -> Batches:
        """A static fit is checked in equal parts of its period."""
        model, period = self._model, self._model.period
        edges = np.linspace(period.start, period.end, _STATIC_BATCHES + 1)
        schedule = Schedule(
            model.events.clock, model.events.observation, Length(edges[1] - edges[0]), period.start, tuple(edges)
        )
        return Batches(model, schedule, schedule.batches(period.start, period.end))

    def _stretches(self, batches: Batches) -> Iterator[Stretch]:
        coefs = np.broadcast_to(self._coefs(), (len(batches), len(self.terms)))
        for batch, (likelihood, position) in enumerate(batches):
            parameters = Parameters(coefs[batch], self._actor_effects())
            yield Stretch(likelihood, position, batches.starts[batch], batches.ends[batch], parameters)

    @property
    def events(self) -> Events:
        return self._model.events

    @property
    def formula(self) -> str:
        return self._model.formula

    @property
    def terms(self) -> list[str]:
        """The coefficients' names: the baseline first, then in the formula's order."""
        return list(self._model.names)

    @property
    def n_events(self) -> int:
        """The events that are modelled, as opposed to history."""
        return self.events.before(self._model.period.end) - self.events.before(self._model.period.start)

    @property
    def left_out(self) -> dict[str, int]:
        return self.events.left_out

    @computing
    def residuals(self, kind: str = "waits", most: int | None = None, seed: int = 0) -> pl.DataFrame:
        """One of three kinds of residual.

        Args:
            kind: "waits": each event's wait, rescaled to be standard exponential under the model.
                "scores": each time point's observed less expected statistics, and their running sum.
                "ranks": where each event's dyad stood among the candidates by rate.
            most: For ranks, look only at about this many evenly spaced events.
            seed: For waits on a coarse clock, where events are spread over their ticks at random.
        """
        check_choice("kind", kind, ("waits", "scores", "ranks"))
        batches, clock = self._batches(), self.events.clock
        stretches = track(self._stretches(batches), "Computing residuals", len(batches))
        if kind == "scores":
            times, scores = map(
                np.concatenate,
                zip(
                    *(time_point_scores(each.likelihood, each.position, each.parameters) for each in stretches),
                    strict=True,
                ),
            )
            return crossed(
                clock.stamps(times),
                pl.Series("term", self.terms),
                {"score": scores, "cumulative": np.cumsum(scores, axis=0)},
            )
        if kind == "ranks":
            share = 1.0 if most is None else check_count("most", most) / self.n_events
            quotas = np.diff(np.ceil(np.cumsum(batches.counts) * share), prepend=0).astype(int)
            found = (
                event_ranks(each.likelihood.replay, each.position, each.parameters, quota)
                for each, quota in zip(stretches, quotas, strict=True)
            )
            records, ranks = map(np.concatenate, zip(*found, strict=True))
            keys = [clock.stamps(records["time"]), *self.events.pair_names(records["sender"], records["receiver"])]
            return pl.DataFrame(keys).with_columns(
                rank=ranks[:, 0] + (ranks[:, 1] + 1) / 2,
                tied=ranks[:, 1].astype(int),
                candidates=ranks[:, 2].astype(int),
            )
        if not self._model.has_baseline:
            raise RemtideError(
                "This model does not say when events happen, so it has no waits. Look at scores or ranks."
            )
        rng = generator(seed)
        stamps, reached, totals = zip(
            *(rescaled_times(each.likelihood, each.position, each.parameters, rng) for each in stretches), strict=True
        )
        elapsed = np.concatenate([own + before for own, before in zip(reached, np.cumsum([0, *totals]), strict=False)])
        return pl.DataFrame([clock.stamps(np.concatenate(stamps)), pl.Series("wait", np.diff(elapsed, prepend=0))])

    def checks(self, most: int = 400) -> pl.DataFrame:
        """A few numbers from the residuals: check, value, and what a good fit gives.

        Ranks are taken of about `most` evenly spaced events.
        """
        ranks = self.residuals("ranks", most)
        above = np.column_stack([ranks["rank"] - (ranks["tied"] + 1) / 2, ranks["tied"]])
        by_chance = float(np.minimum(10 / ranks["candidates"].to_numpy(), 1).mean())
        rows = [
            (
                "share of events among the 10 likeliest candidates",
                recall(above, 10),
                f"above {by_chance:.2g}, which is chance",
            ),
            (
                "median rank of an event, as a share of the candidates",
                float(np.median(ranks["rank"] / ranks["candidates"])),
                "below 0.5, which is chance",
            ),
        ]
        if self._model.has_baseline:
            waits = self.residuals("waits")["wait"].to_numpy()
            distance, p_value = exponential_test(waits)
            rows.append(("rescaled waits: standard deviation", float(waits.std()), "about 1; more means bursts"))
            rows.append(("rescaled waits: distance from exponential", distance, "near 0"))
            rows.append(("rescaled waits: p-value", p_value, "above 0.05"))
        return pl.DataFrame(rows, ["check", "value", "good fit"], orient="row")

    @computing
    def simulate(self, seed: int | None = None, feedback: str = "bounded") -> Events:
        """The modelled period again, simulated from the history before it."""
        return replica(self._model, self._stretches(self._batches()), self._actor_effects(), feedback, generator(seed))

    @computing
    def goodness_of_fit(
        self, draws: int = 100, seed: int | None = None, feedback: str = "bounded", most: int = 60
    ) -> "GoodnessOfFit":
        """Simulate each batch, or `most` evenly spaced ones, from its observed past, and compare network statistics."""
        batches, draws = self._batches(), check_count("draws", draws, 2, limits.DRAWS)
        chosen = spread_out(len(batches), check_count("most", most))
        stretches = (each for batch, each in enumerate(self._stretches(batches)) if batch in chosen)
        found = goodness_of_fit(self._model, stretches, draws, feedback, generator(seed))
        observed, simulated, exploded = zip(*track(found, "Simulating batches", len(chosen)), strict=True)
        return GoodnessOfFit(self._model, batches.table, chosen, np.array(observed), np.array(simulated), sum(exploded))


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit(Shown):
    _model: Model
    _batches: Array
    _chosen: Array
    _observed: Array  # [batch, statistic]
    _simulated: Array  # [batch, draw, statistic]
    exploded: int

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """start, statistic, observed, and the median, lower and upper of the simulated values."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a statistic of an empty batch is missing
            columns = {
                "median": np.nanmedian(self._simulated, axis=1),
                "lower": np.nanquantile(self._simulated, tail(level), axis=1, method="lower"),
                "upper": np.nanquantile(self._simulated, 1 - tail(level), axis=1, method="higher"),
            }
        starts = self._model.events.clock.stamps(self._batches["start"][self._chosen], "start")
        table = crossed(starts, pl.Series("statistic", STATISTICS), {"observed": self._observed, **columns})
        timed = self._model.has_baseline or ~pl.col("statistic").str.contains("^(events|wait)")
        return table.filter(timed, pl.col("observed").is_not_null().any().over("statistic"))

    def agreement(self, level: float = 0.95) -> pl.DataFrame:
        """For each statistic, the share of batches in which the observed value lay inside, below and above the
        simulated ones.
        """
        observed, lower, upper = pl.col("observed"), pl.col("lower"), pl.col("upper")
        shares = {"inside": observed.is_between(lower, upper), "below": observed < lower, "above": observed > upper}
        return (
            self.table(level)
            .group_by("statistic", maintain_order=True)
            .agg(**{name: share.mean() for name, share in shares.items()})
        )

    def summary(self) -> Summary:
        lead = (
            f"Share of {len(self._chosen)} batches whose observed value lay inside, "
            f"below or above 95% of {self._simulated.shape[1]} simulated ones."
        )
        return Summary.of(
            lead, self.agreement(), f"{self.exploded} draws exploded and were stopped early." * (self.exploded > 0)
        )

    def plot(self, level: float = 0.95) -> "Figure":
        from remtide.report import canvas, plots

        return plots.fit_checks(
            canvas.TimeAxis(self._model.events.clock, self._batches), self.table(level), self._chosen, level
        )
