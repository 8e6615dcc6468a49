"""The field's own formats, and files in which a row could be lost."""

import bz2
import csv
import datetime as dt
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import rdata
from conftest import CASES
from hypothesis import given, settings
from hypothesis import strategies as st

import remtide as rt
from remtide.data import scanning

ROWS = [(10.0, "ann", "bo"), (20.0, "bo", "cy"), (35.0, "cy", "ann")]
FRAME = pd.DataFrame(ROWS, columns=["time", "sender", "receiver"])
CSV = FRAME.to_csv(index=False).encode()
BY_POSITION = {"time": 0, "sender": 1, "receiver": 2}


@pytest.fixture(params=["read", "scan"])
def read(request, tmp_path, monkeypatch):
    """Reads these bytes or this text from a file, whole or in pieces of a few rows."""
    monkeypatch.setattr(scanning, "PIECE_ROWS", 100)

    def from_file(content, name="events.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return getattr(rt, f"{request.param}_events")(tmp_path / name, **options)

    return from_file


def test_a_commented_header_names_the_columns():
    events = rt.read_events(CASES / "hash_header.txt")
    assert events.actors == ["1", "2", "3"]
    assert events.table()["time"].to_list() == [100, 160, 220, 300]


def test_columns_by_position():
    events = rt.read_events(CASES / "no_header.dat", **BY_POSITION)
    assert (len(events), events.actors) == (3, ["11", "12", "13"])
    konect = rt.read_events(CASES / "comments.txt", sender=0, receiver=1, time=3)
    assert konect.table()["time"].dt.date().to_list() == [dt.date(2010, 1, 1)] * 4
    assert rt.read_events(FRAME, **BY_POSITION).table().rows() == ROWS
    with pytest.raises(rt.RemtideError, match=r"no column 7 for the time. Its 3 columns count from 0"):
        rt.read_events(CASES / "no_header.dat", time=7, sender=1, receiver=2)
    with pytest.raises(rt.RemtideError, match=r"no header.*time=0"):
        rt.read_events(CASES / "no_header.dat")


BODY = "10{0}ann{0}bo\n20{0}bo{0}cy\n35{0}cy{0}ann\n"
HEADED = {
    "SNAP": "# Directed graph: mail.txt\n# Nodes: 3, Edges: 3\n# time\tsrc\tdst\n" + BODY.format("\t"),
    "spaces in the comment and tabs below": "# time src dst\n" + BODY.format("\t"),
    "a mark of its own": "#\ttime\tsrc\tdst\n10\tann\tbo\n20\tbo\tcy\n35\tcy\tann\n",
    "no space after the mark": "#time,src,dst\n" + BODY.format(","),
    "a percent sign": "% time src dst\n" + BODY.format(" "),
    "a label": "# Columns: time, src, dst\n" + BODY.format(" "),
    "comments below the header": "# time src dst\n# all of 2024\n" + BODY.format(" "),
    "prose with the same words": "# mail from sender to receiver at some time\ntime,from,to\n" + BODY.format(","),
    "a long licence": '# it\'s "free", and so on\n' * 80 + "time;from;to\n" + BODY.format(";"),
    "comments among the rows": "time,from,to\n10,ann,bo\n# 15,x,y\n20,bo,cy\n35,cy,ann\n% the end, at last, now, yes\n",
    "spaces under a title with other marks": "Mail, all; folders\n\ntime from to\n" + BODY.format(" "),
    "R without quotes": "time from to\n1 10 ann bo\n2 20 bo cy\n3 35 cy ann\n",
    "spaces and decimal commas": "time from to\n10,0 ann bo\n20,0 bo cy\n35,0 cy ann\n",
    "a tab at the end": "time from to\t\n" + BODY.format(" ").replace("\n", "\t\n"),
    "aligned": " time  from   to\n   10  ann\t bo\n   20  bo     cy  \n   35  cy     ann\n",
    "R with spaces": '"time" "from" "to"\n"1" 10 "ann" "bo"\n"2" 20 "bo" "cy"\n"3" 35 "cy" "ann"\n',
    "row numbers under a mark": "#,time,from,to,note\n1,10,ann,bo,\n2,20,bo,cy,\n3,35,cy,ann,\n",
    "the same with tabs": "#\ttime\tfrom\tto\tnote\n1\t10\tann\tbo\t\n2\t20\tbo\tcy\t\n3\t35\tcy\tann\t\n",
}


@pytest.mark.parametrize("name", HEADED)
def test_comments_and_headers(name, read):
    assert read(HEADED[name]).table().rows() == ROWS


@pytest.mark.parametrize(
    "top", ["", "% sym unweighted\n% 3 3 3\n", "# t i j\n", "#t i j\n", "t i j\n", "V1 V2 V3\n", "0 1 2\n", "Mail\n\n"]
)
def test_no_event_is_taken_for_a_header_nor_a_header_for_an_event(top, read):
    assert read(top + BODY.format(" "), **BY_POSITION).table().rows() == ROWS


def test_a_first_event_that_looks_like_pandas_header_is_kept(read):
    assert len(read("0 1 2\n1 2 0\n20000 0 1\n", **BY_POSITION)) == 3


def test_hashtags_are_actors_and_comments_are_counted(read):
    events = read("from,to,time\n#python,ann,1\n# a remark\n%pool,#r,2\n")
    assert events.actors == ["#python", "#r", "%pool", "ann"]
    assert events.left_out == {"comments": 1}
    assert len(read("#python ann 1\n#r bo 2\n", sender=0, receiver=1, time=2)) == 2


def archive(kind, members):
    packed = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(packed, "w") as opened:
            for name, content in members.items():
                opened.writestr(name, content)
    else:
        with tarfile.open(fileobj=packed, mode=kind) as opened:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                opened.addfile(member, io.BytesIO(content))
    return packed.getvalue()


PACKED = {
    "gzip.txt": gzip.compress(CSV),
    "bzip2.csv": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "already unpacked.csv.gz": CSV,
    "text.xls": CSV,
    "zip.dat": archive("zip", {"a.csv.gz": gzip.compress(CSV), "~$a.csv": b"\0"}),
    "konect.tar.bz2": archive("w:bz2", {"./m/out.m": CSV, "./m/meta.m": b"name: m", "./m/README.m": b"Mail"}),
    "parquet.csv": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", PACKED)
def test_the_content_tells_the_format_whatever_the_name(name, read):
    assert read(PACKED[name], name).table().rows() == ROWS
    assert len(rt.read_events(CASES / "gzip_named.txt")) == 3


def test_patterns_skip_what_macos_and_office_leave(tmp_path):
    for name, content in {"a.csv": CSV, "._a.csv": b"\0\5\26\7", "~$a.csv": b"\0"}.items():
        (tmp_path / name).write_bytes(content)
    assert rt.read_events(tmp_path / "*.csv").table().rows() == ROWS


RECORDS = FRAME.to_dict("records")
JSON = {
    **{orient: FRAME.to_json(orient=orient) for orient in ("records", "columns", "index", "split", "table")},
    "lines": FRAME.to_json(orient="records", lines=True),
    "lists": json.dumps(FRAME.to_dict("list"), indent=2),
    "node-link": json.dumps({"directed": True, "nodes": [{"id": "ann"}], "links": RECORDS}, indent=1),
    "UTF-16": json.dumps(RECORDS, indent=1).encode("utf-16"),
    "compressed": gzip.compress(json.dumps(RECORDS).encode()),
}


@pytest.mark.parametrize("name", JSON)
def test_json(name, read):
    assert read(JSON[name], "events.json").table().rows() == ROWS


def test_json_with_nested_fields_mixed_ids_and_several_receivers(read):
    lines = '{"time": 1, "user": {"id": 7}, "to": ["bo", 8]}\n\n{"time": 2.5, "user": {"id": "bo"}, "to": 7.0}\n'
    assert read(lines, sender="user.id").table().rows() == [(1, "7", "8"), (1, "7", "bo"), (2.5, "bo", "7")]
    assert read(json.dumps(ROWS), **BY_POSITION).table().rows() == ROWS
    with pytest.raises(rt.RemtideError, match=r"Cannot read.*line 1"):
        read(json.dumps(RECORDS)[:-9])


def test_r_files_keep_their_times_and_factors(tmp_path):
    """R itself wrote these files, from made-up data."""
    events = rt.read_events(CASES / "mail.rds", type="kind")
    assert events.table().row(0)[1:] == ("ann", "bo", "memo")
    assert f"{events.table()['time'][0]:%F %R %Z}" == "2024-03-01 09:30 CET"
    assert (events.types, events.left_out) == (("memo", "call"), {"no sender or receiver": 1})
    assert rt.read_events(CASES / "mail.rds", time="day").table()["time"][0] == dt.datetime(2024, 3, 1)
    both = rt.read_events(CASES / "study.rda", actors=CASES / "study.rda", dyads=CASES / "friends.rds")
    assert rt.statistics(both, 'send("rank") + tie("friends")').columns[3:] == [
        "send_rank[mid]",
        "send_rank[high]",
        "tie_friends",
    ]
    numbered = pd.DataFrame({"time": [1.0, 2.0], "from": [1.0, 2.0], "to": [2.0, 1.0]})
    rdata.write_rda(tmp_path / "two.rda", {"all": numbered, "some": numbered[:1]})
    with pytest.raises(rt.RemtideError, match=r"\(all\) and .*\(some\) could be meant"):
        rt.read_events(tmp_path / "two.rda")


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_stata_and_spss_with_labels(suffix, tmp_path):
    stamps = pd.to_datetime(["2024-03-01 09:30", "2024-03-02 10:00", "2024-03-02 11:00"])
    frame = pd.DataFrame({"time": stamps, "sender": [1.0, 2, 3], "receiver": [2.0, 3, 1], "kind": [2.0, 1, 1]})
    write = getattr(pyreadstat, f"write_{suffix}")
    write(frame, tmp_path / f"e.{suffix}", variable_value_labels={"kind": {1: "memo", 2: "call"}, "sender": {3: "?"}})
    events = rt.read_events(tmp_path / f"e.{suffix}", type="kind")
    assert events.table().row(0) == (dt.datetime(2024, 3, 1, 9, 30), "1", "2", "call")
    assert (events.types, events.actors) == (("memo", "call"), ["1", "2", "3"])


def test_stray_quotation_marks_and_long_cells(read):
    assert len(read((CASES / "stray_quotes.tsv").read_bytes())) == 30
    assert len(read((CASES / "long_bodies.csv").read_bytes())) == 12


@pytest.mark.parametrize(("separator", "at"), [(",", (2, 3)), (";", (5, 390)), ("\t", (300, 399)), (",", (350,))])
@pytest.mark.parametrize("texts", [('"Tis true', 'a disk of 5"'), ('5" or so', '"Hi" she said'), ('"', '"')])
def test_no_row_is_swallowed_wherever_the_marks_are(separator, at, texts, read):
    odd = dict(zip(at, texts, strict=False))
    rows = [("time", "text", "from", "to"), *((str(k), odd.get(k, "hi"), f"a{k % 3}", "b") for k in range(400))]
    events = read("".join(separator.join(row) + "\n" for row in rows))
    assert events.table()["time"].to_list() == list(range(400))


@settings(max_examples=60)
@given(
    st.lists(st.text('ab 1,;\t"\n#', max_size=30), min_size=3, max_size=8),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_every_valid_csv_file_gives_all_its_rows(tmp_path_factory, bodies, separator, quoting):
    path = tmp_path_factory.mktemp("valid") / "events.csv"
    rows = [(k, 'Li, "Bo"', body, "b") for k, body in enumerate(bodies)]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("time", "from", "body", "to"), *rows])
    assert rt.read_events(path).table().rows() == [(k, 'Li, "Bo"', "b") for k in range(len(bodies))]


def test_addresses_of_two_lines_are_not_taken_for_rows(tmp_path):
    (tmp_path / "a.csv").write_text(
        "actor,address\n" + "".join(f'{a},"1 Elm St\nAlton, IL 62002"\n' for a in FRAME.sender)
    )
    assert rt.read_events(FRAME, actors=tmp_path / "a.csv").actors == ["ann", "bo", "cy"]


def test_a_single_column_of_full_names(tmp_path):
    (tmp_path / "a.csv").write_text("actor\nAnn Lee\nBo\nCy van Dam\n")
    events = rt.read_events({"time": [1], "from": ["Ann Lee"], "to": ["Bo"]}, actors=tmp_path / "a.csv")
    assert events.actors == ["Ann Lee", "Bo", "Cy van Dam"]


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "Иванов"), ("shift_jis", "田中"), ("mac_roman", "José")])
def test_the_encoding_can_be_given(encoding, name, read, tmp_path):
    content = f"time,from,to\n1,{name},b\n".encode(encoding)
    for actors_encoding in (encoding, "utf-8"):
        (tmp_path / "a.csv").write_bytes(f"actor,age\n{name},1\nb,2\n".encode(actors_encoding))
        events = read(content, encoding=encoding, actors=tmp_path / "a.csv")
        assert name in events.actors and len(events.actors) == 2
        assert f"read as {encoding}" in events.summary()


