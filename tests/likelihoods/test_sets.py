"""The likelihoods of receiver sets and of meetings, against a sum over every set."""

import numpy as np
import polars as pl
import pytest
from conftest import study_file
from scipy.special import gammaln
from sets_twin import ADDING, OF_MEETINGS, OF_SETS, Message, as_events, evidence, formula_of, random_messages, strata

import remtide as rt

START = 3.0
MEMORIES = [{}, {"half_life": 4}, {"window": 6}]


def assert_is_the_maximum(fit, table):
    loglik, gradient, information = evidence(table, fit.coef)
    assert fit.n_events == len(table)
    assert fit.loglik == pytest.approx(loglik, rel=1e-10)
    assert gradient @ np.linalg.solve(information, gradient) < 1e-8
    np.testing.assert_allclose(np.linalg.inv(fit.model_cov), information, rtol=1e-5, atol=1e-6 * information.max())


def multicast(messages, formula, actors=7, **options):
    return rt.fit(as_events(messages, actors), formula, model="multicast", start=START, errors="model", **options)


@pytest.mark.parametrize("memory", MEMORIES, ids=str)
@pytest.mark.parametrize("terms", [ADDING, ADDING | OF_SETS, OF_MEETINGS], ids=["exact", "sets", "meetings"])
def test_the_fit_is_that_of_a_sum_over_every_set(terms, memory):
    messages = random_messages(1, count=90, meetings=terms is OF_MEETINGS)
    assert_is_the_maximum(multicast(messages, formula_of(terms, **memory)), strata(messages, terms, START, **memory))


def test_sets_of_all_but_a_few_actors():
    messages = random_messages(2, actors=11, count=40, largest=10)
    fit = multicast(messages, formula_of(ADDING, half_life=3), actors=11)
    assert_is_the_maximum(fit, strata(messages, ADDING, START, 11, half_life=3))


def test_sums_over_more_sets_than_a_number_can_hold():
    """With two kinds of receiver the model is Fisher's noncentral hypergeometric distribution."""
    from scipy.stats import nchypergeom_fisher

    actors, marked = 1501, 600
    drawn = [(330, 370), (300, 380), (10, 2)]
    rows = [
        (at + 1.0, actors - 1, k) for at, (a, b) in enumerate(drawn) for k in [*range(a), *range(marked, marked + b)]
    ]
    frame = pl.DataFrame(rows, ["time", "sender", "receiver"], orient="row")
    events = rt.read_events(frame, actors={"actor": range(actors), "x": 1.0 * (np.arange(actors) < marked)})
    fit = rt.fit(events, 'receive("x")', "ordinal", model="multicast", start=0, errors="model")

    def ways(count, chosen):
        return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)

    laws = [nchypergeom_fisher(actors - 1, marked, a + b, np.exp(fit.coef[0])) for a, b in drawn]
    expected = sum(
        np.log(law.pmf(a)) - ways(marked, a) - ways(actors - 1 - marked, b)
        for law, (a, b) in zip(laws, drawn, strict=True)
    )
    assert fit.loglik == pytest.approx(expected, rel=1e-7)
    assert sum(law.mean() for law in laws) == pytest.approx(640, rel=1e-5)


def test_messages_to_one_receiver_give_the_receiver_model(plain):
    formula = 'inertia(scaling="std") + psABBA() + otp(scaling="log")'
    sets, single = (rt.fit(plain, formula, model=model, errors="robust") for model in ("multicast", "receiver"))
    np.testing.assert_allclose(sets.table().drop("term"), single.table().drop("term"), rtol=1e-6)
    assert sets.loglik == pytest.approx(single.loglik) == pytest.approx(sets.score(sets.model.period.start).loglik)


def test_who_sends_counts_each_message_once():
    messages = random_messages(3)
    fit = multicast(messages, 'inertia() + send("age")')
    firsts = [Message(each.time, each.sender, frozenset([min(each.members)])) for each in messages]
    alone = rt.fit(as_events(firsts), 'send("age")', model="sender", start=START, errors="model")
    assert fit.terms == ["inertia"] and fit.formula == 'send("age") + inertia()'
    np.testing.assert_allclose(fit.sending.table().drop("term"), alone.table().drop("term"), rtol=1e-6)


@pytest.mark.parametrize("meetings", [False, True])
def test_a_sample_of_sets_comes_close_to_all_of_them(meetings):
    terms = (
        OF_MEETINGS if meetings else {name: (ADDING | OF_SETS)[name] for name in ("inertia(*)", "exactRepetition(*)")}
    )
    messages = random_messages(4, actors=13, count=200, meetings=meetings)
    whole, sampled = (multicast(messages, formula_of(terms), 13, controls=count, seed=1) for count in (2000, 60))
    assert (np.abs(sampled.coef - whole.coef) < 0.6 * whole.table()["std_error"].to_numpy()).all()
    assert sampled.loglik == pytest.approx(whole.loglik, rel=0.03) and sampled.loglik != whole.loglik


