"""Pairs of categories, categories in undirected networks, and reference levels."""

import numpy as np
import polars as pl
import pytest

import remtide as rt

ROLE = dict(zip("abcdefgh", ["doctor"] * 3 + ["nurse"] * 4 + ["patient"], strict=True))
ACTORS = {"actor": list(ROLE), "role": list(ROLE.values()), "age": list(range(8))}


def contacts(directed):
    drawn = rt.simulate('same("role")', [-2.0, 0.7], ACTORS, 200.0, directed=directed, seed=1).table()
    return rt.read_events(drawn, actors=ACTORS, directed=directed)


def rates_by_pair(events, directed):
    """Events for each dyad, by the pair of its roles."""

    def pair(sender, receiver):
        roles = [ROLE[sender], ROLE[receiver]]
        return ",".join(roles if directed else sorted(roles))

    dyads = [pair(i, j) for i in ROLE for j in ROLE if (i != j if directed else i < j)]
    observed = [pair(i, j) for i, j in events.table().select("sender", "receiver").rows()]
    return {each: observed.count(each) / dyads.count(each) for each in sorted(set(dyads))}


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("reference", [None, ("nurse", "doctor")])
def test_the_effects_of_pairs_are_the_log_ratios_of_their_rates(directed, reference):
    events = contacts(directed)
    rates = rates_by_pair(events, directed)
    left_out = rates.pop("doctor,doctor" if not reference else "nurse,doctor" if directed else "doctor,nurse")
    fit = rt.fit(events, f'mix("role", reference={reference})', start=0.0, end=200.0)
    assert fit.terms == ["baseline", *(f"mix_role[{pair}]" for pair in rates)]
    assert "patient,patient" not in rates
    np.testing.assert_allclose(
        fit.coef, np.log([left_out / 200, *(rate / left_out for rate in rates.values())]), atol=1e-6
    )


@pytest.mark.parametrize("model", ["receiver", "actor"])
def test_in_the_choice_of_a_receiver_each_senders_category_has_its_own_reference(model):
    events = contacts(True)
    rates = rates_by_pair(events, True)
    table = (
        rt.fit(events, 'mix("role", reference="nurse")', model=model, start=0.0, end=200.0)
        .table()
        .filter(pl.col("term") != "baseline")
    )
    assert table.height == 5
    for term, estimate in table.select("term", "estimate").rows():
        sender, receiver = term.removeprefix("mix_role[").removesuffix("]").split(",")
        assert estimate == pytest.approx(np.log(rates[f"{sender},{receiver}"] / rates[f"{sender},nurse"]), abs=1e-6)


def test_pairs_are_simulated():
    coef = [-2.0, 1.0, 0.0, -1.0, 0.5]
    events = rt.simulate('mix("role")', coef, ACTORS, 500.0, directed=False, seed=2)
    fit = rt.fit(events, 'mix("role")', errors="model")
    assert (np.abs(fit.coef - coef) < 3 * np.sqrt(np.diag(fit.cov))).all()


def test_the_average_of_a_category_is_the_share_of_the_pair_who_are_in_it():
    table = rt.statistics(contacts(False).between(0, 1), 'average("role", reference="nurse")')
    assert table.columns[3:] == ["average_role[doctor]", "average_role[patient]"]
    for _, sender, receiver, doctors, patients in table.rows():
        roles = [ROLE[sender], ROLE[receiver]]
        assert (doctors, patients) == (roles.count("doctor") / 2, roles.count("patient") / 2)


def test_another_reference_gives_the_same_model():
    events = contacts(True)
    usual = rt.fit(events, 'send("role")')
    other = rt.fit(events, 'send("role", reference="nurse")')
    assert other.terms == ["baseline", "send_role[doctor]", "send_role[patient]"]
    assert other.loglik == pytest.approx(usual.loglik) and other.coef[1] == pytest.approx(-usual.coef[1], abs=1e-6)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('average("role", reference="nurses")', "Did you mean 'nurse'"),
        ('average("age", reference=3)', "Add categorical=True"),
        ('mix("role", reference="patient")', "no dyad has the categories"),
        ('minimum("role")', "Use same, mix, average"),
    ],
)
def test_bad_references_and_text_for_numbers(term, message):
    with pytest.raises(rt.RemtideError, match=message):
        rt.fit(contacts(False), term)