def test_the_encoding_and_separator_are_named_and_checked(read):
    assert "read as Windows-1252, with ';' between" in read("time;from;to\n1;José;b\n".encode("cp1252")).summary()
    assert read("time:from:to\n1:a,b:c\n", separator=":").actors == ["a,b", "c"]
    for options, message in [
        ({"separator": "::"}, "one character"),
        ({"encoding": "klingon"}, "Unknown encoding"),
        ({"encoding": "ascii"}, "not a text table in ascii"),
    ]:
        with pytest.raises(rt.RemtideError, match=message):
            read("time,from,to\n1,José,b\n", **options)


MATRIX = np.array([[0, 2, 0], [0, 0, 1.5], [3, 0, 0]])
NAMES = ["cy", "ann", "bo"]
MATRICES = {
    "pandas' file": pd.DataFrame(MATRIX, NAMES, NAMES).to_csv(),
    "a named corner": pd.DataFrame(MATRIX, NAMES, NAMES).to_csv(index_label="name", sep=";", decimal=","),
    "no row names": pd.DataFrame(MATRIX, columns=NAMES).to_csv(index=False),
    "R's write.table": '"cy" "ann" "bo"\n"cy" NA 2 0\n"ann" 0 NA 1.5\n"bo" 3 0 NA\n',
    "rows in another order": pd.DataFrame(MATRIX, NAMES, NAMES).sort_index(),
    "write.table without quotes": "cy ann bo\ncy 0 2 0\nann 0 0 1.5\nbo 3 0 0\n",
    "a cross-table": pd.DataFrame(MATRIX, NAMES, NAMES).rename_axis("sender"),
    "pandas without row names": pd.DataFrame(MATRIX, columns=NAMES),
    "polars": pl.DataFrame(MATRIX, NAMES, orient="row"),
    "an array in the order of the actors table": MATRIX,
    "named": {"near": MATRIX, "other": pd.DataFrame(MATRIX.T, NAMES, NAMES)},
}