@pytest.mark.parametrize("terms", [ADDING, ADDING | OF_SETS, OF_MEETINGS], ids=["exact", "sets", "meetings"])
def test_statistics_and_scores_are_the_twins(terms):
    messages = random_messages(5, count=90, meetings=terms is OF_MEETINGS)
    formula = formula_of(terms, half_life=5)
    table = rt.statistics(as_events(messages), formula, model="multicast")
    expected = [own for own, _ in strata(messages, terms, 0, half_life=5)]
    assert sorted(table[:, -len(terms) :].to_numpy().round(8).tolist()) == sorted(np.round(expected, 8).tolist())

    fit = multicast(messages, formula, end=35)
    later = strata(messages, terms, 35, half_life=5)
    score = fit.score()
    assert score.loglik == pytest.approx(evidence(later, fit.coef)[0])
    if terms is not ADDING:
        excess = [rows @ fit.coef - own @ fit.coef for own, rows in later]
        ranks = [(each > 1e-9).sum() + ((np.abs(each) <= 1e-9).sum() + 1) / 2 for each in excess]
        assert sorted(score.table()["rank"]) == pytest.approx(sorted(ranks))


def test_the_exported_tables_give_the_fits():
    from statsmodels.discrete.conditional_models import ConditionalLogit

    messages = random_messages(6, actors=10)
    options = {"model": "multicast", "start": START}
    fit = multicast(messages, formula_of(ADDING), 10)
    table = rt.poisson_table(as_events(messages, 10), formula_of(ADDING), **options)
    peer = ConditionalLogit(table["count"].to_numpy(), table[fit.terms].to_numpy(), groups=table["stratum"].to_numpy())
    assert peer.loglike(fit.coef) == pytest.approx(fit.loglik)

    formula = "inertia() + subsetRepetition()"
    fit = multicast(messages, formula, 10, controls=10, seed=3)
    table = rt.poisson_table(as_events(messages, 10), formula, controls=10, seed=3, **options)
    table = table.with_columns(linear=table[fit.terms].to_numpy() @ fit.coef)
    totals = table.group_by("stratum").agg((pl.col("linear") + pl.col("log_exposure")).exp().sum().log())
    assert table.filter(count=1)["linear"].sum() - totals["linear"].sum() == pytest.approx(fit.loglik)
    assert table.columns[:3] == ["time", "sender", "receivers"]


# Ours, by eventnet's names. It takes means over the receivers, and a half-life of one week.
EVENTNET = {
    "repetition": "exactRepetition(*)",
    "undirected.repetition": "unorderedRepetition(*)",
    "r.sub.rep.1": "subsetRepetition(order=1, *)",
    "r.sub.rep.2": "subsetRepetition(order=2, *)",
    "r.sub.rep.3": "subsetRepetition(order=3, *)",
    "s.r.sub.rep.1": "senderSubsetRepetition(order=1, *)",
    "s.r.sub.rep.2": "senderSubsetRepetition(order=2, *)",
    "reciprocation": "reciprocity(*):perReceiver()",
    "receiver.outdeg": "receiverInteraction(order=0, *)",
    "interact.receivers.1": "receiverInteraction(order=1, *)",
    "interact.receivers.2": "receiverInteraction(order=2, *)",
    "transitive.closure": "otp(*):perReceiver()",
    "cyclic.closure": "itp(*):perReceiver()",
    "shared.sender": "isp(*):perReceiver()",
    "shared.receiver": "osp(*):perReceiver()",
    "receiver.avg.female": 'receive("female"):perReceiver()',
    "receiver.pair.abs.diff.female": 'heterophily("female")',
    "sender.receiver.abs.diff.female": 'difference("female"):perReceiver()',
}


def test_the_statistics_are_those_of_eventnet():
    """But for the differences that docs/messages.md lists, which are undone here."""
    data = study_file("enron.csv.gz").parent
    theirs = pl.read_csv(
        study_file("../reference/enron_message_statistics.csv"),
        schema_overrides={"sender": pl.String},
        infer_schema_length=None,
    )
    mail = pl.read_csv(data / "enron.csv.gz", try_parse_dates=True).filter(pl.col("message") <= theirs.height)
    people = pl.read_csv(data / "enron_actors.csv").select("actor", female=pl.col("gender") == "Female")
    events = rt.read_events(mail, message="message", actors=people)
    ours = rt.statistics(events, formula_of(EVENTNET.values(), half_life='"7d"'), model="multicast")
    ours.columns = ["time", "sender", "receivers", *EVENTNET]

    # A message that shares its minute with another is left out, since eventnet counts time in minutes.
    ours = ours.with_columns(unix=pl.col("time").dt.epoch("s"), size=pl.col("receivers").str.count_matches(";") + 1)
    ours = ours.with_columns(gap=pl.col("unix").diff().fill_null(0)).filter((pl.col("unix") // 60).is_unique())
    both = ours.join(theirs, on=["unix", "sender"], suffix=" theirs")
    assert both.height > 640
    for name, term in EVENTNET.items():
        values = both[name].to_numpy() * (2 ** (-both["gap"].to_numpy() / (7 * 86400)) if "*" in term else 1)
        if name.startswith("interact"):
            values = values * (1 - int(name[-1]) / both["size"].to_numpy())
        np.testing.assert_allclose(values, both[f"{name} theirs"], rtol=1e-4, atol=1e-7, err_msg=name)
