"""The result of `form_tests`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

import numpy as np
import polars as pl

from remtide.checking.form import Aspect, Cumulated, whole_p_value
from remtide.effects.model import Model
from remtide.report.text import Shown, Summary
from remtide.report.verdicts import fault_in_words, p_in_words
from remtide.support.errors import RemtideError

if TYPE_CHECKING:
    from remtide.report.canvas import Figure

SIGNIFICANT = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class FormTests(Shown):
    """What a fit's `form_tests` returns. `n_events` were tested."""

    _model: Model
    _tests: list[Cumulated]
    n_events: int
    _is_robust: bool

    @property
    def p_value(self) -> float:
        """That the form of every term is right. It is 1 if no term could be tested."""
        return whole_p_value(self._tests)

    def _name(self, test: Cumulated) -> str:
        return self._model.specification.names[test.coefficient]

    def table(self) -> pl.DataFrame:
        """The p-values. A small one speaks against the model.

        Returns:
            A table of term, p_shape, p_memory, p_time, and the p_value of those together. The last row, "all", is the
            whole model's. A cell is null where there is nothing to test, such as the shape of a term that is 0 or 1.

        Example:
            >>> fit.form_tests().table()["term"].to_list()
            ['baseline', 'inertia', 'reciprocity', 'all']
        """
        aspects = get_args(Aspect)
        rows = [(self._name(each), *map(each.p_values.get, aspects), each.p_value) for each in self._tests]
        rows.append(("all", None, None, None, self.p_value))
        schema = {"term": str, **{f"p_{aspect}": float for aspect in aspects}, "p_value": float}
        return pl.DataFrame(rows, schema, orient="row")

    def scores(self) -> pl.DataFrame:
        """The cumulative scores, each divided by its standard error.

        Returns:
            A table of term; aspect; `at`, which is a value of the unscaled statistic, a length of memory in the clock's
            unit, or the share of the events that came before; z; and the `critical` value that all of a term's z stay
            within 19 times in 20. A positive z means more events than expected above that value, a statistic with
            that memory that is larger than expected, or a stronger effect until then.

        Example:
            >>> fit.form_tests().scores().columns
            ['term', 'aspect', 'at', 'z', 'critical']
        """
        rows = [
            (self._name(each), str(aspect), float(place), float(z), each.critical)
            for each in self._tests
            for aspect, place, z in zip(each.aspects, each.places, each.z, strict=True)
        ]
        return pl.DataFrame(
            rows, {"term": str, "aspect": str, "at": float, "z": float, "critical": float}, orient="row"
        )

    def sentences(self) -> list[str]:
        """What is wrong with each term that fails, and what to try.

        Returns:
            A sentence or two for each such term, the clearest first. There are none if the whole model passes.

        Example:
            >>> "change over time" in " ".join(fit.form_tests().sentences())
            True
        """
        if self.p_value > SIGNIFICANT:
            return []
        failing = [each for each in self._tests if each.p_value <= SIGNIFICANT]
        return [fault_in_words(self._model, each) for each in sorted(failing, key=lambda each: -np.abs(each.z).max())]

    def summary(self) -> Summary:
        errors = "robust errors" if self._is_robust else "the model's own errors"
        lead = f"Tests of form, from the cumulative scores of {self.n_events:,} events, with {errors}."
        if not self._tests:
            return Summary.of(lead, "No term can be tested: there are too few events, or only curves.")
        verdict = "reject" if self.p_value <= SIGNIFICANT else "do not reject"
        whole = f"Together they {verdict} the model ({p_in_words(self.p_value)})."
        return Summary.of(lead, self.table(), "\n".join([whole, *self.sentences()]))

    def plot(self) -> "Figure":
        """Each term's cumulative scores, with the band that they keep to if its form is right.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit.form_tests().plot().savefig("form.png")
        """
        from remtide.report import check_plots

        if not self._tests:
            raise RemtideError("No term could be tested, so there is nothing to draw.")
        return check_plots.cumulative_scores(self.scores(), self._model.events.clock)
