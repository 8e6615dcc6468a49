"""Times in two columns, in every type of pandas and Arrow, by pattern, and as counts of a unit."""

import datetime as dt
import itertools
import zoneinfo

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from conftest import CASES

import remtide as rt

STAMPS = pd.Series(pd.to_datetime(["2024-03-01 09:30", "2024-03-01 21:15", "2024-03-13 00:00", "2024-03-13 12:45"]))
DAYS = STAMPS.dt.normalize()
SINCE_MIDNIGHT = STAMPS - DAYS
PAIRS = {"sender": list("abab"), "receiver": list("baba")}


def times(column, **options):
    frame = {"time": column, "sender": ["a"] * len(column), "receiver": ["b"] * len(column)}
    return rt.read_events(frame, **options).table()["time"].to_list()


def test_a_workbook_in_the_date_system_of_1904():
    found = rt.read_events(CASES / "mac_dates.xlsx").table()["time"]
    assert (len(found), found[0], found[-1]) == (9, dt.datetime(2024, 3, 1, 9, 15), dt.datetime(2024, 3, 3, 15, 15))


TIMES_OF_DAY = {
    "text": STAMPS.dt.strftime("%H:%M"),
    "AM and PM": STAMPS.dt.strftime("%I:%M %p"),
    "French": STAMPS.dt.strftime("%Hh%M"),
    "dots": STAMPS.dt.strftime("%H.%M.%S"),
    "time objects": STAMPS.dt.time,
    "timedelta": SINCE_MIDNIGHT,
    "timedelta in seconds": SINCE_MIDNIGHT.astype("timedelta64[s]"),
    "timedelta as text": SINCE_MIDNIGHT.astype(str),
    "day fractions": (SINCE_MIDNIGHT / pd.Timedelta("1D")).round(7),
    "day fractions as text": (SINCE_MIDNIGHT / pd.Timedelta("1D")).round(7).astype(str),
    **{f"on {day}": pd.Timestamp(day) + SINCE_MIDNIGHT for day in ("1899-12-30", "1900-01-01", "1970-01-01")},
}
DATES = {
    "stamps": DAYS,
    "date objects": DAYS.dt.date,
    "day first": DAYS.dt.strftime("%d/%m/%Y"),
    "digits": DAYS.dt.strftime("%Y%m%d").astype(int),
    "serials": (DAYS - pd.Timestamp("1899-12-30")).dt.days,
    "periods": DAYS.dt.to_period("D"),
    "with the same time": STAMPS,
}


@pytest.mark.parametrize(
    ("date", "time"),
    [*(("day first", time) for time in TIMES_OF_DAY), *itertools.product(DATES, ["AM and PM", "day fractions"])],
)
def test_a_date_and_its_time_of_day_are_added(date, time):
    frame = pd.DataFrame({"Date": DATES[date], "Time": TIMES_OF_DAY[time], **PAIRS})
    for options in ({}, {"time": "Time"}):
        assert rt.read_events(frame, **options).table()["time"].to_list() == STAMPS.tolist()


@pytest.mark.parametrize(
    ("clock", "options"),
    [
        (STAMPS.dt.strftime("%H%M"), {}),
        (STAMPS.dt.strftime("%H%M").astype(int), {}),
        (STAMPS.dt.strftime("%H.%M"), {}),
        (STAMPS.dt.strftime("%H-%M"), {"time_format": "%H-%M"}),
        (SINCE_MIDNIGHT.dt.seconds, {"time_unit": "s"}),
        (SINCE_MIDNIGHT.dt.seconds / 3600, {"time_unit": "h"}),
        (STAMPS.dt.strftime("%H-%M"), {"time_format": "%Y-%m-%d %H-%M"}),
    ],
)
def test_times_of_day_that_need_to_be_named(clock, options):
    frame = pd.DataFrame({"date": DAYS, "time": clock, **PAIRS})
    with pytest.raises(rt.RemtideError, match=r"may be the time of day|cannot read"):
        rt.read_events(frame)
    events = rt.read_events(frame.rename(columns={"date": "day"}), date="day", **options)
    assert events.table()["time"].to_list() == STAMPS.tolist()


def test_a_clock_that_runs_on_is_not_a_time_of_day():
    assert rt.read_events(pd.DataFrame({"date": DAYS, "time": [1, 2, 3, 4], **PAIRS})).records["time"].tolist() == [
        1,
        2,
        3,
        4,
    ]
    assert "'date' is not used" in rt.read_events(pd.DataFrame({"date": DAYS, "time": [1, 2, 3, 4], **PAIRS})).summary()
    unix = pd.DataFrame({"date": DAYS, "time": STAMPS.astype("datetime64[s]").astype("int64"), **PAIRS})
    assert rt.read_events(unix).table()["time"].to_list() == STAMPS.tolist()


