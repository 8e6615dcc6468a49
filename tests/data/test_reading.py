"""Files as people save them read like a clean one."""

import datetime as dt
import gzip
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from conftest import study_file

import remtide as rt
from remtide.data import scanning

ROWS = [
    (dt.datetime(2024, 1, 13, 9, 30), "007", "7", 1.5),
    (dt.datetime(2024, 2, 1, 15, 0, 5), "NA", "José", 2.0),
    (dt.datetime(2024, 2, 1, 15, 0, 5), "3180.10", "3180.1", 0.25),
    (dt.datetime(2024, 3, 2, 0, 0), "Müller, A.", "007", 1250.5),
]
CLEAN = pl.DataFrame(ROWS, ["time", "sender", "receiver", "weight"], orient="row")


def text(
    delimiter=",", header=("time", "sender", "receiver", "weight"), stamp="%Y-%m-%d %H:%M:%S", comma=False, rows=ROWS
):
    def line(cells):
        return delimiter.join(f'"{cell}"' if delimiter in cell else cell for cell in cells) + "\n"

    return line(header) + "".join(
        line([f"{t:{stamp}}", a, b, str(w).replace(".", "," if comma else ".")]) for t, a, b, w in rows
    )


def assert_clean(source, **options):
    assert (
        rt.read_events(source, weight="weight", **options)
        .table()
        .equals(rt.read_events(CLEAN, weight="weight").table())
    )


SAVED = {
    "semicolons and decimal commas": text(";", comma=True).encode(),
    "quoted decimal commas": text(comma=True).encode(),
    "tabs": text("\t").encode(),
    "BOM and CRLF": text().replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": text().replace("\n", "\r").encode(),
    "UTF-16": text("\t").encode("utf-16"),
    "Windows-1252": text(";").encode("cp1252"),
    "title rows": ("Mail export\nfrom January; all folders\n\n" + text()).encode(),
    "padded title rows": ("Export;;;\n;;;\n" + text(";") + ";;;\n").encode(),
    "empty rows": text().replace("\n", "\n\n").encode(),
    "other names and case": text(header=(" Timestamp", "FROM", "Target ", "Weight")).encode(),
    "spaces after commas": text(", ").encode(),
    "reversed": text(rows=ROWS[::-1]).encode(),
    "no final newline": text().strip().encode(),
    "trailing delimiter": text().replace("\n", ",\n").encode(),
    "day first": text(stamp="%d/%m/%Y %H:%M:%S").encode(),
    "month first": text(stamp="%m/%d/%y %I:%M:%S %p").encode(),
    "dots": text(";", stamp="%d.%m.%Y %H:%M:%S").encode(),
    "month names": text(stamp="%b %d, %Y %H:%M:%S").encode(),
    "weekdays": text(stamp="%A %d %B %Y %H:%M:%S").encode(),
    "digits only": text(stamp="%Y%m%d%H%M%S").encode(),
    "as in mail": text(stamp="%a %b %d %H:%M:%S %Y").encode(),
    "as in Stata": text(stamp="%d%b%Y %H:%M:%S").encode(),
    "R's row names": "".join(
        "\t".join(f'"{cell}"' for cell in row) + "\n"
        for row in [CLEAN.columns, *((k, *row) for k, row in enumerate(ROWS, 1))]
    ).encode(),
    "an inch in another column": text()
    .replace("weight\n", "weight,subject\n")
    .replace("1.5\n", '1.5,5" disk\n')
    .encode(),
    "compact ISO": text(stamp="%Y%m%dT%H%M%S").encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_text_files(name, tmp_path):
    (tmp_path / "e.csv").write_bytes(SAVED[name])
    assert_clean(tmp_path / "e.csv")


def test_archives_parquet_and_several_files(tmp_path):
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(text().encode()))
    with zipfile.ZipFile(tmp_path / "e.zip", "w") as archive:
        archive.writestr("mail/a.csv", text(rows=ROWS[:2]))
        archive.writestr("mail/b.csv", text(";", rows=ROWS[2:]))
        archive.writestr("__MACOSX/mail/._a.csv", b"\x00\x05")
    CLEAN.write_parquet(tmp_path / "e.parquet")
    (tmp_path / "part1.csv").write_text(text(rows=ROWS[:2], stamp="%d/%m/%Y %H:%M:%S"), "utf-8")
    (tmp_path / "part2.csv").write_text(text(rows=ROWS[2:], stamp="%d/%m/%Y %H:%M:%S"), "utf-8")
    for source in ("e.csv.gz", "e.zip", "e.parquet", "part*.csv"):
        assert_clean(tmp_path / source)
    assert_clean([tmp_path / "part2.csv", tmp_path / "part1.csv"])


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "e.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("About").write(0, 0, "An export")
        for title, rows in (("January", ROWS[:1]), ("Later", ROWS[1:])):
            sheet = book.add_worksheet(title)
            sheet.write(0, 0, "All mail")
            for number, row in enumerate([CLEAN.columns, *rows], 2):
                sheet.write_row(number, 1, row)
    assert_clean(tmp_path / "e.xlsx")


