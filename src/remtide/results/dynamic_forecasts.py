"""What a dynamic fit says of batches to come: forecasts, and backtests of those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from remtide.likelihoods.models import whole_messages
from remtide.prediction.forecasting.scenarios import Scenario
from remtide.prediction.simulation.bounds import Feedback
from remtide.results.backtest import Backtest
from remtide.results.fit_core import SENDING
from remtide.results.forecast import Forecast
from remtide.results.making_backtest import make_backtest
from remtide.results.making_forecast import make_forecast
from remtide.results.one_sequence import position_of
from remtide.results.reportable import Reportable
from remtide.results.shared import computing, of_sequence
from remtide.statespace.borrowed import run_of_sequence, run_of_steps
from remtide.statespace.run import Run
from remtide.support.aliases import ActorNames, DyadSource, Executor, Intervals, TableSource
from remtide.support.errors import RemtideError


@dataclass(frozen=True, eq=False, repr=False)
class Forecasts(Reportable):
    _run: Run

    @computing
    def forecast(
        self,
        horizon: int = 1,
        draws: int = 1000,
        seed: int | None = None,
        *,
        feedback: Feedback = "bounded",
        n_events: int | Sequence[int] | None = None,
        set_coef: Mapping[str, float | Sequence[float]] | None = None,
        remove: ActorNames = (),
        actors: TableSource | None = None,
        dyads: DyadSource | None = None,
        context: TableSource | None = None,
        during: Intervals | None = None,
        sequence: str | int | None = None,
        executor: Executor | None = None,
    ) -> Forecast:
        """Draw the next batches: how many events they hold, and who has them.

        Args:
            horizon: Whole batches after the last one. The rest of a half-filled last batch is simulated first.
            draws: Simulated futures.
            seed: One seed gives one result.
            feedback: "bounded" forecasts each batch's total from the past counts, and shares it out by the formula
                and each actor's and dyad's own record. The others simulate the formula alone: "held" keeps the
                statistics as they are now, and "free" lets them run, as the paper does.
            n_events: With ordinal timing, the number of events in each batch, or of messages or meetings.
            set_coef: Terms to hold at a value, or at one for each batch.
            remove: Actors who leave at the end of the data.
            actors, dyads, context: Future attributes, as rows with times.
            during: More intervals in which the network will be observed, as `Events.during` takes them.
            sequence: Of a fit to sequences, the one that goes on.
            executor: A Dask client or a concurrent.futures executor, on which the formula alone is simulated.

        Returns:
            The simulated futures, from which tables of counts, actors and dyads are made.

        Example:
            >>> dynamic.forecast(2, draws=100, seed=1, set_coef={"inertia": 0}).count_draws.shape
            (100, 2)
        """
        scenario = Scenario(set_coef or {}, remove, {"actors": actors, "dyads": dyads, "context": context}, during)
        if sequence is None and self._members:
            raise RemtideError(f"Each sequence has a future of its own. Say which to forecast, with {of_sequence()}.")
        member = None if sequence is None else position_of(self._model, sequence)
        run = self._forecast_run(member)
        steps = (self if member is None else self._members[member])._whole._steps()
        forecast = make_forecast(run, horizon, draws, seed, feedback, n_events, scenario, executor, steps)
        return replace(forecast, _source=self._run)

    def _forecast_run(self, member: int | None) -> Run:
        run = self._run if member is None else run_of_sequence(self._run, member)
        if not self._specification.chooses_sets:
            return run
        sending = [self.sending._forecast_run(member)] if SENDING in self._companions else []
        model = whole_messages(run.model, sending[0].model if sending else None, counts="events")
        return run_of_steps(model, [*sending, run])

    @computing
    def backtest(
        self,
        first: int | None = None,
        horizon: int = 1,
        step: int = 1,
        draws: int = 200,
        seed: int | None = None,
        *,
        discounts: float | Sequence[float] = (0.99,),
        compare: bool = True,
        feedback: Feedback = "bounded",
        executor: Executor | None = None,
    ) -> Backtest:
        """Forecast from rolling origins, each time learning only from what came before, and score that.

        Args:
            first: Batches before the first origin; by default half of them.
            horizon: Batches forecast from each origin.
            step: Batches between origins.
            draws: Simulated futures at each origin.
            seed: One seed gives one result.
            discounts: The paper's filter is scored with each of these, which makes a grid search.
            compare: False leaves out the static model and the paper's filter.
            feedback: As in `forecast`. The static model and the paper's filter are always the formula alone. For
                them, "bounded" is as in `simulate`.
            executor: A Dask client or a concurrent.futures executor.

        Returns:
            The forecasts of this model and of its rivals, beside what happened.

        Example:
            >>> dynamic.backtest(first=23, draws=50, seed=1).models
            ['dynamic', 'static', 'Discount(0.99)', 'naive', 'exponential smoothing']
        """
        if self._members:
            raise RemtideError(
                "Sequences have no one present from which to forecast. To test the fit on events that it has not "
                "seen, give score the events of other sequences."
            )
        if self._specification.family.counts == "messages":
            raise RemtideError(
                "A backtest compares models of single events. For messages, score ranks each batch's under the "
                "coefficients that the earlier batches predict."
            )
        return make_backtest(self._run, first, horizon, step, draws, seed, discounts, compare, feedback, executor)
