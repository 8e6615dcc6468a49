"""`fit_lasso`: the lasso and the elastic net."""

import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

import polars as pl

from remtide.data.events import Events
from remtide.effects.model import Model
from remtide.inference.penalised import PenalisedPath, fit_path, without_penalty
from remtide.inference.priors import shrunk_terms
from remtide.inference.settling import with_shapes
from remtide.inference.solving import Method
from remtide.likelihoods.models import make_static_model
from remtide.likelihoods.options import ModelOptions, taking_model_options
from remtide.report.methods import Methods
from remtide.report.text import Block
from remtide.results.companions import fitted_with_companions, terms_in
from remtide.results.constant import Constant
from remtide.results.shared import computing, crossed
from remtide.saving.archive import Saved
from remtide.saving.shrinkage import saved_path
from remtide.support.aliases import Names
from remtide.support.errors import RemtideError, check_count

if TYPE_CHECKING:
    from remtide.report.canvas import Figure

_MOST_PENALTIES = 1000


@dataclass(frozen=True, eq=False, repr=False)
class LassoFit(Constant):
    """`coef` is from all events, at the penalty that predicted the later events best from the earlier."""

    _kind = "penalised"

    mix: float
    _path: PenalisedPath

    @property
    def penalty(self) -> float:
        """The one that was chosen."""
        return float(self._path.penalties[self._path.best])

    def table(self) -> pl.DataFrame:
        """The estimates. Being penalised, they have no standard errors.

        Returns:
            A table of term, estimate and selected.

        Example:
            >>> rt.fit_lasso(events, formula).table()["selected"].to_list()
            [True, True, True]
        """
        return pl.DataFrame({"term": self.terms, "estimate": self.coef, "selected": self.coef != 0})

    def path(self) -> pl.DataFrame:
        """The estimates from the earlier events, at every penalty.

        Returns:
            A table of penalty, term, estimate, and standardised, which is the estimate times the term's sd.

        Example:
            >>> rt.fit_lasso(events, formula, penalties=10).path().height
            30
        """
        columns = {"estimate": self._path.coefs, "standardised": self._path.coefs * self._path.scales}
        return crossed(pl.Series("penalty", self._path.penalties), pl.Series("term", self.terms), columns)

    def scores(self) -> pl.DataFrame:
        """How well each penalty predicted the later events.

        Returns:
            A table of penalty, the number of terms that are not 0, and the held_out log-likelihood per event.

        Example:
            >>> rt.fit_lasso(events, formula).scores()["terms"][0]
            1
        """
        path = self._path
        nonzero = (path.coefs != 0).sum(axis=1)
        return pl.DataFrame({"penalty": path.penalties, "terms": nonzero, "held_out": path.held_out})

    def _estimation_in_words(self, methods: Methods) -> list[str]:
        return [methods.of_penalty(self.mix, self.events.clock.show(self._path.split))]

    def _saved_step(self) -> Saved:
        return saved_path(self.model, self.mix, self._path)

    def _own_blocks(self) -> list[Block]:
        kind = "lasso" if self.mix == 1 else f"elastic net (mix {self.mix:g})"
        chosen = f"Penalty {self.penalty:.3g}, chosen on the events from {self.events.clock.show(self._path.split)} on."
        head = self._described(f"Relational event model, {kind}", chosen if self.penalty else "No term is penalised.")
        return [head, self.table()]

    def plot(self) -> "Figure":
        """The path of the estimates, and the held-out log-likelihood along it.

        Returns:
            A matplotlib figure.

        Example:
            >>> rt.fit_lasso(events, formula).plot().savefig("path.png")
        """
        from remtide.report import plots

        effects = self.terms[1:] if self._specification.has_baseline else self.terms
        return plots.penalty_path(self.path().filter(pl.col("term").is_in(effects)), self.scores(), self.penalty)


@computing
@taking_model_options()
def fit_lasso(
    events: Events,
    formula: str | None = None,
    mix: float = 1.0,
    holdout: float = 0.25,
    penalties: int = 30,
    *,
    exempt: Names = (),
    **options: Unpack[ModelOptions],
) -> LassoFit:
    """Follow the lasso or elastic-net path, and choose the penalty on later events than those fitted.

    Args:
        events: From `read_events` or `simulate`.
        formula: As in `fit`.
        mix: 1 is the lasso, 0 is ridge, and between them lies the elastic net.
        holdout: The share of the events, at the end, on which the penalty is chosen.
        penalties: How many are tried.
        exempt: Terms that are not penalised. The baseline never is.

    Returns:
        The fit of all events at the chosen penalty, with the path that led to it.

    Example:
        >>> rt.fit_lasso(events, formula, mix=0.5).penalty > 0
        True
    """
    if not (isinstance(mix, numbers.Real) and 0 <= mix <= 1 and isinstance(holdout, numbers.Real) and 0 < holdout < 1):
        raise RemtideError(f"mix must be from 0 to 1 and holdout between them, not {mix!r} and {holdout!r}.")
    penalties = check_count("penalties", penalties, 2, _MOST_PENALTIES)
    model = make_static_model(events, formula, options)
    if model.members:
        raise RemtideError(
            "The penalty is chosen on later events, and sequences have no one time after which events are later. "
            'Use fit_bayes(prior="lasso").'
        )

    def fit_model(step: Model, _: Method) -> LassoFit:
        is_first = step is model
        step = with_shapes(step, "auto")
        shrunk = shrunk_terms(step.specification, exempt if is_first else terms_in(step, exempt))
        path = fit_path(step, shrunk, mix, holdout, penalties) if is_first or shrunk.any() else without_penalty(step)
        return LassoFit(step, path.coef, None, mix, path)

    return fitted_with_companions(fit_model, model, Method(), None, options["timing"])
