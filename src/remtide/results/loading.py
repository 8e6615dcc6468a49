"""`load`: opening a saved fit of either kind."""

from dataclasses import replace
from typing import Any

from remtide.data.events import Events
from remtide.results.dynamic import DynamicFit
from remtide.results.fitted import TITLES
from remtide.results.shared import computing
from remtide.results.static import Fit
from remtide.saving.archive import Contents, open_archive, restore_model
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


def _restored(contents: Contents, events: Events) -> DynamicFit | Fit:
    model = restore_model(contents, events)
    notes = tuple(map(str, contents.description["notes"]))
    fit: DynamicFit | Fit
    if contents.description["kind"] == "dynamic":
        fit = DynamicFit(restore_run(contents, model), notes)
    else:
        fit = Fit.of(*restore_estimation(contents, model), notes)
    companions: dict[str, Any] = {name: _restored(own, events) for name, own in contents.companions().items()}
    for name, each in companions.items():
        if name not in TITLES or type(each) is not type(fit) or each._specification.family.name != name:
            raise ValueError(f"its part {name!r} cannot be right")
    return replace(fit, _companions=companions)