def test_frames():
    for frame in (
        CLEAN.to_pandas(),
        CLEAN.to_arrow(),
        CLEAN.lazy(),
        CLEAN.to_pandas().set_index("time"),
        CLEAN.to_pandas().astype({"sender": "category"}),
    ):
        assert_clean(frame)
    zoned = pd.DataFrame(
        {"time": pd.to_datetime(["2024-07-01 10:00"]).tz_localize("Europe/Paris"), "from": [1.0], "to": [2]}
    )
    assert rt.read_events(zoned).table().row(0)[1:] == ("1", "2")
    assert rt.read_events(zoned).table()["time"][0].hour == 10


@pytest.mark.parametrize("scale", [1, 1000, 10**6, 10**9])
def test_unix_times(scale):
    assert_clean(CLEAN.with_columns(pl.col("time").dt.epoch("s") * scale))


def test_ten_digits_are_hours_only_if_every_row_is_one():
    hours = [dt.datetime(2023, 7, 15, 12), dt.datetime(2024, 1, 1, 0)]
    assert events_at(2023071512, 2024010100).table()["time"].to_list() == hours
    assert events_at("15/07/2023 12", "01/01/2024 00", time_format="%d/%m/%Y %H").table()["time"].to_list() == hours
    assert events_at(2023071512, 2023071599).table()["time"][0].year == 2034
    assert events_at(1801011500, 1801011510).table()["time"][0].year == 2027


def test_spreadsheet_serials():
    serials = CLEAN.with_columns((pl.col("time").dt.epoch("s") / 86400 + 25569).round(7))
    assert_clean(serials, time_format="excel")
    assert_clean(serials.rename({"time": "Date"}))
    assert_clean(serials)
    assert not rt.read_events(serials.with_columns(pl.col("time").round(2))).clock.calendar


def test_date_and_time_in_two_columns():
    assert_clean(
        CLEAN.with_columns(date=pl.col("time").dt.strftime("%d/%m/%Y"), time=pl.col("time").dt.strftime("%H:%M:%S"))
    )


def events_at(*times, **options):
    return rt.read_events(
        {"time": list(times), "sender": ["a"] * len(times), "receiver": ["b"] * len(times)}, **options
    )


def test_day_and_month_are_never_guessed():
    with pytest.raises(rt.RemtideError, match=r'row 1.*01/02/2024.*time_format="dmy"'):
        events_at("01/02/2024", "03/04/2024")
    assert events_at("01/02/2024", time_format="dmy").table()["time"][0].month == 2
    assert events_at("01/02/2024", time_format="mdy").table()["time"][0].month == 1
    with pytest.raises(rt.RemtideError, match="13"):
        events_at("13/02/2024", "02/13/2024")


def test_offsets_and_daylight_saving():
    mixed = events_at("2024-03-31T01:30:00+01:00", "2024-03-31T03:30:00+02:00", "2024-03-31T02:30:00Z")
    assert np.diff(mixed.records["time"]).tolist() == [3600, 3600]
    local = events_at("2024-03-31 01:30", "2024-03-31 03:30", timezone="Europe/Paris")
    assert np.diff(local.records["time"]).tolist() == [3600]
    with pytest.raises(rt.RemtideError, match="skipped"):
        events_at("2024-03-31 02:30", timezone="Europe/Paris")


def test_dates_are_whole_days():
    assert events_at("2024-01-01", "2024-01-03").clock.resolution.size == 86400
    assert events_at("2024-01-01 00:00:00", "2024-01-03 00:00:00", timezone="Asia/Tokyo").clock.resolution.size == 86400
    assert events_at("2024-01-01", "2024-01-03 00:00:01").clock.resolution is None
    assert events_at(20240101, 20240103).clock.resolution.size == 86400


