"""One actor never has two spellings, and two actors never share one."""

from dataclasses import replace

import pandas as pd
import polars as pl
import pytest
from conftest import CASES

import remtide as rt


def actors(senders, receivers, **options):
    return rt.read_events({"time": range(len(senders)), "from": senders, "to": receivers}, **options).actors


def test_ids_that_an_empty_cell_turned_into_floats():
    events = rt.read_events(CASES / "float_ids.csv")
    assert len(events.actors) == 6
    assert rt.fit(events, "reciprocity()").coef == pytest.approx([-3.7086, 0.1812], abs=5e-5)


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        ("2", "2.0"),
        ("2", "2,0"),
        ("2", "2.000000"),
        ("2", "2.000000000000000000e+00"),
        ("-3", "-3.00"),
        ("100000", "1e+05"),
        ("Ann Lee", "\ufeffAnn\u00a0Lee"),
        ("ann@example.org", "Ann Lee <ann@example.org>"),
        ("ann@example.org", '"Lee, Ann" <ann@example.org>'),
        ("ann@example.org", "Lee, Ann <ann@example.org>"),
        ("ann@example.org", "<ann@example.org>"),
        ("ann@example.org", "ann@example.org <mailto:ann@example.org>"),
        ("ann@example.org", "ann@example.org (Ann Lee)"),
    ],
)
def test_two_spellings_are_one_actor(plain, other):
    assert actors([plain, other], ["x", "x"]) == [plain, "x"]
    assert actors([plain], ["x"], actors={"actor": [other, "x"]}) == [plain, "x"]


def test_names_that_only_look_alike_stay_apart():
    names = [
        "007",
        "007.0",
        "1",
        "1.000",
        "1e5",
        "100000",
        "3180.1",
        "3180.10",
        "7",
        "a@x.org, Bo <b@x.org>",
        "b@x.org",
    ]
    assert actors(names, ["x"] * len(names)) == sorted([*names, "x"])


def test_quoted_names_in_a_list_of_receivers():
    events = rt.read_events(CASES / "quoted_recipients.csv", split_receivers=",")
    assert len(events) == 3
    assert events.actors == ["ann@example.org", "bo@example.org", "cy@example.org"]


@pytest.mark.parametrize(
    ("cell", "separator", "names"),
    [
        ('"Roe, Bo", "Doe, Cy"', ",", ["Doe, Cy", "Roe, Bo"]),
        ("Roe, Bo <b@x.org>; 'c@x.org'; B. Roe <b@x.org>;", ";", ["b@x.org", "c@x.org"]),
        ("O'Neil, D'Arcy", ",", ["D'Arcy", "O'Neil"]),
        ("['Roe, Bo', \"O'Neil\"]", ",", ["O'Neil", "Roe, Bo"]),
        ("[1.0, 2]", ",", ["1", "2"]),
        ('"Q and A" and Bo', " and ", ["Bo", "Q and A"]),
        ('c("b", "c")', ",", ["b", "c"]),
        ("{b,c}", ",", ["b", "c"]),
        ("Roe, Bo <b@x.org>, Lee, Cy <c@x.org>", ",", ["b@x.org", "c@x.org"]),
        ("b|c", "|", ["b", "c"]),
    ],
)
def test_lists_of_receivers(cell, separator, names):
    events = rt.read_events({"time": [1, 2], "from": ["a", "a"], "to": [cell, None]}, split_receivers=separator)
    assert events.table()["receiver"].to_list() == names


def test_lists_among_single_names_and_lists_that_were_not_split():
    frame = {"time": [1, 2, 3], "from": ["a"] * 3, "to": [["b", 3], "b", []]}
    for source in (frame, pd.DataFrame(frame)):
        assert rt.read_events(source).table()["receiver"].to_list() == ["3", "b", "b"]
    for cell in ("['b', 'c']", "b|c", "b, c"):
        assert (
            "give split_receivers" in rt.read_events({"time": [1, 2], "from": ["a", "b"], "to": [cell, "a"]}).summary()
        )


def test_names_that_are_the_same_number_are_named():
    assert "'2', '2.000'" in rt.read_events({"time": [1], "from": ["2"], "to": ["2.000"]}).summary()


def test_an_update_finds_ids_that_have_lost_their_zeros():
    frame = pl.DataFrame({"time": range(9), "from": ["007", "008", "012"] * 3, "to": ["008", "012", "007"] * 3})
    fit = rt.fit_dynamic(rt.read_events(frame), "1", batch=4.5, dynamics=rt.Discount(0.9))
    assert fit.update({"time": [9], "from": [7], "to": [12]}).events.actors == fit.events.actors


def test_a_bare_na_among_quoted_names_is_missing(tmp_path):
    events = rt.read_events(CASES / "r_missing.csv")
    assert (events.actors, events.left_out) == (["ann", "bo", "cy"], {"no sender or receiver": 2})
    assert rt.fit(events, "1").coef == pytest.approx([-2.3026], abs=5e-5)
    for content, is_actor in [
        ('"time","from","to"\n1,"US","NA"\n2,"US",NA\n', True),
        ("time,from,to\n1,US,NA\n", True),
        ('time,from,to\n1,"a","b"\n2,NA,"b"\n', False),
        ('time,from,to,a,b\n1,US,NA,"x y","z"\n', True),
        ('time,from,to\n1,"Korea, South",NA\n', True),
        ('"time";"from";"to"\n1;1;2\n2;NA;1\n', False),
    ]:
        (tmp_path / "e.csv").write_text(content)
        events = rt.read_events(tmp_path / "e.csv")
        assert (len(events), "NA" in events.actors, "'NA' is taken as an actor" in events.summary()) == (
            1,
            is_actor,
            is_actor,
        )


def test_categories_that_differ_in_case_or_a_trailing_mark_are_named():
    frame = {"time": [1, 2, 3], "from": ["a", "b", "c"], "to": ["b", "c", "d"], "kind": ["call", "Call", "memo"]}
    table = {"actor": list("abcd"), "team": ["Sales", "sales", "IT", "IT."], "floor": list("xyzz")}
    summary = rt.read_events(frame, type="kind", actors=table).summary()
    assert (
        "In the actors table, values of 'team' differ only in case or a trailing mark: 'IT', 'IT.', 'Sales'" in summary
    )
    assert "'Call', 'call'" in summary and "floor" not in summary


def test_an_update_keeps_a_spelling_that_the_fit_already_has(learned):
    run = learned._run
    events = run.model.events
    spelled = replace(events, roster=replace(events.roster, names=events.roster.names + ".0"), actor_table=None)
    fit = rt.DynamicFit(replace(run, model=replace(run.model, events=spelled)), ())
    later = fit.update(pl.DataFrame({"time": [301.0], "sender": ["1.0"], "receiver": ["2"]}))
    assert later.events.actors == spelled.actors