def test_two_columns_in_a_workbook_with_a_zone_and_in_a_side_table(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "e.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["date", "time", "sender", "receiver"])
        for row, (day, fraction) in enumerate(zip(DAYS, SINCE_MIDNIGHT / pd.Timedelta("1D"), strict=True), 1):
            sheet.write_datetime(row, 0, day, book.add_format({"num_format": "dd/mm/yyyy"}))
            sheet.write_number(row, 1, fraction, book.add_format({"num_format": "[h]:mm"}))
            sheet.write_row(row, 2, ["a", "b"])
    context = {"date": ["2024-03-01", "2024-03-13"], "time": ["00:00", "06:00"], "rain": [0, 1]}
    events = rt.read_events(tmp_path / "e.xlsx", timezone="Asia/Tokyo", context=context)
    assert events.table()["time"].to_list() == STAMPS.dt.tz_localize("Asia/Tokyo").tolist()
    assert rt.statistics(events, 'context("rain")')["context_rain"].to_list() == [0] * 6 + [1] * 2


ZONES = [
    "Europe/Paris",
    zoneinfo.ZoneInfo("Asia/Kolkata"),
    dateutil.tz.gettz("Europe/Paris"),
    dateutil.tz.tzutc(),
    dateutil.tz.tzlocal(),
    dateutil.tz.tzoffset(None, 3600),
    dt.UTC,
    dt.timezone(dt.timedelta(hours=1)),
    dt.timezone(dt.timedelta(hours=5, minutes=30)),
    dt.timezone(dt.timedelta(hours=13)),
    dt.timezone(-dt.timedelta(hours=3, minutes=30), "NST"),
]


@pytest.mark.parametrize("zone", ZONES, ids=str)
def test_every_zone_gives_the_instant_that_is_written(zone):
    column = STAMPS.dt.tz_localize(zone)
    for source in (column, column.astype(object), column.astype("category"), column.dt.to_pydatetime().tolist()):
        assert times(source) == column.tolist()
    in_new_york = times(column, timezone="America/New_York")
    assert [time.hour for time in in_new_york] == column.dt.tz_convert("America/New_York").dt.hour.tolist()


def test_times_of_several_offsets_in_one_column():
    written = [pd.Timestamp("2024-03-31 01:30+01:00"), pd.Timestamp("2024-03-31 03:30+02:00")]
    assert times(pd.Series(written, dtype=object)) == times(written) == written


@pytest.mark.parametrize("zone", [None, "UTC", "Z", "+05:30", "-08:00", "+13:00", "Asia/Tokyo"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_arrow_and_parquet_in_any_unit_and_zone(unit, zone, tmp_path):
    column = pa.array(STAMPS).cast(pa.timestamp(unit, zone))
    table = pa.table({"time": column, "unused": column, **PAIRS})
    pyarrow.parquet.write_table(table, tmp_path / "e.parquet")
    expected = STAMPS.astype("datetime64[s]").astype("int64").tolist()
    for source in (table, tmp_path / "e.parquet", table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert rt.read_events(source).records["time"].tolist() == expected
    assert rt.scan_events(tmp_path / "e.parquet").records["time"].tolist() == expected


def test_the_other_types_of_pandas(tmp_path):
    unused = {"month": STAMPS.dt.to_period("M"), "band": pd.cut([1, 2, 3, 4], 2), "mixed": [1, "a", None, 2.5]}
    for column in (STAMPS.astype("datetime64[s]"), STAMPS.dt.to_period("min"), STAMPS.to_numpy("datetime64[m]")):
        assert times(column) == STAMPS.tolist()
        frame = pd.DataFrame({"time": column, **PAIRS, **unused})
        assert rt.read_events(frame).table()["time"].to_list() == STAMPS.tolist()
    pd.DataFrame({"time": STAMPS.dt.to_period("D"), **PAIRS}).to_parquet(tmp_path / "e.parquet")
    assert rt.read_events(tmp_path / "e.parquet").table()["time"].to_list() == DAYS.tolist()


@pytest.mark.parametrize(
    ("pattern", "cells"),
    [
        ("%Y-%m-%d %H:%M:%S.%f", ["2024-03-01 10:00:00.250", "2024-03-01 10:00:00.75", "2024-03-01 10:00:01.000001"]),
        ("%Y-%m-%d %H:%M:%S,%f", ["2024-03-01 10:00:00,25", "2024-03-01 10:00:00,750"]),
        ("%Y%m%d%H%M%S%f", ["20240301100000250", "20240301100000750"]),
        ("%b %d %H:%M:%S", ["Mar 01 10:00:00", "Mar 02 09:00:00"]),
        ("%Y-%m-%d %I:%M", ["2024-03-01 09:30"]),
        ("%d/%m/%y", ["31/12/69", "01/01/70", "01/01/00", "31/12/68"]),
        ("%d %b %Y %I %p", ["01 Mar 2024 12 AM", "01 Mar 2024 09 PM"]),
        ("%Y-%m-%d %H:%M:%S.%f%z", ["2024-03-01 10:00:00.5+05:30", "2024-03-01 10:00:00.5Z"]),
    ],
)
def test_a_pattern_means_what_it_means_in_python(pattern, cells):
    assert times(cells, time_format=pattern, resolution="exact") == [
        dt.datetime.strptime(cell, pattern) for cell in cells
    ]


@pytest.mark.parametrize(
    ("pattern", "cell"),
    [
        ("%Y-%m-%d %H:%M %Z", "2024-03-01 10:00 UTC"),
        ("%Y-%m-%d %H:%M %Z", "2024-03-01 05:00 EST"),
        ("%a %b %d %H:%M:%S %Z %Y", "Fri Mar 01 11:00:00 CET 2024"),
        ("%Y-%m-%dT%H:%M:%SZ", "2024-03-01T10:00:00Z"),
        ("%Y-%m-%dT%H:%M:%S.%fZ", "2024-03-01T10:00:00.0Z"),
        ("%d %b %Y %H:%M GMT", "01 Mar 2024 10:00 GMT"),
        ("%a %b %d %H:%M:%S +0000 %Y", "Fri Mar 01 10:00:00 +0000 2024"),
        ("%Y-%m-%d %H:%M GMT%z", "2024-03-01 12:00 GMT+0200"),
        ("%s", "1709287200"),
    ],
)
def test_a_zone_in_a_pattern_is_honoured(pattern, cell):
    (found,) = times([cell], time_format=pattern, timezone="Asia/Tokyo")
    assert (found, found.hour) == (dt.datetime(2024, 3, 1, 10, tzinfo=dt.UTC), 19)


@pytest.mark.parametrize("zone", ["%Z", "IST"])
def test_a_zone_of_several_meanings_is_refused(zone):
    with pytest.raises(rt.RemtideError, match="several meanings"):
        times(["2024-03-01 10:00 IST"], time_format=f"%Y-%m-%d %H:%M {zone}")


def test_days_are_counted_in_the_one_offset_of_a_pattern():
    assert times(["2024-03-01 00:00 +0100"], time_format="%Y-%m-%d %H:%M %z") == [dt.datetime(2024, 3, 1)]


def test_dates_among_date_times_leave_those_their_time_of_day():
    written = [dt.date(2024, 3, 1), dt.datetime(2024, 3, 2, 10, 30)]
    assert times(pd.Series(written))[1] == times(written)[1] == written[1]


def test_a_side_table_need_not_count_as_the_events_do():
    frame = {"time": [1709251200000, 1709340000000], "from": ["a", "b"], "to": ["b", "a"]}
    for stamps in ([20240301, 20240302], [1709251200, 1709337600]):
        events = rt.read_events(frame, context={"time": stamps, "rain": [0, 1]})
        assert rt.statistics(events, 'context("rain")')["context_rain"].to_list() == [0, 0, 1, 1]


def test_a_numeric_clock_with_a_unit_and_an_origin(tmp_path):
    rng = np.random.default_rng(0)
    counts = np.sort(rng.integers(0, 6 * 3600, 400))
    frame = pl.DataFrame({"time": counts, "sender": rng.integers(4, size=400), "receiver": rng.integers(4, 8, 400)})
    origin = dt.datetime(2024, 3, 1, 8)
    dated = frame.with_columns(time=origin + pl.duration(seconds="time"))
    context = {"time": [0, 7200], "break": [0, 1]}
    events = rt.read_events(frame[:300], time_unit="s", time_origin=origin, context=context)
    assert events.table().equals(rt.read_events(dated[:300]).table())
    assert rt.fit(events, 'context("hour")', start=0).terms[1:3] == ["context_hour[09]", "context_hour[10]"]
    assert rt.statistics(events, 'context("break")').filter(context_break=1)["time"].min().hour == 10
    rt.fit_dynamic(events, "inertia()", batch="1h", dynamics=rt.Discount(0.9)).save(tmp_path / "m.remtide")
    assert rt.load(tmp_path / "m.remtide").update(frame[300:]).events.table().equals(rt.read_events(dated).table())


def test_units_of_days_and_what_they_refuse():
    days = {"time": [0, 1, 40], "sender": list("aba"), "receiver": list("bab")}
    events = rt.read_events(days, time_unit="d", time_origin="2024-03-01", timezone="Europe/Paris")
    assert (events.table()["time"][-1], events.clock.resolution.size) == (dt.datetime(2024, 4, 10), 86400)
    assert "1 January 1970" in rt.read_events(days, time_unit="min").summary()
    with pytest.raises(rt.RemtideError, match='Add a unit, as in "7d"'):
        rt.fit(events, "inertia(window=7)")
    for options, message in [
        ({"time_origin": "2024-03-01"}, "needs time_unit"),
        ({"time_unit": "mo"}, "differ in length"),
    ]:
        with pytest.raises(rt.RemtideError, match=message):
            rt.read_events(days, **options)


def test_pythons_datetimes_keep_their_named_zone():
    zone = zoneinfo.ZoneInfo("Europe/Amsterdam")
    times = [dt.datetime(2024, month, 1, 0, 30, tzinfo=zone) for month in (1, 7)]
    events = rt.read_events({"time": times, "sender": ["a", "b"], "receiver": ["b", "a"]})
    assert events.clock.timezone == "Europe/Amsterdam" and events.table()["time"].to_list() == times
