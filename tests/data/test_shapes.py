"""Reading durations, messages, meetings and sequences."""

import datetime as dt

import polars as pl
import pytest

import remtide as rt
from remtide.data.messages import Messages


@pytest.fixture
def read(tmp_path):
    def reader(text, name="events.csv", **options):
        (tmp_path / name).write_text(text)
        return rt.read_events(tmp_path / name, **options)

    return reader


def lengths(events):
    return (events.records["end"] - events.records["time"]).tolist()


def sets_of(events):
    return Messages.of(events, events.records).sets.written(events.roster.names).to_list()


HEAD = "time,sender,receiver,duration\n"
DATED = HEAD + "2024-03-01 10:00,a,b,{}\n2024-03-01 11:00,b,a,{}\n"


def test_a_column_called_duration_is_used_unasked_and_the_summary_says_so(read):
    events = read(HEAD + "1,a,b,2\n3,a,b,1.5\n3,b,a,4\n")
    assert lengths(events) == [2, 1.5, 4] and "duration=False" in str(events)
    assert not read(HEAD + "1,a,b,2\n3,a,b,1\n", duration=False).lasting
    assert lengths(read(DATED.format("00:05:30", "01:00:00"))) == [330, 3600]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (HEAD + "1,a,b,2\n5,b,a,-1\n", "positive"),
        (HEAD + "1,a,b,2\n5,b,a,\n", "positive"),
        (HEAD + "1,a,b,2\n5,b,a,long\n", "positive"),
        (HEAD + "1,a,b,2\n5,b,a,0\n", "no time"),
        (HEAD + "1,a,b,5\n2,a,b,1\n", "overlap"),
        (DATED.format(5, 10), "unit is not certain"),
    ],
)
def test_otherwise_it_is_left_alone_with_the_reason(read, text, reason):
    events = read(text)
    assert not events.lasting and len(events) == 2 and reason in str(events)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (HEAD + "1,a,b,2\n5,b,a,-1\n", {}, "row 3.*negative.*duration=False"),
        (HEAD + "1,a,b,2\n5,b,a,\n", {}, "row 3.*missing"),
        (HEAD + "1,a,b,5\n2,c,d,1\n2,a,b,1\n", {}, "row 2.*row 4.*join=True.*duration=False"),
        (HEAD + "1,a,b,5\n2,b,a,1\n", {"directed": False}, "two events at once"),
        (HEAD + "1,a,b,5\n2,b,c,1\n", {"one_at_a_time": True}, "An actor is in two"),
        (DATED.format(5, 10), {}, "duration_unit"),
    ],
)
def test_a_named_column_is_refused_with_the_rows_and_the_ways_out(read, text, options, words):
    with pytest.raises(rt.RemtideError, match=words):
        read(text, duration="duration", **options)


def test_units_ends_and_typed_durations_agree(read):
    by_unit = read(DATED.format(5, 10), duration_unit="min")
    by_end = read(DATED.format("2024-03-01 10:05", "2024-03-01 11:10"), ends="duration")
    assert lengths(by_unit) == lengths(by_end) == lengths(rt.read_events(by_unit.table())) == [300, 600]
    assert by_unit.table()["duration"][0] == dt.timedelta(minutes=5)


def test_an_end_that_rounding_puts_after_the_next_start_is_no_overlap(read):
    assert read(HEAD + "0.1,a,b,0.2\n0.3,a,b,0.1\n", duration="duration").records["end"][0] == 0.3


def test_consecutive_records_are_joined_into_contacts(read):
    text = "time,sender,receiver\n20,a,b\n40,b,a\n60,a,b\n100,a,b\n40,a,c\n"
    events = read(text, directed=False, resolution=20, join=True)
    assert events.table().rows() == [(20, "a", "b", 60), (40, "a", "c", 20), (100, "a", "b", 20)]
    with pytest.raises(rt.RemtideError, match="need a length"):
        read(text, join=True)


def test_a_scanned_file_has_the_durations_of_a_read_one(tmp_path):
    events = rt.simulate("psABBA()", [-3, 1], 6, 100.0, 1, ending="1", ending_coef=[0])
    events.table().write_csv(path := tmp_path / "calls.csv")
    read, scanned = (
        rt.fit_dynamic(reader(path), "psABBA()", 25, ending="1") for reader in (rt.read_events, rt.scan_events)
    )
    assert scanned.ending.states()["estimate"].to_list() == pytest.approx(read.ending.states()["estimate"].to_list())


def test_which_rows_are_one_message(read):
    text = "time,sender,receiver,id\n1,a,b,x\n1,a,c,x\n1,a,d,y\n1,b,a,z\n"
    assert sets_of(read(text)) == ["b; c; d", "a"]
    assert sets_of(read(text, message="id")) == ["b; c", "d", "a"]
    assert sets_of(read(text, resolution=1)) == ["b", "c", "d", "a"]
    assert sets_of(read("time,sender,receiver\n1,a,b|c\n2,a,c\n", split_receivers="|")) == ["b; c", "c"]
    with pytest.raises(rt.RemtideError, match=r"row 3.*another time"):
        read("time,sender,receiver,id\n1,a,b,x\n2,a,c,x\n", message="id")


def test_meetings_come_from_a_row_for_each_participant(read):
    text = "year,paper,author\n2001,p,a\n2001,p,b\n2001,p,c\n2001,q,a\n2001,q,b\n2001,q,b\n2002,r,d\n"
    events = read(text, time="year", message="paper", participant="author")
    assert sorted(sets_of(events)) == ["a; b", "a; b; c"] and not events.directed
    assert events.left_out == {"listed twice in one meeting": 1, "alone in a meeting": 1}


def test_sequences_have_their_own_actors(read):
    events = read("time,sender,receiver,team\n1,a,b,x\n2,b,a,y\n3,b,a,x\n4,a,b,y\n", sequence="team")
    assert len(events.actors) == 4 and events.table()["sequence"].to_list() == ["x", "y", "x", "y"]
    shifts = rt.statistics(events, "psABBA()").filter(pl.col("psABBA") == 1)
    assert shifts.select("sequence", "time").rows() == [("x", 3), ("y", 4)]


def test_files_whose_clocks_overlap_are_pointed_out(tmp_path):
    for name, times in {"one": (1, 5), "two": (2, 6), "three": (7, 9)}.items():
        (tmp_path / f"{name}.csv").write_text("time,sender,receiver\n{},a,b\n{},b,a\n".format(*times))
    assert 'sequence="file"' in str(rt.read_events([tmp_path / "one.csv", tmp_path / "two.csv"]))
    assert "sequence" not in str(rt.read_events([tmp_path / "one.csv", tmp_path / "three.csv"]))
    assert rt.read_events(tmp_path / "*.csv", sequence="file").sequence_names.to_list() == ["one", "three", "two"]


def test_durations_within_a_tick_are_not_used_unasked(read):
    text = HEAD + "1,a,b,0.2\n3,b,a,2\n"
    assert not read(text, resolution=1).lasting and "whole ticks" in str(read(text, resolution=1))
    named = read(text, resolution=1, duration="duration")
    assert lengths(named) == [1, 2] and "last until its end" in str(named)


def test_joined_records_have_the_sum_of_their_weights(read):
    events = read("time,sender,receiver,w\n1,a,b,1\n2,a,b,2\n7,a,b,4\n", weight="w", resolution=1, join=True)
    assert events.table()["weight"].to_list() == [3, 4]
