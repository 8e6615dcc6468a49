"""`simulate`, and the bundled example."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path

from remtide.data.events import Events
from remtide.data.reading import read_events
from remtide.effects.family import Timing
from remtide.effects.model import Model
from remtide.likelihoods.families import family_named
from remtide.likelihoods.options import ModelOptions
from remtide.prediction.simulation.from_formula import (
    Actors,
    Coefficients,
    SizeChances,
    Stopping,
    empty_network,
    ends_by_formula,
    sets_of_sizes,
    simulate_network,
)
from remtide.prediction.simulation.replicas import Steps
from remtide.results.fitted import Fitted
from remtide.results.shared import computing
from remtide.support.aliases import Duration, DyadSource, Moment, Names, RiskSetChoice, TableSource
from remtide.support.errors import RemtideError, option

EXAMPLE_FORMULA = 'inertia(scaling="log", window="14d") + reciprocity(scaling="log", window="14d")'
_DEFAULT_END = 100.0


@computing
def simulate(
    formula: str | Fitted,
    coef: Coefficients | None = None,
    actors: Actors = 20,
    end: Moment | None = None,
    seed: int | None = None,
    *,
    n_events: int | None = None,
    start: Moment = 0.0,
    timing: Timing = "interval",
    model: str = "tie",
    risk_set: RiskSetChoice = "full",
    directed: bool = True,
    self_loops: bool = False,
    receivers: Actors | None = None,
    types: Names = (),
    resolution: Duration | None = None,
    dyads: DyadSource | None = None,
    context: TableSource | None = None,
    max_events: int = 5_000_000,
    ending: str | None = None,
    ending_coef: Coefficients | None = None,
    one_at_a_time: bool = False,
    sizes: SizeChances | None = None,
) -> Events:
    """Simulate events from a formula and its coefficients, or the period of a fit again.

    Args:
        formula: A formula, or any fit; with a fit only `seed` applies.
        coef: The baseline and then one for each term; or rows of those, for equal stretches of the period;
            or a function from time to those; or a mapping from each term to a number, a list or a function.
        actors: A number, a list of names, or a table with attributes.
        end, n_events: Stop at whichever comes first; with neither, at 100.
        seed: One seed gives one result.
        start: A number, or a date to simulate on a calendar, with rates per second.
        timing: With "ordinal" there is no baseline, and `n_events` are spread evenly over the period.
        model: "tie", "actor" or "multicast", as in `fit`. With the last, `n_events` counts messages or meetings.
        risk_set: "full", or a table or list of dyads.
        directed, self_loops, dyads, context: As in `read_events`.
        receivers: The second mode of a two-mode network, given like `actors`.
        types: Names of event types. Without FEtype() they are equally likely.
        resolution: Simulate a tick at a time, with the statistics held through it.
        max_events: Without `n_events`, more than this many is an error.
        ending, ending_coef: For events that last, the formula of how they end and its coefficients.
        one_at_a_time: As in `read_events`.
        sizes: For "multicast", the probabilities of 1, 2, ... receivers, or of 2, 3, ... participants; or a mapping
            from each size to its probability.

    Returns:
        The events, which can be fitted like any others.

    Example:
        >>> len(rt.simulate("psABBA()", [-5.0, 2.0], actors=10, n_events=300, seed=1))
        300
    """
    if isinstance(formula, Fitted):
        if any(option is not None for option in (coef, end, n_events)):
            raise RemtideError(
                "A fit is simulated with its own coefficients over its own period. For later times, use forecast."
            )
        return formula.simulate(seed)
    if end is None and n_events is None and start == 0:
        end = _DEFAULT_END
    type_names = tuple(sorted({str(name) for name in ([types] if isinstance(types, str) else types)}))
    tables = {"dyads": dyads, "context": context}
    network = empty_network(actors, receivers, start, resolution, tables, directed, self_loops, type_names)
    options = ModelOptions(timing=timing, start=start, end=end, risk_set=risk_set, model=model)
    steps: Callable[[Model], Steps] | None = None
    if ending is not None:
        network = replace(network, lasting=True, one_at_a_time=bool(one_at_a_time))
        steps = partial(ends_by_formula, ending, ending_coef)
    elif ending_coef is not None or one_at_a_time:
        raise RemtideError(f"Events last only if {option('ending')} says how they end.")
    if (family_named(model).sets == "none") != (sizes is None):
        raise RemtideError(f"{option('model', 'multicast')} and {option('sizes')}, for how many receive, go together.")
    if sizes is not None:
        network = replace(network, messages="numbered" if directed else "meetings")
        steps = partial(sets_of_sizes, sizes)
    return simulate_network(network, formula, coef, Stopping(n_events, max_events), seed, options, steps)


def example_path() -> Path:
    return Path(str(resources.files("remtide") / "example.csv"))


def example_events() -> Events:
    """The bundled example.

    Returns:
        Half a year of simulated messages in an office, in which inertia rises and reciprocity falls.

    Example:
        >>> rt.example_events().table().columns
        ['time', 'sender', 'receiver']
    """
    return read_events(example_path())
