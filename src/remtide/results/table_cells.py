"""What one fit puts into its column of a regression table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from remtide.report.numbers import as_ratios, length_in_words
from remtide.report.sentences import whose_half_life
from remtide.results.bayes import BayesFit
from remtide.results.constant import WithIntervals
from remtide.results.dynamic import DynamicFit
from remtide.results.reportable import Reportable
from remtide.results.static import Fit
from remtide.statespace.movement import changes_clearly

STARS = (0.05, 0.01, 0.001)
CHANGES = "\N{DAGGER}"
_MOST_DECIMALS = 12


@dataclass(frozen=True)
class Style:
    """The options of `regression_table` that shape a cell."""

    digits: int
    intervals: bool
    stars: bool
    rate_ratios: bool
    level: float


@dataclass(frozen=True)
class Entry:
    name: str
    written: str  # with its options, which tell it from another term of the same name
    cell: str


def entries(fit: Reportable, style: Style) -> Iterator[Entry]:
    """One for each term. A baseline is no ratio, and a curve's coefficients mean little one by one."""
    specification = fit._specification
    cells = _path_cells(fit, style) if isinstance(fit, DynamicFit) else _constant_cells(fit, style)
    for at, (term, cell) in enumerate(zip(specification.terms, cells, strict=False)):
        smooth = specification.smooth_at(at)
        if smooth and smooth.is_free:
            if at == smooth.columns[0]:
                df = f"\n({fit.curve_df[smooth.name]:.1f} df)" if isinstance(fit, Fit) else ""
                yield Entry(smooth.name, smooth.label, f"curve{df}")
        elif not (term.is_baseline and style.rate_ratios):
            yield Entry(term.name, term.label, cell)


def _scaled(values: object, style: Style) -> list[float]:
    numbers = np.array(values, float)
    return (as_ratios(numbers) if style.rate_ratios else numbers).tolist()


def _formatted(values: list[float], smallest: float, style: Style) -> list[str]:
    """With more decimals than were asked for only where `smallest` would otherwise be shown as 0."""
    needed = -math.floor(math.log10(smallest)) if 0 < smallest < 0.5 * 10.0**-style.digits else 0
    decimals = min(max(style.digits, needed), _MOST_DECIMALS)
    return [f"{value:z.{decimals}f}" for value in values]


def _constant_cells(fit: Reportable, style: Style) -> Iterator[str]:
    if not isinstance(fit, WithIntervals):
        for coef in fit._coefs()[0]:
            yield _formatted(_scaled([coef], style), abs(coef), style)[0]
        return
    for row in fit.table(style.level).to_dicts():
        estimate, lower, upper = _scaled([row["estimate"], row["lower"], row["upper"]], style)
        if row["std_error"] is None:
            yield _formatted([estimate], 0.0, style)[0] + "\n(one actor)"
            continue
        error = row["std_error"] * (estimate if style.rate_ratios else 1.0)
        shown, low, high, of_error = _formatted([estimate, lower, upper, error], error, style)
        p_value = 2 * min(row["p_positive"], 1 - row["p_positive"]) if isinstance(fit, BayesFit) else row["p_value"]
        stars = "*" * sum(p_value < limit for limit in STARS) * style.stars
        yield f"{shown}{stars}\n" + (f"[{low}, {high}]" if style.intervals else f"({of_error})")


def _path_cells(fit: DynamicFit, style: Style) -> Iterator[str]:
    for at, path in enumerate(fit._path("lasting").mean.T):
        mean, lowest, highest = _formatted(
            _scaled([path.mean(), path.min(), path.max()], style), abs(path).max(), style
        )
        yield f"{mean}{CHANGES if changes_clearly(fit._run, at) else ''}\nrange {lowest} to {highest}"


def spreads(fit: Reportable, style: Style) -> dict[tuple[str, str], str]:
    """What it estimated beside coefficients. Each key is the form of a row's label, and the term that goes into it."""
    found = {(f"SD of {role} effects", ""): f"{sd:.{style.digits}f}" for role, sd in fit.random_sd.items()}
    if varying := fit._varying_about():
        for term, sd in fit.spread().select("term", "sd").rows():
            found[f"SD of {{}} between {varying[0].by}s", term] = f"{sd:.{style.digits}f}"
    specification = fit._specification
    for key, length in specification.settled.half_lives.items():
        found["Half-life{}", whose_half_life(specification.formula, key, "of")] = length_in_words(
            fit.events.clock, length
        )
    return found


def measures(fit: Reportable) -> dict[str, str]:
    """By the labels of their rows. An empty cell holds its place in their order."""
    specification = fit._specification
    has_loglik = isinstance(fit, Fit) and fit._loglik is not None
    found = {
        "Estimation": fit._kind,
        "Model": specification.family.name,
        "Timing": specification.timing if specification.has_timing else "",
        "Messages" if specification.family.counts == "messages" else "Events": f"{fit.n_events:,}",
        "Actors": f"{len(fit.events.roster):,}",
        "Sequences": f"{len(fit._model.members):,}" if fit._model.members else "",
        "Batches": f"{len(fit._run.table):,}" if isinstance(fit, DynamicFit) else "",
        "Errors": _errors(fit),
    }
    for label, name in (("Log-likelihood", "loglik"), ("AIC", "aic"), ("BIC", "bic")):
        found[label] = f"{getattr(fit, name):,.1f}" if has_loglik else ""
    return found


def _errors(fit: Reportable) -> str:
    if not isinstance(fit, WithIntervals):
        return ""
    if isinstance(fit, Fit) and fit._uncertainty.verdict.clusters == "column":
        return f"by {fit._uncertainty.verdict.column}"
    return fit.errors