def test_an_attribute_table_matches_however_its_ids_were_typed():
    frame = {"time": [1, 2, 3], "sender": ["007", "3180.10", "12"], "receiver": ["12", "007", "3180.10"]}
    events = rt.read_events(frame, actors=pl.DataFrame({"ID": [7.0, 3180.1, 12.0], "Age": [1, 2, 3]}))
    assert events.actors == ["007", "12", "3180.10"]
    assert rt.statistics(events, 'send("age")')["send_age"].head(6).to_list() == [1, 1, 3, 3, 2, 2]


def test_a_missing_attribute_names_the_actor():
    frame = {"time": [1, 2, 3], "sender": ["a", "b", "c"], "receiver": ["b", "c", "a"]}
    with pytest.raises(rt.RemtideError, match=r"'age' is missing for 'b'"):
        rt.fit(rt.read_events(frame, actors={"actor": ["a", "b", "c"], "age": ["1", "NA", "3"]}), 'send("age")')
    with pytest.raises(rt.RemtideError, match=r"'c', missing from the actors table"):
        rt.read_events(frame, actors={"actor": ["a", "b"]})


def test_the_column_of_actors_is_the_one_that_holds_them():
    frame = {"time": [1, 2], "sender": ["ann", "bo"], "receiver": ["bo", "ann"]}
    for table in ({"id": [1, 2], "name": ["ann", "bo"], "age": [30, 40]}, {"employee": ["ann", "bo"], "age": [30, 40]}):
        assert rt.statistics(rt.read_events(frame, actors=table), 'send("age")')["send_age"].to_list() == [30, 40] * 2


@pytest.mark.parametrize(
    ("values", "message"),
    [(["m", "NA"], "missing for 'b'"), (["30%", "5%"], "looks like numbers"), (["1,234", "5"], "looks like numbers")],
)
def test_doubtful_attributes_are_refused_when_used(values, message):
    events = rt.read_events(
        {"time": [1, 2], "from": ["a", "b"], "to": ["b", "a"]}, actors={"actor": ["a", "b"], "x": values}
    )
    with pytest.raises(rt.RemtideError, match=message):
        rt.statistics(events, 'send("x")')


