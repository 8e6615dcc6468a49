"""Nothing in a table of actors, dyads or context is ignored in silence."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import CASES

import remtide as rt

FRAME = {"time": [1, 2, 3, 4], "from": list("abcd"), "to": list("bcda")}


def by_sender(events, formula):
    """Each sender's statistics at the last time point."""
    table = rt.statistics(events, formula).group_by("sender").last().sort("sender")
    return table.drop("time", "sender", "receiver").to_dict(as_series=False)


def test_a_row_without_a_time_is_refused():
    with pytest.raises(rt.RemtideError, match=r"In the actors table: untimed_actors.csv, row 5: it has no time"):
        rt.read_events(CASES / "untimed_events.csv", actors=CASES / "untimed_actors.csv")
    for kind, keys in {"dyads": {"from": ["a", "a"], "to": ["b", "b"]}, "context": {}}.items():
        with pytest.raises(rt.RemtideError, match=f"In the {kind} table: the data frame, row 2: it has no time"):
            rt.read_events(FRAME, **{kind: {**keys, "time": ["0", "NA"], "x": [1, 2]}})


@pytest.mark.parametrize("kind", ["actors", "dyads", "context"])
@pytest.mark.parametrize("source", ["nowhere.csv", {"x": [1]}, 3])
def test_every_message_says_which_table_it_means(kind, source):
    with pytest.raises(rt.RemtideError, match=f"^In the {kind} table: "):
        rt.read_events(FRAME, **{kind: source})


def test_unknown_actors_and_spells_in_the_dyads_table_are_named():
    dyads = {"from": ["a", "a"], "to": ["b", "zed"], "near": [1, 1], "leave": [3, 3]}
    summary = rt.read_events(FRAME, dyads=dyads).summary()
    assert "The dyads table names 'zed', not among the actors" in summary
    assert "enter and leave in the dyads table" in summary


def test_a_table_of_attributes_need_not_put_absent_people_at_risk():
    files = {"source": CASES / "events.csv", "actors": CASES / "roster_actors.csv"}
    events = rt.read_events(**files, roster="events")
    assert rt.fit(events, 'send("age") + inertia()').coef == pytest.approx([-3.6494, 0.0690, 0.1461], abs=5e-5)
    assert "Not at risk, as they have no events: 14 actors" in events.summary()
    summary = rt.fit(rt.read_events(**files), 'send("age")').summary()
    assert "14 actors of the actors table" in summary and 'roster="events"' in summary


def test_the_roster_of_the_events_holds_through_updates_and_saving(tmp_path):
    events = rt.read_events(CASES / "events.csv", actors=CASES / "roster_actors.csv", roster="events")
    rt.fit_dynamic(events, 'send("age")', batch=20, dynamics=rt.Discount(0.9)).save(tmp_path / "m.remtide")
    later = rt.load(tmp_path / "m.remtide").update({"time": [81], "sender": [7], "receiver": [1]})
    assert later.events.actors == [*events.actors, "7"]


def test_unknown_attributes_are_filled_on_request():
    table = {"actor": list("abc"), "age": [20, None, 50], "team": ["x", None, "y"], "floor": [1, None, 3]}
    with pytest.raises(rt.RemtideError, match='missing="fill"'):
        rt.read_events(FRAME, actors=table)
    events = rt.read_events(FRAME, actors=table, missing="fill")
    assert by_sender(events, 'send("age") + send("team") + send("floor", categorical=True)') == {
        "send_age": [20, 35, 50, 35],
        "send_team[y]": [0, 0, 1, 0],
        "send_team[(unknown)]": [0, 1, 0, 1],
        "send_floor[3]": [0, 0, 1, 0],
        "send_floor[(unknown)]": [0, 1, 0, 1],
    }
    assert "In the actors table, 2 unknown values of 'age' got the mean, 35." in events.summary()


def test_fills_hold_until_a_value_is_known_and_in_every_table():
    events = rt.read_events(
        FRAME,
        actors={"actor": list("abcd"), "time": [0, 0, 0, 3], "age": [10, 20, 30, 60]},
        dyads={"from": list("abc"), "to": list("bcd"), "km": [2, None, 4]},
        context={"time": [3], "rain": [5]},
        missing="fill",
    )
    table = rt.statistics(events, 'send("age") + tie("km") + context("rain")')
    assert table.filter(sender="d", receiver="a")["send_age"].to_list() == [30, 30, 60, 60]
    assert table.filter(sender="b", receiver="c")["tie_km"].to_list() == [3] * 4
    assert table["context_rain"].unique().to_list() == [5]


