"""Effect sizes, and fits of any kinds compared on held-out events."""

import numpy as np
import pytest
from conftest import LOG_PAIR

import remtide as rt
from remtide.checking.shares import importance


@pytest.mark.parametrize("options", [{}, {"timing": "ordinal"}, {"model": "actor"}])
def test_the_gains_add_up_to_that_over_no_effects(plain, options):
    fit = rt.fit(plain, f'{LOG_PAIR} + outdegreeSender(scaling="log")', **options)
    if options.get("timing"):
        without = -fit.n_events * np.log(len(plain.actors) * (len(plain.actors) - 1))
    else:
        without = rt.fit(plain, "1", **options).loglik
    assert importance(fit._likelihoods()).gains.sum() == pytest.approx(fit.loglik - without, rel=1e-6)


def test_a_typical_change_is_a_standard_deviation_among_the_likely_candidates(plain):
    formula = "inertia() + psABBA()"
    fit = rt.fit(plain, formula)
    rows = rt.poisson_table(plain, formula)
    expected = np.exp(rows.select(fit.terms).to_numpy() @ fit.coef + rows["log_exposure"].to_numpy())
    sd = np.sqrt(np.cov(rows["inertia"], aweights=expected, ddof=0))
    sizes = fit.effect_sizes()
    assert sizes["change"].to_list() == pytest.approx([sd, 1.0])
    for own, name in (("rate_ratio", "estimate"), ("lower", "lower"), ("upper", "upper")):
        assert np.log(sizes[own].to_numpy()) == pytest.approx(fit.table()[name][1:].to_numpy() * [sd, 1])


def test_a_term_without_an_effect_has_next_to_no_share():
    events = rt.simulate(LOG_PAIR, [-4, 1.0, 0.0], 20, n_events=3000, seed=1)
    assert rt.fit(events, LOG_PAIR).effect_sizes()["share"].to_list() == pytest.approx([1, 0], abs=0.03)


def test_held_out_scores_are_those_of_fits_that_never_saw_the_events(drifting, learned):
    events = drifting[0]
    static = rt.fit(events, LOG_PAIR)
    table = rt.compare(static, learned)
    assert table["model"].to_list() == ["static", "dynamic"] and set(table["among"]) == {"dyads"}
    assert table["difference"][1] == 0 and table["difference"][0] < -2 * table["std_error"][0] < 0

    split = events.table()["time"][-table["events"][0]]
    early = [rt.fit(events, LOG_PAIR, end=split), rt.fit_dynamic(events, LOG_PAIR, 10, end=split)]
    scores = [each.score(among="dyads") for each in early]
    assert table["loglik"].to_list() == pytest.approx([each.loglik / each.n_events for each in scores])
    assert rt.compare(*early, rt.fit_lasso(events, LOG_PAIR, end=split))["mrr"][:2].to_list() == pytest.approx(
        table["mrr"].to_list()
    )


def test_what_cannot_be_compared_is_refused(plain, learned):
    fit = rt.fit(plain, "inertia()")
    for others, options, message in [
        ([learned], {}, "different events"),
        ([rt.fit_lasso(plain, "inertia()")], {}, "penalised fit cannot be fitted again"),
        ([fit], {"held_out": 1}, "between 0 and 1"),
        ([fit], {"among": "sets"}, "cannot be ranked"),
    ]:
        with pytest.raises(rt.RemtideError, match=message):
            rt.compare(fit, *others, **options)
    with pytest.raises(rt.RemtideError, match="end at different times"):
        rt.compare(rt.fit(plain, "inertia()", end=100), rt.fit(plain, "inertia()", end=120), among="dyads")
