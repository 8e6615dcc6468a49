"""`load`: opening a saved fit of any kind."""

from dataclasses import replace
from typing import Any, TypeAlias

from remtide.data.events import Events
from remtide.effects.model import Model
from remtide.results.bayes import BayesFit
from remtide.results.dynamic import DynamicFit
from remtide.results.fit_core import TITLES
from remtide.results.lasso import LassoFit
from remtide.results.report_contents import SAVED_MODEL
from remtide.results.shared import computing
from remtide.results.static import Fit
from remtide.saving.archive import Contents, open_archive, restore_model
from remtide.saving.groups import restore_actors
from remtide.saving.run import restore_run
from remtide.saving.shrinkage import restore_path, restore_posterior
from remtide.saving.static import restore_coef, restore_estimation
from remtide.support.aliases import FilePath
from remtide.support.writing import as_path

AnyFit: TypeAlias = DynamicFit | Fit | BayesFit | LassoFit


@computing
def load(path: FilePath) -> AnyFit:
    """Open a saved fit.

    Args:
        path: A file that a fit's `save` or `write_report` wrote, with this or any earlier remtide; or the
            folder of a report.

    Returns:
        The fit, of the kind that was saved, with its events.

    Example:
        >>> dynamic.save("model.remtide")
        >>> rt.load("model.remtide").states().equals(dynamic.states())
        True
    """
    return open_archive(as_path(path) / SAVED_MODEL if as_path(path).is_dir() else path, _restored)


def _restored(contents: Contents, events: Events) -> AnyFit:
    fit = _one_step(contents, restore_model(contents, events))
    companions: dict[str, Any] = {name: _restored(own, events) for name, own in contents.companions().items()}
    for name, each in companions.items():
        if name not in TITLES or type(each) is not type(fit) or each._specification.family.name != name:
            raise ValueError(f"its part {name!r} cannot be right")
    return replace(fit, _companions=companions)


def _one_step(contents: Contents, model: Model) -> AnyFit:
    notes = tuple(map(str, contents.description.get("notes", ())))
    match contents.description["kind"]:
        case "dynamic":
            return DynamicFit(restore_run(contents, model), notes)
        case "static":
            return Fit.of(*restore_estimation(contents, model), notes)
        case "bayes":
            actors = restore_actors(contents, model)
            return BayesFit(model, restore_coef(contents, model), actors, *restore_posterior(contents, model))
        case "lasso":
            mix, path = restore_path(contents, model)
            return LassoFit(model, path.coef, None, mix, path)
    raise ValueError("it is of no known kind")
