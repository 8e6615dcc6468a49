"""The default forecast: a total for each batch, shared out among the dyads, and put in order only when asked for."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from remtide.engine.state import State
from remtide.prediction.forecasting.bursts import mean_size
from remtide.prediction.forecasting.drawing import simulator_after
from remtide.prediction.forecasting.episodes import groupings
from remtide.prediction.forecasting.messages import planned_events
from remtide.prediction.forecasting.origin import Origin
from remtide.prediction.forecasting.outcomes import Outcomes, expected_events, require_room, rows
from remtide.prediction.forecasting.outlook import Outlook, Shares
from remtide.prediction.forecasting.sharing import Shared, Streams
from remtide.prediction.forecasting.timing import Timing
from remtide.prediction.forecasting.totals import draw_totals, poisson
from remtide.prediction.forecasting.training import Persistence
from remtide.prediction.simulation.simulator import Draw, Simulator, explosion_limit
from remtide.support.arrays import TINY, Array, new_seeds, pair_ends
from remtide.support.parallel import thread_map
from remtide.support.progress import track

_EVENTS_AT_ONCE = 100_000  # over the draws that one thread shares out together
_MOST_LENGTHENING = 100
_LEVEL_GROUPS = 12  # of the draws, over which a chance is averaged


@dataclass(frozen=True, eq=False)
class Calibrated:
    simulator: Simulator
    outlook: Outlook
    paths: Array  # [draw, batch, coefficient]
    seeds: Array  # [draw], for its order
    outcomes: Outcomes
    shares: dict[int, Shares]  # by batch
    levels: Array  # [draw, batch]: about where its streams were stopped

    @staticmethod
    def of(
        origin: Origin,
        state: State,
        persistence: Persistence,
        usual_coefs: Array,
        coefs: Array,
        paths: Array,
        rng: np.random.Generator,
        given: Array | None = None,
    ) -> "Calibrated":
        """Draw the totals, and share them out.

        Args:
            state: The origin's, perhaps under a scenario.
            usual_coefs: [batch, coefficient], as they are forecast.
            coefs: The same, but with those that a scenario sets.
            paths: [draw, batch, coefficient]. They only order the histories.
            given: With ordinal timing, the events of each batch.
        """
        draws = len(paths)
        simulator = simulator_after(origin, state, False, given)
        require_room(draws, expected_events(origin, given))
        timing = Timing.of(origin, state.program, origin.run.tracking.paths["filtered"].mean[-1])
        outlook = Outlook(timing, persistence, state, usual_coefs, coefs)
        shares = {batch: outlook.shares(batch) for batch in timing.batches_ahead}
        factors = np.array([shares[batch].factor if batch in shares else 0.0 for batch in range(len(origin.batches))])

        rates = np.zeros((draws, len(factors)))
        bounded_share = 0.0
        limit = simulator.most_in_batch
        if given is None:
            found = draw_totals(timing.series(), timing.counts, draws, rng)
            rates[:, timing.batches_ahead] = found.rates
            rates *= factors
            totals = poisson(rates, rng)
            bounded_share = found.bounded_share
            # A future batch may be far longer than any that was observed, as when the data end early in the first.
            highest = min(found.highest, _MOST_LENGTHENING * origin.run.counts.max())
            limit = max(limit, explosion_limit(np.array([highest])))
        else:
            rates += given * (factors > 0)
            totals = rates.astype(np.int64)

        # The ceiling on the total keeps it under the limit, unless a scenario raises it.
        is_exploded = np.logical_or.accumulate(totals >= limit, axis=1)
        totals[is_exploded] = 0
        rates[is_exploded] = 0.0
        require_room(draws, totals.sum() / draws)
        table, made, levels = _shared_out(shares, persistence, totals, rng)
        blamed = ["the scenario"] * int(is_exploded[:, -1].sum())
        outcomes = Outcomes(table, made, limit, (~is_exploded).sum(axis=1), blamed, bounded_share)
        # The levels that were reached vary with the Poisson noise of the total too, which a chance already allows for.
        levels = rates * np.where(made.any(axis=0), levels.sum(axis=0) / np.maximum(rates.sum(axis=0), TINY), 1.0)
        return Calibrated(simulator, outlook, paths, new_seeds(rng, draws), outcomes, shares, levels)

    def one(self, draw: int) -> Draw:
        rng = np.random.default_rng(self.seeds[draw])
        planned = planned_events(self.outlook, self.outcomes.of_draw(draw), self.simulator.times, rng)
        return self.simulator.ordered(planned, self.paths[draw], int(self.seeds[draw]))

    def expected(self, senders: Array, receivers: Array, batches: range) -> tuple[Array, Array]:
        """These dyads' mean number of events over some consecutive batches, and their chance of at least one.

        Both follow from the rates, so they hold for a dyad whether or not a draw reached it.
        """
        is_calm = self.outcomes.stopped_in > batches[-1]
        if not is_calm.any():
            return np.full(len(senders), np.nan), np.full(len(senders), np.nan)
        levels = self.levels[is_calm][:, batches]
        groups = np.array_split(levels[np.argsort(levels.sum(axis=1))], min(_LEVEL_GROUPS, len(levels)))
        levels = np.array([group.mean(axis=0) for group in groups])
        repeated = self.outlook.persistence.together.repeated

        means = np.zeros(len(senders))
        bursts = np.zeros((len(groups), len(senders)))  # expected, not counting those that go on from the batch before
        earlier = np.zeros(len(senders))
        for step, batch in enumerate(batches):
            rates, log_odds = self.shares[batch].of(senders, receivers)
            means += rates * mean_size(log_odds) * self.outcomes.made[is_calm, batch].mean()
            bursts += np.outer(levels[:, step], rates)
            if step:
                bursts -= repeated * np.outer(levels[:, step - 1 : step + 1].min(axis=1), np.minimum(rates, earlier))
            earlier = rates
        chances = np.average(-np.expm1(-bursts), axis=0, weights=[len(group) for group in groups])
        return np.maximum(means, chances), chances


def _shared_out(
    shares: dict[int, Shares], persistence: Persistence, totals: Array, rng: np.random.Generator
) -> tuple[pl.DataFrame, Array, Array]:
    """The table of the outcomes, and [draw, batch] the events in it and the levels reached.

    The draws go in groups, each with a generator of its own, so the result does not depend on the threads.
    """
    count = int(np.clip(totals.sum(axis=0).max() // _EVENTS_AT_ONCE + 1, 1, len(totals)))
    groups = np.array_split(np.arange(len(totals)), count)
    generators = rng.spawn(count)
    made = np.zeros(totals.shape, np.int64)
    levels = np.zeros(totals.shape)
    tables: list[list[pl.DataFrame]] = [[] for _ in groups]
    latest: list[Shared | None] = [None] * count

    def share_out(streams: Streams, batch: int, group: int) -> None:
        draws = groups[group]
        shared = streams.share_out(totals[draws, batch], latest[group], generators[group])
        bursts = shared.bursts
        tables[group].append(rows(draws[bursts["draw"]], batch, *pair_ends(bursts["key"]), bursts["size"]))
        made[draws, batch] = np.bincount(bursts["draw"], bursts["size"], len(draws))
        levels[draws, batch] = shared.levels
        if persistence.together.repeated and batch + 1 in shares:
            latest[group] = shared

    last = shares[totals.shape[1] - 1]
    by_grouping = groupings(last.keys, last.presence.network.directed)
    for batch in track(shares, "Simulating", len(shares)):
        streams = Streams(shares[batch], persistence.together, by_grouping).prepared()
        thread_map(partial(share_out, streams, batch), range(count))
    return pl.concat([pl.concat(own).sort("draw", maintain_order=True) for own in tables]), made, levels