@pytest.mark.parametrize("name", MATRICES)
def test_an_adjacency_matrix_is_a_dyad_attribute(name, tmp_path):
    source = MATRICES[name]
    if isinstance(source, str):
        (source := tmp_path / "m.csv").write_text(MATRICES[name])
    table = rt.statistics(rt.read_events(FRAME, actors={"actor": NAMES}, dyads=source), 'tie("near")')
    found = {(sender, receiver): value for _, sender, receiver, value in table.rows() if value}
    assert found == {("cy", "ann"): 2, ("ann", "bo"): 1.5, ("bo", "cy"): 3}


def test_a_matrix_that_does_not_name_the_actors_is_refused():
    with pytest.raises(rt.RemtideError, match="In the dyads table: An array needs an actors table"):
        rt.read_events(FRAME, dyads=MATRIX)
    with pytest.raises(rt.RemtideError, match="columns numbered from 0"):
        rt.read_events({"time": [1, 2], "from": [1, 2], "to": [2, 3]}, dyads=pd.DataFrame(MATRIX))
    with pytest.raises(rt.RemtideError, match="is not a matrix with the actors' names"):
        rt.read_events(FRAME, dyads={"ego": ["ann"], "alter": ["bo"], "near": [1]})


def with_bodies(bodies, separator=","):
    """Thirty events, some of which have these texts."""
    rows = (separator.join([str(k), "ann", "bo", bodies.get(k, "hi")]) for k in range(30))
    return separator.join(["time", "from", "to", "text\n"]) + "\n".join(rows) + "\n"


