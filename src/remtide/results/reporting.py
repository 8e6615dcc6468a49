"""`write_report`: tidy tables, figures, the saved model and one HTML page."""

import os
from pathlib import Path

from remtide.results.fit_core import TITLES
from remtide.results.forecast import Forecast
from remtide.results.report_contents import PAGE, SAVED_MODEL, report_files
from remtide.results.reportable import Reportable
from remtide.results.shared import computing
from remtide.saving.archive import write_archive
from remtide.support.aliases import FilePath
from remtide.support.errors import RemtideError
from remtide.support.writing import Replacement, as_path, refuse_existing

_OF_GROUPS = ("sequences.csv", "senders.csv", "spread.csv", "forest.png")
_OF_A_STEP = (
    "estimates.csv", "effect_sizes.csv", "states.csv", "batches.csv", "changes.csv", "effects.png", "counts.png",
)  # fmt: skip
FILES = (
    PAGE, SAVED_MODEL, "forecast.csv", "curves.csv", "sizes.csv", "data.png", "methods.txt", "goodness_of_fit.csv",
    "goodness_of_fit.png", "form_tests.csv", "form_tests.png", "suggestions.csv",
    *(f"{prefix}{name}" for prefix in ("", *(f"{step}_" for step in TITLES)) for name in (*_OF_A_STEP, *_OF_GROUPS)),
)  # fmt: skip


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
    fit: Reportable,
    folder: FilePath,
    forecast: Forecast | None = None,
    *,
    overwrite: bool = False,
    seed: int = 1,
    command: str | None = None,
) -> Path:
    """Write a fit's tables, figures and saved model, with a self-contained page of findings and a verdict on the fit.

    Args:
        fit: Of any kind.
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
    if not isinstance(fit, Reportable):
        raise RemtideError(f"A report is made from a fit, not a {type(fit).__name__}.")
    if forecast is not None and not (isinstance(forecast, Forecast) and forecast._source is getattr(fit, "_run", None)):
        raise RemtideError("forecast must be a result of this fit's forecast().")
    folder = require_free(folder, overwrite)
    contents = report_files(fit, forecast, seed, command)
    with Replacement() as files:
        for name, content in contents.items():
            files.write(folder / name, content)
        with files.draft(folder / SAVED_MODEL) as draft:
            write_archive(draft, fit._saved())
        for name in FILES:
            files.remove(folder / name)  # an earlier run's would contradict this one
    return folder / PAGE