def test_a_newcomer_gets_the_same_fill_after_saving(tmp_path):
    table = {"actor": range(5), "age": [1.0, 2, 3, 4, 5]}
    events = rt.read_events(CASES / "events.csv", actors=table, missing="fill")
    rt.fit_dynamic(events, 'send("age")', batch=20, dynamics=rt.Discount(0.9)).save(tmp_path / "m.remtide")
    more = {"time": [81, 82], "sender": [8, 9], "receiver": [1, 1]}
    later = rt.load(tmp_path / "m.remtide").update(more, actors={"actor": [9], "age": [100]})
    assert by_sender(later.events, 'send("age")')["send_age"] == [1, 2, 3, 4, 5, 3, 3, 100]


@pytest.mark.parametrize("kind", ["polars", "pandas", "arrow", "parquet of pandas", "parquet of polars"])
def test_an_ordered_category_keeps_its_order(kind, tmp_path):
    order, values = ["none", "low", "mid", "high"], ["mid", "high", "low", "mid"]
    frames = {
        "polars": pl.DataFrame({"actor": list("abcd"), "rank": pl.Series(values, dtype=pl.Enum(order))}),
        "pandas": pd.DataFrame({"actor": list("abcd"), "rank": pd.Categorical(values, order, ordered=True)}),
    }
    frames["polars"].write_parquet(tmp_path / "parquet of polars")
    frames["pandas"].to_parquet(tmp_path / "parquet of pandas")
    source = {**frames, "arrow": frames["polars"].to_arrow()}.get(kind, tmp_path / kind)
    found = by_sender(rt.read_events(FRAME, actors=source), 'send("rank")')
    assert list(found.items()) == [("send_rank[mid]", [1, 0, 0, 1]), ("send_rank[high]", [0, 1, 0, 0])]


def test_the_order_survives_more_rows_and_holds_for_bands_and_types(tmp_path):
    bands = pd.cut([5, 50, 500, 5, 50, 500], [0, 9, 99, 999], labels=False)
    table = pd.DataFrame({"actor": range(6), "rank": pd.Categorical.from_codes(bands, ["low", "mid", "high"], True)})
    events = rt.read_events(
        CASES / "events.csv", actors=table.assign(band=pd.cut([5, 50, 500] * 2, [4, 9, 10, 99, 999]))
    )
    assert rt.fit(events, 'send("band")').terms[1:] == ["send_band[(10, 99]]", "send_band[(99, 999]]"]
    rt.fit_dynamic(events, 'send("rank")', batch=20, dynamics=rt.Discount(0.9)).save(tmp_path / "m.remtide")
    more = {"time": [81], "sender": [9], "receiver": [1]}
    later = rt.load(tmp_path / "m.remtide").update(more, actors={"actor": [9], "rank": ["high"]})
    assert later.terms[1:] == ["send_rank[mid]", "send_rank[high]"]
    kinds = pl.Series(["memo", "call", "call", "memo"], dtype=pl.Enum(["memo", "call"]))
    assert rt.read_events({**FRAME, "kind": kinds}, type="kind").types == ("memo", "call")


def test_an_actors_table_without_a_header_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("a\t1A\tF\nb\t1B\tM\nc\t1A\tM\nd\t2A\tF\n")
    with pytest.raises(rt.RemtideError, match="seems to have no header"):
        rt.read_events(FRAME, actors=tmp_path / "a.txt")


def test_row_numbers_and_values_are_not_taken_for_names_or_headers(tmp_path):
    frame = {"time": [1, 2], "from": [1, 2], "to": [2, 3]}
    (tmp_path / "r.csv").write_text('"","age","person"\n"1",30,3\n"2",20,2\n"3",10,1\n')
    for table in (tmp_path / "r.csv", pd.DataFrame({"age": [40, 30, 20, 10], "person": [0, 3, 2, 1]})):
        with pytest.raises(rt.RemtideError, match="no actor column"):
            rt.read_events(frame, actors=table)
    (tmp_path / "a.csv").write_text("person,age,state\n1,30,WA\n2,20,ID\n3,10,WA\n")
    assert rt.read_events(frame, actors=tmp_path / "a.csv").actors == ["1", "2", "3"]


def test_actors_in_an_index_without_a_name():
    table = pd.DataFrame({"age": np.arange(4.0)}, index=list("abcd"))
    assert by_sender(rt.read_events(FRAME, actors=table), 'send("age")') == {"send_age": [0, 1, 2, 3]}