@pytest.mark.parametrize(
    "bodies",
    [
        {9: '"Rooms:\n12, 13, 14, 15"'},
        {9: '"We meet at\n12 Main St, Springfield, IL, USA"'},
        {9: '"Sure.\nOn Fri, Mar 1, 2024, Bo wrote:"'},
        {3: '"', 4: '"'},
        {3: '"so', 9: 'end"', 10: '"one\ntwo\nthree\nfour"'},
    ],
)
def test_each_cell_of_many_lines_is_judged_by_itself(bodies, read):
    assert read(with_bodies(bodies)).table()["time"].to_list() == list(range(30))


def test_strays_around_rows_that_leave_out_their_last_cell(read):
    assert len(read('time,from,to,text\n1,a,b,hi\n2,a,b,"so\n3,a,b\n4,a,b\n5,a,b,end"\n6,a,b\n')) == 6


def test_text_in_the_first_column_may_begin_as_a_comment_does(read):
    assert len(read('text,time,from,to\nhi,1,a,b\n"# Heading",2,b,a\n% of all,3,a,b\n# a remark\n')) == 3


def test_utf_8_after_a_long_beginning_in_ascii(read):
    assert "José" in read("time,from,to\n" + "1,ann@example.org,bo@example.org\n" * 200 + "2,José,b\n").actors