def test_a_missing_dyad_attribute_is_not_taken_for_zero():
    frame = {"time": [1, 2], "from": ["a", "b"], "to": ["b", "a"]}
    events = rt.read_events(frame, dyads={"from": ["a", "b"], "to": ["b", "a"], "km": ["2", "NA"]})
    with pytest.raises(rt.RemtideError, match="missing for 'b' to 'a'"):
        rt.statistics(events, 'tie("km")')


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", ["José", "\x1b[32mJosé", "ÅÄÖ ß", "Zoë ½"])
def test_odd_names_do_not_sway_the_encoding(name, encoding, tmp_path):
    (tmp_path / "e.csv").write_bytes(f"time,from,to\n1,{name},b\n".encode(encoding))
    assert rt.read_events(tmp_path / "e.csv").table()["sender"][0] == name


def test_quoted_names_are_kept_and_doubtful_ones_noted(tmp_path):
    (tmp_path / "e.csv").write_text('time,from,to\n1,"Li, ""Bob""",Ann\n2, "x, y",ann\n3,Ann,b; c\n')
    events = rt.read_events(tmp_path / "e.csv")
    assert events.actors == ["Ann", 'Li, "Bob"', "ann", "b; c", "x, y"]
    assert "split_receivers" in events.summary() and "only in case" in events.summary()


def test_several_receivers_and_rows_left_out():
    frame = {"time": [1, 2, 3], "sender": ["a", "b", None], "receiver": ["b; c;a", "a", "c"]}
    events = rt.read_events(frame, split_receivers=";")
    assert events.table()["receiver"].to_list() == ["b", "c", "a"]
    assert events.left_out == {"no sender or receiver": 1, "self-loops": 1}
    assert "1 row (self-loops)" in events.summary()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("time,sender,receiver\n", "no events"),
        ("time,who,receiver\n1,a,b\n", "no sender column.*'who'"),
        ("time,sender,receiver\n2024-01-01,a,b\nsoon,a,b\n", "row 3: cannot read 'soon'"),
        ("time,sender,receiver\n2024-02-30,a,b\n", "row 2: cannot read '2024-02-30'"),
        ("time,sender,receiver\n1,a,b\n2,a,b\nx,a,b\n", "row 4.*'x'"),
        ("time,sender,receiver\n1,a,b\n\n,a,b\n", "row 4: the time is missing"),
        ("time,sender,receiver\n1,a,b\ninf,a,b\n3,a,b\n", "row 3"),
        ("time,sender,receiver\n1,Doe, J.,b\n", "row 2: it has more cells"),
        ("time,sender,receiver,note\n1,a,b,hi, there\n2,b,a,ok\n3,b,a,ok\n", "row 2: it has more cells"),
        ("time,sender,receiver\n1,5,7,0.3\n2,7,5,0.1\n", "row 2: it has more cells"),
        ('time,sender,receiver\n1,"a,b\n2,c,d\n', "row 2.*quotation mark"),
        ('time,sender,receiver\n"1,234",a,b\n', "could be 1234 or 1.234"),
        ("time;sender;receiver\n1.250;a;b\n980;a;b\n", "could be 1.25 or 1250"),
        ("date,time,from,to\n2024-03-01,0930,a,b\n", "may be the time of day"),
        ("time,from,to\n24-03-13,a,b\n", "year could come first"),
        ("time,from,to\n2024-07-01 10:00 AEST,a,b\n", "zone is missing"),
        ("time,from,to\n" + "".join(f"{t},a,b\n" for t in (1.7e9, 0, 1.71e9, 1.72e9)), "row 3.*Unix"),
        ("1 2 1082040961\n2 3 1082040999\n", "no header"),
        ("time,sender,receiver\n1,a\0x,b\n2,b,a\n", "not a text table"),
        ("time,sender,sender,receiver\n1,a,a,b\n", "two columns"),
    ],
)
def test_bad_files_are_refused_by_name(content, message, tmp_path):
    (tmp_path / "e.csv").write_text(content)
    with pytest.raises(rt.RemtideError, match=message):
        rt.read_events(tmp_path / "e.csv")


@pytest.mark.parametrize("name", ["e.csv", "e.csv.gz", "e.zip", "e.xlsx", "e.parquet"])
def test_noise_is_refused(name, tmp_path):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(rt.RemtideError):
        rt.read_events(tmp_path / name)


def test_filters():
    times = [dt.datetime(2024, 1, day, hour) for day in (1, 2) for hour in (8, 9, 18, 19)]
    events = rt.read_events({"time": times, "sender": list("abcadcba"), "receiver": list("bcabeabc")})
    assert len(events.between("2024-01-01 09:00", dt.date(2024, 1, 2))) == 3
    assert events.between("2024-01-01", "2024-01-02").actors == ["a", "b", "c"]
    assert events.during_hours(9, 19).table()["time"].dt.hour().unique().sort().to_list() == [9, 18]
    assert events.during_hours(19, 9).table()["time"].dt.hour().unique().sort().to_list() == [8, 19]
    assert events.top_actors(4).actors == ["a", "b", "c", "d"]
    assert events.top_actors(2).left_out == {"self-loops": 1, "not among the top 2 actors": 4}


def test_the_bike_file_as_published():
    events = rt.read_events(study_file("bikes_as_published.csv"), "started_at", "start_station_id", "end_station_id")
    assert len(events) + sum(events.left_out.values()) == 299


@pytest.mark.parametrize("name", ["e.csv", "e.csv.gz", "e.parquet"])
def test_scanning_equals_reading(name, tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "PIECE_ROWS", 40)
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "time": np.sort(rng.integers(0, 60, 500)),
            "sender": rng.integers(9, size=500),
            "receiver": rng.integers(12, size=500),
        }
    )
    frame.write_parquet(tmp_path / "e.parquet")
    frame.write_csv(tmp_path / "e.csv")
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(frame.write_csv().encode()))
    scanned, read = rt.scan_events(tmp_path / name, resolution=2), rt.read_events(frame, resolution=2)
    assert scanned.table().equals(read.table())
    assert (scanned.left_out, scanned.clock) == (read.left_out, read.clock)
    frame.reverse().write_csv(tmp_path / "back.csv")
    with pytest.raises(rt.RemtideError, match="not in time order"):
        rt.scan_events(tmp_path / "back.csv")
