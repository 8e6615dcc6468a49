"""What a finished fit of any kind offers for a paper: effect sizes, checks with a verdict, its methods, and saving."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl

from remtide.checking.form import tested_forms
from remtide.checking.left_out import tested_effects
from remtide.checking.scores import Held
from remtide.checking.shares import importance
from remtide.engine.choosing import spread_out
from remtide.engine.parameters import Parameters
from remtide.likelihoods.protocol import AnyLikelihood
from remtide.report.methods import Methods
from remtide.report.text import Summary
from remtide.results.diagnosis import Diagnosis, diagnosed
from remtide.results.effect_sizes import size_table
from remtide.results.form_tests import FormTests
from remtide.results.individual import WithIndividualEffects
from remtide.results.shared import computing
from remtide.saving.archive import Saved, write_archive
from remtide.support.aliases import FilePath
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_count, option
from remtide.support.writing import atomic


@dataclass(frozen=True, eq=False, repr=False)
class Reportable(WithIndividualEffects):
    """A fit as the user gets it."""

    _kind: ClassVar[str]  # as a table of several fits calls it

    @abstractmethod
    def _saved_step(self) -> Saved:
        """Without its companions."""

    @abstractmethod
    def _likelihoods(self) -> Iterable[tuple[AnyLikelihood, int | None, Parameters]]:
        """Each batch that has coefficients of its own, or else the whole period."""

    @abstractmethod
    def _usual_effects(self, level: float) -> Array:
        """[(estimate, lower, upper), coefficient], with NaN for a limit that it does not have."""

    @abstractmethod
    def _estimation_in_words(self, methods: Methods) -> list[str]:
        """For the methods paragraph: sentences on how it was estimated."""

    @property
    def _has_robust_errors(self) -> bool:
        """A fit that has no errors at all is tested on the safe side."""
        return True

    @property
    def _is_constant(self) -> bool:
        return True

    def _fitted_until(self, end: float) -> Self:
        """The same model, fitted again to the events before this time."""
        raise RemtideError(
            f"A {self._kind} fit cannot be fitted again to fewer events. Give all of the fits the same "
            f"{option('end')}, and the events after that are held out."
        )

    def save(self, path: FilePath) -> None:
        """Write the fit, with its events, to one file that `load` reads.

        Args:
            path: A file that is there is replaced, but only once the new one is whole.

        Example:
            >>> fit.save("static.remtide")
        """
        with atomic(path) as draft:
            write_archive(draft, self._saved())

    def _saved(self) -> Saved:
        return replace(self._saved_step(), companions={name: each._saved() for name, each in self._companions.items()})

    @computing
    def effect_sizes(self, level: float = 0.95) -> pl.DataFrame:
        """How much each term matters, on scales that can be compared between terms.

        A dynamic fit gives the rate ratios of its median batch.

        Args:
            level: Of the intervals.

        Returns:
            A table of term; the typical `change` in its statistic; the rate_ratio for that change, with its lower and
            upper limits; and the term's `share` of the log-likelihood that the effects gain together. The change is 1
            for a statistic that is 0 or 1. For any other it is the standard deviation among the candidates for an
            event, each weighted by its fitted rate. The shares add up to 1.

        Example:
            >>> round(fit.effect_sizes()["share"].sum(), 9)
            1.0
        """
        return size_table(self._specification, importance(self._likelihoods()), self._usual_effects(level))

    def _held(self, most: int | None) -> list[Held]:
        """About so many events: the latest ones, or those of evenly spaced sequences."""
        histories = [each for each in self._histories if each.n_events]
        share = 1.0 if most is None else min(check_count("most", most) / self.n_events, 1.0)
        found = []
        for at in spread_out(len(histories), int(np.ceil(share * len(histories)))):
            each = histories[at]
            period = each._model.period
            edges = np.array([period.start, *each._starts_of_coefs()[1:], period.end])
            found.append(Held(each._model, edges, each._coefs(), each._actor_effects()))
        if share < 1 and not self._members:
            return [found[0].since(found[0].times[int((1 - share) * self.n_events)])]
        return found

    @computing
    def form_tests(self, most: int | None = None) -> FormTests:
        """Test the form of each term, and of the whole model, from cumulative scores on the full risk set.

        Each term's scores are cumulated over its own values, which tests its shape; over the length of its memory;
        and, unless the fit is dynamic, over time. The tests are robust if the fit's errors are.

        Args:
            most: Test only about so many events, which is quicker: the latest ones, or those of some sequences.

        Returns:
            The tests, which print as a table with what they mean in words.

        Example:
            >>> fit.form_tests().table().columns
            ['term', 'p_shape', 'p_memory', 'p_time', 'p_value']
        """
        histories = self._held(most)
        tests = tested_forms(self._model, histories, self._has_robust_errors, over_time=self._is_constant)
        return FormTests(self._model, tests, sum(len(each.times) for each in histories), self._has_robust_errors)

    @computing
    def suggestions(self, most: int | None = None) -> pl.DataFrame:
        """Score tests of the usual effects that the formula leaves out, with robust errors.

        They are counts of repetition, reply and activity in the formula's own memory and in a short window, triads,
        participation shifts, ranks of recency, and effects of the actors' attributes.

        Args:
            most: As in `form_tests`.

        Returns:
            A table of term, as a formula would have it; roughly the log-likelihood that it would `gain`, by which the
            rows are ordered; and the z and p_value of its test. The sign of z is that which the coefficient would have.
            The p-values do not allow for how many terms were tried.

        Example:
            >>> rt.fit(events, 'reciprocity(scaling="log", window="14d")').suggestions()["term"][0]
            'inertia(scaling="log", window="14d")'
        """
        rows = [astuple(each) for each in tested_effects(self._model, self._held(most))]
        return pl.DataFrame(rows, {"term": str, "gain": float, "z": float, "p_value": float}, orient="row")

    @computing
    def diagnose(self, seed: int = 1) -> Diagnosis:
        """Check the fit in three ways, and give a verdict: `goodness_of_fit`, `form_tests` and `suggestions`.

        On a large network each of them looks at a part of the events only, and the result says so.

        Args:
            seed: For the simulations.

        Returns:
            The verdict with its reasons in words, and the results of the three checks.

        Example:
            >>> dynamic.diagnose().verdict
            'good'
        """
        return diagnosed(self, seed)

    @computing
    def methods(self) -> Summary:
        """A paragraph for the methods section of a paper, followed by the references that it cites.

        Returns:
            Text that is ready to paste.

        Example:
            >>> "Butts, 2008" in fit.methods()
            True
        """
        methods = Methods(self._model, [each._model for each in self._companions.values()])
        varying = self._varying_about()
        sentences = [
            *methods.of_the_model(),
            *methods.of_individuals(list(self.random_sd), varying[0] if varying else None),
            *self._estimation_in_words(methods),
        ]
        return Summary.of(" ".join([*sentences, methods.of_the_software()]), *methods.references())