def test_rows_without_a_header_are_not_lost_or_shifted(read):
    with pytest.raises(rt.RemtideError, match="row 1: the time is missing"):
        read("1,2,\n1,3,\n1,2,100\n2,3,200\n", sender=0, receiver=1, time=2)
    assert len(read("0,1,2\n0.5,1,3\n1.5,2,1\n", **BY_POSITION)) == 3
    for content in ("1 2\t7\n2 3\t8\n", "% 2 1 0\n1 2 7\n2 3 8\n"):
        assert read(content, sender=0, receiver=1, time=2).table().rows() == [(7, "1", "2"), (8, "2", "3")]
    assert rt.read_events(FRAME.rename_axis("id"), **BY_POSITION).table().rows() == ROWS


def test_labels_that_name_only_some_actors_split_nobody(tmp_path):
    frame = pd.DataFrame({"time": [1.0, 2, 3], "sender": [1.0, 2, 3], "receiver": [2.0, 3, 4]})
    names = {1: "ann", 2: "bo", 3: "cy"}
    for labels, actors in [(names, ["1", "2", "3", "4"]), (names | {4: "di"}, ["ann", "bo", "cy", "di"])]:
        pyreadstat.write_sav(frame, tmp_path / "e.sav", variable_value_labels=dict.fromkeys(frame, labels))
        assert rt.read_events(tmp_path / "e.sav").actors == actors


def test_more_of_what_r_saves():
    events = rt.read_events(CASES / "workspace.rda", actors=CASES / "by_row_names.rds", dyads=CASES / "shuffled.rds")
    table = rt.statistics(events, 'send("age") + tie("near")').filter(sender="ann", receiver="bo")
    assert table.row(0) == (dt.datetime(2024, 3, 1, 9, 30), "ann", "bo", 30, 4)


def test_matrices_in_sheets_are_named_by_them(tmp_path):
    with pd.ExcelWriter(tmp_path / "m.xlsx", engine="xlsxwriter") as book:
        for name, values in {"advice": MATRIX.T, "friends": MATRIX}.items():
            pd.DataFrame(values, NAMES, NAMES).to_excel(book, sheet_name=name)
    table = rt.statistics(rt.read_events(FRAME, dyads=tmp_path / "m.xlsx"), 'tie("friends") + tie("advice")')
    assert table.filter(sender="ann", receiver="bo").row(0)[3:] == (1.5, 0)


def test_records_and_nested_receivers(read, tmp_path):
    assert rt.read_events(RECORDS).table().rows() == ROWS
    assert read(json.dumps({"data": {"events": RECORDS}}), "e.json").table().rows() == ROWS
    assert rt.read_events(tmp_path.parent / f"{tmp_path.name}*" / "e.json").table().rows() == ROWS
    assert len(read('[{"time": 1, "from": "a", "to": [{"id": "b"}, {"id": "c"}]}]', receiver="to.id")) == 2
