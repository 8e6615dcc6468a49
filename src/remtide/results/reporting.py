"""`write_report`: tidy tables, figures, the saved model and one HTML page."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from remtide.report.page import Code, Item, Picture, page
from remtide.report.sentences import dynamics_in_words, effect_in_words
from remtide.results.bayes import BayesFit
from remtide.results.dynamic import DynamicFit
from remtide.results.fitted import TITLES, Fitted
from remtide.results.forecast import Forecast
from remtide.results.shared import computing
from remtide.results.static import Fit
from remtide.saving.archive import write_archive
from remtide.support.aliases import FilePath
from remtide.support.errors import RemtideError
from remtide.support.progress import notice
from remtide.support.writing import Replacement, as_path, csv_text, refuse_existing

if TYPE_CHECKING:
    from remtide.report.canvas import Figure

_OF_GROUPS = ("sequences.csv", "senders.csv", "spread.csv", "forest.png")
_OF_A_STEP = ("estimates.csv", "states.csv", "batches.csv", "changes.csv", "effects.png", "counts.png")
FILES = (
    "report.html", "model.remtide", "states.csv", "batches.csv", "changes.csv", "estimates.csv", "forecast.csv",
    "goodness_of_fit.csv", "curves.csv", "effects.png", "counts.png", "sizes.csv",
    *_OF_GROUPS, *(f"{step}_{name}" for step in TITLES for name in (*_OF_A_STEP, *_OF_GROUPS)),
)  # fmt: skip
_MOST_ROWS_SHOWN = 100
_SIMULATED_EVENTS = 2_000_000  # in all, for the goodness of fit
_CHECK_DRAWS = 40
_CHECKED_BATCHES = 12


def require_free(folder: FilePath, overwrite: bool, names: tuple[str, ...] = FILES) -> Path:
    """Refuse, before any work, a folder that cannot take the results or already holds some."""
    folder = as_path(folder)
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise RemtideError(f"Cannot write to {folder}: {existing} is not a folder that may be written to.")
    if not overwrite:
        for name in names:
            refuse_existing(folder / name)
    return folder


@computing
def write_report(
    fit: Fitted,
    folder: FilePath,
    forecast: Forecast | None = None,
    *,
    overwrite: bool = False,
    seed: int = 1,
    command: str | None = None,
) -> Path:
    """Write a fit's tables, figures and saved model with a self-contained page.

    Args:
        fit: From `fit_dynamic`, `fit` or `fit_bayes`.
        folder: Where they go. It is made if it does not exist.
        forecast: To show with it.
        overwrite: Replace an earlier report in the folder.
        seed: For the simulations that check the fit.
        command: Shown as the way to reproduce it.

    Returns:
        The page's path.

    Example:
        >>> rt.write_report(dynamic, "results", forecast).name
        'report.html'
    """
    if not isinstance(fit, DynamicFit | Fit | BayesFit):
        raise RemtideError(
            f"A report is made from a result of fit_dynamic, fit or fit_bayes, not a {type(fit).__name__}."
        )
    if forecast is not None and not (isinstance(forecast, Forecast) and forecast._source is getattr(fit, "_run", None)):
        raise RemtideError("forecast must be a result of this fit's forecast().")
    folder = require_free(folder, overwrite)
    report = _Report("", {})
    sections: dict[str, list[Item]] = {"What was read": [fit.events.summary()]}
    sections |= report.estimates(fit, forecast)
    for step, companion in fit._companions.items():
        own = _Report(f"{step}_", report.files).estimates(companion, None)
        sections[TITLES[step]] = [item for items in own.values() for item in items]
    if fit._specification.chooses_sets:
        sections[fit.sizes._title] = [fit.sizes._described(), report.table("sizes", fit.sizes.table())]
    if fit._specification.smooths:
        report.table("curves", fit.curves())
    sections["Checks of the fit"] = report.checks(fit, seed)
    sections["To reproduce this"] = [Code(command) if command else _reproduction(fit)]
    source = ", ".join(fit.events.reading.sources) or "simulated events"
    report.files["report.html"] = page(f"Relational event model of {source}", sections).encode()
    with Replacement() as files:
        for name, content in report.files.items():
            files.write(folder / name, content)
        if isinstance(fit, DynamicFit):
            with files.draft(folder / "model.remtide") as draft:
                write_archive(draft, fit._saved())
        for name in FILES:
            files.remove(folder / name)  # an earlier run's would contradict this one
    return folder / "report.html"


def _reproduction(fit: Fitted) -> str:
    if isinstance(fit, DynamicFit):
        return 'This page was written from Python. rt.load("model.remtide") opens the fit, with its events and options.'
    return "This page was written from Python, with the formula and options under The model."


class _Report:
    def __init__(self, prefix: str, files: dict[str, bytes]) -> None:
        """The names of its files begin with the prefix."""
        self._prefix = prefix
        self.files = files

    def table(self, name: str, table: pl.DataFrame) -> pl.DataFrame:
        self.files[f"{self._prefix}{name}.csv"] = csv_text(table).encode()
        return table

    def picture(self, name: str, draw: Callable[[], "Figure"], description: str) -> list[Item]:
        file = f"{self._prefix}{name}.png"

        def drawn() -> list[Item]:
            self.files[file] = draw().png()
            return [Picture(self.files[file], description)]

        return _if_possible(f"The figure {file}", drawn)

    def estimates(self, fit: Fit | BayesFit | DynamicFit, forecast: Forecast | None) -> dict[str, list[Item]]:
        """Of one step."""
        sections = self.dynamic(fit, forecast) if isinstance(fit, DynamicFit) else self.static(fit)
        if found := fit._varying_about():
            by = found[0].by
            self.table(f"{by}s", fit._by_group(by, 0.95))
            spread = self.table("spread", fit.spread())
            picture = self.picture("forest", fit.plot_forest, f"Each {by}'s own effects with their 95% intervals")
            lead = (
                f"Each {by}'s estimates are shrunk towards the mean. sd is how far the true effects spread about that."
            )
            sections[f"How the {by}s differ"] = [*picture, lead, spread]
        return sections

    def static(self, fit: Fit | BayesFit) -> dict[str, list[Item]]:
        table = self.table("estimates", fit.table())
        rows = enumerate(table.select("estimate", "lower", "upper").rows())
        is_of_a_curve = fit._specification.is_of_a_curve
        sentences = [effect_in_words(fit.model, at, *values) for at, values in rows if not is_of_a_curve[at]]
        sentences += fit._curve_sentences()
        picture = self.picture("effects", fit.plot, "The estimates with their 95% intervals")
        return {
            "The model": [block for block in fit._own_blocks() if isinstance(block, pl.DataFrame) or block],
            "The effects": [*picture, "Ranges are 95% intervals.", sentences],
        }

    def dynamic(self, fit: DynamicFit, forecast: Forecast | None) -> dict[str, list[Item]]:
        self.table("states", fit.states())
        self.table("batches", fit.batches())
        self.table("changes", fit.changes())
        lead, *parts = dynamics_in_words(fit._run)
        paths = self.picture("effects", fit.plot, "Each effect's path over time with its 95% band")
        counts = self.picture("counts", forecast.plot if forecast else fit.plot_counts, "Events in each batch")
        sections: dict[str, list[Item]] = {
            "The model": [fit._described(), *(fit._individual_blocks() if fit.random_sd else ())],
            "Effect paths": [*paths, "Each path is estimated from all of the batches; the band is its 95% interval."],
            "Which effects change, and when": [
                fit.sentences(),
                "Ranges are 95% intervals. Below are the coefficients; p_constant tests that one does not change.",
                fit.table(),
                lead,
                parts,
            ],
        }
        if forecast is None:
            return sections | {"Events over time": counts}
        return sections | {
            "Forecast": [
                *counts,
                forecast._described(),
                self.table("forecast", forecast.counts()).head(_MOST_ROWS_SHOWN),
                forecast.warning,
            ]
        }

    def checks(self, fit: Fitted, seed: int) -> list[Item]:
        return [
            *_if_possible("The checks of the residuals", lambda: [fit.checks()]),
            *_if_possible("The comparison with simulated networks", lambda: self.goodness_of_fit(fit, seed)),
        ]

    def goodness_of_fit(self, fit: Fitted, seed: int) -> list[Item]:
        per_batch = max(fit.n_events // fit._n_batches, 1)
        batches = min(_CHECKED_BATCHES, _SIMULATED_EVENTS // (per_batch * _CHECK_DRAWS))
        left_out = "No networks were simulated for comparison, because"
        if unsaid := fit._histories[0]._whole._specification.unsaid:
            return [f"{left_out} the model does not say {unsaid}."]
        if not batches:
            return [f"{left_out} the batches are large; goodness_of_fit() does it on request."]
        found = fit.goodness_of_fit(_CHECK_DRAWS, seed, most=batches)
        self.table("goodness_of_fit", found.table())
        return list(found.summary().blocks)


def _if_possible(part: str, make: Callable[[], list[Item]]) -> list[Item]:
    """A part of the page, or the reason that it is missing. No failure of it may cost a fit that took hours."""
    try:
        return make()
    except Exception as error:
        sentence = f"{part} could not be made: {error if isinstance(error, RemtideError) else repr(error)}"
        notice(sentence)
        return [sentence]
