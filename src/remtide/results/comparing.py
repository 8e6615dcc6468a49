"""`compare`: fits side by side. Static ones get a test where one is nested in the next."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from remtide.inference.individual import without_individual
from remtide.prediction.next_event import Among
from remtide.report.choices import criteria_in_words
from remtide.results.fit_core import TITLES
from remtide.results.held_out import fingerprint, held_out_table
from remtide.results.reportable import Reportable
from remtide.results.shared import computing
from remtide.results.static import Fit
from remtide.support.errors import RemtideError
from remtide.support.progress import notice

_SCHEMA = {
    "formula": str,
    "parameters": int,
    "loglik": float,
    "aic": float,
    "bic": float,
    "statistic": float,
    "df": int,
    "p_value": float,
    "test": str,
    "dispersion": float,
}


@dataclass(frozen=True)
class _Test:
    statistic: float | None = None
    df: float | None = None
    p_value: float | None = None
    name: str | None = None


@computing
def compare(*fits: Reportable, held_out: float | None = None, among: Among | None = None) -> pl.DataFrame:
    """Fits of the same events side by side: by their likelihoods, or by how well they foresee held-out events.

    Results of `fit` are compared by their likelihoods, and each is tested against the one before it where one is
    nested in the other. The test is the likelihood ratio's if the larger fit has the model's own errors, and otherwise
    a Wald test with its robust ones. AIC and BIC take every event as independent, so their differences are too large by
    about the `dispersion`, which is the median ratio of the fit's variances to the model's own.

    If any fit is of another kind, or an option is given, all are compared on later events than they were fitted to.
    Those are the events after their common `end`. If they have none, static and dynamic fits are fitted again without
    the last quarter. A dynamic fit goes on learning from each held-out batch once it has predicted it.

    Args:
        fits: Two or more fits, of any kinds.
        held_out: Fit again without this share of the modelled events, at the end, and score on those.
        among: As in `score`. By default events are ranked among all dyads, unless some model does not allow that or
            the network is too large.

    Returns:
        A table of formula, parameters, loglik, aic, bic, statistic, df, p_value, test and dispersion. Fits with
        steps of ending or sending have rows for each, and a first column that names the step. On held-out
        events the table has model, formula, events, among, the loglik per event, its difference from the best one with
        the std_error of that, and mrr.

    Example:
        >>> smaller = rt.fit(events, 'inertia(scaling="log", window="14d")')
        >>> rt.compare(smaller, fit)["df"].to_list()
        [None, 1]
        >>> rt.compare(fit, dynamic)["difference"][1]
        0.0
    """
    if len(fits) < 2 or not all(isinstance(each, Reportable) for each in fits):
        raise RemtideError("compare takes two or more fits.")
    static = tuple(each for each in fits if isinstance(each, Fit))
    if len(static) < len(fits) or held_out is not None or among is not None:
        return held_out_table(fits, held_out, among)
    return _by_likelihood(static)


def _by_likelihood(fits: tuple[Fit, ...]) -> pl.DataFrame:
    if any(_ground(each) != _ground(fits[0]) for each in fits):
        raise RemtideError(
            "These fits differ in their events, period, risk set, model, timing or types, "
            "so their likelihoods cannot be compared."
        )
    names = [name for name in TITLES if any(name in each._companions for each in fits)]
    if not names:
        return _side_by_side(fits)
    steps = {"sets" if fits[0]._specification.chooses_sets else "starting": fits}
    steps |= {name: tuple(each._companions[name] for each in fits if name in each._companions) for name in names}
    tables = (_side_by_side(own).select(pl.lit(name).alias("step"), pl.all()) for name, own in steps.items())
    return pl.concat(tables, how="vertical_relaxed")


def _side_by_side(fits: tuple[Fit, ...]) -> pl.DataFrame:
    rows = []
    for before, each in zip((None, *fits), fits, strict=False):
        test = _Test() if before is None else _test(before, each)
        measures = (each._specification.formula, each.n_parameters, each.loglik, each.aic, each.bic)
        rows.append((*measures, test.statistic, test.df, test.p_value, test.name, each.dispersion))
    if robust := [each for each in fits if each.errors == "robust"]:
        notice(criteria_in_words(max(robust, key=lambda each: each.n_parameters).dispersion))
    # A curve's effective degrees of freedom are no whole number.
    fractional = {"parameters": float, "df": float} if any(each.curve_df for each in fits) else {}
    return pl.DataFrame(rows, _SCHEMA | fractional, orient="row")


def _test(first: Fit, second: Fit) -> _Test:
    from scipy.special import chdtrc

    small, large = sorted((first, second), key=lambda each: each.n_parameters)
    nested = _parts(small) < _parts(large) and _offsets(small) == _offsets(large)
    if not nested or small._specification.family != large._specification.family:
        return _Test()
    df = large.n_parameters - small.n_parameters
    ratio = max(2 * (large.loglik - small.loglik), 0.0)
    if large.errors == "model":
        return _Test(ratio, df, float(chdtrc(df, ratio)), "likelihood ratio")
    known = _parts(small)
    added = [
        at
        for at, term in enumerate(large._specification.terms[: len(large.coef)])
        if frozenset(term.factors) not in known
    ]
    if len(added) == df:
        return _wald(large, added)
    # A variance, a half-life or a curve has no one estimate to set against its error.
    # So the ratio is scaled, as Rao and Scott do.
    ratio /= large.dispersion
    return _Test(ratio, df, float(chdtrc(df, ratio)), "scaled likelihood ratio")


def _wald(fit: Fit, added: list[int]) -> _Test:
    from scipy.special import chdtrc, fdtrc

    cov = fit.cov[np.ix_(added, added)]
    if np.isnan(cov).any():
        return _Test(df=len(added), name="none: a term rests on one actor")
    statistic = float(fit.coef[added] @ np.linalg.solve(cov, fit.coef[added]))
    # With few clusters the statistic is an F. For one term it is the square of the t in the fit's own table.
    inverse_df = float(np.mean(1 / fit.degrees_of_freedom[added]))
    count = len(added)
    p_value = fdtrc(count, 1 / inverse_df, statistic / count) if inverse_df else chdtrc(count, statistic)
    return _Test(statistic, count, float(p_value), "robust Wald")


def _ground(each: Fit) -> tuple[object, ...]:
    """What must be the same for two likelihoods to be of the same thing."""
    model = each.model
    return (
        fingerprint(each.events),
        model.period.start,
        model.period.end,
        model.specification.timing,
        model.specification.chosen_sides,
        model.specification.family.counts,
        model.n_events,
        (each.events.lasting, each.events.one_at_a_time),
        model.specification.layers,
        [(part.period.start, part.period.end, part.risk.size(part.events)) for part in model.parts or [model]],
        each.events.observation,
    )


def _parts(each: Fit) -> set[object]:
    terms = each._specification.terms
    varying = [(each._varying.by, frozenset(terms[at].factors)) for at in each._varying.terms] if each._varying else []
    return {*(frozenset(term.factors) for term in terms if not term.offset), *each.random_sd, *varying}


def _offsets(each: Fit) -> set[object]:
    written = without_individual(each.model).specification.terms
    return {frozenset(term.factors) for term in written if term.offset}
