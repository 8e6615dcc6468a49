"""`simulate`, and the bundled example."""

from importlib import resources
from pathlib import Path
from typing import Any

from remtide.data.events import Events
from remtide.data.reading import read_events
from remtide.prediction.simulation.from_formula import empty_network, simulate_network
from remtide.results.checks import Fitted
from remtide.results.shared import computing
from remtide.support.errors import RemtideError

EXAMPLE_FORMULA = 'inertia(scaling="log", window="14d") + reciprocity(scaling="log", window="14d")'


@computing
def simulate(
    formula: str | Fitted,
    coef: Any = None,
    actors: Any = 20,
    end: Any = None,
    seed: int | None = None,
    *,
    n_events: int | None = None,
    start: Any = 0.0,
    timing: str = "interval",
    model: str = "tie",
    risk_set: Any = "full",
    directed: bool = True,
    self_loops: bool = False,
    receivers: Any = None,
    types: Any = (),
    resolution: Any = None,
    dyads: Any = None,
    context: Any = None,
    max_events: int = 5_000_000,
) -> Events:
    """Simulate events from a formula and its coefficients, or the period of a fit again.

    Args:
        formula: A formula, or any fit; with a fit only `seed` applies.
        coef: The baseline and then one for each term; or rows of those, for equal stretches of the period;
            or a function from time to those; or a mapping from each term to a number, a list or a function.
        actors: A number, a list of names, or a table with attributes.
        end, n_events: Stop at whichever comes first; with neither, at 100.
        start: A number, or a date to simulate on a calendar, with rates per second.
        receivers: The second mode of a two-mode network, given like `actors`.
        types: Names of event types. Without FEtype() they are equally likely.
        resolution: Simulate a tick at a time, with the statistics held through it.
        max_events: Without `n_events`, more than this many is an error.

    The other options are those of `read_events` and `fit`.
    """
    if isinstance(formula, Fitted):
        if any(option is not None for option in (coef, end, n_events)):
            raise RemtideError(
                "A fit is simulated with its own coefficients over its own period. For later times, use forecast."
            )
        return formula.simulate(seed)
    if end is None and n_events is None and start == 0:
        end = 100.0
    names = tuple(sorted({str(name) for name in ([types] if isinstance(types, str) else types)}))
    tables = {"dyads": dyads, "context": context}
    network = empty_network(
        actors, receivers, start, resolution, tables, directed=directed, self_loops=self_loops, types=names
    )
    return simulate_network(network, formula, coef, start, end, n_events, seed, timing, risk_set, model, max_events)


def example_path() -> Path:
    return Path(str(resources.files("remtide") / "example.csv"))


def example_events() -> Events:
    """Half a year of simulated messages in an office, in which inertia rises and reciprocity falls."""
    return read_events(example_path())
