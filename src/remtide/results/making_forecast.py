"""From a dynamic fit and the options of `forecast` to its result."""

from collections.abc import Sequence

from remtide.effects.specification import Specification
from remtide.likelihoods.building import program_of
from remtide.prediction.forecasting.calibrated import Calibrated
from remtide.prediction.forecasting.drawing import Drawing
from remtide.prediction.forecasting.origin import Origin
from remtide.prediction.forecasting.scenarios import Scenario, model_under
from remtide.prediction.forecasting.training import learn_persistence
from remtide.prediction.simulation.bounds import FEEDBACK, Feedback
from remtide.prediction.simulation.replicas import Steps
from remtide.prediction.simulation.simulator import Simulator, require_whole_events
from remtide.results.forecast import Forecast
from remtide.statespace.run import Run
from remtide.support import limits
from remtide.support.aliases import Executor
from remtide.support.arrays import generator
from remtide.support.errors import RemtideError, check_choice, check_count, option
from remtide.support.progress import notice

_FEWEST_PATHS = 200  # whose mean the dyads' shares rest on, however few draws are asked for
_BYTES_PER_NUMBER = 3 * 8  # the paths are copied twice while they are drawn


def _feedback_for_sets(specification: Specification, set_terms: list[int]) -> Feedback:
    """In place of "bounded". Where the number of messages is given, there is no total to forecast or to bound."""
    if specification.is_ordinal:
        return "free"
    for term in (specification.terms[at] for at in set_terms):
        if not term.adds_over_members:
            raise RemtideError(
                f"{term.name} is a term of whole sets, and this forecast shares events out among dyads. "
                f"To set it, simulate the formula alone with {option('feedback', 'held')}."
            )
    return "bounded"


def make_forecast(
    run: Run,
    horizon: int,
    draws: int,
    seed: int | None,
    feedback: Feedback,
    n_events: int | Sequence[int] | None,
    scenario: Scenario,
    executor: Executor | None,
    steps: Steps | None,
) -> Forecast:
    check_choice("feedback", feedback, FEEDBACK)
    draws = check_count("draws", draws, 1, limits.DRAWS)
    rng = generator(seed)
    specification = run.model.specification
    require_whole_events(specification)
    if n_events is not None and not specification.is_ordinal:
        raise RemtideError(
            f"With interval timing the model itself says how many events there are. Leave out {option('n_events')}."
        )
    events = scenario.events_after(run.model)
    origin = Origin.after(run, horizon, events.observation)
    limits.require_memory(
        _BYTES_PER_NUMBER * max(draws, _FEWEST_PATHS) * horizon * (specification.size + 2),
        f"{draws:,} draws of {horizon:,} batches",
        "Ask for fewer.",
    )
    given = origin.given_counts(n_events) if specification.is_ordinal else None
    set_values = scenario.set_values(specification, horizon)
    if feedback == "bounded" and specification.family.sets != "none":
        feedback = _feedback_for_sets(specification, list(set_values))
    state = origin.state.under(program_of(model_under(run.model, events, origin.batches["end"][-1])))

    for note in scenario.notes(run.model, state.program):
        notice(note)

    paths = origin.paths(max(draws, _FEWEST_PATHS) if feedback == "bounded" else draws, rng)
    usual_coefs = paths.mean(axis=0)
    for position, values in set_values.items():
        paths[:, :, position] = values
    if feedback == "bounded":
        persistence = learn_persistence(run, horizon)
        calibrated = Calibrated.of(
            origin, state, persistence, usual_coefs, paths.mean(axis=0), paths[:draws], rng, given
        )
        found = Forecast(events, origin, calibrated, calibrated.outcomes, feedback)
    else:

        def extended(simulator: Simulator) -> Simulator:
            return steps.extend(simulator, events) if steps else simulator

        drawing = Drawing.of(origin, state, paths, rng, feedback, given, extended)
        found = Forecast(events, origin, drawing, drawing.run(executor), feedback)
    if found.warning:
        notice(found.warning)
    return found
