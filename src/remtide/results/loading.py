"""`load`: opening a saved fit of either kind."""

from remtide.effects.model import Model
from remtide.results.dynamic import DynamicFit
from remtide.results.shared import computing
from remtide.results.static import Fit
from remtide.saving.archive import Contents, open_archive
from remtide.saving.run import restore_run
from remtide.saving.static import restore_estimation
from remtide.support.aliases import FilePath


@computing
def load(path: FilePath) -> DynamicFit | Fit:
    """Open a saved fit.

    Args:
        path: A file that a fit's `save` or `write_report` wrote, with this or any earlier remtide.

    Returns:
        The fit, with its events.

    Example:
        >>> dynamic.save("model.remtide")
        >>> rt.load("model.remtide").states().equals(dynamic.states())
        True
    """
    return open_archive(path, _restored)


def _restored(contents: Contents, model: Model) -> DynamicFit | Fit:
    notes = tuple(map(str, contents.description["notes"]))
    if contents.description["kind"] == "dynamic":
        return DynamicFit(restore_run(contents, model), notes)
    return Fit.of(*restore_estimation(contents, model), notes)
