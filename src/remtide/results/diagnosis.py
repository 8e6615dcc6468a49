"""The result of `diagnose`: three checks of a fit, and a verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from remtide.data.events import active_dyads
from remtide.report.text import Shown, Summary
from remtide.report.verdicts import VERDICTS, suggestions_in_words
from remtide.results.form_tests import FormTests
from remtide.results.goodness_of_fit import GoodnessOfFit
from remtide.support.errors import RemtideError
from remtide.support.progress import track

if TYPE_CHECKING:
    from remtide.results.reportable import Reportable

_SIMULATED_EVENTS = 2_000_000  # in all
_DRAWS = 40
_BATCHES = 12
_MOST_TESTED = 30_000  # events
_FEWEST_TESTED = 1_000
_MOST_VISITS = 1e7  # of a dyad at an event, where the terms move and every event has to visit them all
_CLEARLY_MISSING = 0.01  # the chance that any of the terms that were tried seems so by accident
_REST_OF_A_REPORT = 0.2  # about how much work follows the checks, for the bar of progress
_MOST_SAID = 3  # of each kind of fault
_MOST_SHOWN = 5  # suggestions


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Shown):
    """What a fit's `diagnose` returns. A check that could not be made is None, and `notes` say why."""

    goodness_of_fit: GoodnessOfFit | None
    form_tests: FormTests | None
    suggestions: pl.DataFrame | None
    notes: tuple[str, ...]

    @property
    def _missing(self) -> pl.DataFrame | None:
        tried = self.suggestions
        return None if tried is None else tried.filter(pl.col("p_value") * tried.height < _CLEARLY_MISSING)

    @property
    def verdict(self) -> Literal["good", "flawed", "poor", "unknown"]:
        """In one word.

        It is "poor" if simulations from the fit are far from the observed network, and "flawed" if any check finds a
        lesser fault. It is "good" if none does, and "unknown" if none could be made.
        """
        if self.goodness_of_fit and self.goodness_of_fit._is_far_off:
            return "poor"
        if self.sentences():
            return "flawed"
        return "good" if self.goodness_of_fit or (self.form_tests and self.form_tests._tests) else "unknown"

    def sentences(self) -> list[str]:
        """The reasons for the verdict.

        Returns:
            What the model fails to reproduce most, which terms have the wrong form, and which terms to try.

        Example:
            >>> dynamic.diagnose().sentences()
            []
        """
        checks = (self.goodness_of_fit, self.form_tests)
        found = [sentence for check in checks if check for sentence in check.sentences()[:_MOST_SAID]]
        missing = self._missing
        return found if missing is None or missing.is_empty() else [*found, suggestions_in_words(missing[:_MOST_SAID])]

    def summary(self) -> Summary:
        missing = self._missing
        return Summary.of(
            "\n".join([VERDICTS[self.verdict], *(f"- {sentence}" for sentence in self.sentences())]),
            "\n".join(self.notes),
            self.form_tests.table() if self.form_tests else None,
            None if missing is None or missing.is_empty() else missing.head(_MOST_SHOWN),
        )


def diagnosed(fit: "Reportable", seed: int) -> Diagnosis:
    notes = []
    most = _events_to_test(fit)
    if most < fit.n_events:
        which = "those of some sequences" if fit._members else "the latest"
        notes.append(f"To save time, the tests took about {most:,} of the {fit.n_events:,} events: {which}.")
    checks: dict[str, Callable[[], Any]] = {
        "The comparison with simulated networks": lambda: _simulated(fit, seed),
        "The tests of form": lambda: fit.form_tests(most),
        "The tests of the terms that are left out": lambda: fit.suggestions(most),
    }
    found = []
    for check, make in track(checks.items(), "Checking the fit", len(checks), to_come=_REST_OF_A_REPORT):
        try:
            found.append(make())
        except RemtideError as error:
            found.append(None)
            notes.append(f"{check} could not be made: {error}")
    simulated, form_tests, suggestions = found
    return Diagnosis(simulated, form_tests, suggestions, tuple(notes))


def _events_to_test(fit: "Reportable") -> int:
    if fit._members or not any(factor.moves for term in fit._specification.terms for factor in term.all_factors):
        return _MOST_TESTED
    dyads = len(active_dyads(fit.events.records))
    return int(round(np.clip(_MOST_VISITS / dyads, _FEWEST_TESTED, _MOST_TESTED), -3))


def _simulated(fit: "Reportable", seed: int) -> GoodnessOfFit:
    if unsaid := fit._histories[0]._whole._specification.unsaid:
        raise RemtideError(f"The model does not say {unsaid}.")
    per_batch = max(fit.n_events // fit._n_batches, 1)
    if not (batches := min(_BATCHES, _SIMULATED_EVENTS // (per_batch * _DRAWS))):
        raise RemtideError("The batches are large, and goodness_of_fit() simulates them on request.")
    return fit.goodness_of_fit(_DRAWS, seed, most=batches)
